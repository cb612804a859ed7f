use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::{events::ToolKind, schema::LazySchema};

/// A tool's name, description, parameters and properties.
#[derive(Clone, Debug)]
pub struct ToolSpec {
    name: String,
    description: String,
    pub(crate) parameters: LazySchema,
    pub(crate) kind: ToolKind,
    pub(crate) read_only: bool,
    /// Only its author says that it is read-only.
    pub(crate) is_unverified: bool,
    pub(crate) is_watched: bool,
    is_repeatable: bool,
    pub(crate) ordered: bool,
    pub(crate) checks_own_arguments: bool,
    pub(crate) needs_approval: bool,
    /// A model gets the start and the end of a longer result, and can ask for the rest.
    pub(crate) most_shown: Option<usize>,
    pub(crate) runs_scripts: bool,
    pub(crate) result_schema: Option<Value>,
    folder: Option<PathBuf>,
    alias: Option<String>,
}

impl ToolSpec {
    /// A function that takes an object of the JSON Schema `parameters`. By default it is assumed to
    /// have side effects, runs concurrently with the other calls of its turn, and needs no
    /// approval.
    pub fn new(name: impl Into<String>, description: impl Into<String>, parameters: Value) -> Self {
        Self {
            name: name.into(),
            description: description.into(),
            parameters: LazySchema::new(parameters),
            kind: ToolKind::Function,
            read_only: false,
            is_unverified: false,
            is_watched: false,
            is_repeatable: false,
            ordered: false,
            checks_own_arguments: false,
            needs_approval: false,
            most_shown: None,
            runs_scripts: false,
            result_schema: None,
            folder: None,
            alias: None,
        }
    }

    /// Sets what executes the tool.
    #[must_use]
    pub fn with_kind(self, kind: ToolKind) -> Self {
        Self { kind, ..self }
    }

    /// Marks the tool as having no side effects, so that a call is safe to repeat. Agents that it
    /// calls may have side effects, since their steps are recorded separately.
    #[must_use]
    pub fn read_only(self) -> Self {
        Self { read_only: true, ..self }
    }

    /// [`read_only`](Self::read_only), for a tool whose code llm-do cannot vouch for. Its calls may
    /// be repeated, but the guards against writes still apply to them.
    #[doc(hidden)]
    #[must_use]
    pub fn declared_read_only(self) -> Self {
        Self { is_unverified: true, ..self.read_only() }
    }

    /// Promises that the tool's code reports its own effects, with `ToolContext::note_own_effect`.
    #[doc(hidden)]
    #[must_use]
    pub fn watched(self) -> Self {
        Self { is_watched: true, ..self }
    }

    /// Says that it does no harm if the tool's code runs again from its start, though it has effects.
    #[doc(hidden)]
    #[must_use]
    pub fn repeatable(self) -> Self {
        Self { is_repeatable: true, ..self }
    }

    /// For code in another process: what its author has declared. Unless that makes it safe to run
    /// again, it is [watched](Self::watched).
    #[doc(hidden)]
    #[must_use]
    pub fn declared(self, is_read_only: bool, is_repeatable: bool) -> Self {
        if is_read_only {
            self.declared_read_only()
        } else if is_repeatable {
            self.repeatable()
        } else {
            self.watched()
        }
    }

    /// Whether the tool's code is declared safe to run again from its start.
    #[doc(hidden)]
    pub fn is_repeatable(&self) -> bool {
        self.is_repeatable || self.read_only
    }

    /// Makes a call keep its place in the model's order: it starts when the earlier calls of its
    /// turn have ended, and the later ones wait for it.
    #[must_use]
    pub fn ordered(self) -> Self {
        Self { ordered: true, ..self }
    }

    /// Turns off the validation of arguments, for a tool that converts values which its schema
    /// would reject.
    #[must_use]
    pub fn checks_own_arguments(self) -> Self {
        Self { checks_own_arguments: true, ..self }
    }

    /// Makes a call need approval.
    #[must_use]
    pub fn needs_approval(self) -> Self {
        Self { needs_approval: true, ..self }
    }

    /// Sets the JSON Schema of what code gets from a call, from which a script's types are made.
    #[doc(hidden)]
    #[must_use]
    pub fn returning(self, schema: Value) -> Self {
        Self { result_schema: Some(schema), ..self }
    }

    /// Shows a model only the start and the end of a result of over `bytes`. The whole is kept.
    #[doc(hidden)]
    #[must_use]
    pub fn showing_at_most(self, bytes: usize) -> Self {
        Self { most_shown: Some(bytes), ..self }
    }

    /// Marks the tool as the one that runs a model's scripts.
    #[doc(hidden)]
    #[must_use]
    pub fn runs_scripts(self) -> Self {
        Self { runs_scripts: true, ..self }
    }

    /// Sets the folder that the argument `path` is relative to.
    #[doc(hidden)]
    #[must_use]
    pub fn in_folder(self, folder: &Path) -> Self {
        Self { folder: Some(folder.into()), ..self }
    }

    /// For a file tool, the folder that its argument `path` is relative to.
    #[doc(hidden)]
    pub fn folder(&self) -> Option<&Path> {
        self.folder.as_deref()
    }

    /// Sets Claude Code's name for the tool.
    #[doc(hidden)]
    #[must_use]
    pub fn with_alias(self, alias: String) -> Self {
        Self { alias: Some(alias), ..self }
    }

    /// Claude Code's name for the tool, if it cannot be derived from the tool's own name.
    #[doc(hidden)]
    pub fn alias(&self) -> Option<&str> {
        self.alias.as_deref()
    }

    /// The name that a model calls it by.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The description that the model reads.
    pub fn description(&self) -> &str {
        &self.description
    }

    /// The JSON Schema of its arguments.
    pub fn parameters(&self) -> &Value {
        self.parameters.as_value()
    }
}
