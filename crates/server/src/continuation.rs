//! Finds the stored run that a request resumes or continues, and gives it the client's answers.

use std::collections::HashMap;

use llm_do_host::{Answer, Attempts};
use llm_do_project::{
    RuntimeEvent,
    events::{EventKind, RunId, StepId},
    journal::{RunInfo, WaitingCall},
};

use crate::{
    api::{Echo, response_id, run_of, waiting_id, waiting_step},
    error::ApiError,
    request::{CheckedRequest, InputItem},
    state::State,
    stored,
    translate::Context,
};

/// The response that a request resumes or continues.
pub(crate) struct Previous {
    pub(crate) info: RunInfo,
    pub(crate) answers: Vec<(StepId, Answer)>,
    /// System messages that still hold.
    pub(crate) standing: Vec<String>,
}

/// How a request relates to the stored responses.
pub(crate) enum Relation {
    None,
    Follows(Box<Previous>),
    /// This response was already made for the same answers. Running again would repeat its side
    /// effects.
    Repeats(RunId),
}

fn last_said(request: &CheckedRequest) -> Option<&InputItem> {
    request.items.iter().rfind(|item| !item.is_instruction())
}

/// Finds the previous response. It removes from `request` the items that the stored run already
/// has, and those that answer its calls.
pub(crate) async fn load_previous(
    state: &State,
    request: &mut CheckedRequest,
    agent: &str,
) -> Result<Relation, ApiError> {
    match request.echo.previous_response_id.clone() {
        Some(id) => Ok(Relation::Follows(Box::new(by_id(state, &id, request).await?))),
        None => by_answers(state, request, agent).await,
    }
}

async fn by_id(
    state: &State,
    id: &str,
    request: &mut CheckedRequest,
) -> Result<Previous, ApiError> {
    let open = async {
        let run = run_of(id).ok_or_else(|| ApiError::no_response(id))?;
        let (runs, info) = state.stored(&run).await?;
        // The host checks this too, but the client should get this error before any about its answers.
        info.check_can_be_followed()?;
        Ok((stored::first_event(runs, &run).await?, info))
    };
    let (first, info) =
        open.await.map_err(|error: ApiError| error.about("previous_response_id"))?;
    let Context { echo, standing, .. } = Context::of(&first);
    if request.items.is_empty() {
        inherit(request, &first, echo);
    }
    Ok(Previous { answers: take_answers(&info, request)?, info, standing })
}

/// A request with no input resumes the same task, so it inherits the parameters that it leaves out.
fn inherit(request: &mut CheckedRequest, first: &RuntimeEvent, before: Echo) {
    let EventKind::RunStarted { options: Some(earlier), .. } = &first.kind else { return };
    let CheckedRequest { options, echo, .. } = request;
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
    if options.sampling.is_none() {
        options.sampling.clone_from(&earlier.sampling);
        (echo.top_p, echo.presence_penalty, echo.frequency_penalty) =
            (before.top_p, before.presence_penalty, before.frequency_penalty);
    }
    options.one_call_at_a_time |= earlier.one_call_at_a_time;
    (echo.temperature, echo.max_output_tokens) = (options.temperature, options.max_output_tokens);
    echo.parallel_tool_calls = !options.one_call_at_a_time;
}

