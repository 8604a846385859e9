//! Loading what one listing finds, with memory that does not grow with the folder.

use std::collections::{HashSet, VecDeque};
use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::Duration;

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use landfall_base::error::Result;
use landfall_storage::queue::Queue;
use landfall_storage::{Page, Readiness, SMALL_FILE, Skipped};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, oneshot};
use tracing::{debug, warn};

use super::gone::{GoneFiles, Present};
use super::schedule::{ListingOutcome, ListingPlan, Removal};
use crate::config::StreamConfig;
use crate::deadline::Deadline;
use crate::decode::cores;
use crate::discovery::Candidate;
use crate::discovery::events::Backlog;
use crate::protocol::ViewCache;
use crate::stream::counters::Outstanding;
use crate::stream::load::{Gone, Intent, Loader, Pipeline};
use crate::stream::report::Report;
use crate::stream::skipped::{Reason, SkipKind};
use crate::stream::source::Source;

/// A listing warns of archived files until it has put off this many files.
const MOST_WARNINGS: u64 = 10;

pub struct Listing<'a> {
    pub config: &'a StreamConfig,
    pub source: &'a Source,
    pub views: &'a ViewCache,
    pub loader: &'a Loader,
    /// The fingerprints of the new files in the listing before this one.
    pub last_seen: &'a Mutex<HashSet<u64>>,
    pub plan: &'a ListingPlan,
    /// Whether the stream had a checkpoint when this round began.
    pub has_begun: bool,
    pub deadline: &'a Deadline,
    /// If set, every batch but the first goes here, for other instances to share.
    pub backlog_queue: Option<&'a dyn Queue>,
}

impl Listing<'_> {
    pub async fn run(&self) -> Result<ListingOutcome> {
        let counters = &self.loader.counters;
        counters.set_outstanding(Outstanding::default());
        counters.note_listing(None);
        let mut batches = Batches::new(self);

        // The first batch goes alone, because it may well change the schema.
        let first = batches.next().await?.unwrap_or_default();
        let mut report = self.loader.load_all(first, Intent::Load).await?;
        let rest = self.take_side_by_side(&mut batches).await?;
        if rest.batches > 0 {
            self.loader.upkeep.after_commit().await;
        }
        report.add(rest);
        if let Some(present) = batches.present.take() {
            let has_read_all = report.unfinished.is_empty() && !self.plan.earlier_left_unread();
            let present = has_read_all.then_some(present);
            report.add(self.take_last_and_remove(&mut batches, present).await?);
        }

        *self.last_seen.lock() = batches.seen;
        let mut listed = batches.listed;
        counters.count_listing(&listed.report);
        if !report.unfinished.is_empty() {
            listed.last_name = None;
        }
        listed.report.add(report);
        Ok(listed)
    }

    /// Loads the batch that was held back. Its commit removes the rows of the files that have gone,
    /// unless a file is still to be read, or the listing to be finished.
    async fn take_last_and_remove(
        &self,
        batches: &mut Batches<'_>,
        present: Option<Present>,
    ) -> Result<Report> {
        let last: Vec<_> = batches.found.drain(..).collect();
        let listed = &mut batches.listed;
        let Some(mut present) = present.filter(|_| listed.resume.is_none()) else {
            return self.loader.load_all(last, Intent::Load).await;
        };
        let mut has_put_off = listed.report.files_put_off > 0 || batches.has_young_empty_file;
        if self.plan.earlier.is_some() {
            let has_other_new_files;
            (present, has_other_new_files) = self.list_again(&last).await?;
            has_put_off |= has_other_new_files;
        }
        let mut gone_files = GoneFiles::new(self.source, self.views, present);
        let files = gone_files.next().await?;
        if files.is_empty() && !gone_files.has_more() {
            return self.loader.load_all(last, Intent::Load).await;
        }

        let removal = self.plan.removal;
        let waits_for_records = self.config.options.follow_appends && removal != Removal::Overdue;
        listed.put_off_removal = (has_put_off && removal == Removal::UnlessFilesArePutOff)
            || (waits_for_records && gone_files.has_waiting_file_beside(&last).await?);
        if listed.put_off_removal {
            return self.loader.load_all(last, Intent::Load).await;
        }
        let gone = Gone {
            files: &files,
            waits_for_records,
        };
        let mut report = self.loader.load_and_remove(last, gone).await?;
        listed.put_off_removal = gone.must_wait_for(&report);
        while gone_files.has_more() && !listed.put_off_removal {
            let files = &gone_files.next().await?;
            let more = Gone { files, ..gone };
            report.add(self.loader.load_and_remove(Vec::new(), more).await?);
        }
        Ok(report)
    }

    /// The whole source, for a listing that was made in parts. Also gives whether it has files to
    /// load beside `last`, which an earlier part has put off or was too early for.
    async fn list_again(&self, last: &[Candidate]) -> Result<(Present, bool)> {
        let last: HashSet<&str> = last.iter().map(|file| file.path.as_str()).collect();
        let mut present = Present::default();
        let mut has_others = false;
        let mut pages = self.source.place.list(None, None);
        while let Some(page) = pages.try_next().await? {
            present.add(self.source, &page);
            has_others |= self.source.has_young_empty_file(&page, self.plan.min_age);
            if !has_others {
                let chosen = self.source.choose(page.files).files;
                let new = self.source.new_among(self.views, chosen).await?.files;
                has_others = new.iter().any(|file| !last.contains(file.path.as_str()));
            }
        }
        Ok((present, has_others))
    }

    /// A remote batch spends about half of its time waiting for answers.
    fn batches_at_once(&self) -> u32 {
        if self.source.place.is_local() { 2 } else { 4 }
    }

    /// Reads the next batches while one is being committed. They are committed in order.
    async fn take_side_by_side(&self, batches: &mut Batches<'_>) -> Result<Report> {
        let slots = Semaphore::new(self.batches_at_once() as usize);
        let shared_cores = Arc::new(Semaphore::new(cores()));
        let mut previous = None;
        let start = |files| {
            let (done, is_done) = oneshot::channel();
            let pipeline = Pipeline {
                shared_cores: Some(shared_cores.clone()),
                previous: previous.replace(is_done),
            };
            self.take_batch(files, &slots, pipeline, done)
        };
        let mut running = futures::stream::try_unfold(batches, Batches::next_and_rest)
            .map_ok(start)
            .try_buffered(self.batches_at_once() as usize)
            .boxed();
        let mut report = Report::default();
        while let Some(taken) = running.try_next().await? {
            report.add(taken);
        }
        Ok(report)
    }

    async fn take_batch(
        &self,
        files: Vec<Candidate>,
        slots: &Semaphore,
        pipeline: Pipeline,
        done: oneshot::Sender<()>,
    ) -> Result<Report> {
        if let Some(queue) = self.backlog_queue {
            return self.send_to_queue(files, queue).await;
        }
        // Large files take the memory of several batches.
        let all_slots = self.batches_at_once();
        let has_large_file = files.iter().any(|file| file.size > Some(SMALL_FILE));
        let held = slots
            .acquire_many(if has_large_file { all_slots } else { 1 })
            .await;
        let report = self
            .loader
            .load_in_pipeline(files, Intent::Load, pipeline)
            .await?;
        // No one waits for the last batch.
        let _ = done.send(());
        drop(held);

        // This takes as much memory as a batch, so it does not run beside one.
        let upkeep = &self.loader.upkeep;
        if upkeep.has_long_history().await {
            let _held = slots.acquire_many(all_slots).await;
            upkeep.after_commit().await;
        }
        Ok(report)
    }

    async fn send_to_queue(&self, files: Vec<Candidate>, queue: &dyn Queue) -> Result<Report> {
        let _in_hand = self.loader.counters.take_in_hand(&files);
        let files_queued = files.len() as u64;
        let messages = Backlog::messages(&self.config.name, files)?;
        futures::future::try_join_all(messages.iter().map(|text| queue.send(text))).await?;
        Ok(Report {
            files_queued,
            ..Report::default()
        })
    }
}

