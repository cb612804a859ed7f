//! Writes each result once those before it are written.

use std::{io::Write, path::Path};

use llm_do_host::project::Runtime;
use serde_json::json;

use super::{file::OwnFile, row_result::RowResult, table::Table};
use crate::{
    Error, Ledger,
    spool::{CheckedRow, Spool},
};

pub(crate) enum Target {
    File(OwnFile),
    /// A stream, which cannot be rewritten.
    Stream(Box<dyn Write>),
}

pub(crate) struct Output<'a> {
    target: Target,
    /// `None` for JSON lines.
    table: Option<Table>,
    takes_text: bool,
    spool: &'a Spool,
    ledger: &'a Ledger<RowResult>,
    unwritten: Box<dyn Iterator<Item = Result<CheckedRow, Error>> + 'a>,
    /// The first row that is not written.
    next: usize,
    /// The rows that have a result.
    results: usize,
    /// Something that has been written is out of date, so the output must be rewritten.
    is_stale: bool,
}

impl<'a> Output<'a> {
    /// Writes the results that the ledger has already, as far as the first row that has none.
    pub(crate) fn begin(
        target: Target,
        path: &Path,
        runtime: &Runtime,
        spool: &'a Spool,
        ledger: &'a Ledger<RowResult>,
    ) -> Result<Self, Error> {
        let mut output = Self {
            target,
            table: Table::for_path(path, &spool.outline, runtime),
            takes_text: runtime.takes_text(),
            spool,
            ledger,
            unwritten: Box::new(spool.rows()),
            next: 0,
            results: 0,
            is_stale: false,
        };
        output.start_over()?;
        output.advance(false)?;
        Ok(output)
    }

    fn start_over(&mut self) -> Result<(), Error> {
        if let Target::File(file) = &mut self.target {
            file.empty()?;
        }
        self.unwritten = Box::new(self.spool.rows());
        self.next = 0;
        self.results = 0;
        for row in 0..self.spool.outline.rows {
            if let Some(result) = self.ledger.result(row)? {
                self.results += 1;
                self.table.iter_mut().for_each(|table| _ = table.make_room_for(&result.output));
            }
        }
        let header = self.table.as_ref().map(Table::header).unwrap_or_default();
        self.write(&header)
    }

    /// Takes the newest result of `row`, which is in the ledger.
    pub(crate) fn add(&mut self, row: usize, result: &RowResult) -> Result<(), Error> {
        let can_widen = matches!(self.target, Target::File(_));
        let is_wider = can_widen
            && self.table.as_mut().is_some_and(|table| table.make_room_for(&result.output));
        self.is_stale |= row < self.next || is_wider;
        self.results += 1;
        self.advance(false)
    }

    /// Writes every result, also those after a row that has none.
    pub(crate) fn finish(mut self) -> Result<(), Error> {
        if let Target::File(file) = &self.target
            && (self.is_stale || !file.is_whole())
        {
            self.start_over()?;
        }
        self.advance(true)
    }

    fn advance(&mut self, passes_gaps: bool) -> Result<(), Error> {
        const CHUNK_BYTES: usize = 64 << 10;
        let mut bytes = Vec::new();
        while self.next < self.spool.outline.rows {
            let result = self.ledger.result(self.next)?;
            if result.is_none() && !(passes_gaps && self.results > 0) {
                break;
            }
            if let Some((row, result)) = self.unwritten.next().transpose()?.zip(result) {
                self.results = self.results.saturating_sub(1);
                bytes.extend(match &self.table {
                    Some(table) => table.row(&row, &result),
                    None => self.json_line(row, result),
                });
            }
            self.next += 1;
            if bytes.len() >= CHUNK_BYTES {
                self.write(&std::mem::take(&mut bytes))?;
            }
        }
        self.write(&bytes)
    }

    fn json_line(&self, row: CheckedRow, result: RowResult) -> Vec<u8> {
        let CheckedRow { mut input, mut cells, used, .. } = row;
        let RowResult { status, output, error, run_id, usage, warnings, .. } = result;
        let input = if self.takes_text { input["input"].take() } else { input };
        let mut line = json!({
            "row": self.next + 1, "input": input, "status": status, "output": output, "error": error, "run_id": run_id, "usage": usage,
        });
        if !warnings.is_empty() {
            line["warnings"] = warnings.into();
        }
        cells.retain(|name, _| !used.contains(name));
        if !cells.is_empty() {
            line["data"] = cells.into();
        }
        format!("{line}\n").into()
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
