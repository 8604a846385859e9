//! Reading a batch's source files and writing their rows, on several cores and in bounded memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use chrono::DateTime;
use landfall_base::error::{Error, Result};
use landfall_base::memory::{self, Hold, MIB, Reservation};
use landfall_base::time::Millis;
use landfall_delta::{Add, Edit, Listing, Snapshot, Target};
use landfall_rows::schema::Schema;
use landfall_sql::{Limits, SortLimits, TableName};

use super::judge::Judge;
use super::keyed::{Layout, Merged, Merger, Output, Remembered};
use super::ledger::Hours;
use super::plan::Plan;
use super::source::{SourceFile, unread_is_gone};
use super::table_rules::FlowRules;
use super::workers::{Shared, run_workers};
use super::{Flow, scan};
use crate::checkpoint::FlowCounts;
use crate::deadline::Deadline;
use crate::decode::cores;
use crate::table_rules::TableRules;

/// What one worker's reader and writers usually hold.
const WORKER_BYTES: usize = 96 * MIB;
/// Each worker writes files of its own, so a small batch has only one.
const SOURCE_BYTES_PER_WORKER: u64 = 2 * MIB as u64;
const LEAST_SORT_BYTES: usize = 16 * MIB;
/// A sort needs room for this many of its widest rows.
const LEAST_SORTED_ROWS: usize = 32;
const BATCHES_PER_PIECE: usize = 16;
/// With larger lookups than this, as stored, a batch runs alone.
const SMALL_LOOKUP_BYTES: u64 = 2 * MIB as u64;

/// Gives the schema that the table is to have for a plan's rows.
pub(super) type SchemaOf<'a> = &'a (dyn Fn(&Plan) -> Result<Schema> + Sync);

pub(super) struct Job<'a> {
    /// The source's latest version, whose columns the files are read with.
    pub source: &'a Snapshot,
    pub files: &'a [SourceFile],
    pub table: &'a Snapshot,
    pub schema_of: SchemaOf<'a>,
    /// After it, no further file is begun.
    pub deadline: &'a Deadline,
    /// None for `append`.
    pub earlier: Option<Earlier<'a>>,
}

/// What a flow that writes by key compares a batch's changes with.
pub(super) struct Earlier<'a> {
    pub table: &'a Edit,
    pub remembered: &'a [Add],
    /// The number of the new batch.
    pub batch: u64,
}

/// Durable data files that nothing refers to yet.
#[derive(Default)]
pub(super) struct Written {
    pub schema: Schema,
    /// They know which identity values the rows have used.
    pub table_rules: TableRules,
    pub adds: Vec<Add>,
    pub rejects: Vec<Add>,
    /// Of the table that they were written for. It is empty if that is yet to be made.
    pub rejects_table_id: String,
    pub hours: Hours,
    /// They are the job's first.
    pub files_read: usize,
    /// None for `append`. Its data files are the `adds`.
    pub merged: Option<Merged>,
}

/// A judge with its lookups in memory.
pub(super) struct LoadedJudge {
    pub judge: Judge,
    pub reservation: Reservation,
    lookups: Hold,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Room {
    BesideOthers,
    Alone,
}

impl Flow {
    /// If it fails, it leaves no files.
    pub(super) async fn write(&self, job: &Job<'_>) -> Result<Written> {
        let row_bytes = Arc::new(AtomicUsize::new(0));
        let mut room = Room::BesideOthers;
        // Each further try runs alone, or knows of rows that are at least twice as wide.
        let written = loop {
            let known = row_bytes.load(Ordering::Relaxed);
            let written = self.write_in(room, job, &row_bytes).await;
            let may_do_better = room != Room::Alone || row_bytes.load(Ordering::Relaxed) > known;
            match written {
                Err(Error::PutOff(_)) if may_do_better => room = Room::Alone,
                other => break other,
            }
        };
        let mut written = written.map_err(|error| match error {
            Error::Missing(what) => unread_is_gone(&self.config, what),
            other => other,
        })?;
        if let Some(merged) = &written.merged {
            let changes = FlowCounts {
                changes: Some(merged.changes),
                ..FlowCounts::default()
            };
            written.hours.add(self.time_of(job.files), &changes);
        }
        Ok(written)
    }

    /// Whose hour gets the counts that belong to no one file of a batch.
    pub(super) fn time_of(&self, files: &[SourceFile]) -> Millis {
        let first = files.first().map(|first| first.file.modified());
        first.unwrap_or_else(|| self.clock().now())
    }

