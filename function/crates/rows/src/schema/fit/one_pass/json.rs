//! A JSON object in one pass: the bytes between its values are compared with those that are
//! expected, and each value is parsed straight into its column.

use std::ops::Range;

use super::layout::{After, Next};
use super::{Judge, begin_value, has_required_values};
use crate::formats::json::Object;
use crate::formats::lexer::Lexer;
use crate::schema::fit::buffers::{Children, Column, Data};
use crate::schema::record::{ROOT, Tape};
use crate::schema::{Scalar, Type};

/// The weight of one object's list items. The budget is asked for more only once the object is known
/// to be sound, since a refusal costs the whole file.
const MOST_ITEM_WEIGHT: usize = 1 << 20;

/// Fills `row` of the table's columns, and gives the length of the object's text.
#[inline]
pub(super) fn fit<'a>(
    object: &Object<'a>,
    children: &mut Children,
    row: usize,
    tape: &'a mut Tape,
    judge: Judge<'a>,
) -> Option<usize> {
    let mut pass = Pass {
        object: *object,
        most_weight: judge.findings.meter.weight() + MOST_ITEM_WEIGHT,
        tape,
        judge,
    };
    let end = pass.fill(children, row, 0, object.max_depth)?;
    object.may_end_at(end).then_some(end)
}

/// Each step takes a place in the text and gives the place after what it has read, or gives up.
struct Pass<'a> {
    object: Object<'a>,
    most_weight: usize,
    tape: &'a mut Tape,
    judge: Judge<'a>,
}

