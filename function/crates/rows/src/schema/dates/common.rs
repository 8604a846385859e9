//! The spellings of dates and times that are read without a pattern.

use chrono::{NaiveDate, NaiveTime};

use super::{Moment, Order, Unread};

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
/// Delta's timestamps count microseconds.
const FRACTION_DIGITS: usize = 6;

/// Asks `order` only for a spelling that leaves it open, and then always: one column has one order.
pub fn parse(text: &[u8], order: impl FnOnce() -> Option<Order>) -> Result<Moment, Unread> {
    if let Some(moment) = plain_iso(text) {
        return Ok(moment);
    }
    let mut cursor = Cursor { rest: text };
    let parts = cursor.date_parts().ok_or(Unread::NoDate)?;
    let clock = cursor.clock().ok_or(Unread::NoDate)?;
    if parts.date(Order::Day).is_none() && parts.date(Order::Month).is_none() {
        return Err(Unread::NoDate);
    }
    let order = match parts.year.digits {
        4 => parts.order.or_else(order).ok_or(Unread::Ambiguous)?,
        2 => return Err(Unread::Ambiguous),
        _ => return Err(Unread::NoDate),
    };
    Ok(Moment {
        date: parts.date(order).ok_or(Unread::NoDate)?,
        time: clock.time,
        offset: clock.offset,
    })
}

/// What a date would be in each order, where it is one.
pub struct Readings {
    pub day_first: Option<NaiveDate>,
    pub month_first: Option<NaiveDate>,
}

/// None unless the text is spelt as a date whose order is open.
pub fn readings(text: &[u8]) -> Option<Readings> {
    let mut cursor = Cursor { rest: text };
    let parts = cursor.date_parts()?;
    if parts.order.is_some() || parts.year.digits != 4 {
        return None;
    }
    cursor.clock()?;
    Some(Readings {
        day_first: parts.date(Order::Day),
        month_first: parts.date(Order::Month),
    })
}

/// `2026-03-01T10:00:00.123Z`, with or without the fraction and the `Z`. Most timestamps are spelt
/// so, and this is quicker than a `Cursor`.
#[inline]
pub fn plain_iso(text: &[u8]) -> Option<Moment> {
    let (fixed, rest) = text.split_first_chunk::<19>()?;
    let marks = [fixed[4], fixed[7], fixed[10], fixed[13], fixed[16]];
    if !matches!(marks, [b'-', b'-', b'T' | b' ', b':', b':']) {
        return None;
    }
    let fraction = rest.strip_suffix(b"Z").unwrap_or(rest);
    let is_utc = fraction.len() < rest.len();
    let micros = match fraction {
        [] => 0,
        [b'.', digits @ ..] if (1..=FRACTION_DIGITS).contains(&digits.len()) => {
            Number::of(digits)?.fraction_in_micros()
        }
        _ => return None,
    };
    let number = |start: usize, end: usize| Some(Number::of(&fixed[start..end])?.value);
    let date = calendar_date(number(0, 4)?, number(5, 7)?, number(8, 10)?)?;
    let time =
        NaiveTime::from_hms_micro_opt(number(11, 13)?, number(14, 16)?, number(17, 19)?, micros)?;
    Some(Moment {
        date,
        time: Some(time),
        offset: is_utc.then_some(0),
    })
}

/// None if there is no such day. The year 0 is a placeholder, as in `0000-01-01`.
#[inline]
fn calendar_date(year: u32, month: u32, day: u32) -> Option<NaiveDate> {
    if year == 0 {
        return None;
    }
    NaiveDate::from_ymd_opt(year as i32, month, day)
}

/// A few digits. How many there are tells `26` from `0026`, and `.5` from `.05`.
#[derive(Clone, Copy)]
struct Number {
    value: u32,
    digits: usize,
}

impl Number {
    /// None unless all of the text is digits.
    #[inline]
    fn of(text: &[u8]) -> Option<Self> {
        let mut value = 0;
        for digit in text {
            if !digit.is_ascii_digit() {
                return None;
            }
            value = value * 10 + u32::from(digit - b'0');
        }
        Some(Self {
            value,
            digits: text.len(),
        })
    }

    #[inline]
    fn fraction_in_micros(self) -> u32 {
        self.value * 10u32.pow((FRACTION_DIGITS - self.digits) as u32)
    }
}

/// A date as it is spelt.
struct DateParts {
    year: Number,
    /// The day and the month, in one order or the other.
    first: u32,
    second: u32,
    /// None where the spelling leaves it open.
    order: Option<Order>,
}

impl DateParts {
    fn date(&self, order: Order) -> Option<NaiveDate> {
        match order {
            Order::Day => calendar_date(self.year.value, self.second, self.first),
            Order::Month => calendar_date(self.year.value, self.first, self.second),
        }
    }
}

/// What follows a date.
#[derive(Default)]
struct Clock {
    time: Option<NaiveTime>,
    offset: Option<i32>,
}

/// Reads text from its start. Each method moves past what it reads.
struct Cursor<'a> {
    rest: &'a [u8],
}

