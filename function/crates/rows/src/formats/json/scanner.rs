//! One JSON value onto a tape.
//!
//! This is written by hand for speed alone. Filling the same tape through jiter 0.21, which can also
//! give places and numbers as written, took 1.4 times the CPU time on the `json` benchmark's records
//! (0.20 s against 0.14 s for 100 MB, the best of 12 runs on an AMD EPYC). jiter also refuses a
//! string with half a surrogate pair, and copies one with escapes twice. It only words the errors.

use jiter::Jiter;

use super::escapes;
use crate::formats::lexer::Lexer;
use crate::schema::Scalar;
use crate::schema::record::{Kind, Span, Tape};

#[derive(Clone, Copy)]
pub struct Limits {
    /// The most containers that may be open at once.
    pub depth: usize,
    pub values: usize,
}

#[derive(Debug, PartialEq)]
pub enum Fault {
    /// It is wrong at this place, or the text ends there.
    Syntax(usize),
    TooDeep,
    TooManyValues,
}

#[derive(Debug, PartialEq)]
pub struct Scanned {
    pub length: usize,
    /// Whether half of a surrogate pair was read as U+FFFD.
    pub has_half_character: bool,
}

/// Pushes the value that `text` starts with onto the tape.
/// `text` is valid UTF-8, except that it may end within a character.
#[inline]
pub fn scan(text: &[u8], tape: &mut Tape, limits: Limits) -> Result<Scanned, Fault> {
    let mut scanner = Scanner {
        text: Lexer(text),
        tape,
        max_values: limits.values,
        has_half_character: false,
    };
    Ok(Scanned {
        length: scanner.value(0, Span::default(), limits.depth)?,
        has_half_character: scanner.has_half_character,
    })
}

/// What is wrong with a value that could not be scanned.
pub fn describe_fault(text: &[u8]) -> String {
    match Jiter::new(text).with_allow_inf_nan().next_skip() {
        Err(error) => error.error_type.to_string(),
        Ok(()) => "it is not valid JSON".into(),
    }
}

/// Each step takes a place in the text, and gives the place after what it has read.
struct Scanner<'a> {
    text: Lexer<'a>,
    tape: &'a mut Tape,
    max_values: usize,
    has_half_character: bool,
}

/// A string's content, and the place after its closing quote.
struct Quoted {
    content: Span,
    end: usize,
}

