//! One agent call: ask the model, run the tools that it asks for, and go on until it answers.

use std::sync::Arc;

use serde_json::Value;
use tokio::time::Instant;
use tracing::Instrument;

use crate::{
    agent::{
        definition::Agent,
        options, output,
        tool::{AgentDirectory, Tool},
        toolset,
    },
    agent_loop::{
        answer::{AnswerCheck, Verdict, out_of_output},
        entry_function,
        repeats::Repeats,
        requester::{Requester, Used},
        step::{self, Step},
        task::Task,
        window::ContextWindow,
    },
    events::{
        AgentEvent, AgentStatus, ArgumentDefect, Limit, Limits, Message, Outcome, Part, RunError,
        StepOrigin, ToolChoice, UserMessage,
    },
    history::{
        call_ids::CallIds,
        record::{self, CallRecord},
    },
    run::{emitter::Emitter, state::Interrupt},
    support::millis,
};

/// A model that is cut off this many turns in a row is not going to write less.
const MAX_CUT_OFF_TURNS: u32 = 3;

pub(crate) async fn call(
    agent: Arc<Agent>,
    emitter: Emitter,
    mut task: Task,
) -> Result<String, Interrupt> {
    let instructions = agent.system_prompt();
    task.record.begin(&instructions);
    let started = Instant::now();
    let span = tracing::info_span!("agent", name = agent.name(), depth = emitter.scope.depth);
    emitter
        .emit(AgentEvent::Started {
            model: agent.model.id().to_owned(),
            instructions,
            settings: agent.settings.clone(),
        })
        .await;

    let mut used = Used::by(&agent);
    let answer = match &agent.code {
        Some(function) => entry_function::call(function, &emitter, task).instrument(span).await,
        None => converse(&agent, &emitter, task, &mut used).instrument(span).await,
    };

    let status = match &answer {
        Ok(_) => AgentStatus::Completed,
        Err(Interrupt::Stopped) if matches!(emitter.run.stopped(), Outcome::Cancelled(_)) => {
            AgentStatus::Cancelled
        }
        Err(Interrupt::Paused) => AgentStatus::Cancelled,
        Err(_) => AgentStatus::Error,
    };
    let (model, usage) = (used.model.id().to_owned(), used.usage);
    let duration_ms = millis(started.elapsed());
    emitter.emit(AgentEvent::Finished { model, status, usage, duration_ms }).await;
    answer
}

async fn converse(
    agent: &Agent,
    emitter: &Emitter,
    Task { agents, input, message, mut record, only_compacts }: Task,
    used: &mut Used,
) -> Result<String, Interrupt> {
    record_callers_results(agent, emitter, &agents, &mut record).await?;
    if let Some(message) = message.map(Arc::new) {
        emitter.note_masking().await;
        emitter.emit(AgentEvent::UserMessage(message.clone())).await;
        record.accept_input(message, (emitter.scope.depth == 0).then_some(&emitter.run.options));
    }
    let call_ids = CallIds::of(record.transcript.history(), record.turn.as_deref());
    // First, so that a model that cannot be had fails the call before any tool has run.
    let mut requester = Requester::prepare(agent, emitter, used, call_ids).await?;
    if only_compacts {
        record.close_turn();
        let mut window = ContextWindow::new(agent, emitter, Vec::new(), record.transcript);
        return window.compact_all(&mut requester).await;
    }

    let (tools, before_steps) = open_tools(agent, emitter, &input, &mut record).await?;
    let specs: Vec<_> = tools.iter().map(|tool| tool.spec().clone()).collect();
    let mut transcript = std::mem::take(&mut record.transcript);
    if let Some(mut prompt) = record.prompt.take() {
        if !before_steps.is_empty() {
            let mut so_far = transcript.clone();
            so_far.set_task(prompt.clone(), Vec::new());
            let allowance = ContextWindow::new(agent, emitter, specs.clone(), so_far)
                .allowance(before_steps.len());
            let results = step::run_all(emitter, &agents, before_steps, allowance).await?;
            prompt = record::first_message(&results, &prompt);
        }
        transcript.set_task(prompt, std::mem::take(&mut record.later));
    }
    if let Some(answer) = transcript.answer().filter(|_| record.turn.is_none()) {
        let Some(schema) = &agent.output_schema else { return Ok(answer) };
        return Ok(output::check(&answer, schema).await.map_or(answer, |checked| checked.json));
    }
    let window = ContextWindow::new(agent, emitter, specs, transcript);
    take_turns(agent, emitter, &agents, &tools, window, requester, record).await
}

/// Records the caller's tool results first: the caller will not send them again.
async fn record_callers_results(
    agent: &Agent,
    emitter: &Emitter,
    agents: &Arc<dyn AgentDirectory>,
    record: &mut CallRecord,
) -> Result<(), Interrupt> {
    let calls = record.answered_by_caller();
    let Some(turn) = record.turn.as_ref().filter(|_| !calls.is_empty()) else { return Ok(()) };
    let allowance = ContextWindow::new(agent, emitter, Vec::new(), record.transcript.clone())
        .allowance(turn.tool_calls().count());
    let steps = calls.iter().map(|call| Step::new(record.take_step(call), &[], StepOrigin::Model));
    let results = step::run_all(emitter, agents, steps.collect(), allowance).await?;
    calls.iter().zip(results).for_each(|(call, result)| record.set_result(call, result));
    Ok(())
}

