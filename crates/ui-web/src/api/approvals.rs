//! The calls that wait for an approval, and the answers to them.

use axum::{
    Json,
    extract::{Path, Query, State},
};
use llm_do_host::{
    Answer, FLEET_MARK, HostError, local_answerer,
    project::{
        KeptRules,
        events::{AnswerChannel, ApprovalId, Form, StepId},
        journal::{Filter, RunInfo, Status, WaitingCall},
        runtime::schema::Schema,
    },
};
use llm_do_ui_adapter::subject_of;
use llm_do_ui_state::clean::reveal;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Reply, Shared, actions::resume_here, changes::diff, line, on_thread};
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

/// Text that is about to be approved keeps its lines, and hides nothing.
fn exactly(text: &str) -> String {
    text.split('\n').map(reveal).collect::<Vec<_>>().join("\n")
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
    let args: Vec<_> = match request.map_or(&call.call.args, |request| &request.args) {
        Value::Object(args) => {
            args.iter().map(|(name, value)| (reveal(name), shown(value))).collect()
        }
        other => vec![("arguments".into(), shown(other))],
    };
    // Offer no saved rule for a fleet's run. Those rules are on this machine, where no worker sees
    // them.
    let is_on_fleet = run.header.origin.extra.contains_key(FLEET_MARK);
    let askers = request.map_or(std::slice::from_ref(&call.agent), |request| &request.agent_path);
    Ok(json!({
        "run": id,
        "step": call.step_id,
        "approval": request.map(|request| request.approval_id),
        "prompt": line(&run.header.prompt),
        "folder": reveal(&run.header.origin.folder),
        "isLive": run.status == Status::Running,
        "isOnFleet": is_on_fleet,
        "askers": askers.iter().map(|agent| reveal(agent)).collect::<Vec<_>>(),
        "tool": reveal(&call.call.name),
        "description": request.map(|request| exactly(&request.description)),
        "subject": reveal(&subject_of(&call.call.args)),
        "hookReason": call.hook_reason.as_deref().map(exactly),
        "args": args,
        "diff": lines,
        "rule": request.and_then(|request| request.rule.as_ref()).filter(|_| !is_on_fleet).map(|rule| reveal(&rule.to_string())),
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
    let info = runs.log().info(&run).await?;
    let is_meant = |call: &&WaitingCall| {
        call.needs_approval
            && call.step_id == step
            && call.request.as_ref().map(|request| request.approval_id) == given.approval
    };
    let call = info
        .waiting
        .iter()
        .find(is_meant)
        .ok_or(HostError::NotWaiting { run: run.clone(), step })?;
    let keep_rule = || {
        let rule = call.request.as_ref().and_then(|request| request.rule.as_ref());
        let (rule, kept) = rule
            .zip(KeptRules::of(&info.header.origin))
            .ok_or_else(|| ApiError::refused("no rule can be saved for this call"))?;
        kept.add(rule).map_err(ApiError::failed)
    };
    let reason = |text: String| Some(text).filter(|text| !text.trim().is_empty());

    if info.status != Status::Running {
        let answer = match given.choice {
            Choice::Deny { reason: text } => Answer::Deny(reason(text)),
            Choice::Always => keep_rule().map(|()| Answer::Approve)?,
            Choice::Approve | Choice::Fill { .. } => Answer::Approve,
        };
        return Ok(Json(json!({ "run": resume_here(&site, info, Some((step, answer))).await? })));
    }
    match given.choice {
        Choice::Approve => runs.approve(&run, step).await?,
        Choice::Always => {
            keep_rule()?;
            runs.approve_for_run(&run, step).await?;
        }
        Choice::Deny { reason: text } => runs.deny(&run, step, reason(text)).await?,
        Choice::Fill { values } => {
            let form = form_of(call)
                .ok_or_else(|| ApiError::refused("this call waits for a yes or a no"))?;
            Schema::new(form.schema.clone())
                .check(&values.clone().into())
                .map_err(ApiError::refused)?;
            runs.fill(&run, step, values).await?;
        }
    }
    Ok(Json(json!({ "run": run })))
}
