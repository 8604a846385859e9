//! Spares a blank table's one large file its second read.
//!
//! The schema is guessed from the file's start, and the whole file is then fitted to it. Each value
//! must bear the guess out: inference over all of them would give the same columns, types and
//! warnings. At the first that may not, the rows are given up, and the file is read the usual way.

use landfall_base::error::{Error, Result};
use landfall_base::memory::MIB;
use landfall_rows::schema::fit::Rows;
use landfall_rows::schema::record::{Record, Style};

use super::context::{Context, NewFields};
use super::job::Job;

/// The usual [`Job::guess_after_bytes`].
pub const GUESS_AFTER_BYTES: usize = 16 * MIB;

/// Warnings count the values of all of a job's files, so there must be no other.
pub fn suits(job: &Job) -> bool {
    job.files.len() == 1 && job.rules.is_blank(&job.schema) && job.rules.types_can_be_confirmed()
}

/// One file's part in making a guess, or in confirming one. Its errors only stop the file's reader.
pub struct Guesser {
    new_fields: NewFields,
    /// It looks whether the file has shown enough after each stretch of this length.
    stretch_bytes: usize,
    bytes_read: usize,
    pub has_guessed: bool,
}

impl Guesser {
    pub fn begin_file(context: &Context, rows: &mut Rows) -> Self {
        if context.new_fields == NewFields::Confirm {
            rows.confirm_types();
        }
        Self {
            new_fields: context.new_fields,
            stretch_bytes: context.job.guess_after_bytes,
            bytes_read: 0,
            has_guessed: false,
        }
    }

    /// Counts a record that `rows` has observed, and fails once the file's start has given a guess.
    #[inline]
    pub fn count(&mut self, record: Record, rows: &Rows) -> Result<()> {
        if self.new_fields != NewFields::Guess {
            return Ok(());
        }
        self.bytes_read += record.source.len() + record.tape.stored();
        if self.bytes_read >= self.stretch_bytes {
            self.bytes_read = 0;
            self.has_guessed = record.tape.style == Style::Untyped && rows.is_ready_to_guess();
        }
        if self.has_guessed {
            return Err(Error::Interrupted);
        }
        Ok(())
    }

    /// For a file that needs a wider schema. Under a guess, the rest of it would give no true shape.
    pub fn stop_if_confirming(&self) -> Result<()> {
        if self.new_fields == NewFields::Confirm {
            return Err(Error::Interrupted);
        }
        Ok(())
    }

    /// Whether a failure may be the guess's. The usual reads then tell whether it is the file's.
    pub fn may_be_at_fault(&self) -> bool {
        self.has_guessed || self.new_fields == NewFields::Confirm
    }
}
