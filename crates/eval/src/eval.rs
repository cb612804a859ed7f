//! A whole eval: every trial of every case, and then the report.

use std::{
    cell::{Cell, RefCell},
    path::PathBuf,
    time::Instant,
};

use futures_util::{StreamExt, stream};
use llm_do_batch::{
    Error, Ledger, Monitor, Progress, Runner, Selection, Shared, Stop, Verdict, data::Options,
};
use llm_do_host::{
    Aim, Host, RunSpec,
    project::{self, CancelHandle, Project, Severity, journal::digest, runtime::new_run_id},
};
use serde_json::{Value, json};

use crate::{
    case_report::CaseReport,
    comparison::Baseline,
    costs::{self, DryRun},
    hosts::{Builder, Hosts},
    report::Report,
    reuse::{self, ReuseReport, Seeker, Source},
    store::{EvalStore, Header, folder_of},
    suite::{self, Case, Scope},
    trial::{Job, Trials},
    trial_report::{Status, Trial},
};

const MAX_TRIALS: usize = 1_000_000;

/// What to test, and how.
pub struct Eval {
    /// Creates the project's builder.
    pub builder: Box<Builder>,
    /// Builds a host for a project. The host decides where runs are executed and stored.
    pub host: Box<dyn Fn(Project) -> Host>,
    /// Keeps the evals.
    pub evals: Option<EvalStore>,
    /// The folder that keeps the state of batches, whose rows an eval can reuse.
    pub batches: Option<PathBuf>,
    /// The settings of each run, apart from its input.
    pub spec: RunSpec,
    /// Eval files, or folders of them. With none, they are the project's own.
    pub files: Vec<PathBuf>,
    /// In place of files: what one would hold. Its paths are relative to the project's folder.
    pub given: Option<Value>,
    /// The models to test. With none, the agents have their own.
    pub models: Vec<String>,
    /// The model for every judge.
    pub judge_model: Option<String>,
    /// Only the cases whose name has this in it.
    pub filter: Option<String>,
    /// Which of the cases are run.
    pub selection: Selection,
    /// How their data files are read.
    pub options: Options,
    /// The trials of each case with each model.
    pub repeat: usize,
    /// How many trials run at once.
    pub jobs: usize,
    /// The eval to compare with.
    pub baseline: Option<String>,
    /// The eval, or the batch's output, whose replies are taken where nothing has changed.
    pub reuse: Option<String>,
    /// Resume the same eval after an interruption, or for its trials that had errors.
    pub resume: bool,
    /// The budget for all runs together, and what else holds for all of them.
    pub shared: Shared,
}

/// How an eval's command ends.
pub enum Finished {
    /// Every trial has run.
    Whole(Box<Report>),
    /// The eval stopped before all trials had run.
    CutOff(Stop, Box<Progress>),
}

impl Trial {
    fn verdict(&self) -> Verdict {
        match self.status {
            Status::Passed => Verdict::Good,
            Status::Failed => Verdict::Failed,
            Status::Error if self.is_waiting => Verdict::Waiting,
            Status::Error => Verdict::Error,
        }
    }

    /// What `--resume` wants of its tasks. `None` if its result stands.
    fn aim_on_resume(&self, only_collects: bool) -> Option<Aim> {
        if self.is_waiting || self.is_lost {
            Some(Aim::Finish)
        } else if !self.is_open() || only_collects {
            None
        } else if self.error.is_some() {
            Some(Aim::Retry)
        } else {
            // Only a check had the error, and the agent gets no second chance through that.
            Some(Aim::Finish)
        }
    }
}

