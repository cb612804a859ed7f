//! The Google Gemini dialect. This module assembles the streamed reply, and `request` encodes the
//! request.

mod request;

use llm_do_runtime::{
    Deltas, ModelError, Reply, ServerStep,
    events::{AssistantTurn, Block, BlockContent, ServerToolType, StopReason, ToolCall},
};
use serde_json::{Value, json};

pub(crate) use self::request::encode;
use crate::{
    content::kind_of,
    exchange::Exchange,
    hosted::Hosted,
    http::Fault,
    json::{append, count_of, items_of, text_of},
    prices::Bill,
    vendors::Service,
};

/// The key under which this dialect stores the raw part in a block's provider data.
const KEY: &str = "gemini";
const FILTERED: [&str; 8] = [
    "SAFETY",
    "RECITATION",
    "BLOCKLIST",
    "PROHIBITED_CONTENT",
    "SPII",
    "IMAGE_SAFETY",
    "IMAGE_PROHIBITED_CONTENT",
    "MODEL_ARMOR",
];
/// Finish reasons for a failed generation that may succeed on a retry.
const RETRYABLE: [&str; 4] =
    ["MALFORMED_FUNCTION_CALL", "MALFORMED_RESPONSE", "UNEXPECTED_TOOL_CALL", "OTHER"];

pub(crate) async fn reply(exchange: &Exchange<'_>) -> Result<Reply, Fault> {
    let &Exchange { model, deltas, .. } = exchange;
    // Vertex has its version in the base URL.
    let version = if model.provider.manner.service == Service::Vertex { "" } else { "/v1beta" };
    let route = format!(
        "{version}/models/{}:streamGenerateContent?alt=sse",
        model.name.trim_start_matches("models/")
    );
    let mut events = exchange.post(&route, encode(&exchange.encoder)?).await?;
    let mut assembler = Assembler::default();
    let read_usage = |chunk: &Value| exchange.report(bill_of(&chunk["usageMetadata"]));
    while let Some(chunk) = events.next_json(assembler.reason.is_some(), read_usage).await? {
        assembler.take(chunk, deltas).await.map_err(|fault| events.unreadable(fault))?;
    }
    Ok(assembler.finish(model, deltas)?)
}

fn bill_of(usage: &Value) -> Option<Bill> {
    let count = |key| count_of(&usage[key]);
    Some(Bill {
        input: usage["promptTokenCount"].as_u64()?.saturating_add(count("toolUsePromptTokenCount")),
        cache_read: count("cachedContentTokenCount"),
        output: count("candidatesTokenCount").saturating_add(count("thoughtsTokenCount")),
        ..Bill::default()
    })
}

#[derive(Default)]
struct Assembler {
    parts: Vec<Value>,
    reason: Option<String>,
    is_prompt_blocked: bool,
    usage: Value,
    grounding: Value,
    fetched: Value,
    running_code: Option<ServerStep>,
    has_run_code: bool,
}

fn server_step(deltas: &Deltas, tool: ServerToolType, args: Value) -> ServerStep {
    deltas.server_step(ToolCall::new(tool.name(), tool.name(), args), kind_of(tool.name()))
}

/// Whether a part is text that can be merged with adjacent text. A part with a signature cannot:
/// the signature must stay on the part that it arrived on.
fn is_plain_text(part: &Value) -> bool {
    part["text"].is_string() && part["thoughtSignature"].is_null()
}

