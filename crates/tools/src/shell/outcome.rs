//! Runs a command line to its end, and says how that went.

use std::time::Duration;

use llm_do_runtime::{ToolContext, ToolError, ToolOutput, events::COMMAND_NOTE};
use llm_do_sandbox::{
    boundary::Credentials,
    process::{Finished, Job},
};
use serde_json::json;
use tokio::process::Command;

use super::settings::{KEPT_BYTES, LEFT_RUNNING};
use crate::command::KILLED;

/// What git exits with when its arguments are wrong, which is far more common than a hang-up.
const GIT_USAGE: i32 = 129;

pub(super) struct Ended {
    pub(super) stdout: String,
    pub(super) stderr: String,
    /// `None` if it ran out of time.
    pub(super) exit_code: Option<i32>,
    is_truncated: bool,
}

pub(super) async fn run_to_its_end(
    command: Command,
    time_limit: Duration,
    hidden: &Credentials,
    context: &ToolContext,
) -> Result<Ended, ToolError> {
    let job = Job { command, stdin: None, time_limit, kept_bytes: KEPT_BYTES, shows_stdout: true };
    let Finished { stdout, stderr, exit_code, left_processes } =
        job.run_hiding(Some(context), hidden).await?;
    let ((stdout, cut_out), (stderr, cut_err)) = (stdout.into_text(), stderr.into_text());
    let mut ended = Ended { stdout, stderr, exit_code, is_truncated: cut_out || cut_err };
    hidden.hide_in(&mut ended.stdout);
    hidden.hide_in(&mut ended.stderr);
    if exit_code.is_none() {
        let seconds = time_limit.as_secs_f64();
        ended
            .stderr
            .insert_str(0, &format!("The command timed out after {seconds} s, and was ended.\n"));
    } else if left_processes {
        ended.note(LEFT_RUNNING);
    }
    Ok(ended)
}

impl Ended {
    /// Adds a line of our own to the command's. It is marked, so that neither the model nor a display
    /// takes it for the end of the command's output.
    pub(super) fn note(&mut self, line: &str) {
        let gap = if self.stderr.is_empty() || self.stderr.ends_with('\n') { "" } else { "\n" };
        self.stderr.extend([gap, COMMAND_NOTE, line, "\n"]);
    }

    /// Test output is mostly line breaks and quotes, which JSON would escape.
    pub(super) fn to_prose(&self) -> String {
        let status = self.exit_code.map(|code| format!("[exit code {code}]")).unwrap_or_default();
        let parts = [self.stdout.trim_end(), self.stderr.trim_end(), &status];
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n")
    }

    pub(super) fn into_output(self) -> ToolOutput {
        let Self { stdout, stderr, exit_code, is_truncated } = self;
        let result = json!({ "stdout": stdout, "stderr": stderr, "exit_code": exit_code.unwrap_or(-1), "truncated": is_truncated });
        let is_cut_off = exit_code.is_none_or(|code| KILLED.contains(&code) && code != GIT_USAGE);
        ToolOutput::new(result).failed_if(exit_code.is_none()).cut_off_if(is_cut_off)
    }
}
