//! Ends a script that computes for too long. It does not rely on the session, which may be dead.

use std::{
    process,
    sync::{
        Mutex, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use crate::protocol::EXIT_BUSY;

const TICK: Duration = Duration::from_millis(100);
/// Some of QuickJS's own functions never look for an interrupt. This is how long they get.
const GRACE: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(super) struct Watchdog {
    /// In the terms of [`busy_time`].
    deadline: Mutex<Option<Duration>>,
    is_overdue: AtomicBool,
}

/// The processor time that this process has had. Unlike a clock's, it does not depend on what else
/// the machine is doing.
#[cfg(unix)]
fn busy_time() -> Duration {
    use rustix::time::{ClockId, clock_gettime};
    clock_gettime(ClockId::ProcessCPUTime).try_into().unwrap_or_default()
}

#[cfg(not(unix))]
fn busy_time() -> Duration {
    static START: std::sync::OnceLock<std::time::Instant> = std::sync::OnceLock::new();
    START.get_or_init(std::time::Instant::now).elapsed()
}

impl Watchdog {
    pub(super) fn start(&self, limit: Duration) {
        *self.deadline.lock().unwrap_or_else(PoisonError::into_inner) = Some(busy_time() + limit);
    }

    pub(super) fn stop(&self) {
        *self.deadline.lock().unwrap_or_else(PoisonError::into_inner) = None;
    }

    pub(super) fn is_overdue(&self) -> bool {
        self.is_overdue.load(Ordering::Relaxed)
    }

    pub(super) fn watch(&self, script: &JoinHandle<()>) -> ! {
        while !script.is_finished() {
            thread::sleep(TICK);
            let deadline = *self.deadline.lock().unwrap_or_else(PoisonError::into_inner);
            match deadline.and_then(|deadline| busy_time().checked_sub(deadline)) {
                Some(excess) if excess > GRACE => process::exit(EXIT_BUSY),
                Some(_) => self.is_overdue.store(true, Ordering::Relaxed),
                None => {}
            }
        }
        // The script's thread ends the process itself, unless it has panicked.
        process::exit(1)
    }
}
