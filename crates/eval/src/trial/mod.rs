//! Runs one case with one model, and applies the case's checks.
//!
//! Each turn is a task of its own, which `turn` runs. This file goes through the turns, `sum` adds
//! them up, `settled` says which of their checks a resume keeps, and `folder`
//! makes the files that a case works in.

mod folder;
mod settled;
mod sum;
mod turn;

use std::{
    cell::{Cell, RefCell},
    fs,
    path::Path,
};

use llm_do_batch::{Breaker, Error, Monitor, Runner};
use llm_do_host::{Aim, Host, MemoryLog, RunSpec};
use serde_json::Value;

use self::{folder::lay_out, turn::Played};
use crate::{
    checks::{Check, Finding, Subject, TrialContext},
    hosts::Hosts,
    reuse::{Recorded, TrialReuse},
    suite::Case,
    trace::Trace,
    trial_report::{CheckResult, Status, Trial, TurnReport},
};

/// What the trials of an eval share.
pub(crate) struct Trials<'a> {
    pub(crate) runner: &'a Runner<'a, Trial>,
    pub(crate) hosts: &'a Hosts<'a>,
    pub(crate) spec: &'a RunSpec,
    /// In an eval that has a source: the recorded trial that each trial reuses.
    pub(crate) recorded: Option<Vec<Option<&'a Recorded>>>,
    pub(crate) repeats_effects: bool,
    pub(crate) monitor: &'a dyn Monitor,
    /// The user has been told of a recorded trial that cannot be used.
    pub(crate) has_warned: Cell<bool>,
    /// One for each model, so that one which is down does not stop the others.
    pub(crate) breakers: Vec<RefCell<Breaker>>,
}

/// One trial that is due.
#[derive(Clone, Copy)]
pub(crate) struct Job<'a> {
    /// Its item in the ledger, which has the task of its first turn and its result.
    pub(crate) item: usize,
    /// In a conversation: the first of its further items, one for each turn. They have the tasks of
    /// the later turns, and what the checks of each turn have found.
    pub(crate) turn_items: usize,
    pub(crate) case: &'a Case,
    pub(crate) model: usize,
    pub(crate) aim: Aim,
}

