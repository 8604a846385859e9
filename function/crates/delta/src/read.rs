//! Reading the table's rows.

use std::collections::HashMap;
use std::ops::ControlFlow;

use arrow::array::{ArrayRef, AsArray, RecordBatch, RecordBatchOptions, StringArray};
use arrow::datatypes::SchemaRef;
use delta_kernel::SnapshotRef;
use delta_kernel::expressions::Scalar;
use landfall_base::error::{Error, OrRetry, Result};
use landfall_base::memory::{Reservation, Shortage};
use tokio::runtime::Handle;

use crate::data_file::{Allowance, DataFile, Fault, Part, Projection, Rows, with_memory};
use crate::partition::{MOST_PARTITION_BYTES, parse_value, partition_columns};
use crate::scan::LiveFile;
use crate::spelling::listed_name;
use crate::{Snapshot, Table, TableFile};

pub struct ValueCounts {
    /// How many rows have each value. Null counts as empty text.
    pub rows: HashMap<String, u64>,
    /// The version of the table that was read.
    pub version: u64,
}

impl Table {
    /// Gives batches of the table's rows to `each` until it answers false. Returns the version read.
    pub async fn read_rows(
        &self,
        column: Option<String>,
        each: impl FnMut(RecordBatch) -> Result<bool> + Send + 'static,
    ) -> Result<u64> {
        self.with_kernel(move |table, kernel| {
            table.scan_rows(&kernel, column.as_deref(), each)?;
            Ok(kernel.version())
        })
        .await
    }

    /// How many rows have each value of a text column, such as `a` or `a.b`.
    pub async fn count_by(&self, column: &str) -> Result<ValueCounts> {
        let column = column.to_owned();
        self.with_kernel(move |table, kernel| {
            let mut counts = HashMap::new();
            table.scan_text(&kernel, &column, |values| {
                count_values(values, &mut counts);
                true
            })?;
            Ok(ValueCounts {
                rows: counts,
                version: kernel.version(),
            })
        })
        .await
    }

    /// The first answer that `judge` gives for a value of a text column, such as `a` or `a.b`.
    pub async fn find_in<T: Send + 'static>(
        &self,
        column: &str,
        judge: impl Fn(&str) -> Option<T> + Send + 'static,
    ) -> Result<Option<T>> {
        let column = column.to_owned();
        self.with_kernel(move |table, kernel| {
            let mut found = None;
            table.scan_text(&kernel, &column, |values| {
                let mut previous = None;
                for value in values.iter().flatten() {
                    // The rows of a file mostly stand together.
                    if previous.replace(value) != Some(value) && found.is_none() {
                        found = judge(value);
                    }
                }
                found.is_none()
            })?;
            Ok(found)
        })
        .await
    }

    /// The error is `Missing` if the file is gone, and `PutOff` if other work has the memory. It blocks.
    pub(crate) fn explain_fault(&self, file: &LiveFile, fault: Fault) -> Error {
        let is_gone = || {
            let name = listed_name(&file.path).unwrap_or_default();
            matches!(
                Handle::current().block_on(self.place.stamp(&name)),
                Ok(None)
            )
        };
        match fault {
            Fault::Memory(Shortage::Crowded) => Shortage::Crowded.into(),
            Fault::Damaged(_) | Fault::Storage(_) if is_gone() => {
                Error::Missing(format!("the data file {} is gone", file.path))
            }
            fault => fault.into_error(file),
        }
    }

    /// Gives a text column's values to `each` until it answers false.
    fn scan_text(
        &self,
        kernel: &SnapshotRef,
        column: &str,
        mut each: impl FnMut(&StringArray) -> bool,
    ) -> Result<()> {
        let path: Vec<&str> = column.split('.').collect();
        let not_text = || Error::Usage(format!("`{column}` is not a text column of the table"));
        self.scan_rows(kernel, Some(path[0]), |batch| {
            Ok(each(text_column(&batch, &path[1..]).ok_or_else(not_text)?))
        })
    }

    fn scan_rows(
        &self,
        kernel: &SnapshotRef,
        column: Option<&str>,
        mut each: impl FnMut(RecordBatch) -> Result<bool>,
    ) -> Result<()> {
        let snapshot = Snapshot::of_kernel(self, kernel)?;
        let fields = &snapshot.schema.fields;
        let mut columns: Vec<usize> = (0..fields.len()).collect();
        if let Some(name) = column {
            columns.retain(|index| fields[*index].name == name);
            if columns.is_empty() {
                return Err(Error::Usage(format!("the table has no column `{name}`")));
            }
        }
        let reader = Reader::new(self, &snapshot, columns);
        self.for_each_live_file(kernel, |file| {
            let mut rows_given = 0;
            let read = with_memory(|reservation| {
                let allowance = Allowance::new(reservation);
                let data_file = DataFile::open(self, &file)?;
                reader.read_file(&file, &data_file, &allowance, &mut rows_given, &mut each)
            });
            read.map_err(|fault| fault.into_error(&file))
        })
    }
}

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
    fn read_file(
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

/// The text that `path` leads to, within the batch's only column.
fn text_column<'a>(batch: &'a RecordBatch, path: &[&str]) -> Option<&'a StringArray> {
    let mut array = batch.column(0);
    for name in path {
        array = array.as_struct_opt()?.column_by_name(name)?;
    }
    array.as_string_opt()
}

fn count_values(values: &StringArray, counts: &mut HashMap<String, u64>) {
    for value in values {
        let value = value.unwrap_or_default();
        // Unlike `entry`, this copies only a value that is new.
        if let Some(count) = counts.get_mut(value) {
            *count += 1;
        } else {
            counts.insert(value.into(), 1);
        }
    }
}
