//! The one decision on what a model may read. Every tool that reads a file for a model asks it, and
//! the sandbox mounts the files as it says.

use std::{
    collections::VecDeque,
    fmt,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
    sync::Arc,
};

use llm_do_runtime::{
    events::{Rule, RunSettings},
    rules::DeniedPaths,
};

use llm_do_worktree::{is_rebuilt, text};

use super::{
    Boundary, Private,
    masking::{Credentials, Masked},
    secret_files::{SecretFile, is_private_key},
};
use crate::paths::{real, without_dots};

const TOOL: &str = "read_file";
/// A larger dotenv or settings file is secret as a whole. Of a possible key, this much is looked at.
const MAX_EXAMINED_BYTES: u64 = 1 << 20;

const MAX_SEARCHED_FILES: usize = 20_000;
/// These names are often links to a file of another name, which is then a dotenv file too.
const LINKED_NAMES: [&str; 5] =
    [".env", ".env.development", ".env.local", ".env.production", ".envrc"];

/// What a model may see of one file.
pub enum Access {
    /// It sees the file as it is.
    Open,
    /// It sees the file with placeholders for its credentials.
    Masked(Masked),
    /// It sees the file's name, and nothing of its content.
    Secret,
    /// It does not even find the file.
    Refused(Refusal),
}

/// Why a model may not even find a file.
pub enum Refusal {
    /// This rule denies it.
    Denied(Rule),
    /// It holds the user's credentials, or llm-do's state or configuration.
    Hidden,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Denied(rule) => write!(f, "it is denied by the rule `{rule}`"),
            Self::Hidden => f.write_str(
                "it is hidden, since it holds credentials, or llm-do's state or configuration",
            ),
        }
    }
}

/// Why a [`Secret`](Access::Secret) file is not shown, and what lets it through. A rule knows it as `name`.
pub fn holds_a_secret(name: &str) -> String {
    format!(
        "it holds a secret, which a model gets only by an approval or by `--allow '{TOOL}({name})'`"
    )
}

/// Names the secret files that a search has passed over, if there are any.
pub fn left_out_note(names: &[String]) -> Option<String> {
    const MAX_NAMED: usize = 10;
    let more = if names.len() > MAX_NAMED { ", and more" } else { "" };
    let named = names[..names.len().min(MAX_NAMED)].join(", ");
    (!names.is_empty()).then(|| format!("left out, since they hold secrets: {named}{more}"))
}

/// What a model may read under one run's rules. Its paths are absolute or relative to the root, and
/// have no links in them.
pub struct ReadPolicy {
    root: PathBuf,
    /// Rules may give a path from here too, if it is another folder than the root.
    working: Option<PathBuf>,
    pub(crate) private: Arc<Private>,
    /// The files that a dotenv file at the top of the root is a link to.
    linked: Vec<PathBuf>,
    denied: DeniedPaths,
    /// The files that an allow rule names.
    allowed: Vec<PathBuf>,
}

impl Boundary {
    /// The policy for a tool that works in the real folder `root`.
    pub fn policy(&self, root: &Path, settings: &RunSettings) -> ReadPolicy {
        let has_rules = !settings.deny.is_empty() || !settings.allow.is_empty();
        let working = has_rules.then(|| self.working_folder()).filter(|working| working != root);
        let allowing = DeniedPaths::new(&settings.allow, &[TOOL]);
        // Links are not followed, since a command could make the named path a link to another file.
        let bases = || [root].into_iter().chain(working.as_deref());
        let allowed = allowing
            .named()
            .flat_map(|name| bases().map(move |base| without_dots(&base.join(name))));
        ReadPolicy {
            allowed: allowed.collect(),
            linked: LINKED_NAMES
                .iter()
                .map(|name| root.join(name))
                .filter(|it| it.is_symlink())
                .map(|link| real(&link))
                .collect(),
            root: root.to_owned(),
            working,
            private: self.private(),
            denied: DeniedPaths::new(&settings.deny, &[TOOL]),
        }
    }
}

/// The text of a small file.
fn start_of(file: &Path) -> String {
    let read = File::open(file).and_then(|file| text::read_at_most(file, MAX_EXAMINED_BYTES));
    String::from_utf8_lossy(&read.unwrap_or_default()).into_owned()
}

impl ReadPolicy {
    /// Leaves out what cannot apply under the root, which makes a walk of many files quick.
    pub fn within_root(mut self) -> Self {
        let is_near = |path: &&PathBuf| path.starts_with(&self.root) || self.root.starts_with(path);
        let near = |paths: &[PathBuf]| paths.iter().filter(is_near).cloned().collect();
        let Private { own, credentials, dotenv_files } = &*self.private;
        let (own, credentials, dotenv_files) = (near(own), near(credentials), near(dotenv_files));
        self.private = Arc::new(Private { own, credentials, dotenv_files });
        self
    }

    /// The paths that are hidden with all that is under them, whatever the deny rules say.
    pub(crate) fn hidden_paths(&self) -> impl Iterator<Item = &PathBuf> {
        let credentials =
            self.private.credentials.iter().filter(|path| !self.allowed.contains(path));
        self.private.own.iter().chain(credentials)
    }

    /// Why a model may not even find `path`, which may be a folder. This reads no file.
    pub fn refusal(&self, path: &Path) -> Option<Refusal> {
        if self.denied.is_empty() && self.hidden_paths().next().is_none() {
            return None;
        }
        let whole = self.root.join(path);
        let from = |base: &Path| self.denied.covering(whole.strip_prefix(base).ok()?);
        if let Some(rule) = from(&self.root).or_else(|| from(self.working.as_ref()?)) {
            return Some(Refusal::Denied(rule.clone()));
        }
        let is_under = |paths: &[PathBuf]| paths.iter().any(|hidden| whole.starts_with(hidden));
        let is_credential = is_under(&self.private.credentials) && !self.allowed.contains(&whole);
        (is_under(&self.private.own) || is_credential).then_some(Refusal::Hidden)
    }

