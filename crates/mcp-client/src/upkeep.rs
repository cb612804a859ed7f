//! What a connection keeps from one attempt to reach its server to the next.

use std::sync::{Arc, Mutex};

use llm_do_runtime::ToolError;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{lock::lock, oauth::Tokens, settings::Settings, stdio::Diagnostics};

#[derive(Default)]
pub(crate) struct Upkeep {
    /// The server's name, and the diagnostics of its newest process.
    diagnostics: Mutex<(String, Arc<Diagnostics>)>,
    warnings: Mutex<Vec<String>>,
    pub(crate) tokens: Arc<Tokens>,
    pub(crate) processes: TaskTracker,
    pub(crate) shutdown: CancellationToken,
}

impl Upkeep {
    /// Starts fresh diagnostics for a new attempt to reach the server.
    pub(crate) fn new_diagnostics(&self, server: &Settings) -> Arc<Diagnostics> {
        let diagnostics = Arc::<Diagnostics>::default();
        *lock(&self.diagnostics) = (server.name.clone(), diagnostics.clone());
        diagnostics
    }

    pub(crate) fn warn(&self, warning: String) {
        lock(&self.warnings).push(warning);
    }

    /// Removes and returns the warnings that have not been reported.
    pub(crate) fn take_warnings(&self) -> Vec<String> {
        let (name, diagnostics) = &*lock(&self.diagnostics);
        std::mem::take(&mut *lock(&self.warnings))
            .into_iter()
            .chain(diagnostics.take_warning(name))
            .collect()
    }

    /// The error for the newest attempt, with the end of the server's stderr.
    pub(crate) fn did_not_start(&self, server: &Settings, cause: &ToolError) -> ToolError {
        let failure =
            lock(&self.diagnostics).1.failure(&server.name, "did not start", &cause.to_string());
        llm_do_sandbox::shortage::reworded(cause, failure)
    }
}
