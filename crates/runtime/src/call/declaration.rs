//! A tool as a script sees it: its name as an identifier, and its types in TypeScript.

use serde_json::Value;

use super::spec::ToolSpec;

/// The most schemas that one type spells out. References could make it endless otherwise.
const MAX_SCHEMAS: usize = 300;
const MAX_DEPTH: usize = 12;
const UNKNOWN: &str = "unknown";

/// `name` with `_` for each character that JavaScript does not allow after a dot.
pub fn identifier(name: &str) -> String {
    let legal = |(position, letter): (usize, char)| {
        let fits = letter.is_ascii_alphabetic() || (position > 0 && letter.is_ascii_digit());
        if fits { letter } else { '_' }
    };
    name.chars().enumerate().map(legal).collect()
}

/// The tool as a method. It has no comments, since the model has the tool's own description too.
pub fn declaration(tool: &ToolSpec) -> String {
    let arguments = type_of(tool.parameters());
    let result = tool.result_schema.as_ref().map_or_else(|| UNKNOWN.into(), type_of);
    format!("{}(args: {arguments}): Promise<{result}>;", identifier(tool.name()))
}

fn type_of(schema: &Value) -> String {
    Speller { root: schema, left: MAX_SCHEMAS, open_references: Vec::new() }.spell(schema, 0)
}

struct Speller<'a> {
    root: &'a Value,
    left: usize,
    open_references: Vec<&'a str>,
}

impl<'a> Speller<'a> {
    fn spell(&mut self, schema: &'a Value, depth: usize) -> String {
        if self.left == 0 || depth > MAX_DEPTH {
            return UNKNOWN.into();
        }
        self.left -= 1;
        if let Some(reference) = schema["$ref"].as_str() {
            return self.spell_reference(reference, depth);
        }
        if let Some(value) = schema.get("const") {
            return value.to_string();
        }
        if let Some(values) = schema["enum"].as_array() {
            return join(values.iter().map(Value::to_string), " | ");
        }
        for (key, sign) in [("anyOf", " | "), ("oneOf", " | "), ("allOf", " & ")] {
            if let Some(parts) = schema[key].as_array().filter(|_| schema["properties"].is_null()) {
                return join(parts.iter().map(|part| self.spell(part, depth + 1)), sign);
            }
        }
        match &schema["type"] {
            Value::Array(kinds) => {
                let kinds = kinds.iter().filter_map(Value::as_str);
                join(kinds.map(|kind| self.spell_as(kind, schema, depth)), " | ")
            }
            Value::String(kind) => self.spell_as(kind, schema, depth),
            _ if schema["properties"].is_object() => self.spell_object(schema, depth),
            _ => UNKNOWN.into(),
        }
    }

    fn spell_reference(&mut self, reference: &'a str, depth: usize) -> String {
        let target = reference.strip_prefix('#').and_then(|path| self.root.pointer(path));
        let Some(target) = target.filter(|_| !self.open_references.contains(&reference)) else {
            return UNKNOWN.into();
        };
        self.open_references.push(reference);
        let spelt = self.spell(target, depth + 1);
        self.open_references.pop();
        spelt
    }

    fn spell_as(&mut self, kind: &str, schema: &'a Value, depth: usize) -> String {
        match kind {
            "string" | "number" | "boolean" | "null" => kind.into(),
            "integer" => "number".into(),
            "array" => format!("Array<{}>", self.spell(&schema["items"], depth + 1)),
            "object" => self.spell_object(schema, depth),
            _ => UNKNOWN.into(),
        }
    }

    fn spell_object(&mut self, schema: &'a Value, depth: usize) -> String {
        let Some(properties) = schema["properties"].as_object() else {
            return match &schema["additionalProperties"] {
                Value::Bool(false) => "{}".into(),
                other => format!("Record<string, {}>", self.spell(other, depth + 1)),
            };
        };
        let required = schema["required"].as_array().map_or(&[][..], Vec::as_slice);
        let fields = properties.iter().map(|(name, field)| {
            let mark = if required.iter().any(|it| it == name) { "" } else { "?" };
            format!("{}{mark}: {}", key(name), self.spell(field, depth + 1))
        });
        format!("{{{}}}", fields.collect::<Vec<_>>().join(", "))
    }
}

/// A field's name, in quotes if it needs them.
pub(crate) fn key(name: &str) -> String {
    if !name.is_empty() && identifier(name) == name {
        name.into()
    } else {
        Value::from(name).to_string()
    }
}

fn join(parts: impl Iterator<Item = String>, sign: &str) -> String {
    let parts: Vec<_> = parts.collect();
    if parts.is_empty() { "never".into() } else { parts.join(sign) }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_tool_is_declared_with_its_arguments_and_its_result() {
        let parameters = json!({
            "type": "object",
            "properties": {
                "state": { "enum": ["open", "paid"] },
                "max-rows": { "type": ["integer", "null"] },
            },
            "required": ["state"],
        });
        let tool = ToolSpec::new("my-shop__orders", "", parameters)
            .returning(json!({ "type": "array", "items": { "type": "string" } }));
        assert_eq!(
            declaration(&tool),
            r#"my_shop__orders(args: {state: "open" | "paid", "max-rows"?: number | null}): Promise<Array<string>>;"#
        );
    }

    #[test]
    fn a_schema_that_refers_to_itself_is_spelt_once() {
        let node = json!({ "properties": { "next": { "$ref": "#/$defs/node" } } });
        let schema = json!({ "$ref": "#/$defs/node", "$defs": { "node": node } });
        assert_eq!(type_of(&schema), "{next?: unknown}");
    }

    #[test]
    fn references_that_multiply_give_a_short_type() {
        let level = |n: u32| {
            let below = json!({ "$ref": format!("#/$defs/{}", n + 1) });
            (n.to_string(), json!({ "anyOf": vec![below; 30] }))
        };
        let levels: serde_json::Map<_, _> = (0..10).map(level).collect();
        assert!(type_of(&json!({ "$ref": "#/$defs/0", "$defs": levels })).len() < 10_000);
    }
}
