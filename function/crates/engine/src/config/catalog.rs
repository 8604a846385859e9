//! Every option's name, default and meaning. A test holds `docs/options.md` equal to this.

use landfall_base::error::{Error, Result};

use super::{Kind, advice};

pub struct Section {
    pub title: &'static str,
    pub entries: &'static [Entry],
}

pub struct Entry {
    pub name: &'static str,
    /// As a user would write it. Where there is none, `meaning` says what happens.
    pub default: Option<&'static str>,
    pub meaning: &'static str,
}

const fn option(name: &'static str, meaning: &'static str) -> Entry {
    Entry {
        name,
        default: None,
        meaning,
    }
}

const fn with_default(name: &'static str, default: &'static str, meaning: &'static str) -> Entry {
    Entry {
        name,
        default: Some(default),
        meaning,
    }
}

// One line for each option, as in the manual's tables.
#[rustfmt::skip]
pub const CATALOG: &[Section] = &[
    Section { title: "Locations", entries: &[
        option("source", "The folder to load from. It may hold globs."),
        option("table", "The Delta table to load into. It is created if it is missing."),
        option("tableLocation", "Where a missing `uc://` table is created, as an external table. Unset: it is created as a managed table."),
        option("checkpoint", "Where the stream records what it has loaded. Unset: the table's location with `_checkpoint` added. A `uc://` table needs one."),
        with_default("tablePerFolder", "false", "Load each folder directly below `source` into a table of its own, in the folder or the `uc://CATALOG.SCHEMA` that `table` names."),
    ] },
    Section { title: "Batches", entries: &[
        with_default("maxFilesPerTrigger", "1000", "The most files in a batch."),
        with_default("maxBytesPerTrigger", "10g", "A batch ends once it holds this many bytes. A file is never split."),
        with_default("minCommitInterval", "5s", "With notifications, the least time between two commits, unless a batch is full."),
        option("triggerInterval", "In the app, run this often, and not when a file arrives."),
        with_default("paused", "false", "Load nothing. Notifications wait in the event cache."),
    ] },
    Section { title: "Finding files", entries: &[
        with_default("useNotifications", "false", "Drain a queue of the stream's own."),
        option("queueName", "That queue's name, in the source's account, unless it is the name of the app's queue. On Azure it is created if it is missing."),
        option("queueUrl", "That queue's URL, in Azure or SQS, in place of `queueName`."),
        option("useManagedFileEvents", "Take files from the app's queue and the event cache. Unset: `true` in the app, `false` in `run` and with `onDelete=remove`."),
        with_default("eventCacheRetention", "7 days", "How long the event cache keeps a notification."),
        with_default("useIncrementalListing", "false", "List only past the last name seen. Every eighth listing is full, or one each `backfillInterval`. `auto` means `true`."),
        option("backfillInterval", "The time between full listings. Unset, with notifications: an hour, or a day with `triggerInterval`."),
    ] },
    Section { title: "Choosing files", entries: &[
        option("pathGlobFilter", "Load only files whose name matches this glob."),
        with_default("useStrictGlobber", "false", "In `source`, `*` stops at `/`."),
        with_default("recursiveFileLookup", "true", "Load files in folders below the source too."),
        option("modifiedAfter", "Load only files modified after this time."),
        option("modifiedBefore", "Load only files modified before this time."),
        with_default("includeExistingFiles", "true", "Load files that were there before the stream's first start. Read at that start only. A notified file always loads."),
        with_default("ignoreExistingRows", "false", "At the stream's first start, go on even if the table has another writer's rows of the source's files."),
        option("minFileAge", "A listing leaves younger files for later. Unset: 5 minutes in a backfill, otherwise 0."),
        option("maxFileAge", "After a full listing that left nothing, forget files older than this, and from then on load none that old."),
        with_default("allowOverwrites", "false", "Load a file again when its content changes."),
        with_default("onOverwrite", "append", "`append` keeps an overwritten file's old rows, and `replace` removes them."),
        with_default("followAppends", "false", "JSON Lines, CSV and text: when a file grows, load its new whole records."),
        with_default("onDelete", "keep", "`keep` leaves the rows of a file that has gone from the source, and `remove` takes them out at the next full listing."),
    ] },
    Section { title: "Schema", entries: &[
        with_default("inferColumnTypes", "false", "Infer types in JSON, CSV, XML, Excel and fixed width. Otherwise their columns are strings."),
        with_default("inferTimestamp", "false", "Infer dates and timestamps from JSON strings too."),
        option("schema", "The columns, in Spark's DDL."),
        option("schemaHints", "Types for some columns, in Spark's DDL. The others are inferred."),
        option("singleVariantColumn", "Load each record whole into a `VARIANT` column of this name."),
        option("schemaEvolutionMode", "`addNewColumns`, `addNewColumnsWithTypeWidening`, `rescue`, `failOnNewColumns` or `none`. Unset: `rescue` with `schema`, otherwise `addNewColumns`."),
        with_default("readerCaseSensitive", "false", "Rescue a name that differs from a column's in letter case."),
        with_default("rescuedDataColumn", "_rescued_data", "The column for values that do not fit."),
        with_default("includeMetadata", "false", "Add the `_metadata` column."),
        option("partitionColumns", "Which `key=value` folders become columns, as a comma list. Unset: all. Empty: none."),
        option("partitionBy", "The columns that partition a new table, as a comma list."),
        option("tableProperties.KEY", "A property of the table, such as `delta.enableChangeDataFeed`. It is set when the table is created."),
        option("expectNotNull", "Count the rows that lack these columns, as a comma list."),
    ] },
    Section { title: "Reading", entries: &[
        option("format", "`json`, `csv`, `parquet`, `avro`, `orc`, `xml`, `excel`, `fixedWidth`, `cdm`, `text` or `binaryFile`. Unset: by each file's extension."),
        with_default("mode", "PERMISSIVE", "For a malformed record: `PERMISSIVE` rescues it, `DROPMALFORMED` drops and counts it, `FAILFAST` quarantines the file."),
        option("encoding", "The encoding of text that has no byte-order mark. Unset: UTF-8, or what an XML document declares."),
        with_default("timeZone", "UTC", "The zone of timestamps that have no offset, such as `Europe/Berlin`."),
        option("dateFormat", "How dates are spelt, in Spark's pattern letters."),
        option("timestampFormat", "How timestamps are spelt, in Spark's pattern letters."),
        option("decimalSeparator", "`.` or `,`, for numbers in CSV, XML and Excel text. Unset: settled for each column of a file."),
        with_default("header", "true", "CSV and Excel: the first row names the columns."),
        option("skipRows", "CSV, Excel and fixed width: skip this many leading lines. Unset: titles are detected in CSV and Excel."),
        with_default("skipFooter", "0", "CSV, Excel and fixed width: leave out this many last rows, not counting empty ones. At most 1000."),
        option("columnWidths", "Fixed width: each column's name and its number of characters, such as `id 8, name 30`."),
        option("nullValue", "CSV, Excel, fixed width and XML: text that means null."),
        option("sep", "CSV: the separator. Unset: detected. Like the next three, it takes escapes such as `\\t` and `\\u0001`."),
        with_default("quote", "\"", "CSV: the quote character. Empty: none."),
        option("escape", "CSV: the character that escapes a quote inside quotes. A doubled quote always does."),
        option("comment", "CSV: skip lines that start with this character."),
        option("rowTag", "XML: the element that is a row. Unset: the root's children."),
        option("dataAddress", "Excel: a sheet, a range or both, such as `'Q1 Sales'!B3:F90`. Unset: the first visible worksheet."),
        option("memberGlobFilter", "Which members of an archive load, or which sheets of a workbook. Unset: every member that is not hidden, and one sheet."),
        with_default("wholeText", "false", "Text: one row for each file, not for each line."),
    ] },
    Section { title: "Shaping records", entries: &[
        option("recordPath", "JSON: the rows are the elements of the array at this dotted path. A file without it is quarantined."),
        option("parseJson", "Columns that hold JSON as text or bytes, as a comma list. They are read as nested values."),
        option("dropColumns", "Fields that are stored nowhere, as a comma list. Once set, a run without it stops until it is set to nothing."),
        option("renameColumns", "`FIELD AS COLUMN`, as a comma list. Both names then fill the one column."),
        option("requiredColumns", "A file with rows that lacks one of these fields is quarantined. A comma list."),
        with_default("includeRowNumber", "false", "Add the `_source_row` column, which numbers each file's rows from 1."),
    ] },
    Section { title: "Limits", entries: &[
        with_default("maxColumns", "2000", "The most columns, nested ones included. Further fields are rescued."),
        with_default("maxRecordBytes", "64m", "A larger record quarantines its file."),
        with_default("maxNestingDepth", "128", "Deeper nesting quarantines the file. At most 512."),
        with_default("maxCompressionRatio", "250", "A compressed file or an archive that grows past this many times its size, and past 128 MiB, is quarantined."),
        with_default("maxWholeFileBytes", "128m", "A larger file is quarantined if it must be held whole: Excel, `binaryFile`, `wholeText`, and Parquet or ORC that is compressed or in an archive."),
        option("maxFileDuration", "A file that takes longer to read, not counting waits for storage, is quarantined. Unset: 10 minutes in the app, otherwise no limit."),
        option("maxStateBytes", "Local disk for the record of loaded files. Unset: 512 MiB, shared among the streams."),
    ] },
    Section { title: "Maintenance", entries: &[
        with_default("autoCompact", "true", "Merge the table's small files."),
        with_default("autoLogCheckpoint", "true", "Write checkpoints of the table's log."),
        with_default("autoLogCleanup", "true", "Delete log entries older than the table's `delta.logRetentionDuration`."),
        with_default("autoVacuum", "true", "Delete unused data files older than the table's `delta.deletedFileRetentionDuration`."),
        with_default("cleanSource", "OFF", "`MOVE` or `DELETE` source files that are loaded."),
        with_default("cleanSource.retentionDuration", "30 days", "How long after its commit a file is moved or deleted."),
        option("cleanSource.moveDestination", "Where `MOVE` puts files. It must be outside the source."),
    ] },
];

