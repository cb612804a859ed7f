//! What a hook's exit code and output mean.

use llm_do_runtime::{
    HookEvent, ToolError, ToolSpec,
    events::{HookDecision, HookOutcome, HookPoint},
};
use serde_json::{Map, Value};

use super::input::other_names;

/// The exit code with which a hook blocks on purpose.
const BLOCKS: i32 = 2;
/// What is kept of a hook's text for the model or the user.
const MAX_TEXT_CHARS: usize = 20_000;

fn bounded(text: &str) -> Option<String> {
    match text.char_indices().nth(MAX_TEXT_CHARS) {
        Some((end, _)) => Some(format!("{}\n[… the rest is left out]", &text[..end])),
        None => Some(text.to_owned()).filter(|text| !text.is_empty()),
    }
}

/// Interprets a hook's exit code and output. `shown` is the `tool_input` that the hook got.
pub(super) fn read(
    event: &HookEvent<'_>,
    shown: &Value,
    code: i32,
    stdout: &str,
    stderr: &str,
) -> Result<HookOutcome, ToolError> {
    let mut outcome = HookOutcome::default();
    let said = bounded(stderr).or_else(|| bounded(stdout));
    match code {
        0 => {}
        BLOCKS if event.point != HookPoint::SessionStart => {
            (outcome.decision, outcome.reason) = (Some(HookDecision::Block), said);
            return Ok(outcome);
        }
        _ => {
            return Err(ToolError::new(format!(
                "it exited with code {code}{}",
                said.map(|text| format!(": {text}")).unwrap_or_default()
            )));
        }
    }
    // A shell's profile, or the hook itself, may print something ahead of the JSON.
    let starts =
        std::iter::once(0).chain(stdout.match_indices("\n{").map(|(at, _)| at + 1).take(100));
    match starts
        .into_iter()
        .find_map(|start| serde_json::from_str::<Map<_, _>>(&stdout[start..]).ok())
    {
        Some(fields) => from_json(event, shown, &fields.into()),
        None if matches!(event.point, HookPoint::SessionStart | HookPoint::UserPromptSubmit) => {
            outcome.context = bounded(stdout);
            Ok(outcome)
        }
        // Broken JSON is an error, since it may have been meant to block.
        None if stdout.starts_with('{') => {
            Err(ToolError::new(format!("its output is not valid JSON: {stdout:.200}")))
        }
        None => Ok(outcome),
    }
}

fn from_json(
    event: &HookEvent<'_>,
    shown: &Value,
    output: &Value,
) -> Result<HookOutcome, ToolError> {
    let specific = &output["hookSpecificOutput"];
    let field = |key: &str| specific.get(key).or(output.get(key)).filter(|value| !value.is_null());
    let text = |key: &str| bounded(field(key)?.as_str()?);
    let mut outcome = HookOutcome::default();
    outcome.decision = match text("permissionDecision")
        .or(text("decision"))
        .map(|word| word.to_lowercase())
        .as_deref()
    {
        None | Some("defer" | "continue") => None,
        Some("allow" | "approve") => Some(HookDecision::Allow),
        Some("ask") => Some(HookDecision::Ask),
        Some("deny" | "block") => Some(HookDecision::Block),
        Some(other) => {
            return Err(ToolError::new(format!(
                "its decision is `{other}`, and not `allow`, `ask`, `deny` or `block`"
            )));
        }
    };
    outcome.reason = text("permissionDecisionReason").or(text("reason"));
    (outcome.context, outcome.notice) = (text("additionalContext"), text("systemMessage"));
    if output["continue"] == false {
        // At `Stop` and `SubagentStop`, `continue: false` lets the agent end instead of blocking
        // it.
        let is_an_end = matches!(event.point, HookPoint::Stop | HookPoint::SubagentStop);
        outcome.decision = (!is_an_end).then_some(HookDecision::Block);
        outcome.reason = text("stopReason").or(outcome.reason);
        outcome.notice = outcome.notice.or(text("stopReason"));
    }
    if let (HookPoint::PreToolUse, Some((tool, call)), Some(updated)) =
        (event.point, event.call, field("updatedInput"))
    {
        let updated = updated
            .as_object()
            .ok_or_else(|| ToolError::new("its `updatedInput` is not an object"))?;
        outcome.args = Some(in_our_names(tool, &call.args, shown, updated.clone()))
            .filter(|args| *args != call.args);
    }
    Ok(outcome)
}

fn in_our_names(
    tool: &ToolSpec,
    args: &Value,
    shown: &Value,
    mut updated: Map<String, Value>,
) -> Value {
    for (ours, theirs) in other_names(tool) {
        let Some(value) = updated.shift_remove(*theirs) else { continue };
        if Some(&value) != shown.get(theirs) {
            let inside = tool.folder().filter(|_| *ours == "path").and_then(|folder| {
                let path = std::path::Path::new(value.as_str()?)
                    .strip_prefix(crate::boundary::real(folder))
                    .ok()?;
                Some(crate::root::with_slashes(path).into())
            });
            updated.insert((*ours).into(), inside.unwrap_or(value));
        } else if let Some(own) = args.get(ours) {
            updated.entry(*ours).or_insert_with(|| own.clone());
        }
    }
    if args.get("subagent_type").is_none() {
        updated.shift_remove("subagent_type");
    }
    // Some hooks give only what they change.
    for name in
        tool.parameters()["required"].as_array().into_iter().flatten().filter_map(Value::as_str)
    {
        if let Some(own) = args.get(name) {
            updated.entry(name).or_insert_with(|| own.clone());
        }
    }
    updated.into()
}
