//! Tasks that a program has begun with functions or agents of its own. Only a host that has those
//! can go on with them.

use llm_do_project::{
    Outcome,
    events::{CancelReason, RerunRecord, RunId},
    journal::{Filter, Header, Listing, ProgramMark, RunInfo, Status},
};

use crate::{
    error::HostError,
    host::Host,
    runs::Runs,
    spec::RunSpec,
    task::{
        flags,
        plan::{self, Request, ResumePlan},
    },
};

/// Checks that a host which `own` describes has what the program of `earlier` had.
pub(crate) fn check(
    earlier: &Header,
    own: Option<&ProgramMark>,
    spec: &RunSpec,
) -> Result<(), HostError> {
    if own.is_some() && !has_scope_of(earlier, own) {
        return Err(HostError::OtherScope(earlier.run_id.clone()));
    }
    let Some(then) = earlier.origin.marks.needed_program() else {
        return Ok(());
    };
    let run = earlier.run_id.clone();
    let Some(own) = own else {
        return Err(HostError::NeedsProgram { run, program: then.clone() });
    };
    let is_same_task = spec.resumes() && spec.rerun.is_none();
    match missing(then, own, is_same_task) {
        names if names.is_empty() || spec.accepts_changes => Ok(()),
        names => Err(HostError::LacksFunctions { run, names }),
    }
}

pub(crate) fn has_scope_of(run: &Header, own: Option<&ProgramMark>) -> bool {
    let marks = [run.origin.marks.program.as_ref(), own];
    let [then, now] = marks.map(|mark| mark.and_then(|it| it.scope.as_ref()));
    then == now
}

/// Notes in `record` which functions of `own` are among the `changes`, and have results in it.
pub(crate) fn note_changes(own: &ProgramMark, changes: &[String], record: &mut RerunRecord) {
    let changed = own.functions.iter().filter(|function| {
        changes.iter().any(|name| ProgramMark::is_change_of(name, function))
            && record.effects.iter().any(|effect| effect.call.tool == **function)
    });
    record.changed_tools.extend(changed.cloned());
}

/// A new task may lack some functions, since programs change. To lack them all is an oversight.
fn missing(then: &ProgramMark, now: &ProgramMark, is_same_task: bool) -> Vec<String> {
    let names = then.functions.iter().filter(|name| !now.functions.contains(name));
    let names: Vec<_> = names.cloned().collect();
    if is_same_task || names.len() == then.functions.len() { names } else { Vec::new() }
}

#[doc(hidden)]
impl Host {
    /// What the program that it serves has given its project, if it serves one.
    pub fn program(&self) -> Option<&ProgramMark> {
        self.marks.program.as_ref()
    }

    /// Checks that `run` is this host's. A project may have moved, but a scope never changes.
    ///
    /// # Errors
    ///
    /// It had another scope or, unless changes are accepted, another folder, project or entry agent.
    pub fn check_own(&self, run: &Header, accepts_changes: bool) -> Result<(), HostError> {
        if !has_scope_of(run, self.program()) {
            return Err(HostError::OtherScope(run.run_id.clone()));
        }
        let marks = [run.origin.marks.program.as_ref(), self.program()];
        let [then, now] = marks.map(|mark| mark.is_some_and(|it| it.has_agents));
        let is_same = run.origin.has_project_of(self.project().origin())
            && then == now
            && run.agent == self.project().runtime().entry_name();
        if !is_same && !accepts_changes {
            return Err(HostError::OtherProject(Box::new(run.clone())));
        }
        Ok(())
    }

    /// The newest run of the task that `run` belongs to, if `spec` may follow it or rerun it with
    /// this host's project.
    ///
    /// # Errors
    ///
    /// The task cannot go on, or is another project's.
    pub async fn run_to_follow(&self, run: &RunId, spec: &RunSpec) -> Result<RunInfo, HostError> {
        let task = self.runs_with(run)?.task(run).await?;
        // First, since a refusal tells of the task's state.
        if let Some(newest) = task.newest() {
            self.check_own(&newest.header, spec.accepts_changes)?;
        }
        let request = Request { has_input: !spec.resumes(), ..Request::default() };
        let newest =
            match plan::for_resume(task.state(), task.newest().map(|it| it.status), request) {
                _ if spec.rerun.is_some() => task.run_to_rerun()?,
                ResumePlan::Refuse(refusal) => return Err(task.refusal(refusal)),
                ResumePlan::Follow | ResumePlan::Watch => {
                    task.newest().ok_or_else(|| HostError::NotEnded(task.newest_id().clone()))?
                }
            };
        check(&newest.header, self.marks.program.as_ref(), spec)?;
        Ok(newest.clone())
    }

