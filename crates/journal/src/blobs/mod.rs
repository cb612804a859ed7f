//! Content that is stored once, however many journals have it: attachments, and the histories that
//! clients send again with every turn.
//!
//! A blob is the file `<name>/content`. Beside it is an empty file for each of its holders, which
//! are runs and other blobs. The blob is deleted when its last holder is.

pub(crate) mod attachments;
pub(crate) mod histories;

use std::{fmt::Write as _, fs, io::Write, path::PathBuf};

use llm_do_runtime_events::RunId;
use sha2::{Digest, Sha256};

use crate::{
    Store,
    error::{Result, cannot},
    private,
};

const CONTENT: &str = "content";

/// The SHA-256 of `bytes`, in hexadecimal.
pub fn digest(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().fold(String::new(), |mut hex, byte| {
        let _ = write!(hex, "{byte:02x}");
        hex
    })
}

/// A folder of blobs.
struct Blobs(PathBuf);

impl Blobs {
    /// The blob's folder. The name comes from a journal, so it must not be able to lead outside the
    /// store.
    fn folder(&self, name: &str) -> PathBuf {
        let name: String = name.chars().filter(char::is_ascii_hexdigit).collect();
        self.0.join(if name.is_empty() { "0" } else { &name })
    }

    fn content(&self, name: &str) -> PathBuf {
        self.folder(name).join(CONTENT)
    }

    fn hold(&self, name: &str, holder: &str) -> Result<()> {
        let path = self.folder(name).join(holder);
        private::open(&path).map(drop).map_err(cannot("write", &path))
    }

    /// Writes the blob if it does not exist. It appears atomically, since other runs will rely on
    /// it.
    fn write(&self, name: &str, run: &RunId, bytes: &[u8]) -> Result<()> {
        let (folder, content) = (self.folder(name), self.content(name));
        if content.exists() {
            return Ok(());
        }
        let draft = folder.join(format!("{run}.draft"));
        let written = private::open(&draft).and_then(|mut file| {
            file.write_all(bytes)?;
            file.sync_data()?;
            fs::rename(&draft, &content)?;
            private::sync_folder(&folder)
        });
        written.map_err(cannot("write", &content))
    }

    fn read(&self, name: &str, action: &'static str) -> Result<String> {
        let path = self.content(name);
        fs::read_to_string(&path).map_err(cannot(action, &path))
    }

    fn names(&self) -> Vec<String> {
        let entries = fs::read_dir(&self.0).into_iter().flatten().flatten();
        entries.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect()
    }

    /// Removes `holder` from the blob's holders. Returns true if no holder that still `exists` is
    /// left.
    fn release(&self, name: &str, holder: &str, exists: impl Fn(&str) -> bool) -> bool {
        let folder = self.folder(name);
        let _ = fs::remove_file(folder.join(holder));
        fs::read_dir(folder).is_ok_and(|entries| {
            !entries.flatten().any(|entry| exists(&entry.file_name().to_string_lossy()))
        })
    }

    fn delete(&self, name: &str) -> Result<()> {
        let folder = self.folder(name);
        fs::remove_dir_all(&folder).map_err(cannot("remove", &folder))
    }
}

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
