//! The one way to write new data files in place of old ones, for compaction, to take rows out,
//! and for `alter`.
//!
//! The old files are deleted in the end, so a value that is lost here is lost for good. Each file's
//! rows and values are counted against its footer as it is read, and those that are kept are
//! counted against the footers of the new files.

use std::sync::Arc;
use std::time::Instant;

use arrow::array::{RecordBatch, new_null_array};
use arrow::datatypes::SchemaRef;
use deltalake::kernel::Add;
use landfall_base::error::{Error, Result};
use landfall_base::memory::{self, Reservation};
use landfall_rows::alter::{Plan, Refitter, Tally};
use landfall_rows::schema::Schema;
use roaring::RoaringTreemap;
use tokio::runtime::Handle;

use crate::data_file::{Allowance, DataFile, Fault, Projection, with_memory};
use crate::inspect::slices;
use crate::leaves::Counts;
use crate::partition::{Partition, stored_columns};
use crate::partition_writer::PartitionWriter;
use crate::row_tracking::Defaults;
use crate::scan::LiveFile;
use crate::{Rewrite, Snapshot, Table};

/// Why files are rewritten.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    /// To merge them. The table keeps all its rows. Past the deadline, a group is cut short.
    Merge {
        deadline: Option<Instant>,
    },
    RemoveRows,
    /// To fit their rows to other columns.
    Alter,
}

/// Builds a rewrite of one version of the table, on a thread that may block.
pub(crate) struct Rewriter<'a> {
    table: &'a Table,
    purpose: Purpose,
    /// All columns but the partition columns, and then those of row tracking.
    stored: Projection,
    tracks_rows: bool,
    pub done: Rewrite,
}

/// Takes the rows of the new files.
type Output<'a> = dyn FnMut(RecordBatch) -> Result<()> + 'a;

impl<'a> Rewriter<'a> {
    pub fn new(table: &'a Table, basis: Snapshot, purpose: Purpose) -> Result<Self> {
        basis.check_writable()?;
        Ok(Self {
            table,
            purpose,
            stored: stored_with_row_ids(&basis),
            tracks_rows: basis.row_tracking().is_some(),
            done: Rewrite {
                basis,
                ..Rewrite::default()
            },
        })
    }

