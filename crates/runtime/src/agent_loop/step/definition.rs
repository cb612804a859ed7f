//! What every stage of a step knows about its call.

use std::sync::Arc;

use crate::{
    agent::{code_state::Withdrawal, tool::Tool},
    agent_loop::hooks::Verdict,
    call::output::ToolError,
    events::{StepHeading, StepOrigin},
    history::record::StepRecord,
};

pub(crate) struct Step {
    /// The call, and its progress in earlier runs.
    pub(super) record: StepRecord,
    pub(super) tool: Result<Arc<dyn Tool>, ToolError>,
    pub(super) origin: StepOrigin,
    /// A model has chosen the arguments, or a script has. Neither is trusted.
    pub(super) is_from_model: bool,
    pub(super) heading: Option<Box<StepHeading>>,
    /// Lets its script take the call back until it executes.
    pub(super) withdrawal: Option<Withdrawal>,
    /// What the hooks have said about the call.
    pub(super) verdict: Verdict,
}
