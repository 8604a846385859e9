//! The threads that read a batch's source files, judge their rows and write them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use arrow::array::{ArrayRef, RecordBatch};
use landfall_base::error::{Error, Result};
use landfall_base::memory::Hold;
use landfall_delta::{Add, Reader, Snapshot, Table, TableFile, Target, Writer};
use landfall_rows::schema::Schema;
use landfall_rows::schema::assign::Assignment;
use tokio::task::JoinSet;

use super::judge::Sink;
use super::keyed::{self, ChangeSender, Merger};
use super::write::{LoadedJudge, Written};
use crate::deadline::Deadline;
use crate::decode::{BackgroundOutput, Destination, Output, QUEUE_BYTES};

/// What the workers of one job have in common.
pub(super) struct Shared {
    pub source_table: Table,
    pub source: Snapshot,
    /// Each with its version of the source.
    pub files: Vec<(TableFile, u64)>,
    pub next_file: AtomicUsize,
    pub is_called_off: AtomicBool,
    pub deadline: Deadline,
    pub table: Target,
    pub rejects: Target,
    pub rejects_schema: Arc<Schema>,
    /// Whether each worker has a second thread, which writes its accepted rows.
    pub encodes_beside: bool,
    pub loaded: LoadedJudge,
}

/// Ends the workers when one fails, or when nobody waits for them any more.
struct CallOff(Arc<Shared>);

impl Drop for CallOff {
    fn drop(&mut self) {
        self.0.is_called_off.store(true, Ordering::Relaxed);
    }
}

/// With a `merger`, the accepted rows go to that, on a thread of its own.
pub(super) async fn run_workers(
    shared: &Arc<Shared>,
    count: usize,
    merger: Option<Merger>,
) -> Result<Written> {
    let mut workers = JoinSet::new();
    let sender = merger.map(|merger| start_merger(merger, shared.clone(), &mut workers));
    // The last worker gets the sender itself, since the merger waits until none is left.
    for sender in std::iter::repeat_n(sender, count) {
        let shared = shared.clone();
        workers.spawn_blocking(move || shared.work(sender));
    }
    let mut call_off = Some(CallOff(shared.clone()));
    let mut failure = None;
    let mut all = Written {
        schema: shared.loaded.judge.schema().clone(),
        ..Written::default()
    };
    while let Some(ended) = workers.join_next().await {
        match ended.map_err(Error::from).flatten() {
            Ok(part) => {
                all.adds.extend(part.adds);
                all.rejects.extend(part.rejects);
                all.hours.merge(&part.hours);
                all.files_read += part.files_read;
                all.merged = all.merged.or(part.merged);
            }
            Err(error) => {
                // One that was called off may end before the one that failed.
                if matches!(failure, None | Some(Error::Interrupted)) {
                    failure = Some(error);
                }
                drop(call_off.take());
            }
        }
    }
    failure.map_or(Ok(all), Err)
}

fn start_merger(
    merger: Merger,
    shared: Arc<Shared>,
    workers: &mut JoinSet<Result<Written>>,
) -> ChangeSender {
    let (sender, changes) = keyed::channel(&merger.layout);
    workers.spawn_blocking(move || {
        let merged = merger.run(changes, &shared.is_called_off)?;
        Ok(Written {
            adds: [&merged.inserted[..], &merged.updated].concat(),
            merged: Some(merged),
            ..Written::default()
        })
    });
    sender
}

impl Shared {
    /// Files are taken in order and each is finished, so those that get read are the first ones.
    fn work(&self, changes: Option<ChangeSender>) -> Result<Written> {
        let LoadedJudge {
            judge, reservation, ..
        } = &self.loaded;
        let columns = (0..self.source.schema.fields.len()).collect();
        let reader = Reader::new(&self.source_table, &self.source, columns);
        let mut writers = Writers::new(self, changes)?;
        let mut written = Written::default();
        while let Some(index) = self.take_file() {
            let (file, version) = &self.files[index];
            if let Accepted::ToMerge(changes) = &mut writers.accepted {
                changes.begin_file(index);
            }
            let mut hearing = judge.hear(*version, &mut writers);
            reader.read(file, reservation, |rows| {
                if self.is_called_off.load(Ordering::Relaxed) {
                    return Err(Error::Interrupted);
                }
                hearing.take(&rows)?;
                Ok(true)
            })?;
            written.hours.add(file.modified(), &hearing.finish()?);
            written.files_read += 1;
        }
        written.adds = writers.accepted.finish()?;
        written.rejects = writers.rejects.finish()?;
        Ok(written)
    }

    fn take_file(&self) -> Option<usize> {
        let has_begun = self.next_file.load(Ordering::SeqCst) > 0;
        if has_begun && self.deadline.has_passed() {
            return None;
        }
        let index = self.next_file.fetch_add(1, Ordering::SeqCst);
        (index < self.files.len()).then_some(index)
    }
}

/// Where a worker's accepted rows go.
enum Accepted {
    Written(Output),
    WrittenBeside(BackgroundOutput),
    ToMerge(ChangeSender),
}

impl Accepted {
    fn finish(self) -> Result<Vec<Add>> {
        match self {
            Self::Written(mut output) => output.finish(),
            Self::WrittenBeside(output) => output.finish(),
            Self::ToMerge(_) => Ok(Vec::new()),
        }
    }
}

struct Writers {
    accepted: Accepted,
    rejects: Writer,
    rejects_assignment: Assignment,
    idle_bytes: usize,
    memory: Hold,
}

impl Writers {
    fn new(shared: &Shared, changes: Option<ChangeSender>) -> Result<Self> {
        let schema = Arc::new(shared.loaded.judge.schema().clone());
        let table = Destination::Table(shared.table.clone());
        let output = Output::new(&table, &schema, &shared.loaded.reservation);
        let mut idle_bytes = Writer::idle_memory(&schema);
        let accepted = match changes {
            Some(changes) => Accepted::ToMerge(changes),
            None if shared.encodes_beside => {
                idle_bytes += QUEUE_BYTES;
                Accepted::WrittenBeside(BackgroundOutput::start(output)?)
            }
            None => Accepted::Written(output),
        };
        Ok(Self {
            idle_bytes,
            accepted,
            rejects: Writer::new(shared.rejects.clone(), shared.rejects_schema.clone()),
            rejects_assignment: Assignment::new(&shared.rejects_schema),
            memory: shared.loaded.reservation.empty_hold(),
        })
    }

    /// An output counts its own buffers.
    fn count_memory(&mut self) {
        let buffered = self.rejects.buffered_memory();
        self.memory.record(self.idle_bytes + buffered);
    }
}

impl Sink for Writers {
    fn accept(&mut self, rows: &RecordBatch, notes: &[ArrayRef]) -> Result<()> {
        match &mut self.accepted {
            Accepted::Written(output) => output.write(rows.clone())?,
            Accepted::WrittenBeside(output) => {
                output.write(vec![rows.clone()], rows.get_array_memory_size())?;
            }
            Accepted::ToMerge(changes) => changes.send(rows, notes)?,
        }
        self.count_memory();
        Ok(())
    }

    fn reject(&mut self, rejects: &RecordBatch) -> Result<()> {
        let rows = self.rejects_assignment.convert(rejects)?;
        if let Some((_, cause)) = self.rejects_assignment.misfits(&rows).first() {
            return Err(Error::Stop(format!(
                "the rejects table cannot take a row: {cause}"
            )));
        }
        self.rejects.write(&rows)?;
        self.count_memory();
        Ok(())
    }

    fn stop(&mut self, cause: String) -> Result<()> {
        Err(Error::Stop(cause))
    }
}
