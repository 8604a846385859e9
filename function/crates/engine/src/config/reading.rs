//! The options that say how a file's bytes become records, and its records become rows.

use std::time::Duration;

use chrono_tz::Tz;
use encoding_rs::Encoding;
use landfall_base::error::{Error, Result};
use landfall_rows::formats::{ColumnWidth, Format, Malformed, MemberFilter, Reading};
use landfall_rows::schema::dates::Pattern;
use landfall_rows::schema::{Evolution, Field, Rules, Scalar, Type, ddl};

use super::options::{Context, Process, usage};
use super::settings::{
    Settings, character, choice, count, duration, flag, list, positive, size, unescape, word,
};
use super::shaping::{record_path, shaping};

const EVOLUTION_MODES: &[(&str, Evolution)] = &[
    ("addNewColumns", Evolution::Add),
    ("addNewColumnsWithTypeWidening", Evolution::AddAndWiden),
    ("rescue", Evolution::Rescue),
    ("failOnNewColumns", Evolution::Fail),
    ("none", Evolution::Drop),
];

const MALFORMED_MODES: &[(&str, Malformed)] = &[
    ("PERMISSIVE", Malformed::Rescue),
    ("DROPMALFORMED", Malformed::Drop),
    ("FAILFAST", Malformed::Quarantine),
];

/// Records are walked by recursion, on threads with a fixed stack.
const DEEPEST_NESTING: usize = 512;

/// Offsets within a record have 31 bits.
const LARGEST_RECORD: u64 = 1 << 29;

const LARGEST_WHOLE_FILE: u64 = 1 << 30;

/// So many more of a file's first rows are looked at to find its header.
const LONGEST_FOOTER: usize = 1000;

/// Well within the time that the host allows an invocation.
const FILE_DURATION_IN_APP: Duration = Duration::from_secs(600);

pub(super) fn rules(given: &Settings) -> Result<Rules> {
    let schema = given.optional("schema", ddl::parse)?;
    let mut hints = given.optional("schemaHints", ddl::parse)?;
    if schema.is_some() && hints.is_some() {
        return usage("set `schema` or `schemaHints`, not both");
    }
    let single_variant_column = given.optional("singleVariantColumn", word)?;
    if let Some(name) = &single_variant_column {
        if schema.is_some() || hints.is_some() {
            return usage(
                "`singleVariantColumn` takes each record whole, so remove `schema` and `schemaHints`",
            );
        }
        hints = Some(vec![Field::new(name, Type::Scalar(Scalar::Variant))]);
    }
    let default_mode = match schema {
        Some(_) => Evolution::Rescue,
        None => Evolution::Add,
    };
    let rules = Rules {
        infer_types: given.get("inferColumnTypes", flag)?,
        infer_timestamps: given.get("inferTimestamp", flag)?,
        explicit: schema.is_some(),
        hints: schema.or(hints).unwrap_or_default(),
        single_variant_column,
        evolution: given
            .optional("schemaEvolutionMode", choice(EVOLUTION_MODES))?
            .unwrap_or(default_mode),
        case_sensitive: given.get("readerCaseSensitive", flag)?,
        rescued_column: given.get("rescuedDataColumn", word)?,
        include_metadata: given.get("includeMetadata", flag)?,
        include_row_number: given.get("includeRowNumber", flag)?,
        folder_columns: given.optional("partitionColumns", list)?,
        partition_by: given.optional("partitionBy", list)?.unwrap_or_default(),
        expect_not_null: given.optional("expectNotNull", list)?.unwrap_or_default(),
        max_columns: given.get("maxColumns", positive)?,
        fixed_columns: Vec::new(),
        altered: Default::default(),
        zone: given.get("timeZone", time_zone)?,
        date_format: given.optional("dateFormat", Pattern::parse)?,
        timestamp_format: given.optional("timestampFormat", Pattern::parse)?,
        decimal_separator: given
            .optional("decimalSeparator", choice(&[(".", b'.'), (",", b',')]))?,
    };
    rules.check().map_err(Error::Usage)?;
    Ok(rules)
}

