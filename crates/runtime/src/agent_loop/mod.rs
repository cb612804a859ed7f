//! Runs an agent. `turns` is the loop: it asks the model through `window` and `requester`, and runs
//! each tool call as a `step`, which must pass the `hooks` and the `gate`. `nested` is how a step calls
//! another agent, and `code` is how its code makes calls that are steps of their own.

mod answer;
pub(crate) mod code;
pub(crate) mod directory;
mod entry_function;
mod equip;
pub(crate) mod form;
mod gate;
pub(crate) mod hooks;
pub(crate) mod message;
pub(crate) mod nested;
mod own_effects;
mod permission;
mod question;
mod repeats;
mod request_record;
mod requester;
mod retry;
mod step;
pub(crate) mod task;
pub(crate) mod turns;
mod unchecked;
mod window;
