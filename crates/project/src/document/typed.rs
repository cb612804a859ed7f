//! Deserializes a JSON value, with structured faults instead of serde's messages.

use std::fmt;

use serde::{
    de::{
        self, DeserializeOwned, Deserializer, Expected, IntoDeserializer, Unexpected, Visitor,
        value::{MapDeserializer, SeqDeserializer},
    },
    forward_to_deserialize_any,
};
use serde_json::Value;
use serde_path_to_error::Segment;

#[derive(Debug, thiserror::Error)]
#[error("{self:?}")]
pub(super) enum Fault {
    UnknownKey {
        key: String,
        known: &'static [&'static str],
    },
    MissingKey(&'static str),
    UnknownChoice {
        given: String,
        known: &'static [&'static str],
    },
    /// The message follows the name of the key.
    Wrong {
        message: String,
        hint: String,
    },
}

/// Returns the value as a `T`, or the path to its first fault.
pub(super) fn read<T: DeserializeOwned>(value: &Value) -> Result<T, (Vec<String>, Fault)> {
    serde_path_to_error::deserialize(Reader(value)).map_err(|error| {
        let keys = error.path().iter().filter_map(|segment| match segment {
            Segment::Seq { index } => Some(index.to_string()),
            Segment::Map { key } => Some(key.clone()),
            Segment::Enum { .. } | Segment::Unknown => None,
        });
        (keys.collect(), error.into_inner())
    })
}

impl de::Error for Fault {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::Wrong {
            message: format!("is wrong: {message}"),
            hint: "`llm-do schema` shows what each key takes".into(),
        }
    }

    fn invalid_type(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        let expected = expected.to_string();
        let (wanted, hint) = match expected.as_str() {
            "a string" | "path string" => ("text", "put the value in quotes"),
            "a sequence" => ("a list", "write it like [first, second]"),
            "a boolean" => ("true or false", "write true or false, without quotes"),
            "f64" => ("a number", "write it like 0.5, without quotes"),
            "u32" | "u64" | "usize" => {
                ("a whole number, 0 or more", "write it like 10, without quotes")
            }
            nonzero if nonzero.starts_with("a nonzero") => {
                ("a whole number, 1 or more", "write it like 10, without quotes")
            }
            _ => ("keys with values", "write it like {key: value}"),
        };
        let found = match found {
            Unexpected::Str(_) => "text".into(),
            Unexpected::Seq => "a list".into(),
            Unexpected::Map => "keys with values".into(),
            Unexpected::Unit => "nothing".into(),
            other => other.to_string().split('`').nth(1).unwrap_or("this").to_owned(),
        };
        Self::Wrong { message: format!("takes {wanted}, not {found}"), hint: hint.into() }
    }

    fn invalid_value(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::invalid_type(found, expected)
    }

    fn unknown_variant(given: &str, known: &'static [&'static str]) -> Self {
        Self::UnknownChoice { given: given.into(), known }
    }

    fn unknown_field(key: &str, known: &'static [&'static str]) -> Self {
        Self::UnknownKey { key: key.into(), known }
    }

    fn missing_field(key: &'static str) -> Self {
        Self::MissingKey(key)
    }
}

struct Reader<'a>(&'a Value);

impl<'de> IntoDeserializer<'de, Fault> for Reader<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

fn entry<'a>((key, value): (&'a String, &'a Value)) -> (&'a str, Reader<'a>) {
    (key, Reader(value))
}

impl<'de> Deserializer<'de> for Reader<'de> {
    type Error = Fault;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        match self.0 {
            Value::Null => visitor.visit_unit(),
            Value::Bool(value) => visitor.visit_bool(*value),
            Value::Number(number) => match (number.as_u64(), number.as_i64()) {
                (Some(whole), _) => visitor.visit_u64(whole),
                (_, Some(negative)) => visitor.visit_i64(negative),
                _ => visitor.visit_f64(number.as_f64().unwrap_or_default()),
            },
            Value::String(text) => visitor.visit_borrowed_str(text),
            Value::Array(items) => {
                visitor.visit_seq(SeqDeserializer::new(items.iter().map(Reader)))
            }
            Value::Object(fields) => {
                visitor.visit_map(MapDeserializer::new(fields.iter().map(entry)))
            }
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        if self.0.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    /// A known key with nothing after it counts as left out.
    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        known: &[&str],
        visitor: V,
    ) -> Result<V::Value, Fault> {
        match self.0 {
            Value::Object(fields) => {
                let given = fields
                    .iter()
                    .filter(|(key, value)| !value.is_null() || !known.contains(&key.as_str()));
                visitor.visit_map(MapDeserializer::new(given.map(entry)))
            }
            // serde would take a list as the fields in their order.
            Value::Array(_) => Err(de::Error::invalid_type(Unexpected::Seq, &visitor)),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        known: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Fault> {
        match self.0 {
            Value::String(text) => visitor.visit_enum(text.as_str().into_deserializer()),
            other => Err(Fault::UnknownChoice { given: other.to_string(), known }),
        }
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct
        newtype_struct seq tuple tuple_struct map identifier ignored_any
    }
}
