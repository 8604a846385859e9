//! How the latest JSON objects of one struct were spelt: which key came after which, and with what
//! bytes between the values. The next object is expected to be the same.

use crate::formats::lexer::Lexer;

/// Longer text between two values is parsed each time.
const MOST_BYTES: usize = 32;

/// What comes after a value, or after an object's `{`.
#[derive(Clone, Copy, PartialEq)]
pub enum Next {
    Column(usize),
    /// A key that has no column.
    Unknown,
    End,
}

/// What has just been read.
#[derive(Clone, Copy)]
pub struct After(usize);

impl After {
    pub const BRACE: Self = Self(0);
    pub const UNKNOWN: Self = Self(1);

    #[inline(always)]
    pub fn column(index: usize) -> Self {
        Self(index + 2)
    }

    /// The column that follows in the table's order.
    pub fn next_column(self) -> usize {
        self.0.saturating_sub(1)
    }

    pub fn is_brace(self) -> bool {
        self.0 == Self::BRACE.0
    }
}

/// The bytes up to the next value, such as `,"rpm":`, or up to the end of the object.
#[derive(Clone)]
struct Step {
    /// Zero beyond `length`, as `mask` is.
    bytes: [u8; MOST_BYTES],
    mask: [u8; MOST_BYTES],
    length: usize,
    next: Next,
}

#[derive(Default)]
pub struct Layout {
    steps: Vec<Option<Step>>,
}

impl Layout {
    /// What comes next and the place after it, if the text at `at` is as it was the last time.
    #[inline(always)]
    pub fn expected(&self, after: After, text: Lexer, at: usize) -> Option<(Next, usize)> {
        let step = self.steps.get(after.0)?.as_ref()?;
        let found = text.bytes::<MOST_BYTES>(at)?;
        // This is compiled to a comparison of vectors.
        let masked: [u8; MOST_BYTES] = std::array::from_fn(|index| found[index] & step.mask[index]);
        (masked == step.bytes).then_some((step.next, at + step.length))
    }

    /// Expects the text from `start` to `end` from now on.
    #[inline]
    pub fn learn(&mut self, after: After, text: Lexer, start: usize, end: usize, next: Next) {
        let length = end - start;
        let Some(found) = text
            .bytes::<MOST_BYTES>(start)
            .filter(|_| length <= MOST_BYTES)
        else {
            return;
        };
        if self.steps.len() <= after.0 {
            self.steps.resize(after.0 + 1, None);
        }
        let mask = std::array::from_fn(|index| {
            if (index as u8) < length as u8 {
                u8::MAX
            } else {
                0
            }
        });
        self.steps[after.0] = Some(Step {
            bytes: std::array::from_fn(|index| found[index] & mask[index]),
            mask,
            length,
            next,
        });
    }
}
