//! Folds the events of one run into spans.

use std::{collections::HashMap, sync::Arc};

use llm_do_runtime_events::{
    AgentEvent, AgentScope, AgentStatus, EventKind, ModelSettings, Outcome, RunError, RuntimeEvent,
    Saving, StepFailure, StepId, Usage,
};
use serde_json::{Value, json};

use crate::{
    Settings, content,
    otlp::{self, Span},
};

const MAX_EVENTS: usize = 128;

/// An agent call that is under way.
#[derive(Default)]
struct AgentCall {
    span: Span,
    settings: ModelSettings,
    request: Option<Span>,
    retries: u32,
    /// The messages that its model has not been sent yet, if content is exported.
    unsent: Vec<Value>,
}

pub(crate) struct Spans {
    settings: Arc<Settings>,
    run: String,
    trace_id: Vec<u8>,
    opened: u64,
    now_ns: u64,
    /// By the step that called each. The entry agent's span is the run's.
    agents: HashMap<Option<StepId>, AgentCall>,
    steps: HashMap<StepId, Span>,
    pub(crate) ended: Vec<Span>,
}

fn hex(text: &str, bytes: usize) -> Option<Vec<u8>> {
    let pairs = (0..bytes).map(|at| u8::from_str_radix(text.get(2 * at..2 * at + 2)?, 16).ok());
    pairs
        .collect::<Option<Vec<_>>>()
        .filter(|id| text.len() == 2 * bytes && id.iter().any(|&byte| byte != 0))
}

/// The trace, the span, and whether they are sampled.
fn parse_parent(traceparent: &str) -> Option<(Vec<u8>, Vec<u8>, bool)> {
    let mut parts = traceparent.trim().split('-').skip(1);
    Some((
        hex(parts.next()?, 16)?,
        hex(parts.next()?, 8)?,
        u8::from_str_radix(parts.next()?, 16).ok()? & 1 == 1,
    ))
}

fn digest(text: &str, bytes: usize) -> Vec<u8> {
    sha1_smol::Sha1::from(text).digest().bytes()[..bytes].to_vec()
}

/// The provider as the conventions call it, and the model's own name.
fn split_model(id: &str) -> (&str, &str) {
    let (prefix, name) = id.split_once(':').unwrap_or((id, id));
    let provider = match prefix {
        "openai-chat" | "openai-responses" => "openai",
        "azure" => "azure.ai.openai",
        "bedrock" => "aws.bedrock",
        "vertex" => "gcp.vertex_ai",
        "gemini" | "google" => "gcp.gemini",
        "mistral" => "mistral_ai",
        "xai" => "x_ai",
        other => other,
    };
    (provider, name)
}

fn usage_of(usage: &Usage) -> Value {
    json!({
        "gen_ai.usage.input_tokens": usage.input_tokens,
        "gen_ai.usage.cache_read.input_tokens": usage.cached_tokens,
        "gen_ai.usage.output_tokens": usage.output_tokens,
        "llm_do.cost_usd": usage.cost_usd,
    })
}

/// The attributes for what the agent's request has used. Backends count each `chat` span as a request
/// to a provider, so that of a reused reply becomes an operation of its own.
fn account(call: &mut AgentCall, usage: &Usage, saving: Option<Saving>) -> Value {
    let Some(Saving { usage: saved, .. }) = saving else { return usage_of(usage) };
    if let Some(span) = &mut call.request {
        span.name = span.name.replacen("chat", "reuse_reply", 1);
        span.kind = otlp::INTERNAL;
    }
    json!({
        "gen_ai.operation.name": "reuse_reply",
        "llm_do.saved.input_tokens": saved.input_tokens,
        "llm_do.saved.output_tokens": saved.output_tokens,
        "llm_do.saved.cost_usd": saved.cost_usd,
    })
}

/// Such as `needs_approval`, for the variant `NeedsApproval`.
fn kind_of(error: &RunError) -> String {
    let named = json!(error);
    named.as_str().or_else(|| Some(named.as_object()?.keys().next()?)).unwrap_or("error").to_owned()
}

