//! The display state of a stored run, built from the events that have been read so far. Its timeline
//! begins with the earlier runs of its task.

use std::{
    collections::VecDeque,
    time::{Duration, Instant, UNIX_EPOCH},
};

use llm_do_host::{
    Events, Runs,
    project::{
        Outcome, RuntimeEvent,
        events::{EventKind, Limit, RunError, RunId, StepOrRequest},
        journal::{Progress, RunInfo, Status},
    },
};
use llm_do_ui_adapter::{AgentUpdate, ErrorInfo, UiAgentEvent, UiPayload, adapt};
use llm_do_ui_state::{
    RunUiState,
    timeline::{Span, Timeline},
};
use serde_json::Value;

use crate::{error::Result, markdown, site::Site};

/// How long one request spends reading events. So a long run's first rows appear as soon as a short
/// run's, and the page asks again at once for the rest.
const FIRST_READ: Duration = Duration::from_millis(5);
const LATER_READS: Duration = Duration::from_millis(100);

pub(crate) struct Fold {
    /// The runs that it resumes, oldest first.
    pub(crate) earlier: Vec<RunId>,
    /// Those of them that have not been read to their end, and the reader of the first.
    earlier_to_read: VecDeque<RunId>,
    earlier_events: Option<Events>,
    /// When the first run of its task began.
    pub(crate) task_started_at_ms: u64,
    /// `None` once no more will come.
    events: Option<Events>,
    progress: Progress,
    pub(crate) info: RunInfo,
    pub(crate) state: RunUiState,
    pub(crate) timeline: Timeline,
    /// As Markdown nodes.
    pub(crate) answer: Option<Value>,
    /// Why it has failed. To stop for an approval is not to fail.
    error: Option<ErrorInfo>,
    /// The limit at which it has stopped.
    pub(crate) limit: Option<Limit>,
    /// It began with a new input, and so is no resume.
    pub(crate) has_input: bool,
    /// It has sent the model the user's messages that were waiting.
    pub(crate) has_delivered: bool,
    /// Why the log could not be read to its end.
    pub(crate) damage: Option<String>,
    /// The log has events that have not been read yet.
    pub(crate) is_loading: bool,
}

impl Fold {
    async fn open(runs: &Runs, run: &RunId) -> Result<Self> {
        let (events, progress) = (runs.read(run).await?, Progress::default());
        let mut earlier = runs.walk_back(events.header()).await?;
        let timeline = Timeline::of_task(earlier.clone());
        earlier.pop();
        Ok(Self {
            earlier_to_read: earlier.iter().cloned().collect(),
            earlier,
            earlier_events: None,
            task_started_at_ms: events.header().started_at_ms,
            info: RunInfo::new(events.header().clone(), &progress, true, None),
            events: Some(events),
            progress,
            state: RunUiState::default(),
            timeline,
            answer: None,
            error: None,
            limit: None,
            has_input: false,
            has_delivered: false,
            damage: None,
            is_loading: false,
        })
    }

    fn apply(&mut self, event: &RuntimeEvent) {
        self.progress.apply(event);
        if let EventKind::RunStarted { input, .. } = &event.kind {
            self.has_input = !input.is_null();
        }
        if let EventKind::RunFinished { outcome: Outcome::Failed(RunError::Limit(limit)), .. } =
            &event.kind
        {
            self.limit = Some(limit.clone());
        }
        for event in adapt(event) {
            self.state.apply(&event);
            self.timeline.push(&event);
            match event.payload {
                UiPayload::Agent(AgentUpdate {
                    event: UiAgentEvent::Final { content }, ..
                }) => {
                    self.answer = Some(markdown::nodes(&content));
                }
                UiPayload::Agent(AgentUpdate { event: UiAgentEvent::SteerDelivered, .. }) => {
                    self.has_delivered = true;
                }
                UiPayload::Status(update) if !update.is_waiting => self.error = update.error,
                _ => {}
            }
        }
    }

