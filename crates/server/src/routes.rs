//! The routes, and what each takes from a request.

use std::{collections::HashMap, str::FromStr, sync::Arc, time::Duration};

use axum::{
    Router,
    extract::{
        self, MatchedPath, Path, RawQuery, Request,
        ws::{WebSocketUpgrade, rejection::WebSocketUpgradeRejection},
    },
    http::{HeaderMap, Method, StatusCode, header},
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::{any, get, post},
};
use llm_do_host::{HostError, Runs};
use llm_do_project::{Outcome, events::RunId, journal::Status};
use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};
use tokio::{sync::OwnedSemaphorePermit, task::spawn_blocking, time::timeout};

use crate::{
    api::{self, run_of},
    body::json,
    chat::{self, ChatStream},
    compact::{self, CompactRequest},
    error::ApiError,
    guard, idempotency,
    launch::{Begun, Delivery, Launched, check_request, launch},
    request::{self, ChatRequest, ResponseRequest},
    request_digest::Digest,
    socket,
    state::State,
    stored::{self, Replay},
    wire::{self, Wire},
};

const MAX_BODY_BYTES: usize = 32 << 20;
const BODY_TIME: Duration = Duration::from_secs(60);
/// A larger body is parsed on a blocking thread, since it would hold up other runs.
const PARSED_IN_PLACE_BYTES: usize = 64 << 10;

type Shared = extract::State<Arc<State>>;
type Reply = Result<Response, ApiError>;

pub(crate) fn router(state: Arc<State>) -> Router {
    Router::new()
        .route("/v1/responses", post(create).get(open_socket))
        .route("/v1/responses/compact", post(compact))
        .route("/mcp", any(async |state: Shared, request: Request| state.mcp.handle(request).await))
        .route("/v1/responses/{id}", get(retrieve).delete(delete))
        .route("/v1/responses/{id}/input_items", get(input_items))
        .route("/v1/responses/{id}/cancel", post(cancel))
        .route("/v1/chat/completions", post(complete_chat))
        .route("/v1/models", get(models))
        .route("/v1/models/{id}", get(model))
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(readiness))
        .route("/metrics", get(metrics))
        .route("/openapi.json", get(async || json(&api::document())))
        .fallback(async || {
            ApiError::new(404, "not_found", "there is no such route; /openapi.json lists them")
        })
        .method_not_allowed_fallback(async || {
            ApiError::new(405, "method_not_allowed", "this route does not take that method")
        })
        .layer(middleware::from_fn_with_state(state.clone(), admit))
        .with_state(state)
}

async fn admit(state: Shared, request: Request, next: Next) -> Response {
    let matched = request.extensions().get::<MatchedPath>().cloned();
    let route = matched.as_ref().map_or("other", MatchedPath::as_str);
    let cors = state.guard.cors(request.headers());
    let mut response =
        match state.guard.check(request.headers(), ["/healthz", "/readyz"].contains(&route)) {
            // A browser sends a CORS preflight request first, without the key.
            _ if cors.is_some() && request.method() == Method::OPTIONS => {
                StatusCode::NO_CONTENT.into_response()
            }
            Ok(()) => next.run(request).await,
            Err(refusal) => refusal.into_response(),
        };
    response.headers_mut().extend(cors.unwrap_or_default());
    tracing::info!(route, status = response.status().as_u16(), "request");
    state.metrics.count_request(route, response.status().as_u16());
    response
}

