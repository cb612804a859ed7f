//! Stops, steers and resumes runs.

use std::sync::Arc;

use axum::{
    Json,
    extract::{Path, Request, State},
    middleware::Next,
    response::Response,
};
use llm_do_host::{
    Answer, Launch, Overrides, ProjectChoice, Resumption,
    project::events::{RunId, StepId},
};
use serde::Deserialize;
use serde_json::json;

use super::{
    Reply, Shared,
    launch::{self, Begun},
    limit,
};
use crate::{
    error::{ApiError, Result},
    fold::Fold,
    site::Site,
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

/// Stops the run as Ctrl-C does, so its task can be resumed.
pub(super) async fn stop(State(site): Shared, Path(run): Path<String>) -> Reply {
    let run = site.find(&run).await?;
    site.display.runs.cancel(&run).await?;
    Ok(Json(json!({ "run": run })))
}

#[derive(Deserialize)]
pub(super) struct Message {
    text: String,
    receipt: Option<String>,
}

pub(super) async fn steer(
    State(site): Shared,
    Path(run): Path<String>,
    Json(message): Json<Message>,
) -> Reply {
    let delivery =
        async {
            let run = site.find(&run).await?;
            let is_taken = site.display.runs.steer(&run, message.text).await?;
            is_taken.then_some(run).ok_or_else(|| ApiError::refused(
            "the model has not been sent this: it is blank, or the run can no longer take it",
        ))
        };
    Ok(Json(json!({ "run": site.receipts.deliver(message.receipt.as_deref(), delivery).await? })))
}

#[derive(Deserialize)]
pub(super) struct Resume {
    /// A new value for the limit at which the run has stopped.
    limit: Option<f64>,
}

pub(super) async fn resume(
    State(site): Shared,
    Path(run): Path<String>,
    Json(resume): Json<Resume>,
) -> Reply {
    let run = site.find(&run).await?;
    let raise = |fold: &Fold| match fold.limit.as_ref().zip(resume.limit) {
        Some((reached, value)) => limit::raised(reached, &fold.info, value),
        None => Ok(Overrides::default()),
    };
    let overrides = site.with_whole_fold(&run, raise).await??;
    Ok(Json(json!({ "run": go_on(&site, &run, Vec::new(), overrides).await? })))
}

/// Resumes the task of `run`. Returns the run to show: the new one once that is in the log, or
/// `run` if a worker has yet to begin the new one.
pub(super) async fn go_on(
    site: &Arc<Site>,
    run: &RunId,
    answers: Vec<(StepId, Answer)>,
    overrides: Overrides,
) -> Result<RunId> {
    let load = site.loader()?;
    let mut spec = launch::spec();
    spec.answers = answers;
    spec.overrides = overrides;
    let resumption = Resumption { insists: true, ..Resumption::default() };
    let (runs, choice) = (&site.display.runs, ProjectChoice::default());
    let next = Launch::after(runs, run, resumption, choice, spec, launch::PLACEMENT).await;
    let (host, next) = launch::host_for(load, next.map_err(ApiError::refused)?).await?;
    Ok(match launch::begin(site, host, next).await? {
        Begun::Stored(id) => id,
        Begun::Queued(_) => run.clone(),
    })
}
