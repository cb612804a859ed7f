use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Limits, Rule};

/// The settings that hold for a whole run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct RunSettings {
    /// What happens to a call that needs approval.
    pub approval_mode: ApprovalMode,
    /// If nobody can approve a call, the model gets an error and the run goes on. Otherwise the run
    /// ends.
    pub return_permission_errors: bool,
    /// Calls that match one of these rules are refused, whatever else allows them.
    pub deny: Vec<Rule>,
    /// Calls that match one of these rules need no approval.
    pub allow: Vec<Rule>,
    /// The run's limits.
    pub limits: Limits,
    /// The values of the variables that agents declare.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub variables: BTreeMap<String, String>,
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

/// An agent's settings for its model. A setting that is `None` is left to the model.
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
    /// Further sampling settings.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sampling: Option<Box<Sampling>>,
}

/// Settings that only some models have. One that a model lacks is not sent to it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Sampling {
    /// Nucleus sampling: only the likeliest tokens, up to this total probability, can be chosen.
    pub top_p: Option<f64>,
    /// Makes a token less likely once it has been written.
    pub presence_penalty: Option<f64>,
    /// Makes a token less likely each time that it is written.
    pub frequency_penalty: Option<f64>,
    /// Stop sequences, at which a reply ends.
    pub stop: Option<Vec<String>>,
    /// Makes sampling repeatable.
    pub seed: Option<i64>,
}

impl ModelSettings {
    /// Its [`sampling`](Self::sampling), or the default.
    pub fn sampling(&self) -> Sampling {
        self.sampling.as_deref().cloned().unwrap_or_default()
    }
}

/// A tool that the provider runs itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ServerTool {
    /// Which tool it is.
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
