use std::sync::Arc;

use serde_json::Value;

use crate::{agent::tool::AgentDirectory, events::UserMessage, history::record::CallRecord};

/// What an agent is called on.
pub(crate) struct Task {
    /// The agents that its tools may call.
    pub(crate) agents: Arc<dyn AgentDirectory>,
    pub(crate) input: Value,
    /// The input as a message; `None` if the record has it already.
    pub(crate) message: Option<UserMessage>,
    /// How far the call had come in the runs before.
    pub(crate) record: CallRecord,
    pub(crate) only_compacts: bool,
}
