//! Says in a line how some JSON is built, so that a model can write code for it without reading it.

use serde_json::{Map, Value};

use crate::call::declaration::key;

const MAX_DEPTH: usize = 4;
const MAX_FIELDS: usize = 24;
/// How many items of a list are looked at.
const SAMPLE: usize = 1000;

/// Such as `{orders: [5000 × {id: number, note?: string | null}]}`.
pub(super) fn of(value: &Value) -> String {
    of_all(&[value], 0)
}

/// The shape that covers all of `values`.
fn of_all(values: &[&Value], depth: usize) -> String {
    let objects: Vec<_> = values.iter().filter_map(|value| value.as_object()).collect();
    let lists: Vec<_> = values.iter().filter_map(|value| value.as_array()).collect();
    let has = |is_kind: fn(&Value) -> bool| values.iter().any(|value| is_kind(value));
    let kinds = [
        (!objects.is_empty()).then(|| of_objects(&objects, depth)),
        (!lists.is_empty()).then(|| of_lists(&lists, depth)),
        has(Value::is_string).then(|| "string".into()),
        has(Value::is_number).then(|| "number".into()),
        has(Value::is_boolean).then(|| "boolean".into()),
        has(Value::is_null).then(|| "null".into()),
    ];
    kinds.into_iter().flatten().collect::<Vec<_>>().join(" | ")
}

fn of_lists(lists: &[&Vec<Value>], depth: usize) -> String {
    let items: Vec<_> = lists.iter().copied().flatten().take(SAMPLE).collect();
    let item = if depth < MAX_DEPTH { of_all(&items, depth + 1) } else { "…".into() };
    match lists {
        [only] if !only.is_empty() => format!("[{} × {item}]", only.len()),
        _ => format!("[{item}]"),
    }
}

fn of_objects(objects: &[&Map<String, Value>], depth: usize) -> String {
    if depth == MAX_DEPTH {
        return "{…}".into();
    }
    let mut names = Vec::new();
    for name in objects.iter().flat_map(|object| object.keys()) {
        if names.len() <= MAX_FIELDS && !names.contains(&name) {
            names.push(name);
        }
    }
    let field = |name: &&String| {
        let values: Vec<_> = objects.iter().filter_map(|object| object.get(*name)).collect();
        let mark = if values.len() < objects.len() { "?" } else { "" };
        format!("{}{mark}: {}", key(name), of_all(&values, depth + 1))
    };
    let mut fields: Vec<_> = names.iter().take(MAX_FIELDS).map(field).collect();
    fields.extend((names.len() > MAX_FIELDS).then(|| "…".into()));
    format!("{{{}}}", fields.join(", "))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_items_of_a_list_are_described_together() {
        let value =
            json!({ "orders": [{ "id": 1, "note": null }, { "id": 2 }, { "id": 3, "note": "x" }] });
        assert_eq!(of(&value), "{orders: [3 × {id: number, note?: string | null}]}");
    }
}
