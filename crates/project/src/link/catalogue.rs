//! The tools and toolsets that a project's agents can name. A project's own name wins over a
//! built-in one.

use std::sync::Arc;

use llm_do_mcp_client::{McpSelection, McpServer};
use llm_do_runtime::{AgentTool, Tool};
use llm_do_sandbox::{
    boundary::{Boundary, ProjectPaths},
    namespaces::CommandLimits,
};
use llm_do_tools::{
    HookMatcher, Python, SandboxedShells, SearchEngine, ShellAccess, Shells, claude_names,
};
use serde_json::Value;

use super::{
    built_in::{self, BuiltInTools},
    commands, mcp_servers,
    parts::Parts,
    protected, schema,
    tool_names::Names,
    tool_source::{ToolSource, Tools},
    variables::Variables,
    workflows,
};
use crate::{
    agent_file::AgentFile,
    diagnostic::{Diagnostic, Report},
    skills::{self, Skills},
    sources::Sources,
};

pub(super) struct Catalogue {
    toolsets: Vec<(String, ToolSource)>,
    /// The tools that can be named one by one. If two share a name, the first is used.
    singles: Tools,
    pub(super) boundary: Boundary,
    pub(super) shells: Shells,
    pub(super) sandboxed_shells: SandboxedShells,
    /// The project's own tools, among them those that call its agents.
    own_tools: Tools,
    built_in: BuiltInTools,
    pub(super) skills: Arc<Skills>,
    /// The names of the project's own MCP servers, and of those in its `mcp_config`.
    pub(super) own_servers: Vec<String>,
    /// Warnings about servers that only `llm-do check` shows.
    server_remarks: Vec<Diagnostic>,
}

impl Catalogue {
    /// `input_schemas` has one entry for each of the sources' agents.
    pub(super) fn new(
        parts: Parts<'_>,
        input_schemas: &[Option<Value>],
        variables: &mut Variables,
        report: &mut Report,
    ) -> Self {
        let Parts { options, sources, servers, shared, .. } = parts;
        let shell = &sources.project.manifest.shell;
        for name in SearchEngine::KEY_VARIABLES {
            variables.keep_secret(name);
        }
        let own_servers = servers
            .iter()
            .filter(|server| !server.is_users())
            .map(|server| server.name.to_owned())
            .collect();
        let linked = mcp_servers::link(servers, options, sources, shared, variables, report);
        let server_remarks = servers
            .iter()
            .zip(&linked)
            .filter_map(|(declared, (_, server))| {
                declared.check_command(server.as_ref().ok()?.as_ref()?, variables)
            })
            .collect();

        let boundary = Boundary::new(options.environment.clone(), project_paths(parts));
        let hidden = variables
            .secret_names()
            .filter(|name| !shell.pass_env.iter().any(|passed| passed == name));
        let shells = Shells::new(boundary.clone(), hidden.map(String::from).collect());
        let limits = CommandLimits {
            processes: shell.max_processes.map(Into::into),
            memory_mib: shell.max_memory_mib.map(Into::into),
        };
        let built_in = BuiltInTools::new(options, sources, &boundary, variables, report);

        let mut toolsets = own_toolsets(parts, linked, input_schemas);
        let mut singles = own_singles(parts, report);
        let mut own_tools = singles.clone();
        for (_, source) in &toolsets {
            if let ToolSource::Tools(tools) = source {
                own_tools.extend(tools.iter().cloned());
            }
        }
        let is_free = |name: &str| toolsets.iter().all(|(own, _)| own != name);
        singles.extend(built_in.singles().into_iter().filter(|tool| is_free(tool.spec().name())));
        let others: Vec<_> = built_in.toolsets().filter(|(name, _)| is_free(name)).collect();
        toolsets.extend(others.into_iter().map(|(name, source)| (name.to_owned(), source)));

        Self {
            toolsets,
            singles,
            sandboxed_shells: shells.sandboxed(shell.pass_env.clone(), limits),
            shells,
            own_tools,
            built_in,
            skills: Arc::new(Skills { boundary: boundary.clone(), root: sources.absolute_root() }),
            boundary,
            own_servers,
            server_remarks,
        }
    }

    /// The tool that has this very name, or what this machine lacks for it.
    fn single(&self, name: &str) -> Option<ToolSource> {
        match self.singles.iter().find(|tool| tool.spec().name() == name) {
            Some(tool) => Some(ToolSource::Tools(vec![tool.clone()])),
            None if name == "web_search" => {
                self.built_in.web_search.clone().err().map(ToolSource::Missing)
            }
            None => None,
        }
    }

