//! A flow's rejects table, and the second commit of a batch.
//!
//! The commit to the flow's own table decides. Its offsets file names the rejects' data files, and
//! whoever comes next commits those under a `txn` of their own, which lets that happen only once.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::{AsArray, RecordBatch};
use landfall_base::error::{Error, Result};
use landfall_base::text::shell_word;
use landfall_delta::{Commit, NewRows, Properties, Snapshot, Table, Verdict};
use landfall_rows::schema::{SOURCE_FILE, assign};
use parking_lot::Mutex;
use tracing::warn;

use super::reject_rows::rejects_schema;
use super::source::Input;
use super::write::Written;
use crate::checkpoint::{RejectsChange, RejectsRemoval};
use crate::protocol::{View, ViewCache};
use crate::upkeep::TableUpkeep;

const MOST_ATTEMPTS: u32 = 100;

pub(super) struct Rejects {
    flow: String,
    pub upkeep: TableUpkeep,
    input: Input,
    views: Arc<ViewCache>,
    /// The last batch whose second commit this process knows to be made.
    finished_batch: AtomicU64,
    /// The other flows that have the same rejects table.
    sharers: Mutex<Vec<std::sync::Weak<Rejects>>>,
}

/// A batch's second commit, which may have been made.
struct Due {
    batch: u64,
    query_id: String,
    change: RejectsChange,
}

impl Due {
    fn after(view: &View) -> Option<Self> {
        Some(Self {
            batch: view.position().batch,
            query_id: view.query_id(),
            change: view.summary().flow.as_ref()?.rejects.clone()?,
        })
    }

    fn is_made_in(&self, rejects: &Snapshot) -> bool {
        last_batch_in(rejects, &self.query_id) >= self.batch
    }
}

/// It is stored in tables.
fn transaction_id(query_id: &str) -> String {
    format!("landfall/{query_id}/rejects")
}

/// Whether several flows have written it.
pub(super) fn is_shared(rejects: &Snapshot) -> bool {
    let of_flows = rejects
        .transactions
        .keys()
        .filter(|id| id.ends_with("/rejects"));
    of_flows.count() > 1
}

/// The last of a flow's batches that changed its rejects table, or 0.
pub(super) fn last_batch_in(rejects: &Snapshot, query_id: &str) -> u64 {
    let version = rejects.transactions.get(&transaction_id(query_id));
    version.map_or(0, |version| version.unsigned_abs())
}

impl Rejects {
    pub fn new(flow: &str, upkeep: TableUpkeep, views: &Arc<ViewCache>) -> Self {
        Self {
            flow: flow.into(),
            input: Input::new(upkeep.table.clone()),
            upkeep,
            views: views.clone(),
            finished_batch: AtomicU64::new(0),
            sharers: Mutex::default(),
        }
    }

    pub fn table(&self) -> &Table {
        &self.input.table
    }

    /// None until it has had its first row or, in a catalog, until the flow's first batch.
    pub async fn latest(&self) -> Result<Option<Snapshot>> {
        self.input.latest().await
    }

    /// A snapshot that is only refreshed never learns of a new log checkpoint.
    pub fn forget_snapshot(&self) {
        self.input.forget();
    }

    pub fn share_with(&self, other: &Arc<Rejects>) {
        self.sharers.lock().push(Arc::downgrade(other));
    }

    /// The table that new rejects are written for. If there is none yet, it is the one that will be made.
    pub async fn destination(&self) -> Result<Snapshot> {
        let snapshot = match self.input.latest().await? {
            Some(snapshot) => snapshot,
            // A name has no folder to write in until its table exists.
            None if self.table().is_in_catalog() => self.create().await?,
            None => return Ok(Snapshot::of_new_table(rejects_schema())),
        };
        self.check(&snapshot)?;
        Ok(snapshot)
    }

    async fn create(&self) -> Result<Snapshot> {
        let properties = Properties::default();
        self.table().create(&rejects_schema(), &properties).await
    }

    /// What an offsets file calls the rejects table with this id. A name needs the id, since a table
    /// that is dropped is made again before the next batch commits.
    fn identity(&self, table_id: &str) -> String {
        let location = &self.table().location;
        match self.table().is_in_catalog() {
            true => format!("{location}#{table_id}"),
            false => location.to_string(),
        }
    }

    fn check(&self, snapshot: &Snapshot) -> Result<()> {
        let refuse = |cause: String| {
            let location = &self.table().location;
            Error::Stop(format!(
                "{location} cannot take the rejects: {cause}. Set `rejectsTable` to another place"
            ))
        };
        snapshot
            .check_writable()
            .map_err(|cause| refuse(cause.to_string()))?;
        if !snapshot.column_rules(&snapshot.schema)?.is_empty() {
            let rules = "it has a constraint, a default, or a generated or identity column";
            return Err(refuse(rules.into()));
        }
        let needed =
            assign::grown(&snapshot.schema, rejects_schema().arrow().fields()).map_err(refuse)?;
        if needed != *snapshot.schema {
            return Err(refuse("it lacks the columns of a rejects table".into()));
        }
        Ok(())
    }

    /// What a batch's offsets file says of its second commit.
    pub fn change(&self, removal: RejectsRemoval, written: &Written) -> RejectsChange {
        let counts = written.hours.total();
        RejectsChange {
            table: self.identity(&written.rejects_table_id),
            removal,
            rows_removed: counts.rejects_removed,
            adds: written.rejects.clone(),
            rows_added: counts.rows_rejected,
        }
    }

