//! Classifies a provider's error, from an HTTP status or from inside a stream, as transient,
//! context overflow or fatal. Vendors share no error format, so this also looks for known phrases.

use std::time::{Duration, SystemTime};

use llm_do_runtime::{ModelError, ModelErrorKind};
use reqwest::{
    Response,
    header::{HeaderMap, LOCATION, RETRY_AFTER},
};
use serde_json::Value;

const MAX_BODY_BYTES: usize = 64 << 10;
const BODY_WAIT: Duration = Duration::from_secs(5);
const MAX_MESSAGE_WORDS: usize = 120;
const MAX_WORD_BYTES: usize = 500;

const OVERFLOW_PHRASES: [&str; 12] = [
    "context_length",
    "context limit",
    "request_too_large",
    "context length",
    "context size",
    "context window",
    "exceed_context",
    "prompt is too long",
    "input is too long",
    "maximum prompt length",
    "exceeds the maximum number of tokens",
    "reduce the length of the messages",
];
/// An exhausted quota or balance. It may come as a 429, but waiting does not help.
const QUOTA_PHRASES: &[&str] = &[
    "insufficient_quota",
    "billing_hard_limit",
    "insufficient balance",
    "insufficient credits",
    "credit balance",
    "credit_balance",
    "credits are depleted",
    "spend limit",
    "spend_limit",
    "spending limit",
    "spending cap",
    "api usage limits",
    "usage_limit_",
    "key limit exceeded",
    "budget has been exceeded",
    "blocked_api_access",
];
/// Bedrock, DeepSeek, OpenRouter and Groq answer 400, not 404, for a model that they lack.
const NO_MODEL_PHRASES: &[&str] = &[
    "model identifier is invalid",
    "model not exist",
    "not a valid model id",
    "model_decommissioned",
    "model_not_found",
];
/// One request is larger than a whole minute's allowance of tokens, so only a smaller one can pass.
const TOO_LARGE_PHRASE: &str = "request too large";
/// OpenAI's error when a newer model supports tools with reasoning only through Responses.
pub(crate) const RESPONSES_PHRASE: &str = "use /v1/responses";
/// Phrases that mark an error as transient when it comes inside a stream, and so has no status.
const TRANSIENT_PHRASES: [&str; 11] = [
    "overloaded",
    "rate_limit",
    "rate limit",
    "server_error",
    "server error",
    "api_error",
    "internal",
    "unavailable",
    "timeout",
    "timed out",
    "try again",
];

/// A request that gave no reply.
pub(crate) struct Fault {
    pub(crate) error: ModelError,
    /// The provider's error response, if it sent one.
    pub(crate) failure: Option<Box<Failure>>,
}

impl From<ModelError> for Fault {
    fn from(error: ModelError) -> Self {
        Self { error, failure: None }
    }
}

/// A provider's error response, parsed.
pub(crate) struct Failure {
    pub(crate) status: Option<u16>,
    pub(crate) message: String,
    /// The message, type, code and parameter in lower case, which `mentions` searches.
    phrases: String,
    pub(crate) retry_after: Option<Duration>,
    /// Whether the error came as a stream event, after a successful HTTP status.
    pub(crate) is_in_stream: bool,
    /// Whether part of the reply had already arrived.
    pub(crate) is_mid_reply: bool,
    /// The text of a tool call that the provider could not parse.
    pub(crate) failed_generation: Option<String>,
}

impl Failure {
    pub(crate) async fn of_response(mut response: Response) -> Self {
        let mut body = Vec::new();
        // The status says enough if the body is slow, broken or endless.
        let _ = tokio::time::timeout(BODY_WAIT, async {
            while let Ok(Some(chunk)) = response.chunk().await
                && body.len() < MAX_BODY_BYTES
            {
                body.extend_from_slice(&chunk);
            }
        })
        .await;
        let mut failure =
            Self::of_body(Some(response.status().as_u16()), &String::from_utf8_lossy(&body));
        failure.retry_after =
            retry_after(response.headers(), SystemTime::now()).or(failure.retry_after);
        if let Some(location) =
            response.headers().get(LOCATION).and_then(|value| value.to_str().ok())
        {
            failure.message = format!("it redirects to {}", shorten(location));
        }
        failure
    }

