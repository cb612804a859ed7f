//! Opens the stored runs: those in the state folder, or those in `LLM_DO_STORE` with their fleet.

use llm_do_host::{Host, Runs};

use crate::{error::CommandError, fleet, output::warn, store};

const NO_JOURNAL_HINT: &str = "to run without a journal, pass --no-journal";

pub(crate) async fn open() -> Result<Runs, CommandError> {
    match store::shared() {
        Some(url) => fleet::open_store(&url).await,
        None => Ok(Runs::new(store::open()?)),
    }
}

/// The log for a command that starts runs. One that stores nothing can do without.
pub(crate) async fn open_for_runs(
    no_journal: bool,
    needs_fleet: bool,
) -> Result<Option<Runs>, CommandError> {
    if needs_fleet {
        fleet::check_is_built_in()?;
    }
    match open().await {
        Ok(runs) => Ok(Some(runs)),
        Err(_) if no_journal => Ok(None),
        Err(error @ CommandError::NoStateFolder) => {
            Err(CommandError::WithHint(Box::new(error), NO_JOURNAL_HINT))
        }
        Err(error) => Err(error),
    }
}

/// Has `host` say what the user can do about its faults, and say it on the terminal.
pub(crate) fn for_terminal(host: Host) -> Host {
    host.with_log_hint(NO_JOURNAL_HINT).with_warnings(std::sync::Arc::new(warn))
}
