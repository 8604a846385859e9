//! The upkeep of a flow's table and checkpoint, and of its rejects table.

use landfall_base::error::Result;
use landfall_delta::Thoroughness;

use super::Flow;
use crate::deadline::Deadline;
use crate::upkeep::{Agenda, Failures, UpkeepReport};

const NOTE: &str = "rejects_upkeep";

impl Flow {
    /// Does each step that is turned on: when it is due or, if `Full`, now. The report counts the
    /// files of both tables.
    pub async fn run_upkeep(
        &self,
        thoroughness: Thoroughness,
        deadline: &Deadline,
    ) -> Result<UpkeepReport> {
        let mut failures = Failures::default();
        let finished = failures.note(self.rejects.finish().await);
        let kept_up = failures.note(self.upkeep.run(thoroughness, deadline).await);
        let mut report = kept_up.unwrap_or_default();
        if finished.is_some() && self.table_version().await.is_some() {
            failures.note(
                self.keep_up_rejects(thoroughness, deadline, &mut report)
                    .await,
            );
        }
        // A flow that appends may once have written by key.
        if thoroughness == Thoroughness::Full || self.config.by_key.is_some() {
            failures.note(self.clean_remembered().await);
        }
        failures.into_result()?;
        Ok(report)
    }

    async fn clean_remembered(&self) -> Result<()> {
        let in_use = async {
            let state = self.standing().await?.and_then(|standing| standing.state);
            Ok(state.map(|state| state.remembered().to_vec()))
        };
        let cutoff = self.clock().ago(self.upkeep.steps.orphan_age);
        self.remembered.clean(cutoff, in_use).await
    }

    async fn keep_up_rejects(
        &self,
        thoroughness: Thoroughness,
        deadline: &Deadline,
        report: &mut UpkeepReport,
    ) -> Result<()> {
        let (steps, tuning) = (&self.rejects.upkeep, &self.upkeep.tuning);
        let Some(mut snapshot) = self.rejects.latest().await? else {
            return Ok(());
        };
        let mut agenda = Agenda::read(&self.checkpoint, NOTE, thoroughness).await?;
        let mut failures = Failures::default();

        failures.note(steps.table.publish().await);
        if steps.options.compact && agenda.has_compaction(snapshot.version, tuning) {
            let compacted =
                failures.note(steps.table.compact(thoroughness, deadline.instant()).await);
            snapshot = steps.table.open_existing().await?;
            if let Some(compacted) = compacted {
                report.compacted.files_removed += compacted.files_removed;
                report.compacted.files_added += compacted.files_added;
                agenda.last.compacted_version = snapshot.version;
            }
        }
        if steps.options.log_checkpoint && (agenda.is_forced || snapshot.is_due_a_log_checkpoint())
        {
            failures.note(
                steps
                    .table
                    .checkpoint_log(snapshot.log_checkpoint + 1)
                    .await,
            );
            self.rejects.forget_snapshot();
        }
        let now = self.clock().now();
        if agenda.has_vacuum(now, tuning) {
            let deleted = steps
                .delete_unused(&snapshot, self.rejects.finish_all(), report)
                .await;
            if failures.note(deleted).is_some() {
                agenda.last.vacuumed_at = Some(now);
            }
        }
        failures.note(agenda.save(&self.checkpoint).await);
        failures.into_result()
    }
}
