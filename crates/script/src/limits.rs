//! The bounds of a script. docs/limits.md states them.

use std::time::Duration;

/// The memory of a script's values.
pub(crate) const MEMORY_BYTES: usize = 512 << 20;
/// One message from the engine, such as a call with its arguments.
pub(crate) const MESSAGE_BYTES: usize = 32 << 20;
/// All that one script sends and is sent.
pub(crate) const TRAFFIC_BYTES: usize = 512 << 20;
/// What each value that a script sends counts for in that, since it takes about this much memory here.
pub(crate) const VALUE_BYTES: usize = 100;
pub(crate) const LOG_BYTES: usize = 8 << 20;
pub(crate) const LOG_LINES: usize = 100_000;
/// Calls of `agent` in one workflow. It ends a loop that would never stop spending.
pub(crate) const AGENTS: usize = 5000;

/// The bounds in which a model's script and a workflow differ.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    /// How long it may compute without waiting for anything.
    pub(crate) busy: Duration,
    /// Its calls and timers.
    pub(crate) calls: usize,
    /// The sum of its timers that fire.
    pub(crate) sleep: Duration,
}

impl Limits {
    pub(crate) const OF_A_MODEL: Self =
        Self { busy: Duration::from_secs(5), calls: 10_000, sleep: Duration::from_secs(600) };
    pub(crate) const OF_A_WORKFLOW: Self =
        Self { busy: Duration::from_secs(30), calls: 100_000, sleep: Duration::MAX };
}
