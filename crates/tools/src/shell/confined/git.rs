//! `git log`, `diff`, `show` and `status`. Their options can write and run programs, and so can a
//! repository's own configuration.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use llm_do_runtime::{ToolContext, ToolError};
use llm_do_sandbox::{
    SingleProgram,
    boundary::{Access, git},
    process::Job,
};
use tokio::process::Command;

use super::{
    Gate,
    words::{lists, refuse},
};
use crate::root::Root;

const LONG: &str = "abbrev abbrev-commit after all all-match ancestry-path author before binary boundary branch branches \
    cached check cherry-pick color color-words committer compact-summary count date date-order decorate diff-algorithm \
    diff-filter dirstat exit-code find-copies find-renames first-parent fixed-strings follow format full-history \
    full-index function-context graph grep histogram ignore-all-space ignore-blank-lines ignore-space-at-eol \
    ignore-space-change ignored inter-hunk-context invert-grep left-right long max-count max-parents merge-base merges \
    min-parents minimal name-only name-status no-abbrev no-color no-decorate no-ext-diff no-merges no-patch no-prefix \
    no-renames no-textconv not numstat oneline parents patch patience pickaxe-regex porcelain pretty quiet raw \
    regexp-ignore-case relative relative-date remotes reverse short shortstat show-stash since skip staged stat summary \
    tags text topo-order unified until untracked-files verbose word-diff";

/// The long options that make `git log` print, search or point to the content of files.
const SHOWING_CONTENT: &str =
    "binary check color-words function-context patch raw unified word-diff";

const SETTINGS: [(&str, &str); 10] = [
    ("core.quotePath", "false"),
    ("core.fsmonitor", "false"),
    ("core.hooksPath", "/dev/null"),
    ("core.attributesFile", "/dev/null"),
    ("core.excludesFile", "/dev/null"),
    ("diff.orderFile", "/dev/null"),
    ("mailmap.file", "/dev/null"),
    ("log.showSignature", "false"),
    ("status.submoduleSummary", "false"),
    ("diff.submodule", "short"),
];
const SIGNATURE_PROGRAMS: [&str; 4] =
    ["gpg.program", "gpg.openpgp.program", "gpg.ssh.program", "gpg.x509.program"];

const VARIABLES: [(&str, &str); 8] = [
    ("GIT_DIR", ".git"),
    ("GIT_WORK_TREE", "."),
    ("GIT_CONFIG_GLOBAL", "/dev/null"),
    ("GIT_CONFIG_NOSYSTEM", "1"),
    ("GIT_ATTR_NOSYSTEM", "1"),
    ("GIT_OPTIONAL_LOCKS", "0"),
    // A partial clone would otherwise fetch what it lacks.
    ("GIT_NO_LAZY_FETCH", "1"),
    ("GIT_ALLOW_PROTOCOL", "none"),
];

pub(super) fn check(words: &[String], root: &Root) -> Result<Vec<String>, ToolError> {
    let words = words.strip_prefix(&["--no-pager".to_owned()]).unwrap_or(words);
    let (action, rest) = match words {
        [action, rest @ ..] if lists("diff log show status", action) => (action, rest),
        _ => {
            return Err(ToolError::new(
                "only `git log`, `git diff`, `git show` and `git status` are allowed, with no option before them",
            ));
        }
    };
    if !root.path().join(".git").exists() {
        return Err(ToolError::new(
            "the current folder is not the top of a git repository, and git may not look above it",
        ));
    }
    // Words after `--` are checked alike, since an option before it may take the `--` as its value.
    for word in rest {
        match word.strip_prefix('-') {
            Some(option) if is_harmless(option) => {}
            Some(_) => return Err(refuse("git", word)),
            // A git revision passes this check too, since as a path it stays inside the folder.
            None => drop(root.resolve(word)?),
        }
    }
    let guards: &[&str] =
        if action == "status" { &[] } else { &["--no-ext-diff", "--no-textconv"] };
    let fixed = ["--no-pager", action, "--ignore-submodules=dirty"]
        .into_iter()
        .chain(guards.iter().copied());
    Ok(fixed.map(String::from).chain(rest.iter().cloned()).collect())
}

/// `option` is without its first dash.
fn is_harmless(option: &str) -> bool {
    let is_count = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'%');
    match option.split_at_checked(1) {
        Some(("-", long)) => long.is_empty() || lists(LONG, long.split('=').next().unwrap_or(long)),
        Some(("S" | "G" | "L", _)) => true,
        Some(("n" | "U" | "M" | "C" | "B", count)) => is_count(count),
        Some(_) => {
            is_count(option)
                || lists("uall uno unormal", option)
                || option.chars().all(|letter| "abEFimpRsuvwWz".contains(letter))
        }
        None => false,
    }
}

