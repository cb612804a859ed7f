//! The calls that wait for an approval, and the answers to them.

use axum::{
    Json,
    extract::{Path, State},
};
use llm_do_host::{
    Answered, HostError, Overrides, TaskState, kept_rules_for, local_answerer,
    project::{
        events::{AnswerChannel, ApprovalId, Form, StepId},
        journal::{Filter, RunInfo, Status, WaitingCall},
        runtime::Decision,
    },
};
use llm_do_ui_adapter::subject_of;
use llm_do_ui_state::{
    clean::reveal,
    code::{reason_in, reworded, script_in},
};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Query, Reply, Shared, actions::go_on, changes::diff, exactly, line, on_thread};
use crate::{
    error::{ApiError, Result},
    site::Site,
};

/// The most requests that are shown. The rest appear as these are answered.
const MAX_SHOWN: usize = 50;

#[derive(Deserialize)]
pub(super) struct Wanted {
    run: Option<String>,
}

pub(super) async fn inbox(State(site): Shared, Query(wanted): Query<Wanted>) -> Reply {
    let runs = match wanted.run {
        Some(run) => vec![site.with_fold(&site.find(&run).await?, |fold| fold.info.clone()).await?],
        None => site.waiting(Filter::default()).await?,
    };
    // Oldest first, so that a new one does not push the others away from under the pointer.
    let mut calls: Vec<_> = runs
        .iter()
        .rev()
        .flat_map(|run| run.waiting.iter().map(move |call| (run, call)))
        .filter(|(_, call)| call.needs_approval)
        .collect();
    // Show live runs first, since someone is waiting for them.
    calls.sort_by_key(|(run, _)| run.status != Status::Running);
    let mut cards = Vec::new();
    for (run, call) in calls.iter().take(MAX_SHOWN) {
        cards.push(card(&site, run, call).await?);
    }
    Ok(Json(json!({ "approvals": cards, "more": calls.len().saturating_sub(MAX_SHOWN) })))
}

async fn card(site: &Site, run: &RunInfo, call: &WaitingCall) -> Result<Value> {
    let (request, id) = (call.request.as_deref(), &run.header.run_id);
    let mut lines = None;
    if let Some(edit) = request.and_then(|request| request.edit.as_ref()) {
        let mut kept = site.diffs.get(&(id.clone(), call.step_id)).await;
        if kept.is_none() {
            let edit = edit.clone();
            *kept = Some(
                on_thread(move || {
                    Ok(diff(&edit.old_text.unwrap_or_default(), &edit.new_text).into())
                })
                .await?,
            );
        }
        lines.clone_from(&kept);
    }
    let shown =
        |value: &Value| exactly(&value.as_str().map_or_else(|| format!("{value:#}"), String::from));
    let (tool, given) = (&call.call.name, request.map_or(&call.call.args, |request| &request.args));
    let script = script_in(tool, given);
    let description = request.map(|request| match script {
        Some(_) => reworded(&request.description, tool, given, "this script"),
        None => request.description.clone(),
    });
    let args: Vec<_> = match given {
        Value::Object(args) => {
            args.iter().map(|(name, value)| (reveal(name), shown(value))).collect()
        }
        other => vec![("arguments".into(), shown(other))],
    };
    let askers = request.map_or(std::slice::from_ref(&call.agent), |request| &request.agent_path);
    Ok(json!({
        "run": id,
        "step": call.step_id,
        "approval": request.map(|request| request.approval_id),
        "prompt": line(&run.header.prompt),
        "folder": reveal(&run.header.origin.folder),
        "isLive": run.status == Status::Running,
        "askers": askers.iter().map(|agent| reveal(agent)).collect::<Vec<_>>(),
        "tool": reveal(&call.call.name),
        "description": description.as_deref().map(exactly),
        "script": script.map(exactly),
        "question": reason_in(tool, given).map(exactly),
        "subject": reveal(&subject_of(&call.call.args)),
        "hookReason": call.hook_reason.as_deref().map(exactly),
        "rerunReason": call.rerun_reason.as_deref().map(exactly),
        "args": args,
        "diff": lines,
        "rule": request.and_then(|request| request.rule.as_ref()).filter(|_| kept_rules_for(run).is_some()).map(|rule| reveal(&rule.to_string())),
        "form": form_of(call).map(|form| &form.schema),
    }))
}

fn form_of(call: &WaitingCall) -> Option<&Form> {
    call.request.as_ref()?.form.as_ref()
}

#[derive(Deserialize)]
pub(super) struct Given {
    step: StepId,
    /// One step can ask several times, and the answer is for the question that was on the screen.
    approval: Option<ApprovalId>,
    #[serde(flatten)]
    choice: Choice,
}

#[derive(Deserialize)]
#[serde(tag = "choice", rename_all = "snake_case")]
enum Choice {
    Approve,
    Always,
    Deny { reason: String },
    Fill { values: Map<String, Value> },
}

pub(super) async fn answer(
    State(site): Shared,
    Path(run): Path<String>,
    Json(given): Json<Given>,
) -> Reply {
    let runs = site.display.runs.answering_as(local_answerer(AnswerChannel::Web));
    let (run, step) = (site.find(&run).await?, given.step);
    let task = runs.task(&run).await?;
    let is_meant = |call: &&WaitingCall| {
        call.step_id == step
            && call.request.as_ref().map(|request| request.approval_id) == given.approval
    };
    let call = task.waiting().unwrap_or_default().into_iter().find(is_meant);
    let call = call.ok_or(HostError::NotWaiting { run: run.clone(), step })?;
    if *task.state() != TaskState::Running {
        site.loader()?;
    }
    let decision = match given.choice {
        Choice::Approve => Decision::Approve,
        Choice::Always => {
            let rule = call.request.as_ref().and_then(|request| request.rule.as_ref());
            let (rule, kept) = rule
                .zip(task.newest().and_then(kept_rules_for))
                .ok_or_else(|| ApiError::refused("no rule can be saved for this call"))?;
            kept.add(rule).map_err(ApiError::failed)?;
            Decision::ApproveForRun
        }
        Choice::Deny { reason } => {
            Decision::Deny(Some(reason).filter(|text| !text.trim().is_empty()))
        }
        Choice::Fill { values } => Decision::Fill(values),
    };
    let shown = match task.answer(&[step], &decision, &Overrides::default()).await {
        Ok(Answered::Live(results)) => {
            results.into_iter().collect::<std::result::Result<(), _>>().map(|()| run)?
        }
        Ok(Answered::Queued | Answered::Stored) => run,
        Ok(Answered::Stopped(answers)) => go_on(&site, &run, answers, Overrides::default()).await?,
        // The page shows this beside the question.
        Err(HostError::UnfitValues { fault, .. }) => return Err(ApiError::refused(fault)),
        Err(error) => return Err(error.into()),
    };
    Ok(Json(json!({ "run": shown })))
}
