//! Takes one file's records. Its rows wait in memory while they are few, and go to Parquet files of
//! its own once they are many, so that they can always be abandoned.

use std::time::Instant;

use arrow::array::{RecordBatch, StructArray};
use landfall_base::error::{Error, Result};
use landfall_base::input::{Held, Input};
use landfall_delta::{Add, Writer, check_partition_values};
use landfall_rows::formats::cdm::MONTH_FIRST;
use landfall_rows::formats::parquet::ParquetFile;
use landfall_rows::formats::{Format, Malformed, Sink, Unparsed, about_member};
use landfall_rows::schema::Type;
use landfall_rows::schema::arrays::push_value;
use landfall_rows::schema::evolve::evolve;
use landfall_rows::schema::fit::{Rows, Supplied, Tally};
use landfall_rows::schema::record::{Record, Span, Style, Tape};
use landfall_rows::schema::shape::Shape;

use super::appends::NewLines;
use super::context::{Context, Watchdog};
use super::copy::copy;
use super::enforce::{self, Completed};
use super::failure::blame_file;
use super::guess::Guesser;
use super::output::{BackgroundOutput, Destination, QUEUE_BYTES};
use super::shared::SharedOutput;
use crate::checkpoint::LoadedPart;
use crate::table_rules::Enforcer;

/// Rows are handed to a writer in batches of about this many bytes.
pub const BATCH_WEIGHT: usize = 2 << 20;
/// A file whose rows grow past this gets a writer of its own.
pub const LARGE: usize = 24 << 20;
/// A worker has only one writer open at a time if each takes more memory than this before any row.
const COSTLY_WRITER: usize = 16 << 20;

/// An archive's members could give warnings without end.
const MOST_MEMBER_NOTES: usize = 100;

/// What came of fitting a file once.
pub enum Fit {
    Ended(Ending),
    /// A value can be read in two ways, such as `03/04/2026`, and the rest of the file may say which.
    NeedsSurvey,
}

/// How the reading of a file ended. Unless it loaded, it has left no rows.
pub enum Ending {
    Loaded {
        /// Its own Parquet files. There are none if its rows have joined those of other files.
        adds: Vec<Add>,
        tally: Tally,
        dialect: Vec<(&'static str, String)>,
        loaded_part: Option<Box<LoadedPart>>,
    },
    NeedsWiderSchema(Shown),
    Failed(Error),
}

/// What a file has shown that the schema must grow for.
pub struct Shown {
    pub shape: Shape,
    pub notes: Vec<String>,
    pub needs_member_column: bool,
    pub is_guess: bool,
}

/// The writer of one large file's rows.
struct OwnOutput {
    output: BackgroundOutput,
    /// Its queue, and what its writer takes before any row.
    _memory: Held,
}

pub struct FileSink<'a> {
    context: &'a Context,
    input: &'a Input,
    watchdog: Watchdog<'a>,
    /// The rows of this file, after those of earlier files that have not been written yet.
    rows: &'a mut Rows,
    /// Set while `rows` takes a record. If it stays set, that panicked, and no row there can be trusted.
    is_fitting: bool,
    shared: &'a mut SharedOutput,
    own: Option<OwnOutput>,
    /// Why this file's own rows could not be written. The reader may pass that on in any form.
    write_failure: Option<Error>,
    /// Batches of a columnar file that fit the schema as they are. `rows` counts their weight.
    whole_batches: Vec<RecordBatch>,
    copied: Vec<Add>,
    /// The type that the file states, if the schema must grow for it.
    declared: Option<Shape>,
    /// The member of an archive, or the sheet, that is being read.
    member: Option<String>,
    needs_member_column: bool,
    dialect: Vec<(&'static str, String)>,
    loaded_part: Option<LoadedPart>,
    guesser: Guesser,
}

impl<'a> FileSink<'a> {
    pub fn new(
        context: &'a Context,
        input: &'a Input,
        rows: &'a mut Rows,
        shared: &'a mut SharedOutput,
    ) -> Self {
        let guesser = Guesser::begin_file(context, rows);
        Self {
            context,
            input,
            watchdog: Watchdog::new(context, input),
            rows,
            is_fitting: false,
            shared,
            own: None,
            write_failure: None,
            whole_batches: Vec::new(),
            copied: Vec::new(),
            declared: None,
            member: None,
            needs_member_column: false,
            dialect: Vec::new(),
            loaded_part: None,
            guesser,
        }
    }

