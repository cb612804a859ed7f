//! What a toolset or a tool may ask of its run before any call.

use std::sync::Arc;

use serde_json::Value;

use crate::{
    events::{RunId, RunSettings},
    run::{emitter::Emitter, session::RunResource},
};

/// An opening toolset's link to its run.
#[derive(Clone)]
pub struct ToolsetContext {
    pub(crate) emitter: Emitter,
}

impl ToolsetContext {
    /// The run's resource of type `R` with this name. It is created on first use.
    pub fn resource<R: RunResource + Default>(&self, name: &str) -> Arc<R> {
        self.emitter.run.session.resource(name)
    }

    /// The values that tools [stored](crate::ToolContext::note) under `key` in the runs that this
    /// one resumes or continues.
    pub fn notes<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a Value> {
        self.emitter.run.notes.iter().filter(move |note| note.0 == key).map(|note| &note.1)
    }

    /// Whether the run has the hooks that the skill in `file` declares.
    #[doc(hidden)]
    pub fn has_guards_of_skill(&self, file: &std::path::Path) -> bool {
        self.emitter.run.config.hooks.iter().any(|hook| hook.guards_skill(file))
    }

    /// The run.
    #[doc(hidden)]
    pub fn run_id(&self) -> &RunId {
        &self.emitter.run.id
    }

    /// The run's approval mode, rules and limits.
    #[doc(hidden)]
    pub fn settings(&self) -> &RunSettings {
        &self.emitter.run.config.settings
    }

    /// Masks `secret` from now on, as a provider's key is masked.
    #[doc(hidden)]
    pub fn keep_secret(&self, secret: &str) {
        self.emitter.secrets().add(secret);
    }

    /// Emits a warning for the user. The agent call does not fail.
    pub async fn warn(&self, message: impl Into<String>) {
        self.emitter.warn(message.into()).await;
    }
}
