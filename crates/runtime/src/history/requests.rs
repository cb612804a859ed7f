//! Rebuilds every model request of a conversation from its events.
//!
//! No event repeats a request's messages. They are the history that a [`Checkpoint`] holds at that
//! moment, so what is shown here is what a resume would send.

use std::{collections::HashMap, sync::Arc};

use serde_json::Value;

use crate::{
    events::{
        AgentEvent, AgentScope, AssistantTurn, Definitions, EventKind, Message, MessageId,
        ModelSettings, Part, ReplyDetails, RunId, RunNote, RuntimeEvent, Sent, StepId, Usage,
        UserMessage,
    },
    history::{checkpoint::Checkpoint, instructions},
};

/// One attempt at a model request, as it is on record.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StoredRequest {
    /// The run that made it.
    pub run_id: RunId,
    /// Its id in that run.
    pub message_id: MessageId,
    /// The agent call that made it.
    pub scope: Arc<AgentScope>,
    /// The model's id.
    pub model: String,
    /// The system prompt.
    pub instructions: Arc<str>,
    /// The model's settings.
    pub settings: Arc<ModelSettings>,
    /// The names of the tools that the agent began with.
    pub tool_names: Arc<[String]>,
    /// Its tools and what goes with them. `None` if they are not on record.
    pub definitions: Option<Arc<Definitions>>,
    /// How many tokens of the window were kept free for the reply.
    pub output_room: Option<u64>,
    /// It asks for a compaction's summary.
    pub is_summary: bool,
    /// How many of its messages the previous request of the same agent call had too.
    pub known_messages: usize,
    /// How it has ended.
    pub ending: Ending,
    /// What its provider needs to encode it again.
    pub wire: Option<Value>,
    pub(crate) digest: Option<String>,
    /// Its messages are the first so many of this history of the log.
    pub(crate) history: (usize, usize),
}

impl StoredRequest {
    /// Whether no model was asked, since an earlier task had the reply.
    pub fn was_reused(&self) -> bool {
        matches!(&self.ending, Ending::Replied(reply) if reply.details.reused.is_some())
    }
}

/// How a [`StoredRequest`] has ended.
#[derive(Clone, Debug)]
pub enum Ending {
    /// It has not, or its run was stopped or killed first.
    Open,
    /// With this error.
    Failed(String),
    /// With a reply.
    Replied(StoredReply),
}

/// A reply as it is on record.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StoredReply {
    /// What the model wrote. `None` for a summary whose release did not record it.
    pub turn: Option<Arc<AssistantTurn>>,
    /// What it was billed.
    pub usage: Usage,
    /// How long it took.
    pub duration_ms: u64,
    /// How it came about.
    pub details: ReplyDetails,
}

/// What the events of an agent call have said about its requests.
#[derive(Default)]
struct AgentCall {
    own_instructions: Arc<str>,
    added_instructions: Arc<str>,
    /// The two together, once a request has needed that.
    instructions: Option<Arc<str>>,
    settings: Arc<ModelSettings>,
    tool_names: Arc<[String]>,
    is_compacting: bool,
    newest_request: Option<usize>,
}

/// The requests of a conversation. Give it the events of all its runs, oldest first.
#[derive(Default)]
pub struct RequestLog {
    checkpoint: Checkpoint,
    requests: Vec<StoredRequest>,
    /// Requests that only add to the messages of the one before share a history.
    histories: Vec<Vec<Message>>,
    /// The newest history of each agent call, by the ids of the calls that lead to it.
    newest_history: HashMap<Vec<String>, usize>,
    /// The agent calls of the newest run, by the steps that have called them.
    calls: HashMap<Option<StepId>, AgentCall>,
    /// Each agent's newest definitions in the newest run.
    definitions: HashMap<String, Option<Arc<Definitions>>>,
}

impl RequestLog {
    /// A log of the requests that follow the conversation of `checkpoint`.
    pub fn after(checkpoint: Checkpoint) -> Self {
        Self { checkpoint, ..Self::default() }
    }

    /// The requests so far, in the order in which they were made.
    pub fn requests(&self) -> &[StoredRequest] {
        &self.requests
    }

    /// The messages of `request`, which is one of this log's.
    pub fn messages(&self, request: &StoredRequest) -> &[Message] {
        let (history, length) = request.history;
        self.histories.get(history).and_then(|all| all.get(..length)).unwrap_or_default()
    }

    /// Applies the next event.
    pub fn apply(&mut self, event: &RuntimeEvent) {
        self.checkpoint.apply(event);
        match &event.kind {
            EventKind::RunStarted { .. } => {
                self.calls.clear();
                self.definitions.clear();
            }
            EventKind::Agent { scope, event: own } => {
                self.apply_agent(&event.run_id, scope, own);
            }
            _ => {}
        }
    }

    fn apply_agent(
        &mut self,
        run_id: &RunId,
        scope: &Arc<AgentScope>,
        event: &AgentEvent,
    ) -> Option<()> {
        if let AgentEvent::Started { instructions, settings, .. } = event {
            let call = AgentCall {
                own_instructions: instructions.clone(),
                settings: Arc::new(settings.clone()),
                ..AgentCall::default()
            };
            self.calls.insert(scope.parent_step_id, call);
        }
        let call = self.calls.get_mut(&scope.parent_step_id)?;
        match event {
            AgentEvent::Instructed { text, .. } => call.added_instructions = text.clone(),
            AgentEvent::Equipped { tools } => call.tool_names = tools.as_slice().into(),
            AgentEvent::CompactionStarted => call.is_compacting = true,
            AgentEvent::CompactionFinished { .. } => call.is_compacting = false,
            AgentEvent::ModelRequested { model, message_id, sent } => {
                self.add(run_id, scope, model, *message_id, sent.as_deref());
            }
            AgentEvent::Finished { .. } => drop(self.calls.remove(&scope.parent_step_id)),
            _ => end(self.requests.get_mut(call.newest_request?)?, event),
        }
        Some(())
    }

