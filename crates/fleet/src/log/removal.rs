//! Removes runs without breaking those that stay. A removed run is first only hidden, and its objects go once no run follows it.

use futures_util::{StreamExt, TryStreamExt, stream};
use llm_do_host::project::{
    events::RunId,
    journal::{JournalError, Status, Successor},
};

use super::{
    notes,
    object_log::{ObjectLog, State},
    records::{OFF_RECORD, key, marker},
};
use crate::{
    bucket::Result,
    lock,
    submission::{cancel_key, submission_key},
};

const AT_ONCE: usize = 16;

impl ObjectLog {
    pub(super) async fn remove_all(&self, runs: &[RunId]) -> Result<Vec<RunId>> {
        let states = stream::iter(runs.to_vec()).map(|run| async move { self.state(&run).await });
        let states: Vec<_> = states.buffered(AT_ONCE).try_collect().await?;
        if let Some(alive) = states.iter().find(|state| state.info.status == Status::Running) {
            return Err(JournalError::Alive(alive.info.header.run_id.clone()));
        }
        for state in states {
            self.hide(self.seal(state).await?).await?;
        }
        for run in runs {
            self.delete_if_unneeded(run).await?;
        }
        let mut kept = Vec::new();
        for run in runs {
            kept.extend(self.summary(run).await.is_ok().then(|| run.clone()));
        }
        Ok(kept)
    }

    async fn hide(&self, State { mut summary, info, .. }: State) -> Result<()> {
        let bucket = &self.bucket;
        let run = &info.header.run_id;
        // Only this run knew what the task did, spent and was denied after the earlier one.
        if let Some(earlier) = &info.header.resumed_from
            && self.successor(earlier).await? == Some(Successor::Stored(run.clone()))
        {
            let tally = self.catch_up(&info.header).await;
            if tally.is_ok_and(|(_, tally)| info.has_come_to_nothing(&tally.progress)) {
                bucket.delete(&key(earlier, "answers")).await?;
                bucket.delete(&key(earlier, "next")).await?;
                let before = self.summary(earlier).await?;
                if !before.is_removed && before.end.is_some_and(|end| end.may_wait) {
                    bucket.put(&marker("open", &before.header), &()).await?;
                }
            } else {
                bucket.put(&key(earlier, "next"), &OFF_RECORD).await?;
            }
        }
        summary.is_removed = true;
        bucket.put(&key(run, "summary"), &summary).await?;
        lock(&self.local.completed).clear();
        let [index, open] = ["index", "open"].map(|folder| marker(folder, &info.header));
        tokio::try_join!(bucket.delete(&index), bucket.delete(&open)).map(drop)
    }

    /// Deletes a hidden run that nothing needs, and then the same for the run that it follows.
    async fn delete_if_unneeded(&self, run: &RunId) -> Result<()> {
        let bucket = &self.bucket;
        let mut next = Some(run.clone());
        while let Some(run) = next.take() {
            let summary = match self.summary(&run).await {
                Err(JournalError::NotFound(_)) => break,
                summary => summary?,
            };
            let is_claimed = lock(&self.local.claims).contains_key(&run);
            if !summary.is_removed
                || is_claimed
                || !bucket.list(&key(&run, "followers")).await?.is_empty()
            {
                break;
            }
            // Without its submission, no worker can begin the run again.
            bucket.delete(&submission_key(&run)).await?;
            bucket.delete(&cancel_key(run.as_str())).await?;
            notes::remove(bucket, run.as_str()).await?;
            let names = bucket
                .list(&format!("runs/{run}"))
                .await?
                .into_iter()
                .filter(|(name, _)| name != "summary");
            let keys: Vec<_> = names.map(|(name, _)| key(&run, &name)).collect();
            let deleted = stream::iter(keys).map(|key| async move { bucket.delete(&key).await });
            deleted.buffer_unordered(AT_ONCE).try_collect::<()>().await?;
            // Delete the summary last, since it is what keeps the run hidden.
            bucket.delete(&key(&run, "summary")).await?;
            lock(&self.local.read).remove(&run);
            next = summary.header.resumed_from;
            if let Some(earlier) = &next {
                bucket.delete(&key(earlier, &format!("followers/{run}"))).await?;
            }
        }
        Ok(())
    }
}
