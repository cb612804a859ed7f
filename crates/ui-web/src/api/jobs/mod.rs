//! Batches and evals, which the page shows alike: as jobs with a progress and a table of runs.
//!
//! `watched` follows a job's files. `row` and `state` decide the status of a row and of the whole, and
//! `summary` and `table` make the replies.

mod row;
mod state;
mod summary;
mod table;
mod watched;

use std::{path::PathBuf, sync::Arc};

use axum::{
    Json,
    extract::{Path, State},
};
use llm_do_batch::LEDGER;
use llm_do_eval::{
    EvalStore, Report,
    view::{
        self,
        markup::{self, Links},
    },
};
use serde::Deserialize;
use serde_json::{Value, json};

pub(super) use self::row::{outcome, status_of};
use self::table::Wanted;
pub(crate) use self::watched::Watched;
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

impl Site {
    pub(super) fn folder_of(&self, kind: Kind) -> Result<&PathBuf> {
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
        let mut job = on_thread(move || job.refresh(kind, &stem).map(|()| job)).await?;
        job.look_at_tasks(&self.display.runs).await;
        on_thread(move || Ok(look(&job))).await
    }

    /// The report of a finished eval, and its summary as a job.
    pub(super) async fn report(&self, id: &str) -> Result<(Arc<Report>, Value)> {
        let own_id = id.to_owned();
        let look =
            move |job: &Watched| Some((job.report()?.0.clone(), job.summary(Kind::Evals, &own_id)));
        let found = self.with_job(Kind::Evals, id, look).await?;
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
        jobs.push(
            site.with_job(kind, &id, move |job| job.summary(kind, &own_id)).await.unwrap_or_else(
                |_| {
                    let mut unreadable = Watched::default().summary(kind, &id);
                    (unreadable["status"], unreadable["title"]) =
                        ("unreadable".into(), line(&id).into());
                    unreadable
                },
            ),
        );
    }
    jobs.sort_by_key(|job| std::cmp::Reverse(job["startedAt"].as_u64()));
    Ok(Json(json!({ "jobs": jobs })))
}

pub(super) async fn table(
    State(site): Shared,
    Path((kind, id)): Path<(Kind, String)>,
    Query(wanted): Query<Wanted>,
) -> Reply {
    let own_id = id.clone();
    let reply = site.with_job(kind, &id, move |job| {
        let (rows, total) = job.table(&wanted);
        json!({
            "job": job.summary(kind, &own_id),
            "warnings": job.warnings(),
            "rows": rows,
            "page": { "from": wanted.from, "size": PAGE_ROWS, "total": total },
        })
    });
    Ok(Json(reply.await?))
}

/// What the terminal and the HTML report say of an eval.
pub(super) async fn report(State(site): Shared, Path(id): Path<String>) -> Reply {
    let (report, summary) = site.report(&id).await?;
    on_thread(move || {
        let markup = markup::of(&view::sections(&report), Links::ToRuns);
        Ok(Json(json!({ "at": summary["reportAt"], "markup": markup })))
    })
    .await
}
