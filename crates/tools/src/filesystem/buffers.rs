//! An editor's own copies of files, which may have changes that are not saved.

use std::{path::Path, sync::Arc};

use llm_do_runtime::{ToolError, async_trait};
use tokio::runtime::Handle;

/// What `read_file`, `write_file` and `edit_file` use in place of the disk. Paths are absolute, and have
/// passed every check.
#[async_trait]
pub trait Buffers: Send + Sync {
    /// The file's text. With `None`, the disk is read.
    async fn read(&self, path: &Path) -> Option<String>;

    /// Whether changes go through [`write`](Self::write). If not, they are applied to the file on
    /// disk.
    fn takes_writes(&self) -> bool;

    /// Replaces the file's text, and saves it.
    async fn write(&self, path: &Path, text: &str) -> Result<(), ToolError>;
}

/// [`Buffers`], for the thread that does a call's file work.
pub(super) struct Editor(pub(super) Arc<dyn Buffers>, pub(super) Handle);

impl Editor {
    pub(super) fn read(&self, path: &Path) -> Option<String> {
        self.1.block_on(self.0.read(path))
    }

    pub(super) fn write(&self, path: &Path, text: &str) -> Result<(), ToolError> {
        self.1.block_on(self.0.write(path, text))
    }
}
