//! Runs a command line to its end, and says how that went.

use std::time::Duration;

use llm_do_runtime::{ToolContext, ToolError, ToolOutput, events::COMMAND_NOTE};
use llm_do_sandbox::{
    boundary::Credentials,
    process::{Finished, Job},
};
use serde_json::{Value, json};
use tokio::process::Command;

use super::settings::{KEPT_BYTES, LEFT_RUNNING, WHOLE_BYTES};
use crate::{command::KILLED, results};

/// What git exits with when its arguments are wrong, which is far more common than a hang-up.
const GIT_USAGE: i32 = 129;

pub(super) struct Ended {
    pub(super) stdout: String,
    pub(super) stderr: String,
    /// `None` if it ran out of time.
    pub(super) exit_code: Option<i32>,
    is_truncated: bool,
    /// Both streams, if they have been cut for a model.
    whole_text: Option<String>,
}

/// The JSON Schema of what code gets from a command. One in the background gives a text instead.
pub(super) fn result_schema() -> Value {
    let fields = [
        ("stdout", "string"),
        ("stderr", "string"),
        ("exit_code", "integer"),
        ("truncated", "boolean"),
    ];
    results::object(&fields)
}

pub(super) async fn run_to_its_end(
    command: Command,
    time_limit: Duration,
    hidden: &Credentials,
    context: &ToolContext,
) -> Result<Ended, ToolError> {
    let job = Job { command, stdin: None, time_limit, kept_bytes: WHOLE_BYTES, shows_stdout: true };
    let Finished { stdout, stderr, exit_code, left_processes } =
        job.run_hiding(Some(context), hidden).await?;
    let shown_bytes = if context.is_for_a_model() { KEPT_BYTES } else { WHOLE_BYTES };
    let [(out, cut_out), (err, cut_err)] =
        [&stdout, &stderr].map(|stream| stream.narrowed(shown_bytes).into_text());
    let is_truncated = cut_out || cut_err;
    let whole_text = (is_truncated && context.is_for_a_model())
        .then(|| [stdout, stderr].map(|stream| stream.into_text().0).join("\n"));
    let mut ended = Ended { stdout: out, stderr: err, exit_code, is_truncated, whole_text };
    for text in [&mut ended.stdout, &mut ended.stderr].into_iter().chain(&mut ended.whole_text) {
        hidden.hide_in(text);
    }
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
        let Self { stdout, stderr, exit_code, is_truncated, whole_text } = self;
        let result = json!({ "stdout": stdout, "stderr": stderr, "exit_code": exit_code.unwrap_or(-1), "truncated": is_truncated });
        let is_cut_off = exit_code.is_none_or(|code| KILLED.contains(&code) && code != GIT_USAGE);
        ToolOutput::new(result)
            .with_whole_text(whole_text)
            .failed_if(exit_code.is_none())
            .cut_off_if(is_cut_off)
    }
}
