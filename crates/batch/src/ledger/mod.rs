mod record;
mod state;

use std::{
    fs::{File, TryLockError},
    io::{self, Seek, SeekFrom, Write},
    marker::PhantomData,
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, UNIX_EPOCH},
};

use llm_do_host::project::{
    events::{RunId, Usage},
    journal::{digest, open_private},
    runtime::new_run_id,
};
use serde::{
    Serialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::{json, value::RawValue};

pub(crate) use self::record::{Record, ResultOutline, Stage};
use self::{
    record::{LABELLED_VERSION, VERSION},
    state::{Offsets, State},
};
use crate::{arrangement::Arrangement, error::Error, lines, runner::Stop};

/// The ledger's name in the folder of a batch.
pub const LEDGER: &str = "ledger.jsonl";
const LOCK_ATTEMPTS: usize = 10;

/// Records which items of a batch or an eval have a run, and which have a result `T`. It is an
/// append-only file of JSON lines, which one process locks at a time. Results are not kept in
/// memory.
pub struct Ledger<T> {
    path: PathBuf,
    /// What its group is called if it has no path of its own.
    temporary_group: Option<String>,
    state: Mutex<State>,
    results: PhantomData<fn(T) -> T>,
}

/// Withdraws a label that no task has been started with.
pub(crate) struct NextLabel<'a>(&'a Mutex<State>, usize);

impl Drop for NextLabel<'_> {
    fn drop(&mut self) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).next_labels.remove(&self.1);
    }
}

/// The id of the group whose ledger is at `path`.
pub(crate) fn group_of(path: &Path, begun_at_ms: u64) -> String {
    let mut identity = path.as_os_str().as_encoded_bytes().to_vec();
    identity.extend(begun_at_ms.to_be_bytes());
    format!("group-{}", &digest(&identity)[..32])
}

fn raw(value: &impl Serialize) -> Box<RawValue> {
    serde_json::value::to_raw_value(value).unwrap_or_default()
}

