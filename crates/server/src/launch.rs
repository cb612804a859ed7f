//! Starts a run for a request.

use std::{collections::HashSet, sync::Arc};

use axum::body::Bytes;
use llm_do_host::{Approvals, HostError, RunSpec};
use llm_do_project::{
    CancelHandle, Outcome, Runtime,
    events::{AnswerChannel, Answerer, CancelReason, RunId},
    journal::Status,
    runtime::{SteerHandle, exact_json, new_run_id},
};
use serde_json::{Value, json};
use tokio::{
    sync::{OwnedSemaphorePermit, mpsc, oneshot},
    task::spawn_blocking,
};

use crate::{
    api::Response,
    continuation::{self, Previous, Relation},
    error::ApiError,
    idempotency::{self, HeldKey},
    references,
    relay::{Receivers, Relay},
    request::{CheckedRequest, History, ResponseRequest},
    request_digest::Digest,
    state::State,
    translate::Context,
    wire::Wire,
};

/// How a client receives its response.
pub(crate) enum Delivery {
    /// All at once, at the end of the run. A client that times out may send the same request again.
    Whole(Digest),
    Stream(Wire),
    /// Later, from the journal.
    Background,
}

/// A run that has accepted its input.
pub(crate) struct Launched {
    pub(crate) run: RunId,
    /// The response as it was created.
    pub(crate) created: Box<Response>,
    /// The stream, if there is a [`Wire`].
    pub(crate) chunks: mpsc::Receiver<Bytes>,
    pub(crate) ended: oneshot::Receiver<(Box<Response>, Outcome)>,
    pub(crate) client: Client,
}

/// Cancels a run, unless it is in the background, when the request that began it is dropped.
pub(crate) struct Client(pub(crate) Option<CancelHandle>);

impl Drop for Client {
    fn drop(&mut self) {
        self.0.iter().for_each(|run| run.cancel_because(CancelReason::ReaderGone));
    }
}

pub(crate) enum Begun {
    New(Box<Launched>),
    /// The request has been made before, and this is its response.
    Seen(RunId, Delivery),
}

/// `can_ask` says whether the client's protocol has approvals.
pub(crate) async fn launch(
    state: &Arc<State>,
    slot: OwnedSemaphorePermit,
    mut request: CheckedRequest,
    delivery: Delivery,
    can_ask: bool,
    mut key: Option<HeldKey>,
) -> Result<Begun, ApiError> {
    if let Some(run) = key.as_ref().and_then(|key| key.run.clone()) {
        match state.stored(&run).await {
            Ok(_) => return Ok(Begun::Seen(run, delivery)),
            Err(error) if error.is_not_found() => return Err(idempotency::not_stored()),
            Err(error) => return Err(error),
        }
    }
    let cancel = CancelHandle::new();
    // Keep the run going if the client leaves. One that has sent an idempotency key will come back
    // for the response.
    let outlasts_client =
        matches!(delivery, Delivery::Background) || key.is_some() && request.echo.store;
    let client = Client((!outlasts_client).then(|| cancel.clone()));
    let follows_param =
        if request.echo.previous_response_id.is_some() { "previous_response_id" } else { "input" };
    let name = request.agent.as_deref().unwrap_or(state.host.project().runtime().entry_name());
    let runtime =
        state.host.project().runtime().with_entry(name).ok_or_else(|| state.no_such_agent(name))?;
    references::resolve(state, &mut request.items).await?;
    let items = request.items.iter().filter_map(|item| item.listed()).collect();
    let previous =
        match continuation::load_previous(state, &mut request, runtime.entry_name()).await? {
            Relation::None => None,
            Relation::Follows(previous) => Some(*previous),
            Relation::Repeats(run) => return Ok(Begun::Seen(run, delivery)),
        };
    let mut spec = to_spec(state, &runtime, request, items, previous)?;
    let id = new_run_id();
    if let Some(held) = key.take() {
        key = Some(held.note((!spec.no_journal).then(|| id.clone())).await?);
    }
    spec.cancel = Some(cancel.clone());
    // Defer approvals only with a journal, since an answer needs a stored run to resume.
    if can_ask && !spec.no_journal {
        spec.approvals = Approvals::Defer;
    }
    let (wire, retryable) = match delivery {
        Delivery::Whole(digest) => (None, Some(digest).filter(|_| key.is_none())),
        Delivery::Stream(wire) => (Some(wire), None),
        Delivery::Background => (None, None),
    };
    let (relay, Receivers { accepted, chunks, ended }) =
        Relay::new(state.clone(), cancel, wire, slot, retryable);
    let begin = async {
        let (_, run) = state.host.start_as(id, spec, relay).await.map_err(|error| match error {
            HostError::ShuttingDown => ApiError::shutting_down(),
            error => ApiError::from(error).about(follows_param),
        })?;
        tokio::spawn(run);
        let (run, created) = accepted.await.map_err(ApiError::internal)?;
        Ok(Begun::New(Box::new(Launched { run, created: created?, chunks, ended, client })))
    };
    begin.await.inspect_err(|_| key.into_iter().for_each(HeldKey::forget))
}

