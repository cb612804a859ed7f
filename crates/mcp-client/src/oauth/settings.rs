//! What a project says about the login to a server.

use std::path::PathBuf;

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
