//! Enforces `--timeout` when nobody reads the output.
//!
//! The display writes on the main thread, and a write to a full pipe blocks. The agents still stop at
//! the time limit, but the run could never end.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use tokio::{task::JoinHandle, time::sleep};

use crate::{exit::Exit, output::tell, signals::GRACE};

/// Ends the process if, past the time limit, one write has lasted for the whole grace period.
pub(crate) struct StallWatch {
    /// Counts the starts and the ends of writes, so it is odd during one.
    writes: Arc<AtomicU64>,
    task: JoinHandle<()>,
}

impl StallWatch {
    pub(crate) fn start(time_limit: Duration) -> Self {
        let writes = Arc::<AtomicU64>::default();
        let watched = writes.clone();
        let task = tokio::spawn(async move {
            sleep(time_limit).await;
            loop {
                let before = watched.load(Ordering::Relaxed);
                sleep(GRACE).await;
                if before % 2 == 1 && watched.load(Ordering::Relaxed) == before {
                    // Stderr may be the pipe that is full.
                    let message =
                        "error: the run has passed its time limit, and nobody reads its output";
                    let told = tokio::task::spawn_blocking(|| tell(message));
                    let _ = tokio::time::timeout(Duration::from_millis(100), told).await;
                    llm_do_ui_display::restore_terminal();
                    std::process::exit(Exit::Limit as i32);
                }
            }
        });
        Self { writes, task }
    }

    pub(crate) fn during<T>(watch: Option<&Self>, write: impl FnOnce() -> T) -> T {
        let count = || watch.map(|watch| watch.writes.fetch_add(1, Ordering::Relaxed));
        count();
        let written = write();
        count();
        written
    }
}

impl Drop for StallWatch {
    fn drop(&mut self) {
        self.task.abort();
    }
}
