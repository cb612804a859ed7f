//! Hands each message of the client to what deals with it.

use std::{
    collections::{HashMap, hash_map::Entry},
    sync::{Arc, Mutex},
};

use futures_util::future::join_all;
use llm_do_host::project::{CancelHandle, events::CancelReason};
use llm_do_jsonrpc::{Incoming, Peer};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use tokio_util::task::TaskTracker;

use crate::{
    Rpc,
    client::Client,
    fault::Fault,
    function::News,
    lock, many,
    project::Opened,
    protocol::{
        AnswerRun, Cancel, CancelTask, CloseProject, FunctionAsks, FunctionProgress,
        FunctionWithdraws, Initialize, Initialized, ListRuns, Method, OpenProject, ProjectOpened,
        RequestId, RerunRun, ResumeRun, RunBatch, RunEval, StartRun, SteerRun, VERSION,
    },
    run::{Beginning, Run},
    stored::Stored,
};

pub(crate) struct Server {
    setup: Arc<Rpc>,
    client: Arc<Client>,
    /// A `project.open` that could not be read leaves its fault, for the requests that follow it.
    projects: Mutex<HashMap<u64, Result<Arc<Opened>, String>>>,
    /// The requests that have not been answered, each with the project that it uses.
    open: Mutex<HashMap<RequestId, (CancelHandle, Option<u64>)>>,
    tasks: TaskTracker,
}

/// A request that is being worked on.
pub(crate) struct Job {
    pub(crate) id: RequestId,
    pub(crate) cancel: CancelHandle,
}

impl Job {
    /// Does `work`, which is safe to drop, unless the request is cancelled first.
    pub(crate) async fn unless_cancelled<T>(
        &self,
        work: impl Future<Output = Result<T, Fault>>,
    ) -> Result<T, Fault> {
        tokio::select! {
            biased;
            done = work => done,
            _ = self.cancel.cancelled() => Err(Fault::Cancelled),
        }
    }
}

fn read<T: DeserializeOwned>(params: Value) -> Result<T, Fault> {
    let params = if params.is_null() { Value::Object(Default::default()) } else { params };
    parse(params).map_err(Fault::BadParams)
}

fn parse<T: DeserializeOwned>(params: Value) -> Result<T, String> {
    serde_path_to_error::deserialize(params).map_err(|error| {
        let path = error.path().to_string();
        // A library's user has given these beside the other arguments.
        let groups = ["run.", "settings.", "options."].into_iter();
        let name = groups.fold(&*path, |path, group| path.strip_prefix(group).unwrap_or(path));
        match error.inner().to_string() {
            why if name == "." || why.contains(&format!("`{name}`")) => why,
            why => format!("`{name}`: {why}"),
        }
    })
}

impl Server {
    pub(crate) fn new(setup: Rpc, peer: Peer, gone: CancelHandle) -> Self {
        let (projects, open, tasks) = Default::default();
        let client = Arc::new(Client::new(peer, gone));
        Self { setup: Arc::new(setup), client, projects, open, tasks }
    }

    /// Whatever must keep its order is done here, so that a client need not wait for one answer
    /// before it sends what builds on it. The rest runs in a task.
    pub(crate) fn take(self: &Arc<Self>, Incoming { id, method, params }: Incoming) {
        let Some(id) = id else {
            if let Err(fault) = self.take_notification(&method, params) {
                self.client.warn(&format!("a notification was ignored: {fault}"));
            }
            return;
        };
        let number = id.as_u64().filter(|id| !lock(&self.open).contains_key(id));
        let taken =
            number.ok_or(Fault::BadId).and_then(|id| self.take_request(id, &method, params));
        if let Err(fault) = taken {
            self.client.peer.reply_now(&id, Err::<(), _>(fault.into()));
        }
    }

    fn take_notification(&self, method: &str, params: Value) -> Result<(), Fault> {
        // Each of these may cross the end of what it is about.
        match method {
            Cancel::NAME => {
                let Cancel { id, due } = read(params)?;
                let reason = if due { CancelReason::Terminated } else { CancelReason::Requested };
                if let Some((cancel, _)) = lock(&self.open).get(&id) {
                    cancel.cancel_because(reason);
                }
            }
            FunctionProgress::NAME => {
                let progress: FunctionProgress = read(params)?;
                self.client.calls.deliver(progress.call, News::Progress(progress));
            }
            FunctionWithdraws::NAME => {
                let FunctionWithdraws { call, id } = read(params)?;
                self.client.calls.deliver(call, News::Withdrawal(id));
            }
            _ => return Err(Fault::NoMethod(method.into())),
        }
        Ok(())
    }