impl Eval {
    /// Checks every case, and then runs them.
    ///
    /// # Errors
    ///
    /// The project or a case is wrong, or the eval cannot be stored.
    pub async fn run(
        &self,
        monitor: &dyn Monitor,
        cancel: CancelHandle,
    ) -> Result<Finished, Error> {
        let (hosts, cases) = tokio::select! {
            ready = self.prepare(monitor) => ready?,
            reason = cancel.cancelled() => return Ok(Finished::CutOff(Stop::Cancelled(reason), Box::default())),
        };
        let (models, project) = (hosts.names(), hosts.tested[0].project());
        let asked: Vec<_> =
            cases.iter().map(|case| [&case.file, &case.name, &case.digest]).collect();
        let trials = [
            json!(project.runtime().entry_name()),
            json!(models),
            json!(hosts.judge_names()),
            json!(self.repeat),
            json!(hosts.tested[0].place()),
            json!(asked),
        ];
        let all = [&[json!(project.definitions())][..], &trials].concat();
        let mut header = Header {
            id: new_run_id().as_str()[..12].into(),
            project: folder_of(project),
            scope: hosts.tested[0].program().and_then(|program| program.scope.clone()),
            cases: cases.iter().map(|case| case.name.clone()).collect(),
            files: cases.iter().map(|case| case.file.clone()).collect(),
            rows: cases.iter().map(|case| case.row.clone()).collect(),
            models: models.clone(),
            repeat: self.repeat,
            origin: Some(project.origin().clone()),
            source: None,
            digest: digest(json!(all).to_string().as_bytes()),
            trials_digest: Some(digest(json!(trials).to_string().as_bytes())),
        };
        let store = self.evals.as_ref().filter(|_| !self.spec.no_journal);
        let mut resumed = None;
        if let Some(store) = store.filter(|_| self.resume) {
            let (then, ledger) =
                store.resume(&header, &hosts.tested[0], self.spec.accepts_changes)?;
            (header.id, header.source) = (then.id, then.source);
            resumed = Some(ledger);
        }
        let source = self.source(&header, &hosts, &cases).await?;
        header.source = source.as_ref().map(|source| source.name.clone());
        let shared = header.share_of_cases();
        let find = |name| EvalStore::find(self.evals.as_ref(), ("--baseline", name), shared);
        let baseline = self.baseline.as_deref().map(find).transpose()?;
        let ledger = match (resumed, store) {
            (Some(ledger), _) => ledger,
            (None, Some(store)) => store.begin(&header)?,
            (None, None) => {
                Ledger::temporary().and_then(|ledger| ledger.begin(&header).map(|()| ledger))?
            }
        };

        let note = |host| costs::note(self.batches.as_deref(), host);
        let notes: Vec<_> = hosts.tested.iter().map(note).collect();
        let started = Instant::now();
        let turn_items = self.turn_items(&cases, models.len());
        let items: Vec<_> = (0..turn_items[cases.len()]).collect();
        let like = (&hosts.tested[0], &self.spec);
        // The report could not tell such replies from new evidence.
        let shared = Shared { takes_no_other_replies: true, ..self.shared.clone() };
        let runner = Runner::open(&ledger, like, &shared, &items, cancel, monitor).await?;
        let progress = self.run_trials(&runner, &hosts, &cases, source.as_ref(), monitor).await?;
        if progress.ended() < progress.total {
            let stop = runner.stop();
            if let Some(stop) = &stop {
                ledger.note_stop(stop)?;
            }
            return Ok(Finished::CutOff(stop.unwrap_or(Stop::Budget), progress.into()));
        }
        runner.finish().await?;
        let mut reports = Vec::new();
        for (pair, (case, model)) in
            cases.iter().flat_map(|case| models.iter().map(move |model| (case, model))).enumerate()
        {
            let trials = (0..self.repeat)
                .filter_map(|repeat| ledger.result(pair * self.repeat + repeat).transpose());
            reports.push(CaseReport::new(case, model, trials.collect::<Result<_, _>>()?));
        }
        let mut report = Report {
            id: header.id,
            project: header.project,
            scope: header.scope,
            duration_ms: started.elapsed().as_millis() as u64,
            judge_models: hosts.judge_names(),
            ..Report::new(&models, reports)
        };
        report.reuse = source.map(|source| ReuseReport::new(source.name.id, &report.cases));
        report.baseline = baseline.map(|baseline| Baseline::of(&baseline, &report));
        if let Some(Err(error)) = store.map(|store| store.finish(&report)) {
            monitor.on_warning(&format!("this eval cannot be a baseline: {error}"));
        }
        costs::keep(&notes, &hosts.tested, &cases, &report, monitor);
        Ok(Finished::Whole(report.into()))
    }

    /// Checks every case, and says what running them all is likely to cost.
    ///
    /// # Errors
    ///
    /// The project or a case is wrong.
    pub async fn dry_run(&self, monitor: &dyn Monitor) -> Result<DryRun, Error> {
        let (hosts, cases) = self.prepare(monitor).await?;
        Ok(costs::forecast(self.batches.as_deref(), &hosts.tested, &cases, self.repeat))
    }

    /// Where the ledger's items for the turns of each case begin, and then where they end. They follow
    /// the items of the trials.
    fn turn_items(&self, cases: &[Case], models: usize) -> Vec<usize> {
        let trials_of_case = models.saturating_mul(self.repeat);
        let mut starts = vec![cases.len().saturating_mul(trials_of_case)];
        for case in cases {
            let turns = if case.is_conversation { case.turns.len() } else { 0 };
            starts.push(
                starts[starts.len() - 1].saturating_add(turns.saturating_mul(trials_of_case)),
            );
        }
        starts
    }

    /// What the eval of `header` reuses.
    async fn source(
        &self,
        header: &Header,
        hosts: &Hosts<'_>,
        cases: &[Case],
    ) -> Result<Option<Source>, Error> {
        let seeker = Seeker {
            id: &header.id,
            project: &header.project,
            scope: header.scope.as_deref(),
            cases,
            models: &header.models,
            hosts: &hosts.tested,
            repeat: self.repeat,
            evals: self.evals.as_ref(),
            batches: self.batches.as_deref(),
        };
        match self.reuse.as_deref() {
            given if self.resume => {
                Source::find_again(header.source.as_ref(), given, &seeker).await
            }
            Some(given) => Source::find(given, &seeker).await.map(Some),
            None => Ok(None),
        }
    }

