//! Gets models from the Hugging Face hub, through the cache that its own clients use.

mod cache;
mod client;
mod download;

use std::{fs, io, path::PathBuf, time::Duration};

pub(crate) use cache::RepoCache;
use client::{Client, RemoteFile};
use download::Meter;

use llm_do_runtime::environment::Environment;

use crate::checkpoint::{ModelFiles, Selection};

const DEFAULT_ENDPOINT: &str = "https://huggingface.co";

/// Where models are fetched from and kept. Unless a [`LocalModel`](crate::LocalModel) is given one,
/// the `HF_*` environment variables say.
#[derive(Clone)]
#[must_use]
pub struct Hub {
    endpoint: String,
    cache_dir: PathBuf,
    token: Option<String>,
    offline: bool,
    /// How long a server may stay silent.
    idle_timeout: Duration,
}

/// Why a model could not be fetched.
#[derive(Debug, thiserror::Error)]
pub(crate) enum HubError {
    #[error(
        "the hub refused it (HTTP {0}); check the name, and for a gated or private model accept \
         its terms and set HF_TOKEN"
    )]
    Refused(u16),
    #[error(
        "the hub refused your token (HTTP 401), and has no public model of this name; check the \
         name, and run `hf auth login` or renew HF_TOKEN"
    )]
    TokenRefused,
    #[error("cannot trust {0}")]
    Certificate(String),
    #[error("it is not in the cache, and HF_HUB_OFFLINE is set; unset that for one run")]
    Offline,
    #[error("{0}; check the network and HF_ENDPOINT, then run again to resume")]
    Network(String),
    #[error("the hub's answer cannot be used: {0}; check HF_ENDPOINT")]
    BadAnswer(String),
    #[error("{0} did not match its checksum and was discarded; run again to fetch it anew")]
    Checksum(String),
    #[error("{0}")]
    NoModel(String),
    #[error("the download was cancelled")]
    Cancelled,
    #[error("cannot use the cache: {0}; make room, or set HF_HOME to another folder")]
    Cache(#[from] io::Error),
}

impl Hub {
    /// The hub at the URL `endpoint`, with its cache in `cache_dir` and no token.
    pub fn new(endpoint: &str, cache_dir: impl Into<PathBuf>) -> Self {
        Self {
            endpoint: endpoint.trim_end_matches('/').into(),
            cache_dir: cache_dir.into(),
            token: None,
            offline: false,
            idle_timeout: Duration::from_secs(60),
        }
    }

    /// Sends this token to the endpoint, and to no other host.
    pub fn with_token(self, token: impl Into<String>) -> Self {
        Self { token: Some(token.into()), ..self }
    }

    /// Drops a connection that stays silent for this long, rather than for a minute.
    pub fn with_idle_timeout(self, idle_timeout: Duration) -> Self {
        Self { idle_timeout, ..self }
    }

    /// Uses only what is in the cache.
    pub fn offline(self) -> Self {
        Self { offline: true, ..self }
    }

    pub(crate) fn from_environment(environment: &Environment) -> Self {
        let variable = |name| environment.variable(name);
        let expand_home = |path: &str| environment.resolve(&environment.expand_home(path));
        let path = |name| variable(name).map(|path| expand_home(&path));
        let home = path("HF_HOME").unwrap_or_else(|| {
            path("XDG_CACHE_HOME").unwrap_or_else(|| expand_home("~/.cache")).join("huggingface")
        });
        let endpoint = variable("HF_ENDPOINT").unwrap_or(DEFAULT_ENDPOINT.into());
        let mut hub = Self::new(&endpoint, path("HF_HUB_CACHE").unwrap_or(home.join("hub")));
        // `hf auth login` stores its token in this file.
        let token = variable("HF_TOKEN").or_else(|| fs::read_to_string(home.join("token")).ok());
        hub.token = token.map(|token| token.trim().to_owned()).filter(|token| !token.is_empty());
        hub.offline = variable("HF_HUB_OFFLINE")
            .is_some_and(|value| ["1", "on", "true", "yes"].contains(&&*value.to_lowercase()));
        let seconds = variable("HF_HUB_DOWNLOAD_TIMEOUT").and_then(|value| value.parse().ok());
        hub.idle_timeout = seconds.map_or(hub.idle_timeout, Duration::from_secs);
        hub
    }

    pub(crate) fn cache(&self, repo: &str) -> RepoCache {
        RepoCache::new(&self.cache_dir, repo)
    }

    /// The model's files, from the cache if they are there. It blocks on the disk, so it needs a
    /// thread of its own. `report` gets the bytes done and the bytes in all.
    pub(crate) async fn fetch(
        &self,
        repo: &str,
        variant: Option<&str>,
        report: &dyn Fn(u64, u64),
    ) -> Result<ModelFiles, HubError> {
        let cache = self.cache(repo);
        if let Some(files) = cache.model(variant) {
            return Ok(files);
        }
        if self.offline {
            return Err(HubError::Offline);
        }
        let client = Client::new(self, repo)?;
        let commit = client.latest_commit().await?;
        let listing = client.list(&commit).await?;
        let names: Vec<_> = listing.iter().map(|file| file.path.clone()).collect();
        let selection = Selection::choose(&names, variant).map_err(HubError::NoModel)?;

        // Download the weights last. A snapshot that has them counts as complete, so all else must
        // be there by then.
        let wanted = selection.companions.iter().chain(&selection.weights);
        let wanted: Vec<&RemoteFile> =
            wanted.filter_map(|name| listing.iter().find(|file| file.path == *name)).collect();
        let total = wanted.iter().fold(0, |total, file| file.size.saturating_add(total));
        let mut meter = Meter::new(total, report);
        for file in wanted {
            download::fetch_file(&client, &cache, &commit, file, &mut meter).await?;
        }
        cache.set_main(&commit)?;
        meter.finish();
        Ok(ModelFiles { folder: cache.snapshot(&commit), selection })
    }
}

/// Whether `name` is safe as one step of both a path and a URL, on any system.
pub(crate) fn is_plain_name(name: &str) -> bool {
    !name.trim_matches('.').is_empty()
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.+=".contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hub(variables: &[(&str, &str)]) -> Hub {
        let variables = variables.iter().map(|(name, value)| (name.into(), value.into()));
        Hub::from_environment(&Environment::default().with_variables(variables.collect()))
    }

    #[test]
    fn variables_mean_what_they_mean_to_the_hubs_own_client() {
        let folder = tempfile::tempdir().unwrap();
        let (root, home) = (folder.path(), ("HF_HOME", folder.path().to_str().unwrap()));
        assert_eq!(hub(&[("XDG_CACHE_HOME", home.1)]).cache_dir, root.join("huggingface/hub"));
        assert_eq!(hub(&[home]).cache_dir, root.join("hub"));
        assert_eq!(hub(&[home, ("HF_HUB_CACHE", "/models")]).cache_dir, PathBuf::from("/models"));
        assert_eq!(hub(&[home, ("HF_ENDPOINT", "http://mirror/")]).endpoint, "http://mirror");
        assert!(hub(&[home, ("HF_HUB_OFFLINE", "TRUE")]).offline);
        assert!(!hub(&[home, ("HF_HUB_OFFLINE", "0")]).offline);

        fs::write(root.join("token"), "saved\n").unwrap();
        assert_eq!(hub(&[home]).token.unwrap(), "saved");
        assert_eq!(hub(&[home, ("HF_TOKEN", "given")]).token.unwrap(), "given");
    }
}
