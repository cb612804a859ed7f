//! Finds and reads a project's files.

mod locate;
mod workflows;

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use llm_do_runtime::environment::Environment;
use serde_json::{Map, Value};

use self::locate::{agent_files_in, agents_under, classify, markdown_agents_in};
use crate::{
    agent_file::{AgentFile, Dialect},
    diagnostic::{Diagnostic, Report},
    document::{self, KeyPath, unreadable},
    init::CODER_AGENT,
    link::{SCRIPT_TOOLSET, schema},
    manifest::{self, ManifestFile, McpFile},
    subagent, workflow_file,
};

pub(crate) struct Sources {
    /// The root as the user gave it, so that messages show familiar paths. It is empty for the
    /// current folder.
    pub(crate) root: PathBuf,
    pub(crate) project: ManifestFile,
    pub(crate) agents: Vec<AgentFile>,
    /// The agent whose file was named, if one was.
    pub(crate) named_agent: Option<usize>,
    /// The files that `mcp_config` names.
    pub(crate) mcp_files: Vec<McpFile>,
    /// The files that `hooks` names.
    pub(crate) hook_files: Vec<PathBuf>,
    has_manifest: bool,
}

impl Sources {
    /// Reads the project at `path`: a folder, a manifest, or one agent file.
    pub(crate) fn read(
        path: &Path,
        wanted_agent: Option<&str>,
        environment: &Environment,
        report: &mut Report,
    ) -> Option<Self> {
        let (root, manifest_path, agent_path) = report.note(classify(path))?;
        let project = match &manifest_path {
            Some(manifest_path) => ManifestFile::load(manifest_path, report)?,
            None => ManifestFile::absent(&root),
        };
        let (manifest, find) =
            (&project.manifest, |name: &str| root.join(environment.expand_home(name)));
        let mcp_files = manifest
            .mcp_config
            .iter()
            .flat_map(|names| names.all())
            .filter_map(|name| McpFile::read(&find(name), report))
            .collect();
        let hook_files = manifest::hook_files(&manifest.hooks).map(find).collect();
        let mut sources = Self {
            root,
            project,
            mcp_files,
            hook_files,
            has_manifest: manifest_path.is_some(),
            ..Self::none()
        };
        for position in 0..sources.project.manifest.agent_files.len() {
            let listed = sources.root.join(&sources.project.manifest.agent_files[position]);
            let files = if listed.is_dir() && document::exists(&listed) {
                agents_under(&listed)
            } else {
                vec![listed]
            };
            for file in files {
                sources.add_listed(&file, &["agent_files", &position.to_string()], report);
            }
        }
        sources.add_listed_workflows(report);
        if let Some(agent_path) = agent_path {
            let added = sources.add(agent_path, report);
            sources.named_agent = Some(report.note(added)?);
        }
        if sources.has_manifest {
            sources.add_lead(report);
        } else {
            sources.add_callees_of_lone_workflow(report);
            sources.add_siblings(wanted_agent, report);
        }
        sources.add_agents_for_workflows(report);
        Some(sources)
    }

    /// Reads a file that the manifest has under `keys`, and returns its position.
    fn add_listed(&mut self, path: &Path, keys: KeyPath<'_>, report: &mut Report) -> Option<usize> {
        let added = self.add(path, report).map_err(|error| {
            let error = error.with_hint("paths are relative to this file, with / between folders");
            self.project.document.place(keys, false, error)
        });
        report.note(added)
    }

    /// No project at all.
    pub(crate) fn none() -> Self {
        Self {
            root: PathBuf::new(),
            project: ManifestFile::absent(Path::new("")),
            agents: Vec::new(),
            named_agent: None,
            mcp_files: Vec::new(),
            hook_files: Vec::new(),
            has_manifest: false,
        }
    }

    /// The built-in agent, with `root` as its folder. No file there is read.
    pub(crate) fn coder(root: PathBuf, report: &mut Report) -> Self {
        let (name, text) = CODER_AGENT;
        Self { root, agents: vec![AgentFile::parse(name.as_ref(), text, report)], ..Self::none() }
    }

    /// The agents that a program has defined, with `root` as their folder. No agent is looked for there.
    pub(crate) fn defined(
        root: PathBuf,
        agents: &[Map<String, Value>],
        report: &mut Report,
    ) -> Self {
        let mut sources = Self { root, named_agent: Some(0), has_manifest: true, ..Self::none() };
        for keys in agents {
            let agent = AgentFile::defined(keys.clone(), report);
            if sources.agent(&agent.name).is_some() {
                let fault = format!("two agents are named `{}`", agent.name);
                report.add(Diagnostic::error(fault).with_hint("give each agent its own `name`"));
            }
            sources.agents.push(agent);
        }
        sources
    }

