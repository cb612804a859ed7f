//! One agent call: ask the model, run the tools that it asks for, and go on until it answers.

use std::sync::Arc;

use tokio::time::Instant;
use tracing::Instrument;

use crate::{
    agent::{
        definition::Agent,
        output,
        tool::{AgentDirectory, Tool},
        variables,
    },
    agent_loop::{
        answer::{AnswerCheck, Verdict, out_of_output},
        entry_function,
        equip::{Equipped, equip, with_pager},
        hooks::{self, StopHooks},
        repeats::Repeats,
        requester::{Requester, Used},
        step::{self, Step},
        task::Task,
        window::{ContextWindow, Offer},
    },
    events::{
        AgentEvent, AgentStatus, ArgumentDefect, Limit, Limits, Message, Outcome, Part, RunError,
        RunNote, StepOrigin, ToolChoice, UserMessage,
    },
    history::{
        call_ids::CallIds,
        record::{self, CallRecord},
    },
    run::{emitter::Emitter, stamps::millis, state::Interrupt, steering::SteerHandle},
};

/// The agent call fails if this many turns in a row reach the output limit.
const MAX_CUT_OFF_TURNS: u32 = 3;

pub(crate) async fn call(
    agent: Arc<Agent>,
    emitter: Emitter,
    mut task: Task,
) -> Result<String, Interrupt> {
    let agent = variables::fill(agent, &emitter.run.config.settings.variables)
        .map_err(|fault| Interrupt::Failed(RunError::InvalidInput(fault)))?;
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

    let is_entry = emitter.scope.depth == 0;
    let listening = is_entry.then(|| emitter.run.session.background.listen(&emitter));
    let mut used = Used::by(&agent);
    let answer = match &agent.code {
        Some(function) => {
            let call = entry_function::call(function, &emitter, task, agent.answers_in_json());
            Box::pin(call).instrument(span).await
        }
        None => converse(&agent, &emitter, task, &mut used).instrument(span).await,
    };

    drop(listening);
    if is_entry {
        emitter.run.steering.close();
        if answer.is_ok() {
            warn_of_unused_results(&emitter).await;
        }
    }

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

async fn warn_of_unused_results(emitter: &Emitter) {
    let Some(reuse) = &emitter.run.config.reuse else { return };
    for given in reuse.unused_results() {
        let (step, tool) = (given.step_id, &given.call.tool);
        let warning =
            format!("the result given for {step} was not used: that call of `{tool}` was not made");
        emitter.warn(warning).await;
    }
}

async fn converse(
    agent: &Agent,
    emitter: &Emitter,
    Task { agents, input, message, mut record, only_compacts }: Task,
    used: &mut Used,
) -> Result<String, Interrupt> {
    emitter.agent.lock().kept = std::mem::take(&mut record.kept);
    record_callers_results(agent, emitter, &agents, &mut record).await?;
    if let Some(message) = message.map(Arc::new) {
        emitter.note_masking().await;
        emitter.emit(AgentEvent::UserMessage(message.clone())).await;
        record.accept_input(message, (emitter.scope.depth == 0).then_some(&emitter.run.options));
    }
    if let Some(steering) = emitter.steering() {
        steering.open(emitter, std::mem::take(&mut record.steering));
        emitter.steer_as_before(false);
    }
    let call_ids = CallIds::of(record.transcript.history(), record.turn.as_deref());
    // Prepare the model first, so that an unavailable model fails the call before any tool has run.
    let mut requester = Requester::prepare(agent, emitter, used, call_ids).await?;
    if only_compacts {
        record.close_turn();
        let mut window = ContextWindow::new(agent, emitter, Offer::default(), record.transcript);
        return window.compact_all(&mut requester).await;
    }

    let Equipped { agent, tools, offer, before_steps } =
        equip(agent, emitter, &input, &mut record).await?;
    let agent = &*agent;
    requester.note_instructions(&record);
    let mut transcript = std::mem::take(&mut record.transcript);
    if let Some(mut prompt) = record.prompt.take() {
        if !before_steps.is_empty() {
            let mut so_far = transcript.clone();
            so_far.set_task(prompt.clone(), Vec::new());
            let allowance = ContextWindow::new(agent, emitter, offer.clone(), so_far)
                .allowance(before_steps.len());
            let results =
                Box::pin(step::run_all(emitter, &agents, before_steps, allowance)).await?;
            prompt = record::first_message(&results, &prompt);
        }
        transcript.set_task(prompt, std::mem::take(&mut record.later));
    }
    if let Some(answer) =
        transcript.answer().filter(|_| record.turn.is_none() && may_answer(emitter))
    {
        let Some(schema) = &agent.output_schema else { return Ok(answer) };
        return Ok(output::check(&answer, schema).await.map_or(answer, |checked| checked.json));
    }
    let window = ContextWindow::new(agent, emitter, offer, transcript);
    take_turns(agent, emitter, &agents, &tools, window, requester, record).await
}

/// An answer does not end the run while a message from the user waits to be read.
fn may_answer(emitter: &Emitter) -> bool {
    emitter.steering().is_none_or(SteerHandle::close_if_empty)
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
    let allowance = ContextWindow::new(agent, emitter, Offer::default(), record.transcript.clone())
        .allowance(turn.tool_calls().count());
    let steps = calls.iter().map(|call| Step::new(record.take_step(call), &[], StepOrigin::Model));
    // The compiler cannot prove this future `Send` if it holds the closure across the wait.
    let steps: Vec<_> = steps.collect();
    let results = Box::pin(step::run_all(emitter, agents, steps, allowance)).await?;
    calls.iter().zip(results).for_each(|(call, result)| record.set_result(call, result));
    Ok(())
}

/// The loop of turns. On a resume, `record` holds the turn that was under way and the progress of
/// its steps.
async fn take_turns(
    agent: &Agent,
    emitter: &Emitter,
    agents: &Arc<dyn AgentDirectory>,
    tools: &[Arc<dyn Tool>],
    mut window: ContextWindow<'_>,
    mut requester: Requester<'_>,
    mut record: Box<CallRecord>,
) -> Result<String, Interrupt> {
    let run = &emitter.run;
    let Limits { max_turns, max_repeats, .. } = run.config.settings.limits;
    let (mut cut_off_turns, mut repeats) = (0, Repeats::default());
    let mut answers = AnswerCheck::new(agent, emitter);
    let mut stop_hooks = StopHooks { was_sent_back: record.was_sent_back, refusals: 0 };
    for _ in 0..u64::from(max_turns) + u64::from(record.turn.is_some()) {
        // The recorded hook outcomes apply only to the turn that was under way.
        let mut earlier_hooks = Default::default();
        if record.turn.is_some() {
            earlier_hooks = std::mem::take(&mut record.hooks);
        } else {
            if !record.notices.is_empty() {
                emitter.emit(RunNote::NoticesDelivered.into()).await;
                window.add_notices(&std::mem::take(&mut record.notices));
            }
            for message in hooks::deliver_steering(emitter).await? {
                window.steer(message);
            }
        }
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
        let calls = turn.tool_calls().count();
        if calls == 0 {
            let words = match answers.judge(&turn, window.callable_tools()).await? {
                Verdict::Answer(answer) => {
                    match stop_hooks.judge(emitter, &answer, earlier_hooks).await? {
                        Some(words) => words,
                        None if may_answer(emitter) => return Ok(answer),
                        None => {
                            window.push(turn, None);
                            continue;
                        }
                    }
                }
                Verdict::AskAgain(words) => words,
            };
            let correction = Arc::new(UserMessage::new(vec![Part::Text(words)]));
            emitter.emit(AgentEvent::UserMessage(correction.clone())).await;
            window.push(turn, Some(Message::User(correction)));
            continue;
        }
        stop_hooks.refusals = 0;
        // Past the budget, the steps are still opened and closed, but no tool runs.
        let within_budget = run.check_budget();
        let allowance = window.allowance(calls);
        let tools = with_pager(tools, emitter);
        let steps = step::of_turn(&turn, &mut record, &tools);
        // Box this large future, so that an agent does not hold its memory while it waits for the
        // model.
        let results = Box::pin(step::run_all(emitter, agents, steps, allowance)).await?;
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
        window.push(turn, Some(Message::ToolResults(results)));
    }
    Err(run.halt(RunError::Limit(Limit::MaxTurns(max_turns))))
}
