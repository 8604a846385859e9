//! A file's text as UTF-8, in a window that moves over it.

use std::io::{self, BufRead, Chain, Cursor, Read};

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_rw::{DecodingReader, MalformedError};
use landfall_base::error::{Error, Result};
use landfall_base::input::{Held, Input};

use super::part::PartEnd;
use super::{MOST_UNPARSED_BYTES, Source, wrong_kind};
use crate::schema::record::Tape;

/// The least that is read at a time.
const STEP_BYTES: usize = 256 << 10;
/// [`Text::top_up`] reads on when less than this is left.
const LOW_BYTES: usize = 8 << 10;
/// So much of a file's start is looked at to tell whether it is text.
const HEAD_BYTES: usize = 4 << 10;

/// A file's content, turned from its encoding into valid UTF-8.
pub struct Utf8Reader {
    reader: DecodingReader<HeadAndRest>,
    encoding: &'static Encoding,
    input: Input,
}

type HeadAndRest = Chain<Cursor<Vec<u8>>, Box<dyn BufRead + Send>>;

impl Utf8Reader {
    pub fn open(source: &Source) -> Result<Self> {
        Self::open_declared(source, |_| None)
    }

    /// `declared` finds the encoding that the file's first bytes name. A byte-order mark overrules
    /// it, and so does the `encoding` option.
    pub fn open_declared(
        source: &Source,
        declared: fn(&[u8]) -> Option<&'static Encoding>,
    ) -> Result<Self> {
        let mut rest = source.unpacked()?;
        let mut head = Vec::with_capacity(HEAD_BYTES);
        (&mut rest)
            .take(HEAD_BYTES as u64)
            .read_to_end(&mut head)
            .map_err(Error::quarantine)?;

        let marked = Encoding::for_bom(&head).map(|(encoding, _)| encoding);
        let chosen = marked
            .or(source.options.encoding)
            .or_else(|| declared(&head));
        let encoding = chosen.unwrap_or(UTF_8);
        if !source.options.is_continuation() {
            check_is_text(&head, encoding)?;
        }
        Ok(Self {
            reader: DecodingReader::new(Cursor::new(head).chain(rest), encoding.new_decoder()),
            encoding,
            input: source.input.clone(),
        })
    }
}

/// In an encoding such as windows-1252 all bytes are valid, so decoding alone refuses nothing.
fn check_is_text(head: &[u8], encoding: &'static Encoding) -> Result<()> {
    wrong_kind::check_signature(head)?;
    // An error without a length is a character that the end of `head` has cut.
    let is_invalid = |error: std::str::Utf8Error| error.error_len().is_some();
    let is_sound_utf8 = encoding == UTF_8 && !str::from_utf8(head).is_err_and(is_invalid);
    if encoding.is_ascii_compatible() && !is_sound_utf8 {
        wrong_kind::check_controls(head)?;
    }
    Ok(())
}

/// UTF-16 without a byte-order mark can pass for UTF-8 with a zero beside each letter.
pub fn check_is_not_utf16(text: &[u8]) -> Result<()> {
    if text.iter().take(2).any(|byte| *byte == 0) {
        return Err(Error::quarantine(
            "its text starts with a zero byte. Set `encoding`, for example to UTF-16LE",
        ));
    }
    Ok(())
}

impl Read for Utf8Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // Much text can pass without a record, and so without the sink looking at the clock.
        self.input.check_time()?;
        match self.reader.read(buffer) {
            Err(cause) if MalformedError::wrapped_in(&cause).is_some() => {
                Err(io::Error::other(format!(
                    "it is not valid {} text. Set `encoding`, for example to windows-1252 or \
                     UTF-16LE",
                    self.encoding.name()
                )))
            }
            other => other,
        }
    }
}

/// A parser looks at `rest`, asks for more until a whole record is in it, and consumes the record.
pub struct Text<'a> {
    source: &'a Source<'a>,
    reader: Utf8Reader,
    buffer: Vec<u8>,
    /// Where `rest` starts in the buffer.
    consumed: usize,
    is_complete: bool,
    /// Lines are counted only when asked for. `line` is the number of the one at `counted_to`.
    line: usize,
    counted_to: usize,
    memory: Held,
    /// What `memory` counts. Neither the buffer nor a tape gives memory back, so these only grow.
    largest_buffer: usize,
    largest_tape: usize,
}

impl<'a> Text<'a> {
    pub fn open(source: &'a Source) -> Result<Self> {
        // A small file gets a small buffer, with room to find its end without growing.
        let capacity = STEP_BYTES.min(source.input.size() as usize + 64);
        let part = source.options.part.as_ref();
        let mut text = Self {
            source,
            reader: Utf8Reader::open(source)?,
            buffer: Vec::with_capacity(capacity),
            consumed: 0,
            is_complete: false,
            line: 1 + part.map_or(0, |part| part.lines_before as usize),
            counted_to: 0,
            memory: source.input.hold(0)?,
            largest_buffer: 0,
            largest_tape: 0,
        };
        text.read_more()?;
        if source.options.separator.as_deref() != Some("\0") && !source.options.is_continuation() {
            check_is_not_utf16(text.rest())?;
        }
        Ok(text)
    }

    /// What has been read and not yet consumed. It may end within a character.
    #[inline]
    pub fn rest(&self) -> &[u8] {
        &self.buffer[self.consumed..]
    }

