//! The calls that a step's code makes. Each is a step of its own, nested in the code's.
//!
//! Code cannot be resumed in the middle, so it runs again from its top, and each call that had ended
//! gives its recorded result. `call` is one such call. `context` has the methods with which Rust and
//! Python make calls whenever they like. `queue` is for a script, which takes one result at a time.

pub(crate) mod call;
mod context;
mod once;
pub(crate) mod queue;
