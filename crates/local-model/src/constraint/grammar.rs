//! What a reply may be, in llguidance's dialect of Lark.
//!
//! The lexer is greedy and never goes back. So where a call and an answer can begin alike, the call
//! is spelled in the same small pieces as JSON is.

use serde_json::{Value, json};

use crate::chat::{CALL_CLOSE, CALL_OPEN, THINK_OPEN};

/// Whitespace is allowed only where models are trained to write it, and only this much, since a
/// model that is stuck would write it for ever.
const GAP: &str = r"GAP: /[ \n]{1,2}/";

/// The name of a tool, and the schema of its arguments.
pub(super) type Tool<'a> = (&'a str, &'a Value);

/// How the grammar of a whole reply begins.
#[derive(Clone, Copy)]
pub(super) enum Opening {
    Direct,
    /// The model may open its thinking, which the grammar then has no say in.
    MayThink,
    AfterThinking,
}

/// JSON of `schema` alone.
pub(super) fn value(schema: &Value) -> String {
    format!("start: {}", json_of(schema))
}

/// A whole reply: an answer of `schema`, or else calls of `tools`.
pub(super) fn reply(opening: Opening, schema: &Value, tools: &[Tool<'_>], bare: bool) -> String {
    let start = match opening {
        Opening::Direct => "body".into(),
        Opening::MayThink => format!("body | {}", literal(THINK_OPEN)),
        Opening::AfterThinking => "GAP? body".into(),
    };
    let answer = format!("start: {start}\nanswer: {}\n", json_of(schema));
    if tools.is_empty() {
        return format!("{answer}body: answer\n{GAP}");
    }
    let bare_call = if bare { "| bare" } else { "" };
    let open = literal(CALL_OPEN);
    let body = format!("body: answer | {open} tagged (GAP? {open} tagged)* {bare_call}");
    format!("{answer}{body}\n{}", calls(tools))
}

/// What follows a call's opening tag, up to and with the closing one.
pub(super) fn tagged_call(tools: &[Tool<'_>]) -> String {
    format!("start: tagged\n{}", calls(tools))
}

/// A call as Llama 3 writes it.
pub(super) fn bare_call(tools: &[Tool<'_>]) -> String {
    format!("start: bare\n{}", calls(tools))
}

/// The rules `tagged` and `bare`. A model whose template knows no tools is asked for a list.
fn calls(tools: &[Tool<'_>]) -> String {
    let object = |key: &str| {
        let choices = tools.iter().enumerate().map(|(index, (name, _))| {
            format!(r#"{} ", " {key} ": " arguments_{index}"#, string(name))
        });
        let choices = choices.collect::<Vec<_>>().join(" | ");
        format!(r#""{{" {} ": " ({choices}) "}}""#, string("name"))
    };
    let mut rules = vec![
        format!("tagged: GAP? (call | list) GAP? {}", literal(CALL_CLOSE)),
        r#"list: "[" GAP? (call ("," GAP? call)* GAP?)? "]""#.into(),
        format!("call: {}", object(&string("arguments"))),
        format!(
            "bare: {}",
            object(&format!("({} | {})", string("parameters"), string("arguments")))
        ),
        GAP.into(),
    ];
    for (index, (_, schema)) in tools.iter().enumerate() {
        rules.push(format!("arguments_{index}: {}", json_of(schema)));
    }
    rules.join("\n")
}

/// JSON on one line, as chat templates write it. With its whitespace fixed, most of it is forced.
fn json_of(schema: &Value) -> String {
    let mut schema = if schema == true { json!({}) } else { schema.clone() };
    if let Some(fields) = schema.as_object_mut() {
        let options = json!({
            "whitespace_flexible": false,
            "item_separator": ", ",
            "key_separator": ": ",
            // A keyword that llguidance lacks is left to the runtime's check, and the rest still hold.
            "lenient": true,
        });
        fields.insert("x-guidance".into(), options);
    }
    format!("%json {schema}")
}

/// Matches exactly `text`. Lark quotes as JSON does.
fn literal(text: &str) -> String {
    Value::from(text).to_string()
}

/// Matches `text` as a JSON string.
fn string(text: &str) -> String {
    literal(&literal(text))
}
