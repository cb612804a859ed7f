//! Makes an agent call's model requests. It retries them, switches to fallback models, and reports
//! their usage.

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;
use tracing::Instrument;

use crate::{
    agent::{
        definition::Agent,
        deltas::Deltas,
        model::{LoadProgress, Model, ModelError, ModelErrorKind, ModelRequest, Reply},
        output,
    },
    agent_loop::{
        request_record::{RequestRecord, RequestRecorder},
        retry::Retries,
        window::Cut,
    },
    call::spec::ToolSpec,
    events::{
        AgentEvent, AssistantTurn, BlockContent, Definitions, Message, MessageId, RepairKind,
        ReplyDetails, RunError, RunNote, StopReason, ToolChoice, Usage,
    },
    history::{call_ids::CallIds, record::CallRecord, size},
    repair::{self, Repair, TextFilter},
    reuse::{reasons::NewRequest, state::Reuse},
    run::{
        budget::Reservation, emitter::Emitter, estimate::Asker, panics::contain, stamps::millis,
        state::Interrupt,
    },
};

/// Whether a reply is one of the agent's turns, or a summary for a compaction.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ReplyKind {
    Turn,
    Summary,
}

/// A turn, with its input and output tokens. A count that is not known is zero.
pub(crate) type Counted = (Arc<AssistantTurn>, (u64, u64));

/// What an agent call has used so far.
pub(crate) struct Used {
    /// The agent's own model, or the fallback that has taken over.
    pub(crate) model: Arc<dyn Model>,
    pub(crate) usage: Usage,
}

impl Used {
    pub(crate) fn by(agent: &Agent) -> Self {
        Self { model: agent.model.clone(), usage: Usage::default() }
    }
}

pub(crate) struct Requester<'a> {
    agent: &'a Agent,
    emitter: &'a Emitter,
    used: &'a mut Used,
    /// The fallback models that have not been tried yet.
    fallbacks: std::slice::Iter<'a, Arc<dyn Model>>,
    call_ids: CallIds,
    has_warned_of_text_calls: bool,
    is_loaded: bool,
    recorder: Box<RequestRecorder>,
}

impl<'a> Requester<'a> {
    /// Prepares the agent's model. The usage of each request will be added to `used`.
    pub(crate) async fn prepare(
        agent: &'a Agent,
        emitter: &'a Emitter,
        used: &'a mut Used,
        call_ids: CallIds,
    ) -> Result<Self, Interrupt> {
        let fallbacks = agent.fallbacks.iter();
        let mut requester = Self {
            agent,
            emitter,
            used,
            fallbacks,
            call_ids,
            has_warned_of_text_calls: false,
            is_loaded: false,
            recorder: Box::default(),
        };
        requester
            .check_price(&*agent.model)
            .map_err(|fault| Interrupt::Failed(RunError::InvalidProject(fault)))?;
        if let Err(error) = requester.load(&*agent.model).await? {
            requester.fall_back(&error, error.to_string(), None).await?;
        }
        requester.is_loaded = true;
        Ok(requester)
    }

    /// Takes what the events have said of the agent's instructions, so as not to repeat them.
    pub(crate) fn note_instructions(&mut self, record: &CallRecord) {
        self.recorder.first_instructions = record.instructions.clone().unwrap_or_default();
        self.recorder.added_instructions = record.added_instructions.clone();
    }

    /// The model that is in use now.
    pub(crate) fn model(&self) -> &dyn Model {
        &*self.used.model
    }

    fn check_price(&self, model: &dyn Model) -> Result<(), String> {
        let has_budget = self.emitter.run.config.settings.limits.max_cost_usd.is_some();
        if has_budget && !model.is_priced(&self.agent.settings) {
            return Err(format!(
                "the price of `{}` is unknown, so max_cost_usd cannot be enforced",
                model.id()
            ));
        }
        Ok(())
    }

    async fn load(&self, model: &dyn Model) -> Result<Result<(), ModelError>, Interrupt> {
        self.guarded(model.prepare(&LoadProgress { emitter: self.emitter.clone() })).await
    }

