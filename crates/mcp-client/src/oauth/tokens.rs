//! The token that a connection sends, and its renewal.

use std::{collections::VecDeque, sync::Mutex, time::Duration};

use llm_do_runtime::ToolError;
use llm_do_sandbox::http;
use reqwest::{Response, Url, header};
use serde_json::Value;

use super::{
    settings::McpLogin,
    store::{self, Grant, LoginFile},
};
use crate::lock::lock;

const REQUEST_TIME: Duration = Duration::from_secs(30);
/// How many recent tokens are masked. A shared connection may see thousands, and the old ones have
/// expired.
const KEPT_SECRETS: usize = 12;

#[derive(Default)]
pub(crate) struct Tokens {
    grant: Mutex<Option<Grant>>,
    secrets: Mutex<VecDeque<String>>,
}

impl Tokens {
    /// The tokens that must be masked.
    pub(crate) fn secrets(&self) -> Vec<String> {
        lock(&self.secrets).iter().cloned().collect()
    }

    fn adopt(&self, grant: Option<Grant>) -> Option<String> {
        let mut secrets = lock(&self.secrets);
        for secret in grant.iter().flat_map(|grant| {
            grant.refresh_token.iter().chain(&grant.client_secret).chain([&grant.access_token])
        }) {
            secrets.retain(|known| known != secret);
            secrets.push_front(secret.clone());
        }
        secrets.truncate(KEPT_SECRETS);
        lock(&self.grant).clone_from(&grant);
        Some(grant?.access_token)
    }

    /// The token to send, if there is a login.
    pub(crate) async fn current(
        &self,
        login: &McpLogin,
        url: &Url,
    ) -> Result<Option<String>, String> {
        let known = lock(&self.grant).clone();
        match known.or_else(|| store::read(login, url).grant) {
            Some(grant) if grant.is_due() => Ok(self
                .replace(login, url, Some(&grant.access_token))
                .await?
                .or(Some(grant.access_token))),
            grant => Ok(self.adopt(grant)),
        }
    }

    /// A token other than `stale`: one that another process has stored, or a new one.
    pub(crate) async fn replace(
        &self,
        login: &McpLogin,
        url: &Url,
        stale: Option<&str>,
    ) -> Result<Option<String>, String> {
        let (login, url, stale) = (login.clone(), url.clone(), stale.map(String::from));
        // Renew in a task, so that cancelling the call cannot lose the only copy of a new refresh
        // token.
        let renewed =
            tokio::spawn(async move { renew(&login, &url, stale.as_deref()).await }).await;
        let renewed = renewed
            .map_err(ToolError::from)
            .flatten()
            .map_err(|error| format!("its login could not be renewed: {error}"))?;
        Ok(self.adopt(renewed))
    }
}

async fn renew(
    login: &McpLogin,
    url: &Url,
    stale: Option<&str>,
) -> Result<Option<Grant>, ToolError> {
    if store::read(login, url).grant.is_none() {
        return Ok(None);
    }
    let mut file = LoginFile::lock(login, url).await?;
    let Some(grant) = file.login.grant.clone() else { return Ok(None) };
    if Some(grant.access_token.as_str()) != stale && !grant.is_due() {
        return Ok(Some(grant));
    }
    let Some(refresh_token) = &grant.refresh_token else { return Ok(None) };
    let mut form = vec![("grant_type", "refresh_token"), ("refresh_token", refresh_token)];
    form.extend(grant.resource.as_deref().map(|resource| ("resource", resource)));
    let response = post(&grant, &grant.token_endpoint, form).await?;
    let status = response.status();
    let answer: Value = serde_json::from_slice(&http::body(response).await?).unwrap_or_default();
    let renewed = grant.clone().with_tokens(&answer);
    if renewed.is_none()
        && !answer["error"]
            .as_str()
            .is_some_and(|error| error.starts_with("invalid_") || error == "unauthorized_client")
    {
        return Err(ToolError::new(format!("HTTP {status} from {}", grant.token_endpoint)));
    }
    // A refresh token that has been refused is not tried again.
    file.login.grant = renewed.clone().or(Some(Grant { refresh_token: None, ..grant }));
    file.save()?;
    Ok(renewed)
}

/// The login is gone from this machine either way, so a failure here is not reported.
pub(super) async fn revoke(grant: &Grant) {
    if let Some(endpoint) = &grant.revocation_endpoint {
        let _ = post(
            grant,
            endpoint,
            vec![("token", grant.refresh_token.as_ref().unwrap_or(&grant.access_token))],
        )
        .await;
    }
}

async fn post<'a>(
    grant: &'a Grant,
    endpoint: &str,
    mut form: Vec<(&str, &'a str)>,
) -> Result<Response, ToolError> {
    let url: Url = endpoint.parse()?;
    let mut request = http::client_for(&url)
        .timeout(REQUEST_TIME)
        .build()?
        .post(url)
        .header(header::ACCEPT, "application/json");
    let encoded = |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
    match &grant.client_secret {
        Some(secret) if !grant.posts_secret => {
            request = request.basic_auth(encoded(&grant.client_id), Some(encoded(secret)));
        }
        secret => form.extend(
            [("client_id", grant.client_id.as_str())]
                .into_iter()
                .chain(secret.as_deref().map(|secret| ("client_secret", secret))),
        ),
    }
    let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(form).finish();
    let sent = request
        .header(header::CONTENT_TYPE, "application/x-www-form-urlencoded")
        .body(body)
        .send()
        .await;
    sent.map_err(|error| ToolError::new(http::causes(&error)))
}
