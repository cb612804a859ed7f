//! Holds a rule's pattern against the parameters of the tools that it is for.

use serde_json::Value;

use super::{
    conditions::{Condition, Conditions, SyntaxError},
    json_pattern,
};
use crate::{
    call::{spec::ToolSpec, wildcards::is_for},
    events::{Pattern, Rule},
};

/// How many schemas are visited for one name, since references can form a circle.
const MAX_VISITS: usize = 200;

/// Why a rule about a tool's arguments cannot do what it says.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ArgumentRuleError {
    /// Its conditions cannot be read.
    #[error("the rule `{0}` cannot be read: {1}")]
    Syntax(Rule, SyntaxError),
    /// It is neither conditions nor a pattern that JSON could match.
    #[error("the rule `{0}` matches nothing; name an argument in it, as in `{tool}(name=value)`", tool = .0.tool())]
    NotJson(Rule),
    /// A condition is about an argument or a field that the tool does not declare.
    #[error("the rule `{rule}` matches nothing: there is no argument `{name}`; there are: {}", known.join(", "))]
    NoSuchArgument {
        /// The rule.
        rule: Rule,
        /// The path in the condition.
        name: String,
        /// The names that are declared where that path goes astray.
        known: Vec<String>,
    },
    /// A call gets the denied value by leaving the argument out.
    #[error(
        "the rule `{0}` misses a call that leaves out `{1}`, whose default it denies; write `{1}?=` in place of `{1}=`"
    )]
    MissesDefault(Rule, String),
}

/// The conditions of a rule, which has none unless its pattern is of that kind.
fn conditions_of(rule: &Rule) -> Result<Vec<Condition>, ArgumentRuleError> {
    let Some(Pattern::Glob(pattern)) = rule.pattern() else { return Ok(Vec::new()) };
    match Conditions::parse(pattern) {
        Some(Ok(conditions)) => Ok(conditions.0),
        Some(Err(error)) => Err(ArgumentRuleError::Syntax(rule.clone(), error)),
        None if json_pattern::can_match(pattern) => Ok(Vec::new()),
        None => Err(ArgumentRuleError::NotJson(rule.clone())),
    }
}

pub(crate) fn check_form(rule: &Rule) -> Result<(), ArgumentRuleError> {
    conditions_of(rule).map(drop)
}

/// Checks `rule` against those of `tools` that it is for, whose calls rules know by their arguments.
///
/// # Errors
///
/// It cannot do what it says for any of them.
pub fn check_argument_rule<'a>(
    rule: &Rule,
    is_deny: bool,
    tools: impl IntoIterator<Item = &'a ToolSpec>,
) -> Result<(), ArgumentRuleError> {
    let mut first_error = None;
    for tool in tools.into_iter().filter(|tool| is_for(rule, tool.name())) {
        let check = |condition| check_condition(rule, is_deny, condition, tool.parameters());
        match conditions_of(rule)?.iter().try_for_each(check) {
            Ok(()) => return Ok(()),
            Err(error) => first_error = first_error.or(Some(error)),
        }
    }
    first_error.map_or(Ok(()), Err)
}

fn check_condition(
    rule: &Rule,
    is_deny: bool,
    condition: &Condition,
    root: &Value,
) -> Result<(), ArgumentRuleError> {
    let path = condition.path.join(".");
    let mut schemas = vec![root];
    for name in &condition.path {
        let Some(declared) = declared_fields(schemas, root) else { return Ok(()) };
        schemas = declared.iter().filter(|field| field.0 == name).map(|field| field.1).collect();
        if schemas.is_empty() {
            let known = declared.into_iter().map(|field| field.0.clone()).collect();
            return Err(ArgumentRuleError::NoSuchArgument {
                rule: rule.clone(),
                name: path,
                known,
            });
        }
    }
    let has_denied_default =
        schemas.iter().any(|schema| condition.denies_default(&schema["default"]));
    if is_deny && has_denied_default && !condition.may_be_missing {
        return Err(ArgumentRuleError::MissesDefault(rule.clone(), path));
    }
    Ok(())
}

/// The fields that a value of these schemas, or its items, can have. `None` if it can have any.
fn declared_fields<'a>(
    mut pending: Vec<&'a Value>,
    root: &'a Value,
) -> Option<Vec<(&'a String, &'a Value)>> {
    let mut fields = Vec::new();
    for _ in 0..MAX_VISITS {
        let Some(schema) = pending.pop() else { return Some(fields) };
        let before = pending.len();
        if let Some(reference) = schema["$ref"].as_str() {
            pending.push(root.pointer(reference.strip_prefix('#')?)?);
        }
        for keyword in ["anyOf", "oneOf", "allOf"] {
            pending.extend(schema[keyword].as_array().into_iter().flatten());
        }
        pending.extend(schema.get("items"));
        let properties = schema["properties"].as_object();
        let is_scalar = ["string", "number", "integer", "boolean", "null"]
            .iter()
            .any(|kind| schema["type"] == *kind);
        let says_nothing = properties.is_none() && !is_scalar && pending.len() == before;
        let takes_more = schema.get("additionalProperties").is_some_and(|more| *more != false)
            || schema.get("patternProperties").is_some();
        if says_nothing || takes_more {
            return None;
        }
        fields.extend(properties.into_iter().flatten());
    }
    None
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn check(rule: &str) -> Result<(), ArgumentRuleError> {
        let parameters = json!({
            "type": "object",
            "properties": {
                "to": { "type": "array", "items": { "$ref": "#/$defs/person" } },
                "stage": { "type": "string", "default": "live" },
                "copy": { "anyOf": [{ "type": "string" }, { "type": "null" }], "default": null },
                "headers": { "type": "object" },
            },
            "$defs": { "person": { "properties": { "address": { "type": "string" } } } },
        });
        let tools = [
            ToolSpec::new("mail_list", "", json!({ "properties": {} })),
            ToolSpec::new("mail_send", "", parameters),
        ];
        check_argument_rule(&rule.parse().unwrap(), true, &tools)
    }

    #[test]
    fn a_rule_that_can_match_passes() {
        for rule in [
            "mail_send(to.address=*)",
            "mail_send(headers.anything=*)",
            "mail_send(stage=test, copy=*)",
            "mail_send(stage?=live)",
            "mail_send(*live*)",
            "mail_*(to=*)",
            "other(nothing=*)",
        ] {
            assert_eq!(check(rule), Ok(()), "{rule}");
        }
    }

    #[test]
    fn a_rule_that_cannot_says_why() {
        for (rule, why) in [
            ("mail_send(too=*)", "no argument `too`; there are: to, stage, copy, headers"),
            ("mail_send(to.adress=*)", "no argument `to.adress`; there are: address"),
            ("mail_send(copy.address=*)", "no argument `copy.address`"),
            ("mail_*(too=*)", "no argument `too`"),
            ("mail_send(stage=live)", "write `stage?=`"),
            ("mail_send(*@corp.test)", "as in `mail_send(name=value)`"),
            ("mail_send(to=a stage=b)", "join conditions with a comma"),
        ] {
            let error = check(rule).unwrap_err().to_string();
            assert!(error.contains(why), "{error}");
        }
    }
}
