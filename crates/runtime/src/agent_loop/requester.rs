//! An agent call's requests to its model: retried, counted and reported.

use std::sync::Arc;

use tokio::time::Instant;
use tracing::Instrument;

use crate::{
    agent::{
        definition::Agent,
        model::{Deltas, LoadProgress, ModelError, ModelErrorKind, ModelRequest, Reply},
    },
    agent_loop::retry::Retries,
    events::{AgentEvent, AssistantTurn, Message, MessageId, RunError, Usage},
    history::{call_ids::CallIds, size},
    run::{emitter::Emitter, state::Interrupt},
    support::{contain, millis},
};

/// About what English and code take.
const BYTES_PER_TOKEN: usize = 4;

/// Whether a reply is something that the agent says, or a summary for its own use.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ReplyKind {
    Turn,
    Summary,
}

/// A turn, with the tokens of its request and its own; zeros where those are not known.
pub(crate) type Counted = (Arc<AssistantTurn>, (u64, u64));

pub(crate) struct Requester<'a> {
    agent: &'a Agent,
    emitter: &'a Emitter,
    usage: &'a mut Usage,
    call_ids: CallIds,
}

impl<'a> Requester<'a> {
    /// Gets the agent's model ready. What its requests use is added to `usage`.
    pub(crate) async fn prepare(
        agent: &'a Agent,
        emitter: &'a Emitter,
        usage: &'a mut Usage,
        call_ids: CallIds,
    ) -> Result<Self, Interrupt> {
        if emitter.run.config.settings.limits.max_cost_usd.is_some()
            && !agent.model.is_priced(&agent.settings)
        {
            let message = format!(
                "the price of `{}` is unknown, so max_cost_usd cannot be kept to",
                agent.model.id()
            );
            return Err(Interrupt::Failed(RunError::InvalidProject(message)));
        }
        let progress = LoadProgress { emitter: emitter.clone() };
        let requester = Self { agent, emitter, usage, call_ids };
        match requester.guarded(agent.model.prepare(&progress)).await? {
            Ok(()) => Ok(requester),
            Err(error) => Err(requester.give_up(&error, error.to_string())),
        }
    }

    /// Gets the next turn, trying again after a failure that may pass.
    pub(crate) async fn ask(
        &mut self,
        request: &ModelRequest<'_>,
        kind: ReplyKind,
    ) -> Result<Counted, Interrupt> {
        let run = &self.emitter.run;
        let mut retries = Retries::new(run.config.settings.limits.max_retries);
        loop {
            let slot = self.emitter.unless_stopped(run.request_slots.acquire()).await?;
            run.check_budget()?;
            let message_id = self.announce().await?;
            let started = Instant::now();
            let span =
                tracing::info_span!("model_request", model = self.agent.model.id(), %message_id);
            let deltas = Deltas {
                emitter: self.emitter.clone(),
                message_id,
                emits_deltas: kind == ReplyKind::Turn,
            };
            let error = match self
                .guarded(self.agent.model.reply(request, &deltas))
                .instrument(span)
                .await?
            {
                Ok(reply) => {
                    self.estimate_if_uncounted(request, &reply).await;
                    return Ok(self.record(kind, message_id, reply, started).await);
                }
                Err(error) => error,
            };
            drop(slot);
            if let Some(usage) = error.usage {
                *self.usage += usage;
                run.spend(usage);
                let (model, duration_ms) =
                    (self.agent.model.id().to_owned(), millis(started.elapsed()));
                self.emitter.emit(AgentEvent::Spent { model, usage, duration_ms }).await;
            }
            let delay = retries.after(&error).map_err(|message| self.give_up(&error, message))?;
            self.emitter
                .emit(AgentEvent::Retrying {
                    message_id,
                    attempt: retries.made,
                    delay_ms: millis(delay),
                    reason: self.emitter.secrets().masked(error.to_string()),
                })
                .await;
            self.emitter.unless_stopped(tokio::time::sleep(delay)).await?;
        }
    }

    /// Keeps `max_tokens` in force when a provider reports no usage.
    async fn estimate_if_uncounted(&self, request: &ModelRequest<'_>, reply: &Reply) {
        let run = &self.emitter.run;
        if run.config.settings.limits.max_tokens.is_none()
            || reply.usage.is_some_and(|usage| usage.total_tokens() > 0)
        {
            return;
        }
        let bytes = request.instructions.len()
            + request.tools.iter().map(|tool| size::of_tool(tool)).sum::<usize>()
            + size::of_messages(request.messages)
            + size::of_message(&Message::Assistant(Arc::new(reply.turn.clone())));
        if run.spend_estimate(bytes.div_ceil(BYTES_PER_TOKEN) as u64) {
            let model = self.agent.model.id();
            self.emitter
                .warn(format!(
                    "`{model}` reports no usage, so max_tokens is kept to by an estimate"
                ))
                .await;
        }
    }

    async fn announce(&self) -> Result<MessageId, Interrupt> {
        let model = self.agent.model.id().to_owned();
        let announced = self.emitter.emit_with(|tail| {
            tail.counters().messages += 1;
            let message_id = MessageId::new(tail.counters().messages);
            tail.push(self.emitter.scoped(AgentEvent::ModelRequested { model, message_id }));
            message_id
        });
        self.emitter.unless_stopped(announced).await
    }

    async fn record(
        &mut self,
        kind: ReplyKind,
        message_id: MessageId,
        reply: Reply,
        started: Instant,
    ) -> Counted {
        let Reply { mut turn, usage, is_cumulative } = reply;
        self.call_ids.normalise(&mut turn);
        let (turn, usage) = (Arc::new(turn), usage.unwrap_or(Usage::new(0, 0)));
        *self.usage += usage;
        self.emitter.run.spend(usage);
        let duration_ms = millis(started.elapsed());
        let replied = match kind {
            ReplyKind::Turn => {
                AgentEvent::ModelReplied { message_id, turn: turn.clone(), usage, duration_ms }
            }
            ReplyKind::Summary => {
                AgentEvent::Spent { model: turn.model.clone(), usage, duration_ms }
            }
        };
        self.emitter.emit(replied).await;
        (turn, if is_cumulative { (0, 0) } else { (usage.input_tokens, usage.output_tokens) })
    }

    /// Runs the model's code until the run stops, and takes its panic as its failure.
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
