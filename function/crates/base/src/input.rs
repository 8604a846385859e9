//! One version of a file, read from blocking threads. Storage makes it, and a format reads it.

use std::collections::VecDeque;
use std::io::{self, BufRead, ErrorKind, Read};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use bytes::{Buf, Bytes};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{Xxh3, xxh3_128};

use crate::error::{Error, Result};
use crate::memory::{Hold, Reservation, Shortage};
use crate::time::Millis;

const CHUNK: u64 = 4 << 20;
const CHUNKS_AHEAD: usize = 3;
/// The most that a [`Reader`] holds of a file that stays in storage.
pub const READER_BYTES: usize = CHUNK as usize * (CHUNKS_AHEAD + 1);
/// So small a chunk is still in the processor's cache when it is used, and its memory serves for the next.
const LOCAL_CHUNK: u64 = 128 << 10;
const PEEK_CHUNK: u64 = 16 << 10;

/// What tells one version of a file from another.
#[derive(Debug, Clone, Default, PartialEq, Hash, Serialize, Deserialize)]
pub struct Stamp {
    pub size: u64,
    /// Without quotes, which Azure gives in some answers and not in others.
    pub etag: String,
    pub modified: Millis,
}

impl Stamp {
    pub fn new(size: u64, etag: &str, modified: Millis) -> Self {
        Self {
            size,
            etag: etag.trim_matches('"').into(),
            modified,
        }
    }
}

/// A read that is under way. Calling it waits for the bytes.
pub type PendingRead = Box<dyn FnOnce() -> Result<Bytes> + Send>;

/// The bytes of a file that stays in storage. A read fails if the file has changed.
pub trait Content: Send + Sync {
    /// `range` is within the file, and is not empty.
    fn read(&self, range: Range<u64>) -> Result<Bytes>;

    /// Starts a read in the background, where storage is far enough away for that to pay.
    fn start_read(&self, _range: Range<u64>) -> Option<PendingRead> {
        None
    }

    /// Whether a read costs no request, so that many small ones are better than a few large ones.
    fn is_local(&self) -> bool {
        false
    }
}

enum Body {
    InMemory(Bytes),
    InStorage(Box<dyn Content>),
}

struct Shared {
    body: Body,
    stamp: Stamp,
    limits: Arc<Limits>,
    bytes_read: ByteCount,
}

/// How many of a file's bytes its readers have taken. Those that are read twice count twice.
#[derive(Clone, Default)]
pub struct ByteCount(Arc<AtomicU64>);

impl ByteCount {
    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }

    fn add(&self, bytes: u64) {
        self.0.fetch_add(bytes, Ordering::Relaxed);
    }
}

/// The time and memory that reading a file may take, and what first stopped it.
#[derive(Default)]
struct Limits {
    deadline: Mutex<Option<Instant>>,
    reservation: OnceLock<Reservation>,
    shortage: OnceLock<Shortage>,
    failure: OnceLock<Error>,
}

impl Limits {
    /// Remembers a failure, and gives the first that there was.
    fn fail(&self, error: Error) -> Error {
        self.failure.get_or_init(|| error).clone()
    }
}

/// Memory that a reader holds for a file. It counts against the budget until this is dropped.
#[must_use = "the bytes count only while this lives"]
pub struct Held {
    /// None if the file is read outside the budget.
    hold: Option<Hold>,
    limits: Arc<Limits>,
}

impl Held {
    /// Says that the reader is about to hold `bytes` in all. See [`Input::hold`].
    pub fn resize(&mut self, bytes: usize) -> Result<()> {
        let Some(hold) = &mut self.hold else {
            return Ok(());
        };
        hold.resize(bytes).map_err(|shortage| {
            self.limits.shortage.get_or_init(|| shortage);
            self.limits.fail(shortage.into())
        })
    }

    /// Says that the reader is about to hold `bytes` more.
    pub fn grow(&mut self, bytes: usize) -> Result<()> {
        let held = self.hold.as_ref().map_or(0, Hold::bytes);
        self.resize(held.saturating_add(bytes))
    }
}

#[derive(Clone)]
pub struct Input(Arc<Shared>);

impl Input {
    fn new(body: Body, stamp: Stamp) -> Self {
        Self(Arc::new(Shared {
            body,
            stamp,
            limits: Arc::default(),
            bytes_read: ByteCount::default(),
        }))
    }

    pub fn in_memory(bytes: Bytes, stamp: Stamp) -> Self {
        Self::new(Body::InMemory(bytes), stamp)
    }

