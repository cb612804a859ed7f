//! Tools that are known only once a run has begun.

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::try_join_all;

use crate::{
    agent::{tool::Tool, toolset_context::ToolsetContext},
    call::output::ToolError,
    events::RunError,
    run::{emitter::Emitter, panics::contain, shortage::Shortage, state::Interrupt},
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
