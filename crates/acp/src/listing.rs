//! The stored conversations, as sessions. All that this crate reads from the store, it reads here.

use std::{
    path::{Path, PathBuf},
    time::{Duration, UNIX_EPOCH},
};

use agent_client_protocol_schema::v1::{
    ListSessionsRequest, ListSessionsResponse, SessionId, SessionInfo,
};
use llm_do_host::{
    HostError, ListedConversation, Runs, conversations_in,
    project::{
        Outcome, RuntimeEvent,
        events::{EventKind, RunError, RunId},
        journal::{Filter, Header, JournalError, RunInfo},
    },
};

use crate::fault::Fault;

/// A conversation that began before this many of the newest runs is not listed, but can still be loaded.
const SEARCHED_RUNS: usize = 5000;
const PAGE: usize = 100;
const TITLE_CHARS: usize = 100;

pub(crate) fn first_run(session: &SessionId) -> RunId {
    RunId::from(&*session.0)
}

/// A folder as a run from the command line would name it.
pub(crate) fn real(folder: &Path) -> PathBuf {
    // On Windows that would give a form of path that no editor uses.
    folder.canonicalize().ok().filter(|_| cfg!(unix)).unwrap_or_else(|| folder.into())
}

/// Whether the user started this run. A server's responses belong to its clients.
fn is_from_user(run: &RunInfo) -> bool {
    run.header.origin.marks.response.is_none()
}

pub(crate) async fn is_a_session(runs: &Runs, session: &SessionId) -> Result<bool, Fault> {
    match runs.log().info(&first_run(session)).await {
        Ok(run) => Ok(is_from_user(&run)),
        Err(JournalError::NotFound(_)) => Ok(false),
        Err(error) => Err(error.into()),
    }
}

/// The newest turn, if there has been one. It may have been taken on the command line.
pub(crate) async fn newest_turn(runs: &Runs, session: &SessionId) -> Result<Option<RunId>, Fault> {
    match runs.newest_turn(&first_run(session)).await {
        Ok(run) => Ok(Some(run.header.run_id)),
        Err(HostError::Log(JournalError::NotFound(_))) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

/// The events of the turns that are still a part of the conversation.
pub(crate) async fn history(runs: &Runs, session: &SessionId) -> Result<Vec<RuntimeEvent>, Fault> {
    let Some(newest) = newest_turn(runs, session).await? else { return Ok(Vec::new()) };
    let events = runs.history(&newest).await?;
    let turns = events.chunk_by(|_, next| !begins_turn(next));
    Ok(turns.filter(|turn| !is_dropped(turn)).flatten().cloned().collect())
}

fn begins_turn(event: &RuntimeEvent) -> bool {
    matches!(&event.kind, EventKind::RunStarted { input, .. } if !input.is_null())
}

fn is_dropped(turn: &[RuntimeEvent]) -> bool {
    let [first, .., last] = turn else { return false };
    let may_be_dropped = matches!(
        &first.kind,
        EventKind::RunStarted { options: Some(options), .. } if options.drops_declined_input
    );
    let was_declined = matches!(
        last.kind,
        EventKind::RunFinished { outcome: Outcome::Failed(RunError::Refusal(_)), .. }
    );
    may_be_dropped && was_declined
}

fn describe(first: &Header, end_ms: u64) -> SessionInfo {
    let title = first.prompt.lines().next().unwrap_or_default();
    let ended = UNIX_EPOCH + Duration::from_millis(end_ms);
    SessionInfo::new(SessionId::new(first.run_id.as_str()), &first.origin.folder)
        .title(format!("{title:.TITLE_CHARS$}"))
        .updated_at(humantime::format_rfc3339_seconds(ended).to_string())
}

pub(crate) async fn list(
    runs: &Runs,
    request: &ListSessionsRequest,
) -> Result<ListSessionsResponse, Fault> {
    let start: usize = match &request.cursor {
        Some(cursor) => cursor.parse().map_err(|_| Fault::BadCursor)?,
        None => 0,
    };
    let mut filter = Filter::default();
    filter.limit = Some(SEARCHED_RUNS);
    filter.folder = request.cwd.as_ref().map(|folder| real(folder).to_string_lossy().into_owned());
    let stored = runs.log().list(&filter).await?.runs;
    let mut sessions = Vec::new();
    for ListedConversation { oldest, newest, is_whole, .. } in conversations_in(&stored) {
        if is_whole && is_from_user(oldest) {
            sessions.push((newest.header.started_at_ms + newest.duration_ms, &oldest.header));
        }
    }
    sessions.sort_by_key(|(end_ms, _)| std::cmp::Reverse(*end_ms));
    let page = sessions.iter().skip(start).take(PAGE);
    let page = page.map(|&(end_ms, first)| describe(first, end_ms)).collect();
    let next = start.saturating_add(PAGE);
    let cursor = (next < sessions.len()).then(|| next.to_string());
    Ok(ListSessionsResponse::new(page).next_cursor(cursor))
}
