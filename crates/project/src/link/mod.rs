//! Turns the names in a project's files into models and tools.

mod before;
mod catalogue;
mod environment;
mod models;

use std::{path::PathBuf, sync::Arc};

use llm_do_runtime::{Agent, Runtime};
use llm_do_tools::FileAttachments;

use self::{catalogue::Catalogue, environment::Environment, models::Models};
use crate::{Project, ProjectBuilder, agent_file::AgentFile, diagnostic::Report, sources::Sources};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    Run,
    Check,
}

/// Links as much as it can, so that `report` gets every fault.
pub(crate) fn link(
    options: &ProjectBuilder,
    purpose: Purpose,
    report: &mut Report,
) -> Option<Project> {
    let sources = Sources::read(&options.path, options.agent.as_deref(), report)?;
    let entry = report.note(sources.entry(options.agent.as_deref()));
    // Absolute, so that the tools stay put if the program changes its folder.
    let root: PathBuf =
        std::path::absolute(sources.root.join(".")).unwrap_or_else(|_| sources.root.clone());

    let mut environment = Environment::new(purpose);
    let mut models = Models::new(options, &sources, &mut environment, report);
    let catalogue = Catalogue::new(options, &sources, &root);
    let mut linked_entry = None;
    for file in &sources.agents {
        let is_entry = entry.is_some_and(|entry| entry.name == file.name);
        let model = models.of(file, is_entry, &environment, report);
        let agent = equip(
            file,
            model.map(|model| Agent::new(&file.name, model)),
            is_entry,
            &catalogue,
            report,
        );
        linked_entry = if is_entry { agent } else { linked_entry };
    }

    let mut settings = sources.project.manifest.runtime.settings();
    options.adjustments.iter().for_each(|adjust| adjust(&mut settings));
    let mut runtime = Runtime::builder(linked_entry?)
        .settings(settings)
        .attachments(Arc::new(FileAttachments::new(&root)));
    for secret in environment.secrets() {
        runtime = runtime.secret(secret);
    }
    for warning in report.diagnostics() {
        runtime = runtime.warning(warning.one_line());
    }
    if let Some(approver) = &options.approver {
        runtime = runtime.approver(approver.clone());
    }
    let manifest = &sources.project.manifest;
    let runs_own_entry =
        sources.project_entry().is_ok_and(|own| entry.is_some_and(|entry| entry.name == own.name));
    Some(Project {
        runtime: runtime.build(),
        root,
        default_input: manifest.entry.args.clone().filter(|_| runs_own_entry).map(Into::into),
        allows_cli_input: manifest.allow_cli_input.unwrap_or(true),
    })
}

/// Gives `agent` all that its file asks for. The file is checked even if there is no agent to give it to.
fn equip(
    file: &AgentFile,
    agent: Option<Agent>,
    is_entry: bool,
    catalogue: &Catalogue<'_>,
    report: &mut Report,
) -> Option<Agent> {
    let tools = catalogue.offered_to(file, is_entry, report);
    let before = before::steps(file, &tools, catalogue, report);
    let mut agent = agent?
        .with_instructions(file.instructions.as_str())
        .with_settings(file.frontmatter.model_settings());
    if let Some(tokens) = file.frontmatter.context_window {
        agent = agent.with_context_window(tokens.get());
    }
    let agent = tools.into_iter().fold(agent, Agent::with_tool);
    Some(before.into_iter().fold(agent, Agent::with_before))
}
