//! The type of a column that is not copied from a Parquet file.

use parquet::{
    basic::{LogicalType, Repetition, TimeUnit, Type as Stored},
    errors::Result,
    schema::types::Type,
};
use serde_json::Value;

use crate::{
    data::{Meaning, SheetNumber, parquet::Leaf},
    output::table::Cell,
};

/// Up to here a float holds every whole number.
const MAX_EXACT_INTEGER: u64 = 1 << 53;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ColumnType {
    /// It has had only empty cells.
    Unknown,
    Bool,
    Integer,
    /// An integer that a float would round.
    LongInteger,
    Float,
    Date,
    DateTime,
    Time,
    /// Any value can be written as text, and a list or an object then is JSON.
    Text,
}

impl ColumnType {
    /// From a type of JSON Schema.
    pub(super) fn named(name: &str) -> Self {
        match name {
            "boolean" => Self::Bool,
            "integer" => Self::Integer,
            "number" => Self::Float,
            _ => Self::Unknown,
        }
    }

    pub(super) fn of(cell: &Cell<'_>) -> Self {
        let Cell::Value(value, number) = cell else { return Self::Float };
        match (&**value, number.map(|number| number.meaning)) {
            (_, Some(Meaning::Date)) => Self::Date,
            (_, Some(Meaning::DateTime)) => Self::DateTime,
            (_, Some(Meaning::Time)) => Self::Time,
            (Value::Null, _) => Self::Unknown,
            (Value::Bool(_), _) => Self::Bool,
            (Value::Number(number), _) => match number.as_i64() {
                Some(integer) if integer.unsigned_abs() <= MAX_EXACT_INTEGER => Self::Integer,
                Some(_) => Self::LongInteger,
                None if number.is_f64() => Self::Float,
                None => Self::Text,
            },
            _ => Self::Text,
        }
    }

    /// The type that holds the values of both.
    pub(super) fn widened(self, other: Self) -> Self {
        let holds = |wide: Self, narrow: Self| {
            wide == narrow
                || narrow == Self::Unknown
                || matches!(
                    (wide, narrow),
                    (Self::Float | Self::LongInteger, Self::Integer) | (Self::DateTime, Self::Date)
                )
        };
        if holds(self, other) {
            self
        } else if holds(other, self) {
            other
        } else {
            Self::Text
        }
    }

    pub(super) fn field(self, name: &str) -> Result<Type> {
        let (stored, logical) = match self {
            Self::Bool => (Stored::BOOLEAN, None),
            Self::Integer | Self::LongInteger => (Stored::INT64, None),
            Self::Float => (Stored::DOUBLE, None),
            Self::Date => (Stored::INT32, Some(LogicalType::Date)),
            Self::DateTime => {
                (Stored::INT64, Some(LogicalType::timestamp(false, TimeUnit::MILLIS)))
            }
            Self::Time => (Stored::INT32, Some(LogicalType::time(false, TimeUnit::MILLIS))),
            Self::Unknown | Self::Text => (Stored::BYTE_ARRAY, Some(LogicalType::String)),
        };
        let field = Type::primitive_type_builder(name, stored).with_logical_type(logical);
        field.with_repetition(Repetition::OPTIONAL).build()
    }

    /// Adds `cell`, which this type holds, to `leaf`.
    pub(super) fn push(self, cell: &Cell<'_>, leaf: &mut Leaf) {
        let (value, days) = match cell {
            Cell::Value(value, number) => (&**value, number.map_or(0.0, |number| number.value)),
            Cell::Cost(usd) => (&Value::from(*usd), 0.0),
        };
        leaf.definitions.push(i16::from(!value.is_null()));
        let since_1970 = days - SheetNumber::UNIX_EPOCH;
        let ms = |days: f64| (days * SheetNumber::MS_IN_A_DAY).round();
        match self {
            _ if value.is_null() => {}
            Self::Bool => leaf.bools.extend(value.as_bool()),
            Self::Integer | Self::LongInteger => leaf.int64s.extend(value.as_i64()),
            Self::Float => leaf.doubles.extend(value.as_f64()),
            Self::Date => leaf.int32s.push(since_1970.round() as i32),
            Self::DateTime => leaf.int64s.push(ms(since_1970) as i64),
            Self::Time => leaf.int32s.push(ms(days) as i32),
            Self::Unknown | Self::Text => {
                leaf.byte_arrays.push(cell.text().into_owned().into_bytes().into());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::ColumnType::*;

    #[test]
    fn no_value_is_rounded_to_fit_its_column() {
        assert_eq!(Integer.widened(Float), Float);
        assert_eq!(Float.widened(LongInteger), Text);
        assert_eq!(Date.widened(DateTime).widened(Unknown), DateTime);
        assert_eq!(Bool.widened(Integer), Text);
    }
}
