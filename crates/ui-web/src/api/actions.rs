//! Cancels, steers and resumes runs.

use std::{sync::Arc, time::Duration};

use axum::{
    Json,
    extract::{Path, Request, State},
    middleware::Next,
    response::Response,
};
use llm_do_host::{
    Answer, Approvals, FLEET_MARK, local_answerer,
    project::{
        RuntimeEvent,
        events::{AnswerChannel, RunId, StepId},
        journal::RunInfo,
    },
};
use serde::Deserialize;
use serde_json::json;

use super::{Reply, Shared, chat};
use crate::{
    error::{ApiError, Result},
    site::{Site, lock},
};

/// Middleware for every route that changes something. It refuses a process that may not answer
/// approvals.
pub(super) async fn only_the_owner(
    State(site): Shared,
    request: Request,
    next: Next,
) -> Result<Response> {
    site.display.runs.check_may_answer()?;
    // On a task of its own, so that a tab which closes does not leave the change half made.
    tokio::spawn(next.run(request)).await.map_err(ApiError::failed)
}

pub(super) async fn cancel(State(site): Shared, Path(run): Path<String>) -> Reply {
    let run = site.find(&run).await?;
    site.display.runs.cancel(&run).await?;
    Ok(Json(json!({ "run": run })))
}

#[derive(Deserialize)]
pub(super) struct Message {
    text: String,
}

pub(super) async fn steer(
    State(site): Shared,
    Path(run): Path<String>,
    Json(message): Json<Message>,
) -> Reply {
    let run = site.find(&run).await?;
    if site.display.runs.steer(&run, message.text).await? {
        Ok(Json(json!({ "run": run })))
    } else {
        Err(ApiError::refused(
            "the model has not been sent this: it is blank, or the run can no longer take it",
        ))
    }
}

pub(super) async fn resume(State(site): Shared, Path(run): Path<String>) -> Reply {
    let info = site.display.runs.log().info(&site.find(&run).await?).await?;
    Ok(Json(json!({ "run": resume_here(&site, info, None).await? })))
}

/// Resumes a run in this process, and returns the new run once that is in the log.
pub(super) async fn resume_here(
    site: &Arc<Site>,
    run: RunInfo,
    answer: Option<(StepId, Answer)>,
) -> Result<RunId> {
    let reopen = site
        .display
        .reopen
        .as_ref()
        .ok_or_else(|| ApiError::refused("the run has stopped; `llm-do ui` can resume it"))?;
    if run.header.origin.extra.contains_key(FLEET_MARK) {
        return reopen.hand_to_fleet(&run, answer).await.map_err(ApiError::refused);
    }
    let is_chat = run.header.origin.extra.contains_key(chat::MARK);
    let (mut host, mut spec) = reopen.reopen(run).await.map_err(ApiError::refused)?;
    if is_chat {
        host = host.with_extra(chat::MARK, true.into());
    }
    spec.answers.extend(answer);
    spec.answered_by = local_answerer(AnswerChannel::Web);
    let (handle, running) =
        host.start(spec.with_approvals(Approvals::Wait), |_: &RuntimeEvent| {}).await?;
    let id = handle.id().clone();
    lock(&site.resumed).insert(id.clone(), host.clone());
    let (site, own_host) = (site.clone(), host.clone());
    tokio::spawn(async move {
        // The page reads the outcome from the log.
        let _ = running.await;
        own_host.shutdown(Duration::ZERO).await;
        lock(&site.resumed).remove(handle.id());
    });
    host.watch(&id, 0).await?;
    Ok(id)
}
