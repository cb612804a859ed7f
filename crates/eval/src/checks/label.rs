//! The check that an answer names the right class.

use std::fmt;

use llm_do_host::project::runtime::exact_json;
use serde_json::Value;

use super::{
    equality::folded,
    finding::{Finding, holds_if, undecided},
};
use crate::{format::CheckSpec, measure::Measure};

pub(super) struct LabelCheck {
    name: String,
    /// The true class.
    label: String,
    field: Option<String>,
    ignores_case: bool,
}

/// The class that `value` names. A table and a model may spell a number or a boolean differently.
fn class_of(value: &Value, ignores_case: bool) -> String {
    let text = value.as_str().map_or_else(|| value.to_string(), |text| text.trim().into());
    let whole = text
        .split_once('.')
        .filter(|(_, zeros)| !zeros.is_empty() && zeros.bytes().all(|it| it == b'0'));
    let whole = whole.map(|(whole, _)| whole).filter(|whole| whole.parse::<i64>().is_ok());
    let is_boolean = ["true", "false"].iter().any(|word| text.eq_ignore_ascii_case(word));
    folded(whole.unwrap_or(&text), ignores_case || is_boolean)
}

/// A field's name may itself have a dot.
fn field_of<'a>(value: &'a Value, field: &str) -> Option<&'a Value> {
    value.get(field).or_else(|| {
        field.split('.').try_fold(value, |value, key| match value {
            Value::Array(items) => items.get(key.parse::<usize>().ok()?),
            _ => value.get(key),
        })
    })
}

/// Finds out before anything is paid that no answer under `schema` could have the label there.
fn check_field(field: Option<&str>, schema: &Value) -> Result<(), String> {
    let properties = schema["properties"].as_object();
    let names = || {
        let names = properties.into_iter().flatten().map(|(name, _)| format!("`{name}`"));
        let names = names.collect::<Vec<_>>().join(", ");
        if names.is_empty() { names } else { format!("; its fields are {names}") }
    };
    let Some(field) = field else {
        if schema["type"] == "object" || properties.is_some() {
            return Err(format!(
                "the agent answers with an object, so say which `field` holds the label{}",
                names()
            ));
        }
        return Ok(());
    };
    if schema["type"].as_str().is_some_and(|kind| !["object", "array"].contains(&kind)) {
        return Err("the agent's answer has no fields; leave out `field`".into());
    }
    let may_have_others = ["allOf", "anyOf", "oneOf", "$ref", "if", "patternProperties"]
        .iter()
        .any(|key| schema.get(key).is_some())
        || schema.get("additionalProperties").is_some_and(|others| *others != false);
    let first = field.split('.').next().unwrap_or(field);
    match properties {
        Some(known)
            if !may_have_others && !known.contains_key(field) && !known.contains_key(first) =>
        {
            Err(format!("the agent's `output_schema` has no field `{first}`{}", names()))
        }
        _ => Ok(()),
    }
}

impl LabelCheck {
    /// `schema` is the agent's output schema.
    pub(super) fn new(
        name: String,
        label: &Value,
        spec: &CheckSpec,
        ignores_case: bool,
        schema: Option<&Value>,
    ) -> Result<Self, String> {
        if label.is_object() || label.is_array() {
            return Err(
                r#"`label` takes one class; put a column in quotes, as in "{{column}}""#.into()
            );
        }
        let label = class_of(label, ignores_case);
        if label.is_empty() {
            return Err("the `label` is empty; give the row its class, or remove it".into());
        }
        if let Some(schema) = schema {
            check_field(spec.field.as_deref(), schema)?;
        }
        Ok(Self { name, label, field: spec.field.clone(), ignores_case })
    }

    pub(super) fn measure(&self, predicted: Option<String>) -> Measure {
        Measure::Label { name: self.name.clone(), label: self.label.clone(), predicted }
    }

    pub(super) fn apply(&self, answer: &str) -> Finding {
        let parsed: Option<Value> = exact_json::from_str(answer).ok();
        let found = match (&self.field, &parsed) {
            (None, Some(Value::Object(_))) => {
                return undecided(
                    "the answer is an object; say which `field` holds the label".into(),
                );
            }
            (None, Some(null @ Value::Null)) => null,
            (None, _) => &answer.into(),
            (Some(field), Some(value)) => match field_of(value, field) {
                Some(found) => found,
                None => return holds_if(false, Some(format!("the answer has no field `{field}`"))),
            },
            (Some(_), None) => return holds_if(false, Some("the answer is not JSON".into())),
        };
        let class = class_of(found, self.ignores_case);
        let is_no_class = class.is_empty() || (found.is_null() && class != self.label);
        let predicted = (!is_no_class).then_some(class);
        let holds = predicted.as_ref() == Some(&self.label);
        let detail = predicted.clone().filter(|_| self.field.is_some() && !holds);
        Finding { measure: Some(self.measure(predicted)), ..holds_if(holds, detail) }
    }
}

impl fmt::Display for LabelCheck {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "label {:?}", self.label)?;
        self.field.iter().try_for_each(|field| write!(f, " in `{field}`"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::trial_report::Status;

    fn status(label: &str, field: Option<&str>, answer: &str) -> Status {
        let spec = CheckSpec { field: field.map(String::from), ..CheckSpec::default() };
        LabelCheck::new("label".into(), &label.into(), &spec, false, None)
            .unwrap()
            .apply(answer)
            .status
    }

    #[test]
    fn a_cell_names_the_number_or_the_boolean_that_it_spells() {
        assert_eq!(status("250.00", Some("a"), r#"{"a": 250.0}"#), Status::Passed);
        assert_eq!(status("3.0", Some("a"), r#"{"a": 3}"#), Status::Passed);
        assert_eq!(status("TRUE", Some("a.b"), r#"{"a": {"b": true}}"#), Status::Passed);
        assert_eq!(status("1.10", None, "1.1"), Status::Failed);
        assert_eq!(status("007", None, "7"), Status::Failed);
    }

    #[test]
    fn an_object_without_a_field_is_not_a_wrong_answer() {
        assert_eq!(status("a", None, r#"{"team": "a"}"#), Status::Error);
    }

    #[test]
    fn a_field_is_held_to_the_schema() {
        let object = json!({ "type": "object", "properties": { "team": {} } });
        assert!(check_field(Some("team.name"), &object).is_ok());
        assert!(check_field(None, &object).unwrap_err().contains("`team`"));
        assert!(check_field(Some("taem"), &object).is_err());
        assert!(check_field(Some("team"), &json!({ "type": "string" })).is_err());
        assert!(check_field(Some("any"), &json!({ "properties": {}, "allOf": [{}] })).is_ok());
    }

    #[test]
    fn null_is_no_prediction_unless_it_is_the_true_label() {
        let spec = CheckSpec { field: Some("l".into()), ..CheckSpec::default() };
        for (label, predicted) in [("a", None), ("null", Some("null".into()))] {
            let check = LabelCheck::new("l".into(), &label.into(), &spec, false, None).unwrap();
            assert_eq!(check.apply(r#"{"l": null}"#).measure, Some(check.measure(predicted)));
        }
    }
}
