//! Starts a run for a request.

use std::{collections::HashSet, sync::Arc};

use axum::body::Bytes;
use llm_do_project::{
    CancelHandle, Outcome, Project, Recorder, RunRequest,
    events::{ApprovalRequest, CancelReason, RunId},
    journal::{Claim, Status},
    runtime::{Approver, Decision, async_trait},
};
use serde_json::{Value, json};
use tokio::sync::{OwnedSemaphorePermit, mpsc, oneshot};

use crate::{
    api::Response,
    continuation::{self, Earlier},
    error::ApiError,
    relay::{Heard, Relay},
    request::{Conversation, Order},
    serve::State,
    stored::MARK,
    translate::Context,
    wire::Wire,
};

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
    let may_go_on = continuation::may_go_on(&order);
    let Prepared { project, request, recorder, off_record } = if may_go_on {
        let state = state.clone();
        tokio::task::spawn_blocking(move || prepare(&state, order, can_ask))
            .await
            .map_err(ApiError::internal)??
    } else {
        prepare(&state, order, can_ask)?
    };

    let (relay, Heard { verdict, chunks, ended }) =
        Relay::new(state.clone(), cancel.clone(), wire, slot, off_record);
    let stopping = state.stopping.clone();
    let running = tokio::spawn(async move {
        let mut run =
            Box::pin(project.runtime().run(request.with_cancel(cancel.clone()), (recorder, relay)));
        if stopping.run_until_cancelled(&mut run).await.is_none() {
            cancel.cancel_because(CancelReason::Terminated);
            drop(run.await);
        }
        drop(counted);
    });
    match verdict.await.map_err(ApiError::internal)? {
        (run, Ok(created)) => Ok(Launched { run, created, chunks, ended, client }),
        (run, Err(refusal)) => {
            if may_go_on {
                // While its journal is there, the earlier response counts as answered.
                let forget = async move {
                    let _ = running.await;
                    state
                        .with_stored(
                            &run,
                            |store, run| Ok(store.remove(std::slice::from_ref(run))?),
                        )
                        .await
                };
                let _ = tokio::spawn(forget).await;
            }
            Err(refusal)
        }
    }
}

struct Prepared {
    project: Project,
    request: RunRequest,
    recorder: Option<Recorder>,
    /// The right to go on with the earlier run, if there is no recorder to take it.
    off_record: Option<Claim>,
}

fn prepare(state: &State, mut order: Order, can_ask: bool) -> Result<Prepared, ApiError> {
    let name = order.agent.as_deref().unwrap_or(state.project.runtime().entry_name());
    let project = state.project.with_entry(name).ok_or_else(|| state.no_such_agent(name))?;
    let name_of_agent = project.runtime().entry_name();
    let items = order.items.iter().filter_map(|item| item.listed()).collect();
    let earlier = continuation::take_up(state, &mut order, name_of_agent)?;
    let salt = earlier.as_ref().map_or("call", |earlier| earlier.claim.header().run_id.as_str());
    let Conversation { instructions, earlier: history, task, later } =
        Conversation::of(order.items, salt)?;

    let mut standing = earlier.as_ref().map(|earlier| earlier.standing.clone()).unwrap_or_default();
    let sent_again: HashSet<_> = instructions.iter().collect();
    standing.retain(|message| !sent_again.contains(message));
    standing.extend(instructions);
    let mut options = order.options;
    options.instructions = options
        .instructions
        .into_iter()
        .chain(standing.clone())
        .reduce(|all, more| format!("{all}\n\n{more}"));
    (options.earlier, options.later) = (history, later);
    let holds_text = options.output_schema.is_some() || project.runtime().answers_in_json();
    let store = state.store.as_ref().filter(|_| order.echo.store);
    options.context = json!(Context { echo: order.echo, items, holds_text, standing });
    let mut request = match (task, &earlier) {
        (Some((text, files)), _) => files
            .into_iter()
            .fold(RunRequest::new(input_for(&project, text)?), RunRequest::with_attachment),
        (None, Some(earlier)) if earlier.claim.status() != Status::Completed => {
            if earlier.claim.header().agent != name_of_agent {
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
    let mut recorder = store.map(|store| {
        let extra = state.extra.iter().cloned().chain([(MARK.into(), state.mark())]);
        extra.fold(project.recorder(store), |recorder, (name, value)| {
            recorder.with_extra(name, value)
        })
    });
    let mut off_record = None;
    if let Some(Earlier { checkpoint, claim, .. }) = earlier {
        request = request.after(checkpoint);
        match recorder.take() {
            Some(own) => recorder = Some(own.after(claim)),
            None => off_record = Some(claim),
        }
    }
    Ok(Prepared { project, request: request.with_options(options), recorder, off_record })
}

fn input_for(project: &Project, text: String) -> Result<Value, ApiError> {
    match (project.runtime().takes_text(), serde_json::from_str(&text)) {
        (false, Ok(fields)) => Ok(Value::Object(fields)),
        _ => Ok(json!({ "input": text })),
    }
}
