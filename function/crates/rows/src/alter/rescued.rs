//! Reading a row's rescued values, and writing them back.

use arrow::array::{Array, AsArray, RecordBatch, StringArray};
use landfall_base::error::{Error, Result};

use super::value::{Matching, Value};
use crate::formats::{Source, TextOfFormat, parse_json};
use crate::schema::fit::{CORRUPT_RECORD, FILE_PATH};
use crate::schema::record::{Kind, ROOT, Tape};
use crate::schema::{Field, Lineage, Rules, Scalar, Schema, Type};

/// The table's columns that say what was rescued of a row, and from which file.
#[derive(Clone)]
pub struct LineageColumns {
    pub rescued: Field,
    source_file: Option<Field>,
}

impl LineageColumns {
    pub fn of(schema: &Schema, rules: &Rules) -> Result<Self> {
        let find = |lineage| {
            let mut fields = schema.fields.iter();
            fields.find(|field| {
                rules.lineage(&field.name) == Some(lineage)
                    && field.ty == Type::Scalar(Scalar::String)
                    && !schema.partition_by.contains(&field.name)
            })
        };
        let Some(rescued) = find(Lineage::Rescued) else {
            return Err(Error::Usage(format!(
                "the table has no STRING column `{}` for the values that do not fit. If that has \
                 another name, give it with `-o rescuedDataColumn=NAME`",
                rules.rescued_column
            )));
        };
        Ok(Self {
            rescued: rescued.clone(),
            source_file: find(Lineage::SourceFile).cloned(),
        })
    }

    pub fn include(&self, field: &Field) -> bool {
        *field == self.rescued || Some(field) == self.source_file.as_ref()
    }
}

/// The lineage columns of one batch.
pub struct RescuedRows<'a> {
    source: &'a Source<'a>,
    rescued: &'a StringArray,
    files: Option<&'a StringArray>,
    /// Most rows have the file of the row before.
    last_file: (&'a str, TextOfFormat),
    tape: Tape,
}

impl<'a> RescuedRows<'a> {
    pub fn new(
        batch: &'a RecordBatch,
        columns: &LineageColumns,
        source: &'a Source<'a>,
    ) -> Result<Self> {
        let strings = |field: &Field| -> Result<&'a StringArray> {
            let place = batch.schema_ref().index_of(field.physical_name())?;
            Ok(batch.column(place).as_string())
        };
        Ok(Self {
            source,
            rescued: strings(&columns.rescued)?,
            files: columns.source_file.as_ref().map(strings).transpose()?,
            last_file: ("", TextOfFormat::of_file("", source.options)),
            tape: Tape::default(),
        })
    }

    pub fn text(&self, row: usize) -> Option<&'a str> {
        self.rescued.is_valid(row).then(|| self.rescued.value(row))
    }

    pub fn file(&self, row: usize) -> Option<&'a str> {
        let files = self.files?;
        files.is_valid(row).then(|| files.value(row))
    }

    pub fn format(&mut self, row: usize) -> TextOfFormat {
        let file = self.file(row).unwrap_or_default();
        if file != self.last_file.0 {
            self.last_file = (file, TextOfFormat::of_file(file, self.source.options));
        }
        self.last_file.1
    }

    /// The row's rescued values, as an object. It is empty if there are none.
    pub fn values(&mut self, row: usize) -> Result<Value> {
        match self.text(row) {
            Some(text) => self.parse(text),
            None => Ok(Value::empty(Kind::Object, "")),
        }
    }

    /// Another engine may have left any text there, which is then kept as a malformed record's is.
    fn parse(&mut self, text: &str) -> Result<Value> {
        let parsed = parse_json(text.as_bytes(), &mut self.tape, self.source);
        let past_a_limit = |cause| Error::Stop(format!("a rescued value cannot be read: {cause}"));
        match parsed.map_err(past_a_limit)? {
            Some(record) if record.kind(ROOT) == Kind::Object => Ok(Value::of(record, ROOT)),
            _ => Ok(Value {
                children: vec![Value::of_text(CORRUPT_RECORD, text)],
                ..Value::empty(Kind::Object, "")
            }),
        }
    }

    /// Whether `text` has the row's rescued values and no others, in any order.
    pub fn has_same_values(&mut self, row: usize, text: Option<&str>) -> Result<bool> {
        match (self.text(row), text) {
            (Some(old), Some(new)) if old != new => Ok(self.sorted(old)? == self.sorted(new)?),
            (old, new) => Ok(old == new),
        }
    }

    fn sorted(&mut self, text: &str) -> Result<String> {
        let mut values = self.parse(text)?;
        values.sort_members();
        Ok(values.to_json(&mut self.tape))
    }

    /// What the fitter has just rescued of a row. It does not know the row's file.
    pub fn parse_new(&mut self, text: &str) -> Result<Value> {
        let mut values = self.parse(text)?;
        values.children.retain(|member| member.key != FILE_PATH);
        Ok(values)
    }

    /// The row's new text, from the values that `stayed` and those that are `new`.
    pub fn write(
        &mut self,
        row: usize,
        stayed: Value,
        new: Option<Value>,
        matching: Matching,
    ) -> Option<String> {
        let mut all = Value::empty(Kind::Object, "");
        let mut path = None;
        for member in stayed.children {
            if member.key == FILE_PATH && path.is_none() {
                path = Some(member);
            } else {
                all.children.push(member);
            }
        }
        if let Some(new) = new {
            all.absorb_members(new, matching);
        }
        if all.children.is_empty() {
            return None;
        }
        let of_lineage = || Some(Value::of_text(FILE_PATH, self.file(row)?));
        all.children.extend(path.or_else(of_lineage));
        all.number_repeats();
        Some(all.to_json(&mut self.tape))
    }
}
