//! The routes, and what each takes from a request.

use std::{collections::HashMap, str::FromStr, sync::Arc, time::Duration};

use axum::{
    Router,
    extract::{self, MatchedPath, Path, RawQuery, Request},
    http::header,
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use llm_do_host::{HostError, Runs};
use llm_do_project::{events::RunId, journal::Status};
use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};
use tokio::{task::spawn_blocking, time::timeout};

use crate::{
    api::{self, run_of},
    chat::{self, ChatStream},
    error::ApiError,
    guard,
    launch::{Delivery, Launched, launch},
    request::{self, ChatRequest, CheckedRequest, ResponseRequest},
    retries::Digest,
    state::State,
    stored::{self, Replay},
    wire::{self, Wire, json},
};

const MAX_BODY_BYTES: usize = 32 << 20;
const BODY_TIME: Duration = Duration::from_secs(60);
/// A larger body takes long enough to parse that other runs would notice.
const PARSED_IN_PLACE_BYTES: usize = 64 << 10;

type Shared = extract::State<Arc<State>>;
type Reply = Result<Response, ApiError>;

pub(crate) fn router(state: Arc<State>) -> Router {
    Router::new()
        .route("/v1/responses", post(create))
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
    let response = match guard::check(
        request.headers(),
        state.key.as_deref(),
        ["/healthz", "/readyz"].contains(&route),
    ) {
        Ok(()) => next.run(request).await,
        Err(refusal) => refusal.into_response(),
    };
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

fn run_named(id: &str) -> Result<RunId, ApiError> {
    run_of(id).ok_or_else(|| ApiError::no_response(id))
}

/// Checks the request, which compiles its schemas. Those are a client's, so that is not done on a
/// thread that other runs need.
async fn check(state: &State, request: ResponseRequest) -> Result<CheckedRequest, ApiError> {
    let can_store = state.can_store();
    if request.schemas().next().is_none() {
        return request.check(can_store);
    }
    spawn_blocking(move || request.check(can_store)).await.map_err(ApiError::internal)?
}

async fn create(extract::State(state): Shared, request: Request) -> Reply {
    // Ahead of the body, so that the limit on runs is also one on bodies in memory.
    let slot = state.slot()?;
    let (request, digest) = body::<ResponseRequest>(&state, request).await?;
    let streams = request.stream == Some(true);
    let request = check(&state, request).await?;
    let in_background = request.echo.background;
    let delivery = match (in_background, streams) {
        (true, _) => Delivery::Background,
        (false, true) => Delivery::Stream(Wire::Responses),
        (false, false) => Delivery::Whole(digest.clone()),
    };
    let Launched { run, created, chunks, ended, client } =
        launch(&state, slot, request, delivery, true).await?;
    Ok(match (in_background, streams) {
        // From the journal, so that no client can hold the run back.
        (true, true) => follow(&state, &run, None, ()).await?,
        (true, false) => json(&created),
        (false, true) => wire::events(chunks, client),
        (false, false) => {
            json(&state.unanswered.watch(digest, run, ended).await.map_err(ApiError::internal)?.0)
        }
    })
}

async fn complete_chat(extract::State(state): Shared, request: Request) -> Reply {
    let slot = state.slot()?;
    let (request, digest) = body::<ChatRequest>(&state, request).await?;
    let stream = ChatStream::new(request.wants_usage());
    let request = ResponseRequest::from(request);
    let streams = request.stream == Some(true);
    let delivery = if streams {
        Delivery::Stream(Wire::Chat(stream))
    } else {
        Delivery::Whole(digest.clone())
    };
    let launched =
        async { launch(&state, slot, check(&state, request).await?, delivery, false).await };
    let Launched { run, chunks, ended, client, .. } =
        launched.await.map_err(ApiError::in_chat_terms)?;
    if streams {
        return Ok(wire::events(chunks, client));
    }
    let (response, outcome) =
        state.unanswered.watch(digest, run, ended).await.map_err(ApiError::internal)?;
    Ok(json(&chat::completion(&response, &outcome)?))
}

/// The stream of a stored response. `held` is dropped when it ends.
async fn follow(
    state: &State,
    run: &RunId,
    after: Option<u64>,
    held: impl Send + 'static,
) -> Reply {
    let replay = Replay::new(state.host.watch(run, 0).await?).await?;
    Ok(wire::events(replay.follow(after, state.stall_time, held), ()))
}

async fn retrieve(state: Shared, Path(id): Path<String>, query: RawQuery) -> Reply {
    let (run, query) = (run_named(&id)?, Query::new(query));
    let (runs, _) = state.stored(&run).await?;
    if query.get("stream")? == Some(true) {
        return follow(&state, &run, query.get("starting_after")?, state.slot()?).await;
    }
    Ok(json(&Replay::response(runs, &run).await?))
}

async fn input_items(state: Shared, Path(id): Path<String>, query: RawQuery) -> Reply {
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

async fn cancel(state: Shared, Path(id): Path<String>) -> Reply {
    let run = run_named(&id)?;
    Ok(json(&Replay::response(stop(&state, &run).await?, &run).await?))
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Deleted {
    id: String,
    object: &'static str,
    deleted: bool,
}

async fn delete(state: Shared, Path(id): Path<String>) -> Reply {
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
        let names = self.host.project().runtime().agent_names().into_iter();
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

async fn model(state: Shared, Path(id): Path<String>) -> Reply {
    Ok(json(&state.agents().find(|agent| agent.id == id).ok_or_else(|| state.no_such_agent(&id))?))
}

async fn readiness(state: Shared) -> Result<&'static str, ApiError> {
    if state.draining.is_cancelled() { state.slot().map(|_| "") } else { Ok("ok\n") }
}

async fn metrics(state: Shared) -> Response {
    let text = state.metrics.to_text();
    ([(header::CONTENT_TYPE, "text/plain; version=0.0.4")], text).into_response()
}
