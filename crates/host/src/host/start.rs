//! Starts one run, here or on the fleet.

use std::sync::Arc;

use futures_util::future::Either;
use llm_do_project::{
    CancelHandle, Checkpoint, EventCallback, Outcome, Project, RunRequest, RuntimeEvent,
    events::RunId,
    journal::{Origin, RunInfo, Status},
    runtime::{Session, SteerHandle, new_run_id},
};
use llm_do_worktree::Recorder;
use serde_json::json;

use super::{
    follow::{Followed, SecondLook},
    setup::Host,
};
use crate::{
    changes::{ChangeRecording, RecordKeeper},
    error::HostError,
    group::Group,
    handle::{HostApprover, RunHandle},
    log::LogClaim,
    notifier::Notifier,
    recording::{Recording, Unstored},
    remote::{Following, Order, Remote, RemoteRun, Watcher, follow_remote},
    rerun::{Rerun, RerunOf},
    spec::RunSpec,
};

const BUDGET_OF_GROUP: &str = "the budget of the batch or eval that this run belongs to is used up, and no flag here can raise it; run that command again with a higher --max-tokens or --max-cost";

/// What a conversation carries in memory from one run to the next.
pub(crate) struct Carried {
    pub(crate) checkpoint: Checkpoint,
    pub(crate) session: Session,
}

/// How a run begins, apart from its spec.
#[derive(Default)]
pub(crate) struct Beginning {
    /// Its id, if that has been given out already.
    pub(crate) id: Option<RunId>,
    pub(crate) carried: Option<Carried>,
    /// It reads the conversation that it follows without claiming it, and is not stored.
    pub(crate) is_aside: bool,
    /// It is a dry run of a rerun.
    pub(crate) is_dry: bool,
    /// It follows an unfinished run that another input has claimed. It resumes none of that run's
    /// calls, so it needs no claim.
    pub(crate) is_fork: bool,
    /// It starts nothing, and follows what the fleet does with the task of this run.
    pub(crate) attaches_to: Option<RunId>,
}

/// A run that is ready to begin here.
struct Prepared {
    project: Arc<Project>,
    request: RunRequest,
    unstored: Unstored,
    group: Option<Group>,
    second_look: Option<SecondLook>,
    notifier: Option<Notifier>,
}

