//! Links one agent file.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use llm_do_mcp_client::McpServer;
use llm_do_runtime::{Agent, Model};
use llm_do_tools::{Python, claude_names};
use serde_json::Value;

use super::{
    agent_tools::{AgentTools, LinkError},
    before,
    catalogue::Catalogue,
    dynamic::AgentFactory,
    models::{AgentModels, Models},
    permissions::Permissions,
    schema,
    tool_source::ToolSource,
    variables::Variables,
};
use crate::{
    agent_file::{AgentFile, Dialect},
    agents_md::AgentsMd,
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
    /// The agents that cannot run on this machine, each with what is missing.
    pub(super) unavailable: Vec<(String, String)>,
    pub(super) servers: HashMap<String, Vec<Arc<McpServer>>>,
    pub(super) permissions: &'a mut Permissions,
    pub(super) report: &'a mut Report,
}

impl Linker<'_> {
    /// Links an agent. The whole file is checked even if an error means that it gives no agent.
    pub(super) fn agent(&mut self, file: &AgentFile, input_schema: Option<Value>) -> Option<Agent> {
        let (factory, frontmatter) = (self.factory.clone(), &file.frontmatter);
        let (models, inherits_model) = self.models_of(file);
        let (mut agent_tools, mut is_whole) = self.tools_of(file);
        if Some(file.name.as_str()) == self.entry {
            for server in super::mcp_servers::of_client(self.options, &mut self.variables) {
                if agent_tools.servers().all(|own| own.name() != server.name()) {
                    drop(agent_tools.add(
                        Ok(ToolSource::Mcp(
                            Arc::new(server),
                            llm_do_mcp_client::McpSelection::all().optional(),
                        )),
                        &factory.catalogue,
                    ));
                }
            }
            let unnamed = self
                .options
                .tools
                .iter()
                .filter(|tool| !self.sources.names_tool(tool.spec().name()))
                // An eval's judge is not the agent that they were meant for.
                .filter(|_| self.options.only_agent.is_none());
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
            .filter(|_| is_whole || self.options.runs_elsewhere)?;
        let agent = models
            .agent(&file.name)
            .with_instructions(file.instructions.as_str())
            .with_description(file.description())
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
        let mut agent = file
            .variables
            .iter()
            .fold(agent, |agent, (name, default)| agent.with_variable(name, default.clone()));
        if inherits_model {
            agent = agent.inheriting_model();
        }
        if frontmatter.agents_md {
            agent =
                agent.with_toolset(Arc::new(AgentsMd(factory.catalogue.skills.boundary.clone())));
        }
        if frontmatter.tool_search {
            // Always offer the built-in tools. They are few, and nearly every task needs them.
            let built_in = claude_names::TOOLS.iter().map(|(_, ours)| *ours).chain(["file_search"]);
            agent = agent.with_tool_search(built_in.map(String::from).collect());
        }
        self.servers.insert(file.name.clone(), agent_tools.servers().cloned().collect());
        Some(factory.add_tools(agent, models, &file.name, agent_tools))
    }

    /// The agent's models, and whether it uses its caller's in their place when it has a caller.
    fn models_of(&mut self, file: &AgentFile) -> (Option<AgentModels>, bool) {
        let entry = self
            .entry
            .and_then(|name| self.sources.agent(name))
            .filter(|entry| entry.name != file.name);
        let (mut warnings, mut inherits) = (Vec::new(), file.inherits_model());
        let mut models = self.models.of(
            entry.filter(|_| inherits).unwrap_or(file),
            &self.variables,
            &mut warnings,
            self.report,
        );
        // Fall back to another model, so that a subagent that asks for `sonnet` also works for a
        // user who has only another provider's key.
        if let Err(missing) = &models
            && self.models.is_named_as_in_claude_code(file)
            && let Ok(others @ Some(_)) =
                self.models.in_place_of_its_own(file, entry, &self.variables, self.report)
        {
            let whose = if entry.is_some() { "its caller's" } else { "the default" };
            self.note(file, missing.clone().after(&format!("the agent uses {whose} model")));
            (models, inherits) = (Ok(others), true);
        }
        if self.purpose == Purpose::Check
            || self.options.has_any_entry
            || self.needed.contains(file.name.as_str())
        {
            for warning in warnings.into_iter() {
                self.report.add(warning);
            }
        }
        (
            models.unwrap_or_else(|missing| {
                self.report_missing(file, missing);
                None
            }),
            inherits,
        )
    }

    /// The tools that the agent lists, and whether it has all that it cannot do without.
    fn tools_of(&mut self, file: &AgentFile) -> (AgentTools, bool) {
        let (factory, frontmatter, mut is_whole) = (self.factory.clone(), &file.frontmatter, true);
        let catalogue = &factory.catalogue;
        let (mut agent_tools, errors) =
            AgentTools::gather(catalogue, &frontmatter.toolsets, &frontmatter.tools);
        for (key, position, error) in errors {
            let is_foreign = key == "tools"
                && file.dialect != Dialect::Agent
                && catalogue.tool(&frontmatter.tools[position]).is_err();
            let error = match error {
                LinkError::Wrong(fault) if is_foreign => {
                    LinkError::LeftOut(fault.after("a tool is left out"))
                }
                error => error,
            };
            is_whole &= matches!(error, LinkError::LeftOut(_));
            self.report_error(file, &[key, &position.to_string()], error);
        }
        for name in catalogue.own_servers.iter().filter(|_| file.dialect == Dialect::BuiltInLead) {
            match catalogue.toolset(name) {
                Ok(ToolSource::Mcp(server, selection)) => drop(
                    agent_tools.add(Ok(ToolSource::Mcp(server, selection.optional())), catalogue),
                ),
                Ok(ToolSource::Missing(fault)) | Err(fault) => {
                    self.note(file, fault.after("a server is left out"));
                }
                Ok(_) => {}
            }
        }
        for server in &self.permissions.disabled_servers {
            agent_tools.refuse(&format!("mcp__{server}"));
        }
        let has_late_tools = frontmatter.toolsets.iter().any(|name| {
            matches!(catalogue.toolset(name), Ok(ToolSource::Python(_) | ToolSource::DynamicAgents))
        });
        self.permissions.add_limits_of_agent(file, has_late_tools);
        for (position, name) in frontmatter.disallowed_tools.iter().enumerate() {
            if let Err(fault) = disallow(name, &mut agent_tools, catalogue, has_late_tools) {
                let keys = ["disallowedTools", &position.to_string()];
                self.report.add(file.document.place(&keys, false, fault));
            }
            let is_known = |name: &str| {
                !matches!(catalogue.tool(name), Err(_) | Ok(ToolSource::LeftOut(_)))
                    || catalogue.has_name(name)
            };
            if agent_tools.servers().next().is_some()
                && name.contains("__")
                && !name.contains('*')
                && !is_known(name)
            {
                let fault = file.document.error(
                    &["disallowedTools", &position.to_string()],
                    format!("`{name}` removes no tool, since there is no such MCP server"),
                );
                self.report.add(fault.into_warning());
            }
        }
        (agent_tools, is_whole)
    }

    /// Adds a warning that shows only in `llm-do check`, or when this agent is the entry agent.
    /// Otherwise thirty subagents could fill the screen on every run.
    fn note(&mut self, file: &AgentFile, fault: Diagnostic) {
        if self.purpose == Purpose::Check || Some(file.name.as_str()) == self.entry {
            self.report.add(fault.into_warning());
        }
    }

    /// Checks at load time that the model supports the agent's settings, instead of failing in the
    /// middle of a run.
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
                "the price of `{}`{} is unknown, so --max-cost cannot be enforced",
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
            // The user has not asked for that tool, and cannot edit the file that does.
            LinkError::LeftOut(_) if file.is_built_in() => {}
            LinkError::LeftOut(fault) => self.note(file, placed(fault)),
        }
    }

    /// Reports something that this machine lacks. That is an error only for a run that needs the agent.
    fn report_missing(&mut self, file: &AgentFile, fault: Diagnostic) {
        if self.options.runs_elsewhere {
            return;
        }
        self.unavailable.push((file.name.clone(), fault.one_line()));
        match self.purpose {
            Purpose::Check => self.report.add(fault.into_warning()),
            Purpose::Run if self.needed.contains(file.name.as_str()) => self.report.add(fault),
            Purpose::Run => {}
        }
    }
}

