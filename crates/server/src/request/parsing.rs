//! Parses a request's JSON within limits, and says which parameter is wrong.

use llm_do_project::runtime::{exact_json, json::without_lone_surrogates};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::error::ApiError;

/// The most JSON values in a body. A value that takes two bytes there takes about a hundred times
/// that in memory.
const MAX_VALUES: usize = 200_000;

pub(crate) fn from_json<T: DeserializeOwned>(body: &[u8]) -> Result<T, ApiError> {
    if count_values(body) > MAX_VALUES {
        return Err(ApiError::new(
            413,
            "request_too_large",
            format!("the body has over {MAX_VALUES} JSON values"),
        ));
    }
    let fields = exact_json::from_slice(&without_lone_surrogates(body)).map_err(|error| {
        ApiError::new(
            400,
            "invalid_json",
            format!("the body is not a JSON object nested at most 127 deep: {error}"),
        )
    });
    parse("", Value::Object(fields?))
}

/// Estimates the number of values in `json` without parsing it.
pub(super) fn count_values(json: &[u8]) -> usize {
    let mut count = 1;
    let mut in_text = false;
    let mut bytes = json.iter();
    while let Some(byte) = bytes.next() {
        match (byte, in_text) {
            (b'"', _) => in_text = !in_text,
            (b'\\', true) => drop(bytes.next()),
            (b',' | b'[' | b'{', false) => count += 1,
            _ => {}
        }
    }
    count
}

/// Parses the part of a request at `path`, and names the parameter that is wrong.
pub(crate) fn parse<T: DeserializeOwned>(path: &str, value: Value) -> Result<T, ApiError> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let param = format!("{path}.{}", error.path());
        ApiError::invalid(
            Some(param.trim_matches('.')).filter(|param| !param.is_empty()).unwrap_or("body"),
            error.inner(),
        )
    })
}
