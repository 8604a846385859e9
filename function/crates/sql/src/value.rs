//! One value of one row, or the reason why that row has none.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::hash::{Hash, Hasher};

/// A value does not know its type: the expression that gives it does.
#[derive(Debug, Clone, Default)]
pub enum Value<'a> {
    #[default]
    Null,
    Bool(bool),
    /// Any integer, a date's days, a timestamp's microseconds, or an interval.
    Int(i64),
    /// A `DOUBLE`, or a `FLOAT`, which a double holds exactly.
    Float(f64),
    /// The digits, without the scale.
    Decimal(i128),
    Text(Cow<'a, str>),
    Bytes(Cow<'a, [u8]>),
    /// An array's elements, a struct's fields, or a map's entries, each a list of key and value.
    List(Vec<Value<'a>>),
}

/// Why an expression has no value for a row.
#[derive(Debug, Clone)]
pub enum Failure {
    /// Spark raises an error too. The `try_` functions give null instead.
    Raised(String),
    /// Spark may have an answer, so not even a `try_` function may give null.
    Unsupported(String),
}

pub type Evaluated<'a> = Result<Value<'a>, Failure>;

/// The most bytes or elements that a function may make of a number, as `repeat` does.
const MAX_MADE_LENGTH: usize = 1 << 22;

impl Failure {
    pub fn raised(cause: impl Into<String>) -> Self {
        Self::Raised(cause.into())
    }

    pub fn overflow(what: impl std::fmt::Display) -> Self {
        Self::Raised(format!("the result overflows {what}"))
    }

    pub fn into_cause(self) -> String {
        match self {
            Self::Raised(cause) | Self::Unsupported(cause) => cause,
        }
    }
}

/// What a `try_` function makes of a result.
pub fn or_null(result: Evaluated) -> Evaluated {
    match result {
        Err(Failure::Raised(_)) => Ok(Value::Null),
        other => other,
    }
}

/// A length that a row asks for, where one row must not use up the memory. Negative is none.
pub fn bounded_length(length: i128) -> Result<usize, Failure> {
    if length > MAX_MADE_LENGTH as i128 {
        let cause = format!("a length of {length} is over the limit of {MAX_MADE_LENGTH}");
        return Err(Failure::Unsupported(cause));
    }
    Ok(length.max(0) as usize)
}

/// Text for a message, cut short if it is long.
pub fn quoted(text: &str) -> String {
    match text.char_indices().nth(100) {
        Some((end, _)) => format!("'{}...'", &text[..end]),
        None => format!("'{text}'"),
    }
}

/// Planning gives each function arguments of the types that it asked for, so that the accessors
/// here meet no other kind of value.
impl<'a> Value<'a> {
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub fn is_true(&self) -> bool {
        matches!(self, Self::Bool(true))
    }

    pub fn int(&self) -> i64 {
        match self {
            Self::Int(number) => *number,
            other => unreachable!("{other:?} was planned as an integer"),
        }
    }

    pub fn float(&self) -> f64 {
        match self {
            Self::Float(number) => *number,
            other => unreachable!("{other:?} was planned as a float"),
        }
    }

    /// The digits of a decimal or an integer.
    pub fn digits(&self) -> i128 {
        match self {
            Self::Decimal(digits) => *digits,
            other => other.int().into(),
        }
    }

    pub fn text(&self) -> &str {
        match self {
            Self::Text(text) => text,
            other => unreachable!("{other:?} was planned as text"),
        }
    }

    /// The bytes of binary or of text.
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Bytes(bytes) => bytes,
            other => other.text().as_bytes(),
        }
    }

    pub fn list(&self) -> &[Value<'a>] {
        match self {
            Self::List(items) => items,
            other => unreachable!("{other:?} was planned as a list"),
        }
    }

    /// Its bytes and elements at all depths, and at least 1.
    pub fn extent(&self) -> usize {
        let within = match self {
            Self::Text(text) => text.len(),
            Self::Bytes(bytes) => bytes.len(),
            Self::List(items) => items.iter().map(Self::extent).sum(),
            _ => 1,
        };
        within.max(1)
    }

    /// The items of a list. Null has none.
    pub fn into_items(self) -> Vec<Value<'a>> {
        match self {
            Self::List(items) => items,
            _ => Vec::new(),
        }
    }

    /// A part of this text, which is not copied if the text is borrowed.
    pub fn part(&self, pick: impl FnOnce(&str) -> &str) -> Self {
        match self {
            Self::Text(Cow::Borrowed(text)) => Self::Text(pick(text).into()),
            other => pick(other.text()).to_owned().into(),
        }
    }

    /// The same value, without a copy of its text.
    pub fn borrowed(&self) -> Value<'_> {
        match self {
            Self::Text(text) => Value::Text(Cow::Borrowed(text)),
            Self::Bytes(bytes) => Value::Bytes(Cow::Borrowed(bytes)),
            Self::List(items) => items.iter().map(Self::borrowed).collect(),
            plain => plain.clone(),
        }
    }

    pub fn into_owned(self) -> Value<'static> {
        match self {
            Self::Null => Value::Null,
            Self::Bool(truth) => Value::Bool(truth),
            Self::Int(number) => Value::Int(number),
            Self::Float(number) => Value::Float(number),
            Self::Decimal(digits) => Value::Decimal(digits),
            Self::Text(text) => text.into_owned().into(),
            Self::Bytes(bytes) => bytes.into_owned().into(),
            Self::List(items) => items.into_iter().map(Self::into_owned).collect(),
        }
    }
}

