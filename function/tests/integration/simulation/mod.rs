//! The real app, on several instances at once, over a store and a queue that fail in every way.
//!
//! A seed fixes the options, the files and each instance's sequence of faults. Threads are real, so
//! it does not fix how they interleave: a failing seed may need several runs to fail again.
//! `SEEDS=0..2000` chooses the seeds. The odd ones have flows too.

mod altering;
mod auditor;
mod catalog;
mod changing_files;
mod clock;
mod flows;
mod foreign;
mod instance;
mod keyed;
mod unloading;
mod world;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use auditor::Auditor;
use futures::StreamExt;
use instance::Instance;
use landfall_base::error::{Error, Result};
use landfall_storage::queue::Queue;
use tokio::task::JoinSet;
use world::{Tables, World};

const INSTANCES: usize = 3;
const SEEDS_AT_ONCE: usize = 4;

/// The seed's world, with tables by path, once `adapt` has changed its options.
async fn adapted_world(seed: u64, adapt: fn(&mut World)) -> Arc<World> {
    let mut shared = World::new(seed, Tables::ByPath).await;
    let world = Arc::get_mut(&mut shared).unwrap();
    adapt(world);
    let may_park = world.has("triggerInterval");
    world.auditor = Auditor::new(&world.lake, None, may_park);
    shared
}

/// They run until the world is calm.
fn start_instances(world: &Arc<World>) -> JoinSet<()> {
    let mut running = JoinSet::new();
    for slot in 0..INSTANCES as u64 {
        running.spawn(keep_running(world.clone(), slot));
    }
    running
}

/// Keeps one instance running, and starts another with an empty disk whenever it is killed.
async fn keep_running(world: Arc<World>, slot: u64) {
    for life in 0.. {
        let instance = Instance::new(&world, slot * 1000 + life);
        instance.run_until_killed_or_calm().await;
        if world.is_calm() {
            return;
        }
    }
}

/// Once the faults end, all must come right with no one's help, but for `retry` of what is quarantined.
async fn heal(world: &Arc<World>) {
    let instance = Instance::new(world, u64::MAX);
    let mut may_fail = true;
    for _ in 0..200 {
        match work_until_done(world, &instance).await {
            Ok(true) => return,
            Ok(false) => {}
            // The last write of an earlier instance can replace a log checkpoint while it is read.
            Err(Error::Retry(_)) if may_fail => may_fail = false,
            Err(error) => panic!("it failed with no fault: {error}"),
        }
        world.clock.sleep(Duration::from_millis(200)).await;
    }
    panic!("the queue never emptied");
}

/// False if messages are left, which may be hidden for now.
async fn work_until_done(world: &World, instance: &Instance) -> Result<bool> {
    instance.app.tick().await?;
    instance.drain().await?;
    if world.queue.length().await? + world.poison.length().await? > 0 {
        return Ok(false);
    }
    instance.app.tick().await?;
    instance.drain().await?;
    instance.retry().await?;
    instance.app.tick().await?;
    Ok(true)
}

/// How often each thing happened. The kills are among the faults.
type Counts = BTreeMap<&'static str, u64>;

fn common_counts(world: &World) -> Counts {
    Counts::from([
        ("faults", world.faults.load(Ordering::Relaxed)),
        ("kills", world.kills.load(Ordering::Relaxed)),
        ("commits", world.auditor.commits()),
    ])
}

async fn simulate(seed: u64, tables: Tables) -> Counts {
    let world = World::new(seed, tables).await;
    let mut running = start_instances(&world);
    running.spawn(foreign::write(world.clone()));
    let interference = world
        .flows
        .as_ref()
        .map(|_| tokio::spawn(keyed::interfere(world.clone())));
    world.upload_files().await;
    world.calm_down();
    running.join_all().await;
    let undeleted = match interference {
        Some(task) => task.await.unwrap(),
        None => Vec::new(),
    };
    heal(&world).await;
    world.auditor.final_audit(&world).await;
    if let Some(options) = &world.flows {
        keyed::audit(&world, &options.keyed, &undeleted).await;
        flows::audit(&world, options).await;
    }
    let mut counts = common_counts(&world);
    if tables != Tables::ByPath {
        world.catalog().audit(&world).await;
        let events = &world.catalog().events;
        let load = |count: &AtomicU64| count.load(Ordering::Relaxed);
        counts.extend([
            ("lost replies", load(&events.lost_replies)),
            ("conflicts", load(&events.conflicts)),
            ("full backlogs", load(&events.full_backlogs)),
            ("kills before publishing", load(&events.unpublished_kills)),
            ("renewed credentials", load(&events.renewals)),
        ]);
    }
    counts
}

fn simulate_all(seeds: Range<u64>, tables_of: fn(u64) -> Tables) -> Counts {
    run_seeds(seeds, |seed| simulate(seed, tables_of(seed)))
}

fn run_seeds<S>(seeds: Range<u64>, simulate: impl Fn(u64) -> S) -> Counts
where
    S: Future<Output = Counts> + Send + 'static,
{
    let run = async |seed| {
        let limited = tokio::time::timeout(Duration::from_secs(180), simulate(seed));
        (seed, tokio::spawn(limited).await)
    };
    let all = futures::stream::iter(seeds.clone())
        .map(run)
        .buffer_unordered(SEEDS_AT_ONCE)
        .collect::<Vec<_>>();
    let (mut totals, mut failures) = (Counts::new(), Vec::new());
    let runtime = landfall::cli::runtime().unwrap();
    for (seed, outcome) in runtime.block_on(all) {
        match outcome {
            Ok(Ok(counts)) => {
                for (what, count) in counts {
                    *totals.entry(what).or_default() += count;
                }
            }
            Ok(Err(_)) => failures.push(format!("seed {seed} never ended")),
            Err(panic) => failures.push(format!("seed {seed}: {panic}")),
        }
    }
    runtime.shutdown_timeout(Duration::from_secs(5));
    println!(
        "{} seeds, {} failed: {totals:?}",
        seeds.count(),
        failures.len()
    );
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert!(totals["faults"] > 0 && totals["commits"] > 0);
    totals
}

#[test]
fn every_file_lands_exactly_once_whatever_fails() {
    simulate_all(crate::support::seeds("SEEDS", 0..16), |_| Tables::ByPath);
}

#[test]
fn catalog_commits_lose_and_double_nothing_whatever_fails() {
    let tables_of = |seed| match seed % 5 {
        4 => Tables::External,
        _ => Tables::Managed,
    };
    let totals = simulate_all(crate::support::seeds("SEEDS", 0..6), tables_of);
    assert!(totals["renewed credentials"] > 0);
}
