//! Sets this process up as that of a stored run was.

use std::path::Path;

use llm_do_project::{
    Project,
    events::RunId,
    journal::{Claim, JournalError, Origin, Status, Store},
    reopen,
    runtime::Awaited,
};
use llm_do_ui_display::short_id;

use crate::{
    args::{RunFlags, SettingsArgs},
    journal::{self, FLAGS},
    run::Earlier,
};

/// The run that `name` stands for: an id, the start of one, or `last`.
pub(crate) fn find(store: &Store, name: &str) -> Result<RunId, String> {
    let hint = "`llm-do runs list` shows the stored runs";
    if name != "last" {
        return store.find(name).map_err(|error| format!("{error}; {hint}"));
    }
    let here = std::env::current_dir()
        .map_err(|error| format!("cannot tell the current folder: {error}"))?;
    let (runs, faults) = store.list().map_err(|error| error.to_string())?;
    let last = runs
        .into_iter()
        .map(|run| run.header)
        .find(|run| run.origin.folder == here.to_string_lossy());
    // A journal that does not open has no known folder. If it is newer, it may be the one that is meant.
    let since = std::time::UNIX_EPOCH
        + std::time::Duration::from_millis(last.as_ref().map_or(0, |run| run.started_at_ms));
    let is_newer = |fault: &JournalError| match fault {
        JournalError::Damaged { path, .. } | JournalError::Newer { path, .. } => {
            path.metadata().and_then(|file| file.modified()).is_ok_and(|at| at > since)
        }
        _ => false,
    };
    match (faults.into_iter().find(is_newer), last) {
        (Some(fault), _) => {
            Err(format!("{fault}; that may be the last run, so name the run that you mean"))
        }
        (None, Some(last)) => Ok(last.run_id),
        (None, None) => Err(format!("no stored run was started in {}; {hint}", here.display())),
    }
}

/// Claims the run, goes to its folder, and fills in the flags that were not given anew.
pub(crate) fn take_up(
    name: &str,
    reset_flags: bool,
    flags: &mut RunFlags,
) -> Result<Earlier, String> {
    let store = journal::store()?;
    let (mut run, mut warnings) = (find(&store, name)?, Vec::new());
    let (checkpoint, claim) = loop {
        match reopen(&store, &run) {
            Ok(reopened) => break reopened,
            // The same work, further on. The check on time keeps a forged circle from holding us.
            Err(JournalError::Resumed { by, .. }) if is_unfinished_sequel(&store, &run, &by) => {
                let (from, to) = (short_id(&run), short_id(&by));
                warnings.push(format!(
                    "the run {from} was resumed as {to}, so this goes on from there"
                ));
                run = by;
            }
            Err(error @ JournalError::Alive(_)) => {
                return Err(format!(
                    "{error}; `llm-do runs replay {} --follow` watches it",
                    short_id(&run)
                ));
            }
            Err(error) => return Err(error.to_string()),
        }
    };
    let goes_on_as_it_was = !flags.input.is_given() && !flags.input.chat;
    if goes_on_as_it_was && checkpoint.waiting().any(|(_, awaited)| awaited == Awaited::Result) {
        return Err("this run waits for the output of a client's function; send that to the server, or add a prompt".into());
    }
    if goes_on_as_it_was && claim.status() == Status::Completed {
        warnings
            .push("this run has completed, and this is its answer; add a prompt to go on".into());
    }
    let origin = &claim.header().origin;
    enter_folder(origin, flags)?;
    flags.choice.model = flags.choice.model.take().or(origin.model.clone());
    flags.choice.agent = flags.choice.agent.take().or(origin.agent.clone());
    let earlier = origin
        .extra
        .get(FLAGS)
        .filter(|_| !reset_flags)
        .cloned()
        .map(serde_json::from_value::<SettingsArgs>);
    let earlier =
        earlier.transpose().map_err(|error| format!("the run's flags cannot be read: {error}"))?;
    flags.settings.inherit(earlier.unwrap_or_default(), goes_on_as_it_was);
    Ok(Earlier { checkpoint, claim, warnings })
}

fn is_unfinished_sequel(store: &Store, run: &RunId, sequel: &RunId) -> bool {
    let (Ok(run), Ok(sequel)) = (store.summary(run), store.summary(sequel)) else { return false };
    sequel.status != Status::Completed && sequel.header.started_at_ms > run.header.started_at_ms
}

/// Its shell commands and relative paths mean the same only from there.
fn enter_folder(origin: &Origin, flags: &mut RunFlags) -> Result<(), String> {
    if std::env::current_dir().is_ok_and(|here| here == Path::new(&origin.folder)) {
        return Ok(());
    }
    let from_here = |path: &str| {
        let path = std::path::absolute(path).ok().filter(|path| path.exists())?;
        Some(path.to_string_lossy().into_owned())
    };
    for path in &mut flags.input.attach {
        *path = from_here(path).unwrap_or(path.clone());
    }
    if let Some((prefix @ ("script" | "local"), path)) =
        flags.choice.model.as_ref().and_then(|id| id.split_once(':'))
        && let Some(path) = from_here(path)
    {
        flags.choice.model = Some(format!("{prefix}:{path}"));
    }
    std::env::set_current_dir(&origin.folder).map_err(|error| {
        format!("cannot go to {}, where the run was started: {error}", origin.folder)
    })
}

pub(crate) fn changes(project: &Project, claim: &Claim) -> Option<String> {
    let changed = project.changes_since(&claim.header().origin);
    (!changed.is_empty())
        .then(|| format!("the project's files have changed since that run: {}", changed.join(", ")))
}
