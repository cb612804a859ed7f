use std::{io, path::Path};

use llm_do_host::HostError;

use crate::data::DataError;

/// Why a batch or an eval cannot begin, or cannot go on.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Something that the user gave is wrong.
    #[error("{0}")]
    Usage(String),
    /// A corrected row might pass for a new one, and repeat its side effects.
    #[error(
        "{gone} of the rows that have had side effects {} no longer in the data{}, and {appeared} {} new; a corrected row would act a second time, so name the column that identifies rows with --key COLUMN, or pass --repeat-effects if the new ones are really new",
        if *gone == 1 { "is" } else { "are" },
        example.as_ref().map(|text| format!(" (such as {text:?})")).unwrap_or_default(),
        if *appeared == 1 { "row is" } else { "rows are" },
    )]
    Vanished {
        /// How many rows with side effects are gone.
        gone: usize,
        /// How many rows are new.
        appeared: usize,
        /// The start of the input of one that is gone.
        example: Option<String>,
    },
    /// This many rows with side effects are back under other keys.
    #[error(
        "for {0} of the rows that have had side effects, the key is gone and a new key has the same input, so it would act a second time; put the keys back as they were, or pass --repeat-effects if the new rows are really new"
    )]
    KeyChanged(usize),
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

impl From<DataError> for Error {
    fn from(error: DataError) -> Self {
        Self::Usage(error.to_string())
    }
}

impl From<HostError> for Error {
    fn from(error: HostError) -> Self {
        Self::Storage(error.to_string())
    }
}
