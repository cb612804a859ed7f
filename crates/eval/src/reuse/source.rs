//! The trials that `--reuse` names.

use std::{
    collections::{BTreeMap, HashSet},
    path::Path,
};

use llm_do_batch::{Error, Reusable};
use llm_do_host::{
    Host, Rerun, RerunOf,
    project::{Project, events::RunId},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{report::Figures, rows};
use crate::{
    case_report::{CaseReport, shown_input},
    report::Report,
    store::{EvalStore, folder_of},
    suite::Case,
    trial_report::Trial,
};

/// How a ledger names its eval's source, so that a resume takes the same one.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct SourceName {
    /// As the user gave it.
    pub(crate) given: String,
    /// What that stood for then.
    pub(crate) id: String,
}

pub(crate) struct Source {
    pub(crate) name: SourceName,
    pub(crate) trials: Vec<Recorded>,
}

/// An earlier trial, as far as a new one needs to know it.
#[derive(Clone)]
pub(crate) struct Recorded {
    /// As a report shows it.
    pub(super) input: Value,
    pub(super) variables: BTreeMap<String, String>,
    pub(super) agent: Option<String>,
    pub(super) model: String,
    /// Counted from 0.
    pub(super) repeat: usize,
    /// The file and the name of its case.
    pub(super) case: (String, String),
    pub(super) setup: Option<String>,
    /// Its run, or why that cannot be used.
    pub(super) run: Result<RunId, Unusable>,
    pub(super) origin: Option<RunId>,
    /// The digest of its replies, and what it took with them.
    pub(super) replies: Option<(String, Figures)>,
    /// The digest of each question to a judge, with the run that answered it.
    pub(crate) verdicts: Vec<(String, RunId)>,
    /// In a conversation, `run` and `replies` are those of the first turn.
    pub(super) later_turns: Vec<Self>,
}

/// Why a trial of the source gives no reply.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Unusable {
    NotStored,
    NotRecorded,
}

impl Unusable {
    pub(crate) fn reason(self) -> &'static str {
        match self {
            Self::NotStored => "the source's run has been removed, or was never stored",
            Self::NotRecorded => {
                "the source's run was stored by an earlier release, which did not record its requests"
            }
        }
    }
}

impl Recorded {
    /// `None` if it never came to a run.
    fn of(case: &CaseReport, repeat: usize, trial: &Trial) -> Option<Self> {
        let run = match (&trial.run_id, &trial.replies_digest) {
            (Some(run), Some(_)) => Ok(run.clone()),
            (Some(_), None) => Err(Unusable::NotRecorded),
            (None, _) if trial.turns > 0 || trial.is_given => Err(Unusable::NotStored),
            (None, _) => return None,
        };
        let questions = trial.judge_digests.iter().cloned();
        let whole = Self {
            input: case.input.clone(),
            variables: case.variables.clone(),
            agent: case.agent.clone(),
            model: case.model.clone(),
            repeat,
            case: (case.file.clone(), case.name.clone()),
            setup: case.setup_digest.clone(),
            run,
            origin: trial.origin().cloned(),
            replies: trial.replies_digest.clone().map(|digest| (digest, trial.original())),
            verdicts: questions.zip(trial.judge_run_ids.iter().cloned()).collect(),
            later_turns: Vec::new(),
        };
        let mut turns = trial.conversation.iter().map(|turn| Self {
            run: turn.run_id.clone().ok_or(Unusable::NotStored),
            replies: turn.replies_digest.clone().map(|digest| (digest, turn.original)),
            ..whole.clone()
        });
        let first = turns.next();
        let later_turns = turns.collect();
        Some(Self { later_turns, ..first.unwrap_or(whole) })
    }

    /// What the turn at `position` of a new trial reuses, if this trial had as many.
    pub(crate) fn turn(&self, position: usize) -> Option<&Self> {
        position.checked_sub(1).map_or(Some(self), |later| self.later_turns.get(later))
    }

    /// What makes the turn at `position` of a new trial reuse this trial's. Unless it
    /// `repeats_effects`, it repeats those of no turn, since the turns may have shifted.
    pub(crate) fn rerun(&self, position: usize, repeats_effects: bool) -> Option<Rerun> {
        let counterpart = self.turn(position);
        if counterpart.is_none() && repeats_effects {
            return None;
        }
        // A further turn has no reply to take, and is a rerun only to know of the effects.
        let mut rerun = Self::rerun_of(counterpart.unwrap_or(self).run.as_ref().ok()?);
        rerun.fresh = counterpart.is_none();
        rerun.repeat_effects = repeats_effects;
        if !repeats_effects {
            let runs = [self].into_iter().chain(&self.later_turns).flat_map(|turn| &turn.run);
            rerun.other_turns = runs.filter(|run| **run != rerun.of).cloned().collect();
        }
        Some(rerun)
    }

    /// What makes a new run reuse `run`, and leave its task as it is.
    pub(crate) fn rerun_of(run: &RunId) -> Rerun {
        let mut rerun = Rerun::of(run);
        rerun.kind = RerunOf::Other;
        rerun
    }
}

