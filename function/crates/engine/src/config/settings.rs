//! Options as the user wrote them, and the spellings of their values.

use std::collections::BTreeMap;
use std::fmt::Display;

use landfall_base::error::{Error, Result};
pub use landfall_base::text::parse_size as size;
use landfall_base::time::Millis;
pub use landfall_base::time::parse_duration as duration;
use landfall_rows::schema::dates;
use serde::{Deserialize, Serialize};

use super::{Kind, catalog};

/// The text of each option that was given, by the catalog's spelling of its name.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Settings(BTreeMap<String, String>);

impl Settings {
    /// Sets an option of a stream.
    pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
        self.set_for(Kind::Stream, name, value)
    }

    pub fn set_for(&mut self, kind: Kind, name: &str, value: &str) -> Result<()> {
        self.insert(catalog::canonical(name, kind)?, value);
        Ok(())
    }

    /// A variable in capitals overrides `expect.positive`, which keeps its spelling.
    fn insert(&mut self, name: String, value: &str) {
        let known = self
            .0
            .keys()
            .find(|known| known.eq_ignore_ascii_case(&name));
        self.0.insert(known.cloned().unwrap_or(name), value.into());
    }

    pub(super) fn remove(&mut self, name: &str) -> Option<String> {
        self.0.remove(name)
    }

    pub fn overlay(&mut self, other: &Settings) {
        // Each of the two takes the place of the other.
        if other.given("query").or(other.given("queryFile")).is_some() {
            self.remove("query");
            self.remove("queryFile");
        }
        for (name, value) in &other.0 {
            self.insert(name.clone(), value);
        }
    }

    /// Whose options these are, once they have been checked.
    pub fn kind(&self) -> Kind {
        match self.given("from") {
            Some(_) => Kind::Flow,
            None => Kind::Stream,
        }
    }

    /// The names and values of the options `family.NAME`, in order of their names.
    pub(super) fn family(&self, family: &str) -> Vec<(&str, &str)> {
        let mut members = Vec::new();
        for (option, value) in &self.0 {
            if let Some((first_part, name)) = option.split_once('.')
                && first_part == family
            {
                members.push((name, value.as_str()));
            }
        }
        members
    }

    /// The value that the user gave.
    pub fn given(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// Whether the option was given, and not just as its default spelt out.
    pub(super) fn differs_from_default(&self, name: &str) -> bool {
        match (self.given(name), catalog::default_of(name)) {
            (Some(given), Some(default)) => !given.trim().eq_ignore_ascii_case(default),
            (given, _) => given.is_some(),
        }
    }

    /// The value given, or else the catalog's default.
    pub fn text(&self, name: &str) -> Option<&str> {
        self.given(name).or_else(|| catalog::default_of(name))
    }

    /// The option's value, if it is given or has a default. An error names the option.
    pub fn optional<T, E: Display>(
        &self,
        name: &str,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Result<Option<T>> {
        let Some(text) = self.text(name) else {
            return Ok(None);
        };
        match parse(text) {
            Ok(value) => Ok(Some(value)),
            Err(cause) => Err(Error::Usage(format!("option `{name}`: {cause}"))),
        }
    }

    /// Like `optional`, for an option that must have a value.
    pub fn get<T, E: Display>(
        &self,
        name: &str,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Result<T> {
        self.optional(name, parse)?
            .ok_or_else(|| Error::Usage(format!("option `{name}` must be set")))
    }
}

/// A parser for one of some words, in any letter case.
pub fn choice<T: Copy>(choices: &[(&str, T)]) -> impl Fn(&str) -> Result<T, String> {
    move |text| {
        for (word, value) in choices {
            if word.eq_ignore_ascii_case(text.trim()) {
                return Ok(*value);
            }
        }
        let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
        Err(format!("`{text}` is not one of {}", words.join(", ")))
    }
}

pub fn flag(text: &str) -> Result<bool, String> {
    choice(&[("true", true), ("false", false)])(text)
}

pub fn count(text: &str) -> Result<usize, String> {
    text.trim()
        .parse()
        .map_err(|_| format!("`{text}` is not a whole number"))
}

pub fn positive(text: &str) -> Result<usize, String> {
    match count(text) {
        Ok(number) if number > 0 => Ok(number),
        _ => Err(format!("`{text}` is not a whole number above 0")),
    }
}

pub fn instant(text: &str) -> Result<Millis, String> {
    instant_in(text, chrono_tz::UTC)
}

/// A time, which is in `zone` if it has no offset of its own.
pub fn instant_in(text: &str, zone: chrono_tz::Tz) -> Result<Millis, String> {
    // Databricks writes the zone of these options as `UTC+0`.
    let bare = text.trim().trim_end_matches("UTC+0").trim();
    let moment = dates::parse(bare.as_bytes(), || None).ok();
    let micros = moment.and_then(|moment| moment.utc_micros(zone));
    micros
        .map(|micros| micros.div_euclid(1000))
        .ok_or_else(|| format!("`{text}` is not a time such as 2026-03-01T10:00:00Z"))
}

/// Names with commas between them, each with or without backquotes.
pub fn list(text: &str) -> Result<Vec<String>, String> {
    let names = text.split(',').map(|name| name.trim().trim_matches('`'));
    Ok(names
        .filter(|name| !name.is_empty())
        .map(String::from)
        .collect())
}

/// Any text that is not blank, without the space around it.
pub fn word(text: &str) -> Result<String, String> {
    match text.trim() {
        "" => Err("it cannot be empty".into()),
        word => Ok(word.into()),
    }
}

/// Reads escapes such as `\t`, `\u0001`, `\x01` and `\001`, since control characters are hard to
/// type in a shell or an app setting. Any other backslash stands for itself.
pub fn unescape(text: &str) -> String {
    let mut parts = text.split('\\');
    let mut unescaped = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let (character, rest) = split_escape(part).unwrap_or(('\\', part));
        unescaped.push(character);
        unescaped.push_str(rest);
    }
    unescaped
}

/// The character that the text after a backslash starts by naming, and the rest of that text.
fn split_escape(text: &str) -> Option<(char, &str)> {
    let (letter, rest) = text.split_at_checked(1)?;
    match letter {
        "t" => Some(('\t', rest)),
        "n" => Some(('\n', rest)),
        "r" => Some(('\r', rest)),
        "b" => Some(('\x08', rest)),
        "f" => Some(('\x0c', rest)),
        "\"" => Some(('"', rest)),
        "'" => Some(('\'', rest)),
        "u" => split_code(rest, 4, 16),
        "x" => split_code(rest, 2, 16),
        _ => split_code(text, text.len().min(3), 8),
    }
}

fn split_code(text: &str, digits: usize, radix: u32) -> Option<(char, &str)> {
    let (code, rest) = text.split_at_checked(digits)?;
    let character = char::from_u32(u32::from_str_radix(code, radix).ok()?)?;
    Some((character, rest))
}

/// One ASCII character, or none.
pub fn character(text: &str) -> Result<Option<u8>, String> {
    match unescape(text).as_bytes() {
        br"\\" => Ok(Some(b'\\')),
        [] | [0] => Ok(None),
        [byte] if !matches!(byte, b'\r' | b'\n') => Ok(Some(*byte)),
        _ => Err(format!("`{text}` is not one ASCII character")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_is_a_whole_number_above_zero_and_a_unit() {
        assert_eq!(size("7"), Ok(7));
        assert_eq!(size("10g"), Ok(10 << 30));
        assert_eq!(size(" 512 MiB "), Ok(512 << 20));
        for wrong in ["", "0", "g", "1.5g", "-1", "3x", "99999999999t"] {
            assert!(size(wrong).is_err(), "{wrong}");
        }
    }

    #[test]
    fn escapes_name_characters_and_other_backslashes_stay() {
        for escape in [r"\u0001", r"\x01", r"\001", r"\1"] {
            assert_eq!(unescape(escape), "\x01", "{escape}");
        }
        assert_eq!(unescape(r"|\t\u00a6"), "|\t¦");
        for text in [r"\", r"\\", r"\|", r"\u12", r"\é"] {
            assert_eq!(unescape(text), text);
        }
        assert_eq!(character(r"\\"), Ok(Some(b'\\')));
        assert_eq!(character(r"\u0000"), Ok(None));
    }
}
