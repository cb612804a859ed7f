//! Drops the settings and files that a model refuses, so that an agent runs on any model.
//!
//! `known` lists what some models are known to refuse. Such a list soon goes out of date, so the
//! rest is learned from the provider's errors: see [`suspects`]. `adapted` applies both to a
//! request.

mod adapted;
mod attachments;
mod known;

use llm_do_runtime::{ModelErrorKind, ModelRequest, events::ReasoningEffort};
use serde::{Deserialize, Serialize};

pub(crate) use self::adapted::Adapted;
use self::attachments::Files;
use crate::http::{Failure, RESPONSES_PHRASE};

/// Something that a model refuses, and that a request can do without.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Refusal {
    /// Any temperature, or only this one.
    Temperature(Option<f64>),
    Effort(ReasoningEffort),
    TopP,
    Penalties,
    Stop,
    Seed,
    ReasoningSummary,
    EncryptedReasoning,
    ReplayedReasoning,
    StreamOptions,
    OutputLimitKey,
    StructuredOutput,
    ForcedToolChoice,
    CacheMarkers,
    /// The model supports tools only through Responses.
    ChatCompletions,
    /// These files from tools. A user's own attachment is never left out.
    Attachments(Files),
}

impl Refusal {
    /// What the user is told, after the model's id.
    pub(crate) fn warning(&self) -> String {
        let (what, instead) = match self {
            Self::Temperature(_) => ("`temperature`", "none is sent"),
            Self::TopP => ("`top_p`", "none is sent"),
            Self::Penalties => ("penalties", "none is sent"),
            Self::Stop => ("`stop`", "none is sent"),
            Self::Seed => ("`seed`", "none is sent"),
            Self::Effort(_) => ("this `reasoning_effort`", "none is sent"),
            Self::ReasoningSummary => ("`reasoning.summary`", "its reasoning is not shown"),
            Self::EncryptedReasoning => ("`include`", "its reasoning is not kept between turns"),
            Self::ReplayedReasoning => ("its own earlier reasoning", "that is not sent back"),
            Self::StreamOptions => ("`stream_options`", "it may report no usage"),
            Self::OutputLimitKey => {
                ("one of `max_tokens` and `max_completion_tokens`", "the other is sent")
            }
            Self::StructuredOutput => {
                ("`output_schema` as a `response_format`", "the schema is only stated and checked")
            }
            Self::ForcedToolChoice => {
                ("a `tool_choice` that forces a call", "the instructions ask for the call")
            }
            Self::CacheMarkers => ("`cache_control`", "nothing is marked for caching"),
            Self::ChatCompletions => {
                ("tools through Chat Completions", "Responses is used, as with `openai-responses:`")
            }
            Self::Attachments(files) => {
                (files.in_words(), "the model is told that such an attachment was left out")
            }
        };
        format!("refuses {what}, so {instead}")
    }
}

/// The refusals that may explain `failure`, most likely first. Some may concern a setting that the
/// request did not contain.
pub(crate) fn suspects(failure: &Failure, request: &ModelRequest<'_>) -> Vec<Refusal> {
    if failure.is_mid_reply || failure.kind() == ModelErrorKind::ContextOverflow {
        return Vec::new();
    }
    let is_bad_request = failure.kind() == ModelErrorKind::Fatal
        && match failure.status {
            None | Some(400 | 413 | 415 | 422) => !failure.is_out_of_service(),
            // OpenRouter's answer when none of its routes takes the request.
            Some(404) => failure.mentions(&["no endpoints found"]),
            Some(_) => false,
        };
    let named = [
        (Some(Refusal::ChatCompletions), &[RESPONSES_PHRASE][..]),
        (
            Some(Refusal::OutputLimitKey),
            &["max_completion_tokens", "'max_tokens' is not supported"],
        ),
        (Some(Refusal::StreamOptions), &["stream_options", "include_usage"]),
        (Some(Refusal::ForcedToolChoice), &["tool_choice", "tool choice", "function calling mode"]),
        (Some(Refusal::CacheMarkers), &["cache_control"]),
        (Some(temperature(failure, request)), &["temperature"]),
        (Some(Refusal::TopP), &["top_p", "topp"]),
        (Some(Refusal::Penalties), &["penalty"]),
        (Some(Refusal::Stop), &["stop"]),
        (Some(Refusal::Seed), &["seed"]),
        (Some(Refusal::ReasoningSummary), &["reasoning.summary", "reasoning summaries"]),
        (
            Some(Refusal::EncryptedReasoning),
            &["encrypted content", "encrypted_content", "\"include\"", "'include'"],
        ),
        (
            Some(Refusal::ReplayedReasoning),
            &["reasoning_content", "reasoning_details", "property 'reasoning'"],
        ),
        (
            request.settings.reasoning_effort.map(Refusal::Effort),
            &["effort", "thinking", "reasoning", "think value"],
        ),
        (
            Some(Refusal::StructuredOutput),
            &[
                "response_format",
                "response format",
                "schema",
                "text.format",
                "output_config.format",
                "grammar",
                "structured output",
                "mime type",
            ],
        ),
    ];
    let named =
        named.into_iter().filter(|(_, phrases)| is_bad_request && failure.mentions(phrases));
    let files = attachments::suspect(failure, is_bad_request, request.messages);
    named.filter_map(|(refusal, _)| refusal).chain(files.map(Refusal::Attachments)).collect()
}

/// If the error is about the range, only this temperature is refused: another agent's value may
/// still be valid.
fn temperature(failure: &Failure, request: &ModelRequest<'_>) -> Refusal {
    let is_about_range =
        failure.mentions(&["range", "between", "less than", "maximum", "at most", "<="]);
    Refusal::Temperature(request.settings.temperature.filter(|_| is_about_range))
}
