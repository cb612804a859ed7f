//! Detaches from a batch or an eval, and attaches to it by running its stored command again.

use std::{ffi::OsString, path::PathBuf, sync::LazyLock};

use llm_do_batch::{DetachedJob, Error};

use crate::{
    args::{self, Command, ResumeArgs, RunFlags},
    error::CommandError,
    exit::Exit,
    output::{print, tell},
    store,
};

/// The id of this command's work. It is printed if that is detached.
pub(crate) fn own_id() -> &'static str {
    static ID: LazyLock<String> = LazyLock::new(DetachedJob::new_id);
    &ID
}

fn path_of(id: &str) -> Option<PathBuf> {
    DetachedJob::path(store::open().ok()?.folder(), id)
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
    let write = || DetachedJob { folder: std::env::current_dir()?.into(), words }.write(&path);
    write().map_err(Error::cannot("write", &path))?;
    tell(&format!(
        "the work goes on without this command; `llm-do resume {id}` waits for it and collects the results"
    ));
    Ok(print(id))
}

/// Changes to the folder of the detached job that `args` names, and returns its command. Of
/// `flags`, that takes only those for the output: the rows on the fleet have theirs already.
pub(crate) fn reopen(args: &ResumeArgs, flags: RunFlags) -> Result<Command, CommandError> {
    let job = args.run.clone();
    let path = path_of(&job).ok_or(CommandError::NoStateFolder)?;
    let read = || {
        let sent = DetachedJob::read(&path)?;
        std::env::set_current_dir(&sent.folder).map(|()| sent.words)
    };
    let words = read().map_err(|source| CommandError::NoSuchJob { job: job.clone(), source })?;
    if args.reset_flags || args.repeat_effects || args.project.is_some() || flags.changes_the_work()
    {
        let shown: Vec<_> =
            words.iter().skip(1).map(|word| for_shell(&word.to_string_lossy())).collect();
        return Err(CommandError::FlagsForJob {
            job,
            command: format!("llm-do {}", shown.join(" ")),
        });
    }
    let mut command = args::parse(words);
    let many = match &mut command {
        Command::Batch(args) => Some(&mut args.flags),
        Command::Eval(args) => Some(&mut args.flags),
        _ => None,
    };
    if let Some(many) = many {
        many.only_collects = true;
        many.wait_for_approval |= flags.wait_for_approval;
        if flags.output.is_given() {
            many.output = flags.output;
        }
    }
    Ok(command)
}

fn for_shell(word: &str) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_./:=,".contains(&byte);
    if !word.is_empty() && word.bytes().all(is_plain) {
        word.into()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}
