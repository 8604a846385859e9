//! What a checkpoint stores. These are the stored format: a change here needs a new format version,
//! unless it only adds a field that has a default.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{FlowCounts, FlowState, GrowingFiles, LoadedPart};
use crate::config::Settings;
use landfall_base::input::Stamp;
use landfall_base::time::Millis;

/// Format 2 is format 1 with supplements, flows, followed files and unloaded files.
pub const FORMAT_VERSION: u32 = 2;

/// The first release had no field `unread`, and stored this `error` for such a file.
const FORMAT_1_UNREAD: &str = "the process ended or timed out each time that it read this file \
    alone. Run `landfall retry` on a machine with more memory or time";

/// Written when the stream begins. Only its `format_version` ever changes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Metadata {
    pub format_version: u32,
    pub stream_id: i64,
    pub table_id: String,
    /// The source and the other options as they were then. They can change.
    pub settings: Settings,
    pub created: Millis,
    pub include_existing_files: bool,
    /// Whether the state began with files that `adopt` found, and so cannot be empty.
    pub adopted: bool,
    /// The stream's [dependants](crate::config::StreamConfig::dependants) then.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dependants: Vec<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum FileState {
    #[default]
    Loaded,
    Quarantined,
    Missing,
    // Its rows were taken out, and only `reload` reads it again.
    Unloaded,
}

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct FileRecord {
    pub state: FileState,
    pub stamp: Stamp,
    /// The batch that last changed this record.
    pub batch: u64,
    pub discovery_time: Millis,
    pub commit_time: Millis,
    /// Of this version.
    pub rows: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub rows_rescued: u64,
    /// Of earlier versions, and still in the table.
    #[serde(default, skip_serializing_if = "is_default")]
    pub earlier_rows: u64,
    /// For each column of `expectNotNull`, this version's rows that lack it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub nulls: BTreeMap<String, u64>,
    /// Of the content that was loaded last.
    #[serde(default, skip_serializing_if = "is_default")]
    pub hash: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub error: Option<String>,
    /// What the reader passed over or doubted, such as a title above the header.
    #[serde(default, skip_serializing_if = "is_default")]
    pub notes: Vec<String>,
    /// It was quarantined without being read, because reading it had killed other processes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unread: bool,
    /// `_source_file` cannot single out its rows: it was adopted by another column, or it took the
    /// name of a file that had left the source.
    #[serde(default, skip_serializing_if = "is_default")]
    pub untraced: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub archive: Option<Archive>,
    /// Set if the file is followed as it grows.
    #[serde(default, skip_serializing_if = "is_default")]
    pub loaded_part: Option<Box<LoadedPart>>,
    /// A later version of a followed file, which does not start with what was loaded.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ignored_etag: Option<String>,
    /// When a later version was first modified that waits for its last record before it is read.
    #[serde(default, skip_serializing_if = "is_default")]
    pub waits_since: Option<Millis>,
    /// A flow has a record for each hour, where a stream has one for each file.
    #[serde(default, skip_serializing_if = "is_default")]
    pub flow: Option<Box<FlowCounts>>,
}

/// What `cleanSource` did with a file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Archive {
    pub time: Millis,
    /// None if it was deleted.
    pub moved_to: Option<String>,
}

impl FileRecord {
    pub fn rows_in_table(&self) -> u64 {
        self.rows + self.earlier_rows
    }

    /// Whether this version is known not to start with what was loaded.
    pub fn ignores(&self, etag: Option<&String>) -> bool {
        etag.is_some() && etag == self.ignored_etag.as_ref()
    }

    /// Whether it is followed, and ends in a record that is not finished.
    pub fn is_waiting(&self) -> bool {
        self.loaded_part.as_ref().is_some_and(|it| it.is_waiting)
    }

    /// Whether `adopt` found its rows but no file. Its stamp then has only the time of the adoption.
    pub fn was_adopted_unseen(&self) -> bool {
        self.state == FileState::Loaded && self.stamp.etag.is_empty()
    }

    /// For a record that `was_adopted_unseen`: whether a file with this time came after the
    /// adoption. An older one is the adopted file, back in its place.
    pub fn was_adopted_by(&self, modified: Millis) -> bool {
        // A cloud's times are whole seconds.
        modified >= self.stamp.modified / 1000 * 1000
    }

    /// Whether the first release would misread it, or take it for damage.
    pub fn needs_format_2(&self) -> bool {
        self.loaded_part.is_some() || self.state == FileState::Unloaded
    }

    pub fn was_quarantined_unread(&self) -> bool {
        self.unread || self.error.as_deref() == Some(FORMAT_1_UNREAD)
    }

    /// The record may be forgotten once the watermark passes this. A quarantined or unloaded file
    /// never is.
    pub fn expires(&self) -> Millis {
        match self.state {
            FileState::Loaded => self.stamp.modified,
            FileState::Missing => self.commit_time,
            FileState::Quarantined | FileState::Unloaded => Millis::MAX,
        }
    }
}

/// A batch, and the attempt that won it. Before the first batch, both are 0.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Position {
    pub batch: u64,
    pub attempt: i64,
}

/// The stream as a whole, after some batch.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Summary {
    pub commit_time: Option<Millis>,
    /// Read it through [`Self::last_load`].
    #[serde(skip_serializing_if = "is_default")]
    pub load_time: Option<Millis>,
    pub files_loaded: u64,
    pub files_quarantined: u64,
    pub files_missing: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub files_unloaded: u64,
    pub rows: u64,
    pub rows_rescued: u64,
    pub expectations: BTreeMap<String, Expectation>,
    /// Files modified before this may have been forgotten, so none is loaded.
    pub watermark: Option<Millis>,
    /// The option `dropColumns`, which a later run must not lack by accident.
    #[serde(skip_serializing_if = "is_default")]
    pub drop_columns: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub growing: GrowingFiles,
    #[serde(skip_serializing_if = "is_default")]
    pub flow: Option<FlowState>,
}

