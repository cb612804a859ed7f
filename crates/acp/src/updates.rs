//! A run's events, as the updates of its session and of that session's children.

use std::{collections::HashMap, path::PathBuf};

use llm_do_host::project::{
    Outcome, RuntimeEvent,
    events::{
        AgentEvent, AgentScope, AgentStatus, ApprovalRequest, EventKind, MessageId, Part, StepId,
        StepOrigin, StopReason, ToolCall, ToolKind, UserMessage,
    },
};
use llm_do_ui_adapter::{describe_failure, subject_of};
use serde_json::{Value, json};

/// What is shown of a running tool's output, from its end.
const OUTPUT_BYTES: usize = 8000;
/// How much of a result is shown, from its start.
const RESULT_CHARS: usize = 50_000;

/// Each with the session that it is for.
type Updates = Vec<(String, Value)>;

struct Step {
    session: String,
    /// The fields of its `tool_call`, as they are now.
    call: Value,
    /// Content that stays when the result arrives: a diff or a child session.
    lasting: Option<Value>,
    output: String,
}

#[derive(Default)]
pub(crate) struct Translator {
    session: String,
    has_child_sessions: bool,
    has_notices: bool,
    /// A stored conversation is being replayed, so the editor needs the prompts too.
    is_replay: bool,
    /// What a tool's path may start from.
    folders: [PathBuf; 2],
    run: String,
    steps: HashMap<StepId, Step>,
    /// The entry agent's last reply has been sent as text.
    has_answered: bool,
    awaits_prompt: bool,
    pub(crate) was_cut_off: bool,
}

fn text(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}

/// Output is shown as Markdown, so it goes in a fence that nothing in it can close.
fn fenced(output: &str) -> Value {
    let longest = output.split(|letter| letter != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    json!({ "type": "content", "content": text(&format!("{fence}\n{}\n{fence}", output.trim_end())) })
}

fn kind_of(tool: &str, kind: ToolKind) -> &'static str {
    match (tool, kind) {
        ("read_file" | "list_files" | "load_skill", _) => "read",
        ("write_file" | "edit_file", _) => "edit",
        ("grep" | "glob" | "tool_search", _) | (_, ToolKind::FileSearch) => "search",
        ("shell" | "shell_output" | "shell_stop", _) => "execute",
        ("web_fetch", _) | (_, ToolKind::WebSearch) => "fetch",
        _ => "other",
    }
}

impl Translator {
    pub(crate) fn new(session: &str, client: &Value, folders: [PathBuf; 2]) -> Self {
        Self {
            session: session.into(),
            has_child_sessions: client["subagents"].is_object(),
            has_notices: client["session"]["notices"].is_object(),
            folders,
            ..Self::default()
        }
    }

    pub(crate) fn replaying(self) -> Self {
        Self { is_replay: true, ..self }
    }

    /// Steps are numbered anew in each run. This names a step's tool call, and the session of the agent that it calls.
    fn id_of(&self, step: StepId) -> String {
        format!("{}-{step}", self.run)
    }

    fn session_of(&self, scope: &AgentScope) -> String {
        scope
            .parent_step_id
            .filter(|_| self.has_child_sessions)
            .map_or_else(|| self.session.clone(), |step| self.id_of(step))
    }

    pub(crate) fn warning(&self, message: &str) -> Value {
        if self.has_notices {
            json!({ "sessionUpdate": "notice", "severity": "warning", "title": message })
        } else {
            json!({ "sessionUpdate": "agent_thought_chunk", "content": text(&format!("Warning: {message}\n\n")) })
        }
    }

    /// The session that asks, and the call as its user must see it.
    pub(crate) fn call_to_approve(&self, request: &ApprovalRequest) -> Option<(String, Value)> {
        let step = self.steps.get(&request.step_id)?;
        let mut call = step.call.clone();
        let description = request.edit.is_none().then(|| fenced(&request.description));
        call["content"] = description.into_iter().chain(step.lasting.clone()).collect();
        // A title is cut short, and a description says what is unusual about the call.
        if request.edit.is_some() {
            call["title"] =
                format!("{}: {}", request.agent_path.join(" › "), request.description).into();
        }
        call["rawInput"] = request.args.clone();
        Some((step.session.clone(), call))
    }

    /// For a run whose process died.
    pub(crate) fn close_open_calls(&mut self) -> Updates {
        let close = |step: Step| {
            (
                step.session,
                json!({ "sessionUpdate": "tool_call_update", "toolCallId": step.call["toolCallId"], "status": "failed" }),
            )
        };
        std::mem::take(&mut self.steps).into_values().map(close).collect()
    }

