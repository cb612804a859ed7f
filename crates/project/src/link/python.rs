//! Loads a project's Python, if it has any.

use std::path::Path;

use llm_do_runtime::environment::Environment;
use llm_do_tools::{Python, PythonFault, PythonPlan};

use crate::{
    diagnostic::{Diagnostic, Report},
    document::{place_in, read_text},
    sources::Sources,
};

/// `Err` if it does not load; `Ok(None)`, with nothing started, for a project without Python.
pub(super) fn load(
    sources: &Sources,
    root: &Path,
    environment: &Environment,
    report: &mut Report,
) -> Result<Option<Python>, ()> {
    let manifest = &sources.project.manifest;
    let mut plan = PythonPlan {
        root: root.to_owned(),
        files: manifest.python_files.clone(),
        entry: manifest.entry.function.clone(),
        ..PythonPlan::default()
    };
    for file in &sources.agents {
        let (reference, has_schema) =
            (&file.frontmatter.input_model_ref, file.frontmatter.input_schema.is_some());
        if let Some(reference) = reference {
            if has_schema {
                let fault = file.document.key_error(
                    &["input_model_ref"],
                    "an agent has `input_schema` or `input_model_ref`, not both",
                );
                report.add(fault.with_hint("remove one"));
            }
            let folder = std::path::absolute(file.document.path().with_file_name("."))
                .unwrap_or_else(|_| root.to_owned());
            plan.models.insert(file.name.clone(), (reference.clone(), folder));
        }
        plan.named_tools.extend(file.frontmatter.tools.iter().cloned());
        plan.typed_agents.extend((has_schema || reference.is_some()).then(|| file.name.clone()));
    }
    if plan.files.is_empty() && plan.entry.is_none() && plan.models.is_empty() {
        return Ok(None);
    }
    Python::load(plan, environment.clone()).map(Some).map_err(|faults| {
        for fault in faults.into_iter() {
            report.add(diagnostic(fault, sources, root));
        }
    })
}

fn diagnostic(fault: PythonFault, sources: &Sources, root: &Path) -> Diagnostic {
    let error =
        fault.hint.into_iter().fold(Diagnostic::error(fault.message), Diagnostic::with_hint);
    let agent = fault.key.as_deref().and_then(|key| sources.agent(key.strip_prefix("agent:")?));
    match (fault.file, fault.line, agent) {
        (_, None, Some(agent)) => agent.document.place(&["input_model_ref"], false, error),
        (_, None, _) if fault.key.is_some() => {
            sources.project.document.place(&["entry", "function"], false, error)
        }
        (Some(file), line, _) => {
            let text = read_text(&file).unwrap_or_default();
            let indent = |line: usize| {
                text.lines().nth(line - 1).map_or(0, |line| line.len() - line.trim_start().len())
            };
            let place = line
                .filter(|&line| line > 0)
                .and_then(|line| place_in(&text, line, fault.column.unwrap_or(indent(line) + 1)));
            // Show the path relative to the project, as the user knows it.
            let inside = root
                .canonicalize()
                .ok()
                .and_then(|root| Some(sources.root.join(file.strip_prefix(root).ok()?)));
            error.in_file(&inside.unwrap_or(file), place)
        }
        (None, ..) => error,
    }
}
