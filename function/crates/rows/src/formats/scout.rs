//! Reading a growing file from its start again, to learn whether what was loaded of it still stands.

use arrow::array::RecordBatch;
use landfall_base::error::{Error, Result};
use xxhash_rust::xxh3::Xxh3;

use super::parquet::ParquetFile;
use super::{Heading, Sink, Source, csv};
use crate::schema::Type;
use crate::schema::record::Tape;

/// The heading that a CSV file has, by all of its text so far.
pub fn heading(source: &Source) -> Result<Option<Heading>> {
    csv::heading(source, &mut Digest::default())
}

/// How many of the records that `earlier` gave are still the first ones of `later`, which starts with
/// the same bytes. That is all, or all but a last one that has gone on, or else none.
pub fn records_in_common(earlier: &Source, later: &Source) -> Result<u64> {
    let before = Digest::of(earlier, None)?;
    let after = Digest::of(later, Some(before.last.records))?;
    let common = [before.last, before.last_but_one]
        .into_iter()
        .find(|start| [after.last, after.last_but_one].contains(start));
    Ok(common.map_or(0, |start| start.records))
}

/// A file's first records.
#[derive(Clone, Copy, Default, PartialEq)]
struct Start {
    records: u64,
    hash: u64,
}

/// A sink that keeps only a hash of the records' text.
#[derive(Default)]
struct Digest {
    hasher: Xxh3,
    last: Start,
    last_but_one: Start,
    most_records: Option<u64>,
}

impl Digest {
    fn of(source: &Source, most_records: Option<u64>) -> Result<Self> {
        let mut digest = Self {
            most_records,
            ..Self::default()
        };
        match (source.format()?.read)(source, &mut digest) {
            Err(error) if !digest.is_full() => Err(error),
            _ => Ok(digest),
        }
    }

    fn is_full(&self) -> bool {
        self.most_records == Some(self.last.records)
    }

    fn add(&mut self, mut text: &[u8]) -> Result<()> {
        if self.is_full() {
            return Err(Error::Interrupted);
        }
        while let [line @ .., b'\r' | b'\n'] = text {
            text = line;
        }
        self.hasher.update(text);
        self.hasher.update(b"\n");
        self.last_but_one = self.last;
        self.last = Start {
            records: self.last.records + 1,
            hash: self.hasher.digest(),
        };
        Ok(())
    }
}

impl Sink for Digest {
    fn record(&mut self, _: &mut Tape, source: &[u8]) -> Result<()> {
        self.add(source)
    }

    fn malformed(&mut self, raw: &[u8], _: &str) -> Result<()> {
        self.add(raw)
    }

    fn declare(&mut self, _: &Type, has_rows: bool) -> Result<bool> {
        Ok(has_rows)
    }

    fn batch(&mut self, _: &RecordBatch) -> Result<()> {
        Ok(())
    }

    fn copy(&mut self, _: &ParquetFile) -> Result<bool> {
        Ok(false)
    }

    fn begin_member(&mut self, _: &str) -> Result<()> {
        Ok(())
    }

    fn dialect(&mut self, _: &'static str, _: &str) {}

    fn warn(&mut self, _: String) {}
}

/// Hands on all but a file's first records.
pub(super) struct Skipping<'a> {
    pub records_left: u64,
    pub sink: &'a mut dyn Sink,
}

impl Skipping<'_> {
    fn skips_next(&mut self) -> bool {
        let skips = self.records_left > 0;
        self.records_left -= u64::from(skips);
        skips
    }
}

impl Sink for Skipping<'_> {
    fn record(&mut self, tape: &mut Tape, source: &[u8]) -> Result<()> {
        if self.skips_next() {
            return Ok(());
        }
        self.sink.record(tape, source)
    }

    fn malformed(&mut self, raw: &[u8], cause: &str) -> Result<()> {
        if self.skips_next() {
            return Ok(());
        }
        self.sink.malformed(raw, cause)
    }

    fn declare(&mut self, ty: &Type, has_rows: bool) -> Result<bool> {
        self.sink.declare(ty, has_rows)
    }

    fn batch(&mut self, batch: &RecordBatch) -> Result<()> {
        self.sink.batch(batch)
    }

    fn copy(&mut self, _: &ParquetFile) -> Result<bool> {
        Ok(false)
    }

    fn begin_member(&mut self, name: &str) -> Result<()> {
        self.sink.begin_member(name)
    }

    fn dialect(&mut self, name: &'static str, value: &str) {
        self.sink.dialect(name, value);
    }

    fn warn(&mut self, warning: String) {
        self.sink.warn(warning);
    }
}
