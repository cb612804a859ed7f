//! Finds the stored run that a request goes on with, and hands it the client's answers.

use std::collections::HashMap;

use llm_do_project::{
    Checkpoint, RuntimeEvent,
    events::{EventKind, RunId},
    journal::{Claim, JournalError, Status},
    reopen,
    runtime::Awaited,
};

use crate::{
    api::{Echo, response_id, run_of, waiting_id, waiting_step},
    error::ApiError,
    request::{Answer, InputItem, Order},
    serve::State,
    translate::Context,
};

/// How often a client may send the same answers again after a failure. It also ends a forged circle.
const MAX_SEQUELS: usize = 1000;

pub(crate) struct Earlier {
    pub(crate) checkpoint: Checkpoint,
    pub(crate) claim: Claim,
    /// System messages that still hold.
    pub(crate) standing: Vec<String>,
}

fn last_said(order: &Order) -> Option<&InputItem> {
    order.items.iter().rfind(|item| !item.is_instruction())
}

pub(crate) fn may_go_on(order: &Order) -> bool {
    order.echo.previous_response_id.is_some()
        || last_said(order).is_some_and(|item| item.answers().is_some())
}

/// Takes out of `order` the items that the stored run has or has now been given. It blocks.
pub(crate) fn take_up(
    state: &State,
    order: &mut Order,
    agent: &str,
) -> Result<Option<Earlier>, ApiError> {
    match order.echo.previous_response_id.clone() {
        Some(id) => by_id(state, &id, order).map(Some),
        None => by_answers(state, order, agent),
    }
}

fn by_id(state: &State, id: &str, order: &mut Order) -> Result<Earlier, ApiError> {
    let open = || {
        let run = run_of(id).ok_or_else(|| ApiError::no_response(id))?;
        let store = state.store_with(&run)?;
        let (checkpoint, claim) = reopen(store, &run)?;
        let first = store.open(&run)?.next().ok_or_else(|| ApiError::no_response(id))??;
        Ok((run, first, checkpoint, claim))
    };
    let (run, first, checkpoint, claim) =
        open().map_err(|error: ApiError| error.about("previous_response_id"))?;
    let Context { echo, standing, .. } = Context::of(&first);
    if order.items.is_empty() {
        inherit(order, &first, echo);
    }
    answer(Earlier { checkpoint, claim, standing }, &run, order)
}

/// A request with no input goes on with the same task, so what it leaves out stays as it was.
fn inherit(order: &mut Order, first: &RuntimeEvent, before: Echo) {
    let EventKind::RunStarted { options: Some(earlier), .. } = &first.kind else { return };
    let Order { options, echo, .. } = order;
    if echo.instructions.is_none() {
        options.instructions = before.instructions.clone().filter(|text| !text.is_empty());
        echo.instructions = before.instructions;
    }
    if echo.tools.is_empty() {
        (options.caller_tools, echo.tools) = (earlier.caller_tools.clone(), before.tools);
    }
    if options.output_schema.is_none() {
        (options.output_schema, echo.text) = (earlier.output_schema.clone(), before.text);
    }
    if options.reasoning_effort.is_none() && echo.reasoning["summary"].is_null() {
        (options.reasoning_effort, echo.reasoning) = (earlier.reasoning_effort, before.reasoning);
    }
    options.temperature = options.temperature.or(earlier.temperature);
    options.max_output_tokens = options.max_output_tokens.or(earlier.max_output_tokens);
    options.one_call_at_a_time |= earlier.one_call_at_a_time;
    (echo.temperature, echo.max_output_tokens) = (options.temperature, options.max_output_tokens);
    echo.parallel_tool_calls = !options.one_call_at_a_time;
}

/// For a client that sends the whole conversation back. What the server did in between is only in the journal.
fn by_answers(state: &State, order: &mut Order, agent: &str) -> Result<Option<Earlier>, ApiError> {
    let Some((paused, _)) = last_said(order).and_then(InputItem::answers).and_then(waiting_step)
    else {
        return refuse_loose_approval(order);
    };
    let store = match state.store_with(&paused) {
        Ok(store) if store.summary(&paused)?.header.agent == agent => store,
        Err(error) if !error.is_not_found() => return Err(error),
        // It is not stored, or the conversation has been handed to another agent.
        _ => return refuse_loose_approval(order),
    };
    let was_cut_short = |run: &RunId| {
        store.summary(run).is_ok_and(|run| {
            matches!(run.status, Status::Error | Status::Cancelled | Status::Interrupted)
        })
    };
    let (mut run, mut sequels) = (paused.clone(), 0..MAX_SEQUELS);
    let (checkpoint, claim) = loop {
        match reopen(store, &run) {
            // The client is trying again. To begin anew would repeat what has been done.
            Err(JournalError::Resumed { by, .. })
                if was_cut_short(&by) && sequels.next().is_some() =>
            {
                run = by
            }
            reopened => break reopened.map_err(|error| ApiError::from(error).about("input"))?,
        }
    };
    let is_awaited = |item: &InputItem| {
        item.answers().and_then(waiting_step).is_some_and(|(other, _)| other == run)
    };
    order.items.retain(|item| item.is_instruction() || is_awaited(item));
    order.echo.previous_response_id = Some(response_id(&run));
    answer(Earlier { checkpoint, claim, standing: Vec::new() }, &run, order).map(Some)
}

fn refuse_loose_approval(order: &Order) -> Result<Option<Earlier>, ApiError> {
    match last_said(order) {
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
        let awaited = item.answers().and_then(|id| waiting.remove(id));
        if awaited.is_some() {
            // Some clients send back what the model said, too.
            rest.retain(|item: &InputItem| !item.is_the_models());
        }
        match (awaited, item.to_answer(), &item) {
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
