//! Applies a run's options to its entry agent.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;

use crate::{
    agent::{
        definition::Agent,
        tool::{Tool, ToolContext},
        toolset::ToolSource,
    },
    call::{
        output::{ToolError, ToolOutput},
        spec::ToolSpec,
    },
    events::{RunOptions, ToolChoice},
};

/// Stands for a tool that the caller executes.
struct Placeholder(Arc<ToolSpec>);

#[async_trait]
impl Tool for Placeholder {
    fn spec(&self) -> &Arc<ToolSpec> {
        &self.0
    }

    async fn call(&self, _: Value, context: ToolContext) -> Result<ToolOutput, ToolError> {
        Err(context.pause())
    }
}

/// Returns the agent with `options` applied. An error begins with the name of the invalid option.
pub(crate) fn adapt(agent: &Agent, options: &RunOptions) -> Result<Agent, String> {
    let needs_a_model = [
        ("instructions", options.instructions.is_some()),
        ("tools", !options.caller_tools.is_empty()),
        ("text.format", options.output_schema.is_some()),
    ];
    if let Some((option, _)) =
        needs_a_model.iter().find(|(_, is_given)| *is_given && agent.code.is_some())
    {
        return Err(format!(
            "`{option}`: `{}` is code, and has no model to give that to",
            agent.name()
        ));
    }
    let mut agent = agent.clone();
    for tool in &options.caller_tools {
        let spec =
            ToolSpec::new(&tool.name, &tool.description, tool.parameters.clone()).read_only();
        agent.tools.push(ToolSource::Tool(Arc::new(Placeholder(Arc::new(spec)))));
    }
    let known = agent.tools.iter().filter_map(|source| match source {
        ToolSource::Tool(tool) => Some(tool.clone()),
        ToolSource::Toolset(_) => None,
    });
    let known: Vec<_> = known.collect();
    if known.len() == agent.tools.len() {
        check_names(options, &known)?;
    } else {
        check_clashes(options, &known)?;
    }
    match &options.tool_choice {
        ToolChoice::Auto | ToolChoice::None => {}
        _ if !agent.model.takes_tool_choice() => {
            return Err(format!(
                "`tool_choice`: `{}` cannot be made to call a tool",
                agent.model.id()
            ));
        }
        _ if agent.tools.is_empty() => return Err("`tool_choice`: there is no tool to call".into()),
        _ => {}
    }
    agent.tool_choice = options.tool_choice.clone();
    if let Some(more) = &options.instructions {
        agent.instructions = format!("{}\n\n{more}", agent.instructions).trim().into();
    }
    let settings = &mut agent.settings;
    settings.sampling = options.sampling.clone().or(settings.sampling.take());
    settings.temperature = options.temperature.or(settings.temperature);
    settings.max_output_tokens = options.max_output_tokens.or(settings.max_output_tokens);
    settings.reasoning_effort = options.reasoning_effort.or(settings.reasoning_effort);
    Ok(options.output_schema.iter().cloned().fold(agent, Agent::with_output_schema))
}

/// Checks the tool names in `options` against the entry agent's tools. This runs after its toolsets
/// have opened, since some tools are known only then.
pub(crate) fn check_names(options: &RunOptions, tools: &[Arc<dyn Tool>]) -> Result<(), String> {
    match &options.tool_choice {
        ToolChoice::Named(name) if count(tools, name) == 0 => {
            Err(format!("`tool_choice`: there is no tool named `{name}`"))
        }
        _ => check_clashes(options, tools),
    }
}

fn check_clashes(options: &RunOptions, tools: &[Arc<dyn Tool>]) -> Result<(), String> {
    match options.caller_tools.iter().find(|tool| count(tools, &tool.name) > 1) {
        Some(tool) => Err(format!("`tools`: the agent has a tool named `{}` already", tool.name)),
        None => Ok(()),
    }
}

fn count(tools: &[Arc<dyn Tool>], name: &str) -> usize {
    tools.iter().filter(|tool| tool.spec().name() == name).count()
}