fn to_spec(
    state: &State,
    runtime: &Runtime,
    request: CheckedRequest,
    items: Vec<Value>,
    mut previous: Option<Previous>,
) -> Result<RunSpec, ApiError> {
    let salt = previous.as_ref().map_or("call", |previous| previous.info.header.run_id.as_str());
    let History { instructions, earlier, task, later } = History::of(request.items, salt)?;

    let mut standing = previous
        .as_mut()
        .map(|previous| std::mem::take(&mut previous.standing))
        .unwrap_or_default();
    let sent_again: HashSet<_> = instructions.iter().collect();
    standing.retain(|message| !sent_again.contains(message));
    standing.extend(instructions);
    let mut options = request.options;
    options.instructions = options
        .instructions
        .into_iter()
        .chain(standing.clone())
        .reduce(|all, more| all + "\n\n" + &more);
    options.earlier = earlier;
    options.later = later;

    let mut spec = RunSpec::default();
    spec.agent = Some(runtime.entry_name().into());
    spec.no_journal = !request.echo.store && !state.is_in_memory;
    for (text, files) in request.steering.iter().filter_map(|item| item.of_the_user()) {
        // It fails only for a message that is blank.
        let _ = spec.steering.get_or_insert_with(SteerHandle::new).steer(text, files);
    }
    spec.forget_if_refused = true;
    spec.overrides = state.overrides.clone();
    match (task, previous.as_ref().map(|previous| &previous.info)) {
        (Some((text, files)), _) => {
            spec.input = input_for(runtime, text);
            spec.attachments = files;
        }
        (None, Some(info)) if info.status != Status::Completed => {
            if info.header.agent != runtime.entry_name() {
                let why = format!("the response to go on with is one of `{}`", info.header.agent);
                return Err(ApiError::invalid("model", why));
            }
        }
        (None, _) => return Err(ApiError::invalid("input", "it has no user message")),
    }
    if let Some(Previous { info, answers, .. }) = previous {
        spec.follows = Some(info.header.run_id);
        spec.answers = answers;
        let user = request.echo.safety_identifier.as_deref();
        spec.answered_by = Answerer::new(AnswerChannel::ServerClient).with_user(user);
    }
    let holds_text = options.output_schema.is_some() || runtime.answers_in_json();
    options.context =
        Context { echo: request.echo, items, holds_text, standing, is_strict: state.is_strict }
            .into_value();
    spec.options = Some(options);
    Ok(spec)
}

fn input_for(runtime: &Runtime, text: String) -> Value {
    let fields = (!runtime.takes_text()).then(|| exact_json::from_str(&text).ok()).flatten();
    fields.map_or_else(|| json!({ "input": text }), Value::Object)
}

/// Checks the request and compiles its schemas. A client's schema may be costly, so that is done on
/// a blocking thread.
pub(crate) async fn check_request(
    state: &State,
    request: ResponseRequest,
) -> Result<CheckedRequest, ApiError> {
    let can_store = state.can_store();
    let request = if request.schemas().next().is_none() {
        request.check(can_store)?
    } else {
        spawn_blocking(move || request.check(can_store)).await.map_err(ApiError::internal)??
    };
    let entry = state.host.project().runtime().entry_name();
    state.check_served(request.agent.as_deref().unwrap_or(entry))?;
    Ok(request)
}
