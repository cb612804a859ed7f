//! Requests to a server over HTTP, with its login.
//!
//! rmcp runs the streamable HTTP transport on top of this client. rmcp's own client rejects the
//! lone surrogates that JavaScript servers send, and does not know our logins.

use std::{
    collections::{BTreeMap, HashMap},
    error::Error,
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
};

use futures_util::{StreamExt, stream::BoxStream};
use llm_do_runtime::{ToolError, exact_json, json::without_lone_surrogates};
use llm_do_sandbox::{
    http::{causes, client_for},
    shortage::is_shortage,
};
use reqwest::{
    Client, Method, RequestBuilder, Response, StatusCode, Url,
    header::{self, HeaderMap, HeaderName, HeaderValue},
    redirect::Policy,
};
use rmcp::{
    model::{ClientJsonRpcMessage, ClientRequest, ErrorData, JsonRpcMessage, ServerJsonRpcMessage},
    transport::streamable_http_client::{
        StreamableHttpClient, StreamableHttpError, StreamableHttpPostResponse,
    },
};
use sse_stream::{Sse, SseStream};

use crate::oauth::{McpLogin, Tokens};

pub(crate) const MAX_MESSAGE_BYTES: usize = 32 << 20;
const MAX_REDIRECTS: usize = 5;
const QUOTED_CHARS: usize = 500;
const SESSION: &str = "mcp-session-id";
const EVENTS: &str = "text/event-stream";

pub(crate) type Fault = StreamableHttpError<reqwest::Error>;
pub(crate) type Events = BoxStream<'static, Result<Sse, sse_stream::Error>>;
type Headers = HashMap<HeaderName, HeaderValue>;

#[derive(Clone)]
pub(crate) struct Http {
    pub(crate) url: Url,
    client: Client,
    login: Option<McpLogin>,
    tokens: Arc<Tokens>,
    has_been_let_in: Arc<AtomicBool>,
    has_refused_posts: Arc<AtomicBool>,
}

pub(crate) fn fault(message: String) -> Fault {
    Fault::UnexpectedServerResponse(message.into())
}

/// A request that was turned away, by the server or for want of a login, before anything was done.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct TurnedAway(String);

fn turned_away(message: String) -> Fault {
    Fault::Io(io::Error::other(TurnedAway(message)))
}

/// The fault for a response with this unsuccessful status. After a 5xx, as from a gateway that gave
/// up waiting, the server may have done the work.
pub(crate) fn unsuccessful(status: StatusCode, message: String) -> Fault {
    if status.is_server_error() { fault(message) } else { turned_away(message) }
}

