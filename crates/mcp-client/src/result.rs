//! Converts a tool's result for a model, with a note in place of any content that a model cannot
//! read.

use llm_do_runtime::{ToolOutput, events::Attachment, exact_json};
use serde_json::Value;

const TAKEN: [&str; 5] = ["image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf"];

/// The texts and the files in blocks of content.
pub(crate) fn parts<'a>(
    blocks: impl IntoIterator<Item = &'a Value>,
) -> (Vec<String>, Vec<Attachment>) {
    let (mut texts, mut files) = (Vec::new(), Vec::new());
    for block in blocks {
        let inner = block.get("resource").unwrap_or(block);
        let text_of = |key| inner.get(key).and_then(Value::as_str);
        let kind = block["type"].as_str().unwrap_or("content");
        let (name, media_type) =
            (text_of("uri").unwrap_or(kind), text_of("mimeType").unwrap_or("of unknown type"));
        match (text_of("text"), text_of("data").or(text_of("blob"))) {
            (Some(text), _) if kind == "resource" => texts.push(format!("{name}:\n{text}")),
            (Some(text), _) => texts.push(text.to_owned()),
            (None, Some(data)) if TAKEN.contains(&media_type) => {
                files.push(Attachment::base64(name, media_type, data));
            }
            (None, Some(_)) => {
                texts.push(format!("[{name} ({media_type}) is left out: a model cannot take it]"));
            }
            (None, None) => texts.push(block.to_string()),
        }
    }
    (texts, files)
}

fn spells(text: &str, value: &Value) -> bool {
    value == text || exact_json::from_str::<Value>(text).is_ok_and(|parsed| parsed == *value)
}

/// Whether the structured content only wraps the text. It must be an object, so SDKs put any other
/// result under a single key.
fn only_wraps(structured: &Value, content: &Value, texts: &[String]) -> bool {
    let inner = structured
        .as_object()
        .filter(|fields| fields.len() == 1)
        .and_then(|fields| fields.get("result").or(fields.get("content")));
    let is_one_each = |items: &Vec<Value>| {
        !items.is_empty()
            && items.len() == texts.len()
            && texts.iter().zip(items).all(|(text, item)| spells(text, item))
    };
    inner.is_some_and(|inner| {
        !texts.is_empty() && spells(&texts.join("\n"), inner)
            || inner
                .as_array()
                .is_some_and(|items| is_one_each(items) || !items.is_empty() && inner == content)
    })
}

/// What code gets. Its type is always the one that the tool is declared with: the object of its output
/// schema, or a text if it has none. A result that lacks that object is an error.
pub(crate) fn for_code(mut result: Value, has_output_schema: bool) -> ToolOutput {
    if result["isError"] == true {
        return to_output(&result);
    }
    let (texts, files) = parts(result["content"].as_array().into_iter().flatten());
    let content = match result.get_mut("structuredContent").map(Value::take) {
        None | Some(Value::Null) if has_output_schema => {
            let text = texts.join("\n");
            let Ok(object @ Value::Object(_)) = exact_json::from_str(&text) else {
                let fault =
                    "the call was made, but its result is not the object that the tool declares";
                return ToolOutput::new(format!("{fault}: {text}")).failed_if(true);
            };
            object
        }
        None | Some(Value::Null) => texts.join("\n").into(),
        Some(structured) if has_output_schema => structured,
        Some(structured) => structured.to_string().into(),
    };
    files.into_iter().fold(ToolOutput::new(content), ToolOutput::with_attachment)
}

pub(crate) fn to_output(result: &Value) -> ToolOutput {
    let (mut texts, files) = parts(result["content"].as_array().into_iter().flatten());
    let structured = result.get("structuredContent").filter(|structured| {
        !structured.is_null() && !only_wraps(structured, &result["content"], &texts)
    });
    // Servers repeat their structured content as text, for old clients.
    texts.retain(|text| structured.is_none_or(|structured| !spells(text, structured)));
    let text = texts.join("\n");
    let output = match structured {
        None if text.is_empty() && !files.is_empty() => ToolOutput::new("The result is attached."),
        None => ToolOutput::new(text),
        Some(structured) if text.is_empty() => ToolOutput::new(structured.clone()),
        Some(structured) => ToolOutput::new(format!("{text}\n{structured}")),
    };
    files.into_iter().fold(output, ToolOutput::with_attachment).failed_if(result["isError"] == true)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_object_that_is_sent_as_text_keeps_its_long_integers() {
        let text = r#"{"id": 123456789012345678901234}"#;
        let result = serde_json::json!({ "content": [{ "type": "text", "text": text }] });
        let expected = ToolOutput::new(serde_json::json!({ "id": "123456789012345678901234" }));
        assert_eq!(format!("{:?}", for_code(result, true)), format!("{expected:?}"));
    }
}
