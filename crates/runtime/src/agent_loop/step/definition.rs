//! What every stage of a step knows about its call.

use std::sync::Arc;

use crate::{
    agent::tool::Tool, agent_loop::hooks::Verdict, call::output::ToolError, events::StepOrigin,
    history::record::StepRecord,
};

pub(crate) struct Step {
    /// The call, and its progress in earlier runs.
    pub(super) record: StepRecord,
    pub(super) tool: Result<Arc<dyn Tool>, ToolError>,
    pub(super) origin: StepOrigin,
    /// What the hooks have said about the call.
    pub(super) verdict: Verdict,
}
