//! Lists of harmless options, and the refusal of any other.

use llm_do_runtime::ToolError;

pub(super) fn refuse(program: &str, option: &str) -> ToolError {
    ToolError::new(format!(
        "`{program} {option}` is not allowed: it is not on the list of options that are known to be harmless"
    ))
}

pub(super) fn lists(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|listed| listed == word)
}
