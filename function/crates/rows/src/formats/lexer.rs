//! The smallest steps through JSON and CSV text, which look at many bytes at once.

use crate::schema::numbers::double_of_digits;

/// A string or a cell is searched a word at a time for this long, which is quicker than a call. Beyond that
/// `memchr` takes over, with the widest vector instructions that the processor has.
const SHORT_STRING_BYTES: usize = 32;
const POWERS_OF_TEN: [u64; 16] = {
    let mut powers = [1; 16];
    let mut exponent = 1;
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};
/// Any number of this many digits is exact as a double.
const SHORT_NUMBER_DIGITS: usize = 15;

/// Each step takes a place in the text, and gives the place after what it has read.
#[derive(Clone, Copy)]
pub struct Lexer<'a>(pub &'a [u8]);

/// A number such as `-12.345`, with few digits and no exponent.
pub struct ShortNumber {
    is_negative: bool,
    /// Without the point.
    digits: u64,
    /// How many digits follow the point.
    scale: usize,
    pub end: usize,
}

impl ShortNumber {
    /// None if it has a point.
    #[inline(always)]
    pub fn integer(&self) -> Option<i64> {
        let magnitude = self.digits as i64;
        (self.scale == 0).then_some(if self.is_negative {
            -magnitude
        } else {
            magnitude
        })
    }

    #[inline(always)]
    pub fn double(&self) -> f64 {
        double_of_digits(self.digits as i64, self.scale, self.is_negative)
    }
}

impl<'a> Lexer<'a> {
    /// Zero past the end, which is valid nowhere in JSON.
    #[inline(always)]
    pub fn byte(self, at: usize) -> u8 {
        self.0.get(at).copied().unwrap_or(0)
    }

    /// None if the text ends within them.
    #[inline(always)]
    pub fn bytes<const N: usize>(self, at: usize) -> Option<&'a [u8; N]> {
        self.0.get(at..at + N)?.first_chunk()
    }

    #[inline(always)]
    pub fn skip_space(self, mut at: usize) -> usize {
        while matches!(self.byte(at), b' ' | b'\n' | b'\r' | b'\t') {
            at += 1;
        }
        at
    }

    #[inline(always)]
    pub fn skip_digits(self, mut at: usize) -> usize {
        loop {
            let count = unmarked_bytes(mark_non_digits(self.word(at)));
            at += count;
            if count < size_of::<Word>() {
                return at;
            }
        }
    }

    /// The first of these bytes from `start` on, or else the end.
    #[inline(always)]
    pub fn first_of(self, [one, two, three]: [u8; 3], start: usize) -> usize {
        let mut at = start;
        while at < start + SHORT_STRING_BYTES
            && let Some(bytes) = self.bytes(at)
        {
            let word = Word::from_le_bytes(*bytes);
            let marks = mark_equal(word, one) | mark_equal(word, two) | mark_equal(word, three);
            if marks != 0 {
                return at + unmarked_bytes(marks);
            }
            at += size_of::<Word>();
        }
        let rest = &self.0[at..];
        at + memchr::memchr3(one, two, three, rest).unwrap_or(rest.len())
    }

    /// The first quote, backslash or control character from `start` on, or else the end.
    #[inline(always)]
    pub fn string_stop(self, start: usize) -> usize {
        let mut at = start;
        while at < start + SHORT_STRING_BYTES {
            let marks = mark_string_stops(self.word(at));
            if marks != 0 {
                return at + unmarked_bytes(marks);
            }
            at += size_of::<Word>();
        }
        self.long_string_stop(at)
    }

    #[inline(never)]
    fn long_string_stop(self, at: usize) -> usize {
        let rest = &self.0[at..];
        let plain = &rest[..memchr::memchr2(b'"', b'\\', rest).unwrap_or(rest.len())];
        // A search that cannot end early is compiled to vector instructions.
        let least = plain.iter().fold(u8::MAX, |least, byte| least.min(*byte));
        if least < b' ' {
            return at + plain.iter().take_while(|byte| **byte >= b' ').count();
        }
        at + plain.len()
    }

    /// Where the string at `quote` closes. None if there is no string, or if it has an escape.
    #[inline(always)]
    pub fn plain_string_end(self, quote: usize) -> Option<usize> {
        if self.byte(quote) != b'"' {
            return None;
        }
        let stop = self.string_stop(quote + 1);
        (self.byte(stop) == b'"').then_some(stop)
    }

    #[inline(always)]
    pub fn boolean(self, at: usize) -> Option<(bool, usize)> {
        let word = self.word(at).to_le_bytes();
        let is_true = word.starts_with(b"true");
        (is_true | word.starts_with(b"false")).then_some((is_true, at + 5 - usize::from(is_true)))
    }

    /// None for any other number, and for what is no number.
    #[inline(always)]
    pub fn short_number(self, start: usize) -> Option<ShortNumber> {
        let is_negative = self.byte(start) == b'-';
        let first_digit = start + usize::from(is_negative);
        let (mut digits, whole) = self.digits(first_digit)?;
        if (whole > 1) & (self.byte(first_digit) == b'0') {
            return None;
        }
        let mut end = first_digit + whole;
        let mut scale = 0;
        if self.byte(end) == b'.' {
            let (fraction, count) = self.digits(end + 1)?;
            if whole + count >= SHORT_NUMBER_DIGITS {
                return None;
            }
            digits = digits * POWERS_OF_TEN[count] + fraction;
            scale = count;
            end += 1 + count;
        }
        let has_exponent = matches!(self.byte(end), b'e' | b'E');
        (!has_exponent).then_some(ShortNumber {
            is_negative,
            digits,
            scale,
            end,
        })
    }

    /// The value and the count of 1 to 15 digits. None if there are fewer or more.
    #[inline(always)]
    fn digits(self, at: usize) -> Option<(u64, usize)> {
        const FULL: usize = size_of::<Word>();
        let word = self.word(at);
        let count = unmarked_bytes(mark_non_digits(word));
        if count < FULL {
            return (count > 0).then(|| (value_of_digits(word, count), count));
        }
        let value = value_of_digits(word, FULL);
        let next = self.word(at + FULL);
        match unmarked_bytes(mark_non_digits(next)) {
            0 => Some((value, FULL)),
            FULL => None,
            more => Some((
                value * POWERS_OF_TEN[more] + value_of_digits(next, more),
                FULL + more,
            )),
        }
    }

    #[inline(always)]
    fn word(self, at: usize) -> Word {
        match self.bytes(at) {
            Some(bytes) => Word::from_le_bytes(*bytes),
            None => self.last_word(at),
        }
    }

    #[cold]
    fn last_word(self, at: usize) -> Word {
        Word::from_le_bytes(std::array::from_fn(|index| self.byte(at + index)))
    }
}