/// Takes away what a name under `disallowedTools` stands for. A name that is meant to take something
/// away and would not is an error.
fn disallow(
    name: &str,
    agent_tools: &mut AgentTools,
    catalogue: &Catalogue,
    has_late_tools: bool,
) -> Result<(), Diagnostic> {
    agent_tools.refuse(name);
    match catalogue.toolset(name) {
        Ok(ToolSource::Tools(tools)) => {
            for tool in tools {
                agent_tools.refuse(tool.spec().name());
            }
        }
        Ok(ToolSource::Shell(_) | ToolSource::SandboxedShell) => agent_tools.refuse("shell"),
        Ok(ToolSource::Skills) => agent_tools.refuse("load_skill"),
        Ok(ToolSource::Python(_) | ToolSource::DynamicAgents) => {
            return Err(Diagnostic::error(format!(
                "`{name}` is a toolset that cannot be disallowed"
            ))
            .with_hint("name its tools, or take it out of `toolsets`"));
        }
        Ok(_) => {}
        Err(_) if has_late_tools || catalogue.tool(name).is_ok() => {}
        // Any other name may be that of a tool that only another program has.
        Err(_) => {
            let theirs = claude_names::TOOLS.iter().map(|(theirs, _)| *theirs);
            let mut known = theirs.chain(agent_tools.tools.iter().map(|tool| tool.spec().name()));
            if let Some(meant) = known.find(|known| strsim::damerau_levenshtein(known, name) == 1) {
                return Err(Diagnostic::error(format!("there is no tool named `{name}`"))
                    .with_hint(format!("did you mean `{meant}`?")));
            }
        }
    }
    Ok(())
}
