//! What watches over one sandboxed command, and tidies up after it.

use std::{
    collections::BTreeSet,
    fs::{self, Permissions as FileMode},
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use llm_do_worktree::{Trace, is_placeholder};

use super::{
    Aftermath,
    git_view::GitView,
    placeholder::Placeholder,
    site::Site,
    supervisor::Supervisor,
    survey::{Finding, Rules},
};
use crate::{
    boundary::{Access, Credentials, ReadPolicy, git},
    paths::real,
};

const BLOCKED_ENDING: &str = "blocked-by-llm-do";

/// Lives as long as one command.
///
/// A mount can protect only a path that is known in advance. So a dangerous file that a command
/// creates under a new name, such as a hook in a new repository, is found afterwards and renamed.
pub struct Guard {
    pub(super) site: Arc<Site>,
    pub(super) rules: Rules,
    pub(super) before: BTreeSet<(PathBuf, Finding)>,
    pub(super) placeholders: Vec<Placeholder>,
    pub(super) supervisor: Supervisor,
    pub(super) trace: Option<Arc<Trace>>,
    /// The files in the working folder that are masked or hidden, by their paths from it.
    pub(super) covered: Vec<PathBuf>,
    pub(super) credentials: Credentials,
    pub(super) policy: ReadPolicy,
    pub(super) lacks_the_rest: bool,
    /// The command has the views' files mounted.
    pub(super) _git_views: Vec<Arc<GitView>>,
    pub(super) is_finished: bool,
}

impl Guard {
    /// The credentials of the files that are masked for the command.
    pub fn credentials(&self) -> &Credentials {
        &self.credentials
    }

    /// For a command that is still running: renames the dangerous files that it has created, and
    /// records what it has changed. It returns a message if it has renamed any. If someone has made
    /// a file that the command may not read, the command is ended.
    pub fn catch_up(&self) -> Option<String> {
        let findings = self.survey();
        let warning = self.sweep(&findings);
        let (root, own) = (&self.site.root, &self.site.own_secrets);
        let may_be_closed = findings.iter().filter(|(path, finding)| {
            matches!(finding, Finding::Hidden | Finding::MaybeSecret)
                && !self.covered.contains(path)
        });
        let is_unguarded = |whole: &PathBuf| {
            !own.is_being_written(whole)
                && !own.has(whole)
                && !whole.is_symlink()
                && !matches!(self.policy.access(whole), Access::Open)
        };
        if let Some(whole) = may_be_closed.map(|(path, _)| root.join(path)).find(is_unguarded) {
            let _ = self.supervisor.unguarded.set(whole);
        }
        if let Some(trace) = &self.trace {
            trace.catch_up();
        }
        warning
    }

    fn survey(&self) -> BTreeSet<(PathBuf, Finding)> {
        let root = &self.site.root;
        self.site
            .surveys
            .with(root, |survey| survey.with_new_folders_opened(root, &self.rules, &self.before))
    }

    fn sweep(&self, findings: &BTreeSet<(PathBuf, Finding)>) -> Option<String> {
        let (root, mut blocked) = (&self.site.root, Vec::new());
        for (path, finding) in findings.difference(&self.before) {
            let whole = root.join(path);
            let planted = match finding {
                Finding::Channel => {
                    self.site.own_channels().insert(path.clone());
                    continue;
                }
                _ if whole.symlink_metadata().is_ok_and(|found| is_placeholder(&found))
                    && whole.read_dir().is_ok_and(|mut inside| inside.next().is_none()) =>
                {
                    continue;
                }
                Finding::Repository if is_harmless(root, &whole) => continue,
                Finding::Repository if whole.ends_with(".git") => whole,
                Finding::Repository => whole.join("HEAD"),
                Finding::ReadOnly => whole,
                Finding::Hidden | Finding::MaybeSecret | Finding::Unlisted => continue,
            };
            if let Ok(renamed) = block(&planted) {
                let [old, new] =
                    [&planted, &renamed].map(|path| path.strip_prefix(root).unwrap_or(path));
                if let Some(trace) = &self.trace {
                    trace.touch(new, true);
                }
                blocked.push(format!("`{}`", old.display()));
            }
        }
        (!blocked.is_empty()).then(|| {
            format!("a sandboxed command may not create {}, so `.{BLOCKED_ENDING}` has been added to the name", blocked.join(", "))
        })
    }

    /// To be called once the command has ended.
    pub fn finish(mut self) -> Aftermath {
        self.is_finished = true;
        let seen = self.supervisor.finish();
        self.site.own_secrets.settle();
        let attempted = |paths: &[PathBuf]| {
            paths.iter().filter(|path| seen.touched.reaches(path)).cloned().collect()
        };
        Aftermath {
            warnings: seen
                .ending
                .as_ref()
                .map(ToString::to_string)
                .into_iter()
                .chain(self.sweep(&self.survey()))
                .collect(),
            beyond_undo: self
                .trace
                .as_ref()
                .map_or(Vec::new(), |trace| attempted(&trace.read_only)),
            covered: attempted(&self.covered),
            all_covered: std::mem::take(&mut self.covered),
            lacked_the_rest: self.lacks_the_rest,
            touched: seen.touched,
        }
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        if !self.is_finished {
            // The command has only just been killed, and its processes need a moment to go.
            std::thread::sleep(Duration::from_millis(20));
            self.sweep(&self.survey());
            self.site.own_secrets.settle();
        }
        self.placeholders.clear();
    }
}

/// Whether the repository at `path` has nothing to run, or only points into the protected one.
fn is_harmless(root: &Path, path: &Path) -> bool {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => git::is_harmless(path),
        Ok(found) if found.is_file() => {
            let target = path.parent().and_then(git::pointed_to);
            target.is_some_and(|target| {
                target.starts_with(root.join(".git")) && real(&target) == target
            })
        }
        _ => false,
    }
}

/// Renames `path`, and returns its new name.
fn block(path: &Path) -> io::Result<PathBuf> {
    // The command may have removed the folder's write permission. Restore it, to be able to rename.
    if let Some(folder) = path.parent() {
        let mode = folder.metadata()?.permissions().mode();
        if mode & 0o700 != 0o700 {
            fs::set_permissions(folder, FileMode::from_mode(mode | 0o700))?;
        }
    }
    let mut blocked = path.with_added_extension(BLOCKED_ENDING);
    while blocked.symlink_metadata().is_ok() {
        blocked = path.with_added_extension(format!("{}.{BLOCKED_ENDING}", fastrand::u32(..)));
    }
    fs::rename(path, &blocked)?;
    Ok(blocked)
}
