//! A file that kills the process leaves no record by itself. So a marker names the files before they
//! are read, and is deleted afterwards. The markers that stay behind point to the culprit.
//!
//! A process can also end for reasons of its own, so a marker is only a strike against its files. A
//! process that is told to end takes its markers back, a slow reader shows that it is alive, and a
//! read that finishes clears its files.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{StreamExt, TryStreamExt};
use landfall_base::error::Result;
use landfall_base::time::Millis;
use landfall_storage as storage;
use object_store::path::Path;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::RwLock;

use super::Checkpoint;

const FOLDER: &str = "reading";
const LIST_EVERY: Duration = Duration::from_secs(30);
const FORGET_AFTER: Duration = Duration::from_secs(7 * 86_400);
const READS_AT_ONCE: usize = 32;
/// The marker of a file that is read alone is written again this often.
const HEARTBEAT: Duration = Duration::from_secs(2);
/// A reader whose marker does not change in this time is taken for dead.
const SILENCE: Duration = Duration::from_secs(5);
/// After this many deaths beside it alone, a file is the cause. A sound file met three in about one
/// of 250 random kills, and each further one is several times rarer.
const PROOF: usize = 6;

/// A file's full location, and the batch of its record when it was read. A new record is a fresh start.
#[derive(Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct MarkedFile(pub String, pub u64);

#[derive(Serialize, Deserialize)]
struct Marker {
    files: Vec<MarkedFile>,
}

/// How many other processes began to read a file and were not seen to finish.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Strikes {
    pub all: usize,
    /// Those of them that read no other file with it.
    pub alone: usize,
}

impl Strikes {
    pub fn prove_guilt(self) -> bool {
        self.alone >= PROOF
    }
}

/// Other processes' markers, as last listed.
#[derive(Default)]
struct Listed {
    at: Option<Instant>,
    markers: HashMap<Path, Arc<Marker>>,
    /// When each was last written.
    written: HashMap<Path, Millis>,
}

pub struct Suspects {
    checkpoint: Checkpoint,
    /// Starts the names of this process's markers.
    process: String,
    listed: Mutex<Listed>,
    /// Markers of reads that have ended. One that cannot be deleted now is tried again.
    ended: Arc<Mutex<Vec<Path>>>,
    /// Shared by the deletes of markers that are under way.
    deleting: Arc<RwLock<()>>,
    in_progress: Mutex<HashSet<Path>>,
    /// Shared by the writes of markers that are under way. It holds whether they have been withdrawn.
    withdrawn: Arc<RwLock<bool>>,
}

/// Notes that a read has ended, when dropped. A read that is cancelled has ended too, and its files
/// are not to blame.
struct ReadInProgress<'a> {
    suspects: &'a Suspects,
    marker: Path,
}

impl Drop for ReadInProgress<'_> {
    fn drop(&mut self) {
        self.suspects.in_progress.lock().remove(&self.marker);
        self.suspects.ended.lock().push(self.marker.clone());
    }
}

impl Suspects {
    pub fn new(checkpoint: &Checkpoint) -> Self {
        Self {
            checkpoint: checkpoint.clone(),
            process: uuid::Uuid::new_v4().simple().to_string(),
            listed: Mutex::default(),
            ended: Arc::default(),
            deleting: Arc::default(),
            in_progress: Mutex::default(),
            withdrawn: Arc::default(),
        }
    }

    /// For a checkpoint that has just been made, in which no process can have died yet. It stands for
    /// the first listing.
    pub fn presume_none(&self) {
        let now = self.checkpoint.clock.instant();
        self.listed.lock().at.get_or_insert(now);
    }

    /// The strikes against each file. No file is accused on a listing that may be out of date.
    pub async fn strikes(&self, files: &[MarkedFile]) -> Result<Vec<Strikes>> {
        let now = self.checkpoint.clock.instant();
        let is_recent = self
            .listed
            .lock()
            .at
            .is_some_and(|at| now - at < LIST_EVERY);
        let strikes = count_strikes(&self.listed.lock().markers, files);
        if is_recent && strikes.iter().all(|strikes| strikes.all == 0) {
            return Ok(strikes);
        }
        self.list_markers().await?;
        let strikes = count_strikes(&self.listed.lock().markers, files);
        if !strikes.iter().any(|strikes| strikes.prove_guilt()) {
            return Ok(strikes);
        }
        Ok(count_strikes(&self.markers_of_the_dead().await?, files))
    }

    /// Watches the markers for a while, and gives those that stay as they are.
    async fn markers_of_the_dead(&self) -> Result<HashMap<Path, Arc<Marker>>> {
        let before = self.listed.lock().written.clone();
        self.checkpoint.clock.sleep(SILENCE).await;
        self.list_markers().await?;
        let listed = self.listed.lock();
        let mut markers = listed.markers.clone();
        markers.retain(|path, _| before.get(path) == listed.written.get(path));
        Ok(markers)
    }

    /// Runs `reading` under a marker. That is deleted beside the commit, so call `wait_for_deletes`.
    pub async fn marking<T>(
        &self,
        files: Vec<MarkedFile>,
        reading: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let name = format!("{FOLDER}/{}-{:016x}", self.process, fastrand::u64(..));
        let read = ReadInProgress {
            suspects: self,
            marker: name.into(),
        };
        self.in_progress.lock().insert(read.marker.clone());
        let marker = Arc::new(Marker { files });
        let result = self.read_under(&read.marker, &marker, reading).await;
        drop(read);
        if result.is_ok() {
            self.acquit(&marker.files);
        }
        self.start_deletes().await;
        result
    }

