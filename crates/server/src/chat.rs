//! A response, and its stream, as Chat Completions.

use llm_do_project::{Outcome, events::RunError};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    api::{Event, ItemBody, ItemStatus, OutputItem, Part, Response, ResponseStatus},
    body::to_bytes,
    error::ApiError,
};

#[derive(Clone, Default, Serialize, JsonSchema)]
struct Envelope {
    id: String,
    created: u64,
    model: String,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct ChatCompletion {
    #[serde(flatten)]
    envelope: Envelope,
    #[schemars(extend("const" = "chat.completion"))]
    object: &'static str,
    /// One, with `message` and `finish_reason`.
    choices: [Value; 1],
    usage: Value,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct ChatChunk {
    #[serde(flatten)]
    envelope: Envelope,
    #[schemars(extend("const" = "chat.completion.chunk"))]
    object: &'static str,
    /// One, with `delta` and `finish_reason`; none beside `usage`.
    choices: Vec<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    usage: Option<Value>,
}

fn envelope(response: &Response) -> Envelope {
    Envelope {
        id: response.id.replacen("resp_", "chatcmpl-", 1),
        created: response.created_at,
        model: response.model.clone(),
    }
}

fn usage(response: &Response) -> Value {
    let usage = response.usage.unwrap_or_default();
    json!({
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.total_tokens,
        "prompt_tokens_details": { "cached_tokens": usage.input_tokens_details.cached_tokens },
    })
}

fn call(item: &OutputItem) -> Option<Value> {
    let ItemBody::FunctionCall { call_id, name, arguments } = &item.body else { return None };
    Some(
        json!({ "id": call_id, "type": "function", "function": { "name": name, "arguments": arguments } }),
    )
}

fn finish_reason(response: &Response) -> Result<&'static str, ApiError> {
    match (response.status, &response.incomplete_details, &response.error) {
        (ResponseStatus::Completed, ..)
            if response.output.iter().any(|item| call(item).is_some()) =>
        {
            Ok("tool_calls")
        }
        (ResponseStatus::Completed, ..) => Ok("stop"),
        (_, Some(details), _) if details.reason == Some("max_output_tokens") => Ok("length"),
        (_, Some(details), _) => Err(ApiError::new(500, "incomplete", &details.message)),
        (.., Some(error)) if error.code == "invalid_prompt" => {
            Err(ApiError::invalid("messages", &error.message))
        }
        (.., error) => Err(ApiError::new(
            502,
            "server_error",
            error.as_ref().map_or("the run failed", |error| &error.message),
        )),
    }
}

pub(crate) fn completion(
    response: &Response,
    outcome: &Outcome,
) -> Result<ChatCompletion, ApiError> {
    if let Outcome::Failed(error @ RunError::NeedsApproval { .. }) = outcome {
        return Err(ApiError::new(
            403,
            "needs_approval",
            format!("{error}; /v1/responses can ask for one"),
        ));
    }
    let (mut texts, mut refusal) = (Vec::new(), None);
    let messages = response.output.iter().filter_map(|item| match &item.body {
        ItemBody::Message { content, .. } => Some(content),
        _ => None,
    });
    for part in messages.flatten() {
        match part {
            Part::OutputText { text, .. } if !text.is_empty() => texts.push(text.as_str()),
            Part::Refusal { refusal: words } => refusal = Some(words),
            _ => {}
        }
    }
    let calls: Vec<_> = response.output.iter().filter_map(call).collect();
    let has_only_text = calls.is_empty() && refusal.is_none();
    let mut message = json!({ "role": "assistant", "content": (has_only_text || !texts.is_empty()).then(|| texts.join("\n\n")), "refusal": refusal });
    if !calls.is_empty() {
        message["tool_calls"] = calls.into();
    }
    let choice = json!({ "index": 0, "message": message, "logprobs": null, "finish_reason": finish_reason(response)? });
    Ok(ChatCompletion {
        envelope: envelope(response),
        object: "chat.completion",
        choices: [choice],
        usage: usage(response),
    })
}

#[derive(Default)]
pub(crate) struct ChatStream {
    wants_usage: bool,
    envelope: Envelope,
    calls: usize,
    has_text: bool,
    has_ended: bool,
}

fn write_data(value: &impl Serialize, out: &mut Vec<u8>) {
    out.extend([b"data: ", &to_bytes(value)[..], b"\n\n"].concat());
}

impl ChatStream {
    pub(crate) fn new(wants_usage: bool) -> Self {
        Self { wants_usage, ..Self::default() }
    }

    /// False if the stream cannot go on.
    pub(crate) fn write(&mut self, event: &Event, out: &mut Vec<u8>) -> bool {
        let delta = match event {
            _ if self.has_ended => return true,
            Event::Created { response } => {
                self.envelope = envelope(response);
                json!({ "role": "assistant", "content": "" })
            }
            Event::ContentPartAdded { part: Part::OutputText { .. }, .. }
                if std::mem::replace(&mut self.has_text, true) =>
            {
                json!({ "content": "\n\n" })
            }
            Event::OutputTextDelta { delta, .. } => json!({ "content": delta }),
            Event::RefusalDelta { delta, .. } => json!({ "refusal": delta }),
            Event::ReasoningTextDelta { delta, .. } | Event::ReasoningDelta { delta, .. } => {
                json!({ "reasoning_content": delta })
            }
            Event::OutputItemDone {
                item:
                    OutputItem {
                        status: ItemStatus::Incomplete,
                        body: ItemBody::Message { phase: Some("commentary"), .. },
                        ..
                    },
                ..
            } => {
                // This protocol has no way to take text back.
                write_data(&ApiError::new(502, "server_error", "the model's reply broke off"), out);
                self.has_ended = true;
                return false;
            }
            Event::OutputItemDone { item, .. } => {
                let Some(mut call) = call(item) else { return true };
                call["index"] = self.calls.into();
                self.calls += 1;
                json!({ "tool_calls": [call] })
            }
            Event::Completed { response }
            | Event::Incomplete { response }
            | Event::Failed { response } => {
                self.end(response, out);
                return true;
            }
            _ => return true,
        };
        self.write_chunk(
            vec![json!({ "index": 0, "delta": delta, "finish_reason": null })],
            None,
            out,
        );
        true
    }

    fn write_chunk(&self, choices: Vec<Value>, usage: Option<Value>, out: &mut Vec<u8>) {
        write_data(
            &ChatChunk {
                envelope: self.envelope.clone(),
                object: "chat.completion.chunk",
                choices,
                usage,
            },
            out,
        );
    }

    fn end(&mut self, response: &Response, out: &mut Vec<u8>) {
        self.has_ended = true;
        match finish_reason(response) {
            Ok(reason) => self.write_chunk(
                vec![json!({ "index": 0, "delta": {}, "finish_reason": reason })],
                None,
                out,
            ),
            Err(error) => return write_data(&error, out),
        }
        if self.wants_usage {
            self.write_chunk(Vec::new(), Some(usage(response)), out);
        }
        out.extend_from_slice(b"data: [DONE]\n\n");
    }
}
