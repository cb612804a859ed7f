//! Logins to hosted servers, by OAuth.

mod callback;
mod login;
mod store;
mod tokens;

use std::path::PathBuf;

use llm_do_runtime::ToolError;
use reqwest::Url;

pub use self::login::PendingLogin;
use self::store::LoginFile;
pub(crate) use self::tokens::Tokens;
use crate::{server::McpServer, settings::McpTransport};

/// Where a server's login is kept, and how one is made.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct McpLogin {
    /// The folder of all logins.
    pub folder: PathBuf,
    /// What a user types to log in.
    pub command: String,
    /// A client that was registered beforehand. Without one, llm-do registers itself.
    pub client_id: Option<String>,
    /// That client's secret.
    pub client_secret: Option<String>,
    /// The address of a document that describes the client, for servers that take one as an id.
    pub client_metadata_url: Option<String>,
    /// The scopes to request, instead of those that the server asks for.
    pub scopes: Vec<String>,
    /// The port that the browser comes back to. Default: any that is free.
    pub callback_port: Option<u16>,
}

/// Leaves out the secret.
impl std::fmt::Debug for McpLogin {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("McpLogin").finish_non_exhaustive()
    }
}

/// Whether there is a login for a server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LoginState {
    /// The server is a program, or has a key in its headers.
    NotUsed,
    /// There is none, and the server has not asked for one.
    Absent,
    /// The server has asked for one, or for a new one.
    Needed,
    /// There is one.
    Present,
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

impl McpServer {
    fn login(&self) -> Result<(&McpLogin, Url), ToolError> {
        let why = match (&self.settings.login, self.transport()) {
            (Some(login), McpTransport::Http { url, .. }) => return Ok((login, url.parse()?)),
            (None, McpTransport::Http { .. }) => {
                "it has an `Authorization` header; remove that to log in"
            }
            (_, McpTransport::Stdio { .. }) => "it is a program, and takes its keys from its `env`",
        };
        Err(ToolError::new(format!("the MCP server `{}` has no login: {why}", self.name())))
    }

    /// The state of the stored login. The server is not contacted.
    pub fn login_state(&self) -> LoginState {
        match self.login().map(|(login, url)| store::read(login, &url)) {
            Err(_) => LoginState::NotUsed,
            Ok(stored) if stored.challenge.is_some() => LoginState::Needed,
            Ok(stored) if stored.grant.is_some() => LoginState::Present,
            Ok(_) => LoginState::Absent,
        }
    }

    /// Removes its login, and says whether there was one. Its tokens are revoked where that can be done.
    ///
    /// # Errors
    ///
    /// It is not a server to log in to, or the file cannot be removed.
    pub async fn log_out(&self) -> Result<bool, ToolError> {
        let (login, url) = self.login()?;
        let grant = LoginFile::lock(login, &url).await?.remove()?;
        if let Some(grant) = &grant {
            tokens::revoke(grant).await;
        }
        Ok(grant.is_some())
    }
}
