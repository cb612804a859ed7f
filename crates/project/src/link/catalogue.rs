//! The tools and toolsets that a project's agents can name.

use std::{sync::Arc, time::Duration};

use llm_do_runtime::{
    AgentTool, Tool, Toolset,
    events::{Pattern, Rule},
};
use llm_do_tools::{
    McpServer, Python, SearchEngine, ShellAccess, Shells, file_search, filesystem, web_fetch,
    web_search,
};
use serde_json::Value;

use super::{commands, mcp_servers, variables::Variables};
use crate::{
    agent_file::{AgentFile, BUILT_IN_TOOLSETS},
    config::ConfigFile,
    diagnostic::{Diagnostic, Report},
    manifest::Seconds,
    options::LoadOptions,
    sources::Sources,
};

const WEB_TIME: Duration = Duration::from_secs(30);
const DESCRIPTION_CHARS: usize = 200;

const READING: ShellAccess = ShellAccess { reading: true, moving: false, anything: false };
const MOVING: ShellAccess = ShellAccess { reading: false, moving: true, anything: false };
const ANYTHING: ShellAccess = ShellAccess { reading: false, moving: false, anything: true };

pub(super) type Tools = Vec<Arc<dyn Tool>>;

/// What a name stands for.
#[derive(Clone)]
pub(super) enum ToolSource {
    Tools(Tools),
    Shell(ShellAccess),
    Mcp(Arc<McpServer>),
    Python(Arc<dyn Toolset>),
    DynamicAgents,
    /// It needs something that this machine lacks.
    Missing(Diagnostic),
    /// It cannot be used, which matters only if it is named.
    Unusable(Diagnostic),
}

pub(super) struct Catalogue {
    toolsets: Vec<(String, ToolSource)>,
    /// The first of a name is the one that it stands for.
    singles: Tools,
    pub(super) shells: Shells,
    /// What `web_search` is, if it is not among those.
    no_search: ToolSource,
}