async fn body<T: DeserializeOwned + Send + 'static>(
    state: &Arc<State>,
    request: Request,
) -> Result<(T, Digest), ApiError> {
    let media_type =
        guard::text(request.headers(), header::CONTENT_TYPE).split(';').next().unwrap_or_default();
    if !media_type.trim().eq_ignore_ascii_case("application/json") {
        return Err(ApiError::new(
            415,
            "unsupported_media_type",
            "send `Content-Type: application/json`",
        ));
    }
    let too_large = || {
        ApiError::new(
            413,
            "request_too_large",
            format!("the body is over {} MiB", MAX_BODY_BYTES >> 20),
        )
    };
    if guard::text(request.headers(), header::CONTENT_LENGTH)
        .parse()
        .is_ok_and(|bytes: usize| bytes > MAX_BODY_BYTES)
    {
        return Err(too_large());
    }
    let (head, body) = request.into_parts();
    let bytes = timeout(BODY_TIME, axum::body::to_bytes(body, MAX_BODY_BYTES)).await;
    let bytes = bytes
        .map_err(|_| ApiError::new(408, "request_timeout", "the body did not come within 60 s"))?
        .map_err(|_| too_large())?;
    let (state, is_small) = (state.clone(), bytes.len() <= PARSED_IN_PLACE_BYTES);
    let parse = move || {
        let digest = state.unanswered.check(&state.host, &head.headers, &bytes)?;
        Ok((request::from_json(&bytes)?, digest))
    };
    if is_small { parse() } else { spawn_blocking(parse).await.map_err(ApiError::internal)? }
}

struct Query(HashMap<String, String>);

impl Query {
    fn new(RawQuery(query): RawQuery) -> Self {
        Self(form_urlencoded::parse(query.unwrap_or_default().as_bytes()).into_owned().collect())
    }

    fn get<T: FromStr<Err: std::fmt::Display>>(&self, name: &str) -> Result<Option<T>, ApiError> {
        self.0
            .get(name)
            .map(|text| text.parse().map_err(|error| ApiError::invalid(name, error)))
            .transpose()
    }
}

/// The `{id}` of a route. axum's own refusal of one that is not UTF-8 would not be JSON.
struct Id(String);

impl<S: Send + Sync> extract::FromRequestParts<S> for Id {
    type Rejection = ApiError;

    async fn from_request_parts(
        parts: &mut axum::http::request::Parts,
        state: &S,
    ) -> Result<Self, ApiError> {
        let Path(id) = Path::from_request_parts(parts, state)
            .await
            .map_err(|_| ApiError::new(404, "not_found", "there is nothing with that id"))?;
        Ok(Self(id))
    }
}

fn run_named(id: &str) -> Result<RunId, ApiError> {
    run_of(id).ok_or_else(|| ApiError::no_response(id))
}

/// What a request for a run has in its headers.
struct RunHeaders {
    key: Option<Vec<u8>>,
    traceparent: Option<String>,
}

impl RunHeaders {
    fn of(headers: &HeaderMap) -> Self {
        // Its form has 55 characters, and a later version may add some.
        let traceparent = headers
            .get("traceparent")
            .and_then(|value| value.to_str().ok())
            .filter(|text| text.len() < 200);
        Self {
            key: headers.get(idempotency::HEADER).map(|key| key.as_bytes().into()),
            traceparent: traceparent.map(String::from),
        }
    }
}

enum Delivered {
    Stream(Response),
    Created(Box<api::Response>),
    Ended(Box<api::Response>, Outcome),
}