    /// For a followed file, once its new lines have been read and before their rows are kept.
    pub fn end_lines(&mut self, lines: &NewLines, relative: &str) -> Result<()> {
        let records = self.rows.tally.rows + self.rows.tally.rows_dropped;
        self.loaded_part = Some(lines.finish(&self.context.job, relative, records)?);
        Ok(())
    }

    /// Keeps the file's rows if all went well, and otherwise none of them. Fails only if the rows of
    /// other files are lost too.
    pub fn end(mut self, parsed: Result<()>) -> Result<Fit> {
        self.shared.check()?;
        let ending = match parsed {
            Err(panic) if self.is_fitting => return Err(panic),
            _ if self.rows.spelling.wants_survey && self.input.failure().is_none() => {
                self.abandon();
                return Ok(Fit::NeedsSurvey);
            }
            Err(_) if self.guesser.may_be_at_fault() && self.input.failure().is_none() => {
                self.defer()
            }
            Err(error) => self.fail(error),
            Ok(()) if self.needs_wider_schema() => self.defer(),
            Ok(()) => match self.keep_rows() {
                Ok(adds) => Ending::Loaded {
                    adds,
                    tally: self.rows.end_file().0,
                    dialect: self.dialect,
                    loaded_part: self.loaded_part.map(Box::new),
                },
                Err(error) => {
                    self.shared.check()?;
                    self.fail(error)
                }
            },
        };
        Ok(Fit::Ended(ending))
    }

    fn abandon(&mut self) {
        self.rows.discard_file();
        self.rows.end_file();
    }

    fn fail(&mut self, error: Error) -> Ending {
        self.abandon();
        Ending::Failed(self.write_failure.take().unwrap_or(error))
    }

    fn defer(&mut self) -> Ending {
        self.rows.discard_file();
        let (tally, mut shape) = self.rows.end_file();
        if let Some(mut declared) = self.declared.take() {
            // A model's types hold, whatever the cells of its CSV look like.
            if self.context.job.reading.format == Some(Format::CDM) {
                shape.yield_to(&declared);
            }
            let mut unlimited_room = usize::MAX;
            declared.merge(shape, &mut unlimited_room);
            shape = declared;
        }
        Ending::NeedsWiderSchema(Shown {
            shape,
            notes: tally.notes,
            needs_member_column: self.needs_member_column,
            is_guess: self.guesser.has_guessed,
        })
    }

    /// Notes a stated type that the schema must grow for. Each member of an archive may state one.
    fn add_declared(&mut self, shape: Shape) {
        match &mut self.declared {
            Some(earlier) => earlier.merge(shape, &mut self.context.job.rules.most_members()),
            None => self.declared = Some(shape),
        }
    }

    /// Writes what the file still has in memory, unless it can wait among the rows of other files.
    fn keep_rows(&mut self) -> Result<Vec<Add>> {
        if self.own.is_some() {
            self.spill()?;
        } else if let Some(enforcer) = &self.context.enforcer {
            let _memory = self.take_completed(enforcer)?;
            for batch in std::mem::take(&mut self.whole_batches) {
                self.shared.gather(batch)?;
            }
            self.rows.release_memory();
        }
        for batch in std::mem::take(&mut self.whole_batches) {
            self.shared.write(batch)?;
        }
        let Some(own) = self.own.take() else {
            return Ok(std::mem::take(&mut self.copied));
        };
        own.output.finish().map_err(|error| self.blame(error))
    }

    fn needs_wider_schema(&self) -> bool {
        self.rows.has_news()
            || self.declared.is_some()
            || (self.rows.tally.rows > 0
                && (self.needs_member_column || self.context.sets_the_schema()))
    }

    /// Notes a failure to build or write rows that are this file's alone.
    fn blame(&mut self, error: Error) -> Error {
        // Copying reads too, and then a failure to read comes first.
        let error = match self.input.failure() {
            Some(failure) => failure,
            None => blame_file(error, &self.context.job.destination),
        };
        self.write_failure.insert(error).clone()
    }

    /// Makes room for more rows. It is done before a record and not after, so that a file's last
    /// record is encoded only once its reader has let go of it.
    #[inline]
    fn make_room(&mut self) -> Result<()> {
        let held = self.rows.file_weight();
        if held < BATCH_WEIGHT {
            return Ok(());
        }
        if self.needs_wider_schema() {
            self.guesser.stop_if_confirming()?;
            // The rest of the file is read only for its shape.
            self.whole_batches.clear();
            self.own = None;
            self.rows.discard_file();
        } else if self.own.is_some() || held > LARGE {
            self.spill_off_the_clock()?;
        }
        Ok(())
    }

