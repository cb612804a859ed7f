//! What a stored value of Parquet stands for.

use base64::{Engine, engine::general_purpose::STANDARD};
use chrono::{DateTime, NaiveDateTime};
use num_bigint::BigInt;
use parquet::{
    basic::{ConvertedType, LogicalType, TimeUnit, Type},
    schema::types::ColumnDescriptor,
};
use serde_json::Value;

use super::leaf::Leaf;
use crate::data::row::{Meaning, NumberFormat, SheetNumber, set_text};

const SECONDS_IN_A_DAY: i64 = 86_400;
const NANOS_IN_A_SECOND: i64 = 1_000_000_000;
/// A workbook's days are right only from 1 March 1900, and end with the year 9999.
const SHEET_DAYS: std::ops::Range<f64> = 61.0..2_958_466.0;
/// A workbook keeps this many digits of a number.
const SHEET_DIGITS: usize = 15;

#[derive(Clone, Copy)]
enum Sense {
    Plain,
    Unsigned,
    Decimal { scale: usize },
    Date,
    Time { per_second: i64 },
    Timestamp { per_second: i64, is_utc: bool },
    Uuid,
    HalfFloat,
}

pub(super) struct Converter {
    stored: Type,
    sense: Sense,
}

impl Converter {
    pub(super) fn of(column: &ColumnDescriptor) -> Self {
        use ConvertedType as Old;
        let per_second = |unit: &TimeUnit| match unit {
            TimeUnit::MILLIS => 1000,
            TimeUnit::MICROS => 1_000_000,
            TimeUnit::NANOS => NANOS_IN_A_SECOND,
        };
        // Older files have only the second kind of annotation.
        let sense = match (column.logical_type_ref(), column.converted_type()) {
            (Some(LogicalType::Timestamp(it)), _) => Sense::Timestamp {
                per_second: per_second(&it.unit),
                is_utc: it.is_adjusted_to_u_t_c,
            },
            (Some(LogicalType::Time(it)), _) => Sense::Time { per_second: per_second(&it.unit) },
            (Some(LogicalType::Uuid), _) => Sense::Uuid,
            (Some(LogicalType::Float16), _) => Sense::HalfFloat,
            (_, Old::TIMESTAMP_MILLIS) => Sense::Timestamp { per_second: 1000, is_utc: true },
            (_, Old::TIMESTAMP_MICROS) => Sense::Timestamp { per_second: 1_000_000, is_utc: true },
            (_, Old::TIME_MILLIS) => Sense::Time { per_second: 1000 },
            (_, Old::TIME_MICROS) => Sense::Time { per_second: 1_000_000 },
            (_, Old::DATE) => Sense::Date,
            (_, Old::DECIMAL) => {
                Sense::Decimal { scale: column.type_scale().clamp(0, 1000) as usize }
            }
            (_, Old::UINT_8 | Old::UINT_16 | Old::UINT_32 | Old::UINT_64) => Sense::Unsigned,
            _ => Sense::Plain,
        };
        Self { stored: column.physical_type(), sense }
    }

    /// Puts the value `at` of `leaf` into `cell`, and gives the number that a workbook would hold for
    /// it, if there is one. `None` if the leaf has no such value.
    pub(super) fn convert(
        &self,
        leaf: &Leaf,
        at: usize,
        cell: &mut Value,
    ) -> Option<Option<SheetNumber>> {
        let (value, number) = match self.stored {
            Type::BOOLEAN => ((*leaf.bools.get(at)?).into(), None),
            Type::INT32 if matches!(self.sense, Sense::Unsigned) => {
                ((*leaf.int32s.get(at)? as u32).into(), None)
            }
            Type::INT32 => self.of_integer((*leaf.int32s.get(at)?).into()),
            Type::INT64 => self.of_integer(*leaf.int64s.get(at)?),
            Type::INT96 => {
                let time = leaf.int96s.get(at)?;
                let nanos = (i64::from(time.data()[1]) << 32) | i64::from(time.data()[0]);
                let seconds = time.to_seconds();
                timestamp(seconds, nanos.rem_euclid(NANOS_IN_A_SECOND), false)
            }
            Type::FLOAT => (of_narrow_float(*leaf.floats.get(at)?), None),
            Type::DOUBLE => (of_float(*leaf.doubles.get(at)?), None),
            Type::BYTE_ARRAY | Type::FIXED_LEN_BYTE_ARRAY => {
                let fixed = || leaf.fixed_arrays.get(at).map(|array| array.data());
                let bytes = leaf.byte_arrays.get(at).map(|array| array.data()).or_else(fixed)?;
                if let (Sense::Plain, Ok(text)) = (self.sense, str::from_utf8(bytes)) {
                    set_text(cell, text);
                    return Some(None);
                }
                self.of_bytes(bytes)
            }
        };
        *cell = value;
        Some(number)
    }

