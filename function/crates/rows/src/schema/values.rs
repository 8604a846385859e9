//! Reads one token as one type, if it stays the same value, and tells which type a token looks like.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::BTreeSet;

use chrono::NaiveTime;

use super::dates::{self, Moment, Order, Pattern, Unread};
use super::numbers::Code;
use super::record::{Kind, Parents, Record, Role, Style};
use super::spelling::{Ambiguous, Place, Spelling};
use super::{Rules, Scalar, numbers, spelling};

/// How many of a file's columns get a note.
const MAX_NOTES: usize = 20;
/// A double holds every whole number of up to this many digits.
const DIGITS_OF_A_DOUBLE: usize = 15;

/// One record's values, with all that decides how they are read.
pub struct Values<'a> {
    pub record: Record<'a>,
    pub rules: &'a Rules,
    pub spelling: &'a mut Spelling,
    pub notes: &'a mut Notes,
    parents: OnceCell<Parents>,
}

/// What the user should know about a file, with at most one note for each key.
#[derive(Debug, Default)]
pub struct Notes {
    messages: Vec<String>,
    keys: BTreeSet<Vec<u8>>,
}

impl Notes {
    /// Gives the notes, and starts afresh for the next file.
    pub fn take(&mut self) -> Vec<String> {
        std::mem::take(self).messages
    }
}

/// The type that one value looks like.
#[derive(Clone, Copy)]
pub struct Inferred {
    pub scalar: Scalar,
    pub clues: Clues,
}

/// What values show, beyond their types, about whether their column can be a DOUBLE.
#[derive(Debug, Clone, Copy, Default, Hash)]
pub struct Clues {
    /// A long that a double would change.
    pub wide_long: bool,
    /// A double that may be a code: `47E0215`.
    pub code: bool,
    /// A double that cannot be one: `2.5`.
    pub sure_double: bool,
}

impl Clues {
    pub fn add(&mut self, other: Self) {
        self.wide_long |= other.wide_long;
        self.code |= other.code;
        self.sure_double |= other.sure_double;
    }
}

impl<'a> Values<'a> {
    #[inline]
    pub fn new(
        record: Record<'a>,
        rules: &'a Rules,
        spelling: &'a mut Spelling,
        notes: &'a mut Notes,
    ) -> Self {
        Self {
            record,
            rules,
            spelling,
            notes,
            parents: OnceCell::new(),
        }
    }

    /// Tells the user why a value that looks like a number or a time is not read as one.
    #[cold]
    fn note_ambiguous(&mut self, token: usize, why: &str) {
        let key = self.record.key(token);
        if self.notes.keys.len() >= MAX_NOTES || self.notes.keys.contains(key) {
            return;
        }
        self.notes.keys.insert(key.into());
        let name = String::from_utf8_lossy(key);
        let text = String::from_utf8_lossy(self.record.text(token));
        let message = format!("`{text}` in column `{name}` is kept as text: {why}");
        self.notes.messages.push(message);
    }