    pub(super) fn tool(&self, name: &str) -> Result<ToolSource, Diagnostic> {
        let names = Names {
            toolsets: &self.toolsets,
            built_in: &self.built_in,
            single: &|name| self.single(name),
        };
        self.single(name).or_else(|| names.resolve(name)).ok_or_else(|| {
            let fault = Diagnostic::error(format!("there is no tool named `{name}`"));
            if self.has_name(name) {
                fault.with_hint("it is a toolset: list it under `toolsets`")
            } else {
                fault.with_choices(name, self.single_names())
            }
        })
    }

    /// The warnings that only `llm-do check` shows, since a run would report those problems itself.
    pub(super) fn remarks(&self, sources: &Sources) -> Vec<Diagnostic> {
        let has_skills = matches!(self.find_toolset(skills::TOOLSET), Some(ToolSource::Skills))
            && sources.agents.iter().any(AgentFile::has_skills);
        [self.server_remarks.clone(), if has_skills { self.skills.check() } else { Vec::new() }]
            .concat()
    }

    /// Whether a hook with this matcher could ever run here.
    pub(super) fn may_have_tool_for(&self, matcher: &HookMatcher) -> bool {
        let fits =
            |tool: &Arc<dyn Tool>| matcher.fits_tool(tool.spec().name(), tool.spec().alias());
        let built_in = claude_names::TOOLS.iter().map(|(_, ours)| *ours).chain([
            "agent_create",
            "agent_call",
            "tool_search",
            "run_script",
            "read_result",
            "approve",
        ]);
        built_in.into_iter().any(|name| matcher.fits_tool(name, None))
            || self.singles.iter().any(fits)
            || self.toolsets.iter().any(|(name, source)| match source {
                ToolSource::Tools(tools) => tools.iter().any(fits),
                ToolSource::Mcp(..) | ToolSource::Missing(_) => {
                    [format!("{name}__"), format!("mcp__{name}__")]
                        .iter()
                        .any(|prefix| matcher.may_fit_one_of(prefix))
                }
                // A Python toolset's tools are known only once an agent opens it.
                ToolSource::Python(_) => true,
                _ => false,
            })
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
            ToolSource::Mcp(server, _) => server.may_have(tool),
            ToolSource::Missing(_) => {
                tool.strip_prefix(name.as_str()).is_some_and(|rest| rest.starts_with("__"))
            }
            _ => false,
        });
        // Accept only llm-do's own names here, since calls never use Claude Code's.
        let is_own = self.single(tool).is_some();
        let unknown = || {
            Diagnostic::error(format!("there is no tool named `{tool}`")).with_choices(
                claude_names::ours(tool).unwrap_or(tool),
                self.single_names().chain(["shell"]),
            )
        };
        self.tool(tool).and_then(|source| if is_own { Ok(source) } else { Err(unknown()) }).or_else(
            |fault| match (self.find_toolset(tool), server) {
                (Some(ToolSource::Shell(_)), _) if tool == "shell" => {
                    Ok(ToolSource::Shell(ShellAccess {
                        anything: true,
                        reading: true,
                        moving: false,
                    }))
                }
                (Some(ToolSource::Tools(tools)), _)
                    if tools.iter().any(|own| own.spec().name() == tool) =>
                {
                    self.toolset(tool)
                }
                (_, Some((_, server))) => Ok(server.clone()),
                _ => Err(fault),
            },
        )
    }

    /// The project's own tools and the tools that call its agents.
    pub(super) fn own_tools(&self) -> &Tools {
        &self.own_tools
    }

    pub(super) fn toolsets(&self) -> &[(String, ToolSource)] {
        &self.toolsets
    }

    pub(super) fn single_names(&self) -> impl Iterator<Item = &str> {
        self.singles.iter().map(|tool| tool.spec().name())
    }

    /// Whether the project has a tool or an agent of this name, whose arguments a rule sees as JSON.
    pub(super) fn is_projects_own(&self, name: &str) -> bool {
        self.has_name(name) || self.single_names().filter(|single| *single == name).count() > 1
    }

    pub(super) fn has_python_toolsets(&self) -> bool {
        self.toolsets.iter().any(|(_, source)| matches!(source, ToolSource::Python(_)))
    }

    /// Whether this tool is the project's own, rather than a built-in one.
    pub(super) fn is_own(&self, tool: &Arc<dyn Tool>) -> bool {
        self.own_tools.iter().any(|own| Arc::ptr_eq(own, tool))
    }

    pub(super) fn has_name(&self, name: &str) -> bool {
        self.find_toolset(name).is_some()
    }
}

