//! Tools that read and write the files under one folder.

mod list;
mod read;
mod write;

use std::{path::Path, sync::Arc};

use llm_do_runtime::{Review, Subject, Tool, ToolError};
use serde_json::Value;

use crate::{
    blocking::blocking,
    root::{Inside, Root, cannot},
    text::{self, Encoding},
};

const MAX_FILE_BYTES: u64 = 64 << 20;

/// The file tools of one folder.
#[non_exhaustive]
pub struct FileTools {
    /// `read_file` and `list_files`.
    pub reading: Vec<Arc<dyn Tool>>,
    /// `write_file` and `edit_file`, which need approval.
    pub writing: Vec<Arc<dyn Tool>>,
}

/// The file tools, confined to `root`.
pub fn filesystem(root: &Path) -> FileTools {
    let root: Arc<Path> = root.into();
    FileTools {
        reading: vec![
            Arc::new(read::ReadFile::new(root.clone())),
            Arc::new(list::ListFiles::new(root.clone())),
        ],
        writing: vec![
            Arc::new(write::ChangeFile::write_file(root.clone())),
            Arc::new(write::ChangeFile::edit_file(root)),
        ],
    }
}

/// Rules see where a path really leads, so that `reports/../secret` is not `reports/**`. Deny rules
/// also see it as written, in case it is a link.
fn subject(file: &Inside, as_written: &str) -> Subject {
    Subject::path(file.name()).or_maybe(Subject::path(as_written.trim_start_matches("./")))
}

async fn review_reading(root: &Arc<Path>, args: &Value) -> Result<Review, ToolError> {
    let (root, path) = (root.clone(), args["path"].as_str().unwrap_or(".").to_owned());
    blocking(move || {
        Ok(Review::new(false).with_subject(subject(&Root::open(&root)?.resolve(&path)?, &path)))
    })
    .await
}

struct TextFile {
    bytes: Vec<u8>,
    text: String,
    encoding: Encoding,
}

fn read_text(root: &Root, file: &Inside, path: &str) -> Result<TextFile, ToolError> {
    let bytes = root.read(file, MAX_FILE_BYTES).map_err(|error| cannot("read", path, &error))?;
    let (text, encoding) = text::decode(&bytes)
        .ok_or_else(|| ToolError::new(format!("`{path}` is not a text file")))?;
    Ok(TextFile { bytes, text, encoding })
}