    /// What a model may see of the file at `path`.
    pub fn access(&self, path: &Path) -> Access {
        self.access_as(path, path)
    }

    /// The access to the file at `path`, which was reached by the name `written`. A link that has a
    /// dotenv file's name makes its target one.
    pub fn access_as(&self, path: &Path, written: &Path) -> Access {
        let by_name =
            || self.refusal(written).filter(|refusal| matches!(refusal, Refusal::Denied(_)));
        if let Some(refusal) = self.refusal(path).or_else(|| (written != path).then(by_name)?) {
            return Access::Refused(refusal);
        }
        self.kind(path, written).map_or(Access::Open, |kind| self.examine(path, kind))
    }

    /// Whether `path` is a dotenv file that no rule lets through, even if all its values are harmless.
    pub(super) fn is_guarded_dotenv(&self, path: &Path) -> bool {
        self.kind(path, path) == Some(SecretFile::Dotenv)
            && !self.allowed.contains(&self.root.join(path))
    }

    fn kind(&self, path: &Path, written: &Path) -> Option<SecretFile> {
        let is_projects = self
            .private
            .dotenv_files
            .iter()
            .chain(&self.linked)
            .any(|file| *file == self.root.join(path));
        let of_link = || (written != path).then(|| SecretFile::named(written))?;
        is_projects
            .then_some(SecretFile::Dotenv)
            .or_else(|| SecretFile::named(&self.root.join(path)))
            .or_else(of_link)
    }

    /// The access to a file that is known to be of this kind.
    pub(crate) fn examine(&self, path: &Path, kind: SecretFile) -> Access {
        let whole = self.root.join(path);
        if self.allowed.contains(&whole) || !whole.is_file() {
            return Access::Open;
        }
        let mut start = Vec::new();
        let read = File::open(&whole)
            .and_then(|file| file.take(MAX_EXAMINED_BYTES).read_to_end(&mut start));
        match read {
            Ok(length) if kind == SecretFile::MaybeKey || (length as u64) < MAX_EXAMINED_BYTES => {
                judge(path, kind, &start)
            }
            _ => Access::Secret,
        }
    }

    /// Like [`access_as`](Self::access_as), for the `text` that an editor has and may not have saved.
    pub fn access_to_text(&self, path: &Path, written: &Path, text: &str) -> Access {
        let kind =
            self.kind(path, written).filter(|_| !self.allowed.contains(&self.root.join(path)));
        match self.access_as(path, written) {
            refused @ Access::Refused(_) => refused,
            _ => kind.map_or(Access::Open, |kind| judge(path, kind, text.as_bytes())),
        }
    }

    /// The credentials in the project's dotenv files, and in those at the top of the root.
    pub fn nearest_credentials(&self) -> Credentials {
        let at_top = self.root.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        let at_top = at_top.filter(|path| SecretFile::named(path) == Some(SecretFile::Dotenv));
        let mut credentials = Credentials::default();
        for path in at_top.chain(self.private.dotenv_files.iter().cloned()) {
            if let Access::Masked(masked) = self.examine(&real(&path), SecretFile::Dotenv) {
                credentials.extend(&masked.credentials);
            }
        }
        self.without_allowed(credentials)
    }

    /// The lines that hold a secret in the files under the root, for a command that can read them
    /// all. In a large folder, the files nearest the top count.
    pub fn secret_lines(&self) -> Credentials {
        let mut credentials = self.nearest_credentials();
        let (mut pending, mut room) = (VecDeque::from([self.root.clone()]), MAX_SEARCHED_FILES);
        while let Some(folder) = pending.pop_front() {
            for entry in folder.read_dir().into_iter().flatten().flatten().take(room) {
                room -= 1;
                let path = entry.path();
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    pending.extend(
                        Some(path).filter(|path| !path.ends_with(".git") && !is_rebuilt(path)),
                    );
                    continue;
                }
                match self.kind(&path, &path).map(|kind| self.examine(&path, kind)) {
                    Some(Access::Masked(masked)) => {
                        credentials.extend(&masked.credentials);
                        masked.real_entries().for_each(|entry| credentials.add_lines(entry));
                    }
                    Some(Access::Secret) => credentials.add_lines(&start_of(&path)),
                    _ => {}
                }
            }
        }
        self.without_allowed(credentials)
    }

    /// `credentials`, without those that are also in a file that a rule lets through.
    pub fn without_allowed(&self, mut credentials: Credentials) -> Credentials {
        // The rule for an ordinary file lets nothing through that a command might copy into it.
        for file in
            self.allowed.iter().filter(|file| self.kind(file, file).is_some() && file.is_file())
        {
            credentials.forget_those_in(&start_of(file));
        }
        credentials
    }
}

fn judge(path: &Path, kind: SecretFile, content: &[u8]) -> Access {
    let mask = match kind {
        SecretFile::MaybeKey if !is_private_key(path, content) => return Access::Open,
        SecretFile::MaybeKey | SecretFile::Whole => return Access::Secret,
        SecretFile::Dotenv => Masked::dotenv,
        SecretFile::Settings => Masked::settings,
    };
    match text::decode(content) {
        Some((text, _)) => mask(&text).map_or(Access::Open, Access::Masked),
        None => Access::Secret,
    }
}
