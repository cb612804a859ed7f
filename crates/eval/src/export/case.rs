//! A run as a case, added to an eval file whose comments and layout stay as they are.

use std::{collections::HashMap, path::Path};

use llm_do_host::project::{
    Outcome, RuntimeEvent,
    document::Document,
    events::{AgentEvent, EventKind, StepFailure, StepOrigin},
    runtime::exact_json,
};
use serde_json::{Value, json};

use super::{
    effects,
    error::ExportError,
    file::{Exported, is_json, to_yaml},
};
use crate::suite::default_name;

/// The case, less its name.
fn case_of(
    events: &[RuntimeEvent],
    warnings: &mut Vec<String>,
) -> Result<(Value, Value), ExportError> {
    let is_new_input = |event: &RuntimeEvent| matches!(&event.kind, EventKind::RunStarted { input, .. } if !input.is_null());
    let start = events.iter().rposition(is_new_input).ok_or(ExportError::NoInput)?;
    if start > 0 {
        warnings.push(
            "the run continues a conversation, and the case has only its last message".into(),
        );
    }
    let mut input = Value::Null;
    let mut answer = None;
    let mut calls = Vec::new();
    let mut canned = Vec::new();
    let mut steps = HashMap::new();
    let mut seen = Vec::new();
    for event in &events[start..] {
        match &event.kind {
            EventKind::RunStarted { input: given, attachments, .. } => {
                steps.clear();
                if !given.is_null() {
                    input = given.clone();
                }
                warnings.extend(attachments.iter().map(|file| {
                    format!(
                        "the attachment `{}` was not read from a file, and is left out",
                        file.name
                    )
                }));
            }
            EventKind::RunFinished { outcome: Outcome::Completed(text), .. } => answer = Some(text),
            EventKind::Agent {
                scope,
                event: AgentEvent::StepStarted { step_id, call, origin, .. },
            } => {
                steps.insert(*step_id, (call, false));
                // Fix the order of the entry agent's calls only. Agents that run concurrently make theirs in
                // no fixed order.
                if scope.depth == 0 && *origin == StepOrigin::Model && !seen.contains(&&call.id) {
                    seen.push(&call.id);
                    calls.push(call.name.clone());
                }
            }
            EventKind::Agent {
                event: event @ AgentEvent::ToolExecuting { step_id, .. }, ..
            } if event.starts_side_effect() => {
                steps.entry(*step_id).and_modify(|(_, has_effects)| *has_effects = true);
            }
            EventKind::Agent {
                event: AgentEvent::StepFinished { step_id, result, failure, .. },
                ..
            } => {
                let is_denied = *failure == Some(StepFailure::Denied);
                if let Some((call, _)) =
                    steps.get(step_id).filter(|&&(_, has_effects)| has_effects || is_denied)
                {
                    let (key, content) = match (result.is_error, &result.prose) {
                        (true, _) => ("error", result.text().into()),
                        // An eval file takes `null` for a key that is left out.
                        (_, None) if result.content.is_null() => ("result", result.text().into()),
                        (_, prose) => {
                            ("result", prose.clone().map_or(result.content.clone(), Value::from))
                        }
                    };
                    canned.push(json!({ "tool": call.name, "args": call.args, key: content }));
                }
            }
            _ => {}
        }
    }
    for (at, result) in canned.iter().enumerate() {
        let is_same_call =
            |other: &&Value| (&other["tool"], &other["args"]) == (&result["tool"], &result["args"]);
        if canned[..at].iter().find(is_same_call).is_some_and(|first| first != result) {
            warnings.push(format!("{} gave different results for the same arguments, and the case has the first each time; give it `files` in place of `canned`", result["tool"]));
            break;
        }
    }
    let effects = effects::checks(&events[start..], &canned);
    // Let the last result of each tool match any arguments, since a model seldom writes the same
    // ones twice.
    for at in 0..canned.len() {
        if !canned[at + 1..].iter().any(|later| later["tool"] == canned[at]["tool"]) {
            canned[at].as_object_mut().map(|fields| fields.shift_remove("args"));
        }
    }
    calls.dedup();
    let mut expect = Vec::from_iter((!calls.is_empty()).then(|| json!({ "calls": calls })));
    expect.extend(effects);
    match answer.map(|text| (text, exact_json::from_str::<Value>(text))) {
        Some((_, Ok(value @ Value::Object(_)))) => expect.push(json!({ "json": value })),
        Some((text, _)) => expect.push(json!({ "equals": text.trim() })),
        None => {
            warnings.push("the run has no answer, so the case expects none in particular".into());
        }
    }
    Ok((input, json!({ "canned": canned, "expect": expect })))
}

