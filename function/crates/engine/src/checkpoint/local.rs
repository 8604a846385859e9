//! The records on local disk, in RocksDB. It holds only committed batches, and can always be thrown away.

use std::collections::BTreeMap;
use std::ops::Bound;

use landfall_base::error::{OrRetry, Result};
use rocksdb::{DB, Direction, IngestExternalFileOptions, IteratorMode, WriteBatch};

use super::database::{Database, Layer};
use super::records::{FileRecord, Range};

/// Records as stored, by path.
pub type Encoded = BTreeMap<Box<[u8]>, Box<[u8]>>;

/// The paths from `from` up to but not including `until`.
#[derive(Clone)]
pub struct Span {
    pub from: String,
    pub until: Option<String>,
}

impl Span {
    fn ends_before(&self, path: &[u8]) -> bool {
        self.until
            .as_ref()
            .is_some_and(|until| path >= until.as_bytes())
    }
}

pub struct Local {
    database: Database,
    /// While it is false, the recent layer is `recent_in_memory`, so that a new stream
    /// needs no database.
    is_recent_on_disk: bool,
    recent_in_memory: Encoded,
    /// The most bytes that `recent_in_memory` may hold.
    memory_budget: usize,
}

impl Local {
    pub fn new(memory_budget: usize) -> Self {
        Self {
            database: Database::default(),
            is_recent_on_disk: false,
            recent_in_memory: Encoded::new(),
            memory_budget,
        }
    }

    pub async fn clear_recent(&mut self) -> Result<()> {
        self.recent_in_memory.clear();
        if !std::mem::take(&mut self.is_recent_on_disk) {
            return Ok(());
        }
        let clear = |db: &mut DB| {
            let layer = Layer::Recent;
            db.drop_cf(layer.name()).or_retry()?;
            db.create_cf(layer.name(), &layer.options()).or_retry()
        };
        self.database.run(clear).await
    }

    pub async fn put_recent(&mut self, files: BTreeMap<String, FileRecord>) -> Result<()> {
        let mut files = files.into_iter();
        if !self.is_recent_on_disk && self.keep_in_memory(&mut files)? {
            return Ok(());
        }
        self.is_recent_on_disk = true;
        let earlier = std::mem::take(&mut self.recent_in_memory);
        let put = move |db: &mut DB| {
            let recent = Layer::Recent.of(db)?;
            let mut batch = WriteBatch::default();
            for (path, record) in earlier {
                batch.put_cf(recent, path, record);
            }
            for (path, record) in files {
                batch.put_cf(recent, path, serde_json::to_vec(&record)?);
            }
            db.write_without_wal(batch).or_retry()
        };
        self.database.run(put).await
    }

