//! The options that decide how records become columns, and the columns that Landfall fills itself.

use chrono_tz::Tz;

use super::{Alterations, Field, Scalar, Schema, Type, dates, fold, names};

pub const SOURCE_FILE: &str = "_source_file";
pub const SOURCE_ROW: &str = "_source_row";
pub const INGESTED_AT: &str = "_ingested_at";
pub const METADATA: &str = "_metadata";
/// Only a table with rows from an archive or from chosen sheets has it.
pub const SOURCE_MEMBER: &str = "_source_member";

/// `schemaEvolutionMode`: what becomes of a field that has no column.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Evolution {
    /// It gets a column.
    Add,
    /// It gets a column, and a column that is too narrow for a value is widened.
    AddAndWiden,
    Rescue,
    /// It stops the stream.
    Fail,
    Drop,
}

/// The options that decide how records become columns.
#[derive(Debug, Clone)]
pub struct Rules {
    pub infer_types: bool,
    pub infer_timestamps: bool,
    /// Whether `hints` is the whole schema.
    pub explicit: bool,
    pub hints: Vec<Field>,
    /// The column that takes each record whole. It is the only one of `hints`.
    pub single_variant_column: Option<String>,
    pub evolution: Evolution,
    pub case_sensitive: bool,
    pub rescued_column: String,
    pub include_metadata: bool,
    pub include_row_number: bool,
    /// The keys of `key=value` folders that become columns. None for all of them.
    pub folder_columns: Option<Vec<String>>,
    pub partition_by: Vec<String>,
    pub expect_not_null: Vec<String>,
    pub max_columns: usize,
    /// Columns that are never widened, because a rule of the table depends on their types.
    pub fixed_columns: Vec<String>,
    /// What `alter` has merged and dropped in the table that is being loaded.
    pub altered: Alterations,
    /// The zone of a timestamp that states no offset.
    pub zone: Tz,
    pub date_format: Option<dates::Pattern>,
    pub timestamp_format: Option<dates::Pattern>,
    pub decimal_separator: Option<u8>,
}

/// The rules of a stream that sets no option.
impl Default for Rules {
    fn default() -> Self {
        Self {
            infer_types: false,
            infer_timestamps: false,
            explicit: false,
            hints: Vec::new(),
            single_variant_column: None,
            evolution: Evolution::Add,
            case_sensitive: false,
            rescued_column: "_rescued_data".into(),
            include_metadata: false,
            include_row_number: false,
            folder_columns: None,
            partition_by: Vec::new(),
            expect_not_null: Vec::new(),
            max_columns: 2000,
            fixed_columns: Vec::new(),
            altered: Alterations::default(),
            zone: Tz::UTC,
            date_format: None,
            timestamp_format: None,
            decimal_separator: None,
        }
    }
}

/// A column that Landfall fills itself.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Lineage {
    Rescued,
    SourceFile,
    SourceRow,
    IngestedAt,
    Metadata,
}

impl Rules {
    /// Which lineage column this is. None for a column that holds the files' data.
    pub fn lineage(&self, column: &str) -> Option<Lineage> {
        let is = |name: &str| name.eq_ignore_ascii_case(column);
        if is(SOURCE_FILE) {
            Some(Lineage::SourceFile)
        } else if self.include_row_number && is(SOURCE_ROW) {
            Some(Lineage::SourceRow)
        } else if is(INGESTED_AT) {
            Some(Lineage::IngestedAt)
        } else if is(&self.rescued_column) {
            Some(Lineage::Rescued)
        } else if is(METADATA) && self.include_metadata {
            Some(Lineage::Metadata)
        } else {
            None
        }
    }

    /// The lineage columns that a table must have.
    pub fn lineage_fields(&self) -> Vec<Field> {
        let field = |name: &str, scalar| Field::new(name, Type::Scalar(scalar));
        let mut fields = vec![
            field(&self.rescued_column, Scalar::String),
            field(SOURCE_FILE, Scalar::String),
            field(INGESTED_AT, Scalar::Timestamp),
        ];
        if self.include_row_number {
            fields.push(field(SOURCE_ROW, Scalar::Long));
        }
        if self.include_metadata {
            let parts = vec![
                field("file_path", Scalar::String),
                field("file_name", Scalar::String),
                field("file_size", Scalar::Long),
                field("file_modification_time", Scalar::Timestamp),
            ];
            fields.push(Field::new(METADATA, Type::Struct(parts)));
        }
        fields
    }

    /// These rules, with a hint that gives a schema the column `_source_member`.
    pub fn with_member_column(&self) -> Self {
        let mut rules = self.clone();
        if !rules
            .hints
            .iter()
            .any(|hint| fold(&hint.name) == SOURCE_MEMBER)
        {
            rules
                .hints
                .push(Field::new(SOURCE_MEMBER, Type::Scalar(Scalar::String)));
        }
        rules
    }

    /// Only how values are read. They add no column, and whatever has none is rescued.
    pub(crate) fn of_values(&self) -> Self {
        Self {
            explicit: false,
            hints: Vec::new(),
            single_variant_column: None,
            evolution: Evolution::Rescue,
            folder_columns: None,
            expect_not_null: Vec::new(),
            ..self.clone()
        }
    }

    /// How many members inference keeps track of. Not all of them become columns.
    pub fn most_members(&self) -> usize {
        self.max_columns.saturating_mul(3)
    }

    /// Whether fitting can confirm a guess at a blank table's types. It cannot where an option makes a
    /// column, nor where a pattern such as `yyyyMMdd` makes dates of plain numbers.
    pub fn types_can_be_confirmed(&self) -> bool {
        self.hints.is_empty()
            && self.folder_columns.as_ref().is_none_or(Vec::is_empty)
            && !self.has_date_patterns()
    }

    #[inline]
    pub fn has_date_patterns(&self) -> bool {
        self.date_format.is_some() || self.timestamp_format.is_some()
    }

    /// Refuses options that clash with the lineage columns.
    pub fn check(&self) -> Result<(), String> {
        let rescued = &self.rescued_column;
        let is_taken = [SOURCE_FILE, INGESTED_AT, METADATA].contains(&fold(rescued).as_str());
        let is_row_number = self.lineage(rescued) == Some(Lineage::SourceRow);
        if is_taken || is_row_number || names::legal(rescued) != *rescued {
            return Err(format!(
                "option `rescuedDataColumn`: `{rescued}` cannot be that column's name"
            ));
        }
        if let Some(name) = &self.single_variant_column
            && self.lineage(name).is_some()
        {
            return Err(format!(
                "option `singleVariantColumn`: Landfall fills `{name}` itself. Choose another name"
            ));
        }
        for name in &self.partition_by {
            if self.lineage(name).is_some() {
                return Err(format!(
                    "option `partitionBy`: `{name}` would give every file or batch a partition of its own"
                ));
            }
        }
        Ok(())
    }

    /// Whether no data column exists yet, so that the next rows set the schema in every mode.
    pub fn is_blank(&self, schema: &Schema) -> bool {
        let is_lineage = |field: &Field| self.lineage(&field.name).is_some();
        !self.explicit && schema.fields.iter().all(is_lineage)
    }
}
