//! The stored runs in the state folder, and the names that a user gives them.

use std::{
    path::PathBuf,
    time::{Duration, UNIX_EPOCH},
};

use llm_do_eval::EvalStore;
use llm_do_host::{HostError, Runs};
use llm_do_project::{
    events::RunId,
    journal::{Filter, JournalError, Store},
    runtime::environment::variable,
};
use llm_do_ui_adapter::{UiEvent, adapt};

const LIST_HINT: &str = "`llm-do runs list` shows the stored runs";

pub(crate) fn open() -> Result<Store, String> {
    llm_do_project::default_store()
        .ok_or_else(|| "there is no folder to keep runs in: set LLM_DO_HOME".into())
}

/// The address of the object store that keeps the runs, if they are not in the state folder.
pub(crate) fn shared() -> Option<String> {
    variable("LLM_DO_STORE")
}

pub(crate) async fn runs() -> Result<Runs, String> {
    match shared() {
        Some(_) => crate::fleet::open_store().await,
        None => open().map(Runs::new),
    }
}

/// Opens the store on this machine, for a front end that keeps extra files beside a run's journal.
pub(crate) fn open_local(front_end: &str) -> Result<Store, String> {
    if shared().is_some() {
        crate::output::tell(&format!(
            "warning: {front_end} keeps its runs in the state folder, not in LLM_DO_STORE"
        ));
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

/// The run that `name` stands for: an id, the start of one, or `last`.
pub(crate) async fn find(runs: &Runs, name: &str) -> Result<RunId, String> {
    if name != "last" {
        return runs.log().find(name).await.map_err(|error| format!("{error}; {LIST_HINT}"));
    }
    let here = std::env::current_dir()
        .map_err(|error| format!("cannot tell the current folder: {error}"))?;
    let mut filter = Filter::default();
    filter.folder = Some(here.to_string_lossy().into_owned());
    filter.limit = Some(1);
    let mut listing = runs.log().list(&filter).await.map_err(|error| error.to_string())?;
    let last = listing.runs.pop().map(|run| run.header);
    // A journal that does not open has no known folder. If it is newer than the run that was found,
    // it may be the one that is meant.
    let since =
        UNIX_EPOCH + Duration::from_millis(last.as_ref().map_or(0, |run| run.started_at_ms));
    let is_newer = |error: &JournalError| match error {
        JournalError::Damaged { path, .. } | JournalError::Newer { path, .. } => {
            path.metadata().and_then(|file| file.modified()).is_ok_and(|at| at > since)
        }
        _ => false,
    };
    match (listing.unreadable.into_iter().find(is_newer), last) {
        (Some(error), _) => {
            Err(format!("{error}; that may be the last run, so name the run that you mean"))
        }
        (None, Some(last)) => Ok(last.run_id),
        (None, None) => {
            Err(format!("no stored run was started in {}; {LIST_HINT}", here.display()))
        }
    }
}

/// Gives `take` the events of the runs that `run` follows, and then its own.
pub(crate) async fn each_ui_event(
    runs: &Runs,
    run: &RunId,
    mut take: impl FnMut(&UiEvent),
) -> Result<(), HostError> {
    for run in runs.lineage(run).await? {
        let mut events = runs.read(&run).await?;
        while let Some(event) = events.next().await? {
            adapt(&event).iter().for_each(&mut take);
        }
    }
    Ok(())
}
