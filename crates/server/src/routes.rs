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
use llm_do_project::events::RunId;
use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};
use tokio::time::{sleep, timeout};

use crate::{
    api::{self, ResponseStatus, run_of},
    chat::{self, ChatStream},
    error::ApiError,
    guard,
    launch::{Launched, launch},
    request::{self, ChatRequest, ResponseRequest},
    retries::Digest,
    serve::State,
    stored::{self, Replay},
    wire::{self, Wire, json},
};

const MAX_BODY_BYTES: usize = 32 << 20;
const BODY_TIME: Duration = Duration::from_secs(60);
/// A cancelled run ends within a second or two.
const CANCEL_CHECKS: u32 = 500;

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

async fn body<T: DeserializeOwned>(
    state: &State,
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
    let digest = state.abandoned.check(&head.headers, &bytes)?;
    Ok((request::from_json(&bytes)?, digest))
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

async fn create(extract::State(state): Shared, request: Request) -> Reply {
    // Ahead of the body, so that the limit on runs is also one on bodies in memory.
    let slot = state.slot()?;
    let (request, digest) = body::<ResponseRequest>(&state, request).await?;
    let streams = request.stream == Some(true);
    let order = request.check(state.store.is_some())?;
    let in_background = order.echo.background;
    let wire = (streams && !in_background).then_some(Wire::Responses);
    let Launched { run, created, chunks, ended, client } =
        launch(state.clone(), slot, order, wire, true).await?;
    Ok(match (in_background, streams) {
        // From the journal, so that no client can hold the run back.
        (true, true) => wire::events(state.with_stored(&run, Replay::open).await?.follow(None), ()),
        (true, false) => json(&created),
        (false, true) => wire::events(chunks, client),
        (false, false) => {
            json(&state.abandoned.watch(digest, run, ended).await.map_err(ApiError::internal)?.0)
        }
    })
}

async fn complete_chat(extract::State(state): Shared, request: Request) -> Reply {
    let slot = state.slot()?;
    let (request, digest) = body::<ChatRequest>(&state, request).await?;
    let stream = ChatStream::new(request.wants_usage());
    let request = ResponseRequest::from(request);
    let streams = request.stream == Some(true);
    let launched = match request.check(state.store.is_some()) {
        Ok(order) => {
            launch(state.clone(), slot, order, streams.then_some(Wire::Chat(stream)), false).await
        }
        Err(error) => Err(error),
    };
    let Launched { run, chunks, ended, client, .. } = launched.map_err(ApiError::in_chat_terms)?;
    if streams {
        return Ok(wire::events(chunks, client));
    }
    let (response, outcome) =
        state.abandoned.watch(digest, run, ended).await.map_err(ApiError::internal)?;
    Ok(json(&chat::completion(&response, &outcome)?))
}

async fn retrieve(state: Shared, Path(id): Path<String>, query: RawQuery) -> Reply {
    let (run, query) = (run_named(&id)?, Query::new(query));
    if query.get("stream")? == Some(true) {
        let (after, slot) = (query.get("starting_after")?, state.slot()?);
        return Ok(wire::events(state.with_stored(&run, Replay::open).await?.follow(after), slot));
    }
    Ok(json(
        &state.with_stored(&run, |store, run| Replay::open(store, run)?.into_response()).await?,
    ))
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
    let list = move |store: &_, run: &_| {
        stored::input_items(store, run, oldest_first, after.as_deref(), limit)
    };
    Ok(json(&state.with_stored(&run_named(&id)?, list).await?))
}

/// Stops the run if it is one of this process, and returns its response once it has ended.
async fn stop(state: &Arc<State>, run: &RunId) -> Result<api::Response, ApiError> {
    state.with_stored(run, |_, _| Ok(())).await?;
    state.live().get(run).inspect(|run| run.cancel());
    for _ in 0..CANCEL_CHECKS {
        if !state.with_stored(run, |store, run| Ok(store.open(run)?.is_alive())).await? {
            break;
        }
        sleep(Duration::from_millis(10)).await;
    }
    let response =
        state.with_stored(run, |store, run| Replay::open(store, run)?.into_response()).await?;
    match response.status {
        ResponseStatus::InProgress => Err(ApiError::new(
            400,
            "invalid_state",
            "another process runs this response; ask that one",
        )),
        _ => Ok(response),
    }
}

async fn cancel(state: Shared, Path(id): Path<String>) -> Reply {
    Ok(json(&stop(&state, &run_named(&id)?).await?))
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Deleted {
    id: String,
    object: &'static str,
    deleted: bool,
}

async fn delete(state: Shared, Path(id): Path<String>) -> Reply {
    let run = run_named(&id)?;
    stop(&state, &run).await?;
    state.with_stored(&run, |store, run| Ok(store.remove(std::slice::from_ref(run))?)).await?;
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
        let names = self.project.runtime().agent_names().into_iter();
        names.map(|name| ModelEntry {
            id: name.into(),
            object: "model",
            created: 0,
            owned_by: "llm-do",
        })
    }

    pub(crate) fn no_such_agent(&self, name: &str) -> ApiError {
        let names = self.project.runtime().agent_names().join(", ");
        ApiError::new(
            404,
            "model_not_found",
            format!("there is no agent named `{name:.100}`; `model` may be {names}"),
        )
        .about("model")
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
    let text = state.metrics.to_text(state.live().len());
    ([(header::CONTENT_TYPE, "text/plain; version=0.0.4")], text).into_response()
}
