//! Writes the results in the order of the rows, as they come.
//!
//! The ledger holds the results, and the output is only a view of it that can be written again.

mod file;
mod format;
mod packed;
mod parquet;
mod results;
mod row_result;
mod table;
mod text;
mod workbook;
mod writer;

use std::{io::Write, path::Path};

use llm_do_host::project::Runtime;

pub use self::row_result::RowResult;
use self::{
    file::{OwnFile, WholeFile},
    packed::Packed,
    writer::{Growing, Sink},
};
pub(crate) use self::{
    file::{check_is_own, scratch_beside},
    format::Format,
    results::{Results, Totals},
    row_result::PROMPT_CHARS,
};
use crate::Error;

/// Where the results go.
pub(crate) enum Target<'a> {
    /// A file at `path`, with its batch's state in `folder`.
    File { path: &'a Path, folder: &'a Path },
    /// A stream, which cannot be rewritten.
    Stream(Box<dyn Write>),
}

pub(crate) enum Output<'a> {
    Growing(Growing<'a>),
    Packed(Packed<'a>),
}

impl<'a> Output<'a> {
    /// Writes the results that the ledger has already.
    pub(crate) fn begin(
        target: Target<'_>,
        format: Format,
        runtime: &'a Runtime,
        results: Results<'a>,
    ) -> Result<Self, Error> {
        let (sink, separator) = match (target, format) {
            (Target::File { path, folder }, Format::Text { separator, is_gzipped: false }) => {
                (Sink::File(OwnFile::new(path, folder)?), separator)
            }
            (Target::File { path, folder }, _) => {
                let file = WholeFile::new(path, folder)?;
                return Packed::begin(file, format, runtime, results).map(Self::Packed);
            }
            (Target::Stream(stream), _) => (Sink::Stream(stream), format.separator()),
        };
        Growing::begin(sink, separator, runtime, results).map(Self::Growing)
    }

    /// Takes the newest result of the row at `index`, which is in the ledger.
    pub(crate) fn add(&mut self, index: usize, result: &RowResult) -> Result<(), Error> {
        match self {
            Self::Growing(output) => output.add(index, result),
            Self::Packed(output) => {
                output.add(index);
                Ok(())
            }
        }
    }

    /// Writes every result, also those after a row that has none.
    pub(crate) fn finish(self) -> Result<Totals, Error> {
        match self {
            Self::Growing(output) => output.finish(),
            Self::Packed(output) => output.finish(),
        }
    }
}
