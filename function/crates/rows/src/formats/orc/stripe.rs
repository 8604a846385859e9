//! One stripe of an ORC file, in batches of a bounded size.
//!
//! A few stored bytes can decode to gigabytes, and nothing tells where in the stripe the large
//! values are. But its statistics tell how much each column has in all. A column with much is decoded
//! a few rows at a time, and a batch ends when those make enough.

use std::io;

use arrow::array::{Array, ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::compute::concat;
use arrow::datatypes::SchemaRef;
use landfall_base::error::Result;
use landfall_base::input::{Held, Input};
use landfall_base::memory::MIB;
use orc_rust::array_decoder::{ArrayBatchDecoder, array_decoder_factory};
use orc_rust::proto::stream::Kind as StreamKind;
use orc_rust::reader::metadata::FileMetadata;
use orc_rust::schema::DataType;
use orc_rust::statistics::{ColumnStatistics, TypeStatistics};
use orc_rust::stripe::{Stripe, StripeMetadata};

use super::times::{self, Times};
use super::{OrcFile, children, unreadable};

const BATCH_BYTES: usize = 2 * MIB;
const MAX_BATCH_ROWS: usize = 2048;
/// A column whose values vary in size, and take more than this in the stripe, is decoded in steps.
const HEAVY_COLUMN_BYTES: usize = 16 * MIB;
const MAX_STEP_ROWS: usize = 8;
/// What a value takes in an array, apart from its text.
const SLOT_BYTES: usize = 8;

pub struct StripeReader<'a> {
    input: &'a Input,
    schema: &'a SchemaRef,
    columns: Vec<Column>,
    times: Times,
    /// Whether it has timestamps that depend on the writer's zone, and does not name that.
    pub lacks_time_zone: bool,
    rows_left: usize,
    batch_rows: usize,
    step_rows: usize,
    /// For the decoders' streams and dictionaries.
    _held_by_decoders: Held,
    held_by_batch: Held,
}

struct Column {
    decoder: Box<dyn ArrayBatchDecoder>,
    is_heavy: bool,
    /// What has been decoded of the batch that is being made.
    pieces: Vec<ArrayRef>,
}

impl<'a> StripeReader<'a> {
    pub fn open(
        input: &'a Input,
        file: &FileMetadata,
        info: &StripeMetadata,
        schema: &'a SchemaRef,
    ) -> Result<Self> {
        // The library fetches all of the stripe, and each decoder copies its part.
        let stored = info.index_length().saturating_add(info.data_length());
        let stored = stored.min(input.size()) as usize;
        let mut held = input.hold(2 * stored)?;
        let stripe = Stripe::new(&mut OrcFile(input), file, file.root_data_type(), info)
            .map_err(unreadable)?;
        let contents = Contents::of(&stripe, input)?;
        held.grow(contents.dictionary_bytes)?;

        let sizes = Sizes::of(file, info);
        let mut columns = Vec::new();
        let mut row_bytes: usize = 0;
        for (column, field) in stripe.columns().iter().zip(schema.fields()) {
            let ty = times::as_decoded(field.data_type());
            let bytes = sizes.decoded_bytes(column.data_type());
            let is_heavy = varies_in_size(column.data_type())
                && bytes.is_none_or(|bytes| bytes > HEAVY_COLUMN_BYTES);
            let mean_bytes = bytes.unwrap_or(0) / sizes.rows.max(1);
            row_bytes = row_bytes.saturating_add(mean_bytes.max(SLOT_BYTES));
            columns.push(Column {
                decoder: array_decoder_factory(column, &ty, &stripe).map_err(unreadable)?,
                is_heavy,
                pieces: Vec::new(),
            });
        }
        let batch_rows = (BATCH_BYTES / row_bytes.max(1)).clamp(1, MAX_BATCH_ROWS);
        Ok(Self {
            input,
            schema,
            columns,
            times: Times::new(file, stripe.writer_tz()),
            lacks_time_zone: contents.has_clock_times && stripe.writer_tz().is_none(),
            rows_left: stripe.number_of_rows(),
            batch_rows,
            step_rows: batch_rows.min(MAX_STEP_ROWS),
            _held_by_decoders: held,
            held_by_batch: input.hold(row_bytes.max(BATCH_BYTES))?,
        })
    }

