//! What can go wrong with a model's files.

use std::{fmt::Display, path::PathBuf};

/// Why files cannot be used as a model.
#[derive(Debug, thiserror::Error)]
pub(crate) enum LoadError {
    #[error("cannot read {}: {source}", path.display())]
    Unreadable { path: PathBuf, source: std::io::Error },
    #[error("it is damaged or incomplete ({0}); delete it and fetch it again")]
    Damaged(String),
    #[error("{0}")]
    Unsupported(String),
}

impl LoadError {
    pub(crate) fn damaged(part: impl Display, fault: impl Display) -> Self {
        Self::Damaged(format!("{part}: {fault}"))
    }

    pub(crate) fn unsupported(feature: impl Display) -> Self {
        Self::Unsupported(format!(
            "{feature} is not supported; choose a plain Llama or Qwen3 model, or serve this one \
             with Ollama and use `ollama:NAME`"
        ))
    }
}
