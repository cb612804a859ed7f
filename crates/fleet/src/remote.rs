//! The fleet as a host's [`Remote`]. What a task's state is comes from the store alone, so Temporal
//! is reached only when there is something for a worker to do.

use std::path::Path;

use llm_do_host::{
    Answer, HostError, Order, Overrides, Remote, RemoteRun, RunSpec, Standing, Watcher,
    project::{
        events::{Answerer, RunId, RunSettings, StepId},
        journal::{RunInfo, is_plain},
        runtime::{AttachmentSource, InputSource, async_trait, new_run_id},
        tools::FileAttachments,
    },
};
use tokio::sync::OnceCell;

use crate::{
    Warn,
    client::Fleet,
    follow::{Follower, approvals_on_worker},
    log::ObjectLog,
    submission::{Address, Submission, Variant, cancel_key, resuming, submission_key},
    temporal::Temporal,
    watch,
};

/// Sends tasks to the workers that share a log. Give it to
/// [`Runs::with_remote`](llm_do_host::Runs::with_remote).
pub struct Sender {
    log: ObjectLog,
    warn: Warn,
    fleet: OnceCell<Fleet>,
    /// Set once the user is being told why work does not move.
    watch: OnceCell<()>,
}

impl Sender {
    /// A sender that has not connected yet. `warn` is told when a service or the workers are gone.
    pub fn new(log: ObjectLog, warn: Warn) -> Self {
        Self { log, warn, fleet: OnceCell::new(), watch: OnceCell::new() }
    }

    async fn address(&self, submission: &RunId) -> Result<Option<Address>, HostError> {
        Ok(self.log.bucket.get(&submission_key(submission)).await?)
    }

    /// Whether the submission or the job `id` has been stopped.
    async fn is_stopped(&self, id: &str) -> Result<bool, HostError> {
        Ok(self.log.bucket.get::<()>(&cancel_key(id)).await?.is_some())
    }

    /// The submission that is to resume `run`, unless Ctrl-C has stopped it.
    async fn queued_resume(&self, run: &RunId) -> Result<Option<Address>, HostError> {
        let id = resuming(run);
        let Some(address) = self.address(&id).await? else { return Ok(None) };
        Ok((!self.is_stopped(id.as_str()).await?).then_some(address))
    }

    /// Stores the submission `id`, which resumes `run`. It must not change the flags of one that
    /// another sender has just made.
    async fn store_resume(
        &self,
        run: &RunId,
        id: &RunId,
        submission: &Submission,
    ) -> Result<(), HostError> {
        let bucket = &self.log.bucket;
        let key = submission_key(id);
        if self.is_stopped(id.as_str()).await? {
            bucket.put(&key, submission).await?;
            return Ok(bucket.delete(&cancel_key(id.as_str())).await?);
        }
        if bucket.create(&key, submission).await? {
            return Ok(());
        }
        match bucket.get::<Submission>(&key).await? {
            Some(theirs) if theirs.spec.overrides == submission.spec.overrides => Ok(()),
            _ => Err(HostError::FlagsAreFixed(run.clone())),
        }
    }

    async fn fleet(&self) -> Result<&Fleet, HostError> {
        let connect = async || {
            let temporal = Temporal::connect().await?;
            Ok(Fleet { log: self.log.clone(), temporal, warn: self.warn.clone() })
        };
        self.fleet.get_or_try_init(connect).await
    }
}

/// Reads the files that the input names, since the worker does not have them.
async fn attach_files(root: &Path, spec: &mut RunSpec) -> Result<(), HostError> {
    let mut settings = RunSettings::default();
    spec.overrides.apply(&mut settings);
    let files = FileAttachments::new(root);
    let paths = spec.input["attachments"].as_array().into_iter().flatten();
    for path in paths.filter_map(|path| path.as_str()) {
        // A rerun has the file from its earlier task, if it is not here.
        if spec.attachments.iter().any(|file| file.name == path) {
            continue;
        }
        let file = files.load(path, InputSource::Caller, &settings).await;
        spec.attachments.push(file.map_err(|error| HostError::BadInput(error.to_string()))?);
    }
    Ok(())
}

