//! `rebuild`: computing a flow's table and rejects again from the whole source, in one commit each.

use std::collections::BTreeMap;
use std::time::Instant;

use futures::TryStreamExt;
use landfall_base::error::{Error, Result};
use landfall_base::text::count;
use landfall_delta::{Commit, Edit, Snapshot};
use landfall_rows::schema::Schema;

use super::Flow;
use super::batch::{Drafts, remember};
use super::source::Portion;
use super::write::{Earlier, Job, Written};
use crate::checkpoint::{FileRecord, RejectsRemoval};
use crate::deadline::Deadline;
use crate::protocol::{Decision, Outcome, Prepared, View};

/// A running flow can commit while its table is listed, which is then listed again.
const MOST_TRIES: u32 = 20;

/// What becomes of rows in the table that the flow did not write.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum OthersRows {
    Refuse,
    Discard,
}

impl Flow {
    pub async fn rebuild(&self, others_rows: OthersRows) -> Result<()> {
        let plan = self.inputs().await?.into_plan()?;
        let existing = self.table.open().await?;
        let schema = match &existing {
            Some(table) => plan.rebuilt_schema(&self.config, &table.schema)?,
            None => plan.schema_for(&self.config, None)?,
        };
        let has_checkpoint = self.checkpoint.metadata().await?.is_some();
        let mut checked_version = 0;
        if existing.is_some() && others_rows == OthersRows::Refuse {
            checked_version = self.check_wrote_all_rows(has_checkpoint).await?;
        }
        match existing {
            Some(table) if !has_checkpoint => self.take_over(table).await?,
            existing => self.begin(existing.is_none().then_some(&schema)).await?,
        }

        let drafts = Drafts::default();
        let outcome = self
            .rewrite_table(others_rows, checked_version, &drafts)
            .await;
        drafts.delete(self).await;
        outcome?;
        self.health.note_running().await?;
        self.after_commit().await
    }

    /// Makes a checkpoint in place of one that is lost. Until the rebuild commits, it lets nothing else run.
    async fn take_over(&self, mut table: Snapshot) -> Result<()> {
        table.check_writable()?;
        let adoption = self.protocol.claim_source(&mut table).await?;
        let files_per_range = self.upkeep.tuning.state_layout.files_per_range;
        self.protocol
            .finish_adoption(adoption, BTreeMap::new(), files_per_range)
            .await
    }

    async fn rewrite_table(
        &self,
        others_rows: OthersRows,
        checked_version: u64,
        drafts: &Drafts,
    ) -> Result<()> {
        let started = self.clock().instant();
        let table = self.views.latest_begun().await?.snapshot().clone();
        let no_rows = Edit::of_files(&self.table, Schema::default(), &[]);
        let source = self.source.table.list().await?;
        let portion = Portion::whole(source.snapshot.version, source.files);
        let job = Job {
            source: &source.snapshot,
            files: &portion.files,
            table: &table,
            schema_of: &|plan| plan.rebuilt_schema(&self.config, &table.schema),
            deadline: &Deadline::never(self.clock()),
            earlier: self.config.by_key.as_ref().map(|_| Earlier {
                table: &no_rows,
                remembered: &[],
                batch: 0,
            }),
        };
        let written = self.write(&job).await?;
        drafts.add(&written)?;

        let prepared = PreparedTable {
            flow: self,
            others_rows,
            checked_version,
            started,
            source: source.snapshot,
            portion,
            written_for: table,
            written,
            drafts,
        };
        let Outcome::Committed(prepared, committed) = self.protocol.commit(prepared).await? else {
            return Err(Error::Retry(
                "the table's columns, rules or identity values changed meanwhile, or the rebuild took too long. Nothing was changed".into(),
            ));
        };
        self.announce(&prepared.written, committed, started);
        Ok(())
    }

    /// The table must have no more rows than the flow has counted, and no other writer's commit may
    /// have added any, as far back as the log reaches. Gives the version that this holds for.
    async fn check_wrote_all_rows(&self, has_checkpoint: bool) -> Result<u64> {
        for _ in 0..MOST_TRIES {
            if let Some(version) = self.check_one_version(has_checkpoint).await? {
                return Ok(version);
            }
        }
        Err(Error::Retry(
            "the table changes too often for its rows to be counted".into(),
        ))
    }