    pub(crate) fn translate(&mut self, event: &RuntimeEvent) -> Updates {
        let update = match &event.kind {
            EventKind::RunStarted { .. } => {
                (self.run, self.has_answered, self.was_cut_off, self.awaits_prompt) =
                    (event.run_id.to_string(), false, false, self.is_replay);
                return self.close_open_calls();
            }
            EventKind::ContextMeasured { used_tokens, window } => {
                json!({ "sessionUpdate": "usage_update", "used": used_tokens, "size": window })
            }
            EventKind::RunFinished { outcome: Outcome::Completed(answer), .. }
                if !self.has_answered =>
            {
                json!({ "sessionUpdate": "agent_message_chunk", "content": text(answer) })
            }
            EventKind::Agent { scope, event } => {
                return self.of_step(scope, event).unwrap_or_else(|| self.of_agent(scope, event));
            }
            _ => return Vec::new(),
        };
        vec![(self.session.clone(), update)]
    }

    fn of_agent(&mut self, scope: &AgentScope, event: &AgentEvent) -> Updates {
        let has_session = scope.depth == 0 || self.has_child_sessions;
        let chunk = |kind: &str, id: &MessageId, delta: &str| json!({ "sessionUpdate": kind, "messageId": format!("{}-{id}-{kind}", self.run), "content": text(delta) });
        let updates = match event {
            AgentEvent::Warning(message) if !self.is_replay => vec![self.warning(message)],
            AgentEvent::Background(job) if let Some(failed) = job.failure() => {
                let failure = describe_failure(&failed);
                vec![self.warning(&format!("job {} has failed: {failure}", job.job))]
            }
            AgentEvent::Retrying { reason, .. } if !self.is_replay => {
                vec![self.warning(&format!("the model is asked again: {reason}"))]
            }
            AgentEvent::TextDelta { message_id, delta } if has_session => {
                self.has_answered |= scope.depth == 0;
                vec![chunk("agent_message_chunk", message_id, delta)]
            }
            AgentEvent::ReasoningDelta { message_id, delta } if has_session => {
                vec![chunk("agent_thought_chunk", message_id, delta)]
            }
            AgentEvent::ModelRequested { .. } if scope.depth == 0 => {
                self.has_answered = false;
                Vec::new()
            }
            AgentEvent::ModelReplied { turn, .. } if scope.depth == 0 => {
                self.was_cut_off = turn.stop == StopReason::Length;
                turn.refusal().map(|words| json!({ "sessionUpdate": "agent_message_chunk", "content": text(words) })).into_iter().collect()
            }
            AgentEvent::UserMessage(message)
                if scope.depth == 0 && std::mem::take(&mut self.awaits_prompt)
                    || scope.depth > 0 && has_session =>
            {
                of_user(message)
            }
            AgentEvent::SteeringQueued(message) if self.is_replay => of_user(message),
            _ => Vec::new(),
        };
        updates.into_iter().map(|update| (self.session_of(scope), update)).collect()
    }

    fn begin_step(
        &self,
        scope: &AgentScope,
        step_id: StepId,
        call: &ToolCall,
        kind: ToolKind,
    ) -> Step {
        let (args, kind) = (&call.args, kind_of(&call.name, kind));
        let path = args["path"]
            .as_str()
            .filter(|_| ["read", "edit", "search"].contains(&kind))
            .map(|path| {
                let [working, project] = self.folders.each_ref().map(|folder| folder.join(path));
                if !working.exists() && project.exists() { project } else { working }
                    .to_string_lossy()
                    .into_owned()
            });
        let new_text =
            args["new_text"].as_str().or(args["content"].as_str()).filter(|_| kind == "edit");
        let lasting = path.as_ref().zip(new_text).map(|(path, new)| json!({ "type": "diff", "path": path, "oldText": args["old_text"].as_str(), "newText": new }));
        let line = args["start_line"].as_u64().and_then(|line| u32::try_from(line).ok());
        let locations: Value =
            path.iter().map(|path| json!({ "path": path, "line": line })).collect();
        let above = scope.parent_step_id.filter(|_| !self.has_child_sessions);
        let title = format!(
            "{}{} {}",
            above.map(|_| format!("{} › ", scope.agent)).unwrap_or_default(),
            call.name,
            subject_of(args)
        );
        let mut call = json!({ "toolCallId": self.id_of(step_id), "title": title.trim_end(), "name": call.name, "kind": kind, "status": "pending", "locations": locations, "rawInput": args });
        call["content"] = lasting.iter().cloned().collect();
        if let Some(above) = above {
            call["_meta"] = json!({ "parentToolCallId": self.id_of(above) });
        }
        Step { session: self.session_of(scope), call, lasting, output: String::new() }
    }

