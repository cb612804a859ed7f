//! The query of an address, which a person may have typed.

use axum::{extract::FromRequestParts, http::request::Parts};
use serde::de::DeserializeOwned;

use crate::error::ApiError;

/// axum's extractor, with a refusal in plain words in place of the deserializer's.
pub(super) struct Query<T>(pub(super) T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, ApiError> {
        let axum::extract::Query(query) =
            axum::extract::Query::try_from_uri(&parts.uri).map_err(|fault| {
                // Its text has the form `…: FIELD: what is wrong`.
                let text = fault.body_text();
                ApiError::invalid(match text.split(": ").collect::<Vec<_>>()[..] {
                    [_, field, _, ..] => format!(
                        "this address has a value for `{field}` that cannot be used; take it out"
                    ),
                    _ => "this address is not valid; take out what follows its `?`".into(),
                })
            })?;
        Ok(Self(query))
    }
}
