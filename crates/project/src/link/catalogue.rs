//! The tools and toolsets that a project's agents can name.

use std::{path::Path, sync::Arc};

use llm_do_runtime::Tool;
use llm_do_tools::{file_search, filesystem};

use crate::{
    ProjectBuilder,
    agent_file::AgentFile,
    diagnostic::{Diagnostic, Report},
    sources::Sources,
};

const UNBUILT_TOOLSETS: [&str; 5] =
    ["shell", "shell_readonly", "shell_file_ops", "web", "dynamic_agents"];

pub(super) type Tools = Vec<Arc<dyn Tool>>;

pub(super) struct Catalogue<'a> {
    sources: &'a Sources,
    /// The embedder's.
    added: &'a [Arc<dyn Tool>],
    /// A tool that is named alone comes from the first of these that has it.
    toolsets: Vec<(&'static str, Tools)>,
}

impl<'a> Catalogue<'a> {
    pub(super) fn new(options: &'a ProjectBuilder, sources: &'a Sources, root: &Path) -> Self {
        let current = std::env::current_dir().unwrap_or_else(|_| ".".into());
        let (of_project, of_current) = (filesystem(root), filesystem(&current));
        let toolsets = vec![
            ("filesystem_project", [&of_project.reading[..], &of_project.writing].concat()),
            ("filesystem_project_ro", of_project.reading),
            ("filesystem_cwd", [&of_current.reading[..], &of_current.writing].concat()),
            ("filesystem_cwd_ro", of_current.reading),
            (
                "file_search",
                vec![file_search(root, options.state_folder().map(|state| state.join("index")))],
            ),
        ];
        Self { sources, added: &options.tools, toolsets }
    }

    fn single_tools(&self) -> impl Iterator<Item = &Arc<dyn Tool>> {
        self.added.iter().rev().chain(self.toolsets.iter().flat_map(|(_, tools)| tools))
    }

    pub(super) fn tool(&self, name: &str) -> Result<Arc<dyn Tool>, Diagnostic> {
        self.single_tools().find(|tool| tool.spec().name() == name).cloned().ok_or_else(|| {
            let fault = Diagnostic::error(format!("there is no tool named `{name}`"));
            if self.toolset_names().any(|toolset| toolset == name) {
                return fault.with_hint("it is a toolset: list it under `toolsets`");
            }
            let mut names: Vec<_> = self.single_tools().map(|tool| tool.spec().name()).collect();
            names.sort_unstable();
            names.dedup();
            fault.with_choices(name, names)
        })
    }

    fn toolset_names(&self) -> impl Iterator<Item = &str> {
        self.toolsets.iter().map(|&(name, _)| name)
    }

    fn toolset(&self, name: &str) -> Result<Tools, Diagnostic> {
        if let Some((_, tools)) = self.toolsets.iter().find(|(known, _)| *known == name) {
            return Ok(tools.clone());
        }
        if UNBUILT_TOOLSETS.contains(&name) || self.sources.agent(name).is_some() {
            let fault = Diagnostic::error(format!(
                "`{name}` as a toolset is not supported by this version of llm-do"
            ));
            return Err(fault.with_hint("remove it"));
        }
        let fault = Diagnostic::error(format!("there is no toolset named `{name}`"));
        Err(match self.tool(name) {
            Ok(_) => fault.with_hint("it is a single tool: list it under `tools`"),
            Err(_) => fault.with_choices(name, self.toolset_names()),
        })
    }

    /// The tools that the agent's model is offered, in the order that its file names them.
    pub(super) fn offered_to(
        &self,
        file: &AgentFile,
        is_entry: bool,
        report: &mut Report,
    ) -> Tools {
        let toolsets = file
            .frontmatter
            .toolsets
            .iter()
            .enumerate()
            .map(|(at, name)| ("toolsets", at, self.toolset(name)));
        let tools = file
            .frontmatter
            .tools
            .iter()
            .enumerate()
            .map(|(at, name)| ("tools", at, self.tool(name).map(|tool| vec![tool])));
        let mut offered = Tools::new();
        for (key, position, found) in toolsets.chain(tools) {
            let added = found
                .and_then(|tools| tools.into_iter().try_for_each(|tool| offer(&mut offered, tool)));
            report.note(
                added.map_err(|fault| {
                    file.document.place(&[key, &position.to_string()], false, fault)
                }),
            );
        }
        for tool in self.added.iter().filter(|tool| is_entry && !self.is_named(tool.spec().name()))
        {
            report.note(offer(&mut offered, tool.clone()));
        }
        offered
    }

    fn is_named(&self, tool: &str) -> bool {
        self.sources.agents.iter().map(|agent| &agent.frontmatter).any(|frontmatter| {
            frontmatter
                .tools
                .iter()
                .chain(frontmatter.before.iter().map(|call| &call.tool))
                .any(|name| name == tool)
        })
    }
}

fn offer(offered: &mut Tools, tool: Arc<dyn Tool>) -> Result<(), Diagnostic> {
    let name = tool.spec().name();
    match offered.iter().find(|other| other.spec().name() == name) {
        None => offered.push(tool),
        Some(other) if Arc::ptr_eq(other, &tool) => {}
        Some(_) => {
            let fault =
                Diagnostic::error(format!("this gives the agent a second tool named `{name}`"));
            return Err(fault.with_hint("keep one of the two, or give each to an agent of its own"));
        }
    }
    Ok(())
}
