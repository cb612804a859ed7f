//! Results that the `PostToolUse` hooks have not yet passed.
//!
//! Such a result is stored, so that a run that is stopped during a slow hook does not lose it. But
//! a hook may be there to redact it, and a conversation that goes on with a new input takes a stored
//! result as it is. So it is stored inside a result whose text gives nothing away.

use serde::Deserialize;
use serde_json::json;

use crate::events::{ToolCall, ToolResult};

const KEY: &str = "llm-do:unchecked";

/// What a model is told in place of `result`.
pub(super) fn notice(result: &ToolResult, why: &str) -> String {
    let ending = if result.is_error { "failed" } else { "succeeded" };
    format!("The call was made and {ending}, but its result is withheld, since {why}.")
}

/// A stand-in for `result`, from which [`open`] gets it back.
pub(super) fn seal(call: &ToolCall, result: &ToolResult) -> ToolResult {
    let mut sealed = ToolResult::new(call, json!({ KEY: result }), result.is_error);
    sealed.prose = Some(notice(result, "the run was stopped before a hook had checked it"));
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
}
