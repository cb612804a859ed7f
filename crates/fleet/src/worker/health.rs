//! A worker's `/healthz`, `/readyz` and `/metrics`.

use std::{
    collections::BTreeMap,
    io,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
};

use axum::{Router, http::StatusCode, routing::get};
use llm_do_host::project::{Outcome, journal::Status};
use tokio::net::TcpListener;

use crate::{bucket::Bucket, lock, temporal::Temporal};

#[derive(Default)]
pub(super) struct Metrics {
    pub(super) is_draining: AtomicBool,
    pub(super) running: AtomicU64,
    pub(super) refusals: AtomicU64,
    pub(super) tokens: AtomicU64,
    ended: Mutex<BTreeMap<String, u64>>,
}

impl Metrics {
    pub(super) fn count(&self, outcome: &Outcome) {
        *lock(&self.ended).entry(Status::from(outcome).to_string()).or_default() += 1;
    }
}

#[derive(Clone)]
pub(super) struct Health {
    pub(super) metrics: Arc<Metrics>,
    pub(super) bucket: Bucket,
    pub(super) temporal: Temporal,
    pub(super) max_runs: usize,
}

impl Health {
    /// In Prometheus's text format.
    fn metrics(&self) -> String {
        let metrics = &self.metrics;
        let heading = |name: &str, help: &str| {
            let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
            format!("# HELP llm_do_worker_{name} {help}\n# TYPE llm_do_worker_{name} {kind}\n")
        };
        let simple = [
            ("runs_active", "Tasks under way.", metrics.running.load(Relaxed)),
            ("runs_max", "Tasks that may be under way at once.", self.max_runs as u64),
            (
                "refusals_total",
                "Attempts that this worker has refused.",
                metrics.refusals.load(Relaxed),
            ),
            ("tokens_total", "Tokens read and written.", metrics.tokens.load(Relaxed)),
            (
                "store_requests_total",
                "Requests to the object store.",
                self.bucket.requests.load(Relaxed),
            ),
        ];
        let mut text: String = simple
            .map(|(name, help, value)| {
                format!("{}llm_do_worker_{name} {value}\n", heading(name, help))
            })
            .concat();
        text += &heading("runs_total", "Runs that have ended.");
        text.extend(lock(&metrics.ended).iter().map(|(status, count)| {
            format!("llm_do_worker_runs_total{{status=\"{status}\"}} {count}\n")
        }));
        text
    }

    async fn readiness(self) -> (StatusCode, &'static str) {
        let (temporal, store) =
            tokio::join!(self.temporal.check(), self.bucket.get::<u64>("format"));
        let trouble = match (temporal, store) {
            _ if self.metrics.is_draining.load(Relaxed) => "draining\n",
            (Err(_), _) => "Temporal does not answer\n",
            (_, Err(_)) => "the store does not answer\n",
            _ => return (StatusCode::OK, "ok\n"),
        };
        (StatusCode::SERVICE_UNAVAILABLE, trouble)
    }

    pub(super) async fn serve(self, listener: TcpListener) -> io::Error {
        let for_metrics = self.clone();
        let routes = Router::new()
            .route("/healthz", get("ok\n"))
            .route("/readyz", get(move || self.clone().readiness()))
            .route("/metrics", get(move || std::future::ready(for_metrics.metrics())));
        axum::serve(listener, routes)
            .await
            .err()
            .unwrap_or_else(|| io::Error::other("its health routes have stopped"))
    }
}