    pub async fn count_rows_of(&self, source_files: Arc<BTreeSet<String>>) -> Result<u64> {
        if self.input.latest().await?.is_none() {
            return Ok(0);
        }
        let rows = Arc::new(AtomicU64::new(0));
        let counter = rows.clone();
        let count = move |batch: RecordBatch| {
            let files = batch
                .column(0)
                .as_string_opt::<i32>()
                .into_iter()
                .flatten()
                .flatten();
            let found = files.filter(|file| source_files.contains(*file)).count();
            counter.fetch_add(found as u64, Ordering::Relaxed);
            Ok(true)
        };
        self.table()
            .read_rows(Some(SOURCE_FILE.into()), count)
            .await?;
        Ok(rows.load(Ordering::Relaxed))
    }

    /// Does `finish` for every flow that has this rejects table, each at its latest batch.
    pub async fn finish_all(&self) -> Result<()> {
        let sharers: Vec<_> = self
            .sharers
            .lock()
            .iter()
            .filter_map(|it| it.upgrade())
            .collect();
        for rejects in &sharers {
            rejects.finish().await?;
        }
        self.finish().await
    }

    /// Makes the second commit of the flow's latest batch, unless someone has.
    pub async fn finish(&self) -> Result<()> {
        let due = self
            .views
            .latest()
            .await?
            .and_then(|view| Due::after(&view));
        let Some(due) = due.filter(|due| due.batch != self.finished_batch.load(Ordering::SeqCst))
        else {
            return Ok(());
        };
        for _ in 0..MOST_ATTEMPTS {
            if self.try_to_finish(&due).await? == Verdict::Won {
                self.finished_batch.store(due.batch, Ordering::SeqCst);
                return Ok(());
            }
        }
        Err(Error::Retry(
            "other writers keep changing the rejects table".into(),
        ))
    }

    /// It has won if the commit is made, by anyone, or is not to be.
    async fn try_to_finish(&self, due: &Due) -> Result<Verdict> {
        let existing = self.input.latest().await?;
        if existing
            .as_ref()
            .is_some_and(|rejects| due.is_made_in(rejects))
        {
            return Ok(Verdict::Won);
        }
        if let Some(path) = self.table().first_absent(&due.change.adds).await? {
            return self.without_files(due, &path).await;
        }
        let mut snapshot = match existing {
            Some(snapshot) => snapshot,
            None if due.change.adds.is_empty() => return Ok(Verdict::Won),
            None => self.create().await?,
        };
        // Whoever created the table may have lost to another.
        if due.is_made_in(&snapshot) {
            return Ok(Verdict::Won);
        }
        self.check(&snapshot)?;
        let Some(entry) = self.log_entry(due, &snapshot).await? else {
            return Ok(Verdict::Lost);
        };
        let verdict = self.table().commit(&mut snapshot, entry).await?;
        self.upkeep.followers.wake();
        Ok(verdict)
    }

    /// None if the table has moved on from `snapshot` in a way that matters.
    async fn log_entry(&self, due: &Due, snapshot: &Snapshot) -> Result<Option<Commit>> {
        let table = self.table();
        let mut entry = Commit {
            operation: "STREAMING UPDATE",
            parameters: vec![
                ("queryId", due.query_id.clone()),
                ("epochId", due.batch.to_string()),
            ],
            metrics: vec![("numOutputRows".into(), due.change.rows_added)],
            transactions: vec![(transaction_id(&due.query_id), due.batch as i64)],
            ..Commit::default()
        };
        match &due.change.removal {
            RejectsRemoval::Nothing => {}
            RejectsRemoval::OfSourceFiles(files) => {
                let mut rewrite = table.rewrite_without(Arc::new(files.clone())).await?;
                if !table.still_holds(&mut rewrite, snapshot).await? {
                    table.discard(&rewrite.written()).await;
                    return Ok(None);
                }
                let new = NewRows {
                    schema: snapshot.schema.as_ref().clone(),
                    inserted: due.change.adds.clone(),
                    updated: Vec::new(),
                };
                table.write_changes(&mut rewrite, new).await?;
                entry.replace_rows(&rewrite);
            }
            // If the listing is of a later version than `snapshot`, the commit loses.
            RejectsRemoval::Everything => {
                snapshot.check_rows_may_be_removed()?;
                entry.removes = table.list().await?.removals();
            }
        }
        entry.adds.extend(due.change.adds.iter().cloned());
        Ok(Some(entry))
    }

    async fn without_files(&self, due: &Due, absent: &str) -> Result<Verdict> {
        let location = &self.table().location;
        match self.input.latest().await? {
            // Another instance has committed them since, and they have been compacted.
            Some(rejects) if due.is_made_in(&rejects) => {}
            Some(rejects) if due.change.table == self.identity(rejects.id()) => {
                return Err(Error::Stop(format!(
                    "the rejects of batch {} were deleted from {location} before their commit \
                     ({absent} is gone). Run `landfall rebuild --flow {}`",
                    due.batch,
                    shell_word(&self.flow)
                )));
            }
            _ => warn!(
                event = "rejects_absent",
                flow = self.flow,
                "the rejects table has been dropped or moved, so {location} lacks the earlier rejects"
            ),
        }
        Ok(Verdict::Won)
    }
}
