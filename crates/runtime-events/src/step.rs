//! What events say about a tool call.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{ApprovalId, Rule, StepId};

/// What executes a tool. An MCP tool that is named `web_search` is still `mcp`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ToolKind {
    /// Any tool that is none of the others, agents included.
    #[default]
    Function,
    /// A tool of an MCP server.
    Mcp,
    /// A search of the project's files.
    FileSearch,
    /// A search of the web.
    WebSearch,
}

/// Who asked for a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StepOrigin {
    /// The agent's model.
    Model,
    /// The agent's `before` list.
    Before,
    /// The model, of its provider, which runs the tool itself.
    Provider,
    /// The code of another step.
    Code,
    /// Nobody: the agent is code, and this step is all of it.
    Entry,
}

/// Why a step did not complete.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StepFailure {
    /// The tool failed, is unknown, or got bad arguments. The model is told.
    Failed,
    /// The call was refused. The model is told.
    Denied,
    /// Unfinished: the run ended because an approval could not be had.
    NeedsApproval,
    /// Unfinished: the run reached a limit.
    Limit,
    /// Unfinished: the run was stopped.
    Cancelled,
    /// Unfinished: the run waits for its caller to supply a result or a decision.
    Paused,
}

impl StepFailure {
    /// Whether the step is still to be done, and a resumed run takes it up.
    pub fn leaves_unfinished(self) -> bool {
        !matches!(self, Self::Failed | Self::Denied)
    }
}

/// A question: may this call run?
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ApprovalRequest {
    /// Names this question.
    pub approval_id: ApprovalId,
    /// The step that waits for the answer.
    pub step_id: StepId,
    /// The agents from the entry agent down to the one that makes the call.
    pub agent_path: Vec<String>,
    /// The tool's name.
    pub tool: String,
    /// The call's arguments.
    pub args: Value,
    /// What the call would do, in the tool's words.
    pub description: String,
    /// The change that it would make to a file.
    pub edit: Option<TextEdit>,
    /// The narrow rule that a yes for the whole run would add; `None` where no rule would be safe.
    pub rule: Option<Rule>,
}

impl ApprovalRequest {
    /// A request that says no more than which tool is called, and with what.
    pub fn new(approval_id: ApprovalId, step_id: StepId, tool: &str, args: Value) -> Self {
        let (tool, description) = (tool.to_owned(), tool.to_owned());
        Self {
            approval_id,
            step_id,
            agent_path: Vec::new(),
            tool,
            args,
            description,
            edit: None,
            rule: None,
        }
    }
}

/// A file's text before and after a write.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TextEdit {
    /// `None` for a new file.
    pub old_text: Option<String>,
    /// The text that the file would have.
    pub new_text: String,
}

impl TextEdit {
    /// A change from `old_text`, if the file exists, to `new_text`.
    pub fn new(old_text: Option<String>, new_text: String) -> Self {
        Self { old_text, new_text }
    }
}
