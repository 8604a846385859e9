//! What CSV, Excel and fixed width share: a header that names the columns, and rows of cells under it.

mod header;
mod totals;

use std::collections::{HashMap, HashSet};

use landfall_base::error::Result;

use super::{Reading, Shaping, Sink};
use crate::schema::fold;
use crate::schema::record::{Kind, ROOT, Record, Role, Span, Tape};
pub use header::{
    SAMPLE_ROWS, SampleRow, count_titles, in_backquotes, may_be_only_titles, most, skip_titles,
    title_note,
};
use totals::LastRows;

/// Under `dropColumns` such a row is malformed, since a dropped value may stand in another column.
pub const SHIFTED: &str = "its cells do not line up with the columns, and `dropColumns` is set";

/// Turns rows of cells into records.
pub struct Grid<'a> {
    null_value: Option<&'a str>,
    tape: Tape,
    /// The columns' names, which the tape keeps from row to row.
    keys: Vec<Span>,
    last_rows: LastRows,
    shaping: &'a Shaping,
    /// How many cells a row has if none has moved. Without names, the first row tells.
    width: Option<usize>,
    /// The columns up to the last one that has a name.
    named_width: Option<usize>,
}

impl<'a> Grid<'a> {
    /// Without a header, the columns are those of the `schema` option, if it is set.
    pub fn new(header: Option<&[String]>, options: &'a Reading) -> Self {
        let mut tape = Tape::default();
        let mut keys = Vec::new();
        let given = header.unwrap_or(&options.positions);
        for (given, name) in given.iter().zip(column_names(given)) {
            // With a number, the repeat of a name would escape `dropColumns`.
            let is_guarded = options.shaping.withholds() && options.shaping.drops_any_of(given);
            keys.push(tape.store(if is_guarded { given } else { &name }.as_bytes()));
        }
        let last_named = given.iter().rposition(|name| !name.trim().is_empty());
        tape.keep();
        Self {
            null_value: options.null_value.as_deref(),
            tape,
            keys,
            last_rows: LastRows::default(),
            shaping: &options.shaping,
            width: (!given.is_empty()).then_some(given.len()),
            named_width: last_named.map(|last| last + 1),
        }
    }

    /// How many cells every row must have, if that is checked and known.
    pub fn required_width(&self) -> Option<usize> {
        self.width.filter(|_| self.shaping.withholds())
    }

    /// How many columns have a name.
    pub fn names(&self) -> usize {
        self.keys.len()
    }

    pub fn name(&self, column: usize) -> &[u8] {
        self.record(&[]).bytes(self.keys[column])
    }

    /// Gives the tape on which to push the row's cells, without keys.
    #[inline]
    pub fn begin_row(&mut self) -> &mut Tape {
        self.tape.clear();
        self.tape.open(Kind::Object, Span::default());
        &mut self.tape
    }

    /// Whether the cells that have been pushed, whose spans point into `source`, are all blank.
    #[inline]
    pub fn is_empty_row(&mut self, source: &[u8]) -> bool {
        self.tape.close(ROOT);
        self.record(source).is_hollow(ROOT)
    }

    /// Names the row's cells, whose spans point into `source`, and hands it over unless it is empty.
    pub fn end_row(&mut self, source: &[u8], sink: &mut dyn Sink) -> Result<()> {
        if self.shaping.withholds() && !self.is_empty_row(source) {
            let cells = self.tape.tokens.len() - 1;
            if cells != *self.width.get_or_insert(cells) {
                return sink.malformed(&[], SHIFTED);
            }
        }
        self.hand_over(0.., source, sink)
    }

    /// The same for a row that has cells only for these columns.
    pub fn end_sparse_row(
        &mut self,
        columns: impl Iterator<Item = usize> + Clone,
        source: &[u8],
        sink: &mut dyn Sink,
    ) -> Result<()> {
        if let Some(named_width) = self.named_width
            && self.shaping.withholds()
        {
            let record = self.record(source);
            let mut cells = (1..self.tape.tokens.len()).zip(columns.clone());
            if cells.any(|(cell, column)| column >= named_width && !record.is_hollow(cell)) {
                return sink.malformed(&[], SHIFTED);
            }
        }
        self.hand_over(columns, source, sink)
    }