    /// Adds the built-in agent as the entry agent. A repository that was set up for Claude Code has
    /// subagents and servers, but no main agent.
    fn add_lead(&mut self, report: &mut Report) {
        let manifest = &self.project.manifest;
        let has_only_subagents =
            manifest.agent_files.iter().all(|name| Path::new(name).ends_with(subagent::FOLDER))
                && manifest
                    .workflow_files
                    .iter()
                    .all(|name| Path::new(name).ends_with(workflow_file::FOLDER));
        let has_entry = manifest.entry.agent.is_some()
            || manifest.entry.function.is_some()
            || self.agent("main").is_some();
        let has_nothing = manifest.agent_files.is_empty()
            && manifest.workflow_files.is_empty()
            && manifest.mcp_config.is_none()
            && manifest.hooks.is_null();
        if has_entry || !has_only_subagents || has_nothing {
            return;
        }
        let mut lead = AgentFile::parse(CODER_AGENT.0.as_ref(), CODER_AGENT.1, report);
        lead.name = "main".into();
        lead.dialect = Dialect::BuiltInLead;
        lead.frontmatter.tools = subagent::DEFAULT_TOOLS.map(String::from).into();
        lead.frontmatter.toolsets = self.agents.iter().map(|agent| agent.name.clone()).collect();
        lead.frontmatter.toolsets.push(SCRIPT_TOOLSET.into());
        self.give_subagents_the_repositorys_instructions();
        self.agents.push(lead);
    }

    /// That is what Claude Code does.
    fn give_subagents_the_repositorys_instructions(&mut self) {
        for agent in self.agents.iter_mut().filter(|agent| agent.dialect == Dialect::Subagent) {
            agent.frontmatter.agents_md |= agent.document.value().get("agents_md").is_none();
        }
    }

    /// Without a `project.json`, looks up each unknown toolset name as a subagent's file.
    pub(crate) fn add_subagents(&mut self, is_taken: impl Fn(&str) -> bool, report: &mut Report) {
        let mut next = 0;
        while let Some(agent) = self.agents.get(next).filter(|_| !self.has_manifest) {
            let names = agent.frontmatter.toolsets.iter().filter(|name| !is_taken(name));
            for name in names.cloned().collect::<Vec<_>>() {
                let root = self.root.clone();
                self.add_one_of(
                    &name,
                    || {
                        [
                            agent_files_in(&root),
                            markdown_agents_in(&root),
                            agents_under(&root.join(subagent::FOLDER)),
                        ]
                        .concat()
                    },
                    report,
                );
            }
            next += 1;
        }
    }

    /// The same project with the agent that has `text`, and with no other agent and no code.
    pub(crate) fn with_only(mut self, text: &str, report: &mut Report) -> Self {
        let manifest = &mut self.project.manifest;
        manifest.python_files.clear();
        manifest.entry = Default::default();
        Self {
            agents: vec![AgentFile::parse("built-in.agent".as_ref(), text, report)],
            named_agent: Some(0),
            ..self
        }
    }

    /// The files that define the project. The manifest is among them even if there is none.
    pub(crate) fn files(&self) -> impl Iterator<Item = PathBuf> {
        let manifest = &self.project.manifest;
        let file_in = |reference: &str| Some(reference.rsplit_once(':')?.0.to_owned());
        let of_agents =
            self.agents.iter().filter(|file| !file.is_built_in()).flat_map(move |file| {
                let class = file.frontmatter.input_model_ref.as_deref().and_then(file_in);
                let class = class.map(|name| file.document.path().with_file_name(name));
                schema::paths(file, &self.root)
                    .chain([file.document.path().to_owned()])
                    .chain(class)
            });
        let python = manifest
            .python_files
            .iter()
            .cloned()
            .chain(manifest.entry.function.as_deref().and_then(file_in));
        of_agents
            .chain(python.map(|name| self.root.join(name)))
            .chain(self.mcp_files.iter().map(|file| file.document.path().to_owned()))
            .chain(self.hook_files.clone())
            .chain([self.project.document.path().to_owned()])
    }

    /// Reads an agent file, unless it has been read, and returns its position.
    fn add(&mut self, path: &Path, report: &mut Report) -> Result<usize, Diagnostic> {
        let real = path.canonicalize().map_err(|error| unreadable(path, &error))?;
        let is_same = |agent: &AgentFile| {
            let other = agent.document.path();
            other.file_name() == path.file_name()
                && other.canonicalize().is_ok_and(|other| other == real)
        };
        if let Some(position) = self.agents.iter().position(is_same) {
            return Ok(position);
        }
        let text = document::read_text(path).map_err(|error| unreadable(path, &error))?;
        let agent = AgentFile::parse(path, &text, report);
        if let Some(first) = self.agent(&agent.name) {
            let message = format!(
                "{} has an agent named `{}` too",
                first.document.path().display(),
                agent.name
            );
            report.add(
                agent
                    .document
                    .error(&["name"], message)
                    .with_hint("give each agent its own `name`"),
            );
        }
        self.agents.push(agent);
        Ok(self.agents.len() - 1)
    }

