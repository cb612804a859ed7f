//! Opens a data set, and chooses the reader for its format.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
};

use super::{
    delimited::Delimited,
    folder::{self, FolderFiles},
    json,
    names::{Wanted, column_for},
    parquet,
    row::{Kind, Row},
    sink::{DataError, Halt, Outline, Sink},
    spelling::Spelling,
    unpack::{self, BUFFER_BYTES, MAX_BYTES},
    workbook::Sheet,
};

/// What the user says about how to read the data.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The sheet of a workbook.
    pub sheet: Option<String>,
    /// Whether the good rows are used although some are bad.
    pub skips_bad_rows: bool,
}

/// Which cells a row must have. A format that stores its columns apart need not read the others.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Columns {
    Wanted,
    All,
}

enum Format {
    Empty,
    Folder(PathBuf, FolderFiles),
    Delimited(Delimited),
    JsonLines(File),
    JsonArray(File),
    Workbook(Box<Sheet>),
    Parquet(File),
}

/// A data set that can be read any number of times. All of its methods block the thread.
pub struct Data {
    name: String,
    format: Format,
    wanted: Wanted,
    may_skip: bool,
    is_converted: bool,
    spellings: Vec<Option<Spelling>>,
}

impl Data {
    /// Opens the file or folder at `path`, or stdin for `-`.
    ///
    /// # Errors
    ///
    /// It cannot be read, is over a limit, or lacks a required column.
    pub fn open(
        path: &Path,
        wanted: Wanted,
        files: FolderFiles,
        options: &Options,
    ) -> Result<Self, DataError> {
        let name = if path == Path::new("-") { "stdin".into() } else { path.display().to_string() };
        let mut data = Self {
            name,
            format: Format::Empty,
            wanted,
            may_skip: options.skips_bad_rows,
            is_converted: false,
            spellings: Vec::new(),
        };
        data.format = data.format_of(path, files, options).map_err(|halt| data.error(halt))?;
        if options.sheet.is_some() && !matches!(data.format, Format::Workbook(_)) {
            return Err(data.error(Halt::Fault("it is no workbook; leave out --sheet".into())));
        }
        if data.wanted.has_numbers {
            data.spellings = data.find_spellings();
        }
        Ok(data)
    }

    fn error(&self, halt: Halt) -> DataError {
        let (name, may_skip) = (self.name.clone(), self.may_skip);
        DataError { name, bad_rows: Vec::new(), halt: Some(halt), may_skip }
    }

    fn format_of(
        &mut self,
        path: &Path,
        files: FolderFiles,
        options: &Options,
    ) -> Result<Format, Halt> {
        if path.is_dir() {
            return Ok(Format::Folder(path.canonicalize()?, files));
        }
        let mut file = open(path)?;
        if unpack::head(&file, 2)? == [0x1f, 0x8b] {
            file = unpack::gunzip(&file)?;
        }
        let head = unpack::head(&file, BUFFER_BYTES)?;
        match head[..] {
            [b'P', b'K', 3, 4, ..] => {
                let sheet = Sheet::open(file, options.sheet.as_deref(), &self.wanted)?;
                return Ok(Format::Workbook(sheet.into()));
            }
            // A table may begin with these letters too.
            [b'P', b'A', b'R', b'1' | b'E', ..] if head.contains(&0) => {
                return Ok(Format::Parquet(file));
            }
            [0xd0, 0xcf, 0x11, 0xe0, ..] => {
                let fix = "save it as .xlsx, with no password";
                return Err(Halt::Fault(format!("it is an old or encrypted Office file; {fix}")));
            }
            _ => {}
        }
        (file, self.is_converted) = unpack::in_utf8(file)?;
        let head = unpack::head(&file, BUFFER_BYTES)?;
        if let Some(zero) = memchr::memchr(0, &head) {
            let line = memchr::memchr_iter(b'\n', &head[..zero]).count() + 1;
            let formats = "CSV, TSV, JSON, an .xlsx workbook, Parquet, or text under gzip";
            return Err(Halt::Fault(format!(
                "line {line} has a zero byte, so it is not text; save it as {formats}"
            )));
        }
        let name = path.to_string_lossy().to_lowercase();
        let ending = name.trim_end_matches(".gz").rsplit_once('.').unwrap_or_default().1;
        Ok(match (ending, head.trim_ascii_start().first()) {
            (_, None) if head.len() < BUFFER_BYTES => Format::Empty,
            ("csv" | "tsv", _) => {
                Format::Delimited(Delimited::open(file, &head, ending == "tsv", &self.wanted)?)
            }
            (_, Some(b'[')) => Format::JsonArray(file),
            ("json" | "jsonl" | "ndjson", _) | (_, Some(b'{')) => Format::JsonLines(file),
            _ => Format::Delimited(Delimited::open(file, &head, false, &self.wanted)?),
        })
    }