impl Catalogue {
    /// `input_schemas` has one entry for each of the sources' agents.
    pub(super) fn new(
        options: &LoadOptions,
        sources: &Sources,
        user: &ConfigFile,
        input_schemas: &[Option<Value>],
        python: Option<&Python>,
        variables: &mut Variables,
        report: &mut Report,
    ) -> Self {
        let (project, manifest) = (&sources.project, &sources.project.manifest);
        SearchEngine::KEY_VARIABLES.into_iter().for_each(|name| variables.keep_secret(name));
        let root = &sources.absolute_root();
        let is_taken = |name: &str| {
            BUILT_IN_TOOLSETS.contains(&name)
                || sources.agent(name).is_some()
                || python.into_iter().flat_map(Python::toolsets).any(|(own, _)| own == name)
        };
        let servers = mcp_servers::declared(sources, user, is_taken);
        let servers = mcp_servers::link(&servers, root, variables, report).into_iter().map(
            |(name, server)| match server {
                Ok(Some(server)) => (name, ToolSource::Mcp(Arc::new(server))),
                Ok(None) => (name, ToolSource::Tools(Vec::new())),
                Err(missing) => (name, ToolSource::Missing(missing)),
            },
        );
        let hidden = variables
            .secret_names()
            .filter(|name| !manifest.shell.pass_env.iter().any(|passed| passed == name));
        let current = options.environment.folder();
        let shells =
            Shells::in_environment(options.environment.clone(), hidden.map(String::from).collect());

        let (of_project, of_current) = (filesystem(root), filesystem(&current));
        let project_files = [&of_project.reading[..], &of_project.writing].concat();
        let search = file_search(root, options.state_folder().map(|state| state.join("index")));
        for (position, host) in manifest
            .web
            .allow_hosts
            .iter()
            .enumerate()
            .filter(|(_, host)| host.contains(['/', '*']))
        {
            let fault = project.document.error(
                &["web", "allow_hosts", &position.to_string()],
                format!("`{host}` is not a host"),
            );
            report.add(fault.with_hint("write it like `wiki.internal` or `localhost:8080`"));
        }
        let web_time = Seconds::or(manifest.web.timeout_s, WEB_TIME);
        let fetch = web_fetch(manifest.web.allow_hosts.clone(), web_time);
        let searching = SearchEngine::from_variables(|name| options.environment.variable(name))
            .map(|engine| web_search(engine, web_time));
        let no_search = no_search_engine(variables);
        let built_in = [
            ToolSource::Tools(project_files.clone()),
            ToolSource::Tools(of_project.reading),
            ToolSource::Tools([&of_current.reading[..], &of_current.writing].concat()),
            ToolSource::Tools(of_current.reading),
            ToolSource::Tools(vec![search.clone()]),
            ToolSource::Shell(READING),
            ToolSource::Shell(MOVING),
            ToolSource::Shell(ANYTHING),
            searching.clone().map_or_else(
                || no_search.clone(),
                |searching| ToolSource::Tools(vec![searching, fetch.clone()]),
            ),
            ToolSource::DynamicAgents,
        ];
        let mut toolsets: Vec<_> =
            BUILT_IN_TOOLSETS.map(String::from).into_iter().zip(built_in).collect();
        let agents = sources
            .agents
            .iter()
            .zip(input_schemas)
            .map(|(file, schema)| (file.name.clone(), agent_tool(file, schema, sources)));
        let of_python = python
            .into_iter()
            .flat_map(Python::toolsets)
            .map(|(name, toolset)| (name.to_owned(), ToolSource::Python(toolset)));
        for (name, source) in servers.chain(of_python).chain(agents) {
            match toolsets.iter_mut().find(|(taken, _)| *taken == name) {
                None => toolsets.push((name, source)),
                Some((_, taken)) => {
                    let fault = Diagnostic::error(format!(
                        "`{name}` is the name of more than one agent, MCP server or toolset"
                    ));
                    *taken = ToolSource::Unusable(fault.with_hint("rename one of them"));
                }
            }
        }

        let (commands, functions): (Tools, Tools) = (
            commands::link(project, root, &options.environment, report).into_iter().collect(),
            python.into_iter().flat_map(Python::tools).collect(),
        );
        for name in functions.iter().map(|function| function.spec().name()) {
            if commands.iter().any(|command| command.spec().name() == name) {
                let fault = project
                    .document
                    .key_error(&["commands", name], format!("`{name}` is a Python tool too"));
                report.add(fault.with_hint("rename one of them"));
            }
        }
        let own = options.tools.iter().rev().cloned().chain(commands).chain(functions);
        let singles = own.chain(project_files).chain([search, fetch]).chain(searching).collect();
        Self { toolsets, singles, shells, no_search }
    }

    pub(super) fn tool(&self, name: &str) -> Result<ToolSource, Diagnostic> {
        let fault = || Diagnostic::error(format!("there is no tool named `{name}`"));
        match self.singles.iter().find(|tool| tool.spec().name() == name) {
            Some(tool) => Ok(ToolSource::Tools(vec![tool.clone()])),
            None if name == "web_search" => Ok(self.no_search.clone()),
            None if self.find_toolset(name).is_some() => {
                Err(fault().with_hint("it is a toolset: list it under `toolsets`"))
            }
            None => {
                Err(fault().with_choices(name, self.singles.iter().map(|tool| tool.spec().name())))
            }
        }
    }

    fn find_toolset(&self, name: &str) -> Option<&ToolSource> {
        self.toolsets.iter().find(|(known, _)| known == name).map(|(_, source)| source)
    }

