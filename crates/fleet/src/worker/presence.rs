//! Which workers are on a queue, and which tasks each has. Each rewrites an object under `workers/`
//! every few seconds. Temporal's own list keeps a dead worker for minutes, which is too long to warn
//! a client by, or to share out a rate limit by.

use std::{sync::Mutex, time::Duration};

use futures_util::future::try_join_all;
use llm_do_host::project::{events::RunId, journal::digest, runtime::new_run_id};
use serde::{Deserialize, Serialize, de::IgnoredAny};
use tokio::time::{Instant, sleep};

use crate::{
    bucket::{Bucket, Result},
    lock, now_ms,
};

pub(super) const RENEW_EVERY: Duration = Duration::from_secs(3);
pub(crate) const GONE_AFTER: Duration = Duration::from_secs(10);
const FORGOTTEN_AFTER: Duration = Duration::from_secs(600);
const LOOK_EVERY: Duration = Duration::from_secs(1);

/// A worker's object.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Entry {
    Working {
        tasks: Vec<RunId>,
    },
    /// It does not say what it has.
    #[serde(skip_serializing)]
    Other(IgnoredAny),
}

fn folder(queue: &str) -> String {
    format!("workers/{}", &digest(queue.as_bytes())[..16])
}

fn age(seen_ms: u64, now_ms: u64) -> Duration {
    Duration::from_millis(now_ms.saturating_sub(seen_ms))
}

pub(crate) async fn count(bucket: &Bucket, queue: &str) -> Result<usize> {
    let workers = bucket.list(&folder(queue)).await?;
    Ok(workers.iter().filter(|(_, seen_ms)| age(*seen_ms, now_ms()) < GONE_AFTER).count())
}

pub(super) struct Presence {
    bucket: Bucket,
    folder: String,
    key: String,
    tasks: Mutex<Vec<RunId>>,
    renewed: Mutex<Instant>,
}

/// While this exists, the worker says that it has the task.
pub(super) struct Holding<'a> {
    presence: &'a Presence,
    task: RunId,
}

impl Drop for Holding<'_> {
    fn drop(&mut self) {
        let mut tasks = lock(&self.presence.tasks);
        if let Some(position) = tasks.iter().position(|task| *task == self.task) {
            tasks.swap_remove(position);
        }
    }
}

impl Presence {
    pub(super) fn new(bucket: Bucket, queue: &str) -> Self {
        let folder = folder(queue);
        Self {
            bucket,
            key: format!("{folder}/{}", new_run_id()),
            folder,
            tasks: Mutex::default(),
            renewed: Mutex::new(Instant::now()),
        }
    }

    /// Each worker's key, and for how long it has been silent. The newest entry stands for the
    /// present, so only the store's clock is used.
    async fn silences(&self) -> Result<Vec<(String, Duration)>> {
        let workers = self.bucket.list(&self.folder).await?;
        let now_ms = workers.iter().map(|(_, seen_ms)| *seen_ms).max().unwrap_or_default();
        let silence = |(name, seen_ms)| (format!("{}/{name}", self.folder), age(seen_ms, now_ms));
        Ok(workers.into_iter().map(silence).collect())
    }

    /// Returns how many workers there are.
    pub(super) async fn renew(&self) -> Result<usize> {
        let entry = Entry::Working { tasks: lock(&self.tasks).clone() };
        self.bucket.put(&self.key, &entry).await?;
        *lock(&self.renewed) = Instant::now();
        let workers = self.silences().await?;
        for (key, _) in workers.iter().filter(|(_, silence)| *silence > FORGOTTEN_AFTER) {
            self.bucket.delete(key).await?;
        }
        Ok(workers.iter().filter(|(_, silence)| *silence < GONE_AFTER).count())
    }

    pub(super) async fn withdraw(&self) {
        // An entry that stays is soon too old to count.
        let _ = self.bucket.for_probing().delete(&self.key).await;
    }

    pub(super) fn hold(&self, task: &RunId) -> Holding<'_> {
        lock(&self.tasks).push(task.clone());
        Holding { presence: self, task: task.clone() }
    }

    /// Returns once this worker has been silent for `limit`, so that others may take its tasks.
    pub(super) async fn lapsed(&self, limit: Duration) {
        while lock(&self.renewed).elapsed() < limit {
            sleep(LOOK_EVERY).await;
        }
    }

    /// The other workers that have `task`, and have spoken within `limit`.
    async fn holders(
        &self,
        task: &RunId,
        limit: Duration,
        is_candidate: impl Fn(&String) -> bool,
    ) -> Result<Vec<String>> {
        let mut workers = self.silences().await?;
        workers.retain(|(key, silence)| *silence < limit && *key != self.key && is_candidate(key));
        let entries = try_join_all(workers.iter().map(|(key, _)| self.bucket.get(key))).await?;
        let mut holders = Vec::new();
        for ((key, _), entry) in workers.into_iter().zip(entries) {
            if matches!(entry, Some(Entry::Working { tasks }) if tasks.contains(task)) {
                holders.push(key);
            }
        }
        Ok(holders)
    }

    /// Returns once no worker has `task`, apart from those that have been silent for `limit`.
    pub(super) async fn released(&self, task: &RunId, limit: Duration) -> Result<()> {
        while lock(&self.tasks).contains(task) {
            sleep(LOOK_EVERY).await;
        }
        let mut holders = self.holders(task, limit, |_| true).await?;
        while !holders.is_empty() {
            sleep(LOOK_EVERY).await;
            holders = self.holders(task, limit, |key| holders.contains(key)).await?;
        }
        Ok(())
    }
}
