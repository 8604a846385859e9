//! A stream's options, checked and typed.

use std::sync::Arc;
use std::time::Duration;

use landfall_base::error::{Error, Result};
use landfall_base::time::Millis;
use landfall_delta::Properties;
use landfall_rows::formats::Reading;
use landfall_rows::schema::Rules;
use landfall_storage::Location;

use super::reading::{reading, rules};
use super::settings::{Settings, choice, duration, flag, instant_in, positive, size, word};
use crate::checkpoint::LoadedPart;

/// The local disk that all streams' state shares, unless `maxStateBytes` is set.
const SHARED_STATE_BYTES: u64 = 512 << 20;

/// Which files belong to a stream.
#[derive(Debug, Clone)]
pub struct Choosing {
    pub name_glob: Option<String>,
    pub strict_glob: bool,
    pub recursive: bool,
    pub modified_after: Option<Millis>,
    pub modified_before: Option<Millis>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Discovery {
    Listing,
    /// A queue of the stream's own, by name or URL.
    Notifications(Option<String>),
    FileEvents,
}

/// What happens when a loaded file changes.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Overwrites {
    Ignore,
    Append,
    Replace,
}

/// What happens to the rows of a file that has gone from the source.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum OnDelete {
    Keep,
    Remove,
}

/// What happens to a source file some time after it is loaded.
#[derive(Debug, Clone, PartialEq)]
pub enum CleanSource {
    Off,
    Delete,
    Move(Location),
}

/// The catalog says what each option means.
#[derive(Debug, Clone)]
pub struct Options {
    pub reading: Arc<Reading>,
    pub rules: Arc<Rules>,
    pub choosing: Choosing,
    pub table_per_folder: bool,
    pub max_files: usize,
    pub max_bytes: u64,
    pub min_commit_interval: Duration,
    pub trigger_interval: Option<Duration>,
    pub paused: bool,
    pub discovery: Discovery,
    pub event_cache_retention: Duration,
    pub incremental_listing: bool,
    pub backfill_interval: Option<Duration>,
    pub include_existing: bool,
    pub ignore_existing_rows: bool,
    pub min_file_age: Option<Duration>,
    pub max_file_age: Option<Duration>,
    pub overwrites: Overwrites,
    pub follow_appends: bool,
    pub on_delete: OnDelete,
    pub max_state_bytes: u64,
    pub upkeep: UpkeepOptions,
    pub table_properties: Properties,
    pub clean_source: CleanSource,
    pub clean_source_after: Duration,
}

/// Which steps of a table's upkeep are turned on.
#[derive(Debug, Clone, Copy)]
pub struct UpkeepOptions {
    pub compact: bool,
    pub log_checkpoint: bool,
    pub log_cleanup: bool,
    pub vacuum: bool,
}

impl UpkeepOptions {
    pub(super) fn parse(given: &Settings) -> Result<Self> {
        Ok(Self {
            compact: given.get("autoCompact", flag)?,
            log_checkpoint: given.get("autoLogCheckpoint", flag)?,
            log_cleanup: given.get("autoLogCleanup", flag)?,
            vacuum: given.get("autoVacuum", flag)?,
        })
    }
}

pub(super) fn table_properties(given: &Settings) -> Result<Properties> {
    let mut properties = Properties::default();
    for (name, value) in given.family("tableProperties") {
        properties
            .set(name, value)
            .map_err(|cause| Error::Usage(format!("option `tableProperties.{name}`: {cause}")))?;
    }
    Ok(properties)
}

/// How Landfall has been started.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Process {
    /// From the command line, with or without `--watch`.
    #[default]
    Command,
    /// As the function app, under Azure Functions or Lambda.
    App,
}

/// What the defaults depend on.
#[derive(Debug, Clone, Default)]
pub struct Context {
    pub process: Process,
    /// How many streams this process runs.
    pub streams: usize,
    /// The sign-in's storage account, which `az://` locations take.
    pub account: Option<String>,
}

pub(super) fn usage<T>(message: &str) -> Result<T> {
    Err(Error::Usage(message.into()))
}

