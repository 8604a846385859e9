//! Shaping rows that are in a table already, as if their files were read again.

use landfall_base::error::Result;

use super::records::RecordShaper;
use crate::formats::{Reading, Source, json};
use crate::schema::record::{Kind, Record, Style, Tape};

/// How a file's format hands over text.
#[derive(Clone, Copy)]
pub(crate) struct TextOfFormat {
    /// `Cell` or `Text`.
    pub kind: Kind,
    pub style: Style,
}

impl TextOfFormat {
    pub const STRINGS: Self = Self::new(Kind::Text, Style::Untyped);
    pub const CELLS: Self = Self::new(Kind::Cell, Style::Untyped);
    pub const XML: Self = Self::new(Kind::Cell, Style::Xml);

    /// What an archive held is not known from its path, so its text is taken for cells.
    pub fn of_file(path: &str, options: &Reading) -> Self {
        let format = options.format_of(path);
        format.map_or(Self::CELLS, |format| format.text)
    }

    const fn new(kind: Kind, style: Style) -> Self {
        Self { kind, style }
    }
}

pub(crate) struct StoredShaper<'a> {
    source: &'a Source<'a>,
    records: RecordShaper<'a>,
}

impl<'a> StoredShaper<'a> {
    pub fn new(source: &'a Source<'a>) -> Result<Self> {
        let records = RecordShaper::new(source)?;
        Ok(Self { source, records })
    }

    pub fn shape<'b>(&'b mut self, record: Record<'b>) -> Result<Record<'b>> {
        if self.source.options.shaping.is_idle() {
            return Ok(record);
        }
        self.records.shape(record)?;
        Ok(Record::without_source(&self.records.tape))
    }
}

/// The JSON value that is all of `text`. None if there is none, or if reading it would change it.
pub(crate) fn parse_json<'a>(
    text: &'a [u8],
    tape: &'a mut Tape,
    source: &Source,
) -> Result<Option<Record<'a>>> {
    let text = json::trimmed(text);
    let around = json::Around {
        depth: 0,
        values: 0,
    };
    let scanned = json::parse_whole(text, tape, source, around)?;
    let is_exact = scanned.is_some_and(|scanned| !scanned.has_half_character);
    Ok(is_exact.then_some(Record { tape, source: text }))
}
