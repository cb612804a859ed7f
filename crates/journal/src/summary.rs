//! The summary of a run that its journal's first and last lines give.

use std::{
    io::{self, Read, Seek, SeekFrom},
    time::UNIX_EPOCH,
};

use llm_do_runtime_events::RunId;

use crate::{
    Header, JournalError, Reader, Store,
    error::{Result, cannot},
    format::{self, End, Record},
    status::Status,
};

/// Larger than any end record.
const TAIL_BYTES: u64 = 512;

/// What the two ends of a journal say.
pub(crate) struct Summary {
    pub(crate) header: Header,
    pub(crate) status: Status,
    /// How long the run took or, if it has no end, the time to its last event.
    pub(crate) duration_ms: u64,
}

impl Summary {
    /// The summary, and the journal's last record if the run has ended.
    pub(crate) fn of(journal: Reader) -> io::Result<(Self, Option<End>)> {
        let (is_alive, header, mut file) =
            (journal.is_alive(), journal.header().clone(), journal.file());
        let (metadata, mut tail) = (file.metadata()?, Vec::with_capacity(TAIL_BYTES as usize));
        file.seek(SeekFrom::Start(metadata.len().saturating_sub(TAIL_BYTES)))?;
        file.take(TAIL_BYTES).read_to_end(&mut tail)?;
        let last =
            tail.strip_suffix(b"\n").and_then(|tail| tail.rsplit(|&byte| byte == b'\n').next());
        let end = last.and_then(|line| format::parse::<Record>(line).ok()?.end);
        if let Some(End { status, duration_ms, .. }) = end {
            return Ok((Self { header, status, duration_ms }, end));
        }
        let written_at = metadata.modified()?.duration_since(UNIX_EPOCH).unwrap_or_default();
        let summary = Self {
            status: if is_alive { Status::Running } else { Status::Interrupted },
            duration_ms: (written_at.as_millis() as u64).saturating_sub(header.started_at_ms),
            header,
        };
        Ok((summary, None))
    }
}

impl Store {
    pub(crate) fn summary(&self, run: &RunId) -> Result<Summary> {
        self.ends(run).map(|(summary, _)| summary)
    }

    pub(crate) fn ends(&self, run: &RunId) -> Result<(Summary, Option<End>)> {
        let path = self.path_of(run.as_str())?;
        let journal = Reader::open(&path).map_err(|error| match error {
            JournalError::Io { source, .. } if source.kind() == io::ErrorKind::NotFound => {
                JournalError::NotFound(run.to_string())
            }
            error => error,
        });
        Summary::of(journal?).map_err(cannot("read", &path))
    }
}