#[async_trait]
impl Remote for Sender {
    async fn connect(&self) -> Result<(), HostError> {
        let fleet = self.fleet().await?;
        self.watch
            .get_or_init(|| {
                watch::start(self.log.bucket.clone(), fleet.temporal.clone(), self.warn.clone())
            })
            .await;
        Ok(())
    }

    async fn find(&self, prefix: &str) -> Result<Option<RunId>, HostError> {
        if !is_plain(prefix) {
            return Ok(None);
        }
        let names = self.log.bucket.page("tasks", prefix, None).await?.objects;
        Ok(if let [(only, _)] = &names[..] { Some(only.as_str().into()) } else { None })
    }

    async fn standing(&self, run: &RunId, info: Option<&RunInfo>) -> Result<Standing, HostError> {
        let mark = info.and_then(|info| info.header.origin.marks.fleet.as_ref());
        let own = self.address(mark.map_or(run, |mark| &mark.submission)).await?;
        let next = if info.is_some() { self.queued_resume(run).await? } else { None };
        for job in [&own, &next].into_iter().flatten().filter_map(|address| address.job.as_ref()) {
            if self.is_stopped(job).await? {
                return Ok(Standing::Cancelled);
            }
        }
        if next.is_some() {
            return Ok(Standing::Due);
        }
        if own.is_none() {
            return Ok(Standing::Idle);
        }
        let is_due = match info {
            // A run that has been removed leaves its submission for as long as a later run needs it.
            None => !self.log.is_removed(run).await?,
            Some(_) => self.log.is_answered(run).await? || self.log.state(run).await?.was_cut_off(),
        };
        Ok(if is_due { Standing::Due } else { Standing::Idle })
    }

    async fn submit(
        &self,
        order: Order,
        watcher: Watcher,
    ) -> Result<(RunId, Box<dyn RemoteRun>), HostError> {
        let fleet = self.fleet().await?;
        let Order { mut spec, origin, root, job } = order;
        attach_files(&root, &mut spec).await?;
        spec.agent = spec.agent.or(origin.agent);
        spec.approvals = approvals_on_worker(&watcher);
        let resumes = spec.follows.clone().filter(|_| spec.input.is_null());
        let id = resumes.as_ref().map_or_else(new_run_id, resuming);
        let submission = Submission {
            spec,
            variant: Variant {
                model: origin.model,
                fallback_models: origin.fallback_models,
                is_judge: origin.marks.is_judge,
            },
            files: origin.files,
            sender: (origin.folder, origin.project),
            queue: fleet.temporal.queue.clone(),
            job,
            group: origin.marks.group,
            budget: None,
        };
        match resumes {
            Some(run) => self.store_resume(&run, &id, &submission).await?,
            None => self.log.bucket.put(&submission_key(&id), &submission).await?,
        }
        let follower = Follower::new(fleet.clone(), id.clone(), Some(submission.queue), watcher);
        Ok((id, Box::new(follower)))
    }

    async fn attach(&self, run: &RunId, watcher: Watcher) -> Result<Box<dyn RemoteRun>, HostError> {
        let run =
            if self.queued_resume(run).await?.is_some() { resuming(run) } else { run.clone() };
        Ok(Box::new(Follower::new(self.fleet().await?.clone(), run, None, watcher)))
    }

    async fn answer(
        &self,
        run: &RunInfo,
        answers: Vec<(StepId, Answer)>,
        answerer: Answerer,
        flags: Overrides,
    ) -> Result<(), HostError> {
        self.fleet().await?.answer(run, answers, answerer, flags).await
    }

    async fn stop(&self, run: &RunId) -> Result<bool, HostError> {
        if self.queued_resume(run).await?.is_some() {
            self.fleet().await?.stop(&resuming(run)).await?;
        }
        self.fleet().await?.stop(run).await
    }

    async fn cancel_job(&self, job: &str) -> Result<(), HostError> {
        Ok(self.log.bucket.put(&cancel_key(job), &()).await?)
    }
}