    /// Parses an error body in any vendor's format. Anything else becomes the message as it is.
    pub(crate) fn of_body(status: Option<u16>, body: &str) -> Self {
        let json: Value = serde_json::from_str(body).unwrap_or_default();
        let json = json.get(0).unwrap_or(&json);
        let candidates = [&json["error"], &json["choices"][0]["error"], &json["response"]["error"]];
        let error = candidates.into_iter().find(|error| !error.is_null()).unwrap_or(json);
        let texts = [&json["error_description"], error, &error["message"], &error["detail"]];
        let message = texts.into_iter().find_map(Value::as_str).unwrap_or(body);
        let inner_status = ["code", "status", "status_code"].into_iter().find_map(|key| {
            let code = error[key].as_u64().or_else(|| error[key].as_str()?.parse().ok())?;
            u16::try_from(code).ok().filter(|code| (400..600).contains(code))
        });
        Self {
            status: status.or(inner_status),
            message: shorten(message),
            phrases: format!(
                "{message} {} {} {} {}",
                error["type"], error["code"], error["param"], error["metadata"]["raw"]
            )
            .to_lowercase(),
            is_in_stream: status.is_none(),
            is_mid_reply: false,
            failed_generation: error["failed_generation"].as_str().map(String::from),
            // Google puts the retry delay in the body.
            retry_after: error["details"].as_array().into_iter().flatten().find_map(|detail| {
                Duration::try_from_secs_f64(
                    detail["retryDelay"].as_str()?.strip_suffix('s')?.parse().ok()?,
                )
                .ok()
            }),
        }
    }

    /// Whether the error contains any of these phrases, which must be in lower case.
    pub(crate) fn mentions(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.phrases.contains(phrase))
    }

    /// Whether the provider has refused the request's credential.
    pub(crate) fn is_unauthorized(&self) -> bool {
        matches!(self.status, Some(401 | 403))
    }

    pub(crate) fn is_rate_limit(&self) -> bool {
        matches!(self.kind(), ModelErrorKind::Transient(_))
            && self.status.map_or_else(
                || self.mentions(&["rate_limit", "rate limit"]),
                |status| status == 429,
            )
    }

    /// Whether the provider will not serve this model at all, whatever the request.
    pub(crate) fn is_out_of_service(&self) -> bool {
        self.mentions(QUOTA_PHRASES)
            || self.mentions(NO_MODEL_PHRASES)
            || matches!(self.status, Some(402 | 404))
    }

    pub(crate) fn kind(&self) -> ModelErrorKind {
        let mentions = |phrases| self.mentions(phrases);
        match self.status {
            _ if mentions(QUOTA_PHRASES) => ModelErrorKind::Fatal,
            Some(413 | 429) if mentions(&[TOO_LARGE_PHRASE]) => ModelErrorKind::ContextOverflow,
            Some(429) => ModelErrorKind::Transient(self.retry_after),
            _ if mentions(&OVERFLOW_PHRASES) => ModelErrorKind::ContextOverflow,
            Some(408 | 409 | 500 | 502..=504 | 520..) => {
                ModelErrorKind::Transient(self.retry_after)
            }
            None if mentions(&TRANSIENT_PHRASES) => ModelErrorKind::Transient(None),
            _ => ModelErrorKind::Fatal,
        }
    }

    /// `key_source` says where the request's key came from, as in "the key in LAB_KEY".
    pub(crate) fn into_fault(self, url: &str, key_source: Option<&str>) -> Fault {
        let what =
            self.status.map_or("reported an error".into(), |status| format!("answered {status}"));
        let fix = match (self.status, key_source) {
            (_, Some(source)) if self.is_unauthorized() => format!("; check {source}"),
            (Some(401), None) => {
                "; if it needs a key, name its variable in the provider's `api_key_env`".into()
            }
            _ if self.mentions(&[RESPONSES_PHRASE]) && url.ends_with("/chat/completions") => {
                "; use the prefix `openai-responses:`, or set the provider's `api` to `responses`"
                    .into()
            }
            (Some(404), _) => "; check the model's name and the base URL".into(),
            (Some(300..=399), _) => "; correct the base URL".into(),
            _ => String::new(),
        };
        let message =
            if fix.is_empty() { &self.message } else { self.message.trim_end_matches('.') };
        let colon = if message.is_empty() { "" } else { ": " };
        let message = format!("{url} {what}{colon}{message}{fix}");
        let error = match self.kind() {
            ModelErrorKind::Fatal if self.is_out_of_service() => ModelError::unavailable(message),
            // Gemini answers a wrong key with a 400.
            ModelErrorKind::Fatal
                if self.is_unauthorized() || self.mentions(&["api key not valid"]) =>
            {
                ModelError::unauthorized(message)
            }
            kind => ModelError::new(kind, message),
        };
        Fault { error, failure: Some(Box::new(self)) }
    }
}

