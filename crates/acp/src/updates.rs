//! A run's events, as the updates of its session and of that session's children.

use std::collections::HashMap;

use agent_client_protocol_schema::v1::{
    ClientCapabilities, ContentBlock, ContentChunk, ErrorStopReason, IdleStateUpdate,
    IdleStopReason, Meta, Notice, NoticeSeverity, ResourceLink, RunningStateUpdate, SessionId,
    SessionNotification, SessionUpdate, StateUpdate, SubagentUpdate, ToolCall, ToolCallStatus,
    UsageUpdate,
};
use llm_do_host::project::{
    Outcome, RuntimeEvent,
    events::{
        AgentEvent, AgentScope, AgentStatus, ApprovalRequest, EventKind, MessageId, Part, StepId,
        StepOrigin, StopReason, UserMessage,
    },
};
use llm_do_ui_adapter::describe_failure;

use crate::calls::{self, Folders, OpenCall};

pub(crate) struct Translator {
    session: SessionId,
    has_child_sessions: bool,
    has_notices: bool,
    /// A stored conversation is being replayed, so the editor needs the prompts too.
    is_replay: bool,
    folders: Folders,
    run: String,
    calls: HashMap<StepId, OpenCall>,
    /// The entry agent's last reply has been sent as text.
    has_answered: bool,
    awaits_prompt: bool,
    pub(crate) was_cut_off: bool,
}

fn chunk(text: &str) -> ContentChunk {
    ContentChunk::new(text.into())
}

fn of_user(message: &UserMessage) -> Vec<SessionUpdate> {
    let content = |part: &Part| match part {
        Part::Text(words) => ContentBlock::from(&**words),
        Part::Attachment(file) => ContentBlock::ResourceLink(
            ResourceLink::new(&*file.name, &*file.name).mime_type(&*file.media_type),
        ),
    };
    let update = |part| SessionUpdate::UserMessageChunk(ContentChunk::new(content(part)));
    message.parts.iter().map(update).collect()
}

fn idle(status: AgentStatus) -> StateUpdate {
    let reason = match status {
        AgentStatus::Completed => IdleStopReason::EndTurn,
        AgentStatus::Cancelled => IdleStopReason::Cancelled,
        _ => IdleStopReason::Error(ErrorStopReason::new()),
    };
    StateUpdate::Idle(IdleStateUpdate::new().stop_reason(reason))
}

impl Translator {
    pub(crate) fn new(session: SessionId, client: &ClientCapabilities, folders: Folders) -> Self {
        Self {
            session,
            has_child_sessions: client.subagents.is_some(),
            has_notices: client.session.as_ref().is_some_and(|session| session.notices.is_some()),
            is_replay: false,
            folders,
            run: String::new(),
            calls: HashMap::new(),
            has_answered: false,
            awaits_prompt: false,
            was_cut_off: false,
        }
    }

    pub(crate) fn replaying(self) -> Self {
        Self { is_replay: true, ..self }
    }

    /// Steps are numbered anew in each run. This names a step's tool call, and the session of the agent that it calls.
    fn id_of(&self, step: StepId) -> String {
        format!("{}-{step}", self.run)
    }

    fn session_of(&self, scope: &AgentScope) -> SessionId {
        match scope.parent_step_id {
            Some(step) if self.has_child_sessions => self.id_of(step).into(),
            _ => self.session.clone(),
        }
    }

    pub(crate) fn warning(&self, message: &str) -> SessionUpdate {
        if self.has_notices {
            SessionUpdate::Notice(Notice::new(NoticeSeverity::Warning, message))
        } else {
            SessionUpdate::AgentThoughtChunk(chunk(&format!("Warning: {message}\n\n")))
        }
    }

    /// The session that asks, and the call as its user must see it.
    pub(crate) fn call_to_approve(
        &self,
        request: &ApprovalRequest,
    ) -> Option<(SessionId, ToolCall)> {
        let call = self.calls.get(&request.step_id)?;
        Some((call.session.clone(), call.to_approve(request)))
    }

    /// For a run whose process died.
    pub(crate) fn close_open_calls(&mut self) -> Vec<SessionNotification> {
        self.calls.drain().map(|(_, call)| call.set_status(ToolCallStatus::Failed)).collect()
    }

    pub(crate) fn translate(&mut self, event: &RuntimeEvent) -> Vec<SessionNotification> {
        let update = match &event.kind {
            EventKind::RunStarted { .. } => {
                self.run = event.run_id.to_string();
                self.has_answered = false;
                self.was_cut_off = false;
                self.awaits_prompt = self.is_replay;
                return self.close_open_calls();
            }
            EventKind::ContextMeasured { used_tokens, window } => {
                SessionUpdate::UsageUpdate(UsageUpdate::new(*used_tokens, *window))
            }
            EventKind::RunFinished { outcome: Outcome::Completed(answer), .. }
                if !self.has_answered =>
            {
                SessionUpdate::AgentMessageChunk(chunk(answer))
            }
            EventKind::Agent { scope, event } => {
                let mut updates = Vec::from_iter(self.of_own_call(scope, event));
                updates.extend(self.of_call_above(scope, event).unwrap_or_default());
                for update in self.of_agent(scope, event) {
                    updates.push(SessionNotification::new(self.session_of(scope), update));
                }
                return updates;
            }
            _ => return Vec::new(),
        };
        vec![SessionNotification::new(self.session.clone(), update)]
    }