    /// As much of `rest` as a record that is offered unparsed may take.
    #[inline]
    pub fn to_offer(&self) -> &[u8] {
        let most_bytes = MOST_UNPARSED_BYTES.min(self.source.options.max_record_bytes);
        let rest = self.rest();
        &rest[..rest.len().min(most_bytes)]
    }

    /// Reads on before `rest` runs out, so that a usual record is never found cut and parsed again.
    #[inline]
    pub fn top_up(&mut self) -> Result<()> {
        if !self.is_complete && self.rest().len() < LOW_BYTES {
            self.read_more()?;
        }
        Ok(())
    }

    #[inline]
    pub fn consume(&mut self, count: usize) {
        self.consumed += count;
    }

    /// Whether `rest` reaches the end of the file.
    #[inline]
    pub fn is_complete(&self) -> bool {
        self.is_complete
    }

    /// Whether the whole file has been consumed.
    #[inline]
    pub fn is_at_end(&self) -> bool {
        self.is_complete && self.rest().is_empty()
    }

    /// The number of the line that `rest` starts in, from 1.
    pub fn line_number(&mut self) -> usize {
        self.count_lines();
        self.line
    }

    /// Where the text is part of a file that grows, tells how much of it has been consumed.
    pub fn end_part(&mut self) {
        if let Some(part) = &self.source.options.part {
            let end = PartEnd {
                lines_read: self.line_number() as u64 - 1,
                breaks_left: memchr::memchr2_iter(b'\r', b'\n', self.rest()).count(),
            };
            part.end.get_or_init(|| end);
        }
    }

    fn count_lines(&mut self) {
        let uncounted = &self.buffer[self.counted_to..self.consumed];
        self.line += memchr::memchr_iter(b'\n', uncounted).count();
        self.counted_to = self.consumed;
    }

    fn drop_consumed(&mut self) {
        self.count_lines();
        self.buffer.drain(..self.consumed);
        self.consumed = 0;
        self.counted_to = 0;
    }

    /// Makes `rest` longer, for a record that does not end within it. False at the end of the file.
    pub fn read_more(&mut self) -> Result<bool> {
        if self.is_complete {
            return Ok(false);
        }
        let held = self.rest().len();
        self.source
            .check_record_size(held.saturating_sub(STEP_BYTES))?;
        self.drop_consumed();

        // Doubling keeps the cost of parsing a long record again and again linear.
        let room = (self.source.options.max_record_bytes + STEP_BYTES).saturating_sub(held);
        let wanted = held.min(room).max(STEP_BYTES);
        self.make_room(wanted)?;
        let count = (&mut self.reader)
            .take(wanted as u64)
            .read_to_end(&mut self.buffer)
            .map_err(Error::quarantine)?;
        self.is_complete = count < wanted;
        Ok(true)
    }

    fn make_room(&mut self, wanted: usize) -> Result<()> {
        self.largest_buffer = self.largest_buffer.max(self.buffer.len() + wanted);
        self.memory
            .resize(self.largest_buffer + self.largest_tape)?;
        // Left to itself, a large buffer would grow to as much as twice what is wanted.
        if wanted > STEP_BYTES {
            self.buffer.reserve_exact(wanted);
        }
        Ok(())
    }

    /// Holds a record of `length` bytes to `maxRecordBytes`, and counts its tape's memory.
    #[inline]
    pub fn admit_record(&mut self, length: usize, tape: &Tape) -> Result<()> {
        self.source.check_record_size(length)?;
        if tape.bytes_in_use() > self.largest_tape + STEP_BYTES {
            self.largest_tape = tape.bytes_in_use();
            self.memory
                .resize(self.largest_buffer + self.largest_tape)?;
        }
        Ok(())
    }

    /// The last line of `rest` that is whole and not blank, without the spaces around it.
    pub fn last_line(&self) -> &[u8] {
        let is_line_break = |byte: &u8| matches!(byte, b'\r' | b'\n');
        let cut_lines = usize::from(!self.is_complete);
        let lines = self.rest().rsplit(is_line_break).skip(cut_lines);
        let mut trimmed = lines.map(<[u8]>::trim_ascii);
        trimmed.find(|line| !line.is_empty()).unwrap_or_default()
    }

    /// Where in `rest` the line that holds `from` ends: at its CR or LF, or at the end of the file.
    pub fn line_end(&mut self, from: usize) -> Result<usize> {
        loop {
            if let Some(length) = find_line_break(&self.rest()[from..]) {
                let end = from + length;
                // One byte more shows whether a CR is followed by an LF.
                if self.is_complete || end + 1 < self.rest().len() {
                    return Ok(end);
                }
            }
            if !self.read_more()? {
                return Ok(self.rest().len());
            }
        }
    }

    /// Consumes this many lines, or all that there are.
    pub fn skip_lines(&mut self, count: usize) -> Result<()> {
        for _ in 0..count {
            let end = self.line_end(0)?;
            self.consume(self.after_line(end));
            if self.is_at_end() {
                break;
            }
        }
        Ok(())
    }

    /// Where in `rest` the next line starts, given where one ends.
    #[inline]
    pub fn after_line(&self, end: usize) -> usize {
        end + line_break_length(&self.rest()[end..])
    }
}

#[inline]
pub fn find_line_break(text: &[u8]) -> Option<usize> {
    memchr::memchr2(b'\r', b'\n', text)
}

/// The length of the line break that `text` starts with, or 0.
#[inline]
pub fn line_break_length(text: &[u8]) -> usize {
    match text {
        [b'\r', b'\n', ..] => 2,
        [b'\r' | b'\n', ..] => 1,
        _ => 0,
    }
}
