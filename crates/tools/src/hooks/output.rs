//! What a hook's exit code and output mean.

use std::fmt;

use llm_do_runtime::{
    ToolSpec,
    events::{HookDecision, HookOutcome, HookPoint, ToolCall},
};
use serde_json::{Map, Value};

use super::{
    input::other_names,
    reply::{self, Reply, Ruling, Unclear},
    trigger::{HookDialect, HookTrigger},
};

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

/// Why a hook counts as failed. The runtime decides what that means at each point.
#[derive(Debug, PartialEq)]
pub(super) enum Failure {
    Exited { code: i32, said: Option<String> },
    Unclear(Unclear),
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exited { code, said: None } => write!(f, "it exited with code {code}"),
            Self::Exited { code, said: Some(said) } => {
                write!(f, "it exited with code {code}: {said}")
            }
            Self::Unclear(unclear) => unclear.fmt(f),
        }
    }
}

impl std::error::Error for Failure {}

/// What a hook was run for.
pub(super) struct Occasion<'a> {
    pub(super) trigger: HookTrigger,
    pub(super) dialect: HookDialect,
    /// The JSON that the hook got.
    pub(super) input: &'a Value,
    pub(super) call: Option<(&'a ToolSpec, &'a ToolCall)>,
}

impl Occasion<'_> {
    /// Interprets a hook's exit code and output.
    pub(super) fn read(
        &self,
        code: i32,
        stdout: &str,
        stderr: &str,
    ) -> Result<HookOutcome, Failure> {
        let point = self.trigger.point();
        let takes_prose = matches!(point, HookPoint::SessionStart | HookPoint::UserPromptSubmit);
        let blocks = code == BLOCKS && point != HookPoint::SessionStart;
        let said = bounded(stderr).or_else(|| bounded(stdout));
        let mut reply = match Reply::find(stdout, self.input, takes_prose) {
            Ok(Some(reply)) => reply,
            Ok(None) if code == 0 && takes_prose => {
                Reply { context: Some(stdout.into()), ..Reply::default() }
            }
            Ok(None) => Reply::default(),
            // After a call a block is not enough, since the reply may have been meant to redact.
            Err(_) if blocks && point != HookPoint::PostToolUse => Reply::default(),
            Err(unclear) => return self.refuse(unclear, stdout),
        };
        if blocks {
            reply.ruling = Some(Ruling::Block);
        }
        let restricts =
            reply.ruling == Some(Ruling::Block) || reply.stops || reply.output.is_some();
        if code != 0 && !restricts {
            return Err(Failure::Exited { code, said });
        }
        if code != 0 && reply.reason.is_none() {
            // JSON on stdout is no reason, and may hold what the hook has redacted.
            reply.reason = if reply.output.is_some() { bounded(stderr) } else { said };
        }
        self.outcome_of(reply).or_else(|unclear| self.refuse(unclear, stdout))
    }

    /// A hook that has merely failed does not hold back an answer or a compaction. One that has said
    /// something unclear does. At a session's start, JSON is often a file that is meant for the
    /// model, so only a reply that seems to refuse holds that back.
    fn refuse(&self, unclear: Unclear, stdout: &str) -> Result<HookOutcome, Failure> {
        let holds_back = match self.trigger.point() {
            HookPoint::Stop | HookPoint::SubagentStop | HookPoint::PreCompact => true,
            HookPoint::SessionStart => reply::restricts(stdout),
            _ => false,
        };
        if holds_back {
            Ok(HookOutcome::block(format!("the hook has failed: {unclear}")))
        } else {
            Err(Failure::Unclear(unclear))
        }
    }

    fn outcome_of(&self, reply: Reply) -> Result<HookOutcome, Unclear> {
        let point = self.trigger.point();
        let text = |text: Option<String>| bounded(&text?);
        let mut outcome = HookOutcome::default();
        outcome.reason = text(reply.reason);
        outcome.context = text(reply.context);
        outcome.notice = text(reply.notice);
        outcome.decision = match reply.ruling {
            Some(Ruling::Block) => Some(HookDecision::Block),
            Some(Ruling::Ask) if point == HookPoint::PreToolUse => Some(HookDecision::Ask),
            Some(Ruling::Ask) => return Err(Unclear::OutOfPlace("request for approval")),
            Some(Ruling::Allow) if self.trigger != HookTrigger::PermissionRequest => {
                Some(HookDecision::Allow)
            }
            Some(Ruling::Allow) | None => None,
        };
        if reply.stops {
            let stop_reason = text(reply.stop_reason);
            // An agent that is about to answer stops by answering.
            let is_an_end = matches!(point, HookPoint::Stop | HookPoint::SubagentStop);
            outcome.decision = (!is_an_end).then_some(HookDecision::Block);
            outcome.stops_run = self.call.is_some();
            outcome.reason = stop_reason.clone().or(outcome.reason);
            outcome.notice = outcome.notice.or(stop_reason.filter(|_| is_an_end));
        }
        if let Some(updated) = reply.input.filter(|_| outcome.decision != Some(HookDecision::Block))
        {
            outcome.args = self.new_arguments(updated)?;
        }
        match reply.output {
            Some(_) if point != HookPoint::PostToolUse => {
                return Err(Unclear::OutOfPlace("`updatedToolOutput`"));
            }
            Some(output) if output == self.input["tool_response"] => {}
            Some(output) => outcome.output = Some(without_blocks(output)),
            None => {}
        }
        let blocks_result =
            point == HookPoint::PostToolUse && outcome.decision == Some(HookDecision::Block);
        if blocks_result && self.dialect == HookDialect::Codex && outcome.output.is_none() {
            outcome = outcome.withholding("The call was made, and a hook withholds its result.");
        }
        Ok(outcome)
    }

    /// The call's arguments after an `updatedInput`, if they differ.
    fn new_arguments(&self, mut updated: Map<String, Value>) -> Result<Option<Value>, Unclear> {
        let shown = &self.input["tool_input"];
        let (tool, call) = self.call.ok_or(Unclear::OutOfPlace("`updatedInput`"))?;
        if self.input["tool_name"] == crate::claude_names::PATCH
            && updated.shift_remove("command").is_some_and(|patch| patch != shown["command"])
        {
            return Err(Unclear::OutOfPlace("change to the patch"));
        }
        let args = in_our_names(tool, &call.args, shown, updated);
        if args == call.args {
            Ok(None)
        } else if self.trigger == HookTrigger::At(HookPoint::PreToolUse) {
            Ok(Some(args))
        } else {
            Err(Unclear::OutOfPlace("`updatedInput`"))
        }
    }
}

