//! What the command keeps in the state folder.

use std::path::PathBuf;

use llm_do_eval::EvalStore;
use llm_do_project::{journal::Store, runtime::environment::variable};

use crate::{error::CommandError, output::warn};

pub(crate) fn open() -> Result<Store, CommandError> {
    llm_do_project::default_store().ok_or(CommandError::NoStateFolder)
}

/// The address of the object store that keeps the runs, if they are not in the state folder.
pub(crate) fn shared() -> Option<String> {
    variable("LLM_DO_STORE")
}

/// Opens the store on this machine, for a front end that keeps extra files beside a run's journal.
pub(crate) fn open_local(front_end: &str) -> Result<Store, CommandError> {
    if shared().is_some() {
        warn(&format!("{front_end} keeps its runs in the state folder, not in LLM_DO_STORE"));
    }
    open()
}

/// The folder that keeps the state of batches, beside the runs.
pub(crate) fn batches() -> Option<PathBuf> {
    Some(open().ok()?.folder().join("batches"))
}

pub(crate) fn evals() -> Option<EvalStore> {
    Some(EvalStore(open().ok()?.folder().join("evals")))
}
