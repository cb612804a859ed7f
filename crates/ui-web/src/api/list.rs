//! The list of runs, and what every view shows at its top.

use std::cmp::Reverse;

use axum::{Json, extract::State};
use llm_do_host::project::journal::{Filter, Listing, RunInfo, Status, Successor};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Query, Reply, Shared, line};
use crate::{
    error::{ApiError, Result},
    fold::elapsed_ms,
    site::Site,
};

/// More runs that wait than this are not counted.
pub(super) const MAX_WAITING: usize = 100;
const MAX_LISTED: usize = 1000;

pub(super) fn summary(run: &RunInfo) -> Value {
    let waits_for: Vec<_> = run
        .waiting
        .iter()
        .filter(|call| call.needs_approval)
        .map(|call| line(&call.call.name))
        .collect();
    json!({
        "id": run.header.run_id,
        "status": run.shown_status(),
        "agent": line(&run.header.agent),
        "prompt": line(&run.header.prompt),
        "startedAt": run.header.started_at_ms,
        "duration": elapsed_ms(run),
        "usage": run.usage,
        "isUndone": run.decisions.is_undone,
        "rerunOf": run.header.origin.marks.rerun_of,
        "waitsFor": waits_for,
        "resumedAs": if let Some(Successor::Stored(next)) = &run.successor { Some(next) } else { None },
    })
}

impl Site {
    pub(super) async fn list(&self, filter: &Filter) -> Result<Listing> {
        let Some(only) = &self.display.only else {
            return Ok(self.display.runs.log().list(filter).await?);
        };
        let mut listing = Listing::default();
        // The page may open before the run is in the log.
        let run = self.with_fold(only, |fold| fold.info.clone()).await.ok();
        listing.runs.extend(run.filter(|run| filter.matches(run)));
        Ok(listing)
    }

    /// The runs that wait for an approval, among those that `filter` picks.
    pub(super) async fn waiting(&self, mut filter: Filter) -> Result<Vec<RunInfo>> {
        (filter.waiting, filter.limit) = (true, Some(MAX_WAITING));
        Ok(self.list(&filter).await?.runs)
    }
}

pub(super) async fn overview(State(site): Shared) -> Reply {
    let runs = site.waiting(Filter::default()).await?;
    Ok(Json(json!({
        "waiting": runs.iter().flat_map(|run| &run.waiting).filter(|call| call.needs_approval).count(),
        "mayBeMore": runs.len() == MAX_WAITING,
        "only": site.display.only,
    })))
}

#[derive(Deserialize)]
pub(super) struct Wanted {
    search: Option<String>,
    agent: Option<String>,
    status: Option<String>,
    limit: Option<usize>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum WantedStatus {
    Waiting,
    #[serde(untagged)]
    Stored(Status),
}

impl WantedStatus {
    fn named(name: &str) -> Result<Self> {
        Self::deserialize(json!(name)).map_err(|_| {
            ApiError::invalid(format!(
                "no run has the status `{}`; choose one from the list, such as `error` for the runs that have failed",
                line(name)
            ))
        })
    }
}

/// The entry agents of all stored runs, for the list's filter.
pub(super) async fn agents(State(site): Shared) -> Reply {
    let names = match site.display.only {
        Some(_) => Vec::new(),
        None => site.display.runs.log().agents().await?,
    };
    Ok(Json(json!({ "agents": names })))
}

pub(super) async fn runs(State(site): Shared, Query(wanted): Query<Wanted>) -> Reply {
    let status = wanted.status.as_deref().map(WantedStatus::named).transpose()?;
    let (mut filter, limit) = (Filter::default(), wanted.limit.unwrap_or(50).clamp(1, MAX_LISTED));
    (filter.agent, filter.limit) = (wanted.agent, Some(limit));
    filter.words = wanted.search.unwrap_or_default().split_whitespace().map(String::from).collect();
    if let Some(WantedStatus::Stored(status)) = status {
        filter.status = Some(status);
    }
    let mut runs = site.waiting(filter.clone()).await?;
    let mut rest = match status {
        Some(WantedStatus::Waiting) => Listing::default(),
        _ => site.list(&filter).await?,
    };
    let mut has_more = rest.runs.len() == limit;
    // A run that stopped for an approval is stored as an error, and is not shown as one.
    if filter.status == Some(Status::Paused) {
        filter.status = Some(Status::Error);
        let errors = site.list(&filter).await?.runs;
        has_more |= errors.len() == limit;
        rest.runs.extend(errors);
        rest.runs.sort_by_key(|run| Reverse(run.header.started_at_ms));
    }
    for run in rest.runs {
        if !runs.iter().take(MAX_WAITING).any(|listed| listed.header.run_id == run.header.run_id) {
            runs.push(run);
        }
    }
    if let Some(WantedStatus::Stored(status @ (Status::Error | Status::Paused))) = status {
        runs.retain(|run| run.shown_status() == status.to_string());
    }
    Ok(Json(json!({
        "runs": runs.iter().map(summary).collect::<Vec<_>>(),
        "hasMore": has_more,
        "canShowMore": limit < MAX_LISTED,
        "unreadable": rest.unreadable.iter().take(5).map(|error| line(&error.to_string())).collect::<Vec<_>>(),
        "canChat": site.display.project.is_some(),
    })))
}