/// The options that only a flow has.
#[rustfmt::skip]
pub const FLOW_OPTIONS: &[Entry] = &[
    option("from", "The source: the name of a stream or a flow, or else the location of any Delta table."),
    option("query", "Spark SQL over `source`. Unset: `SELECT * FROM source`."),
    option("queryFile", "A file that holds the query. In a configuration file, a relative path starts at that file's folder."),
    option("lookups.NAME", "A table that the query may join under this name. It is given as `from` is."),
    option("expect.NAME", "A condition on the query's rows. Those that fail it are counted."),
    option("expectOrReject.NAME", "A row that fails this condition goes to the rejects table."),
    option("expectOrFail.NAME", "A row that fails this condition stops the flow."),
    option("rejectsTable", "Where rejected rows go. Unset: the table's location with `_rejects` added."),
    with_default("write", "append", "How rows reach the table. `append` adds every row. `upsert` keeps each key's latest row, `history` each of its versions, and `snapshot` all rows of its latest export."),
    option("keys", "The columns that identify a row, as a comma list. `upsert` and `history` need them."),
    option("sequenceBy", "The columns that order a key's changes, compared from left to right. Every `write` but `append` needs them."),
    option("deleteWhen", "A condition on the query's rows, which marks a row as its key's deletion."),
    option("exceptColumns", "Columns of the query that rules and the options above may use, and that the table does not get."),
    with_default("skipChangeCommits", "false", "Pass over the commits in which another engine changed or deleted rows of the source."),
];

