//! Merging small data files, and folding deletion vectors into theirs.
//!
//! Compaction goes in rounds. Each plans from the latest version, merges a bounded amount, and
//! commits that. A file that cannot be merged is passed over, and the others still are.

use std::collections::{BTreeMap, HashSet};
use std::time::Instant;

use delta_kernel::SnapshotRef;
use landfall_base::error::{Error, Result};
use serde::Serialize;
use tracing::{debug, warn};

use crate::data_file::Fault;
use crate::rewriter::{Purpose, Rewriter};
use crate::scan::LiveFile;
use crate::spelling::listed_name;
use crate::{Commit, Rewrite, Snapshot, Table, Verdict};

/// The size that merged files aim for. A file of half that is left alone.
const TARGET_BYTES: i64 = 128 << 20;
/// Routine compaction merges files of like size once there are this many, so that each row is
/// rewritten only a few times.
const FAN_IN: usize = 10;
/// Files below this size are all of like size. Each further tier reaches ten times as far.
const SMALLEST_TIER_BYTES: i64 = 256 << 10;
/// Routine compaction rewrites a file once its deletion vector removes this share of its rows.
const SHARE_TO_FOLD: f64 = 0.15;
const FILES_PER_ROUND: usize = 2000;
const BYTES_PER_ROUND: i64 = 1 << 30;
/// Ends a compaction without a deadline, even if other writers keep adding small files.
const MOST_ROUNDS: usize = 10_000;
const MOST_COMMIT_ATTEMPTS: usize = 100;
/// If storage refuses more files than this, the fault is not with the files.
const MOST_REFUSED_FILES: usize = 10;

#[derive(Clone, Copy, PartialEq)]
pub enum Thoroughness {
    /// Merges small files once there are enough of like size.
    Routine,
    /// Merges any two small files, and folds in every deletion vector.
    Full,
}

#[derive(Debug, Default, Serialize)]
pub struct Compacted {
    pub files_removed: usize,
    pub files_added: usize,
}

impl Table {
    /// Merges until nothing is left to merge, the deadline passes, or another writer gets in the way.
    pub async fn compact(
        &self,
        thoroughness: Thoroughness,
        deadline: Option<Instant>,
    ) -> Result<Compacted> {
        let mut done = Compacted::default();
        let mut snapshot = self.open_existing().await?;
        if snapshot.is_catalog_managed() {
            return Ok(done);
        }
        let mut compactor = Compactor {
            thoroughness,
            deadline,
            passed_over: HashSet::new(),
            refused_files: 0,
        };
        for _ in 0..MOST_ROUNDS {
            // Merging would undo the layout that liquid clustering gives.
            if self.is_past(deadline) || snapshot.has_feature("clustering") {
                break;
            }
            let mut rewrite;
            (compactor, rewrite) = self
                .with_kernel(move |table, kernel| {
                    let rewrite = compactor.merge_round(table, &kernel)?;
                    Ok((compactor, rewrite))
                })
                .await?;
            if rewrite.removes.is_empty() {
                break;
            }
            if self.commit_round(&mut snapshot, &mut rewrite).await? == Verdict::Lost {
                break;
            }
            done.files_removed += rewrite.removes.len();
            done.files_added += rewrite.adds.len();
        }
        Ok(done)
    }

    pub(crate) fn is_past(&self, deadline: Option<Instant>) -> bool {
        deadline.is_some_and(|deadline| self.place.clock.instant() >= deadline)
    }

    /// Tries again after each commit of another writer that leaves the round's files alone. The
    /// merged files are deleted if it is certain that they are not committed.
    async fn commit_round(
        &self,
        snapshot: &mut Snapshot,
        rewrite: &mut Rewrite,
    ) -> Result<Verdict> {
        for _ in 0..MOST_COMMIT_ATTEMPTS {
            match self.can_commit(snapshot, rewrite).await {
                Ok(true) => {}
                Ok(false) => break,
                Err(error) => {
                    self.discard(&rewrite.adds).await;
                    return Err(error);
                }
            }
            // After an error here the log entry may yet arrive, so its files must stay.
            if self.commit(snapshot, optimize(rewrite)).await? == Verdict::Won {
                return Ok(Verdict::Won);
            }
        }
        self.discard(&rewrite.adds).await;
        Ok(Verdict::Lost)
    }

