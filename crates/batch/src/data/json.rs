//! JSON lines, and a JSON array.

use std::{
    borrow::Cow,
    fmt,
    fs::File,
    io::{self, BufRead, BufReader},
};

use llm_do_host::project::runtime::exact_json;
use serde::de::{self, Deserializer as _, MapAccess, SeqAccess, Visitor};
use serde_json::{Deserializer, Value, value::RawValue};

use super::{
    row::{Kind, Place, Row, set_text},
    row_limit::{self, MAX_ROW_BYTES, RowLimit},
    sink::{Halt, MAX_COLUMNS, Sink},
    unpack::buffered,
};

/// Why some JSON is no row.
enum NoRow {
    Invalid(serde_json::Error),
    OtherType,
}

/// Puts the cells of `json` into `row`.
fn fill(row: &mut Row, json: &str) -> Result<(), NoRow> {
    let mut parser = Deserializer::from_str(json);
    let count = if json.trim_start().starts_with('{') {
        parser.deserialize_map(Fields(row)).and_then(|count| parser.end().map(|()| count))
    } else {
        match serde_json::from_str(json) {
            Ok(text @ Value::String(_)) => {
                *cell_for(row, 0, "input").0 = text;
                Ok(1)
            }
            Ok(_) => return Err(NoRow::OtherType),
            Err(error) => Err(error),
        }
    };
    let count = count.map_err(NoRow::Invalid)?;
    row.has_new_names |= count < row.names.len();
    row.names.truncate(count);
    row.values.truncate(count);
    Ok(())
}

/// The cell for the field `name`, which follows `count` others, and whether it is a further one.
fn cell_for<'a>(row: &'a mut Row, count: usize, name: &str) -> (&'a mut Value, bool) {
    // Nearly every row has the same fields as the one before.
    if row.names.get(count).is_none_or(|own| own != name) {
        if let Some(at) = row.names[..count].iter().position(|own| own == name) {
            return (&mut row.values[at], false);
        }
        row.names.truncate(count);
        row.names.push(name.into());
        row.values.resize(count + 1, Value::Null);
        row.has_new_names = true;
    }
    (&mut row.values[count], true)
}

/// Reads an object into the memory that the row has, and gives the number of its fields.
struct Fields<'a>(&'a mut Row);

#[derive(serde::Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de> Visitor<'de> for Fields<'_> {
    type Value = usize;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<usize, A::Error> {
        let mut count = 0;
        while let Some((Name(name), json)) = fields.next_entry::<_, &RawValue>()? {
            if count > MAX_COLUMNS {
                continue;
            }
            let (cell, is_further) = cell_for(self.0, count, &name);
            let text = json.get().strip_prefix('"').and_then(|text| text.strip_suffix('"'));
            match text.filter(|text| !text.contains('\\')) {
                Some(text) => set_text(cell, text),
                None => *cell = exact_json::from_str(json.get()).map_err(de::Error::custom)?,
            }
            count += usize::from(is_further);
        }
        Ok(count)
    }
}

const OTHER_TYPE: &str = "it is neither an object nor a string";

/// Whether `row` is a whole table with an object for each column, as pandas writes by default.
fn is_table_of_columns(row: &Row) -> bool {
    let keys = |cell| Value::as_object(cell).map(|cells| cells.keys().collect::<Vec<_>>());
    let Some(first) = row.values.first().and_then(keys) else { return false };
    let is_index = |key: &&String| key.parse::<u64>().is_ok();
    !first.is_empty()
        && first.iter().all(is_index)
        && row.values.iter().all(|cell| keys(cell).as_ref() == Some(&first))
}

