//! `llm-do runs diff`, `undo` and `redo`.

use std::{
    io::{self, IsTerminal, Write},
    path::Path,
};

use llm_do_host::{
    RunChanges, Runs, quoted_path as quoted,
    worktree::{Direction, Extent, Version},
};
use llm_do_project::events::RunId;
use llm_do_ui_display::{clean, patch, short_id};

use super::Error;
use crate::{
    display::terminal_look,
    exit::Exit,
    output::{print, tell},
};

pub(crate) fn print_diff(changes: &RunChanges, only_names: bool) -> Result<Exit, Error> {
    let (mut output, mut is_empty) = (io::stdout().lock(), true);
    let look = output.is_terminal().then(terminal_look);
    for change in &changes.record.changes {
        let stretches = changes.record.versions(change)?;
        let sections: Vec<_> = stretches
            .iter()
            .filter(|[old, new]| old != new)
            .flat_map(|[old, new]| sections(&change.path, old, new))
            .collect();
        let text: String = match only_names {
            _ if sections.is_empty() => continue,
            // Leave out a binary file, or git would refuse the whole patch.
            false if sections.iter().any(Option::is_none) => {
                tell(&format!(
                    "not in the patch, since it is too large or not UTF-8 text: {}",
                    quoted(&change.path)
                ));
                String::new()
            }
            true => quoted(&change.path) + "\n",
            false => sections
                .iter()
                .flatten()
                .map(|(header, old, new)| patch(header, old, new, look))
                .collect(),
        };
        is_empty = false;
        match output.write_all(text.as_bytes()) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
                return Ok(Exit::OutputClosed);
            }
            written => written?,
        }
    }
    if is_empty {
        tell("The run changed no file that is on record.");
    }
    changes.caveats().iter().for_each(|caveat| tell(caveat));
    Ok(Exit::Success)
}

pub(super) async fn restore(
    runs: &Runs,
    run: &RunId,
    direction: Direction,
    all: bool,
) -> Result<Exit, Error> {
    if runs.check_may_answer().is_err() {
        return Err(
            "only the owner of the runs can undo one, and not from a process that a run started"
                .into(),
        );
    }
    let (extent, flag) = if all { (Extent::All, " --all") } else { (Extent::Safe, "") };
    let (done, mut lines) = RunChanges::of(runs, run).await?.restore(direction, extent).await?;
    if direction == Direction::Undo && !done.restored.is_empty() {
        lines.push(format!("To take this back: llm-do runs redo {}{flag}", short_id(run)));
    }
    let printed = print(&clean(&lines.join("\n")));
    Ok(if done.failed.is_empty() { printed } else { Exit::Failed })
}

/// A version as git sees it: its mode, and its text unless it is binary. Folders are not in a patch.
fn as_blob(version: &Version) -> Option<(&'static str, Option<&str>)> {
    match version {
        Version::File { mode, .. } if mode & 0o100 != 0 => Some(("100755", version.text())),
        Version::File { .. } | Version::Unknown => Some(("100644", version.text())),
        Version::Link(_) => Some(("120000", version.text())),
        Version::Absent | Version::Folder { .. } => None,
    }
}

/// The header and the two texts of each part of the patch for one change, as `git apply` takes them.
/// `None` stands for a part that is not text.
fn sections<'a>(
    path: &Path,
    old: &'a Version,
    new: &'a Version,
) -> Vec<Option<(String, &'a str, &'a str)>> {
    let [a, b] = ["a", "b"].map(|side| quoted(&Path::new(side).join(path)));
    let (before, after) = (as_blob(old), as_blob(new));
    let modes = match (before, after) {
        (None, None) => return Vec::new(),
        (Some(_), Some(_))
            if matches!(old, Version::Link(_)) != matches!(new, Version::Link(_)) =>
        {
            return [sections(path, old, &Version::Absent), sections(path, &Version::Absent, new)]
                .concat();
        }
        (None, Some((mode, _))) => format!("new file mode {mode}\n"),
        (Some((mode, _)), None) => format!("deleted file mode {mode}\n"),
        (Some((old, _)), Some((new, _))) if old != new => {
            format!("old mode {old}\nnew mode {new}\n")
        }
        _ => String::new(),
    };
    let header = format!("diff --git {a} {b}\n{modes}");
    let [from, to] =
        [(before, a), (after, b)].map(|(blob, name)| blob.map_or("/dev/null".into(), |_| name));
    match [before, after].map(|blob| blob.map_or(Some(""), |(_, text)| text)) {
        [Some(old), Some(new)] if old == new && modes.is_empty() => Vec::new(),
        [Some(old), Some(new)] if old == new => vec![Some((header, "", ""))],
        [Some(old), Some(new)] => vec![Some((format!("{header}--- {from}\n+++ {to}"), old, new))],
        _ => vec![None],
    }
}
