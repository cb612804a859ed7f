//! Writes a run's final record, with only the first and the last version of each file, and removes
//! its draft.

use std::{
    fs::{self, File},
    io,
    path::Path,
    sync::Arc,
};

use crate::{
    format::{Author, CONTENTS, DRAFT, LOG, Line, Name, SUMMED_BYTES, Stored, VERSION, push_line},
    pack::{Pack, Span},
    record::{Log, Side, Stretch},
};

/// Of a file that a command only added to, a start of this size or more is not stored. A log that
/// every row of a batch adds to would otherwise be whole in the record of each.
const MIN_OMITTED_BYTES: u64 = 4 << 10;

pub(crate) fn write(record: &Path, mut log: Log) -> io::Result<()> {
    log.drop_what_is_no_change();
    if log.stretches.is_empty() && log.out_of_reach.is_empty() && log.notes.is_empty() {
        return fs::remove_dir_all(record);
    }
    let (contents, unfinished) = (record.join(CONTENTS), record.join(LOG).with_extension("new"));
    let write = || {
        let pack = Pack::new(File::create(&contents)?);
        fs::write(&unfinished, lines_of(log, &pack)?)?;
        fs::rename(&unfinished, record.join(LOG))
    };
    write().inspect_err(|_| {
        let _ = fs::remove_file(&contents);
        let _ = fs::remove_file(&unfinished);
    })?;
    fs::remove_dir_all(record.join(DRAFT))
}

fn lines_of(log: Log, pack: &Pack) -> io::Result<Vec<u8>> {
    let mut lines = Vec::new();
    push_line(&mut lines, &Line::Version(VERSION))?;
    for (path, stretches) in log.stretches {
        let is_alone = stretches.len() == 1;
        for stretch in stretches {
            let [before, after] = store(&stretch, is_alone, pack)?;
            let (path, by, follows) = (Name::of(&path), stretch.by, Some(stretch.follows));
            push_line(&mut lines, &Line::Changed { path, before, after, by, follows })?;
        }
    }
    for (path, why) in log.out_of_reach {
        push_line(&mut lines, &Line::OutOfReach { path: Name::of(&path), why })?;
    }
    log.notes.into_iter().try_for_each(|note| push_line(&mut lines, &Line::Note(note)))?;
    Ok(lines)
}

/// Copies the two sides of `stretch` into `pack`.
fn store(stretch: &Stretch, is_alone: bool, pack: &Pack) -> io::Result<[Stored; 2]> {
    let [before, after] = [&stretch.before, &stretch.after];
    let Some([old, new]) = spans_if_grown(before, after)? else {
        let copy = |side: &Side| {
            Ok::<_, io::Error>(at(side, pack.add(&side.content()?.unwrap_or_default())?, None))
        };
        return Ok([copy(before)?, copy(after)?]);
    };
    let part =
        |from: u64, to: u64| after.pack.get(Span { offset: new.offset + from, length: to - from });
    let start = old.length;
    if is_alone
        && stretch.by != Author::FileTool
        && start >= MIN_OMITTED_BYTES
        && new.length > start
    {
        let omitted =
            Some((start, crc32fast::hash(&part(start.saturating_sub(SUMMED_BYTES), start)?)));
        let added = pack.add(&part(start, new.length)?)?;
        return Ok([at(before, Span::default(), omitted), at(after, added, omitted)]);
    }
    let whole = pack.add(&part(0, new.length)?)?;
    Ok([at(before, Span { length: start, ..whole }, None), at(after, whole, None)])
}

/// Where the two contents are, if the second begins with the first.
fn spans_if_grown(before: &Side, after: &Side) -> io::Result<Option<[Span; 2]>> {
    let (&Stored::File { content: old, .. }, &Stored::File { content: new, .. }) =
        (&before.stored, &after.stored)
    else {
        return Ok(None);
    };
    let is_one_copy = Arc::ptr_eq(&before.pack, &after.pack) && old.offset == new.offset;
    let has_grown =
        old.length <= new.length && (is_one_copy || before.pack.begins(old, &after.pack, new)?);
    Ok(has_grown.then_some([old, new]))
}

/// `side`, with its content at another place. `omitted` has the length and the sum of a start that
/// is not there.
fn at(side: &Side, content: Span, omitted: Option<(u64, u32)>) -> Stored {
    match (&side.stored, omitted) {
        (&Stored::File { mode, has_hard_links, .. }, None) => {
            Stored::File { content, mode, has_hard_links }
        }
        (&Stored::File { mode, has_hard_links, .. }, Some((start, sum))) => {
            Stored::Ending { start, sum, content, mode, has_hard_links }
        }
        (other, _) => other.clone(),
    }
}
