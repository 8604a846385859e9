//! Reading some of the table's columns from a data file, with the partition columns in their places.

use std::ops::ControlFlow;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use delta_kernel::expressions::Scalar;
use landfall_base::error::{Error, OrRetry, Result};
use landfall_base::memory::Reservation;

use crate::data_file::{Allowance, DataFile, Fault, Part, Projection, Rows};
use crate::partition::{MOST_PARTITION_BYTES, parse_value, partition_columns};
use crate::scan::LiveFile;
use crate::{Snapshot, Table, TableFile};

/// Reads some columns from one data file after another.
pub struct Reader<'a> {
    table: &'a Table,
    snapshot: &'a Snapshot,
    /// Their indices in the table's schema.
    columns: Vec<usize>,
    schema: SchemaRef,
    partition_columns: Vec<usize>,
    /// Those of them that are not partition columns.
    stored: Projection,
}

impl<'a> Reader<'a> {
    /// `columns` are indices in the snapshot's schema. They get the names that people know.
    pub fn new(table: &'a Table, snapshot: &'a Snapshot, columns: Vec<usize>) -> Self {
        Self::with(Projection::for_showing, table, snapshot, columns)
    }

    /// The columns get the names that they have in new data files.
    pub fn for_writing(table: &'a Table, snapshot: &'a Snapshot, columns: Vec<usize>) -> Self {
        Self::with(Projection::for_writing, table, snapshot, columns)
    }

    fn with(
        project: fn(&Snapshot, &[usize]) -> Projection,
        table: &'a Table,
        snapshot: &'a Snapshot,
        columns: Vec<usize>,
    ) -> Self {
        let partition_columns = partition_columns(&snapshot.schema);
        let mut stored = columns.clone();
        stored.retain(|index| !partition_columns.contains(index));
        Self {
            table,
            snapshot,
            schema: project(snapshot, &columns).schema,
            columns,
            partition_columns,
            stored: project(snapshot, &stored),
        }
    }

    /// Gives batches of a file's rows to `each` until it answers false. It blocks.
    ///
    /// The error is `Missing` if the file is gone, and `PutOff` if other work has the memory.
    pub fn read(
        &self,
        TableFile(file): &TableFile,
        reservation: &Reservation,
        mut each: impl FnMut(RecordBatch) -> Result<bool>,
    ) -> Result<()> {
        self.check_partitioning(file)?;
        let allowance = Allowance::new(reservation);
        let read = DataFile::open(self.table, file).and_then(|data_file| {
            data_file.check_calendar(&allowance)?;
            self.read_file(file, &data_file, &allowance, &mut 0, &mut each)
        });
        read.map(drop)
            .map_err(|fault| self.table.explain_fault(file, fault))
    }

    pub(crate) fn read_part(
        &self,
        file: &LiveFile,
        data_file: &DataFile,
        part: Part,
        allowance: &Allowance,
        each: &mut impl FnMut(RecordBatch) -> Result<bool>,
    ) -> Result<(), Fault> {
        let mut rows = data_file.rows(&self.stored, allowance)?;
        rows.keep_to(part);
        self.give(file, &mut rows, &mut 0, each).map(drop)
    }

    /// A file from before the table lost a partition column would be read with nulls for its values.
    fn check_partitioning(&self, file: &LiveFile) -> Result<()> {
        let stated = file.file_constant_values.partition_values.as_ref();
        let values = stated
            .into_iter()
            .flatten()
            .filter(|(_, value)| value.is_some());
        let fields = self
            .partition_columns
            .iter()
            .map(|index| &self.snapshot.schema.fields[*index]);
        let used = fields.filter(|field| file.partition_value(field).is_some());
        if values.count() == used.count() {
            return Ok(());
        }
        Err(Error::Missing(format!(
            "the data file {} is from before the table was partitioned anew",
            file.path
        )))
    }

    /// Leaves out the first `rows_given` rows, which an earlier try gave before it ran out of memory.
    pub(crate) fn read_file(
        &self,
        file: &LiveFile,
        data_file: &DataFile,
        allowance: &Allowance,
        rows_given: &mut usize,
        each: &mut impl FnMut(RecordBatch) -> Result<bool>,
    ) -> Result<ControlFlow<()>, Fault> {
        let mut rows = data_file.rows(&self.stored, allowance)?;
        let ended = self.give(file, &mut rows, rows_given, each)?;
        if ended.is_continue() {
            rows.check_against_footer()?;
        }
        Ok(ended)
    }

    fn give(
        &self,
        file: &LiveFile,
        rows: &mut Rows,
        rows_given: &mut usize,
        each: &mut impl FnMut(RecordBatch) -> Result<bool>,
    ) -> Result<ControlFlow<()>, Fault> {
        let partition_values = self.partition_values(file)?;
        let most_rows = most_rows_at_once(file);
        let mut rows_read = 0;
        while let Some(stored) = rows.next_batch()? {
            rows_read += stored.num_rows();
            while *rows_given < rows_read {
                let rows_left = rows_read - *rows_given;
                let part = stored.slice(stored.num_rows() - rows_left, rows_left.min(most_rows));
                *rows_given += part.num_rows();
                let wants_more = each(self.whole_rows(&part, &partition_values)?)?;
                if !wants_more {
                    return Ok(ControlFlow::Break(()));
                }
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    /// For each column that is read, its value if it is a partition column.
    fn partition_values(&self, file: &LiveFile) -> Result<Vec<Option<Scalar>>, Fault> {
        let mut values = Vec::new();
        for index in &self.columns {
            if !self.partition_columns.contains(index) {
                values.push(None);
                continue;
            }
            let field = &self.snapshot.schema.fields[*index];
            values.push(Some(parse_value(field, file.partition_value(field))?));
        }
        Ok(values)
    }

    /// Puts the partition columns in their places among the stored ones.
    fn whole_rows(
        &self,
        stored: &RecordBatch,
        partition_values: &[Option<Scalar>],
    ) -> Result<RecordBatch> {
        let mut stored_columns = stored.columns().iter().cloned();
        let mut columns: Vec<ArrayRef> = Vec::new();
        for value in partition_values {
            match value {
                Some(value) => columns.push(value.to_array(stored.num_rows()).or_retry()?),
                None => columns.extend(stored_columns.next()),
            }
        }
        // There may be no columns to tell it.
        let row_count = RecordBatchOptions::new().with_row_count(Some(stored.num_rows()));
        Ok(RecordBatch::try_new_with_options(
            self.schema.clone(),
            columns,
            &row_count,
        )?)
    }
}

/// Each row gets a copy of the file's partition values, which can be long.
fn most_rows_at_once(file: &LiveFile) -> usize {
    let Some(values) = &file.file_constant_values.partition_values else {
        return usize::MAX;
    };
    let row_bytes: usize = values.values().flatten().map(String::len).sum();
    (MOST_PARTITION_BYTES / row_bytes.max(1)).max(1)
}
