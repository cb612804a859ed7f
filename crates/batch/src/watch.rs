//! Follows the [`Ledger`](crate::ledger::Ledger) of a batch or an eval from another process. It changes nothing.

use std::{
    collections::{BTreeMap, HashMap},
    fs::{File, TryLockError},
    io::{self, BufRead, BufReader, Seek, SeekFrom},
    path::Path,
};

use llm_do_host::project::events::{RunId, Usage};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{
    arrangement::Arrangement,
    ledger::{Record, group_of},
    runner::Stop,
};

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
    /// The rows or trials that have been begun, by their positions from 0.
    pub items: BTreeMap<u32, Item<S>>,
    /// The items whose rows are no longer in the data, by their own numbers.
    pub(crate) absent: BTreeMap<u32, Item<S>>,
    /// The position of each item that has a row. `None` if an item's number is its position.
    positions: Option<HashMap<u32, u32>>,
    /// What all runs have used.
    pub spent: Usage,
    /// Whether a process is working on the ledger's items.
    pub is_running: bool,
    /// Why the newest command has ended early, if it could say.
    pub stop: Option<Stop>,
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
            absent: BTreeMap::new(),
            positions: None,
            spent: Usage::default(),
            is_running: false,
            stop: None,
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

    fn put(&mut self, item: u32, state: Item<S>) {
        match self.positions.as_ref().map_or(Some(item), |all| all.get(&item).copied()) {
            Some(position) => self.items.insert(position, state),
            None => self.absent.insert(item, state),
        };
    }

    /// Moves the items to the positions that their rows have now.
    fn arrange(&mut self, arrangement: &Arrangement) {
        let before = self.positions.replace(arrangement.rows().collect());
        let item_at: Option<HashMap<_, _>> =
            before.map(|all| all.into_iter().map(|(item, position)| (position, item)).collect());
        let mut all = std::mem::take(&mut self.absent);
        for (position, state) in std::mem::take(&mut self.items) {
            let item = item_at.as_ref().and_then(|items| items.get(&position).copied());
            all.insert(item.unwrap_or(position), state);
        }
        for (item, state) in all {
            self.put(item, state);
        }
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
                Record::Header { about, begun_at_ms, stop, .. } => {
                    self.stop = stop;
                    self.header = about;
                    self.begun_at_ms = begun_at_ms;
                }
                Record::Total(total) => {
                    self.total = total;
                    self.stop = None;
                }
                Record::Spent(usage) | Record::Counted { spent: usage, .. } => self.spent += usage,
                Record::Started { item, run_id, .. } => self.put(item, Item::Started(run_id)),
                Record::Ended { item, result } => self.put(item, Item::Ended(keep(result))),
                Record::Rows { order, positions, count, .. } => {
                    self.arrange(&Arrangement { order, positions, count });
                }
                Record::Labelled { .. } => {}
            }
            self.read_bytes += line.len() as u64;
        }
    }
}
