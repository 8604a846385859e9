//! All that a stream does unprompted to find its files: it reads the event cache, and lists its
//! source when that is due.

mod event_cache;
mod forecast;
mod gone;
mod growing;
mod listing;
mod progress;
mod schedule;
mod scope;
mod watermark;

use std::collections::HashSet;
use std::sync::Arc;

use landfall_base::error::Result;
use landfall_base::time::Millis;
use landfall_storage::queue::Queue;
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tracing::{info, warn};

use super::dropped_columns;
use super::load::{Intent, Loader};
use super::report::Report;
use super::source::Source;
use crate::checkpoint::Checkpoint;
use crate::config::{CleanSource, Discovery, OnDelete, StreamConfig};
use crate::deadline::{Deadline, is_due};
use crate::discovery::cache::EventCache;
use crate::health::Health;
use crate::protocol::{Protocol, ViewCache};
use event_cache::{CacheRead, CacheReader};
pub use forecast::{Foresee, Foreseen};
use listing::Listing;
pub(super) use progress::Progress;
use schedule::{ListingKind, ListingPlan, Purpose};
use scope::Scope;

/// What has prompted a round of work.
#[derive(Clone)]
pub enum Trigger {
    /// One `landfall run`.
    Run,
    /// A round of `landfall run --watch`.
    Watch,
    /// A tick of the app's timer.
    Timer {
        deadline: Deadline,
        /// Where a large backlog goes, for other instances to share.
        backlog_queue: Option<Arc<dyn Queue>>,
    },
}

pub struct Finder {
    pub(super) config: Arc<StreamConfig>,
    pub(super) source: Arc<Source>,
    pub(super) checkpoint: Checkpoint,
    pub(super) cache: Arc<EventCache>,
    pub(super) views: Arc<ViewCache>,
    pub(super) protocol: Arc<Protocol>,
    pub(super) loader: Arc<Loader>,
    pub(super) health: Arc<Health>,
    pub(super) memory: ProcessMemory,
}

/// What this process keeps from one round to the next.
#[derive(Default)]
pub(super) struct ProcessMemory {
    has_noted_settings: OnceCell<()>,
    /// A hash of each new file's name, size and time in the last listing.
    last_seen: Mutex<HashSet<u64>>,
}

impl Finder {
    /// Loads what waits in the event cache, and what a listing finds if one is due.
    pub async fn catch_up(&self, trigger: &Trigger) -> Result<Report> {
        let options = &self.config.options;
        let (saved, has_begun) = futures::try_join!(Progress::read(&self.checkpoint), self.open())?;
        let began = self.now();
        if has_begun {
            self.settle_dropped_columns().await?;
            self.note_settings().await?;
        }
        // Only the app keeps to `triggerInterval`: whoever runs the command means now.
        let (schedule, deadline) = match trigger {
            Trigger::Timer { deadline, .. } => (options.trigger_interval, deadline.clone()),
            Trigger::Run | Trigger::Watch => (None, Deadline::never(&self.checkpoint.clock)),
        };
        let is_early = schedule.is_some_and(|interval| !is_due(saved.ran_at, interval, began));
        if options.paused || is_early {
            return Ok(Report::default());
        }

        let mut progress = saved.clone();
        progress.enter_scope(Scope::new(options, &self.source.claim()));
        let grown = self.load_appends(&progress, trigger).await?;
        let CacheRead {
            mut report,
            reached_end,
        } = if has_begun || options.discovery != Discovery::Listing {
            self.cache_reader().load(&mut progress, &deadline).await?
        } else {
            CacheRead::passed_over(&mut progress, began)
        };
        report.add(grown);
        for plan in schedule::plan_listings(options, &progress, trigger, self.now()) {
            let has_begun = has_begun || report.batches > 0;
            let listed = self.list(&plan, has_begun, &mut progress, trigger, &deadline);
            report.add(listed.await?);
        }

        let is_complete =
            reached_end && progress.unfinished_listing.is_none() && report.unfinished.is_empty();
        if schedule.is_some() && is_complete {
            progress.ran_at = Some(began);
        }
        // A plain listing that has never found a file leaves nothing behind, in case its locations are wrong.
        let may_write = has_begun
            || report.batches > 0
            || options.discovery != Discovery::Listing
            || schedule.is_some();
        let save = async {
            if may_write && progress.is_worth_saving(&saved, options, self.now()) {
                progress.save(&self.checkpoint).await?;
            }
            Ok(())
        };
        futures::try_join!(save, self.health.note_running())?;
        Ok(report)
    }

    /// Tries a stopped stream again on what waits in its event cache.
    pub async fn resume(&self, deadline: &Deadline) -> Result<()> {
        // This fails if the table or the checkpoint is what stopped it.
        self.views.latest().await?;
        self.settle_dropped_columns().await?;
        let mut progress = Progress::read(&self.checkpoint).await?;
        self.cache_reader().load(&mut progress, deadline).await?;
        progress.save(&self.checkpoint).await?;
        self.health.note_running().await
    }

