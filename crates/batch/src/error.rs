use std::{io, path::Path};

use llm_do_host::HostError;

/// Why a batch or an eval cannot begin, or cannot go on.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Something that the user gave is wrong.
    #[error("{0}")]
    Usage(String),
    /// A file, or the store of runs, has failed.
    #[error("{0}")]
    Storage(String),
}

impl Error {
    /// For an error in doing `what` to `path`.
    pub fn cannot(what: &str, path: &Path) -> impl Fn(io::Error) -> Self {
        move |error| Self::Storage(format!("cannot {what} {}: {error}", path.display()))
    }
}

impl From<HostError> for Error {
    fn from(error: HostError) -> Self {
        Self::Storage(error.to_string())
    }
}
