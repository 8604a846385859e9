//! The simulation over files that do not stay as they land: they grow, go, come back and are overwritten.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;
use std::time::Duration;

use object_store::ObjectStoreExt;
use serde_json::json;

use super::world::World;
use super::{Counts, adapted_world, common_counts, foreign, heal, run_seeds, start_instances};
use crate::support::queue::event;

const FILES: usize = 6;
/// So many never go, one for each stream, since nothing is removed for a source that is empty.
const LASTING_FILES: usize = 2;
const CHANGES: u64 = 24;
/// The next change comes with the next commit, or else after this many requests.
const MOST_REQUESTS_PER_CHANGE: u64 = 150;

const NOTIFIED_APPENDS: &[(&str, &str)] = &[
    ("followAppends", "true"),
    ("useManagedFileEvents", "true"),
    // So no listing finds an append: only the look at the files that grew lately does.
    ("backfillInterval", "1 day"),
];
const DELETIONS: &[(&str, &str)] = &[("onDelete", "remove")];
const EVERYTHING: &[(&str, &str)] = &[
    ("followAppends", "true"),
    ("onDelete", "remove"),
    ("allowOverwrites", "true"),
    ("onOverwrite", "replace"),
];

/// All that a file's writer means to write, and how much of it has reached storage.
#[derive(Default)]
struct Draft {
    text: String,
    rows: Vec<String>,
    written: usize,
    is_in_source: bool,
}

struct Producer<'a> {
    world: &'a World,
    random: fastrand::Rng,
    drafts: BTreeMap<String, Draft>,
}

impl Producer<'_> {
    async fn produce(&mut self) {
        for step in 0..CHANGES {
            let number = match step as usize {
                first @ ..LASTING_FILES => first,
                _ => self.random.usize(..FILES),
            };
            self.change(number, step).await;
            self.let_the_instances_work().await;
        }
        for (name, mut draft) in std::mem::take(&mut self.drafts) {
            if draft.is_in_source {
                if draft.written < draft.text.len() {
                    draft.written = draft.text.len();
                    self.write(&name, &mut draft).await;
                }
                draft.rows.sort();
                self.world.expected.lock().insert(name, draft.rows);
            }
        }
    }

    async fn let_the_instances_work(&self) {
        let world = self.world;
        let requests = || world.requests.load(Ordering::Relaxed);
        let most_requests = requests() + MOST_REQUESTS_PER_CHANGE;
        let commits = world.auditor.commits();
        while world.auditor.commits() == commits && requests() < most_requests {
            world.clock.sleep(Duration::from_millis(20)).await;
        }
    }

    async fn change(&mut self, number: usize, step: u64) {
        let name = format!("{number}.json");
        let mut draft = self.drafts.remove(&name).unwrap_or_default();
        let world = self.world;
        let may_go = world.has("onDelete") && number >= LASTING_FILES && draft.is_in_source;
        match self.random.u8(..6) {
            0 | 1 if may_go => {
                let path = format!("in/{name}").into();
                world.lake.0.delete(&path).await.unwrap();
                draft.is_in_source = false;
            }
            2 if world.has("allowOverwrites") => {
                draft = Draft::default();
                self.grow(&name, &mut draft, step).await;
            }
            _ if world.has("followAppends") || draft.text.is_empty() => {
                self.grow(&name, &mut draft, step).await;
            }
            _ => self.write(&name, &mut draft).await,
        }
        self.drafts.insert(name, draft);
    }

    /// An append can end anywhere in a record. Some records are long, so that the file is read in ranges.
    async fn grow(&mut self, name: &str, draft: &mut Draft, step: u64) {
        for row in 0..self.random.usize(1..4) {
            let row = format!("{step}/{row}");
            let padding = "x".repeat([0, 0, 70_000][self.random.usize(..3)]);
            let line_end = ["\n", "\r\n"][self.random.usize(..2)];
            let record = json!({"row": row, "file": name, "padding": padding});
            draft.text += &format!("{record}{line_end}");
            draft.rows.push(row);
        }
        draft.written = match self.random.u8(..3) {
            0 if self.world.has("followAppends") => draft.text.len() - 1,
            1 if self.world.has("followAppends") => {
                self.random.usize(draft.written + 1..=draft.text.len())
            }
            _ => draft.text.len(),
        };
        self.write(name, draft).await;
    }

    /// Only a file's creation is notified.
    async fn write(&self, name: &str, draft: &mut Draft) {
        let content = &draft.text[..draft.written];
        self.world.lake.put(&format!("in/{name}"), content).await;
        if !draft.is_in_source && self.world.has("useManagedFileEvents") {
            self.world.queue.put(&event(name), Duration::ZERO);
        }
        draft.is_in_source = true;
    }
}

fn adapt(world: &mut World) {
    let kept = [
        "table",
        "minFileAge",
        "minCommitInterval",
        "maxFilesPerTrigger",
        "maxStateBytes",
    ];
    world.options.retain(|(name, _)| kept.contains(name));
    let changes = [NOTIFIED_APPENDS, DELETIONS, EVERYTHING][world.seed as usize % 3];
    world.options.extend(changes);
    world.flows = None;
}

async fn simulate(seed: u64) -> Counts {
    let world = adapted_world(seed, adapt).await;
    let mut running = start_instances(&world);
    running.spawn(foreign::write(world.clone()));
    let mut producer = Producer {
        world: &world,
        random: fastrand::Rng::with_seed(!seed),
        drafts: BTreeMap::new(),
    };
    producer.produce().await;
    world.calm_down();
    running.join_all().await;
    heal(&world).await;
    world.auditor.final_audit(&world).await;
    common_counts(&world)
}

#[test]
fn appends_and_deletions_lose_and_double_nothing_whatever_fails() {
    run_seeds(crate::support::seeds("SEEDS", 0..3), simulate);
}
