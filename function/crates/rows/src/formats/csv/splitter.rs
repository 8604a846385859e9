//! Splits text into rows and cells.
//!
//! The splitter is Landfall's own because the usual ones let a stray quote swallow the rows after
//! it without a word.

use crate::formats::Reading;
use crate::formats::grid::{SAMPLE_ROWS, SampleRow};
use crate::formats::lexer::Lexer;
use crate::formats::text::{Text, find_line_break, line_break_length};
use crate::schema::record::{Kind, Record, Span, Tape};

/// No table has this many columns, and each cell costs more memory than its one byte.
const MAX_CELLS: usize = 1 << 20;

/// What follows a closing quote this near the window's end may be the first part of a separator.
const CUT_MARGIN: usize = 8;

/// A quote after spaces is plain text if a line ends this far behind it and it is still open.
const SPACED_QUOTE_REACH: usize = 64 << 10;

/// A sample keeps no more of a cell, so that it does not copy large records.
const MAX_SAMPLED_CELL_BYTES: usize = 64 << 10;

pub const UNCLOSED_QUOTE: &str = "a quote is never closed";

/// The text at hand, from the start of a row.
#[derive(Clone, Copy)]
pub struct Window<'a> {
    pub bytes: &'a [u8],
    /// Whether the file ends where these bytes do.
    pub is_complete: bool,
}

impl<'a> Window<'a> {
    #[inline]
    pub fn of(text: &'a Text) -> Self {
        Self {
            bytes: text.rest(),
            is_complete: text.is_complete(),
        }
    }

    fn may_be_cut_at(&self, cell_end: usize) -> bool {
        !self.is_complete && cell_end + CUT_MARGIN >= self.bytes.len()
    }
}

pub struct Row {
    /// With its line break.
    pub length: usize,
    /// Whether text follows a closing quote, as in `"Big" Joe`.
    pub has_stray_quotes: bool,
}

#[derive(Debug, PartialEq)]
pub enum NoRow {
    /// The row may go on past the window.
    NeedsMore,
    Broken(&'static str),
}

/// A file's first rows that are not empty.
#[derive(Default)]
pub struct Sample {
    pub rows: Vec<SampleRow>,
    /// Where in the window each of them ends.
    pub row_ends: Vec<usize>,
    pub rows_with_stray_quotes: usize,
}

pub struct Cell {
    pub content: Span,
    /// The place of the separator or line break after it.
    pub end: usize,
    pub has_stray_quotes: bool,
}

/// The part of a cell from its opening quote to its closing one.
struct Quoted {
    open: usize,
    close: usize,
    has_escapes: bool,
}

/// What ends a run of plain text between quotes, and where.
enum Mark {
    /// The byte after it stands for itself.
    Escape(usize),
    ClosingQuote(usize),
}

pub struct Splitter<'a> {
    separator: &'a [u8],
    quote: Option<u8>,
    escape: Option<u8>,
    comment: Option<u8>,
    skip_footer: usize,
    /// The bytes that can end an unquoted cell.
    stops: [u8; 3],
}

impl<'a> Splitter<'a> {
    /// `separator` is not empty.
    pub fn new(separator: &'a str, options: &Reading) -> Self {
        let separator = separator.as_bytes();
        Self {
            separator,
            quote: options.quote,
            escape: options.escape,
            comment: options.comment,
            skip_footer: options.skip_footer,
            stops: [b'\r', b'\n', separator[0]],
        }
    }

    /// Pushes the cells of the window's first row on the tape. A comment is a row with none.
    pub fn split(&self, window: Window, tape: &mut Tape) -> Result<Row, NoRow> {
        let text = window.bytes;
        if self.is_comment(text) {
            let end = find_line_break(text).unwrap_or(text.len());
            return Ok(Row {
                length: row_length(window, end)?,
                has_stray_quotes: false,
            });
        }
        let mut has_stray_quotes = false;
        let mut start = 0;
        loop {
            let cell = self.cell(window, start, tape)?;
            has_stray_quotes |= cell.has_stray_quotes;
            if tape.push(Kind::Cell, Span::default(), cell.content) > MAX_CELLS {
                return Err(NoRow::Broken("a row has over a million cells"));
            }
            let Some(next) = self.start_after(text, &cell) else {
                return Ok(Row {
                    length: row_length(window, cell.end)?,
                    has_stray_quotes,
                });
            };
            start = next;
        }
    }

    #[inline]
    pub fn is_comment(&self, row: &[u8]) -> bool {
        is_at(row, 0, self.comment)
    }

