//! An agent call's requests to its model: retried, counted and reported.

use std::sync::Arc;

use tokio::time::Instant;
use tracing::Instrument;

use crate::{
    Agent, Deltas, LoadProgress, ModelError, ModelErrorKind, ModelRequest, Reply,
    emitter::Emitter,
    events::{AgentEvent, AssistantTurn, EventKind, MessageId, RunError, Usage},
    retry::Retries,
    run::{Interrupt, contain, millis},
    turn::{CallIds, estimate_tokens},
};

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
    ) -> Result<Self, Interrupt> {
        let progress = LoadProgress { emitter: emitter.clone() };
        let requester = Self { agent, emitter, usage, call_ids: CallIds::default() };
        match requester.guarded(agent.model.prepare(&progress)).await? {
            Ok(()) => Ok(requester),
            Err(error) => Err(requester.give_up(&error, error.to_string())),
        }
    }

    /// Gets the next turn, trying again after a failure that may pass.
    pub(crate) async fn ask(
        &mut self,
        request: &ModelRequest<'_>,
    ) -> Result<Arc<AssistantTurn>, Interrupt> {
        let run = &self.emitter.run;
        let mut retries = Retries::new(run.config.settings.limits.max_retries);
        loop {
            let slot = self.emitter.unless_stopped(run.request_slots.acquire()).await?;
            run.check_budget()?;
            let message_id = self.announce().await?;
            let started = Instant::now();
            let span =
                tracing::info_span!("model_request", model = self.agent.model.id(), %message_id);
            let deltas = Deltas { emitter: self.emitter.clone(), message_id };
            let error = match self
                .guarded(self.agent.model.reply(request, &deltas))
                .instrument(span)
                .await?
            {
                Ok(reply) => return Ok(self.record(request, message_id, reply, started).await),
                Err(error) => error,
            };
            drop(slot);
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
        request: &ModelRequest<'_>,
        message_id: MessageId,
        Reply { mut turn, usage: reported }: Reply,
        started: Instant,
    ) -> Arc<AssistantTurn> {
        self.call_ids.normalise(&mut turn);
        let turn = Arc::new(turn);
        let usage = reported.unwrap_or(Usage::new(0, 0));
        *self.usage += usage;
        self.emitter.run.spend(usage);
        let duration_ms = millis(started.elapsed());
        let replied =
            AgentEvent::ModelReplied { message_id, turn: turn.clone(), usage, duration_ms };
        self.emitter.emit(replied).await;

        if let Some(window) = self.agent.context_window().filter(|_| self.emitter.scope.depth == 0)
        {
            let used_tokens = match usage.total_tokens() {
                0 => estimate_tokens(request.instructions, request.messages, &turn),
                counted => counted,
            };
            let measured = EventKind::ContextMeasured { used_tokens, window };
            self.emitter.emit_with(|tail| tail.push(measured)).await;
        }
        turn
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
