//! Starts a run for a request, and carries its events to the client.

use std::sync::Arc;

use axum::body::Bytes;
use llm_do_project::{
    CancelHandle, EventCallback, Outcome, Project, Recorder, RunRequest, RuntimeEvent,
    events::{AgentEvent, ApprovalRequest, CancelReason, EventKind, RunError, RunId},
    journal::Status,
    runtime::{Approver, CallbackError, Decision, async_trait},
};
use serde_json::{Value, json};
use tokio::sync::{OwnedSemaphorePermit, mpsc, oneshot};

use crate::{
    api::{Response, StreamEvent},
    continuation::{self, Earlier},
    error::ApiError,
    request::{Conversation, InputItem, Order},
    serve::State,
    stored::MARK,
    translate::{Context, Translator},
    wire::Wire,
};

/// Each is what a run said between two flushes. Past this many, a slow client holds its run back.
const CHUNKS_IN_FLIGHT: usize = 4;

/// A run that has taken its input.
pub(crate) struct Launched {
    pub(crate) run: RunId,
    /// The response as it was created.
    pub(crate) created: Response,
    /// The stream, if there is a [`Wire`].
    pub(crate) chunks: mpsc::Receiver<Bytes>,
    pub(crate) ended: oneshot::Receiver<(Response, Outcome)>,
    pub(crate) client: Client,
}

/// Cancels a run, unless it is in the background, when the request that began it is dropped.
pub(crate) struct Client(Option<CancelHandle>);

impl Drop for Client {
    fn drop(&mut self) {
        self.0.iter().for_each(|run| run.cancel_because(CancelReason::ReaderGone));
    }
}

/// Every question goes to the client, in a response of its own.
struct AskLater;

#[async_trait]
impl Approver for AskLater {
    async fn decide(&self, _: &ApprovalRequest) -> Decision {
        Decision::Later
    }
}

/// `can_ask` says whether the client's protocol has approvals.
pub(crate) async fn launch(
    state: Arc<State>,
    slot: OwnedSemaphorePermit,
    order: Order,
    wire: Option<Wire>,
    can_ask: bool,
) -> Result<Launched, ApiError> {
    let (cancel, in_background) = (CancelHandle::new(), order.echo.background);
    let client = Client((!in_background).then(|| cancel.clone()));
    // Counted from here, so that a shutdown cannot slip in between.
    let counted = state.runs.token();
    let (project, request, recorder) = if order.echo.previous_response_id.is_some()
        || order.items.last().is_some_and(|item| item.answers().is_some())
    {
        let state = state.clone();
        tokio::task::spawn_blocking(move || prepare(&state, order, can_ask))
            .await
            .map_err(ApiError::internal)??
    } else {
        prepare(&state, order, can_ask)?
    };

    let ((accept, accepted), (end, ended)) = (oneshot::channel(), oneshot::channel());
    let (send, chunks) = mpsc::channel(CHUNKS_IN_FLIGHT);
    let relay = Relay {
        state: state.clone(),
        cancel: cancel.clone(),
        translator: None,
        created: None,
        has_begun: false,
        outcome: None,
        events: Vec::new(),
        wire,
        bytes: Vec::new(),
        send,
        accept: Some(accept),
        end: Some(end),
        slot: Some(slot),
    };
    tokio::spawn(async move {
        let mut run =
            Box::pin(project.runtime().run(request.with_cancel(cancel.clone()), (recorder, relay)));
        if state.stopping.run_until_cancelled(&mut run).await.is_none() {
            cancel.cancel_because(CancelReason::Terminated);
            drop(run.await);
        }
        drop(counted);
    });
    let (run, created) = accepted.await.map_err(ApiError::internal)??;
    Ok(Launched { run, created, chunks, ended, client })
}

