//! Runs one case with one model, and applies the case's checks.

use std::{
    cell::{Cell, RefCell},
    fs, io,
    path::{Path, PathBuf},
};

use llm_do_batch::{Breaker, Ended, Error, Monitor, Runner};
use llm_do_host::{
    Aim, Host, Rerun, RunSpec,
    project::{
        Outcome,
        events::{Limit, RunError, RunOptions},
    },
};

use crate::{
    checks::{Subject, TrialContext},
    format::Files,
    hosts::Hosts,
    reuse::{Observed, Recorded},
    suite::Case,
    trace::Trace,
    trial_report::{CheckResult, Status, Trial},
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

impl Trials<'_> {
    /// `None` if the eval was stopped before the trial had ended.
    pub(crate) async fn run(
        &self,
        item: usize,
        case: &Case,
        model: usize,
    ) -> Result<Option<Trial>, Error> {
        if let Some(fault) = self.breakers[model].borrow().fault() {
            return Ok(Some(Trial::error(format!(
                "not run, since the cases before it could not be: {fault}"
            ))));
        }
        let Some(files) = &case.files else {
            return self.run_on(&self.hosts.tested[model], item, case, model, None).await;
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
            Ok(host) => self.run_on(&host, item, case, model, Some(&folder)).await?,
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
        item: usize,
        case: &Case,
        model: usize,
        folder: Option<&Path>,
    ) -> Result<Option<Trial>, Error> {
        let mut spec = self.spec.clone();
        let (mut trace, mut observed) = (Trace::default(), Observed::default());
        let recorded = self.recorded.as_ref().and_then(|all| all[item]);
        spec.rerun = recorded.and_then(|recorded| self.rerun(recorded, case));
        spec.input = case.input.clone();
        spec.agent = case.agent.clone();
        spec.overrides.variables.extend(case.variables.clone());
        if !case.canned.is_empty() {
            spec.options.insert(RunOptions::default()).canned.clone_from(&case.canned);
        }
        let ended = self.runner.run(host, spec, Some((item, Aim::Finish)), |event| {
            trace.apply(event);
            observed.apply(event);
        });
        let Some(ended) = ended.await? else { return Ok(None) };
        self.breakers[model].borrow_mut().note(&ended);
        // Said at once, since the user may not want to pay for all the trials again.
        if let Some(unusable) = recorded.and_then(|recorded| observed.unusable(recorded))
            && !self.has_warned.replace(true)
        {
            self.monitor.on_warning(&format!("a trial runs anew, since {}", unusable.reason()));
        }
        let origin = observed.origin(recorded).filter(|origin| *origin != ended.run_id);
        let mut trial = Trial {
            run_id: Some(ended.run_id.clone()).filter(|_| !self.spec.no_journal),
            is_waiting: ended.is_waiting,
            usage: ended.usage,
            is_lost: ended.is_lost,
            turns: trace.turns,
            duration_ms: ended.duration_ms,
            replies_digest: Some(observed.replies_digest()),
            origin_run_id: origin.filter(|_| !self.spec.no_journal),
            reuse: self.recorded.as_ref().map(|_| observed.reuse(recorded, &ended)),
            ..Trial::default()
        };
        let (Outcome::Completed(answer), None) = (&ended.outcome, &ended.blocked_by) else {
            return Ok(Some(in_doubt_without_files(
                without_an_answer(trial, &ended),
                case,
                &observed,
            )));
        };
        let Self { runner, hosts, spec, .. } = *self;
        let context = TrialContext {
            runner,
            hosts,
            spec,
            host,
            case_name: &case.name,
            input: &case.input,
            folder,
            verdicts: recorded.map(|recorded| recorded.verdicts.clone()).unwrap_or_default().into(),
            judged: RefCell::default(),
        };
        let figures = trial.original();
        let subject = Subject { answer, ended: &ended, figures, trace: &trace, context: &context };
        for check in &case.checks {
            let Some(result) = check.apply(&subject).await? else { return Ok(None) };
            trial.checks.push(result);
        }
        for (question, judge) in context.judged.take() {
            if !self.spec.no_journal {
                trial.judge_run_ids.push(judge.run_id);
                trial.judge_digests.push(question);
            }
            trial.judge_usage += judge.usage;
            if let Some(reuse) = &mut trial.reuse {
                reuse.judge_saved += judge.saving.usage;
            }
        }
        trial.status = trial.checks.iter().map(|check| check.status).max().unwrap_or_default();
        trial.output = Some(answer.clone());
        Ok(Some(in_doubt_without_files(trial, case, &observed)))
    }

    fn rerun(&self, recorded: &Recorded, case: &Case) -> Option<Rerun> {
        let mut rerun = recorded.rerun()?;
        rerun.repeat_effects = self.repeats_effects;
        // A fresh folder has nothing of what the recorded calls wrote.
        rerun.executes_equal_calls = self.repeats_effects && case.files.is_some();
        Some(rerun)
    }
}

/// A call that was not executed again has written nothing in the case's fresh folder. A failure that
/// may come of that is an error, since it says nothing about the agent.
fn in_doubt_without_files(trial: Trial, case: &Case, observed: &Observed) -> Trial {
    let has_failed_command = || {
        let mut checks = case.checks.iter().zip(&trial.checks);
        trial.output.is_some()
            && checks
                .any(|(check, result)| check.runs_a_command() && result.status == Status::Failed)
    };
    match observed.unexecuted_tool.as_ref().filter(|_| case.files.is_some()) {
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

/// Makes a fresh folder with `files` in it.
async fn lay_out(files: Files) -> io::Result<PathBuf> {
    let work = move || {
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let folder = builder.prefix("llm-do-case-").tempdir()?;
        match files {
            Files::Folder(source) => copy_into(source.as_ref(), folder.path())?,
            Files::Texts(texts) => {
                for (path, text) in texts {
                    let path = folder.path().join(path);
                    fs::create_dir_all(path.parent().unwrap_or(&path))
                        .and_then(|()| fs::write(&path, text))?;
                }
            }
        }
        Ok(folder.keep())
    };
    tokio::task::spawn_blocking(work).await?
}

fn copy_into(source: &Path, folder: &Path) -> io::Result<()> {
    for entry in fs::read_dir(source)? {
        let entry = entry?;
        let from = entry.path();
        let to = folder.join(entry.file_name());
        match entry.file_type()? {
            // The source may be the temporary folder itself.
            kind if kind.is_dir() && !to.starts_with(&from) => {
                fs::create_dir(&to).and_then(|()| copy_into(&from, &to))?;
            }
            kind if kind.is_file() => fs::copy(&from, &to).map(drop)?,
            #[cfg(unix)]
            kind if kind.is_symlink() => std::os::unix::fs::symlink(from.read_link()?, &to)?,
            _ => {}
        }
    }
    Ok(())
}