    /// Gets the next turn, and retries after a temporary failure.
    pub(crate) async fn ask(
        &mut self,
        request: &ModelRequest<'_>,
        kind: ReplyKind,
    ) -> Result<Counted, Interrupt> {
        let agent = self.agent;
        let own = (&*agent.model.identity(), &agent.settings);
        let record = self.recorder.record(request, own, kind == ReplyKind::Summary);
        let run = &self.emitter.run;
        if let Some(reuse) = &run.config.reuse
            && let Some(counted) = Box::pin(self.reuse(reuse, request, &record, kind)).await?
        {
            return Ok(counted);
        }
        let max_retries = run.config.settings.limits.max_retries;
        let mut retries = Retries::new(max_retries);
        loop {
            let slot = self.emitter.unless_stopped(run.request_slots.acquire()).await?;
            let reservations = self.reserve(request).await?;
            let message_id = self.announce(self.model().id(), &record).await?;
            let filter =
                (kind == ReplyKind::Turn).then(|| TextFilter::new(request.callable_tools()));
            let deltas = Deltas::new(self.emitter, self.model().id(), message_id, filter);
            let error = match self.attempt(request, kind, &deltas, &reservations).await? {
                Ok(counted) => return Ok(counted),
                Err(error) => error,
            };
            drop(reservations);
            drop(slot);
            match retries.after(&error) {
                Ok(delay) => {
                    self.report_retry(message_id, retries.made, delay, &error.to_string()).await;
                    self.emitter.unless_stopped(tokio::time::sleep(delay)).await?;
                }
                Err(message) => {
                    let begun = deltas.has_streamed().then_some((message_id, retries.made + 1));
                    self.fall_back(&error, message, begun).await?;
                    retries = Retries::new(max_retries);
                }
            }
        }
    }

    /// Takes the reply from the earlier task, or says why the model has to be asked.
    async fn reuse(
        &mut self,
        reuse: &Reuse,
        request: &ModelRequest<'_>,
        record: &RequestRecord,
        kind: ReplyKind,
    ) -> Result<Option<Counted>, Interrupt> {
        let models = self.agent.models();
        let new = NewRequest {
            agent: request.agent,
            digest: &record.sent.digest,
            models: models.map(|model| model.id()).collect(),
            instructions: request.instructions,
            settings: request.settings,
            definitions: &record.definitions.0,
            messages: request.messages,
            is_summary: kind == ReplyKind::Summary,
        };
        let recorded = match reuse.take_reply(&new, self.emitter.scope.parent_step_id) {
            Ok(recorded) => recorded,
            Err(reason) => {
                self.emitter.emit(AgentEvent::NotReused { step_id: None, reason }).await;
                return if reuse.is_dry { Err(Interrupt::Paused) } else { Ok(None) };
            }
        };
        let message_id = self.announce(&recorded.model, record).await?;
        // The recorded turn has been mended already, so the filter has no calls to look for.
        let filter = (kind == ReplyKind::Turn).then(|| TextFilter::new(&[]));
        let deltas = Deltas::new(self.emitter, &recorded.model, message_id, filter);
        for (call, kind, result) in recorded.provider_steps {
            deltas.server_step(call, kind).finish(result.content.clone(), result.is_error);
        }
        for block in &recorded.turn.blocks {
            match &block.content {
                BlockContent::Text(text) => deltas.text(text).await,
                BlockContent::Reasoning(text) => deltas.reasoning(text).await,
                _ => {}
            }
        }
        deltas.finish(false).await;
        let turn = AssistantTurn::clone(&recorded.turn);
        let free = Usage::default().with_cost_usd(0.0);
        Ok(Some(
            self.record(kind, message_id, (turn, free), recorded.details, Instant::now()).await,
        ))
    }

    async fn reserve(&self, request: &ModelRequest<'_>) -> Result<Vec<Reservation>, Interrupt> {
        let describe = || {
            let asker = Asker { agent: self.agent.name().into(), model: self.model().id().into() };
            (asker, request.estimated_tokens())
        };
        self.emitter.unless_stopped(self.emitter.run.reserve(describe)).await?
    }

    async fn attempt(
        &mut self,
        request: &ModelRequest<'_>,
        kind: ReplyKind,
        deltas: &Deltas,
        reservations: &[Reservation],
    ) -> Result<Result<Counted, ModelError>, Interrupt> {
        let message_id = deltas.message_id;
        let model = self.used.model.clone();
        let started = Instant::now();
        let span = tracing::info_span!("model_request", model = model.id(), %message_id);
        let replied = self.guarded(model.reply(request, deltas)).instrument(span).await;
        if replied.is_err() {
            deltas.interrupt().await;
            self.spend_without_turn(deltas.billed_so_far(), started).await;
            self.report_failure(deltas, None).await;
        }
        let mut reply = match replied?.and_then(|reply| unless_cut(reply, request, model.id())) {
            Ok(reply) => reply,
            Err(error) => {
                self.spend_without_turn(error.usage.or(deltas.billed_so_far()), started).await;
                self.report_failure(deltas, Some(&error)).await;
                return Ok(Err(error));
            }
        };
        let repairs = self.mend(&mut reply.turn, request.callable_tools()).await;
        deltas.finish(repairs.iter().any(|repair| repair.kind == RepairKind::ToolCall)).await;
        let estimated = self.estimate_if_uncounted(request, &reply).await;
        if let Some(usage) = estimated.or(reply.usage) {
            for reservation in reservations {
                reservation.learn(usage);
            }
        }
        let mut details = ReplyDetails::default();
        details.wire = deltas.take_wire();
        details.is_cumulative = reply.is_cumulative;
        let billed = (reply.turn, reply.usage.unwrap_or(Usage::new(0, 0)));
        let counted = self.record(kind, message_id, billed, details, started).await;
        if kind == ReplyKind::Turn {
            self.report_repairs(repairs).await;
        }
        Ok(Ok(counted))
    }

