//! Writing all of a table's data files anew for other columns, in one commit, while others write.
//!
//! It goes in rounds. Each lists the latest version, rewrites the files that no earlier round has,
//! and tries to commit directly after that version. So no row is left out, and no lock is needed.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use delta_kernel::SnapshotRef;
use deltalake::kernel::{Add, Remove};
use futures::future::{Either, select};
use landfall_base::error::{Error, Result};
use landfall_rows::alter::{Plan, Tally};
use landfall_rows::schema::{Alterations, Field};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tracing::debug;

use crate::data_file::Fault;
use crate::partition::Partition;
use crate::pause::PAUSE;
use crate::rewriter::{Purpose, Rewriter};
use crate::scan::LiveFile;
use crate::spelling::listed_name;
use crate::{Commit, Snapshot, Table, Verdict};

/// The property that holds a table's [`Alterations`], as JSON.
pub(crate) const ALTERATIONS: &str = "landfall.alterations";
/// After these, each round begins by pausing Landfall's other writers.
const ROUNDS_WITHOUT_PAUSE: usize = 3;
const MOST_ROUNDS: usize = 100;
const RENEWAL_INTERVAL: Duration = Duration::from_secs(PAUSE.as_secs() / 3);
/// A round that takes longer than these, five minutes, lets the other writers go on.
const MOST_RENEWALS: usize = 30;

/// Plans for one version of the table.
pub type Planner = Arc<dyn Fn(&Snapshot) -> Result<Plan> + Send + Sync>;

pub struct Altered {
    pub plan: Arc<Plan>,
    pub tally: Tally,
    pub files: usize,
    pub changes_anything: bool,
    /// None if nothing was committed.
    pub version: Option<u64>,
}

impl Altered {
    /// What a plan makes of the `files` of `basis`.
    pub fn uncommitted(
        basis: &Snapshot,
        plan: Arc<Plan>,
        tally: Tally,
        files: usize,
    ) -> Result<Self> {
        tally.check()?;
        Ok(Self {
            changes_anything: tally.has_moved_values
                || plan.schema != *basis.schema
                || plan.alterations != basis.alterations()?,
            plan,
            tally,
            files,
            version: None,
        })
    }
}

impl Snapshot {
    pub fn alterations(&self) -> Result<Alterations> {
        let Some(json) = self.property(ALTERATIONS) else {
            return Ok(Alterations::default());
        };
        let stored: Alterations = serde_json::from_str(json).map_err(|cause| {
            Error::Stop(format!(
                "the table's property `{ALTERATIONS}` is damaged: {cause}. Set it as the table's \
                 history has it"
            ))
        })?;
        Ok(stored.in_force(&self.schema))
    }

    /// Refuses a table whose data files may not all be replaced.
    pub fn check_alterable(&self) -> Result<()> {
        self.check_writable()?;
        self.check_rows_may_be_removed()?;
        if self.has_change_feed() {
            return Err(Error::stop(
                "the table has a change data feed, which cannot be read across such a change. \
                 Turn `delta.enableChangeDataFeed` off for it, and start the feed's readers anew",
            ));
        }
        if self.has_feature("clustering") {
            return Err(Error::stop(
                "the table uses liquid clustering, which a rewrite would undo. Change it with the \
                 engine that clusters it",
            ));
        }
        Ok(())
    }

    /// Whether `delta.dataSkippingStatsColumns` names the column, or a field within it.
    pub fn asks_for_statistics_of(&self, column: &Field) -> bool {
        let names = self.property("delta.dataSkippingStatsColumns");
        let mut names = names.unwrap_or_default().split(',');
        names.any(|name| {
            let name = name.replace('`', "");
            column.is_called(&name) || column.is_called(name.split('.').next().unwrap_or_default())
        })
    }
}

/// What tells whether a data file still gives the same rows.
#[derive(Clone, PartialEq, Eq, Hash)]
struct FileRows {
    name: String,
    deletion_vector: Option<(String, Option<i32>)>,
    base_row_id: Option<i64>,
}

impl FileRows {
    fn of(file: &LiveFile) -> Self {
        let vector = file.deletion_vector.as_ref();
        Self {
            name: listed_name(&file.path).unwrap_or_else(|| file.path.clone()),
            deletion_vector: vector.map(|it| (it.path_or_inline_dv.clone(), it.offset)),
            base_row_id: file.file_constant_values.base_row_id,
        }
    }
}