/// Eight bytes of text, the first lowest, which are tested at once. A `mark_` function sets the top
/// bit of each byte that it looks for. A carry may mark later bytes too, so only the first counts.
type Word = u64;

const TOP_BITS: Word = repeated(0x80);

#[inline(always)]
const fn repeated(byte: u8) -> Word {
    Word::from_le_bytes([byte; 8])
}

/// The subtraction gives a top bit to a byte that is below the limit, and `!word` leaves out the
/// bytes that had one before.
#[inline(always)]
fn mark_below(word: Word, limit: u8) -> Word {
    word.wrapping_sub(repeated(limit)) & !word & TOP_BITS
}

#[inline(always)]
fn mark_equal(word: Word, byte: u8) -> Word {
    mark_below(word ^ repeated(byte), 1)
}

/// A quote, a backslash or a control character.
#[inline(always)]
fn mark_string_stops(word: Word) -> Word {
    mark_equal(word, b'"') | mark_equal(word, b'\\') | mark_below(word, b' ')
}

/// The XOR turns digits into 0 to 9, and the addition gives a top bit to what is 10 or more.
#[inline(always)]
fn mark_non_digits(word: Word) -> Word {
    let ten_or_more = (word ^ repeated(b'0')).wrapping_add(repeated(0x80 - 10));
    (ten_or_more | word) & TOP_BITS
}

/// How many bytes come before the first that is marked.
#[inline(always)]
fn unmarked_bytes(marks: Word) -> usize {
    marks.trailing_zeros() as usize / 8
}

/// Of a word's first 1 to 8 bytes. The shift puts zeros before them, and each step then joins
/// neighbours: digits to pairs, pairs to fours, and fours to all eight.
#[inline(always)]
fn value_of_digits(word: Word, count: usize) -> u64 {
    let digits = (word & repeated(0x0f)) << (64 - 8 * count);
    let pairs = (digits.wrapping_mul(1 + (10 << 8)) >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs.wrapping_mul(1 + (100 << 16)) >> 16) & 0x0000_ffff_0000_ffff;
    fours.wrapping_mul(1 + (10_000 << 32)) >> 32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_is_marked_as_a_plain_comparison_would() {
        for byte in 0..=u8::MAX {
            let word = Word::from_le_bytes([b'1', b'2', b'3', byte, b'5', b'6', b'7', b'8']);
            let is_first_marked = |marks: Word| marks.trailing_zeros() / 8 == 3;
            let is_stop = byte == b'"' || byte == b'\\' || byte < b' ';
            assert_eq!(is_first_marked(mark_string_stops(word)), is_stop);
            assert_eq!(
                is_first_marked(mark_non_digits(word)),
                !byte.is_ascii_digit()
            );
        }
    }

    #[test]
    fn the_first_of_three_bytes_is_found_at_any_distance() {
        for length in 0..100 {
            for stop in ["\0", "\r\n", "\n\0", ""] {
                let text = "\n".to_owned() + &"\u{1}".repeat(length) + stop;
                let found = Lexer(text.as_bytes()).first_of(*b"\0\r\n", 1);
                assert_eq!(found, 1 + length, "{text:?}");
            }
        }
    }

    #[test]
    fn a_string_of_any_length_stops_at_its_first_stop() {
        for length in 0..100 {
            for stop in ["\"", "\\", "\n\"", "\u{1f}", ""] {
                let text = "x".repeat(length) + stop;
                assert_eq!(Lexer(text.as_bytes()).string_stop(0), length, "{text:?}");
            }
        }
    }
}