/// The MCP servers, the Python toolsets and the agents, by name.
fn own_toolsets(
    parts: Parts<'_>,
    servers: Vec<(String, Result<Option<McpServer>, Diagnostic>)>,
    input_schemas: &[Option<Value>],
) -> Vec<(String, ToolSource)> {
    let Parts { sources, python, .. } = parts;
    let servers = servers.into_iter().map(|(name, server)| match server {
        Ok(Some(server)) => (name, ToolSource::Mcp(Arc::new(server), McpSelection::all())),
        Ok(None) => (name, ToolSource::Tools(Vec::new())),
        Err(missing) => (name, ToolSource::Missing(missing)),
    });
    let of_python = python
        .into_iter()
        .flat_map(Python::toolsets)
        .map(|(name, toolset)| (name.to_owned(), ToolSource::Python(toolset)));
    let agents = sources
        .agents
        .iter()
        .zip(input_schemas)
        .map(|(file, schema)| (file.name.clone(), agent_tool(file, schema, sources, python)));
    let mut toolsets = Vec::new();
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
    toolsets
}

/// An embedding program's tools, the commands and the Python functions.
fn own_singles(parts: Parts<'_>, report: &mut Report) -> Tools {
    let Parts { options, sources, python, .. } = parts;
    let project = &sources.project;
    let commands = commands::link(project, &sources.absolute_root(), &options.environment, report);
    let functions: Tools = python.into_iter().flat_map(Python::tools).collect();
    for name in functions.iter().map(|function| function.spec().name()) {
        if commands.iter().any(|command| command.spec().name() == name) {
            let fault = project
                .document
                .key_error(&["commands", name], format!("`{name}` is a Python tool too"));
            report.add(fault.with_hint("rename one of them"));
        }
    }
    options.tools.iter().rev().cloned().chain(commands).chain(functions).collect()
}

/// The project's paths for the boundary. Finding the protected ones reads files, so it is skipped
/// for a project that uses no code tool.
fn project_paths(parts: Parts<'_>) -> ProjectPaths {
    let agents = &parts.sources.agents;
    let is_needed = parts.sources.workflows().next().is_some()
        || agents.iter().flat_map(AgentFile::possible_callees).any(built_in::needs_protected_paths)
        || built_in::SEARCH_TOOLS.iter().any(|tool| parts.sources.names_tool(tool))
        || agents.iter().any(|file| {
            file.frontmatter.agents_md
                || file.frontmatter.tools.iter().any(|name| claude_names::ours(name).is_some())
        });
    let mut paths = protected::paths_for_reading(parts);
    if !is_needed {
        return paths;
    }
    protected::add_protected(&mut paths, parts);
    if agents.iter().any(AgentFile::has_skills) {
        // A skill's scripts run in the sandbox, also when they are in the user's home.
        let environment = &parts.options.environment;
        let files = skills::files(
            &parts.sources.absolute_root(),
            &environment.folder(),
            Some(&environment.expand_home("~/")),
        );
        paths.readable.extend(files.iter().filter_map(|file| file.parent()?.canonicalize().ok()));
    }
    paths
}

fn agent_tool(
    file: &AgentFile,
    input_schema: &Option<Value>,
    sources: &Sources,
    python: Option<&Python>,
) -> ToolSource {
    if let Err(fault) = commands::check_tool_name(&file.name) {
        return ToolSource::Unusable(fault);
    }
    let description = file.description();
    let approval = sources.project.manifest.runtime.agent_approvals().of(&file.name);
    let prompter =
        python.and_then(|python| python.input_model(&file.name)).map(|(_, prompter)| prompter);
    let of_workflow = || file.workflow.is_some().then(workflows::default_input_schema);
    let parameters = input_schema.clone().or_else(of_workflow);
    let mut tool = AgentTool::new(&file.name, &description, parameters, approval);
    // Only a script's types need the schema, and linking the agent reports its faults.
    let mut listed = sources.agents.iter().flat_map(AgentFile::possible_callees);
    if listed.any(|name| name == built_in::SCRIPT_TOOLSET)
        && let Ok(Some(schema)) = schema::of_output(file, &sources.root)
    {
        tool = tool.answering(schema);
    }
    ToolSource::Tools(vec![Arc::new(tool.with_prompter(prompter))])
}
