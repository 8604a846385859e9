//! Spark's patterns for dates and times, which are translated for chrono to read.

use std::iter::Peekable;
use std::str::Chars;

use chrono::format::{Item, Numeric, Parsed, StrftimeItems};

use super::{Moment, Order};

/// Each optional section doubles a pattern's variants, so their number needs a bound.
const MAX_VARIANTS: usize = 64;
/// Bounds the recursion into optional sections.
const MAX_SECTIONS: usize = 100;

/// A `dateFormat` or `timestampFormat`.
#[derive(Debug, Clone)]
pub struct Pattern {
    /// One for each choice of the optional sections.
    variants: Vec<Vec<Item<'static>>>,
    /// None if it has no day, as `yyyy-MM` has none.
    pub order: Option<Order>,
    pub year_first: bool,
}

impl Pattern {
    pub fn parse(pattern: &str) -> Result<Self, String> {
        if pattern.matches('[').count() > MAX_SECTIONS {
            return Err(format!(
                "a pattern has at most {MAX_SECTIONS} optional sections"
            ));
        }
        let formats = translate(&mut pattern.chars().peekable())?;
        let fullest = &formats[0];
        let day_at = first_position(fullest, &["%d", "%j"]);
        let month_at = first_position(fullest, &["%m", "%b", "%B", "%j"]);
        let year_at = first_position(fullest, &["%Y", "%y"]);
        if year_at.is_none() || month_at.is_none() {
            return Err(format!(
                "`{pattern}` needs a year (yyyy) and a month (MM; mm is minutes)"
            ));
        }
        let mut variants = Vec::new();
        for format in &formats {
            let items = StrftimeItems::new(format).parse_to_owned();
            variants.push(items.map_err(|_| format!("`{pattern}` is not a pattern"))?);
        }
        let order = match day_at {
            None => None,
            Some(_) if day_at < month_at => Some(Order::Day),
            Some(_) => Some(Order::Month),
        };
        Ok(Self {
            variants,
            order,
            year_first: year_at < month_at,
        })
    }

    pub fn read(&self, text: &[u8]) -> Option<Moment> {
        let text = str::from_utf8(text).ok()?;
        let mut variants = self.variants.iter();
        variants.find_map(|items| read_variant(items, text))
    }
}

fn first_position(format: &str, specifiers: &[&str]) -> Option<usize> {
    let positions = specifiers.iter().filter_map(|it| format.find(it));
    positions.min()
}

/// Reads text by one variant. A missing day is the month's first, and missing minutes are 0.
fn read_variant(items: &[Item], text: &str) -> Option<Moment> {
    let mut parsed = Parsed::new();
    chrono::format::parse(&mut parsed, text, items.iter()).ok()?;
    if parsed.year_mod_100().is_some() {
        // As in Spark, `yy` is in this century.
        parsed.set_year_div_100(20).ok()?;
    } else if parsed.year()? < 1000 && !has_year_in_full(items, text) {
        return None;
    }
    if parsed.day().is_none() && parsed.ordinal().is_none() {
        parsed.set_day(1).ok()?;
    }
    let mut time = None;
    if parsed.hour_mod_12().is_some() {
        if parsed.minute().is_none() {
            parsed.set_minute(0).ok()?;
        }
        time = Some(parsed.to_naive_time().ok()?);
    }
    Some(Moment {
        date: parsed.to_naive_date().ok()?,
        time,
        offset: parsed.offset(),
    })
}

/// chrono would take `26` for `yyyy`, where only `0026` is that year.
fn has_year_in_full(items: &[Item], text: &str) -> bool {
    let is_year = |item: &Item| matches!(item, Item::Numeric(Numeric::Year, _));
    let before_year = items.iter().take_while(|item| !is_year(item));
    let Ok(rest) = chrono::format::parse_and_remainder(&mut Parsed::new(), text, before_year)
    else {
        return false;
    };
    let year = rest.trim_start().trim_start_matches(['+', '-']);
    year.bytes().take_while(u8::is_ascii_digit).count() >= 4
}

/// Spark's letters as chrono's, up to the end of an optional section. The fullest variant is first.
fn translate(pattern: &mut Peekable<Chars>) -> Result<Vec<String>, String> {
    let mut variants = vec![String::new()];
    while let Some(first) = pattern.next() {
        let endings = match first {
            ']' => break,
            '[' => {
                let mut with_and_without = translate(pattern)?;
                with_and_without.push(String::new());
                with_and_without
            }
            _ => vec![translate_element(first, pattern)?],
        };
        let mut longer = Vec::new();
        for start in &variants {
            longer.extend(endings.iter().map(|ending| format!("{start}{ending}")));
        }
        longer.truncate(MAX_VARIANTS);
        variants = longer;
    }
    Ok(variants)
}

/// Translates what begins with `first`: quoted text, a run of one letter, or a mark.
fn translate_element(first: char, rest: &mut Peekable<Chars>) -> Result<String, String> {
    let literal = match first {
        '\'' => rest.take_while(|next| *next != '\'').collect(),
        '.' if rest.peek() == Some(&'S') => {
            skip_run('S', rest);
            return Ok("%.f".into());
        }
        letter if letter.is_ascii_alphabetic() => {
            let count = 1 + skip_run(letter, rest);
            return specifier(letter, count).map(String::from);
        }
        mark => mark.to_string(),
    };
    Ok(literal.replace('%', "%%"))
}

/// Skips all of this letter that come next, and gives their count.
fn skip_run(letter: char, pattern: &mut Peekable<Chars>) -> usize {
    let mut count = 0;
    while pattern.next_if_eq(&letter).is_some() {
        count += 1;
    }
    count
}

/// chrono's specifier for a run of one of Spark's letters.
fn specifier(letter: char, count: usize) -> Result<&'static str, String> {
    Ok(match (letter, count) {
        ('y' | 'u', 2) => "%y",
        ('y' | 'u', _) => "%Y",
        ('M' | 'L', 1 | 2) => "%m",
        ('M' | 'L', 3) => "%b",
        ('M' | 'L', 4) => "%B",
        ('d', 1 | 2) => "%d",
        ('D', 3) => "%j",
        ('E', _) => "%A",
        ('H', 1 | 2) => "%H",
        ('h', 1 | 2) => "%I",
        ('a', 1) => "%p",
        ('m', 1 | 2) => "%M",
        ('s', 1 | 2) => "%S",
        ('S', 3) => "%3f",
        ('S', 6) => "%6f",
        ('S', 9) => "%9f",
        ('X' | 'x' | 'Z', _) => "%#z",
        _ => {
            return Err(format!(
                "the pattern letters `{}` are not supported",
                letter.to_string().repeat(count)
            ));
        }
    })
}
