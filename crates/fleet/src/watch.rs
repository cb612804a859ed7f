//! Tells a sender why its work is not moving.

use std::time::Duration;

use tokio::time::{sleep, timeout};

use crate::{Fleet, bucket::PROBE_TIMEOUT, temporal::Temporal, worker::presence};

const CHECK_EVERY: Duration = Duration::from_secs(2);

impl Fleet {
    /// Warns if no worker is serving the queue, now and whenever that changes.
    pub async fn keep_watch(&self) {
        let (fleet, mut last) = (self.clone(), self.trouble().await);
        for trouble in last.iter() {
            (self.warn)(trouble);
        }
        tokio::spawn(async move {
            loop {
                sleep(CHECK_EVERY).await;
                let now = fleet.trouble().await;
                now.iter().filter(|_| now != last).for_each(|trouble| (fleet.warn)(trouble));
                last = now;
            }
        });
    }

    async fn trouble(&self) -> Option<String> {
        let Temporal { address, queue, .. } = &self.temporal;
        let (temporal, workers) = tokio::join!(
            self.temporal.check(),
            timeout(PROBE_TIMEOUT, presence::count(&self.log.bucket, queue))
        );
        match (temporal, workers) {
            (_, Err(_) | Ok(Err(_))) => Some(format!(
                "the store {} does not answer; the work goes on when it is back",
                self.log.bucket.url_of("")
            )),
            (Err(_), _) => Some(format!(
                "Temporal at {address} does not answer; the work goes on when it is back"
            )),
            (_, Ok(Ok(0))) => Some(format!(
                "no worker is on the task queue `{queue}`; the work waits until `llm-do worker PATH` starts one"
            )),
            _ => None,
        }
    }
}
