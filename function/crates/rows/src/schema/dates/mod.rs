//! Dates and times from text: the common spellings, and Spark's patterns.

mod common;
#[cfg(test)]
mod fuzz;
mod pattern;

use chrono::{NaiveDate, NaiveDateTime, NaiveTime, TimeZone};
use chrono_tz::Tz;

pub use self::common::parse;
pub(super) use self::common::{plain_iso, readings};
pub use self::pattern::Pattern;

/// Which comes first in `03/04/2026`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Order {
    Day,
    Month,
}

/// Why text was not read as a date.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Unread {
    NoDate,
    /// It is a date, but its order or its century is not known.
    Ambiguous,
}

/// A date, with as much of a time and an offset as its text has.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Moment {
    pub date: NaiveDate,
    pub time: Option<NaiveTime>,
    /// Seconds east of UTC.
    pub offset: Option<i32>,
}

impl Moment {
    /// What the clock on the wall shows. A date alone is its midnight.
    #[inline]
    pub fn local(&self) -> NaiveDateTime {
        self.date.and_time(self.time.unwrap_or_default())
    }

    /// Microseconds since 1970, in `zone` unless the moment has its own offset. None for a local
    /// time that a change of the clocks skips or repeats.
    #[inline]
    pub fn utc_micros(&self, zone: Tz) -> Option<i64> {
        let local = self.local();
        match self.offset {
            Some(offset) => {
                Some(local.and_utc().timestamp_micros() - i64::from(offset) * 1_000_000)
            }
            None => Some(
                zone.from_local_datetime(&local)
                    .single()?
                    .timestamp_micros(),
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn utc(moment: Option<Moment>) -> String {
        chrono::DateTime::from_timestamp_micros(moment.unwrap().utc_micros(chrono_tz::UTC).unwrap())
            .unwrap()
            .naive_utc()
            .to_string()
    }

    #[test]
    fn clear_spellings_need_no_order() {
        for text in [
            "2026-03-04",
            "2026/3/4",
            "04.03.2026",
            "4 Mar 2026",
            "04-MAR-2026",
            "March 4, 2026",
            "2026-03-04 12:00 AM",
        ] {
            assert_eq!(
                utc(parse(text.as_bytes(), || None).ok()),
                "2026-03-04 00:00:00",
                "{text}"
            );
        }
        assert_eq!(
            utc(parse(b"2026-03-01T10:00:00.1234567+01:00", || None).ok()),
            "2026-03-01 09:00:00.123456"
        );
    }

    #[test]
    fn an_open_order_or_century_is_not_guessed() {
        assert_eq!(parse(b"03/04/2026", || None), Err(Unread::Ambiguous));
        assert_eq!(
            parse(b"31.03.26", || Some(Order::Day)),
            Err(Unread::Ambiguous)
        );
        assert_eq!(
            parse(b"03/31/2026", || Some(Order::Day)),
            Err(Unread::NoDate)
        );
        assert_eq!(parse(b"1.2.3", || None), Err(Unread::NoDate));
    }

    #[test]
    fn digits_that_are_no_part_of_a_time_are_not_dropped() {
        for text in [
            "2026-03-01 10:305",
            "2026-03-01 10:30:001",
            "2026-03-01T10:30.5",
        ] {
            assert_eq!(
                parse(text.as_bytes(), || None),
                Err(Unread::NoDate),
                "{text}"
            );
        }
    }

    #[test]
    fn a_short_year_is_no_year_of_four_digits_whatever_stands_beside_it() {
        for (pattern, text) in [
            ("dd/MM/yyyy HH:mm", "03/04/26 10:00"),
            ("dd/MM/yyyy HH:mm", "03/04/202 10:00"),
            ("dd/MM/yyyy HHmmss", "03/04/26 100026"),
            ("dd/MM/yyyy HH:mm Z", "03/04/00 10:00 +0000"),
            ("yyyy-MM-dd HH:mm:ss.SSSSSS", "26-04-03 10:00:00.002612"),
        ] {
            let read = Pattern::parse(pattern).unwrap().read(text.as_bytes());
            assert_eq!(read, None, "{text}");
        }
        let pattern = Pattern::parse("dd/MM/yyyy HH:mm").unwrap();
        assert_eq!(
            utc(pattern.read(b"03/04/0026 10:00")),
            "0026-04-03 10:00:00"
        );
    }

    #[test]
    fn spark_patterns_are_read() {
        let pattern = Pattern::parse("dd/MM/yy'T'HH:mm[:ss[.SSS]][XXX]").unwrap();
        assert_eq!(utc(pattern.read(b"03/04/99T10:30")), "2099-04-03 10:30:00");
        assert_eq!(
            utc(pattern.read(b"03/04/26T10:30:01.5+02:00")),
            "2026-04-03 08:30:01.500"
        );
        assert_eq!(
            Pattern::parse("dd/MM/yyyy").unwrap().read(b"03/04/26"),
            None
        );
        assert!(
            Pattern::parse("yyyy-mm-dd")
                .unwrap_err()
                .contains("minutes")
        );
    }
}
