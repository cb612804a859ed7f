//! A text output that grows: each result is written once those before it are.
//!
//! An output that is being brought up to date also has the results of earlier commands, further on.
//! They follow as a tail, which is written anew as the rows ahead of it end. So whenever the command
//! is killed, the output has all that it had before.

use std::{
    io::Write,
    path::Path,
    time::{Duration, Instant},
};

use llm_do_host::project::Runtime;

use super::{
    file::OwnFile,
    results::{Results, Totals},
    row_result::RowResult,
    text::Text,
};
use crate::Error;

const CHUNK_BYTES: usize = 64 << 10;
/// After results have been written again, the next time waits this many times as long as that took.
pub(super) const PAUSE_AFTER_REWRITING: u32 = 20;

pub(super) enum Sink {
    File(OwnFile),
    Stream(Box<dyn Write>),
}

pub(crate) struct Growing<'a> {
    sink: Sink,
    text: Text,
    results: Results<'a>,
    /// The first row that is not written for good.
    next: usize,
    /// Of the rows before that.
    totals: Totals,
    /// The end of the rows that had a result when the command began.
    tail_end: usize,
    /// Where the tail begins in the file, and when it may next be written.
    tail: Option<(u64, Instant)>,
    /// The table has got another column, so the output must be rewritten.
    is_too_narrow: bool,
}

impl<'a> Growing<'a> {
    pub(super) fn begin(
        sink: Sink,
        separator: Option<u8>,
        runtime: &Runtime,
        results: Results<'a>,
    ) -> Result<Self, Error> {
        let mut output = Self {
            sink,
            text: Text::new(separator, runtime, &results)?,
            next: 0,
            totals: Totals::default(),
            tail_end: results.end(),
            results,
            tail: None,
            is_too_narrow: false,
        };
        output.start_over()?;
        output.advance()?;
        Ok(output)
    }

    fn start_over(&mut self) -> Result<(), Error> {
        if let Sink::File(file) = &mut self.sink {
            file.empty()?;
        }
        self.next = 0;
        self.totals = Totals::default();
        self.tail = None;
        let header = self.text.header(&mut self.totals);
        self.write(&header)
    }

    pub(super) fn add(&mut self, index: usize, result: &RowResult) -> Result<(), Error> {
        let can_widen = matches!(self.sink, Sink::File(_));
        self.is_too_narrow |= can_widen && self.text.make_room_for(result);
        self.results.note_end(index);
        let is_too_soon = self.tail.is_some_and(|(_, allowed)| Instant::now() < allowed);
        if is_too_soon || self.results.is_open(self.next) { Ok(()) } else { self.advance() }
    }

    pub(super) fn finish(mut self) -> Result<Totals, Error> {
        if let Sink::File(file) = &self.sink
            && (self.is_too_narrow || !file.is_whole())
        {
            self.start_over()?;
        }
        self.drop_tail()?;
        self.write_rows(self.next..self.results.len())?;
        Ok(self.totals)
    }

    fn advance(&mut self) -> Result<(), Error> {
        self.drop_tail()?;
        let end = (self.next..self.results.len()).find(|&index| self.results.is_open(index));
        let settled = self.next..end.unwrap_or(self.results.len());
        self.next = settled.end;
        self.write_rows(settled)?;
        if let (Sink::File(file), true) = (&self.sink, self.next < self.tail_end) {
            let (start, totals, began) = (file.length()?, self.totals, Instant::now());
            self.write_rows(self.next..self.tail_end)?;
            self.totals = totals;
            let pause: Duration = began.elapsed() * PAUSE_AFTER_REWRITING;
            self.tail = Some((start, Instant::now() + pause));
        }
        Ok(())
    }

    fn drop_tail(&mut self) -> Result<(), Error> {
        match (self.tail.take(), &mut self.sink) {
            (Some((start, _)), Sink::File(file)) => file.cut_to(start),
            _ => Ok(()),
        }
    }

    fn write_rows(&mut self, indices: std::ops::Range<usize>) -> Result<(), Error> {
        let mut bytes = Vec::new();
        for index in indices {
            let Some(entry) = self.results.entry(index, &mut self.totals)? else { continue };
            bytes.extend(self.text.line(entry, &mut self.totals));
            if bytes.len() >= CHUNK_BYTES {
                self.write(&std::mem::take(&mut bytes))?;
            }
        }
        self.write(&bytes)
    }

    fn write(&mut self, bytes: &[u8]) -> Result<(), Error> {
        match &mut self.sink {
            _ if bytes.is_empty() => Ok(()),
            Sink::File(file) => file.append(bytes),
            Sink::Stream(stream) => {
                let written = stream.write_all(bytes).and_then(|()| stream.flush());
                written.map_err(Error::cannot("write", Path::new("the output")))
            }
        }
    }
}