    /// Without a `project.json`, adds the agents that are reachable from the named one.
    fn add_siblings(&mut self, wanted_agent: Option<&str>, report: &mut Report) {
        wanted_agent.inspect(|name| self.add_sibling(name, report));
        let mut looked_for = HashSet::new();
        let mut next = 0;
        while let Some(agent) = self.agents.get(next) {
            let names = agent.possible_callees().filter(|name| looked_for.insert(name.to_string()));
            for name in names.map(String::from).collect::<Vec<_>>() {
                self.add_sibling(&name, report);
            }
            next += 1;
        }
    }

    /// Reads the agent of this name from beside a lone agent file, if it is there.
    fn add_sibling(&mut self, name: &str, report: &mut Report) {
        let root = self.root.clone();
        self.add_one_of(name, || agent_files_in(&root), report);
    }

    fn add_one_of(
        &mut self,
        name: &str,
        candidates: impl FnOnce() -> Vec<PathBuf>,
        report: &mut Report,
    ) {
        if self.agent(name).is_some() {
            return;
        }
        let has_name = |path: &PathBuf| {
            document::read_text(path).is_ok_and(|text| {
                AgentFile::parse(path, &text, &mut Report::default()).name == name
            })
        };
        let mut siblings = candidates();
        // Try the file of that name first. It is nearly always the right one, and then no other is
        // opened.
        siblings.sort_by_key(|path| path.file_stem().is_none_or(|stem| stem != name));
        if let Some(path) = siblings.into_iter().find(has_name) {
            let added = self.add(&path, report);
            report.note(added);
        }
    }

    /// The root as an absolute path, which stays valid if the program changes its current folder.
    pub(crate) fn absolute_root(&self) -> PathBuf {
        std::path::absolute(self.root.join(".")).unwrap_or_else(|_| self.root.clone())
    }

    pub(crate) fn agent(&self, name: &str) -> Option<&AgentFile> {
        self.agents.iter().find(|agent| agent.name == name)
    }

    /// Whether some agent lists this tool under `tools` or `before`.
    pub(crate) fn names_tool(&self, tool: &str) -> bool {
        self.agents.iter().map(|agent| &agent.frontmatter).any(|frontmatter| {
            frontmatter
                .tools
                .iter()
                .chain(frontmatter.before.iter().map(|call| &call.tool))
                .any(|name| name == tool)
        })
    }

    /// Whether some agent lists this MCP server, or one of its tools.
    pub(crate) fn names_server(&self, server: &str) -> bool {
        let tools = self
            .agents
            .iter()
            .flat_map(|agent| &agent.frontmatter.tools)
            .map(|name| name.strip_prefix("mcp__").unwrap_or(name));
        let spelt =
            server.replace(|letter: char| !letter.is_ascii_alphanumeric() && letter != '-', "_");
        let names = self.agents.iter().flat_map(AgentFile::possible_callees).chain(tools);
        names
            .filter_map(|name| name.strip_prefix(server).or(name.strip_prefix(&spelt)))
            .any(|rest| rest.is_empty() || rest.starts_with("__"))
            || self.workflows().any(|(_, workflow)| workflow.names_server(server))
    }

    pub(crate) fn has_built_in_lead(&self) -> bool {
        self.agents.iter().any(|agent| agent.dialect == Dialect::BuiltInLead)
    }

    fn agent_names(&self) -> impl Iterator<Item = &str> {
        self.agents.iter().map(|agent| agent.name.as_str())
    }

    /// The agent that a run begins with: the one asked for, the file named, or the project's entry.
    pub(crate) fn entry(&self, wanted: Option<&str>) -> Result<&AgentFile, Diagnostic> {
        match (wanted, self.named_agent) {
            (Some(name), _) => self.agent(name).ok_or_else(|| self.no_such_agent(name)),
            (None, Some(position)) => Ok(&self.agents[position]),
            (None, None) => self.project_entry(),
        }
    }

    pub(crate) fn project_entry(&self) -> Result<&AgentFile, Diagnostic> {
        let document = &self.project.document;
        let entry = &self.project.manifest.entry;
        let key = if entry.workflow.is_some() { "workflow" } else { "agent" };
        let own: Vec<_> = self.agents.iter().filter(|file| !file.is_built_in()).collect();
        match (&entry.agent, &own[..]) {
            (_, []) if self.agents.is_empty() => Err(document
                .error(&["agent_files"], "the project has no agents")
                .with_hint("list their files in `agent_files`")),
            (Some(name), _) => self
                .agent(name)
                .ok_or_else(|| document.place(&["entry", key], false, self.no_such_agent(name))),
            (None, &[only]) if self.agent("main").is_none() => Ok(only),
            (None, _) => self.agent("main").ok_or_else(|| {
                document
                    .error(&["entry"], "the project has no entry agent")
                    .with_hint(r#"add "entry": {"agent": "NAME"}"#)
            }),
        }
    }

    fn no_such_agent(&self, name: &str) -> Diagnostic {
        Diagnostic::error(format!("there is no agent named `{name}`"))
            .with_choices(name, self.agent_names())
    }
}