    /// The cell at `start`. If it has escapes, its content is stored on the tape.
    #[inline(always)]
    pub fn cell(&self, window: Window, start: usize, tape: &mut Tape) -> Result<Cell, NoRow> {
        let text = window.bytes;
        if is_at(text, start, self.quote) {
            self.quoted_cell(window, start, tape)
        } else if text.get(start) == Some(&b' ') {
            self.spaced_cell(window, start, tape)
        } else {
            Ok(self.plain_cell(text, start))
        }
    }

    /// Where the row's next cell starts. None after its last.
    #[inline(always)]
    pub fn start_after(&self, text: &[u8], cell: &Cell) -> Option<usize> {
        let is_last = matches!(text.get(cell.end), None | Some(b'\r' | b'\n'));
        (!is_last).then_some(cell.end + self.separator.len())
    }

    #[inline(always)]
    fn plain_cell(&self, text: &[u8], start: usize) -> Cell {
        let end = self.cell_end(text, start);
        Cell {
            content: Span::of_source(start, end),
            end,
            has_stray_quotes: false,
        }
    }

    #[inline]
    fn quoted_cell(&self, window: Window, open: usize, tape: &mut Tape) -> Result<Cell, NoRow> {
        let text = window.bytes;
        let quoted = match self.find_closing_quote(text, open) {
            Some(quoted) => quoted,
            None if window.is_complete => return Err(NoRow::Broken(UNCLOSED_QUOTE)),
            None => return Err(NoRow::NeedsMore),
        };
        let close = quoted.close;
        let end = self.cell_end(text, close + 1);
        if text[close + 1..end].trim_ascii().is_empty() {
            return Ok(self.unquoted(text, &quoted, end, tape));
        }

        // Text follows the closing quote.
        if window.may_be_cut_at(end) {
            return Err(NoRow::NeedsMore);
        }
        if text[close - 1] == b'\\' {
            return Err(NoRow::Broken(
                "a quote seems to be escaped with a backslash",
            ));
        }
        if find_line_break(&text[open..close]).is_some() {
            return Err(NoRow::Broken(
                "a quote closes in the middle of a cell on a later line",
            ));
        }
        // As in `"Big" Joe`, the quotes are part of the text.
        Ok(Cell {
            content: Span::of_source(open, end),
            end,
            has_stray_quotes: true,
        })
    }

    /// A cell that starts with spaces. As in `1, "a, b"`, it is quoted if a quote follows them and
    /// closes at the cell's end. By RFC 4180 such a quote is plain text, so otherwise it stays that.
    fn spaced_cell(&self, window: Window, start: usize, tape: &mut Tape) -> Result<Cell, NoRow> {
        let text = window.bytes;
        let plain = self.plain_cell(text, start);
        let spaces = text[start..plain.end]
            .iter()
            .take_while(|byte| **byte == b' ');
        let open = start + spaces.count();
        // A quote that is all of its cell is a ditto mark.
        if open + 1 >= plain.end || !is_at(text, open, self.quote) {
            return Ok(plain);
        }
        let quoted = self.find_closing_quote(text, open);
        let searched_to = quoted.as_ref().map_or(text.len(), |quoted| quoted.close);
        let beyond_reach = text.get(open + SPACED_QUOTE_REACH..searched_to);
        if beyond_reach.and_then(find_line_break).is_some() {
            return Ok(plain);
        }
        let quoted = match quoted {
            Some(quoted) => quoted,
            None if window.is_complete => return Ok(plain),
            None => return Err(NoRow::NeedsMore),
        };
        let end = self.cell_end(text, quoted.close + 1);
        if window.may_be_cut_at(end) {
            return Err(NoRow::NeedsMore);
        }
        if !text[quoted.close + 1..end].trim_ascii().is_empty() {
            return Ok(plain);
        }
        // Its later lines may be rows, of which one ends in an inch mark.
        let content = &text[open..quoted.close];
        if let Some(line_break) = find_line_break(content)
            && memchr::memmem::find(&content[line_break..], self.separator).is_some()
        {
            return Err(NoRow::Broken(
                "a quote after a space closes on a later line, so it may or may not open a cell",
            ));
        }
        Ok(self.unquoted(text, &quoted, end, tape))
    }

    /// The cell that holds what is between the quotes.
    #[inline]
    fn unquoted(&self, text: &[u8], quoted: &Quoted, end: usize, tape: &mut Tape) -> Cell {
        let content = if quoted.has_escapes {
            self.store_unescaped(text, quoted, tape)
        } else {
            Span::of_source(quoted.open + 1, quoted.close)
        };
        Cell {
            content,
            end,
            has_stray_quotes: false,
        }
    }