impl Host {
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
        self.begin(spec, Beginning::default(), reader).await
    }

    /// [`start`](Self::start), for a run whose id has been given out already.
    ///
    /// # Errors
    ///
    /// The errors of `start`.
    #[doc(hidden)]
    pub async fn start_as<R: EventCallback>(
        &self,
        id: RunId,
        spec: RunSpec,
        reader: R,
    ) -> Result<(RunHandle, impl Future<Output = Outcome> + Send + use<R>), HostError> {
        self.begin(spec, Beginning { id: Some(id), ..Beginning::default() }, reader).await
    }

    /// [`start`](Self::start), for a run that only reads the conversation that it follows. It is not
    /// stored, and that conversation can still be continued.
    ///
    /// # Errors
    ///
    /// The errors of `start`.
    #[doc(hidden)]
    pub async fn start_aside<R: EventCallback>(
        &self,
        spec: RunSpec,
        reader: R,
    ) -> Result<(RunHandle, impl Future<Output = Outcome> + Send + use<R>), HostError> {
        self.begin(spec, Beginning { is_aside: true, ..Beginning::default() }, reader).await
    }

    pub(crate) async fn begin<R: EventCallback>(
        &self,
        mut spec: RunSpec,
        beginning: Beginning,
        reader: R,
    ) -> Result<(RunHandle, impl Future<Output = Outcome> + Send + use<R>), HostError> {
        let cancel = spec.cancel.get_or_insert_default().clone();
        let steering = spec.steering.get_or_insert_default().clone();
        // A turn of an eval's conversation has an input and a past of its own, and only takes replies
        // from the earlier task.
        let is_next_turn = |rerun: &Rerun| rerun.kind != RerunOf::Named && !spec.resumes();
        if let Some(rerun) = &spec.rerun
            && (beginning.carried.is_some() || (spec.follows.is_some() && !is_next_turn(rerun)))
        {
            return Err(HostError::RerunFollows);
        }
        if beginning.is_dry || (self.following.is_none() && beginning.attaches_to.is_none()) {
            let (handle, run) = self.begin_here(spec, beginning, cancel, steering, reader).await?;
            return Ok((handle, Either::Left(run)));
        }
        // Box these futures, so that local runs do not hold their memory.
        let (id, run) = Box::pin(self.send(spec, beginning.attaches_to, &cancel)).await?;
        let handle = RunHandle::new(id, cancel.clone(), steering);
        handle.settle(true);
        Ok((handle, Either::Right(Box::pin(follow_remote(run, cancel, reader)))))
    }

    fn remote(&self) -> Result<&dyn Remote, HostError> {
        self.runs().and_then(|runs| runs.remote.as_deref()).ok_or(HostError::NoFleet)
    }

    async fn send(
        &self,
        mut spec: RunSpec,
        attaches_to: Option<RunId>,
        cancel: &CancelHandle,
    ) -> Result<(RunId, Box<dyn RemoteRun>), HostError> {
        let watcher = Watcher {
            following: self.following.unwrap_or(Following::Collect),
            approver: self.approver.clone(),
            approvals: spec.approvals,
            cancel: cancel.clone(),
        };
        if let Some(run) = attaches_to {
            let followed = self.remote()?.attach(&run, watcher).await?;
            return Ok((run, followed));
        }
        let mut earlier = None;
        if let Some(run) = spec.follows.clone() {
            let info = self.runs_with(&run)?.log().info(&run).await?;
            self.inherit(&mut spec, &info).await?;
            earlier = Some(info).filter(|_| spec.resumes());
        }
        self.settle_rerun(&mut spec).await?;
        self.add_kept_rules(&mut spec);
        // The flags are settled, so the worker is to add none.
        spec.reset_overrides = true;
        let origin = self.origin_for(&self.project, &spec, earlier.as_ref());
        let job =
            self.group_for(&origin).await?.map(|group| group.job()).filter(|job| !job.is_empty());
        let order = Order { origin, root: self.project.root().into(), job, spec };
        self.remote()?.submit(order, watcher).await
    }

    /// The group whose budget the run of `origin` draws on.
    async fn group_for(&self, origin: &Origin) -> Result<Option<Group>, HostError> {
        Ok(match (&self.group, origin.marks.group.as_deref(), self.runs()) {
            (Some(own), ..) => Some(own.clone()),
            (None, Some(id), Some(runs)) => Some(runs.join_group(id).await?),
            (None, ..) => None,
        })
    }

    /// `resumed` is the run before it in the same task.
    fn origin_for(&self, project: &Project, spec: &RunSpec, resumed: Option<&RunInfo>) -> Origin {
        let mut origin = project.origin().clone();
        origin.marks = (*self.marks).clone();
        origin.marks.flags = Some(json!(spec.overrides));
        if let Some(earlier) = resumed.map(|run| &run.header.origin.marks) {
            origin.marks.group.clone_from(&earlier.group);
            origin.marks.rerun_of.clone_from(&earlier.rerun_of);
            origin.marks.is_judge |= earlier.is_judge;
            origin.marks.is_web_chat |= earlier.is_web_chat;
        }
        if let Some(group) = &self.group {
            origin.marks.group = Some(group.id().into());
        }
        if let Some((folder, project)) = self.sender.as_deref() {
            origin.folder.clone_from(folder);
            origin.project.clone_from(project);
        }
        origin
    }

    async fn begin_here<R: EventCallback>(
        &self,
        spec: RunSpec,
        mut beginning: Beginning,
        cancel: CancelHandle,
        steering: SteerHandle,
        reader: R,
    ) -> Result<(RunHandle, impl Future<Output = Outcome> + Send + use<R>), HostError> {
        let id = beginning.id.take().unwrap_or_else(new_run_id);
        let handle = RunHandle::new(id.clone(), cancel.clone(), steering);
        let registration = self.live.register(&handle)?;
        let is_dry = beginning.is_dry;
        let Prepared { project, mut request, unstored, group, second_look, notifier } =
            self.prepare(spec, beginning, &handle).await?;
        if let Some(log) = &unstored.log {
            self.live.listen(log);
        }
        let keeper = self.record_keeper(&unstored, &id);
        if let Some(keeper) = &keeper {
            request = request.with_service(keeper.recorder.clone());
        }
        let changes = keeper.clone().map(|keeper| ChangeRecording::new(keeper, cancel));
        let observers = if is_dry { Arc::default() } else { project.observers() };
        let observe = move |event: &RuntimeEvent| {
            for observer in observers.iter() {
                observer(event);
            }
        };
        let readers = ((second_look, group), (observe, reader));
        let recording =
            Recording::new(handle.clone(), unstored, self.log_hint.clone(), changes, readers);
        let request = Box::new(request);
        let run = async move {
            // The braces free the box now. Without a box, this future would hold the request's
            // memory for the whole run.
            let running = project.runtime().run(*{ request }, recording);
            let outcome = running.await;
            if let Some(keeper) = keeper {
                keeper.finish().await;
            }
            if let Some(notifier) = notifier {
                Box::pin(notifier.finish(&id, &outcome)).await;
            }
            registration.end().await;
            outcome
        };
        Ok((handle, run))
    }

    fn record_keeper(&self, run: &Unstored, id: &RunId) -> Option<RecordKeeper> {
        let place = run.log.as_ref()?.changes_place(id)?;
        let folder = run.origin.folder.as_ref();
        let recorder = Recorder::new(folder, place.record, place.state, self.baseline.clone());
        Some(RecordKeeper::new(recorder))
    }

    async fn prepare(
        &self,
        mut spec: RunSpec,
        beginning: Beginning,
        handle: &RunHandle,
    ) -> Result<Prepared, HostError> {
        let (known, session) =
            beginning.carried.map(|carried| (carried.checkpoint, carried.session)).unzip();
        let mut claim: Option<Box<dyn LogClaim>> = None;
        let mut resumed = None;
        let mut checkpoint = match spec.follows.clone() {
            Some(run) if beginning.is_aside => self.checkpoint(&run).await?,
            Some(run) => {
                let Followed { claim: taken, checkpoint, earlier } =
                    Box::pin(self.follow(&run, &mut spec, known, beginning.is_fork)).await?;
                claim = taken;
                // A prompt that is refused must leave an unfinished task as it was. But a
                // conversation has every turn in memory, and a worker's sender waits for a run.
                spec.forget_if_refused |= earlier.status != Status::Completed
                    && !spec.input.is_null()
                    && session.is_none()
                    && self.marks.fleet.is_none();
                resumed = Some(earlier).filter(|_| spec.resumes());
                checkpoint
            }
            None => known.unwrap_or_default(),
        };
        let mut reuse = None;
        let mut rerun_of = None;
        if spec.rerun.is_some() {
            let begun =
                Box::pin(self.begin_rerun(&mut spec, handle.id(), beginning.is_dry)).await?;
            if let Some(begun) = begun {
                if spec.follows.is_none() {
                    checkpoint = begun.checkpoint;
                }
                reuse = Some(begun.reuse);
                rerun_of = Some(begun.of);
            }
        } else if let Some(run) = resumed.as_ref().map(|run| &run.header)
            && run.origin.marks.rerun_of.is_some()
        {
            reuse = Box::pin(self.resume_rerun(&run.run_id)).await?;
        }
        self.add_kept_rules(&mut spec);
        let project = self.project_for(&spec)?;
        let mut origin = self.origin_for(&project, &spec, resumed.as_ref());
        origin.marks.rerun_of = rerun_of.or(origin.marks.rerun_of);
        let group = self.group_for(&origin).await?;
        if resumed.is_some()
            && group.as_ref().is_some_and(|group| group.budget().refusal().is_some())
        {
            spec.warnings.push(BUDGET_OF_GROUP.into());
        }
        let second_look = resumed.filter(|run| run.status != Status::Completed).zip(self.runs());
        let second_look = second_look.map(|(earlier, runs)| {
            SecondLook::new(runs, earlier, spec.cancel.clone().unwrap_or_default())
        });
        let is_stored = !spec.no_journal && !beginning.is_aside;
        let log = self.runs().filter(|_| is_stored).map(|runs| runs.log.clone());
        let waits_for_agent = spec.forget_if_refused || log.is_none();
        let notifier = Notifier::new(&project, log.clone(), group.clone(), &self.warn);
        let notifier = notifier.filter(|_| !beginning.is_dry);
        let own_approver = self.approver_for.as_ref().map(|make| make(handle.id()));
        let approver = HostApprover {
            handle: handle.clone(),
            approvals: spec.approvals,
            of_project: own_approver.or_else(|| self.approver.clone()),
            notifier: notifier.clone(),
        };
        let unstored = Unstored { log, origin, claim, waits_for_agent };

        let settings = self.settings_for(&spec);
        let mut request = to_request(spec, checkpoint, approver)
            .with_settings(settings)
            .with_reuse(reuse)
            .with_shared_budget(group.as_ref().map(|group| group.budget().clone()));
        if let Some(session) = &session {
            request = request.with_session(session);
        }
        Ok(Prepared { project, request, unstored, group, second_look, notifier })
    }

    /// The project, with the entry agent that `spec` names.
    pub(crate) fn project_for(&self, spec: &RunSpec) -> Result<Arc<Project>, HostError> {
        match spec.agent.as_deref() {
            Some(name) if name != self.project.runtime().entry_name() => {
                let project = self.project.with_entry(name);
                Ok(Arc::new(project.ok_or_else(|| HostError::NoSuchAgent(name.into()))?))
            }
            _ => Ok(self.project.clone()),
        }
    }
}

fn to_request(spec: RunSpec, checkpoint: Checkpoint, approver: HostApprover) -> RunRequest {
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
        .repeating_effects(spec.overrides.repeat_effects)
        .with_id(approver.handle.id().clone())
        .with_approver(Arc::new(approver))
        .with_cancel(spec.cancel.unwrap_or_default())
        .with_steering(spec.steering.unwrap_or_default())
}