    /// The token's text in plain spelling, if it could be a number.
    #[inline]
    fn numeral(&mut self, token: usize) -> Option<Cow<'a, [u8]>> {
        let text = self.record.text(token);
        match self.record.kind(token) {
            Kind::Number | Kind::Text | Kind::Typed(Scalar::String) => Some(text.into()),
            Kind::Typed(scalar) if scalar.is_number() => Some(text.into()),
            Kind::Cell => {
                let separator = self.rules.decimal_separator;
                let place = Place {
                    record: self.record,
                    token,
                    parents: &self.parents,
                };
                match self.spelling.number(place, separator) {
                    Ok(numeral) => Some(numeral),
                    Err(Ambiguous) => {
                        let why = "its mark could be decimal or group thousands. \
                                   Set `decimalSeparator`";
                        self.note_ambiguous(token, why);
                        None
                    }
                }
            }
            _ => None,
        }
    }

    /// Only text can be a code. A format's own numbers are numbers in any spelling.
    fn as_code(&self, token: usize) -> Option<Code> {
        numbers::as_code(self.string(token)?)
    }

    /// Whether a value is plainly a number. Unlike `infer`, this asks for no survey and makes no note.
    pub fn is_plain_number(&self, token: usize) -> bool {
        let text = self.record.text(token).trim_ascii();
        match self.record.kind(token) {
            Kind::Number | Kind::Cell if numbers::is_integer(text) => {
                !text.starts_with(b"+") && numbers::long(text).is_some()
            }
            Kind::Number => numbers::double(text).is_some(),
            // Whichever mark is the decimal one, `1.234,5` is a number.
            Kind::Cell if text.contains(&b',') => spelling::is_number_with_marks(text),
            Kind::Cell => numbers::double(text).is_some() && self.as_code(token).is_none(),
            _ => false,
        }
    }

    #[inline]
    pub fn long(&mut self, token: usize) -> Option<i64> {
        let numeral = self.numeral(token)?;
        if let Some(long) = numbers::short_integer(&numeral) {
            return Some(long);
        }
        if self.as_code(token) == Some(Code::Likely) {
            return None;
        }
        let long = numbers::long(&numeral);
        if long.is_none() && self.record.token(token).role == Role::Folder {
            // Writers pad the numbers in folder names so that they sort: `day=01`.
            return str::from_utf8(self.record.text(token)).ok()?.parse().ok();
        }
        long
    }

    #[inline]
    pub fn double(&mut self, token: usize) -> Option<f64> {
        match self.record.kind(token) {
            // A float's text is only the shortest that gives the float back, and not its exact value.
            Kind::Typed(Scalar::Float) => self.float(token).map(f64::from),
            _ => numbers::double(&self.numeral(token)?),
        }
    }

    pub fn float(&mut self, token: usize) -> Option<f32> {
        match self.record.kind(token) {
            Kind::Typed(Scalar::Float) => fast_float2::parse(self.record.text(token)).ok(),
            _ => numbers::float(&self.numeral(token)?),
        }
    }

    /// The number times ten to the `scale`, as Arrow holds a decimal.
    pub fn decimal(&mut self, token: usize, precision: u8, scale: u8) -> Option<i128> {
        let scaled = numbers::scaled(&self.numeral(token)?, scale)?;
        (scaled.unsigned_abs() < 10u128.pow(precision.into())).then_some(scaled)
    }

    /// The token's text, if it is a string or a cell.
    fn string(&self, token: usize) -> Option<&'a [u8]> {
        match self.record.kind(token) {
            Kind::Cell => Some(self.record.text(token).trim_ascii()),
            Kind::Text | Kind::Typed(Scalar::String) => Some(self.record.text(token)),
            _ => None,
        }
    }

    #[inline]
    pub fn boolean(&self, token: usize) -> Option<bool> {
        if self.record.kind(token) == Kind::Typed(Scalar::Boolean) {
            return Some(self.record.text(token) == b"true");
        }
        let text = self.string(token)?;
        if text.eq_ignore_ascii_case(b"true") {
            Some(true)
        } else if text.eq_ignore_ascii_case(b"false") {
            Some(false)
        } else {
            None
        }
    }

    /// Reads a date or a time by the stated patterns, or else by the common spellings.
    fn moment(&mut self, token: usize) -> Option<Moment> {
        if let Kind::Typed(Scalar::Date | Scalar::Timestamp | Scalar::TimestampNtz) =
            self.record.kind(token)
        {
            return dates::parse(self.record.text(token), || None).ok();
        }
        let text = self.string(token)?;
        let date_format = self.rules.date_format.as_ref();
        let timestamp_format = self.rules.timestamp_format.as_ref();
        for pattern in [timestamp_format, date_format].into_iter().flatten() {
            if let Some(moment) = pattern.read(text) {
                return Some(moment);
            }
        }

        let mut patterns = [date_format, timestamp_format].into_iter().flatten();
        let stated = patterns.find(|pattern| pattern.order.is_some());
        let place = Place {
            record: self.record,
            token,
            parents: &self.parents,
        };
        let order = || match stated {
            Some(pattern) => pattern.order,
            None => self.spelling.order(place),
        };
        match dates::parse(text, order) {
            Ok(_) if stated.is_some_and(|pattern| is_read_against(pattern, text)) => None,
            Ok(moment) => Some(moment),
            Err(Unread::NoDate) => None,
            Err(Unread::Ambiguous) => {
                let why = "its day, month and year could be read in more than one way. \
                           Set `dateFormat` or `timestampFormat`";
                self.note_ambiguous(token, why);
                None
            }
        }
    }

    /// Days since 1970. A time fits only if it is midnight, in no particular zone.
    pub fn date(&mut self, token: usize) -> Option<i64> {
        let moment = self.moment(token)?;
        let is_midnight = moment.time.is_none_or(|time| time == NaiveTime::MIN);
        if !is_midnight || moment.offset.is_some() {
            return None;
        }
        Some(moment.date.to_epoch_days().into())
    }

    /// Microseconds since 1970, in UTC.
    pub fn timestamp(&mut self, token: usize) -> Option<i64> {
        let micros = self.moment(token)?.utc_micros(self.rules.zone);
        if micros.is_none() {
            self.note_ambiguous(token, "the clocks of `timeZone` skip or repeat that time");
        }
        micros
    }

    /// Microseconds since 1970, in no zone. A time with an offset does not fit, since that would be lost.
    pub fn local_timestamp(&mut self, token: usize) -> Option<i64> {
        let moment = self.moment(token)?;
        if moment.offset.is_some() {
            return None;
        }
        Some(moment.local().and_utc().timestamp_micros())
    }

    /// The type of a token that is no container.
    pub fn infer(&mut self, token: usize) -> Inferred {
        let scalar = match self.record.kind(token) {
            Kind::Typed(scalar) if self.record.style(token) == Style::SelfDescribing => scalar,
            _ if !self.rules.infer_types => Scalar::String,
            Kind::Typed(scalar) => scalar,
            Kind::Text if !self.rules.infer_timestamps => Scalar::String,
            Kind::Cell if self.boolean(token).is_some() => Scalar::Boolean,
            Kind::Text => self.infer_moment(token).unwrap_or(Scalar::String),
            _ => self.infer_number_or_moment(token).unwrap_or(Scalar::String),
        };
        let clues = match scalar {
            Scalar::Long if self.record.text(token).len() > DIGITS_OF_A_DOUBLE => Clues {
                wide_long: self.double(token).is_none(),
                ..Clues::default()
            },
            Scalar::Double if self.as_code(token).is_some() => Clues {
                code: true,
                ..Clues::default()
            },
            _ => Clues {
                sure_double: scalar == Scalar::Double,
                ..Clues::default()
            },
        };
        Inferred { scalar, clues }
    }

    fn infer_number_or_moment(&mut self, token: usize) -> Option<Scalar> {
        // A pattern such as `yyyyMMdd` makes dates of what would be numbers.
        if self.rules.has_date_patterns() {
            self.infer_moment(token)
                .or_else(|| self.infer_number(token))
        } else {
            self.infer_number(token)
                .or_else(|| self.infer_moment(token))
        }
    }

    fn infer_number(&mut self, token: usize) -> Option<Scalar> {
        let text = self.numeral(token)?;
        if !numbers::is_integer(&text) {
            return numbers::double(&text).map(|_| Scalar::Double);
        }
        // A plus sign before whole digits is most often a telephone number's.
        if text.starts_with(b"+") {
            return None;
        }
        numbers::long(&text).map(|_| Scalar::Long)
    }

    fn infer_moment(&mut self, token: usize) -> Option<Scalar> {
        match self.moment(token)?.time {
            Some(_) => Some(Scalar::Timestamp),
            None => Some(Scalar::Date),
        }
    }
}