/// The text of an output in MCP's form, which is a list of blocks. Any other is left as it is.
fn without_blocks(output: Value) -> Value {
    let blocks = output.get("content").unwrap_or(&output).as_array();
    let texts = blocks.filter(|blocks| !blocks.is_empty()).and_then(|blocks| {
        blocks
            .iter()
            .map(|block| block["text"].as_str().filter(|_| block["type"] == "text"))
            .collect::<Option<Vec<_>>>()
    });
    match texts {
        Some(texts) => texts.join("\n").into(),
        None => output,
    }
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
                    .strip_prefix(llm_do_sandbox::paths::real(folder))
                    .ok()?;
                Some(llm_do_sandbox::paths::with_slashes(path).into())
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(point: HookPoint, code: i32, stdout: &str) -> Result<HookOutcome, Failure> {
        let input = json!({ "cwd": "/shop", "tool_response": "raw" });
        let occasion = Occasion {
            trigger: point.into(),
            dialect: HookDialect::ClaudeCode,
            input: &input,
            call: None,
        };
        occasion.read(code, stdout, "")
    }

    #[test]
    fn a_block_holds_however_it_is_printed() {
        for (code, stdout) in [
            (1, r#"{"decision": "block"}"#),
            (2, r#"{"decision": "approve"}"#),
            (2, "{broken"),
            (0, "Welcome\n  {\"decision\": \"block\"}\nBye"),
            (0, r#"{"decision": "block"} {"decision": "approve"}"#),
            (0, r#"{"decision": "block", "hookSpecificOutput": {"permissionDecision": "allow"}}"#),
            (0, r#"{"hookSpecificOutput": {"decision": {"behavior": "deny"}}}"#),
            (0, r#"{"continue": false}"#),
        ] {
            for point in [HookPoint::UserPromptSubmit, HookPoint::PreToolUse] {
                let decision = read(point, code, stdout).unwrap().decision;
                assert_eq!(decision, Some(HookDecision::Block), "{point}: {stdout}");
            }
        }
    }

    #[test]
    fn an_unclear_reply_fails_and_holds_back_an_answer() {
        for stdout in [
            r#"{"permission": "deny"}"#,
            r#"{"decision": "maybe"}"#,
            r#"{"decision": false}"#,
            r#"{"continue": "false"}"#,
            r#"{"hookSpecificOutput": {"updatedPrompt": "less"}}"#,
            r#"[{"decision": "block"}]"#,
            "{'decision': 'block'}",
            "Welcome\n{\"decision\": \"blo",
            r#"{"decision": "ask"}"#,
            r#"Checking... {"decision":"block"}"#,
            r#"Checking... {"reason": "no", "continue": false}"#,
            "checking [secrets]\n{\"decision\": \"block\", \"reason\": \"found \"AKIA\"\"}",
            "Welcome\n{decision:block}",
        ] {
            for point in [HookPoint::UserPromptSubmit, HookPoint::PostToolUse] {
                assert!(matches!(read(point, 0, stdout), Err(Failure::Unclear(_))), "{stdout}");
            }
            let decision = read(HookPoint::Stop, 0, stdout).unwrap().decision;
            assert_eq!(decision, Some(HookDecision::Block), "{stdout}");
        }
    }

    #[test]
    fn output_that_decides_nothing_changes_nothing() {
        for stdout in [
            "",
            "Formatted 2 files",
            "{}",
            r#"{"continue": true, "suppressOutput": true}"#,
            r#"{"cwd": "/shop", "tool_response": "raw"}"#,
            r#"{"updatedToolOutput": "raw"}"#,
        ] {
            assert_eq!(read(HookPoint::PostToolUse, 0, stdout), Ok(HookOutcome::default()));
        }
    }

    #[test]
    fn json_amid_prose_is_context_for_a_prompt() {
        let stdout = "package.json:\n{\"name\": \"shop\"}";
        let outcome = read(HookPoint::UserPromptSubmit, 0, stdout).unwrap();
        assert_eq!(outcome.context.as_deref(), Some(stdout));
    }

    #[test]
    fn an_output_in_blocks_becomes_its_text() {
        let stdout = r#"{"updatedMCPToolOutput": [{"type": "text", "text": "less"}]}"#;
        assert_eq!(read(HookPoint::PostToolUse, 0, stdout).unwrap().output, Some("less".into()));
    }

    #[test]
    fn plain_output_with_the_words_of_a_reply_is_no_reply() {
        for stdout in [
            "    r={\"decision\":\"no\"}\n>   assert r[\"decision\"]==\"yes\"",
            "def f(a={}):\n    if action == \"continue\":\n        pass",
            "src/guard.py:3: unused name hookSpecificOutput",
            r#"checked: echo {"permissionDecision": "allow"}"#,
        ] {
            for point in [HookPoint::Stop, HookPoint::PreToolUse, HookPoint::UserPromptSubmit] {
                assert_eq!(read(point, 0, stdout).unwrap().decision, None, "{point}: {stdout}");
            }
        }
    }

    #[test]
    fn an_unclear_reply_holds_back_a_session_only_if_it_seems_to_refuse() {
        let stop = r#"{"continue":false,"stopReason":"no","foo":1}"#;
        let decision = read(HookPoint::SessionStart, 0, stop).unwrap().decision;
        assert_eq!(decision, Some(HookDecision::Block));
        assert!(read(HookPoint::SessionStart, 0, r#"{"name":"shop"}"#).is_err());
    }
}