    fn add(
        &mut self,
        run_id: &RunId,
        scope: &Arc<AgentScope>,
        model: &str,
        message_id: MessageId,
        sent: Option<&Sent>,
    ) -> Option<()> {
        let definitions = sent.and_then(|sent| self.definitions_of(&scope.agent, sent));
        let is_summary = self.calls.get(&scope.parent_step_id)?.is_compacting;
        let (history, known_messages) = if is_summary {
            let prompt = sent.and_then(|sent| sent.summary_prompt.clone());
            let message = prompt.map(|text| UserMessage::new(vec![Part::Text(text)]));
            self.histories.push(message.map(Arc::new).map(Message::User).into_iter().collect());
            (self.histories.len() - 1, 0)
        } else {
            self.catch_up_with(scope)?
        };
        let call = self.calls.get_mut(&scope.parent_step_id)?;
        call.newest_request = Some(self.requests.len());
        let own = definitions.as_deref();
        let instructions = own.and_then(|own| own.instructions.clone()).unwrap_or_else(|| {
            let schema = own.and_then(|own| own.output_schema.as_ref());
            let join =
                || instructions::join(&call.own_instructions, &call.added_instructions, schema);
            if is_summary {
                Arc::default()
            } else {
                call.instructions.get_or_insert_with(join).clone()
            }
        });
        let settings = own.and_then(|own| own.settings.clone());
        self.requests.push(StoredRequest {
            run_id: run_id.clone(),
            message_id,
            scope: scope.clone(),
            model: model.into(),
            instructions,
            settings: settings.map_or_else(|| call.settings.clone(), Arc::new),
            tool_names: if is_summary { Arc::default() } else { call.tool_names.clone() },
            definitions,
            output_room: sent.and_then(|sent| sent.output_room),
            is_summary,
            known_messages,
            ending: Ending::Open,
            wire: None,
            digest: sent.map(|sent| sent.digest.clone()),
            history: (history, self.histories[history].len()),
        });
        Some(())
    }

    fn definitions_of(&mut self, agent: &str, sent: &Sent) -> Option<Arc<Definitions>> {
        if let Some(json) = &sent.definitions {
            // A log that has lost the text gives its digest instead.
            self.definitions.insert(agent.into(), serde_json::from_str(json).ok());
        }
        self.definitions.get(agent).cloned().unwrap_or_else(|| Some(Arc::default()))
    }

    /// Stores the history that the agent call of `scope` has now. Returns its number, and how many
    /// of its messages the call's previous request had.
    fn catch_up_with(&mut self, scope: &AgentScope) -> Option<(usize, usize)> {
        let (path, now) = self.checkpoint.history_of(scope)?;
        let mut known = 0;
        if let Some(&number) = self.newest_history.get(&path) {
            let before = &mut self.histories[number];
            known = before.iter().zip(now).take_while(|(old, new)| is_same(old, new)).count();
            if known == before.len() {
                before.extend_from_slice(&now[known..]);
                return Some((number, known));
            }
        }
        self.newest_history.insert(path, self.histories.len());
        self.histories.push(now.to_vec());
        Some((self.histories.len() - 1, known))
    }
}

/// Whether the two are the very same message, and not only equal ones. This takes no time.
pub(crate) fn is_same(one: &Message, other: &Message) -> bool {
    match (one, other) {
        (Message::User(one), Message::User(other)) => Arc::ptr_eq(one, other),
        (Message::Assistant(one), Message::Assistant(other)) => Arc::ptr_eq(one, other),
        (Message::ToolResults(one), Message::ToolResults(other)) => {
            one.len() == other.len()
                && one.iter().zip(other).all(|(one, other)| Arc::ptr_eq(one, other))
        }
        _ => false,
    }
}

/// Applies `event` to the newest request of its agent call.
fn end(request: &mut StoredRequest, event: &AgentEvent) {
    let (turn, usage, duration_ms, details) = match event {
        AgentEvent::ModelReplied { turn, usage, duration_ms, details, .. } => {
            (Some(turn.clone()), usage, duration_ms, details)
        }
        // What a failed request was billed has no details.
        AgentEvent::Spent { usage, duration_ms, details, .. }
            if request.is_summary && (details.is_some() || request.digest.is_none()) =>
        {
            (details.as_ref().and_then(|it| it.summary.clone()), usage, duration_ms, details)
        }
        AgentEvent::Retrying { reason, .. } | AgentEvent::FellBack { reason, .. }
            if matches!(request.ending, Ending::Open) =>
        {
            request.ending = Ending::Failed(reason.clone());
            return;
        }
        _ => {
            if let Some(RunNote::RequestFailed { error, wire, .. }) = event.run_note() {
                request.ending = error.map_or(Ending::Open, Ending::Failed);
                request.wire = wire;
            }
            return;
        }
    };
    let details = details.as_deref().cloned().unwrap_or_default();
    request.wire.clone_from(&details.wire);
    request.ending =
        Ending::Replied(StoredReply { turn, usage: *usage, duration_ms: *duration_ms, details });
}
