//! The usual JSON object or CSV row goes from its text into the columns in one pass, with no tape
//! between.
//!
//! This has no rules of its own. It takes only records of which every value fits its column. At
//! anything else it gives up, the row is rolled back, and the record takes the general path. The
//! tests in `tests/` hold the two paths equal.

mod csv;
mod json;
mod layout;
#[cfg(test)]
mod tests;

use landfall_base::error::Result;

pub use self::layout::Layout;
use super::Rows;
use super::buffers::{Children, Column};
use super::fitter::{Findings, Fitter};
use crate::formats::Unparsed;
use crate::schema::record::{Kind, ROOT, Record, Span, Tape};
use crate::schema::spelling::Spelling;
use crate::schema::values::{Notes, Values};
use crate::schema::{Rules, dates};

/// After many failures in a row, one record in so many is tried.
const MOST_PASSED_OVER: u32 = 256;

/// What `Rows` keeps for this path between records.
#[derive(Default)]
pub struct Attempts {
    /// A failure costs a rollback of every column, so each doubles the records that are passed over.
    pause: u32,
    pause_left: u32,
    /// For one value at a time.
    tape: Tape,
}

impl Rows {
    /// Adds a record as one row, and gives the length of its text. None if it must take the general
    /// path, and then nothing has changed. It fails as `push` does.
    pub fn push_unparsed(&mut self, record: &Unparsed) -> Result<Option<usize>> {
        if self.attempts.pause_left > 0 {
            self.attempts.pause_left -= 1;
            return Ok(None);
        }
        // These need to know a value's place in its record.
        if self.supplied.is_some()
            || self.spelling.survey.is_some()
            || self.rules.single_variant_column.is_some()
        {
            return Ok(None);
        }
        let had_news = self.findings.changes_schema;
        let Some(length) = self.fit_in_one_pass(record) else {
            self.findings.changes_schema = had_news;
            self.data.truncate(self.held.rows);
            self.findings.meter.lower_to(self.held.weight);
            self.attempts.pause_left = self.attempts.pause;
            self.attempts.pause = (2 * self.attempts.pause + 1).min(MOST_PASSED_OVER);
            return Ok(None);
        };
        self.attempts.pause = 0;
        self.findings.meter.add(length + self.empty_row_weight);
        self.end_row()?;
        Ok(Some(length))
    }

    #[inline]
    fn fit_in_one_pass(&mut self, record: &Unparsed) -> Option<usize> {
        let row = self.held.rows;
        let tape = &mut self.attempts.tape;
        let mut judge = Judge {
            rules: &self.rules,
            spelling: &mut self.spelling,
            findings: &mut self.findings,
        };
        if !self.origin.folders.is_empty() {
            tape.clear();
            tape.open(Kind::Object, Span::default());
            self.origin.add_folders(tape);
            judge.put_folders(&mut self.data, row, tape)?;
        }
        match record {
            Unparsed::Json(object) => json::fit(object, &mut self.data, row, tape, judge),
            Unparsed::Csv(cells) => csv::fit(cells, &mut self.data, row, tape, judge),
        }
    }
}

/// Pads a column up to `row`. None if that has been filled already, as by a repeated key.
#[inline(always)]
fn begin_value(column: &mut Column, row: usize) -> Option<()> {
    if column.valid.len() != row {
        if column.valid.len() > row {
            return None;
        }
        column.pad(row);
    }
    Some(())
}

#[inline(always)]
fn has_required_values(children: &Children, row: usize) -> bool {
    let has_value = |index: &usize| children.columns[*index].has_value(row);
    children.required.iter().all(has_value)
}

/// Puts single values by the general path's rules.
struct Judge<'a> {
    rules: &'a Rules,
    spelling: &'a mut Spelling,
    findings: &'a mut Findings,
}

impl Judge<'_> {
    /// None unless the value fits whole. Whatever else it shows is left for the general path to find.
    fn put(&mut self, column: &mut Column, row: usize, record: Record, token: usize) -> Option<()> {
        let room = self.findings.room.take();
        let mut notes = Notes::default();
        let values = Values::new(record, self.rules, self.spelling, &mut notes);
        Fitter::new(values, self.findings).put(column, row, token);
        column.pad(row + 1);
        self.findings.room = room;

        let wants_survey = std::mem::take(&mut self.spelling.wants_survey);
        let lacks_an_item = self.findings.missing_required.take().is_some();
        let fits = self.findings.rescued.is_empty() && !wants_survey && !lacks_an_item;
        self.findings.rescued.clear();
        fits.then_some(())
    }

    /// A field of a folder's name then finds its column filled, as a repeated key does.
    #[inline(never)]
    fn put_folders(&mut self, children: &mut Children, row: usize, folders: &Tape) -> Option<()> {
        self.findings.meter.add(folders.stored());
        let record = Record::without_source(folders);
        for folder in record.children(ROOT) {
            let found = children.names.find(record.key(folder))?;
            let column = &mut children.columns[found.index];
            if !found.is_exact || column.valid.len() > row {
                return None;
            }
            self.put(column, row, record, folder)?;
        }
        Some(())
    }

    /// The microseconds of a timestamp in its commonest spelling, unless a pattern has the first say.
    #[inline]
    fn plain_timestamp(&self, text: &[u8]) -> Option<i64> {
        if self.rules.has_date_patterns() {
            return None;
        }
        dates::plain_iso(text)?.utc_micros(self.rules.zone)
    }

    /// Whether a null under a key that has no column can be passed over. While fields are observed,
    /// a file's first use of a key must be noted, even for a null.
    fn may_pass_over(&self, children: &mut Children, key: &[u8]) -> bool {
        self.findings.room.is_none() || children.unknown.has(key)
    }
}
