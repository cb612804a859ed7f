//! Follows the [`Ledger`](crate::ledger::Ledger) of a batch or an eval from another process. It changes nothing.

use std::{
    collections::BTreeMap,
    fs::{File, TryLockError},
    io::{self, BufRead, BufReader, Seek, SeekFrom},
    path::Path,
};

use llm_do_host::project::events::{RunId, Usage};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::ledger::{Record, group_of};

/// The state of one item.
pub enum Item<S> {
    /// It has been begun in this run, and has no result since.
    Started(RunId),
    /// What is kept of its result.
    Ended(S),
}

/// What a ledger said when it was last read. It keeps an `S` for each result.
pub struct LedgerWatch<S> {
    /// What the ledger is about.
    pub header: Value,
    /// When the work began, in Unix milliseconds.
    pub begun_at_ms: u64,
    /// How many items there are in all.
    pub total: usize,
    /// The items that have been begun, by their numbers from 0.
    pub items: BTreeMap<u32, Item<S>>,
    /// What all runs have used.
    pub spent: Usage,
    /// Whether a process is working on the ledger's items.
    pub is_running: bool,
    first_line: Vec<u8>,
    read_bytes: u64,
}

impl<S> Default for LedgerWatch<S> {
    fn default() -> Self {
        Self {
            header: Value::Null,
            begun_at_ms: 0,
            total: 0,
            items: BTreeMap::new(),
            spent: Usage::default(),
            is_running: false,
            first_line: Vec::new(),
            read_bytes: 0,
        }
    }
}

impl<S> LedgerWatch<S> {
    /// The id of the group of the ledger, which is at `path`.
    pub(crate) fn group(&self, path: &Path) -> String {
        group_of(path, self.begun_at_ms)
    }

    /// Reads what has been added to the ledger at `path`. `keep` is given each new result.
    ///
    /// # Errors
    ///
    /// It cannot be read, or is damaged.
    pub fn refresh<T: DeserializeOwned>(
        &mut self,
        path: &Path,
        keep: impl Fn(T) -> S,
    ) -> io::Result<()> {
        let mut reader = BufReader::new(File::open(path)?);
        let mut line = Vec::new();
        let is_running =
            matches!(reader.get_ref().try_lock_shared(), Err(TryLockError::WouldBlock));
        let _ = reader.get_ref().unlock();
        reader.read_until(b'\n', &mut line)?;
        // The same file is used again when a batch begins afresh.
        if line != self.first_line {
            *self = Self { first_line: line.clone(), ..Self::default() };
        }
        self.is_running = is_running;
        reader.seek(SeekFrom::Start(self.read_bytes))?;
        loop {
            line.clear();
            reader.read_until(b'\n', &mut line)?;
            if !line.ends_with(b"\n") {
                return Ok(());
            }
            match serde_json::from_slice::<Record<T>>(&line)? {
                Record::Header { about, begun_at_ms, .. } => {
                    self.header = about;
                    self.begun_at_ms = begun_at_ms;
                }
                Record::Total(total) => self.total = total,
                Record::Spent(usage) | Record::Counted { spent: usage, .. } => self.spent += usage,
                Record::Started { item, run_id, .. } => {
                    drop(self.items.insert(item, Item::Started(run_id)));
                }
                Record::Ended { item, result } => {
                    drop(self.items.insert(item, Item::Ended(keep(result))));
                }
            }
            self.read_bytes += line.len() as u64;
        }
    }
}
