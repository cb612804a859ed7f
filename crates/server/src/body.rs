//! A value as JSON bytes, or as a whole reply.

use axum::{
    http::header,
    response::{IntoResponse, Response},
};
use serde::Serialize;

pub(crate) fn to_bytes(value: &impl Serialize) -> Vec<u8> {
    // Only a map whose keys are not text could fail, and there is none.
    serde_json::to_vec(value).unwrap_or_default()
}

pub(crate) fn json(value: &impl Serialize) -> Response {
    ([(header::CONTENT_TYPE, "application/json")], to_bytes(value)).into_response()
}
