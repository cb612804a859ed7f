//! What events say about a model request, beyond the messages that earlier events hold already.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{AssistantTurn, CallerTool, ModelSettings, ToolChoice, Usage};

/// What a request was made of, apart from its messages and its agent's instructions and settings.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Sent {
    /// Two requests have the same digest if they ask the same model the same, apart from ids.
    pub digest: String,
    /// The JSON of its [`Definitions`], unless they are those of this agent's previous request in
    /// the run. It is text, so that a log can store it once for all runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub definitions: Option<Arc<str>>,
    /// How many tokens of the window were kept free for the reply.
    #[serde(rename = "room", skip_serializing_if = "Option::is_none")]
    pub output_room: Option<u64>,
    /// For a compaction: the one message that was sent in place of the history.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary_prompt: Option<String>,
}

/// The parts of a request that seldom change from one to the next.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Definitions {
    /// The tools on offer.
    pub tools: Vec<CallerTool>,
    /// Whether the model could, or had to, call one.
    pub tool_choice: ToolChoice,
    /// The JSON Schema of the answer.
    pub output_schema: Option<Value>,
    /// The window that the agent sets.
    pub context_window: Option<u64>,
    /// The system prompt, if the agent's events do not give it.
    pub instructions: Option<Arc<str>>,
    /// The settings, if they are not the agent's.
    pub settings: Option<ModelSettings>,
}

/// How a reply came about.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ReplyDetails {
    /// What its provider needs to encode the request again as it was sent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wire: Option<Value>,
    /// Its usage covers several passes over the conversation.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_cumulative: bool,
    /// Set if no model was asked, and the reply is that of an earlier task.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reused: Option<Saving>,
    /// The reply itself, if it is a compaction's summary.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary: Option<Arc<AssistantTurn>>,
}

/// What a reused reply took when a model wrote it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Saving {
    /// Its tokens and cost.
    pub usage: Usage,
    /// Its time.
    pub duration_ms: u64,
}

impl std::ops::AddAssign for Saving {
    fn add_assign(&mut self, other: Self) {
        self.usage += other.usage;
        self.duration_ms = self.duration_ms.saturating_add(other.duration_ms);
    }
}
