//! Streams that know millions of files.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use futures::TryStreamExt;
use landfall_base::input::Stamp;
use landfall_engine::checkpoint::{FORMAT_VERSION, FileRecord, Metadata};
use landfall_engine::discovery::Candidate;
use landfall_engine::stream::{Intent, Stream, Tuning};
use landfall_rows::schema::Schema;
use landfall_storage::Storage;
use landfall_storage::SystemClock;
use object_store::local::LocalFileSystem;

use crate::store::{Fault, FaultyStore, Plan, Verb};
use crate::{median, run_binary, stream};

/// 40,000 files an hour.
fn dated(number: u64) -> String {
    let time =
        chrono::DateTime::from_timestamp(1_772_323_200 + (number * 9 / 100) as i64, 0).unwrap();
    format!("{}/telemetry-{number:09}.json", time.format("%Y/%m/%d/%H"))
}

/// Gives a stream a table and a checkpoint that knows these files, which are in order.
async fn seed(stream: &Stream, files: impl Iterator<Item = (String, Stamp)>) {
    let table = stream
        .table
        .create(
            &Schema {
                fields: stream.config.options.rules.lineage_fields(),
                ..Schema::default()
            },
            &Default::default(),
        )
        .await
        .unwrap();
    let record = |(name, stamp): (String, Stamp)| {
        let (time, hash) = (stamp.modified, Some(format!("{:032x}", fastrand::u128(..))));
        let record = FileRecord {
            discovery_time: time + fastrand::i64(0..2000),
            commit_time: time / 5000 * 5000,
            rows: stamp.size / 288,
            ..FileRecord::default()
        };
        (
            stream.config.source.file(&name),
            FileRecord {
                stamp,
                hash,
                ..record
            },
        )
    };
    stream
        .checkpoint
        .seed(
            files.map(record),
            Tuning::default().state_layout.files_per_range,
        )
        .await
        .unwrap();
    let metadata = Metadata {
        format_version: FORMAT_VERSION,
        stream_id: 1,
        table_id: table.id().into(),
        settings: stream.config.settings.clone(),
        created: 0,
        include_existing_files: true,
        adopted: true,
        dependants: Vec::new(),
    };
    stream.checkpoint.create(&metadata).await.unwrap();
}

fn made_up_stamp(number: u64) -> Stamp {
    Stamp::new(
        fastrand::u64(20_000..60_000),
        &format!("0x8DC{:012X}", number * 900_000 + fastrand::u64(..900_000)),
        1_772_323_200_000 + number as i64 * 90,
    )
}

fn bytes_in(path: &Path) -> u64 {
    match path.read_dir() {
        Ok(entries) => entries.flatten().map(|entry| bytes_in(&entry.path())).sum(),
        Err(_) => path.metadata().map_or(0, |metadata| metadata.len()),
    }
}

fn local_state_bytes() -> u64 {
    let folders = std::env::temp_dir().read_dir().unwrap().flatten();
    folders
        .filter(|entry| {
            entry
                .file_name()
                .to_string_lossy()
                .starts_with("landfall-state-")
        })
        .map(|entry| bytes_in(&entry.path()))
        .sum()
}

/// Counts the bytes that are read from the checkpoint, and watches the local disk.
struct Meter {
    root: std::path::PathBuf,
    fetched: AtomicU64,
    most_on_disk: AtomicU64,
}

#[async_trait]
impl Plan for Meter {
    async fn fault(&self, verb: Verb, path: &str) -> Fault {
        if verb == Verb::Get && path.starts_with("table_checkpoint") {
            self.fetched
                .fetch_add(bytes_in(&self.root.join(path)), Ordering::Relaxed);
            self.most_on_disk
                .fetch_max(local_state_bytes(), Ordering::Relaxed);
        }
        Fault::None
    }
}

