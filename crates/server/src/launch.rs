//! Starts a run for a request.

use std::{collections::HashSet, sync::Arc};

use axum::body::Bytes;
use llm_do_host::{Approvals, HostError, RunSpec};
use llm_do_project::{
    CancelHandle, Outcome, Runtime,
    events::{CancelReason, RunId},
    journal::Status,
};
use serde_json::{Value, json};
use tokio::sync::{OwnedSemaphorePermit, mpsc, oneshot};

use crate::{
    api::Response,
    continuation::{self, Previous},
    error::ApiError,
    relay::{Receivers, Relay},
    request::{CheckedRequest, History},
    retries::Digest,
    state::State,
    translate::Context,
    wire::Wire,
};

/// How a client takes its response.
pub(crate) enum Delivery {
    /// Whole, at the end of the run. A client that tires of waiting may send the same request again.
    Whole(Digest),
    Stream(Wire),
    /// Later, from the journal.
    Background,
}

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

/// `can_ask` says whether the client's protocol has approvals.
pub(crate) async fn launch(
    state: &Arc<State>,
    slot: OwnedSemaphorePermit,
    request: CheckedRequest,
    delivery: Delivery,
    can_ask: bool,
) -> Result<Launched, ApiError> {
    let cancel = CancelHandle::new();
    let client = Client((!matches!(delivery, Delivery::Background)).then(|| cancel.clone()));
    let follows_param =
        if request.echo.previous_response_id.is_some() { "previous_response_id" } else { "input" };
    let mut spec = to_spec(state, request).await?;
    spec.cancel = Some(cancel.clone());
    // Without a journal, there would be nothing for an answer to go on with.
    if can_ask && !spec.no_journal {
        spec.approvals = Approvals::Defer;
    }
    let (wire, retryable) = match delivery {
        Delivery::Whole(digest) => (None, Some(digest)),
        Delivery::Stream(wire) => (Some(wire), None),
        Delivery::Background => (None, None),
    };
    let (relay, Receivers { accepted, chunks, ended }) =
        Relay::new(state.clone(), cancel, wire, slot, retryable);
    let (_, run) = state.host.start(spec, relay).await.map_err(|error| match error {
        HostError::ShuttingDown => ApiError::shutting_down(),
        error => ApiError::from(error).about(follows_param),
    })?;
    tokio::spawn(run);
    let (run, created) = accepted.await.map_err(ApiError::internal)?;
    Ok(Launched { run, created: created?, chunks, ended, client })
}

async fn to_spec(state: &State, mut request: CheckedRequest) -> Result<RunSpec, ApiError> {
    let runtime = state.host.project().runtime();
    let name = request.agent.as_deref().unwrap_or(runtime.entry_name());
    let runtime = runtime.with_entry(name).ok_or_else(|| state.no_such_agent(name))?;
    let items = request.items.iter().filter_map(|item| item.listed()).collect();
    let mut previous =
        continuation::load_previous(state, &mut request, runtime.entry_name()).await?;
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
    spec.no_journal = !request.echo.store;
    spec.forget_if_refused = true;
    // A response has the rules of the server that runs it, whatever those were for the one before.
    spec.overrides = state.overrides.clone();
    spec.reset_overrides = true;
    match (task, previous.as_ref().map(|previous| &previous.info)) {
        (Some((text, files)), _) => {
            spec.input = input_for(&runtime, text);
            spec.attachments = files;
        }
        (None, Some(info)) if info.status != Status::Completed => {
            if info.header.agent != runtime.entry_name() {
                let why = format!("the response to go on with is one of `{}`", info.header.agent);
                return Err(ApiError::invalid("model", why));
            }
        }
        (None, _) => return Err(ApiError::invalid("input", "it has no message of the user's")),
    }
    if let Some(Previous { info, answers, .. }) = previous {
        spec.follows = Some(info.header.run_id);
        spec.answers = answers;
    }
    let holds_text = options.output_schema.is_some() || runtime.answers_in_json();
    options.context = Context { echo: request.echo, items, holds_text, standing }.into_value();
    spec.options = Some(options);
    Ok(spec)
}

fn input_for(runtime: &Runtime, text: String) -> Value {
    let fields = (!runtime.takes_text()).then(|| serde_json::from_str(&text).ok()).flatten();
    fields.map_or_else(|| json!({ "input": text }), Value::Object)
}
