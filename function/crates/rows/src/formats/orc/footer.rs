//! The end of an ORC file, also as Hive 0.11 and 0.12 wrote it.

use std::io::{self, Read};

use bytes::{Buf, Bytes};
use landfall_base::error::{Error, Result};
use landfall_base::input::Input;
use orc_rust::reader::ChunkReader;
use orc_rust::reader::metadata::{FileMetadata, read_metadata};
use orc_rust::schema::DataType;

use super::{OrcFile, children, unreadable};

/// The postscript's field `metadataLength` with the value 0, in Protocol Buffers.
const NO_STRIPE_STATISTICS: [u8; 2] = [0x28, 0];

pub fn read(input: &Input) -> Result<FileMetadata> {
    let cause = match read_metadata(&mut OrcFile(input)) {
        Ok(metadata) => return Ok(metadata),
        Err(cause) => cause,
    };
    let Some(metadata) = read_early_hive(input) else {
        return Err(unreadable(cause));
    };
    for column in metadata.root_data_type().children() {
        if let Some(flaw) = early_hive_flaw(column.data_type()) {
            return Err(Error::Quarantine(format!(
                "it is ORC from Hive 0.11 or 0.12, and its column `{}` has {flaw}. Write it again \
                 with a later Hive or with Spark",
                column.name()
            )));
        }
    }
    Ok(metadata)
}

/// Such a file has no statistics for its stripes, and the library insists on being told so.
fn read_early_hive(input: &Input) -> Option<FileMetadata> {
    // The last byte is the length of the postscript, which ends there.
    let last_byte = input.size().checked_sub(1)?;
    let old_length = *input.bytes(last_byte, 1).ok()?.first()?;
    let new_length = old_length.checked_add(NO_STRIPE_STATISTICS.len() as u8)?;
    let start = last_byte.checked_sub(old_length.into())?;
    // Of two values for a field the later counts, so one that the file does state is kept.
    let mut ending = NO_STRIPE_STATISTICS.to_vec();
    ending.extend_from_slice(&input.bytes(start, old_length.into()).ok()?);
    ending.push(new_length);
    let mut file = WithNewEnding {
        input,
        start,
        ending: ending.into(),
    };
    read_metadata(&mut file).ok()
}

/// What an early Hive left out that is needed to read values of this type rightly.
fn early_hive_flaw(ty: &DataType) -> Option<&'static str> {
    match ty {
        DataType::Timestamp { .. } => Some("timestamps in a time zone that the file does not name"),
        DataType::Decimal { precision: 0, .. } => Some("decimals with no precision or scale"),
        _ => children(ty).into_iter().find_map(early_hive_flaw),
    }
}

/// A file with other bytes from `start` on.
struct WithNewEnding<'a> {
    input: &'a Input,
    start: u64,
    ending: Bytes,
}

impl ChunkReader for WithNewEnding<'_> {
    type T = Box<dyn Read>;

    fn len(&self) -> u64 {
        self.start + self.ending.len() as u64
    }

    fn get_read(&self, offset: u64) -> io::Result<Self::T> {
        let kept = self.start.saturating_sub(offset);
        let skipped = offset.min(self.len()).saturating_sub(self.start) as usize;
        let before = self.input.peek_from(offset).take(kept);
        Ok(Box::new(
            before.chain(self.ending.slice(skipped..).reader()),
        ))
    }
}
