//! Gives a cell the type that a JSON Schema asks for.

use llm_do_host::project::runtime::exact_json;
use serde_json::{Number, Value};

use crate::data::{Kind, start_of};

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
        let spelt = |choice: &Value| crate::data::to_text(choice);
        let exact = self.choices.iter().find(|choice| spelt(choice) == text);
        let mut alike = self
            .choices
            .iter()
            .filter(|choice| spelt(choice).to_lowercase() == text.to_lowercase());
        exact
            .or_else(|| alike.next().filter(|_| alike.next().is_none()))
            .map(|&choice| choice.clone())
    }
}

/// Converts a cell. Returns `None` for an empty cell that may be left out. An error is worded to
/// follow the column's name.
pub(crate) fn convert(
    cell: &Value,
    kind: &Kind,
    schema: &Value,
    root: &Value,
    is_required: bool,
) -> Result<Option<Value>, String> {
    let allowed = Allowed::of(schema, root);
    let takes_text = allowed.types.is_empty() || allowed.has("string");
    let text = match cell {
        Value::String(text) if *kind == Kind::Json && takes_text => {
            return Ok(Some(allowed.choice(text).unwrap_or_else(|| cell.clone())));
        }
        Value::String(text) => text.trim(),
        Value::Null if !allowed.has("null") && !is_required => return Ok(None),
        Value::Number(number) if allowed.types == ["string"] => {
            return Ok(Some(number.to_string().into()));
        }
        other => return Ok(Some(other.clone())),
    };
    let has_semicolons = *kind == Kind::Table { has_semicolons: true };
    let wrong = |what: &str| format!("is `{}`, which is not {what}", start_of(text));
    if text.is_empty() && !is_required {
        return Ok(None);
    }
    Ok(Some(if text.is_empty() && allowed.has("null") {
        Value::Null
    } else if let Some(choice) = allowed.choice(text) {
        choice
    } else if takes_text {
        text.into()
    } else if text.is_empty() && !allowed.has("array") {
        return Err("is empty".into());
    } else if allowed.has("number") || allowed.has("integer") {
        number(text, !allowed.has("number"), has_semicolons)?.into()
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

/// Reads `1234.5`, `1,234.5`, `1.234,5` and `1 234,5`, and refuses what could be read in two ways.
fn number(text: &str, is_whole: bool, has_semicolons: bool) -> Result<Number, String> {
    let plain = text.replace('−', "-").replace([' ', '\u{a0}', '\u{202f}', '\'', '’'], "_");
    if exact_json::is_long_integer(&plain) {
        let float = exact_json::as_float(&plain).filter(|_| !is_whole);
        return float.and_then(Number::from_f64).ok_or_else(|| exact_json::TOO_LONG.into());
    }
    let [with_point, with_comma] = [('.', ','), (',', '.')].map(|(decimal, thousands)| {
        read_number(&plain, decimal, thousands).filter(|number| !is_whole || !number.is_f64())
    });
    match (with_point, with_comma) {
        // In a comma-separated file, a point is a decimal point.
        (Some(one), Some(other)) if one != other && (has_semicolons || text.contains(',')) => {
            Err(format!(
                "is `{text}`, which could mean {one} or {other}; write it without a thousands separator, or with more or fewer decimals"
            ))
        }
        (Some(number), _) => Ok(number),
        (None, Some(number)) if has_semicolons || text.contains(',') => Ok(number),
        _ => Err(format!(
            "is `{}`, which is not a {}number",
            start_of(text),
            if is_whole { "whole " } else { "" }
        )),
    }
}

fn read_number(text: &str, decimal: char, thousands: char) -> Option<Number> {
    let (whole, fraction) = text.split_once(decimal).unwrap_or((text, ""));
    let groups: Vec<_> = whole.split([thousands, '_']).collect();
    let lead = groups[0].trim_start_matches(['-', '+']);
    let is_grouped = (1..=3).contains(&lead.len())
        && !lead.starts_with('0')
        && groups[1..].iter().all(|group| group.len() == 3);
    if groups.len() > 1 && !is_grouped {
        return None;
    }
    let digits = groups.concat();
    if let Some(exact) = digits.parse().ok().filter(|_| fraction.bytes().all(|digit| digit == b'0'))
    {
        return Number::from_i128(exact);
    }
    if fraction.is_empty() && exact_json::is_long_integer(digits.trim_start_matches(['+', '0'])) {
        return None;
    }
    let point = if fraction.is_empty() { "" } else { "." };
    Number::from_f64(format!("{digits}{point}{fraction}").parse().ok()?)
}
