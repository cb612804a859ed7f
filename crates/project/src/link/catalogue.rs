//! The tools and toolsets that a project's agents can name.

use std::{sync::Arc, time::Duration};

use llm_do_mcp_client::{McpSelection, McpServer};
use llm_do_runtime::{AgentTool, Tool, Toolset};
use llm_do_sandbox::{
    boundary::{Boundary, ProjectPaths},
    namespaces::CommandLimits,
};
use llm_do_tools::{
    HookMatcher, Python, SandboxedShells, SearchEngine, ShellAccess, Shells, claude_names, code,
    file_search, filesystem, web_fetch, web_search,
};
use serde_json::Value;

use super::{Parts, commands, mcp_servers, protected, tool_names, variables::Variables};
use crate::{
    agent_file::{AgentFile, BUILT_IN_TOOLSETS},
    diagnostic::{Diagnostic, Report},
    manifest::Seconds,
    skills::{self, Skills},
    sources::Sources,
};

const WEB_TIME: Duration = Duration::from_secs(30);

const READING: ShellAccess = ShellAccess { reading: true, moving: false, anything: false };
const MOVING: ShellAccess = ShellAccess { reading: false, moving: true, anything: false };
const ANYTHING: ShellAccess = ShellAccess { reading: false, moving: false, anything: true };

/// These toolsets were added after the first release, so a project's own toolset or tool of the
/// same name wins.
const CODE_TOOLSETS: [&str; 4] = ["code", "code_ro", "shell_sandboxed", skills::TOOLSET];
const SEARCH_TOOLS: [&str; 2] = ["grep", "glob"];

pub(super) type Tools = Vec<Arc<dyn Tool>>;

/// What a name stands for.
#[derive(Clone)]
pub(super) enum ToolSource {
    Tools(Tools),
    Shell(ShellAccess),
    SandboxedShell,
    Mcp(Arc<McpServer>, McpSelection),
    Python(Arc<dyn Toolset>),
    Skills,
    DynamicAgents,
    /// It needs something that this machine lacks.
    Missing(Diagnostic),
    /// Another program's tool that has no equivalent here. The agent runs without it.
    LeftOut(Diagnostic),
    /// It cannot be used, which matters only if it is named.
    Unusable(Diagnostic),
}

pub(super) struct Catalogue {
    toolsets: Vec<(String, ToolSource)>,
    /// The tools that can be named one by one. If two share a name, the first is used.
    singles: Tools,
    pub(super) boundary: Boundary,
    pub(super) shells: Shells,
    pub(super) sandboxed_shells: SandboxedShells,
    /// `grep` and `glob`.
    search_tools: Tools,
    /// What `web_search` resolves to if no search service is set up.
    no_search: ToolSource,
    /// The tools of `code`.
    code_tools: Tools,
    pub(super) skills: Arc<Skills>,
    /// The names of the project's own MCP servers, and of those in its `mcp_config`.
    pub(super) own_servers: Vec<String>,
    /// Warnings about servers that only `llm-do check` shows.
    server_remarks: Vec<Diagnostic>,
}

pub(crate) fn is_built_in_toolset(name: &str) -> bool {
    BUILT_IN_TOOLSETS.contains(&name) || CODE_TOOLSETS.contains(&name)
}

impl Catalogue {
    /// `input_schemas` has one entry for each of the sources' agents.
    pub(super) fn new(
        parts: Parts<'_>,
        input_schemas: &[Option<Value>],
        variables: &mut Variables,
        report: &mut Report,
    ) -> Self {
        let Parts { options, sources, user, python, shared, .. } = parts;
        let (project, manifest) = (&sources.project, &sources.project.manifest);
        for name in SearchEngine::KEY_VARIABLES.into_iter() {
            variables.keep_secret(name);
        }
        let root = &sources.absolute_root();
        let is_taken = |name: &str| {
            BUILT_IN_TOOLSETS.contains(&name)
                || sources.agent(name).is_some()
                || python.into_iter().flat_map(Python::toolsets).any(|(own, _)| own == name)
        };
        let servers = mcp_servers::declared(sources, user, is_taken);
        let own_servers = servers
            .iter()
            .filter(|server| !server.is_users())
            .map(|server| server.name.to_owned())
            .collect();
        let linked = mcp_servers::link(&servers, options, sources, shared, variables, report);
        let server_remarks = servers
            .iter()
            .zip(&linked)
            .filter_map(|(declared, (_, server))| {
                declared.check_command(server.as_ref().ok()?.as_ref()?, variables)
            })
            .collect();
        let boundary = Boundary::new(options.environment.clone(), project_paths(parts, &servers));
        let servers = linked.into_iter().map(|(name, server)| match server {
            Ok(Some(server)) => (name, ToolSource::Mcp(Arc::new(server), McpSelection::all())),
            Ok(None) => (name, ToolSource::Tools(Vec::new())),
            Err(missing) => (name, ToolSource::Missing(missing)),
        });
        let hidden = variables
            .secret_names()
            .filter(|name| !manifest.shell.pass_env.iter().any(|passed| passed == name));
        let current = options.environment.folder();
        let shells = Shells::new(boundary.clone(), hidden.map(String::from).collect());

        let [of_project, of_current] =
            [root, &current].map(|folder| filesystem(&boundary, folder, options.buffers.clone()));
        let project_files = [&of_project.reading[..], &of_project.writing].concat();
        let search =
            file_search(&boundary, root, options.state_folder().map(|state| state.join("index")));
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
        let agents =
            sources.agents.iter().zip(input_schemas).map(|(file, schema)| {
                (file.name.clone(), agent_tool(file, schema, sources, python))
            });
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

        let limits = CommandLimits {
            processes: manifest.shell.max_processes.map(Into::into),
            memory_mib: manifest.shell.max_memory_mib.map(Into::into),
        };
        let sandboxed_shells = shells.sandboxed(manifest.shell.pass_env.clone(), limits);
        let code = code(&boundary, options.buffers.clone());
        let is_search = |tool: &&Arc<dyn Tool>| SEARCH_TOOLS.contains(&tool.spec().name());
        let search_tools: Tools = code.reading.iter().filter(is_search).cloned().collect();
        let code_tools = [&code.reading[..], &code.writing].concat();
        let skills = Arc::new(Skills { boundary: boundary.clone(), root: root.clone() });
        let of_code = [
            ToolSource::Tools(code_tools.clone()),
            ToolSource::Tools(code.reading),
            ToolSource::SandboxedShell,
            ToolSource::Skills,
        ];
        let is_free = |name: &str| toolsets.iter().all(|(taken, _)| taken != name);
        let searches: Tools =
            search_tools.iter().filter(|tool| is_free(tool.spec().name())).cloned().collect();
        let of_code = CODE_TOOLSETS.map(String::from).into_iter().zip(of_code);
        toolsets.extend(of_code.filter(|(name, _)| is_free(name)).collect::<Vec<_>>());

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
        let singles = own
            .chain(project_files)
            .chain([search, fetch])
            .chain(searching)
            .chain(searches)
            .collect();
        Self {
            toolsets,
            singles,
            boundary,
            shells,
            sandboxed_shells,
            search_tools,
            no_search,
            code_tools,
            skills,
            own_servers,
            server_remarks,
        }
    }

