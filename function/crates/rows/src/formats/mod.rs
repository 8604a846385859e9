//! Files as records.
//!
//! A format is a function that reads a [`Source`] into a [`Sink`]. To add one, write that function
//! in a file of its own here, and give it an entry in [`Format::ALL`]. The `format` option and the
//! choice by extension both follow from that entry.

mod ahead;
mod archive;
mod avro;
pub mod cdm;
pub(crate) mod csv;
mod excel;
mod fixed_width;
mod footer;
#[cfg(test)]
mod fuzz;
mod grid;
pub(crate) mod json;
pub(crate) mod lexer;
mod members;
pub mod name_lists;
mod options;
mod orc;
pub mod parquet;
mod part;
mod plain;
pub mod scout;
mod shaping;
mod source;
mod text;
mod unpack;
mod wrong_kind;
mod xml;

use std::fmt;

use arrow::array::RecordBatch;
use landfall_base::error::{Error, Result};

use crate::schema::Type;
use crate::schema::record::Tape;
pub use fixed_width::ColumnWidth;
pub use grid::title_note;
pub use members::{MemberFilter, about_member, is_hidden, is_hidden_folder};
pub use options::{Malformed, Reading};
pub use part::{Heading, Part};
pub use shaping::{Lists, Rename, Shaping};
pub(crate) use shaping::{StoredShaper, TextOfFormat, parse_json};
pub use source::Source;

/// A longer record is not offered [unparsed](Unparsed), since its reader must count its memory before
/// it is fitted. One of this length cannot have more values than a record may.
const MOST_UNPARSED_BYTES: usize = 128 << 10;

/// A record that is still text, which a sink may take in one pass.
pub enum Unparsed<'a> {
    Json(json::Object<'a>),
    Csv(csv::Cells<'a>),
}

#[derive(Clone, Copy)]
pub struct Format {
    /// As the `format` option spells it.
    pub name: &'static str,
    /// The extensions that choose this format when the option is not set, in lower case.
    extensions: &'static [&'static str],
    read: ReadFile,
    text: TextOfFormat,
}

type ReadFile = fn(&Source, &mut dyn Sink) -> Result<()>;

impl Format {
    const BINARY: Self = Self::new("binaryFile", &[], plain::read_binary, TextOfFormat::CELLS);
    pub const CDM: Self = Self::new("cdm", &[], cdm::read, TextOfFormat::CELLS);
    pub const FIXED_WIDTH: Self =
        Self::new("fixedWidth", &[], fixed_width::read, TextOfFormat::CELLS);

    pub const ALL: &[Self] = &[
        Self::new(
            "json",
            &["json", "jsonl", "ndjson"],
            json::read,
            TextOfFormat::STRINGS,
        ),
        Self::new("csv", &["csv", "tsv"], csv::read, TextOfFormat::CELLS),
        Self::new(
            "parquet",
            &["parquet"],
            parquet::read,
            TextOfFormat::STRINGS,
        ),
        Self::new("avro", &["avro"], avro::read, TextOfFormat::STRINGS),
        Self::new("orc", &["orc"], orc::read, TextOfFormat::STRINGS),
        Self::new("xml", &["xml"], xml::read, TextOfFormat::XML),
        Self::new(
            "excel",
            &["xlsx", "xlsm", "xlsb", "xls", "ods"],
            excel::read,
            TextOfFormat::CELLS,
        ),
        Self::FIXED_WIDTH,
        Self::CDM,
        Self::new(
            "text",
            &["txt", "log"],
            plain::read_text,
            TextOfFormat::CELLS,
        ),
        Self::BINARY,
    ];

    const fn new(
        name: &'static str,
        extensions: &'static [&'static str],
        read: ReadFile,
        text: TextOfFormat,
    ) -> Self {
        Self {
            name,
            extensions,
            read,
            text,
        }
    }

    fn of_extension(extension: &str) -> Option<Self> {
        Self::ALL
            .iter()
            .find(|format| format.extensions.contains(&extension))
            .copied()
    }

    /// Whether the format is that of an archive's members, and not of the archive itself.
    pub fn opens_archives(self) -> bool {
        self != Self::BINARY && self != Self::CDM
    }

    /// The name in what is reported about a file, where `binaryFile` is `binary`.
    fn short_name(&self) -> &'static str {
        self.name.trim_end_matches("File")
    }
}

impl PartialEq for Format {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl fmt::Debug for Format {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.name)
    }
}

/// Takes what a format reads.
pub trait Sink {
    /// One record, whose spans point into `source`.
    fn record(&mut self, tape: &mut Tape, source: &[u8]) -> Result<()>;
    /// Offers a record before it is parsed. Gives the length of its text if it was taken.
    fn offer(&mut self, _record: &Unparsed) -> Result<Option<usize>> {
        Ok(None)
    }
    /// A malformed record, which harms no other.
    fn malformed(&mut self, raw: &[u8], cause: &str) -> Result<()>;
    /// The type that a file states, before its rows. Gives whether they are wanted.
    fn declare(&mut self, ty: &Type, has_rows: bool) -> Result<bool>;
    /// The same for a type whose empty structs only the rows can fill in. The rows always follow.
    fn declare_in_part(&mut self, _ty: &Type) {}
    /// A name in the file's header, whether or not any row has a cell under it.
    fn header(&mut self, _name: &[u8]) {}
    /// Rows of a columnar file, of the type that was declared.
    fn batch(&mut self, batch: &RecordBatch) -> Result<()>;
    /// Offers a Parquet file for copying as it is. Gives whether it was taken.
    fn copy(&mut self, file: &parquet::ParquetFile) -> Result<bool>;
    /// All that follows, up to the next call, is of this member of an archive or this sheet.
    fn begin_member(&mut self, name: &str) -> Result<()>;
    /// Something that was detected about the file, such as its separator.
    fn dialect(&mut self, name: &'static str, value: &str);
    /// Something that the user should know about a file that loads.
    fn warn(&mut self, warning: String);
}

/// Reads a file in the format that the options name, or else its extension.
pub fn read(source: &Source, sink: &mut dyn Sink) -> Result<()> {
    let was_archive = archive::read(source, sink)?;
    if was_archive {
        return Ok(());
    }
    let format = source.format()?;
    sink.dialect("format", format.short_name());
    if let Some(part) = &source.options.part
        && part.records_loaded > 0
    {
        let records_left = part.records_loaded;
        let mut later_records = scout::Skipping { records_left, sink };
        return shaping::read(format.read, source, &mut later_records);
    }
    shaping::read(format.read, source, sink)
}

impl Reading {
    /// The format that the option names, or else the file's extension.
    fn format_of(&self, path: &str) -> Option<Format> {
        let by_extension = || Format::of_extension(&source::extension(path));
        self.format.or_else(by_extension)
    }
}

impl Source<'_> {
    fn format(&self) -> Result<Format> {
        self.options.format_of(self.path).ok_or_else(|| {
            Error::quarantine(
                "its extension names no format that Landfall reads. Set `format`, or leave it out \
                 with `pathGlobFilter`",
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_extension_belongs_to_one_format() {
        for format in Format::ALL {
            for extension in format.extensions {
                assert_eq!(Format::of_extension(extension), Some(*format));
            }
        }
    }
}
