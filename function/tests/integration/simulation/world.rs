//! What all instances of one seed share: the storage, the queues, the options and the files that arrive.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use landfall_engine::stream::{Stream, Tuning};
use landfall_storage::{Clock, Storage, Store};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::auditor::Auditor;
use super::catalog::{self, Catalog};
use super::clock::FastClock;
use super::flows::FlowOptions;
use super::instance::Life;
use crate::support::lake::Lake;
use crate::support::queue::{MemoryQueue, event};
use crate::support::store::{FaultyStore, Plan};
use crate::support::stream_in;

const FILES: usize = 30;
/// Uploads keep pace with the instances, so that a slow machine sees as much as a fast one.
const REQUESTS_PER_UPLOAD: u64 = 70;

/// How the streams and flows name their tables.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Tables {
    ByPath,
    External,
    Managed,
}

impl Tables {
    pub fn location(self, table: &str) -> &'static str {
        match self {
            Self::ByPath => format!("az://lake/{table}").leak(),
            _ => format!("uc://main.lake.{table}").leak(),
        }
    }

    /// The options of a stream or a flow that writes this table.
    pub fn options(self, table: &str) -> Vec<(&'static str, &'static str)> {
        let mut options = vec![("table", self.location(table))];
        if self != Self::ByPath {
            options.push(("checkpoint", format!("az://lake/{table}_checkpoint").leak()));
        }
        if self == Self::External {
            options.push(("tableLocation", Self::ByPath.location(table)));
        }
        options
    }
}

pub struct World {
    pub tables: Tables,
    catalog: Option<Arc<Catalog>>,
    pub seed: u64,
    pub lake: Lake,
    pub clock: Arc<dyn Clock>,
    /// The lake, with its objects dated by the clock.
    pub store: Store,
    pub queue: Arc<MemoryQueue>,
    pub poison: Arc<MemoryQueue>,
    pub auditor: Auditor,
    pub options: Vec<(&'static str, &'static str)>,
    pub flows: Option<FlowOptions>,
    /// Whether vacuum may take a file of the streams' table as soon as it is removed.
    pub has_no_retention: bool,
    /// The chance that a request meets a fault.
    pub fault_rate: f64,
    /// Each file's rows, as `version/row`, as they must end up in the table.
    pub expected: Mutex<BTreeMap<String, Vec<String>>>,
    /// Who wrote each data file.
    pub writers: Mutex<HashMap<String, Weak<Life>>>,
    pub requests: AtomicU64,
    pub faults: AtomicU64,
    pub kills: AtomicU64,
    has_two_streams: bool,
    full_until: Mutex<Instant>,
    calm: AtomicBool,
}

/// The streams' options, but for those that name the table.
fn draw_options(random: &mut fastrand::Rng) -> Vec<(&'static str, &'static str)> {
    let mut options = vec![
        ("useManagedFileEvents", "true"),
        ("minFileAge", "0s"),
        ("backfillInterval", "0s"),
        ("minCommitInterval", "0s"),
    ];
    options.push(("maxFilesPerTrigger", ["1", "3", "8"][random.usize(..3)]));
    options.extend(random.bool().then_some(("maxStateBytes", "2k")));
    options.extend(match random.u8(..8) {
        0 => vec![("allowOverwrites", "true"), ("onOverwrite", "replace")],
        1 => vec![("allowOverwrites", "true")],
        2 => vec![
            ("cleanSource", "DELETE"),
            ("cleanSource.retentionDuration", "0s"),
        ],
        3 => vec![
            ("cleanSource", "MOVE"),
            ("cleanSource.retentionDuration", "0s"),
            ("cleanSource.moveDestination", "az://lake/done"),
        ],
        4 => vec![("maxFileAge", "3s")],
        5 => vec![("triggerInterval", "0s")],
        _ => vec![],
    });
    if random.u8(..3) == 0 {
        options.push(("partitionBy", "shard"));
        // A table that exists has no such column yet.
        options.push(("schemaHints", "shard STRING"));
    }
    options
}

impl World {
    pub async fn new(seed: u64, tables: Tables) -> Arc<Self> {
        let (mut random, lake) = (fastrand::Rng::with_seed(seed), Lake::default());
        let clock = Arc::new(FastClock::start());
        let mut options = draw_options(&mut random);
        let has_overwrites = options.iter().any(|option| option.0 == "onOverwrite");
        let catalog = (tables != Tables::ByPath).then(Arc::default);
        options.extend(tables.options("table"));
        if catalog.is_some() {
            options.push(("tableProperties.delta.checkpointInterval", "7"));
        }
        let has_no_retention = random.u8(..4) > 0 && catalog.is_none();
        if has_no_retention {
            let properties = json!({"delta.checkpointInterval": "7", "delta.deletedFileRetentionDuration": "interval 0 seconds"});
            lake.create_table(
                json!({"minReaderVersion": 1, "minWriterVersion": 2}),
                properties,
            )
            .await;
        }
        let store = Arc::new(FaultyStore {
            inner: lake.store(),
            plan: clock.clone(),
        });
        Arc::new(Self {
            auditor: Auditor::new(
                &lake,
                catalog.clone(),
                options.iter().any(|option| option.0 == "triggerInterval"),
            ),
            fault_rate: [0.01, 0.03, 0.06][random.usize(..3)],
            queue: Arc::new(MemoryQueue::new(clock.clone())),
            poison: Arc::new(MemoryQueue::new(clock.clone())),
            expected: Mutex::default(),
            writers: Mutex::default(),
            requests: 0.into(),
            faults: 0.into(),
            kills: 0.into(),
            has_two_streams: random.u8(..3) == 0,
            flows: (seed % 2 == 1).then(|| FlowOptions::draw(&mut random, tables, has_overwrites)),
            has_no_retention,
            full_until: Instant::now().into(),
            calm: false.into(),
            tables,
            catalog,
            seed,
            lake,
            clock,
            store,
            options,
        })
    }

