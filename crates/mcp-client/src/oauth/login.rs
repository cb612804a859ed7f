//! An OAuth login in the browser. rmcp discovers the authorization server, and validates its
//! metadata.

use std::time::Duration;

use llm_do_runtime::{RunResource, ToolError};
use llm_do_sandbox::http::causes;
use reqwest::Url;
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, AuthorizationMetadata, AuthorizationRequest,
    AuthorizationSession,
};
use serde_json::{Value, json};

use super::{
    callback::{Callback, parameter},
    settings::McpLogin,
    store::{self, Grant, LoginFile},
};
use crate::{connection::Connection, server::McpServer};

const BROWSER_TIME: Duration = Duration::from_secs(600);

/// A login that waits for its user.
pub struct PendingLogin {
    session: AuthorizationSession,
    callback: Callback,
    page: Url,
    /// The grant, which has no tokens yet.
    grant: Grant,
    login: McpLogin,
    server: Url,
}

fn explain(error: AuthError) -> ToolError {
    ToolError::new(causes(&error))
}

fn lists(metadata: &AuthorizationMetadata, key: &str, item: &str) -> bool {
    metadata
        .additional_fields
        .get(key)
        .and_then(Value::as_array)
        .is_some_and(|items| items.iter().any(|own| own == item))
}

impl McpServer {
    /// Finds out where the server's users log in, and registers llm-do there if it must.
    ///
    /// # Errors
    ///
    /// The server cannot be reached, takes no login, or describes its login in a way that is not safe.
    pub async fn begin_login(&self) -> Result<PendingLogin, ToolError> {
        let (login, server) = self.login()?;
        // Connect without a token first. The server's refusal says where to log in, and for which
        // scopes.
        let connection = Connection::default();
        let reached = connection.link(&self.settings).await.map(drop);
        connection.close().await;
        let stored = store::read(login, &server);
        if stored.challenge.is_none() {
            reached?;
        }
        let challenge = stored.challenge.as_deref().filter(|challenge| !challenge.is_empty());
        let mut manager = AuthorizationManager::new(server.as_str()).await.map_err(explain)?;
        let found = manager.resolve_metadata_from_challenge(challenge).await.map_err(explain)?;
        if stored.challenge.is_none() && !found.source.is_discovered() {
            return Err(ToolError::new(format!(
                "the MCP server `{}` asks for no login",
                self.name()
            )));
        }
        let metadata = found.metadata;
        manager.set_metadata(metadata.clone());

        let wants_more =
            challenge.is_some_and(|challenge| challenge.contains("insufficient_scope"));
        let mut scopes = login.scopes.clone();
        if scopes.is_empty() || wants_more {
            scopes.extend(manager.select_initial_scopes(&[]).await);
        }
        scopes
            .extend(stored.grant.into_iter().filter(|_| wants_more).flat_map(|grant| grant.scopes));
        scopes.sort();
        scopes.dedup();

        let callback = Callback::listen(login.callback_port).await;
        let callback = callback
            .map_err(|error| ToolError::new(format!("cannot listen for the browser: {error}")))?;
        let (client_id, client_secret) =
            client(login, &mut manager, &metadata, &callback.url, &scopes).await?;
        let mut request =
            AuthorizationRequest::new(&callback.url).with_preregistered_client(&client_id);
        (request.scopes, request.use_initial_scopes, request.client_secret) =
            (scopes.clone(), true, client_secret.clone());
        let session = AuthorizationSession::new(manager, request)
            .await
            .map_err(|(_, error)| explain(error))?;
        let page: Url = session.get_authorization_url().parse()?;
        if !["http", "https"].contains(&page.scheme()) {
            return Err(ToolError::new(format!("its login page is not a web address: {page}")));
        }
        let takes = |method| lists(&metadata, "token_endpoint_auth_methods_supported", method);
        let grant = Grant {
            posts_secret: takes("client_secret_post") && !takes("client_secret_basic"),
            revocation_endpoint: metadata
                .additional_fields
                .get("revocation_endpoint")
                .and_then(Value::as_str)
                .map(String::from),
            token_endpoint: metadata.token_endpoint.clone(),
            resource: parameter(&page, "resource"),
            client_id,
            client_secret,
            scopes,
            ..Grant::default()
        };
        Ok(PendingLogin { session, callback, page, grant, login: login.clone(), server })
    }
}

/// llm-do's client id and secret at the authorization server.
async fn client(
    login: &McpLogin,
    manager: &mut AuthorizationManager,
    metadata: &AuthorizationMetadata,
    callback: &str,
    scopes: &[String],
) -> Result<(String, Option<String>), ToolError> {
    let takes_documents = metadata.additional_fields.get("client_id_metadata_document_supported")
        == Some(&true.into());
    if let Some(id) =
        login.client_id.as_ref().or(login.client_metadata_url.as_ref().filter(|_| takes_documents))
    {
        return Ok((id.clone(), login.client_secret.clone()));
    }
    let scopes: Vec<_> = scopes.iter().map(String::as_str).collect();
    match manager.register_client("llm-do", callback, &scopes).await {
        Ok(client) => Ok((client.client_id, client.client_secret)),
        Err(error @ AuthError::RegistrationFailed(_)) => Err(ToolError::new(format!(
            r#"{error}; register a client with the server's owner, and give its entry "oauth": {{"client_id": "…", "callback_port": PORT}}"#
        ))),
        Err(error) => Err(explain(error)),
    }
}

impl PendingLogin {
    /// The URL that the user has to open.
    pub fn page(&self) -> &str {
        self.page.as_str()
    }

    /// Waits for the browser to come back, and stores the login. If the browser is on another machine,
    /// `pasted` gives the address that it was sent to.
    ///
    /// # Errors
    ///
    /// The user has refused or has not returned, or the tokens cannot be fetched or stored.
    pub async fn finish(self, pasted: impl Future<Output = String>) -> Result<(), ToolError> {
        let state = parameter(&self.page, "state").unwrap_or_default();
        let answer: Url = tokio::select! {
            answer = self.callback.wait(&state) => answer?,
            pasted = pasted => pasted.trim().parse().map_err(|_| ToolError::new("that is not the address that the browser was sent to"))?,
            () = tokio::time::sleep(BROWSER_TIME) => {
                return Err(ToolError::new(format!("the browser did not come back in {} minutes", BROWSER_TIME.as_secs() / 60)));
            }
        };
        if let Some(error) = parameter(&answer, "error") {
            return Err(ToolError::new(format!(
                "the login was refused: {}",
                parameter(&answer, "error_description").unwrap_or(error)
            )));
        }
        let tokens = self.session.handle_callback_url(answer.as_str()).await.map_err(explain)?;
        let mut file = LoginFile::lock(&self.login, &self.server).await?;
        (file.login.grant, file.login.challenge) = (self.grant.with_tokens(&json!(tokens)), None);
        file.save()
    }
}
