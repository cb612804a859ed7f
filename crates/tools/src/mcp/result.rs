//! Passes on all of a result that a model can take, and names what it cannot.

use llm_do_runtime::{ToolOutput, events::Attachment};
use serde_json::Value;

const TAKEN: [&str; 5] = ["image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf"];

pub(super) fn to_output(result: &Value) -> ToolOutput {
    let structured = result.get("structuredContent").filter(|structured| !structured.is_null());
    let (mut texts, mut files) = (Vec::new(), Vec::new());
    for block in result["content"].as_array().into_iter().flatten() {
        let inner = block.get("resource").unwrap_or(block);
        let text_of = |key| inner.get(key).and_then(Value::as_str);
        let kind = block["type"].as_str().unwrap_or("content");
        let (name, media_type) =
            (text_of("uri").unwrap_or(kind), text_of("mimeType").unwrap_or("of unknown type"));
        match (text_of("text"), text_of("data").or(text_of("blob"))) {
            (Some(text), _) if kind == "resource" => texts.push(format!("{name}:\n{text}")),
            // Servers repeat their structured content as text, for old clients.
            (Some(text), _)
                if structured.is_some()
                    && serde_json::from_str::<Value>(text).ok().as_ref() == structured => {}
            (Some(text), _) => texts.push(text.to_owned()),
            (None, Some(data)) if TAKEN.contains(&media_type) => {
                files.push(Attachment::base64(name, media_type, data))
            }
            (None, Some(_)) => {
                texts.push(format!("[{name} ({media_type}) is left out: a model cannot take it]"))
            }
            (None, None) => texts.push(block.to_string()),
        }
    }
    let text = texts.join("\n");
    let output = match structured {
        None if text.is_empty() && !files.is_empty() => ToolOutput::new("The result is attached."),
        None => ToolOutput::new(text),
        Some(structured) if text.is_empty() => ToolOutput::new(structured.clone()),
        Some(structured) => ToolOutput::new(format!("{text}\n{structured}")),
    };
    files.into_iter().fold(output, ToolOutput::with_attachment).failed_if(result["isError"] == true)
}
