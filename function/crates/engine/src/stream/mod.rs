//! A stream: one source, loaded into one table exactly once.
//!
//! [`Stream`] only puts the parts together. Each part is given what it uses, and no more:
//!
//! | Part | Job |
//! | --- | --- |
//! | [`Source`] | Which files belong to the stream, and which of them are new |
//! | [`Finder`] | Reading the event cache, and listing the source when that is due |
//! | [`Loader`] | Taking files through the commit protocol |
//! | [`Upkeep`] | Keeping the table and the checkpoint small and quick |
//! | [`SourceCleaner`] | `cleanSource` |
//! | [`Health`] | Whether the stream has stopped or is failing, and why |
//!
//! The commands, such as `adopt`, `status` and `verify`, have a module each.

mod adopt;
mod clean_source;
mod counters;
mod dropped_columns;
mod existing_rows;
mod explain;
mod find;
mod gauge;
mod load;
mod named_files;
mod read_again;
mod report;
mod skipped;
mod source;
mod source_tables;
mod status;
mod time_limits;
mod unload;
mod verify;

use std::sync::{Arc, Once};

use futures::StreamExt;
use landfall_base::error::{Error, Result};
use landfall_delta::Table;
use landfall_rows::schema::{Schema, assign};
use landfall_storage::{Clock, Storage};

use crate::checkpoint::{Checkpoint, Suspects};
use crate::config::{CleanSource, Kind, StreamConfig};
use crate::deadline::Deadline;
use crate::discovery::cache::EventCache;
pub use crate::health::{Activity, Health, KnownState};
use crate::protocol::{Owner, Protocol, ViewCache};
pub use crate::tuning::Tuning;
use crate::upkeep::TableUpkeep;
pub use crate::upkeep::{Upkeep, UpkeepReport};
pub use adopt::{Adopted, FileColumn};
pub use clean_source::SourceCleaner;
pub use counters::{Counters, Outstanding};
use existing_rows::ExistingRows;
pub use explain::{Explainer, Explanation, Fate};
pub use find::{Finder, Foresee, Foreseen, Trigger};
pub use gauge::Headway;
pub use load::{Intent, Loader};
use named_files::NamedFiles;
pub use read_again::ReadAgain;
pub use report::Report;
pub use skipped::SkipKind;
pub use source::{Source, is_loadable};
pub use status::{Backlog, Status, StreamState};
pub use unload::{Matches, Unload};
pub use verify::{Difference, DifferenceKind, Hour, SkippedFile, SkippedFiles, Verification};

/// Most of many folders are small, and a database for each would cost more than all else they do.
const FOLDER_STATE_IN_MEMORY: usize = 64 << 10;

pub struct Stream {
    pub config: Arc<StreamConfig>,
    pub table: Table,
    pub checkpoint: Checkpoint,
    pub cache: Arc<EventCache>,
    pub views: Arc<ViewCache>,
    pub source: Arc<Source>,
    pub finder: Finder,
    pub loader: Arc<Loader>,
    pub upkeep: Arc<Upkeep>,
    pub cleaner: SourceCleaner,
    pub health: Arc<Health>,
    pub counters: Arc<Counters>,
    protocol: Arc<Protocol>,
    storage: Arc<Storage>,
    tuning: Tuning,
}