    /// Waiting for the table's storage does not count towards `maxFileDuration`.
    fn spill_off_the_clock(&mut self) -> Result<()> {
        let destination = &self.context.job.destination;
        let waited_before = destination.waited();
        let began = Instant::now();
        self.spill()?;
        let waited = destination.waited() - waited_before;
        self.input.extend_time(waited.min(began.elapsed()));
        self.watchdog.check()
    }

    /// Moves the file's rows so far to its own writer, and earlier files' rows to the shared one.
    fn spill(&mut self) -> Result<()> {
        let weight = self.rows.file_weight();
        let mut _memory = None;
        if let Some(enforcer) = &self.context.enforcer {
            _memory = Some(self.take_completed(enforcer)?);
        } else {
            let (batch, earlier_rows) = self.shared.watch(|_| self.rows.take())?;
            self.shared.write(batch.slice(0, earlier_rows))?;
            let own_rows = batch.slice(earlier_rows, batch.num_rows() - earlier_rows);
            self.whole_batches.push(own_rows);
        }
        let batches = std::mem::take(&mut self.whole_batches);

        let mut own = match self.own.take() {
            Some(own) => own,
            None => self.start_own_output()?,
        };
        let written = own.output.write(batches, weight);
        written.map_err(|error| self.blame(error))?;
        self.own = Some(own);
        self.rows.release_memory();
        Ok(())
    }

    /// Holds the rows under construction to the table's rules, and moves them to `whole_batches`.
    /// They are all this file's, since in such a table no file leaves any behind.
    fn take_completed(&mut self, enforcer: &Enforcer) -> Result<Held> {
        let (rows, _) = self.shared.watch(|_| self.rows.take())?;
        let supplied = self.rows.take_supplied();
        let completed = self.enforce(enforcer, &rows, &supplied)?;
        self.whole_batches.extend(completed.batches);
        Ok(completed.memory)
    }

    fn enforce(
        &mut self,
        enforcer: &Enforcer,
        rows: &RecordBatch,
        supplied: &Supplied,
    ) -> Result<Completed> {
        match enforce::complete(enforcer, rows, supplied, self.input, &self.watchdog) {
            // The table is at fault, so the whole pass fails.
            Err(stop @ Error::Stop(_)) => self.shared.watch(|_| Err(stop)),
            completed => completed.map_err(|error| self.blame(error)),
        }
    }

    fn start_own_output(&mut self) -> Result<OwnOutput> {
        let mut idle_writer = Writer::idle_memory(&self.context.schema);
        if idle_writer > COSTLY_WRITER {
            // The file's writer takes the place of the shared one, which the worker has counted.
            self.shared.close_files()?;
            idle_writer = 0;
        }
        let memory = self.input.hold(idle_writer + QUEUE_BYTES)?;
        // A thread that cannot be started is not the file's fault.
        let output = BackgroundOutput::start(self.context.new_output())
            .inspect_err(|error| self.write_failure = Some(error.clone()))?;
        Ok(OwnOutput {
            output,
            _memory: memory,
        })
    }

    /// Adds one row by `push`, and stops the reader if that shows the need for a survey.
    #[inline]
    fn add_row<T>(&mut self, push: impl FnOnce(&mut Rows) -> Result<T>) -> Result<T> {
        self.make_room()?;
        self.is_fitting = true;
        let pushed = push(self.rows);
        self.is_fitting = false;
        let pushed = pushed?;
        if self.rows.spelling.wants_survey {
            return Err(Error::Interrupted);
        }
        self.watchdog.count_record()?;
        Ok(pushed)
    }

    /// Takes a columnar batch whole if it fits the schema, and otherwise record by record.
    fn add_batch(&mut self, batch: &RecordBatch) -> Result<()> {
        self.watchdog.check()?;
        self.make_room()?;
        let Some(columns) = self.rows.conform(batch) else {
            return self.batch_as_records(batch);
        };
        let completed = self.rows.complete(columns, batch.num_rows());
        let Some(whole) = completed.map_err(|error| self.blame(error))? else {
            return self.batch_as_records(batch);
        };
        check_partition_values(&self.context.schema, &whole)?;
        let Some(enforcer) = &self.context.enforcer else {
            self.rows.count_whole(&whole)?;
            self.whole_batches.push(whole);
            return Ok(());
        };
        let supplied = self.rows.supplied_by(batch);
        let completed = self.enforce(enforcer, &whole, &supplied)?;
        self.rows.count_whole(&whole)?;
        self.rows.count_filled(completed.filled_bytes)?;
        self.whole_batches.extend(completed.batches);
        Ok(())
    }