    /// Whether notifications wait in the event cache.
    pub(super) async fn has_parked_events(&self) -> Result<bool> {
        if self.config.options.discovery == Discovery::Listing {
            return Ok(false);
        }
        let progress = Progress::read(&self.checkpoint).await?;
        Ok(!self.cache.after(progress.cache_position).await?.is_empty())
    }

    fn now(&self) -> Millis {
        self.checkpoint.clock.now()
    }

    /// Checks the table and the checkpoint, and gives whether the stream has begun.
    async fn open(&self) -> Result<bool> {
        if self.config.options.include_existing {
            return Ok(self.views.latest().await?.is_some());
        }
        // A stream that takes no existing files must note when it began, and so must begin now.
        self.views.begin().await?;
        Ok(true)
    }

    async fn settle_dropped_columns(&self) -> Result<()> {
        dropped_columns::settle(&self.protocol, &self.views, &self.config.settings).await
    }

    /// Keeps the options for commands that are given only the table, and warns of those that the
    /// last run had and this one lacks.
    async fn note_settings(&self) -> Result<()> {
        let note = async || {
            let config = &self.config;
            // They come first, so that a crash never leaves such options without them.
            if config.may_have_dependants() {
                self.checkpoint.note_dependants(&config.dependants).await?;
            }
            if let Some(last) = self.checkpoint.note_settings(&config.settings).await? {
                config.warn_of_changed_options(&last);
                self.checkpoint.note_dependants(&config.dependants).await?;
            }
            Result::<()>::Ok(())
        };
        self.memory.has_noted_settings.get_or_try_init(note).await?;
        Ok(())
    }

    /// Loads what the files that grew lately have gained, unless a listing is about to find it.
    async fn load_appends(&self, progress: &Progress, trigger: &Trigger) -> Result<Report> {
        let options = &self.config.options;
        let will_list_all = || {
            let plan = schedule::plan_listing(options, progress, trigger, self.now());
            plan.is_some_and(|plan| plan.kind == ListingKind::Full)
        };
        if !options.follow_appends || will_list_all() {
            return Ok(Report::default());
        }
        let looked_at = progress.cache_read_at.unwrap_or_default();
        let files = growing::grown(&self.source, &self.views, looked_at).await?;
        self.loader.load_all(files, Intent::Load).await
    }

    fn cache_reader(&self) -> CacheReader<'_> {
        CacheReader {
            config: &self.config,
            cache: &self.cache,
            source: &self.source,
            loader: &self.loader,
        }
    }

    /// Runs a listing, and notes in `progress` how far it came.
    async fn list(
        &self,
        plan: &ListingPlan,
        has_begun: bool,
        progress: &mut Progress,
        trigger: &Trigger,
        deadline: &Deadline,
    ) -> Result<Report> {
        let stream = self.config.name.as_str();
        if plan.purpose == Purpose::BeforeNotifications {
            info!(
                event = "full_listing",
                stream,
                "no notifications are known to cover the source so far, so it gets one full listing"
            );
        }
        let backlog_queue = match trigger {
            // Old rows go only once the new ones are in, so no other instance is left to load those.
            _ if self.config.options.on_delete == OnDelete::Remove => None,
            Trigger::Timer { backlog_queue, .. } => backlog_queue.as_deref(),
            Trigger::Run | Trigger::Watch => None,
        };
        let listing = Listing {
            config: &self.config,
            source: &self.source,
            views: &self.views,
            loader: &self.loader,
            last_seen: &self.memory.last_seen,
            plan,
            has_begun,
            deadline,
            backlog_queue,
        };
        let listed = listing.run().await?;

        let was_whole =
            plan.kind == ListingKind::Full && plan.earlier.is_none() && listed.resume.is_none();
        let may_be_cleaned_out = self.config.options.clean_source != CleanSource::Off
            && self.views.peek(|_| ()).await.is_some();
        if was_whole && !may_be_cleaned_out {
            self.source.warn_if_mistaken(listed.contents);
        }

        if plan.purpose == Purpose::Backfill {
            self.note_backfill(&listed.report, progress);
        }
        schedule::note_listing(progress, &self.config.options, plan, &listed, self.now());

        let covered_everything =
            plan.kind == ListingKind::Full && listed.resume.is_none() && plan.left_nothing(&listed);
        if covered_everything && let Some(max_file_age) = self.config.options.max_file_age {
            watermark::advance(&self.protocol, &self.views, plan.began, max_file_age).await?;
        }
        Ok(listed.report)
    }

    /// Counts the files that only a backfill has found, and warns of them.
    fn note_backfill(&self, report: &Report, progress: &mut Progress) {
        let found = report.files_loaded + report.files_quarantined + report.files_queued;
        // No event is to be expected for an append blob, or for what is added to a file.
        if found == 0 || self.config.options.follow_appends {
            return;
        }
        progress.files_found_by_backfill += found;
        warn!(
            event = "backfill_found",
            stream = self.config.name.as_str(),
            numFiles = found,
            "backfill found {found} files that no notification had loaded. Check the event \
             subscription and the queue"
        );
    }
}
