//! The simulation, while an engineer alters the table again and again.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use async_trait::async_trait;
use landfall_base::error::Error;
use landfall_engine::stream::Tuning;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::world::World;
use super::{Counts, adapted_world, common_counts, foreign, heal, run_seeds, start_instances};
use crate::support::alter::Change;
use crate::support::queue::event;
use crate::support::store::{Fault, FaultyStore, Plan, Verb};

const SCHEMA: &str =
    "file STRING, row STRING, qty BIGINT, cust STRING, customer STRING, pin STRING";
const ROWS: usize = 3;
const FILES_PER_CHANGE: usize = 2;
const REQUESTS_PER_UPLOAD: u64 = 50;

fn changes(random: &mut fastrand::Rng) -> Vec<Change> {
    let mut changes = vec![
        Change::Type("qty STRING"),
        Change::Merge("customer INTO cust"),
        Change::Promote("late"),
        Change::Drop("pin"),
    ];
    random.shuffle(&mut changes);
    changes.push(Change::Type("qty DOUBLE"));
    changes
}

async fn upload(world: &World, number: usize) {
    let name = format!("{number}.json");
    let mut lines = String::new();
    for (row, qty) in [json!(2), json!(2.5), json!("n/a")].iter().enumerate() {
        let customer = ["cust", "customer"][(number + row) % 2];
        let row = row.to_string();
        let record =
            json!({"file": name, "row": row, "qty": qty, customer: name, "pin": 1, "late": 7});
        lines += &format!("{record}\n");
    }
    world.lake.put(&format!("in/{name}"), lines).await;
    world.queue.put(&event(&name), Duration::ZERO);
    let rows = (0..ROWS).map(|row| row.to_string()).collect();
    world.expected.lock().insert(name, rows);
}

async fn upload_in_step(world: &World, numbers: std::ops::Range<usize>) {
    for number in numbers {
        let enough = world.requests.load(Ordering::Relaxed) + REQUESTS_PER_UPLOAD;
        upload(world, number).await;
        while world.requests.load(Ordering::Relaxed) < enough {
            world.clock.sleep(Duration::from_millis(20)).await;
        }
    }
}

/// The engineer's faults. If reads failed too, hardly any attempt would get as far as its commit.
struct FailingWrites {
    random: Mutex<fastrand::Rng>,
}

#[async_trait]
impl Plan for FailingWrites {
    async fn fault(&self, verb: Verb, path: &str) -> Fault {
        let is_commit = verb == Verb::PutIfAbsent && path.contains("_delta_log/");
        match self.random.lock().u8(..if is_commit { 8 } else { 100 }) {
            _ if matches!(verb, Verb::Get | Verb::List) => Fault::None,
            0 => Fault::FailBefore,
            1 => Fault::FailAfter,
            2 => Fault::Late(Duration::from_millis(50)),
            3 if is_commit => Fault::ConflictAfter,
            _ => Fault::None,
        }
    }
}

/// Tries until the change is made.
async fn make(world: &Arc<World>, change: Change, step: usize) {
    let plan = Arc::new(FailingWrites {
        random: fastrand::Rng::with_seed(world.seed.rotate_left(8) ^ step as u64).into(),
    });
    let store = Arc::new(FaultyStore {
        inner: world.store.clone(),
        plan: plan.clone(),
    });
    let storage = || world.storage(store.clone(), plan.clone());
    let streams = world.streams(storage, &[], &Tuning::default());
    for attempt in 0.. {
        match change.make(&streams[0]).await {
            Ok(_) => return,
            // An earlier attempt was committed, and did not learn of it.
            Err(Error::Usage(cause)) if attempt > 0 && cause.contains("has no column") => return,
            Err(Error::Retry(_)) => {}
            Err(error) => panic!("{change:?} failed: {error}"),
        }
    }
}

/// Whenever a row was loaded, it must be as if the table had always had its last columns.
async fn audit_values(world: &World) {
    for row in world.rows_of("table").await {
        let (qty, rescued) = match row["row"].as_str() {
            Some("0") => (json!(2.0), Value::Null),
            Some("1") => (json!(2.5), Value::Null),
            Some(_) => {
                let rescued = json!({"qty": "n/a", "_file_path": row["_source_file"]});
                (Value::Null, rescued)
            }
            None => continue,
        };
        let stored = row["_rescued_data"].as_str().unwrap_or("null");
        let stored: Value = serde_json::from_str(stored).unwrap();
        let found = json!([
            row["qty"],
            stored,
            row["cust"],
            row["late"],
            row["customer"],
            row["pin"]
        ]);
        assert_eq!(found, json!([qty, rescued, row["file"], 7, null, null]));
    }
}

fn adapt(world: &mut World) {
    let left_out = [
        "partitionBy",
        "schemaHints",
        "triggerInterval",
        "maxFileAge",
    ];
    world.options.retain(|(name, _)| !left_out.contains(name));
    world.options.push(("schema", SCHEMA));
    world.flows = None;
}

async fn simulate(seed: u64) -> Counts {
    let world = adapted_world(seed, adapt).await;
    let mut running = start_instances(&world);
    running.spawn(foreign::write(world.clone()));
    upload_in_step(&world, 0..FILES_PER_CHANGE).await;
    while !world
        .rows_of("table")
        .await
        .iter()
        .any(|row| row["row"] == "0")
    {
        world.clock.sleep(Duration::from_millis(200)).await;
    }
    for (change, step) in changes(&mut fastrand::Rng::with_seed(!seed))
        .into_iter()
        .zip(1..)
    {
        let files = step * FILES_PER_CHANGE..(step + 1) * FILES_PER_CHANGE;
        tokio::join!(upload_in_step(&world, files), make(&world, change, step));
    }
    world.calm_down();
    running.join_all().await;
    heal(&world).await;
    world.auditor.final_audit(&world).await;
    audit_values(&world).await;

    let history = world.lake.actions("commitInfo").await;
    let count = |name| history.iter().filter(|it| it["operation"] == name).count() as u64;
    let mut counts = common_counts(&world);
    counts.extend([("alters", count("ALTER")), ("pauses", count("PAUSE"))]);
    counts
}

#[test]
fn alter_beside_running_streams_misses_no_row_whatever_fails() {
    run_seeds(crate::support::seeds("SEEDS", 0..2), simulate);
}
