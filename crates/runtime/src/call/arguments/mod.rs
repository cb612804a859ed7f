//! What the pattern of a rule means for a call that is known only by its arguments. A pattern is
//! either `conditions`, such as `to=*@corp.test`, or a `json_pattern` over the arguments' text.
//! `parameters` finds the patterns that cannot do what they say.
//!
//! The model chooses the arguments, so doubt always counts against the call: an allow rule must
//! match all of a value, and a deny rule need only match a part.

mod conditions;
mod json_pattern;
pub(crate) mod parameters;

use serde_json::Value;

use self::conditions::Conditions;
use crate::call::rules::wildcard_matches;

pub(super) fn allows(pattern: &str, args: &Value) -> bool {
    match Conditions::parse(pattern) {
        Some(Ok(conditions)) => conditions.allow(args),
        Some(Err(_)) => false,
        None => json_pattern::allows(pattern, args),
    }
}

pub(super) fn denies(pattern: &str, args: &Value) -> bool {
    match Conditions::parse(pattern) {
        Some(Ok(conditions)) => conditions.deny(args),
        // A rule that cannot be read denies everything, rather than nothing.
        Some(Err(_)) => true,
        None => wildcard_matches(pattern, &args.to_string()),
    }
}

/// Conditions that hold a call to the mail addresses that it has now, if it has any. Other
/// arguments, such as a subject, differ from call to call, so a rule about them would be of no use.
pub(super) fn propose(args: &Value) -> Option<String> {
    let mut proposed = Vec::new();
    for (name, value) in args.as_object()? {
        let texts: Vec<_> = items(value).into_iter().map_while(Value::as_str).collect();
        let has_only_addresses = |text: &&str| text.contains('@') && parts(text).all(is_address);
        if !texts.is_empty() && texts.iter().all(has_only_addresses) {
            let choices: Vec<_> = texts.into_iter().map(conditions::quoted).collect();
            proposed.push(format!("{name}={}", choices.join("|")));
        }
    }
    let pattern = proposed.join(", ");
    matches!(Conditions::parse(&pattern), Some(Ok(conditions)) if conditions.allow(args))
        .then_some(pattern)
}

fn is_address(word: &str) -> bool {
    word.split_once('@').is_some_and(|(name, domain)| !name.is_empty() && domain.contains('.'))
}

/// Whether a tool might read `letter` as the end of one address or name, and the start of another.
fn is_separator(letter: char) -> bool {
    letter.is_whitespace() || letter.is_control() || ",;<>".contains(letter)
}

fn parts(text: &str) -> impl Iterator<Item = &str> {
    text.split(is_separator).filter(|part| !part.is_empty())
}

/// The items of a list, and of the lists in it. Any other value is its own one item.
fn items(value: &Value) -> Vec<&Value> {
    match value {
        Value::Array(list) => list.iter().flat_map(items).collect(),
        other => vec![other],
    }
}

/// The texts, numbers and booleans in `value`, at any depth.
fn leaves(value: &Value) -> Vec<&Value> {
    match value {
        Value::Array(list) => list.iter().flat_map(leaves).collect(),
        Value::Object(fields) => fields.values().flat_map(leaves).collect(),
        Value::Null => Vec::new(),
        other => vec![other],
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_proposed_rule_names_the_addresses_of_the_call() {
        for (args, expected) in [
            (json!({ "to": "a@x.test", "subject": "for b@x.test" }), Some("to=a@x.test")),
            (
                json!({ "to": ["a@x.test", "b@y.test"], "cc": "c@x.test", "bcc": [] }),
                Some("to=a@x.test|b@y.test, cc=c@x.test"),
            ),
            (json!({ "to": "a@x.test, b@y.test" }), Some(r#"to="a@x.test, b@y.test""#)),
            (json!({ "to": "*@x.test" }), Some(r#"to="\*@x.test""#)),
            (json!({ "to": ["a@x.test", 3] }), None),
            (json!({ "to": "a@x.test", "note": "" }), Some("to=a@x.test")),
            (json!({ "an odd name": "a@x.test" }), None),
            (json!({ "repo": "site" }), None),
        ] {
            assert_eq!(propose(&args).as_deref(), expected, "{args}");
        }
    }

    #[test]
    fn conditions_that_cannot_be_read_allow_nothing_and_deny_everything() {
        let args = json!({ "to": "a" });
        assert!(!allows(r#"to="a"#, &args) && denies(r#"to="b"#, &args));
    }
}
