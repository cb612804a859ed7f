//! Writes the body of a request to `/api/chat`.

use llm_do_runtime::{
    ModelError,
    events::{AssistantTurn, BlockContent, Message, Part, ReasoningEffort},
};
use serde_json::{Value, json};

use crate::{
    content::{Content, parameters, without_schema_keyword},
    encoder::Encoder,
    history::History,
    json::pruned,
};

pub(crate) fn encode(encoder: &Encoder<'_>, window: Option<u64>) -> Result<Vec<u8>, ModelError> {
    let Encoder { model, request, .. } = encoder;
    let mut history = History::encode(encoder, |messages, message, _| {
        match message {
            Message::User(user) => messages.push(with_content(encoder, "user", user.parts.iter())?),
            Message::Assistant(turn) => messages.push(assistant_message(encoder, turn)),
            Message::ToolResults(results) => {
                for result in results {
                    let files = result.attachments.iter().cloned().map(Part::Attachment);
                    let parts: Vec<_> = [Part::Text(result.flagged_text().into())]
                        .into_iter()
                        .chain(files)
                        .collect();
                    let mut message = with_content(encoder, "tool", parts.iter())?;
                    message["tool_name"] = result.tool.as_str().into();
                    message["tool_call_id"] = result.call_id.as_str().into();
                    messages.push(message);
                }
            }
        }
        Ok(())
    })?;
    if !request.instructions.is_empty() {
        history.first = Some(json!({ "role": "system", "content": request.instructions }));
    }
    // Ollama has no `tool_choice`, so a model that must not call tools is sent none.
    let tools = request.callable_tools();
    let functions = tools.iter().map(|spec| {
        json!({ "type": "function", "function": { "name": spec.name(), "description": spec.description(), "parameters": parameters(spec) } })
    });
    let settings = request.settings;
    let sampling = settings.sampling();
    let body = pruned(json!({
        "model": model.name,
        "stream": true,
        // With these off, a prompt that does not fit is an error instead of being truncated.
        "truncate": false,
        "shift": false,
        "tools": functions.collect::<Value>(),
        // A reply that is constrained to a schema cannot call a tool.
        "format": request.output_schema.filter(|_| tools.is_empty()).map(without_schema_keyword),
        "think": settings.reasoning_effort.map(|effort| think(effort, &model.name)),
        "options": pruned(json!({
            "num_ctx": window, "temperature": settings.temperature, "num_predict": settings.max_output_tokens,
            "top_p": sampling.top_p, "presence_penalty": sampling.presence_penalty, "frequency_penalty": sampling.frequency_penalty,
            "stop": sampling.stop, "seed": sampling.seed,
        })),
    }));
    history.into_body("messages", &body)
}

/// The value of `think`: a level for gpt-oss, and a boolean for every other model.
fn think(effort: ReasoningEffort, name: &str) -> Value {
    match effort {
        _ if !name.contains("gpt-oss") => (effort != ReasoningEffort::None).into(),
        ReasoningEffort::None | ReasoningEffort::Minimal | ReasoningEffort::Low => "low".into(),
        ReasoningEffort::Medium => "medium".into(),
        _ => "high".into(),
    }
}

fn with_content<'a>(
    encoder: &Encoder<'_>,
    role: &str,
    parts: impl Iterator<Item = &'a Part>,
) -> Result<Value, ModelError> {
    let accepts_images = encoder.ollama.is_none_or(|served| served.accepts_images);
    let (mut texts, mut images) = (Vec::new(), Vec::new());
    for part in parts {
        match Content::of(part)? {
            Content::Text(text) => texts.push(text),
            Content::Image(file) if accepts_images => images.push(file.base64),
            Content::Image(file) | Content::Pdf(file) => {
                let (id, name, media_type) = (&encoder.model.id, file.name, file.media_type);
                return Err(ModelError::fatal(format!(
                    "`{id}` cannot read `{name}`, which is {media_type}; choose a model that can"
                )));
            }
        }
    }
    Ok(pruned(json!({ "role": role, "content": texts.join("\n\n"), "images": images })))
}

fn assistant_message(encoder: &Encoder<'_>, turn: &AssistantTurn) -> Value {
    let is_replayed = encoder.quirks.replays_reasoning && encoder.model.wrote(turn);
    let thinking = turn.blocks.iter().find_map(|block| match &block.content {
        BlockContent::Reasoning(text) if is_replayed => Some(text),
        _ => None,
    });
    let calls = turn.tool_calls().map(
        |call| json!({ "id": call.id, "function": { "name": call.name, "arguments": call.args } }),
    );
    pruned(
        json!({ "role": "assistant", "content": turn.text(), "thinking": thinking, "tool_calls": calls.collect::<Value>() }),
    )
}
