//! Runs an agent. `turns` is the loop: it asks the model through `window` and `requester`, and runs
//! each tool call as a `step`, which must pass the `gate`. `nested` is how a step calls another agent.

mod answer;
mod entry_function;
mod gate;
pub(crate) mod message;
pub(crate) mod nested;
mod repeats;
mod requester;
mod retry;
mod step;
pub(crate) mod task;
pub(crate) mod turns;
mod window;
