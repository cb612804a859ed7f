//! The hook that tells a person that a task waits for them.

use futures_util::future::join_all;
use llm_do_runtime::{
    ToolError,
    events::{ApprovalRequest, RunId},
};
use serde_json::{Value, json};

use super::{
    matcher::HookMatcher,
    program::{Exit, HookOwner, HookProgram},
};
use crate::claude_names;

/// Claude Code's `notification_type` for a call that needs approval.
const PERMISSION_PROMPT: &str = "permission_prompt";
/// Its type for a question from an MCP server.
const ELICITATION_DIALOG: &str = "elicitation_dialog";

/// Says that a task has begun to wait for a person.
#[derive(Clone, Debug)]
pub struct Notice {
    /// The run that waits.
    pub run_id: RunId,
    /// What it asks.
    pub request: ApprovalRequest,
    /// The command line that answers it.
    pub command: String,
    /// The run is a row of a batch, and this notice stands for all the rows that wait.
    pub is_batch: bool,
}

/// Why a `Notification` hook may not have told anyone.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum NotifyError {
    /// It did not start, or it ran out of time.
    #[error("the Notification hook `{command}` failed: {cause}")]
    Unfinished {
        /// The hook's command.
        command: String,
        /// What went wrong.
        cause: ToolError,
    },
    /// It exited with a code other than 0.
    #[error("the Notification hook `{command}` exited with code {code}{}", after_colon(stderr))]
    Exited {
        /// The hook's command.
        command: String,
        /// Its exit code.
        code: i32,
        /// The last line of its stderr.
        stderr: String,
    },
}

fn after_colon(text: &str) -> String {
    if text.is_empty() { String::new() } else { format!(": {text}") }
}

impl Notice {
    fn kind(&self) -> &'static str {
        if self.request.form.is_some() { ELICITATION_DIALOG } else { PERMISSION_PROMPT }
    }

    fn agent(&self) -> &str {
        self.request.agent_path.last().map_or("", String::as_str)
    }

    fn title(&self) -> &'static str {
        if self.request.form.is_some() { "Answer needed" } else { "Permission needed" }
    }

    /// Many hooks show only this, so it has the command too. It leaves out the arguments, which a
    /// model wrote.
    fn message(&self) -> String {
        let who = if self.is_batch { "A batch of llm-do" } else { "llm-do" };
        let need =
            if self.request.form.is_some() { "an answer for" } else { "your permission to use" };
        format!("{who} needs {need} {}. Answer with: {}", self.request.tool, self.command)
    }
}

/// A command that is told of a [`Notice`]. Its output decides nothing.
pub struct NotificationHook {
    /// It is tested against the notice's type.
    pub matcher: HookMatcher,
    /// What runs.
    pub program: HookProgram,
}

impl NotificationHook {
    /// The event's name in a block of hooks.
    pub const EVENT: &str = "Notification";
    /// Every `notification_type` that llm-do sends.
    pub const TYPES: [&str; 2] = [PERMISSION_PROMPT, ELICITATION_DIALOG];

    /// Runs those of `hooks` that are for `notice`. They run at once, so that a slow one holds back no other.
    ///
    /// # Errors
    ///
    /// The first hook's that failed. The others have run all the same.
    pub async fn run_all(hooks: &[Self], notice: &Notice) -> Result<(), NotifyError> {
        let due: Vec<_> =
            hooks.iter().filter(|hook| hook.matches(notice)).map(|hook| hook.run(notice)).collect();
        join_all(due).await.into_iter().collect()
    }

    fn matches(&self, notice: &Notice) -> bool {
        let is_for_agent = match &self.program.owner {
            HookOwner::Agent(name) => name == notice.agent(),
            HookOwner::Project | HookOwner::User(_) => true,
        };
        is_for_agent && self.matcher.fits(notice.kind())
    }

    async fn run(&self, notice: &Notice) -> Result<(), NotifyError> {
        let command = self.program.command.command.clone();
        match self.program.execute(&self.input(notice)).await {
            Ok(Exit { code: 0, .. }) => Ok(()),
            Ok(Exit { code, stderr, .. }) => {
                let stderr = stderr.trim().lines().last().unwrap_or_default().to_owned();
                Err(NotifyError::Exited { command, code, stderr })
            }
            Err(cause) => Err(NotifyError::Unfinished { command, cause }),
        }
    }

    fn input(&self, notice: &Notice) -> Value {
        let request = &notice.request;
        json!({
            "hook_event_name": Self::EVENT,
            "session_id": notice.run_id,
            "run_id": notice.run_id,
            "cwd": self.program.environment.folder().to_string_lossy(),
            "agent_type": notice.agent(),
            "depth": request.agent_path.len().saturating_sub(1),
            "notification_type": notice.kind(),
            "title": notice.title(),
            "message": notice.message(),
            "tool_name": claude_names::theirs(&request.tool, None).next().unwrap_or(&request.tool),
            "llm_do_tool_name": request.tool,
            "tool_input": request.args,
            "answer_command": notice.command,
            "is_batch": notice.is_batch,
        })
    }
}