/// Whether the common spellings would read `text` in the opposite order to the stated pattern's.
/// A value that misses the pattern must not be read so instead.
fn is_read_against(pattern: &Pattern, text: &[u8]) -> bool {
    let is_year_first = text.iter().take(4).all(u8::is_ascii_digit);
    let common_order = if is_year_first {
        Order::Month
    } else {
        Order::Day
    };
    // Where the spelling leaves the order open, it was the pattern's order that was used.
    pattern.year_first == is_year_first
        && pattern.order != Some(common_order)
        && dates::readings(text).is_none()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schema::record::{Span, Tape};

    fn days_since_1970(cell: &str, date_format: &str) -> Option<i64> {
        let rules = Rules {
            date_format: Some(Pattern::parse(date_format).unwrap()),
            ..Rules::default()
        };
        let mut tape = Tape::default();
        let token = tape.push_copy(Kind::Cell, Span::default(), cell.as_bytes());
        let (mut spelling, mut notes) = (Spelling::default(), Notes::default());
        let record = Record::without_source(&tape);
        let mut values = Values::new(record, &rules, &mut spelling, &mut notes);
        values.date(token)
    }

    #[test]
    fn only_a_pattern_with_a_day_says_which_comes_first() {
        assert_eq!(days_since_1970("1970-01-02", "yyyy-MM"), Some(1));
        assert_eq!(days_since_1970("02/01/1970", "MM/yyyy"), None);
        assert_eq!(days_since_1970("02/01/1970", "dd.MM.yyyy"), Some(1));
        assert_eq!(days_since_1970("1970-01-02", "yyyy/dd/MM"), None);
    }
}
