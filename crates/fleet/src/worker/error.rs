//! Why a worker cannot start, or go on.

use llm_do_host::project::{LoadError, journal::JournalError, runtime::network::root_cause};
use tokio::task::JoinError;

use crate::temporal::TemporalError;

/// Why a worker cannot start, or go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum WorkerError {
    /// Temporal cannot be used.
    #[error(transparent)]
    Temporal(#[from] TemporalError),
    /// The store has failed.
    #[error(transparent)]
    Store(#[from] JournalError),
    /// The project does not load.
    #[error(transparent)]
    Project(#[from] LoadError),
    /// Loading the project has panicked.
    #[error(transparent)]
    Panicked(#[from] JoinError),
    /// Temporal's SDK, or the health routes, have stopped.
    #[error("the worker cannot go on: {}", root_cause(&**.0))]
    Stopped(Box<dyn std::error::Error + Send + Sync>),
}

pub(super) fn stopped(error: impl std::error::Error + Send + Sync + 'static) -> WorkerError {
    WorkerError::Stopped(error.into())
}
