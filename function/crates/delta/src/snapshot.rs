//! The table at one version, without its list of files.

use std::collections::HashMap;
use std::sync::Arc;

use delta_kernel::actions::Metadata;
use delta_kernel::{DeltaResult, Engine, SnapshotRef};
use deltalake::kernel::Transaction;
use landfall_base::error::{Error, OrRetry, Result};
use landfall_base::time::Millis;
use landfall_rows::schema::Schema;

use crate::log::StoredEntry;
use crate::properties::{CHANGE_FEED, DELETION_VECTORS};
use crate::protocol::Protocol;
use crate::replay::for_each_action;
use crate::row_tracking::{Domain, HighWaterMark};
use crate::{Entry, Table, schema_string};

pub(crate) const MAX_COLUMN_ID: &str = "delta.columnMapping.maxColumnId";
pub(crate) const TYPE_WIDENING: &str = "delta.enableTypeWidening";

/// The columns that the change data feed adds to a table's own.
pub(crate) const CHANGE_FEED_COLUMNS: [&str; 3] =
    ["_change_type", "_commit_version", "_commit_timestamp"];

#[derive(Debug, Clone, Default)]
pub struct Snapshot {
    pub version: u64,
    pub schema: Arc<Schema>,
    /// The version of each `txn` action, by application id.
    pub transactions: HashMap<String, i64>,
    /// The version of a log checkpoint that is known to exist, or 0.
    pub log_checkpoint: u64,
    /// Whether it comes from a first entry that this process has written.
    pub created_here: bool,
    /// A version whose log checkpoint could not be trusted, or 0. One is due until it is covered.
    pub(crate) damaged_up_to: u64,
    /// When it was last known to be the latest version.
    pub(crate) latest_at: Millis,
    pub(crate) metadata: Arc<Metadata>,
    pub(crate) protocol: Arc<Protocol>,
    pub(crate) in_commit_timestamp: Millis,
    /// Of row ids. None until an entry tells it, or a commit needs it.
    pub(crate) high_water_mark: Option<HighWaterMark>,
    /// Of this version's log entry. It tells this table from one that was made in its place.
    pub(crate) etag: Option<String>,
}

impl Snapshot {
    /// Stands for a table that is yet to be created, so that data files can be written for it.
    pub fn of_new_table(schema: Schema) -> Self {
        Self {
            schema: Arc::new(schema),
            ..Self::default()
        }
    }

    /// Has all but the ETag and the in-commit timestamp, which come from applying its own entry.
    pub(crate) fn of_kernel(table: &Table, kernel: &SnapshotRef) -> Result<Self> {
        let transactions = read_transactions(table.engine.as_ref(), kernel).or_retry()?;
        Self::with_transactions(kernel, transactions)
    }

    pub(crate) fn with_transactions(
        kernel: &SnapshotRef,
        transactions: HashMap<String, i64>,
    ) -> Result<Self> {
        let configuration = kernel.table_configuration();
        Ok(Self {
            version: kernel.version(),
            schema: Arc::new(schema_of(configuration.metadata())?),
            transactions,
            log_checkpoint: kernel.log_segment().checkpoint_version.unwrap_or(0),
            metadata: Arc::new(configuration.metadata().clone()),
            protocol: Arc::new(configuration.protocol().into()),
            ..Self::default()
        })
    }

    /// Moves to the entry's version, wholly or not at all.
    pub(crate) fn apply(&mut self, stored: StoredEntry) -> Result<()> {
        let entry = Entry::parse(&stored)?;
        let mut next = self.clone();
        next.version = entry.version;
        next.etag = stored.etag;
        if let Some(time) = entry.in_commit_timestamp() {
            next.in_commit_timestamp = time;
        }
        for line in entry.lines {
            if let Some(txn) = line.txn {
                next.transactions.insert(txn.app_id, txn.version);
            }
            if let Some(domain) = line.domain_metadata.filter(Domain::is_of_row_tracking) {
                next.high_water_mark = domain.mark();
            }
            if let Some(protocol) = line.protocol {
                next.protocol = Arc::new(protocol);
            }
            if let Some(metadata) = line.meta_data {
                next.schema = Arc::new(schema_of(&metadata)?);
                next.metadata = Arc::new(metadata);
            }
        }
        *self = next;
        Ok(())
    }

    /// For reading its files with a schema that has grown from its own.
    pub(crate) fn with_schema(&self, schema: Arc<Schema>) -> Self {
        Self {
            schema,
            metadata: self.metadata.clone(),
            protocol: self.protocol.clone(),
            ..Self::default()
        }
    }

    pub fn has_change_feed(&self) -> bool {
        self.is_enabled(CHANGE_FEED)
    }

    pub(crate) fn uses_deletion_vectors(&self) -> bool {
        self.is_enabled(DELETION_VECTORS) && self.has_feature("deletionVectors")
    }

    /// The table's id, which a table that is made in its place does not share.
    pub fn id(&self) -> &str {
        self.metadata.id()
    }

    pub(crate) fn property(&self, name: &str) -> Option<&str> {
        property(&self.metadata, name)
    }

    pub(crate) fn is_enabled(&self, name: &str) -> bool {
        is_enabled(&self.metadata, name)
    }

