//! Turns an agent's input into the message that its model reads.

use serde::Deserialize;
use serde_json::Value;

use crate::{
    agent::{
        definition::Agent,
        input::{self, PromptPart},
        toolset_context::ToolsetContext,
    },
    call::rules::{self, Subject},
    events::{Attachment, Part, UserMessage},
    run::{attachments::InputSource, emitter::Emitter, panics::contain, state::Run},
};

const MAX_ATTACHMENTS: usize = 100;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object")]
struct DefaultInput {
    input: String,
    #[serde(default, rename = "attachments")]
    _attachments: Option<Vec<String>>,
}

pub(crate) async fn from_input(
    emitter: &Emitter,
    agent: &Agent,
    input: &Value,
    source: InputSource,
    in_memory: Vec<Attachment>,
) -> Result<UserMessage, String> {
    if agent.code.is_some() && !in_memory.is_empty() {
        return Err(format!("`{}` is code, and takes files only by their paths", agent.name()));
    }
    let mut wanted = match &agent.prompter {
        Some(prompter) => {
            let made =
                contain(prompter.prompt(input, &ToolsetContext { emitter: emitter.clone() }))
                    .await?;
            made.map_err(|error| input::unsuited(agent.name(), &error).message)?
        }
        None => {
            let files = input::attachment_paths(input)
                .into_iter()
                .map(|path| PromptPart::File(path.into()));
            [PromptPart::Text(to_text(agent, input).await?)].into_iter().chain(files).collect()
        }
    };
    // A remote caller sends the content of the files that its input names, so those are not read
    // from disk.
    wanted.retain(|part| !matches!(part, PromptPart::File(path) if in_memory.iter().any(|file| file.name == *path)));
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

async fn to_text(agent: &Agent, input: &Value) -> Result<String, String> {
    match &agent.input_schema {
        Some(schema) => schema.check(input).await.map(|()| format!("{input:#}")).map_err(|fault| {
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
        return Err(
            "a request to the server cannot attach a file by its path, and neither can a row of a library's batch; send the file's content, or give that batch `read_attachments`"
                .into(),
        );
    }
    let files = run
        .config
        .attachments
        .as_ref()
        .ok_or("this runtime has no `AttachmentSource` to read attachments")?;
    let mut file =
        files.load(path, source, &run.config.settings).await.map_err(|error| error.message)?;
    let subject = Subject::path(&file.name).or_maybe(Subject::path(path));
    // Apply the deny rules for `read_file`, since the called agent could return the file's content
    // in its answer.
    if let Some(rule) = rules::denying(&run.config.settings.deny, "read_file", &subject)
        .filter(|_| source == InputSource::Model)
    {
        return Err(format!("attaching `{path}` is denied by the rule `{rule}`"));
    }
    run.config.secrets.mask_files(std::slice::from_mut(&mut file));
    Ok(file)
}