    async fn read_under<T>(
        &self,
        path: &Path,
        marker: &Arc<Marker>,
        reading: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        self.write_marker(path, marker).await?;
        let is_alone = marker.files.len() == 1;
        let mut reading = std::pin::pin!(reading);
        loop {
            tokio::select! {
                result = &mut reading => return result,
                () = self.checkpoint.clock.sleep(HEARTBEAT), if is_alone => {
                    // A heartbeat that is lost makes one strike, of the many that it takes.
                    let _ = self.write_marker(path, marker).await;
                }
            }
        }
    }

    /// In a task of its own, so that `withdraw` can wait for a write whose read has been cancelled.
    async fn write_marker(&self, path: &Path, marker: &Arc<Marker>) -> Result<()> {
        let withdrawn = self.withdrawn.clone().read_owned().await;
        let (checkpoint, path, marker) = (self.checkpoint.clone(), path.clone(), marker.clone());
        let write = async move {
            if !*withdrawn {
                checkpoint.write(&path, &*marker).await?;
            }
            Ok(())
        };
        tokio::spawn(write).await?
    }

    /// These files have been read and the process lives, so what others met beside one of them alone was not its doing.
    fn acquit(&self, files: &[MarkedFile]) {
        let mut listed = self.listed.lock();
        let is_cleared =
            |marker: &Marker| matches!(&marker.files[..], [only] if files.contains(only));
        let cleared = listed.markers.extract_if(|_, marker| is_cleared(marker));
        self.ended.lock().extend(cleared.map(|(path, _)| path));
    }

    /// Deletes all of this process's markers, and writes no more. It is for a process that is about
    /// to end through no fault of a file.
    pub async fn withdraw(&self) {
        *self.withdrawn.write().await = true;
        let in_progress = self.in_progress.lock().clone();
        self.ended.lock().extend(in_progress);
        // One that is under way may fail, and is then tried again.
        self.wait_for_deletes().await;
        self.start_deletes().await;
        self.wait_for_deletes().await;
    }

    async fn start_deletes(&self) {
        let deleting = self.deleting.clone().read_owned().await;
        let (store, ended) = (self.checkpoint.store.clone(), self.ended.clone());
        let markers = std::mem::take(&mut *ended.lock());
        tokio::spawn(async move {
            if storage::delete_all(&store, markers.clone()).await.is_err() {
                ended.lock().extend(markers);
            }
            drop(deleting);
        });
    }

    pub async fn wait_for_deletes(&self) {
        drop(self.deleting.write().await);
    }

    async fn list_markers(&self) -> Result<()> {
        let clock = &self.checkpoint.clock;
        let mut markers = HashMap::new();
        let mut written = HashMap::new();
        let mut reads = Vec::new();
        for meta in storage::list(&self.checkpoint.store, FOLDER).await? {
            written.insert(meta.location.clone(), meta.last_modified.timestamp_millis());
            // A marker's content never changes, so it is read once.
            let known = self.listed.lock().markers.get(&meta.location).cloned();
            if meta.last_modified.timestamp_millis() < clock.ago(FORGET_AFTER) {
                self.ended.lock().push(meta.location);
            } else if let Some(marker) = known {
                markers.insert(meta.location, marker);
            } else if process_of(&meta.location) != self.process {
                reads.push(self.read_marker(meta.location));
            }
        }
        let mut reads = futures::stream::iter(reads).buffer_unordered(READS_AT_ONCE);
        while let Some(read) = reads.try_next().await? {
            markers.extend(read);
        }
        *self.listed.lock() = Listed {
            at: Some(clock.instant()),
            markers,
            written,
        };
        Ok(())
    }

    /// None if it has been deleted meanwhile, or is damaged.
    async fn read_marker(&self, path: Path) -> Result<Option<(Path, Arc<Marker>)>> {
        let marker = self.checkpoint.read_if_sound(&path).await?;
        Ok(marker.map(|marker| (path, Arc::new(marker))))
    }
}

fn process_of(marker: &Path) -> &str {
    let name = marker.filename().unwrap_or_default();
    name.split('-').next().unwrap_or_default()
}

/// A process counts once, so that one whose deletes fail does not frame a file.
fn count_strikes(markers: &HashMap<Path, Arc<Marker>>, files: &[MarkedFile]) -> Vec<Strikes> {
    #[derive(Default)]
    struct Readers<'a> {
        all: HashSet<&'a str>,
        alone: HashSet<&'a str>,
    }
    if markers.is_empty() {
        return vec![Strikes::default(); files.len()];
    }
    let mut by_file: HashMap<_, _> = files
        .iter()
        .map(|file| (file, Readers::default()))
        .collect();
    for (path, marker) in markers {
        for file in &marker.files {
            let Some(readers) = by_file.get_mut(file) else {
                continue;
            };
            readers.all.insert(process_of(path));
            if marker.files.len() == 1 {
                readers.alone.insert(process_of(path));
            }
        }
    }
    let strikes = |file| Strikes {
        all: by_file[file].all.len(),
        alone: by_file[file].alone.len(),
    };
    files.iter().map(strikes).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_strikes_once_and_only_against_the_record_that_it_read() {
        let marker = |name: &str, files: &[&str]| {
            let files = files
                .iter()
                .map(|path| MarkedFile((*path).into(), 0))
                .collect();
            (
                Path::from(format!("reading/{name}")),
                Arc::new(Marker { files }),
            )
        };
        let markers = HashMap::from([
            marker("one-1", &["a", "b"]),
            marker("one-2", &["a"]),
            marker("two-1", &["a", "b"]),
        ]);
        let files =
            [("a", 0), ("b", 0), ("a", 7)].map(|(path, batch)| MarkedFile(path.into(), batch));
        let strikes = |all, alone| Strikes { all, alone };
        assert_eq!(
            count_strikes(&markers, &files),
            [strikes(2, 1), strikes(2, 0), strikes(0, 0)]
        );
    }
}
