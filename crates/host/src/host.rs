use std::{path::Path, sync::Arc, time::Duration};

use futures_util::future::Either;
use llm_do_project::{
    Checkpoint, EventCallback, Outcome, Project, RunRequest, RuntimeEvent,
    events::{RunId, RunSettings},
    journal::{RunInfo, Status},
    runtime::{Decision, Session, ToolOutput, new_run_id},
    tools::FileAttachments,
};
use llm_do_worktree::{Baseline, Recorder};
use serde_json::{Map, Value, json};

use crate::{
    changes::{ChangeRecording, RecordKeeper},
    checkpoints::Checkpoints,
    error::HostError,
    events::Events,
    handle::{HostApprover, RunHandle},
    live::LiveRuns,
    log::{LogClaim, RunLog},
    overrides,
    recording::{Recording, Unstored},
    remote::{Remote, follow_remote},
    run_changes,
    runs::Runs,
    spec::{Answer, RunSpec},
};

/// Starts the runs of a project. It is cheap to clone, and clones share their live runs.
#[derive(Clone)]
#[must_use]
pub struct Host {
    project: Arc<Project>,
    runs: Option<Runs>,
    extra: Arc<Map<String, Value>>,
    log_hint: Arc<str>,
    live: Arc<LiveRuns>,
    checkpoints: Arc<Checkpoints>,
    baseline: Arc<Baseline>,
    remote: Option<Arc<dyn Remote>>,
    /// The working folder and the project that its runs are listed under, if they differ from its
    /// own.
    sender: Option<Arc<(String, String)>>,
}

/// What a conversation carries in memory from one run to the next.
pub(crate) struct Carried {
    pub(crate) checkpoint: Checkpoint,
    pub(crate) session: Session,
}

impl Host {
    /// A host that stores no runs.
    pub fn new(project: Project) -> Self {
        Self {
            project: Arc::new(project),
            runs: None,
            extra: Arc::default(),
            log_hint: Arc::default(),
            live: Arc::default(),
            checkpoints: Arc::default(),
            baseline: Arc::default(),
            remote: None,
            sender: None,
        }
    }

    /// Stores its runs in `log`, so that they can be resumed, and watched and answered from elsewhere.
    pub fn with_log(self, log: impl RunLog) -> Self {
        self.with_runs(Runs::new(log))
    }

    /// [`with_log`](Self::with_log), for a log that is in use already.
    pub fn with_runs(self, runs: Runs) -> Self {
        Self { runs: Some(runs), live: Arc::default(), checkpoints: Arc::default(), ..self }
    }

    /// Keeps `value` in the first record of each run, under [`Origin::extra`](llm_do_project::journal::Origin::extra).
    pub fn with_extra(mut self, name: impl Into<String>, value: Value) -> Self {
        Arc::make_mut(&mut self.extra).insert(name.into(), value);
        self
    }

    /// Adds `hint`, which says what the user can do, to the error of a run that cannot be stored.
    pub fn with_log_hint(self, hint: &str) -> Self {
        Self { log_hint: format!("; {hint}").into(), ..self }
    }

    /// Has `remote` execute its runs. Their handles can cancel them, but not answer or steer them.
    #[doc(hidden)]
    pub fn with_remote(self, remote: Arc<dyn Remote>) -> Self {
        Self { remote: Some(remote), ..self }
    }

    /// What executes its runs, if this process does not.
    #[doc(hidden)]
    pub fn remote(&self) -> Option<&dyn Remote> {
        self.remote.as_deref()
    }

    /// Lists its runs under the working folder and the project of whoever has sent them.
    #[doc(hidden)]
    pub fn on_behalf_of(self, sender: (String, String)) -> Self {
        Self { sender: Some(sender.into()), ..self }
    }

    /// The project.
    pub fn project(&self) -> &Project {
        &self.project
    }

    /// The stored runs, if it has a log.
    pub fn runs(&self) -> Option<&Runs> {
        self.runs.as_ref()
    }

    /// The approval mode, the rules and the limits of a new run of `spec`.
    #[doc(hidden)]
    pub fn settings_for(&self, spec: &RunSpec) -> RunSettings {
        let mut settings = self.project.runtime().settings().clone();
        spec.overrides.apply(&mut settings);
        settings
    }

    /// Reads files for a model, as a run of `spec` would.
    #[doc(hidden)]
    pub fn attachments(&self, spec: &RunSpec) -> FileAttachments {
        self.project.attachments().under(self.settings_for(spec))
    }

    /// Keeps the output file at this real path out of the record of what its runs change.
    #[doc(hidden)]
    pub fn keep_out_of_records(&self, file: &Path) {
        self.baseline.leave_out(file.to_owned());
    }

    pub(crate) fn runs_with(&self, run: &RunId) -> Result<&Runs, HostError> {
        self.runs().ok_or_else(|| HostError::NoLog(run.clone()))
    }

    pub(crate) async fn checkpoint(&self, run: &RunId) -> Result<Checkpoint, HostError> {
        self.checkpoints.of(self.runs_with(run)?, run).await
    }