/// The eval that looks for a source.
pub(crate) struct Seeker<'a> {
    pub(crate) id: &'a str,
    pub(crate) project: &'a str,
    pub(crate) scope: Option<&'a str>,
    pub(crate) cases: &'a [Case],
    pub(crate) models: &'a [String],
    /// One for each model.
    pub(crate) hosts: &'a [Host],
    pub(crate) repeat: usize,
    pub(crate) evals: Option<&'a EvalStore>,
    /// The folder that keeps the state of batches.
    pub(crate) batches: Option<&'a Path>,
}

impl Seeker<'_> {
    /// The share of the cases that `old` has run with one of the models. It goes by their inputs,
    /// since a case may have been renamed.
    fn share_in(&self, old: &Report) -> f64 {
        if old.project != self.project || old.id == self.id {
            return 0.0;
        }
        let of_models = old.cases.iter().filter(|case| self.models.contains(&case.model));
        let inputs: HashSet<_> = of_models.map(|case| &case.input).collect();
        let shared = self.cases.iter().filter(|case| inputs.contains(shown_input(case.input())));
        shared.count() as f64 / self.cases.len() as f64
    }
}

impl Source {
    pub(crate) async fn find(given: &str, seeker: &Seeker<'_>) -> Result<Self, Error> {
        let named = |id| SourceName { given: given.into(), id };
        if let Some(batches) = seeker.batches
            && let Some(rows) = Reusable::of_batch(batches, given.as_ref())?
        {
            let path = Path::new(given).canonicalize().unwrap_or_else(|_| given.into());
            let name = named(path.to_string_lossy().into());
            return Ok(Self { name, trials: rows::as_trials(rows, seeker).await? });
        }
        let report = find_report(seeker.evals, given, seeker.scope, |old| seeker.share_in(old))?;
        let trials = report.cases.iter().flat_map(|case| {
            let trials = case.trials.iter().enumerate();
            trials.filter_map(move |(repeat, trial)| Recorded::of(case, repeat, trial))
        });
        Ok(Self { trials: trials.collect(), name: named(report.id) })
    }

    /// The source of an eval that is resumed. It began with `then`, and the command now gives `given`.
    pub(crate) async fn find_again(
        then: Option<&SourceName>,
        given: Option<&str>,
        seeker: &Seeker<'_>,
    ) -> Result<Option<Self>, Error> {
        let source = match (then, given) {
            (None, None) => return Ok(None),
            // Another eval may have finished since.
            (Some(then), Some("last")) if then.given == "last" => {
                Some(Self::find(&then.id, seeker).await?)
            }
            (Some(_), Some(given)) => Some(Self::find(given, seeker).await?),
            _ => None,
        };
        let fault = match (then, source) {
            (Some(then), Some(source)) if source.name.id == then.id => return Ok(Some(source)),
            (Some(SourceName { id, .. }), _) => {
                format!("reuses {id}, so resume it with --reuse {id}")
            }
            (None, _) => "reuses nothing, so resume it without --reuse".into(),
        };
        Err(Error::Usage(format!(
            "the eval that was interrupted {fault}, or leave out --resume to begin afresh"
        )))
    }
}

/// The report that `name` stands for, once it is known to be no batch's output.
fn find_report(
    store: Option<&EvalStore>,
    name: &str,
    scope: Option<&str>,
    share: impl Fn(&Report) -> f64,
) -> Result<Report, Error> {
    let is_own = |report: &Report| report.scope.as_deref() == scope;
    let share = |report: &Report| if is_own(report) { share(report) } else { 0.0 };
    let report = EvalStore::find(store, ("--reuse", name), share).map_err(|error| match name {
        "last" => error,
        _ => Error::Usage(format!("no batch has written {name}, and {error}")),
    })?;
    if !is_own(&report) {
        return Err(Error::Usage(format!(
            "the eval {} had another `scope`, so its calls were made for somebody else; leave out --reuse",
            report.id
        )));
    }
    Ok(report)
}

/// The stored trials of the eval `name`, for a batch of `project` to reuse. `last` is that project's
/// newest eval. If the eval has tested the project's model, these are only that model's trials. The
/// first trial of every case comes before any repeat.
///
/// # Errors
///
/// There is no such eval, its report cannot be read, or none of its trials can be reused.
pub fn reusable_trials(
    store: Option<&EvalStore>,
    name: &str,
    project: &Project,
) -> Result<Reusable, Error> {
    let folder = folder_of(project);
    let report = find_report(store, name, None, |old| f64::from(old.project == folder))?;
    let model = project.runtime().entry_model();
    let has_model = report.models.iter().any(|tested| tested.model == model);
    let cases = || report.cases.iter().filter(|case| !has_model || case.model == model);
    let trials = (0..report.repeat).flat_map(|repeat| {
        cases().filter_map(move |case| Recorded::of(case, repeat, case.trials.get(repeat)?))
    });
    let (usable, others): (Vec<_>, Vec<_>) = trials.partition(|trial| trial.run.is_ok());
    if let (true, Some(Err(why))) = (usable.is_empty(), others.first().map(|trial| &trial.run)) {
        let (id, why) = (&report.id, why.reason());
        return Err(Error::Usage(format!(
            "no reply of the eval {id} can be reused, since {why}; leave out --reuse"
        )));
    }
    let mut reusable = Reusable::default();
    for Recorded { input, variables, run, .. } in usable {
        let input = if input.is_object() { input } else { json!({ "input": input }) };
        if let Ok(run) = run {
            reusable.add(&input, &variables, run);
        }
    }
    Ok(reusable)
}
