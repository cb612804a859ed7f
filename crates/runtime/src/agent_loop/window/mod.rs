//! One agent call's history, and keeping it within the model's window.

mod compaction;

use std::sync::Arc;

use crate::{
    agent::{definition::Agent, model::ModelRequest},
    agent_loop::requester::{ReplyKind, Requester},
    call::spec::ToolSpec,
    events::{AssistantTurn, EventKind, Message, RunError, ToolChoice},
    history::{
        size::{self, Allowance},
        transcript::{self, Transcript},
    },
    run::{emitter::Emitter, state::Interrupt},
};

/// Until a provider has counted. Fewer than most text takes, so the first guess errs towards too many tokens.
const FIRST_BYTES_PER_TOKEN: f64 = 3.0;
/// More than nearly any text takes: what does not fit at this rate is not worth sending.
const MOST_BYTES_PER_TOKEN: f64 = 5.0;
const MAX_OUTPUT_ROOM: u64 = 32_000;
/// Each one shrinks the window that is believed in by a quarter.
const MAX_OVERFLOWS: u32 = 3;
/// Below this, an estimate is too rough to show that a prompt was cut, and every window has room.
const LEAST_TOKENS_TO_CUT: u64 = 2000;

pub(crate) struct ContextWindow<'a> {
    agent: &'a Agent,
    emitter: &'a Emitter,
    tools: Vec<Arc<ToolSpec>>,
    tool_choice: ToolChoice,
    instructions: Arc<str>,
    transcript: Transcript,
    /// Of the instructions and the tools.
    outside_bytes: usize,
    /// Of the instructions, the tools and the task.
    fixed_bytes: usize,
    total_bytes: usize,
    bytes_per_token: f64,
    /// The provider's last count of tokens, and `total_bytes` at that point.
    counted: Option<(u64, usize)>,
    window: Option<u64>,
    /// What the model says of its window. `window` is less after an overflow.
    stated_window: Option<u64>,
    has_warned_of_a_cut: bool,
}

impl<'a> ContextWindow<'a> {
    pub(crate) fn new(
        agent: &'a Agent,
        emitter: &'a Emitter,
        mut tools: Vec<Arc<ToolSpec>>,
        transcript: Transcript,
    ) -> Self {
        if agent.tool_choice == ToolChoice::None && !agent.model.takes_tool_choice() {
            tools.clear();
        }
        let instructions = agent.system_prompt();
        let outside_bytes =
            instructions.len() + tools.iter().map(|spec| size::of_tool(spec)).sum::<usize>();
        let bytes_of = |messages| outside_bytes + size::of_messages(messages);
        let counted = transcript.measured.and_then(|(tokens, messages)| {
            Some((tokens.max(1), bytes_of(transcript.history().get(..messages)?)))
        });
        Self {
            agent,
            emitter,
            tool_choice: if tools.is_empty() {
                ToolChoice::Auto
            } else {
                agent.tool_choice.clone()
            },
            tools,
            instructions,
            outside_bytes,
            fixed_bytes: bytes_of(&[transcript::with_summary(transcript.task(), "")]),
            total_bytes: bytes_of(transcript.history()),
            bytes_per_token: counted
                .map_or(FIRST_BYTES_PER_TOKEN, |(tokens, bytes)| rate(bytes, tokens)),
            counted,
            window: agent.window_with(&*agent.model),
            stated_window: agent.window_with(&*agent.model),
            has_warned_of_a_cut: false,
            transcript,
        }
    }

    /// Adds a turn together with what answers it.
    pub(crate) fn push(&mut self, turn: Arc<AssistantTurn>, answer: Message) {
        let known = self.transcript.history().len();
        self.transcript.push(turn, Some(answer));
        self.total_bytes += size::of_messages(&self.transcript.history()[known..]);
    }

    fn tokens_in(&self, bytes: usize) -> u64 {
        match self.counted {
            // What is new may be denser than what was counted.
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

    /// The room for a turn's results: half of what is free, so that a compaction can always keep them.
    pub(crate) fn allowance(&self, results: usize) -> Option<Arc<Allowance>> {
        Some(Arc::new(Allowance::new(self.free_bytes(self.window?) / 2, results)))
    }

    /// Gets the next turn, compacting first if the request would not fit, or when it turns out not to.
    pub(crate) async fn ask(
        &mut self,
        requester: &mut Requester<'_>,
    ) -> Result<Arc<AssistantTurn>, Interrupt> {
        let mut overflows = 0;
        self.follow_model(requester);
        loop {
            if let Some(window) = self.window {
                if self.fixed_bytes as f64 / MOST_BYTES_PER_TOKEN > window as f64 {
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
            self.follow_model(requester);
            match reply {
                Ok((turn, counted)) => {
                    self.warn_if_cut(requester.model().id(), counted.0).await;
                    self.learn(&turn, counted).await;
                    // Or the model could never answer.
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

    /// Takes up the window of a fallback model, or one that has only now become known.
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

    /// Some servers drop the part of a prompt that does not fit, and say nothing. Their count of
    /// the tokens that they have `read` gives that away.
    async fn warn_if_cut(&mut self, model: &str, read: u64) {
        let is_far_below = |sent: u64| sent >= LEAST_TOKENS_TO_CUT && (1..sent / 2).contains(&read);
        if self.has_warned_of_a_cut || !is_far_below(size::usual_tokens(self.total_bytes)) {
            return;
        }
        let text_bytes: usize = self.transcript.history().iter().map(size::of_text).sum();
        let sent = size::usual_tokens(self.outside_bytes + text_bytes);
        if is_far_below(sent) {
            self.has_warned_of_a_cut = true;
            self.emitter.warn(format!(
                "`{model}` counted {read} tokens in a prompt of about {sent}, so its server may have cut the prompt; \
                 serve a larger context window, or set the agent's `context_window` to the one that is served"
            )).await;
        }
    }

    /// Corrects the estimate by what the provider counted: the request's tokens, and the reply's.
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
    (bytes as f64 / tokens as f64).clamp(1.0, MOST_BYTES_PER_TOKEN)
}
