use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;
use serde_json::Value;

use crate::{
    agent::{
        before::BeforeStep,
        deltas::Deltas,
        input::Prompter,
        model::{Model, ModelError, ModelRequest, Reply},
        tool::Tool,
        toolset::{ToolSource, Toolset},
    },
    events::{ModelSettings, ReasoningEffort, ToolChoice},
    history::instructions,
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
    /// For an agent that is code: the function that runs instead of a model.
    pub(crate) code: Option<Arc<dyn Tool>>,
    pub(crate) context_window: Option<u64>,
    /// The declared variables, each with its default if it has one.
    pub(crate) variables: BTreeMap<String, Option<String>>,
    /// If the agent has a tool search: the tools that the model gets without searching.
    pub(crate) always_offered: Option<Vec<String>>,
    pub(crate) inherits_model: bool,
    pub(crate) description: Arc<str>,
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
            variables: BTreeMap::new(),
            always_offered: None,
            inherits_model: false,
            description: Arc::default(),
        }
    }

    /// An agent that is code: it calls `function` with its input, and answers with the result. On a
    /// resume the function runs again from its start; see [`ToolContext::call_agent`](crate::ToolContext::call_agent).
    pub fn from_code(name: impl Into<String>, function: Arc<dyn Tool>) -> Self {
        let parameters = function.spec().parameters();
        let input_schema = parameters.get("type").map(|_| LazySchema::new(parameters.clone()));
        Self { input_schema, code: Some(function), ..Self::new(name, Arc::new(NoModel)) }
    }

    /// Uses `prompter` to check the agent's input and turn it into the user message.
    pub fn with_prompter(self, prompter: Arc<dyn Prompter>) -> Self {
        Self { prompter: Some(prompter), ..self }
    }

    /// Adds a model that takes over a call of this agent when the models before it are still
    /// unavailable after their retries.
    pub fn with_fallback(mut self, model: Arc<dyn Model>) -> Self {
        self.fallbacks.push(model);
        self
    }

    /// Replaces its model and its fallbacks.
    #[doc(hidden)]
    pub fn with_models(self, model: Arc<dyn Model>, fallbacks: Vec<Arc<dyn Model>>) -> Self {
        Self { model, fallbacks, ..self }
    }

    /// Sets how long its model thinks, and leaves its other settings.
    #[doc(hidden)]
    pub fn with_effort(mut self, effort: ReasoningEffort) -> Self {
        self.settings.reasoning_effort = Some(effort);
        self
    }

    /// Whether it has an output schema.
    #[doc(hidden)]
    pub fn answers_in_json(&self) -> bool {
        self.output_schema.is_some()
    }

    /// Its own model, and then its fallbacks.
    pub(crate) fn models(&self) -> impl Iterator<Item = &Arc<dyn Model>> {
        [&self.model].into_iter().chain(&self.fallbacks)
    }

    /// Sets the system prompt.
    pub fn with_instructions(self, instructions: impl Into<Arc<str>>) -> Self {
        Self { instructions: instructions.into(), ..self }
    }

    /// Offers the model a tool. It replaces any other tool of the same name.
    pub fn with_tool(mut self, tool: Arc<dyn Tool>) -> Self {
        let name = tool.spec().name();
        self.tools.retain(
            |other| !matches!(other, ToolSource::Tool(other) if other.spec().name() == name),
        );
        self.tools.push(ToolSource::Tool(tool));
        self
    }

    /// Offers the model a toolset's tools. The toolset is opened at the start of each call of this
    /// agent.
    pub fn with_toolset(mut self, toolset: Arc<dyn Toolset>) -> Self {
        self.tools.push(ToolSource::Toolset(toolset));
        self
    }

    /// Makes the agent's input an object of this JSON Schema. The model reads it as JSON.
    pub fn with_input_schema(self, schema: Value) -> Self {
        Self { input_schema: Some(LazySchema::new(schema)), ..self }
    }

    /// Requires the answer to be JSON of this schema. A model whose answer is invalid is asked to
    /// correct it, at most twice.
    pub fn with_output_schema(self, schema: Value) -> Self {
        Self { output_schema: Some(LazySchema::new(schema)), ..self }
    }

    /// Adds a step that runs ahead of the first model turn.
    pub fn with_before(mut self, step: BeforeStep) -> Self {
        self.before.push(step);
        self
    }

    /// Sets the model's settings, such as its temperature.
    pub fn with_settings(self, settings: ModelSettings) -> Self {
        Self { settings, ..self }
    }

    /// Sets the context window in tokens, overriding the model's own.
    pub fn with_context_window(self, tokens: u64) -> Self {
        Self { context_window: Some(tokens), ..self }
    }

    /// Sets the description that other agents and programs see when this agent is offered as a
    /// tool.
    pub fn with_description(self, description: impl Into<Arc<str>>) -> Self {
        Self { description: description.into(), ..self }
    }

    /// Declares a variable, whose value replaces `{{name}}` in the instructions and in the arguments
    /// of the `before` steps. The value comes
    /// from the run's [`variables`](crate::events::RunSettings::variables), and is required if
    /// there is no default.
    pub fn with_variable(mut self, name: impl Into<String>, default: Option<String>) -> Self {
        self.variables.insert(name.into(), default);
        self
    }

    /// Offers the model only the tools named here, and `tool_search`, with which it finds the others.
    pub fn with_tool_search(self, always_offered: Vec<String>) -> Self {
        Self { always_offered: Some(always_offered), ..self }
    }

    /// Makes the agent use its caller's model. It uses its own only when it is the entry agent.
    pub fn inheriting_model(self) -> Self {
        Self { inherits_model: true, ..self }
    }

    /// The agent's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn system_prompt(&self) -> Arc<str> {
        let with_schema = |schema: &LazySchema| {
            instructions::with_schema(&self.instructions, schema.as_value()).into()
        };
        self.output_schema.as_ref().map_or_else(|| self.instructions.clone(), with_schema)
    }

    pub(crate) fn window_with(&self, model: &dyn Model) -> Option<u64> {
        self.context_window.or_else(|| model.context_window()).filter(|&tokens| tokens > 0)
    }
}

/// The placeholder model of an agent that is code.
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