    /// Reads the next events of the earlier runs. One that cannot be read is left out, since its
    /// own page tells why, and this run is still worth seeing.
    async fn read_earlier(&mut self, runs: &Runs) {
        if let (None, Some(run)) = (&self.earlier_events, self.earlier_to_read.front()) {
            self.earlier_events = runs.read(run).await.ok();
        }
        if let Some(events) = &mut self.earlier_events
            && let Ok(Some(batch)) = events.next_batch().await
        {
            self.task_started_at_ms = self.task_started_at_ms.min(events.header().started_at_ms);
            for event in batch.iter().flat_map(adapt) {
                self.timeline.push(&event);
            }
        } else {
            self.earlier_events = None;
            self.earlier_to_read.pop_front();
        }
    }

    async fn advance(&mut self, runs: &Runs, time: Duration) {
        let (deadline, was_loading) = (Instant::now() + time, std::mem::take(&mut self.is_loading));
        while !self.earlier_to_read.is_empty() && !self.is_loading {
            self.read_earlier(runs).await;
            self.is_loading = Instant::now() > deadline;
        }
        while let Some(events) = self.events.as_mut().filter(|_| !self.is_loading) {
            match events.next_batch().await {
                Ok(Some(batch)) => {
                    self.is_loading = events.is_alive() && Instant::now() > deadline;
                    for event in batch.iter() {
                        self.apply(event);
                    }
                }
                Ok(None) if events.is_alive() => break,
                Ok(None) => self.events = None,
                Err(error) => (self.events, self.damage) = (None, Some(error.to_string())),
            }
        }
        let is_alive = self.events.is_some();
        let folded = || RunInfo::new(self.info.header.clone(), &self.progress, is_alive, None);
        // Avoid asking the log about a live run, for which it would read every event. The fold
        // knows the state once it has caught up.
        self.info = match (self.is_loading, is_alive) {
            (true, _) if was_loading => return,
            (false, true) => folded(),
            // A run that is kept only for a later one has no entry in the log.
            _ => runs.log().info(&self.info.header.run_id).await.unwrap_or_else(|_| folded()),
        };
    }

    pub(crate) fn is_running(&self) -> bool {
        self.info.status == Status::Running
    }

    pub(crate) fn failure(&self) -> Option<&str> {
        self.damage.as_deref().or(self.error.as_ref().map(|error| &*error.message))
    }

    /// The index of the run's own span. The spans before it are those of earlier runs.
    pub(crate) fn first_own(&self) -> usize {
        let has_begun = self.timeline.run_id() == self.info.header.run_id.as_str();
        if has_begun { self.timeline.newest_run() } else { self.timeline.spans().len() }
    }

    /// The run and the id of a call or a request.
    pub(crate) fn id_of(&self, index: usize) -> Option<(RunId, StepOrRequest)> {
        Some((self.timeline.run_of(index).into(), self.timeline.spans().get(index)?.id?))
    }

    pub(crate) fn own_spans(&self) -> &[Span] {
        &self.timeline.spans()[self.first_own()..]
    }

    /// How long the task has taken by now, or took, without the time between its runs.
    pub(crate) fn now_ms(&self) -> u64 {
        let before_ms = self.own_spans().first().map_or(0, |run| run.start_ms);
        before_ms.saturating_add(elapsed_ms(&self.info)).max(self.timeline.now_ms())
    }
}

pub(crate) fn elapsed_ms(run: &RunInfo) -> u64 {
    let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
    if run.status == Status::Running {
        now.saturating_sub(run.header.started_at_ms)
    } else {
        run.duration_ms
    }
}

impl Site {
    /// Brings the fold of `run` up to date, or nearer to that, and lets `look` see it.
    pub(crate) async fn with_fold<T>(
        &self,
        run: &RunId,
        look: impl FnOnce(&Fold) -> T,
    ) -> Result<T> {
        let (runs, mut entry) = (&self.display.runs, self.folds.get(run).await);
        // Take the fold out of the cache while it reads, so that a dropped request cannot leave one
        // with a gap.
        let (mut fold, time) = match entry.take() {
            Some(fold) => (fold, LATER_READS),
            None => (Fold::open(runs, run).await?, FIRST_READ),
        };
        fold.advance(runs, time).await;
        Ok(look(entry.insert(fold)))
    }

    /// The same, once the fold has caught up with the log.
    pub(crate) async fn with_whole_fold<T>(
        &self,
        run: &RunId,
        look: impl FnOnce(&Fold) -> T,
    ) -> Result<T> {
        while self.with_fold(run, |fold| fold.is_loading).await? {}
        self.with_fold(run, look).await
    }
}
