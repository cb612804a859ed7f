use axum::{
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use llm_do_host::HostError;
use llm_do_project::journal::JournalError;
use schemars::JsonSchema;
use serde::Serialize;

use crate::body::json;

/// The body of every reply that is not a success.
#[derive(Debug, Serialize, JsonSchema)]
pub(crate) struct ApiError {
    #[serde(skip)]
    status: u16,
    error: ErrorDetail,
}

#[derive(Debug, Serialize, JsonSchema)]
struct ErrorDetail {
    message: String,
    r#type: &'static str,
    /// The parameter at fault.
    param: Option<String>,
    code: &'static str,
}

impl ApiError {
    pub(crate) fn new(status: u16, code: &'static str, message: impl Into<String>) -> Self {
        let r#type = match status {
            429 => "rate_limit_error",
            500.. => "server_error",
            _ => "invalid_request_error",
        };
        Self { status, error: ErrorDetail { message: message.into(), r#type, param: None, code } }
    }

    pub(crate) fn about(mut self, param: impl Into<String>) -> Self {
        self.error.param = Some(param.into());
        self
    }

    /// Names the parameter as a Chat Completions request has it.
    pub(crate) fn in_chat_terms(mut self) -> Self {
        for (ours, theirs) in [
            ("input", "messages"),
            ("text.format", "response_format"),
            ("max_output_tokens", "max_tokens"),
        ] {
            if let Some(param) = self.error.param.take_if(|param| param.starts_with(ours)) {
                self.error.message = self.error.message.replacen(&param, theirs, 1);
                return self.about(theirs);
            }
        }
        self
    }

    pub(crate) fn invalid(param: &str, why: impl std::fmt::Display) -> Self {
        Self::new(400, "invalid_value", format!("`{param}`: {why}")).about(param)
    }

    pub(crate) fn unsupported(param: &str, why: &str) -> Self {
        Self::new(400, "unsupported_parameter", format!("`{param}` is not supported: {why}"))
            .about(param)
    }

    pub(crate) fn no_response(id: &str) -> Self {
        Self::new(404, "not_found", format!("there is no stored response `{id:.100}`"))
    }

    pub(crate) fn shutting_down() -> Self {
        Self::new(503, "shutting_down", "the server is shutting down")
    }

    /// The error as the `error` event of a WebSocket.
    pub(crate) fn into_event(mut self) -> serde_json::Value {
        if self.is_not_found() && self.error.param.as_deref() == Some("previous_response_id") {
            (self.status, self.error.code) = (400, "previous_response_not_found");
        }
        serde_json::json!({ "type": "error", "status": self.status, "error": self.error })
    }

    pub(crate) fn message(&self) -> &str {
        &self.error.message
    }

    pub(crate) fn is_not_found(&self) -> bool {
        self.status == 404
    }

    pub(crate) fn internal(cause: impl std::fmt::Display) -> Self {
        Self::new(500, "server_error", cause.to_string())
    }
}

impl From<JournalError> for ApiError {
    fn from(error: JournalError) -> Self {
        match error {
            JournalError::NotFound(run) => Self::no_response(&format!("resp_{run}")),
            // Not a 409, which the official SDKs would retry.
            JournalError::Alive(_)
            | JournalError::Claimed(_)
            | JournalError::Resumed { .. }
            | JournalError::ResumedOffRecord(_) => {
                Self::new(400, "invalid_state", error.to_string())
            }
            _ => Self::internal(error),
        }
    }
}

impl From<HostError> for ApiError {
    fn from(error: HostError) -> Self {
        match error {
            HostError::Log(error) => error.into(),
            HostError::ShuttingDown => Self::shutting_down(),
            HostError::NotWaiting { .. } | HostError::NeedsResult | HostError::NoResponse(_) => {
                Self::new(400, "invalid_state", error.to_string())
            }
            _ => Self::internal(error),
        }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let mut response = json(&self);
        *response.status_mut() =
            StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let (name, value) = match self.status {
            401 => (header::WWW_AUTHENTICATE.as_str(), "Bearer"),
            429 | 503 => (header::RETRY_AFTER.as_str(), "1"),
            // The official SDKs would otherwise run the whole agent again, side effects and all.
            _ => ("x-should-retry", "false"),
        };
        response.headers_mut().insert(name, HeaderValue::from_static(value));
        response
    }
}
