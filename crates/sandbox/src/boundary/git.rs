//! Finds the files that git would later execute or read settings from.

use std::{
    fs,
    io::{Seek, Write},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use llm_do_runtime::environment::Environment;

use crate::{paths::real, programs::find_program};

/// Settings whose value is a path, which need not exist yet.
const PATH_KEYS: [&str; 4] =
    ["core.hookspath", "core.fsmonitor", "core.attributesfile", "init.templatedir"];
/// Sections whose values are commands, or may be.
const COMMAND_SECTIONS: [&str; 12] = [
    "alias",
    "core",
    "credential",
    "diff",
    "difftool",
    "filter",
    "gpg",
    "hook",
    "merge",
    "mergetool",
    "pager",
    "sequence",
];
/// The settings files of the common git hook managers.
const HOOK_SETTINGS: [&str; 5] =
    [".husky", ".pre-commit-config.yaml", "lefthook.yml", ".lefthook.yml", ".overcommit.yml"];
/// The time limit for git. A configuration can include a named pipe, on which git would wait for
/// ever.
const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_OUTPUT_BYTES: u64 = 256 << 20;

/// The paths to protect in the repository that contains `folder`. They include all of `.git`:
/// besides hooks and settings, it holds files that point to other files, and the history, which an
/// undo could not restore.
pub(crate) fn protected_paths(
    folder: &Path,
    settings: &Settings,
    environment: &Environment,
) -> Vec<PathBuf> {
    let mut paths = vec![folder.join(".git")];
    paths.extend(pointed_to(folder));
    let is_top = |above: &&Path| above.join(".git/HEAD").exists() || above.join(".git").is_file();
    let top = folder.ancestors().find(is_top).unwrap_or(folder);
    paths.extend(HOOK_SETTINGS.iter().map(|name| top.join(name)).filter(|path| path.exists()));
    let mut hook_folders = vec![top.join(".git/hooks")];
    for Setting { origin, key, value } in &settings.0 {
        let file = origin.strip_prefix("file:").map(|file| top.join(file));
        let (section, named) =
            (key.split('.').next().unwrap_or_default(), environment.expand_home(value));
        if section.starts_with("include") {
            paths.extend(file.as_ref().and_then(|file| Some(file.parent()?.join(&named))));
        } else if PATH_KEYS.contains(&key.as_str())
            && !["true", "false", ""].contains(&value.as_str())
        {
            hook_folders.extend((key == PATH_KEYS[0]).then(|| top.join(&named)));
            paths.push(top.join(named));
        } else if COMMAND_SECTIONS.contains(&section) {
            let words = value.split([' ', '"', '\'', '!', ';']).map(|word| top.join(word));
            paths.extend(words.filter(|path| path.is_file()));
        }
        paths.extend(file);
    }
    // A hook is often a link to a script in the tree.
    paths.extend(
        hook_folders.iter().flat_map(fs::read_dir).flatten().flatten().map(|hook| hook.path()),
    );
    paths.sort();
    paths.dedup();
    paths
}

/// The origin of a setting that came in variables.
pub(crate) const FROM_VARIABLES: &str = "command line:";

/// The variables that give git these settings, which win over those of any file.
pub fn variables<'a>(
    settings: impl IntoIterator<Item = (impl Into<String>, &'a str)>,
) -> Vec<(String, String)> {
    let mut variables = Vec::new();
    for (number, (key, value)) in settings.into_iter().enumerate() {
        variables.push((format!("GIT_CONFIG_KEY_{number}"), key.into()));
        variables.push((format!("GIT_CONFIG_VALUE_{number}"), value.into()));
    }
    variables.push(("GIT_CONFIG_COUNT".into(), (variables.len() / 2).to_string()));
    variables
}

pub(crate) struct Setting {
    /// Such as `file:.git/config`.
    pub(crate) origin: String,
    pub(crate) key: String,
    pub(crate) value: String,
}

/// Git's settings for one folder, with those that win last.
pub(crate) struct Settings(pub(crate) Vec<Setting>);

impl Settings {
    /// Listing the settings runs nothing that they name.
    pub(crate) fn of(folder: &Path, environment: &Environment) -> Self {
        let list = |mut git: Command| {
            output_of(git.args(["config", "--null", "--show-origin", "--list"]), &[])
        };
        let listed = command(folder, environment).and_then(list).unwrap_or_default();
        let listed = String::from_utf8_lossy(&listed);
        let fields: Vec<_> = listed.split('\0').collect();
        let setting = |pair: &[&str]| {
            let (key, value) = pair[1].split_once('\n').unwrap_or((pair[1], ""));
            Setting { origin: pair[0].into(), key: key.into(), value: value.into() }
        };
        Self(fields.chunks_exact(2).map(setting).collect())
    }
}

/// The user's git, set to run in `folder`.
pub(crate) fn command(folder: &Path, environment: &Environment) -> Option<Command> {
    let mut git = environment.command(find_program("git", environment)?);
    git.current_dir(folder);
    Some(git)
}

/// What `git` prints when it is given `input`, if it succeeds in time.
pub(crate) fn output_of(git: &mut Command, input: &[u8]) -> Option<Vec<u8>> {
    let mut output = tempfile::tempfile().ok()?;
    git.stdin(Stdio::null()).stderr(Stdio::null()).stdout(output.try_clone().ok()?);
    if !input.is_empty() {
        let mut file = tempfile::tempfile().ok()?;
        file.write_all(input).and_then(|()| file.rewind()).ok()?;
        git.stdin(file);
    }
    let (mut git, started) = (git.spawn().ok()?, Instant::now());
    while git.try_wait().ok()?.is_none() {
        if started.elapsed() > TIMEOUT {
            let _ = git.kill();
        }
        std::thread::sleep(Duration::from_micros(200));
    }
    output.rewind().ok()?;
    git.wait()
        .ok()?
        .success()
        .then(|| llm_do_worktree::text::read_at_most(output, MAX_OUTPUT_BYTES).ok())?
}

fn read_pointer(file: &Path) -> Option<String> {
    Some(file.is_file().then(|| fs::read_to_string(file))?.ok()?.trim().to_owned())
}

/// The git directory, if `.git` in `folder` is a file that points to one.
pub(crate) fn pointed_to(folder: &Path) -> Option<PathBuf> {
    Some(folder.join(read_pointer(&folder.join(".git"))?.strip_prefix("gitdir:")?.trim()))
}

/// The git directories of a linked worktree or a submodule. The `.git` file could name any folder,
/// so it is trusted only if that folder points back to it.
pub(crate) fn linked_folders(folder: &Path) -> Vec<PathBuf> {
    let Some(own) = pointed_to(folder).map(|own| real(&own)).filter(|own| !own.starts_with(folder))
    else {
        return Vec::new();
    };
    let config = read_pointer(&own.join("config")).unwrap_or_default();
    let of_submodule = config.lines().find_map(|line| line.trim().strip_prefix("worktree = "));
    let of_worktree = read_pointer(&own.join("gitdir")).map(|file| own.join(file).join(".."));
    if of_worktree
        .or(of_submodule.map(|tree| own.join(tree)))
        .is_none_or(|tree| real(&tree) != folder)
    {
        return Vec::new();
    }
    let common = read_pointer(&own.join("commondir")).map(|common| real(&own.join(common)));
    common.into_iter().chain([own]).collect()
}

/// Whether git would treat `folder` itself as a git directory, as it does a bare repository.
pub(crate) fn is_history(folder: &Path) -> bool {
    let has = |name| folder.join(name).symlink_metadata().is_ok();
    has("HEAD") && (has("commondir") || (has("objects") && has("refs")))
}

/// Whether `path`, relative to `root`, is inside a git directory, or could turn a folder into one.
pub(super) fn is_part_of_a_repository(root: &Path, path: &Path) -> bool {
    path.iter().any(|part| part.eq_ignore_ascii_case(".git"))
        || path.file_name().is_some_and(|name| name == "HEAD")
        || path.ancestors().skip(1).any(|above| root.join(above).join("HEAD").is_file())
}

/// Whether the git directory `folder` is as `git init` or `git clone` leaves it, with no hook or
/// command to run.
pub(crate) fn is_harmless(folder: &Path) -> bool {
    const SECTIONS: [&str; 5] = ["[branch ", "[core]", "[extensions]", "[remote ", "[user]"];
    const KEYS: &str = "bare email fetch filemode ignorecase logallrefupdates merge name objectformat \
        refstorage remote repositoryformatversion symlinks url";
    const POINTERS: [&str; 6] =
        ["commondir", "config.worktree", "modules", "rebase-merge", "sequencer", "worktrees"];
    let is_plain = |line: &str| match line.trim().split_once('=') {
        Some((key, value)) => {
            KEYS.split_whitespace().any(|plain| plain == key.trim())
                && !value.contains("::")
                && !value.ends_with('\\')
        }
        None => SECTIONS.iter().any(|plain| line.starts_with(plain)) && line.ends_with(']'),
    };
    let is_link = |name| folder.join(name).is_symlink();
    let hooks = fs::read_dir(folder.join("hooks"));
    let has_only_samples = hooks.map_or(!folder.join("hooks").exists(), |mut hooks| {
        hooks.all(|hook| {
            hook.is_ok_and(|hook| hook.path().extension().is_some_and(|ending| ending == "sample"))
        })
    });
    has_only_samples
        && !is_link("hooks")
        && !is_link("config")
        && POINTERS.iter().all(|name| folder.join(name).symlink_metadata().is_err())
        && read_pointer(&folder.join("config")).is_some_and(|config| config.lines().all(is_plain))
}

/// The files that the stashes of the repository at `top` have changed or added, each as its object
/// and its path. Listing them runs nothing that the repository names.
pub fn stashed(top: &Path, environment: &Environment) -> Vec<(String, PathBuf)> {
    let list = |arguments: &str, input: &str| {
        let mut git = command(top, environment)?;
        git.env("GIT_NO_LAZY_FETCH", "1").env("GIT_ALLOW_PROTOCOL", "none");
        git.args(["-c", "core.fsmonitor=false"]).args(arguments.split(' '));
        Some(String::from_utf8_lossy(&output_of(&mut git, input.as_bytes())?).into_owned())
    };
    let stashes = list("rev-list --walk-reflogs --parents refs/stash --", "").unwrap_or_default();
    if stashes.is_empty() {
        return Vec::new();
    }
    // A stash's parents are the commit that it was made on, the index, and the untracked files.
    let mut comparisons = String::new();
    for line in stashes.lines() {
        if let [stash, base, others @ ..] = &line.split(' ').collect::<Vec<_>>()[..] {
            comparisons += &format!("{stash} {base}\n");
            comparisons.extend(others.iter().map(|commit| format!("{commit}\n")));
        }
    }
    let changes =
        list("diff-tree --stdin --root -r -z --no-commit-id --diff-filter=d", &comparisons)
            .unwrap_or_default();
    // Each change has the two modes, the two objects and a letter, and then the path.
    let fields: Vec<_> = changes.split('\0').collect();
    fields
        .chunks_exact(2)
        .filter_map(|change| Some((change[0].split(' ').nth(3)?.into(), change[1].into())))
        .collect()
}

/// The settings files of the submodules whose history is in the git directory `history`.
pub(crate) fn settings_of_submodules(history: &Path) -> Vec<PathBuf> {
    let (mut files, mut pending) = (Vec::new(), vec![history.join("modules")]);
    while let Some(folder) = pending.pop() {
        if folder.join("HEAD").is_file() {
            files.push(folder.join("config"));
            pending.push(folder.join("modules"));
        } else {
            let inside = folder.read_dir().into_iter().flatten().flatten();
            pending.extend(
                inside
                    .filter(|it| it.file_type().is_ok_and(|kind| kind.is_dir()))
                    .map(|it| it.path()),
            );
        }
    }
    files
}