    /// Prepares a run, and returns its handle and its future. `reader` gets every event.
    ///
    /// The run begins when the future is polled, on whichever thread does that. Dropping the future
    /// stops the run as a crash would; [`RunHandle::cancel`] stops it with every step closed.
    ///
    /// # Errors
    ///
    /// There is no such agent, the run to follow cannot be followed or does not wait for these
    /// answers, or the host is shutting down.
    pub async fn start<R: EventCallback>(
        &self,
        spec: RunSpec,
        reader: R,
    ) -> Result<(RunHandle, impl Future<Output = Outcome> + Send + use<R>), HostError> {
        self.start_with(spec, None, reader).await
    }

    pub(crate) async fn start_with<R: EventCallback>(
        &self,
        mut spec: RunSpec,
        carried: Option<Carried>,
        reader: R,
    ) -> Result<(RunHandle, impl Future<Output = Outcome> + Send + use<R>), HostError> {
        let cancel = spec.cancel.get_or_insert_default().clone();
        let steering = spec.steering.get_or_insert_default().clone();
        if let Some(remote) = &self.remote {
            let (project, mut origin) = (&self.project, self.project.origin().clone());
            origin.extra.extend(Map::clone(&self.extra));
            let (id, run) = remote
                .start(origin, project.root(), project.runtime().approver().cloned(), spec)
                .await?;
            // Box this future, so that local runs do not hold its memory.
            let run = Box::pin(follow_remote(run, cancel.clone(), reader));
            return Ok((RunHandle::new(id, cancel, steering), Either::Right(run)));
        }
        let handle =
            RunHandle::new(spec.id.take().unwrap_or_else(new_run_id), cancel.clone(), steering);
        let registration = self.live.register(&handle)?;
        let (project, mut request, run) = self.prepare(spec, carried, &handle).await?;
        if let Some(log) = &run.log {
            self.live.listen(log);
        }
        let place = run.log.as_ref().and_then(|log| log.changes_place(handle.id()));
        let keeper = place.map(|place| {
            let folder = run.origin.folder.as_ref();
            RecordKeeper::new(Recorder::new(
                folder,
                place.record,
                place.state,
                self.baseline.clone(),
            ))
        });
        if let Some(keeper) = &keeper {
            request = request.with_service(keeper.recorder.clone());
        }
        let changes = keeper.clone().map(|keeper| ChangeRecording::new(keeper, cancel));
        let observers = project.observers();
        let observe =
            move |event: &RuntimeEvent| observers.iter().for_each(|observer| observer(event));
        let recording =
            Recording::new(handle.clone(), run, self.log_hint.clone(), changes, (observe, reader));
        let request = Box::new(request);
        let run = async move {
            // The braces free the box now. Without a box, this future would hold the request's
            // memory for the whole run.
            let running = project.runtime().run(*{ request }, recording);
            let outcome = running.await;
            if let Some(keeper) = keeper {
                keeper.finish().await;
            }
            registration.end().await;
            outcome
        };
        Ok((handle, Either::Left(run)))
    }

    async fn prepare(
        &self,
        mut spec: RunSpec,
        carried: Option<Carried>,
        handle: &RunHandle,
    ) -> Result<(Arc<Project>, RunRequest, Unstored), HostError> {
        let (checkpoint, session) =
            carried.map(|Carried { checkpoint, session }| (checkpoint, session)).unzip();
        let (claim, checkpoint) = match spec.follows.clone() {
            Some(run) if spec.is_aside => (None, self.checkpoint(&run).await?),
            Some(run) => {
                let (claim, checkpoint) = self.follow(&run, &mut spec, checkpoint).await?;
                (Some(claim), checkpoint)
            }
            None => (None, checkpoint.unwrap_or_default()),
        };
        let project = match spec
            .agent
            .as_deref()
            .filter(|&name| name != self.project.runtime().entry_name())
        {
            Some(name) => Arc::new(
                self.project.with_entry(name).ok_or_else(|| HostError::NoSuchAgent(name.into()))?,
            ),
            None => self.project.clone(),
        };

        let mut origin = project.origin().clone();
        origin.extra.insert(overrides::KEY.into(), json!(spec.overrides));
        origin.extra.extend(Map::clone(&self.extra));
        if let Some(sender) = &self.sender {
            (origin.folder, origin.project) = (**sender).clone();
        }
        let log = self
            .runs
            .as_ref()
            .filter(|_| !spec.no_journal && !spec.is_aside)
            .map(|runs| runs.log.clone());
        let run = Unstored {
            waits_for_agent: spec.forget_if_refused || log.is_none(),
            log,
            origin,
            claim,
        };

        let settings = self.settings_for(&spec);
        let mut request = to_request(spec, checkpoint, &project, handle).with_settings(settings);
        if let Some(session) = &session {
            request = request.with_session(session);
        }
        Ok((project, request, run))
    }

