//! Works out what the events have to say about each request of one agent call.

use std::sync::Arc;

use crate::{
    agent::model::ModelRequest,
    call::spec::ToolSpec,
    events::{CallerTool, Definitions, Message, ModelSettings, Part, Sent},
    history::{instructions, requests::is_same},
    reuse::digest::Hasher,
};

/// A request's record, with its definitions in full.
pub(super) struct RequestRecord {
    pub(super) sent: Sent,
    pub(super) definitions: Arc<(Definitions, Arc<str>)>,
}

/// Keeps what it has worked out for one request, so that the next costs only what is new in it.
#[derive(Default)]
pub(super) struct RequestRecorder {
    /// The instructions in the agent's `Started`, and those in its `Instructed`.
    pub(super) first_instructions: Arc<str>,
    pub(super) added_instructions: Arc<str>,
    outside: Option<Outside>,
    history: Hasher,
    /// How many messages `history` has taken, with the first and the last of them.
    hashed: Option<(usize, Message, Message)>,
}

/// All of a request but its messages and its tools has this digest.
struct Outside {
    digest: u128,
    tools: Vec<Arc<ToolSpec>>,
    definitions: Arc<(Definitions, Arc<str>)>,
    /// With the tools too.
    whole: Hasher,
}

impl RequestRecorder {
    /// `model` is the identity of the agent's own model, and `usual` are its settings.
    pub(super) fn record(
        &mut self,
        request: &ModelRequest<'_>,
        (model, usual): (&str, &ModelSettings),
        is_summary: bool,
    ) -> RequestRecord {
        let mut hasher = Hasher::default();
        hasher.bytes(model).bytes(request.instructions).json(request.settings);
        hasher.json(&(request.tool_choice, request.output_schema, request.context_window));
        let has_same_tools = |known: &Outside| {
            known.tools.len() == request.tools.len()
                && known.tools.iter().zip(request.tools).all(|(old, new)| Arc::ptr_eq(old, new))
        };
        let digest = hasher.finish();
        let known = self.outside.take().filter(|it| it.digest == digest && has_same_tools(it));
        let outside = known.unwrap_or_else(|| {
            let definitions = self.definitions_of(request, usual);
            hasher.json(&definitions.tools);
            let json = serde_json::to_string(&definitions).unwrap_or_default().into();
            let tools = request.tools.to_vec();
            Outside { digest, tools, definitions: Arc::new((definitions, json)), whole: hasher }
        });
        let mut sent = Sent::default();
        let messages = self.digest_of(request.messages);
        sent.digest = outside.whole.clone().bytes(messages.to_le_bytes()).to_hex();
        sent.output_room = request.output_room;
        if let (true, [Message::User(message)]) = (is_summary, request.messages)
            && let [Part::Text(text)] = &message.parts[..]
        {
            sent.summary_prompt = Some(text.clone());
        }
        let definitions = outside.definitions.clone();
        self.outside = Some(outside);
        RequestRecord { sent, definitions }
    }

    fn definitions_of(&self, request: &ModelRequest<'_>, usual: &ModelSettings) -> Definitions {
        let of_tool = |spec: &Arc<ToolSpec>| {
            CallerTool::new(spec.name(), spec.description(), spec.parameters().clone())
        };
        let in_events = instructions::join(
            &self.first_instructions,
            &self.added_instructions,
            request.output_schema,
        );
        let mut definitions = Definitions::default();
        definitions.tools = request.tools.iter().map(of_tool).collect();
        definitions.tool_choice = request.tool_choice.clone();
        definitions.output_schema = request.output_schema.cloned();
        definitions.context_window = request.context_window;
        definitions.instructions =
            (*in_events != *request.instructions).then(|| request.instructions.into());
        definitions.settings = (request.settings != usual).then(|| request.settings.clone());
        definitions
    }

    /// A history only grows, except that a compaction replaces its start and a notice its end.
    fn digest_of(&mut self, messages: &[Message]) -> u128 {
        let known = self.hashed.take().filter(|(count, first, last)| {
            messages.get(count - 1).is_some_and(|own| is_same(own, last))
                && is_same(&messages[0], first)
        });
        if known.is_none() {
            self.history = Hasher::default();
        }
        for message in &messages[known.map_or(0, |(count, ..)| count)..] {
            self.history.message(message);
        }
        let ends = messages.first().cloned().zip(messages.last().cloned());
        self.hashed = ends.map(|(first, last)| (messages.len(), first, last));
        self.history.finish()
    }
}
