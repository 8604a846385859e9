//! The tables that a flow reads, and which data files of its source come next.

use std::collections::BTreeSet;

use futures::TryStreamExt;
use landfall_base::error::{Error, Result};
use landfall_base::text::shell_word;
use landfall_base::time::Millis;
use landfall_delta::{Change, Changed, Snapshot, Table, TableFile};
use parking_lot::Mutex;

use crate::checkpoint::{SourcePosition, VersionFiles};
use crate::config::FlowConfig;

/// Bounds the log entries that are read for one batch.
const MOST_VERSIONS: u64 = 1000;
/// Versions without data are passed in a commit of their own once they are this many, or this old.
/// Until then they are read again each time, which costs less than a commit.
const MOST_IDLE_VERSIONS: u64 = 50;
const LONGEST_IDLE_TIME: Millis = 3_600_000;

/// A table that is only read.
pub(super) struct Input {
    pub table: Table,
    last_seen: Mutex<Option<Snapshot>>,
}

impl Input {
    pub fn new(table: Table) -> Self {
        Self {
            table,
            last_seen: Mutex::new(None),
        }
    }

    pub fn forget(&self) {
        *self.last_seen.lock() = None;
    }

    /// None if there is no table.
    pub async fn latest(&self) -> Result<Option<Snapshot>> {
        let last_seen = self.last_seen.lock().take();
        let latest = match last_seen {
            Some(mut snapshot) => self.table.refresh(&mut snapshot).await?.then_some(snapshot),
            None => self.table.open().await?,
        };
        if let Some(snapshot) = &latest {
            let location = &self.table.location;
            let naming_it = |cause| Error::Stop(format!("{location} cannot be read: {cause}"));
            snapshot.check_readable().map_err(naming_it)?;
        }
        self.last_seen.lock().clone_from(&latest);
        Ok(latest)
    }
}

pub(super) struct SourceFile {
    pub file: TableFile,
    /// Where the flow stands once it has read this file. Its version is the file's.
    pub position_after: SourcePosition,
}

/// What one batch reads.
pub(super) struct Portion {
    /// The source files whose earlier rows go first.
    pub replaced: BTreeSet<String>,
    pub files: Vec<SourceFile>,
    /// Where the flow stands once it has read them all.
    pub end: SourcePosition,
    /// The versions that `skipChangeCommits` passes over, each with its operation.
    pub skipped: Vec<(u64, String)>,
    /// The time of the first version that it covers.
    pub time: Option<Millis>,
    start_version: u64,
    bytes: u64,
}

impl Portion {
    fn starting_at(start: &SourcePosition) -> Self {
        Self {
            replaced: BTreeSet::new(),
            files: Vec::new(),
            end: start.clone(),
            skipped: Vec::new(),
            time: None,
            start_version: start.version,
            bytes: 0,
        }
    }

    /// All of a version's `files`, whatever the rate limits.
    pub fn whole(version: u64, files: Vec<TableFile>) -> Self {
        let mut portion = Self::starting_at(&SourcePosition::whole(version));
        for file in files {
            portion.take(file);
        }
        portion.end = SourcePosition::past(version);
        portion
    }

    pub fn has_rows(&self) -> bool {
        !self.files.is_empty() || !self.replaced.is_empty()
    }

    /// The data files from before an `alter` cannot be read with the columns that it made.
    pub fn check_is_after_alter(&self, source: &Snapshot, config: &FlowConfig) -> Result<()> {
        let altered = source.alterations()?.version;
        let first = self.files.first();
        if first.is_none_or(|file| file.position_after.version >= altered) {
            return Ok(());
        }
        Err(Error::Stop(format!(
            "version {altered} of the source {} (ALTER) changed the columns of rows that the flow \
             had yet to read. Run `landfall rebuild --flow {}`",
            config.source,
            shell_word(&config.name)
        )))
    }

    /// Another engine's log clean-up would in the end take the entries that a flow had not passed.
    pub fn is_worth_a_commit(&self, now: Millis) -> bool {
        self.has_rows()
            || !self.skipped.is_empty()
            || self.end.version - self.start_version >= MOST_IDLE_VERSIONS
            || self
                .time
                .is_some_and(|time| now - time >= LONGEST_IDLE_TIME)
    }

