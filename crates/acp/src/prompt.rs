//! The blocks of a prompt, as an agent's input.

use agent_client_protocol_schema::v1::{ContentBlock, EmbeddedResourceResource, PromptRequest};
use base64::{Engine, engine::general_purpose::STANDARD};
use llm_do_host::{
    RunSpec,
    project::{
        Runtime,
        events::{Attachment, RunOptions},
        runtime::exact_json,
        tools::attachment_from_bytes,
    },
};
use serde_json::{Value, json};

use crate::fault::Fault;

fn file(name: &str, base64: &str) -> Result<Attachment, Fault> {
    let bytes = STANDARD.decode(base64).map_err(|_| Fault::NotBase64(name.into()))?;
    attachment_from_bytes(name, &bytes).map_err(Fault::BadAttachment)
}

fn embedded(resource: EmbeddedResourceResource) -> Result<Attachment, Fault> {
    match resource {
        EmbeddedResourceResource::TextResourceContents(contents) => {
            Ok(Attachment::text(contents.uri.as_str(), contents.text.as_str()))
        }
        EmbeddedResourceResource::BlobResourceContents(contents) => {
            file(&contents.uri, &contents.blob)
        }
        _ => Err(Fault::UnsupportedBlock),
    }
}

pub(crate) fn to_spec(request: PromptRequest, agent: &Runtime) -> Result<RunSpec, Fault> {
    let mut spec = RunSpec::default();
    let mut texts = Vec::new();
    for block in request.prompt {
        match block {
            ContentBlock::Text(content) => texts.push(content.text),
            // Pass only the link. The model reads the file with its own tools, under their rules.
            ContentBlock::ResourceLink(link) => {
                texts.push(format!("[{}]({})", link.name, link.uri));
            }
            ContentBlock::Resource(content) => spec.attachments.push(embedded(content.resource)?),
            ContentBlock::Image(image) => {
                spec.attachments.push(file(image.uri.as_deref().unwrap_or("image"), &image.data)?);
            }
            _ => return Err(Fault::UnsupportedBlock),
        }
    }
    let text = texts.join("\n");
    if text.trim().is_empty() && spec.attachments.is_empty() {
        return Err(Fault::EmptyPrompt);
    }
    let fields = if agent.takes_text() { None } else { exact_json::from_str(&text).ok() };
    spec.input = fields.map_or_else(|| json!({ "input": text }), Value::Object);
    let traceparent = request.meta.as_ref().and_then(|meta| meta.get("traceparent")?.as_str());
    let options = spec.options.insert(RunOptions::default());
    options.traceparent = traceparent.map(|traceparent| format!("{traceparent:.200}"));
    // The protocol promises this with the stop reason `refusal`.
    options.drops_declined_input = true;
    Ok(spec)
}
