//! Encodes a request in the Gemini dialect.

use std::sync::Arc;

use llm_do_runtime::{
    ModelError,
    events::{
        AssistantTurn, Block, BlockContent, Message, ReasoningEffort, ServerToolType, ToolChoice,
        ToolResult,
    },
};
use serde_json::{Value, json};

use super::KEY;
use crate::{
    content::{Content, legal_name, parameters, without_schema_keyword},
    encoder::Encoder,
    history::History,
    json::pruned,
    recipient::Recipient,
};

/// The signature that Google documents for a call made by another model, which has none.
const PLACEHOLDER_SIGNATURE: &str = "skip_thought_signature_validator";

/// Whether the model is older than Gemini 3.
pub(super) fn predates_gemini_3(name: &str) -> bool {
    name.contains("gemini-1") || name.contains("gemini-2")
}

pub(crate) fn encode(encoder: &Encoder<'_>) -> Result<Vec<u8>, ModelError> {
    let Encoder { model, request, .. } = encoder;
    let (settings, predates_gemini_3) = (request.settings, predates_gemini_3(&model.name));
    let history = History::encode(encoder, |items, message, turn| {
        let (role, parts) = match message {
            Message::User(user) => (
                "user",
                user.parts
                    .iter()
                    .map(|piece| Content::of(piece).map(part))
                    .collect::<Result<_, _>>()?,
            ),
            Message::Assistant(turn) => ("model", model_parts(model, turn)),
            Message::ToolResults(results) => ("user", result_parts(model, turn, results)?),
        };
        items.push(Value::from_iter([("role", Value::from(role)), ("parts", parts.into())]));
        Ok(())
    })?;

    // `parameters` supports only a subset of JSON Schema; `parametersJsonSchema` supports all of
    // it.
    let declarations = request.tools.iter().map(|spec| json!({ "name": spec.name(), "description": spec.description(), "parametersJsonSchema": parameters(spec) }));
    let own_tools = (!request.tools.is_empty())
        .then(|| json!({ "functionDeclarations": declarations.collect::<Value>() }));
    let server_tools = settings.server_side_tools.iter().map(|tool| match tool.tool_type {
        ServerToolType::WebSearch => json!({ "googleSearch": {} }),
        ServerToolType::WebFetch => json!({ "urlContext": {} }),
        _ => json!({ "codeExecution": {} }),
    });
    let is_mixed =
        own_tools.is_some() && !settings.server_side_tools.is_empty() && !predates_gemini_3;
    let tools: Vec<_> = own_tools.into_iter().chain(server_tools).collect();
    // Older models reject a response schema in a request that has tools.
    let schema = request
        .output_schema
        .filter(|_| tools.is_empty() || !predates_gemini_3)
        .map(without_schema_keyword);
    let tool_config = pruned(json!({
        "includeServerSideToolInvocations": is_mixed.then_some(true),
        "functionCallingConfig": tool_choice(request.tool_choice),
    }));
    let sampling = settings.sampling();
    let body = pruned(json!({
        "systemInstruction": Some(request.instructions).filter(|text| !text.is_empty()).map(|text| json!({ "parts": [{ "text": text }] })),
        "tools": tools,
        "toolConfig": Some(tool_config).filter(|config| *config != json!({})),
        "generationConfig": pruned(json!({
            "temperature": settings.temperature,
            "topP": sampling.top_p,
            "presencePenalty": sampling.presence_penalty,
            "frequencyPenalty": sampling.frequency_penalty,
            "stopSequences": sampling.stop,
            "seed": sampling.seed.map(|seed| seed as i32),
            "maxOutputTokens": settings.max_output_tokens,
            "thinkingConfig": settings.reasoning_effort.map(|effort| thinking(effort, &model.name)),
            "responseMimeType": schema.as_ref().map(|_| "application/json"),
            "responseJsonSchema": schema,
        })),
    }));
    history.into_body("contents", &body)
}

