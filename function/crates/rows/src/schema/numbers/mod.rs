//! Numbers from text, only where the result is still the same number.

#[cfg(test)]
mod fuzz;

use std::hint::select_unpredictable;

/// More digits than the exact value of any double has.
const MAX_DOUBLE_DIGITS: usize = 800;

/// A decimal numeral, as its digits times a power of ten.
struct Numeral<'a> {
    is_negative: bool,
    whole: &'a [u8],
    fraction: &'a [u8],
    /// The power of ten of the last digit.
    exponent: i64,
}

/// A numeral's digits without zeros at either end, and the power of ten of the last. Numerals of
/// one magnitude are equal in this form.
#[derive(PartialEq)]
struct Significant {
    digits: Vec<u8>,
    exponent: i64,
}

/// The digits that the text begins with, and the rest.
fn split_digits(text: &[u8]) -> (&[u8], &[u8]) {
    let count = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
    text.split_at(count)
}

fn without_sign(text: &[u8]) -> &[u8] {
    match text {
        [b'-' | b'+', rest @ ..] => rest,
        _ => text,
    }
}

impl<'a> Numeral<'a> {
    fn parse(text: &'a [u8]) -> Option<Self> {
        let (whole, mut rest) = split_digits(without_sign(text));
        let mut fraction: &[u8] = &[];
        if let Some(after_point) = rest.strip_prefix(b".") {
            (fraction, rest) = split_digits(after_point);
            if fraction.is_empty() {
                return None;
            }
        }
        let exponent: i32 = match rest {
            [] => 0,
            [b'e' | b'E', exponent @ ..] => str::from_utf8(exponent).ok()?.parse().ok()?,
            _ => return None,
        };
        // A leading zero makes it a code, not a number.
        let has_leading_zero = matches!(whole, [b'0', _, ..]);
        if has_leading_zero || (whole.is_empty() && fraction.is_empty()) {
            return None;
        }
        Some(Self {
            is_negative: text.starts_with(b"-"),
            whole,
            fraction,
            exponent: i64::from(exponent) - fraction.len() as i64,
        })
    }

    fn significant(&self) -> Significant {
        let mut digits = [self.whole, self.fraction].concat();
        let mut exponent = self.exponent;
        while digits.last() == Some(&b'0') {
            digits.pop();
            exponent += 1;
        }
        let leading_zeros = digits.iter().take_while(|digit| **digit == b'0').count();
        digits.drain(..leading_zeros);
        if digits.is_empty() {
            exponent = 0;
        }
        Significant { digits, exponent }
    }

    /// Whether `text` is this number too, apart from its sign.
    fn equals(&self, text: &str) -> bool {
        Numeral::parse(text.as_bytes())
            .is_some_and(|other| other.significant() == self.significant())
    }
}

/// The number times ten to the `scale`, if that is a whole number.
pub fn scaled(text: &[u8], scale: u8) -> Option<i128> {
    let numeral = Numeral::parse(text)?;
    let Significant { digits, exponent } = numeral.significant();
    let zeros = u32::try_from(exponent + i64::from(scale)).ok()?;
    let mut value = 0i128;
    for digit in digits {
        value = value.checked_mul(10)?.checked_add((digit - b'0').into())?;
    }
    value = value.checked_mul(10i128.checked_pow(zeros)?)?;
    Some(if numeral.is_negative { -value } else { value })
}

/// The quick way for a plain integer of up to 18 digits, which cannot overflow. None for all else.
#[inline]
pub fn short_integer(text: &[u8]) -> Option<i64> {
    let digits = text.strip_prefix(b"-").unwrap_or(text);
    if digits.is_empty() || digits.len() > 18 || (digits[0] == b'0' && digits.len() > 1) {
        return None;
    }
    let mut value = 0i64;
    for digit in digits {
        if !digit.is_ascii_digit() {
            return None;
        }
        value = value * 10 + i64::from(digit - b'0');
    }
    let is_negative = digits.len() < text.len();
    Some(if is_negative { -value } else { value })
}

