//! `verify`: reconciling the source, the state and the table.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::time::Duration;

use futures::TryStreamExt;
use landfall_base::error::{Error, Result};
use landfall_base::time::{self, Millis};
use landfall_delta::Table;
use landfall_rows::formats::title_note;
use landfall_rows::schema::SOURCE_FILE;
use serde::Serialize;

use super::load::appends::has_last_line_due;
use super::skipped::{Reason, SkipKind};
use super::source::{Chosen, Source};
use crate::checkpoint::{Expectation, FileRecord, FileState};
use crate::discovery::Candidate;
use crate::protocol::{Lookup, ViewCache};

const HOUR: Millis = 3_600_000;

/// A glob can leave out millions of files, so only this many of each kind are named.
const MOST_SKIPPED_NAMED: usize = 100;

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum DifferenceKind {
    NeverLoaded,
    Changed,
    Quarantined,
    FewerRows,
    MoreRows,
    Unlistable,
    DuplicateKey,
    OverlappingVersions,
    MixedSequences,
}

impl fmt::Display for DifferenceKind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Debug, Serialize)]
pub struct Difference {
    pub path: String,
    pub kind: DifferenceKind,
    pub detail: String,
}

/// What was passed over for one kind of reason.
#[derive(Debug, Serialize)]
pub struct SkippedFiles {
    pub kind: SkipKind,
    pub count: u64,
    /// The first of them that were found, by path.
    pub files: Vec<SkippedFile>,
}

#[derive(Debug, Serialize)]
pub struct SkippedFile {
    pub path: String,
    pub detail: String,
}

/// The counts of the files that were last modified in one hour.
#[derive(Debug, Default, Clone, Serialize)]
pub struct Hour {
    pub hour: String,
    pub files_in_source: u64,
    pub files_loaded: u64,
    pub rows_read: u64,
    pub rows_in_table: u64,
    pub rows_rescued: u64,
}

#[derive(Debug, Default, Serialize)]
pub struct Verification {
    pub differences: Vec<Difference>,
    pub skipped: Vec<SkippedFiles>,
    pub hours: Vec<Hour>,
    pub expect_not_null: BTreeMap<String, Expectation>,
}

/// A file younger than `min_file_age` is not expected to be loaded yet.
pub(super) async fn verify(
    source: &Source,
    table: &Table,
    views: &ViewCache,
    min_file_age: Duration,
) -> Result<Verification> {
    let mut findings = Findings::default();
    compare_table_with_state(source, table, views, &mut findings).await?;
    compare_source_with_state(source, views, min_file_age, &mut findings).await?;
    findings.differences.sort_by(|a, b| a.path.cmp(&b.path));
    for skipped in findings.skipped.values_mut() {
        skipped.files.sort_by(|a, b| a.path.cmp(&b.path));
    }
    Ok(Verification {
        differences: findings.differences,
        skipped: findings.skipped.into_values().collect(),
        hours: findings.hours.into_values().collect(),
        expect_not_null: findings.expect_not_null,
    })
}

async fn compare_table_with_state(
    source: &Source,
    table: &Table,
    views: &ViewCache,
    findings: &mut Findings,
) -> Result<()> {
    let view = views.latest_begun().await?;
    let last_batch = view.position().batch;
    let may_have_forgotten_files = view.summary().watermark.is_some();
    let has_column = view
        .snapshot()
        .schema
        .fields
        .iter()
        .any(|field| field.name == SOURCE_FILE);
    findings.expect_not_null = view.summary().expectations.clone();
    drop(view);

    let mut rows_by_file = HashMap::new();
    if has_column {
        rows_by_file = table.count_by(SOURCE_FILE).await?.rows;
    }
    let compare = |path: String, record: FileRecord| {
        let counted = rows_by_file.remove(&path).unwrap_or(0);
        // A running stream may have committed the file after the table was counted.
        let can_be_compared = record.batch <= last_batch && !record.untraced;
        let rows_found = if can_be_compared {
            counted
        } else {
            record.rows_in_table()
        };
        findings.compare_rows(&path, &record, rows_found);
        Ok(())
    };
    views.each_record(compare).await?;

    // What is left are rows without a record.
    for (path, rows) in rows_by_file {
        if !may_have_forgotten_files && source.selector.wants(&path) {
            let detail =
                format!("it is not recorded as loaded, and the table has {rows} rows of it");
            findings.add(&path, DifferenceKind::MoreRows, detail);
        }
    }
    Ok(())
}

