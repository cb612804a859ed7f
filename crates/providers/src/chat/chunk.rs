//! A Chat Completions chunk: one event of a stream, or a whole reply. Every field is optional,
//! because for each one some server omits it. Rare fields are boxed to keep the struct small, since
//! a chunk is created and moved for every few characters of a reply.

use llm_do_runtime::exact_json;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    http::{EventStream, Fault},
    json::count_of,
    prices::Bill,
};

type BoxedValue = Option<Box<Value>>;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Chunk {
    pub(super) choices: Option<Vec<Choice>>,
    usage: Option<Box<WireUsage>>,
    x_groq: Option<Box<Chunk>>,
    error: BoxedValue,
    /// Some servers send an error at the top level, with no `error` key around it.
    message: BoxedValue,
    detail: BoxedValue,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Choice {
    pub(super) delta: Option<Delta>,
    /// In place of `delta`, when the server does not stream.
    pub(super) message: Option<Box<Delta>>,
    pub(super) finish_reason: Option<String>,
    error: BoxedValue,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Delta {
    /// A string, or a list of typed parts.
    pub(super) content: Value,
    pub(super) refusal: Option<String>,
    pub(super) reasoning_content: BoxedValue,
    pub(super) reasoning: BoxedValue,
    pub(super) reasoning_details: Option<Vec<Value>>,
    pub(super) tool_calls: Option<Vec<CallFragment>>,
    pub(super) extra_content: BoxedValue,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct CallFragment {
    pub(super) index: Option<i64>,
    pub(super) id: Option<String>,
    pub(super) function: Option<FunctionFragment>,
    /// Where Gemini's compatible endpoint keeps its signatures.
    pub(super) extra_content: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct FunctionFragment {
    pub(super) name: Option<String>,
    /// A piece of JSON text, or the arguments themselves.
    pub(super) arguments: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireUsage {
    prompt_tokens: Value,
    completion_tokens: Value,
    prompt_tokens_details: Value,
    prompt_cache_hit_tokens: Value,
    total_tokens: Value,
    /// OpenRouter's own figure, in dollars.
    cost: Value,
}

impl Chunk {
    /// `report` gets the chunk's bill first, since a chunk that is an error may have one too.
    pub(super) fn decode(
        data: &str,
        events: &EventStream<'_>,
        report: impl FnOnce(Option<Bill>),
    ) -> Result<Self, Fault> {
        let reported = || events.reported(data);
        match exact_json::from_str::<Self>(data).inspect(|chunk| report(chunk.bill())) {
            // Deserialization is lenient, so an error would otherwise look like an empty chunk.
            Ok(chunk) if chunk.is_error() => Err(reported()),
            Ok(chunk) => Ok(chunk),
            Err(_)
                if serde_json::from_str::<Value>(data)
                    .is_ok_and(|json| is_set(json.get("error"))) =>
            {
                Err(reported())
            }
            Err(fault) => Err(events.unreadable(fault).into()),
        }
    }

    fn is_error(&self) -> bool {
        match &self.choices {
            _ if is_set(self.error.as_deref()) => true,
            Some(choices) => choices.iter().any(|choice| is_set(choice.error.as_deref())),
            None => {
                self.message.as_deref().is_some_and(Value::is_string)
                    || is_set(self.detail.as_deref())
            }
        }
    }

    pub(super) fn bill(&self) -> Option<Bill> {
        let usage = self.usage.as_ref().or_else(|| self.x_groq.as_ref()?.usage.as_ref())?;
        let cached = usage.prompt_tokens_details["cached_tokens"]
            .as_u64()
            .or(usage.prompt_cache_hit_tokens.as_u64());
        let input = usage.prompt_tokens.as_u64()?;
        Some(Bill {
            input,
            cache_read: cached.unwrap_or(0),
            cache_write: count_of(&usage.prompt_tokens_details["cache_write_tokens"]),
            // xAI counts reasoning tokens only in `total_tokens`.
            output: count_of(&usage.completion_tokens)
                .max(count_of(&usage.total_tokens).saturating_sub(input)),
            charged_usd: usage.cost.as_f64().filter(|&dollars| dollars >= 0.0),
            ..Bill::default()
        })
    }
}

fn is_set(error: Option<&Value>) -> bool {
    error.is_some_and(|error| !matches!(error, Value::Null | Value::Bool(false)) && error != "")
}