/// The options of a stream that a flow has too.
pub const SHARED_WITH_FLOWS: &[&str] = &[
    "table",
    "tableLocation",
    "checkpoint",
    "maxFilesPerTrigger",
    "maxBytesPerTrigger",
    "triggerInterval",
    "paused",
    "partitionBy",
    "tableProperties.KEY",
    "autoCompact",
    "autoLogCheckpoint",
    "autoLogCleanup",
    "autoVacuum",
];

/// Another name for an option.
pub struct Alias {
    pub name: &'static str,
    pub means: &'static str,
}

pub const ALIASES: &[Alias] = &[
    Alias {
        name: "checkpointLocation",
        means: "checkpoint",
    },
    Alias {
        name: "delimiter",
        means: "sep",
    },
    Alias {
        name: "charset",
        means: "encoding",
    },
];

/// One of Auto Loader's options that is accepted, and changes nothing here.
pub struct NotNeeded {
    pub name: &'static str,
    pub reason: &'static str,
}

pub const NOT_NEEDED: &[NotNeeded] = &[
    NotNeeded {
        name: "schemaLocation",
        reason: "the table's own schema is the only schema",
    },
    NotNeeded {
        name: "mergeSchema",
        reason: "new columns are added in the same commit as their rows",
    },
    NotNeeded {
        name: "multiLine",
        reason: "records that span lines are always read",
    },
];

