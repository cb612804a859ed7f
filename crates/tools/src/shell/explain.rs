//! Tells the model when the sandbox may be why a command has failed, and what it can do about that.

use std::path::PathBuf;

use llm_do_sandbox::{boundary::PLACEHOLDER, namespaces::Aftermath};

use super::outcome::Ended;

/// Messages that show that the sandbox has blocked something.
const BLOCKED_MESSAGES: [&str; 9] = [
    "could not write index",
    "device or resource busy",
    "not a git repository",
    "read-only file system",
    "network is unreachable",
    "name resolution",
    "could not resolve",
    "eai_again",
    "offline mode",
];
const MISSING_MESSAGES: [&str; 5] =
    ["no such file", "not found", "not find", "failed to find", "no module named"];
const ASK: &str = "pass `unsandboxed: true`, and the user is asked";
const MAX_NAMED: usize = 5;

fn named(paths: &[PathBuf]) -> String {
    let names: Vec<_> =
        paths.iter().take(MAX_NAMED).map(|path| format!("`{}`", path.display())).collect();
    names.join(", ") + if paths.len() > MAX_NAMED { " and more" } else { "" }
}

pub(super) fn explanation(ended: &Ended, aftermath: &Aftermath) -> Option<String> {
    let Aftermath { beyond_undo, covered, all_covered, lacked_the_rest, .. } = aftermath;
    let output = [&*ended.stdout, &ended.stderr].concat().to_lowercase();
    let says = |messages: &[&str]| messages.iter().any(|message| output.contains(message));
    let (has_failed, is_blocked) = (ended.exit_code != Some(0), says(&BLOCKED_MESSAGES));
    if (has_failed || is_blocked) && !beyond_undo.is_empty() {
        let paths = named(beyond_undo);
        return Some(format!(
            "The sandbox keeps {paths} read-only, since an undo could not restore that. To change it, {ASK}."
        ));
    }
    if (has_failed || is_blocked) && !covered.is_empty() {
        let paths = named(covered);
        return Some(format!(
            "The sandbox masks or hides {paths}, which no command can change. Use `edit_file`, or {ASK}."
        ));
    }
    if !has_failed {
        return None;
    }
    if is_blocked {
        Some("The sandbox may have stopped this. If the command needs more, pass `unsandboxed: true`.".into())
    } else if !all_covered.is_empty() && says(&[PLACEHOLDER, "permission denied"]) {
        let paths = named(all_covered);
        Some(format!(
            "The sandbox masks or hides {paths}. If the command needs a real one, {ASK}. The user can also pass \
             `--allow 'read_file(PATH)'`."
        ))
    } else if *lacked_the_rest && says(&MISSING_MESSAGES) {
        Some(format!(
            "The sandbox has only the working folder, and not the rest of its repository. If the command needs that, \
             {ASK}. The user can also start llm-do at the repository's top."
        ))
    } else if says(&["interrupted system call"]) {
        Some(format!(
            "In the sandbox, a signal can interrupt a call that changes a file. Try again, or {ASK}."
        ))
    } else {
        None
    }
}
