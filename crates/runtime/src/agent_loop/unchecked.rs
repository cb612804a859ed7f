//! Results that the `PostToolUse` hooks have not yet passed.
//!
//! Such a result is stored, so that a run that is stopped during a slow hook does not lose it. But
//! a hook may be there to redact it, and a conversation that goes on with a new input takes a stored
//! result as it is. So it is stored inside a result whose text gives nothing away.

use serde::Deserialize;
use serde_json::json;

use crate::events::{COMMAND_NOTE, ToolCall, ToolResult};

const KEY: &str = "llm-do:unchecked";

/// What a model is told in place of `result`.
pub(super) fn notice(result: &ToolResult, why: &str) -> String {
    let has_failed = result.is_error || result.failed_command().is_some();
    let ending = if has_failed { "failed" } else { "succeeded" };
    format!("The call was made and {ending}, but its result is withheld, since {why}.")
}

/// What a model is told of a call that may or may not have taken effect.
pub(super) const UNKNOWN_OUTCOME: &str = "The outcome of this call is unknown: it may have taken effect in full, \
    in part or not at all; check before you repeat it.";

/// Makes `stand_in` tell the model and the displays of a failed command or an unknown outcome in
/// `original`.
pub(super) fn keep_failure(original: &ToolResult, stand_in: &mut ToolResult) {
    if original.has_unknown_outcome() {
        *stand_in = stand_in.clone().with_unknown_outcome();
        stand_in.prose = Some(format!("{}\n{UNKNOWN_OUTCOME}", stand_in.text().trim_end()));
    }
    let exit_code = |result: &ToolResult| result.failed_command().map(|failed| failed.exit_code);
    if let Some(code) = exit_code(original).filter(|code| exit_code(stand_in) != Some(*code)) {
        let text = stand_in.text();
        let prose =
            format!("{}\n{COMMAND_NOTE}The command exited with code {code}.", text.trim_end());
        stand_in.prose = Some(prose);
        stand_in.exit_code = Some(code);
    }
}

/// A stand-in for `result`, from which [`open`] gets it back.
pub(super) fn seal(call: &ToolCall, result: &ToolResult) -> ToolResult {
    let mut sealed = ToolResult::new(call, json!({ KEY: result }), result.is_error);
    sealed.prose = Some(notice(result, "the run was stopped before a hook had checked it"));
    keep_failure(result, &mut sealed);
    sealed
}

/// The result in `stored`. Older journals have it unsealed.
pub(super) fn open(stored: &ToolResult) -> ToolResult {
    ToolResult::deserialize(&stored.content[KEY]).unwrap_or_else(|_| stored.clone())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sealed_result_shows_nothing_and_can_be_opened() {
        let call = ToolCall::new("1", "card", json!({}));
        let result = ToolResult::new(&call, "4111".into(), false);
        let sealed = seal(&call, &result);
        assert!(!sealed.text().contains("4111"));
        assert_eq!(open(&sealed), result);
        assert_eq!(open(&result), result);
    }

    #[test]
    fn a_sealed_result_tells_that_its_command_failed() {
        let call = ToolCall::new("1", "shell", json!({}));
        let streams = json!({ "stdout": "4111", "stderr": "", "exit_code": 3 });
        let sealed = seal(&call, &ToolResult::new(&call, streams, false));
        assert!(sealed.text().contains("and failed") && sealed.text().ends_with("code 3."));
        assert_eq!(sealed.failed_command().map(|failed| failed.last_lines), Some(Vec::new()));
    }
}
