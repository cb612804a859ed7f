//! Batches and evals, which the page shows alike: as jobs with a progress and a table of runs.

use std::{
    path::{Path as FilePath, PathBuf},
    sync::Arc,
    time::{SystemTime, UNIX_EPOCH},
};

use axum::{
    Json,
    extract::{Path, State},
};
use llm_do_batch::{Item, LEDGER, LedgerWatch, RowResult};
use llm_do_eval::{EvalStore, LedgerHeader, Report, Status, Trial, read_report, render::wording};
use llm_do_host::project::events::RunId;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Query, Reply, Shared, line, on_thread};
use crate::{
    error::{ApiError, Result},
    site::Site,
};

const MAX_LISTED: usize = 50;
pub(super) const PAGE_ROWS: usize = 100;

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub(super) enum Kind {
    Batches,
    Evals,
}

/// A row of a batch, or a trial of an eval.
#[derive(Default, Serialize)]
struct Row {
    status: String,
    input: String,
    /// The answer, or what went wrong.
    result: String,
    run: Option<RunId>,
    duration: u64,
    cost: Option<f64>,
}

impl From<RowResult> for Row {
    fn from(row: RowResult) -> Self {
        let output = || row.output.as_str().map_or_else(|| row.output.to_string(), String::from);
        Self {
            status: if row.is_waiting { "waiting".into() } else { row.status.to_string() },
            input: line(&row.prompt),
            result: line(&row.error.unwrap_or_else(output)),
            run: Some(row.run_id),
            duration: row.duration_ms,
            cost: row.usage.cost_usd,
        }
    }
}

impl From<&Trial> for Row {
    fn from(trial: &Trial) -> Self {
        let status = match trial.status {
            _ if trial.is_waiting => "waiting",
            Status::Passed => "passed",
            Status::Failed => "failed",
            Status::Error => "error",
        };
        Self {
            status: status.into(),
            input: String::new(),
            result: outcome(trial),
            run: trial.run_id.clone(),
            duration: trial.duration_ms,
            cost: trial.usage.cost_usd,
        }
    }
}

/// What a trial answered, after what was wrong with that.
pub(super) fn outcome(trial: &Trial) -> String {
    let parts = [trial.first_fault(), trial.output.clone()];
    parts.iter().flatten().map(|text| line(text)).collect::<Vec<_>>().join("\n")
}

/// A job, as it was when its file was last read.
#[derive(Default)]
pub(crate) struct Watched {
    ledger: LedgerWatch<Row>,
    eval: Option<LedgerHeader>,
    /// An eval that has finished has this in place of its ledger.
    report: Option<Arc<Report>>,
    /// When that report was written. It is written again if the eval is resumed for trials that wait.
    report_written_at: Option<SystemTime>,
}

fn unix_ms(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64
}

impl Watched {
    /// `stem` is a batch's folder, or an eval's file without its ending.
    fn refresh(&mut self, kind: Kind, stem: &FilePath) -> Result<()> {
        let missing = |error: std::io::Error| {
            if error.kind() != std::io::ErrorKind::NotFound {
                return ApiError::failed(format!("cannot read {}: {error}", stem.display()));
            }
            let noun = if kind == Kind::Batches { "batch" } else { "eval" };
            let id = stem.file_name().unwrap_or_default().display();
            ApiError::not_found(format!("there is no {noun} `{id}`; it may have been removed"))
        };
        if kind == Kind::Batches {
            return self
                .ledger
                .refresh(&stem.join(LEDGER), |row: RowResult| row.into())
                .map_err(missing);
        }
        let finished = stem.with_extension("json");
        let written_at = || finished.metadata().and_then(|file| file.modified()).ok();
        if self.report.is_some() && written_at().is_none_or(|at| Some(at) == self.report_written_at)
        {
            return Ok(());
        }
        // Read the ledger before the report, since the report is written before the ledger is
        // removed.
        let watched =
            self.ledger.refresh(&stem.with_extension("jsonl"), |trial: Trial| (&trial).into());
        let Some(written_at) = written_at() else {
            self.eval =
                self.eval.take().or_else(|| LedgerHeader::deserialize(&self.ledger.header).ok());
            return watched.map_err(missing);
        };
        let report = read_report(&finished).map_err(ApiError::failed)?;
        let (trials, mut ledger) =
            (report.cases.iter().flat_map(|case| &case.trials), LedgerWatch::default());
        ledger.items = (0..).zip(trials.map(|trial| Item::Ended(trial.into()))).collect();
        (ledger.total, ledger.begun_at_ms) =
            (ledger.items.len(), unix_ms(written_at).saturating_sub(report.duration_ms));
        report
            .models
            .iter()
            .map(|model| model.usage)
            .chain([report.judge_usage])
            .for_each(|usage| ledger.spent += usage);
        *self = Self {
            ledger,
            eval: Some(LedgerHeader::from(&report)),
            report: Some(report.into()),
            report_written_at: Some(written_at),
        };
        Ok(())
    }

