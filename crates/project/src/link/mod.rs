//! Turns the names in a project's files into models and tools.

mod before;
mod catalogue;
mod declared;
mod dynamic;
mod environment;
mod equipment;
mod models;
mod python;
pub(crate) mod schema;

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use llm_do_runtime::{Agent, Model, Runtime};
use llm_do_tools::{FileAttachments, Python};
use serde_json::Value;

pub(crate) use self::catalogue::BUILT_IN_TOOLSETS;
use self::{
    catalogue::{Catalogue, Supply},
    dynamic::Workshop,
    environment::Environment,
    equipment::{Equipment, Lack},
    models::Models,
};
use crate::{
    Project, ProjectBuilder,
    agent_file::AgentFile,
    diagnostic::{Diagnostic, Report},
    document::KeyPath,
    sources::Sources,
};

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
    // Absolute, so that the tools stay put if the program changes its folder.
    let root: PathBuf =
        std::path::absolute(sources.root.join(".")).unwrap_or_else(|_| sources.root.clone());
    let manifest = &sources.project.manifest;

    // Without it, every name that it defines would be reported too.
    let python = python::load(&sources, &root, report).ok()?;
    let code = entry_function(options, &sources, python.as_ref());
    let entry = match &code {
        Some(_) => None,
        None => {
            report.note(sources.entry(options.agent.as_deref())).map(|entry| entry.name.as_str())
        }
    };

    let mut settings = manifest.runtime.settings();
    options.adjustments.iter().for_each(|adjust| adjust(&mut settings));

    let mut environment = Environment::new(purpose);
    let models = Models::new(options, &sources, &mut environment, report);
    let input_schemas: Vec<_> = sources
        .agents
        .iter()
        .map(|file| {
            let of_class = python.as_ref().and_then(|python| python.input_model(&file.name));
            of_class
                .map(|(schema, _)| schema)
                .or_else(|| report.note(schema::of_input(file, &sources.root)).flatten())
        })
        .collect();
    let workshop = Arc::new(Workshop {
        catalogue: Catalogue::new(
            options,
            &sources,
            &root,
            &input_schemas,
            python.as_ref(),
            &mut environment,
            report,
        ),
        providers: models.providers(),
        is_model_forced: options.model.is_some(),
        approvals: manifest.runtime.agent_approvals(),
        save_in: manifest.generated_agents_dir.as_deref().map(|folder| from_home_or(&root, folder)),
        own_files: sources
            .agents
            .iter()
            .filter_map(|file| file.document.path().canonicalize().ok())
            .collect(),
    });
    let mut linker = Linker {
        options,
        sources: &sources,
        entry,
        // Code may call any of them.
        needed: match code {
            Some(_) => sources.agents.iter().map(|file| file.name.as_str()).collect(),
            None => reachable(&sources, entry),
        },
        python: python.as_ref(),
        has_budget: settings.limits.max_cost_usd.is_some(),
        environment,
        models,
        workshop,
        report,
    };
    let agents = sources
        .agents
        .iter()
        .zip(input_schemas)
        .filter_map(|(file, schema)| linker.agent(file, schema));
    let (entries, others): (Vec<_>, Vec<_>) = agents.partition(|agent| Some(agent.name()) == entry);
    let Linker { environment, workshop, .. } = linker;

    for rule in settings.deny.iter().chain(&settings.allow) {
        report.note(workshop.catalogue.check_rule(rule));
    }
    let runs_own_entry = match code {
        Some(_) => options.entry.is_none(),
        None => {
            manifest.entry.function.is_none()
                && sources.project_entry().is_ok_and(|own| Some(own.name.as_str()) == entry)
        }
    };
    let runtime = others
        .into_iter()
        .fold(Runtime::builder(code.or(entries.into_iter().next())?), |runtime, agent| {
            runtime.agent(agent)
        });
    let mut runtime = runtime.settings(settings).attachments(Arc::new(FileAttachments::new(&root)));
    for secret in environment.secrets() {
        runtime = runtime.secret(&secret);
    }
    for warning in report.diagnostics() {
        runtime = runtime.warning(warning.one_line());
    }
    if let Some(approver) = &options.approver {
        runtime = runtime.approver(approver.clone());
    }

    Some(Project {
        runtime: runtime.build(),
        root,
        origin: crate::origin::of(options, &sources),
        default_input: manifest.entry.args.clone().filter(|_| runs_own_entry).map(Into::into),
        allows_cli_input: manifest.allow_cli_input.unwrap_or(true),
    })
}

/// The code that runs begin with, unless an agent has been asked for.
fn entry_function(
    options: &ProjectBuilder,
    sources: &Sources,
    python: Option<&Python>,
) -> Option<Agent> {
    if let Some(function) = &options.entry {
        return Some(Agent::from_code(function.spec().name(), function.clone()));
    }
    let reference = sources.project.manifest.entry.function.as_ref();
    let reference =
        reference.filter(|_| options.agent.is_none() && sources.named_agent.is_none())?;
    Some(Agent::from_code(reference, python?.entry()?))
}

fn from_home_or(root: &Path, path: &str) -> PathBuf {
    path.strip_prefix("~/")
        .and_then(|rest| Some(etcetera::home_dir().ok()?.join(rest)))
        .unwrap_or_else(|| root.join(path))
}

