//! Turns an agent's input into the message that its model reads.

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    Agent, Subject, ToolError, ToolsetContext,
    emitter::Emitter,
    events::{Attachment, Part, UserMessage},
    rules,
    run::{Run, contain},
};

const MAX_ATTACHMENTS: usize = 100;

/// Who wrote an input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum InputSource {
    /// Whoever started the run, or code, who may attach any file.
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

/// Makes an agent's message of its input, in place of the input as JSON.
#[async_trait]
pub trait Prompter: Send + Sync {
    /// The message. An error says that the input is not what the agent takes.
    async fn prompt(
        &self,
        input: &Value,
        context: &ToolsetContext,
    ) -> Result<Vec<PromptPart>, ToolError>;
}

/// A piece of what a [`Prompter`] makes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PromptPart {
    /// Words.
    Text(String),
    /// The path of a file. Whoever wrote the input is taken to have named it.
    File(String),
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
    emitter: &Emitter,
    agent: &Agent,
    input: &Value,
    source: InputSource,
    in_memory: Vec<Attachment>,
) -> Result<UserMessage, String> {
    if agent.code.is_some() && !in_memory.is_empty() {
        return Err(format!("`{}` is code, and takes files only by their paths", agent.name()));
    }
    let wanted = match &agent.prompter {
        Some(prompter) => {
            let made =
                contain(prompter.prompt(input, &ToolsetContext { emitter: emitter.clone() }))
                    .await?;
            made.map_err(|error| {
                format!("the input does not suit the agent `{}`: {error}", agent.name())
            })?
        }
        None => {
            let files =
                attachment_paths(input).into_iter().map(|path| PromptPart::File(path.into()));
            [PromptPart::Text(to_text(agent, input)?)].into_iter().chain(files).collect()
        }
    };
    let files =
        in_memory.len() + wanted.iter().filter(|part| matches!(part, PromptPart::File(_))).count();
    if files > MAX_ATTACHMENTS {
        return Err(format!("the input has over {MAX_ATTACHMENTS} attachments"));
    }
    let (mut parts, mut in_memory) = (Vec::new(), in_memory.into_iter().map(Part::Attachment));
    for part in wanted {
        match part {
            PromptPart::Text(text) if text.is_empty() && files > 0 => {}
            PromptPart::Text(text) => parts.push(Part::Text(emitter.secrets().masked(text))),
            PromptPart::File(path) => {
                parts.extend(in_memory.by_ref());
                parts.push(Part::Attachment(load(&emitter.run, &path, source).await?));
            }
        }
    }
    parts.extend(in_memory);
    Ok(UserMessage::new(parts))
}

fn to_text(agent: &Agent, input: &Value) -> Result<String, String> {
    match &agent.input_schema {
        Some(schema) => schema.check(input).map(|()| format!("{input:#}")).map_err(|fault| {
            format!(
                "the input does not suit the `input_schema` of the agent `{}`: {fault}",
                agent.name()
            )
        }),
        None => DefaultInput::deserialize(input).map(|default| default.input).map_err(|error| {
            format!(r#"the input must look like {{"input": "text", "attachments": []}}: {error}"#)
        }),
    }
}

async fn load(run: &Run, path: &str, source: InputSource) -> Result<Attachment, String> {
    if source == InputSource::Remote {
        return Err("an input from afar may not name files; send their content".into());
    }
    let files = run
        .config
        .attachments
        .as_ref()
        .ok_or("this runtime has no `AttachmentSource` to read attachments")?;
    let mut file = files.load(path, source).await.map_err(|error| error.0)?;
    let subject = Subject::path(&file.name).or_maybe(Subject::path(path));
    // A child's answer could hand the file's content straight back.
    if let Some(rule) = rules::denying(&run.config.settings.deny, "read_file", &subject)
        .filter(|_| source == InputSource::Model)
    {
        return Err(format!("attaching `{path}` is denied by the rule `{rule}`"));
    }
    run.config.secrets.mask_files(std::slice::from_mut(&mut file));
    Ok(file)
}