/// Disables everything in the repository's configuration that could make git run a program or write
/// a file.
pub(super) async fn disarm(
    commands: [&mut Command; 2],
    mut probe: Command,
    context: &ToolContext,
) -> Result<(), ToolError> {
    // No single setting disables all filters, so find each one and empty it.
    probe.envs(VARIABLES).args(["config", "--null", "--name-only", "--get-regexp", r"^filter\."]);
    let job = Job {
        command: probe,
        stdin: None,
        time_limit: Duration::from_secs(10),
        kept_bytes: 64 << 10,
        shows_stdout: false,
    };
    let listed = job.run(context).await?;
    let (filters, truncated) = listed.stdout.into_text();
    if truncated || !matches!(listed.exit_code, Some(0 | 1)) || filters.contains('\u{fffd}') {
        return Err(ToolError::new(format!(
            "cannot read the repository's configuration: {}",
            listed.stderr.into_text().0.trim()
        )));
    }
    let emptied = filters.split_terminator('\0').chain(SIGNATURE_PROGRAMS).map(|key| (key, ""));
    // `git diff` rewrites the index even without optional locks. If the kernel blocks that write,
    // the refresh can stay on, so that files which were only touched are left out.
    let refresh =
        ("diff.autoRefreshIndex", if SingleProgram::is_supported() { "true" } else { "false" });
    let settings = SETTINGS.into_iter().chain([refresh]).chain(emptied);
    let settings = git::variables(settings);
    for command in commands {
        command.envs(VARIABLES).envs(settings.clone());
    }
    Ok(())
}

/// The paths in the index. `probe` has been disarmed.
pub(super) async fn tracked_paths(
    mut probe: Command,
    context: &ToolContext,
) -> Result<Vec<String>, ToolError> {
    probe.args(["ls-files", "-z"]);
    let time_limit = Duration::from_secs(10);
    let job =
        Job { command: probe, stdin: None, time_limit, kept_bytes: 256 << 20, shows_stdout: false };
    let listed = job.run(context).await?;
    let (paths, is_cut) = listed.stdout.into_text();
    if is_cut || listed.exit_code != Some(0) {
        let why = listed.stderr.into_text().0;
        return Err(ToolError::new(format!("cannot list the repository's files: {}", why.trim())));
    }
    Ok(paths.split_terminator('\0').map(String::from).collect())
}

/// Keeps the files that a model may not read out of git's output. `arguments` are from [`check`].
pub(super) fn obey(
    arguments: &mut Vec<String>,
    tracked: &[String],
    gate: &mut Gate,
) -> Result<(), ToolError> {
    let action = arguments[1].clone();
    // A word may name a file as `HEAD:path`, `:0:path` or `-L1,5:path`.
    for word in arguments.iter().filter(|_| action != "status") {
        let suffixes = word.match_indices(':').map(|(at, _)| &word[at + 1..]);
        for path in suffixes.chain([word.as_str()]).filter(|path| !path.starts_with('-')) {
            match gate.access(Path::new(path)) {
                Ok(Access::Open) | Err(_) => {}
                Ok(access) => return Err(gate.refuse(path, &access)),
            }
        }
    }
    let has = |options: &str, letters: &str| {
        arguments.iter().find(|word| match word.strip_prefix("--") {
            Some(long) => {
                lists(options, long) || lists(options, long.split('=').next().unwrap_or(long))
            }
            None => {
                word.starts_with('-')
                    && !lists("-uall -uno -unormal", word)
                    && word.contains(|it| letters.contains(it))
            }
        })
    };
    let shows_content = action == "show" || has(SHOWING_CONTENT, "GSUWpu").is_some();
    let follows_one_file =
        has("follow", "").is_some() || arguments.iter().any(|word| word.starts_with("-L"));
    let mut hidden = BTreeSet::new();
    for path in tracked {
        match gate.access_to_tracked(Path::new(path)) {
            Access::Open => {}
            // Name a denied folder once, and not each of its files.
            Access::Refused(_) => {
                let is_refused =
                    |above: &&Path| matches!(gate.access_to_tracked(above), Access::Refused(_));
                let top = Path::new(path).ancestors().take_while(is_refused).last();
                hidden.extend(top.map(|top| top.to_string_lossy().into_owned()));
            }
            _ => {
                hidden.insert(path.clone());
                if action == "diff" || (shows_content && action != "status") {
                    gate.leave_out(path.clone());
                }
            }
        }
    }
    match (action.as_str(), has("verbose porcelain=v2 porcelain=2", "v")) {
        _ if hidden.is_empty() => {}
        ("status", Some(option)) => {
            return Err(ToolError::new(format!(
                "`git status {option}` would show files that may not be read; leave that option out"
            )));
        }
        ("status", None) => {}
        ("log", _) if !shows_content || follows_one_file => {}
        // The first is there for an option at the end, which would take it as its value.
        _ => arguments.extend(
            [".git".to_owned()]
                .iter()
                .chain(&hidden)
                .map(|path| format!(":(exclude,literal){path}")),
        ),
    }
    Ok(())
}

/// Where a linked worktree or a submodule keeps the folder's history.
pub(super) fn history_folders(folder: &Path) -> Vec<PathBuf> {
    let pointer = |file: PathBuf| {
        Some(file).filter(|file| file.is_file()).and_then(|file| fs::read_to_string(file).ok())
    };
    let own = pointer(folder.join(".git"))
        .and_then(|text| Some(folder.join(text.strip_prefix("gitdir:")?.trim())));
    let common =
        own.as_ref().and_then(|own| Some(own.join(pointer(own.join("commondir"))?.trim())));
    own.into_iter().chain(common).filter(|history| history.join("HEAD").is_file()).collect()
}
