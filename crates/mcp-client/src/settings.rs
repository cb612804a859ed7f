//! What is known of a server before it is reached.

use std::{
    collections::BTreeMap,
    path::PathBuf,
    sync::{Arc, atomic::AtomicBool},
    time::Duration,
};

use llm_do_runtime::environment::Environment;

use crate::oauth::McpLogin;

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub(crate) name: String,
    pub(crate) transport: McpTransport,
    pub(crate) timeouts: McpTimeouts,
    pub(crate) environment: Environment,
    pub(crate) prefers_old_sse: bool,
    pub(crate) offers_resources: bool,
    pub(crate) is_shared: bool,
    pub(crate) login: Option<McpLogin>,
    /// The server spoke an older revision last time, so the next start does not ask for the current
    /// one.
    pub(crate) is_old: Arc<AtomicBool>,
}

/// How a server is reached.
#[derive(Clone)]
pub enum McpTransport {
    /// A child process.
    Stdio {
        /// The program.
        command: String,
        /// Its arguments.
        args: Vec<String>,
        /// Its folder.
        cwd: PathBuf,
        /// Variables that it does not inherit.
        hidden_variables: Vec<String>,
        /// Variables that it gets, hidden or not.
        env: BTreeMap<String, String>,
    },
    /// Streamable HTTP.
    Http {
        /// Its address.
        url: String,
        /// Headers for every request.
        headers: BTreeMap<String, String>,
    },
}

/// Leaves out the values, which may hold keys.
impl std::fmt::Debug for McpTransport {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(if matches!(self, Self::Stdio { .. }) { "Stdio" } else { "Http" })
    }
}

/// How long a server may take.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct McpTimeouts {
    /// To start and list its tools.
    pub start: Duration,
    /// For a call, without reporting progress.
    pub idle: Duration,
    /// For a call, in total.
    pub call: Duration,
}

impl Default for McpTimeouts {
    fn default() -> Self {
        Self {
            start: Duration::from_secs(60),
            idle: Duration::from_secs(60),
            call: Duration::from_secs(3600),
        }
    }
}