    fn hand_over(
        &mut self,
        columns: impl Iterator<Item = usize>,
        source: &[u8],
        sink: &mut dyn Sink,
    ) -> Result<()> {
        if self.is_empty_row(source) {
            return Ok(());
        }
        for (index, column) in (1..self.tape.tokens.len()).zip(columns) {
            if self.is_null(self.record(source).text(index)) {
                self.tape.tokens[index].kind = Kind::Null;
            }
            match self.keys.get(column) {
                Some(key) => self.tape.tokens[index].key = *key,
                None => self.name_by_position(index, column),
            }
        }
        self.note_leading_cell(source);
        sink.record(&mut self.tape, source)
    }

    /// Whether a cell, whose span points into `source`, is neither null nor blank.
    #[inline]
    pub fn is_filled(&self, cell: Span, source: &[u8]) -> bool {
        let text = self.record(source).bytes(cell);
        !self.is_null(text) && !text.trim_ascii().is_empty()
    }

    /// Counts a row that the sink has taken unparsed, whose first cell is filled.
    #[inline]
    pub fn note_taken_row(&mut self, first_cell: Span, source: &[u8]) {
        let record = Record {
            tape: &self.tape,
            source,
        };
        self.last_rows.add(0, record.bytes(first_cell));
    }

    /// Gives the columns' names, and warns of what only the last rows show.
    pub fn finish(self, sink: &mut dyn Sink) {
        for key in &self.keys {
            sink.header(self.record(&[]).bytes(*key));
        }
        if let Some(warning) = self.last_rows.warning(self.shaping) {
            sink.warn(warning);
        }
    }

    #[inline]
    fn note_leading_cell(&mut self, source: &[u8]) {
        let record = Record {
            tape: &self.tape,
            source,
        };
        let mut cells = record.children(ROOT).enumerate();
        if let Some((column, cell)) = cells.find(|(_, cell)| record.kind(*cell) != Kind::Null) {
            self.last_rows.add(column, record.text(cell));
        }
    }

    #[inline]
    fn record<'s>(&'s self, source: &'s [u8]) -> Record<'s> {
        Record {
            tape: &self.tape,
            source,
        }
    }

    #[inline]
    pub fn is_null(&self, cell: &[u8]) -> bool {
        cell.is_empty()
            || self
                .null_value
                .is_some_and(|null| null.as_bytes() == cell.trim_ascii())
    }

    /// Where columns have names, a cell beyond them is the row's mistake, and no new column.
    fn name_by_position(&mut self, index: usize, column: usize) {
        let key = self.tape.store(positional_name(column).as_bytes());
        let token = &mut self.tape.tokens[index];
        token.key = key;
        if !self.keys.is_empty() {
            token.role = Role::Extra;
        }
    }
}

/// Spark's name for a column that has none.
fn positional_name(column: usize) -> String {
    format!("_c{column}")
}

/// A name for each of the header's cells. A repeated one, in any letter case, gets the lowest number
/// from 2 on that gives a name which the header does not have.
pub fn column_names(header: &[String]) -> Vec<String> {
    let in_header: HashSet<String> = header.iter().map(|cell| fold(cell)).collect();
    let mut taken = HashSet::new();
    let mut last_numbers = HashMap::new();
    let mut names = Vec::new();
    for (column, cell) in header.iter().enumerate() {
        let stem = match cell.trim() {
            "" => positional_name(column),
            name => name.to_owned(),
        };
        let mut name = stem.clone();
        let mut is_free = !taken.contains(&fold(&name));
        while !is_free {
            let number = last_numbers.entry(fold(&stem)).or_insert(1);
            *number += 1;
            name = format!("{stem}_{number}");
            is_free = !taken.contains(&fold(&name)) && !in_header.contains(&fold(&name));
        }
        taken.insert(fold(&name));
        names.push(name);
    }
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blank_and_repeated_names_become_distinct() {
        let header = ["a", " A ", "", "a_2", "a", "_c2"].map(String::from);
        assert_eq!(
            column_names(&header),
            ["a", "A_3", "_c2", "a_2", "a_4", "_c2_2"]
        );
    }
}
