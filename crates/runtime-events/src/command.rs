//! Whether a step's command has failed. The step itself has not: the tool did its work, and the model
//! gets an ordinary result. This reads that result, so that it holds for every stored run too.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use crate::{BackgroundCommand, ToolResult};

/// What llm-do's own lines in a command's `stderr` begin with.
pub const COMMAND_NOTE: &str = "[llm-do] ";
/// The exit codes of a job that has been stopped, by SIGTERM or then by SIGKILL.
const STOPPED: [i32; 2] = [128 + 15, 128 + 9];
const MAX_LINE_CHARS: usize = 300;

/// A command that has exited with a code other than 0.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct FailedCommand {
    /// The code.
    pub exit_code: i32,
    /// The last line of its stdout and then that of its stderr, of those that it wrote to. A
    /// background job has one line for both.
    pub last_lines: Vec<String>,
}

impl FailedCommand {
    fn new<'a>(exit_code: i32, lines: impl IntoIterator<Item = &'a str>) -> Option<Self> {
        let last_lines = lines.into_iter().map(|line| format!("{line:.MAX_LINE_CHARS$}"));
        (exit_code != 0).then(|| Self { exit_code, last_lines: last_lines.collect() })
    }

    fn of_streams(result: &Value) -> Option<Self> {
        let exit_code = result["exit_code"].as_i64()?.try_into().ok()?;
        let streams = [result["stdout"].as_str()?, result["stderr"].as_str()?];
        Self::new(exit_code, streams.into_iter().filter_map(last_own_line))
    }

    /// What a hook has put in place of the result is a text, or has some of its streams.
    fn of_replacement(exit_code: i32, result: &Value) -> Option<Self> {
        let texts = [result, &result["stdout"], &result["stderr"]];
        Self::new(exit_code, texts.into_iter().filter_map(Value::as_str).filter_map(last_own_line))
    }

    /// A report on a job is its new output, any warnings in brackets, and a line with its status.
    fn of_job_report(report: &str) -> Option<Self> {
        let mut lines = lines_from_end(report);
        let status = lines.next()?.strip_prefix("[job ")?.strip_suffix(']')?;
        let exit_code = status.split_once(" has ended with exit code ")?.1.parse().ok()?;
        Self::new(exit_code, lines.find(|line| !(line.starts_with('[') && line.ends_with(']'))))
    }
}

/// A progress bar redraws its line after a carriage return, so that ends a line too.
fn lines_from_end(text: &str) -> impl Iterator<Item = &str> {
    text.rsplit(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty())
}

fn last_own_line(text: &str) -> Option<&str> {
    lines_from_end(text).find(|line| !line.starts_with(COMMAND_NOTE))
}

impl ToolResult {
    /// The failure of the command that this is the result of. `None` if there was none, and for a
    /// result that is an error anyway.
    pub fn failed_command(&self) -> Option<FailedCommand> {
        if let Some(exit_code) = self.exit_code {
            return FailedCommand::of_replacement(exit_code, &self.content);
        }
        match (self.tool.as_str(), &self.content) {
            _ if self.is_error => None,
            ("shell" | "shell_output", Value::String(report)) => {
                FailedCommand::of_job_report(report)
            }
            // To end at the signals that this tool sends is what was asked of the job.
            ("shell_stop", Value::String(report)) => FailedCommand::of_job_report(report)
                .filter(|failed| !STOPPED.contains(&failed.exit_code)),
            (_, result) => FailedCommand::of_streams(result),
        }
    }
}

impl BackgroundCommand {
    /// `None` while it runs, and if it has succeeded or has been stopped.
    pub fn failure(&self) -> Option<FailedCommand> {
        let exit_code = self.exit_code.filter(|code| !STOPPED.contains(code))?;
        FailedCommand::new(exit_code, lines_from_end(&self.last_line).next())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::ToolCall;

    #[test]
    fn a_result_tells_whether_its_command_failed() {
        let streams = |code: i32, stdout: &str, stderr: &str| json!({ "stdout": stdout, "stderr": stderr, "exit_code": code });
        let ended = |code: i32| {
            json!(format!("a\nb\n[a warning]\n[job 2 has ended with exit code {code}]"))
        };
        for (tool, content, expected) in [
            ("shell", streams(0, "a\n", "b\n"), None),
            ("shell", streams(1, "a\nb\n\n", ""), Some((1, vec!["b"]))),
            ("shell", streams(2, "10%\r20%", "c\n[llm-do] A note.\n"), Some((2, vec!["20%", "c"]))),
            ("shell", streams(3, "", ""), Some((3, vec![]))),
            ("shell", ended(1), Some((1, vec!["b"]))),
            ("shell_output", ended(0), None),
            ("shell_output", json!("[job 1 has ended with exit code 1]\n[job 2 is running]"), None),
            ("shell_stop", ended(1), Some((1, vec!["b"]))),
            ("shell_stop", ended(143), None),
            ("read_file", ended(1), None),
            ("ci__status", json!({ "exit_code": 1 }), None),
        ] {
            let result = ToolResult::new(&ToolCall::new("c", tool, json!({})), content, false);
            let expected = expected.and_then(|(code, lines)| FailedCommand::new(code, lines));
            assert_eq!(result.failed_command(), expected, "{result:?}");
        }
    }
}
