//! Reading some columns of all rows, as `alter` would, and writing nothing.

use arrow::array::RecordBatch;
use landfall_base::error::Result;
use landfall_rows::schema::Field;

use crate::data_file::{Allowance, DataFile, Projection, with_memory};
use crate::scan::LiveFile;
use crate::{Snapshot, Table};

/// Rows are refitted this many at a time.
const ROWS_AT_ONCE: usize = 4096;

impl Table {
    /// Runs `work` on the latest version, on a thread that may block.
    pub async fn inspect<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Inspection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.with_kernel(move |table, kernel| {
            work(&Inspection {
                table,
                snapshot: Snapshot::of_kernel(table, &kernel)?,
                files: table.live_files(&kernel, |file| Some(file.without_statistics()))?,
            })
        })
        .await
    }
}

/// One version of the table, whose rows can be read as `alter` would read them.
pub struct Inspection<'a> {
    table: &'a Table,
    pub snapshot: Snapshot,
    files: Vec<LiveFile>,
}

impl Inspection<'_> {
    pub fn files(&self) -> usize {
        self.files.len()
    }

    /// Gives `each` all rows of the wanted columns, under their physical names. `start` makes its
    /// state, and does so again if the reading has to start over.
    pub fn read<S>(
        &self,
        is_wanted: impl Fn(&Field) -> bool,
        start: impl Fn() -> Result<S>,
        each: impl Fn(&mut S, &RecordBatch) -> Result<()>,
    ) -> Result<S> {
        let fields = &self.snapshot.schema.fields;
        let wanted = (0..fields.len()).filter(|place| is_wanted(&fields[*place]));
        let columns = Projection::for_writing(&self.snapshot, &Vec::from_iter(wanted));
        let mut current = LiveFile::default();
        let outcome = with_memory(|reservation| {
            let mut state = start()?;
            for file in &self.files {
                current = file.clone();
                let data_file = DataFile::open(self.table, file)?;
                let mut rows = data_file.rows(&columns, &Allowance::new(reservation))?;
                while let Some(batch) = rows.next_batch()? {
                    slices(&batch).try_for_each(|rows| each(&mut state, &rows))?;
                }
            }
            Ok(state)
        });
        outcome.map_err(|fault| fault.into_error(&current))
    }
}

pub(crate) fn slices(batch: &RecordBatch) -> impl Iterator<Item = RecordBatch> {
    let rows = batch.num_rows();
    let starts = (0..rows).step_by(ROWS_AT_ONCE);
    starts.map(move |start| batch.slice(start, ROWS_AT_ONCE.min(rows - start)))
}