async fn compare_source_with_state(
    source: &Source,
    views: &ViewCache,
    min_file_age: Duration,
    findings: &mut Findings,
) -> Result<()> {
    let youngest = source.place.clock.ago(min_file_age);
    let mut pages = source.place.list(None, None);
    while let Some(page) = pages.try_next().await? {
        for entry in &page.skipped {
            let reason = Reason::of_entry(&source.selector, entry);
            findings.add_skipped(source.location_of(&entry.relative), reason);
        }
        let Chosen { files, skipped, .. } = source.choose(page.files);
        for (relative, reason) in skipped {
            findings.add_skipped(source.location_of(&relative), reason);
        }

        let Lookup { view, records } = views.look_up_begun(&Candidate::paths(&files)).await?;
        let window = source.listing_window(Some(&view));
        drop(view);

        for (file, record) in files.into_iter().zip(records) {
            let modified = file.modified.unwrap_or_default();
            if record.is_none() && !window.contains(&modified) {
                findings.add_skipped(file.path, Reason::BY_TIME);
            } else if let Some(record) = &record
                && record.state == FileState::Unloaded
            {
                let reason = Reason::of_unloaded(&file, record);
                findings.add_skipped(file.path, reason);
            } else if record.is_some() || modified <= youngest {
                findings.hour(modified).files_in_source += 1;
                compare_file(source, &file, record, findings).await?;
            }
        }
    }
    Ok(())
}

async fn compare_file(
    source: &Source,
    file: &Candidate,
    record: Option<FileRecord>,
    findings: &mut Findings,
) -> Result<()> {
    let modified = time::text(file.modified.unwrap_or_default());
    let Some(record) = record.filter(|record| record.state != FileState::Missing) else {
        let detail = format!("it was modified at {modified}");
        findings.add(&file.path, DifferenceKind::NeverLoaded, detail);
        return Ok(());
    };
    if record.state == FileState::Loaded && has_changed(source, file, &record).await? {
        let loaded = time::text(record.commit_time);
        let detail = format!("it was loaded at {loaded} and modified at {modified}");
        findings.add(&file.path, DifferenceKind::Changed, detail);
    } else if has_last_line_due(&record, source.place.clock.now()) {
        let detail = format!("its last record has had no line end since {modified}");
        findings.add(&file.path, DifferenceKind::NeverLoaded, detail);
    }
    Ok(())
}

/// Setting a blob's metadata changes its ETag, so where it can, the content decides.
async fn has_changed(source: &Source, file: &Candidate, record: &FileRecord) -> Result<bool> {
    if file.etag.as_ref() == Some(&record.stamp.etag) {
        return Ok(false);
    }
    if file.size != Some(record.stamp.size) || record.hash.is_none() {
        return Ok(true);
    }
    let input = match source.place.open(source.relative(&file.path)).await {
        Ok(input) => input,
        Err(outage @ Error::Retry(_)) => return Err(outage),
        Err(_) => return Ok(true),
    };
    let hash = tokio::task::spawn_blocking(move || input.content_hash()).await??;
    Ok(Some(hash) != record.hash)
}

#[derive(Default)]
struct Findings {
    differences: Vec<Difference>,
    skipped: BTreeMap<SkipKind, SkippedFiles>,
    /// By the start of the hour.
    hours: BTreeMap<Millis, Hour>,
    expect_not_null: BTreeMap<String, Expectation>,
}

impl Findings {
    fn hour(&mut self, time: Millis) -> &mut Hour {
        let start = time - time.rem_euclid(HOUR);
        self.hours.entry(start).or_insert_with(|| Hour {
            hour: time::text(start),
            ..Hour::default()
        })
    }

    fn add(&mut self, path: &str, kind: DifferenceKind, detail: String) {
        self.differences.push(Difference {
            path: path.into(),
            kind,
            detail,
        });
    }

    /// Only what cannot be listed is a difference too: the rest is skipped by a rule.
    fn add_skipped(&mut self, path: String, Reason { kind, detail }: Reason) {
        if kind == SkipKind::Unlistable {
            self.add(&path, DifferenceKind::Unlistable, detail.to_string());
        }
        let skipped = self.skipped.entry(kind).or_insert(SkippedFiles {
            kind,
            count: 0,
            files: Vec::new(),
        });
        skipped.count += 1;
        if skipped.files.len() < MOST_SKIPPED_NAMED {
            let detail = detail.into_owned();
            skipped.files.push(SkippedFile { path, detail });
        }
    }

    /// Compares a file's record with the number of its rows that the table has.
    fn compare_rows(&mut self, path: &str, record: &FileRecord, found: u64) {
        if record.state == FileState::Quarantined {
            let cause = record.error.clone().unwrap_or_default();
            self.add(path, DifferenceKind::Quarantined, cause);
        }
        if let Some(note) = title_note(&record.notes) {
            let reason = Reason {
                kind: SkipKind::Title,
                detail: note.clone().into(),
            };
            self.add_skipped(path.into(), reason);
        }
        let read = record.rows_in_table();
        if found != read {
            let kind = if found < read {
                DifferenceKind::FewerRows
            } else {
                DifferenceKind::MoreRows
            };
            let detail = match record.state {
                FileState::Unloaded => format!("it is unloaded, and the table has {found} rows"),
                _ => format!("{read} rows were read, and the table has {found}"),
            };
            self.add(path, kind, detail);
        }
        if matches!(record.state, FileState::Missing | FileState::Unloaded) {
            return;
        }
        // A file that could not be opened has no time of its own.
        let hour = match record.stamp.modified {
            0 => self.hour(record.commit_time),
            modified => self.hour(modified),
        };
        hour.files_loaded += u64::from(record.state == FileState::Loaded);
        hour.rows_read += read;
        hour.rows_in_table += found;
        hour.rows_rescued += record.rows_rescued;
    }
}
