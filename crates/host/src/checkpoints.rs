//! Builds a [`Checkpoint`] from stored runs. Recent checkpoints are cached, so that the next turn
//! of a long conversation reads one journal rather than all of them.

use std::{
    collections::HashMap,
    sync::{Mutex, MutexGuard, PoisonError},
};

use llm_do_project::{
    Checkpoint, Outcome,
    events::{EventKind, RunId},
    journal::RunDecisions,
    runtime::Decision,
};

use crate::{error::HostError, log::Detail, runs::Runs};

const MAX_BYTES: usize = 64 << 20;
/// The least that a cached checkpoint counts for, which also limits their number.
const MIN_BYTES: usize = 16 << 10;

#[derive(Default)]
pub(crate) struct Checkpoints(Mutex<Cache>);

#[derive(Default)]
struct Cache {
    by_run: HashMap<RunId, Kept>,
    bytes: usize,
    uses: u64,
}

struct Kept {
    checkpoint: Checkpoint,
    bytes: usize,
    last_use: u64,
}

impl Cache {
    fn remove(&mut self, run: &RunId) {
        self.bytes -= self.by_run.remove(run).map_or(0, |kept| kept.bytes);
    }

    fn insert(&mut self, run: &RunId, checkpoint: Checkpoint, bytes: usize) {
        self.remove(run);
        while self.bytes + bytes > MAX_BYTES
            && let Some((oldest, _)) = self.by_run.iter().min_by_key(|(_, kept)| kept.last_use)
        {
            self.remove(&oldest.clone());
        }
        self.uses += 1;
        self.bytes += bytes;
        self.by_run.insert(run.clone(), Kept { checkpoint, bytes, last_use: self.uses });
    }
}

impl Checkpoints {
    fn cache(&self) -> MutexGuard<'_, Cache> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The checkpoint at the end of `run`. The run must have ended, or the cached checkpoint would
    /// go stale.
    pub(crate) async fn of(&self, runs: &Runs, run: &RunId) -> Result<Checkpoint, HostError> {
        let mut start = None;
        let is_kept = |run: &RunId| {
            start = self.cache().by_run.get(run).map(|kept| kept.checkpoint.clone());
            start.is_some()
        };
        let lineage = runs.lineage_from(run, is_kept).await?;
        let (folded, to_fold) = lineage.split_at(start.is_some().into());
        let mut checkpoint = start.unwrap_or_default();
        let mut has_completed = false;
        for run in to_fold {
            let mut reader = runs.log.read(run, Detail::Resume).await?;
            while let Some(events) = reader.next_batch().await?.filter(|events| !events.is_empty())
            {
                for event in &events {
                    // A no that is only in a note holds even if the run that was to take it died first.
                    if let EventKind::RunStarted { resumed_from: Some(earlier), .. } = &event.kind
                        && !has_completed
                    {
                        give_denials(&mut checkpoint, &runs.decisions(earlier).await?);
                    }
                    has_completed = matches!(
                        event.kind,
                        EventKind::RunFinished { outcome: Outcome::Completed(_), .. }
                    );
                    checkpoint.apply(event);
                }
            }
        }
        let kept = checkpoint.clone();
        let bytes = kept.size_hint().max(MIN_BYTES);
        let mut cache = self.cache();
        // Drop the checkpoints of earlier turns, since a conversation is nearly always continued
        // from its newest.
        for earlier in folded.iter() {
            cache.remove(earlier);
        }
        cache.insert(run, kept, bytes);
        Ok(checkpoint)
    }
}

/// Applies the stored denials of the run that `checkpoint` ends with.
pub(crate) fn give_denials(checkpoint: &mut Checkpoint, decisions: &RunDecisions) {
    for (&step, denial) in &decisions.denials {
        let decision = Decision::Deny(denial.reason.clone());
        checkpoint.give_decision_as(step, decision, denial.answered_by.clone());
    }
}