/// A whole number in any spelling: `12`, `12.0`, `1e3`.
#[inline]
pub fn long(text: &[u8]) -> Option<i64> {
    short_integer(text).or_else(|| scaled(text, 0)?.try_into().ok())
}

/// Whether the text is nothing but digits, with or without a sign.
pub fn is_integer(text: &[u8]) -> bool {
    let digits = without_sign(text);
    !digits.is_empty() && digits.iter().all(u8::is_ascii_digit)
}

/// How likely digits with an `E` among them are a code, such as a part number, and no power of ten.
#[derive(Debug, PartialEq)]
pub enum Code {
    /// `1E5`: people write both so.
    Possible,
    /// `47E0215` or `12e3`: programs put one digit, or a point, before an exponent, and pad none without a sign.
    Likely,
}

/// None for all else. A sign or a point anywhere, and the form `1e5`, mark a number.
pub fn as_code(text: &[u8]) -> Option<Code> {
    let (mantissa, rest) = split_digits(text);
    let [letter @ (b'e' | b'E'), exponent @ ..] = rest else {
        return None;
    };
    if mantissa.is_empty() || exponent.is_empty() || !exponent.iter().all(u8::is_ascii_digit) {
        return None;
    }
    let is_padded = matches!(exponent, [b'0', _, ..]);
    let is_zero_with_power = mantissa == b"0" && exponent != b"0";
    if mantissa.len() > 1 || is_padded || is_zero_with_power {
        return Some(Code::Likely);
    }
    (*letter == b'E').then_some(Code::Possible)
}

fn not_finite(text: &[u8]) -> Option<f64> {
    match text {
        b"NaN" => Some(f64::NAN),
        b"Infinity" | b"inf" | b"Inf" => Some(f64::INFINITY),
        b"-Infinity" | b"-inf" | b"-Inf" => Some(f64::NEG_INFINITY),
        _ => None,
    }
}

/// The double nearest to at most 15 digits, of which the last `scale` follow the point.
///
/// The digits and the power of ten are both exact as doubles, so the one division rounds correctly.
#[inline(always)]
pub fn double_of_digits(digits: i64, scale: usize, is_negative: bool) -> f64 {
    const POWERS_OF_TEN: [f64; 15] = [
        1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14,
    ];
    let magnitude = digits as f64 / POWERS_OF_TEN[scale];
    f64::from_bits(magnitude.to_bits() | u64::from(is_negative) << 63)
}

/// The quick way for `-12.345`, with at most 15 digits. None for all else.
#[inline]
pub fn short_decimal(text: &[u8]) -> Option<f64> {
    // Neither the point's place nor the sign can be predicted, so no branch depends on them.
    let is_negative = *text.first()? == b'-';
    let digits = &text[usize::from(is_negative)..];
    let has_leading_zero =
        (digits.first() == Some(&b'0')) & digits.get(1).is_some_and(u8::is_ascii_digit);
    if digits.len() > 15 || has_leading_zero || matches!(digits, [] | [.., b'.']) {
        return None;
    }
    let last = digits.len() - 1;
    let mut value = 0i64;
    let mut point_at = last;
    let mut points = 0;
    let mut non_digits = 0;
    for (index, byte) in digits.iter().enumerate() {
        let is_point = *byte == b'.';
        // The low four bits of an ASCII digit are its value.
        value = select_unpredictable(is_point, value, value * 10 + i64::from(byte & 0xf));
        point_at = select_unpredictable(is_point, index, point_at);
        points += u32::from(is_point);
        non_digits += u32::from(!byte.is_ascii_digit());
    }
    if non_digits != points || points > 1 {
        return None;
    }
    Some(double_of_digits(value, last - point_at, is_negative))
}

/// The double, if printing it to as many digits gives the text's number back.
#[inline]
pub fn double(text: &[u8]) -> Option<f64> {
    short_decimal(text).or_else(|| any_double(text))
}

