//! A CSV row in one pass: each cell goes into its column as soon as its end is found.

use super::{Judge, begin_value, has_required_values};
use crate::formats::csv::{Cells, Placement};
use crate::formats::lexer::Lexer;
use crate::schema::Scalar;
use crate::schema::fit::buffers::{Children, Column, Data};
use crate::schema::record::{Kind, Record, Span, Tape};

/// Fills `row` of the table's columns, and gives the length of the row's text.
#[inline(never)]
pub(super) fn fit(
    cells: &Cells,
    children: &mut Children,
    row: usize,
    tape: &mut Tape,
    mut judge: Judge,
) -> Option<usize> {
    let find_columns = || place_header(cells, children, &judge);
    let placement = cells.placement.get_or_init(find_columns).as_ref()?;
    let points_are_decimal = !judge
        .spelling
        .points_may_group(judge.rules.decimal_separator);
    let source = cells.text();
    tape.clear();
    let mut start = 0;
    for (position, index) in placement.iter().enumerate() {
        let cell = cells.cell_at(start, tape)?;
        let record = Record { tape, source };
        let is_null = cells.is_null(record.bytes(cell.content));
        match index {
            Some(index) => {
                let column = &mut children.columns[*index];
                begin_value(column, row)?;
                if is_null {
                    // The row is padded when the column next gets a value.
                } else if append_plain(column, record, cell.content, points_are_decimal, &judge) {
                    column.valid.push(true);
                } else {
                    let token = tape.push(Kind::Cell, Span::default(), cell.content);
                    judge.put(column, row, Record { tape, source }, token)?;
                }
            }
            None if is_null && judge.may_pass_over(children, cells.name(position)) => {}
            None => return None,
        }
        match cells.start_after(&cell) {
            Some(next) => start = next,
            None if has_required_values(children, row) => return cells.row_length(&cell),
            None => return None,
        }
    }
    // There are more cells than names.
    None
}

/// None if two names are for one column, or if a name's letter case may bar it from its column.
#[cold]
fn place_header(cells: &Cells, children: &mut Children, judge: &Judge) -> Option<Placement> {
    let mut placement = Vec::new();
    let mut is_taken = vec![false; children.columns.len()];
    for position in 0..cells.width() {
        let found = children.names.find(cells.name(position));
        if let Some(found) = &found {
            if is_taken[found.index] || (!found.is_exact && judge.rules.case_sensitive) {
                return None;
            }
            is_taken[found.index] = true;
        }
        placement.push(found.map(|found| found.index));
    }
    Some(placement)
}

/// The commonest values, plainly spelt. False for all others, and then the data is as it was.
#[inline(always)]
fn append_plain(
    column: &mut Column,
    record: Record,
    cell: Span,
    points_are_decimal: bool,
    judge: &Judge,
) -> bool {
    let text = record.bytes(cell);
    let onwards = Lexer(record.bytes_onwards(cell));
    match &mut column.data {
        Data::Floats(Scalar::Double, doubles)
            if points_are_decimal
                && let Some(number) = onwards.short_number(0)
                && number.end == text.len() =>
        {
            doubles.push(number.double());
        }
        Data::Integers(Scalar::Long, longs)
            if let Some(number) = onwards.short_number(0)
                && number.end == text.len()
                && let Some(long) = number.integer() =>
        {
            longs.push(long);
        }
        Data::Integers(Scalar::Boolean, booleans)
            if let Some((value, end)) = onwards.boolean(0)
                && end == text.len() =>
        {
            booleans.push(value.into());
        }
        Data::Integers(Scalar::Timestamp, times)
            if let Some(micros) = judge.plain_timestamp(text) =>
        {
            times.push(micros);
        }
        Data::Bytes(strings) if strings.lengths.is_none() => {
            strings.push_start(onwards.0, text.len());
        }
        _ => return false,
    }
    true
}
