use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;

use crate::{
    agent::{
        before::BeforeStep,
        deltas::Deltas,
        input::Prompter,
        model::{Model, ModelError, ModelRequest, Reply},
        output,
        tool::Tool,
        toolset::{ToolSource, Toolset},
    },
    events::{ModelSettings, ToolChoice},
    schema::LazySchema,
};

/// A model, its instructions and its tools.
#[derive(Clone)]
#[must_use]
pub struct Agent {
    name: String,
    pub(crate) model: Arc<dyn Model>,
    pub(crate) fallbacks: Vec<Arc<dyn Model>>,
    pub(crate) instructions: Arc<str>,
    pub(crate) tool_choice: ToolChoice,
    pub(crate) output_schema: Option<LazySchema>,
    pub(crate) tools: Vec<ToolSource>,
    pub(crate) input_schema: Option<LazySchema>,
    pub(crate) before: Vec<BeforeStep>,
    pub(crate) settings: ModelSettings,
    pub(crate) prompter: Option<Arc<dyn Prompter>>,
    /// What it is in place of a model and tools.
    pub(crate) code: Option<Arc<dyn Tool>>,
    pub(crate) context_window: Option<u64>,
}

impl Agent {
    /// An agent with no instructions and no tools.
    pub fn new(name: impl Into<String>, model: Arc<dyn Model>) -> Self {
        Self {
            name: name.into(),
            model,
            fallbacks: Vec::new(),
            instructions: "".into(),
            tool_choice: ToolChoice::Auto,
            tools: Vec::new(),
            input_schema: None,
            output_schema: None,
            before: Vec::new(),
            settings: ModelSettings::default(),
            prompter: None,
            code: None,
            context_window: None,
        }
    }

    /// An agent that is code: it calls `function` with its input, and answers with the result. On a
    /// resume the function runs again from its start; see [`ToolContext::call_agent`](crate::ToolContext::call_agent).
    pub fn from_code(name: impl Into<String>, function: Arc<dyn Tool>) -> Self {
        let parameters = function.spec().parameters();
        let input_schema = parameters.get("type").map(|_| LazySchema::new(parameters.clone()));
        Self { input_schema, code: Some(function), ..Self::new(name, Arc::new(NoModel)) }
    }

    /// Has `prompter` check the agent's input, and make the message of it.
    pub fn with_prompter(self, prompter: Arc<dyn Prompter>) -> Self {
        Self { prompter: Some(prompter), ..self }
    }

    /// Adds a model that takes over a call of this agent when the models before it are still
    /// unavailable after their retries.
    pub fn with_fallback(mut self, model: Arc<dyn Model>) -> Self {
        self.fallbacks.push(model);
        self
    }

    /// Sets the system prompt.
    pub fn with_instructions(self, instructions: impl Into<Arc<str>>) -> Self {
        Self { instructions: instructions.into(), ..self }
    }

    /// Offers the model a tool, in place of any other of that name.
    pub fn with_tool(mut self, tool: Arc<dyn Tool>) -> Self {
        let name = tool.spec().name();
        self.tools.retain(
            |other| !matches!(other, ToolSource::Tool(other) if other.spec().name() == name),
        );
        self.tools.push(ToolSource::Tool(tool));
        self
    }

    /// Offers the model a toolset's tools, which is opened at the start of each call of this agent.
    pub fn with_toolset(mut self, toolset: Arc<dyn Toolset>) -> Self {
        self.tools.push(ToolSource::Toolset(toolset));
        self
    }

    /// Has the agent take an object of this JSON Schema, which its model reads as JSON.
    pub fn with_input_schema(self, schema: Value) -> Self {
        Self { input_schema: Some(LazySchema::new(schema)), ..self }
    }

    /// Has the agent answer with JSON of this schema. A model that does not is told so, twice at most.
    pub fn with_output_schema(self, schema: Value) -> Self {
        Self { output_schema: Some(LazySchema::new(schema)), ..self }
    }

    /// Adds a step that runs ahead of the first model turn.
    pub fn with_before(mut self, step: BeforeStep) -> Self {
        self.before.push(step);
        self
    }

    /// Sets how the model is asked to write.
    pub fn with_settings(self, settings: ModelSettings) -> Self {
        Self { settings, ..self }
    }

    /// Says how many tokens fit, whatever the model says.
    pub fn with_context_window(self, tokens: u64) -> Self {
        Self { context_window: Some(tokens), ..self }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn system_prompt(&self) -> Arc<str> {
        let with_schema = |schema| output::instructions(&self.instructions, schema).into();
        self.output_schema.as_ref().map_or_else(|| self.instructions.clone(), with_schema)
    }

    pub(crate) fn window_with(&self, model: &dyn Model) -> Option<u64> {
        self.context_window.or_else(|| model.context_window()).filter(|&tokens| tokens > 0)
    }
}

/// What an agent that is code has in place of a model.
struct NoModel;

#[async_trait]
impl Model for NoModel {
    fn id(&self) -> &str {
        "code"
    }

    async fn reply(&self, _: &ModelRequest<'_>, _: &Deltas) -> Result<Reply, ModelError> {
        Err(ModelError::fatal("this agent is code, and has no model"))
    }
}
