use std::{
    collections::HashSet,
    fs::File,
    io::{self, Write},
    path::PathBuf,
    sync::Arc,
};

use llm_do_runtime_events::{
    AgentEvent, AgentScope, EventKind, MessageId, RunId, RuntimeEvent, StepId,
};
use serde::Serialize;
use serde_json::Value;

use crate::{
    Claim, FORMAT_VERSION, Header, JournalError, Origin, Store, attachments,
    error::{Result, cannot},
    format::{End, Sum},
    private,
};

const BUFFER_BYTES: usize = 64 << 10;
const PROMPT_CHARS: usize = 200;

/// Appends one run's events to its journal. While it lives, the run counts as running.
pub struct Writer {
    store: Store,
    run_id: RunId,
    path: PathBuf,
    file: Arc<File>,
    buffer: Vec<u8>,
    sum: Sum,
    /// The record of deltas that more can join: its time, reply and kind, and where it starts.
    open_deltas: Option<((u64, MessageId, bool), usize)>,
    /// Running steps whose tools have side effects.
    with_effects: HashSet<StepId>,
    must_sync: bool,
    has_synced: bool,
    /// A write has failed, maybe halfway. Anything after it would turn a torn line into damage.
    is_broken: bool,
}

/// Waits for the disk. It is apart from its [`Writer`] so that another thread can do the waiting.
#[must_use = "the run must not go on before `wait` has returned"]
pub struct SyncHandle {
    file: Arc<File>,
    path: PathBuf,
    with_folder: bool,
}

impl SyncHandle {
    /// Returns once all that was written is on disk.
    ///
    /// # Errors
    ///
    /// The disk has failed.
    pub fn wait(self) -> Result<()> {
        let folder = self.path.parent().filter(|_| self.with_folder);
        let synced =
            self.file.sync_data().and_then(|()| folder.map_or(Ok(()), private::sync_folder));
        synced.map_err(cannot("write", &self.path))
    }
}

impl Store {
    /// Begins a journal with a run's first event. A run that carries on another passes its claim to that one.
    ///
    /// # Errors
    ///
    /// The journal cannot be written.
    pub fn create(
        &self,
        first: &RuntimeEvent,
        origin: Origin,
        claim: Option<Claim>,
    ) -> Result<Writer> {
        let path = self.path_of(first.run_id.as_str())?;
        let EventKind::RunStarted { agent, input, resumed_from, .. } = &first.kind else {
            return Err(cannot("begin", &path)(io::Error::other(
                "this is not a run's first event",
            )));
        };
        let earlier = claim.as_ref().map(Claim::header);
        let header = Header {
            version: FORMAT_VERSION,
            run_id: first.run_id.clone(),
            started_at_ms: first.timestamp_ms,
            agent: agent.clone(),
            prompt: match earlier {
                Some(earlier) if input.is_null() => earlier.prompt.clone(),
                _ => prompt_of(input),
            },
            resumed_from: earlier.map(|earlier| earlier.run_id.clone()).or(resumed_from.clone()),
            origin,
        };
        let file = private::open(&path).map_err(cannot("write", &path))?;
        // It waits only for someone who is looking whether the run is alive.
        let _ = file.lock();
        let mut writer = Writer {
            store: self.clone(),
            run_id: first.run_id.clone(),
            path,
            file: Arc::new(file),
            buffer: Vec::new(),
            sum: Sum::default(),
            open_deltas: None,
            with_effects: HashSet::new(),
            must_sync: false,
            has_synced: false,
            is_broken: false,
        };
        writer.put(&header);
        writer.buffer.pop();
        writer.sum.close(&mut writer.buffer, 0);
        writer.append(first)?;
        if let Some(claim) = claim {
            // In this order, a crash leaves a claim that names no journal, and such a claim is void.
            claim.record(first.run_id.as_str())?;
            writer.write_out()?;
        }
        Ok(writer)
    }
}

fn prompt_of(input: &Value) -> String {
    let start = |text: &str| text.trim_start().chars().take(PROMPT_CHARS).collect();
    input["input"].as_str().map_or_else(|| start(&input.to_string()), start)
}

