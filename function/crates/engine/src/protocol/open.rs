//! Making a view from storage, and checking that a table and a checkpoint belong together.

use std::sync::atomic::Ordering;
use std::time::Duration;

use futures::future::BoxFuture;

use landfall_base::error::{Error, Result};
use landfall_delta::{Properties, Snapshot};
use landfall_rows::schema::Schema;

use super::claim::{Claim, already_loaded};
use super::view::{TransactionIds, View, random_id};
use super::view_cache::ViewCache;
use crate::checkpoint::{FORMAT_VERSION, Metadata, Position, Shortcut, State};
use crate::config::Settings;
use crate::table_rules::TableRules;

/// For this long after it found nothing, a stream may begin without looking again.
const STILL_BLANK: Duration = Duration::from_secs(1);

/// What the protocol needs to know of the stream or flow that owns a checkpoint.
pub struct Owner {
    pub claim: Claim,
    /// Is asked once, before a checkpoint is made for a table that exists.
    pub check_existing_rows: Box<dyn Fn(Snapshot) -> BoxFuture<'static, Result<()>> + Send + Sync>,
    /// The schema that a missing table is created with.
    pub first_schema: Schema,
    pub table_properties: Properties,
    pub settings: Settings,
    pub dependants: Vec<String>,
    pub include_existing_files: bool,
    pub max_state_bytes: u64,
    /// Up to this many bytes of recent records need no database.
    pub state_in_memory: usize,
}

/// Whether to create a checkpoint that does not exist, and its table.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Start {
    IfNew,
    Never,
}

/// What is known of a checkpoint's generations before its state is opened.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Generations {
    NotListed,
    Absent,
    Present,
}

impl ViewCache {
    /// None if the stream has not begun and is not to.
    pub(super) async fn open(&self, start: Start) -> Result<Option<View>> {
        let now = self.checkpoint.clock.instant();
        let blank_at = self.blank_at.lock().take();
        if start == Start::IfNew && blank_at.is_some_and(|at| now - at < STILL_BLANK) {
            return self.begin_from_nothing().await.map(Some);
        }
        let (metadata, shortcut) =
            futures::try_join!(self.checkpoint.metadata(), self.checkpoint.shortcut())?;
        let mut generations = Generations::NotListed;
        if metadata.is_none() {
            let is_blank;
            (is_blank, generations) = futures::try_join!(self.is_blank(), self.list_generations())?;
            if is_blank && generations == Generations::Absent {
                if start == Start::IfNew {
                    return self.begin_from_nothing().await.map(Some);
                }
                *self.blank_at.lock() = Some(now);
                return Ok(None);
            }
        }

        let own_id = metadata.as_ref().map(|metadata| metadata.stream_id);
        let is_wanted = !self.bypasses_shortcut.load(Ordering::Relaxed);
        let mut shortcut = shortcut.filter(|it| is_wanted && Some(it.stream_id) == own_id);
        let mut likely_batch = 0;
        if let Some(shortcut) = &mut shortcut {
            self.table
                .offer_entries(std::mem::take(&mut shortcut.log_entries));
            likely_batch = shortcut.batches.position.batch;
        }
        let Some((snapshot, metadata, high_water_mark)) = self
            .find_or_create(metadata, generations, likely_batch, start)
            .await?
        else {
            return Ok(None);
        };
        let view = self.view_of(snapshot, metadata, high_water_mark, generations, shortcut);
        view.await.map(Some)
    }

    /// Where there was nothing at all, it does not matter when or in what order that was seen:
    /// whoever has begun since is met at the put-if-absent of the table or of the metadata.
    async fn begin_from_nothing(&self) -> Result<View> {
        let (snapshot, metadata) = self.create(None).await?;
        Ok(View {
            began_here: true,
            ..self
                .view_of(snapshot, metadata, 0, Generations::Absent, None)
                .await?
        })
    }

    async fn view_of(
        &self,
        snapshot: Snapshot,
        metadata: Metadata,
        high_water_mark: u64,
        generations: Generations,
        shortcut: Option<Shortcut>,
    ) -> Result<View> {
        let position = self.check(&snapshot, &metadata, high_water_mark)?;
        let (on_disk, in_memory) = (self.owner.max_state_bytes, self.owner.state_in_memory);
        let shortcut_version = shortcut.as_ref().map_or(0, |it| it.table_version);
        let batches = shortcut.map(|shortcut| shortcut.batches);
        let mut state = State::new(&self.checkpoint, on_disk, in_memory);
        // Only `adopt` gives a stream records before its first batch.
        let is_new = generations == Generations::Absent && position.batch == 0 && !metadata.adopted;
        if !is_new {
            state.open(&metadata, position, batches).await?;
        }
        Ok(View {
            shortcut_version: shortcut_version.min(snapshot.version),
            has_rivals: false,
            began_here: false,
            snapshot,
            metadata,
            state,
        })
    }

