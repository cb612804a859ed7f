//! Turns an agent's input into the message that its model reads.

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    ToolError,
    events::{Attachment, AttachmentData, Part, UserMessage},
    run::Run,
};

/// Reads the files that an input names in its `attachments`.
#[async_trait]
pub trait AttachmentSource: Send + Sync {
    /// Reads the file at `path`.
    async fn load(&self, path: &str) -> Result<Attachment, ToolError>;
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object")]
struct DefaultInput {
    input: String,
    #[serde(default)]
    attachments: Option<Vec<String>>,
}

pub(crate) async fn to_message(
    run: &Run,
    input: &Value,
    mut attachments: Vec<Attachment>,
) -> Result<UserMessage, String> {
    let DefaultInput { input, attachments: paths } =
        DefaultInput::deserialize(input).map_err(|error| {
            format!(r#"the input must look like {{"input": "text", "attachments": []}}: {error}"#)
        })?;
    for path in paths.unwrap_or_default() {
        let source = run.config.attachments.as_ref();
        let source = source.ok_or("this runtime has no `AttachmentSource` to read attachments")?;
        attachments.push(source.load(&path).await.map_err(|error| error.0)?);
    }
    for attachment in &mut attachments {
        if let AttachmentData::Text(text) = &mut attachment.data {
            *text = run.config.secrets.masked(text.to_string()).into();
        }
    }
    let text = (!input.is_empty() || attachments.is_empty()).then_some(Part::Text(input));
    Ok(UserMessage::new(
        text.into_iter().chain(attachments.into_iter().map(Part::Attachment)).collect(),
    ))
}