    fn of_integer(&self, integer: i64) -> (Value, Option<SheetNumber>) {
        let split = |per_second: i64| {
            let nanos = integer.rem_euclid(per_second) * (NANOS_IN_A_SECOND / per_second);
            (integer.div_euclid(per_second), nanos)
        };
        match self.sense {
            Sense::Unsigned => ((integer as u64).into(), None),
            Sense::Decimal { scale } => decimal(&integer.to_string(), scale),
            Sense::Date => {
                let Some(time) = time_at(integer.saturating_mul(SECONDS_IN_A_DAY), 0) else {
                    return (integer.into(), None);
                };
                (
                    time.date().to_string().into(),
                    day_in_sheet(integer as f64, "yyyy-mm-dd", Meaning::Date),
                )
            }
            Sense::Time { per_second } => {
                let (seconds, nanos) = split(per_second);
                let value = integer as f64 / (per_second * SECONDS_IN_A_DAY) as f64;
                let text = time_at(seconds, nanos).unwrap_or_default().time().to_string();
                (
                    text.into(),
                    Some(SheetNumber { value, format: "hh:mm:ss".into(), meaning: Meaning::Time }),
                )
            }
            Sense::Timestamp { per_second, is_utc } => {
                let (seconds, nanos) = split(per_second);
                timestamp(seconds, nanos, is_utc)
            }
            Sense::Plain | Sense::Uuid | Sense::HalfFloat => (integer.into(), None),
        }
    }

    fn of_bytes(&self, bytes: &[u8]) -> (Value, Option<SheetNumber>) {
        let hex = |part: &[u8]| part.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
        let value = match (self.sense, bytes) {
            (Sense::Decimal { scale }, _) => {
                return decimal(&BigInt::from_signed_bytes_be(bytes).to_string(), scale);
            }
            (Sense::HalfFloat, &[low, high]) => {
                of_narrow_float(half::f16::from_le_bytes([low, high]).to_f32())
            }
            (Sense::Uuid, _) if bytes.len() == 16 => {
                [0..4, 4..6, 6..8, 8..10, 10..16].map(|part| hex(&bytes[part])).join("-").into()
            }
            _ => STANDARD.encode(bytes).into(),
        };
        (value, None)
    }
}

/// JSON has no such numbers, and pandas writes NaN for a missing value.
fn of_float(number: f64) -> Value {
    if number.is_infinite() { number.to_string().into() } else { number.into() }
}

/// By way of its shortest digits, so that 0.1 does not become 0.10000000149011612.
fn of_narrow_float(number: f32) -> Value {
    of_float(number.to_string().parse().unwrap_or(number.into()))
}

/// As text, which keeps every digit.
fn decimal(unscaled: &str, scale: usize) -> (Value, Option<SheetNumber>) {
    let (sign, digits) = unscaled.strip_prefix('-').map_or(("", unscaled), |digits| ("-", digits));
    let padded = format!("{digits:0>0$}", scale + 1);
    let (whole, fraction) = padded.split_at(padded.len() - scale);
    let point = if scale == 0 { "" } else { "." };
    let text = format!("{sign}{whole}{point}{fraction}");
    let format =
        NumberFormat::Code(format!("0{point}{}", "0".repeat(scale.min(SHEET_DIGITS))).into());
    let value = text.parse().ok().filter(|_| digits.trim_end_matches('0').len() <= SHEET_DIGITS);
    (text.into(), value.map(|value| SheetNumber { value, format, meaning: Meaning::Number }))
}

fn time_at(seconds: i64, nanos: i64) -> Option<NaiveDateTime> {
    DateTime::from_timestamp(seconds, nanos as u32).map(|time| time.naive_utc())
}

fn timestamp(seconds: i64, nanos: i64, is_utc: bool) -> (Value, Option<SheetNumber>) {
    let Some(time) = time_at(seconds, nanos) else { return (seconds.into(), None) };
    let days = (seconds as f64 + nanos as f64 / 1e9) / SECONDS_IN_A_DAY as f64;
    let (zone, format) =
        if is_utc { ("Z", r#"yyyy-mm-dd hh:mm:ss "UTC""#) } else { ("", "yyyy-mm-dd hh:mm:ss") };
    (format!("{time}{zone}").into(), day_in_sheet(days, format, Meaning::DateTime))
}

fn day_in_sheet(since_1970: f64, format: &'static str, meaning: Meaning) -> Option<SheetNumber> {
    let value = since_1970 + SheetNumber::UNIX_EPOCH;
    SHEET_DAYS.contains(&value).then(|| SheetNumber { value, format: format.into(), meaning })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_decimal_keeps_its_digits_and_its_sign() {
        assert_eq!(decimal("-5", 2).0, "-0.05");
        assert_eq!(decimal("1250", 2).0, "12.50");
        assert_eq!(decimal("7", 0).0, "7");
    }

    #[test]
    fn what_a_workbook_cannot_hold_stays_text() {
        assert_eq!(decimal("12345678901234567", 2).1, None);
        assert_eq!(timestamp(-3_000_000_000, 0, false).1, None);
        assert_eq!(timestamp(43_200, 0, false).1.unwrap().value, 25_569.5);
    }
}