    /// The table, the checkpoint's metadata and its high-water mark, given the metadata as just read.
    ///
    /// Each thing is read before the thing that is written before it, so that another instance's
    /// progress can never look like damage.
    async fn find_or_create(
        &self,
        mut metadata: Option<Metadata>,
        generations: Generations,
        likely_batch: u64,
        start: Start,
    ) -> Result<Option<(Snapshot, Metadata, u64)>> {
        let (high_water_mark, snapshot) =
            self.mark_and_table(metadata.as_ref(), likely_batch).await?;
        if metadata.is_none() {
            metadata = self.checkpoint.metadata().await?;
        }
        if snapshot.is_some() {
            self.table.check_catalog_lets_write().await?;
        }

        let (snapshot, metadata) = match (snapshot, metadata) {
            (Some(snapshot), Some(metadata)) => (snapshot, metadata),
            (None, Some(metadata)) => {
                // Another instance may have created both since the table was looked for.
                let snapshot = self.table.open().await?;
                (snapshot.ok_or_else(|| self.other_table())?, metadata)
            }
            (snapshot, None) => {
                let has_batches = high_water_mark > 0 || generations == Generations::Present;
                self.check_is_new(snapshot.as_ref(), has_batches)?;
                if start == Start::Never {
                    return Ok(None);
                }
                self.create(snapshot).await?
            }
        };
        Ok(Some((snapshot, metadata, high_water_mark)))
    }

    /// The high-water mark, and the table as it was no earlier. Both take a listing, so they are read
    /// at once where the table can then show that it has reached the mark.
    async fn mark_and_table(
        &self,
        metadata: Option<&Metadata>,
        likely_batch: u64,
    ) -> Result<(u64, Option<Snapshot>)> {
        let read_mark = self.checkpoint.high_water_mark(likely_batch);
        let Some(metadata) = metadata else {
            return Ok((read_mark.await?, self.table.open().await?));
        };
        let (mark, snapshot) = futures::try_join!(read_mark, self.table.open())?;
        let ids = TransactionIds::of(metadata.stream_id);
        let is_behind = |snapshot: &Snapshot| ids.position_in(snapshot).batch < mark;
        if snapshot.as_ref().is_some_and(is_behind) {
            return Ok((mark, self.table.open().await?));
        }
        Ok((mark, snapshot))
    }

    async fn list_generations(&self) -> Result<Generations> {
        Ok(match self.checkpoint.has_generations().await? {
            true => Generations::Present,
            false => Generations::Absent,
        })
    }

    /// Whether there is neither a table nor the mark of a batch.
    async fn is_blank(&self) -> Result<bool> {
        let (high_water_mark, table_exists) =
            futures::try_join!(self.checkpoint.high_water_mark(0), self.table.exists())?;
        Ok(high_water_mark == 0 && !table_exists)
    }

    /// A checkpoint without metadata is either new or lost. Only a new one may go on.
    fn check_is_new(&self, snapshot: Option<&Snapshot>, has_batches: bool) -> Result<()> {
        if let Some(snapshot) = snapshot {
            snapshot.check_writable()?;
            TableRules::check(snapshot)?;
            self.check_unclaimed(snapshot, None)?;
        }
        if has_batches {
            return Err(self.checkpoint.damaged("its metadata is gone"));
        }
        Ok(())
    }

    /// Creates the table if it is missing, and then the checkpoint. The loser of a race for either
    /// takes the winner's.
    async fn create(&self, existing: Option<Snapshot>) -> Result<(Snapshot, Metadata)> {
        let snapshot = match existing {
            Some(snapshot) => {
                self.check_existing_rows(&snapshot).await?;
                snapshot
            }
            None => {
                let (schema, properties) = (&self.owner.first_schema, &self.owner.table_properties);
                let snapshot = self.table.create(schema, properties).await?;
                // The name may have been given to a table that was in storage already, or another
                // writer may have been first.
                if self.table.is_in_catalog() || !snapshot.created_here {
                    let checked = self.check_is_new(Some(&snapshot), false);
                    self.unless_begun(checked).await?;
                    self.check_existing_rows(&snapshot).await?;
                }
                snapshot
            }
        };
        let metadata = self
            .checkpoint
            .create(&self.new_metadata(&snapshot))
            .await?;
        Ok((snapshot, metadata))
    }

