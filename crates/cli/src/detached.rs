//! A batch or an eval that was sent with `--detach`. Its ledger and its output are on this machine,
//! so attaching to it means running its command again. Its id only identifies that stored command.

use std::{ffi::OsString, io::Write, path::PathBuf, sync::LazyLock};

use llm_do_batch::Error;
use llm_do_project::{journal::open_private, runtime::new_run_id};
use serde::{Deserialize, Serialize};

use crate::{
    exit::Exit,
    output::{print, tell},
    store,
};

/// The prefix of a detached job's id. No run's id begins with it.
const PREFIX: &str = "job-";

#[derive(Serialize, Deserialize)]
struct Sent {
    folder: OsString,
    words: Vec<OsString>,
}

/// The id that this command's work gets if it is detached.
pub(crate) fn own_id() -> &'static str {
    static ID: LazyLock<String> =
        LazyLock::new(|| format!("{PREFIX}{}", &new_run_id().as_str()[..12]));
    &ID
}

pub(crate) fn is_id(name: &str) -> bool {
    name.strip_prefix(PREFIX)
        .is_some_and(|rest| rest.len() == 12 && rest.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

fn path_of(id: &str) -> Option<PathBuf> {
    Some(store::open().ok().filter(|_| is_id(id))?.folder().join("detached").join(id))
}

/// Stores this command, with the flags `more` in place of `--detach`, and prints its id.
pub(crate) fn keep(more: &[&str]) -> Result<Exit, Error> {
    let id = own_id();
    let path = path_of(id)
        .ok_or_else(|| Error::Usage("there is no state folder: set LLM_DO_HOME".into()))?;
    let mut words: Vec<_> = std::env::args_os()
        .filter(|word| word != "--detach" && more.iter().all(|own| word != own))
        .collect();
    words.splice(2..2, more.iter().map(OsString::from));
    let write = || {
        open_private(&path)?.write_all(&serde_json::to_vec(&Sent {
            folder: std::env::current_dir()?.into(),
            words,
        })?)
    };
    write().map_err(Error::cannot("write", &path))?;
    tell(&format!(
        "the work goes on without this command; `llm-do resume {id}` waits for it and collects the results"
    ));
    Ok(print(id))
}

/// If `id` names a detached job, changes to its folder and returns its command line.
pub(crate) fn reopen(id: &str) -> Option<Result<Vec<OsString>, String>> {
    let path = path_of(id)?;
    let read = || {
        let sent: Sent = serde_json::from_slice(&std::fs::read(&path)?)?;
        std::env::set_current_dir(&sent.folder).map(|()| sent.words)
    };
    Some(read().map_err(|error| format!("cannot attach to {id}: {error}; that works only on the machine and in the folder that it was sent from")))
}
