use serde_json::Value;

use crate::{events::ToolKind, schema::LazySchema};

/// What a tool is called, takes and does.
#[derive(Clone, Debug)]
pub struct ToolSpec {
    name: String,
    description: String,
    pub(crate) parameters: LazySchema,
    pub(crate) kind: ToolKind,
    pub(crate) read_only: bool,
    pub(crate) ordered: bool,
    pub(crate) checks_own_arguments: bool,
    pub(crate) needs_approval: bool,
}

impl ToolSpec {
    /// A function that takes an object of the JSON Schema `parameters`. It is taken to have side
    /// effects, runs beside the other calls of its turn, and needs no approval.
    pub fn new(name: impl Into<String>, description: impl Into<String>, parameters: Value) -> Self {
        Self {
            name: name.into(),
            description: description.into(),
            parameters: LazySchema::new(parameters),
            kind: ToolKind::Function,
            read_only: false,
            ordered: false,
            checks_own_arguments: false,
            needs_approval: false,
        }
    }

    /// Says what executes the tool.
    #[must_use]
    pub fn with_kind(self, kind: ToolKind) -> Self {
        Self { kind, ..self }
    }

    /// Says that it changes nothing itself, so that a call is safe to repeat. The agents that it
    /// calls may change things: their steps are on record.
    #[must_use]
    pub fn read_only(self) -> Self {
        Self { read_only: true, ..self }
    }

    /// Makes a call keep its place in the model's order: it starts when the earlier calls of its
    /// turn have ended, and the later ones wait for it.
    #[must_use]
    pub fn ordered(self) -> Self {
        Self { ordered: true, ..self }
    }

    /// Leaves the arguments to the tool, for one that converts what its schema would refuse.
    #[must_use]
    pub fn checks_own_arguments(self) -> Self {
        Self { checks_own_arguments: true, ..self }
    }

    /// Makes a call need approval.
    #[must_use]
    pub fn needs_approval(self) -> Self {
        Self { needs_approval: true, ..self }
    }

    /// The name that a model calls it by.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What the model is told that it does.
    pub fn description(&self) -> &str {
        &self.description
    }

    /// The JSON Schema of its arguments.
    pub fn parameters(&self) -> &Value {
        self.parameters.as_value()
    }
}
