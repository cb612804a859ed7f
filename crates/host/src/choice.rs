//! What a command chooses in loading a project, and where a stored run's project is now.

use std::path::{Path, PathBuf};

use llm_do_project::{ProjectBuilder, journal::Origin, sandbox::paths::without_dots};

use crate::error::HostError;

/// The choices that a resume inherits, besides the flags.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ProjectChoice {
    /// The model for every agent.
    pub model: Option<String>,
    /// The fallback models for every agent.
    pub fallback_models: Vec<String>,
    /// Dotenv files.
    pub env_files: Vec<PathBuf>,
    /// The entry agent.
    pub agent: Option<String>,
}

impl ProjectChoice {
    /// Makes these choices in `builder`.
    pub fn apply(&self, builder: ProjectBuilder) -> ProjectBuilder {
        let builder = self.model.iter().fold(builder, ProjectBuilder::model);
        let builder = self.fallback_models.iter().fold(builder, ProjectBuilder::fallback_model);
        let builder = self.env_files.iter().fold(builder, ProjectBuilder::env_file);
        self.agent.iter().fold(builder, ProjectBuilder::agent)
    }

    /// Makes the paths that were typed for the current folder absolute, for runs that work in another.
    ///
    /// # Errors
    ///
    /// The current folder is not known.
    pub fn anchor_paths(&mut self) -> Result<(), HostError> {
        for id in self.model.iter_mut().chain(&mut self.fallback_models) {
            anchor_model_path(id);
        }
        for path in &mut self.env_files {
            *path = std::path::absolute(&*path).map_err(|source| HostError::BadPath {
                flag: "--env-file",
                path: path.clone(),
                source,
            })?;
        }
        Ok(())
    }

    /// Takes from `origin` whatever has not been chosen anew.
    pub(crate) fn inherit(&mut self, origin: &Origin) {
        if self.fallback_models.is_empty() {
            self.fallback_models.clone_from(&origin.fallback_models);
        }
        if self.env_files.is_empty() {
            self.env_files = origin.env_files.iter().map(PathBuf::from).collect();
        }
        self.model = self.model.take().or(origin.model.clone());
        self.agent = self.agent.take().or(origin.agent.clone());
    }
}

/// Makes a path in a model's id absolute, if it was typed for the current folder.
fn anchor_model_path(id: &mut String) {
    if let Some((prefix @ ("script" | "local"), typed)) = id.split_once(':')
        && let Some(from_here) = std::path::absolute(typed).ok().filter(|path| path.exists())
    {
        *id = format!("{prefix}:{}", from_here.display());
    }
}

/// A working folder, and a project's path from it.
pub(crate) struct Location {
    pub(crate) folder: PathBuf,
    pub(crate) path: PathBuf,
}

impl Location {
    /// Where the run of `origin` goes on. Its shell commands and relative paths mean the same only
    /// in its own folder.
    pub(crate) fn of(origin: &Origin, moved_to: Option<&Path>) -> Result<Self, HostError> {
        let old =
            Self { folder: origin.folder.clone().into(), path: origin.project.clone().into() };
        if let Some(moved_to) = moved_to {
            let real = moved_to.canonicalize().map_err(|source| HostError::BadPath {
                flag: "--project",
                path: moved_to.into(),
                source,
            })?;
            return Ok(old.after_move(&real));
        }
        let places = [old.folder.clone(), old.folder.join(&old.path)];
        match places.into_iter().find(|place| !place.exists()) {
            Some(gone) => Err(HostError::ProjectGone(gone)),
            None => Ok(old),
        }
    }

    fn after_move(&self, moved_to: &Path) -> Self {
        // The old path no longer exists, so the disk cannot resolve it.
        let old = without_dots(&self.folder.join(&self.path));
        let is_file = old.extension().is_some_and(|ending| {
            ["agent", "md", "json"].iter().any(|known| ending.eq_ignore_ascii_case(known))
        });
        let old_root = if is_file { old.parent().unwrap_or(&old) } else { &old };
        let new_root =
            if moved_to.is_dir() { moved_to } else { moved_to.parent().unwrap_or(moved_to) };
        let path = match old.file_name() {
            Some(file) if is_file && moved_to.is_dir() => moved_to.join(file),
            _ => moved_to.to_owned(),
        };
        // A working folder inside the project has moved with it. One that contains the project may
        // have too.
        let inside = self.folder.strip_prefix(old_root).ok();
        let inside = inside.map(|rest| new_root.join(rest).components().collect());
        let above =
            old_root.strip_prefix(&self.folder).ok().filter(|rest| new_root.ends_with(rest));
        let above = above
            .and_then(|rest| new_root.ancestors().nth(rest.components().count()))
            .map(Path::to_owned);
        let candidates = [inside, Some(self.folder.clone()), above, std::env::current_dir().ok()];
        let folder = candidates.into_iter().flatten().find(|folder: &PathBuf| folder.is_dir());
        Self { folder: folder.unwrap_or_else(|| new_root.to_owned()), path }
    }
}