/// Whether the server may have acted on a request that failed with this error.
pub(crate) fn may_have_been_served(error: &(dyn Error + Send + Sync + 'static)) -> bool {
    match error.downcast_ref::<Fault>() {
        Some(Fault::Io(error)) => !error.get_ref().is_some_and(|inner| inner.is::<TurnedAway>()),
        Some(Fault::Client(error)) => !error.is_connect() && !error.is_builder(),
        Some(Fault::SessionExpired) => false,
        _ => true,
    }
}

/// Whether llm-do lacked the resources to connect.
pub(crate) fn lacked_resources(error: &(dyn Error + Send + Sync + 'static)) -> bool {
    matches!(error.downcast_ref::<Fault>(), Some(Fault::Client(error)) if is_shortage(error))
}

/// What went wrong in a transport, without rmcp's own words around it.
pub(crate) fn cause(error: &(dyn Error + Send + Sync + 'static)) -> String {
    match error.downcast_ref::<Fault>() {
        Some(Fault::UnexpectedServerResponse(message)) => message.to_string(),
        Some(Fault::Client(error)) => causes(error),
        Some(Fault::Io(error)) => error.to_string(),
        _ => causes(error),
    }
}

/// Follows only redirects that keep the method and the origin, so that credentials go nowhere else.
fn within_origin() -> Policy {
    Policy::custom(|attempt| {
        let is_near = attempt
            .previous()
            .first()
            .is_some_and(|first| first.origin() == attempt.url().origin());
        if is_near
            && matches!(attempt.status().as_u16(), 307 | 308)
            && attempt.previous().len() <= MAX_REDIRECTS
        {
            attempt.follow()
        } else {
            attempt.stop()
        }
    })
}

fn header_of(response: &Response, name: impl header::AsHeaderName) -> Option<String> {
    Some(response.headers().get(name)?.to_str().ok()?.to_owned())
}

pub(crate) fn has_events(response: &Response) -> bool {
    header_of(response, header::CONTENT_TYPE)
        .is_some_and(|kind| kind.to_lowercase().starts_with(EVENTS))
}

async fn body(mut response: Response) -> Result<Vec<u8>, Fault> {
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        bytes.extend_from_slice(&chunk);
        if bytes.len() > MAX_MESSAGE_BYTES {
            return Err(fault(too_large()));
        }
    }
    Ok(without_lone_surrogates(&bytes).into_owned())
}

fn too_large() -> String {
    format!("it sent a message of over {} MiB", MAX_MESSAGE_BYTES >> 20)
}

fn status_with(status: StatusCode, body: &[u8]) -> String {
    let text = String::from_utf8_lossy(body);
    format!("HTTP {status}: {:.QUOTED_CHARS$}", text.trim()).trim_end_matches([':', ' ']).to_owned()
}

/// Describes an unsuccessful response.
pub(crate) async fn refusal(response: Response) -> String {
    match (response.status(), header_of(&response, header::LOCATION)) {
        (status, Some(place)) if status.is_redirection() => {
            format!(
                "HTTP {status}, which leads to {place}; if you trust that address, make it the server's `url`"
            )
        }
        (status, _) => status_with(status, &body(response).await.unwrap_or_default()),
    }
}

pub(crate) fn events(response: Response) -> Events {
    let pending = Arc::new(AtomicUsize::new(0));
    let counted = pending.clone();
    let bytes = response.bytes_stream().map(move |chunk| match chunk {
        Ok(chunk) if counted.fetch_add(chunk.len(), Ordering::Relaxed) > MAX_MESSAGE_BYTES => {
            Err(io::Error::other(too_large()))
        }
        chunk => chunk.map_err(io::Error::other),
    });
    let mend = move |mut event: Sse| {
        pending.store(0, Ordering::Relaxed);
        event.data = event.data.map(|data| {
            let data = without_lone_surrogates(data.as_bytes());
            exact_json::rewrite(String::from_utf8_lossy(&data).into_owned())
        });
        event
    };
    SseStream::from_bytes_stream(bytes).map(move |event| event.map(&mend)).boxed()
}

impl Http {
    pub(crate) fn new(
        url: &str,
        headers: &BTreeMap<String, String>,
        login: Option<McpLogin>,
        tokens: Arc<Tokens>,
    ) -> Result<Self, ToolError> {
        let url: Url = url.parse()?;
        let headers = headers.iter().map(|(name, value)| Ok((name.parse()?, value.parse()?)));
        let headers = headers.collect::<Result<HeaderMap, ToolError>>()?;
        let client = client_for(&url).default_headers(headers).redirect(within_origin()).build()?;
        Ok(Self {
            url,
            client,
            login,
            tokens,
            has_been_let_in: Arc::default(),
            has_refused_posts: Arc::default(),
        })
    }

    /// Whether the server has sent any response other than a demand for a login.
    pub(crate) fn has_been_let_in(&self) -> bool {
        self.has_been_let_in.load(Ordering::Relaxed)
    }

    /// Whether the server has rejected a POST, as a server of the old SSE transport does.
    pub(crate) fn has_refused_posts(&self) -> bool {
        self.has_refused_posts.load(Ordering::Relaxed)
    }

    pub(crate) fn request(&self, method: Method, url: &Url) -> RequestBuilder {
        self.client.request(method, url.clone())
    }

    fn in_session(
        &self,
        method: Method,
        session: Option<&str>,
        headers: &Headers,
    ) -> RequestBuilder {
        let request = self
            .request(method, &self.url)
            .header(header::ACCEPT, format!("application/json, {EVENTS}"));
        let request = request.headers(headers.clone().into_iter().collect());
        session.into_iter().fold(request, |request, session| request.header(SESSION, session))
    }

    /// Sends the request with the login's token, and again with a new one if that is refused.
    pub(crate) async fn send(
        &self,
        request: impl Fn() -> RequestBuilder,
    ) -> Result<Response, Fault> {
        let send = |token: Option<&String>| {
            token.into_iter().fold(request(), RequestBuilder::bearer_auth).send()
        };
        let Some(login) = &self.login else {
            let response = send(None).await?;
            self.has_been_let_in
                .fetch_or(!matches!(response.status().as_u16(), 401 | 403), Ordering::Relaxed);
            return Ok(response);
        };
        let token = self.tokens.current(login, &self.url).await.map_err(turned_away)?;
        let mut response = send(token.as_ref()).await?;
        if response.status() == StatusCode::UNAUTHORIZED
            && let Some(newer) = self
                .tokens
                .replace(login, &self.url, token.as_deref())
                .await
                .map_err(turned_away)?
        {
            response = send(Some(&newer)).await?;
        }
        let challenge = header_of(&response, header::WWW_AUTHENTICATE);
        let need = match (response.status(), &challenge) {
            (StatusCode::UNAUTHORIZED, None) if token.is_none() => {
                "it needs a key in its `headers`, or a login"
            }
            (StatusCode::UNAUTHORIZED, _) if token.is_none() => "it needs a login",
            (StatusCode::UNAUTHORIZED, _) => "its login has expired",
            (StatusCode::FORBIDDEN, Some(challenge))
                if challenge.contains("insufficient_scope") =>
            {
                "it needs a login with more scopes"
            }
            _ => {
                self.has_been_let_in.store(true, Ordering::Relaxed);
                return Ok(response);
            }
        };
        login.note_challenge(&self.url, challenge.unwrap_or_default()).await;
        Err(turned_away(format!(
            "{need} ({}); to log in, type `{}`",
            refusal(response).await,
            login.command
        )))
    }
}

impl StreamableHttpClient for Http {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        _: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<StreamableHttpPostResponse, Fault> {
        let response = self
            .send(|| self.in_session(Method::POST, session.as_deref(), &headers).json(&message))
            .await?;
        let (status, new_session) = (response.status(), header_of(&response, SESSION));
        let request = match &message {
            _ if status == StatusCode::NOT_FOUND && session.is_some() => {
                return Err(Fault::SessionExpired);
            }
            JsonRpcMessage::Request(request) if status.is_success() || status.is_client_error() => {
                request
            }
            _ if status.is_success() => return Ok(StreamableHttpPostResponse::Accepted),
            _ => return Err(unsuccessful(status, refusal(response).await)),
        };
        if status.is_success() && has_events(&response) {
            return Ok(StreamableHttpPostResponse::Sse(events(response), new_session));
        }
        let is_probe = matches!(request.request, ClientRequest::DiscoverRequest(_));
        let is_greeting = matches!(request.request, ClientRequest::InitializeRequest(_));
        self.has_refused_posts
            .fetch_or(is_greeting && matches!(status.as_u16(), 400 | 404 | 405), Ordering::Relaxed);
        let body = body(response).await?;
        let is_denied = matches!(status.as_u16(), 401 | 403);
        let error = match exact_json::from_slice(&body) {
            _ if status == StatusCode::ACCEPTED => return Ok(StreamableHttpPostResponse::Accepted),
            // An error about the request as a whole has no id, or a made-up one.
            Ok(JsonRpcMessage::Error(error)) if !is_denied => error.error,
            Ok(answer) if status.is_success() => {
                return Ok(StreamableHttpPostResponse::Json(answer, new_session));
            }
            _ if is_probe && !is_denied => {
                ErrorData::invalid_request(status_with(status, &body), None)
            }
            _ if status.is_success() => {
                return Err(fault(format!(
                    "its answer is not an MCP message; check its `url` ({})",
                    status_with(status, &body)
                )));
            }
            _ => return Err(unsuccessful(status, status_with(status, &body))),
        };
        Ok(StreamableHttpPostResponse::Json(
            ServerJsonRpcMessage::error(error, Some(request.id.clone())),
            None,
        ))
    }

    async fn delete_session(
        &self,
        _: Arc<str>,
        session: Arc<str>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<(), Fault> {
        self.send(|| self.in_session(Method::DELETE, Some(&session), &headers)).await.map(drop)
    }

    async fn get_stream(
        &self,
        _: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<Events, Fault> {
        let request = || {
            let request = self.in_session(Method::GET, session.as_deref(), &headers);
            last_event.iter().fold(request, |request, id| request.header("last-event-id", id))
        };
        let response = self.send(request).await?;
        match response.status() {
            status if status.is_success() && has_events(&response) => Ok(events(response)),
            StatusCode::NOT_FOUND if session.is_some() => Err(Fault::SessionExpired),
            StatusCode::METHOD_NOT_ALLOWED => Err(Fault::ServerDoesNotSupportSse),
            _ => Err(fault(refusal(response).await)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gateway_that_gave_up_leaves_the_outcome_open() {
        assert!(may_have_been_served(&unsuccessful(StatusCode::GATEWAY_TIMEOUT, String::new())));
    }

    #[test]
    fn a_request_that_was_turned_away_was_not_served() {
        assert!(!may_have_been_served(&unsuccessful(StatusCode::TOO_MANY_REQUESTS, String::new())));
    }
}
