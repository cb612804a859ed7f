//! The HTTP client that all dialects share. It posts a request; `events` reads the streamed
//! response, and `failure` classifies an error.

mod events;
mod failure;

use std::{fmt, sync::OnceLock, time::Duration};

use llm_do_runtime::{
    ModelError, ModelErrorKind,
    network::{CERTIFICATE_HINT, is_loopback, is_untrusted_certificate, root_cause},
};
use reqwest::{
    Client, Response, Url,
    header::{ACCEPT, CONTENT_TYPE, HeaderMap},
    redirect,
};
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

pub(crate) use self::{
    events::{END_OF_STREAM, EventStream, MAX_REPLY_BYTES},
    failure::{Failure, Fault, RESPONSES_PHRASE},
};

use crate::credentials::{Credential, Credentials};

/// The size limit for a response that is not streamed. A model list or a token needs far less.
const MAX_DOCUMENT_BYTES: usize = 16 << 20;

/// One provider's address, credentials and connections.
pub(crate) struct Endpoint {
    base_url: Url,
    headers: HeaderMap,
    pub(crate) credentials: Credentials,
    timeouts: Timeouts,
    client: OnceLock<Result<Client, String>>,
}

/// There is no overall timeout, so a reply that streams steadily may take any length of time.
pub(crate) struct Timeouts {
    pub(crate) connect: Timeout,
    pub(crate) first_event: Timeout,
    pub(crate) idle: Timeout,
}

pub(crate) struct Timeout {
    pub(crate) limit: Duration,
    /// The environment variable or setting that changes this timeout, for error messages.
    pub(crate) setting: String,
}

impl fmt::Display for Timeout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} s (the limit is {})", self.limit.as_secs_f64(), self.setting)
    }
}

impl Endpoint {
    pub(crate) fn new(
        base_url: Url,
        headers: HeaderMap,
        credentials: Credentials,
        timeouts: Timeouts,
    ) -> Self {
        Self { base_url, headers, credentials, timeouts, client: OnceLock::new() }
    }

    /// Its base URL, without any credential in it.
    pub(crate) fn address(&self) -> String {
        without_credentials(&self.base_url).trim_end_matches('/').into()
    }

