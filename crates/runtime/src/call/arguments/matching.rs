//! Matches a pattern of either form against a call's arguments, and proposes one for a call.

use serde_json::Value;

use super::{
    conditions::{self, Conditions},
    json_pattern,
    values::{items, leaves},
};
use crate::{
    call::wildcards::{is_address, parts, wildcard_matches},
    events::Pattern,
};

pub(crate) fn allows(pattern: &str, args: &Value) -> bool {
    match Conditions::parse(pattern) {
        Some(Ok(conditions)) => conditions.allow(args),
        Some(Err(_)) => false,
        None => json_pattern::allows(pattern, args),
    }
}

pub(crate) fn denies(pattern: &str, args: &Value) -> bool {
    match Conditions::parse(pattern) {
        Some(Ok(conditions)) => conditions.deny(args),
        // A rule that cannot be read denies everything, rather than nothing.
        Some(Err(_)) => true,
        None => wildcard_matches(pattern, &args.to_string()),
    }
}

/// A pattern that holds a call to the mail addresses that it has now, if it has any. An argument
/// that has no value now must stay so, since it may be a `bcc`. Other arguments, such as a subject,
/// differ from call to call, so a rule about them would be of no use.
pub(crate) fn propose(args: &Value, parameters: &Value) -> Option<Pattern> {
    let has_recipients =
        |value: &Value| leaves(value).into_iter().filter_map(Value::as_str).any(names_a_recipient);
    if !has_recipients(args) {
        return None;
    }
    let conditions = || {
        let mut proposed = Vec::new();
        for (name, value) in args.as_object()?.iter().filter(|(_, value)| has_recipients(value)) {
            let quoted = |item: &Value| item.as_str().map(conditions::quoted);
            let choices: Option<Vec<_>> = items(value).into_iter().map(quoted).collect();
            proposed.push(format!("{name}={}", choices?.join("|")));
        }
        let declared = parameters["properties"].as_object().filter(|names| !names.is_empty())?;
        for (name, schema) in declared {
            let is_empty = leaves(&args[name]).into_iter().all(|leaf| leaf == "");
            let may_be_text =
                !["boolean", "integer", "number"].iter().any(|kind| schema["type"] == *kind);
            if is_empty && may_be_text {
                proposed.push(format!("{name}="));
            }
        }
        let pattern = proposed.join(", ");
        Conditions::parse(&pattern)?.ok()?.allow(args).then_some(pattern)
    };
    Some(conditions().map_or_else(|| Pattern::Exact(args.to_string()), Pattern::Glob))
}

/// Whether `text` is a list with an address in it, bare or as in `Pat <pat@corp.test>`. A sentence
/// that mentions an address is not.
fn names_a_recipient(text: &str) -> bool {
    text.split([',', ';']).map(str::trim).any(|item| {
        let bracketed = item.strip_suffix('>').and_then(|item| item.rsplit_once('<'));
        let addresses = bracketed.map_or(item, |(_, address)| address);
        addresses.contains('@') && parts(addresses).all(is_address)
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_proposed_rule_names_the_addresses_of_the_call() {
        let parameters =
            json!({ "properties": { "to": {}, "cc": {}, "n": { "type": "integer" } } });
        for (args, expected) in [
            (json!({ "to": "a@x.test", "subject": "for b@x.test" }), "to=a@x.test, cc="),
            (
                json!({ "to": ["a@x.test", "b@y.test"], "cc": "c@x.test" }),
                "to=a@x.test|b@y.test, cc=c@x.test",
            ),
            (json!({ "to": "a@x.test, b@y.test", "cc": [] }), r#"to="a@x.test, b@y.test", cc="#),
            (json!({ "to": "Lee, Pat <a@x.test>" }), r#"to="Lee, Pat <a@x.test>", cc="#),
            (json!({ "to": "*@x.test" }), r#"to="\*@x.test", cc="#),
        ] {
            assert_eq!(propose(&args, &parameters), Some(Pattern::Glob(expected.into())), "{args}");
        }
        assert_eq!(propose(&json!({ "repo": "site" }), &parameters), None);
    }

    #[test]
    fn it_is_for_just_that_call_if_conditions_cannot_name_them() {
        let parameters = json!({ "properties": { "to": {} } });
        for (args, parameters) in [
            (json!({ "to": ["a@x.test", 3] }), &parameters),
            (json!({ "to": { "address": "a@x.test" } }), &parameters),
            (json!({ "an odd name": "a@x.test" }), &parameters),
            (json!({ "to": "a@x.test" }), &json!({ "type": "object" })),
        ] {
            assert_eq!(
                propose(&args, parameters),
                Some(Pattern::Exact(args.to_string())),
                "{args}"
            );
        }
    }

    #[test]
    fn conditions_that_cannot_be_read_allow_nothing_and_deny_everything() {
        let args = json!({ "to": "a" });
        assert!(!allows(r#"to="a"#, &args) && denies(r#"to="b"#, &args));
    }
}