/// Runs `request`, or finds the response that it has had. `wire` is for a client that wants a stream.
async fn deliver(
    state: &Arc<State>,
    slot: OwnedSemaphorePermit,
    asked: RunHeaders,
    (request, digest): (ResponseRequest, Digest),
    wire: Option<Wire>,
    can_ask: bool,
) -> Result<Delivered, ApiError> {
    let mut request = check_request(state, request).await?;
    request.options.traceparent = asked.traceparent;
    let (streams, in_background) = (wire.is_some(), request.echo.background);
    let delivery = match wire {
        _ if in_background => Delivery::Background,
        Some(wire) => Delivery::Stream(wire),
        None => Delivery::Whole(digest.clone()),
    };
    let key = match &asked.key {
        Some(key) => Some(state.keys.hold(key, digest.clone()).await?),
        None => None,
    };
    // Box this large future, so that a connection does not hold its memory while it streams.
    let launched = match Box::pin(launch(state, slot, request, delivery, can_ask, key)).await? {
        Begun::New(launched) => *launched,
        Begun::Seen(run, Delivery::Stream(wire)) => {
            return Ok(Delivered::Stream(follow(state, &run, wire, None, state.slot()?).await?));
        }
        Begun::Seen(run, _) if streams => {
            return Ok(Delivered::Stream(
                follow(state, &run, Wire::Responses, None, state.slot()?).await?,
            ));
        }
        Begun::Seen(run, Delivery::Background) => {
            return Ok(Delivered::Created(
                Replay::response(state.stored(&run).await?.0, &run).await?.into(),
            ));
        }
        Begun::Seen(run, _) => {
            let _slot = state.slot()?;
            let (response, outcome) =
                Replay::new(state.host.watch(&run, 0).await?).await?.finish().await?;
            return Ok(Delivered::Ended(response.into(), outcome));
        }
    };
    let Launched { run, created, chunks, ended, client } = launched;
    Ok(match (in_background, streams) {
        // Stream from the journal, so that no client can slow the run.
        (true, true) => Delivered::Stream(follow(state, &run, Wire::Responses, None, ()).await?),
        (true, false) => Delivered::Created(created),
        (false, true) => Delivered::Stream(wire::events(chunks, client)),
        (false, false) => {
            let (response, outcome) =
                state.unanswered.watch(digest, run, ended).await.map_err(ApiError::internal)?;
            Delivered::Ended(response, outcome)
        }
    })
}

async fn create(extract::State(state): Shared, request: Request) -> Reply {
    // Take a slot before reading the body, so that the limit on runs also limits the bodies in
    // memory.
    let (slot, asked) = (state.slot()?, RunHeaders::of(request.headers()));
    let request = body::<ResponseRequest>(&state, request).await?;
    let wire = (request.0.stream == Some(true)).then_some(Wire::Responses);
    Ok(match deliver(&state, slot, asked, request, wire, true).await? {
        Delivered::Stream(stream) => stream,
        Delivered::Created(response) | Delivered::Ended(response, _) => json(&response),
    })
}

async fn complete_chat(extract::State(state): Shared, request: Request) -> Reply {
    let (slot, asked) = (state.slot()?, RunHeaders::of(request.headers()));
    let (request, digest) = body::<ChatRequest>(&state, request).await?;
    let stream = ChatStream::new(request.wants_usage());
    let request = ResponseRequest::from(request);
    let wire = (request.stream == Some(true)).then_some(Wire::Chat(stream));
    match deliver(&state, slot, asked, (request, digest), wire, false)
        .await
        .map_err(ApiError::in_chat_terms)?
    {
        Delivered::Stream(stream) => Ok(stream),
        Delivered::Ended(response, outcome) => Ok(json(&chat::completion(&response, &outcome)?)),
        Delivered::Created(_) => {
            Err(ApiError::unsupported("background", "Chat Completions has no such mode"))
        }
    }
}

async fn compact(extract::State(state): Shared, request: Request) -> Reply {
    let (_slot, asked) = (state.slot()?, RunHeaders::of(request.headers()));
    let (request, _) = body::<CompactRequest>(&state, request).await?;
    Ok(json(&compact::compact(&state, request, asked.traceparent).await?))
}

async fn open_socket(
    extract::State(state): Shared,
    headers: HeaderMap,
    upgrade: Result<WebSocketUpgrade, WebSocketUpgradeRejection>,
) -> Reply {
    let upgrade = upgrade.map_err(|_| {
        ApiError::new(
            405,
            "method_not_allowed",
            "this route takes a POST, or a GET that opens a WebSocket",
        )
    })?;
    if state.sockets.len() >= state.max_runs {
        return Err(ApiError::new(
            429,
            "rate_limit_exceeded",
            format!("{} WebSockets are open, which is the limit (--max-runs)", state.max_runs),
        ));
    }
    let (counted, traceparent) = (state.sockets.token(), RunHeaders::of(&headers).traceparent);
    let upgrade = upgrade
        .max_message_size(MAX_BODY_BYTES)
        .max_frame_size(MAX_BODY_BYTES)
        .read_buffer_size(8 << 10);
    Ok(upgrade.on_upgrade(async move |socket| {
        socket::converse(socket, state, traceparent).await;
        drop(counted);
    }))
}

