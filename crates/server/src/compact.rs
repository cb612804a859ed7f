//! `POST /v1/responses/compact`: a conversation as one item, which a client sends in its place.

use llm_do_host::RunSpec;
use llm_do_project::{
    CancelHandle, Outcome, RuntimeEvent,
    events::{EventKind, Message, RunError, RunOptions},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    api::{Usage, response_id, run_of},
    error::ApiError,
    launch::Client,
    references,
    request::{self, History},
    state::State,
    stored,
    translate::Context,
};

/// Any other parameter has no effect.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct CompactRequest {
    /// The agent whose model writes the summary.
    model: String,
    /// As for a response, but it may end in a message of the assistant's.
    #[serde(default)]
    input: Value,
    /// A conversation that comes ahead of `input`. It can still be continued.
    previous_response_id: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Compacted {
    id: String,
    #[schemars(extend("const" = "response.compaction"))]
    object: &'static str,
    created_at: u64,
    output: [CompactionItem; 1],
    usage: Usage,
}

#[derive(Serialize, JsonSchema)]
struct CompactionItem {
    #[schemars(extend("const" = "compaction"))]
    r#type: &'static str,
    id: String,
    /// The summary and the system messages. They are encoded, and not encrypted.
    encrypted_content: String,
}

pub(crate) async fn compact(
    state: &State,
    request: CompactRequest,
    traceparent: Option<String>,
) -> Result<Compacted, ApiError> {
    let CompactRequest { model, input, previous_response_id } = request;
    state.check_served(&model)?;
    let mut items = request::items(input)?;
    references::resolve(state, &mut items).await?;
    let History { mut instructions, earlier, .. } = History::whole(items, "call")?;
    let (mut spec, mut options) = (RunSpec::default(), RunOptions::default());
    if let Some(id) = previous_response_id {
        let open = async {
            let run = run_of(&id).ok_or_else(|| ApiError::no_response(&id))?;
            stored::first_event(state.stored(&run).await?.0, &run).await
        };
        let first = open.await.map_err(|error| error.about("previous_response_id"))?;
        instructions.splice(..0, Context::of(&first).standing);
        spec.follows = Some(first.run_id);
    } else if !earlier.iter().any(|message| matches!(message, Message::User(_))) {
        return Err(ApiError::invalid("input", "it has no user message"));
    }
    (options.earlier, options.traceparent, options.is_remote) = (earlier, traceparent, true);
    (spec.agent, spec.options, spec.overrides) =
        (Some(model), Some(options), state.overrides.clone());
    spec.compact = true;
    let _client = Client(Some(spec.cancel.insert(CancelHandle::new()).clone()));

    let (ended, end) = tokio::sync::oneshot::channel();
    let (mut ended, metrics) = (Some(ended), state.metrics.clone());
    let read = move |event: &RuntimeEvent| {
        metrics.count_event(event);
        if let EventKind::RunFinished { usage, .. } = &event.kind {
            ended.take().map(|ended| ended.send((Usage::from(usage), event.timestamp_ms / 1000)));
        }
    };
    let (handle, run) = state.host.start_aside(spec, read).await?;
    let summary = match tokio::spawn(run).await.map_err(ApiError::internal)? {
        Outcome::Failed(RunError::InvalidInput(why) | RunError::ContextOverflow(why)) => {
            return Err(ApiError::invalid("input", why));
        }
        outcome => outcome
            .into_result()
            .map_err(|error| ApiError::new(502, "server_error", error.to_string()))?,
    };
    let (usage, created_at) = end.await.map_err(ApiError::internal)?;
    let item = CompactionItem {
        r#type: "compaction",
        id: format!("cmp_{}", handle.id()),
        encrypted_content: request::seal(summary, instructions),
    };
    Ok(Compacted {
        id: response_id(handle.id()),
        object: "response.compaction",
        created_at,
        output: [item],
        usage,
    })
}
