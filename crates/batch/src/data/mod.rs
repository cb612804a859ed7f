//! Reads a data set row by row, so that memory does not grow with it.

mod folder;
mod json;
mod row_limit;
mod table;

use std::{
    fs::File,
    io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write},
    path::{Path, PathBuf},
};

use llm_do_host::worktree::text::Encoding;
use serde_json::{Map, Value};

pub use self::folder::FolderFiles;

const MAX_BYTES: u64 = 2 << 30;
const MAX_ROWS: usize = 10_000_000;
const MAX_COLUMNS: usize = 2000;
/// Reading stops after this many faulty rows.
const MAX_FAULTS: usize = 10;

/// One row, as the data has it.
pub struct Row {
    /// Such as `line 4`.
    pub place: String,
    /// The cells by column name. In a table they are all text.
    pub cells: Map<String, Value>,
    /// How its cells were written.
    pub kind: Kind,
}

/// Where a row is from.
#[derive(Clone, PartialEq, Eq)]
pub enum Kind {
    /// JSON, whose values have their types.
    Json,
    /// A table. With semicolons between its cells, `1.234` may mean over a thousand.
    Table {
        /// Whether the separator is a semicolon.
        has_semicolons: bool,
    },
    /// A text file in a folder.
    Text,
    /// An image or a PDF in a folder, at this absolute path.
    Attachment(PathBuf),
}

/// The columns that are looked for. They tell a table's header from a title above it.
#[derive(Clone, Default)]
pub struct Wanted {
    /// The required columns.
    pub required: Vec<String>,
    /// The columns that are used if they are present.
    pub optional: Vec<String>,
    /// What to do if a required one is missing.
    pub hint: &'static str,
}

/// What is known of a data set once it has been read.
#[derive(Default)]
pub struct Outline {
    /// The names of its columns, in order.
    pub columns: Vec<String>,
    /// How many rows it has.
    pub rows: usize,
    /// The data was not plain UTF-8, so its owner's spreadsheet needs a byte-order mark in the
    /// output.
    pub needs_mark: bool,
}

/// Normalises a column's name, ignoring letter case and the separators between its words.
pub(crate) fn folded(name: &str) -> String {
    let is_gap = |letter: &char| letter.is_whitespace() || "_-\u{feff}\u{200b}".contains(*letter);
    name.chars().filter(|letter| !is_gap(letter)).flat_map(char::to_lowercase).collect()
}

impl Row {
    /// The name and the value of the cell in the column `name`, however that is spelt here.
    pub fn cell(&self, name: &str) -> Option<(&String, &Value)> {
        self.cells.get_key_value(name).or_else(|| {
            let name = folded(name);
            self.cells.iter().find(|(column, _)| folded(column) == name)
        })
    }

    /// That cell as text.
    ///
    /// # Errors
    ///
    /// The row has no such cell.
    pub fn text(&self, name: &str) -> Result<String, String> {
        let (_, value) = self.cell(name).ok_or_else(|| {
            format!("it has no `{name}`, only {}", quoted_list(self.cells.keys()))
        })?;
        let text = to_text(value);
        Ok(if matches!(self.kind, Kind::Table { .. }) { text.trim().into() } else { text })
    }
}

/// A value as a cell shows it.
pub(crate) fn to_text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// The start of `text`, for a message.
pub(crate) fn start_of(text: &str) -> String {
    let start = &text[..text.floor_char_boundary(60)];
    format!("{}{}", start.replace('\n', " "), if start.len() < text.len() { "…" } else { "" })
}

fn quoted_list(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let names = names.into_iter().take(20).map(|name| format!("`{}`", start_of(name.as_ref())));
    names.reduce(|list, name| format!("{list}, {name}")).unwrap_or_else(|| "nothing".into())
}

/// Takes the rows of any format, and keeps their faults.
struct Sink<'a> {
    take: &'a mut dyn FnMut(Row) -> Result<(), String>,
    outline: Outline,
    faults: Vec<String>,
}

/// Why reading has ended early.
enum Halt {
    TooManyFaults,
    Fault(String),
}

impl<E: std::error::Error> From<E> for Halt {
    fn from(error: E) -> Self {
        Self::Fault(error.to_string())
    }
}