impl Spans {
    /// `None` if `first` does not begin a run, or that run is not sampled.
    pub(crate) fn begin(settings: Arc<Settings>, first: &RuntimeEvent) -> Option<Self> {
        let EventKind::RunStarted { agent, options, resumed_from, rerun, .. } = &first.kind else {
            return None;
        };
        let given = options
            .as_ref()
            .and_then(|options| options.traceparent.as_deref())
            .and_then(parse_parent);
        let (parent, run) = (
            given.or_else(|| parse_parent(settings.traceparent.as_deref()?)),
            first.run_id.to_string(),
        );
        let trace_id = parent
            .as_ref()
            .map(|(trace, ..)| trace.clone())
            .or_else(|| hex(&run, 16))
            .unwrap_or_else(|| digest(&run, 16));
        // The last seven bytes of a trace's id are the random ones.
        let share =
            trace_id[9..].iter().rev().fold(0.0, |share, &byte| (share + f64::from(byte)) / 256.0);
        if !parent
            .as_ref()
            .filter(|_| settings.follows_parent)
            .map_or(share < settings.ratio, |(.., is_sampled)| *is_sampled)
        {
            return None;
        }
        let now_ns = first.timestamp_ms * 1_000_000;
        let mut spans = Self {
            settings,
            run,
            trace_id,
            opened: 0,
            now_ns,
            agents: HashMap::new(),
            steps: HashMap::new(),
            ended: Vec::new(),
        };
        let mut span =
            spans.open("invoke_agent", agent, parent.map(|(_, span, _)| span).unwrap_or_default());
        spans.set(&mut span, json!({ "gen_ai.agent.name": agent, "llm_do.run_id": spans.run, "llm_do.follows_run_id": resumed_from }));
        let rerun_of = rerun.as_ref().map(|record| &record.of);
        spans.set(&mut span, json!({ "llm_do.rerun_of_run_id": rerun_of }));
        spans.agents.insert(None, AgentCall { span, ..AgentCall::default() });
        Some(spans)
    }

    fn open(&mut self, operation: &str, subject: &str, parent_span_id: Vec<u8>) -> Span {
        self.opened += 1;
        Span {
            trace_id: self.trace_id.clone(),
            span_id: digest(&format!("{}/{}", self.run, self.opened), 8),
            parent_span_id,
            name: format!("{operation} {subject:.200}"),
            kind: if operation == "chat" { otlp::CLIENT } else { otlp::INTERNAL },
            start_ns: self.now_ns,
            attributes: otlp::attributes(json!({ "gen_ai.operation.name": operation }), usize::MAX),
            ..Span::default()
        }
    }

    fn set(&self, span: &mut Span, fields: Value) {
        let attributes = otlp::attributes(fields, self.settings.max_chars);
        span.attributes.retain(|old| attributes.iter().all(|new| new.key != old.key));
        span.attributes.extend(attributes);
    }

    /// `content`, if the user has asked for prompts and results.
    fn private(&self, content: impl FnOnce() -> String) -> Option<String> {
        self.settings.has_content.then(content)
    }

    fn note(&self, span: &mut Span, name: &str, fields: Value) {
        match span.events.len() {
            MAX_EVENTS => span.dropped_events += 1,
            _ => span.events.push(otlp::Event {
                time_ns: self.now_ns,
                name: name.into(),
                attributes: otlp::attributes(fields, self.settings.max_chars),
            }),
        }
    }

    /// `failure` is an `error.type`, and a message.
    fn close(&mut self, mut span: Span, failure: Option<(&str, Option<String>)>) {
        if let Some((kind, message)) = failure {
            self.set(&mut span, json!({ "error.type": kind }));
            span.status = Some(otlp::Status {
                code: otlp::STATUS_ERROR,
                message: format!("{:.2000}", message.as_deref().unwrap_or(kind)),
            });
        }
        self.ended.push(Span { end_ns: self.now_ns, ..span });
    }

    /// Closes what is still open, as it is in a run whose process died.
    pub(crate) fn interrupt(&mut self) {
        let calls = std::mem::take(&mut self.agents)
            .into_values()
            .flat_map(|call| call.request.into_iter().chain([call.span]));
        for span in std::mem::take(&mut self.steps).into_values().chain(calls) {
            self.close(span, Some(("interrupted", None)));
        }
    }

    pub(crate) fn push(&mut self, event: &RuntimeEvent) {
        self.now_ns = event.timestamp_ms * 1_000_000;
        match &event.kind {
            EventKind::Agent {
                event: AgentEvent::TextDelta { .. } | AgentEvent::ReasoningDelta { .. },
                ..
            } => {}
            EventKind::Agent { scope, event } => {
                self.follow_step(scope, event).or_else(|| self.follow_agent(scope, event));
            }
            EventKind::RunFinished { outcome, usage, .. } => self.finish(outcome, usage),
            _ => {}
        }
    }

