//! What all routes share.

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use llm_do_host::{
    Host,
    project::events::{RunId, StepId},
};
use serde_json::Value;
use tokio::sync::watch;

use crate::{
    WebDisplay,
    api::{
        chat::Chats, jobs::Watched, receipts::Receipts, sent::KeptRequests,
        two_runs::KeptComparison,
    },
    cache::Cache,
    error::{ApiError, Result},
    fold::Fold,
    guard::Guard,
};

pub(crate) struct Site {
    pub(crate) display: WebDisplay,
    pub(crate) guard: Guard,
    pub(crate) visits: watch::Sender<Visits>,
    pub(crate) folds: Cache<RunId, Option<Fold>>,
    /// The diff of each request for approval, which is too costly to work out whenever the page asks.
    pub(crate) diffs: Cache<(RunId, StepId), Option<Value>>,
    pub(crate) requests: Cache<RunId, Option<KeptRequests>>,
    pub(crate) comparisons: Cache<[RunId; 2], Option<KeptComparison>>,
    pub(crate) jobs: Cache<PathBuf, Watched>,
    pub(crate) chats: Chats,
    pub(crate) receipts: Receipts,
    /// The hosts of the runs that the page has resumed or begun as reruns, while those are live.
    pub(crate) resumed: Mutex<HashMap<RunId, Host>>,
}

/// What pages have done so far. Every request updates it.
#[derive(Default)]
pub(crate) struct Visits {
    pub(crate) has_opened: bool,
    pub(crate) has_seen_end: bool,
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Site {
    pub(crate) fn new(display: WebDisplay, guard: Guard) -> Self {
        Self {
            display,
            guard,
            visits: watch::Sender::default(),
            folds: Cache::default(),
            diffs: Cache::default(),
            requests: Cache::default(),
            comparisons: Cache::default(),
            jobs: Cache::default(),
            chats: Chats::default(),
            receipts: Receipts::default(),
            resumed: Mutex::default(),
        }
    }

    /// The run whose id is, or begins with, `name`.
    pub(crate) async fn find(&self, name: &str) -> Result<RunId> {
        let run = self.display.runs.log().find(name).await?;
        match &self.display.only {
            Some(only) if *only != run => {
                Err(ApiError::not_found("this page shows one run; `llm-do ui` shows all"))
            }
            _ => Ok(run),
        }
    }

    pub(crate) async fn shutdown(&self) {
        let mut hosts: Vec<_> = lock(&self.resumed).values().cloned().collect();
        hosts.extend(self.display.project.iter().map(|(host, _)| host.clone()));
        for host in hosts {
            host.shutdown(Duration::ZERO).await;
        }
        self.chats.close().await;
    }
}
