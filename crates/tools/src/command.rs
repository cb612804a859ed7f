//! A program, in any language, as a tool.

use std::{
    ffi::OsString,
    ops::RangeInclusive,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use llm_do_runtime::{
    Tool, ToolContext, ToolError, ToolOutput, ToolSpec, async_trait, environment::Environment,
};
use serde_json::Value;
use tokio::process::Command;

use llm_do_sandbox::process::{Finished, Job};

use crate::results;

const KEPT_BYTES: usize = 32 << 20;
/// The exit codes of a program that a signal has ended, and of a shell that was waiting for one.
pub(crate) const KILLED: RangeInclusive<i32> = 129..=159;

/// Runs a program with the call's arguments as JSON on its stdin. Its stdout is the result, and its
/// stderr is progress. It is the project's own code, so it keeps the caller's folder and environment.
pub struct CommandTool {
    spec: Arc<ToolSpec>,
    words: Vec<OsString>,
    root: PathBuf,
    time_limit: Duration,
    environment: Environment,
}

impl CommandTool {
    /// A tool that runs the command `words`. A word that is the path of a file under `root` is made
    /// absolute, unless it is the program's bare name.
    pub fn new(spec: ToolSpec, words: &[String], root: &Path, time_limit: Duration) -> Self {
        let words = words.iter().enumerate().map(|(position, word)| {
            let is_path = (position > 0 || word.contains('/')) && root.join(word).is_file();
            if is_path { root.join(word).into() } else { word.into() }
        });
        Self {
            spec: Arc::new(spec.returning(results::text())),
            words: words.collect(),
            root: root.to_owned(),
            time_limit,
            environment: Environment::default(),
        }
    }

    /// Runs it in this folder and with these variables, in place of the process's.
    #[must_use]
    pub fn with_environment(self, environment: Environment) -> Self {
        Self { environment, ..self }
    }
}

#[async_trait]
impl Tool for CommandTool {
    fn spec(&self) -> &Arc<ToolSpec> {
        &self.spec
    }

    async fn call(&self, args: Value, context: ToolContext) -> Result<ToolOutput, ToolError> {
        let (program, arguments) =
            self.words.split_first().ok_or_else(|| ToolError::new("the command is empty"))?;
        let mut command = Command::from(self.environment.command(program));
        command.args(arguments).env("LLM_DO_PROJECT_DIR", &self.root);
        let stdin = Some(format!("{args}\n").into());
        let job = Job {
            command,
            stdin,
            time_limit: self.time_limit,
            kept_bytes: KEPT_BYTES,
            shows_stdout: false,
        };
        let Finished { stdout, stderr, exit_code, .. } = job.run(&context).await?;
        let ((stdout, is_cut), (stderr, _)) = (stdout.into_text(), stderr.into_text());
        let fault = match exit_code {
            // Code would not notice the gap.
            Some(0) if is_cut && !context.is_for_a_model() => {
                return Err(ToolError::new(format!(
                    "the command has succeeded, but its output is over {} MiB",
                    KEPT_BYTES >> 20
                )));
            }
            Some(0) => return Ok(ToolOutput::new(stdout.trim_end_matches(['\r', '\n']))),
            Some(code) if KILLED.contains(&code) => {
                format!("the command was killed by signal {}", code - 128)
            }
            Some(code) => format!("the command exited with code {code}"),
            None => format!(
                "the command timed out after {} s (its `timeout_s`)",
                self.time_limit.as_secs_f64()
            ),
        };
        let parts = [&fault, stderr.trim(), stdout.trim()];
        let message =
            parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n");
        if exit_code.is_none_or(|code| KILLED.contains(&code)) {
            Err(ToolError::unknown_outcome(message))
        } else {
            Err(ToolError::new(message))
        }
    }
}
