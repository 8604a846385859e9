//! Keeping the table and the checkpoint small and quick. None of this is on the way to an acknowledgement.

mod agenda;
mod table;

use std::sync::Arc;
use std::time::Duration;

use landfall_base::error::{Error, Result};
use landfall_delta::{Compacted, Snapshot, Thoroughness};
use serde::Serialize;
use tracing::{info, warn};

pub(crate) use self::agenda::Agenda;
pub(crate) use self::table::TableUpkeep;
use crate::checkpoint::Checkpoint;
use crate::config::Kind;
use crate::deadline::Deadline;
use crate::discovery::cache::EventCache;
use crate::protocol::{View, ViewCache};
use crate::tuning::Tuning;

const NOTE: &str = "upkeep";

#[derive(Debug, Default, Serialize)]
pub struct UpkeepReport {
    #[serde(flatten)]
    pub compacted: Compacted,
    pub files_vacuumed: usize,
    pub log_entries_deleted: usize,
}

pub struct Upkeep {
    /// Of the stream or flow.
    pub(crate) name: String,
    pub(crate) tuning: Tuning,
    pub(crate) steps: TableUpkeep,
    pub(crate) checkpoint: Checkpoint,
    /// A stream's event cache, and how long that keeps a notification.
    pub(crate) cache: Option<(Arc<EventCache>, Duration)>,
    pub(crate) views: Arc<ViewCache>,
}

/// The first failure among steps that do not depend on each other.
#[derive(Default)]
pub(crate) struct Failures(Option<Error>);

impl Failures {
    /// Gives what the step gave, if it succeeded.
    pub fn note<T>(&mut self, step: Result<T>) -> Option<T> {
        match step {
            Ok(value) => Some(value),
            Err(error) => {
                self.0.get_or_insert(error);
                None
            }
        }
    }

    pub fn into_result(self) -> Result<()> {
        self.0.map_or(Ok(()), Err)
    }
}

impl Upkeep {
    /// Bounds what a cold start must replay. A failure only delays that, and is logged.
    pub async fn after_commit(&self) {
        if let Err(error) = self.shorten_history().await {
            warn!(
                event = "upkeep_failed",
                stream = self.name_if(Kind::Stream),
                flow = self.name_if(Kind::Flow),
                %error,
                "upkeep failed, and is tried again after the next batch: {error}"
            );
        }
    }

    /// Whether `after_commit` has a generation or a log checkpoint to write.
    pub(crate) async fn has_long_history(&self) -> bool {
        let is_long = |view: &View| {
            view.batches_since_generation() >= self.tuning.batches_per_generation
                || (self.steps.options.log_checkpoint && view.snapshot().is_due_a_log_checkpoint())
        };
        self.views.peek(is_long).await.unwrap_or(false)
    }

    /// Writes a generation of the state, a checkpoint of the log and a shortcut, each if it is due.
    async fn shorten_history(&self) -> Result<()> {
        let Tuning {
            batches_per_generation,
            commits_per_shortcut,
            shortcut_max_age,
            state_layout,
            grace,
            ..
        } = self.tuning;
        let mut failures = Failures::default();
        let published = failures.note(
            self.views
                .publish_if_due(batches_per_generation, state_layout)
                .await,
        );
        if self.steps.options.log_checkpoint {
            failures.note(self.views.checkpoint_log_if_due().await);
        }
        let shortcut = self
            .views
            .write_shortcut_if_due(commits_per_shortcut, shortcut_max_age);
        failures.note(shortcut.await);
        if published == Some(true) {
            failures.note(self.checkpoint.clean(grace).await);
        }
        failures.into_result()
    }

    /// Does each step that is turned on: when it is due or, if `Full`, now. A step that fails stays
    /// due, and keeps no other from running. The first failure is the result.
    pub async fn run(
        &self,
        thoroughness: Thoroughness,
        deadline: &Deadline,
    ) -> Result<UpkeepReport> {
        let options = &self.steps.options;
        let clock = &self.checkpoint.clock;
        let mut report = UpkeepReport::default();
        let Some(mut snapshot) = self
            .views
            .latest()
            .await?
            .map(|view| view.snapshot().clone())
        else {
            return Ok(report);
        };
        let mut agenda = Agenda::read(&self.checkpoint, NOTE, thoroughness).await?;
        let mut failures = Failures::default();

        failures.note(self.steps.table.publish().await);
        if options.compact && agenda.has_compaction(snapshot.version, &self.tuning) {
            let compacted = failures.note(
                self.steps
                    .table
                    .compact(thoroughness, deadline.instant())
                    .await,
            );
            snapshot = self.views.latest_begun().await?.snapshot().clone();
            if let Some(compacted) = compacted {
                report.compacted = compacted;
                agenda.last.compacted_version = snapshot.version;
            }
        }
        if options.log_checkpoint && agenda.is_forced {
            failures.note(self.steps.table.checkpoint_log(snapshot.version).await);
        }
        failures.note(self.shorten_history().await);
        if agenda.has_vacuum(clock.now(), &self.tuning) {
            let deleted = self.delete_unused(&snapshot, &mut report).await;
            if failures.note(deleted).is_some() {
                agenda.last.vacuumed_at = Some(clock.now());
            }
        }
        if let Some((cache, retention)) = &self.cache {
            let expiry_is_due = agenda.has_cache_expiry(clock.now(), *retention, &self.tuning);
            if expiry_is_due && failures.note(cache.expire().await).is_some() {
                agenda.last.cache_expired_at = Some(clock.now());
            }
        }

        failures.note(agenda.save(&self.checkpoint).await);
        // Whoever forces upkeep prints its report.
        if !agenda.is_forced {
            self.log(&report);
        }
        failures.into_result()?;
        Ok(report)
    }

    /// Deletes the data files, log entries and checkpoint files that nothing needs any more.
    async fn delete_unused(&self, snapshot: &Snapshot, report: &mut UpkeepReport) -> Result<()> {
        let mut failures = Failures::default();
        let nothing_waits = std::future::ready(Ok(()));
        failures.note(
            self.steps
                .delete_unused(snapshot, nothing_waits, report)
                .await,
        );
        failures.note(self.checkpoint.clean(self.tuning.grace).await);
        let max_age = self.tuning.shortcut_max_age;
        failures.note(self.checkpoint.expire_shortcut(max_age).await);
        failures.into_result()
    }

    /// A log line has the name under one of `stream` and `flow`.
    fn name_if(&self, kind: Kind) -> Option<&str> {
        (self.checkpoint.kind == kind).then_some(&self.name)
    }

    fn log(&self, report: &UpkeepReport) {
        let merged = report.compacted.files_removed;
        let added = report.compacted.files_added;
        let vacuumed = report.files_vacuumed;
        if merged + vacuumed > 0 {
            info!(
                event = "upkeep",
                stream = self.name_if(Kind::Stream),
                flow = self.name_if(Kind::Flow),
                "merged {merged} data files into {added}, and vacuumed {vacuumed}"
            );
        }
    }
}