/// For one column of `expectNotNull`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Expectation {
    pub rows: u64,
    pub nulls: u64,
}

impl Summary {
    /// When a batch last brought new rows, which a reload does not. Where no batch has
    /// recorded that, the last commit stands in for it.
    pub fn last_load(&self) -> Option<Millis> {
        self.load_time
            .or(self.commit_time.filter(|_| self.rows > 0))
    }

    fn files(&mut self, state: FileState) -> &mut u64 {
        match state {
            FileState::Loaded => &mut self.files_loaded,
            FileState::Quarantined => &mut self.files_quarantined,
            FileState::Missing => &mut self.files_missing,
            FileState::Unloaded => &mut self.files_unloaded,
        }
    }

    /// Counts a file's new record in place of its old one.
    pub fn count(&mut self, before: Option<&FileRecord>, after: &FileRecord) {
        if let Some(before) = before {
            self.subtract(before);
        }
        *self.files(after.state) += 1;
        self.rows += after.rows_in_table();
        self.rows_rescued += after.rows_rescued;
        for (column, nulls) in &after.nulls {
            let expectation = self.expectations.entry(column.clone()).or_default();
            expectation.rows += after.rows;
            expectation.nulls += nulls;
        }
    }

    fn subtract(&mut self, record: &FileRecord) {
        let files = self.files(record.state);
        *files = files.saturating_sub(1);
        self.rows = self.rows.saturating_sub(record.rows_in_table());
        self.rows_rescued = self.rows_rescued.saturating_sub(record.rows_rescued);
        for (column, nulls) in &record.nulls {
            let expectation = self.expectations.entry(column.clone()).or_default();
            expectation.rows = expectation.rows.saturating_sub(record.rows);
            expectation.nulls = expectation.nulls.saturating_sub(*nulls);
        }
    }
}

/// One attempt at a batch. It counts only if the table's log names it, or a later one that descends from it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Offsets {
    pub position: Position,
    pub parent_attempt: i64,
    pub summary: Summary,
    /// By full location.
    pub files: BTreeMap<String, FileRecord>,
    pub data_files: Vec<String>,
}

impl Offsets {
    /// The batch that this one follows.
    pub fn parent(&self) -> Position {
        Position {
            batch: self.position.batch - 1,
            attempt: self.parent_attempt,
        }
    }
}

/// The whole state after one batch, as ranges of paths.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Generation {
    pub number: u64,
    pub position: Position,
    pub summary: Summary,
    /// In order, with no overlap.
    #[serde(alias = "supplemented_ranges")]
    pub ranges: Vec<Range>,
    /// The oldest first. A supplement's record stands in place of an earlier one's, and of a range's.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub supplements: Vec<Supplement>,
}

/// Records that are not yet merged into the ranges: an immutable file of JSON, compressed with zstd.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Supplement {
    /// Starts with the number of the generation that it was written for.
    pub file: String,
    pub records: usize,
    pub checksum: String,
}

impl Generation {
    /// A running instance of the first release would overlook the supplements, and load their files
    /// again. So beside supplements the ranges get a name under which it cannot read the generation at all.
    pub fn as_stored(&self) -> serde_json::Result<serde_json::Value> {
        let mut json = serde_json::to_value(self)?;
        if !self.supplements.is_empty()
            && let Some(members) = json.as_object_mut()
            && let Some(ranges) = members.shift_remove("ranges")
        {
            members.insert("supplemented_ranges".into(), ranges);
        }
        Ok(json)
    }

    /// The index of the range that would hold a path's record.
    pub fn range_holding(&self, path: &str) -> Option<usize> {
        let index = self.ranges.partition_point(|range| *range.last < *path);
        let range = self.ranges.get(index)?;
        (*range.first <= *path).then_some(index)
    }
}

/// One immutable SST file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Range {
    /// Starts with the number of the generation that it was written for.
    pub file: String,
    pub first: String,
    pub last: String,
    pub bytes: u64,
    pub checksum: String,
    /// The latest `expires` of its records.
    pub expires: Millis,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_releases_record_of_a_file_quarantined_unread_is_understood() {
        let stored = |error: &str| {
            let json = serde_json::json!({
                "state": "quarantined", "stamp": {"size": 1, "etag": "1", "modified": 0},
                "batch": 1, "discovery_time": 0, "commit_time": 0, "rows": 0, "error": error,
            });
            serde_json::from_value::<FileRecord>(json).unwrap()
        };
        let unread = "the process ended or timed out each time that it read this file alone. Run \
                      `landfall retry` on a machine with more memory or time";
        assert!(stored(unread).was_quarantined_unread());
        assert!(!stored("it is not JSON").was_quarantined_unread());
    }

    #[test]
    fn a_new_record_takes_the_old_ones_place_in_the_totals() {
        let quarantined = FileRecord {
            state: FileState::Quarantined,
            earlier_rows: 2,
            ..FileRecord::default()
        };
        let loaded = FileRecord {
            rows: 5,
            earlier_rows: 2,
            ..FileRecord::default()
        };
        let mut summary = Summary::default();
        summary.count(None, &quarantined);
        summary.count(Some(&quarantined), &loaded);
        assert_eq!(
            (
                summary.files_loaded,
                summary.files_quarantined,
                summary.rows
            ),
            (1, 0, 7)
        );
    }
}