/// The text of the eval file at `path`, with a case for the events of a run and of those before it.
/// `agent` is the one that the run was told to begin with, if any.
///
/// # Errors
///
/// The file is no eval file, or is for another agent.
pub fn add_case(
    events: &[RuntimeEvent],
    agent: Option<&str>,
    path: &Path,
) -> Result<Exported, ExportError> {
    let mut warnings = Vec::new();
    let (input, rest) = case_of(events, &mut warnings)?;
    let text = match Document::text_of(path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => String::new(),
        text => text.map_err(|source| ExportError::Unreadable { path: path.into(), source })?,
    };
    let is_new = text.trim().is_empty();
    let mut wanted = if is_new {
        agent.map_or(json!({}), |agent| json!({ "agent": agent }))
    } else {
        Document::of_text(path, &text)
            .map_err(|fault| ExportError::Syntax(fault.one_line()))?
            .value()
            .clone()
    };
    if agent.is_some_and(|agent| wanted["agent"] != agent) {
        warnings.push(format!(
            "the run began with the agent `{}`, which the file does not name",
            agent.unwrap_or_default()
        ));
    }
    let is_evals =
        is_new || wanted.get("cases").is_some_and(|cases| cases.is_array() || cases.is_null());
    if !is_evals {
        return Err(ExportError::NotAnEvalFile(path.into()));
    }
    let mut cases = wanted["cases"].as_array().cloned().unwrap_or_default();
    let base = default_name(&input);
    let mut names =
        std::iter::once(base.clone()).chain((2..).map(|number| format!("{base} ({number})")));
    let name = names.find(|name| !cases.iter().any(|case| case["name"] == *name));
    let is_prompt =
        input.as_object().is_some_and(|fields| fields.len() == 1) && input["input"].is_string();
    let mut case =
        json!({ "name": name, "input": if is_prompt { &input["input"] } else { &input } });
    for (key, list) in
        rest.as_object().into_iter().flatten().filter(|(_, list)| **list != json!([]))
    {
        case[key] = list.clone();
    }
    cases.push(case.clone());
    wanted["cases"] = cases.into();
    let text = if is_json(path) {
        format!("{wanted:#}\n")
    } else if is_new {
        to_yaml(&wanted)?
    } else {
        inserted(&text, &to_yaml(&json!([case]))?)
    };
    if Document::of_text(path, &text).is_ok_and(|read| *read.value() == wanted) {
        Ok(Exported { text, warnings })
    } else {
        Err(ExportError::UnknownLayout(path.into()))
    }
}

/// `text` with the YAML list `item` at the end of its list `cases`, indented as that is.
fn inserted(text: &str, item: &str) -> String {
    let mut lines: Vec<_> = text
        .lines()
        .map(|line| if line == "cases: []" { "cases:" } else { line })
        .map(String::from)
        .collect();
    let start =
        lines.iter().position(|line| line.starts_with("cases:")).map_or(lines.len(), |at| at + 1);
    let is_in_list = |line: &String| line.is_empty() || line.starts_with([' ', '-', '#']);
    let list =
        &lines[start..start + lines[start..].iter().take_while(|line| is_in_list(line)).count()];
    let end = start
        + list
            .iter()
            .rposition(|line| !line.is_empty() && !line.starts_with('#'))
            .map_or(0, |last| last + 1);
    let indent = list
        .iter()
        .find(|line| line.trim_start().starts_with('-'))
        .and_then(|line| line.find('-'))
        .unwrap_or(2);
    lines.splice(
        end..end,
        item.lines().map(|line| format!("{}{line}", " ".repeat(indent)).trim_end().to_owned()),
    );
    lines.join("\n") + "\n"
}