    /// `None` if the event is not about a step.
    fn of_step(&mut self, scope: &AgentScope, event: &AgentEvent) -> Option<Updates> {
        let (step_id, mut updates) = match event {
            AgentEvent::StepStarted { step_id, call, kind, origin, .. } => {
                let step = self.begin_step(scope, *step_id, call, *kind);
                let mut update = step.call.clone();
                update["sessionUpdate"] = "tool_call".into();
                self.has_answered &= *origin == StepOrigin::Provider;
                return Some(vec![(
                    self.steps.entry(*step_id).insert_entry(step).get().session.clone(),
                    update,
                )]);
            }
            AgentEvent::ToolExecuting { step_id, .. }
            | AgentEvent::ToolProgress { step_id, .. }
            | AgentEvent::FileTargeted { step_id, .. }
            | AgentEvent::StepFinished { step_id, .. } => (*step_id, Vec::new()),
            AgentEvent::ApprovalRequested(request) => (request.step_id, Vec::new()),
            AgentEvent::Started { .. } | AgentEvent::Finished { .. } if self.has_child_sessions => {
                (scope.parent_step_id?, Vec::new())
            }
            AgentEvent::ModelReplied { .. } if !self.has_child_sessions => {
                (scope.parent_step_id?, Vec::new())
            }
            _ => return None,
        };
        let (id, step) = (self.id_of(step_id), self.steps.get_mut(&step_id)?);
        let mut update = json!({ "sessionUpdate": "tool_call_update", "toolCallId": id });
        let mut show = |more: &str| {
            step.output += more;
            step.output.drain(
                ..step.output.ceil_char_boundary(step.output.len().saturating_sub(OUTPUT_BYTES)),
            );
            json!([fenced(&step.output)])
        };
        match event {
            AgentEvent::ToolExecuting { .. } => update["status"] = "in_progress".into(),
            AgentEvent::ToolProgress { message, .. } if !message.is_empty() => {
                update["content"] = show(&format!("{}\n", message.trim_end()));
            }
            AgentEvent::ModelReplied { turn, .. } if !turn.text().is_empty() => {
                update["content"] = show(&format!("{}\n", turn.text()));
            }
            AgentEvent::FileTargeted { path, .. } => {
                step.lasting.iter_mut().for_each(|diff| diff["path"] = path.as_str().into());
                update["locations"] = json!([{ "path": path }]);
            }
            // Use the request's edit for the diff. It has the whole file, where the arguments have
            // only a piece.
            AgentEvent::ApprovalRequested(request) => {
                if let Some((edit, diff)) = request.edit.as_ref().zip(step.lasting.as_mut()) {
                    (diff["oldText"], diff["newText"]) =
                        (json!(edit.old_text), json!(edit.new_text));
                }
                return Some(updates);
            }
            AgentEvent::Started { .. } => {
                updates.push((step.session.clone(), json!({ "sessionUpdate": "subagent_update", "sessionId": id, "title": scope.agent, "state": { "state": "running" } })));
                update["content"] =
                    json!([step.lasting.insert(json!({ "type": "session", "sessionId": id }))]);
            }
            AgentEvent::Finished { status, .. } => {
                let reason = match status {
                    AgentStatus::Completed => "end_turn",
                    AgentStatus::Cancelled => "cancelled",
                    _ => "error",
                };
                update = json!({ "sessionUpdate": "subagent_update", "sessionId": id, "state": { "state": "idle", "stopReason": reason } });
            }
            AgentEvent::StepFinished { result, failure, .. } => {
                let step = self.steps.remove(&step_id)?;
                // A change that was not made is not shown as one.
                let lasting =
                    step.lasting.filter(|lasting| failure.is_none() || lasting["type"] != "diff");
                let failed = result.failed_command();
                // This comes first, since a long result is cut before its end.
                let summary = failed.as_ref().map(|failed| fenced(&describe_failure(failed)));
                update["content"] = lasting
                    .into_iter()
                    .chain(summary)
                    .chain([fenced(&format!("{:.RESULT_CHARS$}", result.text()))])
                    .collect();
                let has_failed = failure.is_some() || failed.is_some();
                update["status"] = if has_failed { "failed" } else { "completed" }.into();
                return Some(vec![(step.session, update)]);
            }
            _ => return Some(updates),
        }
        updates.push((step.session.clone(), update));
        Some(updates)
    }
}

fn of_user(message: &UserMessage) -> Vec<Value> {
    let content = |part: &Part| match part {
        Part::Text(words) => text(words),
        Part::Attachment(file) => {
            json!({ "type": "resource_link", "name": file.name, "uri": file.name, "mimeType": file.media_type })
        }
    };
    message
        .parts
        .iter()
        .map(|part| json!({ "sessionUpdate": "user_message_chunk", "content": content(part) }))
        .collect()
}
