//! The part of an emitter that code outside the agent loop needs.

use crate::{
    events::{AgentEvent, EventKind},
    run::{queue::Tail, secrets::Secrets},
};

/// Adds an agent's events to its run without waiting. Steering and background commands are parts
/// of a run, so they hold this and know nothing else of it.
pub(crate) trait Outlet: Send + Sync {
    fn tail(&self) -> Tail<'_>;

    fn secrets(&self) -> &Secrets;

    fn scoped(&self, event: AgentEvent) -> EventKind;
}