    /// Switches to the next usable fallback model, or fails the call with `message` if there is
    /// none. If a reply broke off midway, `begun` holds its id and the number of the retry.
    async fn fall_back(
        &mut self,
        error: &ModelError,
        message: String,
        begun: Option<(MessageId, u32)>,
    ) -> Result<(), Interrupt> {
        while error.is_unavailable()
            && let Some(next) = self.fallbacks.next()
        {
            let ready = match self.check_fitness(&**next) {
                Ok(()) => self.load(&**next).await?.map_err(|error| error.to_string()),
                unfit => unfit,
            };
            if let Err(fault) = ready {
                self.emitter
                    .warn(format!("the fallback `{}` is skipped: {fault}", next.id()))
                    .await;
                continue;
            }
            // Emit a retry event, which tells readers to discard the deltas of the broken reply.
            if let Some((message_id, attempt)) = begun {
                self.report_retry(message_id, attempt, Duration::ZERO, &message).await;
            }
            let from = std::mem::replace(&mut self.used.model, next.clone()).id().to_owned();
            let reason = self.emitter.secrets().masked(message);
            tracing::warn!(from, to = next.id(), reason, "falling back to another model");
            self.emitter
                .emit(AgentEvent::FellBack { from, to: next.id().to_owned(), reason })
                .await;
            return Ok(());
        }
        // A model that failed to load would fail for any other request too.
        if error.is_lasting() || !self.is_loaded {
            let (model, reason) =
                (self.model().id().into(), self.emitter.secrets().masked(message.clone()));
            self.emitter.agent.lock().is_model_unusable = true;
            self.emitter.emit(AgentEvent::ModelUnusable { model, reason }).await;
        }
        Err(self.give_up(error, message))
    }

    fn check_fitness(&self, model: &dyn Model) -> Result<(), String> {
        self.check_price(model)?;
        if self.agent.tool_choice != ToolChoice::Auto && !model.takes_tool_choice() {
            return Err("it takes no `tool_choice`".into());
        }
        self.agent
            .settings
            .server_side_tools
            .iter()
            .try_for_each(|tool| model.check_server_tool(tool))
    }

    async fn report_failure(&self, deltas: &Deltas, error: Option<&ModelError>) {
        let error = error.map(|error| self.emitter.secrets().masked(error.to_string()));
        let (message_id, wire) = (deltas.message_id, deltas.take_wire());
        self.emitter.emit(RunNote::RequestFailed { message_id, error, wire }.into()).await;
    }

    async fn report_retry(
        &self,
        message_id: MessageId,
        attempt: u32,
        delay: Duration,
        reason: &str,
    ) {
        let (delay_ms, reason) = (millis(delay), self.emitter.secrets().masked(reason.into()));
        self.emitter.emit(AgentEvent::Retrying { message_id, attempt, delay_ms, reason }).await;
    }

    async fn mend(&self, turn: &mut AssistantTurn, tools: &[Arc<ToolSpec>]) -> Vec<Repair> {
        let mut repairs = Vec::from_iter(repair::separate_thinking(turn));
        if turn.stop == StopReason::Length || tools.is_empty() {
            return repairs;
        }
        // A structured answer may itself have the fields `name` and `arguments`, and so look like a
        // call.
        let is_the_answer = match &self.agent.output_schema {
            Some(schema) if repair::looks_like_a_call(&turn.text(), tools).is_some() => {
                output::check(&turn.text(), schema).await.is_ok_and(|checked| !checked.was_fenced)
            }
            _ => false,
        };
        if !is_the_answer {
            repairs.extend(repair::adopt_text_calls(turn, tools));
        }
        repairs.extend(repair::coerce_arguments(turn, tools));
        repairs
    }

    async fn report_repairs(&mut self, repairs: Vec<Repair>) {
        for Repair { kind, detail } in repairs {
            if kind == RepairKind::ToolCall
                && !std::mem::replace(&mut self.has_warned_of_text_calls, true)
            {
                let model = self.model().id();
                self.emitter.warn(format!("`{model}` wrote a tool call as text, and the call is made; its server may lack the right chat template")).await;
            }
            let detail = self.emitter.secrets().masked(detail);
            self.emitter.emit(AgentEvent::Repaired { kind, detail }).await;
        }
    }

    fn spend(&mut self, usage: Usage) {
        self.used.usage += usage;
        self.emitter.run.spend(usage);
    }

