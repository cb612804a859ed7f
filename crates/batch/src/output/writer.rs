//! Writes each result once those before it are written.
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
use serde_json::json;

use super::{file::OwnFile, row_result::RowResult, table::Table};
use crate::{
    Error, Ledger,
    spool::{CheckedRow, Spool},
    update::planner::RowPlan,
};

const CHUNK_BYTES: usize = 64 << 10;
/// After a tail has been written, the next waits this many times as long as that took.
const PAUSE_AFTER_TAIL: u32 = 20;

pub(crate) enum Target {
    File(OwnFile),
    /// A stream, which cannot be rewritten.
    Stream(Box<dyn Write>),
}

/// What the rows of a finished output add up to.
#[derive(Clone, Copy, Default)]
pub(crate) struct Totals {
    pub(crate) blocked: usize,
    pub(crate) beyond_retry: usize,
    pub(crate) warned: usize,
    pub(crate) out_of_date: usize,
}

pub(crate) struct Output<'a> {
    target: Target,
    /// `None` for JSON lines.
    table: Option<Table>,
    takes_text: bool,
    spool: &'a Spool,
    ledger: &'a Ledger<RowResult>,
    rows: &'a [RowPlan],
    /// Which rows have ended in this command.
    has_ended: Vec<bool>,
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

impl<'a> Output<'a> {
    /// Writes the results that the ledger has already.
    pub(crate) fn begin(
        target: Target,
        (path, runtime): (&Path, &Runtime),
        spool: &'a Spool,
        ledger: &'a Ledger<RowResult>,
        rows: &'a [RowPlan],
    ) -> Result<Self, Error> {
        let mut output = Self {
            target,
            table: Table::for_path(path, &spool.outline, runtime),
            takes_text: runtime.takes_text(),
            spool,
            ledger,
            rows,
            has_ended: vec![false; rows.len()],
            next: 0,
            totals: Totals::default(),
            tail_end: rows
                .iter()
                .rposition(|row| ledger.has_result(row.item))
                .map_or(0, |it| it + 1),
            tail: None,
            is_too_narrow: false,
        };
        output.start_over()?;
        output.advance()?;
        Ok(output)
    }

    fn start_over(&mut self) -> Result<(), Error> {
        if let Some(table) = &mut self.table {
            for row in self.rows {
                if let Some(result) = self.ledger.result(row.item)? {
                    table.make_room_for(&result.output);
                }
            }
        }
        if let Target::File(file) = &mut self.target {
            file.empty()?;
        }
        self.next = 0;
        self.totals = Totals::default();
        self.tail = None;
        let header = self.table.as_ref().map(Table::header).unwrap_or_default();
        self.write(&header)
    }

    /// Takes the newest result of the row at `position`, which is in the ledger.
    pub(crate) fn add(&mut self, position: usize, result: &RowResult) -> Result<(), Error> {
        let can_widen = matches!(self.target, Target::File(_));
        self.is_too_narrow |= can_widen
            && self.table.as_mut().is_some_and(|table| table.make_room_for(&result.output));
        self.has_ended[position] = true;
        let is_too_soon = self.tail.is_some_and(|(_, allowed)| Instant::now() < allowed);
        if is_too_soon || self.is_open(self.next) { Ok(()) } else { self.advance() }
    }

    /// Writes every result, also those after a row that has none.
    pub(crate) fn finish(mut self) -> Result<Totals, Error> {
        if let Target::File(file) = &self.target
            && (self.is_too_narrow || !file.is_whole())
        {
            self.start_over()?;
        }
        self.drop_tail()?;
        self.write_rows(self.next..self.rows.len())?;
        Ok(self.totals)
    }

    /// Whether the row at `position` may still get another result.
    fn is_open(&self, position: usize) -> bool {
        self.rows.get(position).is_some_and(|row| row.is_due() && !self.has_ended[position])
    }

    fn advance(&mut self) -> Result<(), Error> {
        self.drop_tail()?;
        let end = (self.next..self.rows.len()).find(|&position| self.is_open(position));
        let settled = self.next..end.unwrap_or(self.rows.len());
        self.next = settled.end;
        self.write_rows(settled)?;
        if let (Target::File(file), true) = (&self.target, self.next < self.tail_end) {
            let (start, totals, began) = (file.length()?, self.totals, Instant::now());
            self.write_rows(self.next..self.tail_end)?;
            self.totals = totals;
            let pause: Duration = began.elapsed() * PAUSE_AFTER_TAIL;
            self.tail = Some((start, Instant::now() + pause));
        }
        Ok(())
    }

    fn drop_tail(&mut self) -> Result<(), Error> {
        match (self.tail.take(), &mut self.target) {
            (Some((start, _)), Target::File(file)) => file.cut_to(start),
            _ => Ok(()),
        }
    }

    fn write_rows(&mut self, positions: std::ops::Range<usize>) -> Result<(), Error> {
        let mut bytes = Vec::new();
        for position in positions {
            let plan = &self.rows[position];
            let Some(mut result) = self.ledger.result(plan.item)? else { continue };
            self.totals.add(&result);
            let is_stale = plan.stays_stale || !self.has_ended[position];
            let meanwhile = result.reads.has_changed_file().then_some("a file that was read");
            if let Some(what) = plan.stale.as_deref().filter(|_| is_stale).or(meanwhile) {
                self.totals.out_of_date += 1;
                result.warnings.push(format!("out of date: {what} changed since this result"));
            }
            let row = self.spool.row(position)?;
            bytes.extend(match &self.table {
                Some(table) => table.row(&row, &result),
                None => self.json_line(position, row, result),
            });
            if bytes.len() >= CHUNK_BYTES {
                self.write(&std::mem::take(&mut bytes))?;
            }
        }
        self.write(&bytes)
    }

    fn json_line(&self, position: usize, row: CheckedRow, result: RowResult) -> Vec<u8> {
        let CheckedRow { mut input, mut cells, used, .. } = row;
        let RowResult { status, output, error, run_id, usage, warnings, .. } = result;
        let input = if self.takes_text { input["input"].take() } else { input };
        let mut line = json!({
            "row": position + 1, "input": input, "status": status, "output": output, "error": error, "run_id": run_id, "usage": usage,
        });
        if !warnings.is_empty() {
            line["warnings"] = warnings.into();
        }
        cells.retain(|name, _| !used.contains(name));
        if !cells.is_empty() {
            line["data"] = cells.into();
        }
        let mut bytes = serde_json::to_vec(&line).unwrap_or_default();
        bytes.push(b'\n');
        bytes
    }

    fn write(&mut self, bytes: &[u8]) -> Result<(), Error> {
        match &mut self.target {
            _ if bytes.is_empty() => Ok(()),
            Target::File(file) => file.append(bytes),
            Target::Stream(stream) => {
                let written = stream.write_all(bytes).and_then(|()| stream.flush());
                written.map_err(Error::cannot("write", Path::new("the output")))
            }
        }
    }
}

impl Totals {
    fn add(&mut self, result: &RowResult) {
        self.blocked += usize::from(result.is_blocked);
        self.beyond_retry += usize::from(result.is_beyond_retry());
        self.warned += usize::from(!result.warnings.is_empty());
    }
}
