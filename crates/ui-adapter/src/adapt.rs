use std::sync::Arc;

use llm_do_runtime_events::{
    AgentEvent, AgentScope, ApprovalRequest, Attachment, EventKind, Outcome, Part, RunNote,
    RunState, RuntimeEvent, StepOrigin, Usage, UserMessage,
};

use crate::{
    AgentUpdate, ContextUpdate, FileInfo, PROTOCOL_VERSION, RunStatus, StatusUpdate, StepStatus,
    TokenUsage, UiAgentEvent as Ui, UiEvent, UiPayload, wording,
};

/// The UI events, zero or more, that `event` stands for.
pub fn adapt(event: &RuntimeEvent) -> Vec<UiEvent> {
    let timestamp = event.timestamp_ms;
    let stamp = |payload| UiEvent { run_id: event.run_id.clone(), timestamp, payload };
    let status = |update| stamp(UiPayload::Status(update));
    let of_agent = |scope, event| stamp(UiPayload::Agent(AgentUpdate { scope, event }));
    match &event.kind {
        EventKind::RunStarted { rerun, .. } => {
            let protocol = Some(PROTOCOL_VERSION);
            let rerun_of = rerun.as_ref().map(|record| record.of.clone());
            vec![status(StatusUpdate { protocol, rerun_of, ..RunStatus::Running.into() })]
        }
        EventKind::StateChanged(RunState::Running) => vec![status(RunStatus::Running.into())],
        EventKind::StateChanged(RunState::AwaitingApproval) => {
            vec![status(RunStatus::AwaitingUi.into())]
        }
        EventKind::ContextMeasured { used_tokens, window } => {
            let context_left_percent = percent(window.saturating_sub(*used_tokens), *window);
            vec![stamp(UiPayload::Context(ContextUpdate { context_left_percent }))]
        }
        EventKind::Agent { scope, event } => {
            let events = adapt_agent_event(event, &scope.agent, timestamp).into_iter();
            events.map(|event| of_agent(scope.clone(), event)).collect()
        }
        EventKind::RunFinished { agent, outcome, usage, duration_ms } => {
            let last = |end: RunStatus, error| {
                status(StatusUpdate {
                    usage: Some(TokenUsage::from(usage)),
                    duration_ms: Some(*duration_ms),
                    error,
                    is_waiting: outcome.is_waiting(),
                    ..end.into()
                })
            };
            match outcome {
                Outcome::Completed(answer) => vec![
                    of_agent(
                        Arc::new(AgentScope::entry(agent)),
                        Ui::Final { content: answer.clone() },
                    ),
                    last(RunStatus::Completed, None),
                ],
                Outcome::Failed(error) => {
                    vec![last(RunStatus::Error, Some(wording::explain(error, &event.run_id)))]
                }
                Outcome::Cancelled(_) | Outcome::Paused => vec![last(RunStatus::Cancelled, None)],
            }
        }
    }
}