fn any_double(text: &[u8]) -> Option<f64> {
    let Some(numeral) = Numeral::parse(text) else {
        return not_finite(text);
    };
    let value: f64 = fast_float2::parse(text).ok()?;
    if !value.is_finite() {
        return None;
    }
    // An integer may be an identifier, so all of its digits must hold, even zeros at its end.
    if is_integer(text) {
        return numeral.equals(&format!("{value:.0}")).then_some(value);
    }
    let mut buffer = ryu::Buffer::new();
    let shortest = buffer.format_finite(value);
    if shortest.as_bytes() == text || numeral.equals(shortest) {
        return Some(value);
    }
    // Some writers print more digits than are needed: 0.1 as `0.10000000000000001`.
    let digits = numeral.significant().digits.len();
    let decimals = digits.clamp(1, MAX_DOUBLE_DIGITS) - 1;
    let as_many_digits = format!("{value:.decimals$e}");
    if numeral.equals(&as_many_digits) {
        return Some(value);
    }
    // Where two spellings are equally short and near, ryu takes the even one, and `format!` the greater.
    numeral.equals(&format!("{value:e}")).then_some(value)
}

/// The float, if it is exactly the double, or its shortest spelling is the text's number.
pub fn float(text: &[u8]) -> Option<f32> {
    let wide = double(text)?;
    let narrow = wide as f32;
    if f64::from(narrow) == wide || wide.is_nan() {
        return Some(narrow);
    }
    if is_integer(text) {
        return None;
    }
    let numeral = Numeral::parse(text)?;
    // As for a double, either of two shortest spellings will do.
    let is_shortest =
        numeral.equals(ryu::Buffer::new().format(narrow)) || numeral.equals(&format!("{narrow:e}"));
    is_shortest.then_some(narrow)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    #[test]
    fn a_number_fits_only_if_it_stays_the_same() {
        assert_eq!(
            [long(b"12.0"), long(b"1e3"), long(b"-9223372036854775808")],
            [Some(12), Some(1000), Some(i64::MIN)]
        );
        for text in [
            "1.5",
            "007",
            "9223372036854775808",
            "",
            "-",
            "1e999999999",
            "1 2",
        ] {
            assert_eq!(long(text.as_bytes()), None, "{text}");
        }
        assert_eq!(
            [
                double(b".097"),
                double(b"0.10000000000000001"),
                double(b"0e5")
            ],
            [Some(0.097), Some(0.1), Some(0.0)]
        );
        for text in [
            "9007199254740993",
            "12345678901234567.89",
            "1e999",
            "1e-999",
            "01.5",
            "1.2.3",
            "5.",
            ".",
        ] {
            assert_eq!(double(text.as_bytes()), None, "{text}");
        }
        assert_eq!(
            [float(b"0.1"), float(b"0.123456789"), float(b"16777217")],
            [Some(0.1), None, None]
        );
        assert_eq!(
            [scaled(b"12.50", 1), scaled(b"12.55", 1)],
            [Some(125), None]
        );
    }

    #[test]
    fn digits_around_an_e_may_be_a_code() {
        for text in ["47E0215", "12e3", "1e05", "0e123"] {
            assert_eq!(as_code(text.as_bytes()), Some(Code::Likely), "{text}");
        }
        assert_eq!(as_code(b"1E5"), Some(Code::Possible));
        for text in ["1e5", "1E+05", "12E-3", "4.7E21", "-12E3", "E5", "12E"] {
            assert_eq!(as_code(text.as_bytes()), None, "{text}");
        }
    }

    proptest! {
        #![proptest_config(Config {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            cases: 2000,
            ..Config::default()
        })]
        #[test]
        fn doubles_are_those_of_the_standard_parser(
            short in "-?[1-9][0-9]{0,6}\\.[0-9]{1,8}",
            any in proptest::num::f64::NORMAL,
        ) {
            prop_assert_eq!(double(short.as_bytes()), short.parse().ok());
            prop_assert_eq!(double(format!("{any:e}").as_bytes()), Some(any));
        }
    }
}
