//! The three requests that fetch a model: its commit, its list of files, and a file.

use std::{cell::Cell, time::Duration};

use llm_do_runtime::network::{CERTIFICATE_HINT, is_untrusted_certificate, root_cause};
use reqwest::{Response, StatusCode, Url, header, redirect};
use serde::{Deserialize, de::DeserializeOwned};

use super::{Hub, HubError, is_plain_name};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REDIRECTS: usize = 10;
const MAX_PAGES: usize = 100;
const MAX_JSON_BYTES: usize = 16 << 20;

pub(super) struct Client<'a> {
    http: reqwest::Client,
    hub: &'a Hub,
    endpoint: Url,
    repo: &'a str,
    /// The hub refuses a token that has expired even for a public model, so it is not sent again.
    is_token_refused: Cell<bool>,
}

/// A file of a repository. Its path is safe to use on disk.
#[derive(Deserialize)]
pub(super) struct RemoteFile {
    r#type: String,
    pub(super) path: String,
    #[serde(default)]
    pub(super) size: u64,
    oid: String,
    lfs: Option<LargeFile>,
}

#[derive(Deserialize)]
struct LargeFile {
    oid: String,
}

impl RemoteFile {
    /// The SHA-256 of a large file, or else Git's SHA-1, in hex.
    pub(super) fn hash(&self) -> Result<&str, HubError> {
        let (hash, digits) = self.lfs.as_ref().map_or((&self.oid, 40), |lfs| (&lfs.oid, 64));
        match is_hex(hash, digits) {
            true => Ok(hash),
            // The hub hides the hashes of a gated model from someone who may not fetch it.
            false if hash.starts_with('*') => Err(HubError::Refused(StatusCode::FORBIDDEN.into())),
            false => Err(HubError::BadAnswer(format!("{} has no valid checksum", self.path))),
        }
    }

    pub(super) fn is_large(&self) -> bool {
        self.lfs.is_some()
    }
}

impl<'a> Client<'a> {
    pub(super) fn new(hub: &'a Hub, repo: &'a str) -> Result<Self, HubError> {
        let http = reqwest::Client::builder()
            .user_agent(concat!("llm-do/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(CONNECT_TIMEOUT)
            .read_timeout(hub.idle_timeout)
            .redirect(redirect::Policy::none())
            .build()
            .map_err(network)?;
        let endpoint = Url::parse(&hub.endpoint).map_err(|error| {
            HubError::Network(format!("the hub's address is not a URL: {error}"))
        })?;
        Ok(Self { http, hub, endpoint, repo, is_token_refused: false.into() })
    }

    pub(super) async fn latest_commit(&self) -> Result<String, HubError> {
        #[derive(Deserialize)]
        struct Revision {
            sha: String,
        }
        let url = self.url(&format!("api/models/{}/revision/main", self.repo));
        let Revision { sha } = json(self.get(url, 0).await?).await?;
        is_hex(&sha, 40).then_some(sha).ok_or(HubError::BadAnswer("it names no commit".into()))
    }

    pub(super) async fn list(&self, commit: &str) -> Result<Vec<RemoteFile>, HubError> {
        let mut url = self.url(&format!("api/models/{}/tree/{commit}", self.repo));
        url.set_query(Some("recursive=true"));
        let mut files = Vec::new();
        for _ in 0..MAX_PAGES {
            let response = self.get(url, 0).await?;
            let next = next_page(&response);
            let page: Vec<RemoteFile> = json(response).await?;
            files.extend(page.into_iter().filter(|entry| {
                entry.r#type == "file" && entry.path.split('/').all(is_plain_name)
            }));
            let Some(next) = next else { break };
            url = next;
        }
        Ok(files)
    }

    /// Asks for a file from the byte `from` on. The server may send all of it instead.
    pub(super) async fn open(
        &self,
        commit: &str,
        path: &str,
        from: u64,
    ) -> Result<Response, HubError> {
        self.get(self.url(&format!("{}/resolve/{commit}/{path}", self.repo)), from).await
    }

    fn url(&self, path: &str) -> Url {
        let mut url = self.endpoint.clone();
        url.set_path(&format!("{}/{path}", self.endpoint.path().trim_end_matches('/')));
        url
    }

    /// Follows redirects itself, to decide at each one whether the token goes along.
    async fn get(&self, mut url: Url, from: u64) -> Result<Response, HubError> {
        for _ in 0..MAX_REDIRECTS {
            let at_hub = url.origin() == self.endpoint.origin();
            let mut request = self.http.get(url.clone());
            let token = self.hub.token.as_ref().filter(|_| at_hub && !self.is_token_refused.get());
            if let Some(token) = token {
                request = request.bearer_auth(token);
            }
            if from > 0 {
                request = request.header(header::RANGE, format!("bytes={from}-"));
            }
            let response = request.send().await.map_err(network)?;
            let status = response.status();
            let location =
                header_text(&response, header::LOCATION).and_then(|to| url.join(to).ok());
            match (status.as_u16(), location) {
                (200 | 206, _) => return Ok(response),
                (301..=308, Some(location)) => url = location,
                (401, _) if token.is_some() => self.is_token_refused.set(true),
                (401 | 403, _) if at_hub && self.is_token_refused.get() => {
                    return Err(HubError::TokenRefused);
                }
                (code @ (401 | 403 | 404), _) if at_hub => return Err(HubError::Refused(code)),
                _ => return Err(HubError::Network(format!("{} answered {status}", origin(&url)))),
            }
        }
        Err(HubError::BadAnswer("it redirects without end".into()))
    }
}

pub(super) fn header_text(response: &Response, name: header::HeaderName) -> Option<&str> {
    response.headers().get(name)?.to_str().ok()
}

fn next_page(response: &Response) -> Option<Url> {
    let mut links = header_text(response, header::LINK)?.split('<');
    let (url, _) = links.find(|link| link.contains("rel=\"next\""))?.split_once('>')?;
    response.url().join(url).ok()
}

async fn json<T: DeserializeOwned>(mut response: Response) -> Result<T, HubError> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(network)? {
        body.extend(chunk);
        if body.len() > MAX_JSON_BYTES {
            return Err(HubError::BadAnswer(format!("it is over {} MiB", MAX_JSON_BYTES >> 20)));
        }
    }
    serde_json::from_slice(&body).map_err(|error| HubError::BadAnswer(error.to_string()))
}

/// Names the server and the root cause. The whole URL may hold a signature or a password.
pub(super) fn network(error: reqwest::Error) -> HubError {
    let server = error.url().map_or("the hub".into(), origin);
    let cause = root_cause(&error.without_url());
    if is_untrusted_certificate(&cause) {
        HubError::Certificate(format!("{server}: {cause}; {CERTIFICATE_HINT}"))
    } else {
        HubError::Network(format!("the connection to {server} failed: {cause}"))
    }
}

fn origin(url: &Url) -> String {
    url.origin().ascii_serialization()
}

fn is_hex(text: &str, digits: usize) -> bool {
    text.len() == digits && text.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'))
}