    fn status_of<'a>(&self, item: &'a Item<Row>) -> &'a str {
        match item {
            Item::Ended(row) => &row.status,
            Item::Started(_) if self.ledger.is_running => "running",
            Item::Started(_) => "interrupted",
        }
    }

    fn summary(&self, id: &str) -> Value {
        let (ledger, mut counts) = (&self.ledger, std::collections::BTreeMap::<_, usize>::new());
        ledger
            .items
            .values()
            .for_each(|item| *counts.entry(self.status_of(item)).or_default() += 1);
        let ended = ledger.items.values().filter(|item| matches!(item, Item::Ended(_))).count();
        let text = |name: &str| line(ledger.header[name].as_str().unwrap_or_default());
        let (title, about) = match &self.eval {
            Some(eval) => (line(&eval.project), line(&eval.models.join(", "))),
            None => (text("out"), format!("{} · {}", text("agent"), text("model"))),
        };
        let status = if ledger.is_running {
            "running"
        } else if ended < ledger.total {
            "interrupted"
        } else if self.eval.is_none() && counts.contains_key("waiting") {
            "waiting"
        } else {
            "finished"
        };
        json!({
            "id": id,
            "title": title,
            "about": about,
            "status": status,
            "startedAt": ledger.begun_at_ms,
            "total": ledger.total.max(ledger.items.len()),
            "ended": ended,
            "counts": counts,
            "usage": ledger.spent,
            "rates": self.report.as_deref().map(super::compare::rates),
            "reuse": self.report.as_deref().map(wording::reuse),
        })
    }

    /// A batch's input, or an eval's case and model.
    fn name_of(&self, number: u32, row: &Row) -> String {
        let Some(LedgerHeader { cases, models, repeat, .. }) = &self.eval else {
            return row.input.clone();
        };
        let (pair, count) = (number as usize / (*repeat).max(1), models.len().max(1));
        let case = cases.get(pair / count).map(|name| line(name)).unwrap_or_default();
        if count > 1 { format!("{case}\n{}", line(&models[pair % count])) } else { case }
    }

    fn table(&self, wanted: &Wanted) -> (Vec<Value>, usize) {
        let (search, unknown) = (wanted.search.to_lowercase(), Row::default());
        let mut rows: Vec<_> = (self.ledger.items.iter())
            .map(|(&number, item)| {
                (number, item, if let Item::Ended(row) = item { row } else { &unknown })
            })
            .filter(|(_, item, _)| {
                wanted.status.is_empty() || self.status_of(item) == wanted.status
            })
            .filter(|(number, _, row)| {
                search.split_whitespace().all(|word| {
                    [&self.name_of(*number, row), &row.result]
                        .iter()
                        .any(|text| text.to_lowercase().contains(word))
                })
            })
            .collect();
        match wanted.sort.trim_start_matches('-') {
            "status" => rows.sort_by_key(|(_, item, _)| self.status_of(item)),
            "name" => rows
                .sort_by_cached_key(|(number, _, row)| self.name_of(*number, row).to_lowercase()),
            "result" => rows.sort_by_cached_key(|(_, _, row)| row.result.to_lowercase()),
            "duration" => rows.sort_by_key(|(_, _, row)| row.duration),
            "cost" => {
                rows.sort_by(|a, b| a.2.cost.unwrap_or(0.0).total_cmp(&b.2.cost.unwrap_or(0.0)));
            }
            _ => {}
        }
        if wanted.sort.starts_with('-') {
            rows.reverse();
        }
        let shown = rows.iter().skip(wanted.from).take(PAGE_ROWS).map(|&(number, item, row)| {
            let run = if let Item::Started(run) = item { Some(run) } else { row.run.as_ref() };
            json!({ "number": number + 1, "status": self.status_of(item), "name": self.name_of(number, row), "result": row.result, "run": run, "duration": row.duration, "cost": row.cost })
        });
        (shown.collect(), rows.len())
    }
}

