//! JSON: any sequence of objects and arrays of objects, on one line or many.

mod broken_line;
mod escapes;
mod object;
mod record_path;
mod scanner;

use std::ops::Range;

use landfall_base::error::{Error, Result};

use super::text::{Text, find_line_break};
use super::{Sink, Source, Unparsed, wrong_kind};
use crate::schema::record::{Kind, Tape};
pub use broken_line::is_record;
use broken_line::{BrokenLine, LINES_TO_JUDGE_BY};
pub use object::Object;
use object::Place;
pub use scanner::Scanned;
use scanner::{Fault, Limits};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// A scan that stops this close to the end of what has been read may have met only a cut. The
/// longest token that a cut can make look wrong is a pair of `\u` escapes.
const CUT_MARGIN: usize = 16;

pub fn read(source: &Source, sink: &mut dyn Sink) -> Result<()> {
    let text = Text::open(source)?;
    // A page above JSON Lines is one failed request among others, and costs only its own lines.
    if let Some(markup) = wrong_kind::markup(text.rest())
        && !is_record(text.last_line())
        && !source.options.is_continuation()
    {
        return Err(wrong_kind::refusal(markup, "JSON"));
    }
    let mut reader = Reader {
        source,
        text,
        tape: Tape::default(),
        sink,
        has_read_a_value: source.options.is_continuation(),
        is_document: false,
        has_warned: false,
        indent: 0,
    };
    if let Some(record_path) = &source.options.record_path {
        reader.read_documents(record_path)?;
    }
    let mut last_line = 0;
    while let Some(first) = reader.skip_space()? {
        // Reading goes on from the start of a line, so only a record that has its own can wait.
        let may_wait = source.options.may_grow() && reader.text.line_number() > last_line;
        match first {
            b'{' if reader.offer_object(Place::TopLevel)? => {}
            b'{' => match reader.parse()? {
                Parsed::Broken { is_open: true, .. } if may_wait => break,
                parsed => reader.take_object(parsed)?,
            },
            b'[' => reader.read_array()?,
            _ => reader.reject_line("it is not a JSON object")?,
        }
        if source.options.may_grow() {
            last_line = reader.text.line_number();
        }
    }
    reader.text.end_part();
    Ok(())
}

/// Text without its byte-order mark, and without the white space around it.
pub fn trimmed(text: &[u8]) -> &[u8] {
    let unmarked = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text);
    unmarked.trim_ascii()
}

/// How much of its limits a record has used where it holds JSON as text.
pub struct Around {
    pub depth: usize,
    pub values: usize,
}

/// Puts the one value that `text` holds on the tape. None if the text is anything else.
pub fn parse_whole(
    text: &[u8],
    tape: &mut Tape,
    source: &Source,
    around: Around,
) -> Result<Option<Scanned>> {
    tape.clear();
    if str::from_utf8(text).is_err() {
        return Ok(None);
    }
    let limits = Limits {
        depth: source.options.max_depth.saturating_sub(around.depth),
        values: source.max_values().saturating_sub(around.values),
    };
    match scanner::scan(text, tape, limits) {
        Ok(scanned) if scanned.length == text.len() => Ok(Some(scanned)),
        Ok(_) | Err(Fault::Syntax(_)) => Ok(None),
        Err(Fault::TooDeep) => Err(source.too_deep()),
        Err(Fault::TooManyValues) => Err(source.too_many_values()),
    }
}

struct Reader<'a> {
    source: &'a Source<'a>,
    text: Text<'a>,
    tape: Tape,
    sink: &'a mut dyn Sink,
    has_read_a_value: bool,
    /// Whether a value has spanned lines, which shows that the file is not JSON Lines.
    is_document: bool,
    has_warned: bool,
    /// The spaces before the current value, if it starts its line.
    indent: usize,
}

