//! The format that the output's name asks for.

use std::path::Path;

use super::workbook;
use crate::{Error, spool::Spool};

/// Nobody who names one of these wants JSON lines.
const UNWRITTEN: [&str; 17] = [
    "xls", "xlsm", "xlsb", "ods", "numbers", "docx", "pdf", "zip", "bz2", "xz", "zst", "7z", "tgz",
    "feather", "arrow", "sqlite", "db",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    /// With no separator, it is JSON lines.
    Text {
        separator: Option<u8>,
        is_gzipped: bool,
    },
    Workbook,
    Parquet,
}

impl Format {
    /// `is_file` says that `out` is a file that can be replaced, and no pipe.
    pub(crate) fn of(out: &Path, is_file: bool) -> Result<Self, Error> {
        let name = out.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let inner = name.strip_suffix(".gz").or(name.strip_suffix(".gzip"));
        let is_gzipped = inner.is_some();
        let refuse =
            |why: &str| Err(Error::Usage(format!("cannot write {}: {why}", out.display())));
        let format = match inner.unwrap_or(&name).rsplit_once('.').unwrap_or_default().1 {
            "xlsx" | "parquet" | "pq" if is_gzipped => {
                return refuse("that format is packed already, so leave out .gz");
            }
            ending if UNWRITTEN.contains(&ending) => {
                return refuse(&format!(
                    "llm-do writes no .{ending} files; name a .csv, .tsv, .jsonl, .xlsx or .parquet file"
                ));
            }
            "xlsx" => Self::Workbook,
            "parquet" | "pq" => Self::Parquet,
            "csv" => Self::Text { separator: Some(b','), is_gzipped },
            "tsv" => Self::Text { separator: Some(b'\t'), is_gzipped },
            _ => Self::Text { separator: None, is_gzipped },
        };
        if is_file || matches!(format, Self::Text { is_gzipped: false, .. }) {
            Ok(format)
        } else {
            refuse("that format needs a file, and this is a pipe or a device")
        }
    }

    pub(super) fn separator(self) -> Option<u8> {
        match self {
            Self::Text { separator, .. } => separator,
            Self::Workbook | Self::Parquet => None,
        }
    }

    /// Refuses data that would not fit, before any row is paid for.
    pub(crate) fn check(self, spool: &Spool) -> Result<(), Error> {
        if self == Self::Workbook { workbook::check(spool) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(name: &str) -> Option<Format> {
        Format::of(Path::new(name), true).ok()
    }

    #[test]
    fn the_ending_decides_in_any_letter_case() {
        assert_eq!(of("a.CSV.GZ"), Some(Format::Text { separator: Some(b','), is_gzipped: true }));
        assert_eq!(of("csv"), Some(Format::Text { separator: None, is_gzipped: false }));
        assert_eq!(of("a.csv.Xlsx"), Some(Format::Workbook));
    }

    #[test]
    fn a_name_that_promises_another_format_is_refused() {
        for name in ["a.xls", "a.csv.zip", "a.parquet.gz", "a.feather"] {
            assert_eq!(of(name), None, "{name}");
        }
    }
}
