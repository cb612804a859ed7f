//! The parts of a request that every dialect prepares in the same way.

use std::borrow::Cow;

use llm_do_runtime::{
    ModelError, ToolSpec,
    events::{Attachment, AttachmentData, Part, ServerToolType, ToolKind},
};
use serde_json::{Value, json};

/// A piece of a user's message, or a tool's file, in the three forms that every dialect takes.
pub(crate) enum Content<'a> {
    Text(Cow<'a, str>),
    Image(Encoded<'a>),
    Pdf(Encoded<'a>),
}

pub(crate) struct Encoded<'a> {
    pub(crate) name: &'a str,
    pub(crate) media_type: &'a str,
    pub(crate) base64: &'a str,
}

impl Encoded<'_> {
    pub(crate) fn url(&self) -> String {
        format!("data:{};base64,{}", self.media_type, self.base64)
    }
}

impl<'a> Content<'a> {
    pub(crate) fn of(part: &'a Part) -> Result<Self, ModelError> {
        part.to_text().map_or_else(Self::of_file, |text| Ok(Self::Text(text)))
    }

    pub(crate) fn of_file(file: &'a Attachment) -> Result<Self, ModelError> {
        let Attachment { name, media_type, data, .. } = file;
        match data {
            AttachmentData::Text(text) => Ok(Self::Text((&**text).into())),
            AttachmentData::Base64(base64) if media_type == "application/pdf" => {
                Ok(Self::Pdf(Encoded { name, media_type, base64 }))
            }
            AttachmentData::Base64(base64) if media_type.starts_with("image/") => {
                Ok(Self::Image(Encoded { name, media_type, base64 }))
            }
            AttachmentData::Base64(_) => Err(ModelError::fatal(format!(
                "`{name}` is {media_type}; this model takes text, images and PDFs"
            ))),
        }
    }
}

/// A tool's parameters, without the `$schema` that Gemini refuses, and with the `properties` that OpenAI wants.
pub(crate) fn parameters(spec: &ToolSpec) -> Cow<'_, Value> {
    let mut schema = without_schema_keyword(spec.parameters());
    if schema.is_object() && schema.get("properties").is_none() {
        schema.to_mut()["properties"] = json!({});
    }
    schema
}

pub(crate) fn without_schema_keyword(schema: &Value) -> Cow<'_, Value> {
    let mut schema = Cow::Borrowed(schema);
    if schema.get("$schema").is_some() {
        schema.to_mut().as_object_mut().and_then(|fields| fields.shift_remove("$schema"));
    }
    schema
}

/// Replaces illegal characters in a tool name and truncates it. A model can invent a name that its
/// own API then rejects in the history.
pub(crate) fn legal_name(name: &str) -> String {
    let legal =
        |letter: char| if letter.is_ascii_alphanumeric() || letter == '-' { letter } else { '_' };
    name.chars().map(legal).take(64).collect()
}

pub(crate) fn kind_of(server_tool: &str) -> ToolKind {
    if server_tool == ServerToolType::WebSearch.name() {
        ToolKind::WebSearch
    } else {
        ToolKind::Function
    }
}