const OVERWRITE_MODES: &[(&str, Overwrites)] = &[
    ("append", Overwrites::Append),
    ("replace", Overwrites::Replace),
];

const DELETE_MODES: &[(&str, OnDelete)] = &[("keep", OnDelete::Keep), ("remove", OnDelete::Remove)];

const INCREMENTAL_MODES: &[(&str, bool)] = &[("true", true), ("false", false), ("auto", true)];

impl Options {
    pub fn parse(given: &Settings, context: &Context) -> Result<Self> {
        let mut rules = rules(given)?;
        let reading = reading(given, &rules, context)?;
        // Only now, since a dropped field keeps its position in a file without a header.
        if rules.single_variant_column.is_none() {
            reading.shaping.remove_dropped(&mut rules.hints);
        }
        let choosing = choosing(given, &rules)?;
        let on_overwrite = given.get("onOverwrite", choice(OVERWRITE_MODES))?;
        let on_delete = given.get("onDelete", choice(DELETE_MODES))?;
        let share_of_disk = SHARED_STATE_BYTES / context.streams.max(1) as u64;
        let options = Self {
            reading: Arc::new(reading),
            rules: Arc::new(rules),
            choosing,
            table_per_folder: given.get("tablePerFolder", flag)?,
            max_files: given.get("maxFilesPerTrigger", positive)?,
            max_bytes: given.get("maxBytesPerTrigger", size)?,
            min_commit_interval: given.get("minCommitInterval", duration)?,
            trigger_interval: given.optional("triggerInterval", duration)?,
            paused: given.get("paused", flag)?,
            discovery: discovery(given, context.process, on_delete)?,
            event_cache_retention: given.get("eventCacheRetention", duration)?,
            incremental_listing: given.get("useIncrementalListing", choice(INCREMENTAL_MODES))?,
            backfill_interval: given.optional("backfillInterval", duration)?,
            include_existing: given.get("includeExistingFiles", flag)?,
            ignore_existing_rows: given.get("ignoreExistingRows", flag)?,
            min_file_age: given.optional("minFileAge", duration)?,
            max_file_age: given.optional("maxFileAge", duration)?,
            overwrites: overwrites(given, on_overwrite)?,
            follow_appends: given.get("followAppends", flag)?,
            on_delete,
            max_state_bytes: given
                .optional("maxStateBytes", size)?
                .unwrap_or(share_of_disk),
            upkeep: UpkeepOptions::parse(given)?,
            table_properties: table_properties(given)?,
            clean_source: clean_source(given, context)?,
            clean_source_after: given.get("cleanSource.retentionDuration", duration)?,
        };
        options.check_files_are_cleaned_before_they_are_forgotten()?;
        options.check_appends_can_be_followed(given)?;
        options.check_deletions_can_be_seen()?;
        Ok(options)
    }

    /// Whether each round lists the whole source.
    pub(crate) fn always_lists(&self) -> bool {
        self.discovery == Discovery::Listing
            && !self.incremental_listing
            && self.backfill_interval.is_none()
    }

    /// Whether this file's new records load as it grows.
    pub fn follows(&self, path: &str) -> bool {
        self.follow_appends && self.reading.has_lines(path)
    }

    fn check_deletions_can_be_seen(&self) -> Result<()> {
        let obstacle = match self.on_delete {
            OnDelete::Keep => return Ok(()),
            OnDelete::Remove if self.discovery != Discovery::Listing => {
                "notifications, which would load new files long before the old ones' rows go. Unset \
                 `useNotifications` and `useManagedFileEvents`"
            }
            OnDelete::Remove if self.clean_source != CleanSource::Off => {
                "`cleanSource`, which deletes the files that are loaded"
            }
            OnDelete::Remove if self.max_file_age.is_some() => {
                "`maxFileAge`, which forgets the files that are loaded"
            }
            OnDelete::Remove => return Ok(()),
        };
        usage(&format!("`onDelete=remove` cannot be used with {obstacle}"))
    }

