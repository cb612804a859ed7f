//! The live runs of a host, and the messages that other processes send them.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use llm_do_project::{
    events::{AnswerChannel, Answerer, RunId, StepId},
    runtime::Decision,
};
use serde::{Deserialize, Serialize};
use tokio_util::task::{TaskTracker, task_tracker::TaskTrackerToken};

use crate::{error::HostError, handle::RunHandle, log::RunLog};

/// How often the log is polled for messages. One poll serves all the runs of a host.
const RECEIVE_EVERY: Duration = Duration::from_millis(100);

/// What another process asks of a live run.
#[derive(Serialize, Deserialize)]
#[serde(tag = "method", rename_all = "snake_case")]
pub(crate) enum Message {
    Decide { step: StepId, approved: bool, reason: Option<String> },
    Fill { step: StepId, values: serde_json::Map<String, serde_json::Value> },
    AllowForRun { step: StepId },
    Steer { content: String },
    Cancel,
}

/// A message as it is sent.
#[derive(Serialize, Deserialize)]
pub(crate) struct Envelope {
    #[serde(flatten)]
    pub(crate) message: Message,
    /// A process of an earlier release does not say who it is.
    #[serde(default)]
    pub(crate) sender: Option<Answerer>,
}

#[derive(Default)]
pub(crate) struct LiveRuns {
    state: Mutex<State>,
    /// Counts the runs that are live, and those that are being started.
    tracker: TaskTracker,
    /// Held from taking a message to replying to it.
    receiving: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct State {
    handles: HashMap<RunId, RunHandle>,
    is_listening: bool,
}

/// Keeps a run registered as live until it is dropped.
pub(crate) struct Registration {
    runs: Arc<LiveRuns>,
    id: RunId,
    _counted: TaskTrackerToken,
}

impl LiveRuns {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn get(&self, run: &RunId) -> Option<RunHandle> {
        self.state().handles.get(run).cloned()
    }

    pub(crate) fn register(
        self: &Arc<Self>,
        handle: &RunHandle,
    ) -> Result<Registration, HostError> {
        // Register the run before the check. A shutdown then either waits for the run or refuses
        // it.
        let counted = self.tracker.token();
        let mut state = self.state();
        if self.tracker.is_closed() {
            return Err(HostError::ShuttingDown);
        }
        state.handles.insert(handle.id().clone(), handle.clone());
        Ok(Registration { runs: self.clone(), id: handle.id().clone(), _counted: counted })
    }

    pub(crate) async fn shutdown(&self, drain: Duration) {
        self.tracker.close();
        if tokio::time::timeout(drain, self.tracker.wait()).await.is_err() {
            self.state().handles.values().for_each(RunHandle::terminate);
            self.tracker.wait().await;
        }
    }

    /// Polls `log` for messages to these runs, for as long as any run is live.
    pub(crate) fn listen(self: &Arc<Self>, log: &Arc<dyn RunLog>) {
        if std::mem::replace(&mut self.state().is_listening, true) {
            return;
        }
        tokio::spawn(Listener(Some(self.clone())).run(log.clone()));
    }

    fn take(&self, run: &RunId, message: &str) -> Option<bool> {
        let handle = self.get(run)?;
        let Ok(Envelope { message, sender }) = serde_json::from_str(message) else {
            return Some(false);
        };
        let sender = sender.unwrap_or_else(|| Answerer::new(AnswerChannel::Other));
        let decide = |step, decision| handle.decide_as(step, decision, sender);
        Some(match message {
            Message::Decide { step, approved: true, .. } => decide(step, Decision::Approve),
            Message::Decide { step, reason, .. } => decide(step, Decision::Deny(reason)),
            Message::Fill { step, values } => decide(step, Decision::Fill(values)),
            Message::AllowForRun { step } => decide(step, Decision::ApproveForRun),
            Message::Steer { content } => handle.steer(content),
            Message::Cancel => {
                handle.cancel();
                true
            }
        })
    }
}

/// The task that receives messages. It is `None` once it has ended by itself.
struct Listener(Option<Arc<LiveRuns>>);

impl Listener {
    async fn run(mut self, log: Arc<dyn RunLog>) {
        while let Some(runs) = self.0.clone() {
            tokio::time::sleep(RECEIVE_EVERY).await;
            let _receiving = runs.receiving.lock().await;
            log.receive(&mut |run, message| runs.take(run, message)).await;
            let mut state = runs.state();
            if state.handles.is_empty() {
                state.is_listening = false;
                self.0 = None;
            }
        }
    }
}

/// A host may outlive the Tokio runtime that its listener ran on.
impl Drop for Listener {
    fn drop(&mut self) {
        if let Some(runs) = &self.0 {
            runs.state().is_listening = false;
        }
    }
}

impl Registration {
    /// Waits until any message that is being handled has been replied to. That message may have
    /// ended the run, and the process may exit as soon as this returns.
    pub(crate) async fn end(self) {
        drop(self.runs.receiving.lock().await);
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        if let Some(handle) = self.runs.state().handles.remove(&self.id) {
            handle.settle(false);
        }
    }
}