fn prepare(
    state: &State,
    mut order: Order,
    can_ask: bool,
) -> Result<(Project, RunRequest, Option<Recorder>), ApiError> {
    let name = order.agent.as_deref().unwrap_or(state.project.runtime().entry_name());
    let project = state.project.with_entry(name).ok_or_else(|| state.no_such_agent(name))?;
    let items = order.items.iter().filter_map(InputItem::listed).collect();
    let earlier = continuation::take_up(state, &mut order)?;
    let salt = earlier.as_ref().map_or("call", |earlier| earlier.claim.header().run_id.as_str());
    let Conversation { instructions, earlier: history, task, later } =
        Conversation::of(order.items, salt)?;

    let mut options = order.options;
    options.instructions = options
        .instructions
        .into_iter()
        .chain(instructions)
        .reduce(|all, more| format!("{all}\n\n{more}"));
    (options.earlier, options.later) = (history, later);
    let holds_text = options.output_schema.is_some() || project.runtime().answers_in_json();
    let store = state.store.as_ref().filter(|_| order.echo.store);
    options.context = json!(Context { echo: order.echo, items, holds_text });
    let mut request = match (task, &earlier) {
        (Some((text, files)), _) => files
            .into_iter()
            .fold(RunRequest::new(input_for(&project, text)?), RunRequest::with_attachment),
        (None, Some(earlier)) if earlier.claim.status() != Status::Completed => {
            if earlier.claim.header().agent != project.runtime().entry_name() {
                return Err(ApiError::invalid(
                    "model",
                    format!(
                        "the response to go on with is one of `{}`",
                        earlier.claim.header().agent
                    ),
                ));
            }
            RunRequest::new(Value::Null)
        }
        (None, _) => return Err(ApiError::invalid("input", "it has no message of the user's")),
    };
    // Without a journal, there would be nothing for an answer to go on with.
    if can_ask && store.is_some() {
        request = request.with_approver(Arc::new(AskLater));
    }
    let mut recorder = store.map(|store| project.recorder(store).with_extra(MARK, state.mark()));
    if let Some(Earlier { checkpoint, claim }) = earlier {
        request = request.after(checkpoint);
        recorder = match recorder {
            Some(recorder) => Some(recorder.after(claim)),
            None => claim.use_off_record().map(|()| None)?,
        };
    }
    Ok((project, request.with_options(options), recorder))
}

fn input_for(project: &Project, text: String) -> Result<Value, ApiError> {
    match (project.runtime().takes_text(), serde_json::from_str(&text)) {
        (false, Ok(fields)) => Ok(Value::Object(fields)),
        _ => Ok(json!({ "input": text })),
    }
}

/// The callback that stands for the client. It comes after the journal, so whatever a client has
/// been told can be built on at once.
struct Relay {
    state: Arc<State>,
    cancel: CancelHandle,
    translator: Option<Translator>,
    created: Option<(RunId, Response)>,
    /// The entry agent has taken the input.
    has_begun: bool,
    outcome: Option<Outcome>,
    events: Vec<StreamEvent>,
    wire: Option<Wire>,
    bytes: Vec<u8>,
    send: mpsc::Sender<Bytes>,
    accept: Option<oneshot::Sender<Result<(RunId, Response), ApiError>>>,
    end: Option<oneshot::Sender<(Response, Outcome)>>,
    slot: Option<OwnedSemaphorePermit>,
}

impl EventCallback for Relay {
    async fn on_event(&mut self, event: &RuntimeEvent) -> Result<(), CallbackError> {
        self.state.metrics.count_event(event);
        let translator = self.translator.get_or_insert_with(|| {
            let translator = Translator::new(event);
            self.state.live().insert(event.run_id.clone(), self.cancel.clone());
            self.created = Some((event.run_id.clone(), translator.response()));
            translator
        });
        translator.push(event, &mut self.events);
        match &event.kind {
            EventKind::Agent { event: AgentEvent::Started { .. }, .. } => self.has_begun = true,
            EventKind::RunFinished { outcome, .. } => {
                self.state.live().remove(&event.run_id);
                self.outcome = Some(outcome.clone());
                // A client that asks again as soon as it has its answer must find a place.
                self.slot = None;
            }
            _ => {}
        }
        for event in self.events.drain(..) {
            if self.wire.as_mut().is_some_and(|wire| !wire.write(&event, &mut self.bytes)) {
                self.cancel.cancel();
            }
        }
        Ok(())
    }

    async fn flush(&mut self) -> Result<(), CallbackError> {
        let verdict =
            match &self.outcome {
                Some(Outcome::Failed(
                    error @ (RunError::InvalidInput(_) | RunError::Callback(_)),
                )) if !self.has_begun => Some(Err(refusal(error))),
                ended if self.has_begun || ended.is_some() => self.created.take().map(Ok),
                _ => return Ok(()),
            };
        if let Some(verdict) = verdict
            && let Some(accept) = self.accept.take()
        {
            // If the client has gone, its run is being cancelled.
            let _ = accept.send(verdict);
        }
        if let Some((outcome, translator)) = self.outcome.take().zip(self.translator.as_ref())
            && let Some(end) = self.end.take()
        {
            let _ = end.send((translator.response(), outcome));
        }
        if !self.bytes.is_empty() {
            tokio::select! {
                biased;
                _ = self.send.send(std::mem::take(&mut self.bytes).into()) => {}
                // The stream would have a gap, so it ends here. The journal goes on to the end.
                _ = self.cancel.cancelled() => self.wire = None,
            }
        }
        Ok(())
    }
}

fn refusal(error: &RunError) -> ApiError {
    let RunError::InvalidInput(message) = error else { return ApiError::internal(error) };
    let named = message.strip_prefix('`').and_then(|rest| rest.split_once("`: "));
    named.map_or_else(
        || ApiError::invalid("input", message),
        |(param, why)| ApiError::invalid(param, why),
    )
}