impl Stream {
    /// Makes no request.
    pub fn new(config: StreamConfig, storage: &Arc<Storage>, tuning: Tuning) -> Result<Arc<Self>> {
        let config = Arc::new(config);
        let checkpoint = Checkpoint::new(&storage.place(&config.checkpoint)?, Kind::Stream)?;
        let source = Arc::new(Source::new(&config, storage)?);
        let table =
            Table::new(&storage.place(&config.table)?)?.created_at(config.table_location.clone());
        let retention = config.options.event_cache_retention;
        let cache = Arc::new(EventCache::new(&checkpoint, retention));
        let counters = Arc::new(Counters::default());

        let owner = owner(&config, &source, &table)?;
        let views = Arc::new(ViewCache::new(table.clone(), checkpoint.clone(), owner));
        let protocol = Arc::new(Protocol::new(views.clone(), storage.clock.clone()));

        let health = Arc::new(Health::new(&config.name, &checkpoint, &views));
        let upkeep = Arc::new(Upkeep {
            name: config.name.clone(),
            tuning: tuning.clone(),
            steps: TableUpkeep::new(&table, config.options.upkeep, &tuning),
            checkpoint: checkpoint.clone(),
            cache: Some((cache.clone(), retention)),
            views: views.clone(),
        });
        let loader = Arc::new(Loader {
            config: config.clone(),
            source: source.clone(),
            table: table.clone(),
            protocol: protocol.clone(),
            source_tables: Default::default(),
            suspects: Suspects::new(&checkpoint),
            upkeep: upkeep.clone(),
            counters: counters.clone(),
            longest_attempt: tuning.longest_attempt,
            hints_checked: Once::new(),
        });
        let finder = Finder {
            config: config.clone(),
            source: source.clone(),
            checkpoint: checkpoint.clone(),
            cache: cache.clone(),
            views: views.clone(),
            protocol: protocol.clone(),
            loader: loader.clone(),
            health: health.clone(),
            memory: Default::default(),
        };
        let cleaner = SourceCleaner {
            config: config.clone(),
            source: source.clone(),
            storage: storage.clone(),
            checkpoint: checkpoint.clone(),
            views: views.clone(),
            protocol: protocol.clone(),
            counters: counters.clone(),
        };
        Ok(Arc::new(Self {
            config,
            table,
            checkpoint,
            cache,
            views,
            source,
            finder,
            loader,
            upkeep,
            cleaner,
            health,
            counters,
            protocol,
            storage: storage.clone(),
            tuning,
        }))
    }

    pub fn name(&self) -> &str {
        &self.config.name
    }

    pub fn clock(&self) -> &Arc<dyn Clock> {
        &self.storage.clock
    }

    /// The table's version as this process last saw it.
    pub async fn table_version(&self) -> Option<u64> {
        self.views.peek(|view| view.snapshot().version).await
    }

    /// The names of the flows of its configuration that have begun to read its table.
    pub async fn followers(&self) -> Vec<String> {
        self.upkeep.steps.followers.that_have_begun().await
    }

    /// Builds the checkpoint from the files that the table's rows name.
    pub async fn adopt(&self, column: FileColumn<'_>) -> Result<Adopted> {
        self.adopter(column).adopt().await
    }

    /// What `adopt` would count, and what a run would then load. It writes nothing.
    pub async fn forecast_adoption(
        &self,
        column: FileColumn<'_>,
        foresee: &mut Foresee<'_>,
    ) -> Result<Adopted> {
        self.adopter(column).forecast(&self.finder, foresee).await
    }

    fn adopter<'a>(&'a self, column: FileColumn<'a>) -> adopt::Adopter<'a> {
        adopt::Adopter {
            source: &self.source,
            table: &self.table,
            checkpoint: &self.checkpoint,
            protocol: &self.protocol,
            storage: &self.storage,
            files_per_range: self.tuning.state_layout.files_per_range,
            column,
        }
    }

    /// What a run would load, unless something would stop it before its first file. It writes nothing.
    pub async fn forecast(&self, foresee: &mut Foresee<'_>) -> Result<()> {
        let has_begun = self.views.latest().await?.is_some();
        if !has_begun && let Some(snapshot) = self.table.open().await? {
            let existing_rows = ExistingRows {
                config: self.config.clone(),
                source: self.source.clone(),
                table: self.table.clone(),
            };
            existing_rows.check(snapshot).await?;
        }
        self.finder.forecast(foresee).await
    }