    /// The streams of one process. Where there are two, they share the source, the queue and the
    /// table, and each takes half of the files.
    pub fn streams(
        &self,
        storage: impl Fn() -> Storage,
        more_options: &[(&str, &str)],
        tuning: &Tuning,
    ) -> Vec<Arc<Stream>> {
        let stream = |name, own_options: &[(&str, &str)]| {
            let options = [&self.options[..], own_options, more_options].concat();
            stream_in(storage(), name, &options, tuning.clone())
        };
        if !self.has_two_streams {
            return vec![stream("only", &[])];
        }
        vec![
            stream(
                "even",
                &[
                    ("pathGlobFilter", "*[02468].*"),
                    ("checkpoint", "az://lake/even"),
                ],
            ),
            stream(
                "odd",
                &[
                    ("pathGlobFilter", "*[13579].*"),
                    ("checkpoint", "az://lake/odd"),
                ],
            ),
        ]
    }

    /// The streams, in a process that meets no fault.
    pub fn sound_streams(self: &Arc<Self>) -> Vec<Arc<Stream>> {
        self.streams(|| self.sound_storage(), &[], &Tuning::default())
    }

    pub fn sound_storage(self: &Arc<Self>) -> Storage {
        self.storage(self.store.clone(), Arc::new(FastClock::start()))
    }

    /// Requests to the catalog, if there is one, meet the faults of `plan`.
    pub fn storage(self: &Arc<Self>, store: Store, plan: Arc<dyn Plan>) -> Storage {
        match self.catalog {
            Some(_) => catalog::storage(self, store, plan),
            None => Storage::over(store, self.clock.clone()),
        }
    }

    pub fn catalog(&self) -> &Catalog {
        self.catalog.as_ref().unwrap()
    }

    pub async fn rows_of(&self, table: &str) -> Vec<Value> {
        let named = self.catalog.as_ref().and_then(|it| it.folder_of(table));
        self.lake.rows_of(named.as_deref().unwrap_or(table)).await
    }

    /// For a while, no instance can write. Each can still read and delete.
    pub fn fill_up(&self, lasting: Duration) {
        *self.full_until.lock() = Instant::now() + lasting;
    }

    pub fn is_full(&self) -> bool {
        !self.is_calm() && Instant::now() < *self.full_until.lock()
    }

    pub fn has(&self, option: &str) -> bool {
        self.options.iter().any(|given| given.0 == option)
    }

    pub fn is_calm(&self) -> bool {
        self.calm.load(Ordering::SeqCst)
    }

    pub fn calm_down(&self) {
        self.calm.store(true, Ordering::SeqCst);
    }

    pub async fn upload(&self, name: &str, version: usize, random: &mut fastrand::Rng) {
        let rows: Vec<_> = (0..random.usize(1..5))
            .map(|row| format!("{version}/{row}"))
            .collect();
        let extra = (
            format!("extra{}", random.u8(..4)),
            [
                json!(1),
                json!(0.5),
                json!("text"),
                json!({"a": 1}),
                json!(null),
            ][random.usize(..5)]
            .clone(),
        );
        let lines: String = rows
            .iter()
            .map(|row| format!("{}\n", json!({"file": name, "row": row, "shard": &row[row.len() - 1..], &extra.0: extra.1})))
            .collect();
        self.lake.put(&format!("in/{name}"), lines).await;
        self.expected.lock().insert(name.into(), rows);
    }

    /// Notifications are dropped, repeated, delayed, and now and then early.
    pub async fn upload_files(&self) {
        let (mut random, mut names) = (fastrand::Rng::with_seed(!self.seed), Vec::<String>::new());
        // Flows make as many requests again.
        let slowdown = if self.flows.is_some() { 2 } else { 1 };
        let requests_per_upload = REQUESTS_PER_UPLOAD * slowdown as u64;
        for number in 0..FILES / slowdown {
            while self.requests.load(Ordering::Relaxed) < number as u64 * requests_per_upload {
                self.clock.sleep(Duration::from_millis(20)).await;
            }
            // An unknown extension is quarantined, until `retry` names the format.
            let new = format!(
                "{:02}-{number}.{}",
                random.u8(..40),
                if random.u8(..10) == 0 { "dat" } else { "json" }
            );
            let name = if self.has("onOverwrite") && number % 3 == 2 {
                names[random.usize(..names.len())].clone()
            } else {
                new
            };
            if random.u8(..10) == 0 {
                self.queue.put(&event(&name), Duration::ZERO);
                self.clock.sleep(Duration::from_millis(200)).await;
            }
            self.upload(&name, number, &mut random).await;
            for _ in 0..[0, 1, 1, 1, 2, 3][random.usize(..6)] {
                self.queue.put(
                    &event(&name),
                    Duration::from_millis(random.u64(..4).pow(4) * 10),
                );
            }
            names.push(name);
        }
    }
}
