//! Opens a data set, and chooses the reader for its format.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write},
    path::Path,
};

use llm_do_host::worktree::text::Encoding;

use super::{
    folder::{self, FolderFiles},
    json,
    row::{Outline, Row, Wanted},
    sink::{Halt, Sink},
    table,
};

const MAX_BYTES: u64 = 2 << 30;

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
    let ended = if is_stdin {
        read_file(io::stdin().lock(), path, wanted, &mut sink)
    } else if path.is_dir() {
        folder::read(path, files, &mut sink)
    } else if path.metadata().is_ok_and(|file| file.len() > MAX_BYTES) {
        Err(too_large())
    } else {
        File::open(path)
            .map_err(Halt::from)
            .and_then(|file| read_file(file, path, wanted, &mut sink))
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
    let mut raw = tempfile::tempfile()?;
    let mut clean = tempfile::tempfile()?;
    if io::copy(&mut source.take(MAX_BYTES + 1), &mut raw)? > MAX_BYTES {
        return Err(too_large());
    }
    raw.rewind()?;
    let encoding = Encoding::of(BufReader::new(&raw))?;
    raw.rewind()?;
    let mut writer = BufWriter::new(&clean);
    let mut written = Ok(());
    let mut follows_return = false;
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
