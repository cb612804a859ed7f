//! The progress that a batch or an eval reports to its display.

use llm_do_host::project::{
    RuntimeEvent,
    events::{RunId, Usage},
};

/// How an item has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// A row has its answer, or a case has passed.
    Good,
    /// A row or a case has failed.
    Failed,
    /// A row waits for an approval.
    Waiting,
    /// A case could not be tried.
    Error,
}

/// How far the work is.
#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    /// The items in all.
    pub total: usize,
    counts: [usize; 4],
    /// The items that had ended before this process began.
    pub ended_before: usize,
    /// What all requests have used.
    pub spent: Usage,
    /// What the replies that this process has reused took when a model wrote them.
    pub saved: Usage,
    /// How many calls with side effects this process has not made, since an earlier task had.
    pub calls_reused: usize,
    /// What the items that have ended used.
    of_ended: Usage,
}

impl Progress {
    /// With none of `total` items ended.
    pub fn new(total: usize) -> Self {
        Self { total, ..Self::default() }
    }

    /// Counts an item that has ended.
    pub fn add(&mut self, verdict: Verdict, usage: Usage) {
        self.counts[verdict as usize] += 1;
        self.of_ended += usage;
    }

    /// How many items have ended with this verdict.
    pub fn count(&self, verdict: Verdict) -> usize {
        self.counts[verdict as usize]
    }

    /// How many have ended in any way.
    pub fn ended(&self) -> usize {
        self.counts.iter().sum()
    }

    /// The expected total cost, if the remaining items cost as much as those that have ended.
    pub fn expected_cost_usd(&self) -> Option<f64> {
        let expected = self.of_ended.cost_usd? / self.ended().max(1) as f64 * self.total as f64;
        Some(expected.max(self.spent.cost_usd?))
    }
}

/// Receives the progress of a batch or an eval. It cannot affect the work.
pub trait Monitor: Sync {
    /// An event of any of the runs.
    fn on_event(&self, event: &RuntimeEvent);

    /// The item called `name` has ended, in `run` if it had one. `why` says what went wrong.
    fn on_item(&self, name: &str, verdict: Verdict, run: Option<&RunId>, why: Option<&str>);

    /// At the start, and after each item.
    fn on_progress(&self, progress: &Progress);

    /// Something that the user should know.
    fn on_warning(&self, message: &str);
}