impl Sink<'_> {
    fn row(&mut self, row: Row) -> Result<(), Halt> {
        let columns = &mut self.outline.columns;
        for (at, name) in row.cells.keys().enumerate() {
            if columns.get(at) != Some(name) && !columns.contains(name) {
                columns.push(name.clone());
            }
            if columns.len() > MAX_COLUMNS {
                return Err(Halt::Fault(format!("it has over {MAX_COLUMNS} columns")));
            }
        }
        self.outline.rows += 1;
        if self.outline.rows > MAX_ROWS {
            return Err(Halt::Fault(format!("it has over {MAX_ROWS} rows; split it")));
        }
        let place = row.place.clone();
        (self.take)(row).or_else(|fault| self.fault(&place, &fault))
    }

    fn fault(&mut self, place: &str, fault: &str) -> Result<(), Halt> {
        self.faults.push(format!("{place}: {fault}"));
        if self.faults.len() < MAX_FAULTS { Ok(()) } else { Err(Halt::TooManyFaults) }
    }
}

/// Passes each row of the file or folder at `path`, or of stdin for `-`, to `take`.
/// This blocks the thread.
///
/// # Errors
///
/// What is wrong with the data, and with the rows that `take` has refused, each with its place.
pub fn read(
    path: &Path,
    wanted: &Wanted,
    files: &FolderFiles,
    mut take: impl FnMut(Row) -> Result<(), String>,
) -> Result<Outline, String> {
    let mut sink = Sink { take: &mut take, outline: Outline::default(), faults: Vec::new() };
    let is_stdin = path == Path::new("-");
    let ended = match () {
        () if is_stdin => read_file(io::stdin().lock(), path, wanted, &mut sink),
        () if path.is_dir() => folder::read(path, files, &mut sink),
        () if path.metadata().is_ok_and(|file| file.len() > MAX_BYTES) => Err(too_large()),
        () => File::open(path)
            .map_err(Halt::from)
            .and_then(|file| read_file(file, path, wanted, &mut sink)),
    };
    let Sink { outline, mut faults, .. } = sink;
    match ended {
        Ok(()) if outline.rows == 0 && faults.is_empty() => faults.push("it has no rows".into()),
        Ok(()) => {}
        Err(Halt::TooManyFaults) => faults.push("the rows after that were not checked".into()),
        Err(Halt::Fault(fault)) => faults.push(fault),
    }
    let name = if is_stdin { "stdin".into() } else { path.display().to_string() };
    match &faults[..] {
        [] => Ok(outline),
        [only] => Err(format!("{name}: {only}")),
        _ => Err(format!("{name} has faults:\n  {}", faults.join("\n  "))),
    }
}

fn read_file(
    source: impl Read,
    path: &Path,
    wanted: &Wanted,
    sink: &mut Sink<'_>,
) -> Result<(), Halt> {
    let (text, encoding) = clean_copy(source)?;
    sink.outline.needs_mark = encoding != Encoding::UTF_8;
    let mut reader = BufReader::with_capacity(table::HEAD_BYTES, &text);
    let ending = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    match (ending.as_str(), reader.fill_buf()?.trim_ascii_start().first()) {
        (_, None) if text.metadata()?.len() <= table::HEAD_BYTES as u64 => Ok(()),
        ("csv" | "tsv", _) => table::read(&text, wanted, sink),
        (_, Some(b'[')) => json::read_array(reader, sink),
        ("json" | "jsonl" | "ndjson", _) | (_, Some(b'{')) => json::read_lines(reader, sink),
        _ => table::read(&text, wanted, sink),
    }
}

fn too_large() -> Halt {
    Halt::Fault(format!("it is over the limit of {} GiB; split it", MAX_BYTES >> 30))
}

/// A temporary file with the text of `source` in UTF-8, with line feeds only and one at its end.
fn clean_copy(source: impl Read) -> Result<(File, Encoding), Halt> {
    let (mut raw, mut clean) = (tempfile::tempfile()?, tempfile::tempfile()?);
    if io::copy(&mut source.take(MAX_BYTES + 1), &mut raw)? > MAX_BYTES {
        return Err(too_large());
    }
    raw.rewind()?;
    let encoding = Encoding::of(BufReader::new(&raw))?;
    raw.rewind()?;
    let (mut writer, mut written, mut follows_return) = (BufWriter::new(&clean), Ok(()), false);
    encoding.stream(BufReader::new(&raw), |piece| {
        let rest = piece.strip_prefix('\n').filter(|_| follows_return).unwrap_or(piece);
        follows_return = piece.ends_with('\r') || (follows_return && piece.is_empty());
        written = if piece.contains('\0') {
            Err(io::Error::other("it is not text; save a workbook as CSV"))
        } else {
            writer.write_all(rest.replace("\r\n", "\n").replace('\r', "\n").as_bytes())
        };
        written.is_ok()
    })?;
    written.and_then(|()| writer.write_all(b"\n")).and_then(|()| writer.flush())?;
    drop(writer);
    clean.rewind()?;
    Ok((clean, encoding))
}