/// The agents that a run from `entry` can come to. Only these need their keys.
fn reachable<'a>(sources: &'a Sources, entry: Option<&'a str>) -> HashSet<&'a str> {
    let (mut found, mut pending) = (HashSet::new(), Vec::from_iter(entry));
    while let Some(name) = pending.pop() {
        if let Some(file) = sources.agent(name).filter(|_| found.insert(name)) {
            pending.extend(file.possible_callees());
        }
    }
    found
}

struct Linker<'a> {
    options: &'a ProjectBuilder,
    sources: &'a Sources,
    entry: Option<&'a str>,
    needed: HashSet<&'a str>,
    python: Option<&'a Python>,
    has_budget: bool,
    environment: Environment,
    models: Models<'a>,
    workshop: Arc<Workshop>,
    report: &'a mut Report,
}

impl Linker<'_> {
    /// The file is checked to its end even if it gives no agent.
    fn agent(&mut self, file: &AgentFile, input_schema: Option<Value>) -> Option<Agent> {
        let (workshop, frontmatter) = (self.workshop.clone(), &file.frontmatter);
        let model = self.models.of(
            file,
            self.needed.contains(file.name.as_str()),
            &self.environment,
            self.report,
        );
        let (mut equipment, lacks) =
            Equipment::gather(&workshop.catalogue, &frontmatter.toolsets, &frontmatter.tools);
        let mut is_whole = lacks.is_empty();
        for (key, position, lack) in lacks {
            self.report_lack(file, &[key, &position.to_string()], lack);
        }
        if Some(file.name.as_str()) == self.entry {
            let unnamed = self
                .options
                .tools
                .iter()
                .filter(|tool| !self.sources.names_tool(tool.spec().name()));
            if let Err(lack) =
                equipment.add(Ok(Supply::Tools(unnamed.cloned().collect())), &workshop.catalogue)
            {
                self.report_lack(file, &[], lack);
            }
        }
        let mut before = Vec::new();
        for position in 0..frontmatter.before.len() {
            match before::step(
                file,
                position,
                input_schema.as_ref(),
                &equipment,
                &workshop.catalogue,
                self.report,
            ) {
                Ok(step) => before.push(step),
                Err(lack) => {
                    self.report_lack(file, &["before", &position.to_string(), "tool"], lack);
                    is_whole = false;
                }
            }
        }

        let output_schema = self.report.note(schema::of_output(file, &self.sources.root)).flatten();
        let model = model
            .inspect(|model| self.check_abilities(file, model.as_ref(), &equipment))
            .filter(|_| is_whole)?;
        let agent = Agent::new(&file.name, model.clone())
            .with_instructions(file.instructions.as_str())
            .with_settings(frontmatter.model_settings());
        let agent = frontmatter
            .context_window
            .into_iter()
            .fold(agent, |agent, tokens| agent.with_context_window(tokens.get()));
        let agent = before.into_iter().fold(
            input_schema.into_iter().fold(agent, Agent::with_input_schema),
            Agent::with_before,
        );
        let agent = output_schema.into_iter().fold(agent, Agent::with_output_schema);
        let prompter = self
            .python
            .and_then(|python| python.input_model(&file.name))
            .map(|(_, prompter)| prompter);
        let agent = prompter.into_iter().fold(agent, Agent::with_prompter);
        Some(workshop.equip(agent, model, &file.name, equipment))
    }

    /// Finds now what the model would refuse, or could not be held to, in the middle of a run.
    fn check_abilities(&mut self, file: &AgentFile, model: &dyn Model, equipment: &Equipment) {
        let listed = &file.frontmatter.server_side_tools;
        for (position, tool) in listed.iter().enumerate() {
            let name = tool.tool_type.name();
            let is_repeated = equipment.tool(name).is_some()
                || listed[..position].iter().any(|other| other.tool_type == tool.tool_type);
            let lack = model
                .check_server_tool(tool)
                .err()
                .map(|lack| (lack, "remove it, or choose another model"));
            if let Some((message, hint)) = lack.or(is_repeated.then(|| {
                (format!("the agent has two tools named `{name}`"), "keep one of the two")
            })) {
                self.report.add(
                    file.document
                        .error(&["server_side_tools", &position.to_string()], message)
                        .with_hint(hint),
                );
            }
        }
        if self.has_budget
            && self.needed.contains(file.name.as_str())
            && !model.is_priced(&file.frontmatter.model_settings())
        {
            let fault = Diagnostic::error(format!(
                "the price of `{}`{} is unknown, so --max-cost cannot be kept to",
                model.id(),
                if listed.is_empty() { "" } else { " or of its server-side tools" }
            ));
            self.report.add(
                fault.with_hint("give its prices in project.json, under its provider's `models`"),
            );
        }
    }

    fn report_lack(&mut self, file: &AgentFile, keys: KeyPath<'_>, lack: Lack) {
        let placed = |fault: Diagnostic| {
            if fault.file().is_some() { fault } else { file.document.place(keys, false, fault) }
        };
        match lack {
            Lack::Missing(fault) => self.environment.report_missing(
                placed(fault),
                self.needed.contains(file.name.as_str()),
                self.report,
            ),
            Lack::Wrong(fault) => self.report.add(placed(fault)),
        }
    }
}
