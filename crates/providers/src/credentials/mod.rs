//! Authenticates requests to a provider, with a fixed key or with a credential that expires and is
//! refreshed. `command`, `aws` and `google` fetch the latter kind.

pub(crate) mod aws;
mod command;
pub(crate) mod google;
mod sigv4;

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use llm_do_runtime::{ModelError, async_trait, network::root_cause};
use reqwest::{
    Client, RequestBuilder, Url,
    header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue},
};
use tokio::sync::Mutex;

pub(crate) use self::command::Command;
use crate::http::{Failure, client_for, read_document, without_credentials};

/// How long a credential that states no expiry is used.
const DEFAULT_LIFETIME: Duration = Duration::from_secs(300);
/// A credential is renewed this long before it expires, so that it outlasts the request.
const EXPIRY_MARGIN: Duration = Duration::from_secs(120);
const FETCH_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(PartialEq)]
pub(crate) enum Credential {
    Token(String),
    Aws(sigv4::Signer),
}

impl Credential {
    pub(crate) fn secrets(&self) -> impl Iterator<Item = &str> {
        let secrets = match self {
            Self::Token(token) => [Some(token), None],
            Self::Aws(signer) => [Some(&signer.secret_key), signer.session_token.as_ref()],
        };
        secrets.into_iter().flatten().map(String::as_str)
    }
}

/// A credential, and when it expires if that is known.
pub(crate) type Fetched = (Credential, Option<SystemTime>);

/// Where a credential that expires comes from.
#[async_trait]
pub(crate) trait Issuer: Send + Sync {
    async fn fetch(&self) -> Result<Fetched, String>;
}

/// The header that a token goes in.
#[derive(Clone, Copy)]
pub(crate) enum KeyHeader {
    Bearer,
    Named(&'static str),
}

/// A provider's credentials. Those that expire are cached and refreshed.
pub(crate) struct Credentials {
    storage: Storage,
    header: KeyHeader,
    /// Where they come from, as in "the key in LAB_KEY".
    source: String,
}

enum Storage {
    None,
    Fixed(Arc<Credential>),
    /// The lock is held during a fetch, so that concurrent requests cause only one fetch.
    Renewed(Box<dyn Issuer>, Mutex<Option<(Arc<Credential>, SystemTime)>>),
}

impl Credentials {
    pub(crate) fn none() -> Self {
        Self { storage: Storage::None, header: KeyHeader::Bearer, source: String::new() }
    }

    /// The `key` that is in `variable`.
    pub(crate) fn key(variable: &str, key: String, header: KeyHeader) -> Result<Self, String> {
        secret_header(&key).ok_or_else(|| {
            format!("{variable} holds a character that is not valid in a key; copy the key again")
        })?;
        let storage = Storage::Fixed(Arc::new(Credential::Token(key)));
        Ok(Self { storage, header, source: format!("the key in {variable}") })
    }

    pub(crate) fn renewed(
        issuer: impl Issuer + 'static,
        header: KeyHeader,
        source: impl Into<String>,
    ) -> Self {
        Self {
            storage: Storage::Renewed(Box::new(issuer), Mutex::default()),
            header,
            source: source.into(),
        }
    }

    pub(crate) fn source(&self) -> Option<&str> {
        Some(self.source.as_str()).filter(|source| !source.is_empty())
    }

    pub(crate) async fn current(&self) -> Result<Option<Arc<Credential>>, ModelError> {
        let (issuer, mut cached) = match &self.storage {
            Storage::None => return Ok(None),
            Storage::Fixed(credential) => return Ok(Some(credential.clone())),
            Storage::Renewed(issuer, cached) => (issuer, cached.lock().await),
        };
        // Use the wall clock, which keeps running while a laptop sleeps.
        let now = SystemTime::now();
        if cached.as_ref().is_none_or(|(_, good_until)| *good_until <= now) {
            let (credential, expiry) = issuer.fetch().await.map_err(|cause| {
                ModelError::fatal(format!("cannot get {}: {cause}", self.source))
            })?;
            let good_until = expiry.and_then(|expiry| expiry.checked_sub(EXPIRY_MARGIN));
            *cached = Some((Arc::new(credential), good_until.unwrap_or(now + DEFAULT_LIFETIME)));
        }
        Ok(cached.as_ref().map(|(credential, _)| credential.clone()))
    }

    /// Drops a credential that the provider has rejected, and fetches again. Returns whether that
    /// gave a different credential to try.
    pub(crate) async fn replace(&self, refused: &Arc<Credential>) -> Result<bool, ModelError> {
        let Storage::Renewed(_, cached) = &self.storage else { return Ok(false) };
        cached.lock().await.take_if(|(credential, _)| Arc::ptr_eq(credential, refused));
        Ok(self.current().await?.is_some_and(|fresh| fresh != *refused))
    }

    /// The headers that carry `credential`, for a POST of `body` to `url`.
    pub(crate) fn headers(
        &self,
        credential: &Credential,
        url: &Url,
        body: &[u8],
    ) -> Result<HeaderMap, String> {
        let pairs = match (credential, self.header) {
            (Credential::Token(token), KeyHeader::Bearer) => {
                vec![(AUTHORIZATION.as_str(), format!("Bearer {token}"))]
            }
            (Credential::Token(token), KeyHeader::Named(name)) => vec![(name, token.clone())],
            (Credential::Aws(signer), _) => signer.sign(url, body, jiff::Timestamp::now()),
        };
        let headers = pairs
            .into_iter()
            .map(|(name, value)| Some((HeaderName::try_from(name).ok()?, secret_header(&value)?)));
        headers.collect::<Option<_>>().ok_or_else(|| {
            format!("there is a character that is not valid in a key in {}", self.source)
        })
    }
}

pub(crate) fn secret_header(value: &str) -> Option<HeaderValue> {
    let mut header = HeaderValue::from_str(value).ok().filter(|_| value.is_ascii())?;
    header.set_sensitive(true);
    Some(header)
}

/// Sends a request to a service that issues credentials, and returns the response body.
async fn fetch_text(
    url: &str,
    request: impl FnOnce(&Client, Url) -> RequestBuilder,
) -> Result<String, String> {
    let url = Url::parse(url).map_err(|error| format!("`{url}` is not a URL: {error}"))?;
    let (shown, client) = (without_credentials(&url), client_for(&url, FETCH_TIMEOUT)?);
    let failed = |error: reqwest::Error| format!("cannot reach {shown}: {}", root_cause(&error));
    let response = request(&client, url).timeout(FETCH_TIMEOUT).send().await.map_err(failed)?;
    if !response.status().is_success() {
        let status = response.status().as_u16();
        return Err(format!(
            "{shown} answered {status}: {}",
            Failure::of_response(response).await.message
        ));
    }
    Ok(String::from_utf8_lossy(&read_document(response).await.map_err(failed)?).into_owned())
}

async fn post_form(url: &str, fields: &[(&str, &str)]) -> Result<serde_json::Value, String> {
    let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
    let answer = fetch_text(url, |client, url| {
        let request = client.post(url).header("content-type", "application/x-www-form-urlencoded");
        request.header("accept", "application/json").body(form)
    });
    Ok(serde_json::from_str(&answer.await?).unwrap_or_default())
}