impl Site {
    fn folder_of(&self, kind: Kind) -> Result<&PathBuf> {
        let folder =
            if kind == Kind::Batches { &self.display.batches } else { &self.display.evals };
        folder.as_ref().ok_or_else(|| ApiError::not_found("`llm-do ui` shows batches and evals"))
    }

    async fn with_job<T: Send + 'static>(
        &self,
        kind: Kind,
        id: &str,
        look: impl FnOnce(&Watched) -> T + Send + 'static,
    ) -> Result<T> {
        // An id comes from outside, and must not become a way out of the folder.
        if id.is_empty() || !id.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
            return Err(ApiError::not_found("there is no such batch or eval"));
        }
        let stem = self.folder_of(kind)?.join(id);
        let mut job = self.jobs.get(&stem).await;
        on_thread(move || job.refresh(kind, &stem).map(|()| look(&job))).await
    }

    pub(super) async fn report(&self, id: &str) -> Result<(Arc<Report>, Value)> {
        let own_id = id.to_owned();
        let found = self
            .with_job(Kind::Evals, id, move |job| Some((job.report.clone()?, job.summary(&own_id))))
            .await?;
        found.ok_or_else(|| ApiError::refused(format!("the eval {id} has not finished")))
    }
}

/// The ids of the newest jobs in `folder`.
fn newest(kind: Kind, folder: PathBuf) -> Vec<String> {
    let mut found: Vec<_> = match kind {
        Kind::Evals => ["json", "jsonl"]
            .iter()
            .flat_map(|ending| EvalStore(folder.clone()).files(ending))
            .collect(),
        Kind::Batches => {
            let folders =
                folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
            folders
                .filter_map(|folder| {
                    Some((folder.join(LEDGER).metadata().ok()?.modified().ok()?, folder))
                })
                .collect()
        }
    };
    found.sort_by(|a, b| b.cmp(a));
    let mut ids: Vec<_> = found
        .iter()
        .filter_map(|(_, path)| Some(path.file_stem()?.to_str()?.to_owned()))
        .take(MAX_LISTED)
        .collect();
    ids.sort();
    ids.dedup();
    ids
}

pub(super) async fn list(State(site): Shared, Path(kind): Path<Kind>) -> Reply {
    let (folder, mut jobs) = (site.folder_of(kind)?.clone(), Vec::new());
    for id in on_thread(move || Ok(newest(kind, folder))).await? {
        let own_id = id.clone();
        // One that is being removed or is damaged must not hide the others. Its own page says what is wrong.
        jobs.push(site.with_job(kind, &id, move |job| job.summary(&own_id)).await.unwrap_or_else(
            |_| {
                let mut unreadable = Watched::default().summary(&id);
                (unreadable["status"], unreadable["title"]) =
                    ("unreadable".into(), line(&id).into());
                unreadable
            },
        ));
    }
    jobs.sort_by_key(|job| std::cmp::Reverse(job["startedAt"].as_u64()));
    Ok(Json(json!({ "jobs": jobs })))
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Wanted {
    search: String,
    status: String,
    /// A column, with `-` in front for the largest first.
    sort: String,
    from: usize,
}

pub(super) async fn table(
    State(site): Shared,
    Path((kind, id)): Path<(Kind, String)>,
    Query(wanted): Query<Wanted>,
) -> Reply {
    let own_id = id.clone();
    let reply = site.with_job(kind, &id, move |job| {
        let (rows, total) = job.table(&wanted);
        json!({ "job": job.summary(&own_id), "rows": rows, "page": { "from": wanted.from, "size": PAGE_ROWS, "total": total } })
    });
    Ok(Json(reply.await?))
}
