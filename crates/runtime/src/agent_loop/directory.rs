//! A runtime's agents and tools, by name.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use async_trait::async_trait;
use serde_json::Value;

use crate::{
    agent::{
        definition::Agent,
        tool::{AgentDirectory, Tool, ToolContext, ToolFinder},
        toolset::ToolSource,
        toolset_context::ToolsetContext,
    },
    call::output::ToolError,
    run::emitter::Emitter,
};

/// The agents of a runtime, by name. The entry agent is one of them.
#[derive(Default)]
pub(crate) struct Agents {
    pub(crate) by_name: HashMap<String, Arc<Agent>>,
    /// The agents that cannot run here, each with the reason.
    pub(crate) unavailable: Vec<(String, String)>,
    /// The tools that only code calls.
    pub(crate) tools: Vec<Arc<dyn Tool>>,
    pub(crate) finder: Option<Arc<dyn ToolFinder>>,
}

impl Agents {
    /// The variables of all agents that are reachable from `entry`. A variable that is required
    /// maps to the name of an agent that has no default for it.
    pub(crate) fn variables_from<'a>(
        &'a self,
        entry: &'a Agent,
    ) -> BTreeMap<&'a str, Option<&'a str>> {
        let mut variables = BTreeMap::new();
        if self.by_name.values().all(|agent| agent.variables.is_empty()) {
            return variables;
        }
        let (mut unseen, mut pending): (HashMap<_, _>, _) = (
            self.by_name.iter().map(|(name, agent)| (name.as_str(), &**agent)).collect(),
            vec![entry],
        );
        while let Some(agent) = pending.pop() {
            for (name, default) in &agent.variables {
                let needed_by: &mut Option<_> = variables.entry(name.as_str()).or_default();
                *needed_by = needed_by.or(default.is_none().then(|| agent.name()));
            }
            if agent.code.is_some() {
                // Code can call any agent, so all of them are reachable.
                pending.extend(unseen.drain().map(|(_, agent)| agent));
            }
            for source in agent.tools.iter().chain(agent.before.iter().map(|step| &step.source)) {
                if let ToolSource::Tool(tool) = source {
                    pending.extend(unseen.remove(tool.spec().name()));
                }
            }
        }
        variables
    }

    fn get(&self, name: &str) -> Result<&Arc<Agent>, ToolError> {
        self.by_name.get(name).ok_or_else(|| {
            if let Some((_, why)) = self.unavailable.iter().find(|(other, _)| other == name) {
                return ToolError::new(format!("the agent `{name}` cannot run here: {why}"));
            }
            let mut names: Vec<_> = self.by_name.keys().map(String::as_str).collect();
            names.sort_unstable();
            let names = names.join(", ");
            ToolError::new(format!("there is no agent named `{name}`; the agents are: {names}"))
        })
    }
}

#[async_trait]
impl ToolFinder for Agents {
    async fn find(&self, name: &str, run: &ToolsetContext) -> Result<Arc<dyn Tool>, ToolError> {
        if let Some(finder) = &self.finder {
            return finder.find(name, run).await;
        }
        if let Some(tool) = self.tools.iter().find(|tool| tool.spec().name() == name) {
            return Ok(tool.clone());
        }
        // Two agents may each have a tool of this name, and the caller's own is the one that is meant.
        let mut agents: Vec<_> = self.by_name.values().collect();
        agents.sort_by_key(|agent| (agent.name() != run.emitter.scope.agent, agent.name()));
        for source in agents.into_iter().flat_map(|agent| &agent.tools) {
            if let ToolSource::Tool(tool) = source
                && tool.spec().name() == name
            {
                return Ok(tool.clone());
            }
        }
        Err(ToolError::new(format!(
            "there is no tool named `{name}`; add it with `RuntimeBuilder::tool`"
        )))
    }
}

#[async_trait]
impl AgentDirectory for Agents {
    fn agent(&self, name: &str, caller: &Emitter) -> Result<Arc<Agent>, ToolError> {
        let mut agent = self.get(name)?.clone();
        if agent.inherits_model {
            let callers =
                caller.ancestors.iter().map(|(name, _)| name).chain([&caller.scope.agent]);
            let mut callers = callers.rev().filter_map(|name| self.by_name.get(name));
            if let Some(caller) =
                callers.find(|caller| !caller.inherits_model && caller.code.is_none())
            {
                let agent = Arc::make_mut(&mut agent);
                agent.model = caller.model.clone();
                agent.fallbacks.clone_from(&caller.fallbacks);
            }
        }
        Ok(agent)
    }

    async fn run(
        &self,
        agent: Arc<Agent>,
        input: Value,
        context: &ToolContext,
    ) -> Result<String, ToolError> {
        context.run_agent(agent, input).await
    }
}
