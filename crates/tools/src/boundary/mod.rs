//! The limits that the toolsets `code` and `shell_sandboxed` put on a model: the paths that it may
//! not read, and those that it may not change because something would later execute them. The file
//! tools check these limits themselves, and `sandbox` has the kernel enforce them.

pub(crate) mod credentials;
pub(crate) mod git;
mod reading;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use globset::{GlobBuilder, GlobSet};
use llm_do_runtime::{
    ToolError,
    events::Rule,
    support::{DeniedPaths, Environment},
};

pub use self::reading::Reader;
use crate::root::follow_links;

/// The paths that a project adds to a boundary. All of them are absolute, and none needs to exist.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ProjectPaths {
    /// The state folder.
    pub state: Option<PathBuf>,
    /// The user's configuration.
    pub hidden: Vec<PathBuf>,
    /// What llm-do would later run, or take settings from.
    pub protected: Vec<PathBuf>,
    /// Folders, each with a glob. Any file in the folder whose name matches is protected too.
    pub protected_names: Vec<(PathBuf, String)>,
    /// Dotenv files, which are read without their credentials.
    pub env_files: Vec<PathBuf>,
    /// Extra paths that commands may read.
    pub readable: Vec<PathBuf>,
}

/// A working folder, and the paths that a model may not read or change.
#[derive(Clone)]
pub struct Boundary {
    pub(crate) environment: Environment,
    pub(crate) paths: Arc<ProjectPaths>,
}

/// Where `path` really leads, or `path` itself if it has a loop of links.
pub(crate) fn real(path: &Path) -> PathBuf {
    follow_links(PathBuf::new(), path, |_| {}).unwrap_or_else(|| path.to_owned())
}

impl Boundary {
    /// The boundary of the working folder of `environment`.
    pub fn new(environment: Environment, paths: ProjectPaths) -> Self {
        Self { environment, paths: Arc::new(paths) }
    }

    pub(crate) fn home(&self) -> Option<PathBuf> {
        self.environment.raw_variable("HOME").map(PathBuf::from).or_else(std::env::home_dir)
    }

    /// The paths that may not be read at present. `root` is the working folder's real path.
    pub(crate) fn hidden(&self, root: &Path, deny: &[Rule]) -> Hidden {
        let (home, mut paths) = (self.home(), self.paths.hidden.clone());
        if let Some(state) = &self.paths.state {
            let holds = |inner: &Path| real(inner).starts_with(real(state));
            // A state folder that also holds the user's own files cannot be hidden whole.
            match holds(root) || home.as_deref().is_some_and(holds) {
                true => paths.extend(
                    ["runs", "index", "chat-history", "logins"].map(|name| state.join(name)),
                ),
                false => paths.push(state.clone()),
            }
        }
        let own = paths.clone();
        paths.extend(credentials::files(home.as_deref(), &self.environment));
        let settings = credentials::settings_files(root, home.as_deref(), &self.environment);
        let settings = settings.iter().chain(&self.paths.env_files).map(|path| real(path));
        let redacted = settings.filter_map(|path| Some((credentials::redacted(&path)?, path)));
        Hidden {
            root: root.to_owned(),
            own,
            paths: paths.iter().map(|path| real(path)).collect(),
            redacted: redacted.map(|(text, path)| (path, text)).collect(),
            denied: DeniedPaths::new(deny, &["read_file"]),
        }
    }

    /// The paths that may not be changed without approval at present.
    pub(crate) fn protected(&self, root: &Path) -> Result<Protected, ToolError> {
        let mut paths = git::protected_paths(root, &self.environment);
        paths.extend(self.paths.protected.iter().chain(&self.paths.env_files).cloned());
        let mut globs = Vec::new();
        for (folder, name) in &self.paths.protected_names {
            if let Ok(folder) = real(folder).strip_prefix(root) {
                let text = Path::new(&globset::escape(&folder.to_string_lossy())).join(name);
                let mut glob = GlobBuilder::new(text.to_str().unwrap_or(name));
                globs.push(glob.literal_separator(true).case_insensitive(true).build()?);
            }
        }
        Ok(Protected { paths, names: GlobSet::new(globs)? })
    }
}

/// The paths that deny rules keep from being changed, by whichever tool.
pub(crate) fn unwritable(deny: &[Rule]) -> DeniedPaths {
    DeniedPaths::new(deny, &["write_file", "edit_file"])
}

pub(crate) struct Hidden {
    root: PathBuf,
    /// llm-do's state and configuration paths, before links are resolved. They must not be created
    /// either.
    pub(crate) own: Vec<PathBuf>,
    /// The real paths of `own` and of the user's credentials.
    pub(crate) paths: Vec<PathBuf>,
    /// Settings files that tools need but that hold a credential, each with its text after the
    /// credential is removed.
    pub(crate) redacted: Vec<(PathBuf, String)>,
    pub(crate) denied: DeniedPaths,
}

impl Hidden {
    /// Hides only what the deny rules cover. This is for toolsets that have no boundary.
    pub(crate) fn by_rules(root: &Path, deny: &[Rule]) -> Self {
        let denied = DeniedPaths::new(deny, &["read_file"]);
        Self { root: root.into(), own: Vec::new(), paths: Vec::new(), redacted: Vec::new(), denied }
    }

    /// Drops the paths that lie outside the root, which makes [`why`](Self::why) quick.
    pub(crate) fn within_root(mut self) -> Self {
        self.paths.retain(|path| path.starts_with(&self.root) || self.root.starts_with(path));
        self.redacted.retain(|(path, _)| path.starts_with(&self.root));
        self
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.paths.is_empty() && self.redacted.is_empty() && self.denied.is_empty()
    }

    /// The reason why the file tools may not read `path`, if there is one. `path` is relative to
    /// the root.
    pub(crate) fn why(&self, path: &Path) -> Option<String> {
        if let Some(rule) = self.denied.covering(path) {
            return Some(format!("it is denied by the rule `{rule}`"));
        }
        let mut hidden = self.paths.iter().chain(self.redacted.iter().map(|(path, _)| path));
        hidden.any(|hidden| self.root.join(path).starts_with(hidden)).then(|| {
            "it is hidden, since it holds credentials, or llm-do's state or configuration".into()
        })
    }
}

pub(crate) struct Protected {
    /// The paths before links are resolved.
    pub(crate) paths: Vec<PathBuf>,
    /// Globs for paths relative to the root.
    pub(crate) names: GlobSet,
}

impl Protected {
    /// Whether `path` is protected. It is relative to `root`, and has no link in it.
    pub(crate) fn covers(&self, root: &Path, path: &Path) -> bool {
        let whole = root.join(path);
        // Ignore letter case, since some file systems treat `.GIT` as `.git`.
        let lower = |path: &Path| PathBuf::from(path.as_os_str().to_ascii_lowercase());
        git::is_part_of_a_repository(root, path)
            || path.ancestors().any(|above| self.names.is_match(above))
            || self.paths.iter().map(|protected| real(protected)).any(|protected| {
                protected.starts_with(root) && lower(&whole).starts_with(lower(&protected))
            })
    }
}