    /// Whether `spec`, which has nobody to ask, would resume `run` only to stop at the same calls.
    ///
    /// # Errors
    ///
    /// The run's flags cannot be read.
    pub fn would_wait_again(&self, run: &RunInfo, spec: &RunSpec) -> Result<bool, HostError> {
        let mut spec = spec.clone();
        flags::inherit(&mut spec, &run.header, true)?;
        Ok(run.status == Status::Paused
            && run.waits_for_approval()
            && !run.is_answered
            && !self.may_pass_now(run, &spec)?)
    }

    /// The runs of its project that `filter` selects.
    ///
    /// # Errors
    ///
    /// The log cannot be read.
    pub async fn own_runs(&self, mut filter: Filter) -> Result<Listing, HostError> {
        let Some(runs) = self.runs() else { return Ok(Listing::default()) };
        let limit = filter.limit.unwrap_or(usize::MAX);
        filter.folder = Some(self.project().origin().folder.clone());
        filter.agent = Some(self.project().runtime().entry_name().into());
        loop {
            let mut listing = runs.log().list(&filter).await?;
            let is_all = filter.limit.is_none_or(|asked| listing.runs.len() < asked);
            listing.runs.retain(|run| self.check_own(&run.header, false).is_ok());
            if is_all || listing.runs.len() >= limit {
                listing.runs.truncate(limit);
                return Ok(listing);
            }
            // Another scope, or another project in the same folder, has an agent of that name.
            filter.limit = filter.limit.map(|asked| asked.saturating_mul(4));
        }
    }

    /// The newest runs of its project's tasks that [are due](Runs::is_due), newest first.
    ///
    /// # Errors
    ///
    /// The log cannot be read.
    pub async fn due_runs(&self) -> Result<Listing, HostError> {
        let mut due = Listing::default();
        let Some(runs) = self.runs() else { return Ok(due) };
        // By status, so that the completed runs of a large store are not read.
        for status in [Status::Interrupted, Status::Cancelled, Status::Paused, Status::Error] {
            let mut filter = Filter::default();
            filter.status = Some(status);
            let listing = self.own_runs(filter).await?;
            // Each listing has the same ones, since their status is not known.
            due.unreadable = listing.unreadable;
            for run in listing.runs {
                if runs.is_due(&run).await? {
                    due.runs.push(run);
                }
            }
        }
        due.runs.sort_by_key(|run| std::cmp::Reverse(run.header.started_at_ms));
        Ok(due)
    }
}

impl Runs {
    /// Whether its program is to resume `run`: a crash or a shutdown has cut it off, or it has been
    /// answered since it stopped. A row or a trial is left to its batch or eval.
    pub(crate) async fn is_due(&self, run: &RunInfo) -> Result<bool, HostError> {
        let marks = &run.header.origin.marks;
        if marks.program.is_none() || marks.group.is_some() || !run.can_be_resumed() {
            return Ok(false);
        }
        if run.status == Status::Interrupted || run.is_answered {
            return Ok(true);
        }
        Ok(run.status == Status::Cancelled
            && matches!(
                self.task(&run.header.run_id).await?.facts().await?.outcome,
                Some(Outcome::Cancelled(CancelReason::Terminated))
            ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(functions: &[&str]) -> ProgramMark {
        ProgramMark {
            functions: functions.iter().map(|&it| it.into()).collect(),
            ..ProgramMark::default()
        }
    }

    #[test]
    fn a_resume_needs_every_function() {
        assert_eq!(missing(&with(&["find", "pay"]), &with(&["find", "new"]), true), ["pay"]);
    }

    #[test]
    fn a_new_task_needs_only_one() {
        assert!(missing(&with(&["find", "pay"]), &with(&["find"]), false).is_empty());
        assert_eq!(missing(&with(&["find", "pay"]), &with(&[]), false), ["find", "pay"]);
    }
}
