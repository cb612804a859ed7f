//! The journal's [`Store`] as a [`RunLog`]. What may take long is done on another thread.

use std::{io, time::Duration};

use llm_do_project::{
    RuntimeEvent,
    events::RunId,
    journal::{
        Claim, Filter, Header, JournalError, Listing, NoteMode, Notes, Origin, Reader, RunInfo,
        Store, Writer, stores_blobs,
    },
    runtime::async_trait,
};
use serde_json::Value;

use super::{Detail, LogClaim, LogReader, LogWriter, Result, RunLog, TakeMessage};
use crate::changes::ChangesPlace;

const BATCH_EVENTS: usize = 512;
const CHECK_FOR_REPLY_EVERY: Duration = Duration::from_millis(10);

async fn on_thread<T: Send + 'static>(
    store: &Store,
    work: impl FnOnce(&Store) -> Result<T> + Send + 'static,
) -> Result<T> {
    let own = store.clone();
    let done = tokio::task::spawn_blocking(move || work(&own)).await;
    done.map_err(|error| JournalError::Io {
        action: "use",
        path: store.folder().into(),
        source: io::Error::other(error),
    })?
}

async fn create(
    store: &Store,
    first: &RuntimeEvent,
    origin: Origin,
    claim: Option<Claim>,
) -> Result<Box<dyn LogWriter>> {
    let writer = if claim.is_some() || stores_blobs(first) {
        let first = first.clone();
        on_thread(store, move |store| store.create(&first, origin, claim)).await?
    } else {
        store.create(first, origin, None)?
    };
    Ok(Box::new(FileWriter { store: store.clone(), writer: Some(writer), held_back: Vec::new() }))
}

#[async_trait]
impl RunLog for Store {
    async fn create(&self, first: &RuntimeEvent, origin: Origin) -> Result<Box<dyn LogWriter>> {
        create(self, first, origin, None).await
    }

    async fn claim(&self, run: &RunId) -> Result<Box<dyn LogClaim>> {
        let run = run.clone();
        let claim = on_thread(self, move |store| store.claim(&run)).await?;
        Ok(Box::new(FileClaim { store: self.clone(), claim }))
    }

    async fn read(&self, run: &RunId, detail: Detail) -> Result<Box<dyn LogReader>> {
        let journal = match detail {
            Detail::Replay => self.open(run)?,
            Detail::Resume => self.open(run)?.with_attachments_from(self).without_deltas(),
        };
        let header = journal.header().clone();
        Ok(Box::new(FileReader {
            store: self.clone(),
            header,
            journal: Some(journal),
            error: None,
        }))
    }

    async fn info(&self, run: &RunId) -> Result<RunInfo> {
        let run = run.clone();
        on_thread(self, move |store| store.info(&run)).await
    }

    async fn find(&self, prefix: &str) -> Result<RunId> {
        let prefix = prefix.to_owned();
        on_thread(self, move |store| store.find(&prefix)).await
    }

    async fn list(&self, filter: &Filter) -> Result<Listing> {
        let filter = filter.clone();
        on_thread(self, move |store| store.query(&filter)).await
    }

    async fn agents(&self) -> Result<Vec<String>> {
        on_thread(self, Store::agents).await
    }

    async fn followers(&self, run: &RunId) -> Result<Vec<RunId>> {
        let run = run.clone();
        on_thread(self, move |store| Store::followers(store, &run)).await
    }

    async fn descendants(&self, run: &RunId) -> Result<Vec<RunId>> {
        let run = run.clone();
        on_thread(self, move |store| Store::descendants(store, &run)).await
    }

    async fn remove(&self, runs: &[RunId]) -> Result<Vec<RunId>> {
        let runs = runs.to_vec();
        let remove = move |store: &Store| {
            llm_do_worktree::sweep(store.folder());
            store.remove(&runs)
        };
        on_thread(self, remove).await
    }

    async fn send(&self, run: &RunId, message: &str) -> Result<bool> {
        let sent = Store::send(self, run, message)?;
        loop {
            tokio::time::sleep(CHECK_FOR_REPLY_EVERY).await;
            if let Some(is_accepted) = sent.reply() {
                return Ok(is_accepted);
            }
        }
    }

    async fn receive(&self, take: &mut TakeMessage<'_>) {
        Store::receive(self, take);
    }