impl Cursor<'_> {
    /// Reads the next byte if it is one of these.
    fn one_of(&mut self, bytes: &[u8]) -> Option<u8> {
        let (first, rest) = self.rest.split_first()?;
        if !bytes.contains(first) {
            return None;
        }
        self.rest = rest;
        Some(*first)
    }

    /// Skips any run of these bytes.
    fn skip(&mut self, bytes: &[u8]) {
        while self.one_of(bytes).is_some() {}
    }

    /// Reads a run of these bytes, which must not be empty.
    fn separator(&mut self, bytes: &[u8]) -> Option<()> {
        self.one_of(bytes)?;
        self.skip(bytes);
        Some(())
    }

    /// Reads the word, in any letter case, if it is next.
    fn word(&mut self, word: &str) -> bool {
        match self.rest.split_at_checked(word.len()) {
            Some((start, rest)) if start.eq_ignore_ascii_case(word.as_bytes()) => {
                self.rest = rest;
                true
            }
            _ => false,
        }
    }

    /// Reads from one digit to `max_digits`.
    fn number(&mut self, max_digits: usize) -> Option<Number> {
        let candidates = self.rest.iter().take(max_digits);
        let count = candidates.take_while(|byte| byte.is_ascii_digit()).count();
        if count == 0 {
            return None;
        }
        let (digits, rest) = self.rest.split_at(count);
        self.rest = rest;
        Number::of(digits)
    }

    fn two_digits(&mut self) -> Option<u32> {
        let number = self.number(2)?;
        (number.digits == 2).then_some(number.value)
    }

    /// Reads a month's English name, or its first three letters.
    fn month_name(&mut self) -> Option<u32> {
        if !self.rest.first()?.is_ascii_alphabetic() {
            return None;
        }
        for (month, name) in (1..).zip(MONTHS) {
            if self.word(name) || self.word(&name[..3]) {
                return Some(month);
            }
        }
        None
    }

    fn date_parts(&mut self) -> Option<DateParts> {
        let Some(first) = self.number(4) else {
            // `March 4, 2026`
            let month = self.month_name()?;
            self.separator(b" -.")?;
            let day = self.number(2)?.value;
            return self.year_after(day, month);
        };
        let mark = self.one_of(b"-/. ")?;
        self.skip(b" ");
        if let Some(month) = self.month_name() {
            // `4 Mar 2026`
            return self.year_after(first.value, month);
        }
        if mark == b' ' {
            return None;
        }
        let second = self.number(2)?.value;
        self.one_of(&[mark])?;
        match first.digits {
            // `2026-03-04`
            4 => Some(DateParts {
                year: first,
                first: second,
                second: self.number(2)?.value,
                order: Some(Order::Month),
            }),
            // `04/03/2026`, or `04.03.2026`: those who write points put the day first.
            1 | 2 => Some(DateParts {
                year: self.number(4)?,
                first: first.value,
                second,
                order: (mark == b'.').then_some(Order::Day),
            }),
            _ => None,
        }
    }

    /// Reads the year of a date whose month has a name.
    fn year_after(&mut self, day: u32, month: u32) -> Option<DateParts> {
        self.separator(b" -/.,")?;
        Some(DateParts {
            year: self.number(4)?,
            first: day,
            second: month,
            order: Some(Order::Day),
        })
    }

    /// Reads all that follows the date: nothing, or a time with or without an offset.
    fn clock(&mut self) -> Option<Clock> {
        if self.rest.is_empty() {
            return Some(Clock::default());
        }
        self.separator(b"Tt, ")?;
        let time = self.time()?;
        self.skip(b" ");
        let is_utc = self.word("z") || self.word("utc") || self.word("gmt");
        let offset = match self.one_of(b"+-") {
            Some(b'-') => Some(-self.offset_seconds()?),
            Some(_) => Some(self.offset_seconds()?),
            None => is_utc.then_some(0),
        };
        self.rest.is_empty().then_some(Clock {
            time: Some(time),
            offset,
        })
    }

    /// `9:30`, `09:30:15.25` or `9:30 PM`.
    fn time(&mut self) -> Option<NaiveTime> {
        let hour = self.number(2)?.value;
        self.one_of(b":")?;
        let minute = self.two_digits()?;
        let mut second = 0;
        let mut micros = 0;
        if self.one_of(b":").is_some() {
            second = self.two_digits()?;
            if self.one_of(b".,").is_some() {
                micros = self.number(FRACTION_DIGITS)?.fraction_in_micros();
                self.skip(b"0123456789");
            }
        }
        self.skip(b" ");
        NaiveTime::from_hms_micro_opt(self.hour_of_day(hour)?, minute, second, micros)
    }

    /// Reads `AM` or `PM` if it is next, and gives the hour on a clock of 24.
    fn hour_of_day(&mut self, hour: u32) -> Option<u32> {
        let half_begins_at = if self.word("am") {
            0
        } else if self.word("pm") {
            12
        } else {
            return Some(hour);
        };
        let is_on_the_dial = (1..=12).contains(&hour);
        is_on_the_dial.then_some(half_begins_at + hour % 12)
    }

    /// What follows an offset's sign: `01`, `0130` or `01:30`.
    fn offset_seconds(&mut self) -> Option<i32> {
        let hours = self.two_digits()?;
        self.one_of(b":");
        let minutes = if self.rest.is_empty() {
            0
        } else {
            self.two_digits()?
        };
        if hours > 18 || minutes >= 60 {
            return None;
        }
        Some((hours * 3600 + minutes * 60) as i32)
    }
}