impl Assembler {
    async fn take(&mut self, chunk: Value, deltas: &Deltas) -> Result<(), &'static str> {
        let candidate = &chunk["candidates"][0];
        let latest = [
            (&mut self.usage, &chunk["usageMetadata"]),
            (&mut self.grounding, &candidate["groundingMetadata"]),
            (&mut self.fetched, &candidate["urlContextMetadata"]),
        ];
        for (kept, new) in latest
            .into_iter()
            .filter(|(_, new)| new.as_object().is_some_and(|fields| !fields.is_empty()))
        {
            *kept = new.clone();
        }
        let blocked = chunk["promptFeedback"]["blockReason"].as_str();
        self.is_prompt_blocked |= blocked.is_some();
        self.reason =
            self.reason.take().or(blocked.or(candidate["finishReason"].as_str()).map(String::from));
        for part in items_of(&candidate["content"]["parts"]) {
            part.as_object().ok_or("a part is not an object")?;
            let text = text_of(&part["text"]);
            if part["thought"] == true {
                deltas.reasoning(text).await;
            } else {
                deltas.text(text).await;
            }
            if let Some(code) = part.get("executableCode") {
                self.running_code =
                    Some(server_step(deltas, ServerToolType::CodeExecution, code.clone()));
                self.has_run_code = true;
            }
            if let Some((result, step)) = part
                .get("codeExecutionResult")
                .and_then(|result| Some((result, self.running_code.take()?)))
            {
                step.finish(result.clone(), result["outcome"] != "OUTCOME_OK");
            }
            match self.parts.last_mut() {
                Some(last)
                    if is_plain_text(last)
                        && is_plain_text(part)
                        && last["thought"] == part["thought"] =>
                {
                    append(last, "text", text);
                }
                _ if is_plain_text(part) && text.is_empty() => {}
                _ => self.parts.push(part.clone()),
            }
        }
        Ok(())
    }

    fn finish(self, model: &Hosted, deltas: &Deltas) -> Result<Reply, ModelError> {
        // Gemini reports its searches and fetches only after they have finished.
        let queries = items_of(&self.grounding["webSearchQueries"]);
        if let Some(query) = queries.first() {
            let sources = items_of(&self.grounding["groundingChunks"])
                .iter()
                .map(|hit| json!({ "title": hit["web"]["title"], "url": hit["web"]["uri"] }));
            server_step(
                deltas,
                ServerToolType::WebSearch,
                json!({ "query": query, "queries": queries }),
            )
            .finish(sources.collect(), false);
        }
        for page in items_of(&self.fetched["urlMetadata"]) {
            let status = &page["urlRetrievalStatus"];
            server_step(deltas, ServerToolType::WebFetch, json!({ "url": page["retrievedUrl"] }))
                .finish(status.clone(), !text_of(status).ends_with("SUCCESS"));
        }

        // Before Gemini 3, a grounded request is billed once however often it searches.
        let searches =
            queries.len().min(if request::predates_gemini_3(&model.name) { 1 } else { usize::MAX })
                as u64;
        let usage = bill_of(&self.usage).map(|bill| model.facts().usage(Bill { searches, ..bill }));
        let reason = self.reason.unwrap_or_default();
        let mut turn = AssistantTurn::new(&model.id, self.parts.into_iter().map(block).collect());
        let gave_up = format!("`{}` gave up on its reply ({reason})", model.id);
        turn.stop = match reason.as_str() {
            "STOP" => StopReason::Finished,
            "MAX_TOKENS" | "CONTINUATION" => StopReason::Length,
            _ if self.is_prompt_blocked || FILTERED.contains(&reason.as_str()) => {
                StopReason::Filtered
            }
            _ if RETRYABLE.contains(&reason.as_str()) => {
                return Err(ModelError::transient(gave_up).with_usage(usage.unwrap_or_default()));
            }
            _ => return Err(ModelError::fatal(gave_up).with_usage(usage.unwrap_or_default())),
        };
        turn.raw_stop = Some(reason);
        let mut reply = Reply::new(turn, usage);
        reply.is_cumulative =
            self.has_run_code || count_of(&self.usage["toolUsePromptTokenCount"]) > 0;
        Ok(reply)
    }
}

fn block(part: Value) -> Block {
    let content = match (part.get("functionCall"), part["text"].as_str()) {
        (Some(call), _) => BlockContent::ToolCall(ToolCall::new(
            text_of(&call["id"]),
            text_of(&call["name"]),
            call["args"].clone(),
        )),
        (None, Some(text)) if part["thought"] == true => BlockContent::Reasoning(text.into()),
        (None, Some(text)) => BlockContent::Text(text.into()),
        (None, None) => BlockContent::Opaque,
    };
    let is_text_only = is_plain_text(&part) && part["thought"] != true;
    Block::from(content)
        .with_provider_data((!is_text_only).then(|| Value::from_iter([(KEY, part)])))
}