/// The stream of a stored response. `held` is dropped when it ends.
async fn follow(
    state: &State,
    run: &RunId,
    wire: Wire,
    after: Option<u64>,
    held: impl Send + 'static,
) -> Reply {
    let replay = Replay::new(state.host.watch(run, 0).await?).await?;
    Ok(wire::events(replay.follow(wire, after, state.stall_time, held), ()))
}

async fn retrieve(state: Shared, Id(id): Id, query: RawQuery) -> Reply {
    let (run, query) = (run_named(&id)?, Query::new(query));
    let (runs, _) = state.stored(&run).await?;
    if query.get("stream")? == Some(true) {
        return follow(&state, &run, Wire::Responses, query.get("starting_after")?, state.slot()?)
            .await;
    }
    Ok(json(&Replay::response(runs, &run).await?))
}

async fn input_items(state: Shared, Id(id): Id, query: RawQuery) -> Reply {
    let query = Query::new(query);
    let (after, limit) = (query.get::<String>("after")?, query.get("limit")?.unwrap_or(20));
    let oldest_first = match query.get::<String>("order")?.as_deref() {
        _ if !(1..=100).contains(&limit) => {
            return Err(ApiError::invalid("limit", "it must be from 1 to 100"));
        }
        Some("asc") => true,
        Some("desc") | None => false,
        _ => return Err(ApiError::invalid("order", "it must be `asc` or `desc`")),
    };
    let run = run_named(&id)?;
    let first = stored::first_event(state.stored(&run).await?.0, &run).await?;
    Ok(json(&stored::input_items(&first, oldest_first, after.as_deref(), limit)?))
}

/// Cancels the response if it is running, here or at another server, and waits for it to end.
async fn stop<'a>(state: &'a State, run: &RunId) -> Result<&'a Runs, ApiError> {
    let (runs, info) = state.stored(run).await?;
    if info.status != Status::Running {
        return Ok(runs);
    }
    match state.host.cancel(run).await {
        Ok(()) | Err(HostError::NotRunning(_)) => Ok(runs),
        Err(error) => Err(error.into()),
    }
}

async fn cancel(state: Shared, Id(id): Id) -> Reply {
    let run = run_named(&id)?;
    Ok(json(&Replay::response(stop(&state, &run).await?, &run).await?))
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Deleted {
    id: String,
    object: &'static str,
    deleted: bool,
}

async fn delete(state: Shared, Id(id): Id) -> Reply {
    let run = run_named(&id)?;
    stop(&state, &run).await?.log().remove(std::slice::from_ref(&run)).await?;
    Ok(json(&Deleted { id, object: "response", deleted: true }))
}

/// An agent.
#[derive(Serialize, JsonSchema)]
pub(crate) struct ModelEntry {
    id: String,
    object: &'static str,
    created: u64,
    owned_by: &'static str,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct ModelList {
    object: &'static str,
    /// The entry agent is the first.
    data: Vec<ModelEntry>,
}

impl State {
    fn agents(&self) -> impl Iterator<Item = ModelEntry> {
        let names = self.host.project().served_agents().into_iter();
        names.map(|name| ModelEntry {
            id: name.into(),
            object: "model",
            created: 0,
            owned_by: "llm-do",
        })
    }
}

async fn models(state: Shared) -> Response {
    json(&ModelList { object: "list", data: state.agents().collect() })
}

async fn model(state: Shared, Id(id): Id) -> Reply {
    Ok(json(&state.agents().find(|agent| agent.id == id).ok_or_else(|| state.no_such_agent(&id))?))
}

async fn readiness(state: Shared) -> Result<&'static str, ApiError> {
    if state.draining.is_cancelled() { state.slot().map(|_| "") } else { Ok("ok\n") }
}

async fn metrics(state: Shared) -> Response {
    let text = state.metrics.to_text();
    ([(header::CONTENT_TYPE, "text/plain; version=0.0.4")], text).into_response()
}
