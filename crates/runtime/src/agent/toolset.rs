//! Tools that are known only once a run has begun.

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::try_join_all;
use serde_json::Value;

use crate::{
    agent::tool::Tool,
    call::output::ToolError,
    events::RunError,
    run::{emitter::Emitter, session::RunResource, state::Interrupt},
    support::contain,
};

/// A source of tools that has to be started or asked first, such as an MCP server.
#[async_trait]
pub trait Toolset: Send + Sync {
    /// The tools for one agent call. An error fails that call. An agent's toolsets open concurrently.
    async fn open(&self, context: &ToolsetContext) -> Result<Vec<Arc<dyn Tool>>, ToolError>;
}

/// An opening toolset's link to its run.
pub struct ToolsetContext {
    pub(crate) emitter: Emitter,
}

impl ToolsetContext {
    /// This run's `R` of this name, which is made when it is first asked for.
    pub fn resource<R: RunResource + Default>(&self, name: &str) -> Arc<R> {
        self.emitter.run.session.resource(name)
    }

    /// What tools [noted](crate::ToolContext::note) under `key` in the runs that this one carries on.
    pub fn notes<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a Value> {
        self.emitter.run.notes.iter().filter(move |note| note.0 == key).map(|note| &note.1)
    }

    /// Tells the user of something that is wrong but does not fail the agent call.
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
    async fn open(&self, context: &ToolsetContext) -> Result<Vec<Arc<dyn Tool>>, String> {
        match self {
            Self::Tool(tool) => Ok(vec![tool.clone()]),
            Self::Toolset(toolset) => {
                contain(toolset.open(context)).await?.map_err(|error| error.0)
            }
        }
    }
}

/// The tools of each source.
pub(crate) async fn open_all(
    emitter: &Emitter,
    sources: Vec<&ToolSource>,
) -> Result<Vec<Vec<Arc<dyn Tool>>>, Interrupt> {
    let context = ToolsetContext { emitter: emitter.clone() };
    let opening: Vec<_> = sources.into_iter().map(|source| source.open(&context)).collect();
    let opened = emitter.unless_stopped(try_join_all(opening)).await?;
    opened
        .map_err(|message| Interrupt::Failed(RunError::Toolset(emitter.secrets().masked(message))))
}
