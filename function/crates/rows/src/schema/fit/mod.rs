//! The one path from records to Arrow rows of the table's schema.
//!
//! [`Rows`] holds the columns under construction. A `Fitter` puts each record's values in them, and
//! what does not fit goes to the rescued column. A columnar batch that fits whole takes a shorter
//! way, in `columnar`, and so does a JSON object or a CSV row, in `one_pass`.

mod buffers;
mod columnar;
mod confirm;
mod expectations;
mod finish;
mod fitter;
mod lineage;
mod member;
mod meter;
mod one_pass;
mod rescue;
mod supplied;
#[cfg(test)]
mod tests;
mod variant;

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;
use landfall_base::error::{Error, Result};
use landfall_base::input::Held;

use self::buffers::{Children, Column, Data};
use self::expectations::Expectation;
use self::fitter::{Findings, Fitter};
pub use self::lineage::Origin;
use self::lineage::Run;
use self::meter::{Meter, heaviest_item, slot_weight};
use self::one_pass::Attempts;
pub(crate) use self::rescue::{CORRUPT_RECORD, FILE_PATH, NO_NEW_COLUMN};
pub use self::supplied::Supplied;
use super::char_type::CharType;
use super::record::{ROOT, Record, Tape, Token};
use super::shape::Shape;
use super::spelling::{Spelling, Survey};
use super::values::{Notes, Values};
use super::{Field, Lineage, Rules, Scalar, Schema, Type};

/// How many of a file's rescued values are kept to show to the user.
const MAX_EXAMPLES: usize = 20;
/// How much of a malformed record an example shows, in bytes.
const MAX_EXAMPLE_BYTES: usize = 200;

/// What became of one file's records.
#[derive(Debug, Clone, Default)]
pub struct Tally {
    pub rows: u64,
    pub rows_rescued: u64,
    pub rows_dropped: u64,
    pub values_dropped: u64,
    /// For each column of `expectNotNull`, the rows that lack it.
    pub nulls: Vec<u64>,
    pub notes: Vec<String>,
    /// The first rescued values: row, field, value and reason.
    pub examples: Vec<(u64, [String; 3])>,
}

/// How much a [`Rows`] holds.
#[derive(Debug, Clone, Copy, Default)]
struct Extent {
    rows: usize,
    /// Roughly the bytes that the rows take in memory.
    weight: usize,
}

/// Rows under construction, from one file after another.
pub struct Rows {
    schema: Arc<Schema>,
    arrow_schema: SchemaRef,
    rules: Arc<Rules>,
    /// The columns that come from the files, which are all but the lineage columns.
    data: Children,
    rescued: Column,
    expectations: Vec<Expectation>,
    /// None unless the table has rules that the rows are still to be held to.
    supplied: Option<Supplied>,
    /// Which file each row came from, up to `file_start`.
    runs: Vec<Run>,
    /// Each row's number in its file. Empty without `includeRowNumber`.
    row_numbers: Vec<i64>,
    held: Extent,
    /// The weight of a row of nulls.
    null_row_weight: usize,
    /// How many times each row holds its file's path.
    paths_per_row: usize,
    /// The most that one item of any list or map weighs.
    heaviest_item: usize,
    attempts: Attempts,

    // The rest is about the current file.
    /// What a row adds to the weight even if it is empty.
    empty_row_weight: usize,
    origin: Arc<Origin>,
    /// What was held before the first of the file's rows that are still here.
    file_start: Extent,
    findings: Findings,
    notes: Notes,
    pub spelling: Spelling,
    pub tally: Tally,
}

impl Rows {
    pub fn new(schema: Arc<Schema>, rules: Arc<Rules>) -> Self {
        let mut data_fields: Vec<Field> = schema.fields.clone();
        data_fields.retain(|field| rules.lineage(&field.name).is_none());
        let expectations = rules
            .expect_not_null
            .iter()
            .map(|name| Expectation::new(name, &data_fields))
            .collect();
        let mut data = Children::new(data_fields);
        data.refuse_empty_text_in(&schema.partition_by);
        let mut paths_per_row = 0;
        for field in &schema.fields {
            paths_per_row += match rules.lineage(&field.name) {
                Some(Lineage::SourceFile) => 1,
                Some(Lineage::Metadata) => 2,
                _ => 0,
            };
        }
        let row_type = Type::Struct(schema.fields.clone());
        Self {
            arrow_schema: schema.arrow(),
            data,
            rescued: Column::new(&Type::Scalar(Scalar::String), CharType::default()),
            expectations,
            supplied: None,
            runs: Vec::new(),
            row_numbers: Vec::new(),
            held: Extent::default(),
            null_row_weight: slot_weight(&row_type),
            paths_per_row,
            heaviest_item: heaviest_item(&row_type),
            attempts: Attempts::default(),
            empty_row_weight: 0,
            origin: Arc::default(),
            file_start: Extent::default(),
            findings: Findings::default(),
            notes: Notes::default(),
            spelling: Spelling::default(),
            tally: Tally::default(),
            schema,
            rules,
        }
    }