/// Finds the previous response by the ids of the calls that the request answers. This serves a
/// client that sends the whole conversation back, which lacks what the server did in between.
async fn by_answers(
    state: &State,
    request: &mut CheckedRequest,
    agent: &str,
) -> Result<Relation, ApiError> {
    let Some((paused, _)) = last_said(request).and_then(InputItem::answers).and_then(waiting_step)
    else {
        return refuse_loose_approval(request);
    };
    let runs = match state.stored(&paused).await {
        Ok((runs, info)) if info.header.agent == agent => runs,
        Err(error) if !error.is_not_found() => return Err(error),
        // It is not stored, or the conversation has been handed to another agent.
        _ => return refuse_loose_approval(request),
    };
    // A client that retries resumes its failed attempt. Starting again would repeat what that
    // attempt has done.
    let Attempts { last: info, seen } = runs.attempts_after(&paused).await?;
    if let Some(run) = seen
        && state.stored(&run).await.is_ok()
    {
        let first = stored::first_event(runs, &run).await?;
        return if has_same_answers(request, &first, &paused) {
            Ok(Relation::Repeats(run))
        } else {
            refuse_loose_approval(request)
        };
    }
    info.check_can_be_followed().map_err(|error| ApiError::from(error).about("input"))?;
    let run = &info.header.run_id;
    let is_awaited = |item: &InputItem| {
        item.answers().and_then(waiting_step).is_some_and(|(other, _)| other == *run)
    };
    request.items.retain(|item| item.is_instruction() || is_awaited(item));
    request.echo.previous_response_id = Some(response_id(run));
    Ok(Relation::Follows(Box::new(Previous {
        answers: take_answers(&info, request)?,
        info,
        standing: Vec::new(),
    })))
}

/// Whether `request` is a whole conversation that answers the calls of `paused` as the run that
/// began with `first` did.
fn has_same_answers(request: &CheckedRequest, first: &RuntimeEvent, paused: &RunId) -> bool {
    let is_an_answer = |item: &&serde_json::Value| {
        let id = item["approval_request_id"]
            .as_str()
            .or(item["call_id"].as_str().filter(|_| item["type"] == "function_call_output"));
        id.and_then(waiting_step).is_some_and(|(run, _)| run == *paused)
    };
    let now: Vec<_> = request.items.iter().filter_map(InputItem::listed).collect();
    Context::items_in(first).iter().filter(is_an_answer).eq(now.iter().filter(is_an_answer))
        && request.items.iter().any(|item| item.of_the_user().is_some())
}

fn refuse_loose_approval(request: &CheckedRequest) -> Result<Relation, ApiError> {
    match last_said(request) {
        Some(InputItem::McpApprovalResponse { approval_request_id: id, .. }) => {
            Err(waits_for_nothing(id))
        }
        _ => Ok(Relation::None),
    }
}

fn waits_for_nothing(id: &str) -> ApiError {
    ApiError::invalid(
        "input",
        format!("no call waits for `{id:.100}`; it may have been answered already"),
    )
}

fn take_answers(
    info: &RunInfo,
    request: &mut CheckedRequest,
) -> Result<Vec<(StepId, Answer)>, ApiError> {
    let run = &info.header.run_id;
    let id_of = |call: &WaitingCall| {
        waiting_id(if call.needs_approval { "mcpr" } else { "call" }, run, call.step_id)
    };
    let mut waiting: HashMap<_, _> = info.waiting.iter().map(|call| (id_of(call), call)).collect();
    let (mut answers, mut rest, mut has_decision) = (Vec::new(), Vec::new(), false);
    for item in std::mem::take(&mut request.items) {
        let is_decision = matches!(item, InputItem::McpApprovalResponse { .. });
        let call = item
            .answers()
            .and_then(|id| waiting.remove(id))
            .filter(|call| call.needs_approval == is_decision);
        match (call.and_then(|call| Some((call.step_id, item.to_answer()?))), &item) {
            (Some(answer), _) => {
                // Some clients send back what the model said, too.
                rest.retain(|item: &InputItem| !item.is_from_model());
                answers.push(answer);
                has_decision |= is_decision;
            }
            (_, InputItem::McpApprovalResponse { approval_request_id: id, .. }) => {
                return Err(waits_for_nothing(id));
            }
            // Some clients send the calls back beside their outputs.
            (_, InputItem::FunctionCall { call_id, .. })
                if waiting_step(call_id).is_some_and(|(other, _)| other == *run) => {}
            _ => rest.push(item),
        }
    }
    if let Some(id) =
        waiting.iter().filter(|(_, call)| !call.needs_approval).map(|(id, _)| id).min()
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
    request.items = rest;
    Ok(answers)
}