    /// Posts `body` to `url`, and returns the event stream if the response has a success status.
    pub(crate) async fn post(
        &self,
        url: Url,
        body: bytes::Bytes,
        credential: Option<&Credential>,
    ) -> Result<EventStream<'_>, Fault> {
        let shown = without_credentials(&url);
        tracing::debug!(url = shown, body = %String::from_utf8_lossy(&body), "model request");
        let headers = self.headers_for(&url, &body, credential)?;
        let request = self.client()?.post(url).header(CONTENT_TYPE, "application/json");
        let request = request.header(ACCEPT, "text/event-stream").headers(headers).body(body);
        let deadline = Instant::now() + self.timeouts.first_event.limit;
        let response = timeout_at(deadline, request.send())
            .await
            .map_err(|_| events::no_first_event(&shown, &self.timeouts))?
            .map_err(|error| self.send_error(&shown, &error))?;
        tracing::debug!(status = response.status().as_u16(), "model response");
        if response.status().is_success() {
            return Ok(EventStream::new(response, shown, &self.timeouts, deadline));
        }
        Err(Failure::of_response(response).await.into_fault(&shown, self.credentials.source()))
    }

    /// Fetches a JSON document, with a POST if there is a `body` and a GET otherwise. Returns null
    /// if the response is not JSON.
    pub(crate) async fn query(
        &self,
        url: Url,
        body: Option<Value>,
        timeout: Duration,
    ) -> Result<Value, Fault> {
        let (shown, credential) = (without_credentials(&url), self.credentials.current().await?);
        let headers = self.headers_for(&url, b"", credential.as_deref())?;
        let request = match body {
            Some(body) => self
                .client()?
                .post(url)
                .header(CONTENT_TYPE, "application/json")
                .body(body.to_string()),
            None => self.client()?.get(url),
        };
        let sent = request.headers(headers).timeout(timeout).send().await;
        let response = sent.map_err(|error| self.send_error(&shown, &error))?;
        if !response.status().is_success() {
            return Err(Failure::of_response(response)
                .await
                .into_fault(&shown, self.credentials.source()));
        }
        let body =
            read_document(response).await.map_err(|error| self.send_error(&shown, &error))?;
        Ok(serde_json::from_slice(&body).unwrap_or_default())
    }

    /// A header that the provider's settings give wins over the one that carries the credential.
    fn headers_for(
        &self,
        url: &Url,
        body: &[u8],
        credential: Option<&Credential>,
    ) -> Result<HeaderMap, ModelError> {
        let headers = credential.map(|credential| self.credentials.headers(credential, url, body));
        let mut headers = headers.transpose().map_err(ModelError::fatal)?.unwrap_or_default();
        headers.extend(self.headers.clone());
        Ok(headers)
    }

    /// The URL of a route that is beside the base's `/v1`, not under it.
    pub(crate) fn url_beside_v1(&self, route: &str) -> Url {
        let base = self.base_url.path().trim_end_matches('/').trim_end_matches("/chat/completions");
        let mut url = self.base_url.clone();
        url.set_path(&format!("{}{route}", base.trim_end_matches("/v1")));
        url
    }

    /// The URL of `route` under the base URL, whose query is kept. If the base already ends in the
    /// route, or in its version prefix such as `/v1`, that part is not repeated.
    pub(crate) fn url(&self, route: &str) -> Url {
        let (route, query) = route
            .split_once('?')
            .map_or((route, None), |(route, query)| (route, query.split_once('=')));
        let version = route.match_indices('/').nth(1).map_or(route, |(end, _)| &route[..end]);
        let base = self.base_url.path().trim_end_matches('/');
        let base = base
            .strip_suffix(route)
            .or(base.strip_suffix(version).filter(|_| version.starts_with("/v1")))
            .unwrap_or(base);
        let mut url = self.base_url.clone();
        url.set_path(&format!("{base}{route}"));
        if let Some((key, value)) = query {
            url.query_pairs_mut().append_pair(key, value);
        }
        url
    }

    fn client(&self) -> Result<&Client, ModelError> {
        let client =
            self.client.get_or_init(|| client_for(&self.base_url, self.timeouts.connect.limit));
        client.as_ref().map_err(|cause| ModelError::fatal(format!("cannot set up HTTPS: {cause}")))
    }

    fn send_error(&self, url: &str, error: &reqwest::Error) -> ModelError {
        let cause = root_cause(error);
        if !error.is_connect() {
            return ModelError::transient(format!("the request to {url} failed: {cause}"));
        }
        if is_untrusted_certificate(&cause) {
            return ModelError::unavailable(format!(
                "cannot trust {url}: {cause}; {CERTIFICATE_HINT}"
            ));
        }
        let message = if error.is_timeout() {
            format!("timed out connecting to {url} after {}", self.timeouts.connect)
        } else {
            format!(
                "cannot reach {url}: {cause}; check that the server is up and the base URL is right"
            )
        };
        ModelError::new(ModelErrorKind::Unreachable, message)
    }
}

/// A client for requests to the host of `url`.
pub(crate) fn client_for(url: &Url, connect_timeout: Duration) -> Result<Client, String> {
    let mut builder = Client::builder()
        .user_agent(concat!("llm-do/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(connect_timeout)
        // A redirect would carry the key, and the conversation, somewhere else.
        .redirect(redirect::Policy::none());
    if url.scheme() == "http" {
        // Loading the root certificates takes longer than a whole local request.
        builder = builder.tls_certs_only([]);
    }
    // Through a proxy, these addresses would reach the proxy's own loopback or metadata service.
    let host = url.host_str().unwrap_or_default();
    if is_loopback(host) || host.starts_with("169.254.") || host == "metadata.google.internal" {
        builder = builder.no_proxy();
    }
    builder.build().map_err(|error| root_cause(&error))
}

/// Reads a response body, and stops early once it reaches `MAX_DOCUMENT_BYTES`.
pub(crate) async fn read_document(mut response: Response) -> reqwest::Result<Vec<u8>> {
    let mut body = Vec::new();
    while body.len() < MAX_DOCUMENT_BYTES
        && let Some(chunk) = response.chunk().await?
    {
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

pub(crate) fn without_credentials(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}
