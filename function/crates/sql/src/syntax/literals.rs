//! Literals: numbers, text, dates and intervals.

use super::lexer::Token;
use super::parser::{Parsed, Parser};
use crate::cast::{self, from_text};
use crate::decimal::{self, Rounding};
use crate::functions::unhex;
use crate::types::{MAX_PRECISION, Type, Unit};
use crate::value::Value;

type Literal = (Value<'static>, Type);

const TYPED_TEXT: [(&str, Type); 5] = [
    ("DATE", Type::Date),
    ("TIMESTAMP", Type::Timestamp),
    ("TIMESTAMP_LTZ", Type::Timestamp),
    ("TIMESTAMP_NTZ", Type::TimestampNtz),
    ("X", Type::Binary),
];

impl Parser {
    pub fn sees_negative_number(&self) -> bool {
        self.sees("-") && matches!(self.peek(1), Token::Number(_))
    }

    /// None if no literal comes next.
    pub fn literal(&mut self) -> Parsed<Option<Literal>> {
        let at = self.at();
        if let Some(text) = self.signed_number() {
            let literal = number(&text.to_uppercase());
            return literal.map(Some).ok_or_else(|| {
                at.refuse(format!("`{text}` is no number, or does not fit its type"))
            });
        }
        if let Some(text) = self.text() {
            return Ok(Some((text.into(), Type::String)));
        }
        if self.eat("NULL") {
            return Ok(Some((Value::Null, Type::Null)));
        }
        if let Some(truth) = self.eat_one_of(&[("TRUE", true), ("FALSE", false)]) {
            return Ok(Some((truth.into(), Type::Boolean)));
        }
        if self.sees("INTERVAL") && self.sees_amount(1) {
            self.skip(1);
            return self.interval().map(Some);
        }
        if let Token::Text(text) = self.peek(1).clone()
            && let Some((_, ty)) = TYPED_TEXT.into_iter().find(|(word, _)| self.sees(word))
        {
            self.skip(2);
            let value = match ty {
                Type::Binary => unhex(&text).map(Value::from),
                _ => from_text::read(&text, &ty).ok().flatten(),
            };
            let value = value.ok_or_else(|| at.refuse(format!("'{text}' is not a valid {ty}")))?;
            return Ok(Some((value, ty)));
        }
        Ok(None)
    }

    fn signed_number(&mut self) -> Option<String> {
        let sign = if self.sees_negative_number() { "-" } else { "" };
        let Token::Number(digits) = self.peek(sign.len()).clone() else {
            return None;
        };
        self.skip(sign.len() + 1);
        Some(format!("{sign}{digits}"))
    }

    /// Texts that follow one another are one.
    pub fn text(&mut self) -> Option<String> {
        let mut whole: Option<String> = None;
        while let Token::Text(part) = self.peek(0) {
            whole.get_or_insert_default().push_str(part);
            self.skip(1);
        }
        whole
    }

    /// Whether an interval's amount is that far ahead: text, or a number with a unit after it.
    fn sees_amount(&self, ahead: usize) -> bool {
        let ahead = ahead + usize::from(self.is_at(ahead, "-"));
        match (self.peek(ahead), self.peek(ahead + 1)) {
            (Token::Number(_), Token::Word(word)) => interval_unit(word).is_some(),
            (token, _) => matches!(token, Token::Text(_)),
        }
    }

    fn interval(&mut self) -> Parsed<Literal> {
        let at = self.at();
        let mut words = Vec::new();
        while self.sees_amount(0)
            && let Some(amount) = self.signed_number().or_else(|| self.text())
        {
            words.push(amount);
            if matches!(self.peek(0), Token::Word(word) if interval_unit(word).is_some()) {
                words.push(self.name()?);
            }
        }
        let literal = match words.as_slice() {
            [amount, first] if self.eat("TO") => ranged_interval(amount, first, &self.name()?),
            _ => summed_interval(&words.join(" ")),
        };
        literal.ok_or_else(|| {
            at.refuse("this interval is not valid, or mixes months with days and times")
        })
    }
}

/// The text is in upper case.
fn number(text: &str) -> Option<Literal> {
    let digits = text.trim_end_matches(|letter: char| letter.is_ascii_alphabetic());
    let integer = |ty: Type| Some((cast::integer(digits.parse().ok()?, &ty)?, ty));
    let float = |number: f64, ty| number.is_finite().then_some((number.into(), ty));
    match &text[digits.len()..] {
        "Y" => integer(Type::Byte),
        "S" => integer(Type::Short),
        "L" => integer(Type::Long),
        "F" => float(digits.parse::<f32>().ok()?.into(), Type::Float),
        "D" => float(digits.parse().ok()?, Type::Double),
        "BD" => decimal_literal(digits),
        "" if digits.contains('E') => float(digits.parse().ok()?, Type::Double),
        "" => integer(Type::Int)
            .or_else(|| integer(Type::Long))
            .or_else(|| decimal_literal(digits)),
        _ => None,
    }
}

fn decimal_literal(text: &str) -> Option<Literal> {
    let (mantissa, exponent) = text.split_once('E').unwrap_or((text, "0"));
    let fraction = mantissa
        .split_once('.')
        .map_or("", |(_, fraction)| fraction);
    let scale = fraction.len() as i64 - i64::from(exponent.parse::<i32>().ok()?);
    let scale = u8::try_from(scale.max(0)).ok()?;
    let digits = decimal::parse(text, scale.into(), Rounding::Down)?;
    let precision = scale.max(digits.unsigned_abs().to_string().len() as u8);
    (precision <= MAX_PRECISION)
        .then_some((Value::Decimal(digits), Type::Decimal(precision, scale)))
}

/// The unit of the type that a word stands for, and the word's size in months or microseconds.
fn interval_unit(word: &str) -> Option<(Unit, i64)> {
    let word = word.to_lowercase();
    let unit = match word.strip_suffix('s').unwrap_or(&word) {
        "year" => Unit::Year,
        "month" => Unit::Month,
        "week" => return Some((Unit::Day, 7 * Unit::Day.size())),
        "day" => Unit::Day,
        "hour" => Unit::Hour,
        "minute" => Unit::Minute,
        "second" => Unit::Second,
        "millisecond" => return Some((Unit::Second, 1000)),
        "microsecond" => return Some((Unit::Second, 1)),
        _ => return None,
    };
    Some((unit, unit.size()))
}

/// Only seconds may have a fraction.
fn interval_amount(text: &str, size: i64) -> Option<i64> {
    if size == Unit::Second.size() && !text.contains(['e', 'E']) {
        return decimal::parse(text, 6, Rounding::Down)?.try_into().ok();
    }
    text.parse::<i64>().ok()?.checked_mul(size)
}

fn interval_literal(total: i64, first: Unit, last: Unit) -> Option<Literal> {
    let fits = !first.counts_months() || i32::try_from(total).is_ok();
    let is_valid = first <= last && first.counts_months() == last.counts_months() && fits;
    is_valid.then_some((total.into(), Type::Interval(first, last)))
}

/// Reads `1 day 2 hours`.
fn summed_interval(text: &str) -> Option<Literal> {
    let mut words = text.split_whitespace();
    let mut total: i64 = 0;
    let mut units = Vec::new();
    while let Some(amount) = words.next() {
        let (unit, size) = interval_unit(words.next()?)?;
        total = total.checked_add(interval_amount(amount, size)?)?;
        units.push(unit);
    }
    interval_literal(total, *units.iter().min()?, *units.iter().max()?)
}

/// Reads `'1 02:03' DAY TO MINUTE`.
fn ranged_interval(text: &str, first: &str, last: &str) -> Option<Literal> {
    const UNITS: [Unit; 6] = [
        Unit::Year,
        Unit::Month,
        Unit::Day,
        Unit::Hour,
        Unit::Minute,
        Unit::Second,
    ];
    let (first, last) = (interval_unit(first)?.0, interval_unit(last)?.0);
    let mut parts = text
        .strip_prefix(['-', '+'])
        .unwrap_or(text)
        .split(['-', ' ', ':']);
    let mut total: i64 = 0;
    let mut limit = i64::MAX;
    for unit in UNITS
        .into_iter()
        .filter(|unit| (first..=last).contains(unit))
    {
        let amount =
            interval_amount(parts.next()?, unit.size()).filter(|amount| *amount < limit)?;
        total = total.checked_add(amount)?;
        limit = unit.size();
    }
    let sign = if text.starts_with('-') { -1 } else { 1 };
    interval_literal(sign * total, first, last).filter(|_| parts.next().is_none())
}
