//! Finding the table's data files in its log, through Delta's kernel.

use std::collections::{BTreeMap, HashMap};
use std::ops::ControlFlow;

use arrow::array::{Array, RecordBatch, StructArray};
use delta_kernel::engine::arrow_data::ArrowEngineData;
use delta_kernel::{EngineData, SnapshotRef};
use deltalake::kernel::{Add, DeletionVectorDescriptor, Remove};
use landfall_base::error::{OrRetry, Result};
use landfall_base::time::Millis;
use landfall_rows::schema::Field;
use landfall_rows::schema::arrays::to_json;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::partition::Partition;
use crate::{Table, deletion_vector};

/// Each partition column's value, by its physical name.
pub(crate) type PartitionValues = BTreeMap<String, Option<String>>;

/// A data file that is part of the table, as the kernel's scan describes it.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct LiveFile {
    /// As in the log: a URI.
    pub path: String,
    pub size: i64,
    pub modification_time: Millis,
    pub stats: Option<String>,
    pub deletion_vector: Option<DeletionVectorDescriptor>,
    pub file_constant_values: FileConstants,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct FileConstants {
    pub partition_values: Option<PartitionValues>,
    pub base_row_id: Option<i64>,
    pub default_row_commit_version: Option<i64>,
    pub tags: Option<HashMap<String, Option<String>>>,
    pub clustering_provider: Option<String>,
}

impl LiveFile {
    /// A file that Landfall has written, which need not be in any log.
    pub fn of_own(add: &Add) -> Self {
        Self {
            // Its other characters stand for themselves in a URI.
            path: add.path.replace('%', "%25"),
            size: add.size,
            modification_time: add.modification_time,
            stats: add.stats.clone(),
            deletion_vector: None,
            file_constant_values: FileConstants {
                partition_values: Some(add.partition_values.clone().into_iter().collect()),
                ..FileConstants::default()
            },
        }
    }

    /// Statistics are most of a file's entry, and are not needed to read it.
    pub fn without_statistics(self) -> Self {
        Self {
            stats: None,
            ..self
        }
    }

    /// Its own, and that of its deletion vector's file.
    pub fn paths(&self) -> impl Iterator<Item = String> + use<> {
        paths(&self.path, self.deletion_vector.as_ref())
    }

    /// The action that takes it out of the table.
    pub fn removal(&self, partition: &Partition, now: Millis) -> Remove {
        Remove {
            path: self.path.clone(),
            data_change: true,
            deletion_timestamp: Some(now),
            extended_file_metadata: Some(true),
            partition_values: Some(partition.values()),
            size: Some(self.size),
            deletion_vector: self.deletion_vector.clone(),
            base_row_id: self.file_constant_values.base_row_id,
            default_row_commit_version: self.file_constant_values.default_row_commit_version,
            ..Remove::default()
        }
    }

    /// A partition column goes by the same names here as other columns do within the file.
    pub fn partition_value(&self, column: &Field) -> Option<&str> {
        let values = self.file_constant_values.partition_values.as_ref()?;
        if let Some(value) = values.get(column.physical_name()) {
            return value.as_deref();
        }
        for name in [column.physical_name(), column.stated_physical_name()] {
            for (key, value) in values {
                if key.to_lowercase() == name.to_lowercase() {
                    return value.as_deref();
                }
            }
        }
        None
    }
}

/// The files that an `add` or a `remove` action names.
pub(crate) fn paths(
    path: &str,
    vector: Option<&DeletionVectorDescriptor>,
) -> impl Iterator<Item = String> + use<> {
    std::iter::once(path.to_owned()).chain(vector.and_then(deletion_vector::path_of))
}

fn record_batch(data: Box<dyn EngineData>) -> Result<RecordBatch> {
    let data = ArrowEngineData::try_from_engine_data(data).or_retry()?;
    Ok(data.record_batch().clone())
}

/// The structs of an array that are not null. They go through JSON, so that serde can name the fields.
fn parse_rows<T: DeserializeOwned>(array: &dyn Array) -> Result<Vec<T>> {
    let mut rows = Vec::new();
    for row in 0..array.len() {
        if array.is_valid(row) {
            rows.push(serde_json::from_str(&to_json(array, row)?)?);
        }
    }
    Ok(rows)
}

impl Table {
    /// Gives `each` the data files of this version, mostly the newest first, until it breaks off.
    pub(crate) fn for_each_live_file(
        &self,
        kernel: &SnapshotRef,
        mut each: impl FnMut(LiveFile) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        // `CREATE TABLE` may leave the columns to the first writer. The kernel scans no such table.
        if kernel.schema().num_fields() == 0 {
            return Ok(());
        }
        let explain = |cause| self.explain(cause);
        let scan = kernel.clone().scan_builder().without_row_transforms();
        let scan = scan.build().map_err(explain)?;
        for found in scan.scan_metadata(self.engine.as_ref()).map_err(explain)? {
            let live = found.map_err(explain)?.scan_files.apply_selection_vector();
            let files = StructArray::from(record_batch(live.map_err(explain)?)?);
            for file in parse_rows(&files)? {
                if each(file)?.is_break() {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    /// What `keep` makes of each data file of this version. A table can have too many to hold whole.
    pub(crate) fn live_files<T>(
        &self,
        kernel: &SnapshotRef,
        mut keep: impl FnMut(LiveFile) -> Option<T>,
    ) -> Result<Vec<T>> {
        let mut kept = Vec::new();
        self.for_each_live_file(kernel, |file| {
            kept.extend(keep(file));
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(kept)
    }

    pub async fn count_files(&self) -> Result<usize> {
        self.with_kernel(|table, kernel| Ok(table.live_files(&kernel, |_| Some(()))?.len()))
            .await
    }
}
