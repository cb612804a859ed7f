//! Sends tasks to the fleet.

use std::{
    path::Path,
    sync::{Arc, OnceLock},
};

use llm_do_host::{
    Answer, HostError, JUDGE_MARK, Remote, RemoteRun, RunLog, RunSpec, Runs,
    project::{
        events::{Answerer, Rule, RunId, RunSettings, StepId},
        journal::{JournalError, Origin, RunInfo, Status, Successor, digest},
        runtime::{Approver, AttachmentSource, InputSource, async_trait, new_run_id},
        tools::FileAttachments,
    },
};
use serde::de::IgnoredAny;
use tokio::time::timeout;

use crate::{
    ObjectLog, Warn,
    bucket::PROBE_TIMEOUT,
    follow::Follower,
    log::records::{is_plain, key},
    task::{Answers, Mark, SharedBudget, Task, Variant, cancel_key, task_key},
    temporal::{Temporal, TemporalError},
    watch,
};

/// How a client follows the tasks that it sends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// Read the tasks' events as they come.
    Live,
    /// Read a run's events once it has stopped, which takes far fewer requests.
    Collect,
    /// Do not wait for the tasks.
    Detach,
}

/// A connection to a fleet. Give it to [`Host::with_remote`](llm_do_host::Host::with_remote).
#[derive(Clone)]
pub struct Fleet {
    pub(crate) log: ObjectLog,
    pub(crate) temporal: Temporal,
    pub(crate) mode: Mode,
    pub(crate) warn: Warn,
    /// The job id on every task that is sent, so that [`cancel_job`](Self::cancel_job) can stop
    /// them all.
    pub job: Option<String>,
    /// Set by the first task, since the workers count all that is spent from then on.
    budget: Arc<OnceLock<SharedBudget>>,
}

impl Fleet {
    /// Connects to Temporal.
    ///
    /// # Errors
    ///
    /// It cannot be reached.
    pub async fn connect(log: ObjectLog, mode: Mode, warn: Warn) -> Result<Self, TemporalError> {
        Ok(Self {
            log,
            temporal: Temporal::connect().await?,
            mode,
            warn,
            job: None,
            budget: Arc::default(),
        })
    }

    /// Warns of whatever holds the work up, now and whenever that changes. While the store has been
    /// down for over two minutes, all that needs it fails.
    pub async fn keep_watch(&self) {
        watch::start(self.log.bucket.clone(), self.temporal.clone(), self.warn.clone()).await;
    }

    /// The task that `name` stands for, if it has been sent and no worker has begun it.
    ///
    /// # Errors
    ///
    /// The store cannot be read.
    pub async fn find_unbegun(log: &ObjectLog, name: &str) -> Result<Option<RunId>, HostError> {
        let names = if is_plain(name) {
            log.bucket.page("tasks", name, None).await?.objects
        } else {
            Vec::new()
        };
        Ok(if let [(only, _)] = &names[..] { Some(only.as_str().into()) } else { None })
    }

    /// The task that `run` belongs to. A run that has not begun is the first of its task.
    pub(crate) async fn task_of(&self, run: &RunId) -> Result<RunId, HostError> {
        match self.log.read(run, llm_do_host::Detail::Replay).await {
            Err(JournalError::NotFound(_)) => Ok(run.clone()),
            reader => Ok(Mark::of(reader?.header())
                .ok_or_else(|| {
                    HostError::Remote(format!("the run {run} does not belong to a fleet"))
                })?
                .task),
        }
    }

    pub(crate) async fn queue_of(&self, task: &RunId) -> Result<String, HostError> {
        #[derive(serde::Deserialize)]
        struct Queued {
            queue: String,
        }
        let found: Option<Queued> = self.log.bucket.get(&task_key(task)).await?;
        Ok(found.ok_or_else(|| JournalError::NotFound(task.to_string()))?.queue)
    }

    /// Answers calls of a fleet's run that has stopped, and asks a worker to resume it. The rules
    /// in `allow` apply for the rest of its task.
    ///
    /// # Errors
    ///
    /// Another answer has come first, or a service cannot be reached.
    pub async fn answer(
        &self,
        run: &RunInfo,
        answers: Vec<(StepId, Answer)>,
        answerer: Answerer,
        allow: Vec<Rule>,
    ) -> Result<(), HostError> {
        let (id, step) =
            (&run.header.run_id, answers.first().map_or(StepId::new(0), |(step, _)| *step));
        let too_late = || HostError::NotWaiting { run: id.clone(), step };
        let task = Mark::of(&run.header).ok_or_else(too_late)?.task;
        let queue = self.queue_of(&task).await?;
        let given = Answers { sender: new_run_id(), answers, answered_by: Some(answerer), allow };
        if !self.log.bucket.create(&key(id, "answers"), &given).await? {
            return Err(too_late());
        }
        let woken = self.temporal.wake(&task, &queue).await;
        woken.map_err(|error| {
            HostError::Remote(format!(
                "{error}; the answer is stored, and `llm-do resume {id}` has a worker take it"
            ))
        })
    }

