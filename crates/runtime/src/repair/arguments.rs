//! Converts an argument to the type that its schema asks for, if the conversion is unambiguous.
//!
//! A value of a type that the schema allows is never changed. A value that cannot be converted is
//! left for validation, which tells the model what is wrong.

use serde_json::Value;

use crate::exact_json;

/// How many schemas are visited for one value. This ends a cycle of references.
const MAX_SCHEMAS: usize = 64;
const MAX_NAMED_CHANGES: usize = 8;

/// Converts the values in `args`, and describes each change.
pub(super) fn coerce(args: &mut Value, schema: &Value) -> Vec<String> {
    let mut coercion = Coercion { root: schema, changes: Vec::new() };
    coercion.mend(args, schema, "");
    if coercion.changes.len() > MAX_NAMED_CHANGES {
        let more = coercion.changes.split_off(MAX_NAMED_CHANGES).len();
        coercion.changes.push(format!("and {more} more"));
    }
    coercion.changes
}

struct Coercion<'a> {
    root: &'a Value,
    changes: Vec<String>,
}

impl<'a> Coercion<'a> {
    fn mend(&mut self, value: &mut Value, schema: &'a Value, path: &str) {
        let Some(choices) = self.choices(schema) else { return };
        let fits = |value: &Value| choices.iter().any(|choice| allows(choice, value));
        if !fits(value) {
            let Some(meant) = reading_of(value, &choices).filter(fits) else { return };
            self.changes.push(format!("`{path}` is taken as {}", kind_in_words(&meant)));
            *value = meant;
        }
        // Descend into the value only if exactly one schema applies to it.
        let mut applying = choices.iter().filter(|choice| allows(choice, value));
        if let (Some(schema), None) = (applying.next(), applying.next()) {
            self.mend_inside(value, schema, path);
        }
    }

    fn mend_inside(&mut self, value: &mut Value, schema: &'a Value, path: &str) {
        let below =
            |key: &str| if path.is_empty() { key.to_owned() } else { format!("{path}/{key}") };
        match value {
            Value::Object(fields) => fields.retain(|key, field| {
                let Some(field_schema) = schema["properties"].get(key) else { return true };
                let is_required = || items(&schema["required"]).iter().any(|name| name == key);
                if field.is_null() && self.forbids_null(field_schema) && !is_required() {
                    self.changes.push(format!("`{}` is null, and is left out", below(key)));
                    return false;
                }
                self.mend(field, field_schema, &below(key));
                true
            }),
            Value::Array(list) if schema.get("prefixItems").is_none() => {
                for (index, item) in list.iter_mut().enumerate() {
                    self.mend(item, &schema["items"], &below(&index.to_string()));
                }
            }
            _ => {}
        }
    }

    fn forbids_null(&self, schema: &'a Value) -> bool {
        let choices = self.choices(schema);
        choices.is_some_and(|choices| !choices.iter().any(|choice| allows(choice, &Value::Null)))
    }

    /// The alternative schemas, one of which a value must match. `None` if any value might be
    /// valid.
    fn choices(&self, schema: &'a Value) -> Option<Vec<&'a Value>> {
        let (mut pending, mut choices) = (vec![schema], Vec::new());
        for _ in 0..MAX_SCHEMAS {
            let Some(schema) = pending.pop() else { return Some(choices) };
            if let Some(reference) = schema["$ref"].as_str() {
                pending.push(self.root.pointer(reference.strip_prefix('#')?)?);
            } else if ["type", "enum", "const"].iter().any(|key| schema.get(key).is_some()) {
                choices.push(schema);
            } else {
                pending.extend(schema.get("anyOf").or(schema.get("oneOf"))?.as_array()?);
            }
        }
        None
    }
}

/// Parses a string as the number, boolean or other JSON value that it spells.
fn reading_of(value: &Value, choices: &[&Value]) -> Option<Value> {
    // A number is never taken for text: it may have lost digits, as 007 and 1.10 do.
    match value.as_str()?.trim() {
        "True" => Some(true.into()),
        "False" => Some(false.into()),
        text if exact_json::is_long_integer(text) => {
            let takes_floats = choices.iter().any(|choice| allows(choice, &0.5.into()));
            exact_json::as_float(text).filter(|_| takes_floats).map(Value::from)
        }
        text => exact_json::from_str(text).ok().filter(|read: &Value| !read.is_string()),
    }
}

/// Whether `schema` allows a value of this type.
fn allows(schema: &Value, value: &Value) -> bool {
    let is_named = |name: &Value| match (name.as_str().unwrap_or_default(), value) {
        ("integer", Value::Number(number)) => {
            number.as_f64().is_some_and(|number| number.fract() == 0.0)
        }
        ("null", Value::Null)
        | ("boolean", Value::Bool(_))
        | ("number", Value::Number(_))
        | ("string", Value::String(_))
        | ("array", Value::Array(_))
        | ("object", Value::Object(_)) => true,
        _ => false,
    };
    match schema.get("type") {
        Some(Value::Array(names)) => names.iter().any(is_named),
        Some(name) => is_named(name),
        None => {
            let mut literals = items(&schema["enum"]).iter().chain(schema.get("const"));
            literals.any(|literal| std::mem::discriminant(literal) == std::mem::discriminant(value))
        }
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn kind_in_words(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "a boolean",
        Value::Number(_) => "a number",
        Value::String(_) => "text",
        Value::Array(_) => "a list",
        Value::Object(_) => "an object",
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_certain_meaning_is_taken() {
        let (integer, string) = (json!({"type": "integer"}), json!({"type": "string"}));
        let number = json!({"type": "number"});
        for (schema, given, meant) in [
            (&integer, json!(" 100"), json!(100)),
            (&integer, json!("007"), json!("007")),
            (&integer, json!("1.5"), json!("1.5")),
            (&integer, json!("1,000"), json!("1,000")),
            (&integer, json!("123456789012345678901"), json!("123456789012345678901")),
            (&integer, json!("100000000000000000000"), json!("100000000000000000000")),
            (&number, json!("100000000000000000000"), json!(1e20)),
            (&number, json!("100000000000000000001"), json!("100000000000000000001")),
            (
                &json!({"type": "array"}),
                json!("[100000000000000000001]"),
                json!(["100000000000000000001"]),
            ),
            (&string, json!(94107), json!(94107)),
            (&string, json!(1.1), json!(1.1)),
            (&string, json!("100"), json!("100")),
            (&json!({"type": "boolean"}), json!("False"), json!(false)),
            (&json!({"type": "boolean"}), json!("no"), json!("no")),
            (&json!({"type": ["string", "integer"]}), json!("1"), json!("1")),
            (&json!({"anyOf": [integer, {"type": "null"}]}), json!("1"), json!(1)),
            (&json!({"anyOf": [integer, {}]}), json!("1"), json!("1")),
            (&json!({"type": "array", "items": integer}), json!(r#"["1", 2]"#), json!([1, 2])),
            (&json!({"enum": [1, 2]}), json!("2"), json!(2)),
            (&json!({"$ref": "#/$defs/count"}), json!("2"), json!(2)),
            (&json!({"$ref": "#/properties/x"}), json!("2"), json!("2")),
            (&integer, json!(null), json!(null)),
        ] {
            let schema = json!({"type": "object", "properties": {"x": schema}, "required": ["x"], "$defs": {"count": integer}});
            let mut args = json!({"x": given});
            let changes = coerce(&mut args, &schema);
            assert_eq!(
                (&args["x"], changes.is_empty()),
                (&meant, given == meant),
                "{given} for {schema}"
            );
        }
    }
}
