//! A stream's source: which of its files belong to the stream, and which of those are new.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::TryStreamExt;
use futures::stream::BoxStream;
use landfall_base::error::Result;
use landfall_base::time::Millis;
use landfall_storage::{Listed, Page, Place, Readiness, Skipped, Storage};
use parking_lot::Mutex;
use tracing::{debug, warn};

use super::counters::Outstanding;
use super::load::{Entry, Filter, Intent, appends};
use super::skipped::{Contents, Reason};
use super::time_limits::TimeLimits;
use crate::checkpoint::{FileRecord, FileState};
use crate::config::{Options, Overwrites, StreamConfig};
use crate::discovery::{Candidate, Selector};
use crate::protocol::{Claim, Lookup, View, ViewCache};

/// A process warns once of each changed file, for this many files.
const MOST_CHANGE_WARNINGS: usize = 1000;
/// And once of each entry that cannot be listed, for this many. `verify` has them all.
const MOST_ENTRY_WARNINGS: usize = 100;

pub struct Source {
    pub place: Place,
    pub selector: Selector,
    config: Arc<StreamConfig>,
    warned_of_change: Mutex<HashSet<String>>,
    warned_of_entry: Mutex<HashSet<String>>,
    looks_mistaken: AtomicBool,
}

/// The files of one page of a listing that belong to the stream.
#[derive(Default)]
pub(super) struct Chosen {
    pub files: Vec<Candidate>,
    /// Those of them that cannot be read yet, by full location.
    pub unready: HashMap<String, Readiness>,
    /// The page's other files, each as a path below the source.
    pub skipped: Vec<(String, Reason)>,
}

impl Chosen {
    pub fn readiness_of(&self, file: &Candidate) -> Readiness {
        let unready = self.unready.get(&file.path);
        unready.copied().unwrap_or(Readiness::Ready)
    }
}

/// Why a new file is left for a later listing.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum PutOff {
    Copying,
    Archived,
    TooYoung,
}

/// Of some files that belong to the stream, those that a batch would read.
pub(super) struct NewFiles {
    pub files: Vec<Candidate>,
    /// How many others have no record, and are too old or too new.
    pub filtered_by_time: u64,
}

/// Whether the options let a listed file load now, leaving aside its age and whatever a checkpoint
/// says. Its path must be the one below the source.
pub fn is_loadable(file: &Listed, selector: &Selector, options: &Options) -> bool {
    let window = TimeLimits::of_options(options).window();
    file.readiness == Readiness::Ready
        && Reason::of_file(selector, file).is_none()
        && window.contains(&file.stamp.modified)
}

impl Source {
    pub(super) fn new(config: &Arc<StreamConfig>, storage: &Storage) -> Result<Self> {
        Ok(Self {
            selector: Selector::new(config)?,
            place: storage.place(&config.source)?,
            config: config.clone(),
            warned_of_change: Mutex::default(),
            warned_of_entry: Mutex::default(),
            looks_mistaken: AtomicBool::new(false),
        })
    }

