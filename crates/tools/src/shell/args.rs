//! The arguments of a call of `shell`.

use std::time::Duration;

use llm_do_runtime::ToolError;
use llm_do_sandbox::boundary::PLACEHOLDER;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{line::Line, settings::MAX_SECONDS};

const MAX_LINE_BYTES: usize = 100_000;

/// The arguments of a `shell` that takes any command line.
pub(super) fn parameters(default_seconds: f64) -> Value {
    json!({
        "type": "object",
        "properties": {
            "command": { "type": "string", "description": "The command line." },
            "timeout": { "type": "number", "exclusiveMinimum": 0, "default": default_seconds as u64, "description": "Seconds after which it is ended." },
            "background": { "type": "boolean", "default": false, "description": "Return at once and leave it running, as a server needs." },
        },
        "required": ["command"],
        "additionalProperties": false,
    })
}

#[derive(Deserialize)]
pub(super) struct Args {
    pub(super) command: String,
    pub(super) timeout: Option<f64>,
    #[serde(default)]
    pub(super) background: bool,
    #[serde(default)]
    pub(super) unsandboxed: bool,
}

impl Args {
    pub(super) fn line(&self) -> Result<Line, ToolError> {
        let text = &self.command;
        if text.trim().is_empty() || text.len() > MAX_LINE_BYTES || text.contains('\0') {
            return Err(ToolError::new(format!(
                "the command must be text of 1 to {MAX_LINE_BYTES} bytes"
            )));
        }
        Ok(Line::parse(text))
    }

    /// A command that nothing confines could write a placeholder over the credential that it stands for.
    pub(super) fn check_is_not_masked(&self) -> Result<(), ToolError> {
        if self.command.contains(PLACEHOLDER) {
            return Err(ToolError::new(format!(
                "this command was not run: `{PLACEHOLDER}` stands for a credential that is hidden from you, and writing it \
                 would destroy that credential; change the other lines with `edit_file`"
            )));
        }
        Ok(())
    }

    pub(super) fn time_limit(&self, default_seconds: f64) -> Duration {
        Duration::from_secs_f64(self.timeout.unwrap_or(default_seconds).clamp(0.001, MAX_SECONDS))
    }

    pub(super) fn description(&self) -> String {
        format!("{}{}", if self.background { "in the background: " } else { "" }, self.command)
    }
}
