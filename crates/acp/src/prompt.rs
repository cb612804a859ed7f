//! The blocks of a prompt, as an agent's input.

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

use crate::rpc::Fault;

fn file(name: &str, data: &Value) -> Result<Attachment, Fault> {
    let bytes = data
        .as_str()
        .and_then(|data| STANDARD.decode(data).ok())
        .ok_or_else(|| Fault::invalid_params(format!("the data of `{name:.100}` is not base64")))?;
    attachment_from_bytes(name, &bytes).map_err(Fault::invalid_params)
}

pub(crate) fn to_spec(params: &Value, agent: &Runtime) -> Result<RunSpec, Fault> {
    let (mut spec, mut texts) = (RunSpec::default(), Vec::new());
    for block in params["prompt"]
        .as_array()
        .ok_or_else(|| Fault::invalid_params("`prompt` must be a list of blocks"))?
    {
        let inner = block.get("resource").unwrap_or(block);
        let (uri, text) = (inner["uri"].as_str().unwrap_or("image"), inner["text"].as_str());
        match (block["type"].as_str().unwrap_or_default(), text) {
            ("text", Some(text)) => texts.push(text.to_owned()),
            // Pass only the link. The model reads the file with its own tools, under their rules.
            ("resource_link", _) => {
                texts.push(format!("[{}]({uri})", inner["name"].as_str().unwrap_or("link")));
            }
            ("resource", Some(text)) => spec.attachments.push(Attachment::text(uri, text)),
            ("resource", None) => spec.attachments.push(file(uri, &inner["blob"])?),
            ("image", _) => spec.attachments.push(file(uri, &inner["data"])?),
            (other, _) => {
                return Err(Fault::invalid_params(format!(
                    "llm-do cannot take this block of the type `{other:.100}`"
                )));
            }
        }
    }
    let text = texts.join("\n");
    if text.trim().is_empty() && spec.attachments.is_empty() {
        return Err(Fault::invalid_params("the prompt is empty"));
    }
    let fields = (!agent.takes_text()).then(|| exact_json::from_str(&text).ok()).flatten();
    spec.input = fields.map_or_else(|| json!({ "input": text }), Value::Object);
    if let Some(traceparent) = params["_meta"]["traceparent"].as_str() {
        spec.options.insert(RunOptions::default()).traceparent =
            Some(format!("{traceparent:.200}"));
    }
    Ok(spec)
}