    fn store_unescaped(&self, text: &[u8], quoted: &Quoted, tape: &mut Tape) -> Span {
        let mut content = tape.store(&[]);
        let mut copied_to = quoted.open + 1;
        let mut from = copied_to;
        while let Some(Mark::Escape(at)) = self.next_mark(text, text[quoted.open], from) {
            content = tape.append(content, &text[copied_to..at]);
            copied_to = at + 1;
            from = at + 2;
        }
        tape.append(content, &text[copied_to..quoted.close])
    }

    /// The place of the first separator or line break from `from` on, or the end of the text.
    #[inline(always)]
    fn cell_end(&self, text: &[u8], mut from: usize) -> usize {
        loop {
            let stop = Lexer(text).first_of(self.stops, from);
            let only_starts_like_separator = self.separator.len() > 1
                && text.get(stop) == self.separator.first()
                && !text[stop..].starts_with(self.separator);
            if !only_starts_like_separator {
                return stop;
            }
            from = stop + 1;
        }
    }

    #[inline]
    fn find_closing_quote(&self, text: &[u8], open: usize) -> Option<Quoted> {
        let mut has_escapes = false;
        let mut from = open + 1;
        loop {
            match self.next_mark(text, text[open], from)? {
                Mark::ClosingQuote(close) => {
                    return Some(Quoted {
                        open,
                        close,
                        has_escapes,
                    });
                }
                Mark::Escape(at) => from = at + 2,
            }
            has_escapes = true;
        }
    }

    /// A doubled quote always stands for one. So does an escaped quote, or an escaped escape.
    #[inline]
    fn next_mark(&self, text: &[u8], quote: u8, mut from: usize) -> Option<Mark> {
        let escape = self.escape.unwrap_or(quote);
        loop {
            let at = from + memchr::memchr2(quote, escape, &text[from..])?;
            let next = text.get(at + 1).copied();
            if next == Some(quote) || (text[at] == escape && next == Some(escape)) {
                return Some(Mark::Escape(at));
            }
            if text[at] == quote {
                return Some(Mark::ClosingQuote(at));
            }
            from = at + 1;
        }
    }

    /// The window's first rows, up to one that is broken or cut. A footer says nothing about the
    /// table, so it is left out.
    pub fn sample(&self, window: Window) -> Sample {
        let mut sample = self.first_rows(window, SAMPLE_ROWS + self.skip_footer);
        if window.is_complete {
            let above_footer = sample.rows.len().saturating_sub(self.skip_footer).max(1);
            sample.rows.truncate(above_footer);
            sample.row_ends.truncate(above_footer);
        }
        sample
    }

    /// A sample of the first row alone, if the others would only show that it is the header. That
    /// is the usual case, and their texts cost a small file a twentieth of its time.
    pub fn plain_header(&self, mut window: Window) -> Option<Sample> {
        let sample = self.first_rows(window, 1);
        let width = sample.rows.first()?.width_as_plain_header()?;
        let mut tape = Tape::default();
        let mut filled_rows = 0;
        while !window.bytes.is_empty() && filled_rows < SAMPLE_ROWS {
            tape.clear();
            let row = self.split(window, &mut tape).ok()?;
            if tape.tokens.len() > width {
                return None;
            }
            let record = Record {
                tape: &tape,
                source: window.bytes,
            };
            let is_filled = |cell| record.text(cell).iter().any(u8::is_ascii_graphic);
            filled_rows += usize::from((0..tape.tokens.len()).any(is_filled));
            window.bytes = &window.bytes[row.length..];
        }
        Some(sample)
    }

    pub fn first_rows(&self, mut window: Window, count: usize) -> Sample {
        let mut sample = Sample::default();
        let mut tape = Tape::default();
        let mut row_end = 0;
        let mut number = 0;
        while !window.bytes.is_empty() && sample.rows.len() < count {
            tape.clear();
            let Ok(row) = self.split(window, &mut tape) else {
                break;
            };
            let cells = cell_texts(&tape, window.bytes);
            row_end += row.length;
            sample.rows_with_stray_quotes += usize::from(row.has_stray_quotes);
            if cells.iter().any(|cell| !cell.trim().is_empty()) {
                sample.rows.push(SampleRow { number, cells });
                sample.row_ends.push(row_end);
            }
            window.bytes = &window.bytes[row.length..];
            number += 1;
        }
        sample
    }
}

