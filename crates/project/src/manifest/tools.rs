//! The parts of `project.json` that define and tune tools.

use std::{collections::BTreeMap, time::Duration};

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
    /// Seconds after which it is ended. Default: 300.
    pub(crate) timeout_s: Option<Seconds>,
}

/// An MCP server: a `command` to start, or a `url`. `${VAR}` expands in its texts.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct McpConfig {
    /// `stdio` or `http`. It follows from the other keys.
    #[serde(rename = "type", alias = "transport")]
    pub(crate) kind: Option<String>,
    pub(crate) command: Option<String>,
    pub(crate) args: Vec<String>,
    /// More variables. A provider's key reaches the server only from here.
    pub(crate) env: BTreeMap<String, Value>,
    /// Its folder. Default: that of this file.
    pub(crate) cwd: Option<String>,
    /// The address of a streamable HTTP server.
    #[serde(alias = "serverUrl", alias = "httpUrl")]
    pub(crate) url: Option<String>,
    pub(crate) headers: BTreeMap<String, String>,
    /// True gives its toolset no tools.
    pub(crate) disabled: bool,
    /// Seconds to start and list its tools. Default: 60.
    pub(crate) start_timeout_s: Option<Seconds>,
    /// Seconds that a call may go without a result or progress. Default: 60.
    pub(crate) idle_timeout_s: Option<Seconds>,
    /// Seconds that a call may take in all. Default: 3600.
    pub(crate) call_timeout_s: Option<Seconds>,
    /// Other clients' own keys, which a pasted block brings along.
    #[serde(flatten)]
    pub(crate) other: Map<String, Value>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ShellConfig {
    /// Variables that hold keys, and that commands of the `shell` toolset get all the same.
    pub(crate) pass_env: Vec<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct WebConfig {
    /// Hosts, or `host:port`s, that `web_fetch` may reach even if they are not public.
    pub(crate) allow_hosts: Vec<String>,
    /// Seconds that a search or a fetch may take. Default: 30.
    pub(crate) timeout_s: Option<Seconds>,
}
