//! What all the agents of one run share: its queue of events, its limits and its cancellation.
//! Nothing here knows what an agent is.

pub(crate) mod agent_state;
pub(crate) mod attachments;
pub(crate) mod background;
pub(crate) mod budget;
pub(crate) mod callback;
pub(crate) mod cancel;
pub(crate) mod dispatcher;
pub(crate) mod emitter;
pub(crate) mod estimate;
mod outlet;
pub(crate) mod panics;
pub(crate) mod queue;
pub(crate) mod secrets;
pub(crate) mod session;
pub(crate) mod shortage;
pub(crate) mod stamps;
pub(crate) mod state;
pub(crate) mod steering;
pub(crate) mod step_error;