    /// The path below the source of a file that is known to be there.
    pub fn relative<'a>(&self, path: &'a str) -> &'a str {
        self.selector.relative(path).unwrap_or_default()
    }

    /// The full location of a path below the source.
    pub(super) fn location_of(&self, relative: &str) -> String {
        self.config.source.file(relative)
    }

    /// How the table records that this source is loaded into it.
    pub(super) fn claim(&self) -> Claim {
        let choosing = &self.config.options.choosing;
        let mut globs = Vec::new();
        globs.extend(self.config.glob.as_deref());
        globs.extend(choosing.name_glob.as_deref());
        if !choosing.recursive {
            globs.push("*");
        }
        Claim::new(&self.config.source.file(""), &globs)
    }

    pub(super) fn choose(&self, page: Vec<Listed>) -> Chosen {
        let mut chosen = Chosen::default();
        for file in page {
            if let Some(reason) = Reason::of_file(&self.selector, &file) {
                chosen.skipped.push((file.relative, reason));
                continue;
            }
            let path = self.location_of(&file.relative);
            if file.readiness != Readiness::Ready {
                chosen.unready.insert(path.clone(), file.readiness);
            }
            chosen.files.push(Candidate::listed(path, file.stamp));
        }
        chosen
    }

    /// The modification times of the files that may be loaded.
    pub(super) fn window(&self, view: Option<&View>) -> Range<Millis> {
        self.time_limits(view).window()
    }

    /// The modification times of the files that a listing may offer.
    pub(super) fn listing_window(&self, view: Option<&View>) -> Range<Millis> {
        self.listing_limits(view).window()
    }

    fn time_limits(&self, view: Option<&View>) -> TimeLimits {
        TimeLimits {
            watermark: view.and_then(|view| view.summary().watermark),
            ..TimeLimits::of_options(&self.config.options)
        }
    }

    /// `includeExistingFiles` holds only here: a notified file is never an existing one, as its
    /// notification may be what starts the stream.
    fn listing_limits(&self, view: Option<&View>) -> TimeLimits {
        let mut limits = self.time_limits(view);
        if let Some(metadata) = view.map(View::metadata)
            && !metadata.include_existing_files
        {
            limits.began = Some(self.as_file_time(metadata.created));
        }
        limits
    }

    /// What the next listing will go by. A stream that has not begun does so before it lists.
    pub(super) fn coming_limits(&self, view: Option<&View>) -> TimeLimits {
        let mut limits = self.listing_limits(view);
        if view.is_none() && !self.config.options.include_existing {
            limits.began = Some(self.as_file_time(self.place.clock.now()));
        }
        limits
    }

    /// A cloud's times are whole seconds. A file of the stream's first second counts as new.
    fn as_file_time(&self, time: Millis) -> Millis {
        let precision = if self.place.is_local() { 1 } else { 1000 };
        time / precision * precision
    }

    /// Why a listing leaves a new file for later, if it does.
    pub(super) fn why_put_off(
        &self,
        file: &Candidate,
        readiness: Readiness,
        min_age: Duration,
    ) -> Option<PutOff> {
        // With no least age, even a file that is dated in the future is old enough.
        let is_old_enough =
            min_age.is_zero() || file.modified <= Some(self.place.clock.ago(min_age));
        match readiness {
            Readiness::Copying => Some(PutOff::Copying),
            Readiness::Archived => Some(PutOff::Archived),
            // Only the whole records of a followed file are read, and it may never be still.
            Readiness::Ready if is_old_enough || self.config.options.follows(&file.path) => None,
            Readiness::Ready => Some(PutOff::TooYoung),
        }
    }

    /// Such a file has been created, and its content may be on the way.
    pub(super) fn has_young_empty_file(&self, page: &Page, min_age: Duration) -> bool {
        let youngest = self.place.clock.ago(min_age);
        let is_young_and_empty = |file: &Listed| {
            file.stamp.size == 0
                && file.stamp.modified > youngest
                && self.selector.wants(&self.location_of(&file.relative))
        };
        !min_age.is_zero() && page.files.iter().any(is_young_and_empty)
    }

    /// Those of a listing's files that a batch would read.
    pub(super) async fn new_among(
        &self,
        views: &ViewCache,
        files: Vec<Candidate>,
    ) -> Result<NewFiles> {
        let lookup = views.look_up(&Candidate::paths(&files)).await?;
        Ok(self.new_by(lookup, files))
    }

    /// The same, given their records. There are none if the stream has not begun.
    pub(super) fn new_by(&self, lookup: Option<Lookup<'_>>, files: Vec<Candidate>) -> NewFiles {
        let (records, window) = match lookup {
            Some(lookup) => (lookup.records, self.listing_window(Some(&lookup.view))),
            None => (vec![None; files.len()], self.listing_window(None)),
        };
        let unknown = records.iter().filter(|record| record.is_none()).count();
        let entries = self.keep_wanted(files, records, Intent::Load, window);
        let unknown_and_kept = entries.iter().filter(|entry| entry.known.is_none()).count();
        NewFiles {
            files: entries.into_iter().map(|entry| entry.candidate).collect(),
            filtered_by_time: (unknown - unknown_and_kept) as u64,
        }
    }

    /// How much of a listing is still to load.
    pub(super) async fn count_new(
        &self,
        views: &ViewCache,
        mut pages: BoxStream<'_, Result<Page>>,
    ) -> Result<Outstanding> {
        let mut outstanding = Outstanding::default();
        while let Some(page) = pages.try_next().await? {
            let files = self.choose(page.files).files;
            for file in self.new_among(views, files).await?.files {
                outstanding.add(&file);
            }
        }
        Ok(outstanding)
    }

    /// Warns of an entry that storage passed over, unless this process has done so before.
    pub(crate) fn warn_of_entry(&self, entry: &Skipped) {
        let path = self.location_of(&entry.relative);
        let mut warned = self.warned_of_entry.lock();
        if warned.len() < MOST_ENTRY_WARNINGS && warned.insert(path.clone()) {
            warn!(
                event = "file_skipped",
                stream = self.config.name,
                path,
                "{path} is not loaded: {}",
                entry.cause
            );
        }
    }

    /// Warns if a whole listing suggests that the source is misspelt, unless the last one did too.
    pub(super) fn warn_if_mistaken(&self, contents: Contents) {
        let sign = contents.sign_of_a_mistake();
        let has_warned = self.looks_mistaken.swap(sign.is_some(), Ordering::Relaxed);
        if let Some(sign) = sign
            && !has_warned
        {
            warn!(
                event = "source_empty",
                stream = self.config.name,
                "the source {} {sign}",
                self.config.source
            );
        }
    }

    /// Pairs each file with its record, and keeps those that are to be read.
    pub(super) fn keep_wanted(
        &self,
        files: Vec<Candidate>,
        records: Vec<Option<FileRecord>>,
        intent: Intent,
        window: Range<Millis>,
    ) -> Vec<Entry> {
        let filter = Filter {
            intent,
            overwrites: self.config.options.overwrites,
            window,
        };
        let mut wanted = Vec::new();
        for (candidate, known) in files.into_iter().zip(records) {
            let has_grown = intent == Intent::Load
                && known
                    .as_ref()
                    .is_some_and(|known| self.may_have_grown(&candidate, known))
                && filter.wants(&candidate, None);
            if has_grown || filter.wants(&candidate, known.as_ref()) {
                wanted.push(Entry { candidate, known });
                continue;
            }
            let path = &candidate.path;
            match &known {
                Some(known) => {
                    let batch = known.batch;
                    debug!(
                        event = "file_known",
                        path, "{path} was dealt with in batch {batch}"
                    );
                    self.warn_if_changed(&candidate, known);
                }
                None => debug!(
                    event = "file_filtered",
                    path, "{path} is too old or too new"
                ),
            }
        }
        wanted
    }

    fn may_have_grown(&self, file: &Candidate, known: &FileRecord) -> bool {
        self.config.options.follows(&file.path)
            && appends::may_have_more(file, known, self.place.clock.now())
    }

    fn warn_if_changed(&self, candidate: &Candidate, known: &FileRecord) {
        let Some(size) = candidate.size else { return };
        let loaded_size = known.stamp.size;
        let change_is_ignored = self.config.options.overwrites == Overwrites::Ignore
            && known.state == FileState::Loaded
            && !known.was_adopted_unseen();
        let is_unloaded = known.state == FileState::Unloaded;
        if size == loaded_size || !(change_is_ignored || is_unloaded) {
            return;
        }
        let remedy = if is_unloaded {
            "was unloaded, and is not loaded again without `landfall reload`"
        } else {
            "is not loaded again without `landfall reload` or `allowOverwrites`"
        };
        let path = &candidate.path;
        let mut warned = self.warned_of_change.lock();
        if warned.len() < MOST_CHANGE_WARNINGS && warned.insert(path.clone()) {
            warn!(
                event = "file_changed",
                stream = self.config.name,
                path,
                "{path} had {loaded_size} bytes when it was loaded and is now seen with {size}. It \
                 {remedy}"
            );
        }
    }
}