/// Commits new files on a cold instance. Gives the seconds, the MB fetched and the most MiB on disk.
async fn first_commit(root: &Path, names: Vec<String>, options: &[(&str, &str)]) -> [f64; 3] {
    for name in &names {
        std::fs::create_dir_all(root.join("in").join(name).parent().unwrap()).unwrap();
        std::fs::write(root.join("in").join(name), r#"{"id": 1}"#).unwrap();
    }
    let meter = Arc::new(Meter {
        root: root.into(),
        fetched: 0.into(),
        most_on_disk: 0.into(),
    });
    let store = FaultyStore {
        inner: Arc::new(LocalFileSystem::new_with_prefix(root).unwrap()),
        plan: meter.clone(),
    };
    let (began, cold) = (
        Instant::now(),
        stream(
            "az://lake",
            Storage::over(Arc::new(store), Arc::new(SystemClock)),
            options,
        ),
    );
    let report = cold
        .loader
        .load(
            names
                .iter()
                .map(|name| Candidate::named(cold.config.source.file(name)))
                .collect(),
            Intent::Load,
        )
        .await
        .unwrap();
    assert_eq!(report.files_loaded, names.len() as u64);
    [
        began.elapsed().as_secs_f64(),
        meter.fetched.load(Ordering::Relaxed) as f64 / 1e6,
        meter.most_on_disk.load(Ordering::Relaxed) as f64 / 1_048_576.0,
    ]
}

async fn seeded(count: u64, name: impl Fn(u64) -> String) -> tempfile::TempDir {
    let root = tempfile::tempdir().unwrap();
    let store = Arc::new(LocalFileSystem::new_with_prefix(root.path()).unwrap());
    seed(
        &stream(
            "az://lake",
            Storage::over(store, Arc::new(SystemClock)),
            &[],
        ),
        (0..count).map(|number| (name(number), made_up_stamp(number))),
    )
    .await;
    println!(
        "{count} files make {:.1} MB of state",
        bytes_in(&root.path().join("table_checkpoint")) as f64 / 1e6
    );
    root
}

pub async fn cold_start() {
    for count in [10_000, 10_000_000] {
        let root = seeded(count, dated).await;
        // The next name is past every range. A late file falls inside one, which must be fetched.
        for (kind, first) in [("the next file", count), ("a late file", count - 9000)] {
            let mut runs = Vec::new();
            for number in first..first + 7 {
                runs.push(
                    first_commit(
                        root.path(),
                        vec![dated(number).replace(".json", "-new.json")],
                        &[],
                    )
                    .await,
                );
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
            let [seconds, fetched] =
                [0, 1].map(|index| median(runs.iter().map(|run| run[index]).collect()));
            println!(
                "  dated, {kind}: first commit after {:.0} ms and {fetched:.2} MB",
                seconds * 1e3
            );
        }
    }
    let step = u128::MAX / 10_000_000;
    let root = seeded(10_000_000, |number| {
        format!(
            "{:032x}.json",
            u128::from(number) * step + fastrand::u128(..step)
        )
    })
    .await;
    let names = (0..1000)
        .map(|_| format!("{:032x}.json", fastrand::u128(..)))
        .collect();
    let [seconds, fetched, disk] =
        first_commit(root.path(), names, &[("maxStateBytes", "128m")]).await;
    println!(
        "  random, 1,000 files: first commit after {seconds:.1} s and {fetched:.0} MB; at most {disk:.1} MiB on disk, of a budget of 128"
    );
}

pub async fn listing() {
    for count in [100_000, 1_000_000] {
        let root = tempfile::tempdir().unwrap();
        let path = |number| root.path().join("in").join(dated(number));
        for number in 0..count {
            // Links are quicker to make than files. A file can have only so many.
            if number % 40_000 == 0 {
                std::fs::create_dir_all(path(number).parent().unwrap()).unwrap();
                std::fs::write(path(number), "{}").unwrap();
            } else {
                std::fs::hard_link(path(number / 40_000 * 40_000), path(number)).unwrap();
            }
        }
        let known = stream(
            root.path().to_str().unwrap(),
            Storage::from_environment().unwrap(),
            &[],
        );
        let pages: Vec<_> = known
            .source
            .place
            .list(None, None)
            .try_collect()
            .await
            .unwrap();
        seed(
            &known,
            pages
                .into_iter()
                .flat_map(|page| page.files)
                .map(|file| (file.relative, file.stamp)),
        )
        .await;
        let (seconds, peak) = run_binary(root.path(), "nothing new");
        println!("listing {count} known files: {seconds:.1} s, peak {peak:.0} MiB");
    }
}
