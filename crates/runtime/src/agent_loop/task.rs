use std::sync::Arc;

use serde_json::Value;

use crate::{agent::tool::AgentDirectory, events::UserMessage, history::record::CallRecord};

/// The input and context of one agent call.
pub(crate) struct Task {
    /// The agents that its tools may call.
    pub(crate) agents: Arc<dyn AgentDirectory>,
    pub(crate) input: Value,
    /// The input as a message, or `None` if `record` already has it.
    pub(crate) message: Option<UserMessage>,
    /// The call's progress in earlier runs.
    pub(crate) record: Box<CallRecord>,
    pub(crate) only_compacts: bool,
}
