//! Finds the writers of stdin among the processes in `/proc`.

use std::{
    fs,
    os::unix::fs::{FileTypeExt, PermissionsExt},
    path::Path,
};

const STDIN: &str = "/proc/self/fd/0";
/// The link to a descriptor has this permission if the descriptor is open for writing.
const OWNER_WRITES: u32 = 0o200;

/// Whether another command of a pipeline holds the other end of stdin.
pub(super) fn can_still_write() -> bool {
    has_writer(&processes(), std::process::id())
}

/// A process, and what it has to do with the pipe that is this process's stdin.
struct Process {
    id: u32,
    parent: u32,
    session: u32,
    /// `None` if its descriptors are hidden, as another user's are.
    pipe: Option<PipeUse>,
}

#[derive(Clone, Copy, Default)]
struct PipeUse {
    is_stdin: bool,
    /// The pipe is its stdout or its stderr.
    is_output: bool,
    can_write: bool,
}

/// Process groups cannot decide this: a script's commands all share one, and `timeout` makes its own.
fn has_writer(processes: &[Process], own_id: u32) -> bool {
    let others = || processes.iter().filter(|process| process.id != own_id);
    if others().any(|process| process.pipe.is_some_and(|pipe| pipe.is_output)) {
        return true;
    }
    // A member of the pipeline may be hidden, as under `sudo`, or may have put its stdout aside for
    // a moment. It is then known by its parent, which made the pipe and kept neither end.
    let find = |id| processes.iter().find(|process| process.id == id);
    let ancestors = std::iter::successors(find(own_id), |process| find(process.parent));
    let mut ancestors = ancestors.take(processes.len());
    let Some(maker) = ancestors.find(|process| !process.pipe.is_some_and(|pipe| pipe.is_stdin))
    else {
        return false;
    };
    let is_seen_elsewhere = others().any(|process| process.pipe.is_some_and(|pipe| pipe.can_write));
    let mut members =
        others().filter(|process| process.parent == maker.id && process.session == maker.session);
    maker.pipe.is_some_and(|pipe| !pipe.can_write)
        && members.any(|member| member.pipe.map_or(!is_seen_elsewhere, |pipe| pipe.can_write))
}

/// The live processes, or none if stdin is not a pipe.
fn processes() -> Vec<Process> {
    let is_pipe = fs::metadata(STDIN).is_ok_and(|stdin| stdin.file_type().is_fifo());
    let Some(pipe) = fs::read_link(STDIN).ok().filter(|_| is_pipe) else { return Vec::new() };
    let folders = fs::read_dir("/proc").into_iter().flatten().flatten();
    folders.filter_map(|folder| process(&folder.path(), &pipe)).collect()
}

fn process(folder: &Path, pipe: &Path) -> Option<Process> {
    let id = folder.file_name()?.to_str()?.parse().ok()?;
    let stat = fs::read(folder.join("stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    // The program's name comes before these, and may itself have spaces and brackets.
    let fields: Vec<_> = stat.rsplit_once(')')?.1.split_whitespace().take(4).collect();
    let [state, parent, _group, session] = fields[..] else { return None };
    if state == "Z" {
        return None;
    }
    Some(Process {
        id,
        parent: parent.parse().ok()?,
        session: session.parse().ok()?,
        pipe: use_of(pipe, folder),
    })
}

fn use_of(pipe: &Path, folder: &Path) -> Option<PipeUse> {
    let mut found = PipeUse::default();
    for descriptor in fs::read_dir(folder.join("fd")).ok()?.flatten() {
        match fs::read_link(descriptor.path()) {
            Ok(target) if target == pipe => {}
            Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => return None,
            _ => continue,
        }
        let Ok(link) = descriptor.metadata() else { continue };
        let can_write = link.permissions().mode() & OWNER_WRITES != 0;
        let number = descriptor.file_name();
        found.is_stdin |= number == "0";
        found.is_output |= can_write && (number == "1" || number == "2");
        found.can_write |= can_write;
    }
    Some(found)
}

#[cfg(test)]
mod tests {
    use super::*;

    const NONE: PipeUse = PipeUse { is_stdin: false, is_output: false, can_write: false };
    const UNRELATED: Option<PipeUse> = Some(NONE);
    const READS: Option<PipeUse> = Some(PipeUse { is_stdin: true, ..NONE });
    const HOLDS: Option<PipeUse> = Some(PipeUse { can_write: true, ..NONE });
    const PRINTS: Option<PipeUse> = Some(PipeUse { is_output: true, can_write: true, ..NONE });
    const HIDDEN: Option<PipeUse> = None;

    /// Whether llm-do waits, behind a wrapper whose parent has one other child.
    fn waits(parent: Option<PipeUse>, sibling: Option<PipeUse>) -> bool {
        let processes = [(1, 0, parent), (2, 1, sibling), (3, 1, READS), (4, 3, READS)]
            .map(|(id, parent, pipe)| Process { id, parent, session: 1, pipe });
        has_writer(&processes, 4)
    }

    #[test]
    fn a_member_of_the_pipeline_is_waited_for() {
        assert!(waits(UNRELATED, PRINTS));
        assert!(waits(UNRELATED, HOLDS), "its stdout is put aside");
        assert!(waits(UNRELATED, HIDDEN), "it runs under sudo");
        assert!(waits(HOLDS, PRINTS), "the parent has kept its copy");
        assert!(waits(PRINTS, UNRELATED), "as in `make > >(llm-do …)`");
    }

    #[test]
    fn a_pipe_that_was_left_open_is_not() {
        assert!(!waits(HOLDS, UNRELATED));
        assert!(!waits(HOLDS, HOLDS), "a fork has inherited the parent's end");
        assert!(!waits(HOLDS, HIDDEN));
        assert!(!waits(HIDDEN, HIDDEN), "as under sshd");
        assert!(!waits(READS, HIDDEN), "the writer is outside the container");
    }
}
