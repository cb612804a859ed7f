//! The limits that llm-do puts on a model: the files that it may not read, and those that it may not
//! change because something would later execute them. The tools check these limits themselves, and
//! `namespaces` has the kernel enforce them.

pub(crate) mod credentials;
pub mod git;
mod masking;
mod policy;
mod reading;
mod secret_files;
mod values;

use std::{
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use globset::{GlobBuilder, GlobSet};
use llm_do_runtime::{ToolError, environment::Environment, events::Rule, rules::DeniedPaths};

pub use self::reading::Reader;
pub use self::{
    masking::{Credentials, Masked},
    policy::{Access, ReadPolicy, Refusal, holds_a_secret, left_out_note},
    secret_files::SecretFile,
    values::PLACEHOLDER,
};
use crate::paths::real;

/// What the state folder holds. These are hidden one by one if it holds the user's own files too.
const IN_STATE: [&str; 4] = ["runs", "index", "chat-history", "logins"];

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
#[derive(Clone, Default)]
pub struct Boundary {
    /// The working folder and the variables.
    pub environment: Environment,
    /// What the project adds.
    pub paths: Arc<ProjectPaths>,
    private: Arc<OnceLock<Arc<Private>>>,
}

/// The real paths of what is private wherever the working folder is.
pub(crate) struct Private {
    /// llm-do's state and configuration.
    own: Vec<PathBuf>,
    /// The user's credentials.
    credentials: Vec<PathBuf>,
    /// The dotenv files that the project names.
    pub(crate) dotenv_files: Vec<PathBuf>,
}

impl Boundary {
    /// The boundary of the working folder of `environment`.
    pub fn new(environment: Environment, paths: ProjectPaths) -> Self {
        Self { environment, paths: Arc::new(paths), private: Arc::default() }
    }

    /// The user's home folder.
    pub fn home_folder(&self) -> Option<PathBuf> {
        self.environment.raw_variable("HOME").map(PathBuf::from).or_else(std::env::home_dir)
    }

    /// The working folder, by its real path.
    pub fn working_folder(&self) -> PathBuf {
        real(&self.environment.folder())
    }

    /// llm-do's state and configuration, before links are resolved.
    pub(crate) fn own_paths(&self) -> Vec<PathBuf> {
        let mut paths = self.paths.hidden.clone();
        if let Some(state) = &self.paths.state {
            let holds = |inner: &Path| real(inner).starts_with(real(state));
            if holds(&self.environment.folder()) || self.home_folder().as_deref().is_some_and(holds)
            {
                paths.extend(IN_STATE.map(|name| state.join(name)));
            } else {
                paths.push(state.clone());
            }
        }
        paths
    }

    fn private(&self) -> Arc<Private> {
        let find = || {
            let all_real = |paths: &[PathBuf]| paths.iter().map(|path| real(path)).collect();
            let credentials = credentials::files(self.home_folder().as_deref(), &self.environment);
            Arc::new(Private {
                own: all_real(&self.own_paths()),
                credentials: all_real(&credentials),
                dotenv_files: all_real(&self.paths.env_files),
            })
        };
        self.private.get_or_init(find).clone()
    }

    /// The paths that may not be changed without approval at present.
    pub fn protected(&self, root: &Path) -> Result<Protected, ToolError> {
        let git = git::Settings::of(root, &self.environment);
        let mut paths = git::protected_paths(root, &git, &self.environment);
        paths.extend(self.paths.protected.iter().chain(&self.paths.env_files).cloned());
        let mut globs = Vec::new();
        for (folder, name) in &self.paths.protected_names {
            if let Ok(folder) = real(folder).strip_prefix(root) {
                let text = Path::new(&globset::escape(&folder.to_string_lossy())).join(name);
                let mut glob = GlobBuilder::new(text.to_str().unwrap_or(name));
                globs.push(glob.literal_separator(true).case_insensitive(true).build()?);
            }
        }
        Ok(Protected { paths, names: GlobSet::new(globs)?, git })
    }
}

/// The paths that deny rules keep from being changed, by whichever tool.
pub fn unwritable(deny: &[Rule]) -> DeniedPaths {
    DeniedPaths::new(deny, &["write_file", "edit_file"])
}

/// The paths that may not be changed without approval.
pub struct Protected {
    /// The paths before links are resolved.
    pub(crate) paths: Vec<PathBuf>,
    /// Globs for paths relative to the root.
    pub(crate) names: GlobSet,
    /// The settings that git's own paths among them were found in.
    pub(crate) git: git::Settings,
}

impl Protected {
    /// Whether `path` is protected. It is relative to `root`, and has no link in it.
    pub fn covers(&self, root: &Path, path: &Path) -> bool {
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
