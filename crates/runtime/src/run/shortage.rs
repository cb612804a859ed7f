//! Waits out this process's own lack of file descriptors, processes or memory.

use std::time::Duration;

use tokio::time::Instant;

use crate::{
    call::output::ToolError,
    events::RunError,
    run::{emitter::Emitter, state::Interrupt},
};

const FIRST_DELAY: Duration = Duration::from_millis(50);
const LONGEST_DELAY: Duration = Duration::from_secs(1);
const LONGEST_TOTAL_WAIT: Duration = Duration::from_secs(30);

/// The waits of one piece of work that could not begin.
#[derive(Default)]
pub(crate) struct Shortage {
    /// When the work first failed.
    since: Option<Instant>,
}

impl Shortage {
    /// Waits until the work may be tried again. If the shortage has lasted too long, this ends the
    /// run instead.
    pub(crate) async fn wait(
        &mut self,
        emitter: &Emitter,
        cause: &ToolError,
    ) -> Result<(), Interrupt> {
        let waited = self.since.get_or_insert_with(Instant::now).elapsed();
        if waited >= LONGEST_TOTAL_WAIT {
            let message = format!(
                "llm-do has lacked open files, processes or memory for {} s: {cause}; run less at once (-j), or raise the limit (ulimit -n, ulimit -u), and resume",
                LONGEST_TOTAL_WAIT.as_secs()
            );
            return Err(emitter.run.halt(RunError::Toolset(emitter.secrets().masked(message))));
        }
        // The random part keeps the calls that failed together from trying again together.
        let delay = waited.clamp(FIRST_DELAY, LONGEST_DELAY).mul_f64(1.0 - fastrand::f64() / 2.0);
        emitter.unless_stopped(tokio::time::sleep(delay)).await
    }
}