    pub(super) fn new_metadata(&self, snapshot: &Snapshot) -> Metadata {
        Metadata {
            format_version: FORMAT_VERSION,
            stream_id: random_id(),
            table_id: snapshot.id().into(),
            settings: self.owner.settings.clone(),
            created: self.checkpoint.clock.now(),
            include_existing_files: self.owner.include_existing_files,
            adopted: false,
            dependants: self.owner.dependants.clone(),
        }
    }

    /// Checks that the table is the checkpoint's, may be written, and has reached `known_batch`.
    /// Gives the last batch that it has.
    pub(super) fn check(
        &self,
        snapshot: &Snapshot,
        metadata: &Metadata,
        known_batch: u64,
    ) -> Result<Position> {
        if snapshot.id() != metadata.table_id {
            return Err(self.other_table());
        }
        self.check_kind(metadata)?;
        snapshot.check_writable()?;
        self.check_unclaimed(snapshot, Some(metadata.stream_id))?;
        let position = TransactionIds::of(metadata.stream_id).position_in(snapshot);
        if position.batch < known_batch {
            return Err(self.log_is_behind(position.batch, known_batch));
        }
        Ok(position)
    }

    fn check_kind(&self, metadata: &Metadata) -> Result<()> {
        let (found, own) = (metadata.settings.kind(), self.checkpoint.kind);
        if found == own {
            return Ok(());
        }
        Err(Error::Stop(format!(
            "the checkpoint {} is a {found}'s. Give this {own} a `checkpoint` of its own",
            self.checkpoint.location
        )))
    }

    /// A log that has lost its last entries looks sound to a view that never saw them.
    pub(super) async fn check_log_has(&self, view: &mut View, batch: u64) -> Result<()> {
        let table_exists = self.table.refresh(&mut view.snapshot).await?;
        if !table_exists {
            return Err(self.other_table());
        }
        self.check(&view.snapshot, &view.metadata, batch)?;
        Ok(())
    }

    /// Checks that no stream but the one with `own_id` has claimed any of this source.
    fn check_unclaimed(&self, snapshot: &Snapshot, own_id: Option<i64>) -> Result<()> {
        for (claim, holder) in self.owner.claim.overlapping_in(snapshot) {
            if Some(holder) != own_id {
                return Err(already_loaded(
                    &self.table.location,
                    &self.checkpoint.location,
                    self.checkpoint.kind,
                    claim,
                ));
            }
        }
        Ok(())
    }

    /// Checks that the rows which the table already has would not be loaded again.
    async fn check_existing_rows(&self, snapshot: &Snapshot) -> Result<()> {
        let checked = (self.owner.check_existing_rows)(snapshot.clone()).await;
        self.unless_begun(checked).await
    }

    /// What a check has found is this stream's own if another of its instances has begun meanwhile.
    async fn unless_begun(&self, checked: Result<()>) -> Result<()> {
        if checked.is_err() && self.checkpoint.metadata().await?.is_some() {
            return Ok(());
        }
        checked
    }

    pub(super) fn other_table(&self) -> Error {
        Error::Stop(format!(
            "the checkpoint {} belongs to another table than the one now at {}: that table was \
             dropped or replaced, or one of the locations is wrong. Restore the table or, to load \
             everything again, delete the checkpoint",
            self.checkpoint.location, self.table.location
        ))
    }

    fn log_is_behind(&self, found: u64, known: u64) -> Error {
        Error::Stop(format!(
            "the table's log ends at batch {found}, but the checkpoint {} knows that batch {known} \
             was committed: the log has lost entries. Restore the log, or move the checkpoint away \
             and rebuild it with `{}`",
            self.checkpoint.location,
            self.checkpoint.kind.remedy()
        ))
    }

    pub(super) fn not_begun(&self) -> Error {
        Error::Stop(format!(
            "there is no checkpoint at {}: nothing has been loaded, or it is elsewhere \
             (`--checkpoint`)",
            self.checkpoint.location
        ))
    }
}
