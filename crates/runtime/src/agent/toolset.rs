//! Tools that are known only once a run has begun.

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::try_join_all;
use serde_json::Value;

use crate::{
    agent::tool::Tool,
    call::output::ToolError,
    events::{RunError, RunSettings},
    run::{
        emitter::Emitter, panics::contain, session::RunResource, shortage::Shortage,
        state::Interrupt,
    },
};

/// A source of tools that has to be started or asked first, such as an MCP server.
#[async_trait]
pub trait Toolset: Send + Sync {
    /// The tools for one agent call. An error fails that call. An agent's toolsets open concurrently.
    async fn open(&self, context: &ToolsetContext) -> Result<Vec<Arc<dyn Tool>>, ToolError>;

    /// Like [`open`](Self::open), for a toolset that also has instructions for the model.
    #[doc(hidden)]
    async fn equip(&self, context: &ToolsetContext) -> Result<Equipment, ToolError> {
        Ok(Equipment { tools: self.open(context).await?, ..Equipment::default() })
    }
}

/// What a toolset gives one agent call.
#[derive(Default)]
pub struct Equipment {
    /// The tools.
    pub tools: Vec<Arc<dyn Tool>>,
    /// Text for the end of the system prompt.
    pub instructions: String,
    /// The instruction files that the text is from.
    pub files: Vec<String>,
}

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

/// Where an agent gets some of its tools.
#[derive(Clone)]
pub(crate) enum ToolSource {
    Tool(Arc<dyn Tool>),
    Toolset(Arc<dyn Toolset>),
}

impl ToolSource {
    async fn open(&self, context: &ToolsetContext) -> Result<Equipment, String> {
        match self {
            Self::Tool(tool) => Ok(Equipment { tools: vec![tool.clone()], ..Equipment::default() }),
            Self::Toolset(toolset) => {
                let mut shortage = Shortage::default();
                loop {
                    let error = match contain(toolset.equip(context)).await? {
                        Ok(equipment) => return Ok(equipment),
                        Err(error) => error,
                    };
                    if !error.is_out_of_resources()
                        || shortage.wait(&context.emitter, &error).await.is_err()
                    {
                        return Err(error.message);
                    }
                }
            }
        }
    }
}

/// Opens all the sources, and returns what each provides.
pub(crate) async fn open_all(
    emitter: &Emitter,
    sources: Vec<&ToolSource>,
) -> Result<Vec<Equipment>, Interrupt> {
    let context = ToolsetContext { emitter: emitter.clone() };
    let opening: Vec<_> = sources.into_iter().map(|source| source.open(&context)).collect();
    let opened = emitter.unless_stopped(try_join_all(opening)).await?;
    opened
        .map_err(|message| Interrupt::Failed(RunError::Toolset(emitter.secrets().masked(message))))
}