    /// Takes a columnar batch one record at a time, for values that must be converted or rescued.
    fn batch_as_records(&mut self, batch: &RecordBatch) -> Result<()> {
        let records = StructArray::from(batch.clone());
        let mut tape = Tape::new(Style::SelfDescribing);
        for row in 0..batch.num_rows() {
            tape.clear();
            push_value(&mut tape, Span::default(), &records, row).map_err(Error::quarantine)?;
            self.record(&mut tape, &[])?;
        }
        Ok(())
    }
}

impl Sink for FileSink<'_> {
    fn record(&mut self, tape: &mut Tape, source: &[u8]) -> Result<()> {
        self.rows.add_folders(tape);
        self.add_row(|rows| rows.push(Record { tape, source }))?;
        // An archive's later member may state its types, and then its values are not looked at.
        if self.member.is_none() && self.declared.is_none() {
            self.guesser.count(Record { tape, source }, self.rows)?;
        }
        Ok(())
    }

    fn offer(&mut self, record: &Unparsed) -> Result<Option<usize>> {
        self.add_row(|rows| rows.push_unparsed(record))
    }

    fn malformed(&mut self, raw: &[u8], cause: &str) -> Result<()> {
        match self.context.job.reading.malformed {
            Malformed::Rescue if self.context.job.reading.shaping.withholds() => {
                let place = format!("row {}", self.rows.next_row_number());
                self.add_row(|rows| rows.push_corrupt(place.as_bytes(), cause))
            }
            Malformed::Rescue => self.add_row(|rows| rows.push_corrupt(raw, cause)),
            Malformed::Drop => {
                self.rows.tally.rows_dropped += 1;
                self.watchdog.count_record()
            }
            Malformed::Quarantine => Err(Error::Quarantine(format!(
                "a record is malformed, and `mode` is FAILFAST: {cause}"
            ))),
        }
    }

    fn declare(&mut self, ty: &Type, has_rows: bool) -> Result<bool> {
        let context = self.context;
        if context.defers() && has_rows {
            let shape = match context.job.rules.single_variant_column {
                None => Shape::of(ty),
                Some(_) => Shape::default(),
            };
            let evolved = evolve(&context.schema, &shape, &context.job.rules).schema;
            let has_new_folders = self.rows.observe_folders();
            if has_new_folders || evolved != *context.schema || context.sets_the_schema() {
                self.add_declared(shape);
            }
        }
        self.rows.stop_observing();
        Ok(has_rows && self.declared.is_none())
    }

    fn declare_in_part(&mut self, ty: &Type) {
        let context = self.context;
        if context.defers() && context.job.rules.single_variant_column.is_none() {
            let shape = Shape::of(ty);
            if evolve(&context.schema, &shape, &context.job.rules).schema != *context.schema {
                self.add_declared(shape);
            }
        }
    }

    fn batch(&mut self, batch: &RecordBatch) -> Result<()> {
        let most_rows = self.rows.rows_to_complete();
        for start in (0..batch.num_rows()).step_by(most_rows) {
            self.add_batch(&batch.slice(start, most_rows.min(batch.num_rows() - start)))?;
        }
        Ok(())
    }

    fn copy(&mut self, file: &ParquetFile) -> Result<bool> {
        let Destination::Table(target) = &self.context.job.destination else {
            return Ok(false);
        };
        // A file is either copied or written, and the other members may not be Parquet.
        if self.member.is_some() {
            return Ok(false);
        }
        let copied = copy(file, self.rows, self.context, target);
        let Some(adds) = copied.map_err(|error| self.blame(error))? else {
            return Ok(false);
        };
        self.copied = adds;
        Ok(true)
    }

    fn begin_member(&mut self, name: &str) -> Result<()> {
        self.rows.begin_member(name);
        self.needs_member_column = self.rows.lacks_member_column();
        self.member = Some(name.into());
        self.watchdog.check()
    }

    fn dialect(&mut self, name: &'static str, value: &str) {
        if name == "separator" && value == ";" {
            self.rows.spelling.semicolons = true;
        }
        self.rows.spelling.is_month_first |= name == "dates" && value == MONTH_FIRST;
        let is_same = |known: &(&str, String)| known.0 == name && known.1 == value;
        if self.dialect.len() < MOST_MEMBER_NOTES && !self.dialect.iter().any(is_same) {
            self.dialect.push((name, value.into()));
        }
    }

    fn warn(&mut self, warning: String) {
        let notes = &mut self.rows.tally.notes;
        match &self.member {
            None => notes.push(warning),
            Some(name) if notes.len() < MOST_MEMBER_NOTES => {
                notes.push(about_member(name, &warning))
            }
            Some(_) => {}
        }
    }
}
