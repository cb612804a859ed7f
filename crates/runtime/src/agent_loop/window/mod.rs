//! Holds one agent call's history, and keeps it within the model's context window.

mod compaction;
mod cut;

use std::sync::Arc;

pub(crate) use self::cut::Cut;
use crate::{
    agent::{definition::Agent, model::ModelRequest, pager},
    agent_loop::requester::{ReplyKind, Requester},
    call::spec::ToolSpec,
    events::{AssistantTurn, EventKind, Message, RunError, ToolChoice, UserMessage},
    history::{
        cut::Allowance,
        size,
        transcript::{self, Transcript},
    },
    run::{emitter::Emitter, state::Interrupt},
};

/// The rate that is assumed until the provider reports a token count. It is lower than that of most
/// text, so the first estimate errs towards too many tokens.
const FIRST_BYTES_PER_TOKEN: f64 = 3.0;
/// Nearly all text has a lower rate than this, so a request that does not fit at this rate is not
/// worth sending.
const MAX_BYTES_PER_TOKEN: f64 = 5.0;
const MAX_OUTPUT_ROOM: u64 = 32_000;
/// How many context overflows are retried. Each reduces the assumed window by a quarter.
const MAX_OVERFLOWS: u32 = 3;

/// The tools that a model is sent.
#[derive(Clone, Default)]
pub(crate) struct Offer {
    pub(crate) at_once: Vec<Arc<ToolSpec>>,
    /// Tools that are sent only while the history holds a search that found them.
    pub(crate) on_search: Vec<Arc<ToolSpec>>,
    /// The tool that reads a result which was cut is sent once there is such a result.
    pub(crate) has_pager: bool,
}

pub(crate) struct ContextWindow<'a> {
    agent: &'a Agent,
    emitter: &'a Emitter,
    offer: Offer,
    /// The tools that are sent now.
    tools: Vec<Arc<ToolSpec>>,
    tool_choice: ToolChoice,
    instructions: Arc<str>,
    transcript: Transcript,
    /// The size of the instructions and the tools.
    outside_bytes: usize,
    /// The size of the instructions, the tools and the task.
    fixed_bytes: usize,
    total_bytes: usize,
    bytes_per_token: f64,
    /// The provider's last count of tokens, and `total_bytes` at that point.
    counted: Option<(u64, usize)>,
    window: Option<u64>,
    /// The window that the model or the agent states. `window` is smaller after an overflow.
    stated_window: Option<u64>,
    has_warned_of_a_cut: bool,
}

impl<'a> ContextWindow<'a> {
    pub(crate) fn new(
        agent: &'a Agent,
        emitter: &'a Emitter,
        mut offer: Offer,
        transcript: Transcript,
    ) -> Self {
        if agent.tool_choice == ToolChoice::None && !agent.model.takes_tool_choice() {
            offer = Offer::default();
        }
        let mut window = Self {
            agent,
            emitter,
            tool_choice: if offer.at_once.is_empty() {
                ToolChoice::Auto
            } else {
                agent.tool_choice.clone()
            },
            offer,
            tools: Vec::new(),
            instructions: Arc::default(),
            outside_bytes: 0,
            fixed_bytes: 0,
            total_bytes: 0,
            bytes_per_token: FIRST_BYTES_PER_TOKEN,
            counted: None,
            window: agent.window_with(&*agent.model),
            stated_window: agent.window_with(&*agent.model),
            has_warned_of_a_cut: false,
            transcript,
        };
        window.lay_out();
        if let Some((tokens, messages)) = window.transcript.measured
            && let Some(measured) = window.transcript.history().get(..messages)
        {
            let (tokens, bytes) =
                (tokens.max(1), window.outside_bytes + size::of_messages(measured));
            (window.counted, window.bytes_per_token) = (Some((tokens, bytes)), rate(bytes, tokens));
        }
        window
    }

