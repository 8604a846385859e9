//! A flow: one table, kept up to date from another exactly once.
//!
//! A batch goes this way:
//!
//! | Module | Job |
//! | --- | --- |
//! | `source` | Which data files of the source come next |
//! | `plan`, `shape` | The query and the rules, checked against the tables' columns as they are now |
//! | `judge` | What becomes of each row |
//! | `write`, `workers` | Reading the files and writing the rows, on all cores |
//! | `keyed` | Merging the rows into the table, for a flow that writes by key |
//! | `batch` | Taking that through the commit protocol |
//! | `rejects` | The second commit, to the rejects table |
//!
//! [`Flows`] decides when each flow runs. The commands have a module each.

mod announce;
mod ask;
mod batch;
mod follow;
mod judge;
mod keyed;
mod ledger;
mod plan;
mod preview;
mod rebuild;
mod reject_rows;
mod rejects;
mod scan;
mod shape;
mod source;
mod status;
mod table_rules;
mod together;
mod upkeep;
mod verify;
mod workers;
mod write;

use std::sync::{Arc, Once};

use landfall_base::error::Result;
use landfall_delta::Table;
use landfall_rows::schema::Schema;
use landfall_storage::{Clock, Storage};
use parking_lot::Mutex;
use serde::Serialize;
use tokio::sync::OnceCell;

pub use self::ask::{Named, ask};
pub use self::follow::Progress;
use self::keyed::RememberedFolder;
pub use self::preview::Preview;
pub use self::rebuild::OthersRows;
use self::rejects::Rejects;
use self::source::Input;
pub use self::status::{FlowStatus, Lag};
pub use self::together::Flows;
pub use self::verify::{FlowHour, FlowVerification};
use crate::checkpoint::{Checkpoint, FlowCounts, TableChanges};
use crate::config::{FlowConfig, Kind, Settings};
use crate::health::Health;
use crate::protocol::{Claim, Owner, Protocol, ViewCache};
use crate::tuning::Tuning;
use crate::upkeep::{TableUpkeep, Upkeep};

/// A flow has a record for each hour, so its state stays small.
const STATE_BYTES: u64 = 16 << 20;

pub struct Flow {
    pub config: FlowConfig,
    pub table: Table,
    pub views: Arc<ViewCache>,
    pub health: Health,
    checkpoint: Checkpoint,
    protocol: Protocol,
    source: Input,
    /// Each with its name in the query.
    lookups: Vec<(String, Input)>,
    rejects: Arc<Rejects>,
    remembered: RememberedFolder,
    upkeep: Upkeep,
    text_sequence_warning: Once,
    /// Those that they replaced, once this process has noted its settings.
    settings_noted: OnceCell<Option<Settings>>,
    /// What this process has committed.
    total: Mutex<FlowReport>,
}

/// What some batches did.
#[derive(Debug, Clone, Default, Serialize)]
pub struct FlowReport {
    pub batches: u64,
    #[serde(flatten)]
    pub counts: FlowCounts,
}

impl Flow {
    /// Makes no request.
    fn new(config: FlowConfig, storage: &Storage, tuning: &Tuning) -> Result<Self> {
        let open = |location| Table::new(&storage.place(location)?);
        let table = open(&config.table)?.created_at(config.table_location.clone());
        let checkpoint_place = storage.place(&config.checkpoint)?;
        let checkpoint = Checkpoint::new(&checkpoint_place, Kind::Flow)?;
        let views = ViewCache::new(table.clone(), checkpoint.clone(), owner(&config));
        let views = Arc::new(views);
        let mut lookups = Vec::new();
        for (name, location) in &config.lookups {
            lookups.push((name.clone(), Input::new(open(location)?)));
        }
        let rejects_table = open(&config.rejects_table)?.created_at(config.rejects_location());
        let rejects = TableUpkeep::new(&rejects_table, config.upkeep, tuning);
        let mut total = FlowReport::default();
        for rule in &config.rules {
            total.counts.rules.insert(rule.name.clone(), 0);
        }
        total.counts.changes = config.by_key.as_ref().map(|_| TableChanges::default());
        Ok(Self {
            health: Health::new(&config.name, &checkpoint, &views),
            protocol: Protocol::new(views.clone(), storage.clock.clone()),
            source: Input::new(open(&config.source)?),
            lookups,
            rejects: Arc::new(Rejects::new(&config.name, rejects, &views)),
            remembered: RememberedFolder::new(&checkpoint, &checkpoint_place)?,
            text_sequence_warning: Once::new(),
            upkeep: Upkeep {
                name: config.name.clone(),
                tuning: tuning.clone(),
                steps: TableUpkeep::new(&table, config.upkeep, tuning),
                checkpoint: checkpoint.clone(),
                cache: None,
                views: views.clone(),
            },
            settings_noted: OnceCell::new(),
            total: Mutex::new(total),
            config,
            table,
            views,
            checkpoint,
        })
    }

    pub fn name(&self) -> &str {
        &self.config.name
    }

    pub fn clock(&self) -> &Arc<dyn Clock> {
        &self.checkpoint.clock
    }

    /// All that this process has committed, whether or not an error followed.
    pub fn total(&self) -> FlowReport {
        self.total.lock().clone()
    }

    /// The table's version as this process last saw it.
    pub async fn table_version(&self) -> Option<u64> {
        self.views.peek(|view| view.snapshot().version).await
    }
}

fn owner(config: &FlowConfig) -> Owner {
    Owner {
        claim: Claim::new(&config.source.file(""), &[]),
        // Nothing tells which source rows another writer's rows came from.
        check_existing_rows: Box::new(|_| Box::pin(std::future::ready(Ok(())))),
        // A flow creates its table itself, once it knows its query's columns.
        first_schema: Schema::default(),
        table_properties: config.table_properties.clone(),
        settings: config.settings.clone(),
        dependants: Vec::new(),
        include_existing_files: true,
        max_state_bytes: STATE_BYTES,
        state_in_memory: 0,
    }
}
