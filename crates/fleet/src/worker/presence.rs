//! Which workers are on a queue. Each rewrites an object under `workers/` every few seconds. Temporal's own list keeps a dead
//! worker for minutes, which is too long to warn a client by, or to share out a rate limit by.

use std::time::Duration;

use llm_do_host::project::{journal::digest, runtime::new_run_id};

use super::Shared;
use crate::{
    bucket::{Bucket, PROBE_TIMEOUT, Result},
    now_ms,
};

const RENEW_EVERY: Duration = Duration::from_secs(3);
const GONE_AFTER_MS: u64 = 10_000;
const FORGOTTEN_AFTER_MS: u64 = 600_000;

fn folder(queue: &str) -> String {
    format!("workers/{}", &digest(queue.as_bytes())[..16])
}

fn alive(workers: &[(String, u64)], now_ms: u64) -> usize {
    workers.iter().filter(|(_, seen_ms)| seen_ms + GONE_AFTER_MS > now_ms).count()
}

pub(crate) async fn count(bucket: &Bucket, queue: &str) -> Result<usize> {
    Ok(alive(&bucket.list(&folder(queue)).await?, now_ms()))
}

pub(super) struct Presence<'a> {
    shared: &'a Shared,
    folder: String,
    key: String,
}

impl<'a> Presence<'a> {
    pub(super) async fn announce(shared: &'a Shared, queue: &str) -> Result<Self> {
        let presence = Self {
            shared,
            key: format!("{}/{}", folder(queue), new_run_id()),
            folder: folder(queue),
        };
        presence.renew().await.map(|()| presence)
    }

    async fn renew(&self) -> Result<()> {
        let bucket = &self.shared.log.bucket;
        bucket.put(&self.key, &now_ms()).await?;
        let workers = bucket.list(&self.folder).await?;
        // The newest time is this worker's own entry, so only the store's clock is used.
        let now_ms = workers.iter().map(|(_, seen_ms)| *seen_ms).max().unwrap_or_default();
        self.shared.rate_share.divide_by(alive(&workers, now_ms));
        for (name, _) in workers.iter().filter(|(_, seen_ms)| seen_ms + FORGOTTEN_AFTER_MS < now_ms)
        {
            bucket.delete(&format!("{}/{name}", self.folder)).await?;
        }
        Ok(())
    }

    pub(super) async fn keep_up<Never>(&self) -> Never {
        loop {
            tokio::time::sleep(RENEW_EVERY).await;
            if let Err(error) = self.renew().await {
                (self.shared.warn)(&error.to_string());
            }
        }
    }

    pub(super) async fn withdraw(&self) {
        let _ = tokio::time::timeout(PROBE_TIMEOUT, self.shared.log.bucket.delete(&self.key)).await;
    }
}