    fn take_request(
        self: &Arc<Self>,
        id: RequestId,
        method: &str,
        params: Value,
    ) -> Result<(), Fault> {
        match method {
            Initialize::NAME => self.initialize(id, read(params)?)?,
            _ if self.client.name.get().is_none() => return Err(Fault::NotInitialized),
            OpenProject::NAME => self.open_project(id, params)?,
            CloseProject::NAME => {
                let CloseProject { project: number } = read(params)?;
                let project = lock(&self.projects).remove(&number);
                self.stop_work(|of| of == Some(number));
                self.spawn(id, None, |_| async move {
                    if let Some(Ok(project)) = project {
                        project.close().await;
                    }
                    Ok(())
                });
            }
            StartRun::NAME => self.run(id, Beginning::Start(read(params)?))?,
            ResumeRun::NAME => self.run(id, Beginning::Resume(read(params)?))?,
            RerunRun::NAME => self.run(id, Beginning::Rerun(read(params)?))?,
            ListRuns::NAME => {
                let list: ListRuns = read(params)?;
                let stored = self.stored(list.project)?;
                self.spawn(id, list.project, |job| async move {
                    job.unless_cancelled(stored.list(list)).await
                });
            }
            AnswerRun::NAME => {
                let answer: AnswerRun = read(params)?;
                let stored = self.stored(answer.project)?;
                self.spawn(id, answer.project, |_| stored.answer(answer));
            }
            SteerRun::NAME => {
                let steer: SteerRun = read(params)?;
                let stored = self.stored(steer.project)?;
                self.spawn(id, steer.project, |_| stored.steer(steer));
            }
            CancelTask::NAME => {
                let cancel: CancelTask = read(params)?;
                let stored = self.stored(cancel.project)?;
                self.spawn(id, cancel.project, |_| stored.cancel(cancel));
            }
            RunBatch::NAME => {
                let batch: RunBatch = read(params)?;
                let project = self.project(batch.project)?;
                self.spawn(id, Some(batch.project), |job| many::batch(project, job, batch));
            }
            RunEval::NAME => {
                let eval: RunEval = read(params)?;
                let project = self.project(eval.project)?;
                self.spawn(id, Some(eval.project), |job| many::eval(project, job, eval));
            }
            FunctionAsks::NAME => {
                let FunctionAsks { call, ask } = read(params)?;
                if !self.client.calls.deliver(call, News::Ask(id, ask)) {
                    return Err(Fault::CallHasEnded);
                }
            }
            _ => return Err(Fault::NoMethod(method.into())),
        }
        Ok(())
    }

    fn initialize(&self, id: RequestId, asked: Initialize) -> Result<(), Fault> {
        if asked.protocol != VERSION {
            return Err(Fault::OtherVersion(asked.protocol));
        }
        self.client.name.get_or_init(|| asked.client);
        let ready = Initialized { protocol: VERSION, version: env!("CARGO_PKG_VERSION") };
        self.client.peer.reply_now(&id.into(), Ok(ready));
        Ok(())
    }

    fn open_project(self: &Arc<Self>, id: RequestId, params: Value) -> Result<(), Fault> {
        let number = read(params["project"].clone())?;
        let opened = parse::<OpenProject>(params)
            .map(|definition| Opened::new(definition, self.setup.clone(), self.client.clone()));
        match lock(&self.projects).entry(number) {
            Entry::Occupied(_) => return Err(Fault::ProjectIsOpen(number)),
            Entry::Vacant(free) => free.insert(opened.map(Arc::new)),
        };
        let project = self.project(number)?;
        self.spawn(id, Some(number), |job| async move {
            let names =
                job.unless_cancelled(project.host()).await?.project().runtime().agent_names();
            Ok(ProjectOpened { agents: names.into_iter().map(String::from).collect() })
        });
        Ok(())
    }

    fn project(&self, number: u64) -> Result<Arc<Opened>, Fault> {
        let project = lock(&self.projects).get(&number).cloned();
        project.ok_or(Fault::NoProject(number))?.map_err(Fault::BadParams)
    }

    fn stored(&self, project: Option<u64>) -> Result<Stored, Fault> {
        let project = project.map(|number| self.project(number)).transpose()?;
        Ok(Stored { runs: self.setup.runs.clone(), client: self.client.clone(), project })
    }

    fn run(self: &Arc<Self>, id: RequestId, beginning: Beginning) -> Result<(), Fault> {
        let number = beginning.run().project;
        let run = Run::register(self.project(number)?, id, beginning)?;
        self.spawn(id, Some(number), |job| run.perform(job));
        Ok(())
    }

    /// Answers the request `id` with what `work` comes to. Closing `project` stops it, and waits for it.
    fn spawn<T: Serialize + Send + 'static, Work>(
        self: &Arc<Self>,
        id: RequestId,
        project: Option<u64>,
        work: impl FnOnce(Job) -> Work,
    ) where
        Work: Future<Output = Result<T, Fault>> + Send + 'static,
    {
        let cancel = CancelHandle::new();
        lock(&self.open).insert(id, (cancel.clone(), project));
        let in_use = project.and_then(|number| self.project(number).ok()).map(|it| it.work.token());
        // In a task of its own, so that a panic is answered too.
        let done = tokio::spawn(work(Job { id, cancel }));
        let server = self.clone();
        self.tasks.spawn(async move {
            let result = done.await.unwrap_or_else(|panic| Err(panic.into()));
            lock(&server.open).remove(&id);
            server.client.peer.reply_now(&id.into(), result.map_err(Into::into));
            drop(in_use);
        });
    }

    fn stop_work(&self, is_meant: impl Fn(Option<u64>) -> bool) {
        for (cancel, _) in lock(&self.open).values().filter(|(_, project)| is_meant(*project)) {
            cancel.cancel_because(CancelReason::Terminated);
        }
    }

    pub(crate) async fn shut_down(&self) {
        self.stop_work(|_| true);
        self.tasks.close();
        self.tasks.wait().await;
        let projects = std::mem::take(&mut *lock(&self.projects));
        join_all(projects.values().flatten().map(|project| project.close())).await;
    }
}