    pub(super) fn tool(&self, name: &str) -> Result<ToolSource, Diagnostic> {
        let fault = || Diagnostic::error(format!("there is no tool named `{name}`"));
        match self.singles.iter().find(|tool| tool.spec().name() == name) {
            Some(tool) => Ok(ToolSource::Tools(vec![tool.clone()])),
            None if name == "web_search" => Ok(self.no_search.clone()),
            None if let Some(source) = tool_names::resolve(self, name) => Ok(source),
            None if self.find_toolset(name).is_some() => {
                Err(fault().with_hint("it is a toolset: list it under `toolsets`"))
            }
            None => {
                Err(fault().with_choices(name, self.singles.iter().map(|tool| tool.spec().name())))
            }
        }
    }

    pub(super) fn code_tool(&self, name: &str) -> Option<ToolSource> {
        self.code_tools
            .iter()
            .find(|tool| tool.spec().name() == name)
            .map(|tool| ToolSource::Tools(vec![tool.clone()]))
    }

    pub(super) fn toolsets(&self) -> impl Iterator<Item = (&str, &ToolSource)> {
        self.toolsets.iter().map(|(name, source)| (name.as_str(), source))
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
        let is_own =
            self.singles.iter().any(|own| own.spec().name() == tool) || tool == "web_search";
        let unknown = || {
            Diagnostic::error(format!("there is no tool named `{tool}`")).with_choices(
                claude_names::ours(tool).unwrap_or(tool),
                self.single_names().chain(["shell"]),
            )
        };
        self.tool(tool).and_then(|source| if is_own { Ok(source) } else { Err(unknown()) }).or_else(
            |fault| match (self.find_toolset(tool), server) {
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
            },
        )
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

    /// Whether this is a built-in tool that gives way to a project's own of the same name.
    pub(super) fn gives_way(&self, tool: &Arc<dyn Tool>) -> bool {
        self.search_tools.iter().any(|built_in| Arc::ptr_eq(built_in, tool))
    }

    pub(super) fn has_name(&self, name: &str) -> bool {
        self.find_toolset(name).is_some()
    }
}

/// The project's paths for the boundary. Finding the protected ones reads files, so it is skipped
/// for a project that uses no code tool.
fn project_paths(parts: Parts<'_>, servers: &[mcp_servers::Declared<'_>]) -> ProjectPaths {
    let agents = &parts.sources.agents;
    let leads_to_them = |name: &str| CODE_TOOLSETS.contains(&name) || name == "dynamic_agents";
    let is_needed = agents.iter().flat_map(AgentFile::possible_callees).any(leads_to_them)
        || SEARCH_TOOLS.iter().any(|tool| parts.sources.names_tool(tool))
        || agents.iter().any(|file| {
            file.frontmatter.agents_md
                || file.frontmatter.tools.iter().any(|name| claude_names::ours(name).is_some())
        });
    let mut paths = protected::paths_for_reading(parts, servers);
    if !is_needed {
        return paths;
    }
    protected::add_protected(&mut paths, parts, servers);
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

fn no_search_engine(variables: &Variables) -> ToolSource {
    let hint = "set SEARXNG_URL, BRAVE_API_KEY or TAVILY_API_KEY; or for fetching alone, write `tools: [web_fetch]`";
    ToolSource::Missing(
        Diagnostic::error("`web_search` has no search service")
            .with_hint(variables.hint_for_unset(hint)),
    )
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
    let tool = AgentTool::new(&file.name, &description, input_schema.clone(), approval);
    ToolSource::Tools(vec![Arc::new(tool.with_prompter(prompter))])
}
