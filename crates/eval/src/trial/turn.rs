//! Runs the task of one turn.

use llm_do_batch::{Ended, Error};
use llm_do_host::{
    Host, Rerun, RunSpec,
    project::{
        Outcome,
        events::{Limit, RunError, RunId, RunOptions},
    },
};

use super::{Job, Trials};
use crate::{
    reuse::Observed,
    suite::Case,
    trace::Trace,
    trial_report::{CheckResult, Status, Trial},
};

/// A turn, or the turns of a conversation so far.
pub(super) struct Played {
    pub(super) trial: Trial,
    pub(super) trace: Trace,
    /// The newest run, even if that is not stored.
    pub(super) run_id: Option<RunId>,
    /// The first tool whose recorded result has stood in for a call.
    pub(super) unexecuted_tool: Option<String>,
}

impl Trials<'_> {
    /// Runs the turn at `position`. `None` if the eval was stopped before it had ended.
    pub(super) async fn play(
        &self,
        host: &Host,
        mut spec: RunSpec,
        job: Job<'_>,
        position: usize,
    ) -> Result<Option<Played>, Error> {
        let case = job.case;
        let (mut trace, mut observed) = (Trace::default(), Observed::default());
        let recorded = self.recorded(job).and_then(|recorded| recorded.turn(position));
        spec.rerun = self.rerun(job, position);
        spec.input = case.turns[position].input.clone();
        spec.agent = case.agent.clone();
        spec.overrides.variables.extend(case.variables.clone());
        if !case.canned.is_empty() {
            spec.options.insert(RunOptions::default()).canned.clone_from(&case.canned);
        }
        let item = if position == 0 { job.item } else { job.turn_items + position };
        let ended = self.runner.run(host, spec, Some((item, job.aim)), |event| {
            trace.apply(event);
            observed.apply(event);
        });
        let Some(ended) = ended.await? else { return Ok(None) };
        self.breakers[job.model].borrow_mut().note(&ended);
        // Said at once, since the user may not want to pay for all the trials again.
        if let Some(unusable) = recorded.and_then(|recorded| observed.unusable(recorded))
            && !self.has_warned.replace(true)
        {
            self.monitor.on_warning(&format!("a trial runs anew, since {}", unusable.reason()));
        }
        let is_stored = !self.spec.no_journal;
        let facts = &ended.facts;
        let origin = observed.origin(recorded).filter(|origin| *origin != ended.run_id);
        let trial = Trial {
            run_id: Some(ended.run_id.clone()).filter(|_| is_stored),
            is_waiting: ended.is_waiting && is_stored,
            warnings: ended.warnings.clone(),
            answered_by: facts.model.clone(),
            fallback_models: facts.fallback_models.clone(),
            has_effects: Some(
                facts.side_effects + facts.calls_reused > 0 || facts.has_run_entry_code,
            ),
            usage: ended.usage,
            is_lost: ended.is_lost,
            turns: trace.turns,
            duration_ms: ended.duration_ms,
            replies_digest: Some(observed.replies_digest()),
            origin_run_id: origin.filter(|_| is_stored),
            reuse: self.recorded.as_ref().map(|_| observed.reuse(recorded, &ended)),
            ..Trial::default()
        };
        let trial = match (&ended.outcome, &ended.blocked_by) {
            (Outcome::Completed(answer), None) => Trial { output: Some(answer.clone()), ..trial },
            _ => without_an_answer(trial, &ended),
        };
        let unexecuted_tool = observed.unexecuted_tool;
        Ok(Some(Played { trial, trace, run_id: Some(ended.run_id), unexecuted_tool }))
    }

    fn rerun(&self, job: Job<'_>, position: usize) -> Option<Rerun> {
        let mut rerun = self.recorded(job)?.rerun(position, self.repeats_effects)?;
        // A fresh folder has nothing of what the recorded calls wrote.
        rerun.executes_equal_calls = self.repeats_effects && job.case.files.is_some();
        Some(rerun)
    }
}

impl Played {
    /// A call that was not executed again has written nothing in the case's fresh folder. A failure
    /// that may come of that is an error, since it says nothing about the agent.
    pub(super) fn in_doubt_without_files(self, case: &Case) -> Trial {
        let trial = self.trial;
        let has_failed_command = || {
            let mut checks = case.all_checks().zip(&trial.checks);
            trial.output.is_some()
                && checks.any(|(check, result)| {
                    check.runs_a_command() && result.status == Status::Failed
                })
        };
        match self.unexecuted_tool.filter(|_| case.files.is_some()) {
            Some(tool)
                if trial.status == Status::Failed
                    && (has_failed_command() || !trial.is_wholly_reused()) =>
            {
                let error = format!(
                    "`{tool}` may have effects outside the case's folder, so it was not executed again, and the folder lacks whatever it wrote; to execute it again, pass --repeat-effects"
                );
                Trial { status: Status::Error, error: Some(error), ..trial }
            }
            _ => trial,
        }
    }
}

/// Sets the status of a trial that has no answer. It has failed if the agent repeated itself,
/// refused or violated its schema. Any other cause is an error.
fn without_an_answer(trial: Trial, ended: &Ended) -> Trial {
    match &ended.outcome {
        Outcome::Failed(
            RunError::Refusal(_)
            | RunError::InvalidOutput(_)
            | RunError::Limit(Limit::MaxTurns(_) | Limit::MaxRepeats { .. }),
        ) if ended.blocked_by.is_none() => {
            let check = CheckResult {
                expected: "an answer".into(),
                status: Status::Failed,
                detail: ended.error(),
                ..CheckResult::default()
            };
            Trial { status: Status::Failed, checks: vec![check], ..trial }
        }
        _ => Trial {
            status: Status::Error,
            error: ended.error().or(ended.blocked_by.clone()),
            ..trial
        },
    }
}
