//! Finds the project's tool that code calls by name: in a workflow, in Python or in Rust.

use std::{collections::BTreeMap, sync::Arc};

use llm_do_runtime::{
    RunResource, Tool, ToolError, ToolFinder, Toolset, ToolsetContext, async_trait, events::RunId,
    identifier,
};
use tokio::sync::Mutex;

use super::{
    agent_tools::{AgentTools, LinkError},
    dynamic::AgentFactory,
    rules::arguments::checked,
    tool_source::{ToolSource, Tools},
};
use crate::diagnostic::Diagnostic;

pub(super) struct Finder(pub(super) Arc<AgentFactory>);

/// The tools of a toolset that code has needed, and the run that has opened it.
#[derive(Default)]
struct Opened(Mutex<Option<(RunId, Tools)>>);

impl RunResource for Opened {}

async fn open(
    name: &str,
    toolset: Arc<dyn Toolset>,
    run: &ToolsetContext,
) -> Result<Tools, ToolError> {
    let opened = run.resource::<Opened>(name);
    let mut opened = opened.0.lock().await;
    if let Some((_, tools)) = opened.as_ref().filter(|(id, _)| id == run.run_id()) {
        return Ok(tools.clone());
    }
    let tools = checked(toolset).open(run).await?;
    *opened = Some((run.run_id().clone(), tools.clone()));
    Ok(tools)
}

/// The tool of this very name, or else the one that a script spells so.
fn pick(tools: &Tools, name: &str) -> Option<Arc<dyn Tool>> {
    let exact = tools.iter().find(|tool| tool.spec().name() == name);
    exact.or_else(|| tools.iter().find(|tool| identifier(tool.spec().name()) == name)).cloned()
}

fn refusal(fault: &Diagnostic) -> ToolError {
    ToolError::new(fault.one_line())
}

#[async_trait]
impl ToolFinder for Finder {
    async fn find(&self, name: &str, run: &ToolsetContext) -> Result<Arc<dyn Tool>, ToolError> {
        let catalogue = &self.0.catalogue;
        if let Some(tool) = pick(catalogue.own_tools(), name) {
            return Ok(tool);
        }
        let mut names: Vec<_> = catalogue.single_names().map(String::from).collect();
        let mut found = BTreeMap::new();
        for (own, source) in catalogue.toolsets() {
            let has_prefix = || identifier(name).starts_with(&identifier(&format!("{own}__")));
            let toolset: Arc<dyn Toolset> = match source {
                ToolSource::Mcp(server, _) if server.may_have(name) || has_prefix() => {
                    server.clone()
                }
                ToolSource::Python(toolset) => toolset.clone(),
                ToolSource::Missing(fault) if has_prefix() => return Err(refusal(fault)),
                _ => continue,
            };
            let tools = open(own, toolset, run).await?;
            names.extend(tools.iter().map(|tool| tool.spec().name().to_owned()));
            found.extend(pick(&tools, name).map(|tool| (own.as_str(), tool)));
        }
        if found.len() > 1 {
            let toolsets: Vec<_> = found.into_keys().collect();
            return Err(ToolError::new(format!(
                "the toolsets {} each have a tool named `{name}`; rename one of those tools",
                toolsets.join(" and ")
            )));
        }
        if let Some(tool) = found.into_values().next() {
            return Ok(tool);
        }

        let mut built_in = AgentTools::default();
        if let Err(LinkError::Missing(fault)) = built_in.add(catalogue.source_of(name), catalogue) {
            return Err(refusal(&fault));
        }
        built_in.tool(name).cloned().ok_or_else(|| {
            let fault = Diagnostic::error(format!("the project has no tool named `{name}`"));
            refusal(&fault.with_choices(name, names.iter().map(String::as_str)))
        })
    }
}