impl Writer {
    /// Takes the next event. It may wait in memory until [`flush`](Self::flush).
    ///
    /// # Errors
    ///
    /// The journal cannot be written.
    pub fn append(&mut self, event: &RuntimeEvent) -> Result<()> {
        let at = event.timestamp_ms;
        match &event.kind {
            EventKind::Agent { scope, event: AgentEvent::TextDelta { message_id, delta } } => {
                self.add_delta((at, *message_id, false), scope, delta);
            }
            EventKind::Agent { scope, event: AgentEvent::ReasoningDelta { message_id, delta } } => {
                self.add_delta((at, *message_id, true), scope, delta);
            }
            kind if attachments::may_be_in(kind) => {
                let mut kind = kind.clone();
                for data in attachments::data_in(&mut kind) {
                    let digest = self.store.store_attachment(&self.run_id, data);
                    self.is_broken |= digest.is_err();
                    *data = digest?.into();
                }
                self.add_event(at, &kind);
            }
            kind => self.add_event(at, kind),
        }
        if self.buffer.len() >= BUFFER_BYTES { self.write_out() } else { Ok(()) }
    }

    /// Hands all to the system, after which it outlasts this process. If a call with side effects
    /// has started or ended, it must outlast the machine too, and there is a handle to wait on.
    ///
    /// # Errors
    ///
    /// The journal cannot be written.
    pub fn flush(&mut self) -> Result<Option<SyncHandle>> {
        self.write_out()?;
        Ok(std::mem::take(&mut self.must_sync).then(|| SyncHandle {
            file: self.file.clone(),
            path: self.path.clone(),
            with_folder: !std::mem::replace(&mut self.has_synced, true),
        }))
    }

    fn add_event(&mut self, at: u64, kind: &EventKind) {
        self.close_deltas();
        let start = self.buffer.len();
        self.field(r#"{"at":"#, &at);
        self.field(r#","event":"#, kind);
        self.sum.close(&mut self.buffer, start);
        match *kind {
            EventKind::Agent {
                event: AgentEvent::ToolExecuting { step_id, read_only: false, .. },
                ..
            } => {
                self.must_sync |= self.with_effects.insert(step_id);
            }
            EventKind::Agent { event: AgentEvent::StepFinished { step_id, .. }, .. } => {
                self.must_sync |= self.with_effects.remove(&step_id);
            }
            EventKind::RunFinished { ref outcome, usage, duration_ms, .. } => {
                let start = self.buffer.len();
                self.field(r#"{"end":"#, &End { status: outcome.into(), duration_ms, usage });
                self.sum.close(&mut self.buffer, start);
            }
            _ => {}
        }
    }

    fn add_delta(&mut self, key: (u64, MessageId, bool), scope: &AgentScope, delta: &str) {
        if self.open_deltas.is_some_and(|(open, _)| open == key) {
            return self.field(",", delta);
        }
        self.close_deltas();
        self.open_deltas = Some((key, self.buffer.len()));
        self.field(r#"{"at":"#, &key.0);
        self.field(r#","deltas":{"scope":"#, scope);
        self.field(r#","message_id":"#, &key.1);
        self.field(r#","reasoning":"#, &key.2);
        self.field(r#","pieces":["#, delta);
    }

    fn close_deltas(&mut self) {
        if let Some((_, start)) = self.open_deltas.take() {
            self.buffer.extend_from_slice(b"]}");
            self.sum.close(&mut self.buffer, start);
        }
    }

    fn field(&mut self, lead: &str, value: &(impl Serialize + ?Sized)) {
        self.buffer.extend_from_slice(lead.as_bytes());
        self.put(value);
    }

    fn put(&mut self, value: &(impl Serialize + ?Sized)) {
        self.is_broken |= serde_json::to_writer(&mut self.buffer, value).is_err();
    }

    fn write_out(&mut self) -> Result<(), JournalError> {
        self.close_deltas();
        let written = match self.is_broken {
            true => Err(io::Error::other("an earlier write failed")),
            false => (&*self.file).write_all(&self.buffer),
        };
        self.is_broken = written.is_err();
        self.buffer.clear();
        self.buffer.shrink_to(2 * BUFFER_BYTES);
        written.map_err(cannot("write", &self.path))
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        // Whoever needs to know has flushed.
        let _ = self.write_out();
        if self.is_broken && !crate::reader::has_begun(&self.path) {
            let _ = std::fs::remove_file(&self.path);
        }
        // A child process that is just being started holds a copy of the file, and so of the lock.
        let _ = self.file.unlock();
    }
}
