//! An agent as a tool, and the end of its run as that tool's result.

use llm_do_host::project::{
    Outcome, Runtime,
    events::{RunError, RunId},
    runtime::{exact_json, schema::Schema},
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

fn answered(agent: &Runtime, answer: &str) -> Value {
    let schema = output_schema(agent);
    let structured = schema.as_ref().and_then(|_| exact_json::from_str::<Value>(answer).ok());
    // A long integer has become a string, and the client checks the result against the schema.
    if exact_json::has_long_integer(answer)
        && let Some((schema, structured)) = schema.zip(structured.as_ref())
        && let Err(fault) = Schema::new(schema).check(structured)
    {
        return failure(format!(
            "The answer cannot be a structured result: {fault}. It is {answer}"
        ));
    }
    json!({ "resultType": "complete", "content": [{ "type": "text", "text": answer }], "structuredContent": structured, "isError": false })
}

pub(crate) fn result(agent: &Runtime, outcome: Outcome, run: &RunId, is_stored: bool) -> Value {
    let mut result = match outcome.into_result() {
        Ok(answer) => answered(agent, &answer),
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
