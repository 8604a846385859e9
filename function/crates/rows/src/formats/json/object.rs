//! An object that the reader offers to its sink as text, before it has been scanned.

use super::scanner::{self, Limits};
use super::{CUT_MARGIN, may_follow_object};
use crate::formats::lexer::Lexer;
use crate::formats::text::Text;
use crate::formats::{MOST_UNPARSED_BYTES, Source};
use crate::schema::record::{Record, Tape};

#[derive(Clone, Copy)]
pub struct Object<'a> {
    /// It starts with `{`, and may end before the object does, or after it.
    pub(crate) text: Lexer<'a>,
    pub(crate) max_depth: usize,
    /// From the same start, as far as the file has been read.
    rest: &'a [u8],
    is_complete: bool,
    place: Place,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    TopLevel,
    InArray,
}

impl<'a> Object<'a> {
    #[inline]
    pub(super) fn new(text: &'a Text, source: &Source, place: Place) -> Self {
        let rest = text.rest();
        Self {
            text: Lexer(text.to_offer()),
            max_depth: source.options.max_depth,
            rest,
            is_complete: text.is_complete(),
            place,
        }
    }

    /// Whether an object that closes just before `end` is a record, to judge by what follows it.
    #[inline]
    pub(crate) fn may_end_at(self, end: usize) -> bool {
        let after = &self.rest[end..];
        let is_known = self.is_complete || after.len() > CUT_MARGIN;
        self.place == Place::InArray || (is_known && may_follow_object(after))
    }

    /// Puts one of its values on a tape. None if that is broken, or would give a warning.
    pub(crate) fn scan_value<'t>(
        self,
        at: usize,
        depth: usize,
        tape: &'t mut Tape,
    ) -> Option<Record<'t>>
    where
        'a: 't,
    {
        let text = self.text.0.get(at..)?;
        let limits = Limits {
            depth,
            values: MOST_UNPARSED_BYTES,
        };
        tape.clear();
        let scanned = scanner::scan(text, tape, limits).ok()?;
        let source = &text[..scanned.length];
        (!scanned.has_half_character).then_some(Record { tape, source })
    }
}
