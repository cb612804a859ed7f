//! A [`RunLog`] in memory.

use std::{
    cmp::Reverse,
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use llm_do_project::{
    RuntimeEvent,
    events::{EventKind, RunId},
    journal::{
        Filter, Header, JournalError, Listing, NoteMode, Notes, Origin, Progress, RunInfo, Status,
        Successor,
    },
    runtime::async_trait,
};
use serde_json::Value;
use tokio::sync::oneshot;

use super::{Detail, LogClaim, LogReader, LogWriter, Result, RunLog, TakeMessage};

/// Keeps runs for as long as the process lives, or until they are removed. Clones share the same runs.
#[derive(Clone, Default)]
pub struct MemoryLog(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    runs: HashMap<RunId, Run>,
    notes: HashMap<String, Notes>,
    created: u64,
    inbox: Vec<(RunId, String, oneshot::Sender<bool>)>,
}

struct Run {
    header: Header,
    /// Orders the runs that began in the same millisecond.
    number: u64,
    search_text: String,
    events: Vec<RuntimeEvent>,
    progress: Progress,
    is_alive: bool,
    /// The run has been removed, but a later run still needs it.
    is_hidden: bool,
    claims: usize,
    followers: usize,
    successor: Option<Successor>,
}

impl Run {
    fn info(&self) -> RunInfo {
        RunInfo::new(self.header.clone(), &self.progress, self.is_alive, self.successor.clone())
    }

    fn append(&mut self, event: &RuntimeEvent) {
        self.progress.apply(event);
        self.events.push(event.clone());
    }
}

impl State {
    fn with_notes(&self, run: RunInfo) -> RunInfo {
        let notes = self.notes.get(run.header.run_id.as_str()).cloned();
        run.with_notes(notes.unwrap_or_default())
    }

    fn listed(&mut self, run: &RunId) -> Result<&mut Run> {
        self.runs
            .get_mut(run)
            .filter(|run| !run.is_hidden)
            .ok_or_else(|| JournalError::NotFound(run.to_string()))
    }

    fn hide(&mut self, id: &RunId) {
        let Ok(run) = self.listed(id) else { return };
        run.is_hidden = true;
        let earlier = run.header.resumed_from.clone();
        let progress = run.progress.clone();
        let info = run.info();
        let is_given_back = self.with_notes(info).has_come_to_nothing(&progress);
        if let Some(earlier) = earlier.and_then(|earlier| self.runs.get_mut(&earlier))
            && earlier.successor == Some(Successor::Stored(id.clone()))
        {
            earlier.successor = (!is_given_back).then_some(Successor::NotStored);
        }
    }

    /// Deletes a hidden run that nothing needs, and then the same for the run that it follows.
    fn delete_if_unneeded(&mut self, id: &RunId) {
        let mut next = Some(id.clone());
        while let Some(id) = next
            && self
                .runs
                .get(&id)
                .is_some_and(|run| run.is_hidden && run.claims + run.followers == 0)
        {
            self.notes.remove(id.as_str());
            next = self.runs.remove(&id).and_then(|run| run.header.resumed_from);
            if let Some(earlier) = next.as_ref().and_then(|earlier| self.runs.get_mut(earlier)) {
                earlier.followers -= 1;
            }
        }
    }
}

impl MemoryLog {
    /// A log with no runs in it.
    pub fn new() -> Self {
        Self::default()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn begin(
        &self,
        first: &RuntimeEvent,
        origin: Origin,
        claimed: Option<&RunId>,
    ) -> Result<Box<dyn LogWriter>> {
        let mut state = self.state();
        if state.runs.contains_key(&first.run_id) {
            return Err(JournalError::Exists(first.run_id.clone()));
        }
        let earlier = claimed.and_then(|run| state.runs.get(run)).map(|run| &run.header);
        let (Some(header), EventKind::RunStarted { input, .. }) =
            (Header::new(first, origin, earlier), &first.kind)
        else {
            let source = std::io::Error::other("this is not a run's first event");
            return Err(JournalError::Io {
                action: "begin",
                path: first.run_id.as_str().into(),
                source,
            });
        };
        if let Some(earlier) = header.resumed_from.as_ref().and_then(|run| state.runs.get_mut(run))
        {
            earlier.followers += 1;
        }
        state.created += 1;
        let mut run = Run {
            search_text: Filter::search_text(&header, input),
            header,
            number: state.created,
            events: Vec::new(),
            progress: Progress::default(),
            is_alive: true,
            is_hidden: false,
            claims: 0,
            followers: 0,
            successor: None,
        };
        run.append(first);
        state.runs.insert(first.run_id.clone(), run);
        Ok(Box::new(Writer { log: self.clone(), run: first.run_id.clone() }))
    }
}

#[async_trait]
impl RunLog for MemoryLog {
    async fn create(&self, first: &RuntimeEvent, origin: Origin) -> Result<Box<dyn LogWriter>> {
        self.begin(first, origin, None)
    }

    async fn claim(&self, id: &RunId) -> Result<Box<dyn LogClaim>> {
        let mut state = self.state();
        let run = state.listed(id)?;
        let RunInfo { status, successor, .. } = run.info();
        match (status, successor) {
            (Status::Running, _) => return Err(JournalError::Alive(id.clone())),
            (Status::Completed, _) => {}
            (_, Some(successor)) => return Err(successor.refusal(id)),
            _ if run.claims > 0 => return Err(JournalError::Claimed(id.clone())),
            _ => {}
        }
        run.claims += 1;
        Ok(Box::new(Claim {
            log: self.clone(),
            run: id.clone(),
            is_unfinished: status != Status::Completed,
        }))
    }

    async fn read(&self, run: &RunId, _: Detail) -> Result<Box<dyn LogReader>> {
        let header = self.state().runs.get(run).map(|run| run.header.clone());
        let header = header.ok_or_else(|| JournalError::NotFound(run.to_string()))?;
        Ok(Box::new(Reader { log: self.clone(), header, position: 0 }))
    }

    async fn info(&self, run: &RunId) -> Result<RunInfo> {
        let mut state = self.state();
        let info = state.listed(run)?.info();
        Ok(state.with_notes(info))
    }

    async fn find(&self, prefix: &str) -> Result<RunId> {
        let mut state = self.state();
        if state.listed(&prefix.into()).is_ok() {
            return Ok(prefix.into());
        }
        let is_meant = |(id, run): &(&RunId, &Run)| {
            !run.is_hidden && !prefix.is_empty() && id.as_str().starts_with(prefix)
        };
        match state.runs.iter().filter(is_meant).collect::<Vec<_>>()[..] {
            [] => Err(JournalError::NotFound(prefix.into())),
            [(only, _)] => Ok(only.clone()),
            ref several => {
                Err(JournalError::Ambiguous { prefix: prefix.into(), count: several.len() })
            }
        }
    }

    async fn list(&self, filter: &Filter) -> Result<Listing> {
        let state = self.state();
        let mut runs: Vec<_> = state
            .runs
            .values()
            .filter(|run| {
                !run.is_hidden && filter.matches_text(&run.header.run_id, &run.search_text)
            })
            .collect();
        runs.sort_by_key(|run| Reverse((run.header.started_at_ms, run.number)));
        let picked = runs
            .into_iter()
            .map(|run| state.with_notes(run.info()))
            .filter(|run| filter.matches(run));
        let mut listing = Listing::default();
        listing.runs = picked.take(filter.limit.unwrap_or(usize::MAX)).collect();
        Ok(listing)
    }

    async fn remove(&self, runs: &[RunId]) -> Result<Vec<RunId>> {
        let mut state = self.state();
        for run in runs {
            if state.listed(run)?.is_alive {
                return Err(JournalError::Alive(run.clone()));
            }
        }
        for run in runs.iter() {
            state.hide(run);
        }
        for run in runs.iter() {
            state.delete_if_unneeded(run);
        }
        Ok(runs.iter().filter(|run| state.runs.contains_key(run)).cloned().collect())
    }

    async fn followers(&self, run: &RunId) -> Result<Vec<RunId>> {
        let state = self.state();
        let follows = |later: &&Run| later.header.resumed_from.as_ref() == Some(run);
        let mut followers: Vec<_> = state.runs.values().filter(follows).collect();
        followers.sort_by_key(|later| later.number);
        Ok(followers.iter().map(|later| later.header.run_id.clone()).collect())
    }

    async fn notes(&self, id: &str) -> Result<Notes> {
        Ok(self.state().notes.get(id).cloned().unwrap_or_default())
    }

    async fn write_note(
        &self,
        id: &str,
        name: &str,
        value: &Value,
        mode: NoteMode,
    ) -> Result<bool> {
        let mut state = self.state();
        let notes = state.notes.entry(id.into()).or_default();
        let is_written = mode == NoteMode::Replace || !notes.contains_key(name);
        if is_written {
            notes.insert(name.into(), value.clone());
        }
        Ok(is_written)
    }

    async fn remove_notes(&self, id: &str) -> Result<()> {
        self.state().notes.remove(id);
        Ok(())
    }

    async fn send(&self, run: &RunId, message: &str) -> Result<bool> {
        let (reply, replied) = oneshot::channel();
        self.state().inbox.push((run.clone(), message.to_owned(), reply));
        Ok(replied.await.unwrap_or(false))
    }

    async fn receive(&self, take: &mut TakeMessage<'_>) {
        let mut state = self.state();
        for (run, message, reply) in std::mem::take(&mut state.inbox) {
            if reply.is_closed() {
                continue;
            }
            match take(&run, &message) {
                Some(is_accepted) => drop(reply.send(is_accepted)),
                None => state.inbox.push((run, message, reply)),
            }
        }
    }
}

struct Claim {
    log: MemoryLog,
    run: RunId,
    is_unfinished: bool,
}

impl Claim {
    fn record(&self, successor: Successor) {
        if let Some(run) = self.log.state().runs.get_mut(&self.run).filter(|_| self.is_unfinished) {
            run.successor = Some(successor);
        }
    }
}

#[async_trait]
impl LogClaim for Claim {
    async fn create(
        self: Box<Self>,
        first: &RuntimeEvent,
        origin: Origin,
    ) -> Result<Box<dyn LogWriter>> {
        let writer = self.log.begin(first, origin, Some(&self.run))?;
        self.record(Successor::Stored(first.run_id.clone()));
        Ok(writer)
    }

    async fn use_off_record(self: Box<Self>) -> Result<()> {
        self.record(Successor::NotStored);
        Ok(())
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let mut state = self.log.state();
        if let Some(run) = state.runs.get_mut(&self.run) {
            run.claims -= 1;
        }
        state.delete_if_unneeded(&self.run);
    }
}

struct Writer {
    log: MemoryLog,
    run: RunId,
}

#[async_trait]
impl LogWriter for Writer {
    fn append(&mut self, event: &RuntimeEvent) -> Result<()> {
        self.log.state().listed(&self.run).map(|run| run.append(event))
    }

    async fn flush(&mut self) -> Result<()> {
        Ok(())
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        if let Ok(run) = self.log.state().listed(&self.run) {
            run.is_alive = false;
        }
    }
}

struct Reader {
    log: MemoryLog,
    header: Header,
    position: usize,
}

#[async_trait]
impl LogReader for Reader {
    fn header(&self) -> &Header {
        &self.header
    }

    async fn next_batch(&mut self) -> Result<Option<Vec<RuntimeEvent>>> {
        let state = self.log.state();
        let Some(run) = state.runs.get(&self.header.run_id) else { return Ok(None) };
        let events = run.events[self.position..].to_vec();
        self.position = run.events.len();
        Ok(Some(events).filter(|events| run.is_alive || !events.is_empty()))
    }
}