impl Pass<'_> {
    /// Fills `row` of a struct's columns from the object at `brace`.
    fn fill(
        &mut self,
        children: &mut Children,
        row: usize,
        brace: usize,
        depth_left: usize,
    ) -> Option<usize> {
        let depth_left = depth_left.checked_sub(1)?;
        let text = self.object.text;
        let mut at = brace + 1;
        let mut after = After::BRACE;
        loop {
            let (next, start) = match children.layout.expected(after, text, at) {
                Some(expected) => expected,
                None => self.read_key(children, after, at)?,
            };
            match next {
                Next::Column(index) => {
                    at = self.put(&mut children.columns[index], row, start, depth_left)?;
                    after = After::column(index);
                }
                Next::Unknown => {
                    at = self.skip_hollow(start, depth_left)?;
                    after = After::UNKNOWN;
                }
                Next::End => return has_required_values(children, row).then_some(start),
            }
        }
    }

    /// The detour for a key that is missing or out of order, and for an object's first spelling.
    #[inline(never)]
    fn read_key(
        &mut self,
        children: &mut Children,
        after: After,
        start: usize,
    ) -> Option<(Next, usize)> {
        let text = self.object.text;
        let mut at = text.skip_space(start);
        match text.byte(at) {
            b'}' => {
                children.layout.learn(after, text, start, at + 1, Next::End);
                return Some((Next::End, at + 1));
            }
            _ if after.is_brace() => {}
            b',' => at = text.skip_space(at + 1),
            _ => return None,
        }
        let closing_quote = text.plain_string_end(at)?;
        let key = &text.0[at + 1..closing_quote];
        let colon = text.skip_space(closing_quote + 1);
        if text.byte(colon) != b':' {
            return None;
        }
        let value = text.skip_space(colon + 1);

        children.names.expect(after.next_column());
        let Some(found) = children.names.find(key) else {
            let may_pass_over = self.judge.may_pass_over(children, key);
            return may_pass_over.then_some((Next::Unknown, value));
        };
        if !found.is_exact && self.judge.rules.case_sensitive {
            return None;
        }
        let next = Next::Column(found.index);
        children.layout.learn(after, text, start, value, next);
        Some((next, value))
    }

    /// A value that holds nothing needs no column.
    fn skip_hollow(&mut self, at: usize, depth_left: usize) -> Option<usize> {
        let record = self.object.scan_value(at, depth_left, self.tape)?;
        record.is_hollow(ROOT).then_some(at + record.source.len())
    }

    /// Puts the value at `at` in `row`. Even a null takes its row, so that a repeated key shows.
    #[inline(always)]
    fn put(
        &mut self,
        column: &mut Column,
        row: usize,
        at: usize,
        depth_left: usize,
    ) -> Option<usize> {
        begin_value(column, row)?;
        match append_plain(&mut column.data, self.object.text, at) {
            Some(end) => {
                column.valid.push(true);
                Some(end)
            }
            None => self.put_other(column, row, at, depth_left),
        }
    }

    #[inline(never)]
    fn put_other(
        &mut self,
        column: &mut Column,
        row: usize,
        at: usize,
        depth_left: usize,
    ) -> Option<usize> {
        let text = self.object.text;
        let at = text.skip_space(at);
        let end = match (&mut column.data, text.byte(at)) {
            (Data::Struct(children), b'{') => self.fill(children, row, at, depth_left)?,
            (
                Data::List {
                    offsets,
                    items,
                    allows_nulls,
                },
                b'[',
            ) => {
                let (rows, end) = self.put_items(items, offsets.end(), at, depth_left)?;
                if !*allows_nulls && items.valid[rows.clone()].contains(&false) {
                    return None;
                }
                offsets.push(rows.end);
                end
            }
            (Data::Integers(Scalar::Timestamp, times), b'"')
                if let Some(closing_quote) = text.plain_string_end(at)
                    && let Some(micros) =
                        self.judge.plain_timestamp(&text.0[at + 1..closing_quote]) =>
            {
                times.push(micros);
                closing_quote + 1
            }
            _ if text.bytes(at) == Some(b"null") => {
                column.pad(row + 1);
                return Some(at + 4);
            }
            // The general path would observe the unknown keys of these.
            (Data::Map { values, .. }, _) if has_struct(&values.ty) => return None,
            (Data::Struct(_) | Data::List { .. }, _) => return None,
            _ => {
                let record = self.object.scan_value(at, depth_left, self.tape)?;
                self.judge.put(column, row, record, ROOT)?;
                return Some(at + record.source.len());
            }
        };
        column.valid.push(true);
        Some(end)
    }

    /// Puts the items of the array at `bracket` in the rows from `first_row` on. Gives those rows too.
    #[inline(always)]
    fn put_items(
        &mut self,
        items: &mut Column,
        first_row: usize,
        bracket: usize,
        depth_left: usize,
    ) -> Option<(Range<usize>, usize)> {
        let depth_left = depth_left.checked_sub(1)?;
        let text = self.object.text;
        let mut row = first_row;
        let mut at = text.skip_space(bracket + 1);
        let mut has_more = text.byte(at) != b']';
        items.pad(row);
        while has_more {
            let meter = &mut self.judge.findings.meter;
            if meter.weight() > self.most_weight || !meter.add(items.slot_weight) {
                return None;
            }
            at = text.skip_space(self.put(items, row, at, depth_left)?);
            row += 1;
            has_more = text.byte(at) == b',';
            if has_more {
                at = text.skip_space(at + 1);
            }
        }
        (text.byte(at) == b']').then_some((first_row..row, at + 1))
    }
}

/// The commonest values, plainly spelt. None for all others, and then the data is as it was.
#[inline(always)]
fn append_plain(data: &mut Data, text: Lexer, at: usize) -> Option<usize> {
    match data {
        Data::Floats(Scalar::Double, doubles) => {
            let number = text.short_number(at)?;
            doubles.push(number.double());
            Some(number.end)
        }
        Data::Integers(Scalar::Long, longs) => {
            let number = text.short_number(at)?;
            longs.push(number.integer()?);
            Some(number.end)
        }
        Data::Integers(Scalar::Boolean, booleans) => {
            let (value, end) = text.boolean(at)?;
            booleans.push(value.into());
            Some(end)
        }
        Data::Bytes(strings) if strings.lengths.is_none() => match text.plain_string_end(at) {
            Some(closing_quote) => {
                strings.push_start(&text.0[at + 1..], closing_quote - at - 1);
                Some(closing_quote + 1)
            }
            None => {
                let end = text.short_number(at)?.end;
                strings.push_start(&text.0[at..], end - at);
                Some(end)
            }
        },
        _ => None,
    }
}

fn has_struct(ty: &Type) -> bool {
    match ty {
        Type::Scalar(_) => false,
        Type::Struct(_) => true,
        Type::Array { item: inner, .. } | Type::Map { value: inner, .. } => has_struct(inner),
    }
}