fn adapt_agent_event(event: &AgentEvent, agent: &str, timestamp: u64) -> Vec<Ui> {
    match event {
        AgentEvent::Started { model, .. } => vec![Ui::AgentStart { model: model.clone() }],
        AgentEvent::UserMessage(message) => {
            let (content, attachments) = text_and_files(message);
            vec![Ui::UserMessage { content, attachments }]
        }
        AgentEvent::SteeringQueued(message) => {
            let (content, attachments) = text_and_files(message);
            vec![Ui::Steer { content, attachments }]
        }
        AgentEvent::SteeringDelivered => vec![Ui::SteerDelivered],
        AgentEvent::Background(command) => vec![Ui::Background(command.clone())],
        &AgentEvent::ModelLoading { ref model, done_bytes, total_bytes } => {
            vec![Ui::ModelLoading { model: model.clone(), done_bytes, total_bytes }]
        }
        &AgentEvent::ModelRequested { ref model, message_id, .. } => {
            vec![Ui::ModelRequest { model: model.clone(), message_id }]
        }
        &AgentEvent::TextDelta { message_id, ref delta } => {
            vec![Ui::TextDelta { message_id, delta: delta.clone() }]
        }
        &AgentEvent::ReasoningDelta { message_id, ref delta } => {
            vec![Ui::ReasoningDelta { message_id, delta: delta.clone() }]
        }
        &AgentEvent::Retrying { message_id, attempt, delay_ms, ref reason } => {
            vec![Ui::Retry { attempt, delay_ms, reason: reason.clone(), message_id }]
        }
        &AgentEvent::ModelReplied { message_id, ref turn, ref usage, duration_ms, .. } => {
            let content = turn.text();
            let text = (!content.is_empty()).then_some(Ui::Text { message_id, content });
            let refusal = turn.refusal().map(|words| Ui::Refusal { content: words.to_owned() });
            let usage = Ui::Usage {
                model: turn.model.clone(),
                usage: TokenUsage::from(usage),
                duration_ms,
            };
            [text, refusal, reused(event), Some(usage)].into_iter().flatten().collect()
        }
        &AgentEvent::StepStarted { step_id, ref call, kind, origin, within, ref heading } => vec![
            Ui::StepStart {
                step_id,
                title: wording::title(call),
                step_number: step_id.number(),
                within_step_id: within,
                phase: heading.as_ref().and_then(|heading| heading.phase.clone()),
                label: heading.as_ref().and_then(|heading| heading.label.clone()),
                is_entry: origin == StepOrigin::Entry,
            },
            Ui::ToolCall {
                step_id,
                tool: call.name.clone(),
                kind,
                args: call.args.clone(),
                tool_call_id: call.id.clone(),
            },
        ],
        AgentEvent::ApprovalRequested(request) => {
            let (step_id, approval_id) = (request.step_id, request.approval_id);
            let question =
                request.form.clone().map(|form| Ui::Question { step_id, approval_id, form });
            question.into_iter().chain([adapt_approval(request)]).collect()
        }
        AgentEvent::Instructed { files, .. } if files.is_empty() => vec![],
        AgentEvent::Instructed { files, .. } => vec![Ui::Instructions { files: files.clone() }],
        AgentEvent::HookStarted(run) => vec![Ui::HookStart(run.clone())],
        &AgentEvent::HookFinished { ref run, ref outcome, duration_ms } => {
            vec![Ui::HookComplete { run: run.clone(), outcome: (**outcome).clone(), duration_ms }]
        }
        &AgentEvent::ApprovalResolved {
            step_id,
            approval_id,
            ref tool,
            approved,
            ref answered_by,
            ..
        } => {
            let answered_by = answered_by.clone();
            vec![Ui::ApprovalResult {
                step_id,
                approval_id,
                tool: tool.clone(),
                approved,
                answered_by,
            }]
        }
        &AgentEvent::ApprovalDeferred { step_id, approval_id, ref tool } => {
            vec![Ui::ApprovalDeferred { step_id, approval_id, tool: tool.clone() }]
        }
        AgentEvent::TaskResumed { earlier_usage } => {
            vec![Ui::TaskResumed { earlier_usage: TokenUsage::from(earlier_usage) }]
        }
        AgentEvent::Noted { .. }
            if let Some(RunNote::RequestFailed { message_id, error, .. }) = event.run_note() =>
        {
            vec![Ui::RequestFailed { message_id, error }]
        }
        // These events only serve to rebuild a run, and change nothing on a screen.
        AgentEvent::Equipped { .. }
        | AgentEvent::ToolExecuting { .. }
        | AgentEvent::DecisionGiven { .. }
        | AgentEvent::BeforeStepsChanged { .. }
        | AgentEvent::ReplyInterrupted { .. }
        | AgentEvent::FileTargeted { .. }
        | AgentEvent::ToolReturned { .. }
        | AgentEvent::SteeringRevised { .. }
        | AgentEvent::Noted { .. } => vec![],
        // The failure that follows says the same.
        AgentEvent::ModelUnusable { .. } => vec![],
        &AgentEvent::ToolProgress { step_id, ref tool, ref message, progress, total } => {
            let (tool, message) = (tool.clone(), message.clone());
            vec![Ui::ToolProgress { step_id, tool, message, progress, total }]
        }
        &AgentEvent::StepFinished { step_id, ref result, failure, duration_ms, .. } => vec![
            Ui::ToolResult {
                step_id,
                tool: result.tool.clone(),
                result: result.content.clone(),
                tool_call_id: result.call_id.clone(),
                is_error: result.is_error,
                attachments: result.attachments.iter().map(file_info).collect(),
                failed_command: result.failed_command(),
            },
            Ui::StepComplete {
                step_id,
                tool: result.tool.clone(),
                status: failure.map_or(StepStatus::Completed, |_| StepStatus::Error),
                duration_ms,
                reason: failure,
                failed_command: result.failed_command(),
            },
        ],
        AgentEvent::CompactionStarted => vec![Ui::CompactionStart { timestamp }],
        &AgentEvent::Spent { ref model, ref usage, duration_ms, .. } => {
            let usage =
                Ui::Usage { model: model.clone(), usage: TokenUsage::from(usage), duration_ms };
            reused(event).into_iter().chain([usage]).collect()
        }
        &AgentEvent::CallReused { step_id, ref tool, source } => {
            vec![Ui::CallReused { step_id, tool: tool.clone(), source }]
        }
        &AgentEvent::NotReused { step_id, ref reason } => {
            vec![Ui::NotReused { step_id, reason: reason.describe(agent) }]
        }
        AgentEvent::CompactionFinished { history } => {
            vec![Ui::CompactionComplete { timestamp, compacted: history.is_some() }]
        }
        &AgentEvent::Throttled { ref model, message_id, delay_ms } => {
            vec![Ui::RateLimit { model: model.clone(), message_id, delay_ms }]
        }
        AgentEvent::FellBack { from, to, reason } => {
            vec![Ui::ModelFallback { from: from.clone(), to: to.clone(), reason: reason.clone() }]
        }
        AgentEvent::Repaired { kind, detail } => {
            vec![Ui::Repair { kind: *kind, detail: detail.clone() }]
        }
        AgentEvent::Warning(message) => vec![Ui::Warning { message: message.clone() }],
        &AgentEvent::Finished { ref model, status, ref usage, duration_ms } => {
            let (model, usage) = (model.clone(), TokenUsage::from(usage));
            vec![Ui::AgentComplete { model, status, duration_ms, usage }]
        }
    }
}

