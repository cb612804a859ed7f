//! What the steps of one agent call share.

use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::history::{cut::Readers, kept::KeptResults};

#[derive(Default)]
pub(crate) struct AgentState {
    pub(crate) kept: KeptResults,
    pub(crate) readers: Readers,
    /// The call has failed for a reason that would affect any request, such as a wrong key.
    pub(crate) is_model_unusable: bool,
}

#[derive(Default)]
pub(crate) struct SharedAgentState(Mutex<AgentState>);

impl SharedAgentState {
    pub(crate) fn lock(&self) -> MutexGuard<'_, AgentState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
