//! Links one agent file.

use std::{collections::HashSet, sync::Arc};

use llm_do_runtime::{Agent, Model};
use llm_do_tools::Python;
use serde_json::Value;

use super::{
    agent_tools::{AgentTools, LinkError},
    before,
    catalogue::ToolSource,
    dynamic::AgentFactory,
    models::Models,
    schema,
    variables::Variables,
};
use crate::{
    agent_file::AgentFile,
    diagnostic::{Diagnostic, Report},
    document::KeyPath,
    options::LoadOptions,
    sources::Sources,
};

/// Why a project is being linked.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    Run,
    Check,
}

pub(super) struct Linker<'a> {
    pub(super) options: &'a LoadOptions,
    pub(super) purpose: Purpose,
    pub(super) sources: &'a Sources,
    pub(super) entry: Option<&'a str>,
    pub(super) needed: HashSet<&'a str>,
    pub(super) python: Option<&'a Python>,
    pub(super) has_budget: bool,
    pub(super) variables: Variables,
    pub(super) models: Models,
    pub(super) factory: Arc<AgentFactory>,
    /// The agents that this machine lacks something for, and what that is.
    pub(super) unavailable: Vec<(String, String)>,
    pub(super) report: &'a mut Report,
}

impl Linker<'_> {
    /// The file is checked to its end even if it gives no agent.
    pub(super) fn agent(&mut self, file: &AgentFile, input_schema: Option<Value>) -> Option<Agent> {
        let (factory, frontmatter) = (self.factory.clone(), &file.frontmatter);
        let mut warnings = Vec::new();
        let models = self
            .models
            .of(file, &self.variables, &mut warnings, self.report)
            .unwrap_or_else(|missing| {
                self.report_missing(file, missing);
                None
            });
        if self.purpose == Purpose::Check
            || self.options.has_any_entry
            || self.needed.contains(file.name.as_str())
        {
            warnings.into_iter().for_each(|warning| self.report.add(warning));
        }
        let (mut agent_tools, errors) =
            AgentTools::gather(&factory.catalogue, &frontmatter.toolsets, &frontmatter.tools);
        let mut is_whole = errors.is_empty();
        for (key, position, error) in errors {
            self.report_error(file, &[key, &position.to_string()], error);
        }
        if Some(file.name.as_str()) == self.entry {
            let unnamed = self
                .options
                .tools
                .iter()
                .filter(|tool| !self.sources.names_tool(tool.spec().name()));
            if let Err(error) = agent_tools
                .add(Ok(ToolSource::Tools(unnamed.cloned().collect())), &factory.catalogue)
            {
                self.report_error(file, &[], error);
            }
        }
        let mut before = Vec::new();
        for position in 0..frontmatter.before.len() {
            match before::step(
                file,
                position,
                input_schema.as_ref(),
                &agent_tools,
                &factory.catalogue,
                self.report,
            ) {
                Ok(step) => before.push(step),
                Err(error) => {
                    self.report_error(file, &["before", &position.to_string(), "tool"], error);
                    is_whole = false;
                }
            }
        }

        let output_schema = self.report.note(schema::of_output(file, &self.sources.root)).flatten();
        let models = models
            .inspect(|models| self.check_abilities(file, models.first.as_ref(), &agent_tools))
            .filter(|_| is_whole)?;
        let agent = models
            .agent(&file.name)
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
        Some(factory.add_tools(agent, models, &file.name, agent_tools))
    }

    /// Finds now what the model would refuse, or could not be held to, in the middle of a run.
    fn check_abilities(&mut self, file: &AgentFile, model: &dyn Model, agent_tools: &AgentTools) {
        let listed = &file.frontmatter.server_side_tools;
        for (position, tool) in listed.iter().enumerate() {
            let name = tool.tool_type.name();
            let is_repeated = agent_tools.tool(name).is_some()
                || listed[..position].iter().any(|other| other.tool_type == tool.tool_type);
            let error = model
                .check_server_tool(tool)
                .err()
                .map(|error| (error, "remove it, or choose another model"));
            if let Some((message, hint)) = error.or(is_repeated.then(|| {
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
            self.report.add(fault.with_hint(
                "give its prices in project.json or config.json, under its provider's `models`",
            ));
        }
    }

    fn report_error(&mut self, file: &AgentFile, keys: KeyPath<'_>, error: LinkError) {
        let placed = |fault: Diagnostic| {
            if fault.file().is_some() { fault } else { file.document.place(keys, false, fault) }
        };
        match error {
            LinkError::Missing(fault) => self.report_missing(file, placed(fault)),
            LinkError::Wrong(fault) => self.report.add(placed(fault)),
        }
    }

    /// Reports something that this machine lacks. That is an error only for a run that needs the agent.
    fn report_missing(&mut self, file: &AgentFile, fault: Diagnostic) {
        self.unavailable.push((file.name.clone(), fault.one_line()));
        match self.purpose {
            Purpose::Check => self.report.add(fault.into_warning()),
            Purpose::Run if self.needed.contains(file.name.as_str()) => self.report.add(fault),
            Purpose::Run => {}
        }
    }
}