    /// Recomputes the instructions, the tools and the sizes from the current history.
    fn lay_out(&mut self) {
        let history = self.transcript.history();
        self.tools.clone_from(&self.offer.at_once);
        if self.offer.has_pager && !self.emitter.agent.lock().kept.is_empty() {
            self.tools.push(pager::SPEC.clone());
        }
        for name in transcript::results_in(history).flat_map(|result| &result.found_tools) {
            if self.tools.iter().all(|spec| spec.name() != name) {
                self.tools
                    .extend(self.offer.on_search.iter().find(|spec| spec.name() == name).cloned());
            }
        }
        self.instructions = self.instructions_with_lasting_results();
        self.outside_bytes = self.instructions.len()
            + self.tools.iter().map(|spec| size::of_tool(spec)).sum::<usize>();
        self.fixed_bytes = self.outside_bytes
            + size::of_message(&transcript::with_summary(self.transcript.task(), ""));
        self.total_bytes = self.outside_bytes + size::of_messages(history);
    }

    /// Appends the results that must survive compaction, such as loaded skills. They may take a
    /// third of the window. Past that, the oldest keep only their first line.
    fn instructions_with_lasting_results(&self) -> Arc<str> {
        let own = self.agent.system_prompt();
        if self.transcript.lasting().is_empty() {
            return own;
        }
        let mut room = self
            .window
            .map_or(usize::MAX, |tokens| (tokens as f64 * FIRST_BYTES_PER_TOKEN / 3.0) as usize);
        let mut texts = Vec::new();
        for text in self.transcript.lasting().iter().rev().map(|result| result.text()) {
            match room.checked_sub(text.len()) {
                Some(left) => {
                    room = left;
                    texts.push(text);
                }
                None => texts.push(
                    format!(
                        "{:.200} [No room for the rest: load it again if you need it.]",
                        text.lines().next().unwrap_or_default()
                    )
                    .into(),
                ),
            }
        }
        texts.reverse();
        format!("{own}\n\nYou loaded this earlier, and it still holds:\n\n{}", texts.join("\n\n"))
            .into()
    }

    /// Adds a turn, and the tool results or the correction that follows it.
    pub(crate) fn push(&mut self, turn: Arc<AssistantTurn>, answer: Option<Message>) {
        self.grow(|transcript| transcript.push(turn, answer));
    }

    pub(crate) fn steer(&mut self, message: Arc<UserMessage>) {
        self.grow(|transcript| transcript.steer(message));
    }

    pub(crate) fn add_notices(&mut self, notices: &[String]) {
        self.transcript.add_notices(notices);
        self.lay_out();
    }

    fn grow(&mut self, add: impl FnOnce(&mut Transcript)) {
        let known = self.transcript.history().len();
        add(&mut self.transcript);
        let added = &self.transcript.history()[known..];
        self.total_bytes += size::of_messages(added);
        if transcript::results_in(added).any(|result| !result.found_tools.is_empty()) {
            self.lay_out();
        }
    }

    fn tokens_in(&self, bytes: usize) -> u64 {
        match self.counted {
            // Assume the cautious rate for new text, which may have more tokens per byte than what
            // was counted.
            Some((tokens, then)) => tokens.saturating_add(
                (bytes.saturating_sub(then) as f64
                    / self.bytes_per_token.min(FIRST_BYTES_PER_TOKEN)) as u64,
            ),
            None => (bytes as f64 / self.bytes_per_token) as u64,
        }
    }

    /// The part of the window that is kept free for the reply.
    fn output_room(&self, window: u64) -> u64 {
        self.agent
            .settings
            .max_output_tokens
            .map_or((window / 5).min(MAX_OUTPUT_ROOM), |asked| asked.min(window / 2))
    }

    /// How many bytes of steps fit beside the instructions, the tools and the task.
    fn free_bytes(&self, window: u64) -> usize {
        let free_tokens = (window - self.output_room(window)) as f64
            - self.fixed_bytes as f64 / self.bytes_per_token;
        (free_tokens * self.bytes_per_token.min(FIRST_BYTES_PER_TOKEN)) as usize
    }

    /// The space for a turn's results. It is half of the free space, so that a compaction can
    /// always keep them.
    pub(crate) fn allowance(&self, results: usize) -> Option<Arc<Allowance>> {
        Some(Arc::new(Allowance::new(self.free_bytes(self.window?) / 2, results)))
    }

