//! Reading some whole lines of a file that is still growing.

use std::sync::{Arc, OnceLock};

use encoding_rs::Encoding;
use landfall_base::error::Result;
use landfall_base::input::Input;

use super::archive::is_named_archive;
use super::grid::SAMPLE_ROWS;
use super::unpack::{PACKING_EXTENSIONS, is_packed};
use super::{Reading, wrong_kind};

/// What the reader of a part is told of the rest of the file, and what it tells in return.
#[derive(Debug, Default)]
pub struct Part {
    /// Whether records came before it.
    pub is_continuation: bool,
    pub lines_before: u64,
    /// How many of its first records are in the table already.
    pub records_loaded: u64,
    /// Whether a record that is cut off at its end may yet be finished.
    pub may_grow: bool,
    pub heading: OnceLock<Heading>,
    pub end: OnceLock<PartEnd>,
}

/// What the start of a CSV file says about all of its rows.
#[derive(Debug, Clone, PartialEq)]
pub struct Heading {
    pub separator: String,
    pub header: Option<Vec<String>>,
}

impl Heading {
    /// Until a file has this many rows, a further one can show that its header is another line.
    pub const ROWS_TO_SETTLE: u64 = SAMPLE_ROWS as u64;
}

/// Where the reader stopped.
#[derive(Debug, Clone, Copy)]
pub struct PartEnd {
    /// From the start of the file.
    pub lines_read: u64,
    /// The CRs and LFs in what it left unread. Unlike bytes, they count the same in any encoding.
    pub breaks_left: usize,
}

impl Reading {
    /// Whether a file of this name has records that end with their lines.
    pub fn has_lines(&self, path: &str) -> bool {
        let last_extension = path.rsplit('.').next().unwrap_or_default().to_lowercase();
        let is_named_packed =
            PACKING_EXTENSIONS.contains(&last_extension.as_str()) || is_named_archive(path);
        match self.format_name(path) {
            Some("json" | "csv") => !is_named_packed,
            Some("text") => !is_named_packed && !self.whole_text,
            _ => false,
        }
    }

    /// Whether a file that `has_lines`, and starts with `head`, can be cut after any byte that is a line break.
    pub fn can_read_in_parts(&self, path: &str, head: &[u8], file: &Input) -> Result<bool> {
        let is_plain_text = self
            .encoding_of(head)
            .is_none_or(Encoding::is_ascii_compatible)
            && !is_packed(head)
            && wrong_kind::check_signature(head).is_ok();
        if !is_plain_text || self.format_name(path) != Some("json") {
            return Ok(is_plain_text);
        }
        let first_line = FirstLine::of(head, file)?;
        Ok(!first_line.starts_a_document(self.record_path.is_some()))
    }

    /// These options for one part of the file that starts with `head`. `heading` is what the
    /// file's first part showed.
    pub fn for_part(&self, part: Arc<Part>, head: &[u8], heading: Option<&Heading>) -> Self {
        let mut reading = Self {
            encoding: self.encoding_of(head),
            part: Some(part),
            ..self.clone()
        };
        if let Some(Heading { separator, header }) = heading {
            reading.separator = Some(separator.clone());
            reading.skip_rows = Some(0);
            reading.header = false;
            reading.positions = header.clone().unwrap_or(reading.positions);
        }
        reading
    }

    pub(super) fn is_continuation(&self) -> bool {
        self.part.as_ref().is_some_and(|part| part.is_continuation)
    }

    pub(super) fn may_grow(&self) -> bool {
        self.part.as_ref().is_some_and(|part| part.may_grow)
    }

    fn format_name(&self, path: &str) -> Option<&'static str> {
        self.format_of(path).map(|format| format.name)
    }

    fn encoding_of(&self, head: &[u8]) -> Option<&'static Encoding> {
        let marked = Encoding::for_bom(head).map(|(encoding, _)| encoding);
        marked.or(self.encoding)
    }
}

/// The outline of the first line of some JSON that is not blank.
#[derive(Default)]
struct FirstLine {
    /// The outermost bracket, if it has one.
    opener: Option<u8>,
    last: Option<u8>,
    depth: usize,
    is_in_string: bool,
    is_escaped: bool,
    has_ended: bool,
}

impl FirstLine {
    fn of(head: &[u8], file: &Input) -> Result<Self> {
        const STEP_BYTES: u64 = 1 << 20;
        let mut line = Self::default();
        line.scan(head.strip_prefix("\u{feff}".as_bytes()).unwrap_or(head));
        let mut start = head.len() as u64;
        while !line.has_ended && start < file.size() {
            let length = STEP_BYTES.min(file.size() - start);
            let bytes = file.bytes(start, length);
            line.scan(&bytes.map_err(|cause| file.failure().unwrap_or(cause.into()))?);
            start += length;
        }
        Ok(line)
    }

    fn scan(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            if matches!(byte, b'\r' | b'\n') && self.last.is_some() {
                self.has_ended = true;
                return;
            }
            let was_escaped = std::mem::take(&mut self.is_escaped);
            match byte {
                b'"' if !was_escaped => self.is_in_string = !self.is_in_string,
                _ if self.is_in_string => self.is_escaped = byte == b'\\' && !was_escaped,
                b'{' | b'[' => {
                    self.opener.get_or_insert(byte);
                    self.depth += 1;
                }
                b'}' | b']' => self.depth = self.depth.saturating_sub(1),
                _ => {}
            }
            if !byte.is_ascii_whitespace() {
                self.last = Some(byte);
            }
        }
    }

    /// Whether it leaves a value open for the next line. An object that merely lacks its end is
    /// more likely a broken line of JSON Lines, unless the records lie within it.
    fn starts_a_document(&self, has_record_path: bool) -> bool {
        let awaits_more = matches!(self.last, Some(b'{' | b'[' | b',' | b':'));
        let is_array_of_records = self.opener == Some(b'[') && self.last == Some(b'}');
        let is_open = self.depth > 0 && (is_array_of_records || has_record_path);
        self.has_ended && (awaits_more || is_open)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_lines_are_read_in_parts() {
        let reading = Reading::for_tests();
        let follows = |path, head: &'static [u8]| {
            let file = Input::from_bytes(head.into());
            reading.has_lines(path) && reading.can_read_in_parts(path, head, &file).unwrap()
        };
        assert!(follows("PT1H.json", b"{\"a\": 1}\r\n{"));
        assert!(follows("a.json", b"{\"a\":"));
        assert!(follows("a.csv", b"\xEF\xBB\xBFa,\n"));
        assert!(follows("a.json", b"{\"a\": {}\n{}\n"));
        assert!(follows("a.json", b"[{\"a\": \"[\"}]\n[{}]\n"));
        assert!(follows("a.log", b"{\n"));

        assert!(!follows("a.json", b"\n[\n  {"));
        assert!(!follows("a.json", b"[{}\n,{}]"));
        assert!(!follows("a.csv", b"\xFF\xFEa\0"));
        assert!(!follows("a.csv", b"\x1F\x8B\x08\0"));
        assert!(!follows("a.csv.GZ", b""));
        assert!(!follows("a.xml", b"<a/>\n"));
    }
}
