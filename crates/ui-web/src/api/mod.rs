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
mod launch;
mod limit;
mod list;
mod query;
pub(crate) mod receipts;
mod rerun;
mod run;
pub(crate) mod sent;
pub(crate) mod two_runs;
mod unread;

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, State},
    middleware,
    routing::{get, post},
};
use llm_do_ui_state::{clean::reveal, preview::one_line};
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
        .route("/api/runs/{run}/rerun", post(rerun::start))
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
        .route("/api/runs/{run}/sent", get(sent::sent))
        .route("/api/runs/{run}/wire", get(sent::wire))
        .route("/api/runs/{run}/offer", get(rerun::offer))
        .route("/api/runs/{run}/against/{before}", get(two_runs::compare))
        .route("/api/approvals", get(approvals::inbox))
        .route("/api/chats", get(chat::chats))
        .route("/api/chats/{run}", get(chat::chat))
        .route("/api/chats/{run}/changed", get(changes::newest_changed_turn))
        .route("/api/jobs/{kind}", get(jobs::list))
        .route("/api/jobs/{kind}/{id}", get(jobs::table))
        .route("/api/evals/{id}/report", get(jobs::report))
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

/// Text that has to be read closely keeps its lines, and hides nothing.
fn exactly(text: &str) -> String {
    text.split('\n').map(reveal).collect::<Vec<_>>().join("\n")
}

/// The same for the first `most` bytes of it.
fn start_of(text: &str, most: usize) -> String {
    let (kept, rest) = text.split_at(text.floor_char_boundary(most));
    match rest.len() {
        0 => exactly(kept),
        more => format!("{}\n… and {more} more bytes", exactly(kept)),
    }
}

/// For work on files that may take long.
async fn on_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(ApiError::failed)?
}