/// `record` has the turn to begin with, if one was under way, and how far its steps had come.
async fn take_turns(
    agent: &Agent,
    emitter: &Emitter,
    agents: &Arc<dyn AgentDirectory>,
    tools: &[Arc<dyn Tool>],
    mut window: ContextWindow<'_>,
    mut requester: Requester<'_>,
    mut record: CallRecord,
) -> Result<String, Interrupt> {
    let run = &emitter.run;
    let Limits { max_turns, max_repeats, .. } = run.config.settings.limits;
    let (mut cut_off_turns, mut repeats) = (0, Repeats::default());
    let mut answers = AnswerCheck::new(agent, emitter);
    for _ in 0..u64::from(max_turns) + u64::from(record.turn.is_some()) {
        let (turn, tools) = match record.turn.take() {
            Some(turn) => (turn, tools),
            // Some models call a tool although they were told not to, so offer none to the step.
            None if agent.tool_choice == ToolChoice::None => {
                (window.ask(&mut requester).await?, &[][..])
            }
            None => (window.ask(&mut requester).await?, tools),
        };
        if let Some(words) = turn.refusal() {
            return Err(Interrupt::Failed(RunError::Refusal(words.to_owned())));
        }
        let steps: Vec<_> = turn
            .tool_calls()
            .map(|call| Step::new(record.take_step(call), tools, StepOrigin::Model))
            .collect();
        if steps.is_empty() {
            let correction = match answers.judge(&turn, window.callable_tools()).await? {
                Verdict::Answer(answer) => return Ok(answer),
                Verdict::AskAgain(words) => Arc::new(UserMessage::new(vec![Part::Text(words)])),
            };
            emitter.emit(AgentEvent::UserMessage(correction.clone())).await;
            window.push(turn, Message::User(correction));
            continue;
        }
        // Past the budget, the steps are still opened and closed, but no tool runs.
        let within_budget = run.check_budget();
        let allowance = window.allowance(steps.len());
        let results = step::run_all(emitter, agents, steps, allowance).await?;
        within_budget?;
        if let Some(tool) = repeats.exceeded(&turn, &results, max_repeats) {
            return Err(run.halt(RunError::Limit(Limit::MaxRepeats {
                repeats: max_repeats,
                tool: tool.to_owned(),
            })));
        }

        let cut_off = turn.tool_calls().any(|call| call.defect == Some(ArgumentDefect::CutOff));
        cut_off_turns = if cut_off { cut_off_turns + 1 } else { 0 };
        if cut_off_turns == MAX_CUT_OFF_TURNS {
            return Err(out_of_output(&format!(
                "{MAX_CUT_OFF_TURNS} tool calls in a row were cut off"
            )));
        }
        window.push(turn, Message::ToolResults(results));
    }
    Err(run.halt(RunError::Limit(Limit::MaxTurns(max_turns))))
}

/// Opens the agent's toolsets, and returns the tools for its model and its `before` steps.
async fn open_tools(
    agent: &Agent,
    emitter: &Emitter,
    input: &Value,
    record: &mut CallRecord,
) -> Result<(Vec<Arc<dyn Tool>>, Vec<Step>), Interrupt> {
    let sources = agent.tools.iter().chain(agent.before.iter().map(|before| &before.source));
    let mut opened = toolset::open_all(emitter, sources.collect()).await?;
    let calls =
        agent.before.iter().enumerate().map(|(position, step)| step.to_call(position, input));
    let calls: Vec<_> = calls.collect();
    if record.before_steps_differ(&calls) {
        record.rematch_before_steps(&calls);
        emitter.emit(AgentEvent::BeforeStepsChanged { calls: calls.clone() }).await;
    }
    let before = calls.iter().zip(opened.split_off(agent.tools.len()));
    let before =
        before.map(|(call, tools)| Step::new(record.take_step(call), &tools, StepOrigin::Before));
    let before = before.collect();

    let opened: Vec<_> = opened.into_iter().flatten().collect();
    if emitter.scope.depth == 0 {
        options::check_names(&emitter.run.options, &opened)
            .map_err(|fault| Interrupt::Failed(RunError::Toolset(fault)))?;
    }
    let (mut tools, mut names) = (Vec::new(), Vec::new());
    for tool in opened {
        let name = tool.spec().name().to_owned();
        if names.contains(&name) {
            emitter
                .warn(format!("the agent has two tools named `{name}`, and uses the first"))
                .await;
        } else {
            names.push(name);
            tools.push(tool);
        }
    }
    emitter.emit(AgentEvent::Equipped { tools: names }).await;
    Ok((tools, before))
}
