//! Spells values as a cast to `STRING` does.

use chrono::NaiveDate;

use crate::decimal;
use crate::json::variant::spell_variant;
use crate::time::{self, SECOND};
use crate::types::{Type, Unit};
use crate::value::{Failure, Value};

pub fn spell(value: &Value, ty: &Type) -> Result<String, Failure> {
    Ok(match ty {
        _ if value.is_null() => "null".into(),
        Type::Boolean => value.is_true().to_string(),
        Type::Float | Type::Double => float(value.float(), ty),
        Type::Decimal(_, scale) => decimal::spell(value.digits(), *scale),
        Type::String => value.text().into(),
        Type::Binary => utf8(value.bytes().to_vec())?,
        Type::Date => date(time::date(value.int())?),
        Type::Timestamp | Type::TimestampNtz => {
            let moment = time::date_time(value.int())?;
            format!(
                "{} {}{}",
                date(moment.date()),
                moment.format("%H:%M:%S"),
                fraction(value.int().rem_euclid(SECOND))
            )
        }
        Type::Interval(first, last) => interval(value.int(), *first, *last),
        Type::Array(element) => format!(
            "[{}]",
            joined(value.list().iter().map(|item| spell(item, element)))?
        ),
        Type::Map(key, item) => {
            let entry = |entry: &Value| {
                Ok(format!(
                    "{} -> {}",
                    spell(&entry.list()[0], key)?,
                    spell(&entry.list()[1], item)?
                ))
            };
            format!("{{{}}}", joined(value.list().iter().map(entry))?)
        }
        Type::Struct(fields) => {
            let parts = value.list().iter().zip(fields);
            format!(
                "{{{}}}",
                joined(parts.map(|(part, field)| spell(part, &field.ty)))?
            )
        }
        Type::Variant => spell_variant(value)?,
        Type::Null | Type::Byte | Type::Short | Type::Int | Type::Long => value.int().to_string(),
    })
}

/// Spark lets a string hold any bytes, but Arrow and Parquet do not.
fn utf8(bytes: Vec<u8>) -> Result<String, Failure> {
    String::from_utf8(bytes)
        .map_err(|error| Failure::Unsupported(format!("the bytes are not UTF-8: {error}")))
}

fn joined(parts: impl Iterator<Item = Result<String, Failure>>) -> Result<String, Failure> {
    Ok(parts.collect::<Result<Vec<_>, _>>()?.join(", "))
}

/// Java's spelling: plain from 0.001 to under ten million, and with an exponent otherwise.
pub fn float(number: f64, ty: &Type) -> String {
    if number.is_infinite() {
        return if number > 0.0 {
            "Infinity"
        } else {
            "-Infinity"
        }
        .into();
    }
    let is_plain = number == 0.0 || number.is_nan() || (1e-3..1e7).contains(&number.abs());
    let scientific = match (ty, is_plain) {
        (Type::Float, true) => return format!("{:?}", number as f32),
        (_, true) => return format!("{number:?}"),
        (Type::Float, false) => format!("{:E}", number as f32),
        (_, false) => format!("{number:E}"),
    };
    match ty {
        _ if scientific.contains('.') => scientific,
        // Java always gives two digits, and takes the nearest. That matters for the least doubles.
        Type::Float => format!("{:.1E}", number as f32),
        _ => format!("{number:.1E}"),
    }
}

/// chrono, like Java, gives a sign to a year that has more than four digits.
fn date(date: NaiveDate) -> String {
    date.to_string()
}

/// The point and the digits of a part of a second, without zeros at the end.
fn fraction(micros: i64) -> String {
    format!(".{micros:06}")
        .trim_end_matches('0')
        .trim_end_matches('.')
        .into()
}

fn interval(amount: i64, first: Unit, last: Unit) -> String {
    const UNITS: [(Unit, &str); 6] = [
        (Unit::Year, ""),
        (Unit::Month, "-"),
        (Unit::Day, ""),
        (Unit::Hour, " "),
        (Unit::Minute, ":"),
        (Unit::Second, ":"),
    ];
    let mut text = String::from(if amount < 0 { "-" } else { "" });
    let mut rest = amount.unsigned_abs();
    for (unit, separator) in UNITS {
        if (first..=last).contains(&unit) {
            let size = unit.size().unsigned_abs();
            let width = if unit > Unit::Day { 2 } else { 1 };
            text += if unit == first { "" } else { separator };
            text += &format!("{:0width$}", rest / size);
            rest %= size;
        }
    }
    if last == Unit::Second {
        text += &fraction(rest as i64);
    }
    let type_name = Type::Interval(first, last).to_string().to_uppercase();
    type_name.replacen(' ', &format!(" '{text}' "), 1)
}
