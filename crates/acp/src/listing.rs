//! The stored conversations, as sessions.

use std::{
    collections::HashMap,
    time::{Duration, UNIX_EPOCH},
};

use llm_do_host::{
    Runs,
    project::journal::{Filter, RunInfo},
};
use serde_json::{Value, json};

use crate::rpc::Fault;

/// A conversation that began before this many of the newest runs is not listed, but can still be loaded.
const SEARCHED_RUNS: usize = 5000;
const PAGE: usize = 100;
const TITLE_CHARS: usize = 100;

/// Whether the user started this run. A server's responses belong to its clients.
fn is_the_users(run: &RunInfo) -> bool {
    !run.header.origin.extra.contains_key("response")
}

pub(crate) async fn is_a_session(runs: &Runs, id: &str) -> bool {
    runs.log().info(&id.into()).await.is_ok_and(|run| is_the_users(&run))
}

pub(crate) async fn list(runs: &Runs, params: &Value) -> Result<Value, Fault> {
    let start = params["cursor"]
        .as_str()
        .map_or(Ok(0), str::parse::<usize>)
        .map_err(|_| Fault::invalid_params("that is not a `cursor` of this list"))?;
    let mut filter = Filter::default();
    filter.limit = Some(SEARCHED_RUNS);
    filter.folder = params["cwd"]
        .as_str()
        .map(|folder| crate::session::real(folder.as_ref()).to_string_lossy().into_owned());
    let stored = runs.log().list(&filter).await.map_err(Fault::internal)?.runs;
    // Newest first, so each run is met before the one that it follows, and hands its time on to that.
    let (mut ends, mut sessions) = (HashMap::new(), Vec::new());
    for run in stored.iter().filter(|run| is_the_users(run)) {
        let end_ms =
            ends.remove(&run.header.run_id).unwrap_or(run.header.started_at_ms + run.duration_ms);
        match &run.header.resumed_from {
            Some(earlier) => drop(ends.insert(earlier.clone(), end_ms)),
            None => sessions.push((end_ms, &run.header)),
        }
    }
    sessions.sort_by_key(|(end_ms, _)| std::cmp::Reverse(*end_ms));
    let page = sessions.iter().skip(start).take(PAGE).map(|(end_ms, header)| {
        let (title, at) = (header.prompt.lines().next().unwrap_or_default(), UNIX_EPOCH + Duration::from_millis(*end_ms));
        json!({ "sessionId": header.run_id, "cwd": header.origin.folder, "title": format!("{title:.TITLE_CHARS$}"), "updatedAt": humantime::format_rfc3339_seconds(at).to_string() })
    });
    let next = start.saturating_add(PAGE);
    Ok(
        json!({ "sessions": page.collect::<Value>(), "nextCursor": (next < sessions.len()).then(|| next.to_string()) }),
    )
}
