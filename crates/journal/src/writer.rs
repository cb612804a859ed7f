use std::{
    fs::File,
    io::{self, Write},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use llm_do_runtime_events::{
    AgentEvent, AgentScope, Durability, DurabilityTracker, EventKind, MessageId, RunId,
    RuntimeEvent, Usage,
};
use serde::Serialize;

use crate::{
    Claim, Header, JournalError, Origin, Store,
    blobs::attachments,
    error::{Result, cannot},
    format::{End, SharedHistory, Sum},
    private,
};

const BUFFER_BYTES: usize = 64 << 10;
/// Far longer than a process holds a journal's lock to see whether its run is alive.
const LIVENESS_CHECK: Duration = Duration::from_secs(2);

/// Appends one run's events to its journal. While it lives, the run counts as running.
pub struct Writer {
    store: Store,
    run_id: RunId,
    path: PathBuf,
    file: Arc<File>,
    buffer: Vec<u8>,
    sum: Sum,
    /// The record that further deltas can be merged into: its time, reply and kind, and its offset
    /// in the buffer.
    open_deltas: Option<((u64, MessageId, bool), usize)>,
    tracker: DurabilityTracker,
    earlier_usage: Option<Usage>,
    must_sync: bool,
    has_synced: bool,
    /// A write has failed, perhaps halfway. Nothing more is written, since an incomplete line is
    /// harmless only at the end.
    is_broken: bool,
}

/// Syncs a journal to the disk. It is separate from its [`Writer`] so that another thread can wait
/// for the sync.
#[must_use = "the run must not go on before `wait` has returned"]
pub struct SyncHandle {
    file: Arc<File>,
    path: PathBuf,
    /// Set for the first sync, when the journal's name must reach the disk too.
    store: Option<Store>,
}

impl SyncHandle {
    /// Returns once all that was written is on disk.
    ///
    /// # Errors
    ///
    /// The disk has failed.
    pub fn wait(self) -> Result<()> {
        let synced = self
            .file
            .sync_data()
            .and_then(|()| self.store.as_ref().map_or(Ok(()), Store::sync_changes));
        synced.map_err(cannot("write", &self.path))
    }
}

impl Store {
    /// Begins a journal with a run's first event. A run that resumes or continues another passes
    /// its claim on that run.
    ///
    /// # Errors
    ///
    /// The journal cannot be written, or a run with that id is stored already.
    pub fn create(
        &self,
        first: &RuntimeEvent,
        origin: Origin,
        claim: Option<Claim>,
    ) -> Result<Writer> {
        let path = self.path_of(first.run_id.as_str())?;
        let header =
            Header::new(first, origin, claim.as_ref().map(Claim::header)).ok_or_else(|| {
                cannot("begin", &path)(io::Error::other("this is not a run's first event"))
            })?;
        let created = self.change(Some(&first.run_id), || open_new(&path));
        let file = created.map_err(cannot("write", &path))?;
        let file = file.ok_or_else(|| JournalError::Exists(first.run_id.clone()))?;
        let mut writer = Writer {
            store: self.clone(),
            run_id: first.run_id.clone(),
            path,
            file: Arc::new(file),
            buffer: Vec::new(),
            sum: Sum::default(),
            open_deltas: None,
            tracker: DurabilityTracker::default(),
            earlier_usage: None,
            must_sync: false,
            has_synced: false,
            is_broken: false,
        };
        writer.put(&header);
        writer.buffer.pop();
        writer.sum.close(&mut writer.buffer, 0);
        writer.append(first)?;
        match claim {
            Some(claim) if claim.is_exclusive() => {
                // Until the earlier run names this one, a failure must leave no journal behind.
                // Otherwise both runs could be resumed.
                writer.is_broken = true;
                claim.hand_to(self, &first.run_id, || {
                    writer.is_broken = false;
                    writer.must_sync = true;
                    writer.flush()?.map_or(Ok(()), SyncHandle::wait)
                })?;
            }
            // Until the journal names the earlier run, only the claim keeps that from being deleted.
            Some(_claim) => writer.write_out()?,
            None => {}
        }
        Ok(writer)
    }
}

/// Opens and locks the file for a new journal. `None` if another run has it.
fn open_new(path: &Path) -> io::Result<Option<File>> {
    let file = private::open(path)?;
    if !private::lock_within(&file, LIVENESS_CHECK) {
        return Ok(None);
    }
    if file.metadata()?.len() > 0 {
        if crate::reader::has_begun(path) {
            return Ok(None);
        }
        // A run with this id died within its first line.
        file.set_len(0)?;
    }
    Ok(Some(file))
}

/// Whether storing `event` writes files beside the journal. That waits for the disk, and for any
/// removal of runs.
pub fn stores_blobs(event: &RuntimeEvent) -> bool {
    attachments::may_be_in(&event.kind)
}

impl Writer {
    /// Appends an event. It may stay in memory until [`flush`](Self::flush).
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
                let shared = self.store_blobs(&mut kind);
                self.is_broken |= shared.is_err();
                self.add_event(at, &kind, &shared?);
            }
            kind => self.add_event(at, kind, &[]),
        }
        if self.buffer.len() >= BUFFER_BYTES { self.write_out() } else { Ok(()) }
    }

    /// Writes the buffered records, so that they survive a crash of this process. If one of them
    /// must survive a crash of the machine too, this returns a handle that syncs them.
    ///
    /// # Errors
    ///
    /// The journal cannot be written.
    pub fn flush(&mut self) -> Result<Option<SyncHandle>> {
        self.write_out()?;
        Ok(std::mem::take(&mut self.must_sync).then(|| SyncHandle {
            file: self.file.clone(),
            path: self.path.clone(),
            store: (!std::mem::replace(&mut self.has_synced, true)).then(|| self.store.clone()),
        }))
    }

    /// Moves attachments and shared histories out of the event, into blobs.
    fn store_blobs(&self, kind: &mut EventKind) -> Result<Vec<SharedHistory>> {
        for data in attachments::data_in(kind) {
            *data = self.store.store_attachment(&self.run_id, data)?.into();
        }
        if let Some(json) = attachments::definitions_in(kind) {
            *json = self.store.store_attachment(&self.run_id, json)?.into();
        }
        self.store.share_histories(&self.run_id, kind)
    }

    fn add_event(&mut self, at: u64, kind: &EventKind, shared: &[SharedHistory]) {
        self.close_deltas();
        let start = self.buffer.len();
        self.field(r#"{"at":"#, &at);
        self.field(r#","event":"#, kind);
        if !shared.is_empty() {
            self.field(r#","shared":"#, shared);
        }
        self.sum.close(&mut self.buffer, start);
        self.must_sync |= self.tracker.durability(kind) == Durability::Machine;
        match *kind {
            EventKind::Agent { event: AgentEvent::TaskResumed { earlier_usage }, .. } => {
                self.earlier_usage = Some(earlier_usage);
            }
            EventKind::RunFinished { ref outcome, usage, duration_ms, .. } => {
                let start = self.buffer.len();
                let may_wait = Some(outcome.is_waiting());
                let (status, earlier_usage) = (outcome.into(), self.earlier_usage);
                self.field(
                    r#"{"end":"#,
                    &End { status, duration_ms, usage, earlier_usage, may_wait },
                );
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
        let written = if self.is_broken {
            Err(io::Error::other("an earlier write failed"))
        } else {
            (&*self.file).write_all(&self.buffer)
        };
        self.is_broken = written.is_err();
        // Thousands of runs may be idle at once, so free the capacity that was not just needed.
        let room = self.buffer.len().min(2 * BUFFER_BYTES);
        self.buffer.clear();
        self.buffer.shrink_to(room);
        written.map_err(cannot("write", &self.path))
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        // An error is ignored here. A caller that needs to know has called `flush`.
        let _ = self.write_out();
        if self.is_broken && !crate::reader::has_begun(&self.path) {
            let _ = std::fs::remove_file(&self.path);
        }
        // Unlock explicitly: a child process that is just being started shares the open file, and
        // would keep the lock.
        let _ = self.file.unlock();
    }
}
