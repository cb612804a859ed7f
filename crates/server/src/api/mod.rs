//! The types on the wire. Their doc comments are the descriptions in the OpenAPI document.

mod events;
mod openapi;
mod response;

use llm_do_project::events::{RunId, StepId};

pub(crate) use self::{events::*, openapi::document, response::*};

pub(crate) fn response_id(run: &RunId) -> String {
    format!("resp_{run}")
}

pub(crate) fn run_of(response_id: &str) -> Option<RunId> {
    response_id.strip_prefix("resp_").map(RunId::from)
}

/// The id of a paused step. It names its run, so a client that sends the whole conversation
/// back, and no `previous_response_id`, still resumes that run.
pub(crate) fn waiting_id(prefix: &str, run: &RunId, step: StepId) -> String {
    format!("{prefix}_{run}_{}", step.number())
}

pub(crate) fn waiting_step(id: &str) -> Option<(RunId, StepId)> {
    let (run, number) = id.split_once('_')?.1.rsplit_once('_')?;
    Some((run.into(), StepId::new(number.parse().ok()?)))
}
