//! What the log says of a batch.

use std::time::Instant;

use landfall_base::text::{count, number, shell_word};
use tracing::{info, warn};

use super::Flow;
use super::source::Portion;
use super::write::Written;
use crate::checkpoint::VersionFiles;
use crate::config::Write;
use crate::protocol::Committed;

impl Flow {
    /// Counts a batch and logs it. The alerts in `infra/` read the event's fields by name.
    pub(super) fn announce(&self, written: &Written, committed: Committed, started: Instant) {
        let mut counts = written.hours.total();
        if self.config.by_key.is_some() {
            counts.changes.get_or_insert_default();
        }
        let mut total = self.total.lock();
        total.batches += 1;
        total.counts.add(&counts);
        drop(total);

        let Committed {
            batch,
            table_version,
        } = committed;
        info!(
            event = "batch",
            flow = self.name(),
            batchId = batch,
            batches = 1,
            table_version,
            json = serde_json::to_string(&counts).unwrap_or_default(),
            batchDuration = (self.clock().instant() - started).as_millis() as u64,
            "batch {batch}: {} read, {} accepted, {} rejected, {} dropped",
            number(counts.rows_read),
            number(counts.rows_accepted),
            number(counts.rows_rejected),
            number(counts.rows_dropped)
        );
        self.warn_of_text_sequence(written);
    }

    fn warn_of_text_sequence(&self, written: &Written) {
        let place = written.merged.as_ref().and_then(|it| it.text_sequence);
        let names = self.config.method().map(|method| &method.sequence_by);
        let Some(name) = place.zip(names).and_then(|(place, names)| names.get(place)) else {
            return;
        };
        self.text_sequence_warning.call_once(|| {
            warn!(
                event = "sequence_is_text",
                flow = self.name(),
                "`{name}`, of `sequenceBy`, holds numbers as text, so 9 counts as later than 10. \
                 Unless all have the same width, CAST it in the query and run `landfall rebuild`"
            );
        });
    }

    /// A first load goes by the age of the source's data files, which a rewrite of one resets.
    pub(super) fn warn_of_ties(&self, first: &Portion, written: &Written) {
        let merged = written.merged.as_ref();
        if first.end.files == VersionFiles::All && merged.is_some_and(|it| it.forgets_ties) {
            warn!(
                event = "ties_by_batch",
                flow = self.name(),
                "the first load takes several batches, and the table does not keep `_ingested_at`, so \
                 of two rows with one key and one sequence the later may not win. If there are such \
                 rows, run `landfall rebuild --flow {}` afterwards",
                shell_word(self.name())
            );
        }
    }

    /// Warns of what the source has changed, and the flow's table has not.
    pub(super) fn warn_about(&self, portion: &Portion) {
        for (version, operation) in &portion.skipped {
            warn!(
                event = "commit_skipped",
                flow = self.name(),
                source_version = version,
                "version {version} of the source ({operation}) changed or deleted rows, and was passed over"
            );
        }
        let (Some(method), Some(first)) = (self.config.method(), portion.replaced.first()) else {
            return;
        };
        let what_stays = match method.write {
            Write::Upsert => "changes that their earlier rows made stay in the table",
            Write::History => "versions that their earlier rows made stay in the table",
            Write::Snapshot => "snapshots that their earlier rows superseded do not come back",
        };
        warn!(
            event = "replacement_not_undone",
            flow = self.name(),
            "the source has replaced the rows of {}, such as {first}. Any new rows are applied, but \
             any {what_stays}. To mend that, run `landfall rebuild --flow {}`",
            count(portion.replaced.len() as u64, "file"),
            shell_word(self.name())
        );
    }
}
