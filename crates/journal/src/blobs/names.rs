//! The blobs that a journal holds, and their release when it is removed.

use llm_do_runtime_events::RunId;

use crate::{Store, error::Result};

/// The names of the blobs that a journal has.
#[derive(Default)]
pub(crate) struct BlobNames {
    pub(crate) attachments: Vec<String>,
    pub(crate) histories: Vec<String>,
}

impl Store {
    pub(crate) fn all_blobs(&self) -> BlobNames {
        BlobNames { attachments: self.attachments().names(), histories: self.histories().names() }
    }

    /// Deletes those of `blobs` that nothing holds, now that the journal of `run` has been deleted.
    pub(crate) fn release_blobs(&self, run: &RunId, blobs: &BlobNames) -> Result<()> {
        let attachments = self.attachments();
        for name in &blobs.attachments {
            if attachments.release(name, run.as_str(), |holder| self.locate(holder).is_ok()) {
                attachments.delete(name)?;
            }
        }
        blobs.histories.iter().try_for_each(|name| self.release_history(name, run))
    }
}