    pub fn in_storage(content: impl Content + 'static, stamp: Stamp) -> Self {
        Self::new(Body::InStorage(Box::new(content)), stamp)
    }

    /// Bytes that are no file of their own, such as a file's unpacked content.
    pub fn from_bytes(bytes: Bytes) -> Self {
        let stamp = Stamp::new(bytes.len() as u64, "", 0);
        Self::in_memory(bytes, stamp)
    }

    /// Bytes that were made from this file, such as its unpacked content. They share its limits of
    /// time and memory, and its failure.
    pub fn derived(&self, bytes: Bytes) -> Self {
        Self(Arc::new(Shared {
            stamp: Stamp::new(bytes.len() as u64, "", 0),
            body: Body::InMemory(bytes),
            limits: self.0.limits.clone(),
            bytes_read: ByteCount::default(),
        }))
    }

    /// A member of this archive, as a file. It shares as much as [`Self::derived`] does.
    pub fn member(&self, content: impl Content + 'static, size: u64) -> Self {
        Self(Arc::new(Shared {
            stamp: Stamp::new(size, "", self.stamp().modified),
            body: Body::InStorage(Box::new(content)),
            limits: self.0.limits.clone(),
            bytes_read: ByteCount::default(),
        }))
    }

    /// Some of this file's bytes, as a file. They share its limits of time and memory, and its failure.
    pub fn part(&self, range: Range<u64>) -> Self {
        if let Body::InMemory(bytes) = &self.0.body {
            return self.derived(bytes.slice(range.start as usize..range.end as usize));
        }
        let content = Shifted {
            whole: self.clone(),
            start: range.start,
        };
        Self(Arc::new(Shared {
            stamp: Stamp::new(range.end - range.start, "", 0),
            body: Body::InStorage(Box::new(content)),
            limits: self.0.limits.clone(),
            bytes_read: self.bytes_read(),
        }))
    }

    pub fn stamp(&self) -> &Stamp {
        &self.0.stamp
    }

    pub fn size(&self) -> u64 {
        self.0.stamp.size
    }

    /// It goes on counting, and does not keep the file open.
    pub fn bytes_read(&self) -> ByteCount {
        self.0.bytes_read.clone()
    }

    pub fn limit_time(&self, limit: Option<Duration>) {
        *self.0.limits.deadline.lock() = limit.and_then(|limit| Instant::now().checked_add(limit));
    }

    /// Moves the time limit back, after a wait that was not the file's fault.
    pub fn extend_time(&self, waited: Duration) {
        if let Some(deadline) = self.0.limits.deadline.lock().as_mut() {
            *deadline += waited;
        }
    }

    /// The most bytes of the file itself that are in memory while it is read from start to end.
    pub fn buffered_bytes(&self) -> usize {
        match &self.0.body {
            Body::InMemory(bytes) => bytes.len(),
            Body::InStorage(_) => READER_BYTES,
        }
    }

    /// Makes what readers hold for this file count against `reservation`. Only the first call has effect.
    pub fn draw_on(&self, reservation: &Reservation) {
        self.0
            .limits
            .reservation
            .get_or_init(|| reservation.clone());
    }

    /// Says that the reader is about to hold `bytes`, until it drops what this gives. It never waits.
    ///
    /// On an error the reader stops, and may pass it on in any form. The file is then read again
    /// alone, or quarantined if it cannot fit even so. A call takes a lock, so make one for each
    /// buffer or each megabyte, and not for each value.
    pub fn hold(&self, bytes: usize) -> Result<Held> {
        let limits = self.0.limits.clone();
        let hold = limits.reservation.get().map(Reservation::empty_hold);
        let mut held = Held { hold, limits };
        held.resize(bytes)?;
        Ok(held)
    }

    /// Why memory was first refused, if it was.
    pub fn shortage(&self) -> Option<Shortage> {
        self.0.limits.shortage.get().copied()
    }

    /// The first failure of storage, time or memory. Parsers pass it on as a failure of their own,
    /// which would quarantine a sound file, so the caller asks here first.
    pub fn failure(&self) -> Option<Error> {
        self.0.limits.failure.get().cloned()
    }

    /// For work that goes on long without reading.
    pub fn check_time(&self) -> io::Result<()> {
        self.watch(|| Ok(()))
    }

    /// Runs a read, holds it to the time limit, and remembers its failure.
    fn watch<T>(&self, read: impl FnOnce() -> Result<T>) -> io::Result<T> {
        let began = Instant::now();
        let mut result = read();
        if let Some(deadline) = self.0.limits.deadline.lock().as_mut() {
            if began > *deadline && result.is_ok() {
                result = Err(Error::quarantine(
                    "reading it takes longer than `maxFileDuration`. Run `landfall retry` on a \
                     machine with more time",
                ));
            }
            // Slow storage is not the file's fault.
            *deadline += began.elapsed();
        }
        result.map_err(|error| io::Error::other(self.0.limits.fail(error)))
    }

