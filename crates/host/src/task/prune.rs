//! Chooses the runs that a prune removes. It leaves those that unfinished work needs.

use std::{
    collections::HashSet,
    time::{Duration, UNIX_EPOCH},
};

use llm_do_project::{
    events::RunId,
    journal::{Filter, RunInfo, Status},
};

use super::state::TaskState;
use crate::{error::HostError, group, runs::Runs};

/// Which runs a prune is for. With both conditions, a run must meet both.
#[derive(Clone, Copy, Debug)]
pub struct PruneRule {
    /// Only runs that began at least this long ago.
    pub older_than: Option<Duration>,
    /// Not the newest this many.
    pub keep: usize,
}

/// What the ledgers of batches and evals still need.
#[derive(Debug, Default)]
pub struct Needs {
    /// A run of each task whose result has not been collected, or may be retried.
    pub tasks: Vec<RunId>,
    /// Their groups.
    pub groups: HashSet<String>,
}

/// What a prune would do.
#[derive(Debug)]
pub struct Pruning {
    /// The runs to remove, newest first.
    pub due: Vec<RunInfo>,
    /// How many more meet the rule, and are kept because unfinished work needs them.
    pub spared: usize,
    /// The groups that nothing has a use for, once those runs are gone.
    unused_groups: HashSet<String>,
}

/// How long ago `run` began.
pub fn age_of(run: &RunInfo) -> Duration {
    let now = UNIX_EPOCH.elapsed().unwrap_or_default();
    now.saturating_sub(Duration::from_millis(run.header.started_at_ms))
}

impl Runs {
    /// Works out a prune. `needs` is called once the runs have been listed, so that it covers every
    /// one of them.
    ///
    /// # Errors
    ///
    /// The log cannot be read, or `needs` fails.
    #[doc(hidden)]
    pub async fn plan_prune<E: From<HostError>>(
        &self,
        rule: PruneRule,
        needs: impl FnOnce() -> Result<Needs, E>,
    ) -> Result<Pruning, E> {
        let all = self.log.list(&Filter::default()).await.map_err(HostError::from)?.runs;
        let needs = needs()?;
        let mut needed = HashSet::new();
        for run in &needs.tasks {
            needed.extend(self.task(run).await?.runs().to_vec());
        }
        for run in all.iter().filter(|run| may_be_under_way(run)) {
            let task = self.task(&run.header.run_id).await?;
            if matches!(task.state(), TaskState::Queued | TaskState::Running | TaskState::Waiting) {
                needed.extend(task.runs().to_vec());
            }
        }
        for run in &all {
            if self.is_due(run).await? {
                needed.extend(self.task(&run.header.run_id).await?.runs().to_vec());
            }
        }
        let groups: HashSet<_> =
            all.iter().filter_map(|run| run.header.origin.marks.group.as_ref()).collect();
        for group in groups.into_iter().filter(|&group| !needs.groups.contains(group)) {
            if group::is_uncollected(&*self.log, group).await.map_err(HostError::from)? {
                let members =
                    all.iter().filter(|run| run.header.origin.marks.group.as_ref() == Some(group));
                needed.extend(members.map(|run| run.header.run_id.clone()));
            }
        }
        let mut pruning = Pruning { due: Vec::new(), spared: 0, unused_groups: HashSet::new() };
        let mut used_groups = needs.groups;
        for (position, run) in all.into_iter().enumerate() {
            let is_due = position >= rule.keep
                && run.status != Status::Running
                && rule.older_than.is_none_or(|least| age_of(&run) >= least);
            let group = run.header.origin.marks.group.clone();
            if is_due && !needed.contains(&run.header.run_id) {
                pruning.unused_groups.extend(group);
                pruning.due.push(run);
            } else {
                pruning.spared += usize::from(is_due);
                used_groups.extend(group);
            }
        }
        pruning.unused_groups.retain(|group| !used_groups.contains(group));
        Ok(pruning)
    }

    /// Carries out `pruning`. Returns the runs whose journals stay because later runs follow them.
    ///
    /// # Errors
    ///
    /// The errors of [`RunLog::remove`](crate::RunLog::remove).
    #[doc(hidden)]
    pub async fn prune(&self, pruning: &Pruning) -> Result<Vec<RunId>, HostError> {
        let due: Vec<_> = pruning.due.iter().map(|run| run.header.run_id.clone()).collect();
        let hidden = self.log.remove(&due).await?;
        for group in &pruning.unused_groups {
            self.log.remove_notes(group).await?;
        }
        Ok(hidden)
    }
}

/// Whether `run` can be the newest run of a task that will go on. This saves reading the others.
fn may_be_under_way(run: &RunInfo) -> bool {
    let is_on_fleet = run.header.origin.marks.fleet.is_some();
    run.successor.is_none()
        && run.status != Status::Completed
        && (run.status == Status::Running || run.waits_for_approval() || is_on_fleet)
}