    /// Moves `snapshot` to the latest version.
    async fn can_commit(&self, snapshot: &mut Snapshot, rewrite: &mut Rewrite) -> Result<bool> {
        let table_exists = self.refresh(snapshot).await?;
        if !table_exists || !self.still_holds(rewrite, snapshot).await? {
            return Ok(false);
        }
        snapshot.check_writable()?;
        Ok(true)
    }
}

/// Writes the merged files of one compaction.
struct Compactor {
    thoroughness: Thoroughness,
    deadline: Option<Instant>,
    /// The paths of the files that cannot be merged. Later rounds plan without them.
    passed_over: HashSet<String>,
    /// How many of those storage would not give.
    refused_files: usize,
}

impl Compactor {
    fn merge_round(&mut self, table: &Table, kernel: &SnapshotRef) -> Result<Rewrite> {
        let thoroughness = self.thoroughness;
        let candidates = table.live_files(kernel, |file| {
            let is_to_fold = thoroughness.folds(&file);
            let file = file.without_statistics();
            let is_small = file.size < TARGET_BYTES / 2;
            let can_merge =
                listed_name(&file.path).is_some() && !self.passed_over.contains(&file.path);
            ((is_small || is_to_fold) && can_merge).then_some(Candidate { file, is_to_fold })
        })?;
        let deadline = self.deadline;
        let basis = Snapshot::of_kernel(table, kernel)?;
        Rewriter::run(table, basis, Purpose::Merge { deadline }, |rewriter| {
            for group in plan(candidates, thoroughness) {
                self.merge_group(table, rewriter, group)?;
                let merged = &rewriter.done.removes;
                let merged_bytes: i64 = merged.iter().filter_map(|file| file.size).sum();
                let is_full = merged_bytes > BYTES_PER_ROUND || merged.len() >= FILES_PER_ROUND;
                if is_full || table.is_past(deadline) {
                    break;
                }
            }
            Ok(())
        })
    }

    /// Files are nearly always sound, so they are read one by one only after the group has failed.
    fn merge_group(
        &mut self,
        table: &Table,
        rewriter: &mut Rewriter,
        group: Vec<LiveFile>,
    ) -> Result<()> {
        match rewriter.merge(&group) {
            Ok(()) => return Ok(()),
            Err(Fault::Work(error)) => return Err(error),
            Err(_) => {}
        }
        let mut sound_files = Vec::new();
        for file in group {
            if table.is_past(self.deadline) {
                break;
            }
            match rewriter.rehearse(&file) {
                Ok(()) => sound_files.push(file),
                Err(fault) => self.pass_over(table, file, fault)?,
            }
        }
        if sound_files.len() < 2
            && sound_files
                .iter()
                .all(|file| file.deletion_vector.is_none())
        {
            return Ok(());
        }
        rewriter.merge(&sound_files).map_err(|fault| match fault {
            Fault::Work(error) => error,
            other => Error::Retry(format!("data files could not be merged: {other}")),
        })
    }

    fn pass_over(&mut self, table: &Table, file: LiveFile, fault: Fault) -> Result<()> {
        if matches!(fault, Fault::Storage(_)) {
            self.refused_files += 1;
        }
        if matches!(fault, Fault::Work(_)) || self.refused_files > MOST_REFUSED_FILES {
            return Err(fault.into_error(&file));
        }
        let path = file.path;
        let note = format!(
            "the data file {path} of {} is not compacted: {fault}",
            table.location
        );
        // Nothing is wrong with a file in the old calendar.
        if matches!(fault, Fault::OldCalendar) {
            debug!(event = "data_file_not_compacted", path, "{note}");
        } else {
            warn!(event = "data_file_not_compacted", path, error = %fault, "{note}");
        }
        self.passed_over.insert(path);
        Ok(())
    }
}

