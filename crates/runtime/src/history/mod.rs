//! What an agent call has done so far. The agent loop and a resume share these types, so the history
//! that a model is sent and the one that is rebuilt from events are the same.

pub(crate) mod call_ids;
pub(crate) mod checkpoint;
pub(crate) mod child;
pub(crate) mod cut;
pub(crate) mod denials;
pub(crate) mod hooks;
pub(crate) mod instructions;
pub(crate) mod kept;
pub(crate) mod record;
pub(crate) mod requests;
mod shape;
pub(crate) mod size;
pub(crate) mod transcript;
pub(crate) mod unclaimed;