/// Reads up to any kind of line break, or a little past the limit on a row. False at the end.
fn next_line(reader: &mut impl BufRead, line: &mut Vec<u8>) -> io::Result<bool> {
    line.clear();
    while line.len() <= MAX_ROW_BYTES {
        let bytes = reader.fill_buf()?;
        let Some(end) = memchr::memchr2(b'\n', b'\r', bytes) else {
            let length = bytes.len();
            line.extend_from_slice(bytes);
            reader.consume(length);
            if length == 0 {
                return Ok(!line.is_empty());
            }
            continue;
        };
        let is_return = bytes[end] == b'\r';
        line.extend_from_slice(&bytes[..end]);
        reader.consume(end + 1);
        if is_return && reader.fill_buf()?.starts_with(b"\n") {
            reader.consume(1);
        }
        break;
    }
    Ok(true)
}

pub(super) fn read_lines(file: &File, sink: &mut Sink<'_>) -> Result<(), Halt> {
    let mut reader = buffered(file);
    let mut row = Row::new(Kind::Exact, Vec::new());
    let mut bytes = Vec::new();
    for number in 1.. {
        let place = Place::Line(number);
        if !next_line(&mut reader, &mut bytes)? {
            break;
        }
        if bytes.len() > MAX_ROW_BYTES {
            return Err(Halt::Fault(format!("{place}: {}", row_limit::too_long())));
        }
        let Ok(line) = str::from_utf8(&bytes) else {
            sink.bad_row(place, "it has bytes that are not text in UTF-8, as the rest is")?;
            continue;
        };
        // Files that were joined with `cat` each bring their byte-order mark.
        let line = line.trim_start_matches('\u{feff}').trim_end();
        match fill(&mut row, line) {
            Ok(())
                if number == 1
                    && is_table_of_columns(&row)
                    && reader.fill_buf()?.trim_ascii().is_empty() =>
            {
                let advice = "if pandas wrote the file, pass `orient=\"records\"`";
                return Err(Halt::Fault(format!("{place}: it has columns, and no rows; {advice}")));
            }
            Ok(()) => {
                row.place = place;
                sink.row(&mut row)?;
            }
            Err(_) if line.is_empty() => {}
            Err(_) if line.trim_start() == "{" => {
                let advice = "put each object on one line, or all of them in an array, as pandas does with `orient=\"records\"`";
                return Err(Halt::Fault(format!(
                    "{place}: an object spans several lines; {advice}"
                )));
            }
            Err(NoRow::OtherType) => sink.bad_row(place, OTHER_TYPE)?,
            Err(NoRow::Invalid(error)) => {
                let cause = error.to_string().replace("at line 1 column", "at column");
                sink.bad_row(place, format!("invalid JSON: {cause}"))?;
            }
        }
    }
    Ok(())
}

pub(super) fn read_array(file: &File, sink: &mut Sink<'_>) -> Result<(), Halt> {
    let limit = RowLimit::default();
    let mut halt = None;
    let mut parser = Deserializer::from_reader(BufReader::new(limit.guard(buffered(file))));
    let items = Items { sink, limit: &limit, halt: &mut halt };
    parser.deserialize_seq(items).and_then(|()| parser.end()).map_err(|error| match halt {
        Some(halt) => halt,
        None if error.is_io() => io::Error::from(error).into(),
        None => Halt::Fault(format!("invalid JSON: {error}")),
    })
}

/// Hands on each item as it is parsed, so that the array is never in memory.
struct Items<'a, 'b> {
    sink: &'a mut Sink<'b>,
    limit: &'a RowLimit,
    halt: &'a mut Option<Halt>,
}

impl<'de> Visitor<'de> for Items<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let mut row = Row::new(Kind::Exact, Vec::new());
        let mut number = 0;
        while let Some(item) = items.next_element::<Box<RawValue>>()? {
            self.limit.end_row();
            number += 1;
            row.place = Place::Item(number);
            let taken = match fill(&mut row, item.get()) {
                Ok(()) => self.sink.row(&mut row),
                Err(NoRow::OtherType) => self.sink.bad_row(row.place.clone(), OTHER_TYPE),
                Err(NoRow::Invalid(error)) => {
                    self.sink.bad_row(row.place.clone(), format!("invalid JSON: {error}"))
                }
            };
            if let Err(halt) = taken {
                *self.halt = Some(halt);
                return Err(de::Error::custom("halted"));
            }
        }
        Ok(())
    }
}