/// One spelling for floats that Spark takes as equal: there is one zero and one NaN.
pub fn canonical_float(number: f64) -> f64 {
    if number.is_nan() {
        f64::NAN
    } else {
        number + 0.0
    }
}

impl Value<'_> {
    /// The same value, with each float in its one spelling.
    pub fn canonical(&self) -> Self {
        match self {
            Self::Float(number) => canonical_float(*number).into(),
            Self::List(items) => items.iter().map(Self::canonical).collect(),
            other => other.clone(),
        }
    }
}

/// Spark's order for two values of one type: null is least, and NaN is greatest.
impl Ord for Value<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Bool(one), Self::Bool(other)) => one.cmp(other),
            (Self::Int(one), Self::Int(other)) => one.cmp(other),
            (Self::Float(one), Self::Float(other)) => {
                canonical_float(*one).total_cmp(&canonical_float(*other))
            }
            (Self::Decimal(one), Self::Decimal(other)) => one.cmp(other),
            (Self::Text(one), Self::Text(other)) => one.cmp(other),
            (Self::Bytes(one), Self::Bytes(other)) => one.cmp(other),
            (Self::List(one), Self::List(other)) => one.cmp(other),
            _ => other.is_null().cmp(&self.is_null()),
        }
    }
}

impl PartialOrd for Value<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Value<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Value<'_> {}

impl Hash for Value<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Self::Null => state.write_u8(0),
            Self::Bool(truth) => truth.hash(state),
            Self::Int(number) => number.hash(state),
            Self::Float(number) => canonical_float(*number).to_bits().hash(state),
            Self::Decimal(digits) => digits.hash(state),
            Self::Text(text) => text.hash(state),
            Self::Bytes(bytes) => bytes.hash(state),
            Self::List(items) => items.hash(state),
        }
    }
}

impl From<bool> for Value<'_> {
    fn from(truth: bool) -> Self {
        Self::Bool(truth)
    }
}

impl From<i64> for Value<'_> {
    fn from(number: i64) -> Self {
        Self::Int(number)
    }
}

impl From<usize> for Value<'_> {
    fn from(count: usize) -> Self {
        Self::Int(count as i64)
    }
}

impl From<f64> for Value<'_> {
    fn from(number: f64) -> Self {
        Self::Float(number)
    }
}

impl From<String> for Value<'_> {
    fn from(text: String) -> Self {
        Self::Text(text.into())
    }
}

impl From<Vec<u8>> for Value<'_> {
    fn from(bytes: Vec<u8>) -> Self {
        Self::Bytes(bytes.into())
    }
}

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

impl<'a> FromIterator<Value<'a>> for Value<'a> {
    fn from_iter<I: IntoIterator<Item = Value<'a>>>(items: I) -> Self {
        Self::List(items.into_iter().collect())
    }
}
