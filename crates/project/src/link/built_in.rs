//! The built-in toolsets, and the tools that they are made of.

use std::{sync::Arc, time::Duration};

use llm_do_runtime::Tool;
use llm_do_sandbox::boundary::Boundary;
use llm_do_script::RunScript;
use llm_do_tools::{
    FileTools, SearchEngine, ShellAccess, code, file_search, filesystem, web_fetch, web_search,
};

use super::{
    tool_source::{ToolSource, Tools},
    variables::Variables,
};
use crate::{
    diagnostic::{Diagnostic, Report},
    manifest::Seconds,
    options::LoadOptions,
    skills,
    sources::Sources,
};

const WEB_TIME: Duration = Duration::from_secs(30);

const READING: ShellAccess = ShellAccess { reading: true, moving: false, anything: false };
const MOVING: ShellAccess = ShellAccess { reading: false, moving: true, anything: false };
const ANYTHING: ShellAccess = ShellAccess { reading: false, moving: false, anything: true };

pub(crate) const SCRIPT_TOOLSET: &str = "javascript";

/// The tools of `code` that can be named by themselves.
pub(super) const SEARCH_TOOLS: [&str; 2] = ["grep", "glob"];

struct BuiltInToolset {
    name: &'static str,
    /// Whether its tools, or those that it can hand out, ask which of the project's paths are protected.
    needs_protected_paths: bool,
    source: fn(&BuiltInTools) -> ToolSource,
}

const fn plain(name: &'static str, source: fn(&BuiltInTools) -> ToolSource) -> BuiltInToolset {
    BuiltInToolset { name, needs_protected_paths: false, source }
}

const fn guarded(name: &'static str, source: fn(&BuiltInTools) -> ToolSource) -> BuiltInToolset {
    BuiltInToolset { name, needs_protected_paths: true, source }
}

const TOOLSETS: &[BuiltInToolset] = &[
    plain("filesystem_project", |tools| ToolSource::Tools(all_of(&tools.of_project))),
    plain("filesystem_project_ro", |tools| ToolSource::Tools(tools.of_project.reading.clone())),
    plain("filesystem_cwd", |tools| ToolSource::Tools(all_of(&tools.of_current))),
    plain("filesystem_cwd_ro", |tools| ToolSource::Tools(tools.of_current.reading.clone())),
    plain("file_search", |tools| ToolSource::Tools(vec![tools.file_search.clone()])),
    plain("shell_readonly", |_| ToolSource::Shell(READING)),
    plain("shell_file_ops", |_| ToolSource::Shell(MOVING)),
    plain("shell", |_| ToolSource::Shell(ANYTHING)),
    plain("web", BuiltInTools::web),
    plain(SCRIPT_TOOLSET, |tools| ToolSource::Tools(vec![tools.run_script.clone()])),
    guarded("dynamic_agents", |_| ToolSource::DynamicAgents),
    guarded("code", |tools| ToolSource::Tools(all_of(&tools.code))),
    guarded("code_ro", |tools| ToolSource::Tools(tools.code.reading.clone())),
    guarded("shell_sandboxed", |_| ToolSource::SandboxedShell),
    guarded(skills::TOOLSET, |_| ToolSource::Skills),
];

pub(crate) fn is_built_in_toolset(name: &str) -> bool {
    TOOLSETS.iter().any(|toolset| toolset.name == name)
}

pub(super) fn needs_protected_paths(name: &str) -> bool {
    TOOLSETS.iter().any(|toolset| toolset.name == name && toolset.needs_protected_paths)
}

fn all_of(tools: &FileTools) -> Tools {
    [&tools.reading[..], &tools.writing].concat()
}

/// One project's built-in tools, apart from the shells, which are made for each agent.
pub(super) struct BuiltInTools {
    of_project: FileTools,
    of_current: FileTools,
    code: FileTools,
    file_search: Arc<dyn Tool>,
    web_fetch: Arc<dyn Tool>,
    run_script: Arc<dyn Tool>,
    /// An error if no search service is set up.
    pub(super) web_search: Result<Arc<dyn Tool>, Diagnostic>,
}

impl BuiltInTools {
    pub(super) fn new(
        options: &LoadOptions,
        sources: &Sources,
        boundary: &Boundary,
        variables: &Variables,
        report: &mut Report,
    ) -> Self {
        check_hosts(sources, report);
        let root = sources.absolute_root();
        let web = &sources.project.manifest.web;
        let web_time = Seconds::or(web.timeout_s, WEB_TIME);
        let engine = SearchEngine::from_variables(|name| options.environment.variable(name));
        let index_folder = options.state_folder().map(|state| state.join("index"));
        Self {
            of_project: filesystem(boundary, &root, options.buffers.clone()),
            of_current: filesystem(
                boundary,
                &options.environment.folder(),
                options.buffers.clone(),
            ),
            code: code(boundary, options.buffers.clone()),
            file_search: file_search(boundary, &root, index_folder),
            web_fetch: web_fetch(web.allow_hosts.clone(), web_time),
            run_script: Arc::new(RunScript::new(options.environment.clone())),
            web_search: engine
                .map(|engine| web_search(engine, web_time))
                .ok_or_else(|| no_search_engine(variables)),
        }
    }

    pub(super) fn toolsets(&self) -> impl Iterator<Item = (&'static str, ToolSource)> {
        TOOLSETS.iter().map(|toolset| (toolset.name, (toolset.source)(self)))
    }

    /// The tools that can be named one by one.
    pub(super) fn singles(&self) -> Tools {
        let mut tools = all_of(&self.of_project);
        tools.extend([self.file_search.clone(), self.web_fetch.clone()]);
        tools.extend(self.web_search.iter().cloned());
        tools.extend(SEARCH_TOOLS.iter().filter_map(|name| self.code_tool(name)));
        tools
    }

    /// The tool of `code` that has this name.
    pub(super) fn code_tool(&self, name: &str) -> Option<Arc<dyn Tool>> {
        all_of(&self.code).into_iter().find(|tool| tool.spec().name() == name)
    }

    fn web(&self) -> ToolSource {
        match &self.web_search {
            Ok(search) => ToolSource::Tools(vec![search.clone(), self.web_fetch.clone()]),
            Err(missing) => ToolSource::Missing(missing.clone()),
        }
    }
}

fn check_hosts(sources: &Sources, report: &mut Report) {
    let project = &sources.project;
    for (position, host) in project.manifest.web.allow_hosts.iter().enumerate() {
        if host.contains(['/', '*']) {
            let keys = ["web", "allow_hosts", &position.to_string()];
            let fault = project.document.error(&keys, format!("`{host}` is not a host"));
            report.add(fault.with_hint("write it like `wiki.internal` or `localhost:8080`"));
        }
    }
}

fn no_search_engine(variables: &Variables) -> Diagnostic {
    let hint = "set SEARXNG_URL, BRAVE_API_KEY or TAVILY_API_KEY; or for fetching alone, write `tools: [web_fetch]`";
    Diagnostic::error("`web_search` has no search service")
        .with_hint(variables.hint_for_unset(hint))
}