    /// Claims the run that `spec` follows, builds its checkpoint unless that is `known`, and lets
    /// `spec` inherit its settings.
    async fn follow(
        &self,
        run: &RunId,
        spec: &mut RunSpec,
        known: Option<Checkpoint>,
    ) -> Result<(Box<dyn LogClaim>, Checkpoint), HostError> {
        let log = self.runs_with(run)?.log();
        let earlier = log.info(run).await?;
        let claim = log.claim(run).await?;
        // The run may have ended between reading its status and claiming it.
        let earlier =
            if earlier.status == Status::Running { log.info(run).await? } else { earlier };
        if earlier.status == Status::Interrupted
            && let Err(error) = run_changes::recover(log, &earlier).await
        {
            tracing::warn!(%error, "cannot finish the record of what the earlier run changed");
        }
        let mut checkpoint = match known {
            Some(checkpoint) => checkpoint,
            None => self.checkpoint(run).await?,
        };
        give_answers(spec, &earlier, &mut checkpoint)?;

        if !spec.reset_overrides {
            let is_same_task = spec.resumes();
            spec.overrides.inherit(&earlier.header, is_same_task)?;
        }
        spec.agent = spec.agent.take().or(earlier.header.origin.agent.clone());
        if spec.resumes() && earlier.status == Status::Completed {
            spec.warnings.push(
                "this run has completed, and this is its answer; add a prompt to go on".into(),
            );
        }
        let changed = self.project.changes_since(&earlier.header.origin);
        if !changed.is_empty() {
            spec.warnings.push(format!(
                "the project's files have changed since that run: {}",
                changed.join(", ")
            ));
        }
        Ok((claim, checkpoint))
    }

    /// The handle of `run`, if it is live on this host.
    pub fn live(&self, run: &RunId) -> Option<RunHandle> {
        self.live.get(run)
    }

    /// [`Runs::watch`], for a run in this host's log. It waits for one that has been started here and
    /// is not in the log yet.
    ///
    /// # Errors
    ///
    /// There is no such run, or it cannot be read.
    pub async fn watch(&self, run: &RunId, after: usize) -> Result<Events, HostError> {
        let runs = self.runs_with(run)?;
        if let Some(handle) = self.live(run) {
            handle.stored.cancelled().await;
        }
        runs.watch(run, after).await
    }

    /// Cancels a stored run, whether it is live on this host or on another, and waits for it to end.
    ///
    /// # Errors
    ///
    /// The errors of [`Runs::cancel`].
    pub async fn cancel(&self, run: &RunId) -> Result<(), HostError> {
        let runs = self.runs_with(run)?;
        let Some(handle) = self.live(run) else { return runs.cancel(run).await };
        handle.cancel();
        handle.stored.cancelled().await;
        runs.ended(run).await
    }

    /// Starts no more runs, gives the live ones `drain` to finish, cancels the rest, and waits for them to end.
    pub async fn shutdown(&self, drain: Duration) {
        self.live.shutdown(drain).await;
        self.project().close().await;
    }
}

fn give_answers(
    spec: &mut RunSpec,
    earlier: &RunInfo,
    checkpoint: &mut Checkpoint,
) -> Result<(), HostError> {
    let mut waiting: Vec<_> = earlier.waiting.iter().collect();
    for (step, answer) in std::mem::take(&mut spec.answers) {
        let is_decision = !matches!(answer, Answer::Result(..));
        let position = waiting
            .iter()
            .position(|call| call.step_id == step && call.needs_approval == is_decision);
        waiting.swap_remove(
            position.ok_or_else(|| HostError::NotWaiting {
                run: earlier.header.run_id.clone(),
                step,
            })?,
        );
        let answerer = spec.answered_by.clone();
        match answer {
            Answer::Approve => checkpoint.give_decision_as(step, Decision::Approve, answerer),
            Answer::Deny(reason) => {
                checkpoint.give_decision_as(step, Decision::Deny(reason), answerer);
            }
            Answer::Result(content, files) => {
                checkpoint.give_result(
                    step,
                    files.into_iter().fold(ToolOutput::new(content), ToolOutput::with_attachment),
                );
            }
        }
    }
    if spec.resumes() && waiting.iter().any(|call| !call.needs_approval) {
        return Err(HostError::NeedsResult);
    }
    Ok(())
}

fn to_request(
    spec: RunSpec,
    checkpoint: Checkpoint,
    project: &Project,
    handle: &RunHandle,
) -> RunRequest {
    let approver = HostApprover {
        handle: handle.clone(),
        approvals: spec.approvals,
        of_project: project.runtime().approver().cloned(),
    };
    let mut request = if spec.compact {
        RunRequest::compacting(checkpoint)
    } else {
        RunRequest::new(spec.input).after(checkpoint)
    };
    request = spec.attachments.into_iter().fold(request, RunRequest::with_attachment);
    request = spec.warnings.into_iter().fold(request, RunRequest::with_warning);
    if let Some(options) = spec.options {
        request = request.with_options(options);
    }
    request
        .with_id(handle.id().clone())
        .with_shared_budget(spec.budget)
        .with_approver(Arc::new(approver))
        .with_cancel(spec.cancel.unwrap_or_default())
        .with_steering(spec.steering.unwrap_or_default())
}