    fn fetch(&self, range: Range<u64>) -> Result<Bytes> {
        match &self.0.body {
            _ if range.is_empty() => Ok(Bytes::new()),
            Body::InMemory(bytes) => Ok(bytes.slice(range.start as usize..range.end as usize)),
            Body::InStorage(content) => content.read(range),
        }
    }

    pub fn bytes(&self, start: u64, length: u64) -> io::Result<Bytes> {
        match start.checked_add(length).filter(|end| *end <= self.size()) {
            Some(end) => {
                self.0.bytes_read.add(length);
                self.watch(|| self.fetch(start..end))
            }
            None => Err(io::Error::new(
                ErrorKind::UnexpectedEof,
                "the file points past its own end",
            )),
        }
    }

    /// Reads to the end, with requests in flight ahead of the reader.
    pub fn reader(&self) -> Reader {
        Reader {
            input: self.clone(),
            next: 0,
            chunk: if self.is_local() { LOCAL_CHUNK } else { CHUNK },
            chunks_ahead: CHUNKS_AHEAD,
            current: Bytes::new(),
            pending: VecDeque::new(),
        }
    }

    /// Reads from `start` in small steps, for a reader that will not go far.
    pub fn peek_from(&self, start: u64) -> Reader {
        Reader {
            next: start,
            chunk: PEEK_CHUNK,
            chunks_ahead: 0,
            ..self.reader()
        }
    }

    /// Whether the whole file is held, so that reading it again costs no request.
    pub fn is_in_memory(&self) -> bool {
        matches!(self.0.body, Body::InMemory(_))
    }

    fn is_local(&self) -> bool {
        matches!(&self.0.body, Body::InStorage(content) if content.is_local())
    }

    /// A hash of the content. For a file that is not in memory it costs another read.
    pub fn content_hash(&self) -> Result<String> {
        let hash = match &self.0.body {
            Body::InMemory(bytes) => xxh3_128(bytes),
            Body::InStorage(content) => {
                let mut hasher = Xxh3::new();
                for start in (0..self.size()).step_by(CHUNK as usize) {
                    hasher.update(&content.read(start..self.size().min(start + CHUNK))?);
                }
                hasher.digest128()
            }
        };
        Ok(format!("{hash:032x}"))
    }
}

/// A file's bytes from `start` on.
struct Shifted {
    whole: Input,
    start: u64,
}

impl Content for Shifted {
    fn read(&self, range: Range<u64>) -> Result<Bytes> {
        self.whole
            .fetch(self.start + range.start..self.start + range.end)
    }

    fn start_read(&self, range: Range<u64>) -> Option<PendingRead> {
        let Body::InStorage(content) = &self.whole.0.body else {
            return None;
        };
        content.start_read(self.start + range.start..self.start + range.end)
    }

    fn is_local(&self) -> bool {
        self.whole.is_local()
    }
}

pub struct Reader {
    input: Input,
    /// Where the next chunk that has not been asked for starts.
    next: u64,
    chunk: u64,
    chunks_ahead: usize,
    current: Bytes,
    pending: VecDeque<PendingRead>,
}

impl Reader {
    fn next_range(&self) -> Range<u64> {
        let start = self.next.min(self.input.size());
        start..self.input.size().min(start + self.chunk)
    }

    fn read_ahead(&mut self) {
        let Body::InStorage(content) = &self.input.0.body else {
            return;
        };
        while self.pending.len() < self.chunks_ahead && self.next < self.input.size() {
            let range = self.next_range();
            let Some(read) = content.start_read(range.clone()) else {
                return;
            };
            self.pending.push_back(read);
            self.next = range.end;
        }
    }

    fn next_chunk(&mut self) -> Result<Bytes> {
        self.read_ahead();
        if let Some(read) = self.pending.pop_front() {
            return read();
        }
        let range = self.next_range();
        self.next = range.end;
        self.input.fetch(range)
    }
}

impl BufRead for Reader {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.current.is_empty() {
            self.current = self.input.clone().watch(|| self.next_chunk())?;
            self.input.0.bytes_read.add(self.current.len() as u64);
        }
        Ok(&self.current)
    }

    fn consume(&mut self, amount: usize) {
        self.current.advance(amount);
    }
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}