/// Truncates `text` at a word boundary, so that a key that the server echoes stays whole and can be
/// masked.
fn shorten(text: &str) -> String {
    let mut words =
        text.split_whitespace().map(|word| if word.len() > MAX_WORD_BYTES { "…" } else { word });
    let mut kept: Vec<_> = words.by_ref().take(MAX_MESSAGE_WORDS).collect();
    kept.extend(words.next().map(|_| "…"));
    kept.join(" ")
}

fn retry_after(headers: &HeaderMap, now: SystemTime) -> Option<Duration> {
    let text = |name: &str| Some(headers.get(name)?.to_str().ok()?.trim());
    let number = |name| text(name)?.parse::<f64>().ok().filter(|&number| number >= 0.0);
    let seconds =
        number("retry-after-ms").map(|ms| ms / 1000.0).or_else(|| number(RETRY_AFTER.as_str()));
    match seconds {
        Some(seconds) => Some(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)),
        None => {
            httpdate::parse_http_date(text(RETRY_AFTER.as_str())?).ok()?.duration_since(now).ok()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_retry_after_is_read_without_a_panic() {
        let now = httpdate::parse_http_date("Wed, 21 Oct 2026 07:28:00 GMT").unwrap();
        for (name, value, expected) in [
            ("retry-after", "2", Some(Duration::from_secs(2))),
            ("retry-after", "0.25", Some(Duration::from_millis(250))),
            ("retry-after-ms", "1500", Some(Duration::from_millis(1500))),
            ("retry-after", "1e99", Some(Duration::MAX)),
            ("retry-after", "Wed, 21 Oct 2026 07:28:30 GMT", Some(Duration::from_secs(30))),
            ("retry-after", "Wed, 21 Oct 2015 07:28:00 GMT", None),
            ("retry-after", "-5", None),
            ("retry-after", "NaN", None),
            ("retry-after", "soon", None),
        ] {
            let headers = HeaderMap::from_iter([(name.parse().unwrap(), value.parse().unwrap())]);
            assert_eq!(retry_after(&headers, now), expected, "{value}");
        }
    }

    #[test]
    fn errors_are_sorted_with_or_without_a_status() {
        use ModelErrorKind::{ContextOverflow, Fatal, Transient};
        for (status, body, expected) in [
            (Some(429), r#"{"error":{"message":"Slow down"}}"#, Transient(None)),
            (Some(429), r#"{"error":{"message":"No money","code":"insufficient_quota"}}"#, Fatal),
            (Some(502), "<html>Bad gateway</html>", Transient(None)),
            (
                Some(400),
                r#"{"error":{"message":"Too long","code":"context_length_exceeded"}}"#,
                ContextOverflow,
            ),
            (Some(400), r#"[{"error":{"message":"Bad field"}}]"#, Fatal),
            (None, r#"{"error":{"message":"Upstream broke","code":502}}"#, Transient(None)),
            (None, r#"{"error":{"type":"overloaded_error","message":"Busy"}}"#, Transient(None)),
            (
                None,
                r#"{"error":"This model's maximum context length is 8 tokens"}"#,
                ContextOverflow,
            ),
            (None, r#"{"error":"no such model"}"#, Fatal),
        ] {
            assert_eq!(Failure::of_body(status, body).kind(), expected, "{body}");
        }
    }
}
