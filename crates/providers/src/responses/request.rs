//! Encodes a request in the OpenAI Responses dialect.

use llm_do_runtime::{
    ModelError,
    events::{
        AssistantTurn, BlockContent, Message, ReasoningEffort, ServerTool, ServerToolType,
        ToolChoice, ToolResult,
    },
};
use serde_json::{Value, json};

use super::KEY;
use crate::{
    content::{Content, legal_name, parameters},
    encoder::Encoder,
    history::History,
    json::{items_of, pruned},
    names,
    recipient::Recipient,
};

pub(crate) fn encode(encoder: &Encoder<'_>) -> Result<Vec<u8>, ModelError> {
    let Encoder { model, request, quirks, .. } = encoder;
    let settings = request.settings;
    let mut history = History::encode(encoder, |input, message, turn| {
        match message {
            Message::User(user) => {
                let content: Value = user
                    .parts
                    .iter()
                    .map(|piece| Content::of(piece).map(part))
                    .collect::<Result<_, _>>()?;
                input.push(json!({ "role": "user", "content": content }));
            }
            Message::Assistant(turn) => input.extend(assistant_items(model, turn)),
            Message::ToolResults(results) => {
                for result in results {
                    input.push(json!({ "type": "function_call_output", "call_id": model.call_id(turn, &result.call_id), "output": output(result)? }));
                }
            }
        }
        Ok(())
    })?;
    let mut instructions = Some(request.instructions).filter(|text| !text.is_empty());
    // From GPT-6.2 on, `instructions` is not cached, and the messages are.
    if let Some(text) =
        instructions.take_if(|_| names::dotted_version(&model.name, "gpt-") >= Some((6, 2)))
    {
        history.first =
            Some(json!({ "role": "system", "content": [part(Content::Text(text.into()))] }));
    }
    // `strict` defaults to true, which would make every optional argument required.
    let own_tools = request.tools.iter().map(|spec| {
        json!({ "type": "function", "name": spec.name(), "description": spec.description(), "parameters": parameters(spec), "strict": false })
    });
    let format = request.output_schema.filter(|schema| schema["type"] == "object");
    let body = pruned(json!({
        "model": model.name,
        "instructions": instructions,
        "stream": true,
        "store": false,
        "include": (quirks.takes_include && !names::never_reasons(&model.name)).then_some(["reasoning.encrypted_content"]),
        "tools": own_tools.chain(settings.server_side_tools.iter().map(server_tool)).collect::<Value>(),
        "tool_choice": tool_choice(request.tool_choice),
        "max_tool_calls": settings.server_side_tools.iter().find_map(|tool| tool.max_uses),
        "temperature": settings.temperature,
        "top_p": settings.sampling().top_p,
        "max_output_tokens": settings.max_output_tokens,
        "reasoning": settings.reasoning_effort.map(|effort| {
            pruned(json!({ "effort": effort, "summary": (quirks.takes_summary && effort != ReasoningEffort::None).then_some("auto") }))
        }),
        "text": format.map(|schema| json!({ "format": { "type": "json_schema", "name": "answer", "schema": schema, "strict": false } })),
    }));
    history.into_body("input", &body)
}

fn server_tool(tool: &ServerTool) -> Value {
    match tool.tool_type {
        ServerToolType::CodeExecution => {
            json!({ "type": "code_interpreter", "container": { "type": "auto" } })
        }
        other => {
            let filters = (!tool.allowed_domains.is_empty())
                .then(|| json!({ "allowed_domains": tool.allowed_domains }));
            pruned(json!({ "type": other.name(), "filters": filters }))
        }
    }
}

fn part(content: Content<'_>) -> Value {
    match content {
        Content::Text(text) => json!({ "type": "input_text", "text": text }),
        Content::Image(file) => {
            json!({ "type": "input_image", "image_url": file.url(), "detail": "auto" })
        }
        Content::Pdf(file) => {
            json!({ "type": "input_file", "filename": file.name, "file_data": file.url() })
        }
    }
}

fn output(result: &ToolResult) -> Result<Value, ModelError> {
    if result.attachments.is_empty() {
        return Ok(result.flagged_text().into());
    }
    let content = [Ok(Content::Text(result.flagged_text()))]
        .into_iter()
        .chain(result.attachments.iter().map(Content::of_file));
    content.map(|content| content.map(part)).collect()
}

/// The input items for an assistant turn.
///
/// A reasoning item must be sent together with the item after it, or not at all. The provider
/// stores nothing, so it cannot look an item up by id. Reasoning is therefore sent back only with
/// its encrypted content, and the items after it keep their ids only in that case.
fn assistant_items(model: &Recipient, turn: &AssistantTurn) -> Vec<Value> {
    let (mut items, mut waiting, mut keeps_ids) = (Vec::new(), Vec::new(), false);
    for block in &turn.blocks {
        let raw = model.own_data(turn, block, KEY).unwrap_or(&Value::Null);
        // A block that the runtime has repaired differs from the item that followed the reasoning,
        // so that reasoning is dropped.
        if raw.is_null() {
            waiting.clear();
            keeps_ids = false;
        }
        let item = match &block.content {
            BlockContent::Reasoning(_) => {
                keeps_ids = raw["encrypted_content"].is_string();
                let (id, summary, encrypted) =
                    (&raw["id"], items_of(&raw["summary"]), &raw["encrypted_content"]);
                waiting.extend(keeps_ids.then(|| json!({ "type": "reasoning", "id": id, "summary": summary, "encrypted_content": encrypted })));
                continue;
            }
            BlockContent::ToolCall(call) => Some(pruned(json!({
                "type": "function_call",
                "id": keeps_ids.then_some(&raw["id"]),
                "call_id": model.call_id(Some(turn), &call.id),
                "name": legal_name(&call.name),
                "arguments": call.args.to_string(),
            }))),
            BlockContent::Text(_) if keeps_ids && raw.is_object() => Some(raw.clone()),
            BlockContent::Text(text) => (!text.is_empty()).then(|| {
                pruned(json!({ "type": "message", "role": "assistant", "content": text, "phase": raw["phase"] }))
            }),
            // Skip a generated image: it would be looked up by its id, or resent in full on every
            // turn.
            _ => (raw.is_object() && raw["type"] != "image_generation_call").then(|| raw.clone()),
        };
        match item {
            Some(item) => items.extend(waiting.drain(..).chain([item])),
            None => {
                waiting.clear();
                keeps_ids = false;
            }
        }
    }
    items
}

fn tool_choice(choice: &ToolChoice) -> Option<Value> {
    Some(match choice {
        ToolChoice::Auto => return None,
        ToolChoice::None => "none".into(),
        ToolChoice::Required => "required".into(),
        ToolChoice::Named(name) => json!({ "type": "function", "name": name }),
    })
}
