//! Sends the spans of live runs from a thread of its own, so that no collector can hold a run up.

use std::{
    collections::HashMap,
    io,
    sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc},
    time::Duration,
};

use llm_do_runtime_events::{EventKind, RunId, RuntimeEvent};
use tokio::sync::Notify;

use crate::{Settings, collector::Collector, otlp::Span, spans::Spans};

type Warn = Box<dyn FnOnce(String) + Send>;

/// Exports every run whose events it is given.
pub struct Exporter(Arc<Shared>);

struct Shared {
    settings: Arc<Settings>,
    state: Mutex<State>,
    /// Notified when the queued spans should be sent without the usual delay.
    hurry: Notify,
    warn: Mutex<Option<Warn>>,
}

#[derive(Default)]
struct State {
    runs: HashMap<RunId, Spans>,
    waiting: Vec<Span>,
    /// The callers that wait for the queued spans to be sent.
    flushes: Vec<mpsc::Sender<()>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Exporter {
    /// `warn` is called once at most, when spans are first lost.
    ///
    /// # Errors
    ///
    /// Its thread cannot be started.
    pub fn start(
        settings: Settings,
        warn: impl FnOnce(String) + Send + 'static,
    ) -> io::Result<Self> {
        let shared = Arc::new(Shared {
            settings: Arc::new(settings),
            state: Mutex::default(),
            hurry: Notify::new(),
            warn: Mutex::new(Some(Box::new(warn))),
        });
        let (runtime, own) =
            (tokio::runtime::Builder::new_current_thread().enable_all().build()?, shared.clone());
        std::thread::Builder::new()
            .name("traces".into())
            .spawn(move || runtime.block_on(own.send_all()))?;
        Ok(Self(shared))
    }

    /// Takes the next event of any run. It does not block.
    pub fn observe(&self, event: &RuntimeEvent) {
        let Shared { settings, state, hurry, .. } = &*self.0;
        let mut state = lock(state);
        let State { runs, waiting, .. } = &mut *state;
        let Some(spans) = runs.get_mut(&event.run_id) else {
            return runs.extend(
                Spans::begin(settings.clone(), event).map(|spans| (event.run_id.clone(), spans)),
            );
        };
        spans.push(event);
        waiting.append(&mut spans.ended);
        if matches!(event.kind, EventKind::RunFinished { .. }) {
            runs.remove(&event.run_id);
        }
        let overflows = waiting.len() > settings.max_queued;
        waiting.truncate(settings.max_queued);
        if waiting.len() >= settings.max_batch.min(settings.max_queued) {
            hurry.notify_one();
        }
        drop(state);
        if overflows {
            self.0.warn("the collector takes them more slowly than they come".into());
        }
    }

    /// Sends what waits, and blocks until that is done or `limit` has passed.
    pub fn flush(&self, limit: Duration) {
        let (sent, is_sent) = mpsc::channel();
        lock(&self.0.state).flushes.push(sent);
        self.0.hurry.notify_one();
        if is_sent.recv_timeout(limit) == Err(mpsc::RecvTimeoutError::Timeout) {
            self.0.warn(format!(
                "the collector at {} has not taken them in time",
                self.0.settings.url.origin().ascii_serialization()
            ));
        }
    }
}

impl Shared {
    fn warn(&self, why: String) {
        let warn = lock(&self.warn).take();
        for warn in warn.into_iter() {
            warn(format!("spans are lost, since {why}"));
        }
    }

    /// Until the exporter is dropped.
    async fn send_all(self: Arc<Self>) {
        let collector = Collector::new(self.settings.clone());
        while Arc::strong_count(&self) > 1 {
            let _ = tokio::time::timeout(self.settings.delay, self.hurry.notified()).await;
            // Dropping the flushes ends their wait.
            let (spans, _flushes) = {
                let mut state = lock(&self.state);
                (std::mem::take(&mut state.waiting), std::mem::take(&mut state.flushes))
            };
            let sent = match &collector {
                _ if spans.is_empty() => Ok(()),
                Ok(collector) => collector.send(spans).await,
                Err(why) => Err(why.clone()),
            };
            sent.unwrap_or_else(|why| self.warn(why));
        }
    }
}

/// Sends the runs in `events`, whatever the sampler says, and returns the number of their spans.
///
/// # Errors
///
/// The collector does not take them.
pub async fn export(settings: Settings, events: &[RuntimeEvent]) -> Result<usize, String> {
    let (settings, mut all) =
        (Arc::new(Settings { ratio: 1.0, follows_parent: false, ..settings }), Vec::new());
    for run in events.chunk_by(|one, next| one.run_id == next.run_id) {
        let Some(mut spans) = Spans::begin(settings.clone(), &run[0]) else { continue };
        for event in run.iter() {
            spans.push(event);
        }
        spans.interrupt();
        all.append(&mut spans.ended);
    }
    let count = all.len();
    Collector::new(settings)?.send(all).await.map(|()| count)
}
