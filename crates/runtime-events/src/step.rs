//! What events say about a tool call.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{ApprovalId, Rule, RunError, StepId};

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

/// The tool of the step in which code asks a person. Its one argument is `reason`. Displays show that as
/// a plain question, so this is a name that no other tool can have. Rules know it as `approve`.
pub const APPROVE_TOOL: &str = "approve()";

/// The tool of a step that runs a function of its code. Its one argument is `name`.
pub const STEP_TOOL: &str = "step";

/// What made a step's call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StepOrigin {
    /// The agent's model.
    Model,
    /// The agent's `before` list.
    Before,
    /// The model, using a tool that its provider executes.
    Provider,
    /// The code of another step.
    Code,
    /// The agent is code, and this step is its whole call.
    Entry,
}

/// A workflow's own words for one of its steps. They are no part of the call, so a resume or a rerun
/// knows the call under any heading.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StepHeading {
    /// The group of steps that it belongs to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub phase: Option<String>,
    /// Its name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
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
    /// Whether the step waits for an answer or a result.
    pub fn is_waiting(self) -> bool {
        matches!(self, Self::NeedsApproval | Self::Paused)
    }

    /// Whether the step is unfinished, so that a resumed run goes on with it.
    pub fn leaves_unfinished(self) -> bool {
        !matches!(self, Self::Failed | Self::Denied)
    }
}

/// A request to approve one call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ApprovalRequest {
    /// The request's id.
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
    /// The narrow allow rule that an approval for the whole run would add, or `None` if no rule
    /// would be safe.
    pub rule: Option<Rule>,
    /// A running tool's question to the user. Only an approver that takes forms gets such a
    /// request.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub form: Option<Form>,
    /// Why a hook wants a person to be asked, if one does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hook_reason: Option<String>,
    /// Where `rule` is `None`: the allow rule that a user could write for this very call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub own_rule: Option<Rule>,
    /// An equal call was denied earlier in the task. Only a person's answer lets this one run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub was_denied: bool,
    /// Why a rerun or a resume wants a person to be asked, if it does. Only their answer lets this call run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rerun_reason: Option<String>,
}

/// What hooks have made of a call that nobody could be asked about. It is the value of a note, since
/// there is no request, and a resumed run does not run those hooks again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UnaskedCall {
    /// The step.
    pub step_id: StepId,
    /// The arguments that it would run with.
    pub args: Value,
    /// Why a hook wants a person to be asked, if one does.
    pub hook_reason: Option<String>,
    /// Why a rerun wants that, if it does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rerun_reason: Option<String>,
}

impl UnaskedCall {
    /// The key of the note.
    pub const NOTE: &str = "llm-do:unasked";
}

/// A running tool's question to the user.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Form {
    /// The question.
    pub message: String,
    /// The JSON Schema of the answer: an object whose fields are texts, numbers, booleans or choices.
    pub schema: Value,
}

impl Form {
    /// A question whose answer has this schema.
    pub fn new(message: impl Into<String>, schema: Value) -> Self {
        Self { message: message.into(), schema }
    }
}

impl ApprovalRequest {
    /// A request with only the tool's name and arguments.
    pub fn new(approval_id: ApprovalId, step_id: StepId, tool: &str, args: Value) -> Self {
        Self {
            approval_id,
            step_id,
            agent_path: Vec::new(),
            tool: tool.to_owned(),
            args,
            description: tool.to_owned(),
            edit: None,
            rule: None,
            form: None,
            hook_reason: None,
            own_rule: None,
            was_denied: false,
            rerun_reason: None,
        }
    }

    /// The error of a run that ends because nobody has answered this.
    #[doc(hidden)]
    pub fn unanswered(&self) -> RunError {
        let rule = self.rule.clone().or_else(|| self.own_rule.clone());
        RunError::NeedsApproval {
            tool: self.tool.clone(),
            rule: Box::new(rule.unwrap_or_else(|| Rule::new(&self.tool, None))),
            hook_reason: self.hook_reason.clone(),
            rerun_reason: self.rerun_reason.clone(),
            is_rejected: false,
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

/// A command that keeps running after its step has ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct BackgroundCommand {
    /// Counts from 1 across a run, or across a chat.
    pub job: u64,
    /// The command line.
    pub command: String,
    /// When it started, in Unix milliseconds.
    pub started_at_ms: u64,
    /// The newest line of its output.
    pub last_line: String,
    /// Null while it is running.
    pub exit_code: Option<i32>,
}

impl BackgroundCommand {
    /// A command that has just started.
    pub fn new(job: u64, command: String, started_at_ms: u64) -> Self {
        Self { job, command, started_at_ms, last_line: String::new(), exit_code: None }
    }
}
