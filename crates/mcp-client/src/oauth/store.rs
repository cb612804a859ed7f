//! The file that holds one server's login. It is named for the server's address, so a token never goes
//! to another address, whatever a project calls its servers.

use std::{
    fs::{self, DirBuilder, File},
    io::{self, Write},
    path::{Path, PathBuf},
    time::{SystemTime, UNIX_EPOCH},
};

use llm_do_runtime::ToolError;
use reqwest::Url;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::settings::McpLogin;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Login {
    url: String,
    /// The `WWW-Authenticate` header with which the server has refused a request since the last login.
    pub(super) challenge: Option<String>,
    pub(super) grant: Option<Grant>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Grant {
    pub(super) token_endpoint: String,
    pub(super) revocation_endpoint: Option<String>,
    pub(super) client_id: String,
    pub(super) client_secret: Option<String>,
    /// The secret goes in the form, and not in a header.
    pub(super) posts_secret: bool,
    pub(super) resource: Option<String>,
    pub(super) scopes: Vec<String>,
    pub(super) access_token: String,
    pub(super) refresh_token: Option<String>,
    /// When to renew the token, in Unix seconds. That is a little before it expires.
    pub(super) renew_at: Option<u64>,
}

/// How long before it expires a token is renewed, but at most half its lifetime.
const MARGIN_S: u64 = 30;

fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs()
}

impl Grant {
    /// Adds the tokens from a token endpoint's response. Returns `None` if it has no access token.
    pub(super) fn with_tokens(self, answer: &Value) -> Option<Self> {
        let life =
            answer["expires_in"].as_u64().or_else(|| answer["expires_in"].as_str()?.parse().ok());
        Some(Self {
            access_token: answer["access_token"].as_str()?.into(),
            refresh_token: answer["refresh_token"]
                .as_str()
                .map(String::from)
                .or(self.refresh_token),
            renew_at: life.map(|life| now().saturating_add(life - MARGIN_S.min(life / 2))),
            ..self
        })
    }

    pub(super) fn is_due(&self) -> bool {
        self.refresh_token.is_some() && self.renew_at.is_some_and(|at| at <= now())
    }
}

fn path_of(login: &McpLogin, url: &Url) -> PathBuf {
    login.folder.join(format!("{}.json", sha1_smol::Sha1::from(url.as_str()).digest()))
}

fn read_path(path: &Path, url: &Url) -> Login {
    // A file that is damaged is as good as none: a new login replaces it.
    let stored = fs::read(path).ok().and_then(|bytes| serde_json::from_slice::<Login>(&bytes).ok());
    stored
        .filter(|stored| stored.url == url.as_str())
        .unwrap_or_else(|| Login { url: url.to_string(), ..Login::default() })
}

pub(super) fn read(login: &McpLogin, url: &Url) -> Login {
    read_path(&path_of(login, url), url)
}

/// A login file, locked against other processes. The lock matters because a refresh token may work
/// only once.
pub(super) struct LoginFile {
    pub(super) login: Login,
    path: PathBuf,
    _lock: File,
}

fn cannot_keep(path: &Path, error: &io::Error) -> ToolError {
    ToolError::new(format!("cannot keep the login in {}: {error}", path.display()))
}

impl LoginFile {
    pub(super) async fn lock(login: &McpLogin, url: &Url) -> Result<Self, ToolError> {
        let (folder, path, url) = (login.folder.clone(), path_of(login, url), url.clone());
        tokio::task::spawn_blocking(move || {
            let mut builder = DirBuilder::new();
            #[cfg(unix)]
            std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
            let locked = builder
                .recursive(true)
                .create(&folder)
                .and_then(|()| File::create(path.with_extension("lock")));
            let lock = locked
                .and_then(|file| file.lock().map(|()| file))
                .map_err(|error| cannot_keep(&path, &error))?;
            Ok(Self { login: read_path(&path, &url), path, _lock: lock })
        })
        .await?
    }

    pub(super) fn save(&self) -> Result<(), ToolError> {
        let save = || {
            // A temporary file is readable by its owner alone.
            let mut file = tempfile::NamedTempFile::new_in(self.path.with_file_name("."))?;
            file.write_all(&serde_json::to_vec_pretty(&self.login)?)?;
            file.as_file().sync_all()?;
            file.persist(&self.path)?;
            Ok(())
        };
        save().map_err(|error| cannot_keep(&self.path, &error))
    }

    pub(super) fn remove(self) -> Result<Option<Grant>, ToolError> {
        match fs::remove_file(&self.path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                Err(ToolError::new(format!("cannot remove {}: {error}", self.path.display())))
            }
            _ => Ok(self.login.grant),
        }
    }
}

impl McpLogin {
    /// Stores the server's `WWW-Authenticate` challenge, for the next login to use.
    pub(crate) async fn note_challenge(&self, url: &Url, challenge: String) {
        // Ignore an error here. The run fails with the login command either way, and that command
        // reports a folder that it cannot use.
        if let Ok(mut file) = LoginFile::lock(self, url).await {
            file.login.challenge = Some(challenge);
            let _ = file.save();
        }
    }
}