/// Cuts a listing's pages into batches of new files.
struct Batches<'a> {
    listing: &'a Listing<'a>,
    /// None once the listing has ended.
    pages: Option<BoxStream<'static, Result<Page>>>,
    /// The last name that the pages have given.
    last_listed: Option<String>,
    is_first_page: bool,
    /// New files that no batch has taken yet.
    found: VecDeque<Candidate>,
    /// The fingerprints of the new files so far, for the next listing.
    seen: HashSet<u64>,
    /// Set if the listing removes rows. Its last batch then stays in `found`.
    present: Option<Present>,
    has_young_empty_file: bool,
    /// What the listing has passed over, and how far it has come.
    listed: ListingOutcome,
}

impl<'a> Batches<'a> {
    fn new(listing: &'a Listing<'a>) -> Self {
        let plan = listing.plan;
        let resume = plan.earlier.as_ref().map(|part| part.resume.clone());
        Self {
            listing,
            pages: Some(listing.source.place.list(plan.after.clone(), resume)),
            last_listed: None,
            is_first_page: true,
            found: VecDeque::new(),
            seen: HashSet::new(),
            present: (plan.removal != Removal::Never).then(Present::default),
            has_young_empty_file: false,
            listed: ListingOutcome::default(),
        }
    }

    /// Lists until there is a full batch or the listing ends. None if no file is left.
    async fn next(&mut self) -> Result<Option<Vec<Candidate>>> {
        let loader = self.listing.loader;
        while !self.has_batch_to_give()
            && let Some(pages) = &mut self.pages
        {
            match pages.try_next().await? {
                Some(page) => self.take_page(page).await?,
                None => self.pages = None,
            }
        }
        let bookmark = self.last_listed.as_deref().filter(|_| self.pages.is_some());
        loader.counters.note_listing(bookmark);
        match loader.next_batch(&self.found).files {
            0 => Ok(None),
            length if self.present.is_some() && length == self.found.len() => Ok(None),
            length => Ok(Some(self.found.drain(..length).collect())),
        }
    }