fn reused(event: &AgentEvent) -> Option<Ui> {
    let saving = event.saving()?;
    Some(Ui::ReplyReused { saved: TokenUsage::from(&saving.usage), saved_ms: saving.duration_ms })
}

/// The `approval_request` event for `request`, for an approver that shows it to a person.
pub fn adapt_approval(request: &ApprovalRequest) -> Ui {
    Ui::ApprovalRequest {
        step_id: request.step_id,
        approval_id: request.approval_id,
        tool: request.tool.clone(),
        args: request.args.clone(),
        description: request.description.clone(),
        agent_path: request.agent_path.clone(),
        rule: request.rule.as_ref().map(ToString::to_string),
        old_text: request.edit.as_ref().and_then(|edit| edit.old_text.clone()),
        new_text: request.edit.as_ref().map(|edit| edit.new_text.clone()),
        hook_reason: request.hook_reason.clone(),
        rerun_reason: request.rerun_reason.clone(),
    }
}

fn text_and_files(message: &UserMessage) -> (String, Vec<FileInfo>) {
    let (mut texts, mut attachments) = (Vec::new(), Vec::new());
    for part in &message.parts {
        match part {
            Part::Text(text) => texts.push(text.as_str()),
            Part::Attachment(file) => attachments.push(file_info(file)),
        }
    }
    (texts.join("\n\n"), attachments)
}

fn file_info(file: &Attachment) -> FileInfo {
    FileInfo { name: file.name.clone(), media_type: file.media_type.clone() }
}

impl From<&Usage> for TokenUsage {
    fn from(usage: &Usage) -> Self {
        let &Usage { input_tokens, cached_tokens, output_tokens, cost_usd, .. } = usage;
        Self { input_tokens, cached_tokens, output_tokens, cost_usd }
    }
}

fn percent(part: u64, whole: u64) -> u8 {
    let percent = (u128::from(part) * 100).checked_div(whole.into()).unwrap_or(0);
    percent.try_into().unwrap_or(100)
}