    /// Whether the property is set to false, as opposed to not set.
    pub(crate) fn is_disabled(&self, name: &str) -> bool {
        is_disabled(&self.metadata, name)
    }
}

pub(crate) fn read_transactions(
    engine: &dyn Engine,
    kernel: &SnapshotRef,
) -> DeltaResult<HashMap<String, i64>> {
    let mut transactions = HashMap::new();
    for_each_action(engine, kernel.log_segment(), "txn", |txn: Transaction| {
        // The newest comes first.
        transactions.entry(txn.app_id).or_insert(txn.version);
    })?;
    Ok(transactions)
}

fn property<'a>(metadata: &'a Metadata, name: &str) -> Option<&'a str> {
    metadata.configuration().get(name).map(String::as_str)
}

fn is_enabled(metadata: &Metadata, name: &str) -> bool {
    property(metadata, name).is_some_and(|value| value.eq_ignore_ascii_case("true"))
}

fn is_disabled(metadata: &Metadata, name: &str) -> bool {
    property(metadata, name).is_some_and(|value| value.eq_ignore_ascii_case("false"))
}

/// The columns, and what the table's properties ask of new ones.
pub(crate) fn schema_of(metadata: &Metadata) -> Result<Schema> {
    let fields =
        schema_string::parse(metadata.schema_string()).map_err(|what| unsupported(&what))?;
    let has_change_feed = is_enabled(metadata, CHANGE_FEED);
    let schema = Schema {
        fields,
        partition_by: metadata.partition_columns().to_vec(),
        reserved_names: if has_change_feed {
            &CHANGE_FEED_COLUMNS
        } else {
            &[]
        },
        last_column_id: last_column_id(metadata)?,
        forbids_widening: is_disabled(metadata, TYPE_WIDENING),
    };
    // Fields may keep their physical names from a time when column mapping was on.
    if schema.last_column_id.is_none() {
        return Ok(schema.without_column_mapping());
    }
    Ok(schema)
}

/// None in a table without column mapping.
fn last_column_id(metadata: &Metadata) -> Result<Option<i64>> {
    let mode = property(metadata, "delta.columnMapping.mode");
    if mode.is_none_or(|mode| mode.eq_ignore_ascii_case("none")) {
        return Ok(None);
    }
    match property(metadata, MAX_COLUMN_ID).map(str::parse) {
        Some(Ok(id)) => Ok(Some(id)),
        _ => Err(unsupported("column mapping without a maxColumnId")),
    }
}

fn unsupported(what: &str) -> Error {
    Error::Stop(format!(
        "the table has {what}, which Landfall does not support"
    ))
}

#[cfg(test)]
pub(crate) mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn entry(version: u64, actions: &[Value]) -> StoredEntry {
        let lines: Vec<String> = actions.iter().map(Value::to_string).collect();
        StoredEntry {
            version,
            bytes: lines.join("\n").into(),
            etag: None,
        }
    }

    fn metadata(fields: Value, properties: Value) -> Value {
        json!({"metaData": {
            "id": "the-id",
            "format": {"provider": "parquet", "options": {}},
            "schemaString": json!({"type": "struct", "fields": fields}).to_string(),
            "partitionColumns": [],
            "configuration": properties,
        }})
    }

    /// A table's first version.
    pub fn snapshot(protocol: Value, fields: Value, properties: Value) -> Snapshot {
        let actions = [json!({"protocol": protocol}), metadata(fields, properties)];
        let mut snapshot = Snapshot::default();
        snapshot.apply(entry(0, &actions)).unwrap();
        snapshot
    }

    #[test]
    fn column_mapping_is_off_however_none_is_spelt() {
        let protocol = json!({"minReaderVersion": 2, "minWriterVersion": 5});
        let fields = json!([{"name": "a", "type": "long", "nullable": true, "metadata": {}}]);
        for mode in ["none", "None", "NONE"] {
            let properties = json!({"delta.columnMapping.mode": mode, MAX_COLUMN_ID: "1"});
            let snapshot = snapshot(protocol.clone(), fields.clone(), properties);
            assert_eq!(snapshot.schema.last_column_id, None);
        }
    }

    #[test]
    fn an_entry_with_an_unsupported_type_changes_nothing_and_names_the_column() {
        let mut snapshot = Snapshot::default();
        let actions = [
            json!({"txn": {"appId": "stream", "version": 4}}),
            metadata(json!([{"name": "place", "type": "geometry"}]), json!({})),
        ];
        let error = snapshot.apply(entry(1, &actions)).unwrap_err();
        assert!(error.to_string().contains("\"geometry\" in `place`"));
        assert_eq!(snapshot.version, 0);
        assert!(snapshot.transactions.is_empty());
    }

    #[test]
    fn a_later_transaction_replaces_an_earlier_one_and_unknown_actions_are_passed_over() {
        let mut snapshot = Snapshot::default();
        for (version, batch) in [(1, 4), (2, 5)] {
            let txn = json!({"txn": {"appId": "stream", "version": batch}});
            let actions = [json!({"novelty": {}}), txn];
            snapshot.apply(entry(version, &actions)).unwrap();
        }
        assert_eq!((snapshot.version, snapshot.transactions["stream"]), (2, 5));
    }
}
