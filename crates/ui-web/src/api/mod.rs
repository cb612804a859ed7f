//! The routes that the page asks. `page/types.d.ts` describes their replies. They serve that page alone, and may
//! change in any release.

mod actions;
mod approvals;
mod changes;
pub(crate) mod chat;
mod compare;
mod find;
mod images;
pub(crate) mod jobs;
mod limit;
mod list;
mod query;
pub(crate) mod receipts;
mod run;
mod unread;

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, State},
    middleware,
    routing::{get, post},
};
use llm_do_ui_state::preview::one_line;
use serde_json::Value;

use self::query::Query;
use crate::{
    assets,
    error::{ApiError, Result},
    guard::guard,
    site::Site,
};

type Shared = State<Arc<Site>>;
type Reply = Result<Json<Value>>;

/// Room for the largest attachment, in base64.
const MAX_BODY_BYTES: usize = 48 << 20;

pub(crate) fn router(site: Arc<Site>) -> Router {
    let changing = Router::new()
        .route("/api/runs/{run}/answer", post(approvals::answer))
        .route("/api/runs/{run}/stop", post(actions::stop))
        .route("/api/runs/{run}/steer", post(actions::steer))
        .route("/api/runs/{run}/resume", post(actions::resume))
        .route("/api/runs/{run}/restore", post(changes::restore))
        .route("/api/chats/turns", post(chat::send))
        .route("/api/receipts/{receipt}", post(receipts::settle))
        .route_layer(middleware::from_fn_with_state(site.clone(), actions::only_the_owner));
    Router::new()
        .route("/api/overview", get(list::overview))
        .route("/api/runs", get(list::runs))
        .route("/api/runs/{run}", get(run::run))
        .route("/api/agents", get(list::agents))
        .route("/api/runs/{run}/find", get(find::find))
        .route("/api/runs/{run}/changes", get(changes::changes))
        .route("/api/approvals", get(approvals::inbox))
        .route("/api/chats", get(chat::chats))
        .route("/api/chats/{run}", get(chat::chat))
        .route("/api/chats/{run}/changed", get(changes::newest_changed_turn))
        .route("/api/jobs/{kind}", get(jobs::list))
        .route("/api/jobs/{kind}/{id}", get(jobs::table))
        .route("/api/compare", get(compare::compare))
        .route("/images/{run}/{number}", get(images::image))
        .merge(changing)
        .fallback(get(assets::serve))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .layer(middleware::from_fn_with_state(site.clone(), guard))
        .with_state(site)
}

/// Outside text for a row or a heading.
fn line(text: &str) -> String {
    one_line(text, 200)
}

/// For work on files that may take long.
async fn on_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(ApiError::failed)?
}
