//! Stops, steers and resumes runs.

use std::{sync::Arc, time::Duration};

use axum::{
    Json,
    extract::{Path, Request, State},
    middleware::Next,
    response::Response,
};
use llm_do_host::{
    Answer, Approvals, Following, Launch, Overrides, Placement, ProjectChoice, Resumption, RunSpec,
    local_answerer,
    project::{
        Outcome, RuntimeEvent,
        events::{AnswerChannel, RunId, StepId},
    },
};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::oneshot;

use super::{Reply, Shared, limit, on_thread};
use crate::{
    Load,
    error::{ApiError, Result},
    fold::Fold,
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
    let mut spec = RunSpec::default().with_approvals(Approvals::Wait);
    spec.answers = answers;
    spec.overrides = overrides;
    spec.answered_by = local_answerer(AnswerChannel::Web);
    let resumption = Resumption { insists: true, ..Resumption::default() };
    // The page reads every run from the log, so it need not follow one on the fleet.
    let placement = Placement::AsBefore(Following::Detach);
    let launch = Launch::after(
        &site.display.runs,
        run,
        resumption,
        ProjectChoice::default(),
        spec,
        placement,
    );
    let launch = launch.await.map_err(ApiError::refused)?;
    let (host, launch) =
        on_thread(move || Ok((load(&launch).map_err(ApiError::refused)?, launch))).await?;
    let (begun, has_begun) = oneshot::channel();
    let mut begun = Some(begun);
    let reader = move |_: &RuntimeEvent| {
        if let Some(begun) = begun.take() {
            let _ = begun.send(());
        }
    };
    let (handle, running) = launch.start(&host, reader).await?;
    let id = handle.id().clone();
    lock(&site.resumed).insert(id.clone(), host.clone());
    let own_site = site.clone();
    let own_host = host.clone();
    let ended = tokio::spawn(async move {
        let outcome = running.await;
        own_host.shutdown(Duration::ZERO).await;
        lock(&own_site.resumed).remove(handle.id());
        outcome
    });
    if has_begun.await.is_ok() && host.watch(&id, 0).await.is_ok() {
        return Ok(id);
    }
    match ended.await.map_err(ApiError::failed)? {
        Outcome::Failed(error) => Err(ApiError::refused(error)),
        _ => Ok(run.clone()),
    }
}

impl Site {
    pub(super) fn loader(&self) -> Result<Load> {
        self.display
            .load
            .ok_or_else(|| ApiError::refused("the run has stopped; `llm-do ui` can resume it"))
    }
}
