//! `landfall files`: the files that a stream knows, and what became of each.

use std::ops::Range;

use bytesize::ByteSize;
use landfall_base::error::Result;
use landfall_base::time::{self, Millis};
use landfall_engine::checkpoint::{Archive, FileRecord};
use landfall_engine::discovery::Selector;
use landfall_engine::folders;
use landfall_engine::stream::Stream;
use serde_json::{Value, json};

use super::args::{CommitTimes, FileFilter, TableOrStream};
use super::glob::{is_whole, starts_anywhere};
use super::print::{self, OfStream};
use super::{Exit, Session};

impl Session {
    pub(super) async fn files(&self, target: TableOrStream, filter: FileFilter) -> Result<Exit> {
        if let Some(glob) = &filter.path {
            // A wrong glob is refused before anything is printed.
            Selector::glob(glob)?;
        }
        let streams = self.streams_of(&target).await?;
        streams.check_has_streams()?;
        if !self.json {
            print_columns(["state", "rows", "rescued", "size", "committed", "path"]);
        }
        // Only the whole path tells the files of several sources apart.
        let shows_whole_path = streams.chosen.len() > 1;
        for stream in &streams.chosen {
            self.print_files(stream, &filter, shows_whole_path).await?;
        }
        Ok(Exit::Done)
    }

    async fn print_files(
        &self,
        stream: &Stream,
        filter: &FileFilter,
        shows_whole_path: bool,
    ) -> Result<()> {
        let pattern = match &filter.path {
            Some(glob) => Some(self.glob_below_source(stream, glob).await?),
            None => None,
        };
        let pattern = pattern.as_deref();
        let begins_with_source = pattern != filter.path.as_deref();
        // Held against the source's own location, `*2026*` could choose every file.
        let may_match_whole_path =
            !begins_with_source && pattern.is_some_and(|it| is_whole(it) || starts_anywhere(it));
        let glob = pattern.map(Selector::glob).transpose()?;
        let print_if_wanted = |path: String, record: FileRecord| {
            let relative = match stream.source.selector.relative(&path) {
                Some(relative) => relative,
                // It is a file of an earlier source.
                None if begins_with_source => return Ok(()),
                None => &path,
            };
            let path_matches = glob.as_ref().is_none_or(|glob| {
                glob.is_match(relative) || (may_match_whole_path && glob.is_match(&path))
            });
            if !path_matches || !filter.matches_state_and_time(&record) {
                return Ok(());
            }
            if self.json {
                return print::json(&OfStream {
                    stream: stream.name(),
                    fields: file_json(&path, &record),
                });
            }
            print_file(if shows_whole_path { &path } else { relative }, &record);
            Ok(())
        };
        folders::each_record(stream, print_if_wanted).await
    }
}

impl FileFilter {
    fn matches_state_and_time(&self, record: &FileRecord) -> bool {
        let times = self.times.range();
        self.state.is_none_or(|state| state == record.state)
            && times.is_none_or(|times| times.contains(&record.commit_time))
    }
}

impl CommitTimes {
    /// None if neither end was given.
    pub fn range(&self) -> Option<Range<Millis>> {
        self.since.or(self.until)?;
        Some(self.since.unwrap_or(Millis::MIN)..self.until.unwrap_or(Millis::MAX))
    }
}

/// A file's record, as `--json` prints it.
pub fn file_json(path: &str, record: &FileRecord) -> Value {
    // A file that was never seen in the source has no ETag, and no size or time either.
    let stamp = Some(&record.stamp).filter(|stamp| !stamp.etag.is_empty());
    let archive = record.archive.as_ref();
    json!({
        "path": path,
        "state": record.state,
        "size": stamp.map(|stamp| stamp.size),
        "etag": stamp.map(|stamp| &stamp.etag),
        "bytes_loaded": record.loaded_part.as_ref().map(|part| part.bytes),
        "rows": record.rows,
        "rows_rescued": record.rows_rescued,
        "error": record.error,
        "notes": record.notes,
        "batch": record.batch,
        "modification_time": stamp.map(|stamp| time::text(stamp.modified)),
        "discovery_time": time::text(record.discovery_time),
        "commit_time": time::text(record.commit_time),
        "archive_time": archive.map(|archive| time::text(archive.time)),
        "archive_mode": archive.map(archive_mode),
        "move_location": archive.and_then(|archive| archive.moved_to.as_ref()),
    })
}

fn archive_mode(archive: &Archive) -> &'static str {
    match archive.moved_to {
        Some(_) => "MOVE",
        None => "DELETE",
    }
}

fn print_file(path: &str, record: &FileRecord) {
    let mut description = path.to_owned();
    if let Some(error) = &record.error {
        description += &format!(": {error}");
    }
    for note in &record.notes {
        description += &format!(" ({note})");
    }
    if record.is_waiting() {
        description += " (its last record is not finished)";
    }
    if let Some(archive) = &record.archive {
        match &archive.moved_to {
            Some(destination) => description += &format!(" (moved to {destination})"),
            None => description += " (deleted)",
        }
    }
    print_columns([
        &format!("{:?}", record.state).to_lowercase(),
        &record.rows.to_string(),
        &record.rows_rescued.to_string(),
        &ByteSize(record.stamp.size).to_string(),
        &time::text(record.commit_time),
        &description,
    ]);
}

/// The widths are fixed, so that a million files need not be held to be aligned.
fn print_columns([state, rows, rescued, size, committed, path]: [&str; 6]) {
    print::line(format!(
        "{state:<12}{rows:>10}{rescued:>9}{size:>11}  {committed:<26}{path}"
    ));
}
