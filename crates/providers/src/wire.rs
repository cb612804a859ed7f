//! Encodes a stored request again, as it was sent.
//!
//! A body repeats its whole conversation, so storing each one would take space that grows with the
//! square of the turns. A journal has a [`Recipe`] instead, with a checksum of the body.

use std::sync::Arc;

use llm_do_runtime::{ModelError, ModelRequest, StoredRequest, ToolSpec, events::Message};
use serde::{Deserialize, Serialize};

use crate::{
    encoder::Encoder,
    recipient::{Manner, OllamaManner, Recipient},
    refusals::{Adapted, Refusal},
};

#[derive(Serialize, Deserialize)]
pub(crate) struct Recipe {
    #[serde(flatten)]
    pub(crate) manner: Manner,
    /// What the provider's errors had shown that the model refuses.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) refusals: Vec<Refusal>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) rejected_signatures: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) ollama: Option<OllamaManner>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) window: Option<u64>,
    /// The CRC-32 of the body.
    pub(crate) crc: u32,
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// The body of a stored request.
pub struct WireBody {
    /// Its JSON.
    pub bytes: Vec<u8>,
    /// Whether it has the checksum of the body that was sent.
    pub is_exact: bool,
}

/// Why a stored request has no body.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it")]
pub enum WireError {
    #[error("its tools are not on record, since an earlier release stored it or a file is gone")]
    NotRecorded,
    #[error("`{0}` runs in this process, so no body was sent to it")]
    InProcess(String),
    #[error("it was not sent, or is still under way, or its process was killed before it ended")]
    NotSent,
    #[error("a later release has sent it; upgrade llm-do")]
    Newer(#[from] serde_json::Error),
    #[error(transparent)]
    Unencodable(#[from] ModelError),
}

/// Encodes `stored`, which has these `messages`.
///
/// # Errors
///
/// It was not sent over HTTP, or not enough of it is on record.
pub fn wire_body(stored: &StoredRequest, messages: &[Message]) -> Result<WireBody, WireError> {
    let (prefix, name) = stored.model.split_once(':').unwrap_or_default();
    let recipe = match (&stored.definitions, &stored.wire) {
        (Some(_), Some(wire)) => Recipe::deserialize(wire)?,
        _ if ["script", "local", ""].contains(&prefix) => {
            return Err(WireError::InProcess(stored.model.clone()));
        }
        (None, _) => return Err(WireError::NotRecorded),
        (Some(_), None) => return Err(WireError::NotSent),
    };
    let definitions = stored.definitions.as_deref().ok_or(WireError::NotRecorded)?;
    let tools = definitions.tools.iter();
    let tools =
        tools.map(|tool| ToolSpec::new(&tool.name, &tool.description, tool.parameters.clone()));
    let tools: Vec<_> = tools.map(Arc::new).collect();
    let request = ModelRequest::of_stored(stored, messages, definitions, &tools);
    let model = Recipient::new(prefix, name, recipe.manner);
    model.rejected_signatures().extend(recipe.rejected_signatures);
    let adapted = Adapted::new(&model, recipe.ollama, &request, &recipe.refusals);
    let bytes = Encoder::new(&model, recipe.ollama, &adapted).body(recipe.window)?;
    Ok(WireBody { is_exact: crc32fast::hash(&bytes) == recipe.crc, bytes })
}
