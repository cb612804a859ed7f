//! Where in its file a ledger has the newest record of each kind.

use std::{
    collections::HashMap,
    fs::File,
    io::{self, BufRead, BufReader},
};

use llm_do_host::project::events::Usage;
use serde::de::IgnoredAny;
use serde_json::{Value, value::RawValue};

use super::record::{Record, Stage, VERSION};
use crate::lines::ReaderAt;

pub(super) struct State {
    pub(super) file: File,
    pub(super) length: u64,
    pub(super) header: Option<Value>,
    pub(super) version: u32,
    pub(super) begun_at_ms: u64,
    /// The offset of the newest `Spent` record.
    pub(super) last_spent: u64,
    pub(super) items: Vec<Offsets>,
    pub(super) spent: Usage,
    /// The offset of the newest `Rows` record.
    pub(super) rows: u64,
    /// The labels for the tasks that are about to be started.
    pub(super) next_labels: HashMap<usize, Box<RawValue>>,
}

/// The offsets of an item's newest records. 0 means none, since the header is there.
#[derive(Clone, Copy, Default)]
pub(super) struct Offsets {
    pub(super) started: u64,
    pub(super) labelled: u64,
    pub(super) counted: u64,
    pub(super) ended: u64,
}

impl State {
    pub(super) fn apply<T>(&mut self, record: Record<T>, length: usize) {
        let offset = self.length;
        self.length += length as u64;
        if let Record::Started { item, .. }
        | Record::Labelled { item, .. }
        | Record::Counted { item, .. }
        | Record::Ended { item, .. } = record
        {
            self.items.resize(self.items.len().max(item as usize + 1), Offsets::default());
        }
        match record {
            Record::Header { version, about, begun_at_ms, .. } => {
                self.version = version;
                self.header = Some(about);
                self.begun_at_ms = begun_at_ms;
            }
            Record::Labelled { item, .. } => self.items[item as usize].labelled = offset,
            Record::Rows { .. } => self.rows = offset,
            Record::Started { item, stage, label, .. } => {
                let offsets = &mut self.items[item as usize];
                if label.is_some() {
                    offsets.labelled = offset;
                }
                offsets.started = offset;
                if stage != Stage::Confirmed {
                    offsets.counted = 0;
                }
            }
            Record::Counted { item, spent, .. } => {
                self.items[item as usize].counted = offset;
                self.spent += spent;
            }
            Record::Spent(usage) => {
                self.spent += usage;
                self.last_spent = offset;
            }
            Record::Total(_) => {}
            Record::Ended { item, .. } => self.items[item as usize].ended = offset,
        }
    }

    pub(super) fn load(file: File) -> io::Result<Self> {
        let copy = file.try_clone()?;
        let mut line = Vec::new();
        let mut state = Self {
            file,
            length: 0,
            header: None,
            version: VERSION,
            begun_at_ms: 0,
            last_spent: 0,
            items: Vec::new(),
            spent: Usage::default(),
            rows: 0,
            next_labels: HashMap::new(),
        };
        let mut reader = BufReader::with_capacity(256 << 10, ReaderAt::new(&copy, 0));
        // A last line with no line feed was torn by a crash.
        while reader.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
            match serde_json::from_slice::<Record<IgnoredAny>>(&line) {
                Ok(Record::Header { version: 0 | 3.., .. }) => {
                    return Err(io::Error::other("it is from a newer llm-do"));
                }
                Ok(record) => state.apply(record, line.len()),
                Err(_) => return Err(io::Error::other("it is damaged; remove it to begin again")),
            }
            line.clear();
        }
        state.file.set_len(state.length)?;
        Ok(state)
    }
}

/// Unlocks explicitly: a child process that is just being started shares the open file, and would
/// keep the lock.
impl Drop for State {
    fn drop(&mut self) {
        let _ = self.file.unlock();
    }
}