impl Trials<'_> {
    /// `None` if the eval was stopped before the trial had ended.
    pub(crate) async fn run(&self, job: Job<'_>) -> Result<Option<Trial>, Error> {
        let Some(mut trial) = self.run_in_folder(job).await? else { return Ok(None) };
        // The checks that were not reached count too, so that no error raises a metric.
        let blanks = job.case.all_checks().filter_map(Check::blank_measure);
        trial.measures.extend(blanks.skip(trial.measures.len()));
        Ok(Some(trial))
    }

    async fn run_in_folder(&self, job: Job<'_>) -> Result<Option<Trial>, Error> {
        let Job { item, case, model, .. } = job;
        if let Some(fault) = self.breakers[model].borrow().fault() {
            return Ok(Some(Trial::error(format!(
                "not run, since the cases before it could not be: {fault}"
            ))));
        }
        let Some(files) = &case.files else {
            return self.run_on(&self.hosts.tested[model], job, None).await;
        };
        let folder = match self.runner.folder_of(&self.hosts.tested[model], item).await? {
            Some(folder) if folder.is_dir() => folder,
            Some(_) => {
                return Ok(Some(Trial::error(
                    "its folder has been removed since the eval was interrupted".into(),
                )));
            }
            None => match lay_out(files.clone()).await {
                Ok(folder) => folder,
                Err(error) => {
                    return Ok(Some(Trial::error(format!("cannot create its files: {error}"))));
                }
            },
        };
        let trial = match self.hosts.in_folder(model, Some(&folder)).await {
            Ok(host) => self.run_on(&host, job, Some(&folder)).await?,
            Err(error) => Some(Trial::error(error.to_string())),
        };
        // Keep the folder unless the trial passed, so that it can be inspected or resumed.
        Ok(trial.map(|trial| {
            if trial.status == Status::Passed && fs::remove_dir_all(&folder).is_ok() {
                trial
            } else {
                Trial { folder: Some(folder.to_string_lossy().into()), ..trial }
            }
        }))
    }

    async fn run_on(
        &self,
        host: &Host,
        job: Job<'_>,
        folder: Option<&Path>,
    ) -> Result<Option<Trial>, Error> {
        let Self { runner, hosts, spec, .. } = *self;
        let case = job.case;
        let verdicts = self.recorded(job).map(|recorded| recorded.verdicts.clone());
        let context = TrialContext {
            runner,
            hosts,
            spec,
            host,
            case_name: &case.name,
            folder,
            verdicts: verdicts.unwrap_or_default().into(),
            judged: RefCell::default(),
        };
        let played = match &case.answer {
            Some(answer) => Some(self.given(answer)),
            None if case.is_conversation => self.converse(job, &context).await?,
            None => self.play(host, spec.clone(), job, 0).await?,
        };
        let Some(mut played) = played else { return Ok(None) };
        let last = played.trial.conversation.len().saturating_sub(1);
        let earlier = played.trial.conversation[..last].to_vec();
        let position = Position { turn: None, input: &case.turns[last].input, earlier: &earlier };
        if self.check(&mut played, &case.checks, Vec::new(), position, &context).await?.is_none() {
            return Ok(None);
        }
        Ok(Some(played.in_doubt_without_files(case)))
    }

    fn recorded(&self, job: Job<'_>) -> Option<&Recorded> {
        self.recorded.as_ref().and_then(|all| all[job.item])
    }

    fn given(&self, answer: &str) -> Played {
        let trial = Trial {
            output: Some(answer.into()),
            is_given: true,
            has_effects: Some(false),
            reuse: self.recorded.as_ref().map(|_| TrialReuse::default()),
            ..Trial::default()
        };
        Played { trial, trace: Trace::default(), run_id: None, unexecuted_tool: None }
    }

    /// Plays and checks each turn, up to one that has no answer. A failed check ends nothing.
    async fn converse(
        &self,
        job: Job<'_>,
        context: &TrialContext<'_>,
    ) -> Result<Option<Played>, Error> {
        let (mut host, mut spec) = (context.host.clone(), self.spec.clone());
        // A turn goes on from the stored run of the one before.
        if std::mem::take(&mut spec.no_journal) {
            host = host.with_log(MemoryLog::new());
        }
        let mut whole: Option<Played> = None;
        for (number, turn) in job.case.turns.iter().enumerate() {
            spec.follows = whole.as_ref().and_then(|whole| whole.run_id.clone());
            let Some(mut played) = self.play(&host, spec.clone(), job, number).await? else {
                return Ok(None);
            };
            played.trial.note_turn(&turn.input, number + 1);
            let has_answer = played.trial.output.is_some();
            if has_answer {
                let item = job.turn_items + number;
                let mut settled = Vec::new();
                let checked = self.runner.ledger.result(item)?;
                if let Some(checked) = checked.filter(|it| it.run_id == played.trial.run_id) {
                    played.trial = checked;
                    let is_last = number + 1 == job.case.turns.len();
                    settled = played.trial.take_settled(&turn.checks, is_last);
                }
                let earlier = whole.as_ref().map_or(&[][..], |whole| &whole.trial.conversation);
                let position = Position { turn: Some(number + 1), input: &turn.input, earlier };
                let checking = self.check(&mut played, &turn.checks, settled, position, context);
                if checking.await?.is_none() {
                    return Ok(None);
                }
                self.runner.ledger.end(item, &played.trial)?;
            }
            match &mut whole {
                Some(whole) => whole.add(played),
                None => whole = Some(played),
            }
            if !has_answer {
                break;
            }
        }
        Ok(whole)
    }

    /// Applies `checks` to the answer, if there is one, except those that have a finding at their
    /// place in `settled`. `None` if the eval was stopped meanwhile.
    async fn check(
        &self,
        Played { trial, trace, run_id, .. }: &mut Played,
        checks: &[Check],
        settled: Vec<Option<Finding>>,
        Position { turn, input, earlier }: Position<'_>,
        context: &TrialContext<'_>,
    ) -> Result<Option<()>, Error> {
        let Some(answer) = &trial.output else { return Ok(Some(())) };
        let (figures, run_id) = (trial.original(), run_id.as_ref());
        let subject = Subject { answer, input, earlier, run_id, figures, trace, context };
        let mut settled = settled.into_iter();
        for check in checks {
            let found = match settled.next().flatten() {
                None => check.apply(&subject).await?,
                found => found,
            };
            let Some(found) = found else { return Ok(None) };
            trial.status = trial.status.max(found.status);
            trial.measures.extend(found.measure.or_else(|| check.blank_measure()));
            trial.checks.push(CheckResult {
                expected: check.expected.clone(),
                status: found.status,
                detail: found.detail,
                turn,
                graders: found.graders,
            });
        }
        let judged = context.judged.take();
        if turn.is_some() {
            for (question, _) in &judged {
                trial.forget_judge(question);
            }
        }
        for (question, judge) in judged {
            if !self.spec.no_journal {
                trial.judge_run_ids.push(judge.run_id);
                trial.judge_digests.push(question);
            }
            trial.judge_usage += judge.usage;
            trial.judge_fallback_models.extend(judge.facts.fallback_models);
            if let Some(reuse) = &mut trial.reuse {
                reuse.judge_saved += judge.saving.usage;
            }
        }
        Ok(Some(()))
    }
}

/// Where in its case an answer is.
struct Position<'a> {
    /// From 1. `None` for the checks of the whole case.
    turn: Option<usize>,
    input: &'a Value,
    earlier: &'a [TurnReport],
}
