//! Reading a file that another process appends to. Each append makes a new version, so a read that
//! was pinned to one might never end.

use std::fs::File;
use std::io::ErrorKind;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use bytes::Bytes;
use landfall_base::error::Result;
use landfall_base::input::Content;

use crate::place::file_changed;

/// A local file, which may grow but not shrink.
pub(crate) struct GrowingFile(pub File);

impl Content for GrowingFile {
    fn read(&self, range: Range<u64>) -> Result<Bytes> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        match self.0.read_exact_at(&mut bytes, range.start) {
            Ok(()) => Ok(bytes.into()),
            Err(cause) if cause.kind() == ErrorKind::UnexpectedEof => Err(file_changed()),
            Err(cause) => Err(cause.into()),
        }
    }

    fn is_local(&self) -> bool {
        true
    }
}
