//! Finds the JSON in what a hook has printed, and reads it strictly. A reply that is only half
//! understood may have been meant to block, so anything unknown in it is an error.

use std::fmt;

use llm_do_runtime::exact_json;
use serde_json::{Map, Value};

const RESTRICTING_WORDS: &[&str] = &["block", "deny", "ask", "defer"];
/// The keys with which a reply blocks, asks or redacts, each with the words that it takes for that.
/// A key with no words takes any value.
const RESTRICTIONS: [(&str, &[&str]); 7] = [
    ("decision", RESTRICTING_WORDS),
    ("permissionDecision", RESTRICTING_WORDS),
    ("behavior", RESTRICTING_WORDS),
    ("continue", &["false"]),
    ("updatedInput", &[]),
    ("updatedToolOutput", &[]),
    ("updatedMCPToolOutput", &[]),
];
/// What may stand around a key or a word, in JSON that is broken or is Python's.
const QUOTES: [char; 3] = ['"', '\'', '\\'];
/// Keys of Claude Code and Codex that neither block, ask nor redact.
const HARMLESS_KEYS: [&str; 12] = [
    "hookEventName",
    "suppressOutput",
    "suppressOriginalPrompt",
    "terminalSequence",
    "classifierContext",
    "initialUserMessage",
    "sessionTitle",
    "watchPaths",
    "reloadSkills",
    "updatedPermissions",
    "async",
    "asyncTimeout",
];
/// Each attempt may read to the end of the output.
const MAX_FAILED_PARSES: usize = 100;

/// Why a hook's reply cannot be honoured.
#[derive(Debug, PartialEq)]
pub(super) enum Unclear {
    BrokenJson,
    UnknownKey(String),
    WrongType {
        key: String,
        expected: &'static str,
    },
    UnknownDecision(String),
    /// It asks for something that cannot be done at its event.
    OutOfPlace(&'static str),
}

impl fmt::Display for Unclear {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BrokenJson => f.write_str("its output is not valid JSON that begins a line"),
            Self::UnknownKey(key) => write!(
                f,
                "its output has the key `{key:.100}`, which llm-do does not know; print all but the reply to stderr"
            ),
            Self::WrongType { key, expected } => write!(f, "its `{key}` is not {expected}"),
            Self::UnknownDecision(word) => write!(
                f,
                "its decision is `{word:.100}`, and not `allow`, `ask`, `defer`, `deny` or `block`"
            ),
            Self::OutOfPlace(what) => write!(f, "llm-do cannot honour its {what} at this event"),
        }
    }
}

/// A hook's decision. Of several, the last in this order wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Ruling {
    Allow,
    Ask,
    Block,
}

/// All that the JSON objects in a hook's output say.
#[derive(Debug, Default)]
pub(super) struct Reply {
    pub(super) ruling: Option<Ruling>,
    pub(super) reason: Option<String>,
    pub(super) stops: bool,
    pub(super) stop_reason: Option<String>,
    pub(super) context: Option<String>,
    pub(super) notice: Option<String>,
    pub(super) input: Option<Map<String, Value>>,
    pub(super) output: Option<Value>,
}

impl Reply {
    /// `None` if `stdout` has no JSON object. `given` is the hook's input, which some hooks print
    /// again. With `may_be_prose`, text that is not JSON is for the model, and may be about anything.
    pub(super) fn find(
        stdout: &str,
        given: &Value,
        may_be_prose: bool,
    ) -> Result<Option<Self>, Unclear> {
        let (objects, rest) = split(stdout);
        // JSON within a line is never obeyed, since it may be a quotation of what the model wrote.
        if restricts(&rest) || begins_a_reply(&rest) || !may_be_prose && rest.starts_with('{') {
            return Err(Unclear::BrokenJson);
        }
        // JSON amid prose, such as a listed file, is a part of that prose.
        let is_quoted = may_be_prose
            && !rest.trim().is_empty()
            && !objects.iter().any(|fields| fields.keys().any(|key| is_reply_key(key)));
        if objects.is_empty() || is_quoted {
            return Ok(None);
        }
        let mut reply = Self::default();
        for (key, value) in objects.into_iter().flatten() {
            if given.get(&key) != Some(&value) {
                reply.add(key, value)?;
            }
        }
        Ok(Some(reply))
    }

