//! Standard output: lines, JSON and tables.

use std::io::{ErrorKind, Write};

use arrow::array::{RecordBatch, StructArray};
use landfall_base::error::Result;
pub use landfall_base::text::count;
use landfall_rows::schema::arrays::to_json;
use serde::Serialize;
use serde_json::value::RawValue;

pub use super::row_table::RowTable;
use crate::logging::printable;

/// What a shell reports for a program that SIGPIPE ended.
const EXIT_BROKEN_PIPE: i32 = 141;

/// Prints text that is known to be safe for a terminal.
pub(super) fn raw(text: &str) {
    let written = writeln!(std::io::stdout().lock(), "{text}");
    // The reader has gone, as after `| head`.
    if written.is_err_and(|cause| cause.kind() == ErrorKind::BrokenPipe) {
        std::process::exit(EXIT_BROKEN_PIPE);
    }
}

/// Prints one line, with its control characters escaped.
pub fn line(text: impl AsRef<str>) {
    raw(&printable(text.as_ref()));
}

pub fn json(value: &impl Serialize) -> Result<()> {
    raw(&serde_json::to_string(value)?);
    Ok(())
}

/// An object's fields, after the name of its stream.
#[derive(Serialize)]
pub struct OfStream<'a, T> {
    pub stream: &'a str,
    #[serde(flatten)]
    pub fields: T,
}

/// An object's fields, after the name of its flow.
#[derive(Serialize)]
pub struct OfFlow<'a, T> {
    pub flow: &'a str,
    #[serde(flatten)]
    pub fields: T,
}

/// The width of the terminal that stdout is, if it is one that knows its size.
pub fn terminal_width() -> Option<usize> {
    let (width, _) = terminal_size::terminal_size_of(std::io::stdout())?;
    Some(width.0.into())
}

/// Prints aligned columns, without borders.
pub fn table<S: AsRef<str>>(header: &[S], rows: impl IntoIterator<Item = Vec<String>>) {
    let mut table = comfy_table::Table::new();
    table.load_preset(comfy_table::presets::NOTHING);
    table.set_header(header.iter().map(|name| printable(name.as_ref())));
    for row in rows {
        table.add_row(row.iter().map(|cell| printable(cell)));
    }
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    raw(&table.trim_fmt());
}

/// Each row as a JSON object. Decimals keep their digits.
pub fn json_rows(batches: &[RecordBatch]) -> Result<Vec<Box<RawValue>>> {
    let mut objects = Vec::new();
    for batch in batches {
        let rows = StructArray::from(batch.clone());
        for row in 0..batch.num_rows() {
            objects.push(RawValue::from_string(to_json(&rows, row)?)?);
        }
    }
    Ok(objects)
}

/// Prints rows as JSON, one object a line.
pub fn json_lines(batch: RecordBatch) -> Result<()> {
    for row in json_rows(&[batch])? {
        json(&row)?;
    }
    Ok(())
}

/// Prints rows as a table for people.
pub fn rows(batches: &[RecordBatch]) -> Result<()> {
    let mut table = RowTable::default();
    for batch in batches {
        table.push(batch)?;
    }
    table.finish();
    Ok(())
}
