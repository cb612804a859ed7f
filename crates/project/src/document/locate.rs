//! Finds the line and column of each key and value in a document. JSON is YAML too, so one parser
//! serves both.

use std::{fmt, ops::Range};

use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, SeqAccess, Visitor},
};
use serde_saphyr::{Location, Options, Spanned};

use crate::diagnostic::Place;

pub(super) struct Places(Spanned<Node>);

#[derive(Default)]
struct Node {
    /// Its parts, by key or position. A scalar has none.
    children: Vec<Child>,
    /// It is a number beyond the range of `i64`.
    is_large_number: bool,
}

struct Child {
    name: String,
    key: Location,
    value: Spanned<Node>,
}

impl Places {
    pub(super) fn of(text: &str) -> Option<Self> {
        // YAML forbids tabs as indentation, so replace each with one space. No position moves.
        serde_saphyr::from_str_with_options(&text.replace('\t', " "), yaml_options()).ok().map(Self)
    }

    /// The line and column of the value at `keys`, or of its key.
    pub(super) fn find(&self, keys: &[String], on_key: bool) -> (usize, usize) {
        let (mut value, mut at) = (&self.0, self.0.referenced);
        for name in keys {
            let Some(child) = value.value.children.iter().find(|child| child.name == *name) else {
                break;
            };
            value = &child.value;
            at = if on_key { child.key } else { value.referenced };
        }
        (at.line() as usize, at.column() as usize)
    }

    /// The bytes of each number that may be too large for 64 bits, in the order of the text.
    pub(super) fn large_numbers(&self) -> Vec<Range<usize>> {
        let mut numbers = Vec::new();
        let mut pending = vec![&self.0];
        while let Some(node) = pending.pop() {
            if node.value.is_large_number {
                numbers.extend(bytes_at(node.defined));
            }
            pending.extend(node.value.children.iter().map(|child| &child.value));
        }
        // An alias leads to its anchor's number again.
        numbers.sort_by_key(|number| number.start);
        numbers.dedup();
        numbers
    }
}

fn bytes_at(location: Location) -> Option<Range<usize>> {
    let start = usize::try_from(location.span().byte_offset()?).ok()?;
    Some(start..start + usize::try_from(location.span().byte_len()?).ok()?)
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

macro_rules! scalars {
    ($($visit:ident($($value:ty)?)),*) => {$(
        fn $visit<E>(self $(, _: $value)?) -> Result<Self, E> {
            Ok(self)
        }
    )*};
}

impl<'de> Visitor<'de> for Node {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    scalars!(
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_str(&str),
        visit_unit(),
        visit_none()
    );

    fn visit_i128<E>(self, _: i128) -> Result<Self, E> {
        Ok(Self { is_large_number: true, ..self })
    }

    fn visit_u128<E>(self, _: u128) -> Result<Self, E> {
        Ok(Self { is_large_number: true, ..self })
    }

    fn visit_f64<E>(self, number: f64) -> Result<Self, E> {
        Ok(Self { is_large_number: number.abs() >= i64::MAX as f64, ..self })
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(value) = items.next_element::<Spanned<Self>>()? {
            self.children.push(Child {
                name: self.children.len().to_string(),
                key: value.referenced,
                value,
            });
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = entries.next_entry::<Spanned<String>, _>()? {
            self.children.push(Child { name: key.value, key: key.referenced, value });
        }
        Ok(self)
    }
}

pub(super) fn yaml_options() -> Options {
    // Use strict booleans, or the `y` in `required: [x, y]` would be read as true.
    serde_saphyr::options! { with_snippet: false, strict_booleans: true }
}

pub(crate) fn place_in(text: &str, line: usize, column: usize) -> Option<Place> {
    // A parser reports a file that ends too soon on the line after its last.
    let (line, source_line) = (1..=line).zip(text.lines()).last()?;
    Some(Place { line, column: column.max(1), source_line: source_line.to_owned() })
}
