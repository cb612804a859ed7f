//! Links an agent's `before` list, and finds now what would fail on every run.

use std::sync::Arc;

use llm_do_runtime::{BeforeStep, Tool};
use serde_json::Value;

use super::catalogue::Catalogue;
use crate::{
    agent_file::{AgentFile, BeforeCall},
    diagnostic::Report,
};

const INPUT_FIELDS: [&str; 2] = ["input", "attachments"];

pub(super) fn steps(
    file: &AgentFile,
    offered: &[Arc<dyn Tool>],
    catalogue: &Catalogue<'_>,
    report: &mut Report,
) -> Vec<BeforeStep> {
    let mut steps = Vec::new();
    for (position, call) in file.frontmatter.before.iter().enumerate() {
        let position = position.to_string();
        let own = offered.iter().find(|tool| tool.spec().name() == call.tool).cloned();
        match own.map_or_else(|| catalogue.tool(&call.tool), Ok) {
            Ok(tool) => {
                check_arguments(file, &position, call, tool.spec().parameters(), report);
                steps.push(BeforeStep::new(tool, call.args.clone().into()));
            }
            Err(fault) => {
                report.add(file.document.place(&["before", &position, "tool"], false, fault))
            }
        }
    }
    steps
}

fn check_arguments(
    file: &AgentFile,
    position: &str,
    call: &BeforeCall,
    schema: &Value,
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
        for field in named_fields(value).into_iter().filter(|field| !INPUT_FIELDS.contains(field)) {
            let hint = format!(
                "its fields are: {}; for the text `${field}`, write `$${field}`",
                INPUT_FIELDS.join(", ")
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