/// What the rounds so far have written.
#[derive(Default)]
struct Drafts {
    /// The last round's version of the table, and its plan.
    planned: Option<(Snapshot, Arc<Plan>)>,
    /// For each old file, the new ones.
    files: HashMap<FileRows, (Vec<Add>, Tally)>,
    /// Files that could not be read once. Upkeep may have merged and deleted them meanwhile.
    unreadable: HashSet<FileRows>,
}

/// A version of the table, all of whose files are rewritten.
struct Round {
    basis: Snapshot,
    removes: Vec<Remove>,
    adds: Vec<Add>,
    altered: Altered,
}

impl Drafts {
    /// It blocks. None if a file could not be read, and may be gone from the table.
    fn catch_up(
        &mut self,
        table: &Table,
        kernel: &SnapshotRef,
        planner: &Planner,
    ) -> Result<Option<Round>> {
        let basis = Snapshot::of_kernel(table, kernel)?;
        let plan = Arc::new(planner(&basis)?);
        let files = table.live_files(kernel, |file| Some(file.without_statistics()))?;
        let mut wanted = HashSet::new();
        if self.suit(&basis, &plan) {
            wanted.extend(files.iter().map(FileRows::of));
        }
        Handle::current().block_on(table.discard(&self.take_all_but(&wanted)));
        self.planned = Some((basis.clone(), plan.clone()));

        let rewriter = Rewriter::new(table, basis.clone(), Purpose::Alter)?;
        let (mut removes, mut adds, mut tally) = (Vec::new(), Vec::new(), Tally::of(&plan));
        for file in &files {
            let key = FileRows::of(file);
            let (own_adds, own_tally) = match self.files.entry(key.clone()) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => match rewriter.refit(file, &plan) {
                    Ok(refitted) => new.insert(refitted),
                    Err(Fault::Damaged(_) | Fault::Storage(_))
                        if self.unreadable.insert(key.clone()) =>
                    {
                        return Ok(None);
                    }
                    Err(fault) => return Err(fault.into_error(file)),
                },
            };
            adds.extend(own_adds.iter().cloned());
            tally.add(own_tally);
            let partition = Partition::of_file(&basis.schema, file);
            removes.push(file.removal(&partition, table.place.clock.now()));
        }
        let altered = Altered::uncommitted(&basis, plan, tally, files.len())?;
        Ok(Some(Round {
            basis,
            removes,
            adds,
            altered,
        }))
    }

    /// Whether the files so far are right for a later version, and its plan.
    fn suit(&self, latest: &Snapshot, plan: &Plan) -> bool {
        self.planned.as_ref().is_some_and(|(basis, earlier)| {
            basis.id() == latest.id()
                && basis.writes_files_for(latest)
                && basis.row_tracking() == latest.row_tracking()
                && earlier.schema.is_within(&plan.schema)
        })
    }

    fn take_all_but(&mut self, kept: &HashSet<FileRows>) -> Vec<Add> {
        let taken = self.files.extract_if(|file, _| !kept.contains(file));
        taken.flat_map(|(_, (adds, _))| adds).collect()
    }
}

impl Round {
    /// `latest` has the same files and columns as its basis.
    fn into_commit(self, latest: &Snapshot, description: &str) -> (Commit, Altered) {
        let Altered { plan, tally, .. } = &self.altered;
        let mut commit = Commit {
            operation: "ALTER",
            parameters: vec![("alteration", description.into())],
            metrics: vec![
                ("numRewrittenRows".into(), tally.rows),
                ("numAddedFiles".into(), self.adds.len() as u64),
                ("numRemovedFiles".into(), self.removes.len() as u64),
            ],
            schema: Some(plan.schema.clone()),
            alterations: Some(Alterations {
                version: latest.version + 1,
                ..plan.alterations.clone()
            }),
            adds: self.adds,
            removes: self.removes,
            has_read_rows: true,
            ..Commit::default()
        };
        commit.end_pause(latest);
        (commit, self.altered)
    }
}

/// One `alter`, from its first round to its commit.
struct Alteration<'a> {
    table: &'a Table,
    planner: Planner,
    description: &'a str,
    drafts: Arc<Mutex<Drafts>>,
    snapshot: Snapshot,
    has_paused_writers: bool,
    /// The versions that it has made to pause them, which change nothing else.
    pauses: HashSet<u64>,
}

