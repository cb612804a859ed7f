use serde_json::{Value, json};

use super::{End, OUTPUT_TOKENS, Say, THOUGHT, list, require, tokens};
use crate::server::Request;

pub const SIGNATURE: &str = "c2lnbmVk";

pub fn check(body: &Value) -> Result<(), String> {
    let mut declarations =
        list(&body["tools"]).iter().flat_map(|tool| list(&tool["functionDeclarations"]));
    require(
        declarations.all(|tool| {
            tool.get("parameters").is_none()
                && tool["parametersJsonSchema"].get("$schema").is_none()
        }),
        "an unknown name in a schema",
    )?;
    let mut open: Vec<&Value> = Vec::new();
    for content in list(&body["contents"]) {
        let parts = list(&content["parts"]);
        let named = |key: &str| {
            parts
                .iter()
                .filter_map(|part| part.get(key))
                .map(|inner| &inner["name"])
                .collect::<Vec<_>>()
        };
        require(
            !parts.is_empty() && named("functionResponse") == open,
            "the responses are not one for each call of the turn before",
        )?;
        open = named("functionCall");
        for (position, call) in
            parts.iter().filter(|part| part.get("functionCall").is_some()).enumerate()
        {
            let is_signed = call["thoughtSignature"] == SIGNATURE
                || call["thoughtSignature"] == "skip_thought_signature_validator";
            require(is_signed == (position == 0), "a signature is missing or has moved")?;
        }
    }
    require(open.is_empty(), "a call has no response")
}

pub fn chunk(part: Value) -> Value {
    json!({ "candidates": [{ "content": { "role": "model", "parts": [part] } }] })
}

pub fn ending(reason: &str, request: &Request) -> Value {
    let usage = json!({
        "promptTokenCount": tokens(request), "cachedContentTokenCount": tokens(request) / 2,
        "candidatesTokenCount": OUTPUT_TOKENS - 5, "thoughtsTokenCount": 5,
    });
    json!({ "candidates": [{ "finishReason": reason }], "usageMetadata": usage })
}

pub fn events(say: &Say, request: &Request) -> Vec<Value> {
    let mut parts = vec![json!({ "text": THOUGHT, "thought": true })];
    parts.extend(say.text.split_inclusive(' ').map(|word| json!({ "text": word })));
    let signed = parts.len();
    parts.extend(
        say.calls
            .iter()
            .map(|(name, args)| json!({ "functionCall": { "name": name, "args": args } })),
    );
    // Without a call, the signature comes on a last, empty piece of text.
    parts.extend(say.calls.is_empty().then(|| json!({ "text": "" })));
    parts[signed]["thoughtSignature"] = SIGNATURE.into();
    let last = match say.end {
        End::Done => Some(ending("STOP", request)),
        End::Length => Some(ending("MAX_TOKENS", request)),
        End::Refusal => Some(ending("SAFETY", request)),
        End::Cut => None,
        End::Overloaded => {
            Some(json!({ "error": { "code": 503, "status": "UNAVAILABLE", "message": "Busy" } }))
        }
    };
    parts.into_iter().map(chunk).chain(last).collect()
}