    /// Leaves all but the first `count` files for the next batch.
    pub fn cut_after(&mut self, count: usize) {
        if count == self.files.len() {
            return;
        }
        self.files.truncate(count);
        if let Some(last) = self.files.last() {
            self.end = last.position_after.clone();
        }
        let end = self.end.version;
        self.skipped.retain(|(version, _)| *version < end);
    }

    fn is_full(&self, config: &FlowConfig) -> bool {
        self.files.len() >= config.max_files || self.bytes >= config.max_bytes
    }

    fn take(&mut self, file: TableFile) {
        self.bytes = self.bytes.saturating_add(file.bytes());
        self.end.after = Some(file.key());
        self.files.push(SourceFile {
            file,
            position_after: self.end.clone(),
        });
    }

    /// Takes the unread `files` of the version at `end`, as far as there is room. If that is all of
    /// them, it passes the version.
    fn take_version(&mut self, files: Vec<TableFile>, config: &FlowConfig) {
        for file in files {
            if Some(file.key()) <= self.end.after {
                continue;
            }
            if self.is_full(config) {
                return;
            }
            self.take(file);
        }
        self.end = SourcePosition::past(self.end.version);
    }

    /// Takes what it can of the version at `end`.
    fn take_change(&mut self, change: Change, config: &FlowConfig) -> Result<()> {
        self.time = self.time.or(change.time);
        match change.earlier_rows {
            Changed::None => {}
            // The rows that came before must be in the table first.
            _ if self.has_rows() => return Ok(()),
            // An earlier batch has removed them.
            Changed::Replaced(_) if self.end.after.is_some() => {}
            Changed::Replaced(source_files) => self.replaced = source_files,
            Changed::Some if config.skip_change_commits => {
                self.skipped.push((change.version, change.operation));
                self.end = SourcePosition::past(change.version);
                return Ok(());
            }
            Changed::Some => {
                return Err(Error::Stop(format!(
                    "version {} of the source {} ({}) changed or deleted rows. To take that in, run \
                     `landfall rebuild --flow {}`. To pass over it, set `skipChangeCommits`",
                    change.version,
                    config.source,
                    change.operation,
                    shell_word(&config.name)
                )));
            }
        }
        self.take_version(change.added, config);
        Ok(())
    }
}

/// What follows `start`, within the rate limits and up to the source's version `latest`.
pub(super) async fn next_portion(
    source: &Table,
    start: &SourcePosition,
    latest: u64,
    config: &FlowConfig,
) -> Result<Portion> {
    let mut portion = Portion::starting_at(start);
    let is_gone = |version| unread_is_gone(config, format!("version {version} is not in the log"));
    if start.version > latest + 1 {
        return Err(is_gone(start.version - 1));
    }
    if start.files == VersionFiles::All {
        // One more than fit tells whether any are left.
        let most = config.max_files.saturating_add(1);
        let files = source
            .files_at(start.version, start.after.clone(), most)
            .await?;
        portion.take_version(files.ok_or_else(|| is_gone(start.version))?, config);
    }
    if portion.end.files == VersionFiles::All {
        return Ok(portion);
    }

    let mut changes =
        source.changes(portion.end.version..=latest.min(start.version + MOST_VERSIONS));
    while !portion.is_full(config)
        && let Some(change) = changes.try_next().await?
    {
        let version = portion.end.version;
        match change {
            Some(change) => portion.take_change(change, config)?,
            None if portion.has_rows() => {}
            None => return Err(is_gone(version)),
        }
        if portion.end.version == version {
            break;
        }
    }
    Ok(portion)
}

pub(super) fn unread_is_gone(config: &FlowConfig, what: String) -> Error {
    Error::Stop(format!(
        "the source {} has lost data that the flow had yet to read: {what}. Restore it, or run \
         `landfall rebuild --flow {}`",
        config.source,
        shell_word(&config.name)
    ))
}
