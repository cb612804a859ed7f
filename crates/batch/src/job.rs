//! The record of a batch or an eval that was sent with `--detach`. Its ledger and its output are on
//! this machine, so attaching to it means running its command again.

use std::{
    ffi::OsString,
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use llm_do_host::project::{journal::open_private, runtime::new_run_id};
use serde::{Deserialize, Serialize};

/// The prefix of a job's id. No run's id begins with it.
const PREFIX: &str = "job-";
const ID_DIGITS: usize = 12;

/// The command that attaches to a job.
#[derive(Serialize, Deserialize)]
pub struct DetachedJob {
    /// The folder to run it in.
    pub folder: OsString,
    /// Its words, from the program's name on.
    pub words: Vec<OsString>,
}

impl DetachedJob {
    /// An id that no other job has.
    pub fn new_id() -> String {
        format!("{PREFIX}{}", &new_run_id().as_str()[..ID_DIGITS])
    }

    /// Whether `name` has the form of a job's id.
    pub fn is_id(name: &str) -> bool {
        name.strip_prefix(PREFIX).is_some_and(|rest| {
            rest.len() == ID_DIGITS && rest.bytes().all(|byte| byte.is_ascii_hexdigit())
        })
    }

    /// Where the store in `folder` keeps the job `id`. `None` if that is not a job's id.
    pub fn path(folder: &Path, id: &str) -> Option<PathBuf> {
        Self::is_id(id).then(|| folder.join("detached").join(id))
    }

    /// Writes the record, for its owner's eyes only.
    ///
    /// # Errors
    ///
    /// The file cannot be written.
    pub fn write(&self, path: &Path) -> io::Result<()> {
        open_private(path)?.write_all(&serde_json::to_vec(self)?)
    }

    /// Reads a record.
    ///
    /// # Errors
    ///
    /// The file cannot be read, or is not a job's record.
    pub fn read(path: &Path) -> io::Result<Self> {
        Ok(serde_json::from_slice(&fs::read(path)?)?)
    }
}