/// Whether the character of an option is set, and stands at this place.
#[inline]
fn is_at(text: &[u8], at: usize, character: Option<u8>) -> bool {
    character.is_some() && text.get(at).copied() == character
}

/// The length of a row whose last cell ends at `end`.
#[inline]
pub fn row_length(window: Window, end: usize) -> Result<usize, NoRow> {
    // One byte more shows whether a CR is followed by an LF.
    if !window.is_complete && end + 1 >= window.bytes.len() {
        return Err(NoRow::NeedsMore);
    }
    Ok(end + line_break_length(&window.bytes[end..]))
}

fn cell_texts(tape: &Tape, source: &[u8]) -> Vec<String> {
    let record = Record { tape, source };
    let mut cells = Vec::with_capacity(tape.tokens.len());
    for index in 0..tape.tokens.len() {
        let text = record.text(index);
        let kept = &text[..text.len().min(MAX_SAMPLED_CELL_BYTES)];
        // The text is UTF-8, so only the cut can break a character. The lossy way is much slower.
        cells.push(match str::from_utf8(kept) {
            Ok(whole) => whole.to_owned(),
            Err(_) => String::from_utf8_lossy(kept).into_owned(),
        });
    }
    cells
}

#[cfg(test)]
mod tests {
    use landfall_base::fuzz::{self, pick};

    use super::*;

    fn split(separator: &str, window: Window) -> Result<Vec<String>, NoRow> {
        let mut tape = Tape::default();
        Splitter::new(separator, &Reading::for_tests()).split(window, &mut tape)?;
        Ok(cell_texts(&tape, window.bytes))
    }

    fn whole(text: &str) -> Window<'_> {
        Window {
            bytes: text.as_bytes(),
            is_complete: true,
        }
    }

    #[test]
    fn quotes_hold_separators_line_breaks_and_doubled_quotes() {
        let cells = split(",", whole("\"a,\nb\",\"c\"\"d\" ,\r\nnext"));
        assert_eq!(cells.unwrap(), ["a,\nb", "c\"d", ""]);
    }

    #[test]
    fn part_of_a_long_separator_is_text() {
        assert_eq!(split("||", whole("a|b||c")).unwrap(), ["a|b", "c"]);
    }

    #[test]
    fn stray_quotes_are_text_but_may_not_swallow_a_line() {
        assert_eq!(
            split(",", whole("\"Big\" Joe,1")).unwrap(),
            ["\"Big\" Joe", "1"]
        );
        assert!(matches!(
            split(",", whole("\"a,1\n\"b,2\n")),
            Err(NoRow::Broken(_))
        ));
    }

    #[test]
    fn a_row_that_touches_the_end_of_the_window_needs_more() {
        for text in ["a,b", "a,b\r", "a,\"b\nc"] {
            let window = Window {
                is_complete: false,
                ..whole(text)
            };
            assert_eq!(split(",", window), Err(NoRow::NeedsMore), "{text:?}");
        }
    }

    #[test]
    fn a_quote_after_spaces_counts_only_if_it_closes_at_the_end_of_a_cell() {
        let cells = |text| split(",", whole(text)).unwrap();
        assert_eq!(
            cells("1,  \"a, \"\"b\"\"\nc\" , 2"),
            ["1", "a, \"b\"\nc", " 2"]
        );
        assert_eq!(cells("1, \"Big\" Joe"), ["1", " \"Big\" Joe"]);
        assert_eq!(cells("1, \"open\n2, \"b\"\n"), ["1", " \"open"]);
        assert_eq!(cells("1, \"\n2, \"\n"), ["1", " \""]);
    }

    #[test]
    fn fuzz_csv_splits_a_row_the_same_wherever_the_window_ends() {
        const PIECES: &[&str] = &[
            "a",
            "some text",
            ",",
            "|",
            "||",
            "\"",
            "\"",
            " ",
            "\\",
            "\r",
            "\n",
        ];
        fuzz::run(1000, |rng| {
            let separator = pick(rng, &[",", "||", " "]);
            let text: String = (0..rng.usize(..24)).map(|_| pick(rng, PIECES)).collect();
            let expected = split(separator, whole(&text));
            for cut in 0..=text.len() {
                let window = Window {
                    bytes: &text.as_bytes()[..cut],
                    is_complete: false,
                };
                let found = split(separator, window);
                assert!(
                    found == Err(NoRow::NeedsMore) || found == expected,
                    "{text:?} at {cut}"
                );
            }
        });
    }
}