impl Alteration<'_> {
    async fn run(&mut self, time_limit: Duration) -> Result<Altered> {
        let clock = self.table.place.clock.clone();
        let started = clock.instant();
        for number in 0..MOST_ROUNDS {
            let round = match number < ROUNDS_WITHOUT_PAUSE {
                true => self.catch_up().await?,
                false => self.catch_up_while_paused().await?,
            };
            // Vacuum takes data files that have not been committed for twice as long.
            if clock.instant() - started >= time_limit {
                return Err(Error::Stop(format!(
                    "the rewrite has taken over {} hours, so nothing was changed. Run it on a \
                     faster machine, or nearer to the table",
                    time_limit.as_secs() / 3600
                )));
            }
            let Some(round) = round else { continue };
            if !round.altered.changes_anything {
                return Ok(round.altered);
            }
            if let Some(altered) = self.try_commit(round).await? {
                return Ok(altered);
            }
            debug!(
                event = "race_lost",
                "the table has changed, so `alter` catches up"
            );
        }
        Err(Error::Retry(
            "other writers keep changing the table, so nothing was changed. Stop them for a \
             moment, and try again"
                .into(),
        ))
    }

    fn catch_up(&self) -> impl Future<Output = Result<Option<Round>>> + use<> {
        let table = self.table.clone();
        let (drafts, planner) = (self.drafts.clone(), self.planner.clone());
        let work = move |table: &Table, kernel| drafts.lock().catch_up(table, &kernel, &planner);
        async move { table.with_kernel(work).await }
    }

    async fn catch_up_while_paused(&mut self) -> Result<Option<Round>> {
        self.pause_writers().await?;
        let mut round = pin!(self.catch_up());
        for _ in 0..MOST_RENEWALS {
            let renewal_is_due = self.table.place.clock.sleep(RENEWAL_INTERVAL);
            if let Either::Left((round, _)) = select(&mut round, renewal_is_due).await {
                return round;
            }
            // The round still writes files, so it is waited for. At worst it has to be repeated.
            if self.pause_writers().await.is_err() {
                break;
            }
        }
        round.await
    }

    async fn pause_writers(&mut self) -> Result<()> {
        self.has_paused_writers = true;
        self.table.pause_writers(&mut self.snapshot, PAUSE).await?;
        self.pauses.insert(self.snapshot.version);
        Ok(())
    }

    /// None if another writer has committed since the round's version.
    async fn try_commit(&mut self, round: Round) -> Result<Option<Altered>> {
        let snapshot = &mut self.snapshot;
        if !self.table.refresh(snapshot).await? {
            return Err(Error::stop("the table was deleted while it was altered"));
        }
        let basis = &round.basis;
        let mut later_versions = basis.version + 1..=snapshot.version;
        if snapshot.id() != basis.id()
            || snapshot.version < basis.version
            || !later_versions.all(|version| self.pauses.contains(&version))
        {
            return Ok(None);
        }
        let (commit, mut altered) = round.into_commit(snapshot, self.description);
        // After an error here the log entry may yet arrive, so its files must stay.
        let drafts = std::mem::take(&mut *self.drafts.lock());
        if self.table.commit(snapshot, commit).await? == Verdict::Lost {
            *self.drafts.lock() = drafts;
            return Ok(None);
        }
        self.has_paused_writers = false;
        altered.version = Some(snapshot.version);
        Ok(Some(altered))
    }

    async fn clean_up(mut self) {
        if self.has_paused_writers {
            // If this fails, the pause ends by itself.
            let resumed = self.table.pause_writers(&mut self.snapshot, Duration::ZERO);
            let _ = resumed.await;
        }
        let unused = self.drafts.lock().take_all_but(&HashSet::new());
        self.table.discard(&unused).await;
    }
}

impl Table {
    /// `description` goes into the table's history. Nothing is committed if nothing would change.
    pub async fn alter(
        &self,
        planner: Planner,
        description: &str,
        time_limit: Duration,
    ) -> Result<Altered> {
        let mut alteration = Alteration {
            table: self,
            planner,
            description,
            drafts: Arc::default(),
            snapshot: self.open_existing().await?,
            has_paused_writers: false,
            pauses: HashSet::new(),
        };
        let outcome = alteration.run(time_limit).await;
        alteration.clean_up().await;
        outcome
    }
}
