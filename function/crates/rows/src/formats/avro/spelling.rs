//! Avro's numbers, dates and other logical types as the text that a tape holds.

use apache_avro::types::Value;
use apache_avro::{Duration, Schema};
use chrono::{DateTime, NaiveDate, NaiveTime, SecondsFormat, TimeDelta};
use num_bigint::BigInt;

/// A schema can state any scale, and each value would be padded to it.
const SCALE_LIMIT: usize = 10_000;

/// None if the value is out of range.
pub fn spell(value: &Value, schema: &Schema) -> Option<String> {
    Some(match (value, schema) {
        (Value::Boolean(flag), _) => flag.to_string(),
        (Value::Int(number), _) => number.to_string(),
        (Value::Long(number), _) => number.to_string(),
        (Value::Float(number), _) => ryu::Buffer::new().format(*number).into(),
        (Value::Double(number), _) => ryu::Buffer::new().format(*number).into(),
        (Value::Date(days), _) => NaiveDate::from_epoch_days(*days)?.to_string(),
        (Value::TimestampMillis(millis), _) => instant(millis.checked_mul(1000)?)?,
        (Value::TimestampMicros(micros), _) => instant(*micros)?,
        (Value::TimestampNanos(nanos), _) => instant(nanos.div_euclid(1000))?,
        (Value::LocalTimestampMillis(millis), _) => local_time(millis.checked_mul(1000)?)?,
        (Value::LocalTimestampMicros(micros), _) => local_time(*micros)?,
        (Value::LocalTimestampNanos(nanos), _) => local_time(nanos.div_euclid(1000))?,
        (Value::TimeMillis(millis), _) => time_of_day(i64::from(*millis) * 1000),
        (Value::TimeMicros(micros), _) => time_of_day(*micros),
        (Value::Uuid(uuid), _) => uuid.to_string(),
        (Value::BigDecimal(number), _) => number.to_string(),
        (Value::Duration(span), _) => iso_duration(span),
        (Value::Decimal(number), Schema::Decimal(sizes)) if sizes.scale < SCALE_LIMIT => {
            let unscaled = BigInt::from_signed_bytes_be(&Vec::try_from(number).ok()?);
            decimal(&unscaled, sizes.scale)
        }
        _ => return None,
    })
}

fn instant(micros: i64) -> Option<String> {
    let moment = DateTime::from_timestamp_micros(micros)?;
    Some(moment.to_rfc3339_opts(SecondsFormat::AutoSi, true))
}

fn local_time(micros: i64) -> Option<String> {
    let moment = DateTime::from_timestamp_micros(micros)?.naive_utc();
    // chrono's `Debug` is ISO 8601.
    Some(format!("{moment:?}"))
}

/// One that lies outside the day, as 24:00 does, keeps its hours and its sign.
fn time_of_day(micros: i64) -> String {
    const HOUR: u64 = 3_600_000_000;
    let sign = if micros < 0 { "-" } else { "" };
    let (hours, rest) = (micros.unsigned_abs() / HOUR, micros.unsigned_abs() % HOUR);
    let within_hour = NaiveTime::MIN + TimeDelta::microseconds(rest as i64);
    format!("{sign}{hours:02}:{}", within_hour.format("%M:%S%.f"))
}

fn iso_duration(span: &Duration) -> String {
    let months = u32::from(span.months());
    let days = u32::from(span.days());
    let millis = u32::from(span.millis());
    format!("P{months}M{days}DT{}.{:03}S", millis / 1000, millis % 1000)
}

fn decimal(unscaled: &BigInt, scale: usize) -> String {
    if scale == 0 {
        return unscaled.to_string();
    }
    let sign = if *unscaled < BigInt::ZERO { "-" } else { "" };
    let digits = format!(
        "{:0>width$}",
        unscaled.magnitude().to_string(),
        width = scale + 1
    );
    let (whole, fraction) = digits.split_at(digits.len() - scale);
    format!("{sign}{whole}.{fraction}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_outside_the_day_does_not_wrap_around() {
        assert_eq!(time_of_day(3_723_500_000), "01:02:03.500");
        assert_eq!(time_of_day(86_400_000_000), "24:00:00");
        assert_eq!(time_of_day(-1), "-00:00:00.000001");
    }

    #[test]
    fn a_decimal_has_as_many_places_as_its_scale() {
        assert_eq!(decimal(&BigInt::from(-5), 2), "-0.05");
        assert_eq!(decimal(&BigInt::from(12300), 2), "123.00");
        assert_eq!(decimal(&BigInt::from(-7), 0), "-7");
    }
}
