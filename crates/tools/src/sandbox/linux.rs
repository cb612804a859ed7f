//! What the sandboxed commands of one run or chat share, and the guard around each of them.

use std::{
    collections::BTreeSet,
    fs::{self, File, Permissions as FileMode},
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use llm_do_worktree::is_placeholder;
use tempfile::TempDir;

use super::{
    Permissions,
    enter::{self, Namespaces},
    layout::Layout,
    placeholder::Placeholder,
    survey::{Finding, Rules, Survey},
    variables,
};
use crate::{
    boundary::{Boundary, git, real},
    process::find_program,
};

const BLOCKED_ENDING: &str = "blocked-by-llm-do";

pub(crate) struct Sandbox {
    pub(super) boundary: Boundary,
    /// The working folder's real path.
    pub(super) root: PathBuf,
    /// A temporary folder on the host. It holds the commands' `/tmp` and home, and the files that
    /// are mounted over hidden ones.
    private: TempDir,
    namespaces: Arc<Namespaces>,
    survey: Mutex<Survey>,
}

impl Sandbox {
    /// Runs a command that does nothing, and says why if that fails.
    pub(crate) fn probe(boundary: &Boundary) -> Result<(), String> {
        let root = real(&boundary.environment.folder());
        if boundary.home().is_some_and(|home| real(&home).starts_with(&root)) {
            return Err(
                "the working folder contains your home; start in the folder of one project".into(),
            );
        }
        if boundary.hidden(&root, &[]).paths.iter().any(|hidden| root.starts_with(hidden)) {
            return Err(
                "the working folder is one that holds credentials, or llm-do's configuration"
                    .into(),
            );
        }
        let attempt = || {
            let sandbox = Self::open(boundary)?;
            let mut command = sandbox.shell()?;
            let layout = Layout::of_system(&sandbox, &boundary.hidden(&root, &[]))?;
            enter::confine(command.args(["-c", ":"]), sandbox.namespaces.clone(), &layout)?;
            let output = command.stdin(Stdio::null()).output()?;
            let complaint = String::from_utf8_lossy(&output.stderr).trim().to_owned();
            output.status.success().then_some(()).ok_or_else(|| io::Error::other(complaint))
        };
        attempt().map_err(|error| {
            let is_apparmor = fs::read_to_string("/proc/sys/kernel/apparmor_restrict_unprivileged_userns");
            let hint = match is_apparmor.is_ok_and(|setting| setting.trim() == "1") {
                true => "AppArmor restricts user namespaces here, and docs/security.md has a profile that allows them",
                false => "it needs Linux 5.12, and user namespaces, which containers often forbid",
            };
            format!("{error}; {hint}")
        })
    }

    pub(crate) fn open(boundary: &Boundary) -> io::Result<Self> {
        let root = real(&boundary.environment.folder());
        let places =
            [std::env::temp_dir(), "/var/tmp".into(), "/dev/shm".into()].map(|place| real(&place));
        let place = places.iter().find(|place| !place.starts_with(&root) && place.is_dir());
        let place = place.ok_or_else(|| {
            io::Error::other("there is no temporary folder outside the working folder")
        })?;
        let private = tempfile::Builder::new()
            .prefix("llm-do-")
            .permissions(FileMode::from_mode(0o700))
            .tempdir_in(place)?;
        for name in ["tmp", "home", "shm", "stage", "empty"] {
            fs::create_dir(private.path().join(name))?;
        }
        File::create(private.path().join("unreadable"))?
            .set_permissions(FileMode::from_mode(0o0))?;
        let namespaces = Arc::new(Namespaces::create(Self::shell_of(boundary)?, &root)?);
        Ok(Self { boundary: boundary.clone(), root, private, namespaces, survey: Mutex::default() })
    }

    fn shell_of(boundary: &Boundary) -> io::Result<Command> {
        let shell = find_program("sh", &boundary.environment)
            .ok_or_else(|| io::Error::other("`sh` is not installed"))?;
        let mut command = Command::new(shell);
        command.env_clear();
        Ok(command)
    }

    fn shell(&self) -> io::Result<Command> {
        Self::shell_of(&self.boundary)
    }

    pub(super) fn private(&self, name: &str) -> PathBuf {
        self.private.path().join(name)
    }

    fn survey(&self) -> MutexGuard<'_, Survey> {
        self.survey.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Has `command` run in the sandbox. The guard must live until the command has ended.
    pub(crate) fn confine(
        self: &Arc<Self>,
        command: &mut Command,
        permissions: &Permissions,
    ) -> io::Result<Guard> {
        let hidden = self.boundary.hidden(&self.root, &permissions.deny);
        let protected = self
            .boundary
            .protected(&self.root)
            .map_err(|error| io::Error::other(error.to_string()))?;
        let rules = Rules::new(&permissions.deny, protected.names.clone());
        let (findings, own_channels) = {
            let mut survey = self.survey();
            (survey.of(&self.root, &rules)?, survey.own_channels.clone())
        };
        let mut layout = Layout::of_system(self, &hidden)?;
        let is_foreign = |(path, finding): &&(PathBuf, Finding)| {
            *finding != Finding::Channel || !own_channels.contains(path)
        };
        layout.hide_findings(findings.iter().filter(is_foreign));
        if permissions.may_write && rules.unwritable.covering(Path::new("")).is_none() {
            let named = rules.unwritable.named().map(|path| self.root.join(path));
            let found = findings
                .iter()
                .filter(|(_, finding)| finding.is_read_only())
                .map(|(path, _)| self.root.join(path));
            layout.allow_writes_but(
                protected.paths.into_iter().chain(hidden.own).chain(named).chain(found),
            )?;
        }
        variables::filter(command, &self.boundary.environment, &permissions.passed_variables);
        enter::confine(command, self.namespaces.clone(), &layout)?;
        Ok(Guard {
            sandbox: self.clone(),
            rules,
            before: findings,
            placeholders: layout.placeholders,
            is_finished: false,
        })
    }
}

/// Lives as long as one command.
///
/// A mount can protect only a path that is known in advance. So a dangerous file that a command
/// creates under a new name, such as a hook in a new repository, is found afterwards and renamed.
pub(crate) struct Guard {
    sandbox: Arc<Sandbox>,
    rules: Rules,
    before: BTreeSet<(PathBuf, Finding)>,
    placeholders: Vec<Placeholder>,
    is_finished: bool,
}

impl Guard {
    /// Renames the dangerous files that the command has created so far. If there were any, it
    /// returns a message for the model and the user.
    pub(crate) fn sweep(&self) -> Option<String> {
        let (root, mut survey) = (&self.sandbox.root, self.sandbox.survey());
        let mut blocked = Vec::new();
        let findings = survey.with_new_folders_opened(root, &self.rules, &self.before);
        for (path, finding) in findings.difference(&self.before) {
            let (path, whole) = (path.clone(), root.join(path));
            let planted = match finding {
                Finding::Channel => {
                    survey.own_channels.insert(path);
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
                Finding::Hidden | Finding::Unlisted => continue,
            };
            if block(&planted).is_ok() {
                blocked.push(format!(
                    "`{}`",
                    planted.strip_prefix(root).unwrap_or(&planted).display()
                ));
            }
        }
        (!blocked.is_empty()).then(|| {
            format!("a sandboxed command may not create {}, so `.{BLOCKED_ENDING}` has been added to the name", blocked.join(", "))
        })
    }

    /// The last [`sweep`](Self::sweep), once the command has ended.
    pub(crate) fn finish(mut self) -> Option<String> {
        self.is_finished = true;
        self.sweep()
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        if !self.is_finished {
            // The command has only just been killed, and its processes need a moment to go.
            std::thread::sleep(Duration::from_millis(20));
            self.sweep();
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

fn block(path: &Path) -> io::Result<()> {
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
    fs::rename(path, blocked)
}