pub(super) fn reading(given: &Settings, rules: &Rules, context: &Context) -> Result<Reading> {
    let default_duration = (context.process == Process::App).then_some(FILE_DURATION_IN_APP);
    let format = given.optional("format", format)?;
    Ok(Reading {
        format,
        malformed: given.get("mode", choice(MALFORMED_MODES))?,
        encoding: given.optional("encoding", encoding)?,
        header: given.get("header", flag)?,
        skip_rows: given.optional("skipRows", count)?,
        skip_footer: given.get("skipFooter", footer_length)?,
        column_widths: column_widths(given, format)?,
        null_value: given.text("nullValue").map(String::from),
        separator: given.optional("sep", separator)?,
        quote: given.get("quote", character)?,
        escape: given.optional("escape", character)?.flatten(),
        comment: given.optional("comment", character)?.flatten(),
        row_tag: given.optional("rowTag", word)?,
        data_address: given.optional("dataAddress", word)?,
        member_filter: given.optional("memberGlobFilter", MemberFilter::parse)?,
        whole_text: given.get("wholeText", flag)?,
        record_path: given.optional("recordPath", record_path)?,
        shaping: shaping(given)?,
        positions: declared_columns(rules),
        max_record_bytes: given.get("maxRecordBytes", size)?.min(LARGEST_RECORD) as usize,
        max_depth: given.get("maxNestingDepth", nesting_depth)?,
        max_compression_ratio: given.get("maxCompressionRatio", positive)? as u64,
        max_whole_file_bytes: given
            .get("maxWholeFileBytes", size)?
            .min(LARGEST_WHOLE_FILE),
        max_file_duration: given
            .optional("maxFileDuration", duration)?
            .or(default_duration),
        part: None,
    })
}

/// No extension means fixed width, so without `format` the widths would be passed over.
fn column_widths(given: &Settings, format: Option<Format>) -> Result<Vec<ColumnWidth>> {
    let widths = given.optional("columnWidths", ColumnWidth::parse_list)?;
    match (format, widths) {
        (Some(format), None) if format == Format::FIXED_WIDTH => {
            usage("`format=fixedWidth` needs `columnWidths`, such as `id 8, name 30`")
        }
        (None, Some(_)) => usage("`columnWidths` needs `format=fixedWidth`"),
        (_, widths) => Ok(widths.unwrap_or_default()),
    }
}

fn footer_length(text: &str) -> Result<usize, String> {
    let rows = count(text)?;
    if rows > LONGEST_FOOTER {
        return Err(format!("it is at most {LONGEST_FOOTER}"));
    }
    Ok(rows)
}

/// The names in `schema`, in order. Hints have no order, so they give none.
fn declared_columns(rules: &Rules) -> Vec<String> {
    if !rules.explicit {
        return Vec::new();
    }
    rules.hints.iter().map(|field| field.name.clone()).collect()
}

fn time_zone(text: &str) -> Result<Tz, String> {
    let mut zones = chrono_tz::TZ_VARIANTS.into_iter();
    zones
        .find(|zone| zone.name().eq_ignore_ascii_case(text.trim()))
        .ok_or_else(|| format!("`{text}` is not a time zone such as Europe/Berlin"))
}

pub(super) fn format(text: &str) -> Result<Format, String> {
    let by_name: Vec<_> = Format::ALL
        .iter()
        .map(|known| (known.name, *known))
        .collect();
    choice(&by_name)(text)
}

fn encoding(text: &str) -> Result<&'static Encoding, String> {
    Encoding::for_label_no_replacement(text.as_bytes())
        .ok_or_else(|| format!("`{text}` is not an encoding such as windows-1252 or UTF-16LE"))
}

fn separator(text: &str) -> Result<String, &'static str> {
    let separator = unescape(text);
    if separator.is_empty() || separator.contains(['\r', '\n']) {
        return Err("it cannot be empty or a line break");
    }
    Ok(separator)
}

fn nesting_depth(text: &str) -> Result<usize, String> {
    let depth = positive(text)?;
    if depth > DEEPEST_NESTING {
        return Err(format!("it is at most {DEEPEST_NESTING}"));
    }
    Ok(depth)
}
