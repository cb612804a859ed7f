//! What all dialects share: one POST, and the stream of JSON events that answers it.

mod events;
mod failure;

use std::{fmt, sync::OnceLock, time::Duration};

use llm_do_runtime::{
    ModelError, ModelErrorKind,
    support::{is_loopback, root_cause},
};
use reqwest::{
    Client, Url,
    header::{ACCEPT, CONTENT_TYPE, HeaderMap},
    redirect,
};
use tokio::time::{Instant, timeout_at};

pub(crate) use self::{
    events::{END_OF_STREAM, EventStream, MAX_REPLY_BYTES},
    failure::Failure,
};

/// One provider's address, credentials and connections.
pub(crate) struct Endpoint {
    base_url: Url,
    headers: HeaderMap,
    key_variable: Option<String>,
    timeouts: Timeouts,
    client: OnceLock<Result<Client, String>>,
}

/// Three limits rather than one: a reply that streams steadily may take as long as it likes.
pub(crate) struct Timeouts {
    pub(crate) connect: Timeout,
    pub(crate) first_event: Timeout,
    pub(crate) idle: Timeout,
}

pub(crate) struct Timeout {
    pub(crate) limit: Duration,
    /// The variable or key that changes it.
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
        key_variable: Option<String>,
        timeouts: Timeouts,
    ) -> Self {
        Self { base_url, headers, key_variable, timeouts, client: OnceLock::new() }
    }

    pub(crate) fn host(&self) -> &str {
        self.base_url.host_str().unwrap_or_default()
    }

    /// Posts `body` to `route`, and returns the reply's events once it has begun with success.
    pub(crate) async fn post(
        &self,
        route: &str,
        body: Vec<u8>,
    ) -> Result<EventStream<'_>, ModelError> {
        let url = self.url(route);
        let shown = without_credentials(&url);
        tracing::debug!(url = shown, body = %String::from_utf8_lossy(&body), "model request");
        let request = self.client()?.post(url).header(CONTENT_TYPE, "application/json");
        let request =
            request.header(ACCEPT, "text/event-stream").headers(self.headers.clone()).body(body);

        let deadline = Instant::now() + self.timeouts.first_event.limit;
        let response = timeout_at(deadline, request.send())
            .await
            .map_err(|_| events::no_first_event(&shown, &self.timeouts))?
            .map_err(|error| self.unsent(&shown, &error))?;
        tracing::debug!(status = response.status().as_u16(), "model response");
        if response.status().is_success() {
            return Ok(EventStream::new(response, shown, &self.timeouts, deadline));
        }
        Err(Failure::of_response(response).await.into_error(&shown, self.key_variable.as_deref()))
    }

    /// Keeps the base's query, and forgives a base that already ends in the route, or in its first part.
    fn url(&self, route: &str) -> Url {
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
        let client = self.client.get_or_init(|| {
            let mut builder = Client::builder()
                .user_agent(concat!("llm-do/", env!("CARGO_PKG_VERSION")))
                .connect_timeout(self.timeouts.connect.limit)
                // A redirect would carry the key, and the conversation, somewhere else.
                .redirect(redirect::Policy::none());
            if self.base_url.scheme() == "http" {
                // Loading the root certificates takes longer than a whole local request.
                builder = builder.tls_certs_only([]);
            }
            if is_loopback(self.host()) {
                builder = builder.no_proxy();
            }
            builder.build().map_err(|error| root_cause(&error))
        });
        client.as_ref().map_err(|cause| ModelError::fatal(format!("cannot set up HTTPS: {cause}")))
    }

    fn unsent(&self, url: &str, error: &reqwest::Error) -> ModelError {
        let cause = root_cause(error);
        if !error.is_connect() {
            return ModelError::transient(format!("the request to {url} failed: {cause}"));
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

fn without_credentials(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}
