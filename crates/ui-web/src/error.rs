//! A refusal or a failure, in words that the page shows.

use axum::{
    Json,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use llm_do_host::{HostError, project::journal::JournalError};
use serde_json::json;

pub(crate) type Result<T, E = ApiError> = std::result::Result<T, E>;

pub(crate) struct ApiError(StatusCode, String);

impl ApiError {
    pub(crate) fn not_found(message: impl ToString) -> Self {
        Self(StatusCode::NOT_FOUND, message.to_string())
    }

    pub(crate) fn invalid(message: impl ToString) -> Self {
        Self(StatusCode::BAD_REQUEST, message.to_string())
    }

    /// The request is understood, but cannot be done as things are.
    pub(crate) fn refused(message: impl ToString) -> Self {
        Self(StatusCode::CONFLICT, message.to_string())
    }

    /// The same, with a further remark.
    pub(crate) fn and(self, remark: &str) -> Self {
        Self(self.0, format!("{}\n{remark}", self.1))
    }

    pub(crate) fn failed(message: impl ToString) -> Self {
        Self(StatusCode::INTERNAL_SERVER_ERROR, message.to_string())
    }
}

impl From<JournalError> for ApiError {
    fn from(error: JournalError) -> Self {
        match error {
            JournalError::NotFound(_) => Self::not_found(error),
            JournalError::Io { .. } | JournalError::Damaged { .. } => Self::failed(error),
            _ => Self::refused(error),
        }
    }
}

impl From<HostError> for ApiError {
    fn from(error: HostError) -> Self {
        match error {
            HostError::Log(error) => error.into(),
            _ => Self::refused(error),
        }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.0, Json(json!({ "error": llm_do_ui_state::clean(&self.1) }))).into_response()
    }
}