    /// None if the table has moved on meanwhile.
    async fn check_one_version(&self, has_checkpoint: bool) -> Result<Option<u64>> {
        let listing = self.table.list().await?;
        let version = listing.snapshot.version;
        let mut counted = 0;
        if has_checkpoint {
            let view = self.views.latest_begun().await?;
            let (state, query_id) = (view.summary().flow.clone(), view.query_id());
            let has_moved_on = view.snapshot().version != version;
            drop(view);
            if let Some(state) = state {
                if state.rows_before > 0 {
                    let rows = count(state.rows_before, "row");
                    return Err(
                        self.has_others_rows(format!("it had {rows} before the flow began"))
                    );
                }
                self.check_no_other_added(state.first_table_version + 1..=version, &query_id)
                    .await?;
                counted = state.totals.rows_in_table(0);
            }
            if has_moved_on {
                return Ok(None);
            }
        }
        let rows = listing.count_rows().await?;
        if rows > counted {
            return Err(self.has_others_rows(format!(
                "it has {rows} in all, and the flow's checkpoint counts {counted}"
            )));
        }
        Ok(Some(version))
    }

    async fn check_no_other_added(
        &self,
        versions: std::ops::RangeInclusive<u64>,
        query_id: &str,
    ) -> Result<()> {
        let mut changes = self.table.changes(versions);
        while let Some(change) = changes.try_next().await? {
            // The files that a DELETE adds hold only rows that were there.
            if let Some(change) = change
                && !change.added.is_empty()
                && change.operation != "DELETE"
                && change.query_id.as_deref() != Some(query_id)
            {
                let (version, operation) = (change.version, change.operation);
                return Err(
                    self.has_others_rows(format!("version {version} ({operation}) wrote some"))
                );
            }
        }
        Ok(())
    }

    fn has_others_rows(&self, evidence: String) -> Error {
        Error::Stop(format!(
            "the table {} has rows that this flow did not write: {evidence}. To discard them, add --force",
            self.config.table
        ))
    }
}

/// All of the table's rows, written anew.
struct PreparedTable<'a> {
    flow: &'a Flow,
    others_rows: OthersRows,
    /// Up to this version, the table had only the flow's rows.
    checked_version: u64,
    started: Instant,
    source: Snapshot,
    portion: Portion,
    written_for: Snapshot,
    written: Written,
    drafts: &'a Drafts,
}

impl Prepared for PreparedTable<'_> {
    fn paths(&self) -> Vec<String> {
        self.written.hours.keys()
    }

    /// The flow may have gone on meanwhile. Those rows go too, and its position goes back with them.
    async fn decide(&mut self, view: &View, records: &[Option<FileRecord>]) -> Result<Decision> {
        let flow = self.flow;
        let latest = view.snapshot();
        let has_same_ids = latest.schema.last_column_id == self.written_for.schema.last_column_id;
        let has_same_rules = self.written_for.has_same_rules(latest)?;
        if !has_same_ids || !has_same_rules || flow.is_too_old(self.started) {
            return Ok(Decision::Stale);
        }
        if self.others_rows == OthersRows::Refuse {
            let versions = self.checked_version + 1..=latest.version;
            flow.check_no_other_added(versions, &view.query_id())
                .await?;
            self.checked_version = latest.version;
        }
        // If the listing is of a later version than `view`, the commit loses.
        let removes = flow.table.list().await?.removals();
        if !removes.is_empty() {
            latest.check_rows_may_be_removed()?;
        }
        let schema = &self.written.schema;
        let mut log_entry = Commit {
            parameters: vec![("outputMode", "Complete".into())],
            schema: (*schema != *latest.schema).then(|| schema.clone()),
            adds: self.written.adds.clone(),
            removes,
            ..Commit::default()
        };
        self.written
            .table_rules
            .record_marks(&mut log_entry, latest);
        let mut state = flow.first_state(view, &self.source, &self.portion);
        remember(&mut state, &[], &self.written);
        state.rejects = Some(
            flow.rejects
                .change(RejectsRemoval::Everything, &self.written),
        );
        Ok(self
            .written
            .hours
            .commit(records, state, log_entry, flow.clock().now()))
    }

    fn before_attempt(&mut self) {
        self.drafts.forget();
    }
}