    /// A full one. If the last is held back, one that is known not to be that.
    fn has_batch_to_give(&self) -> bool {
        let batch = self.listing.loader.next_batch(&self.found);
        batch.is_full && (self.present.is_none() || batch.files < self.found.len())
    }

    /// `next`, in the form that makes a stream of it.
    async fn next_and_rest(&mut self) -> Result<Option<(Vec<Candidate>, &mut Self)>> {
        Ok(self.next().await?.map(|batch| (batch, self)))
    }

    async fn take_page(&mut self, page: Page) -> Result<()> {
        let Listing { source, views, .. } = self.listing;
        let last_name = page.files.last().map(|file| file.relative.clone());
        self.listed.saw_files |= last_name.is_some();
        self.last_listed = last_name.clone().or(self.last_listed.take());

        if let Some(present) = &mut self.present {
            present.add(source, &page);
            let min_age = self.listing.plan.min_age;
            self.has_young_empty_file |= source.has_young_empty_file(&page, min_age);
        }

        let mut chosen = source.choose(page.files);
        let files = std::mem::take(&mut chosen.files);
        self.listed.contents.entries += files.len() as u64;
        for (_, reason) in &chosen.skipped {
            self.count_skipped(reason);
        }
        for entry in &page.skipped {
            self.pass_over(entry);
        }

        // If another instance has begun just now, step 3 drops what it has loaded.
        let is_first_page = std::mem::take(&mut self.is_first_page);
        let new = if is_first_page && !self.listing.has_begun {
            source.new_by(None, files)
        } else {
            source.new_among(views, files).await?
        };
        self.listed.report.files_filtered += new.filtered_by_time;
        for file in new.files {
            let readiness = chosen.readiness_of(&file);
            self.take_or_put_off(file, readiness);
        }

        if self.listed.report.files_put_off == 0 && last_name.is_some() {
            self.listed.last_name = last_name;
        }
        if page.resume.is_some() && self.listing.deadline.has_passed() {
            self.listed.resume = page.resume;
            self.pages = None;
        }
        Ok(())
    }

    fn take_or_put_off(&mut self, file: Candidate, readiness: Readiness) {
        let listing = self.listing;
        let path = &file.path;
        let has_settled = self.note_and_compare(&file);
        let min_age = listing.plan.min_age;
        let put_off = listing.source.why_put_off(&file, readiness, min_age);
        // A followed file may never be still.
        let is_followed = listing.config.options.follows(path);
        if put_off.is_none() && (has_settled || is_followed) {
            debug!(event = "file_listed", path, "{path} is new");
            listing.loader.counters.add_outstanding(&file);
            self.found.push_back(file);
        } else {
            self.put_off(&file, readiness);
        }
    }

    fn count_skipped(&mut self, reason: &Reason) {
        self.listed.report.count_skipped(reason.kind);
        self.listed.contents.count_skipped(reason);
    }

    /// Deals with an entry that storage could not list.
    fn pass_over(&mut self, entry: &Skipped) {
        let source = self.listing.source;
        let reason = Reason::of_entry(&source.selector, entry);
        self.count_skipped(&reason);
        if !reason.is_by_name() {
            source.warn_of_entry(entry);
        }
        // Its age is not known, and it must still load once it can be listed.
        self.listed.left_old_files |= reason.kind == SkipKind::Unlistable;
    }

    /// Notes how the file looks for the next listing, and gives whether the last one saw it the
    /// same. Always true for a listing that does not wait for files to settle.
    fn note_and_compare(&mut self, file: &Candidate) -> bool {
        if !self.listing.plan.waits_to_settle {
            return true;
        }
        let hasher = foldhash::fast::FixedState::default();
        let fingerprint = hasher.hash_one((&file.path, file.size, file.modified));
        self.seen.insert(fingerprint);
        self.listing.last_seen.lock().contains(&fingerprint)
    }

    fn is_older_than(&self, file: &Candidate, age: Duration) -> bool {
        file.modified <= Some(self.listing.source.place.clock.ago(age))
    }

    fn put_off(&mut self, file: &Candidate, readiness: Readiness) {
        let config = self.listing.config;
        let path = &file.path;
        debug!(
            event = "file_put_off",
            path, "{path} is left for a later listing"
        );
        if readiness == Readiness::Archived && self.listed.report.files_put_off < MOST_WARNINGS {
            warn!(
                event = "file_archived",
                stream = config.name,
                path,
                "{path} is archived. Rehydrate it, and the next listing loads it"
            );
        }
        self.listed.report.files_put_off += 1;
        if let Some(max_file_age) = config.options.max_file_age {
            self.listed.left_old_files |= self.is_older_than(file, max_file_age);
        }
    }
}
