//! A budget that the tasks of a batch share across workers. Each worker writes what it has spent to an object of its own under
//! `budgets/ID/`, and reads the others' once a second.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, Weak},
    time::Duration,
};

use futures_util::future::try_join_all;
use llm_do_host::project::{
    events::{RunId, Usage},
    runtime::{Budget, BudgetLimits, new_run_id},
};

use crate::{
    bucket::{Bucket, Result},
    lock,
    task::SharedBudget,
};

const EXCHANGE_EVERY: Duration = Duration::from_secs(1);
/// A share is kept for this many exchanges without a run, since the batch's next row is likely to
/// come.
const IDLE_EXCHANGES: u32 = 30;

#[derive(Default)]
pub(super) struct Budgets(tokio::sync::Mutex<HashMap<RunId, Weak<Share>>>);

/// One worker's part in one budget.
pub(super) struct Share {
    /// The runs here add to it themselves, and an exchange adds what the others have spent.
    pub(super) budget: Budget,
    own: Mutex<Usage>,
}

impl Share {
    pub(super) fn spend(&self, usage: Usage) {
        *lock(&self.own) += usage;
    }
}

struct Exchange {
    bucket: Bucket,
    folder: String,
    name: String,
    written: Usage,
    others: HashMap<String, Usage>,
}

impl Exchange {
    async fn once(&mut self, share: &Share) -> Result<()> {
        let own = *lock(&share.own);
        if own != self.written {
            self.bucket.put(&format!("{}/{}", self.folder, self.name), &own).await?;
            self.written = own;
        }
        let names = self
            .bucket
            .list(&self.folder)
            .await?
            .into_iter()
            .filter(|(name, _)| *name != self.name);
        let keys: Vec<_> = names.map(|(name, _)| format!("{}/{name}", self.folder)).collect();
        let spent = try_join_all(keys.iter().map(|key| self.bucket.get::<Usage>(key))).await?;
        for (key, now) in keys.into_iter().zip(spent).filter_map(|(key, now)| Some((key, now?))) {
            share.budget.spend(now.since(self.others.insert(key, now).unwrap_or_default()));
        }
        Ok(())
    }
}

impl Budgets {
    pub(super) async fn join(&self, bucket: &Bucket, shared: &SharedBudget) -> Result<Arc<Share>> {
        let mut shares = self.0.lock().await;
        if let Some(share) = shares.get(&shared.id).and_then(Weak::upgrade) {
            return Ok(share);
        }
        let share = Arc::new(Share {
            budget: Budget::new(
                BudgetLimits { max_tokens: shared.max_tokens, max_cost_usd: shared.max_cost_usd },
                shared.spent_before,
            ),
            own: Mutex::default(),
        });
        let (folder, name) = (format!("budgets/{}", shared.id), new_run_id().to_string());
        let mut exchange = Exchange {
            bucket: bucket.clone(),
            folder,
            name,
            written: Usage::default(),
            others: HashMap::new(),
        };
        exchange.once(&share).await?;
        shares.retain(|_, share| share.strong_count() > 0);
        shares.insert(shared.id.clone(), Arc::downgrade(&share));
        let kept = share.clone();
        tokio::spawn(async move {
            let mut idle = 0;
            while idle < IDLE_EXCHANGES || Arc::strong_count(&kept) > 1 {
                tokio::time::sleep(EXCHANGE_EVERY).await;
                let was_used = Arc::strong_count(&kept) > 1 || *lock(&kept.own) != exchange.written;
                idle = if was_used { 0 } else { idle + 1 };
                // Ignore a failure. While the store is unavailable, no run gets past its next reply
                // either.
                let _ = exchange.once(&kept).await;
            }
        });
        Ok(share)
    }
}