    /// `row_bytes` is the size of the widest changes that the job's tries have sorted.
    async fn write_in(
        &self,
        room: Room,
        job: &Job<'_>,
        row_bytes: &Arc<AtomicUsize>,
    ) -> Result<Written> {
        let budget = memory::budget()?;
        let source_bytes: u64 = job.files.iter().map(|file| file.file.bytes()).sum();
        let worth = (source_bytes / SOURCE_BYTES_PER_WORKER) as usize;
        let most_workers = cores().min(job.files.len()).min(worth);
        // A merger takes as much as a worker.
        let mergers = usize::from(job.earlier.is_some());
        let fitting = |bytes: usize| (bytes / WORKER_BYTES).saturating_sub(mergers);
        let workers = most_workers.min(fitting(budget.reservable())).max(1);
        let rejects = self.rejects.destination().await?;
        let table_rules = TableRules::of(job.table);
        let loaded = self
            .load_judge(
                room,
                workers + mergers,
                job.source,
                &table_rules,
                job.schema_of,
            )
            .await?;
        let free_bytes = budget.capacity().saturating_sub(loaded.lookups.bytes());
        let workers = match room {
            Room::BesideOthers => workers.min(fitting(free_bytes)).max(1),
            Room::Alone => 1,
        };

        // Too few files for the cores that the batch is worth.
        let encodes_beside = room == Room::BesideOthers
            && mergers == 0
            && workers == job.files.len()
            && workers < cores().min(worth);

        let shared = Arc::new(Shared {
            source_table: self.source.table.clone(),
            source: job.source.clone(),
            files: job
                .files
                .iter()
                .map(|it| (it.file.clone(), it.position_after.version))
                .collect(),
            next_file: AtomicUsize::new(0),
            is_called_off: AtomicBool::new(false),
            deadline: job.deadline.clone(),
            table: self.table.target(job.table),
            rejects: self.rejects.table().target(&rejects),
            rejects_schema: rejects.schema.clone(),
            encodes_beside,
            loaded,
        });
        let remembered = self.remembered.table.target(&Snapshot::default());
        let merger = self.merger(job, &shared, &remembered, free_bytes, row_bytes)?;
        let written = run_workers(&shared, workers, merger).await;
        if written.is_err() {
            shared.table.discard_all_but(&[]).await;
            shared.rejects.discard_all_but(&[]).await;
            remembered.discard_all_but(&[]).await;
        }
        Ok(Written {
            table_rules,
            rejects_table_id: rejects.id().into(),
            ..written?
        })
    }

    /// None for `append`.
    fn merger(
        &self,
        job: &Job,
        shared: &Shared,
        remembered: &Target,
        free_bytes: usize,
        row_bytes: &Arc<AtomicUsize>,
    ) -> Result<Option<Merger>> {
        let LoadedJudge {
            judge, reservation, ..
        } = &shared.loaded;
        let plan = judge.plan();
        let (Some(earlier), Some(method), Some(keyed)) =
            (&job.earlier, self.config.method(), &plan.keyed)
        else {
            return Ok(None);
        };
        let tie_breakers: Vec<&str> = keyed.tie_breakers.iter().map(|(name, _)| *name).collect();
        let mut layout = Layout::new(method, Arc::new(judge.schema().clone()))?
            .with_ties(&tie_breakers, &plan.shape.columns)?;
        layout.rules = judge.merge_rules().clone();
        let sort_bytes = (free_bytes / 4).clamp(LEAST_SORT_BYTES, WORKER_BYTES);
        let piece_bytes = self.upkeep.tuning.piece_bytes.min(sort_bytes / 4);
        let for_wide_rows = row_bytes.load(Ordering::Relaxed) * LEAST_SORTED_ROWS;
        Ok(Some(Merger {
            table: earlier.table.clone(),
            remembered: Remembered::new(
                &self.remembered,
                earlier.remembered,
                &layout,
                earlier.batch,
                remembered,
            ),
            output: Output::new(&layout, job.table, &shared.table, reservation)
                .keeping_ids(earlier.table.basis().row_tracking()),
            reservation: reservation.clone(),
            sort_limits: SortLimits {
                memory_bytes: sort_bytes.max(for_wide_rows.min(memory::budget()?.most_alone() / 2)),
                batch_bytes: piece_bytes / BATCHES_PER_PIECE,
                row_bytes: row_bytes.clone(),
            },
            piece_bytes,
            threads: cores().min(free_bytes / WORKER_BYTES).max(1),
            layout,
        }))
    }

    /// Plans the query on the latest version of each lookup, and reads those.
    pub(super) async fn load_judge(
        &self,
        room: Room,
        workers: usize,
        source: &Snapshot,
        table_rules: &TableRules,
        schema_of: SchemaOf<'_>,
    ) -> Result<LoadedJudge> {
        let mut listings: Vec<(&String, Arc<Listing>)> = Vec::new();
        for (name, lookup) in &self.lookups {
            listings.push((name, Arc::new(lookup.table.list().await?)));
        }
        let lookup_bytes: u64 = listings.iter().map(|(_, listing)| listing.bytes()).sum();
        let budget = memory::budget()?;
        let reservation = if room == Room::Alone || lookup_bytes > SMALL_LOOKUP_BYTES {
            budget.reserve_alone().await
        } else {
            budget.reserve(workers * WORKER_BYTES).await
        };

        let mut tables = Vec::new();
        for (name, listing) in listings {
            let name = TableName::Name(name.clone());
            tables.push(scan::with_rows(name, &listing, &reservation));
        }
        let plan = Plan::new(&self.config, source, &tables)?;
        let schema = schema_of(&plan)?;
        let now = DateTime::from_timestamp_millis(self.clock().now()).unwrap_or_default();
        let table_rules = FlowRules::new(&self.config, &plan, table_rules, &schema, now)?;
        let limits = Limits {
            memory_bytes: budget.reservable(),
            spill_folder: std::env::temp_dir(),
        };
        let query = plan.query.load(&limits, now).await?;
        let mut lookups = reservation.empty_hold();
        lookups.record(query.memory_bytes());
        Ok(LoadedJudge {
            judge: Judge::new(plan, query, schema, table_rules, now),
            reservation,
            lookups,
        })
    }
}
