//! Messages to the process of a live run. A message is the object `inbox/RUN.SENDER`, and its reply is `replies/RUN.SENDER`.

use std::time::Duration;

use llm_do_host::{
    TakeMessage,
    project::{events::RunId, runtime::new_run_id},
};
use tokio::{
    sync::oneshot,
    time::{Instant, sleep, timeout},
};

use super::{cursor::POLL_EVERY, object_log::ObjectLog, received::Received};
use crate::{bucket::Result, lock, now_ms};

/// How often the inbox is polled. One poll serves all the hosts of a process.
const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// A sender gives up sooner than this, so an older message is from a process that died, and is
/// ignored.
const EXPIRES_AFTER_MS: u64 = 60_000;
/// The time limit for one poll. The end of a run waits for a poll in progress, and must not hang on
/// an unavailable store.
const POLL_TIMEOUT: Duration = Duration::from_secs(2);

impl ObjectLog {
    pub(super) async fn send_message(&self, run: &RunId, message: &str) -> Result<bool> {
        let bucket = self.bucket.clone();
        let name = format!("{run}.{}", new_run_id());
        let message = message.to_owned();
        let (done, reply) = oneshot::channel();
        // Use a task, so that the message is removed even if this future is dropped.
        tokio::spawn(async move {
            let [sent, replied] = ["inbox", "replies"].map(|folder| format!("{folder}/{name}"));
            let exchange = async {
                bucket.put(&sent, &message).await?;
                while !done.is_closed() {
                    sleep(POLL_EVERY).await;
                    if let Some(is_accepted) = bucket.get(&replied).await? {
                        return Ok(is_accepted);
                    }
                }
                Ok(false)
            };
            let result = exchange.await;
            let _ = tokio::join!(bucket.delete(&sent), bucket.delete(&replied));
            let _ = done.send(result);
        });
        reply.await.unwrap_or(Ok(false))
    }

    async fn look(&self, received: &mut Received) -> Result<()> {
        received.waiting.clear();
        let names = self.bucket.list("inbox").await?;
        received.taken.retain(|taken| names.iter().any(|(name, _)| name == taken));
        for (name, sent_at_ms) in names {
            let key = format!("inbox/{name}");
            let run = RunId::from(name.split('.').next().unwrap_or_default());
            if sent_at_ms + EXPIRES_AFTER_MS < now_ms() {
                self.bucket.delete(&key).await?;
            } else if !received.taken.contains(&name)
                && lock(&self.local.writers).contains_key(&run)
            {
                received.waiting.extend(self.bucket.get(&key).await?.map(|text| (name, run, text)));
            }
        }
        Ok(())
    }

    pub(super) async fn receive_messages(&self, take: &mut TakeMessage<'_>) {
        let mut received = self.local.inbox.lock().await;
        if received.looked_at.is_none_or(|at| at.elapsed() >= POLL_INTERVAL) {
            // A poll that times out is harmless: the next one finds the same messages.
            let _ = timeout(POLL_TIMEOUT, self.look(&mut received)).await;
            received.looked_at = Some(Instant::now());
        }
        for (name, run, text) in std::mem::take(&mut received.waiting) {
            let Some(is_accepted) = take(&run, &text) else {
                received.waiting.push((name, run, text));
                continue;
            };
            let _ =
                timeout(POLL_TIMEOUT, self.bucket.put(&format!("replies/{name}"), &is_accepted))
                    .await;
            received.taken.push(name);
        }
    }
}
