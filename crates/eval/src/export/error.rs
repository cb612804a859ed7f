//! Why a run cannot be exported.

use std::{io, path::PathBuf};

use llm_do_host::project::document::Document;

/// Why a run cannot be exported.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it")]
pub enum ExportError {
    #[error("the run has no input")]
    NoInput,
    #[error("no model replied in this run, so there is nothing to replay")]
    NoReplies,
    #[error("{} exists, and is not a script; name another file, or remove it", .0.display())]
    NotAScript(PathBuf),
    #[error("{} has no list `cases`, so it is not an eval file", .0.display())]
    NotAnEvalFile(PathBuf),
    #[error("cannot add to `cases` as {} has it; write it with a `-` before each case", .0.display())]
    UnknownLayout(PathBuf),
    /// The file does not parse. The message names it, and the place.
    #[error("{0}")]
    Syntax(String),
    #[error("{} would be over the limit of {} MiB", .0.display(), Document::MAX_BYTES >> 20)]
    TooLarge(PathBuf),
    #[error("cannot read {}: {source}", path.display())]
    Unreadable { path: PathBuf, source: io::Error },
    #[error("cannot write {}: {source}", path.display())]
    Unwritable { path: PathBuf, source: io::Error },
    #[error(transparent)]
    Yaml(#[from] serde_saphyr::SerializeError),
}
