//! Finds the files that a model's name stands for.

use std::path::Path;

use llm_do_runtime::{ModelError, environment::Environment};

use crate::{
    background::ProgressSender,
    checkpoint::{ModelFiles, Selection, list_files},
    hub::{Hub, HubError, RepoCache, is_plain_name},
};

const DEFAULT: &str = "Qwen/Qwen3-0.6B";
/// Stands in for the default where the hub refuses that.
const FALLBACK: &str = "ibm-granite/granite-4.0-350m";

/// Progress of a model that is being downloaded or loaded.
pub(crate) enum Progress {
    Downloaded { name: String, done: u64, total: u64 },
    Warning(String),
}

/// The name and files of the model `name`, or of the default. It blocks until they are on disk.
pub(crate) fn locate(
    name: Option<&str>,
    base_dir: &Path,
    environment: &Environment,
    hub: &Hub,
    news: &ProgressSender<Progress>,
) -> Result<(String, ModelFiles), ModelError> {
    let fetcher = Fetcher { hub, news };
    let Some(name) = name else { return fetcher.default_model() };
    let unusable = |why| ModelError::fatal(format!("cannot use the local model `{name}`: {why}"));
    let path = |name| base_dir.join(environment.expand_home(name));
    let (place, variant) = match name.rsplit_once(':') {
        Some((place, variant)) if !path(name).exists() => (place, Some(variant)),
        _ => (name, None),
    };
    let files = if !place.is_empty() && path(place).exists() {
        on_disk(&path(place), variant).map_err(unusable)?
    } else if is_repo(place) {
        fetcher.fetch(place, variant).map_err(|error| cannot_fetch(name, &error))?
    } else {
        return Err(unusable(format!(
            "there is nothing at {}; name a folder, a .gguf file, or a repository as OWNER/NAME",
            path(name).display()
        )));
    };
    Ok((name.into(), files))
}

fn is_repo(name: &str) -> bool {
    let is_part = |part: &str| is_plain_name(part) && !part.starts_with('.');
    !name.ends_with(".gguf")
        && name.split_once('/').is_some_and(|(owner, model)| is_part(owner) && is_part(model))
}

pub(crate) fn on_disk(path: &Path, variant: Option<&str>) -> Result<ModelFiles, String> {
    let (folder, variant) = match (path.parent(), path.file_name().and_then(|name| name.to_str())) {
        _ if path.is_dir() => (path, variant),
        (Some(folder), Some(file)) if file.ends_with(".gguf") => (folder, Some(file)),
        _ => return Err("it is not a .gguf file; for safetensors, name their folder".into()),
    };
    let folder = if folder.as_os_str().is_empty() { Path::new(".") } else { folder };
    let names = list_files(folder, 0)
        .map_err(|error| format!("cannot read {}: {error}", folder.display()))?;
    Ok(ModelFiles { folder: folder.into(), selection: Selection::choose(&names, variant)? })
}

struct Fetcher<'a> {
    hub: &'a Hub,
    news: &'a ProgressSender<Progress>,
}

impl Fetcher<'_> {
    fn default_model(&self) -> Result<(String, ModelFiles), ModelError> {
        let status = match self.fetch(DEFAULT, None) {
            Ok(files) => return Ok((DEFAULT.into(), files)),
            Err(HubError::Refused(status)) => status,
            Err(HubError::TokenRefused) => 401,
            Err(error @ (HubError::Offline | HubError::Network(_) | HubError::Certificate(_))) => {
                return self.cached_fallback().ok_or_else(|| cannot_fetch(DEFAULT, &error));
            }
            Err(error) => return Err(cannot_fetch(DEFAULT, &error)),
        };
        self.warn_of_fallback(&format!("refused {DEFAULT} (HTTP {status})"));
        let files = self.fetch(FALLBACK, None).map_err(|error| cannot_fetch(FALLBACK, &error))?;
        if let Err(error) = self.hub.cache(FALLBACK).mark_stand_in() {
            tracing::warn!(%error, "cannot note the refusal for runs that are offline");
        }
        Ok((FALLBACK.into(), files))
    }

    /// The model that stood in for the default when the hub could last be reached.
    fn cached_fallback(&self) -> Option<(String, ModelFiles)> {
        let files = Some(self.hub.cache(FALLBACK)).filter(RepoCache::is_stand_in)?.model(None)?;
        self.warn_of_fallback(&format!("is out of reach, and refused {DEFAULT} earlier"));
        Some((FALLBACK.into(), files))
    }

    fn warn_of_fallback(&self, refused: &str) {
        let warning = format!(
            "the hub {refused}, so this run uses the smaller {FALLBACK}; choose \
             `local:{FALLBACK}` or another model to go without this notice"
        );
        let _ = self.news.send(Progress::Warning(warning));
    }

    /// Runs on a runtime of its own, so that the caller's neither waits for the disk nor, at exit,
    /// for a name lookup.
    fn fetch(&self, repo: &str, variant: Option<&str>) -> Result<ModelFiles, HubError> {
        let report = |done, total| {
            let _ = self.news.send(Progress::Downloaded { name: repo.into(), done, total });
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let files = runtime.block_on(async {
            tokio::select! {
                biased;
                () = self.news.closed() => Err(HubError::Cancelled),
                files = self.hub.fetch(repo, variant, &report) => files,
            }
        });
        runtime.shutdown_background();
        files
    }
}

fn cannot_fetch(name: &str, error: &HubError) -> ModelError {
    ModelError::fatal(format!("cannot fetch the local model `{name}`: {error}"))
}