pub fn entries() -> impl Iterator<Item = &'static Entry> {
    CATALOG.iter().flat_map(|section| section.entries)
}

pub(super) fn default_of(name: &str) -> Option<&'static str> {
    entries()
        .chain(FLOW_OPTIONS)
        .find(|entry| entry.name == name)?
        .default
}

/// The catalog's spelling of an option's name. Of a name such as `expect.NAME`, only the part before
/// the first dot is matched loosely, and the rest stays as it is.
pub fn canonical(given: &str, kind: Kind) -> Result<String> {
    let (first_part, rest) = given.trim().split_once('.').unwrap_or((given, ""));
    for name in accepted_names(kind) {
        match family_of(name) {
            Some(family) if fold(family) == fold(first_part) && rest.is_empty() => {
                return Err(Error::Usage(format!(
                    "`{given}` needs a name after it, as in `{name}`"
                )));
            }
            Some(family) if fold(family) == fold(first_part) => {
                return Ok(format!("{family}.{rest}"));
            }
            None if fold(name) == fold(given) => return Ok(meaning_of(name).into()),
            _ => {}
        }
    }
    let scope = if kind == Kind::Flow {
        " for a flow"
    } else {
        ""
    };
    let advice = advice::for_unknown(given, kind);
    Err(Error::Usage(format!(
        "`{given}` is not an option that Landfall supports{scope}. {advice}"
    )))
}

/// The first part of an option whose second part the user chooses.
pub fn family_of(name: &str) -> Option<&str> {
    name.strip_suffix(".NAME").or(name.strip_suffix(".KEY"))
}

fn meaning_of(name: &str) -> &str {
    let alias = ALIASES.iter().find(|alias| alias.name == name);
    alias.map_or(name, |alias| alias.means)
}

pub(super) fn accepted_names(kind: Kind) -> Vec<&'static str> {
    let mut names: Vec<&str> = match kind {
        Kind::Stream => {
            let not_needed = NOT_NEEDED.iter().map(|option| option.name);
            entries()
                .map(|entry| entry.name)
                .chain(not_needed)
                .collect()
        }
        Kind::Flow => {
            let own = FLOW_OPTIONS.iter().map(|entry| entry.name);
            own.chain(SHARED_WITH_FLOWS.iter().copied()).collect()
        }
    };
    for alias in ALIASES {
        if names.contains(&alias.means) {
            names.push(alias.name);
        }
    }
    names
}

/// A name without what does not count: letter case, Auto Loader's prefix, dots and underscores.
/// (An app setting cannot hold a dot.)
pub(super) fn fold(name: &str) -> String {
    let name = name.trim().to_lowercase().replace(['.', '_'], "");
    name.strip_prefix("cloudfiles").unwrap_or(&name).to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_of_a_name_gives_the_catalogs() {
        for given in [
            "cloudFiles.cleanSource.retentionDuration",
            "CLEANSOURCE_RETENTION_DURATION",
        ] {
            assert_eq!(
                canonical(given, Kind::Stream).unwrap(),
                "cleanSource.retentionDuration"
            );
        }
        assert_eq!(canonical("Delimiter", Kind::Stream).unwrap(), "sep");
    }

    #[test]
    fn no_two_names_fold_to_the_same() {
        let folded: std::collections::HashSet<_> =
            accepted_names(Kind::Stream).into_iter().map(fold).collect();
        assert_eq!(folded.len(), accepted_names(Kind::Stream).len());
    }
}
