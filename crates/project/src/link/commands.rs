//! The commands that `project.json` declares as tools.

use std::{path::Path, sync::Arc, time::Duration};

use llm_do_runtime::{Tool, ToolSpec, environment::Environment};
use llm_do_tools::CommandTool;
use serde_json::json;

use super::schema;
use crate::{
    diagnostic::{Diagnostic, Report},
    manifest::{ManifestFile, Seconds},
};

const COMMAND_TIME: Duration = Duration::from_secs(300);

/// Checks that models can call a tool by this name.
///
/// # Errors
///
/// Some provider would refuse it.
pub fn check_tool_name(name: &str) -> Result<(), Diagnostic> {
    let is_legal = name.len() <= 64
        && name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    let hint = "use at most 64 letters, digits, `_` and `-`, starting with a letter";
    if is_legal {
        Ok(())
    } else {
        Err(Diagnostic::error(format!("`{name}` cannot be a tool's name")).with_hint(hint))
    }
}

pub(super) fn link(
    project: &ManifestFile,
    root: &Path,
    environment: &Environment,
    report: &mut Report,
) -> Vec<Arc<dyn Tool>> {
    let document = &project.document;
    let tools = project.manifest.commands.iter().map(|(name, config)| {
        report.note(
            check_tool_name(name).map_err(|fault| document.place(&["commands", name], true, fault)),
        );
        if config.run.is_empty() {
            report.add(
                document
                    .error(&["commands", name, "run"], "`run` is empty")
                    .with_hint(r#"write it like ["python3", "tool.py"]"#),
            );
        }
        let parameters =
            config.parameters.clone().and_then(|fields| {
                report.note(schema::of_object(fields.into()).map_err(|fault| {
                    document.place(&["commands", name, "parameters"], false, fault)
                }))
            });
        let spec = ToolSpec::new(
            name,
            &config.description,
            parameters.unwrap_or(json!({ "type": "object" })),
        );
        let spec = if config.pre_approved { spec } else { spec.needs_approval() };
        let spec = if config.read_only { spec.declared_read_only() } else { spec };
        Arc::new(
            CommandTool::new(spec, &config.run, root, Seconds::or(config.timeout_s, COMMAND_TIME))
                .with_environment(environment.clone()),
        ) as _
    });
    tools.collect()
}
