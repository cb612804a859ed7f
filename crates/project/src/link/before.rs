//! Links an agent's `before` list, and reports at load time what would fail on every run.

use llm_do_runtime::BeforeStep;
use serde_json::Value;

use super::{
    agent_tools::{AgentTools, LinkError},
    catalogue::Catalogue,
};
use crate::{
    agent_file::{AgentFile, BeforeCall},
    diagnostic::{Diagnostic, Report},
};

const DEFAULT_FIELDS: [&str; 2] = ["input", "attachments"];

pub(super) fn step(
    file: &AgentFile,
    position: usize,
    input_schema: Option<&Value>,
    offered: &AgentTools,
    catalogue: &Catalogue,
    report: &mut Report,
) -> Result<BeforeStep, LinkError> {
    let call = &file.frontmatter.before[position];
    let mut extra = AgentTools::default();
    if offered.tool(&call.tool).is_none() {
        extra.add(catalogue.source_of(&call.tool), catalogue)?;
    }
    let tool = offered.tool(&call.tool).or(extra.tool(&call.tool));
    let fields: Option<Vec<_>> = match input_schema {
        Some(schema) => schema["properties"]
            .as_object()
            .map(|fields| fields.keys().map(String::as_str).collect()),
        None => Some(DEFAULT_FIELDS.into()),
    };
    let parameters = tool.map_or(&Value::Null, |tool| tool.spec().parameters());
    check_arguments(file, &position.to_string(), call, parameters, fields.as_deref(), report);
    let args = call.args.clone().into();
    let server = extra.servers().next();
    match (tool, server) {
        (Some(tool), _) => Ok(BeforeStep::new(tool.clone(), args)),
        (None, Some(server)) => Ok(BeforeStep::of_toolset(server.clone(), &call.tool, args)),
        (None, None) => Err(LinkError::Wrong(Diagnostic::error(format!(
            "`{}` cannot be used in `before`",
            call.tool
        )))),
    }
}

/// `fields` are those of the agent's input, where its schema lists them.
fn check_arguments(
    file: &AgentFile,
    position: &str,
    call: &BeforeCall,
    schema: &Value,
    fields: Option<&[&str]>,
    report: &mut Report,
) {
    let known =
        schema["properties"].as_object().filter(|_| schema["additionalProperties"] == false);
    let mut misspelt = false;
    for (name, value) in &call.args {
        let keys = ["before", position, "args", name];
        if let Some(known) = known.filter(|known| !known.contains_key(name)) {
            let fault =
                file.document.key_error(&keys, format!("`{}` has no argument `{name}`", call.tool));
            report.add(fault.with_choices(name, known.keys().map(String::as_str)));
            misspelt = true;
        }
        for field in named_fields(value)
            .into_iter()
            .filter(|field| fields.is_some_and(|fields| !fields.contains(field)))
        {
            let hint = format!(
                "its fields are: {}; for the text `${field}`, write `$${field}`",
                fields.unwrap_or_default().join(", ")
            );
            report.add(
                file.document
                    .error(&keys, format!("the agent's input has no field `{field}`"))
                    .with_hint(hint),
            );
        }
    }
    let required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    for name in required.filter(|name| !misspelt && !call.args.contains_key(*name)) {
        let fault = file
            .document
            .error(&["before", position], format!("`{}` needs the argument `{name}`", call.tool));
        report.add(fault.with_hint(format!("add it, as in `args: {{{name}: $input}}`")));
    }
}

fn named_fields(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => BeforeStep::field_named_by(text).into_iter().collect(),
        Value::Array(items) => items.iter().flat_map(named_fields).collect(),
        Value::Object(fields) => fields.values().flat_map(named_fields).collect(),
        _ => Vec::new(),
    }
}
