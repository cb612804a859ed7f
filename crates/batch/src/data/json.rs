//! JSON lines, and a JSON array.

use std::{
    fmt,
    io::{BufRead, BufReader, Read},
};

use llm_do_host::project::runtime::exact_json;
use serde::de::{self, Deserializer as _, SeqAccess, Visitor};
use serde_json::{Deserializer, Map, Value, value::RawValue};

use super::{
    row::{Kind, Row},
    row_limit::RowLimit,
    sink::{Halt, Sink},
};

fn add(place: String, value: Value, sink: &mut Sink<'_>) -> Result<(), Halt> {
    let cells = match value {
        Value::Object(cells) => cells,
        Value::String(_) => Map::from_iter([("input".into(), value)]),
        _ => return sink.fault(&place, "it is neither an object nor a string"),
    };
    sink.row(Row { place, cells, kind: Kind::Json })
}

pub(super) fn read_lines(reader: impl Read, sink: &mut Sink<'_>) -> Result<(), Halt> {
    let limit = RowLimit::default();
    for (number, line) in (1..).zip(BufReader::new(limit.guard(reader)).lines()) {
        limit.end_row();
        let line = line?;
        let place = format!("line {number}");
        // Files that were joined with `cat` each bring their byte-order mark.
        match exact_json::from_str(line.trim_start_matches('\u{feff}')) {
            _ if line.trim().is_empty() => {}
            Ok(value) => add(place, value, sink)?,
            Err(_) if line.trim() == "{" => {
                let advice = "put each object on one line, or all of them in an array";
                return Err(Halt::Fault(format!(
                    "{place}: an object spans several lines; {advice}"
                )));
            }
            Err(error) => {
                let cause = error.to_string().replace("at line 1 column", "at column");
                sink.fault(&place, &format!("invalid JSON: {cause}"))?;
            }
        }
    }
    Ok(())
}

pub(super) fn read_array(reader: impl Read, sink: &mut Sink<'_>) -> Result<(), Halt> {
    let limit = RowLimit::default();
    let mut halt = None;
    let mut parser = Deserializer::from_reader(BufReader::new(limit.guard(reader)));
    let items = Items { sink, limit: &limit, halt: &mut halt };
    parser.deserialize_seq(items).and_then(|()| parser.end()).map_err(|error| match halt {
        Some(halt) => halt,
        None if error.is_io() => std::io::Error::from(error).into(),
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
        let mut number = 0;
        while let Some(item) = items.next_element::<Box<RawValue>>()? {
            self.limit.end_row();
            number += 1;
            let value = exact_json::from_str(item.get())
                .map_err(|error| de::Error::custom(format!("in item {number}, {error}")))?;
            if let Err(halt) = add(format!("item {number}"), value, self.sink) {
                *self.halt = Some(halt);
                return Err(de::Error::custom("halted"));
            }
        }
        Ok(())
    }
}