    fn finish(&mut self, outcome: &Outcome, usage: &Usage) {
        let Some(AgentCall { mut span, .. }) = self.agents.remove(&None) else { return };
        // Not under `gen_ai.usage`, which backends add up over a trace.
        let totals = json!({ "llm_do.total.input_tokens": usage.input_tokens, "llm_do.total.output_tokens": usage.output_tokens, "llm_do.total.cost_usd": usage.cost_usd });
        self.set(&mut span, totals);
        match outcome {
            Outcome::Failed(error) => {
                // Export only the messages of errors that cannot quote a prompt or an answer.
                let is_plain = matches!(error, RunError::Limit(_) | RunError::InvalidProject(_));
                self.close(
                    span,
                    Some((
                        &kind_of(error),
                        (is_plain || self.settings.has_content).then(|| error.to_string()),
                    )),
                );
            }
            Outcome::Cancelled(_) => self.close(span, Some(("cancelled", None))),
            _ => self.close(span, None),
        }
        self.interrupt();
    }

    /// `None` if the event is not about a step that is known.
    fn follow_step(&mut self, scope: &AgentScope, event: &AgentEvent) -> Option<()> {
        let (step_id, name, fields) = match event {
            AgentEvent::StepStarted { step_id, call, kind, within, heading, .. } => {
                let above = within
                    .and_then(|step| self.steps.get(&step))
                    .or(self.agents.get(&scope.parent_step_id).map(|call| &call.span));
                let mut span = self.open("execute_tool", &call.name, above?.span_id.clone());
                let arguments = self.private(|| call.args.to_string());
                let fields = json!({ "gen_ai.tool.name": call.name, "gen_ai.tool.call.id": call.id, "gen_ai.tool.call.arguments": arguments, "llm_do.step_id": step_id, "llm_do.tool.kind": kind });
                self.set(&mut span, fields);
                // A workflow often makes these of its input or of an agent's answer.
                if let Some(heading) = heading.as_ref().filter(|_| self.settings.has_content) {
                    let fields =
                        json!({ "llm_do.phase": heading.phase, "llm_do.label": heading.label });
                    self.set(&mut span, fields);
                }
                self.steps.insert(*step_id, span);
                return Some(());
            }
            AgentEvent::StepFinished { step_id, result, failure, .. } => {
                let (mut span, text) =
                    (self.steps.remove(step_id)?, self.private(|| result.text().into_owned()));
                self.set(&mut span, json!({ "gen_ai.tool.call.result": text }));
                if let Some(call) =
                    self.agents.get_mut(&scope.parent_step_id).filter(|_| text.is_some())
                {
                    call.unsent.push(content::of_result(result));
                }
                if let Some(failed) = result.failed_command() {
                    self.set(&mut span, json!({ "process.exit.code": failed.exit_code }));
                    let mut parts = vec![format!("exit code {}", failed.exit_code)];
                    parts.extend(self.private(|| failed.last_lines.join("\n")));
                    self.close(span, Some(("command_failed", Some(parts.join("\n")))));
                    return Some(());
                }
                let kind = json!(failure.filter(|failure| *failure != StepFailure::Paused));
                self.close(span, kind.as_str().map(|kind| (kind, text)));
                return Some(());
            }
            AgentEvent::CallReused { step_id, source, .. } => {
                let mut span = self.steps.remove(step_id)?;
                self.set(&mut span, json!({ "llm_do.reused": source }));
                self.steps.insert(*step_id, span);
                return Some(());
            }
            AgentEvent::ApprovalRequested(request) => {
                (request.step_id, "approval_requested", json!({}))
            }
            AgentEvent::ApprovalDeferred { step_id, .. } => {
                (*step_id, "approval_deferred", json!({}))
            }
            AgentEvent::ApprovalResolved { step_id, approved, answered_by, .. } => {
                let mut fields = json!({ "llm_do.approved": approved });
                if let Some(answerer) = answered_by {
                    fields["llm_do.answered_by.via"] = json!(answerer.via);
                    fields["llm_do.answered_by.client"] = json!(answerer.client);
                    // These two identify a person, so they count as content.
                    if self.settings.has_content {
                        fields["llm_do.answered_by.user"] = json!(answerer.user);
                        fields["llm_do.answered_by.host"] = json!(answerer.host);
                    }
                }
                (*step_id, "approval_resolved", fields)
            }
            AgentEvent::HookFinished { run, outcome, .. } => (
                run.step_id?,
                "hook",
                json!({ "llm_do.hook.point": run.point, "llm_do.hook.decision": outcome.decision }),
            ),
            _ => return None,
        };
        let mut span = self.steps.remove(&step_id)?;
        self.set(&mut span, json!({ "llm_do.approved": fields["llm_do.approved"] }));
        self.note(&mut span, name, fields);
        self.steps.insert(step_id, span);
        Some(())
    }