    pub fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        if self.rows_left == 0 {
            return Ok(None);
        }
        self.input.check_time().map_err(unreadable)?;
        let rows = self.decode_heavy_columns()?;
        self.rows_left -= rows;
        let mut arrays = Vec::new();
        for (column, field) in self.columns.iter_mut().zip(self.schema.fields()) {
            if !column.is_heavy {
                column.decode(rows)?;
            }
            arrays.push(self.times.restore(column.take()?, field.data_type())?);
        }
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        let batch = RecordBatch::try_new_with_options(self.schema.clone(), arrays, &options);
        batch.map(Some).map_err(unreadable)
    }

    /// Decodes their part of the next batch, and gives the number of its rows.
    fn decode_heavy_columns(&mut self) -> Result<usize> {
        let most_rows = self.batch_rows.min(self.rows_left);
        let mut rows = 0;
        let mut bytes = 0;
        while rows < most_rows && bytes < BATCH_BYTES {
            let step = self.step_rows.min(most_rows - rows);
            for column in self.columns.iter_mut().filter(|column| column.is_heavy) {
                bytes += column.decode(step)?;
            }
            rows += step;
        }
        // Joining the pieces copies them.
        self.held_by_batch.resize(BATCH_BYTES + 2 * bytes)?;
        Ok(rows)
    }
}

impl Column {
    /// Gives the bytes that the rows take.
    fn decode(&mut self, rows: usize) -> Result<usize> {
        let piece = self.decoder.next_batch(rows, None).map_err(unreadable)?;
        let bytes = piece.get_buffer_memory_size();
        self.pieces.push(piece);
        Ok(bytes)
    }

    fn take(&mut self) -> Result<ArrayRef> {
        let pieces = std::mem::take(&mut self.pieces);
        let pieces: Vec<&dyn Array> = pieces.iter().map(AsRef::as_ref).collect();
        concat(&pieces).map_err(unreadable)
    }
}

/// What a stripe's columns have, at any depth.
#[derive(Default)]
struct Contents {
    /// Unpacked, as their decoders hold them.
    dictionary_bytes: usize,
    has_clock_times: bool,
}

impl Contents {
    fn of(stripe: &Stripe, input: &Input) -> Result<Self> {
        let mut contents = Self::default();
        let mut unvisited = stripe.columns().to_vec();
        while let Some(column) = unvisited.pop() {
            input.check_time().map_err(unreadable)?;
            let mut text = stripe.stream_map().get(&column, StreamKind::DictionaryData);
            let text_bytes = io::copy(&mut text, &mut io::sink()).map_err(unreadable)?;
            contents.dictionary_bytes +=
                text_bytes as usize + column.dictionary_size() * SLOT_BYTES;
            contents.has_clock_times |= matches!(column.data_type(), DataType::Timestamp { .. });
            unvisited.extend(column.children());
        }
        Ok(contents)
    }
}

fn is_text(ty: &DataType) -> bool {
    matches!(
        ty,
        DataType::String { .. }
            | DataType::Varchar { .. }
            | DataType::Char { .. }
            | DataType::Binary { .. }
    )
}

fn varies_in_size(ty: &DataType) -> bool {
    is_text(ty)
        || matches!(ty, DataType::List { .. } | DataType::Map { .. })
        || children(ty).into_iter().any(varies_in_size)
}

/// The statistics of a stripe or, where it has none, of its file.
struct Sizes<'a> {
    columns: &'a [ColumnStatistics],
    rows: usize,
}

impl<'a> Sizes<'a> {
    fn of(file: &'a FileMetadata, stripe: &'a StripeMetadata) -> Self {
        if stripe.column_statistics().is_empty() {
            return Self {
                columns: file.column_file_statistics(),
                rows: file.number_of_rows() as usize,
            };
        }
        Self {
            columns: stripe.column_statistics(),
            rows: stripe.number_of_rows() as usize,
        }
    }

    /// What a column takes, with the columns within it. None if the statistics do not tell.
    fn decoded_bytes(&self, ty: &DataType) -> Option<usize> {
        let statistics = self.columns.get(ty.column_index())?;
        let values = statistics.number_of_values() as usize;
        let further_bytes = match statistics.type_statistics() {
            Some(TypeStatistics::String { sum: sum @ 1.., .. })
            | Some(TypeStatistics::Binary { sum: sum @ 1.. }) => *sum as usize,
            // A list's null items are counted only here.
            Some(TypeStatistics::Collection { total_children, .. }) => {
                (*total_children as usize).checked_mul(SLOT_BYTES)?
            }
            _ if is_text(ty) && values > 0 => return None,
            _ => 0,
        };
        let mut bytes = values.checked_mul(SLOT_BYTES)?.checked_add(further_bytes)?;
        for child in children(ty) {
            bytes = bytes.checked_add(self.decoded_bytes(child)?)?;
        }
        Some(bytes)
    }
}