    /// What an agent says, and is told.
    fn of_agent(&mut self, scope: &AgentScope, event: &AgentEvent) -> Vec<SessionUpdate> {
        let is_entry = scope.depth == 0;
        let has_session = is_entry || self.has_child_sessions;
        let piece = |kind: &str, message: &MessageId, delta: &str| {
            let mut piece = chunk(delta);
            piece.message_id = Some(format!("{}-{message}-{kind}", self.run).into());
            piece
        };
        match event {
            AgentEvent::Warning(message) if !self.is_replay => vec![self.warning(message)],
            AgentEvent::Background(job) if let Some(failed) = job.failure() => {
                let failure = describe_failure(&failed);
                vec![self.warning(&format!("job {} has failed: {failure}", job.job))]
            }
            AgentEvent::Retrying { reason, .. } if !self.is_replay => {
                vec![self.warning(&format!("the model is asked again: {reason}"))]
            }
            AgentEvent::TextDelta { message_id, delta } if has_session => {
                self.has_answered |= is_entry;
                vec![SessionUpdate::AgentMessageChunk(piece("text", message_id, delta))]
            }
            AgentEvent::ReasoningDelta { message_id, delta } if has_session => {
                vec![SessionUpdate::AgentThoughtChunk(piece("thought", message_id, delta))]
            }
            AgentEvent::ModelRequested { .. } if is_entry => {
                self.has_answered = false;
                Vec::new()
            }
            AgentEvent::ModelReplied { turn, .. } if is_entry => {
                self.was_cut_off = turn.stop == StopReason::Length;
                let refusal = turn.refusal().map(chunk);
                Vec::from_iter(refusal.map(SessionUpdate::AgentMessageChunk))
            }
            AgentEvent::UserMessage(message) if is_entry && self.awaits_prompt => {
                self.awaits_prompt = false;
                of_user(message)
            }
            AgentEvent::UserMessage(message) if !is_entry && has_session => of_user(message),
            AgentEvent::SteeringQueued(message) if self.is_replay => of_user(message),
            _ => Vec::new(),
        }
    }

    /// What happens to a call that the agent makes.
    fn of_own_call(
        &mut self,
        scope: &AgentScope,
        event: &AgentEvent,
    ) -> Option<SessionNotification> {
        match event {
            AgentEvent::StepStarted { step_id, call, kind, origin, .. } => {
                self.has_answered &= *origin == StepOrigin::Provider;
                let mut call = calls::describe(self.id_of(*step_id), call, *kind, &self.folders);
                if let Some(above) = scope.parent_step_id.filter(|_| !self.has_child_sessions) {
                    call.title = format!("{} › {}", scope.agent, call.title);
                    let parent = ("parentToolCallId".into(), self.id_of(above).into());
                    call.meta = Some(Meta::from_iter([parent]));
                }
                let call = OpenCall::new(self.session_of(scope), call);
                let announcement = call.announce();
                self.calls.insert(*step_id, call);
                Some(announcement)
            }
            AgentEvent::ToolExecuting { step_id, .. } => {
                Some(self.calls.get(step_id)?.set_status(ToolCallStatus::InProgress))
            }
            AgentEvent::ToolProgress { step_id, message, .. } if !message.is_empty() => {
                Some(self.calls.get_mut(step_id)?.add_line(message.trim_end()))
            }
            AgentEvent::FileTargeted { step_id, path, .. } => {
                Some(self.calls.get_mut(step_id)?.set_path(path))
            }
            AgentEvent::ApprovalRequested(request) => {
                self.calls.get_mut(&request.step_id)?.take_edit(request);
                None
            }
            AgentEvent::StepFinished { step_id, result, failure, .. } => {
                Some(self.calls.remove(step_id)?.finish(result, failure.is_some()))
            }
            _ => None,
        }
    }

    /// What the call that started an agent shows of it.
    fn of_call_above(
        &mut self,
        scope: &AgentScope,
        event: &AgentEvent,
    ) -> Option<Vec<SessionNotification>> {
        let step = scope.parent_step_id?;
        let child = SessionId::from(self.id_of(step));
        let call = self.calls.get_mut(&step)?;
        let parent = call.session.clone();
        let tell_parent =
            |update| SessionNotification::new(parent, SessionUpdate::SubagentUpdate(update));
        match event {
            AgentEvent::Started { .. } if self.has_child_sessions => {
                let started = SubagentUpdate::new(child.clone())
                    .title(&*scope.agent)
                    .state(StateUpdate::Running(RunningStateUpdate::new()));
                Some(vec![tell_parent(started), call.set_child(child)])
            }
            AgentEvent::Finished { status, .. } if self.has_child_sessions => {
                Some(vec![tell_parent(SubagentUpdate::new(child).state(idle(*status)))])
            }
            AgentEvent::ModelReplied { turn, .. }
                if !self.has_child_sessions && !turn.text().is_empty() =>
            {
                Some(vec![call.add_line(&turn.text())])
            }
            _ => None,
        }
    }
}