    /// With `observe`, fields that have no column are gathered for inference, and not rescued.
    pub fn begin_file(&mut self, origin: Arc<Origin>, observe: bool, survey: Option<Survey>) {
        self.empty_row_weight = self.null_row_weight + self.paths_per_row * origin.path.len();
        self.origin = origin;
        self.file_start = self.held;
        self.findings = Findings {
            room: observe.then_some(self.rules.most_members()),
            meter: Meter::new(None, self.held.weight),
            ..Findings::default()
        };
        self.spelling = Spelling {
            survey,
            ..Spelling::default()
        };
        self.tally = Tally {
            nulls: vec![0; self.expectations.len()],
            ..Tally::default()
        };
    }

    /// Counts all rows against `held` until the next file begins. A row that it cannot grow for fails.
    pub fn count_against(&mut self, held: Held) {
        self.findings.meter = Meter::new(Some(held), self.held.weight);
    }

    /// Gives the budget back the memory of rows that were discarded, or were taken and are written.
    pub fn release_memory(&mut self) {
        self.findings.meter.release();
    }

    /// From here on, the current file's or member's fields that have no column are rescued or dropped.
    pub fn stop_observing(&mut self) {
        self.findings.paused_room = self.findings.room.take();
    }

    /// Whether the current file has shown something that would change the schema.
    pub fn has_news(&self) -> bool {
        self.findings.changes_schema
    }

    /// Keeps the file's rows, unless they were discarded, and gives what was found.
    pub fn end_file(&mut self) -> (Tally, Shape) {
        self.end_run();
        let mut tally = std::mem::take(&mut self.tally);
        tally.values_dropped = self.findings.dropped_values;
        tally.notes.extend(self.notes.take());
        (tally, self.data.take_shape())
    }

    /// Records that the rows since `file_start` are the current file's. They can no longer be discarded.
    fn end_run(&mut self) {
        self.runs.push(Run {
            origin: self.origin.clone(),
            rows: self.held.rows - self.file_start.rows,
        });
        self.file_start = self.held;
    }

    /// Forgets those of the current file's rows that are still here.
    pub fn discard_file(&mut self) {
        self.held = self.file_start;
        self.data.truncate(self.held.rows);
        self.rescued.truncate(self.held.rows);
        self.row_numbers.truncate(self.held.rows);
        if let Some(supplied) = &mut self.supplied {
            supplied.truncate(self.held.rows);
        }
        self.findings.meter.lower_to(self.held.weight);
        self.release_memory();
    }

    /// Roughly the bytes that all rows take.
    pub fn weight(&self) -> usize {
        self.held.weight
    }

    /// Roughly the bytes that the current file's rows take.
    pub fn file_weight(&self) -> usize {
        self.held.weight - self.file_start.weight
    }

    /// The number in its file of the row that comes next, from 1. A dropped record leaves a gap.
    pub fn next_row_number(&self) -> i64 {
        (self.origin.records_before + self.tally.rows + self.tally.rows_dropped + 1) as i64
    }

    /// Adds the values of the `key=value` folders to a record.
    pub fn add_folders(&self, tape: &mut Tape) {
        self.origin.add_folders(tape);
    }

    /// Adds a record as one row. It fails if the row lacks a column that is NOT NULL, or if
    /// there is no memory for it. The file must then be discarded.
    pub fn push(&mut self, record: Record) -> Result<()> {
        let meter = &mut self.findings.meter;
        meter.note_piece(record.tape.tokens.len() * size_of::<Token>());
        meter.add_piece(record.source.len() + record.tape.stored());
        meter.add(self.empty_row_weight);
        meter.check()?;
        self.fit(record);
        if !self.findings.rescued.is_empty() || self.findings.dropped_values > 0 {
            self.findings.doubt();
        }
        // A file that changes the schema is read again, so its rescued values are not written now.
        if !self.findings.rescued.is_empty() && !self.findings.changes_schema {
            self.rescue_marked_values(record);
        }
        self.findings.rescued.clear();
        self.end_row()
    }

    /// Puts a record's values in the next row. Those that do not fit are marked in `findings`.
    #[inline]
    fn fit(&mut self, record: Record) {
        let values = Values::new(record, &self.rules, &mut self.spelling, &mut self.notes);
        let mut fitter = Fitter::new(values, &mut self.findings);
        match &self.rules.single_variant_column {
            None => fitter.fill(&mut self.data, self.held.rows, ROOT),
            Some(column) => fitter.fill_single_variant(&mut self.data, self.held.rows, column),
        }
    }

