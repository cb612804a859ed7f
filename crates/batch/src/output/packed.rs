//! An output that is of no use until it is whole: a workbook, Parquet or gzip. It is written anew from
//! time to time, and takes the place of the old one in a single step.

use std::{
    fs::File,
    io::{self, BufWriter, Write},
    time::{Duration, Instant},
};

use flate2::{Compression, write::GzEncoder};
use llm_do_host::project::Runtime;

use super::{
    file::WholeFile,
    format::Format,
    parquet,
    results::{Results, Totals},
    table::Table,
    text::Text,
    workbook,
    writer::PAUSE_AFTER_REWRITING,
};
use crate::Error;

const SHORTEST_PAUSE: Duration = Duration::from_secs(1);

/// Why a file could not be put together.
#[derive(Debug, thiserror::Error)]
pub(super) enum PackError {
    #[error(transparent)]
    Results(#[from] Error),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Workbook(#[from] rust_xlsxwriter::XlsxError),
    #[error(transparent)]
    Parquet(#[from] ::parquet::errors::ParquetError),
}

pub(crate) struct Packed<'a> {
    file: WholeFile,
    format: Format,
    runtime: &'a Runtime,
    results: Results<'a>,
    /// When it may next be written.
    due: Instant,
}

impl<'a> Packed<'a> {
    pub(super) fn begin(
        file: WholeFile,
        format: Format,
        runtime: &'a Runtime,
        results: Results<'a>,
    ) -> Result<Self, Error> {
        let mut output = Self { file, format, runtime, results, due: Instant::now() };
        output.write()?;
        Ok(output)
    }

    pub(super) fn add(&mut self, index: usize) {
        self.results.note_end(index);
        if Instant::now() >= self.due {
            // A spreadsheet may hold the file just now. What lasts is reported by the last writing.
            let _ = self.write();
        }
    }

    pub(super) fn finish(mut self) -> Result<Totals, Error> {
        self.write()
    }

    fn write(&mut self) -> Result<Totals, Error> {
        let began = Instant::now();
        let mut totals = Totals::default();
        let written = self.file.replace(|file| self.pack(file, &mut totals));
        self.due = Instant::now() + SHORTEST_PAUSE.max(began.elapsed() * PAUSE_AFTER_REWRITING);
        written.map(|()| totals)
    }

    fn pack(&self, file: &File, totals: &mut Totals) -> Result<(), PackError> {
        let (results, mut file) = (&self.results, BufWriter::new(file));
        match self.format {
            Format::Workbook => {
                workbook::write(&mut file, &Table::new(self.runtime, results)?, results, totals)?;
            }
            Format::Parquet => {
                parquet::write(&mut file, &Table::new(self.runtime, results)?, results, totals)?;
            }
            Format::Text { separator, .. } => {
                let text = Text::new(separator, self.runtime, results)?;
                let mut packer = GzEncoder::new(&mut file, Compression::default());
                packer.write_all(&text.header(totals))?;
                for index in 0..results.len() {
                    if let Some(entry) = results.entry(index, totals)? {
                        packer.write_all(&text.line(entry, totals))?;
                    }
                }
                packer.finish()?;
            }
        }
        Ok(file.flush()?)
    }
}
