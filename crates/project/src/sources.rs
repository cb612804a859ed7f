//! Finds and reads a project's files.

use std::path::{Path, PathBuf};

use crate::{
    agent_file::{self, AgentFile, BUILT_IN_TOOLSETS},
    diagnostic::{Diagnostic, Report},
    document::{self, unreadable},
    manifest::{self, ManifestFile},
};

pub(crate) struct Sources {
    /// As it was given, so that messages show paths that the user knows. Empty for the current folder.
    pub(crate) root: PathBuf,
    pub(crate) project: ManifestFile,
    pub(crate) agents: Vec<AgentFile>,
    /// The agent whose file was named, if one was.
    pub(crate) named_agent: Option<usize>,
}

fn has_ending(path: &Path, ending: &str) -> bool {
    path.extension().is_some_and(|found| found.eq_ignore_ascii_case(ending))
}

impl Sources {
    /// Reads the project at `path`: a folder, a manifest, or one agent file.
    pub(crate) fn read(
        path: &Path,
        wanted_agent: Option<&str>,
        report: &mut Report,
    ) -> Option<Self> {
        let (root, manifest_path, agent_path) = report.note(classify(path))?;
        let project = match &manifest_path {
            Some(manifest_path) => ManifestFile::load(manifest_path, report)?,
            None => ManifestFile::absent(&root),
        };
        let mut sources = Self { root, project, agents: Vec::new(), named_agent: None };
        for position in 0..sources.project.manifest.agent_files.len() {
            let listed = sources.root.join(&sources.project.manifest.agent_files[position]);
            if let Err(error) = sources.add(&listed, report) {
                let error =
                    error.with_hint("paths are relative to this file, with / between folders");
                report.add(sources.project.document.place(
                    &["agent_files", &position.to_string()],
                    false,
                    error,
                ));
            }
        }
        if let Some(agent_path) = agent_path {
            let added = sources.add(agent_path, report);
            sources.named_agent = Some(report.note(added)?);
        }
        if manifest_path.is_none() {
            sources.add_siblings(wanted_agent, report);
        }
        Some(sources)
    }

    /// No project at all.
    pub(crate) fn none() -> Self {
        Self {
            root: PathBuf::new(),
            project: ManifestFile::absent(Path::new("")),
            agents: Vec::new(),
            named_agent: None,
        }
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

    /// Without a `project.json`, the agents are those that the named one leads to.
    fn add_siblings(&mut self, wanted_agent: Option<&str>, report: &mut Report) {
        wanted_agent.inspect(|name| self.add_sibling(name, report));
        let mut next = 0;
        while let Some(agent) = self.agents.get(next) {
            let names = agent.possible_callees().filter(|name| !BUILT_IN_TOOLSETS.contains(name));
            for name in names.map(String::from).collect::<Vec<_>>() {
                self.add_sibling(&name, report);
            }
            next += 1;
        }
    }

    /// Reads the agent of this name from beside a lone agent file, if it is there.
    fn add_sibling(&mut self, name: &str, report: &mut Report) {
        if self.agent(name).is_some() {
            return;
        }
        let has_name = |path: &PathBuf| {
            document::read_text(path).is_ok_and(|text| {
                AgentFile::parse(path, &text, &mut Report::default()).name == name
            })
        };
        let mut siblings = agent_files_in(&self.root);
        // Nearly always it is the file of that name, and then no other is opened.
        siblings.sort_by_key(|path| path.file_stem().is_none_or(|stem| stem != name));
        if let Some(path) = siblings.into_iter().find(has_name) {
            let added = self.add(&path, report);
            report.note(added);
        }
    }

    /// The root in a form that stays put if the program changes its folder.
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

    /// Whether some agent lists this MCP server under `toolsets`, or one of its tools under `before`.
    pub(crate) fn names_server(&self, server: &str) -> bool {
        let mut rests = self
            .agents
            .iter()
            .flat_map(AgentFile::possible_callees)
            .filter_map(|name| name.strip_prefix(server));
        rests.any(|rest| rest.is_empty() || rest.starts_with("__"))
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
        match (&self.project.manifest.entry.agent, &self.agents[..]) {
            (_, []) => Err(document
                .error(&["agent_files"], "the project has no agents")
                .with_hint("list their files in `agent_files`")),
            (Some(name), _) => self.agent(name).ok_or_else(|| {
                document.place(&["entry", "agent"], false, self.no_such_agent(name))
            }),
            (None, [only]) => Ok(only),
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

/// The root, the manifest and the agent file that `path` stands for.
fn classify(path: &Path) -> Result<(PathBuf, Option<PathBuf>, Option<&Path>), Diagnostic> {
    let usage = "give a project's folder, its project.json, or an .agent file";
    let is_folder =
        path.metadata().map_err(|error| unreadable(path, &error).with_hint(usage))?.is_dir();
    let root = if is_folder { path } else { path.parent().unwrap_or(Path::new("")) };
    let root = root.strip_prefix(".").unwrap_or(root).to_owned();
    let manifest = Some(root.join(manifest::FILE_NAME)).filter(|manifest| manifest.exists());
    if is_folder && manifest.is_none() {
        let hint = match agent_files_in(&root).first() {
            Some(agent) => format!("name an agent file, such as {}", agent.display()),
            None => "`llm-do init` writes one".into(),
        };
        return Err(Diagnostic::error(format!("there is no project.json in {}", path.display()))
            .with_hint(hint));
    }
    match is_folder {
        true => Ok((root, manifest, None)),
        false if has_ending(path, "json") => Ok((root, Some(path.to_owned()), None)),
        false if has_ending(path, agent_file::EXTENSION) => Ok((root, manifest, Some(path))),
        false => {
            Err(Diagnostic::error(format!("{} is not a project", path.display())).with_hint(usage))
        }
    }
}

fn agent_files_in(root: &Path) -> Vec<PathBuf> {
    let names = root
        .join(".")
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| root.join(entry.file_name()));
    let mut paths: Vec<_> = names.filter(|path| has_ending(path, agent_file::EXTENSION)).collect();
    paths.sort();
    paths
}