    async fn notes(&self, id: &str) -> Result<Notes> {
        let id = id.to_owned();
        on_thread(self, move |store| Store::notes(store, &id)).await
    }

    async fn write_note(
        &self,
        id: &str,
        name: &str,
        value: &Value,
        mode: NoteMode,
    ) -> Result<bool> {
        let id = id.to_owned();
        let name = name.to_owned();
        let value = value.clone();
        on_thread(self, move |store| Store::write_note(store, &id, &name, &value, mode)).await
    }

    async fn remove_notes(&self, id: &str) -> Result<()> {
        let id = id.to_owned();
        on_thread(self, move |store| Store::remove_notes(store, &id)).await
    }

    fn changes_place(&self, run: &RunId) -> Option<ChangesPlace> {
        Some(ChangesPlace { record: self.changes_folder(run).ok()?, state: self.folder().into() })
    }

    fn check_owner(&self) -> Result<()> {
        Store::check_owner(self)
    }
}

struct FileClaim {
    store: Store,
    claim: Claim,
}

#[async_trait]
impl LogClaim for FileClaim {
    async fn create(
        self: Box<Self>,
        first: &RuntimeEvent,
        origin: Origin,
    ) -> Result<Box<dyn LogWriter>> {
        create(&self.store, first, origin, Some(self.claim)).await
    }

    async fn use_off_record(self: Box<Self>) -> Result<()> {
        let Self { store, claim } = *self;
        on_thread(&store, |_| claim.use_off_record()).await
    }
}

struct FileWriter {
    store: Store,
    /// `None` while another thread has it, and for good if that thread has failed.
    writer: Option<Writer>,
    /// An event with attachments, and all after it. Storing those can wait for a prune, so another
    /// thread does it at the next flush.
    held_back: Vec<RuntimeEvent>,
}

impl FileWriter {
    fn writer(&mut self) -> Result<&mut Writer> {
        self.writer.as_mut().ok_or_else(|| JournalError::Io {
            action: "write in",
            path: self.store.folder().into(),
            source: io::Error::other("an earlier write failed"),
        })
    }
}

#[async_trait]
impl LogWriter for FileWriter {
    fn append(&mut self, event: &RuntimeEvent) -> Result<()> {
        if self.held_back.is_empty() && !stores_blobs(event) {
            return self.writer()?.append(event);
        }
        self.held_back.push(event.clone());
        Ok(())
    }

    async fn flush(&mut self) -> Result<()> {
        if !self.held_back.is_empty()
            && let Some(mut writer) = self.writer.take()
        {
            let events = std::mem::take(&mut self.held_back);
            let append = move |_: &Store| {
                let appended = events.iter().try_for_each(|event| writer.append(event));
                Ok((writer, appended))
            };
            let (writer, appended) = on_thread(&self.store, append).await?;
            self.writer = Some(writer);
            appended?;
        }
        match self.writer()?.flush()? {
            Some(sync) => on_thread(&self.store, |_| sync.wait()).await,
            None => Ok(()),
        }
    }
}

struct FileReader {
    store: Store,
    header: Header,
    /// `None` once the journal has no more events.
    journal: Option<Reader>,
    /// An error to report after the events that came before the damage.
    error: Option<JournalError>,
}

#[async_trait]
impl LogReader for FileReader {
    fn header(&self) -> &Header {
        &self.header
    }

    async fn next_batch(&mut self) -> Result<Option<Vec<RuntimeEvent>>> {
        let Some(mut journal) = self.journal.take() else {
            return self.error.take().map_or(Ok(None), Err);
        };
        let read = on_thread(&self.store, move |_| {
            // Check this before reading, or what the run writes just before it ends would be
            // missed.
            let is_alive = journal.is_alive();
            let mut events = Vec::new();
            for event in journal.by_ref().take(BATCH_EVENTS) {
                match event {
                    Ok(event) => events.push(event),
                    Err(error) => return Ok((events, None, Some(error))),
                }
            }
            let may_have_more = is_alive || events.len() == BATCH_EVENTS;
            Ok((events, may_have_more.then_some(journal), None))
        });
        let events;
        (events, self.journal, self.error) = read.await?;
        if events.is_empty() && self.journal.is_none() {
            return self.next_batch().await;
        }
        Ok(Some(events))
    }
}