    /// Cancels the task that `run` belongs to, in any state. Returns false if no worker has stopped
    /// it yet, in which case the next worker to take it does.
    ///
    /// # Errors
    ///
    /// A service cannot be reached.
    pub async fn cancel(&self, run: &RunId) -> Result<bool, HostError> {
        let (task, runs) = (self.task_of(run).await?, Runs::new(self.log.clone()));
        // A worker stores its run and then looks for this marker. So either it sees the marker, or
        // its run is found below.
        self.log.bucket.put(&cancel_key(task.as_str()), &()).await?;
        let newest = match runs.latest(run, |_| true).await {
            Err(HostError::Log(JournalError::NotFound(_))) => return Ok(false),
            newest => newest?,
        };
        if newest.status == Status::Running {
            return Ok(timeout(PROBE_TIMEOUT, runs.cancel(&newest.header.run_id))
                .await
                .is_ok_and(|cancelled| cancelled.is_ok()));
        }
        self.temporal
            .wake(&task, &self.queue_of(&task).await?)
            .await
            .map(|()| false)
            .map_err(HostError::from)
    }

    /// Has the workers cancel each of a job's tasks as they come to it.
    ///
    /// # Errors
    ///
    /// The store cannot be written.
    pub async fn cancel_job(log: &ObjectLog, job: &str) -> Result<(), HostError> {
        Ok(log.bucket.put(&cancel_key(job), &()).await?)
    }

    /// Reads the files that the input names, since the worker does not have them.
    async fn attach_files(root: &Path, spec: &mut RunSpec) -> Result<(), HostError> {
        let mut settings = RunSettings::default();
        spec.overrides.apply(&mut settings);
        let (files, paths) = (
            FileAttachments::new(root).under(settings),
            spec.input["attachments"].as_array().into_iter().flatten(),
        );
        for path in paths.filter_map(|path| path.as_str()) {
            spec.attachments.push(
                files
                    .load(path, InputSource::Caller)
                    .await
                    .map_err(|error| HostError::BadInput(error.to_string()))?,
            );
        }
        Ok(())
    }
}

#[async_trait]
impl Remote for Fleet {
    async fn start(
        &self,
        origin: Origin,
        root: &Path,
        approver: Option<Arc<dyn Approver>>,
        mut spec: RunSpec,
    ) -> Result<(RunId, Box<dyn RemoteRun>), HostError> {
        let follower = |id: &RunId, task, spec: &RunSpec| {
            Box::new(Follower::new(self.clone(), id.clone(), task, approver, spec))
        };
        if let Some(run) = &spec.attaches_to {
            return Ok((run.clone(), follower(run, None, &spec)));
        }
        Self::attach_files(root, &mut spec).await?;
        spec.agent = spec.agent.or(origin.agent);
        // Two clients that resume the same run send the same task.
        let id = match &spec.follows {
            Some(run) if spec.input.is_null() => {
                digest(format!("resume {run}").as_bytes())[..32].into()
            }
            _ => new_run_id(),
        };
        let budget =
            spec.budget.as_ref().filter(|budget| !budget.limits().is_unlimited()).map(|budget| {
                let limits = budget.limits();
                self.budget
                    .get_or_init(|| SharedBudget {
                        id: new_run_id(),
                        max_tokens: limits.max_tokens,
                        max_cost_usd: limits.max_cost_usd,
                        spent_before: budget.usage(),
                    })
                    .clone()
            });
        let task = Task {
            spec: spec.clone(),
            variant: Variant {
                model: origin.model,
                fallback_models: origin.fallback_models,
                is_judge: origin.extra.contains_key(JUDGE_MARK),
            },
            files: origin.files,
            sender: (origin.folder, origin.project),
            queue: self.temporal.queue.clone(),
            job: self.job.clone(),
            budget,
        };
        Ok((id.clone(), follower(&id, Some(task), &spec)))
    }

    async fn is_unfinished(&self, run: &RunId) -> Result<bool, HostError> {
        let mut run = run.clone();
        loop {
            let state = match self.log.state(&run).await {
                Err(JournalError::NotFound(_)) => {
                    return Ok(self.log.bucket.get::<IgnoredAny>(&task_key(&run)).await?.is_some());
                }
                state => state?,
            };
            match state.info.successor {
                Some(Successor::Stored(next)) => run = next,
                Some(Successor::NotStored) => return Ok(false),
                None if state.info.status == Status::Completed
                    || Mark::of(&state.info.header).is_none() =>
                {
                    return Ok(false);
                }
                None => return Ok(state.was_cut_off() || self.log.is_answered(&run).await?),
            }
        }
    }

    fn is_detached(&self) -> bool {
        self.mode == Mode::Detach
    }
}