    /// A column has one spelling, and its last cell may be the one that shows it.
    fn find_spellings(&mut self) -> Vec<Option<Spelling>> {
        let mut spellings = Vec::new();
        let wanted = self.wanted.clone();
        let mut columns = None;
        let mut look = |row: &mut Row| {
            if row.kind != Kind::Table {
                return Ok(());
            }
            let of_wanted = wanted.all().filter_map(|name| column_for(name, &row.names));
            spellings.resize(row.names.len(), None);
            for &(at, _) in columns.get_or_insert_with(|| of_wanted.collect::<Vec<_>>()).iter() {
                let cell = row.values[at].as_str().filter(|text| text.contains(['.', ',']));
                if let Some(text) = cell {
                    spellings[at] = Spelling::after(spellings[at], text);
                }
            }
            Ok(())
        };
        if matches!(self.format, Format::Delimited(_) | Format::Workbook(_)) {
            let mut sink = Sink { take: &mut look, outline: Outline::default(), may_skip: true };
            // The next reading reports whatever ends this one.
            let _ = self.format.read(&self.wanted, Columns::Wanted, &mut sink);
        }
        spellings
    }

    /// Passes each row to `take`, which may refuse it.
    ///
    /// # Errors
    ///
    /// What is wrong with the data, and with the rows that `take` has refused, each with its place.
    pub fn read(
        &mut self,
        take: impl FnMut(&Row) -> Result<(), String>,
    ) -> Result<Outline, DataError> {
        self.read_columns(Columns::All, take)
    }

    pub(crate) fn read_columns(
        &mut self,
        columns: Columns,
        mut take: impl FnMut(&Row) -> Result<(), String>,
    ) -> Result<Outline, DataError> {
        let mut spellings = Some(self.spellings.clone());
        let mut take = |row: &mut Row| {
            if let Some(spellings) = spellings.take() {
                row.spellings = spellings;
            }
            take(row)
        };
        let may_skip = self.may_skip;
        let mut sink = Sink { take: &mut take, outline: Outline::default(), may_skip };
        let mut halt = self.format.read(&self.wanted, columns, &mut sink).err();
        let outline = sink.outline;
        if outline.rows == outline.skipped.len() && (may_skip || outline.rows == 0) {
            let good = if outline.rows == 0 { "" } else { "good " };
            halt = halt.or(Some(Halt::Fault(format!("it has no {good}rows"))));
        }
        if halt.is_none() && (may_skip || outline.skipped.is_empty()) {
            return Ok(outline);
        }
        Err(DataError { name: self.name.clone(), bad_rows: outline.skipped, halt, may_skip })
    }

    pub(crate) fn is_folder(&self) -> bool {
        matches!(self.format, Format::Folder(..))
    }

    /// Whether the text was not plain UTF-8, so that its owner's spreadsheet needs a
    /// byte-order mark in a CSV file.
    pub(crate) fn needs_mark(&self) -> bool {
        self.is_converted
    }

    /// Goes on with a copy of a Parquet file, which nothing can change, and returns that copy.
    pub(crate) fn copy_parquet(&mut self) -> Result<Option<File>, DataError> {
        let Format::Parquet(file) = &mut self.format else { return Ok(None) };
        let mut copy = || {
            *file = unpack::copy_of(unpack::buffered(file))?.ok_or_else(unpack::too_large)?;
            Ok(Some(file.try_clone()?))
        };
        copy().map_err(|halt| self.error(halt))
    }
}

impl Format {
    fn read(&mut self, wanted: &Wanted, columns: Columns, sink: &mut Sink<'_>) -> Result<(), Halt> {
        match self {
            Self::Empty => Ok(()),
            Self::Folder(root, files) => folder::read(root, files, sink),
            Self::Delimited(table) => table.read(wanted, sink),
            Self::JsonLines(file) => json::read_lines(file, sink),
            Self::JsonArray(file) => json::read_array(file, sink),
            Self::Workbook(sheet) => sheet.read(wanted, sink),
            Self::Parquet(file) => parquet::read(file, wanted, columns, sink),
        }
    }
}

fn open(path: &Path) -> Result<File, Halt> {
    let copy = if path == Path::new("-") {
        unpack::copy_of(io::stdin().lock())?
    } else {
        let file = File::open(path)?;
        match file.metadata()? {
            found if found.is_file() => Some(file).filter(|_| found.len() <= MAX_BYTES),
            _ => unpack::copy_of(file)?,
        }
    };
    copy.ok_or_else(unpack::too_large)
}