    pub fn explainer(&self) -> Explainer<'_> {
        Explainer {
            config: &self.config,
            source: &self.source,
            storage: &self.storage,
            // With `tablePerFolder`, only the folders' streams have checkpoints.
            state: (!self.config.options.table_per_folder).then_some((&*self.views, &*self.health)),
        }
    }

    /// The caller fills in the queues' lengths.
    pub async fn status(&self, backlog: Backlog) -> Result<Status> {
        let inspector = status::Inspector {
            config: &self.config,
            source: &self.source,
            table: &self.table,
            checkpoint: &self.checkpoint,
            views: &self.views,
            health: &self.health,
        };
        inspector.status(backlog).await
    }

    /// Counts the new files that a listing under way has yet to reach, which gives [`Headway`] its
    /// total. It ends early if that listing does.
    pub async fn count_ahead(&self) -> Result<()> {
        let gauge = &self.counters.gauge;
        let Some(bookmark) = gauge.uncounted() else {
            return Ok(());
        };
        let pages = self.source.place.list(Some(bookmark.last_name), None);
        let pages = pages.take_while(|_| std::future::ready(gauge.uncounted().is_some()));
        let ahead = self.source.count_new(&self.views, pages.boxed()).await?;
        gauge.note_count(bookmark.total.plus(ahead));
        Ok(())
    }

    pub async fn verify(&self) -> Result<Verification> {
        self.views.bypass_shortcut().await;
        let min_file_age = self.config.options.min_file_age.unwrap_or_default();
        verify::verify(&self.source, &self.table, &self.views, min_file_age).await
    }

    /// A `retry` or a `reload` of the files that match a glob below the source.
    pub fn read_again(&self, intent: Intent, glob: Option<&str>) -> Result<ReadAgain<'_>> {
        Ok(ReadAgain {
            files: self.named_files(glob)?,
            loader: &self.loader,
            intent,
            committed: None,
        })
    }

    /// An `unload` of the files that match a glob below the source.
    pub fn unload(&self, glob: &str) -> Result<Unload<'_>> {
        Ok(Unload {
            files: self.named_files(Some(glob))?.only_below_source(),
            views: &self.views,
            loader: &self.loader,
        })
    }

    fn named_files(&self, glob: Option<&str>) -> Result<NamedFiles<'_>> {
        let files_per_page = self.tuning.files_per_reload;
        NamedFiles::new(&self.source, &self.views, glob, files_per_page)
    }

    /// Moves or deletes the source files that are due. `all_streams` are those of its
    /// configuration, which may need the same files.
    pub async fn clean_source(
        &self,
        all_streams: &[Arc<Stream>],
        deadline: &Deadline,
    ) -> Result<()> {
        if self.config.options.clean_source == CleanSource::Off {
            return Ok(());
        }
        let mut neighbours = Vec::new();
        for other in all_streams
            .iter()
            .filter(|other| other.name() != self.name())
        {
            neighbours.push(clean_source::Neighbour {
                source: &other.source,
                views: &other.views,
                finder: &other.finder,
            });
        }
        self.cleaner.clean(&neighbours, deadline).await
    }
}

fn owner(config: &Arc<StreamConfig>, source: &Arc<Source>, table: &Table) -> Result<Owner> {
    let existing_rows = ExistingRows {
        config: config.clone(),
        source: source.clone(),
        table: table.clone(),
    };
    let table_properties = config.options.table_properties.clone();
    let lineage = Schema {
        fields: config.options.rules.lineage_fields(),
        ..Schema::default()
    };
    let first_schema = assign::grown(&table_properties.blank_schema(), lineage.arrow().fields());
    Ok(Owner {
        claim: source.claim(),
        check_existing_rows: Box::new(move |snapshot| {
            Box::pin(existing_rows.clone().check(snapshot))
        }),
        first_schema: first_schema.map_err(Error::Usage)?,
        table_properties,
        settings: config.settings.clone(),
        dependants: config.dependants.clone(),
        include_existing_files: config.options.include_existing,
        max_state_bytes: config.options.max_state_bytes,
        state_in_memory: config.parent.as_ref().map_or(0, |_| FOLDER_STATE_IN_MEMORY),
    })
}
