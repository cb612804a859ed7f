//! What identifies a batch, and where its state is kept.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use llm_do_host::{
    Host, Place,
    project::journal::{Origin, ProgramMark, digest},
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Error, update::basis::Basis};

/// The header of a batch's ledger.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Header {
    out: String,
    /// Only a job on the fleet needs it, and a ledger of version 1.
    pub(crate) data_digest: String,
    root: String,
    agent: String,
    pub(crate) model: String,
    pub(crate) origin: Origin,
    pub(crate) attachments: Vec<Value>,
    #[serde(default, rename = "is_on_fleet")]
    place: Place,
    /// A program has run it with functions, agents or settings of its own.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    needs_program: bool,
    /// That of the program's client.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    scope: Option<String>,
    /// Each basis that a row has been begun with, by its id. A ledger of version 1 has none.
    #[serde(default)]
    pub(crate) bases: BTreeMap<String, Basis>,
}

impl Header {
    pub(crate) fn new(host: &Host, out: &Path, attachments: &[Value]) -> Self {
        let project = host.project();
        let root = project.root().canonicalize().unwrap_or_else(|_| project.root().into());
        Self {
            out: out.to_string_lossy().into(),
            data_digest: String::new(),
            root: root.to_string_lossy().into(),
            agent: project.runtime().entry_name().into(),
            model: project.runtime().entry_model().into(),
            origin: project.origin().clone(),
            attachments: attachments.to_vec(),
            place: host.place(),
            needs_program: host.program().is_some_and(ProgramMark::is_needed),
            scope: host.program().and_then(|program| program.scope.clone()),
            bases: BTreeMap::new(),
        }
    }

    /// Checks that the batch described by `now` may go on from the one that this header describes.
    pub(crate) fn check(&self, now: &Self, shown: &Path) -> Result<(), Error> {
        let why = if (&self.root, &self.agent) != (&now.root, &now.agent) {
            format!("is from the agent `{}` in {}", self.agent, self.root)
        } else if self.place != now.place {
            format!("was started {}, and can only be resumed in the same way", self.place.flag())
        } else if self.needs_program && !now.needs_program {
            "is from a program with functions or settings that are missing here".into()
        } else if self.scope != now.scope {
            "is from a client with another `scope`".into()
        } else {
            return Ok(());
        };
        Err(Error::Usage(format!(
            "{} {why}; name another output, or remove it to begin again, which runs every row again with its side effects",
            shown.display()
        )))
    }
}

/// The folder under `state` for the batch whose output has the real path `out`.
pub(crate) fn state_folder(state: &Path, out: &Path) -> PathBuf {
    state.join(&digest(out.as_os_str().as_encoded_bytes())[..32])
}

/// The real path of an output that is, or will be, a regular file.
pub(crate) fn real_file(out: &Path) -> Result<Option<PathBuf>, Error> {
    let refuse = |why: &str| Err(Error::Usage(format!("cannot write {}: {why}", out.display())));
    let folder =
        out.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    match (out.canonicalize(), folder.canonicalize(), out.file_name()) {
        _ if out.is_dir() => refuse("it is a folder"),
        _ if out == Path::new("-")
            || folder == Path::new("/dev")
            || (out.exists() && !out.is_file()) =>
        {
            Ok(None)
        }
        (Ok(real), ..) => Ok(Some(real)),
        (_, Ok(folder), Some(name)) => Ok(Some(folder.join(name))),
        _ => refuse("there is no such folder"),
    }
}
