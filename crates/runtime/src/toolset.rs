//! Tools that are known only once a run has begun, and the things that they keep for that run.

use std::{
    any::{Any, TypeId},
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
};

use async_trait::async_trait;
use futures_util::future::{join_all, try_join_all};

use crate::{
    Tool, ToolError,
    emitter::Emitter,
    events::RunError,
    run::{Interrupt, contain},
};

/// A source of tools that has to be started or asked first, such as an MCP server.
#[async_trait]
pub trait Toolset: Send + Sync {
    /// The tools for one agent call. An error fails that call. An agent's toolsets open concurrently.
    async fn open(&self, context: &ToolsetContext) -> Result<Vec<Arc<dyn Tool>>, ToolError>;
}

/// Something that the agents of one run share, such as a connection.
#[async_trait]
pub trait RunResource: Any + Send + Sync {
    /// Called once, however the run ends. The run's last event waits for it, so it must be quick.
    async fn close(&self) {}
}

/// An opening toolset's link to its run.
pub struct ToolsetContext {
    emitter: Emitter,
}

impl ToolsetContext {
    /// This run's `R` of this name, which is made when it is first asked for.
    pub fn resource<R: RunResource + Default>(&self, name: &str) -> Arc<R> {
        let mut resources =
            self.emitter.run.resources.0.lock().unwrap_or_else(PoisonError::into_inner);
        let resource = resources
            .entry((TypeId::of::<R>(), name.to_owned()))
            .or_insert_with(|| Arc::new(R::default()));
        (resource.clone() as Arc<dyn Any + Send + Sync>).downcast().expect("the key holds the type")
    }

    /// Tells the user of something that is wrong but does not fail the agent call.
    pub async fn warn(&self, message: impl Into<String>) {
        self.emitter.warn(message.into()).await;
    }
}

type ResourceKey = (TypeId, String);

#[derive(Default)]
pub(crate) struct Resources(Mutex<HashMap<ResourceKey, Arc<dyn RunResource>>>);

impl Resources {
    pub(crate) async fn close_all(&self) {
        let resources = std::mem::take(&mut *self.0.lock().unwrap_or_else(PoisonError::into_inner));
        join_all(resources.values().map(|resource| contain(resource.close()))).await;
    }
}

/// Where an agent gets some of its tools.
#[derive(Clone)]
pub(crate) enum Source {
    Tool(Arc<dyn Tool>),
    Toolset(Arc<dyn Toolset>),
}

impl Source {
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
    sources: Vec<&Source>,
) -> Result<Vec<Vec<Arc<dyn Tool>>>, Interrupt> {
    let context = ToolsetContext { emitter: emitter.clone() };
    let opening: Vec<_> = sources.into_iter().map(|source| source.open(&context)).collect();
    let opened = emitter.unless_stopped(try_join_all(opening)).await?;
    opened
        .map_err(|message| Interrupt::Failed(RunError::Toolset(emitter.secrets().masked(message))))
}
