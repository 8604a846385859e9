//! Parquet, a row group at a time.

mod batching;
mod footer;
mod pages;
mod thrift;

use std::fmt::Display;
use std::io::Read;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, FieldRef, Schema};
use bytes::{Buf, Bytes};
use landfall_base::error::{Error, Result};
use landfall_base::input::{Held, Input};
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::basic::Type as Physical;
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::reader::{ChunkReader, Length};

use super::{Sink, Source};
use crate::schema::Scalar;
use crate::schema::arrays::declared_fields;

/// A row group up to this size is fetched in one request. A larger one is read page by page.
const WHOLE_GROUP_BYTES: u64 = 32 << 20;
/// What a column's page headers may add to a row group's size.
const OVERHEAD_BYTES_PER_COLUMN: i64 = 256;

pub fn read(source: &Source, sink: &mut dyn Sink) -> Result<()> {
    let file = ParquetFile::open(source.seekable()?)?;
    let groups = file.metadata.metadata().row_groups();
    // The footer tells only the mean size of a row, but it tells that before a page is unpacked.
    for group in groups {
        source.check_record_size(mean_row_bytes(group))?;
    }
    let ty = declared_fields(file.metadata.schema().fields());
    source.check_depth(&ty)?;
    let has_rows = groups.iter().any(|group| group.num_rows() != 0);
    let rows_are_wanted = sink.declare(&ty, has_rows)?;
    if !rows_are_wanted {
        return Ok(());
    }
    let was_copied = sink.copy(&file)?;
    if was_copied {
        return Ok(());
    }
    for (index, group) in groups.iter().enumerate() {
        if group.num_rows() != 0 {
            file.read_group(index, |batch| sink.batch(batch))?;
        }
    }
    Ok(())
}

fn unreadable(cause: impl Display) -> Error {
    Error::Quarantine(format!("it is not a readable Parquet file: {cause}"))
}

pub struct ParquetFile {
    pub input: Input,
    pub metadata: ArrowReaderMetadata,
    _held_by_metadata: Held,
}

impl ParquetFile {
    pub fn open(input: Input) -> Result<Self> {
        // The types are Parquet's own, and not those of an Arrow schema that a writer has added.
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let footer = footer::read(&input)?;
        let metadata = ArrowReaderMetadata::try_new(Arc::new(footer.metadata), options);
        Ok(Self {
            input,
            metadata: with_int96_as_micros(metadata.map_err(unreadable)?)?,
            _held_by_metadata: footer.held,
        })
    }

    /// Decodes a row group for `each`, and gives its bytes.
    pub fn read_group(
        &self,
        index: usize,
        mut each: impl FnMut(&RecordBatch) -> Result<()>,
    ) -> Result<Window> {
        let group = self.metadata.metadata().row_group(index);
        let window = Window::over(group, self.input.clone())?;
        let batching = batching::plan(group, &window, &self.input)?;
        let _held_by_reader = self.input.hold(batching.bytes)?;
        let batches = ParquetRecordBatchReaderBuilder::new_with_metadata(
            window.clone(),
            self.metadata.clone(),
        )
        .with_row_groups(vec![index])
        .with_batch_size(batching.rows)
        .build()
        .map_err(unreadable)?;
        let mut decoded = 0;
        for batch in batches {
            let batch = batch.map_err(unreadable)?;
            self.input.check_time().map_err(unreadable)?;
            decoded += batch.num_rows() as i64;
            each(&batch)?;
        }
        if decoded != group.num_rows() {
            return Err(unreadable(format!(
                "a row group claims {} rows and has {decoded}",
                group.num_rows()
            )));
        }
        Ok(window)
    }
}

fn mean_row_bytes(group: &RowGroupMetaData) -> usize {
    let overhead = OVERHEAD_BYTES_PER_COLUMN * group.num_columns() as i64;
    let data_bytes = group.total_byte_size().saturating_sub(overhead).max(0);
    (data_bytes / group.num_rows().max(1)) as usize
}