    fn check_appends_can_be_followed(&self, given: &Settings) -> Result<()> {
        if !self.follow_appends {
            return Ok(());
        }
        if self
            .max_file_age
            .is_some_and(|age| age <= LoadedPart::STILL)
        {
            return usage(
                "with `followAppends`, `maxFileAge` must be longer than the hour for which a last \
                 line waits",
            );
        }
        if given
            .given("skipFooter")
            .is_some_and(|rows| rows.trim() != "0")
        {
            return usage("a file that grows has no footer: set `followAppends` or `skipFooter`");
        }
        Ok(())
    }

    fn check_files_are_cleaned_before_they_are_forgotten(&self) -> Result<()> {
        let cleans = self.clean_source != CleanSource::Off;
        match self.max_file_age {
            Some(age) if cleans && age <= self.clean_source_after => usage(
                "`maxFileAge` must be longer than `cleanSource.retentionDuration`, or files are \
                 forgotten before they are cleaned",
            ),
            _ => Ok(()),
        }
    }
}

fn choosing(given: &Settings, rules: &Rules) -> Result<Choosing> {
    let instant = |text: &str| instant_in(text, rules.zone);
    Ok(Choosing {
        name_glob: given.optional("pathGlobFilter", word)?,
        strict_glob: given.get("useStrictGlobber", flag)?,
        recursive: given.get("recursiveFileLookup", flag)?,
        modified_after: given.optional("modifiedAfter", instant)?,
        modified_before: given.optional("modifiedBefore", instant)?,
    })
}

fn overwrites(given: &Settings, on_overwrite: Overwrites) -> Result<Overwrites> {
    if given.get("allowOverwrites", flag)? {
        Ok(on_overwrite)
    } else if on_overwrite == Overwrites::Replace {
        usage("`onOverwrite=replace` needs `allowOverwrites=true`")
    } else {
        Ok(Overwrites::Ignore)
    }
}

fn discovery(given: &Settings, process: Process, on_delete: OnDelete) -> Result<Discovery> {
    let has_events_by_default = process == Process::App && on_delete == OnDelete::Keep;
    let queue = queue(given)?;
    let notifications = given.get("useNotifications", flag)?;
    let file_events = given.optional("useManagedFileEvents", flag)?;
    if notifications && file_events == Some(true) {
        return usage("set `useNotifications` or `useManagedFileEvents`, not both");
    }
    if queue.is_some() && !notifications {
        return usage("`queueName` and `queueUrl` need `useNotifications=true`");
    }
    if notifications {
        Ok(Discovery::Notifications(queue))
    } else if file_events.unwrap_or(has_events_by_default) {
        Ok(Discovery::FileEvents)
    } else {
        Ok(Discovery::Listing)
    }
}

/// The name or the URL of the stream's own queue.
fn queue(given: &Settings) -> Result<Option<String>> {
    let name = given.optional("queueName", word)?;
    let Some(url) = given.optional("queueUrl", word)? else {
        return Ok(name);
    };
    if name.is_some() {
        return usage("set `queueName` or `queueUrl`, not both");
    }
    if url.contains('?') {
        return usage("`queueUrl` must not hold a signature: put it in AZURE_STORAGE_SAS_TOKEN");
    }
    Ok(Some(url))
}

fn clean_source(given: &Settings, context: &Context) -> Result<CleanSource> {
    #[derive(Clone, Copy)]
    enum Mode {
        Off,
        Move,
        Delete,
    }
    let modes = [
        ("OFF", Mode::Off),
        ("MOVE", Mode::Move),
        ("DELETE", Mode::Delete),
    ];
    let mode = given.get("cleanSource", choice(&modes))?;
    let location = |text: &str| Location::parse_folder(text, context.account.as_deref());
    let destination = given.optional("cleanSource.moveDestination", location)?;
    match (mode, destination) {
        (Mode::Off, None) => Ok(CleanSource::Off),
        (Mode::Delete, None) => Ok(CleanSource::Delete),
        (Mode::Move, Some(destination)) => Ok(CleanSource::Move(destination)),
        _ => usage("`cleanSource=MOVE` and `cleanSource.moveDestination` need each other"),
    }
}