    fn add(&mut self, key: String, value: Value) -> Result<(), Unclear> {
        match (key.as_str(), value) {
            (_, Value::Null) => {}
            ("hookSpecificOutput" | "decision", Value::Object(fields)) => {
                for (key, value) in fields {
                    self.add(key, value)?;
                }
            }
            ("decision" | "permissionDecision" | "behavior", Value::String(word)) => {
                self.ruling = self.ruling.max(ruling_of(word)?);
            }
            ("continue", Value::Bool(goes_on)) => self.stops |= !goes_on,
            ("interrupt", Value::Bool(stops)) => self.stops |= stops,
            ("reason" | "permissionDecisionReason" | "message", Value::String(text)) => {
                self.reason = Some(text);
            }
            ("stopReason", Value::String(text)) => self.stop_reason = Some(text),
            ("additionalContext", Value::String(text)) => self.context = Some(text),
            ("systemMessage", Value::String(text)) => self.notice = Some(text),
            ("updatedInput", Value::Object(fields)) => self.input = Some(fields),
            ("updatedToolOutput", output) => self.output = Some(output),
            ("updatedMCPToolOutput", output) => _ = self.output.get_or_insert(output),
            (name, _) if HARMLESS_KEYS.contains(&name) => {}
            (name, _) => {
                return Err(match expected_at(name) {
                    Some(expected) => Unclear::WrongType { key, expected },
                    None => Unclear::UnknownKey(key),
                });
            }
        }
        Ok(())
    }
}

/// Whether `text` has a `{`, and then a quoted key, a colon and a value that would block, ask or
/// redact. Less than that is plain output, such as a traceback that shows `"decision"`.
pub(super) fn restricts(text: &str) -> bool {
    let Some((_, text)) = text.split_once('{') else { return false };
    RESTRICTIONS.iter().any(|(key, words)| {
        text.match_indices(key).any(|(at, _)| {
            let Some(value) = after_colon(&text[at + key.len()..]) else { return false };
            let mut pieces =
                value.trim_start_matches(QUOTES).split(|letter: char| !letter.is_alphanumeric());
            let word = pieces.next().unwrap_or_default().to_lowercase();
            text[..at].ends_with(QUOTES) && (words.is_empty() || words.contains(&word.as_str()))
        })
    })
}

/// Whether a line begins with a `{` and a key of a reply. Its value may be cut off, and a shell may
/// have removed its quotes.
fn begins_a_reply(text: &str) -> bool {
    let starts = text.match_indices('\n').map(|(at, _)| at + 1).chain([0]);
    let lines = starts.map(|start| text[start..].trim_start_matches([' ', '\t', '[']));
    lines.filter_map(|line| line.strip_prefix('{')).any(|fields| {
        let fields = fields.trim_start().trim_start_matches(QUOTES);
        let mut keys = RESTRICTIONS.iter().map(|(key, _)| *key).chain(["hookSpecificOutput"]);
        keys.any(|key| fields.strip_prefix(key).and_then(after_colon).is_some())
    })
}

/// The value, in the text that follows a key's name.
fn after_colon(text: &str) -> Option<&str> {
    Some(text.trim_start_matches(QUOTES).trim_start().strip_prefix(':')?.trim_start())
}

/// What the value of a reply's key must be.
fn expected_at(key: &str) -> Option<&'static str> {
    match key {
        "hookSpecificOutput" | "updatedInput" => Some("an object"),
        "continue" | "interrupt" => Some("true or false"),
        "decision" | "permissionDecision" | "behavior" => Some("a word such as `deny`"),
        "reason"
        | "permissionDecisionReason"
        | "stopReason"
        | "additionalContext"
        | "systemMessage" => Some("text"),
        _ => None,
    }
}

fn is_reply_key(key: &str) -> bool {
    expected_at(key).is_some()
}

fn ruling_of(word: String) -> Result<Option<Ruling>, Unclear> {
    match word.to_lowercase().as_str() {
        "" | "continue" => Ok(None),
        "allow" | "approve" => Ok(Some(Ruling::Allow)),
        "ask" | "defer" => Ok(Some(Ruling::Ask)),
        "deny" | "block" => Ok(Some(Ruling::Block)),
        _ => Err(Unclear::UnknownDecision(word)),
    }
}

/// The JSON objects that begin a line, and the text around them. A shell's profile, or the hook
/// itself, may print more than the reply.
fn split(mut stdout: &str) -> (Vec<Map<String, Value>>, String) {
    let (mut objects, mut rest) = (Vec::new(), String::new());
    let mut failures = 0;
    while !stdout.is_empty() {
        let line = stdout.split_inclusive('\n').next().unwrap_or(stdout);
        if line.trim_start().starts_with('{') && failures < MAX_FAILED_PARSES {
            if let Ok(Some((Value::Object(fields), after))) = exact_json::split_first(stdout) {
                objects.push(fields);
                stdout = after.trim_start();
                continue;
            }
            failures += 1;
        }
        rest.push_str(line);
        stdout = &stdout[line.len()..];
    }
    (objects, rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_integer_in_a_reply_keeps_its_digits() {
        let (objects, _) = split("{\"updatedInput\": {\"id\": 89014103211118510720}}\n");
        assert_eq!(objects[0]["updatedInput"]["id"], "89014103211118510720");
    }
}
