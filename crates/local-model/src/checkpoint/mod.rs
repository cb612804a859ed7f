//! Reads a model's files.

mod gguf;
mod gguf_header;
mod gguf_tokenizer;
mod pretrained;
mod selection;
mod tensors;

use std::{
    fs, io,
    path::{Path, PathBuf},
};

pub(crate) use selection::{Selection, list_files};
use serde::de::DeserializeOwned;
pub(crate) use tensors::{Tensor, Tensors};

use crate::{chat::TemplateSource, error::LoadError, network::Config, sampling::Sampling};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Safetensors,
    Gguf,
}

/// A model on disk.
pub(crate) struct ModelFiles {
    pub(crate) folder: PathBuf,
    pub(crate) selection: Selection,
}

/// All that a model's files say.
pub(crate) struct Checkpoint {
    pub(crate) config: Config,
    pub(crate) tensors: Tensors,
    pub(crate) tokenizer: tokenizers::Tokenizer,
    pub(crate) template: TemplateSource,
    /// The tokens that are said to end a reply.
    pub(crate) end_tokens: Vec<u32>,
    /// How the model's makers advise sampling, if they advise it.
    pub(crate) sampling: Option<Sampling>,
}

impl ModelFiles {
    pub(crate) fn read(&self) -> Result<Checkpoint, LoadError> {
        match self.selection.format {
            Format::Safetensors => pretrained::read(self),
            Format::Gguf => gguf::read(self),
        }
    }

    /// What to name in an error: the weights if they are all there is, or else their folder.
    pub(crate) fn path(&self) -> PathBuf {
        match (self.selection.format, &self.selection.weights[..]) {
            (Format::Gguf, [file]) => self.folder.join(file),
            _ => self.folder.clone(),
        }
    }
}

/// The text of a file that a model need not have.
fn read_text(folder: &Path, name: &str) -> Result<Option<String>, LoadError> {
    let path = folder.join(name);
    match fs::read_to_string(&path) {
        Ok(text) => Ok(Some(text.trim_start_matches('\u{feff}').into())),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(source) => Err(LoadError::Unreadable { path, source }),
    }
}

fn read_json<T: DeserializeOwned>(folder: &Path, name: &str) -> Result<Option<T>, LoadError> {
    let parsed = read_text(folder, name)?.map(|text| serde_json::from_str(&text));
    parsed.transpose().map_err(|error| LoadError::damaged(name, error))
}

fn no_template() -> LoadError {
    LoadError::Unsupported(
        "it has no chat template, so it is probably a base model; choose its instruction-tuned \
         version, or put a chat_template.jinja beside it"
            .into(),
    )
}
