//! A [`RunLog`](llm_do_host::RunLog) in an object store.
//!
//! An object store has no locks, so there is no sure way to see that a writer has died. A process
//! that wants to resume a run therefore first *seals* it, by writing the run's next chunk itself. A
//! writer that is still alive then fails at its next write, and the runtime executes no call whose
//! start has not been stored.

pub(crate) mod cursor;
mod inbox;
mod notes;
mod object_log;
mod reader;
mod received;
pub(crate) mod records;
mod removal;
mod run_log;
mod writer;

pub use self::object_log::ObjectLog;
pub(crate) use self::object_log::State;
