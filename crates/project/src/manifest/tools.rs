//! The parts of `project.json` that define and tune tools.

use std::{
    num::{NonZeroU32, NonZeroU64},
    time::Duration,
};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

/// A number of seconds above 0.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "f64")]
pub(crate) struct Seconds(pub(crate) Duration);

impl TryFrom<f64> for Seconds {
    type Error = &'static str;

    fn try_from(seconds: f64) -> Result<Self, Self::Error> {
        /// Longer than any real wait, and short enough to add to a clock.
        const LONGEST: f64 = 1e8;
        (seconds > 0.0)
            .then(|| Self(Duration::from_secs_f64(seconds.min(LONGEST))))
            .ok_or("it must be a number of seconds above 0")
    }
}

impl Seconds {
    pub(crate) fn or(given: Option<Self>, default: Duration) -> Duration {
        given.map_or(default, |seconds| seconds.0)
    }
}

/// A program as a tool. It gets the arguments as JSON on stdin, and its stdout is the result.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct CommandConfig {
    /// What the model is told that it does.
    #[serde(default)]
    pub(crate) description: String,
    /// The JSON Schema of its arguments. Default: none.
    pub(crate) parameters: Option<Map<String, Value>>,
    /// The program and its arguments. One that names a file of the project is made absolute.
    pub(crate) run: Vec<String>,
    /// Whether it runs without approval.
    #[serde(default)]
    pub(crate) pre_approved: bool,
    /// Whether it has no side effect, so that a call may be repeated. This approves nothing.
    #[serde(default)]
    pub(crate) read_only: bool,
    /// Seconds after which it is ended. Default: 300.
    pub(crate) timeout_s: Option<Seconds>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ShellConfig {
    /// Variables that shell commands get although they hold keys or other credentials.
    pub(crate) pass_env: Vec<String>,
    /// Files and folders outside the working folder that sandboxed commands may read too.
    pub(crate) read_paths: Vec<String>,
    /// The most processes that a sandboxed command may have at once. Default: 2,048.
    pub(crate) max_processes: Option<NonZeroU32>,
    /// The most memory of a sandboxed command, in MiB. Default: three quarters of the machine's.
    pub(crate) max_memory_mib: Option<NonZeroU64>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct WebConfig {
    /// Hosts, or `host:port`s, that `web_fetch` may reach even if they are not public.
    pub(crate) allow_hosts: Vec<String>,
    /// Seconds that a search or a fetch may take. Default: 30.
    pub(crate) timeout_s: Option<Seconds>,
}
