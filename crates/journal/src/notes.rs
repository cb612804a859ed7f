//! Small records beside the journals. A journal ends with its run, but people go on deciding about
//! a run after that: they deny its calls, cancel it or undo it. Each note is a file
//! `notes/ID/NAME` that holds one JSON value.

use std::{
    collections::BTreeMap,
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
    process,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use serde_json::Value;

use crate::{
    JournalError, Store,
    error::{Result, cannot},
    private,
    store::is_plain,
};

/// The notes about a run or a group of runs, by their names.
pub type Notes = BTreeMap<String, Value>;

/// How a note is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoteMode {
    /// Only if there is no note of that name. Once written, it survives a crash of the machine.
    Once,
    /// In place of any note of that name.
    Replace,
}

/// Tells apart the drafts of one process.
static DRAFTS: AtomicU64 = AtomicU64::new(0);

impl Store {
    fn notes_folder(&self, id: &str) -> Result<PathBuf> {
        self.path_of(id).map(|_| self.folder().join("notes").join(id))
    }

    /// The notes about `id`.
    ///
    /// # Errors
    ///
    /// One of them cannot be read.
    pub fn notes(&self, id: &str) -> Result<Notes> {
        let folder = self.notes_folder(id)?;
        let entries = match fs::read_dir(&folder) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Notes::new()),
            entries => entries.map_err(cannot("read", &folder))?,
        };
        let mut notes = Notes::new();
        for entry in entries {
            let entry = entry.map_err(cannot("read", &folder))?;
            // A draft has a dot in its name.
            if let Some(name) = entry.file_name().to_str().filter(|name| is_plain(name)) {
                notes.extend(read(&entry.path())?.map(|value| (name.to_owned(), value)));
            }
        }
        Ok(notes)
    }

    /// Writes a note about `id`. False if it is to be written once, and is there already.
    ///
    /// # Errors
    ///
    /// It cannot be written.
    pub fn write_note(&self, id: &str, name: &str, value: &Value, mode: NoteMode) -> Result<bool> {
        if !is_plain(name) {
            return Err(JournalError::NotFound(name.into()));
        }
        let folder = self.notes_folder(id)?;
        let path = folder.join(name);
        let draft =
            path.with_extension(format!("{}-{}", process::id(), DRAFTS.fetch_add(1, Relaxed)));
        let write = || {
            let mut file = private::open(&draft)?;
            file.set_len(0)?;
            file.write_all(value.to_string().as_bytes())?;
            if mode == NoteMode::Replace {
                return fs::rename(&draft, &path).map(|()| true);
            }
            file.sync_data()?;
            let lock = private::open(&folder.join(".lock"))?;
            // A file system without locks can still keep notes.
            let _ = lock.lock();
            if path.exists() {
                return Ok(false);
            }
            // Such a note can change a run's status, which the index has.
            self.change(Some(&id.into()), || fs::rename(&draft, &path))?;
            folder.ancestors().take(2).try_for_each(private::sync_folder)?;
            Ok(true)
        };
        let written = write();
        if !matches!(written, Ok(true)) {
            let _ = fs::remove_file(&draft);
        }
        written.map_err(cannot("write", &path))
    }

    /// Removes all notes about `id`.
    ///
    /// # Errors
    ///
    /// They cannot be removed.
    pub fn remove_notes(&self, id: &str) -> Result<()> {
        let folder = self.notes_folder(id)?;
        match fs::remove_dir_all(&folder) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed.map_err(cannot("remove", &folder)),
        }
    }
}

/// `None` if the note has just been removed.
fn read(path: &Path) -> Result<Option<Value>> {
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        bytes => bytes.map_err(cannot("read", path))?,
    };
    // A note that a crash has garbled keeps its name, and the name says what was decided.
    Ok(Some(serde_json::from_slice(&bytes).unwrap_or_default()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_first_note_of_a_name_stands_unless_it_is_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::new(folder.path());
        assert!(store.write_note("run", "no", &json!(1), NoteMode::Once).unwrap());
        assert!(!store.write_note("run", "no", &json!(2), NoteMode::Once).unwrap());
        assert_eq!(store.notes("run").unwrap(), Notes::from([("no".into(), json!(1))]));

        store.write_note("run", "no", &json!(3), NoteMode::Replace).unwrap();
        assert_eq!(store.notes("run").unwrap()["no"], 3);
    }

    #[test]
    fn a_name_cannot_lead_out_of_the_store() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::new(folder.path());
        assert!(store.write_note("run", "../x", &json!(1), NoteMode::Once).is_err());
        assert!(store.write_note("..", "x", &json!(1), NoteMode::Once).is_err());
    }
}
