//! Reads a project's workflows, and the agents that they call.

use std::path::{Path, PathBuf};

use llm_do_script::{DEFAULT_AGENT, WorkflowFile};

use super::{
    Sources,
    locate::{agent_files_in, agents_under, workflows_in},
};
use crate::{
    agent_file::{AgentFile, Dialect},
    diagnostic::{Report, Severity},
    document, subagent, workflow_file,
};

const READER: &str = include_str!("../../template/workflow/reader.agent");
/// The agents that Claude Code's workflows expect.
const BUILT_IN: [(&str, &str); 3] = [
    (DEFAULT_AGENT, include_str!("../../template/workflow/general-purpose.agent")),
    ("Explore", READER),
    ("Plan", READER),
];

impl Sources {
    pub(crate) fn workflows(&self) -> impl Iterator<Item = (&AgentFile, &WorkflowFile)> {
        self.agents.iter().filter_map(|file| Some((file, file.workflow.as_ref()?)))
    }

    fn has_workflow_that(&self, test: impl Fn(&WorkflowFile) -> bool) -> bool {
        self.workflows().any(|(_, workflow)| test(workflow))
    }

    /// The agents that `workflow` seems to call. Only they need their keys before it starts.
    pub(crate) fn callees_of<'a>(
        &'a self,
        workflow: &'a WorkflowFile,
    ) -> impl Iterator<Item = &'a str> {
        // One that gives each call an `agentType` may never use the default.
        let may_use_default = workflow.calls("agent") && !workflow.has_word("agentType");
        self.agent_names()
            .filter(move |&name| workflow.names(name) || (may_use_default && name == DEFAULT_AGENT))
    }

    /// Reads the workflows that the manifest lists, and makes its `entry.workflow` the entry agent.
    pub(super) fn add_listed_workflows(&mut self, report: &mut Report) {
        for (position, name) in self.project.manifest.workflow_files.clone().iter().enumerate() {
            let listed = self.root.join(name);
            let files = if listed.is_dir() { workflows_in(&listed) } else { vec![listed] };
            for file in files {
                self.add_listed(&file, &["workflow_files", &position.to_string()], report);
            }
        }
        let Some(mut entry) = self.project.manifest.entry.workflow.clone() else { return };
        if workflow_file::has_its_ending(Path::new(&entry)) {
            let added = self.add_listed(&self.root.join(&entry), &["entry", "workflow"], report);
            let Some(position) = added else { return };
            entry.clone_from(&self.agents[position].name);
        }
        self.project.manifest.entry.agent.get_or_insert(entry);
    }

    /// For a workflow without a `project.json`: adds the workflows and agents that it may call.
    pub(super) fn add_callees_of_lone_workflow(&mut self, report: &mut Report) {
        let Some(path) = self.workflows().next().map(|(file, _)| file.document.path().to_owned())
        else {
            return;
        };
        if self.has_workflow_that(|workflow| workflow.calls("workflow")) {
            self.add_callees(workflows_in(path.parent().unwrap_or(Path::new(""))), true, report);
        }
        self.add_callees(agent_files_in(&self.root), false, report);
        let takes_any = self.has_workflow_that(WorkflowFile::computes_agent_types);
        if self.has_workflow_that(|workflow| workflow.has_word("agentType")) {
            self.add_callees(agents_under(&self.root.join(subagent::FOLDER)), takes_any, report);
        }
        if subagent::repository_with(workflow_file::FOLDER, &path).is_some() {
            self.give_subagents_the_repositorys_instructions();
        }
    }

    /// Adds those of `files` that a workflow names and, with `takes_any`, the others that have no fault.
    fn add_callees(&mut self, files: Vec<PathBuf>, takes_any: bool, report: &mut Report) {
        for path in files {
            let Ok(text) = document::read_text(&path) else { continue };
            let mut faults = Report::default();
            let name = AgentFile::parse(&path, &text, &mut faults).name;
            let is_wanted = name == DEFAULT_AGENT
                || self.has_workflow_that(|workflow| workflow.names(&name))
                || (takes_any && faults.count(Severity::Error) == 0);
            if is_wanted && self.agent(&name).is_none() {
                let added = self.add(&path, report);
                report.note(added);
            }
        }
    }

    /// Adds the built-in agents that a workflow may call. A project's own agent of that name wins.
    pub(super) fn add_agents_for_workflows(&mut self, report: &mut Report) {
        for (name, text) in BUILT_IN {
            let may_call = |workflow: &WorkflowFile| match name {
                DEFAULT_AGENT => workflow.has_word("agent"),
                _ => workflow.names(name) || workflow.computes_agent_types(),
            };
            if self.agent(name).is_some() || !self.has_workflow_that(may_call) {
                continue;
            }
            let mut agent = AgentFile::parse(format!("{name}.agent").as_ref(), text, report);
            // As in Claude Code, the default agent has the servers of the repository's `.mcp.json`.
            let has_servers = name == DEFAULT_AGENT && !self.mcp_files.is_empty();
            agent.dialect = if has_servers { Dialect::BuiltInLead } else { Dialect::BuiltIn };
            self.agents.push(agent);
        }
    }
}
