//! Builds the JSON that a hook gets. A call's arguments appear under both Claude Code's names and
//! ours.

use std::path::Path;

use llm_do_runtime::{HookEvent, ToolSpec, events::HookPoint};
use serde_json::{Value, json};

use super::{
    matcher::HookMatcher,
    patch,
    trigger::{HookDialect, HookTrigger},
};
use crate::claude_names::{self, AGENT_CALLS};

pub(super) const SESSION_SOURCE: &str = "startup";

/// The arguments of `tool` that Claude Code names differently, as pairs of our name and its name.
pub(super) fn other_names(tool: &ToolSpec) -> &'static [(&'static str, &'static str)] {
    match tool.name() {
        _ if tool.alias() == Some(AGENT_CALLS[0]) => &[("input", "prompt")],
        "read_file" => &[("path", "file_path"), ("max_lines", "limit")],
        "write_file" => &[("path", "file_path")],
        "edit_file" => {
            &[("path", "file_path"), ("old_text", "old_string"), ("new_text", "new_string")]
        }
        "shell" => &[("background", "run_in_background")],
        "load_skill" => &[("name", "skill")],
        _ => &[],
    }
}

fn tool_input(tool: &ToolSpec, args: &Value) -> Value {
    let Some(mut fields) = args.as_object().cloned() else { return args.clone() };
    for (ours, theirs) in other_names(tool) {
        let value = match (args.get(ours), tool.folder()) {
            // Claude Code's paths are absolute, and hooks rely on that.
            (Some(Value::String(path)), Some(folder)) if *ours == "path" => {
                json!(llm_do_sandbox::paths::real(&folder.join(path)).to_string_lossy())
            }
            (Some(value), _) => value.clone(),
            (None, _) => continue,
        };
        // Overwrite any argument of this name that the model made up, since the tool would not use
        // it.
        fields.insert((*theirs).into(), value);
    }
    if tool.alias() == Some(AGENT_CALLS[0]) {
        fields.insert("subagent_type".into(), tool.name().into());
    }
    fields.into()
}

/// The hook that an input is for.
pub(super) struct Reader<'a> {
    pub(super) trigger: HookTrigger,
    pub(super) dialect: HookDialect,
    pub(super) matcher: &'a HookMatcher,
    /// It gets this result as one of the shell's.
    pub(super) takes_as_shell: bool,
}

pub(super) fn of(event: &HookEvent<'_>, hook: &Reader<'_>, working_folder: &Path) -> Value {
    let event_name = match hook.trigger {
        HookTrigger::At(_) => event.point.to_string(),
        other => other.to_string(),
    };
    let mut input = json!({
        "hook_event_name": event_name,
        "session_id": event.conversation_id,
        "run_id": event.run_id,
        "cwd": working_folder.to_string_lossy(),
        "agent_type": event.scope.agent,
        "depth": event.scope.depth,
    });
    if let Some((tool, call)) = event.call {
        input["tool_name"] = hook.matcher.name_for(tool.name(), tool.alias()).into();
        input["llm_do_tool_name"] = tool.name().into();
        input["tool_use_id"] = call.id.as_str().into();
        input["tool_input"] = tool_input(tool, &call.args);
        let wants_patches = hook.dialect == HookDialect::Codex || hook.matcher.names_patches();
        if wants_patches && patch::stands_for(tool.name(), tool.alias()) && call.args.is_object() {
            input["tool_name"] = claude_names::PATCH.into();
            input["tool_input"]["command"] = patch::of(&input["tool_input"], working_folder).into();
        }
        if hook.takes_as_shell && call.args.is_object() {
            input["tool_name"] = hook.matcher.name_for("shell", None).into();
            input["tool_input"]["command"] = "".into();
        }
    }
    if let Some(result) = event.result {
        input["tool_response"] = result.content.clone();
        if result.is_error {
            input["error"] = result.text().into();
        }
    }
    match event.point {
        HookPoint::SessionStart => input["source"] = SESSION_SOURCE.into(),
        HookPoint::PreCompact => input["trigger"] = event.text.into(),
        HookPoint::UserPromptSubmit => input["prompt"] = event.text.into(),
        HookPoint::Stop | HookPoint::SubagentStop => {
            input["stop_hook_active"] = event.was_sent_back.into();
            input["last_assistant_message"] = event.text.into();
        }
        _ => {}
    }
    input
}
