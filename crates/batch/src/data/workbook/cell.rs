//! What a cell of a workbook stands for.

use calamine::{DataRef, ExcelDateTime, Style};
use serde_json::Value;

use crate::data::row::{Meaning, NumberFormat, SheetNumber};

/// Up to here a float holds every whole number.
const MAX_EXACT_INTEGER: f64 = (1_u64 << 53) as f64;
/// From here on, an integer that was no number in a workbook is written back as text.
const LONG_NUMBER: f64 = 1e15;
/// The days by which the dates of an old Mac's workbook differ from all others.
const MAC_OFFSET_DAYS: f64 = 1462.0;

/// A cell's value, and how to write it back if that value alone does not tell.
pub(super) fn convert(
    cell: &DataRef<'_>,
    style: Option<&Style>,
    is_from_mac: bool,
) -> (Value, Option<SheetNumber>) {
    let format = style.and_then(|style| style.number_format.as_ref());
    let code = format.map_or("General", |format| &format.format_code);
    let number = format.and_then(|format| u8::try_from(format.format_id?).ok());
    let regional = number.filter(|number| matches!(number, 14..=22 | 27..=36 | 50..=58));
    let kept = |value, meaning| {
        let own = || NumberFormat::Code(code.to_owned().into());
        SheetNumber { value, format: regional.map_or_else(own, NumberFormat::Regional), meaning }
    };
    let value = match cell {
        DataRef::Empty => Value::Null,
        DataRef::Bool(value) => (*value).into(),
        DataRef::Int(value) => (*value).into(),
        DataRef::SharedString(text) => (*text).into(),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => {
            text.as_str().into()
        }
        DataRef::Error(error) => error.to_string().into(),
        DataRef::Float(number) => {
            let is_plain = code.eq_ignore_ascii_case("General") && number.abs() < LONG_NUMBER;
            return (shown(*number, code), (!is_plain).then(|| kept(*number, Meaning::Number)));
        }
        DataRef::DateTime(time) => {
            let (text, meaning) = moment(time);
            let is_day = matches!(meaning, Meaning::Date | Meaning::DateTime);
            let days = time.as_f64() + if is_from_mac && is_day { MAC_OFFSET_DAYS } else { 0.0 };
            return (text.into(), Some(kept(days, meaning)));
        }
    };
    (value, None)
}

fn shown(number: f64, format: &str) -> Value {
    if number.fract() != 0.0 || number.abs() > MAX_EXACT_INTEGER {
        number.into()
    } else if format.len() > 1 && format.bytes().all(|sign| sign == b'0') {
        // The zeros in front of a postal code are a part of it.
        format!("{:01$}", number as i64, format.len()).into()
    } else {
        (number as i64).into()
    }
}

fn moment(time: &ExcelDateTime) -> (String, Meaning) {
    let clock = |ms: u64| {
        let text = format!("{:02}:{:02}:{:02}", ms / 3_600_000, ms / 60_000 % 60, ms / 1000 % 60);
        if ms.is_multiple_of(1000) { text } else { format!("{text}.{:03}", ms % 1000) }
    };
    let days = time.as_f64();
    if time.is_duration() || days < 1.0 {
        let sign = if days < 0.0 { "-" } else { "" };
        let text = clock((days.abs() * SheetNumber::MS_IN_A_DAY).round() as u64);
        let is_time = !time.is_duration() && days >= 0.0;
        return (format!("{sign}{text}"), if is_time { Meaning::Time } else { Meaning::Duration });
    }
    let (year, month, day, hour, minute, second, ms) = time.to_ymd_hms_milli();
    let date = format!("{year:04}-{month:02}-{day:02}");
    let seconds = (u64::from(hour) * 60 + u64::from(minute)) * 60 + u64::from(second);
    match seconds * 1000 + u64::from(ms) {
        0 => (date, Meaning::Date),
        ms => (format!("{date} {}", clock(ms)), Meaning::DateTime),
    }
}
