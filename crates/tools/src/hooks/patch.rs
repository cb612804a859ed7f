//! Shows a write or an edit as one of Codex's patches, which is what its guards read.

use std::path::Path;

use serde_json::Value;

/// Whether Codex would use a patch where our model uses this tool.
pub(super) fn stands_for(tool: &str, alias: Option<&str>) -> bool {
    alias.is_none() && ["write_file", "edit_file"].contains(&tool)
}

/// The patch for a call. `input` has its arguments under both our names and Claude Code's.
pub(super) fn of(input: &Value, working_folder: &Path) -> String {
    let text = |key: &str| input[key].as_str().unwrap_or_default();
    let marked = |mark: char, key: &str| -> String {
        text(key).lines().map(|line| format!("{mark}{line}\n")).collect()
    };
    // The resolved path, so that `docs/../.env` does not get past a guard on `.env`.
    let path = Path::new(text("file_path"));
    let inside = path.strip_prefix(llm_do_sandbox::paths::real(working_folder));
    let path =
        inside.map_or_else(|_| text("file_path").into(), llm_do_sandbox::paths::with_slashes);
    let change = if input.get("old_text").is_some() {
        format!("Update File: {path}\n@@\n{}{}", marked('-', "old_text"), marked('+', "new_text"))
    } else {
        format!("Add File: {path}\n{}", marked('+', "content"))
    };
    format!("*** Begin Patch\n*** {change}*** End Patch\n")
}
