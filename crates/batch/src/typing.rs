//! Gives a cell the type that a JSON Schema asks for.

use llm_do_host::{project::runtime::exact_json, worktree::text::unix_lines};
use serde_json::Value;

use crate::data::{Kind, spelling::Spelling, start_of, to_text};

/// References can go in a circle.
const MAX_DEPTH: usize = 8;

/// `schema`, or the part of `root` that it refers to.
pub(crate) fn resolved<'a>(schema: &'a Value, root: &'a Value) -> &'a Value {
    let target = |schema: &&'a Value| root.pointer(schema["$ref"].as_str()?.strip_prefix('#')?);
    std::iter::successors(Some(schema), target).take(MAX_DEPTH).last().unwrap_or(schema)
}

/// What a schema allows, through its references and alternatives.
#[derive(Default)]
struct Allowed<'a> {
    types: Vec<&'a str>,
    choices: Vec<&'a Value>,
    items: Option<&'a Value>,
}

impl<'a> Allowed<'a> {
    fn of(schema: &'a Value, root: &'a Value) -> Self {
        const MAX_PARTS: usize = 200;
        let mut allowed = Self::default();
        let mut pending = vec![schema];
        for _ in 0..MAX_PARTS {
            let Some(part) = pending.pop().map(|part| resolved(part, root)) else { break };
            let list = |key| part.get(key).and_then(Value::as_array).into_iter().flatten();
            allowed.types.extend(list("type").chain(part.get("type")).filter_map(Value::as_str));
            allowed.choices.extend(list("enum").chain(part.get("const")));
            allowed.items = allowed.items.or(part.get("items"));
            pending.extend(list("anyOf").chain(list("oneOf")).chain(list("allOf")));
        }
        allowed
    }

    fn has(&self, name: &str) -> bool {
        self.types.contains(&name)
    }

    /// The one choice that `text` spells, in any letter case.
    fn choice(&self, text: &str) -> Option<Value> {
        let exact = self.choices.iter().find(|choice| to_text(choice) == text);
        let mut alike = self
            .choices
            .iter()
            .filter(|choice| to_text(choice).to_lowercase() == text.to_lowercase());
        exact
            .or_else(|| alike.next().filter(|_| alike.next().is_none()))
            .map(|&choice| choice.clone())
    }
}

/// Converts a cell. Returns `None` for an empty cell that may be left out. An error is worded to
/// follow the column's name.
pub(crate) fn convert(
    cell: &Value,
    (kind, spelling): (&Kind, Spelling),
    schema: &Value,
    root: &Value,
    is_required: bool,
) -> Result<Option<Value>, String> {
    let allowed = Allowed::of(schema, root);
    let takes_text = allowed.types.is_empty() || allowed.has("string");
    let text = match cell {
        Value::String(text) if *kind == Kind::Exact && takes_text => {
            return Ok(Some(allowed.choice(text).unwrap_or_else(|| cell.clone())));
        }
        Value::String(text) => text.trim(),
        Value::Null if *kind == Kind::Table => "",
        Value::Null if !allowed.has("null") && !is_required => return Ok(None),
        Value::Number(number) if allowed.types == ["string"] => {
            return Ok(Some(number.to_string().into()));
        }
        // A spreadsheet gives a cell its type by itself, so the schema has the last word.
        Value::Number(number) if *kind == Kind::Table && allowed.has("number") => {
            return Ok(Some(number.clone().into()));
        }
        Value::Number(_) | Value::Bool(_) if *kind == Kind::Table && !allowed.types.is_empty() => {
            return convert(
                &to_text(cell).into(),
                (kind, Spelling::Point),
                schema,
                root,
                is_required,
            );
        }
        other => return Ok(Some(other.clone())),
    };
    let wrong = |what: &str| format!("is `{}`, which is not {what}", start_of(text));
    if text.is_empty() && !is_required {
        return Ok(None);
    }
    Ok(Some(if text.is_empty() && allowed.has("null") {
        Value::Null
    } else if let Some(choice) = allowed.choice(text) {
        choice
    } else if takes_text {
        unix_lines(text.into()).into()
    } else if text.is_empty() && !allowed.has("array") {
        return Err("is empty".into());
    } else if allowed.has("number") || allowed.has("integer") {
        spelling.read(text, !allowed.has("number"))?.into()
    } else if allowed.has("boolean") {
        match text.to_lowercase().as_str() {
            "true" | "yes" | "y" | "1" => true.into(),
            "false" | "no" | "n" | "0" => false.into(),
            _ => return Err(wrong("true or false")),
        }
    } else if allowed.has("array") && !text.starts_with('[') {
        let items = allowed.items.map(|items| Allowed::of(items, root)).unwrap_or_default();
        let is_plain = items.types.is_empty() || items.has("string");
        let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
        let item = |line: &str| {
            if is_plain { Ok(line.into()) } else { exact_json::from_str::<Value>(line) }
        };
        lines
            .map(item)
            .collect::<Result<_, _>>()
            .map_err(|_| wrong("a JSON list, or an item a line"))?
    } else {
        exact_json::from_str(text).map_err(|_| wrong("JSON"))?
    }))
}
