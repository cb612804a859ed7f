//! Finds the stored run that a request goes on with, and hands it the client's answers.

use std::collections::HashMap;

use llm_do_project::{Checkpoint, events::RunId, journal::Claim, reopen, runtime::Awaited};

use crate::{
    api::{response_id, run_of, waiting_id, waiting_step},
    error::ApiError,
    request::{Answer, InputItem, Order},
    serve::State,
};

pub(crate) struct Earlier {
    pub(crate) checkpoint: Checkpoint,
    pub(crate) claim: Claim,
}

/// Takes out of `order` the items that the stored run has or has now been given. It blocks.
pub(crate) fn take_up(state: &State, order: &mut Order) -> Result<Option<Earlier>, ApiError> {
    if let Some(id) = &order.echo.previous_response_id {
        let about = |error: ApiError| error.about("previous_response_id");
        let run = run_of(id).ok_or_else(|| about(ApiError::no_response(id)))?;
        let earlier = open(state, &run).map_err(about)?;
        return answer(earlier, &run, order).map(Some);
    }
    // A client that sends the whole conversation back. What the server did in between is only in the journal.
    let Some((run, _)) = order.items.last().and_then(InputItem::answers).and_then(waiting_step)
    else {
        return refuse_loose_approval(order);
    };
    let Ok(earlier) = open(state, &run) else { return refuse_loose_approval(order) };
    let is_for_run = |item: &InputItem| {
        item.answers().and_then(waiting_step).is_some_and(|(other, _)| other == run)
    };
    order.items.retain(|item| item.is_instruction() || is_for_run(item));
    order.echo.previous_response_id = Some(response_id(&run));
    answer(earlier, &run, order).map(Some)
}

fn open(state: &State, run: &RunId) -> Result<Earlier, ApiError> {
    let (checkpoint, claim) = reopen(state.store_with(run)?, run)?;
    Ok(Earlier { checkpoint, claim })
}

fn refuse_loose_approval(order: &Order) -> Result<Option<Earlier>, ApiError> {
    match order.items.last() {
        Some(InputItem::McpApprovalResponse { approval_request_id: id, .. }) => {
            Err(waits_for_nothing(id))
        }
        _ => Ok(None),
    }
}

fn waits_for_nothing(id: &str) -> ApiError {
    ApiError::invalid(
        "input",
        format!("no call waits for `{id:.100}`; it may have been answered already"),
    )
}

fn answer(mut earlier: Earlier, run: &RunId, order: &mut Order) -> Result<Earlier, ApiError> {
    let id_of = |(step, awaited)| {
        (
            waiting_id(if awaited == Awaited::Result { "call" } else { "mcpr" }, run, step),
            (step, awaited),
        )
    };
    let mut waiting: HashMap<_, _> = earlier.checkpoint.waiting().map(id_of).collect();
    let (mut rest, mut has_decision) = (Vec::new(), false);
    for item in std::mem::take(&mut order.items) {
        match (item.answers().and_then(|id| waiting.remove(id)), item.to_answer(), &item) {
            (Some((step, Awaited::Result)), Some(Answer::Result(output)), _) => {
                earlier.checkpoint.give_result(step, output)
            }
            (Some((step, Awaited::Decision)), Some(Answer::Decision(decision)), _) => {
                earlier.checkpoint.give_decision(step, decision);
                has_decision = true;
            }
            (.., InputItem::McpApprovalResponse { approval_request_id: id, .. }) => {
                return Err(waits_for_nothing(id));
            }
            // Some clients send the calls back beside their outputs.
            (.., InputItem::FunctionCall { call_id, .. })
                if waiting_step(call_id).is_some_and(|(other, _)| other == *run) => {}
            _ => rest.push(item),
        }
    }
    if let Some(id) = waiting
        .iter()
        .filter(|(_, (_, awaited))| *awaited == Awaited::Result)
        .map(|(id, _)| id)
        .min()
    {
        return Err(ApiError::invalid("input", format!("the function call `{id}` has no output")));
    }
    if has_decision
        && rest
            .iter()
            .any(|item| matches!(item, InputItem::Message { .. }) && !item.is_instruction())
    {
        return Err(ApiError::invalid(
            "input",
            "a new message would drop the call that is answered here; send it afterwards",
        ));
    }
    order.items = rest;
    Ok(earlier)
}
