//! Says how a value breaks a schema, in words that let a model correct it.

use jsonschema::{
    JsonType, ValidationError,
    error::{TypeKind, ValidationErrorKind},
};
use serde_json::Value;

use super::formats;
use crate::exact_json;

/// Room for several hundred labels. A longer list would fill a model's window.
const MAX_CHOICES_BYTES: usize = 8000;

/// Describes a validation error without quoting the value, which may be huge.
pub(super) fn describe(fault: ValidationError<'_>) -> String {
    let is_long_integer = fault.instance().as_str().is_some_and(exact_json::is_long_integer);
    let what = match fault.kind() {
        ValidationErrorKind::Type { .. }
        | ValidationErrorKind::AnyOf { .. }
        | ValidationErrorKind::OneOfNotValid { .. }
            if is_long_integer =>
        {
            format!("value {}", exact_json::TOO_LONG)
        }
        ValidationErrorKind::Format { format } if let Some(example) = formats::example(format) => {
            format!("{}, which is written like {example}", fault.masked())
        }
        _ if let Some(choices @ [_, _, ..]) = choices(&fault).as_deref() => {
            format!("value is not one of {}", listed(choices))
        }
        _ => fault.masked().to_string(),
    };
    match fault.instance_path().to_string().strip_prefix('/') {
        Some(path) => format!("`{path}`: {what}"),
        None => what,
    }
}

/// All the values that the schema allows at the place of `fault`, if it lists them.
fn choices<'a>(fault: &'a ValidationError<'_>) -> Option<Vec<&'a Value>> {
    match fault.kind() {
        ValidationErrorKind::Enum { options } => Some(options.as_array()?.iter().collect()),
        ValidationErrorKind::Constant { expected_value } => Some(vec![expected_value]),
        ValidationErrorKind::Type { kind: TypeKind::Single(JsonType::Null) } => {
            Some(vec![&Value::Null])
        }
        ValidationErrorKind::AnyOf { context } | ValidationErrorKind::OneOfNotValid { context } => {
            let mut all = Vec::new();
            for alternative in context {
                let is_here = |inner: &&ValidationError<'_>| {
                    inner.instance_path().as_str() == fault.instance_path().as_str()
                };
                all.extend(alternative.iter().filter(is_here).find_map(choices)?);
            }
            Some(all)
        }
        _ => None,
    }
}

fn listed(choices: &[&Value]) -> String {
    let (mut shown, mut bytes) = (Vec::new(), 0);
    for choice in choices.iter().map(ToString::to_string) {
        bytes += choice.len();
        if bytes > MAX_CHOICES_BYTES {
            return format!(
                "the schema's {} choices, which are too many to repeat here",
                choices.len()
            );
        }
        shown.push(choice);
    }
    shown.join(", ")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::schema::Schema;

    #[test]
    fn a_wrong_choice_is_told_all_the_right_ones() {
        let many: Vec<_> = (0..5000).collect();
        for (schema, told) in [
            (json!({"enum": ["a", "b", "c", "d", 5]}), r#""a", "b", "c", "d", 5"#),
            (json!({"anyOf": [{"enum": ["a", "b"]}, {"type": "null"}]}), r#""a", "b", null"#),
            (json!({"oneOf": [{"const": "a"}, {"const": "b"}]}), r#""a", "b""#),
            (json!({"enum": many}), "the schema's 5000 choices, which are too many to repeat here"),
        ] {
            let fault = Schema::new(schema).check(&json!("x")).unwrap_err();
            assert_eq!(fault, format!("value is not one of {told}"));
        }
    }

    #[test]
    fn alternatives_that_are_no_list_are_not_told_as_one() {
        let schema = json!({"anyOf": [{"enum": ["a", "b"]}, {"type": "integer"}]});
        assert!(Schema::new(schema).check(&json!("x")).unwrap_err().contains("anyOf"));
    }
}
