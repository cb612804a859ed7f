use std::collections::BTreeMap;

use llm_do_project::events;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// One run of an agent.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub(crate) struct Response {
    pub(crate) id: String,
    #[schemars(extend("const" = "response"))]
    pub(crate) object: &'static str,
    /// Unix seconds.
    pub(crate) created_at: u64,
    pub(crate) completed_at: Option<u64>,
    pub(crate) status: ResponseStatus,
    /// The agent.
    pub(crate) model: String,
    pub(crate) output: Vec<OutputItem>,
    pub(crate) error: Option<ResponseError>,
    pub(crate) incomplete_details: Option<IncompleteDetails>,
    /// The sum over all agents.
    pub(crate) usage: Option<Usage>,
    #[serde(flatten)]
    pub(crate) echo: Echo,
}

/// The request's parameters, as a response repeats them.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Echo {
    pub(crate) instructions: Option<String>,
    pub(crate) tools: Vec<Value>,
    pub(crate) tool_choice: Value,
    pub(crate) parallel_tool_calls: bool,
    pub(crate) text: Value,
    pub(crate) reasoning: Value,
    pub(crate) temperature: Option<f64>,
    pub(crate) top_p: Option<f64>,
    pub(crate) max_output_tokens: Option<u64>,
    pub(crate) previous_response_id: Option<String>,
    pub(crate) store: bool,
    pub(crate) background: bool,
    pub(crate) metadata: BTreeMap<String, String>,
    pub(crate) presence_penalty: f64,
    pub(crate) frequency_penalty: f64,
    pub(crate) top_logprobs: u32,
    pub(crate) max_tool_calls: Option<u64>,
    pub(crate) truncation: Truncation,
    pub(crate) service_tier: ServiceTier,
    pub(crate) safety_identifier: Option<String>,
    pub(crate) prompt_cache_key: Option<String>,
}

/// It has no effect: a history that does not fit is compacted, and never cut.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Truncation {
    Auto,
    #[default]
    Disabled,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ServiceTier {
    #[default]
    Default,
}

impl Echo {
    /// Fills in every field that Open Responses requires. Where OpenAI differs, `is_strict`
    /// decides.
    pub(crate) fn completed(mut self, is_strict: bool) -> Self {
        (self.temperature, self.top_p) = (self.temperature.or(Some(1.0)), self.top_p.or(Some(1.0)));
        if let Some(format) =
            self.text["format"].as_object_mut().filter(|format| format["type"] == "json_schema")
        {
            format.entry("description").or_insert(Value::Null);
            format.insert("strict".into(), (format.get("strict") == Some(&true.into())).into());
            format.extend(is_strict.then(|| ("schema".into(), Value::Null)));
        }
        match self.reasoning["effort"].as_str().filter(|_| is_strict) {
            Some("minimal") => self.reasoning["effort"] = "low".into(),
            Some("max") => self.reasoning["effort"] = "xhigh".into(),
            _ => {}
        }
        self
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ResponseStatus {
    Queued,
    InProgress,
    Completed,
    Failed,
    Incomplete,
    Cancelled,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub(crate) struct ResponseError {
    pub(crate) r#type: &'static str,
    pub(crate) code: &'static str,
    pub(crate) message: String,
    pub(crate) param: Option<String>,
}

impl ResponseError {
    pub(crate) fn new(code: &'static str, message: String) -> Self {
        let r#type = if code == "server_error" { code } else { "invalid_request_error" };
        Self { r#type, code, message, param: None }
    }
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub(crate) struct IncompleteDetails {
    /// `max_output_tokens` or `max_messages`. Where OpenAI has no word for the cause it is null, or with
    /// `--strict-open-responses` it is `limit`, `cancelled` or `interrupted`.
    pub(crate) reason: Option<&'static str>,
    pub(crate) message: String,
}

#[derive(Clone, Copy, Debug, Default, Serialize, JsonSchema)]
pub(crate) struct Usage {
    pub(crate) input_tokens: u64,
    pub(crate) input_tokens_details: InputTokensDetails,
    pub(crate) output_tokens: u64,
    output_tokens_details: OutputTokensDetails,
    pub(crate) total_tokens: u64,
    /// In US dollars; null if unknown.
    cost_usd: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, JsonSchema)]
pub(crate) struct InputTokensDetails {
    pub(crate) cached_tokens: u64,
    /// Not counted apart: always 0.
    cache_write_tokens: u64,
}

#[derive(Clone, Copy, Debug, Default, Serialize, JsonSchema)]
struct OutputTokensDetails {
    /// Not counted apart: always 0.
    reasoning_tokens: u64,
}

impl From<&events::Usage> for Usage {
    fn from(usage: &events::Usage) -> Self {
        Self {
            input_tokens: usage.input_tokens,
            input_tokens_details: InputTokensDetails {
                cached_tokens: usage.cached_tokens,
                cache_write_tokens: 0,
            },
            output_tokens: usage.output_tokens,
            output_tokens_details: OutputTokensDetails::default(),
            total_tokens: usage.total_tokens(),
            cost_usd: usage.cost_usd,
        }
    }
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub(crate) struct OutputItem {
    pub(crate) id: String,
    pub(crate) status: ItemStatus,
    #[serde(flatten)]
    pub(crate) body: ItemBody,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ItemStatus {
    InProgress,
    Completed,
    Incomplete,
    Failed,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum ItemBody {
    /// What the entry agent says. A message that a retry has replaced is `incomplete` and empty.
    Message {
        role: &'static str,
        content: Vec<Part>,
        /// Once it is done: `final_answer`, or `commentary` ahead of tool calls.
        #[serde(skip_serializing_if = "Option::is_none")]
        phase: Option<&'static str>,
    },
    /// The entry agent's reasoning: in `summary` if the request has `reasoning.summary`, else in `content`.
    Reasoning { summary: Vec<Part>, content: Vec<Part> },
    /// A call of a tool that the client declared.
    FunctionCall { call_id: String, name: String, arguments: String },
    /// A call of an MCP server's tool, by any agent.
    McpCall {
        server_label: String,
        name: String,
        arguments: String,
        output: Option<String>,
        error: Option<Value>,
    },
    /// A call of any tool that waits for the client's approval.
    McpApprovalRequest { server_label: String, name: String, arguments: String },
    /// A search of the project's files, by any agent.
    FileSearchCall { queries: Vec<String>, results: Option<Vec<Value>> },
    /// A search of the web, by any agent or its provider.
    WebSearchCall { action: Value },
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Part {
    OutputText { text: String, annotations: [Value; 0], logprobs: [Value; 0] },
    Refusal { refusal: String },
    ReasoningText { text: String },
    SummaryText { text: String },
}
