//! Whether a server has a login, and its removal.

use llm_do_runtime::ToolError;
use reqwest::Url;

use super::{
    settings::McpLogin,
    store::{self, LoginFile},
    tokens,
};
use crate::{server::McpServer, settings::McpTransport};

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

impl McpServer {
    pub(super) fn login(&self) -> Result<(&McpLogin, Url), ToolError> {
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
