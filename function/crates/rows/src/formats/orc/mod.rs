//! ORC, a stripe at a time.

mod footer;
mod stripe;
mod times;

use std::collections::HashMap;
use std::fmt::Display;
use std::io;
use std::sync::Arc;

use bytes::Bytes;
use landfall_base::error::{Error, Result};
use landfall_base::input::{Input, Reader};
use orc_rust::reader::ChunkReader;
use orc_rust::schema::DataType;
use orc_rust::{ArrowSchemaOptions, TimestampPrecision};

use super::{Sink, Source};
use crate::schema::arrays::declared_fields;
use stripe::StripeReader;

pub fn read(source: &Source, sink: &mut dyn Sink) -> Result<()> {
    let input = source.seekable()?;
    let metadata = footer::read(&input)?;
    let options =
        ArrowSchemaOptions::new().with_timestamp_precision(TimestampPrecision::Microsecond);
    let columns = metadata.root_data_type();
    let schema = Arc::new(columns.create_arrow_schema_with_options(&HashMap::new(), options));
    let ty = declared_fields(schema.fields());
    source.check_depth(&ty)?;
    if !sink.declare(&ty, metadata.number_of_rows() > 0)? {
        return Ok(());
    }
    let mut lacks_time_zone = false;
    for stripe in metadata.stripe_metadatas() {
        let mut reader = StripeReader::open(&input, &metadata, stripe, &schema)?;
        lacks_time_zone |= reader.lacks_time_zone;
        while let Some(batch) = reader.next_batch()? {
            sink.batch(&batch)?;
        }
    }
    if lacks_time_zone {
        sink.warn(
            "it does not say in which time zone its timestamps were written. If that zone has \
             summer time, some of them are off by an hour"
                .into(),
        );
    }
    Ok(())
}

fn unreadable(cause: impl Display) -> Error {
    Error::Quarantine(format!("it is not a readable ORC file: {cause}"))
}

/// The types directly within a struct, a list, a map or a union.
fn children(ty: &DataType) -> Vec<&DataType> {
    match ty {
        DataType::Struct { children, .. } => children.iter().map(|it| it.data_type()).collect(),
        DataType::List { child, .. } => vec![child],
        DataType::Map { key, value, .. } => vec![key, value],
        DataType::Union { variants, .. } => variants.iter().collect(),
        _ => Vec::new(),
    }
}

struct OrcFile<'a>(&'a Input);

impl ChunkReader for OrcFile<'_> {
    type T = Reader;

    fn len(&self) -> u64 {
        self.0.size()
    }

    fn get_read(&self, start: u64) -> io::Result<Reader> {
        Ok(self.0.peek_from(start))
    }

    fn get_bytes(&self, start: u64, length: u64) -> io::Result<Bytes> {
        self.0.bytes(start, length)
    }
}
