//! An agent as a tool, and the end of its run as that tool's result.

use llm_do_host::project::{
    Outcome, Runtime,
    events::{RunError, RunId},
};
use serde_json::{Value, json};

/// The tool name for an agent. An entry function's name has characters that a tool's may not.
pub(crate) fn name_of(agent: &str) -> String {
    agent.replace(|letter: char| !letter.is_ascii_alphanumeric() && !"_-.".contains(letter), "_")
}

/// Older revisions take only an object as a structured result.
fn output_schema(agent: &Runtime) -> Option<Value> {
    let mut schema = agent.output_schema()?.as_object()?.clone();
    if schema.contains_key("properties") {
        schema.entry("type").or_insert("object".into());
    }
    Some(Value::Object(schema)).filter(|schema| schema["type"] == "object")
}

/// `agent` is the runtime whose entry is that agent.
pub(crate) fn describe(agent: &Runtime) -> Value {
    // Leave out `attachments`, since a client must not name this machine's files.
    let of_text = || json!({ "properties": { "input": { "type": "string", "description": "The task, with all that is needed to do it." } }, "required": ["input"] });
    let mut input = agent.input_schema().map_or_else(of_text, |schema| schema.as_value().clone());
    input["type"] = "object".into();
    let description = Some(agent.entry_description().trim()).filter(|text| !text.is_empty());
    let description =
        description.map_or_else(|| format!("Runs the agent {}.", agent.entry_name()), String::from);
    json!({ "name": name_of(agent.entry_name()), "description": description, "inputSchema": input, "outputSchema": output_schema(agent) })
}

pub(crate) fn failure(text: String) -> Value {
    json!({ "resultType": "complete", "content": [{ "type": "text", "text": text }], "isError": true })
}

pub(crate) fn result(agent: &Runtime, outcome: Outcome, run: &RunId, is_stored: bool) -> Value {
    let mut result = match outcome.into_result() {
        Ok(answer) => {
            let structured =
                output_schema(agent).and_then(|_| serde_json::from_str::<Value>(&answer).ok());
            json!({ "resultType": "complete", "content": [{ "type": "text", "text": answer }], "structuredContent": structured, "isError": false })
        }
        Err(RunError::NeedsApproval { tool, .. }) if is_stored => failure(format!(
            "The agent needs its user's approval to use `{tool}`, and could not get it here. The user can let it go on, in their own terminal: llm-do runs approve {run}"
        )),
        Err(error) => failure(error.to_string()),
    };
    if let Some(fields) = result.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    result["_meta"] = json!({ "llm-do/run": run });
    result
}
