//! Turns an agent's input into the message that its model reads.

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    Agent, Subject, ToolError,
    events::{Attachment, Part, UserMessage},
    rules,
    run::Run,
};

const MAX_ATTACHMENTS: usize = 100;

/// Who wrote an input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum InputSource {
    /// Whoever started the run, who may attach any file.
    Caller,
    /// A model, which may attach only the project's.
    Model,
    /// Someone on another machine, who may attach none.
    Remote,
}

/// Reads the files that an input names in its `attachments`.
#[async_trait]
pub trait AttachmentSource: Send + Sync {
    /// Reads the file at `path`. One that a model names should be named for where it really is,
    /// which is what deny rules are matched against.
    async fn load(&self, path: &str, named_by: InputSource) -> Result<Attachment, ToolError>;
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object")]
struct DefaultInput {
    input: String,
    #[serde(default, rename = "attachments")]
    _attachments: Option<Vec<String>>,
}

pub(crate) fn default_schema() -> Value {
    json!({
        "type": "object",
        "properties": {
            "input": { "type": "string", "description": "The task, with all that is needed to do it." },
            "attachments": { "type": "array", "items": { "type": "string" }, "description": "Paths of project files to attach." },
        },
        "required": ["input"],
        "additionalProperties": false,
    })
}

pub(crate) fn attachment_paths(input: &Value) -> Vec<&str> {
    input["attachments"].as_array().into_iter().flatten().filter_map(Value::as_str).collect()
}

pub(crate) async fn to_message(
    run: &Run,
    agent: &Agent,
    input: &Value,
    source: InputSource,
    mut attachments: Vec<Attachment>,
) -> Result<UserMessage, String> {
    let text = match &agent.input_schema {
        Some(schema) => schema.check(input).map(|()| format!("{input:#}")).map_err(|fault| {
            format!(
                "the input does not suit the `input_schema` of the agent `{}`: {fault}",
                agent.name()
            )
        })?,
        None => DefaultInput::deserialize(input).map(|default| default.input).map_err(|error| {
            format!(r#"the input must look like {{"input": "text", "attachments": []}}: {error}"#)
        })?,
    };
    let paths = attachment_paths(input);
    if source == InputSource::Remote && !paths.is_empty() {
        return Err("an input from afar may not name files; send their content".into());
    }
    if paths.len() + attachments.len() > MAX_ATTACHMENTS {
        return Err(format!("the input has over {MAX_ATTACHMENTS} attachments"));
    }
    for path in paths {
        let files = run.config.attachments.as_ref();
        let files = files.ok_or("this runtime has no `AttachmentSource` to read attachments")?;
        let file = files.load(path, source).await.map_err(|error| error.0)?;
        let subject = Subject::path(&file.name).or_maybe(Subject::path(path));
        // A child's answer could hand the file's content straight back.
        match rules::denying(&run.config.settings.deny, "read_file", &subject)
            .filter(|_| source == InputSource::Model)
        {
            Some(rule) => return Err(format!("attaching `{path}` is denied by the rule `{rule}`")),
            None => attachments.push(file),
        }
    }
    run.config.secrets.mask_files(&mut attachments);
    let text = (!text.is_empty() || attachments.is_empty()).then_some(Part::Text(text));
    Ok(UserMessage::new(
        text.into_iter().chain(attachments.into_iter().map(Part::Attachment)).collect(),
    ))
}