    /// Gets the next turn. It compacts the history first if the request would not fit, or after the
    /// provider reports an overflow.
    pub(crate) async fn ask(
        &mut self,
        requester: &mut Requester<'_>,
    ) -> Result<Arc<AssistantTurn>, Interrupt> {
        let mut overflows = 0;
        self.follow_model(requester);
        loop {
            if let Some(window) = self.window {
                if self.fixed_bytes as f64 / MAX_BYTES_PER_TOKEN > window as f64 {
                    return Err(self.no_room(window));
                }
                let is_too_full =
                    self.tokens_in(self.total_bytes) > window - self.output_room(window);
                if self.transcript.history().len() > 1 && (is_too_full || overflows > 0) {
                    self.compact(requester, window).await?;
                }
            }
            let request = ModelRequest {
                agent: self.agent.name(),
                instructions: &self.instructions,
                messages: self.transcript.history(),
                tools: &self.tools,
                tool_choice: &self.tool_choice,
                settings: &self.agent.settings,
                output_schema: self.agent.output_schema.as_ref().map(|schema| schema.as_value()),
                output_room: self.window.map(|window| self.output_room(window)),
                context_window: self.agent.context_window,
            };
            let reply = requester.ask(&request, ReplyKind::Turn).await;
            let cut =
                reply.as_ref().ok().and_then(|(_, (read, _))| self.first_cut(&request, *read));
            self.follow_model(requester);
            match reply {
                Ok((turn, counted)) => {
                    if let Some(cut) = cut {
                        self.has_warned_of_a_cut = true;
                        self.emitter.warn(cut.describe(requester.model().id())).await;
                    }
                    self.learn(&turn, counted).await;
                    // Force a tool call only on the first turn, or the model could never answer.
                    if self.tool_choice != ToolChoice::None {
                        self.tool_choice = ToolChoice::Auto;
                    }
                    return Ok(turn);
                }
                Err(Interrupt::Failed(RunError::ContextOverflow(_)))
                    if self.transcript.history().len() > 1 && overflows < MAX_OVERFLOWS =>
                {
                    overflows += 1;
                    let refused = self.tokens_in(self.total_bytes);
                    self.window =
                        Some(self.window.map_or(refused, |window| window.min(refused)) / 4 * 3);
                }
                Err(interrupt) => return Err(interrupt),
            }
        }
    }

    /// Updates the window when a fallback model takes over, or when the model's window becomes
    /// known.
    fn follow_model(&mut self, requester: &Requester<'_>) {
        let stated = self.agent.window_with(requester.model());
        if stated != self.stated_window {
            (self.window, self.stated_window) = (stated, stated);
        }
    }

    /// The tools that the model may call.
    pub(crate) fn callable_tools(&self) -> &[Arc<ToolSpec>] {
        if self.tool_choice == ToolChoice::None { &[] } else { &self.tools }
    }

    /// A cut that the requester let pass, as more likely a fault in the count of tokens `read`.
    fn first_cut(&self, request: &ModelRequest<'_>, read: u64) -> Option<Cut> {
        // The running total spares most turns a pass over the history.
        let may_be_cut = cut::is_far_below(read, size::usual_tokens(self.total_bytes));
        if may_be_cut && !self.has_warned_of_a_cut { Cut::of(request, read) } else { None }
    }

    /// Corrects the size estimate with the provider's counts of input and output tokens.
    async fn learn(&mut self, turn: &Arc<AssistantTurn>, (read, written): (u64, u64)) {
        let with_turn = self.total_bytes + size::of_message(&Message::Assistant(turn.clone()));
        if read > 0 {
            self.bytes_per_token = rate(self.total_bytes, read);
            self.counted = Some((read.saturating_add(written), with_turn));
        }
        self.report(with_turn).await;
    }

    async fn report(&self, bytes: usize) {
        if let Some(window) = self.window.filter(|_| self.emitter.scope.depth == 0) {
            let measured =
                EventKind::ContextMeasured { used_tokens: self.tokens_in(bytes), window };
            self.emitter.emit_with(|tail| tail.push(measured)).await;
        }
    }

    fn no_room(&self, window: u64) -> Interrupt {
        Interrupt::Failed(RunError::ContextOverflow(format!(
            "the instructions, tools and input of the agent `{}` take about {} tokens, which leaves no room to work in a window of {window}",
            self.agent.name(),
            (self.fixed_bytes as f64 / self.bytes_per_token) as u64,
        )))
    }
}

fn rate(bytes: usize, tokens: u64) -> f64 {
    (bytes as f64 / tokens as f64).clamp(1.0, MAX_BYTES_PER_TOKEN)
}