    async fn prepare(&self, monitor: &dyn Monitor) -> Result<(Hosts<'_>, Vec<Case>), Error> {
        if let Some((_, twice)) =
            self.models.iter().enumerate().find(|(at, id)| self.models[..*at].contains(id))
        {
            return Err(Error::Usage(format!(
                "`{twice}` is named twice; to try a model several times, pass --repeat"
            )));
        }
        let mut hosts = Hosts::load(&*self.builder, &*self.host, &self.models).await?;
        let (project, mut faults) = (hosts.tested[0].project(), project::Report::default());
        let files = match &self.given {
            Some(given) => vec![suite::File::given(given, project.root())],
            None => {
                let paths = suite::find_files(&self.files, project.root()).map_err(Error::Usage)?;
                paths.into_iter().map(suite::File::at).collect()
            }
        };
        let source = hosts.tested[0].attachments(&self.spec);
        let mut scope = Scope::new(&self.selection, self.options.clone());
        let mut cases =
            suite::read(&files, project.root(), Some(project), &source, &mut scope, &mut faults);
        if faults.count(Severity::Error) > 0 {
            return Err(Error::Usage(format!("the cases do not load\n\n{faults}")));
        }
        for row in &scope.skipped {
            monitor.on_warning(&format!("skipped {row}"));
        }
        scope.narrow(&mut cases, self.filter.as_deref()).map_err(Error::Usage)?;
        if self.turn_items(&cases, hosts.tested.len())[cases.len()] > MAX_TRIALS {
            return Err(Error::Usage(format!(
                "the cases, models and repeats make over {MAX_TRIALS} trials and turns"
            )));
        }
        if let Some(case) = cases.iter().find(|case| case.files.is_some())
            && hosts.tested[0].check_sees_local_files().is_err()
        {
            return Err(Error::Usage(format!(
                "the case `{}` has `files`, which cannot be sent to a worker; run it without --fleet, or leave it out with --filter",
                case.name
            )));
        }
        for named in cases.iter().flat_map(Case::all_checks).flat_map(|check| check.judges()) {
            hosts.add_judge(named, self.judge_model.as_deref()).await?;
        }
        Ok((hosts, cases))
    }

    /// Runs the trials case by case, and within a case model by model. So changes in a provider's
    /// load affect all models alike.
    async fn run_trials(
        &self,
        runner: &Runner<'_, Trial>,
        hosts: &Hosts<'_>,
        cases: &[Case],
        source: Option<&Source>,
        monitor: &dyn Monitor,
    ) -> Result<Progress, Error> {
        let (ledger, models) = (runner.ledger, hosts.names());
        let (mut progress, mut due) =
            (Progress::new(cases.len() * models.len() * self.repeat), Vec::new());
        let count = |progress: &mut Progress, trial: &Trial| {
            progress.add(
                trial.verdict(),
                crate::report::sum([trial.usage, trial.judge_usage].into_iter()),
            );
        };
        for item in 0..progress.total {
            match ledger.result(item)? {
                None => due.push((item, Aim::Finish)),
                Some(trial) => match trial.aim_on_resume(self.shared.only_collects) {
                    Some(aim) => due.push((item, aim)),
                    None => count(&mut progress, &trial),
                },
            }
        }
        ledger.set_total(progress.total)?;
        (progress.ended_before, progress.spent) = (progress.ended(), ledger.spent());
        monitor.on_progress(&progress);

        let trials = Trials {
            runner,
            hosts,
            spec: &self.spec,
            recorded: source.map(|it| reuse::assign(&it.trials, cases, &models, self.repeat)),
            repeats_effects: self.shared.may_repeat_effects,
            monitor,
            has_warned: Cell::new(false),
            breakers: models.iter().map(|_| RefCell::default()).collect(),
        };
        let failure = RefCell::new(None);
        let trials_of_case = models.len() * self.repeat;
        let turn_items = self.turn_items(cases, models.len());
        let runs = due
            .into_iter()
            .take_while(|_| failure.borrow().is_none())
            .filter(|&(item, _)| runner.may_take(item))
            .map(async |(item, aim)| {
                let (position, within) = (item / trials_of_case, item % trials_of_case);
                let (case, model) = (&cases[position], within / self.repeat);
                let turn_items = turn_items[position] + within * case.turns.len();
                let job = Job { item, turn_items, case, model, aim };
                let Some(trial) = trials.run(job).await? else { return Ok(None) };
                let name = if models.len() > 1 {
                    format!("{} [{}]", case.name, models[model])
                } else {
                    case.name.clone()
                };
                ledger.end(item, &trial).map(|()| Some((name, trial)))
            });
        let mut runs = std::pin::pin!(stream::iter(runs).buffer_unordered(self.jobs));
        while let Some(ended) = runs.next().await {
            match ended {
                Ok(Some((name, trial))) => {
                    count(&mut progress, &trial);
                    progress.spent = ledger.spent();
                    monitor.on_item(
                        &name,
                        trial.verdict(),
                        trial.run_id.as_ref(),
                        trial.first_fault().as_deref(),
                    );
                    monitor.on_progress(&progress);
                }
                Ok(None) => {}
                Err(error) => drop(failure.borrow_mut().get_or_insert(error)),
            }
        }
        failure.take().map_or(Ok(progress), Err)
    }
}
