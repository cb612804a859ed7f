//! The recorded outcomes of hooks, for a call or an answer that is not finished.

use std::sync::Arc;

use crate::events::{HookOutcome, HookPoint, HookRun};

#[derive(Clone, Debug, Default)]
pub(crate) struct HookRecord(Vec<(HookRun, Arc<HookOutcome>)>);

impl HookRecord {
    pub(super) fn add(&mut self, run: &HookRun, outcome: &Arc<HookOutcome>) {
        self.0.push((run.clone(), outcome.clone()));
    }

    /// Forgets the outcomes at `point`, so that its hooks run again.
    pub(crate) fn forget(&mut self, point: HookPoint) {
        self.0.retain(|(run, _)| run.point != point);
    }

    /// Removes and returns this hook's outcome from an earlier run. If two hooks share a name, each
    /// gets its own.
    pub(crate) fn take(&mut self, point: HookPoint, hook: &str) -> Option<Arc<HookOutcome>> {
        let at = self.0.iter().position(|(run, _)| run.point == point && run.hook == hook)?;
        Some(self.0.remove(at).1)
    }
}