    /// Takes records until it is past its budget. Gives whether all were within that.
    fn keep_in_memory(
        &mut self,
        files: &mut impl Iterator<Item = (String, FileRecord)>,
    ) -> Result<bool> {
        let held = self.recent_in_memory.iter();
        let mut bytes: usize = held.map(|(path, record)| path.len() + record.len()).sum();
        for (path, record) in files {
            let record = serde_json::to_vec(&record)?;
            bytes += path.len() + record.len();
            self.recent_in_memory
                .insert(path.into_bytes().into(), record.into());
            if bytes > self.memory_budget {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Each path's record in one layer.
    pub async fn get(&self, layer: Layer, paths: Vec<String>) -> Result<Vec<Option<FileRecord>>> {
        if paths.is_empty() || self.is_in_memory(layer) {
            let mut records = Vec::with_capacity(paths.len());
            for path in paths {
                let encoded = self.recent_in_memory.get(path.as_bytes());
                records.push(encoded.map(|it| serde_json::from_slice(it)).transpose()?);
            }
            return Ok(records);
        }
        let get = move |db: &mut DB| {
            let family = layer.of(db)?;
            let mut records = Vec::with_capacity(paths.len());
            for path in paths {
                records.push(match db.get_pinned_cf(family, path).or_retry()? {
                    Some(record) => Some(serde_json::from_slice(&record)?),
                    None => None,
                });
            }
            Ok(records)
        };
        self.database.run(get).await
    }

    pub async fn records_in(&self, layer: Layer, span: Span) -> Result<Encoded> {
        if self.is_in_memory(layer) {
            return Ok(self.in_memory_within(&span));
        }
        self.database
            .run(move |db| read(db, layer, &span, usize::MAX))
            .await
    }

    /// For each span, whether the recent layer has a record in it.
    pub async fn has_recent_in(&self, spans: Vec<Span>) -> Result<Vec<bool>> {
        if self.is_in_memory(Layer::Recent) {
            let has_any = |span: &Span| !self.in_memory_within(span).is_empty();
            return Ok(spans.iter().map(has_any).collect());
        }
        let ask = move |db: &mut DB| {
            let mut answers = Vec::new();
            for span in spans {
                answers.push(!read(db, Layer::Recent, &span, 1)?.is_empty());
            }
            Ok(answers)
        };
        self.database.run(ask).await
    }

    /// Adds a range's SST file.
    pub async fn ingest(&self, sst: bytes::Bytes) -> Result<()> {
        let ingest = move |db: &mut DB| {
            let path = db.path().join("incoming-range");
            std::fs::write(&path, sst)?;
            let mut options = IngestExternalFileOptions::default();
            options.set_move_files(true);
            db.ingest_external_file_opts(&options, vec![path])
                .or_retry()
        };
        self.database.run(ingest).await
    }

    pub async fn evict(&self, range: Range) -> Result<()> {
        let evict = move |db: &mut DB| {
            db.delete_file_in_range(&range.first, &range.last)
                .or_retry()
        };
        self.database.run(evict).await
    }

    fn in_memory_within(&self, span: &Span) -> Encoded {
        let from = (Bound::Included(span.from.as_bytes()), Bound::Unbounded);
        let later = self.recent_in_memory.range::<[u8], _>(from);
        let within = later.take_while(|(path, _)| !span.ends_before(path));
        within
            .map(|(path, record)| (path.clone(), record.clone()))
            .collect()
    }

    fn is_in_memory(&self, layer: Layer) -> bool {
        layer == Layer::Recent && !self.is_recent_on_disk
    }
}

/// The first records of a span, up to `most`.
fn read(db: &DB, layer: Layer, span: &Span, most: usize) -> Result<Encoded> {
    let start = IteratorMode::From(span.from.as_bytes(), Direction::Forward);
    let mut records = Encoded::new();
    for entry in db.iterator_cf(layer.of(db)?, start).take(most) {
        let (path, record) = entry.or_retry()?;
        if span.ends_before(&path) {
            break;
        }
        records.insert(path, record);
    }
    Ok(records)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn recent_records_read_the_same_in_memory_and_once_they_have_outgrown_it() {
        let record = |rows| FileRecord {
            rows,
            ..FileRecord::default()
        };
        let span = |from: &str, until: &str| Span {
            from: from.into(),
            until: Some(until.into()),
        };
        for memory_budget in [0, 300, 10_000] {
            let mut local = Local::new(memory_budget);
            for batch in [[("a", 1), ("c", 2)], [("c", 3), ("e", 4)]] {
                let files = batch.map(|(path, rows)| (path.to_owned(), record(rows)));
                local.put_recent(files.into()).await.unwrap();
            }
            assert_eq!(local.is_recent_on_disk, memory_budget < 10_000);

            let paths = ["a", "b", "c", "e"].map(String::from).to_vec();
            let found = local.get(Layer::Recent, paths.clone()).await.unwrap();
            assert_eq!(
                found,
                [Some(1), None, Some(3), Some(4)].map(|it| it.map(record))
            );
            let within = local
                .records_in(Layer::Recent, span("c", "e"))
                .await
                .unwrap();
            assert_eq!(Vec::from_iter(within.keys().map(|path| &path[..])), [b"c"]);
            let touched = local.has_recent_in(vec![span("b", "c"), span("d", "f")]);
            assert_eq!(touched.await.unwrap(), [false, true]);

            local.clear_recent().await.unwrap();
            assert_eq!(
                local.get(Layer::Recent, paths).await.unwrap(),
                vec![None; 4]
            );
        }
    }
}
