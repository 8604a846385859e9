//! Reading the rows of the table's latest version, from all of its files.

use std::collections::HashMap;

use arrow::array::{AsArray, RecordBatch, StringArray};
use delta_kernel::SnapshotRef;
use landfall_base::error::{Error, Result};
use landfall_base::memory::Shortage;
use tokio::runtime::Handle;

use crate::data_file::{Allowance, DataFile, Fault, with_memory};
use crate::scan::LiveFile;
use crate::spelling::listed_name;
use crate::{Reader, Snapshot, Table};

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
