use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Rule;

/// The settings that hold for a whole run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct RunSettings {
    /// What happens to a call that needs approval.
    pub approval_mode: ApprovalMode,
    /// An approval that cannot be had goes back to the model as an error, rather than ending the run.
    pub return_permission_errors: bool,
    /// Calls that these match are refused, whatever else holds.
    pub deny: Vec<Rule>,
    /// Calls that these match need no approval.
    pub allow: Vec<Rule>,
    /// Where the run is stopped.
    pub limits: Limits,
}

/// What happens to a call that needs approval.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ApprovalMode {
    /// Ask.
    #[default]
    Prompt,
    /// Run it without asking.
    ApproveAll,
    /// Refuse it without asking.
    RejectAll,
}

/// The bounds of a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Limits {
    /// Model turns in one agent call.
    pub max_turns: u32,
    /// Further attempts at one model request, after a failure that may pass.
    pub max_retries: u32,
    /// Agents inside one another, the entry agent being the first. A call past it is an error result.
    pub max_depth: u32,
    /// How often an agent may repeat a call and get the same result, with nothing new in between; 0 is off.
    pub max_repeats: u32,
    /// Tokens read and written by all agents.
    pub max_tokens: Option<u64>,
    /// The price of all requests, in US dollars.
    pub max_cost_usd: Option<f64>,
    /// The run's whole time, waits for approval included.
    pub timeout_ms: Option<u64>,
    /// Model requests under way at once.
    pub max_concurrency: u32,
    /// Called agents that are at work at once, at any depth. Each takes memory, even while it waits.
    pub max_agents: u32,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_turns: 100,
            max_retries: 4,
            max_depth: 5,
            max_repeats: 5,
            max_tokens: None,
            max_cost_usd: None,
            timeout_ms: None,
            max_concurrency: 32,
            max_agents: 10_000,
        }
    }
}

/// How an agent asks its model to write. What is `None` is left to the model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ModelSettings {
    /// The sampling temperature; 0 always takes the likeliest token.
    pub temperature: Option<f64>,
    /// The most tokens in one reply.
    pub max_output_tokens: Option<u64>,
    /// How long a reasoning model thinks.
    pub reasoning_effort: Option<ReasoningEffort>,
    /// Tools that the provider runs itself.
    pub server_side_tools: Vec<ServerTool>,
}

/// A tool that the provider runs itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ServerTool {
    /// Which.
    pub tool_type: ServerToolType,
    /// The most calls in one reply.
    pub max_uses: Option<u32>,
    /// The only domains that it may reach.
    #[serde(default)]
    pub allowed_domains: Vec<String>,
    /// Domains that it may not reach.
    #[serde(default)]
    pub blocked_domains: Vec<String>,
}

/// What a [`ServerTool`] does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "the names say it")]
#[non_exhaustive]
pub enum ServerToolType {
    WebSearch,
    WebFetch,
    CodeExecution,
    ImageGeneration,
}

impl ServerToolType {
    /// Its name in an agent's file, and that of its steps.
    pub fn name(self) -> &'static str {
        match self {
            Self::WebSearch => "web_search",
            Self::WebFetch => "web_fetch",
            Self::CodeExecution => "code_execution",
            Self::ImageGeneration => "image_generation",
        }
    }
}

/// How long a reasoning model thinks before it answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
#[expect(missing_docs, reason = "a scale, named as providers name it")]
pub enum ReasoningEffort {
    None,
    Minimal,
    Low,
    Medium,
    High,
    XHigh,
    Max,
}
