//! CSV: RFC 4180, with the separator and the header's row detected.

mod cells;
mod separator;
mod splitter;

use std::cell::OnceCell;

use landfall_base::error::{Error, Result};

use super::footer::{END_MARK, Footer, is_end_mark};
use super::grid::{self, Grid};
use super::text::{Text, find_line_break};
use super::{Heading, Reading, Sink, Source, Unparsed, json, wrong_kind};
use crate::schema::fold;
pub use cells::{Cells, Placement};
use splitter::{NoRow, Splitter, UNCLOSED_QUOTE, Window};

/// The separator is not judged by fewer line breaks than this, however long the lines are.
const LINE_BREAKS_TO_DETECT_BY: usize = 5;

pub fn read(source: &Source, sink: &mut dyn Sink) -> Result<()> {
    let options = source.options;
    let mut text = Text::open(source)?;
    let Some(Heading { separator, header }) = take_heading(source, &mut text, sink)? else {
        text.end_part();
        return Ok(());
    };
    let splitter = Splitter::new(&separator, options);
    let mut grid = Grid::new(header.as_deref(), options);
    read_rows(source, text, &splitter, &mut grid, sink)?;
    if let Some(part) = &options.part {
        // Blank names hold later rows to the width of the file's first.
        let unnamed = grid
            .required_width()
            .filter(|_| options.positions.is_empty());
        let header = header.or(unnamed.map(|width| vec![String::new(); width]));
        let separator = separator.clone();
        part.heading.get_or_init(|| Heading { separator, header });
    }
    grid.finish(sink);
    Ok(())
}

pub fn heading(source: &Source, sink: &mut dyn Sink) -> Result<Option<Heading>> {
    take_heading(source, &mut Text::open(source)?, sink)
}

/// Consumes all that is above the rows. None if the file may grow, and its header may be yet to come.
fn take_heading(source: &Source, text: &mut Text, sink: &mut dyn Sink) -> Result<Option<Heading>> {
    let options = source.options;
    let mut stated = None;
    if !options.is_continuation() {
        check_is_not_a_servers_answer(text, options)?;
        stated = separator::take_stated(text)?;
    }
    text.skip_lines(options.skip_rows.unwrap_or(0))?;
    read_first_lines(text)?;

    let separator = match options.separator.as_deref().or(stated.as_deref()) {
        Some(separator) => separator,
        None => separator::detect(Window::of(text), options, &source.extension())?,
    };
    sink.dialect("separator", separator);
    let splitter = Splitter::new(separator, options);
    let may_await_header = options.may_grow() && options.header && options.skip_rows.is_none();
    if may_await_header
        && text.is_complete()
        && grid::may_be_only_titles(&splitter.sample(Window::of(text)).rows)
    {
        return Ok(None);
    }
    Ok(Some(Heading {
        header: take_header(text, &splitter, options, sink)?,
        separator: separator.into(),
    }))
}

/// Reads a file whose columns are known. A first row that only repeats their names is passed over.
pub fn read_with_names(
    source: &Source,
    mut text: Text,
    names: &[String],
    sink: &mut dyn Sink,
) -> Result<()> {
    let options = source.options;
    check_is_not_a_servers_answer(&text, options)?;
    let splitter = Splitter::new(options.separator.as_deref().unwrap_or(","), options);
    let sample = splitter.first_rows(Window::of(&text), 1);
    if let Some(first) = sample.rows.first()
        && first
            .cells
            .iter()
            .map(|cell| fold(cell))
            .eq(names.iter().map(|name| fold(name)))
    {
        text.consume(sample.row_ends[0]);
    }
    let mut grid = Grid::new(Some(names), options);
    read_rows(source, text, &splitter, &mut grid, sink)?;
    grid.finish(sink);
    Ok(())
}

/// A failed download leaves a page or a JSON error, whose first line would pass for a header.
fn check_is_not_a_servers_answer(text: &Text, options: &Reading) -> Result<()> {
    let start = text.rest().trim_ascii_start();
    let starts_with_header = options.header && options.skip_rows.unwrap_or(0) == 0;
    // As in `<Title>,<Author>`.
    let after_tag = start
        .splitn(2, |byte| *byte == b'>')
        .nth(1)
        .unwrap_or_default();
    let is_tag_a_cell = matches!(after_tag, [b',' | b';' | b'|', ..]);
    // Without a header, the first cell is data, which may be a page.
    if let Some(markup) = wrong_kind::markup(start)
        && !is_tag_a_cell
        && (starts_with_header || text.last_line().ends_with(b">"))
    {
        return Err(wrong_kind::refusal(markup, "CSV"));
    }
    let first_line = start[..find_line_break(start).unwrap_or(start.len())].trim_ascii();
    let is_json = first_line == b"{" || (json::is_record(first_line) && first_line.ends_with(b"}"));
    // JSON above a table, as some instruments write it, is skipped as a title or a comment.
    if is_json && starts_with_header && text.last_line().ends_with(b"}") {
        return Err(wrong_kind::refusal("JSON", "CSV"));
    }
    Ok(())
}

