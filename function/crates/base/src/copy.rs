//! Copying short values, of which a load has hundreds of millions.

/// A value up to this length is copied as a block of this size and then cut, which needs no call.
const BLOCK_BYTES: usize = 32;

/// Appends the first `length` bytes of `onwards`, which is a value and whatever follows it.
#[inline(always)]
pub fn append_start(out: &mut Vec<u8>, onwards: &[u8], length: usize) {
    match onwards.first_chunk::<BLOCK_BYTES>() {
        Some(block) if length <= BLOCK_BYTES => {
            let end = out.len() + length;
            out.extend_from_slice(block);
            out.truncate(end);
        }
        _ => out.extend_from_slice(&onwards[..length]),
    }
}