enum Parsed {
    /// The value is on the tape.
    Sound(Scanned),
    Broken {
        cause: String,
        /// Whether it is sound as far as the text goes, so that more text could finish it.
        is_open: bool,
    },
}

impl Reader<'_> {
    /// Skips white space, and the byte-order marks of files that were joined. Gives the next byte.
    fn skip_space(&mut self) -> Result<Option<u8>> {
        self.indent = 0;
        loop {
            self.text.top_up()?;
            match self.text.rest() {
                [b'\n' | b'\r', ..] => {
                    self.indent = 0;
                    self.text.consume(1);
                }
                [b' ' | b'\t', ..] => {
                    self.indent += 1;
                    self.text.consume(1);
                }
                rest if rest.starts_with(BYTE_ORDER_MARK) => {
                    self.text.consume(BYTE_ORDER_MARK.len());
                }
                rest => return Ok(rest.first().copied()),
            }
        }
    }

    /// Lets the sink take the next object straight from the text. Gives whether it did.
    #[inline]
    fn offer_object(&mut self, place: Place) -> Result<bool> {
        let object = Object::new(&self.text, self.source, place);
        let Some(length) = self.sink.offer(&Unparsed::Json(object))? else {
            return Ok(false);
        };
        self.consume_value(length);
        Ok(true)
    }

    #[inline]
    fn consume_value(&mut self, length: usize) {
        let raw = &self.text.rest()[..length];
        self.is_document = self.is_document || find_line_break(raw).is_some();
        self.has_read_a_value = true;
        self.text.consume(length);
    }

    /// Parses the next value, reading as much of the file as it needs. Consumes nothing.
    fn parse(&mut self) -> Result<Parsed> {
        let limits = Limits {
            depth: self.source.options.max_depth,
            values: self.source.max_values(),
        };
        loop {
            self.tape.clear();
            let scanned = scanner::scan(self.text.rest(), &mut self.tape, limits);
            let reached = match scanned {
                Ok(Scanned { length, .. }) => length,
                Err(Fault::Syntax(at)) => at,
                Err(Fault::TooDeep) => return Err(self.source.too_deep()),
                Err(Fault::TooManyValues) => return Err(self.source.too_many_values()),
            };
            self.text.admit_record(reached, &self.tape)?;
            let may_be_cut = reached + CUT_MARGIN >= self.text.rest().len();
            if may_be_cut && self.text.read_more()? {
                continue;
            }
            return Ok(match scanned {
                Ok(value) => Parsed::Sound(value),
                Err(_) => Parsed::Broken {
                    cause: scanner::describe_fault(self.text.rest()),
                    is_open: self
                        .text
                        .rest()
                        .iter()
                        .skip(reached)
                        .all(u8::is_ascii_whitespace),
                },
            });
        }
    }

    /// Hands over the value on the tape, and consumes its text.
    fn emit(&mut self, value: Scanned) -> Result<()> {
        if value.has_half_character && !self.has_warned {
            self.has_warned = true;
            self.sink.warn(format!(
                "the record at line {} has half of a character, such as an emoji that was cut in \
                 two. Each such half is loaded as U+FFFD",
                self.text.line_number()
            ));
        }
        let raw = &self.text.rest()[..value.length];
        if self.tape.tokens[0].kind == Kind::Object {
            self.sink.record(&mut self.tape, raw)?;
        } else {
            self.sink
                .malformed(raw, "an array's element is not a JSON object")?;
        }
        self.consume_value(value.length);
        Ok(())
    }

    fn take_object(&mut self, parsed: Parsed) -> Result<()> {
        match parsed {
            Parsed::Broken { cause, .. } => self.reject_line(&cause),
            Parsed::Sound(value) if may_follow_object(&self.text.rest()[value.length..]) => {
                self.emit(value)
            }
            Parsed::Sound(_) => self.reject_line("there is other text after the object"),
        }
    }

    /// Reads an element at a time, so that an array may be of any size.
    fn read_array(&mut self) -> Result<()> {
        // A line such as `[INFO] started` among JSON Lines is no array.
        let first_inside = self.text.rest()[1..].trim_ascii_start().first();
        let starts_like_records = matches!(first_inside, None | Some(b'{' | b']'));
        if !starts_like_records && let Parsed::Broken { cause, .. } = self.parse()? {
            return self.reject_line(&cause);
        }
        let first_line = self.text.line_number();
        self.text.consume(1);
        self.read_elements()?;
        self.text.consume(1);
        self.is_document |= self.text.line_number() > first_line;
        Ok(())
    }

    /// Reads from after an array's `[` up to its `]`.
    fn read_elements(&mut self) -> Result<()> {
        const UNFINISHED: &str = "expected `,` or `]`";
        match self.skip_space()? {
            None => return Err(self.broken_document(UNFINISHED)),
            Some(b']') => return Ok(()),
            Some(_) => {}
        }
        loop {
            self.read_element()?;
            match self.skip_space()? {
                Some(b',') => self.text.consume(1),
                Some(b']') => return Ok(()),
                _ => return Err(self.broken_document(UNFINISHED)),
            }
            self.skip_space()?;
        }
    }

    fn read_element(&mut self) -> Result<()> {
        if self.text.rest().starts_with(b"{") && self.offer_object(Place::InArray)? {
            return Ok(());
        }
        match self.parse()? {
            Parsed::Sound(value) => self.emit(value),
            Parsed::Broken { cause, is_open } => Err(self.broken_value(&cause, is_open)),
        }
    }

    fn broken_value(&mut self, cause: &str, is_open: bool) -> Error {
        if is_open && self.source.options.may_grow() {
            return Error::PutOff("its last JSON document is not finished".into());
        }
        Error::Quarantine(format!(
            "the JSON document is broken or cut off, in the value at line {}: {cause}",
            self.text.line_number()
        ))
    }

    fn broken_document(&mut self, cause: &str) -> Error {
        self.broken_value(cause, self.text.is_at_end())
    }

    /// In JSON Lines a broken line costs only itself. In a document, what follows the break may be
    /// inner objects, which must never become rows, so there it costs the file.
    fn reject_line(&mut self, cause: &str) -> Result<()> {
        let end = self.text.line_end(0)?;
        self.source.check_record_size(end)?;
        let following = self.filled_lines_after(end)?;
        let rest = self.text.rest();
        let line = BrokenLine {
            text: &rest[..end],
            indent: self.indent,
            follows_a_value: self.has_read_a_value,
            following: following.into_iter().map(|range| &rest[range]).collect(),
        };
        if self.is_document || !line.stands_alone() {
            return Err(self.broken_document(cause));
        }
        let cause = format!("line {}: {cause}", self.text.line_number());
        self.sink.malformed(&self.text.rest()[..end], &cause)?;
        self.text.consume(end);
        Ok(())
    }

    /// Where the next few lines that are not blank lie, after the line that ends at `end`.
    fn filled_lines_after(&mut self, mut end: usize) -> Result<Vec<Range<usize>>> {
        let mut lines = Vec::new();
        while lines.len() < LINES_TO_JUDGE_BY {
            let start = self.text.after_line(end);
            let is_end_of_file = start == end;
            if is_end_of_file {
                break;
            }
            end = self.text.line_end(start)?;
            if !self.text.rest()[start..end].trim_ascii().is_empty() {
                lines.push(start..end);
            }
        }
        Ok(lines)
    }
}

/// Whether `after` ends an object's line, or starts another value on it.
fn may_follow_object(after: &[u8]) -> bool {
    match after.iter().find(|byte| !matches!(byte, b' ' | b'\t')) {
        None | Some(b'\n' | b'\r' | b'{' | b'[') => true,
        Some(byte) => *byte == BYTE_ORDER_MARK[0],
    }
}
