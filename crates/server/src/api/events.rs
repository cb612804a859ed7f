use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::{OutputItem, Part, Response, ResponseError};

/// The `data` of one server-sent event, whose `event` is its `type`.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub(crate) struct StreamEvent {
    #[serde(flatten)]
    pub(crate) event: Event,
    /// 0, 1, 2, … with no gap.
    pub(crate) sequence_number: u64,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub(crate) struct Place {
    pub(crate) item_id: Arc<str>,
    pub(crate) output_index: usize,
}

/// A moment in a call that the server runs.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub(crate) struct Lifecycle {
    #[serde(flatten)]
    pub(crate) at: Place,
    /// The tool, as its item names it.
    pub(crate) name: String,
    /// The agent that calls it.
    pub(crate) agent: String,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(tag = "type")]
pub(crate) enum Event {
    #[serde(rename = "response.created")]
    Created { response: Box<Response> },
    #[serde(rename = "response.queued")]
    Queued { response: Box<Response> },
    #[serde(rename = "response.in_progress")]
    InProgress { response: Box<Response> },
    #[serde(rename = "response.completed")]
    Completed { response: Box<Response> },
    #[serde(rename = "response.failed")]
    Failed { response: Box<Response> },
    #[serde(rename = "response.incomplete")]
    Incomplete { response: Box<Response> },
    #[serde(rename = "response.output_item.added")]
    OutputItemAdded { output_index: usize, item: OutputItem },
    #[serde(rename = "response.output_item.done")]
    OutputItemDone { output_index: usize, item: OutputItem },
    #[serde(rename = "response.content_part.added")]
    ContentPartAdded {
        #[serde(flatten)]
        at: Place,
        content_index: usize,
        part: Part,
    },
    #[serde(rename = "response.content_part.done")]
    ContentPartDone {
        #[serde(flatten)]
        at: Place,
        content_index: usize,
        part: Part,
    },
    #[serde(rename = "response.output_text.delta")]
    OutputTextDelta {
        #[serde(flatten)]
        at: Place,
        content_index: usize,
        delta: String,
        logprobs: [Value; 0],
    },
    #[serde(rename = "response.output_text.done")]
    OutputTextDone {
        #[serde(flatten)]
        at: Place,
        content_index: usize,
        text: String,
        logprobs: [Value; 0],
    },
    #[serde(rename = "response.refusal.delta")]
    RefusalDelta {
        #[serde(flatten)]
        at: Place,
        content_index: usize,
        delta: String,
    },
    #[serde(rename = "response.refusal.done")]
    RefusalDone {
        #[serde(flatten)]
        at: Place,
        content_index: usize,
        refusal: String,
    },
    #[serde(rename = "response.reasoning_text.delta")]
    ReasoningTextDelta {
        #[serde(flatten)]
        at: Place,
        content_index: usize,
        delta: String,
    },
    #[serde(rename = "response.reasoning_text.done")]
    ReasoningTextDone {
        #[serde(flatten)]
        at: Place,
        content_index: usize,
        text: String,
    },
    #[serde(rename = "response.reasoning.delta")]
    ReasoningDelta {
        #[serde(flatten)]
        at: Place,
        content_index: usize,
        delta: String,
    },
    #[serde(rename = "response.reasoning.done")]
    ReasoningDone {
        #[serde(flatten)]
        at: Place,
        content_index: usize,
        text: String,
    },
    #[serde(rename = "response.reasoning_summary_part.added")]
    ReasoningSummaryPartAdded {
        #[serde(flatten)]
        at: Place,
        summary_index: usize,
        part: Part,
    },
    #[serde(rename = "response.reasoning_summary_part.done")]
    ReasoningSummaryPartDone {
        #[serde(flatten)]
        at: Place,
        summary_index: usize,
        part: Part,
    },
    #[serde(rename = "response.reasoning_summary_text.delta")]
    ReasoningSummaryTextDelta {
        #[serde(flatten)]
        at: Place,
        summary_index: usize,
        delta: String,
    },
    #[serde(rename = "response.reasoning_summary_text.done")]
    ReasoningSummaryTextDone {
        #[serde(flatten)]
        at: Place,
        summary_index: usize,
        text: String,
    },
    #[serde(rename = "response.function_call_arguments.delta")]
    FunctionCallArgumentsDelta {
        #[serde(flatten)]
        at: Place,
        delta: String,
    },
    #[serde(rename = "response.function_call_arguments.done")]
    FunctionCallArgumentsDone {
        #[serde(flatten)]
        at: Place,
        name: String,
        arguments: String,
    },
    #[serde(rename = "response.mcp_call_arguments.delta")]
    McpCallArgumentsDelta {
        #[serde(flatten)]
        at: Place,
        delta: String,
    },
    #[serde(rename = "response.mcp_call_arguments.done")]
    McpCallArgumentsDone {
        #[serde(flatten)]
        at: Place,
        arguments: String,
    },
    #[serde(rename = "response.mcp_call.in_progress")]
    McpCallInProgress(Lifecycle),
    #[serde(rename = "response.mcp_call.completed")]
    McpCallCompleted(Lifecycle),
    #[serde(rename = "response.mcp_call.failed")]
    McpCallFailed(Lifecycle),
    #[serde(rename = "response.file_search_call.in_progress")]
    FileSearchCallInProgress(Lifecycle),
    #[serde(rename = "response.file_search_call.searching")]
    FileSearchCallSearching(Lifecycle),
    #[serde(rename = "response.file_search_call.completed")]
    FileSearchCallCompleted(Lifecycle),
    #[serde(rename = "response.web_search_call.in_progress")]
    WebSearchCallInProgress(Lifecycle),
    #[serde(rename = "response.web_search_call.searching")]
    WebSearchCallSearching(Lifecycle),
    #[serde(rename = "response.web_search_call.completed")]
    WebSearchCallCompleted(Lifecycle),
    #[serde(rename = "error")]
    Error {
        code: &'static str,
        message: String,
        param: Option<String>,
        /// The same error, in the place where Open Responses has it. Only `--strict-open-responses`
        /// sends it, since OpenAI's SDKs raise an exception on it and never read `response.failed`.
        #[serde(skip_serializing_if = "Option::is_none")]
        error: Option<ResponseError>,
    },
}