    /// Gives all that `work` has rewritten. If `work` fails, that is deleted.
    pub fn run(
        table: &'a Table,
        basis: Snapshot,
        purpose: Purpose,
        work: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<Rewrite> {
        let mut rewriter = Self::new(table, basis, purpose)?;
        if let Err(error) = work(&mut rewriter) {
            Handle::current().block_on(table.discard(&rewriter.done.adds));
            return Err(error);
        }
        Ok(rewriter.done)
    }

    /// Replaces files of one partition. If it fails, or if that gains nothing, it leaves no files
    /// and changes nothing.
    pub fn merge(&mut self, files: &[LiveFile]) -> Result<(), Fault> {
        self.rewrite(files, &RoaringTreemap::new())
    }

    pub fn rewrite_without(&mut self, file: &LiveFile, rows: &RoaringTreemap) -> Result<(), Fault> {
        self.rewrite(std::slice::from_ref(file), rows)
    }

    fn rewrite(&mut self, files: &[LiveFile], left_out: &RoaringTreemap) -> Result<(), Fault> {
        let Some(first) = files.first() else {
            return Ok(());
        };
        let partition = Partition::of_file(&self.done.basis.schema, first);
        let (adds, files_read) = with_memory(|reservation| {
            let schema = self.done.basis.schema.clone();
            self.write(schema, &partition, reservation, |output| {
                let mut files_read = 0;
                for file in files {
                    self.read(file, left_out, reservation, &mut *output)?;
                    files_read += 1;
                    if files_read >= 2 && self.is_out_of_time() {
                        break;
                    }
                }
                Ok(files_read)
            })
        })?;
        let files = &files[..files_read];
        let folds_a_vector = files.iter().any(|file| file.deletion_vector.is_some());
        // Such a merge would be planned again and again.
        if !self.changes_data() && !folds_a_vector && adds.len() >= files.len() {
            Handle::current().block_on(self.table.discard(&adds));
            return Ok(());
        }
        for file in files {
            let mut remove = file.removal(&partition, self.table.place.clock.now());
            remove.data_change = self.changes_data();
            self.done.removes.push(remove);
        }
        for mut add in adds {
            add.data_change = self.changes_data();
            self.done.adds.push(add);
        }
        Ok(())
    }

    /// Reads a file as a rewrite would, and writes nothing.
    pub fn rehearse(&self, file: &LiveFile) -> Result<(), Fault> {
        with_memory(|reservation| self.read(file, &RoaringTreemap::new(), reservation, |_| Ok(())))
    }

    /// Writes a file's rows for the plan's schema. The caller keeps or discards the new files.
    pub fn refit(&self, file: &LiveFile, plan: &Plan) -> Result<(Vec<Add>, Tally), Fault> {
        let partition = Partition::of_file(&self.done.basis.schema, file);
        let schema = Arc::new(plan.schema.clone());
        let altered = self.done.basis.with_schema(schema.clone());
        let columns = stored_with_row_ids(&altered).schema;
        with_memory(|reservation| {
            let mut refitter = Refitter::new(plan)?;
            self.write(schema.clone(), &partition, reservation, |output| {
                self.read(file, &RoaringTreemap::new(), reservation, |batch| {
                    for old in slices(&batch) {
                        let new = refitter.refit(&old)?;
                        output(self.join_columns(&columns, &new, &old)?)?;
                    }
                    Ok(())
                })?;
                Ok(refitter.finish())
            })
        })
    }

    /// Each of `columns` from the `new` batch, or else from the `old`.
    fn join_columns(
        &self,
        columns: &SchemaRef,
        new: &RecordBatch,
        old: &RecordBatch,
    ) -> Result<RecordBatch> {
        let mut joined = Vec::new();
        for name in columns.fields().iter().map(|field| field.name()) {
            let column = new.column_by_name(name).or(old.column_by_name(name));
            joined.extend(column.cloned());
        }
        // The rows keep their ids, and take the version of the commit that changes them.
        if let Some(versions) = joined.last_mut().filter(|_| self.tracks_rows) {
            *versions = new_null_array(versions.data_type(), versions.len());
        }
        Ok(RecordBatch::try_new(columns.clone(), joined)?)
    }

    /// Makes files of the rows that `fill` gives to its output. If it fails, it leaves none.
    fn write<T>(
        &self,
        schema: Arc<Schema>,
        partition: &Partition,
        reservation: &Reservation,
        fill: impl FnOnce(&mut Output) -> Result<T, Fault>,
    ) -> Result<(Vec<Add>, T), Fault> {
        let target = self.table.target(&self.done.basis);
        let mut writer = PartitionWriter::new(target.clone(), schema, partition.clone());
        let mut writers_memory = reservation.empty_hold();
        let mut kept = Counts::default();
        let filled = fill(&mut |batch| {
            if batch.num_rows() > 0 {
                kept.add_batch(&batch);
                writer.write(&batch)?;
                writers_memory.record(writer.buffered_memory());
            }
            Ok(())
        });
        let written = filled.and_then(|outcome| Ok((self.finish(writer, &kept)?, outcome)));
        if written.is_err() {
            Handle::current().block_on(target.discard_all_but(&[]));
        }
        written
    }

    fn finish(&self, mut writer: PartitionWriter, kept: &Counts) -> Result<Vec<Add>> {
        let adds = writer.finish()?;
        if !writer.written().agree_with(kept) {
            return Err(Error::Retry(format!(
                "new data files in {} do not have the rows and values of those that they were to \
                 replace, so nothing was committed",
                self.table.location
            )));
        }
        Ok(adds)
    }

    /// Gives `each` a file's rows, and fails if they are not all that the file holds.
    fn read(
        &self,
        file: &LiveFile,
        left_out: &RoaringTreemap,
        reservation: &Reservation,
        mut each: impl FnMut(RecordBatch) -> Result<()>,
    ) -> Result<(), Fault> {
        let mut allowance = Allowance::new(reservation);
        // Merging can be left undone, so it takes no risk with memory.
        let is_optional = matches!(self.purpose, Purpose::Merge { .. });
        if is_optional {
            allowance = allowance.at_most(memory::budget()?.reservable());
        }
        let data_file = DataFile::open(self.table, file)?.without(left_out);
        data_file.check_calendar(&allowance)?;
        let mut rows = data_file.rows(&self.stored, &allowance)?;
        if !matches!(self.purpose, Purpose::RemoveRows) {
            rows.check_nothing_is_left_out(&self.done.basis)?;
        }
        let defaults = self.tracks_rows.then(|| Defaults::of(file)).transpose()?;
        let mut numbers = (0..).filter(|row| !data_file.deleted().contains(*row));
        while let Some(mut batch) = rows.next_batch()? {
            if let Some(defaults) = defaults {
                batch = defaults.fill(&batch, &mut numbers)?;
            }
            each(batch)?;
        }
        rows.check_against_footer()
    }

    fn is_out_of_time(&self) -> bool {
        match self.purpose {
            Purpose::Merge { deadline } => self.table.is_past(deadline),
            Purpose::RemoveRows | Purpose::Alter => false,
        }
    }

    fn changes_data(&self) -> bool {
        !matches!(self.purpose, Purpose::Merge { .. })
    }
}

fn stored_with_row_ids(snapshot: &Snapshot) -> Projection {
    let stored = Projection::for_writing(snapshot, &stored_columns(&snapshot.schema));
    match snapshot.row_tracking() {
        Some(tracking) => stored.with(tracking.columns()),
        None => stored,
    }
}
