//! The simulation with someone who unloads files and reloads them, while their producer goes on
//! notifying and overwriting them. That person's commands meet faults and kills too, and are repeated.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use landfall_base::error::{Error, Result};
use landfall_engine::stream::{Intent, Stream};

use super::instance::Instance;
use super::world::World;
use super::{Counts, adapted_world, common_counts, flows, heal, run_seeds, start_instances};
use crate::support::queue::event;

const FILES: usize = 5;
const STEPS: usize = 10;
/// The faults end after this many, so that a slow machine's run is no longer than a fast one's.
const MOST_REQUESTS: u64 = 2500;

const WAYS_TO_LOAD_AGAIN: [&[(&str, &str)]; 4] = [
    &[("allowOverwrites", "true")],
    &[("allowOverwrites", "true"), ("onOverwrite", "replace")],
    &[("followAppends", "true")],
    &[],
];

#[derive(Clone, Copy)]
enum Command {
    Unload,
    Reload,
}

impl Command {
    /// False if the stream does not know the file yet, or could not read it.
    async fn try_on(self, stream: &Stream, name: &str) -> Result<bool> {
        if stream.views.latest().await?.is_none() {
            return Ok(false);
        }
        match self {
            Self::Unload => {
                let unload = stream.unload(name)?;
                let matches = unload.check().await?;
                if matches.to_unload + matches.unloaded_already == 0 {
                    return Ok(false);
                }
                unload.run().await?;
                Ok(true)
            }
            Self::Reload => {
                let reload = stream.read_again(Intent::Reload, Some(name))?;
                Ok(reload.run().await?.files_loaded > 0)
            }
        }
    }
}

struct Operator {
    world: Arc<World>,
    random: fastrand::Rng,
    process: Instance,
    /// The rows that a reload of each unloaded file would give.
    unloaded: BTreeMap<String, Vec<String>>,
    counts: Counts,
}

impl Operator {
    async fn work(&mut self) {
        // The instances' own engineers reload only the names that start with a digit.
        let name_of = |number| format!("u{number}.json");
        for number in 0..FILES {
            self.upload(&name_of(number), 0).await;
        }
        for step in 1..=STEPS {
            // The first file is left alone.
            let name = name_of(self.random.usize(1..FILES));
            if !self.unloaded.contains_key(&name) {
                if !self.repeat_until_done(Command::Unload, &name).await {
                    return;
                }
                self.expect_no_rows_of(&name);
                self.world.queue.put(&event(&name), Duration::ZERO);
                *self.counts.entry("unloads").or_default() += 1;
            } else if self.random.bool() {
                self.upload(&name, step).await;
                self.expect_no_rows_of(&name);
                *self.counts.entry("overwrites").or_default() += 1;
            } else {
                assert!(self.repeat_until_done(Command::Reload, &name).await);
                let rows = self.unloaded.remove(&name).unwrap();
                self.world.expected.lock().insert(name, rows);
                *self.counts.entry("reloads").or_default() += 1;
            }
        }
    }

    async fn upload(&mut self, name: &str, version: usize) {
        self.world.upload(name, version, &mut self.random).await;
        self.world.queue.put(&event(name), Duration::ZERO);
    }

    fn expect_no_rows_of(&mut self, name: &str) {
        let rows = self.world.expected.lock().remove(name).unwrap();
        self.unloaded.insert(name.into(), rows);
    }

    /// False if the instances have ended without loading the file.
    async fn repeat_until_done(&mut self, command: Command, name: &str) -> bool {
        loop {
            if self.world.requests.load(Ordering::Relaxed) > MOST_REQUESTS {
                self.world.calm_down();
            }
            if self.process.is_over() {
                self.process = Instance::new(&self.world, self.random.u64(..));
            }

            let is_its_own = |stream: &&Arc<Stream>| {
                let path = stream.config.source.file(name);
                stream.source.selector.wants(&path)
            };
            let stream = self.process.engineer.iter().find(is_its_own).unwrap();
            match command.try_on(stream, name).await {
                Ok(true) => return true,
                Ok(false) if self.world.is_calm() => return false,
                Err(error @ (Error::Stop(_) | Error::Usage(_))) => panic!("{name}: {error}"),
                Ok(false) | Err(_) => self.world.clock.sleep(Duration::from_millis(100)).await,
            }
        }
    }
}

fn adapt(world: &mut World) {
    // A file that is cleaned away or forgotten cannot be reloaded.
    let dropped = [
        "cleanSource",
        "maxFileAge",
        "allowOverwrites",
        "onOverwrite",
    ];
    let is_dropped = |name: &str| dropped.iter().any(|start| name.starts_with(start));
    world.options.retain(|(name, _)| !is_dropped(name));
    let way = WAYS_TO_LOAD_AGAIN[world.seed as usize % 4];
    world.options.extend(way);
}

async fn simulate(seed: u64) -> Counts {
    let world = adapted_world(seed, adapt).await;
    let running = start_instances(&world);
    let mut operator = Operator {
        world: world.clone(),
        random: fastrand::Rng::with_seed(!seed),
        process: Instance::new(&world, u64::MAX - 1),
        unloaded: BTreeMap::new(),
        counts: Counts::new(),
    };
    operator.work().await;
    world.calm_down();
    running.join_all().await;
    heal(&world).await;
    world.auditor.final_audit(&world).await;
    // The flow that writes by key cannot take rows back, so only its own `verify` is asked.
    if let Some(options) = &world.flows {
        flows::audit(&world, options).await;
    }
    operator.counts.extend(common_counts(&world));
    operator.counts
}

#[test]
fn an_unloaded_file_stays_out_until_it_is_reloaded_whatever_fails() {
    let totals = run_seeds(crate::support::seeds("SEEDS", 0..2), simulate);
    assert!(totals["unloads"] > 0);
}