/// Reads on until `text` holds enough lines to detect the separator by.
fn read_first_lines(text: &mut Text) -> Result<()> {
    loop {
        let line_breaks = memchr::memchr2_iter(b'\n', b'\r', text.rest().trim_ascii_start());
        let has_enough =
            line_breaks.take(LINE_BREAKS_TO_DETECT_BY).count() == LINE_BREAKS_TO_DETECT_BY;
        if has_enough || !text.read_more()? {
            return Ok(());
        }
    }
}

/// Consumes the header and the titles above it, and gives the header's cells.
fn take_header(
    text: &mut Text,
    splitter: &Splitter,
    options: &Reading,
    sink: &mut dyn Sink,
) -> Result<Option<Vec<String>>> {
    let window = Window::of(text);
    let mut sample = splitter
        .plain_header(window)
        .filter(|_| !options.shaping.withholds())
        .unwrap_or_else(|| splitter.sample(window));
    while sample.rows.is_empty() && text.read_more()? {
        sample = splitter.sample(Window::of(text));
    }
    if !options.header || sample.rows.is_empty() {
        return Ok(None);
    }
    let header = grid::skip_titles(&sample.rows, options, sink)?;
    text.consume(sample.row_ends[header]);
    Ok(Some(sample.rows.swap_remove(header).cells))
}

fn read_rows(
    source: &Source,
    mut text: Text,
    splitter: &Splitter,
    grid: &mut Grid,
    sink: &mut dyn Sink,
) -> Result<()> {
    let mut footer = Footer::of(source)?;
    let mut has_warned = false;
    let placement = OnceCell::new();
    while !text.is_at_end() {
        text.top_up()?;
        if footer.is_none()
            && let Some(length) = offer_row(&text, splitter, grid, &placement, sink)?
        {
            text.consume(length);
            continue;
        }
        let tape = grid.begin_row();
        let row = match splitter.split(Window::of(&text), tape) {
            Ok(row) => row,
            Err(NoRow::NeedsMore) => {
                text.read_more()?;
                continue;
            }
            Err(NoRow::Broken(UNCLOSED_QUOTE)) if source.options.may_grow() => break,
            Err(NoRow::Broken(cause)) => {
                return Err(Error::Quarantine(format!(
                    "in the row at line {}, {cause}. Mend the file, or set `quote` or `escape`",
                    text.line_number()
                )));
            }
        };
        text.admit_record(row.length, tape)?;
        if row.has_stray_quotes && !has_warned {
            has_warned = true;
            sink.warn(format!(
                "line {} has text after a closing quote, so that cell keeps its quotes. See \
                 `quote` and `escape`",
                text.line_number()
            ));
        }
        let bytes = &text.rest()[..row.length];
        match &mut footer {
            None if bytes.starts_with(&[END_MARK]) && is_end_mark(bytes) => {}
            None => grid.end_row(bytes, sink)?,
            Some(footer) => end_row_above_footer(bytes, footer, splitter, grid, sink)?,
        }
        text.consume(row.length);
    }
    if let Some(footer) = footer {
        footer.finish(source, sink);
    }
    text.end_part();
    Ok(())
}

/// Lets the sink take the next row straight from the text. Gives its length if it did.
///
/// A row whose first cell is not filled may be empty, or be one of totals, which is for the grid to tell.
#[inline]
fn offer_row(
    text: &Text,
    splitter: &Splitter,
    grid: &mut Grid,
    placement: &OnceCell<Option<Placement>>,
    sink: &mut dyn Sink,
) -> Result<Option<usize>> {
    let bytes = text.to_offer();
    let window = Window {
        bytes,
        is_complete: text.is_complete() && bytes.len() == text.rest().len(),
    };
    if splitter.is_comment(bytes) || bytes.starts_with(&[END_MARK]) {
        return Ok(None);
    }
    let first_cell = match splitter.cell(window, 0, grid.begin_row()) {
        Ok(cell) if grid.is_filled(cell.content, bytes) => cell.content,
        _ => return Ok(None),
    };
    let length = sink.offer(&Unparsed::Csv(Cells {
        window,
        splitter,
        grid,
        placement,
    }))?;
    if length.is_some() {
        grid.note_taken_row(first_cell, bytes);
    }
    Ok(length)
}

/// Holds back the grid's row, whose text is `row`, and hands over an earlier one in its place.
fn end_row_above_footer(
    row: &[u8],
    footer: &mut Footer,
    splitter: &Splitter,
    grid: &mut Grid,
    sink: &mut dyn Sink,
) -> Result<()> {
    if grid.is_empty_row(row) {
        return Ok(());
    }
    let Some(earlier) = footer.push(row)? else {
        return Ok(());
    };
    let window = Window {
        bytes: &earlier,
        is_complete: true,
    };
    let split_again = splitter.split(window, grid.begin_row());
    split_again.map_err(|_| Error::quarantine("a row's quotes can be read in two ways"))?;
    grid.end_row(&earlier, sink)
}