    /// Counts what a request was billed before it failed or was stopped.
    async fn spend_without_turn(&mut self, usage: Option<Usage>, started: Instant) {
        let Some(usage) = usage else { return };
        self.spend(usage);
        let model = self.model().id().to_owned();
        let duration_ms = millis(started.elapsed());
        self.emitter.emit(AgentEvent::Spent { model, usage, duration_ms, details: None }).await;
    }

    /// Keeps `max_tokens` in force when a provider reports no usage. Returns the estimate, if one
    /// was needed.
    async fn estimate_if_uncounted(
        &self,
        request: &ModelRequest<'_>,
        reply: &Reply,
    ) -> Option<Usage> {
        let run = &self.emitter.run;
        if !run.counts_tokens() || reply.usage.is_some_and(|usage| usage.total_tokens() > 0) {
            return None;
        }
        let written = size::of_message(&Message::Assistant(Arc::new(reply.turn.clone())));
        let usage = Usage::new(request.estimated_tokens().max(1), size::usual_tokens(written));
        let is_first = run.spend_estimate(usage.total_tokens());
        self.emitter.emit(RunNote::EstimatedTokens(usage.total_tokens()).into()).await;
        if is_first {
            let model = self.model().id();
            let warning =
                format!("`{model}` reports no usage, so max_tokens is enforced by an estimate");
            self.emitter.warn(warning).await;
        }
        Some(usage)
    }

    async fn announce(&self, model: &str, record: &RequestRecord) -> Result<MessageId, Interrupt> {
        let (definitions, json) = &*record.definitions;
        let are_empty = *definitions == Definitions::default();
        let mut sent = Box::new(record.sent.clone());
        let announced = self.emitter.emit_with(|tail| {
            // Decided here, so that the events of an agent's parallel calls agree on the order.
            if self.emitter.run.are_new_definitions(&self.emitter.scope.agent, json, are_empty) {
                sent.definitions = Some(json.clone());
            }
            let (model, sent) = (model.to_owned(), Some(sent));
            tail.counters().messages += 1;
            let message_id = MessageId::new(tail.counters().messages);
            tail.push(self.emitter.scoped(AgentEvent::ModelRequested { model, message_id, sent }));
            message_id
        });
        self.emitter.unless_stopped(announced).await
    }

    async fn record(
        &mut self,
        kind: ReplyKind,
        message_id: MessageId,
        (mut turn, usage): (AssistantTurn, Usage),
        mut details: ReplyDetails,
        started: Instant,
    ) -> Counted {
        self.call_ids.normalise(&mut turn);
        let turn = Arc::new(turn);
        self.spend(usage);
        // A reused reply measures the conversation as it did before, so that it is cut and compacted
        // at the same points.
        let measure = details.reused.map_or(usage, |saved| saved.usage);
        let counted = if details.is_cumulative {
            (0, 0)
        } else {
            (measure.input_tokens, measure.output_tokens)
        };
        details.summary = (kind == ReplyKind::Summary).then(|| turn.clone());
        let details = (details != ReplyDetails::default()).then(|| Box::new(details));
        let duration_ms = millis(started.elapsed());
        let replied = match kind {
            ReplyKind::Turn => AgentEvent::ModelReplied {
                message_id,
                turn: turn.clone(),
                usage,
                duration_ms,
                details,
            },
            ReplyKind::Summary => {
                AgentEvent::Spent { model: turn.model.clone(), usage, duration_ms, details }
            }
        };
        self.emitter.emit(replied).await;
        if kind == ReplyKind::Turn {
            self.emitter.steer_as_before(true);
        }
        (turn, counted)
    }

    /// Runs the model's future until it ends or the run stops. A panic becomes an error.
    async fn guarded<T>(
        &self,
        work: impl Future<Output = Result<T, ModelError>>,
    ) -> Result<Result<T, ModelError>, Interrupt> {
        let result = self.emitter.unless_stopped(contain(work)).await?;
        Ok(result
            .unwrap_or_else(|panic| Err(ModelError::fatal(format!("the model panicked: {panic}")))))
    }

    fn give_up(&self, error: &ModelError, message: String) -> Interrupt {
        let message = self.emitter.secrets().masked(message);
        Interrupt::Failed(match error.kind() {
            ModelErrorKind::ContextOverflow => RunError::ContextOverflow(message),
            _ => RunError::Model(message),
        })
    }
}

/// Refuses a reply to a prompt that the server has likely cut. It must not be recorded, or a resume
/// would take it for the answer.
fn unless_cut(reply: Reply, request: &ModelRequest<'_>, model: &str) -> Result<Reply, ModelError> {
    let Some(usage) = reply.usage else { return Ok(reply) };
    match Cut::likely(request, usage.input_tokens) {
        Some(cut) => Err(ModelError::fatal(cut.describe(model)).with_usage(usage)),
        None => Ok(reply),
    }
}