    fn rescue_marked_values(&mut self, record: Record) {
        let mut rescued = std::mem::take(&mut self.findings.rescued);
        rescued.sort_unstable_by_key(|value| value.token);
        let wanted = MAX_EXAMPLES.saturating_sub(self.tally.examples.len());
        for value in rescued.iter().take(wanted) {
            let example = rescue::explain(record, value);
            self.tally.examples.push((self.tally.rows + 1, example));
        }
        self.write_rescued(|path, out| rescue::write(record, &rescued, path, out));
    }

    /// A malformed record is a row of nulls, with its text rescued.
    pub fn push_corrupt(&mut self, raw: &[u8], cause: &str) -> Result<()> {
        let meter = &mut self.findings.meter;
        meter.note_piece(raw.len());
        meter.add(self.empty_row_weight);
        meter.check()?;
        if self.tally.examples.len() < MAX_EXAMPLES {
            let start = String::from_utf8_lossy(&raw[..raw.len().min(MAX_EXAMPLE_BYTES)]);
            let example = [CORRUPT_RECORD.into(), start.into(), cause.into()];
            self.tally.examples.push((self.tally.rows + 1, example));
        }
        self.data.claimed.clear();
        self.put_member_alone();
        let required = self.data.fields.iter().find(|field| !field.nullable);
        self.findings.missing_required = required.map(|field| field.name.clone());
        self.write_rescued(|path, out| rescue::write_corrupt(raw, path, out));
        self.end_row()
    }

    /// Lets `write`, which is given the file's path, fill the next row of the rescued column.
    fn write_rescued(&mut self, write: impl FnOnce(&str, &mut Vec<u8>)) {
        self.rescued.pad(self.held.rows);
        if let Data::Bytes(strings) = &mut self.rescued.data {
            let start = strings.bytes.len();
            write(&self.origin.path, &mut strings.bytes);
            self.findings.meter.add_text(start, strings.bytes.len());
            strings.end_value();
            self.rescued.valid.push(true);
        }
        self.tally.rows_rescued += 1;
    }

    /// Counts the row that has just been filled.
    fn end_row(&mut self) -> Result<()> {
        self.findings.meter.check()?;
        for (expectation, nulls) in self.expectations.iter().zip(&mut self.tally.nulls) {
            if !expectation.is_met(&self.data.columns, self.held.rows) {
                *nulls += 1;
            }
        }
        if self.rules.include_row_number {
            self.row_numbers.push(self.next_row_number());
        }
        self.held.rows += 1;
        self.held.weight = self.findings.meter.weight();
        self.tally.rows += 1;
        if let Some(supplied) = &mut self.supplied {
            supplied.push(self.tally.rows, &self.data.claimed);
        }

        let Some(column) = self.findings.missing_required.take() else {
            return Ok(());
        };
        if self.spelling.wants_survey || self.findings.changes_schema {
            // The file is read again, and a survey or a wider column may yet make the value fit.
            return Ok(());
        }
        Err(Error::Quarantine(format!(
            "row {} has no value that fits `{column}`, which is NOT NULL",
            self.tally.rows
        )))
    }

    /// Takes all rows, and says how many of them come before the current file's.
    pub fn take(&mut self) -> Result<(RecordBatch, usize)> {
        let earlier_rows = self.file_start.rows;
        let all_rows = self.held.rows;
        self.end_run();
        self.held = Extent::default();
        self.file_start = Extent::default();
        self.findings.meter.lower_to(0);
        let data = self.data.finish(all_rows)?;
        let rescued = self.rescued.finish(all_rows)?;
        let runs = std::mem::take(&mut self.runs);
        let row_numbers = std::mem::take(&mut self.row_numbers);
        let batch = self.assemble(data, Some(rescued), &runs, &row_numbers)?;
        Ok((batch, earlier_rows))
    }

    /// Puts the data columns and the lineage columns together, in the table's order.
    fn assemble(
        &self,
        data: Vec<ArrayRef>,
        rescued: Option<ArrayRef>,
        runs: &[Run],
        row_numbers: &[i64],
    ) -> Result<RecordBatch> {
        let mut data = data.into_iter();
        let mut columns = Vec::with_capacity(self.schema.fields.len());
        for field in &self.schema.fields {
            match (self.rules.lineage(&field.name), &rescued) {
                (None, _) => columns.extend(data.next()),
                (Some(Lineage::Rescued), Some(rescued)) => columns.push(rescued.clone()),
                (Some(lineage), _) => {
                    columns.push(lineage::column(lineage, field, runs, row_numbers)?)
                }
            }
        }
        Ok(RecordBatch::try_new(self.arrow_schema.clone(), columns)?)
    }
}
