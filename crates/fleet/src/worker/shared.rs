//! What a worker's tasks share.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use llm_do_host::{
    Host, Runs,
    project::{ProjectBuilder, providers::RateShare},
};
use tokio::sync::Mutex;

use super::{error::WorkerError, health::Metrics};
use crate::{ObjectLog, Variant, Warn};

/// What a worker's tasks share.
pub(super) struct Shared {
    pub(super) log: ObjectLog,
    pub(super) runs: Runs,
    pub(super) builder: Box<dyn Fn(&Variant) -> ProjectBuilder + Send + Sync>,
    pub(super) hosts: Mutex<HashMap<Variant, Host>>,
    pub(super) rate_share: RateShare,
    /// How many workers are on the queue.
    pub(super) workers: AtomicUsize,
    pub(super) metrics: Arc<Metrics>,
    pub(super) warn: Warn,
}

impl Shared {
    /// Divides rate limits and budgets among this many workers.
    pub(super) fn share_with(&self, workers: usize) {
        self.rate_share.divide_by(workers);
        self.workers.store(workers, Relaxed);
    }

    pub(super) async fn host(&self, variant: &Variant) -> Result<Host, WorkerError> {
        let mut hosts = self.hosts.lock().await;
        if let Some(host) = hosts.get(variant) {
            return Ok(host.clone());
        }
        let builder = (self.builder)(variant).any_entry().rate_share(self.rate_share.clone());
        let project = tokio::task::spawn_blocking(move || builder.load()).await??;
        let host = Host::new(project).with_runs(self.runs.clone()).with_warnings(self.warn.clone());
        Ok(hosts.entry(variant.clone()).or_insert(host).clone())
    }
}