    fn follow_agent(&mut self, scope: &AgentScope, event: &AgentEvent) -> Option<()> {
        let mut call = match (self.agents.remove(&scope.parent_step_id), event) {
            (Some(call), _) => call,
            (None, AgentEvent::Started { .. }) => {
                let above = self.steps.get(&scope.parent_step_id?)?.span_id.clone();
                AgentCall {
                    span: self.open("invoke_agent", &scope.agent, above),
                    ..AgentCall::default()
                }
            }
            (None, _) => return None,
        };
        match event {
            AgentEvent::Started { model, instructions, settings } => {
                let ((provider, model), instructions) = (
                    split_model(model),
                    self.private(|| json!([content::text(instructions)]).to_string()),
                );
                let fields = json!({ "gen_ai.agent.name": scope.agent, "gen_ai.provider.name": provider, "gen_ai.request.model": model, "gen_ai.system_instructions": instructions });
                self.set(&mut call.span, fields);
                call.settings = settings.clone();
            }
            AgentEvent::UserMessage(message) | AgentEvent::SteeringQueued(message)
                if self.settings.has_content =>
            {
                call.unsent.push(content::of_user(message));
                if call.span.attributes.iter().all(|own| own.key != "gen_ai.input.messages") {
                    self.set(
                        &mut call.span,
                        json!({ "gen_ai.input.messages": json!(call.unsent).to_string() }),
                    );
                }
            }
            // The attempts at one request are one span.
            AgentEvent::ModelRequested { model, .. } if call.request.is_none() => {
                self.begin_request(&mut call, model);
            }
            AgentEvent::Retrying { attempt, delay_ms, reason, .. } => {
                call.retries += 1;
                let fields = json!({ "llm_do.attempt": attempt, "llm_do.delay_ms": delay_ms, "llm_do.reason": reason });
                self.note(call.request.as_mut().unwrap_or(&mut call.span), "retry", fields);
            }
            AgentEvent::Throttled { delay_ms, .. } => self.note(
                call.request.as_mut().unwrap_or(&mut call.span),
                "rate_limit",
                json!({ "llm_do.delay_ms": delay_ms }),
            ),
            AgentEvent::Background(job) if let Some(failed) = job.failure() => {
                let last_line = self.private(|| failed.last_lines.concat());
                let fields = json!({ "llm_do.job": job.job, "process.exit.code": failed.exit_code, "llm_do.last_line": last_line });
                self.note(&mut call.span, "job_failed", fields);
            }
            AgentEvent::FellBack { from, to, reason } => {
                self.end_request(&mut call, json!({}), Some(("model", Some(reason.clone()))));
                self.note(
                    &mut call.span,
                    "fallback",
                    json!({ "llm_do.from": from, "llm_do.to": to }),
                );
            }
            AgentEvent::ModelReplied { turn, usage, .. } => {
                let mut fields = account(&mut call, usage, event.saving());
                let output = self.private(|| json!([content::of_turn(turn)]).to_string());
                (fields["gen_ai.response.finish_reasons"], fields["gen_ai.output.messages"]) =
                    (json!([content::finish_reason(turn)]), json!(output));
                self.end_request(&mut call, fields, None);
                self.set(&mut call.span, json!({ "gen_ai.output.messages": output }));
            }
            AgentEvent::Spent { usage, .. } => {
                let fields = account(&mut call, usage, event.saving());
                self.end_request(&mut call, fields, None);
            }
            AgentEvent::CompactionFinished { history } => self.note(
                &mut call.span,
                "compaction",
                json!({ "llm_do.compacted": history.is_some() }),
            ),
            AgentEvent::Finished { status, .. } => {
                let kind = json!(Some(status).filter(|status| **status != AgentStatus::Completed));
                self.end_request(&mut call, json!({}), kind.as_str().map(|kind| (kind, None)));
                if scope.parent_step_id.is_some() {
                    self.close(call.span, kind.as_str().map(|kind| (kind, None)));
                    return Some(());
                }
            }
            _ => {}
        }
        self.agents.insert(scope.parent_step_id, call);
        Some(())
    }

    fn begin_request(&mut self, call: &mut AgentCall, model: &str) {
        let ((provider, model), unsent) = (split_model(model), std::mem::take(&mut call.unsent));
        let mut span = self.open("chat", model, call.span.span_id.clone());
        let fields = json!({
            "gen_ai.provider.name": provider,
            "gen_ai.request.model": model,
            "gen_ai.request.temperature": call.settings.temperature,
            "gen_ai.request.max_tokens": call.settings.max_output_tokens,
            "gen_ai.input.messages": self.private(|| json!(unsent).to_string()),
        });
        self.set(&mut span, fields);
        call.request = Some(span);
    }

    fn end_request(
        &mut self,
        call: &mut AgentCall,
        mut fields: Value,
        failure: Option<(&str, Option<String>)>,
    ) {
        let Some(mut span) = call.request.take() else { return };
        fields["llm_do.retries"] = std::mem::take(&mut call.retries).into();
        self.set(&mut span, fields);
        self.close(span, failure);
    }
}