impl Scanner<'_> {
    /// `depth_left` is the number of containers that may still open.
    #[inline(always)]
    fn value(&mut self, at: usize, key: Span, depth_left: usize) -> Result<usize, Fault> {
        match self.text.byte(at) {
            b'"' => {
                let string = self.string(at)?;
                self.tape.push(Kind::Text, key, string.content);
                Ok(string.end)
            }
            b'{' | b'[' if depth_left == 0 => Err(Fault::TooDeep),
            b'{' | b'[' => self.container(at, key, depth_left - 1),
            // `-Infinity` is a literal.
            b'0'..=b'9' | b'-' if self.text.byte(at + 1) != b'I' => {
                let end = self.number(at)?;
                self.tape.push(Kind::Number, key, Span::of_source(at, end));
                Ok(end)
            }
            _ => self.literal(at, key),
        }
    }

    /// An object or an array.
    fn container(&mut self, start: usize, key: Span, depth_left: usize) -> Result<usize, Fault> {
        let is_object = self.text.byte(start) == b'{';
        let kind = if is_object { Kind::Object } else { Kind::Array };
        let closer = if is_object { b'}' } else { b']' };
        let container = self.tape.open(kind, key);

        let mut at = self.text.skip_space(start + 1);
        let mut has_more = self.text.byte(at) != closer;
        while has_more {
            let mut key = Span::default();
            if is_object {
                self.require(at, b'"')?;
                let name = self.string(at)?;
                key = name.content;
                let colon = self.text.skip_space(name.end);
                self.require(colon, b':')?;
                at = self.text.skip_space(colon + 1);
            }
            if self.tape.tokens.len() >= self.max_values {
                return Err(Fault::TooManyValues);
            }
            at = self.value(at, key, depth_left)?;
            at = self.text.skip_space(at);
            has_more = self.text.byte(at) == b',';
            if has_more {
                at = self.text.skip_space(at + 1);
            }
        }
        self.tape.close(container);
        self.require(at, closer)?;
        Ok(at + 1)
    }

    /// A string without escapes stays where it is in the text.
    #[inline(always)]
    fn string(&mut self, quote: usize) -> Result<Quoted, Fault> {
        let stop = self.text.string_stop(quote + 1);
        match self.text.byte(stop) {
            b'"' => Ok(Quoted {
                content: Span::of_source(quote + 1, stop),
                end: stop + 1,
            }),
            b'\\' => self.escaped_string(quote),
            _ => Err(Fault::Syntax(stop)),
        }
    }

    /// Copies the string onto the tape, a run of plain text and an escape at a time.
    #[cold]
    fn escaped_string(&mut self, quote: usize) -> Result<Quoted, Fault> {
        let mut content = self.tape.store(&[]);
        let mut at = quote + 1;
        loop {
            let stop = self.text.string_stop(at);
            content = self.tape.append(content, &self.text.0[at..stop]);
            if self.text.byte(stop) == b'"' {
                return Ok(Quoted {
                    content,
                    end: stop + 1,
                });
            }
            self.require(stop, b'\\')?;
            let escape = escapes::read(self.text.0, stop)?;
            self.has_half_character |= escape.character.is_none();
            let character = escape.character.unwrap_or(char::REPLACEMENT_CHARACTER);
            content = self
                .tape
                .append(content, character.encode_utf8(&mut [0; 4]).as_bytes());
            at = stop + escape.length;
        }
    }

    #[inline(always)]
    fn number(&self, start: usize) -> Result<usize, Fault> {
        let first_digit = start + usize::from(self.text.byte(start) == b'-');
        let mut at = self.digits(first_digit)?;
        let has_leading_zero = self.text.byte(first_digit) == b'0' && at > first_digit + 1;
        if has_leading_zero {
            return Err(Fault::Syntax(first_digit));
        }
        if self.text.byte(at) == b'.' {
            at = self.digits(at + 1)?;
        }
        if matches!(self.text.byte(at), b'e' | b'E') {
            let has_sign = matches!(self.text.byte(at + 1), b'+' | b'-');
            at = self.digits(at + 1 + usize::from(has_sign))?;
        }
        Ok(at)
    }

    /// One digit or more.
    #[inline(always)]
    fn digits(&self, at: usize) -> Result<usize, Fault> {
        let end = self.text.skip_digits(at);
        if end == at {
            return Err(Fault::Syntax(at));
        }
        Ok(end)
    }

    /// JSON's three words, and the three that Python and Spark write for numbers that are not finite.
    #[inline(always)]
    fn literal(&mut self, at: usize, key: Span) -> Result<usize, Fault> {
        let (word, kind) = match self.text.byte(at) {
            b'f' => ("false", Kind::Typed(Scalar::Boolean)),
            b't' => ("true", Kind::Typed(Scalar::Boolean)),
            b'n' => ("null", Kind::Null),
            b'N' => ("NaN", Kind::Number),
            b'I' => ("Infinity", Kind::Number),
            b'-' => ("-Infinity", Kind::Number),
            _ => return Err(Fault::Syntax(at)),
        };
        if !self.text.0[at..].starts_with(word.as_bytes()) {
            return Err(Fault::Syntax(at));
        }
        let end = at + word.len();
        self.tape.push(kind, key, Span::of_source(at, end));
        Ok(end)
    }

    #[inline(always)]
    fn require(&self, at: usize, expected: u8) -> Result<(), Fault> {
        if self.text.byte(at) != expected {
            return Err(Fault::Syntax(at));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::formats::json::CUT_MARGIN;
    use crate::schema::record::{ROOT, Record};

    const SOUND: &str = r#"{"a": [1, -0.5e+3, 1234567890123, true, null, {}, []], "a long key, ü": "x\n\"\u00e9\ud83d\ude00/:", "": {"b": false}}"#;
    const LIMITS: Limits = Limits {
        depth: 10,
        values: 100,
    };

    #[test]
    fn a_value_that_is_cut_fails_within_the_margin_of_the_cut() {
        for cut in 0..SOUND.len() {
            let fault = scan(&SOUND.as_bytes()[..cut], &mut Tape::default(), LIMITS);
            assert!(
                matches!(fault, Err(Fault::Syntax(at)) if at + CUT_MARGIN >= cut),
                "{cut}"
            );
        }
    }

    #[test]
    fn half_a_surrogate_pair_is_replaced_and_costs_nothing_around_it() {
        let source = br#""\ud83d\ud83d\ude00\ude00\ud83d\u0041\ud83d""#;
        let mut tape = Tape::default();
        assert!(scan(source, &mut tape, LIMITS).unwrap().has_half_character);
        let text = Record {
            tape: &tape,
            source,
        }
        .text(ROOT);
        assert_eq!(text, "\u{fffd}😀\u{fffd}\u{fffd}A\u{fffd}".as_bytes());
    }
}