/// INT96 is read as microseconds, because nanoseconds would overflow after the year 2262.
fn with_int96_as_micros(metadata: ArrowReaderMetadata) -> Result<ArrowReaderMetadata> {
    if !has_int96(&metadata) {
        return Ok(metadata);
    }
    let mut leaves = leaf_types(&metadata);
    let fields = retype_all_int96(metadata.schema().fields(), &mut leaves);
    let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields)));
    ArrowReaderMetadata::try_new(metadata.metadata().clone(), options).map_err(unreadable)
}

fn retype_all_int96(
    fields: &[FieldRef],
    leaves: &mut impl Iterator<Item = Physical>,
) -> Vec<FieldRef> {
    let mut retyped = Vec::new();
    for field in fields {
        retyped.push(retype_int96(field, leaves));
    }
    retyped
}

/// Takes one of `leaves` for each leaf of the field, in Parquet's order.
fn retype_int96(field: &FieldRef, leaves: &mut impl Iterator<Item = Physical>) -> FieldRef {
    let ty = match field.data_type() {
        DataType::Struct(fields) => DataType::Struct(retype_all_int96(fields, leaves).into()),
        DataType::List(item) => DataType::List(retype_int96(item, leaves)),
        DataType::Map(entries, sorted) => DataType::Map(retype_int96(entries, leaves), *sorted),
        leaf => match leaves.next() {
            Some(Physical::INT96) => Scalar::Timestamp.arrow(),
            _ => leaf.clone(),
        },
    };
    Arc::new(field.as_ref().clone().with_data_type(ty))
}

fn leaf_types(metadata: &ArrowReaderMetadata) -> impl Iterator<Item = Physical> {
    let leaves = metadata.parquet_schema().columns();
    leaves.iter().map(|leaf| leaf.physical_type())
}

fn has_int96(metadata: &ArrowReaderMetadata) -> bool {
    leaf_types(metadata).any(|ty| ty == Physical::INT96)
}

/// A file, of which one range is in memory. The rest is fetched when it is asked for.
#[derive(Clone)]
pub struct Window {
    input: Input,
    start: u64,
    bytes: Bytes,
    _held: Option<Arc<Held>>,
}

impl Window {
    fn empty(input: Input) -> Self {
        Self {
            input,
            start: 0,
            bytes: Bytes::new(),
            _held: None,
        }
    }

    /// Holds the group's bytes, unless they are too many.
    fn over(group: &RowGroupMetaData, input: Input) -> Result<Self> {
        let ranges = group.columns().iter().map(|column| column.byte_range());
        let start = ranges.clone().map(|(start, _)| start).min().unwrap_or(0);
        let end = ranges
            .map(|(start, length)| start + length)
            .max()
            .unwrap_or(0);
        let length = end.min(input.size()).saturating_sub(start);
        if length > WHOLE_GROUP_BYTES {
            return Ok(Self::empty(input));
        }
        // The bytes of a file that is in memory are not copied.
        let copied_bytes = if input.is_in_memory() { 0 } else { length };
        let held = input.hold(copied_bytes as usize)?;
        let bytes = input.bytes(start, length).map_err(unreadable)?;
        Ok(Self {
            input,
            start,
            bytes,
            _held: Some(Arc::new(held)),
        })
    }

    /// What is in memory from this place in the file on.
    fn held_from(&self, start: u64) -> Option<Bytes> {
        let skipped = usize::try_from(start.checked_sub(self.start)?).ok()?;
        (skipped < self.bytes.len()).then(|| self.bytes.slice(skipped..))
    }
}

impl Length for Window {
    fn len(&self) -> u64 {
        self.input.size()
    }
}

impl ChunkReader for Window {
    type T = Box<dyn Read>;

    fn get_read(&self, start: u64) -> parquet::errors::Result<Self::T> {
        let Some(held) = self.held_from(start) else {
            return Ok(Box::new(self.input.peek_from(start)));
        };
        let after_held = self.input.peek_from(self.start + self.bytes.len() as u64);
        Ok(Box::new(held.reader().chain(after_held)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        match self.held_from(start) {
            Some(held) if held.len() >= length => Ok(held.slice(..length)),
            _ => Ok(self.input.bytes(start, length as u64)?),
        }
    }
}