fn optimize(rewrite: &Rewrite) -> Commit {
    Commit {
        operation: "OPTIMIZE",
        metrics: vec![
            ("numRemovedFiles".into(), rewrite.removes.len() as u64),
            ("numAddedFiles".into(), rewrite.adds.len() as u64),
        ],
        adds: rewrite.adds.clone(),
        removes: rewrite.removes.clone(),
        ..Commit::default()
    }
}

struct Candidate {
    file: LiveFile,
    /// Whether its deletion vector alone makes it worth a rewrite.
    is_to_fold: bool,
}

/// Groups of files that each become one, the oldest first within each.
fn plan(mut candidates: Vec<Candidate>, thoroughness: Thoroughness) -> Vec<Vec<LiveFile>> {
    candidates.sort_by_key(|candidate| candidate.file.modification_time);
    let mut mergeable = BTreeMap::<_, Vec<Candidate>>::new();
    for candidate in candidates {
        let partition = candidate.file.file_constant_values.partition_values.clone();
        let tier = thoroughness.tier(candidate.file.size);
        mergeable
            .entry((partition, tier))
            .or_default()
            .push(candidate);
    }

    let mut groups = Vec::new();
    for candidates in mergeable.into_values() {
        let mut group = Vec::new();
        let mut group_bytes = 0;
        for candidate in candidates {
            group_bytes += candidate.file.size;
            group.push(candidate);
            if group_bytes >= TARGET_BYTES || group.len() == FILES_PER_ROUND {
                groups.push(std::mem::take(&mut group));
                group_bytes = 0;
            }
        }
        if group.len() < thoroughness.fewest_files() {
            group.retain(|candidate| candidate.is_to_fold);
        }
        if !group.is_empty() {
            groups.push(group);
        }
    }
    let files_of = |group: Vec<Candidate>| group.into_iter().map(|it| it.file).collect();
    groups.into_iter().map(files_of).collect()
}

impl Thoroughness {
    fn folds(self, file: &LiveFile) -> bool {
        match self {
            Self::Routine => file.deleted_share() >= SHARE_TO_FOLD,
            Self::Full => file.deletion_vector.is_some(),
        }
    }

    /// Only files of one tier are merged with each other.
    fn tier(self, size: i64) -> u32 {
        match self {
            Self::Routine => (size / (SMALLEST_TIER_BYTES / 10)).max(1).ilog10(),
            Self::Full => 0,
        }
    }

    /// The fewest files that are worth merging, if they do not fill a file of the target size.
    fn fewest_files(self) -> usize {
        match self {
            Self::Routine => FAN_IN,
            Self::Full => 2,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many files each planned group has.
    fn planned(sizes: &[i64], thoroughness: Thoroughness) -> Vec<usize> {
        let file = |&size| Candidate {
            file: LiveFile {
                size,
                ..LiveFile::default()
            },
            is_to_fold: false,
        };
        let groups = plan(sizes.iter().map(file).collect(), thoroughness);
        groups.iter().map(Vec::len).collect()
    }

    #[test]
    fn routine_compaction_waits_for_ten_files_of_like_size() {
        let mut sizes = vec![1000; 9];
        sizes.push(1 << 20);
        assert!(planned(&sizes, Thoroughness::Routine).is_empty());
        assert_eq!(planned(&sizes, Thoroughness::Full), [10]);
        sizes.push(200_000);
        assert_eq!(planned(&sizes, Thoroughness::Routine), [10]);
    }

    #[test]
    fn a_group_ends_at_the_target_size_or_at_a_rounds_files() {
        assert_eq!(planned(&[60 << 20; 7], Thoroughness::Full), [3, 3]);
        assert_eq!(planned(&[1; 2002], Thoroughness::Full), [2000, 2]);
    }
}
