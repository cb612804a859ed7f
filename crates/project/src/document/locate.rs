//! Finds the line and column of each key and value in a document. JSON is YAML too, so one parser
//! serves both.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, SeqAccess, Visitor},
};
use serde_saphyr::{Location, Spanned};

pub(super) struct Places(Spanned<Children>);

/// A value's parts, by key or position. A scalar has none.
#[derive(Default)]
struct Children(Vec<Child>);

struct Child {
    name: String,
    key: Location,
    value: Spanned<Children>,
}

impl Places {
    pub(super) fn of(text: &str) -> Option<Self> {
        // YAML forbids tabs as indentation, so replace each with one space. No position moves.
        serde_saphyr::from_str_with_options(&text.replace('\t', " "), super::syntax::yaml_options())
            .ok()
            .map(Self)
    }

    /// The line and column of the value at `keys`, or of its key.
    pub(super) fn find(&self, keys: &[String], on_key: bool) -> (usize, usize) {
        let (mut value, mut at) = (&self.0, self.0.referenced);
        for name in keys {
            let Some(child) = value.value.0.iter().find(|child| child.name == *name) else { break };
            value = &child.value;
            at = if on_key { child.key } else { value.referenced };
        }
        (at.line() as usize, at.column() as usize)
    }
}

impl<'de> Deserialize<'de> for Children {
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

impl<'de> Visitor<'de> for Children {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    scalars!(
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str),
        visit_unit(),
        visit_none()
    );

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(value) = items.next_element::<Spanned<Self>>()? {
            self.0.push(Child { name: self.0.len().to_string(), key: value.referenced, value });
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = entries.next_entry::<Spanned<String>, _>()? {
            self.0.push(Child { name: key.value, key: key.referenced, value });
        }
        Ok(self)
    }
}
