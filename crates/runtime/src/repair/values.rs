//! Converts a value to the type or the letter case that its schema asks for, if the conversion is
//! unambiguous.
//!
//! A value that the schema allows is never changed. A value that cannot be converted is left for
//! validation, which tells the model what is wrong.

use serde_json::Value;

use crate::exact_json;

/// How many schemas are visited for one value. This ends a cycle of references.
const MAX_SCHEMAS: usize = 64;
const MAX_NAMED_CHANGES: usize = 8;

/// Converts the types and the letter case of the values in `args`, and describes each change.
pub(super) fn coerce(args: &mut Value, schema: &Value) -> Vec<String> {
    changes(args, Coercion { root: schema, converts_types: true, changes: Vec::new() })
}

/// Like [`coerce`], but only for the letter case of choices.
pub(crate) fn match_case(answer: &mut Value, schema: &Value) -> Vec<String> {
    changes(answer, Coercion { root: schema, converts_types: false, changes: Vec::new() })
}

fn changes(value: &mut Value, mut coercion: Coercion<'_>) -> Vec<String> {
    coercion.mend(value, coercion.root, "");
    if coercion.changes.len() > MAX_NAMED_CHANGES {
        let more = coercion.changes.split_off(MAX_NAMED_CHANGES).len();
        coercion.changes.push(format!("and {more} more"));
    }
    coercion.changes
}

struct Coercion<'a> {
    root: &'a Value,
    converts_types: bool,
    changes: Vec<String>,
}

impl<'a> Coercion<'a> {
    fn mend(&mut self, value: &mut Value, schema: &'a Value, path: &str) {
        let Some(choices) = self.choices(schema) else {
            // A schema that names no type can still describe fields or items.
            let target = schema["$ref"].as_str().and_then(|reference| self.target(reference));
            return self.mend_inside(value, target.unwrap_or(schema), path);
        };
        let fits = |value: &Value| choices.iter().any(|choice| allows(choice, value));
        if let Some(meant) = in_listed_case(value, &choices) {
            let place = if path.is_empty() { String::new() } else { format!(" in `{path}`") };
            self.changes.push(format!("{value}{place} is taken as {meant}"));
            *value = meant.clone();
        }
        if self.converts_types && !fits(value) {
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
                let has_patterns = schema.get("patternProperties").is_some();
                let for_others = schema.get("additionalProperties").filter(|_| !has_patterns);
                let Some(field_schema) = schema["properties"].get(key).or(for_others) else {
                    return true;
                };
                let is_required = || items(&schema["required"]).iter().any(|name| name == key);
                if self.converts_types
                    && field.is_null()
                    && self.forbids_null(field_schema)
                    && !is_required()
                {
                    self.changes.push(format!("`{}` is null, and is left out", below(key)));
                    return false;
                }
                self.mend(field, field_schema, &below(key));
                true
            }),
            Value::Array(list) => {
                for (index, item) in list.iter_mut().enumerate() {
                    let item_schema = schema["prefixItems"].get(index).unwrap_or(&schema["items"]);
                    self.mend(item, item_schema, &below(&index.to_string()));
                }
            }
            _ => {}
        }
    }

    fn target(&self, reference: &str) -> Option<&'a Value> {
        self.root.pointer(reference.strip_prefix('#')?)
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
                pending.push(self.target(reference)?);
            } else if ["type", "enum", "const"].iter().any(|key| schema.get(key).is_some()) {
                choices.push(schema);
            } else if let [only] = items(&schema["allOf"]) {
                pending.push(only);
            } else {
                pending.extend(schema.get("anyOf").or(schema.get("oneOf"))?.as_array()?);
            }
        }
        None
    }
}

/// The one listed text that differs from `value` only in letter case, if `value` is not allowed.
fn in_listed_case<'a>(value: &Value, choices: &[&'a Value]) -> Option<&'a Value> {
    let text = value.as_str()?;
    let mut listed = Vec::new();
    for choice in choices.iter().filter(|choice| allows(choice, value)) {
        // An alternative that lists nothing may allow the text as it is.
        literals(choice).next()?;
        listed.extend(literals(choice));
    }
    if listed.contains(&value) {
        return None;
    }
    let lowered = text.to_lowercase();
    listed.retain(|literal| literal.as_str().is_some_and(|text| text.to_lowercase() == lowered));
    let first = *listed.first()?;
    listed.iter().all(|&other| other == first).then_some(first)
}

fn literals(schema: &Value) -> impl Iterator<Item = &Value> {
    items(&schema["enum"]).iter().chain(schema.get("const"))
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
        None => literals(schema)
            .any(|literal| std::mem::discriminant(literal) == std::mem::discriminant(value)),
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

    #[test]
    fn letter_case_is_mended_only_where_one_choice_is_meant() {
        let label = json!({"enum": ["fraud", "Été", "us", "US"]});
        let reference = json!({"$ref": "#/$defs/label"});
        for (schema, given, meant) in [
            (&label, json!("Fraud"), json!("fraud")),
            (&label, json!("ÉTÉ"), json!("Été")),
            (&label, json!("US"), json!("US")),
            (&label, json!("Us"), json!("Us")),
            (&label, json!("frauds"), json!("frauds")),
            (&json!({"oneOf": [{"const": "a"}, {"const": "b"}]}), json!("B"), json!("b")),
            (&json!({"anyOf": [reference, {"type": "null"}]}), json!("Fraud"), json!("fraud")),
            (&json!({"anyOf": [label, {"type": "string"}]}), json!("Fraud"), json!("Fraud")),
            (&json!({"allOf": [reference]}), json!("Fraud"), json!("fraud")),
            (&json!({"items": label}), json!(["Fraud", "us"]), json!(["fraud", "us"])),
            (&json!({"prefixItems": [{}, label]}), json!(["ÉTÉ", "ÉTÉ"]), json!(["ÉTÉ", "Été"])),
            (&json!({"additionalProperties": label}), json!({"a": "Fraud"}), json!({"a": "fraud"})),
            (&json!({"type": "integer"}), json!("1"), json!("1")),
        ] {
            let schema = json!({"properties": {"x": schema}, "$defs": {"label": label}});
            let mut answer = json!({"x": given});
            let changes = match_case(&mut answer, &schema);
            assert_eq!((&answer["x"], changes.is_empty()), (&meant, given == meant), "{schema}");
        }
    }
}