impl<T: Serialize + DeserializeOwned> Ledger<T> {
    /// Opens the ledger at `path`, or creates it. Returns `None` if another process has locked it.
    ///
    /// # Errors
    ///
    /// It cannot be read or written.
    pub fn open(path: &Path) -> Result<Option<Self>, Error> {
        let file = open_private(path).map_err(Error::cannot("write", path))?;
        // A watcher takes the lock for a moment, to see whether anyone has it.
        for _ in 0..LOCK_ATTEMPTS {
            match file.try_lock() {
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(5)),
                _ => return Self::of(file, path).map(Some),
            }
        }
        Ok(None)
    }

    /// A ledger that is deleted when this process ends.
    ///
    /// # Errors
    ///
    /// There is no temporary folder.
    pub fn temporary() -> Result<Self, Error> {
        let folder = std::env::temp_dir();
        let mut ledger =
            Self::of(tempfile::tempfile().map_err(Error::cannot("write in", &folder))?, &folder)?;
        ledger.temporary_group = Some(format!("group-{}", new_run_id()));
        Ok(ledger)
    }

    /// A temporary copy of the ledger at `path`, which is empty if there is none. It takes no lock.
    pub(crate) fn copy_of(path: &Path) -> Result<Self, Error> {
        let copy = || {
            let mut copy = tempfile::tempfile()?;
            match File::open(path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                file => drop(io::copy(&mut file?, &mut copy)?),
            }
            Ok(copy)
        };
        Self::of(copy().map_err(Error::cannot("read", path))?, path)
    }

    fn of(file: File, path: &Path) -> Result<Self, Error> {
        let state = State::load(file).map_err(Error::cannot("read", path))?;
        Ok(Self {
            path: path.into(),
            temporary_group: None,
            state: Mutex::new(state),
            results: PhantomData,
        })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The header that was given to [`begin`](Self::begin).
    pub fn header<H: DeserializeOwned>(&self) -> Option<H> {
        H::deserialize(self.state().header.as_ref()?).ok()
    }

    /// Empties the ledger, and writes a new header.
    ///
    /// # Errors
    ///
    /// It cannot be written.
    pub fn begin(&self, header: &impl Serialize) -> Result<(), Error> {
        self.begin_as(VERSION, header)
    }

    /// [`begin`](Self::begin), for a ledger whose items get labels.
    pub(crate) fn begin_labelled(&self, header: &impl Serialize) -> Result<(), Error> {
        self.begin_as(LABELLED_VERSION, header)
    }

    /// Replaces the header of a ledger whose items have labels, and keeps all else.
    pub(crate) fn revise(&self, header: &impl Serialize) -> Result<(), Error> {
        let begun_at_ms = self.state().begun_at_ms;
        let about = json!(header);
        self.append(Record::Header { version: LABELLED_VERSION, about, begun_at_ms, stop: None })
    }

    /// Says why the command ends before all items have, for whoever watches from another process.
    ///
    /// # Errors
    ///
    /// It cannot be written.
    pub fn note_stop(&self, stop: &Stop) -> Result<(), Error> {
        let state = self.state();
        let record = Record::Header {
            version: state.version,
            about: state.header.clone().unwrap_or_default(),
            begun_at_ms: state.begun_at_ms,
            stop: Some(stop.clone()),
        };
        drop(state);
        self.append(record)
    }

    fn begin_as(&self, version: u32, header: &impl Serialize) -> Result<(), Error> {
        let mut state = self.state();
        state.file.set_len(0).map_err(Error::cannot("write", &self.path))?;
        state.length = 0;
        state.last_spent = 0;
        state.rows = 0;
        state.items.clear();
        state.spent = Usage::default();
        drop(state);
        let begun_at_ms = UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
        self.append(Record::Header { version, about: json!(header), begun_at_ms, stop: None })
    }

    /// Records which row has which item, and `about` the data, unless both are as they were.
    pub(crate) fn set_rows(&self, now: Arrangement, about: &impl Serialize) -> Result<(), Error> {
        let about = raw(about);
        if let Some(Record::Rows { order, positions, count, about: was }) = self.newest_rows()?
            && (Arrangement { order, positions, count }) == now
            && was.get() == about.get()
        {
            return Ok(());
        }
        let Arrangement { order, positions, count } = now;
        self.append(Record::Rows { order, positions, count, about })
    }

    /// What [`set_rows`](Self::set_rows) was last told. Until then, an item's number is its position.
    pub(crate) fn arrangement(&self) -> Result<Arrangement, Error> {
        Ok(match self.newest_rows()? {
            Some(Record::Rows { order, positions, count, .. }) => {
                Arrangement { order, positions, count }
            }
            _ => Arrangement { count: self.item_count(), ..Arrangement::default() },
        })
    }

    fn newest_rows(&self) -> Result<Option<Record<IgnoredAny>>, Error> {
        let state = self.state();
        let record = (state.rows > 0).then(|| lines::value_at(&state.file, state.rows));
        record.transpose().map_err(Error::cannot("read", &self.path))
    }

    /// What [`set_rows`](Self::set_rows) was last told about the data.
    pub(crate) fn data_note<N: DeserializeOwned>(&self) -> Result<Option<N>, Error> {
        match self.newest_rows()? {
            Some(Record::Rows { about, .. }) => self.parse(&about).map(Some),
            _ => Ok(None),
        }
    }

    fn parse<V: DeserializeOwned>(&self, json: &RawValue) -> Result<V, Error> {
        serde_json::from_str(json.get())
            .map_err(|error| Error::cannot("read", &self.path)(error.into()))
    }

    /// The label of the item's newest task.
    pub(crate) fn label<L: DeserializeOwned>(&self, item: usize) -> Result<Option<L>, Error> {
        match self.record::<IgnoredAny>(item, |offsets| offsets.labelled)? {
            Some(Record::Started { label: Some(label), .. } | Record::Labelled { label, .. }) => {
                self.parse(&label).map(Some)
            }
            _ => Ok(None),
        }
    }

    /// Labels the task that `item` has already.
    pub(crate) fn add_label(&self, item: usize, label: &impl Serialize) -> Result<(), Error> {
        self.append(Record::Labelled { item: item as u32, label: raw(label) })
    }

    /// Labels any task that `item` is given while the result is kept.
    pub(crate) fn label_next_task(&self, item: usize, label: &impl Serialize) -> NextLabel<'_> {
        self.state().next_labels.insert(item, raw(label));
        NextLabel(&self.state, item)
    }

    /// Says how many items there are, for whoever watches from another process.
    ///
    /// # Errors
    ///
    /// It cannot be written.
    pub fn set_total(&self, total: usize) -> Result<(), Error> {
        self.append(Record::Total(total))
    }

    fn append(&self, record: Record<&T>) -> Result<(), Error> {
        let mut state = self.state();
        let mut write = || {
            let line = [serde_json::to_vec(&record)?, b"\n".into()].concat();
            // Seek to the known length, so that the remains of a failed write are overwritten.
            let end = state.length;
            state.file.seek(SeekFrom::Start(end))?;
            state.file.write_all(&line).map(|()| line.len())
        };
        let length = write().map_err(Error::cannot("write", &self.path))?;
        state.apply(record, length);
        Ok(())
    }

    fn record<R: DeserializeOwned>(
        &self,
        item: usize,
        which: fn(Offsets) -> u64,
    ) -> Result<Option<Record<R>>, Error> {
        let state = self.state();
        let offset = state.items.get(item).copied().map(which).filter(|&offset| offset > 0);
        let record = offset.map(|offset| lines::value_at(&state.file, offset));
        record.transpose().map_err(Error::cannot("read", &self.path))
    }

    /// The item's newest result.
    ///
    /// # Errors
    ///
    /// It cannot be read.
    pub fn result(&self, item: usize) -> Result<Option<T>, Error> {
        let record = self.record(item, |offsets| offsets.ended)?;
        Ok(if let Some(Record::Ended { result, .. }) = record { Some(result) } else { None })
    }

    /// The id of the group that its items' tasks form.
    pub(crate) fn group(&self) -> String {
        self.temporary_group
            .clone()
            .unwrap_or_else(|| group_of(&self.path, self.state().begun_at_ms))
    }

    /// The run that the item was last begun with.
    pub(crate) fn begun(&self, item: usize) -> Result<Option<(RunId, Stage)>, Error> {
        Ok(match self.record::<IgnoredAny>(item, |offsets| offsets.started)? {
            Some(Record::Started { run_id, stage, .. }) => Some((run_id, stage)),
            _ => None,
        })
    }

    /// The result of the item's present task, if that has had one.
    pub(crate) fn outline(&self, item: usize) -> Result<Option<ResultOutline>, Error> {
        Ok(match self.record(item, |offsets| offsets.ended)? {
            Some(Record::Ended { result, .. }) if !self.is_under_way(item) => Some(result),
            _ => None,
        })
    }

    /// How many items it knows of.
    pub(crate) fn item_count(&self) -> usize {
        self.state().items.len()
    }

    pub(crate) fn has_result(&self, item: usize) -> bool {
        self.state().items.get(item).is_some_and(|offsets| offsets.ended > 0)
    }

    pub(crate) fn has_begun(&self, item: usize) -> bool {
        self.state().items.get(item).is_some_and(|offsets| offsets.started > 0)
    }

    /// Whether the item has been begun since its newest result, if it has any.
    pub(crate) fn is_under_way(&self, item: usize) -> bool {
        self.state().items.get(item).is_some_and(|offsets| offsets.started > offsets.ended)
    }

    /// What all its runs have used.
    pub fn spent(&self) -> Usage {
        self.state().spent
    }

    /// Keeps an item's result, in place of any other.
    ///
    /// # Errors
    ///
    /// It cannot be written.
    pub fn end(&self, item: usize, result: &T) -> Result<(), Error> {
        self.append(Record::Ended { item: item as u32, result })
    }

    /// Gives `item` a new task. One that `is_stored` already can be begun by others at any moment, so
    /// its record goes to the disk at once.
    pub(crate) fn start(&self, item: usize, run: &RunId, is_stored: bool) -> Result<(), Error> {
        let stage = if is_stored { Stage::Stored } else { Stage::Named };
        let label = self.state().next_labels.get(&item).cloned();
        self.append(Record::Started { item: item as u32, run_id: run.clone(), stage, label })?;
        if is_stored { self.sync() } else { Ok(()) }
    }

    /// Records that the item's task has begun for certain, so that it never again counts as new.
    pub(crate) fn confirm(&self, item: usize) -> Result<(), Error> {
        match self.begun(item)? {
            Some((run_id, Stage::Named)) => self.append(Record::Started {
                item: item as u32,
                run_id,
                stage: Stage::Confirmed,
                label: None,
            }),
            _ => Ok(()),
        }
    }

    pub(crate) fn spend(&self, usage: Usage) -> Result<(), Error> {
        self.append(Record::Spent(usage))
    }

    /// What the item's task is on record as having used.
    pub(crate) fn counted(&self, item: usize) -> Result<Usage, Error> {
        Ok(self.counted_if_known(item)?.unwrap_or_default())
    }

    /// `None` if its usage is among `Spent` records, which do not name their items.
    fn counted_if_known(&self, item: usize) -> Result<Option<Usage>, Error> {
        if let Some(Record::Counted { total, .. }) =
            self.record::<IgnoredAny>(item, |offsets| offsets.counted)?
        {
            return Ok(Some(total));
        }
        let has_spent_since = {
            let state = self.state();
            state.items.get(item).is_some_and(|offsets| offsets.started < state.last_spent)
        };
        if !has_spent_since || !matches!(self.begun(item)?, Some((_, Stage::Unstated))) {
            return Ok(Some(Usage::default()));
        }
        Ok(self.outline(item)?.map(|result| result.usage))
    }

    /// Records that an item's task has used `total` so far, in whichever processes.
    pub(crate) fn count(&self, item: usize, total: Usage) -> Result<(), Error> {
        let spent = match self.counted_if_known(item)? {
            // A run that was killed as it began may not know of all that came before it.
            Some(before) if before.requests >= total.requests => return Ok(()),
            Some(before) => total.since(before),
            None => Usage::default(),
        };
        self.append(Record::Counted { item: item as u32, total, spent })
    }

    /// Syncs the ledger to the disk.
    pub(crate) fn sync(&self) -> Result<(), Error> {
        self.state().file.sync_data().map_err(Error::cannot("write", &self.path))
    }
}
