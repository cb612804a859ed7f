//! A folder of blobs, and their holders.

use std::{fmt::Write as _, fs, io::Write, path::PathBuf};

use llm_do_runtime_events::RunId;
use sha2::{Digest, Sha256};

use crate::{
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
pub(super) struct Blobs(pub(super) PathBuf);

impl Blobs {
    /// The blob's folder. The name comes from a journal, so it must not be able to lead outside the
    /// store.
    pub(super) fn folder(&self, name: &str) -> PathBuf {
        let name: String = name.chars().filter(char::is_ascii_hexdigit).collect();
        self.0.join(if name.is_empty() { "0" } else { &name })
    }

    pub(super) fn content(&self, name: &str) -> PathBuf {
        self.folder(name).join(CONTENT)
    }

    pub(super) fn hold(&self, name: &str, holder: &str) -> Result<()> {
        let path = self.folder(name).join(holder);
        private::open(&path).map(drop).map_err(cannot("write", &path))
    }

    /// Writes the blob if it does not exist. It appears atomically, since other runs will rely on
    /// it.
    pub(super) fn write(&self, name: &str, run: &RunId, bytes: &[u8]) -> Result<()> {
        let folder = self.folder(name);
        let content = self.content(name);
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

    pub(super) fn read(&self, name: &str, action: &'static str) -> Result<String> {
        let path = self.content(name);
        fs::read_to_string(&path).map_err(cannot(action, &path))
    }

    pub(super) fn names(&self) -> Vec<String> {
        let entries = fs::read_dir(&self.0).into_iter().flatten().flatten();
        entries.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect()
    }

    /// Removes `holder` from the blob's holders. Returns true if no holder that still `exists` is
    /// left.
    pub(super) fn release(&self, name: &str, holder: &str, exists: impl Fn(&str) -> bool) -> bool {
        let folder = self.folder(name);
        let _ = fs::remove_file(folder.join(holder));
        fs::read_dir(folder).is_ok_and(|entries| {
            !entries.flatten().any(|entry| exists(&entry.file_name().to_string_lossy()))
        })
    }

    pub(super) fn delete(&self, name: &str) -> Result<()> {
        let folder = self.folder(name);
        fs::remove_dir_all(&folder).map_err(cannot("remove", &folder))
    }
}