    pub(super) fn toolset(&self, name: &str) -> Result<ToolSource, Diagnostic> {
        let fault = || Diagnostic::error(format!("there is no toolset named `{name}`"));
        match self.find_toolset(name) {
            Some(ToolSource::Unusable(fault)) => Err(fault.clone()),
            Some(source) => Ok(source.clone()),
            None if self.tool(name).is_ok() => {
                Err(fault().with_hint("it is a single tool: list it under `tools`"))
            }
            None => {
                Err(fault().with_choices(name, self.toolsets.iter().map(|(name, _)| name.as_str())))
            }
        }
    }

    /// What supplies a tool that is named in `before` and not offered to the model.
    pub(super) fn source_of(&self, tool: &str) -> Result<ToolSource, Diagnostic> {
        let server = self.toolsets.iter().find(|(name, source)| match source {
            ToolSource::Mcp(server) => server.may_have(tool),
            ToolSource::Missing(_) => {
                tool.strip_prefix(name.as_str()).is_some_and(|rest| rest.starts_with("__"))
            }
            _ => false,
        });
        self.tool(tool).or_else(|fault| match (self.find_toolset(tool), server) {
            (Some(ToolSource::Shell(_)), _) if tool == "shell" => {
                Ok(ToolSource::Shell(ShellAccess { anything: true, ..READING }))
            }
            (Some(ToolSource::Tools(tools)), _)
                if tools.iter().any(|own| own.spec().name() == tool) =>
            {
                self.toolset(tool)
            }
            (_, Some((_, server))) => Ok(server.clone()),
            _ => Err(fault),
        })
    }

    /// Warns of a rule that can match nothing: a deny rule with a slip in it would protect nothing.
    pub(super) fn check_rule(&self, rule: &Rule) -> Result<(), Diagnostic> {
        let tool = rule.tool();
        let fault = |why: &str| {
            Diagnostic::error(format!("the rule `{rule}` matches nothing: {why}")).into_warning()
        };
        if matches!(rule.pattern(), Some(Pattern::Glob(glob)) if glob.starts_with('/'))
            && tool.ends_with("_file")
        {
            return Err(fault("its path is absolute").with_hint("write it from the toolset's root"));
        }
        let always = ["shell", "agent_create", "agent_call", "web_search"];
        // What is in a toolset of Python is known only once an agent opens it.
        let may_be_pythons = !self.has_name(tool)
            && self.toolsets.iter().any(|(_, source)| matches!(source, ToolSource::Python(_)));
        if may_be_pythons
            || tool.contains('*')
            || always.contains(&tool)
            || self.source_of(tool).is_ok()
        {
            return Ok(());
        }
        Err(match self.has_name(tool) {
            true => fault("it names a toolset")
                .with_hint("name its tools; those of an MCP server are `server__*`"),
            false => fault("there is no such tool").with_choices(
                tool,
                self.singles.iter().map(|tool| tool.spec().name()).chain(always),
            ),
        })
    }

    pub(super) fn has_name(&self, name: &str) -> bool {
        self.find_toolset(name).is_some()
    }
}

fn no_search_engine(variables: &Variables) -> ToolSource {
    let hint = "set SEARXNG_URL, BRAVE_API_KEY or TAVILY_API_KEY; or for fetching alone, write `tools: [web_fetch]`";
    ToolSource::Missing(
        Diagnostic::error("`web_search` has no search service")
            .with_hint(variables.hint_for_unset(hint)),
    )
}

fn agent_tool(file: &AgentFile, input_schema: &Option<Value>, sources: &Sources) -> ToolSource {
    if let Err(fault) = commands::check_tool_name(&file.name) {
        return ToolSource::Unusable(fault);
    }
    let description = file
        .frontmatter
        .description
        .clone()
        .unwrap_or_else(|| file.instructions.chars().take(DESCRIPTION_CHARS).collect());
    let approval = sources.project.manifest.runtime.agent_approvals().of(&file.name);
    ToolSource::Tools(vec![Arc::new(AgentTool::new(
        &file.name,
        &description,
        input_schema.clone(),
        approval,
    ))])
}
