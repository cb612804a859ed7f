use std::sync::Arc;

use crate::{BeforeStep, Model, Tool, events::ModelSettings};

/// A model, its instructions and its tools.
#[derive(Clone)]
#[must_use]
pub struct Agent {
    name: String,
    pub(crate) model: Arc<dyn Model>,
    pub(crate) instructions: Arc<str>,
    pub(crate) tools: Vec<Arc<dyn Tool>>,
    pub(crate) before: Vec<BeforeStep>,
    pub(crate) settings: ModelSettings,
    context_window: Option<u64>,
}

impl Agent {
    /// An agent with no instructions and no tools.
    pub fn new(name: impl Into<String>, model: Arc<dyn Model>) -> Self {
        Self {
            name: name.into(),
            model,
            instructions: "".into(),
            tools: Vec::new(),
            before: Vec::new(),
            settings: ModelSettings::default(),
            context_window: None,
        }
    }

    /// Sets the system prompt.
    pub fn with_instructions(self, instructions: impl Into<Arc<str>>) -> Self {
        Self { instructions: instructions.into(), ..self }
    }

    /// Offers the model a tool, in place of any other of that name.
    pub fn with_tool(mut self, tool: Arc<dyn Tool>) -> Self {
        self.tools.retain(|other| other.spec().name() != tool.spec().name());
        self.tools.push(tool);
        self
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

    pub(crate) fn context_window(&self) -> Option<u64> {
        self.context_window.or_else(|| self.model.context_window()).filter(|&tokens| tokens > 0)
    }
}