fn thinking(effort: ReasoningEffort, model: &str) -> Value {
    let (level, budget) = match effort {
        // Many models refuse `MINIMAL`, and 2.5 Pro cannot stop thinking.
        ReasoningEffort::None => ("LOW", if model.contains("pro") { 128 } else { 0 }),
        ReasoningEffort::Minimal => ("LOW", 512),
        ReasoningEffort::Low => ("LOW", 2048),
        ReasoningEffort::Medium => ("MEDIUM", 8192),
        _ => ("HIGH", 24_576),
    };
    let shown = effort != ReasoningEffort::None;
    if predates_gemini_3(model) {
        json!({ "includeThoughts": shown, "thinkingBudget": budget })
    } else {
        json!({ "includeThoughts": shown, "thinkingLevel": level })
    }
}

fn part(content: Content<'_>) -> Value {
    match content {
        Content::Text(text) => json!({ "text": text }),
        Content::Image(file) | Content::Pdf(file) => {
            json!({ "inlineData": { "mimeType": file.media_type, "data": file.base64 } })
        }
    }
}

/// The parts of an assistant turn, which all go in one `contents` entry. Each keeps the signature
/// that it arrived with.
fn model_parts(model: &Recipient, turn: &AssistantTurn) -> Vec<Value> {
    // A call that the model wrote as plain text has no Gemini data either, so it also gets the
    // placeholder.
    let is_call = |block: &&Block| matches!(block.content, BlockContent::ToolCall(_));
    let has_gemini_calls =
        turn.blocks.iter().filter(is_call).any(|block| model.own_data(turn, block, KEY).is_some());
    let mut placeholder = (!has_gemini_calls).then_some(PLACEHOLDER_SIGNATURE);
    let parts = turn.blocks.iter().filter_map(|block| match (&block.content, model.own_data(turn, block, KEY)) {
        (BlockContent::ToolCall(call), raw) => {
            let raw = raw.unwrap_or(&Value::Null);
            let id = raw["functionCall"].get("id").map(|_| &call.id);
            Some(pruned(json!({
                "functionCall": pruned(json!({ "id": id, "name": legal_name(&call.name), "args": call.args })),
                "thoughtSignature": raw["thoughtSignature"].as_str().or(placeholder.take()),
            })))
        }
        (_, Some(raw)) => Some(raw.clone()),
        (BlockContent::Text(text), None) if !text.is_empty() => Some(json!({ "text": text })),
        (_, None) => None,
    });
    parts.collect()
}

/// From Gemini 3 on, a result holds its own files. Older models get all the results, and then the files.
fn result_parts(
    model: &Recipient,
    turn: Option<&AssistantTurn>,
    results: &[Arc<ToolResult>],
) -> Result<Vec<Value>, ModelError> {
    let sent_ids = turn.is_some_and(|turn| {
        turn.blocks
            .iter()
            .filter_map(|block| model.own_data(turn, block, KEY))
            .any(|raw| raw["functionCall"]["id"].is_string())
    });
    let (mut responses, mut after) = (Vec::new(), Vec::new());
    for result in results {
        let (mut text, mut inside) = (result.text().into_owned(), Vec::new());
        for file in &result.attachments {
            match Content::of_file(file)? {
                content if predates_gemini_3(&model.name) => after.push(part(content)),
                Content::Text(more) => text.extend(["\n\n", &more]),
                content => inside.push(part(content)),
            }
        }
        responses.push(json!({ "functionResponse": pruned(json!({
            "id": sent_ids.then_some(&result.call_id),
            "name": legal_name(&result.tool),
            "response": { (if result.is_error { "error" } else { "output" }): text },
            "parts": inside,
        })) }));
    }
    responses.append(&mut after);
    Ok(responses)
}

fn tool_choice(choice: &ToolChoice) -> Option<Value> {
    Some(match choice {
        ToolChoice::Auto => return None,
        ToolChoice::None => json!({ "mode": "NONE" }),
        ToolChoice::Required => json!({ "mode": "ANY" }),
        ToolChoice::Named(name) => json!({ "mode": "ANY", "allowedFunctionNames": [name] }),
    })
}
