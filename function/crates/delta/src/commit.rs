//! Writing the next log entry.

use bytes::Bytes;
use delta_kernel::actions::Metadata;
use deltalake::kernel::{Action, Add, CommitInfo, Remove, Transaction};
use landfall_base::error::{Error, Result};
use landfall_base::time::Millis;
use landfall_rows::schema::{Alterations, Schema};
use serde::Serialize;
use serde_json::{Map, json};
use tracing::debug;
use uuid::Uuid;

use crate::changes::{REPLACEMENT, Replacement};
use crate::log::PutIfAbsent;
use crate::properties::IN_COMMIT_TIMESTAMPS;
use crate::row_tracking::PRESERVED;
use crate::{Properties, Snapshot, Table, schema_string};

/// What an entry's `engineInfo` has before the version.
pub(crate) const ENGINE: &str = "Landfall";

/// The end of the year 9999. With `delta.setTransactionRetentionDuration`, Spark drops a `txn` that
/// has no time or an old one, and with it the record of what was loaded.
pub(crate) const NEVER_EXPIRES: Millis = 253_402_300_799_000;

/// What a new version is to do.
#[derive(Default)]
pub struct Commit {
    /// The operation, its parameters and its metrics are shown in the table's history.
    pub operation: &'static str,
    pub parameters: Vec<(&'static str, String)>,
    pub metrics: Vec<(String, u64)>,
    /// The table's new schema, if it changes.
    pub schema: Option<Schema>,
    /// What `alter` has settled. It is stored only together with a schema.
    pub alterations: Option<Alterations>,
    /// The `txn` actions: an application id and its version.
    pub transactions: Vec<(String, i64)>,
    pub adds: Vec<Add>,
    /// Each path is spelt as in the `add` that it undoes.
    pub removes: Vec<Remove>,
    /// Removed files that come back with a new deletion vector, spelt in the same way.
    pub kept: Vec<Add>,
    pub change_files: Vec<Add>,
    /// Whether the table's rows decided what it adds. Other engines then do not take it for a blind append.
    pub has_read_rows: bool,
    /// Set by [`Commit::replace_rows`].
    pub replacement: Option<Replacement>,
}

/// Who got the version that a commit tried for.
#[derive(Debug, PartialEq)]
pub enum Verdict {
    Won,
    /// Another writer did, so this commit is not in the log and never will be.
    Lost,
}

impl Table {
    /// Tries for the version after `snapshot`, and moves `snapshot` to it, whoever wrote it.
    pub async fn commit(&self, snapshot: &mut Snapshot, commit: Commit) -> Result<Verdict> {
        if let Some(lost) = self.wait_out_pause(snapshot, &commit).await? {
            return Ok(lost);
        }
        let version = snapshot.version + 1;
        let operation = commit.operation;
        self.check_files_are_here(&commit).await?;
        self.learn_high_water_mark(snapshot).await?;
        let entry = commit.into_entry(snapshot, self.place.clock.now())?;

        let table = &self.location;
        debug!(event = "commit_tried", %table, version, "trying {operation} as version {version}");
        let found = self.log.try_commit(snapshot, &entry).await?;
        let verdict = if found.bytes == entry {
            debug!(event = "commit_won", %table, version, "committed version {version}");
            Verdict::Won
        } else {
            debug!(event = "commit_lost", %table, version, "another writer took version {version}");
            Verdict::Lost
        };
        snapshot.apply(found)?;
        Ok(verdict)
    }

    /// Makes the table in a commit of its own. The loser of a race for it takes the winner's table.
    pub async fn create(&self, schema: &Schema, properties: &Properties) -> Result<Snapshot> {
        match self.place.catalog_table() {
            Some(named) => self.create_in_catalog(named, schema, properties).await,
            None => self.create_in_folder(schema, properties).await,
        }
    }

    pub(crate) async fn create_in_folder(
        &self,
        schema: &Schema,
        properties: &Properties,
    ) -> Result<Snapshot> {
        if let Some(file) = self.first_foreign_data_file().await? {
            let occupied = Error::Stop(format!(
                "{} holds {file} and is not a Delta table. Vacuum would delete what is there, so \
                 choose an empty folder",
                self.location
            ));
            return self.open().await?.ok_or(occupied);
        }
        let now = self.place.clock.now();
        let entry = first_entry(schema, properties, now)?;
        let log = PutIfAbsent::new(self.store.clone(), self.place.clock.clone())
            .keeping_in(self.cache.clone());
        let found = log.put(0, &entry).await?;
        if found.bytes != entry {
            return self.open_existing().await;
        }
        let mut snapshot = Snapshot {
            latest_at: now,
            created_here: true,
            ..Snapshot::default()
        };
        snapshot.apply(found)?;
        Ok(snapshot)
    }
}

impl Commit {
    /// The text of the entry that follows `snapshot`.
    fn into_entry(mut self, snapshot: &Snapshot, now: Millis) -> Result<Bytes> {
        let info = self.info_after(snapshot, now)?;
        let mut entry = Vec::new();
        write_line(&mut entry, &Action::CommitInfo(info))?;
        if let Some(schema) = &self.schema {
            if let Some(protocol) = snapshot.protocol_for(schema) {
                write_line(&mut entry, &json!({"protocol": protocol}))?;
            }
            write_line(
                &mut entry,
                &Action::Metadata(snapshot.metadata_for(schema, self.alterations.as_ref())?),
            )?;
        }
        if let Some(mark) = snapshot.high_water_mark
            && snapshot.assigns_row_ids()
        {
            let files = self.adds.iter_mut().chain(&mut self.kept);
            if let Some(raised) = mark.assign(files, snapshot.version + 1)? {
                write_line(&mut entry, &json!({"domainMetadata": raised}))?;
            }
        }
        for (app_id, version) in self.transactions {
            let transaction = Transaction {
                app_id,
                version,
                last_updated: Some(NEVER_EXPIRES),
            };
            write_line(&mut entry, &Action::Txn(transaction))?;
        }
        for remove in &self.removes {
            write_with_path(&mut entry, "remove", remove, &remove.path)?;
        }
        for add in self.adds {
            write_line(&mut entry, &Action::Add(add))?;
        }
        for add in &self.kept {
            write_with_path(&mut entry, "add", add, &add.path)?;
        }
        for file in &self.change_files {
            write_change_file(&mut entry, file)?;
        }
        Ok(entry.into())
    }

    /// The `commitInfo` of the entry that follows `snapshot`.
    fn info_after(&self, snapshot: &Snapshot, now: Millis) -> Result<CommitInfo> {
        let mut info = self.info(now);
        info.read_version = Some(snapshot.version);
        if let Some(replacement) = &self.replacement {
            info.info
                .insert(REPLACEMENT.into(), serde_json::to_value(replacement)?);
        }
        if snapshot.is_enabled(IN_COMMIT_TIMESTAMPS) {
            info.in_commit_timestamp = Some(now.max(snapshot.in_commit_timestamp + 1));
        }
        // Rows that were copied or updated under other settings fail `Table::still_holds`.
        if snapshot.row_tracking().is_some() {
            info.info.insert("tags".into(), json!({PRESERVED: "true"}));
        }
        Ok(info)
    }

    fn info(&self, now: Millis) -> CommitInfo {
        let parameters = self
            .parameters
            .iter()
            .map(|(name, value)| (name.to_string(), value.as_str().into()));
        let mut metrics = Map::new();
        for (name, count) in &self.metrics {
            metrics.insert(name.clone(), count.to_string().into());
        }
        CommitInfo {
            timestamp: Some(now),
            operation: Some(self.operation.into()),
            operation_parameters: Some(parameters.collect()),
            is_blind_append: Some(self.removes.is_empty() && !self.has_read_rows),
            engine_info: Some(format!("{ENGINE}/{}", env!("CARGO_PKG_VERSION"))),
            info: [
                // The random id makes the entry's bytes this writer's alone.
                ("txnId".into(), Uuid::new_v4().to_string().into()),
                ("operationMetrics".into(), metrics.into()),
            ]
            .into(),
            ..CommitInfo::default()
        }
    }
}

/// The text of a new table's version 0.
fn first_entry(schema: &Schema, properties: &Properties, now: Millis) -> Result<Bytes> {
    let commit = Commit {
        operation: "CREATE TABLE",
        ..Commit::default()
    };
    let metadata: Metadata = serde_json::from_value(json!({
        "id": Uuid::new_v4().to_string(),
        "format": {"provider": "parquet", "options": {}},
        "schemaString": schema_string::write(&schema.fields),
        "partitionColumns": schema.partition_by,
        "configuration": properties.configuration(schema),
        "createdTime": now,
    }))?;
    let blank = Snapshot {
        protocol: properties.protocol().into(),
        ..Snapshot::default()
    };
    let protocol = blank
        .protocol_for(schema)
        .unwrap_or_else(|| properties.protocol());
    let mut info = commit.info(now);
    info.in_commit_timestamp = properties.is_enabled(IN_COMMIT_TIMESTAMPS).then_some(now);

    let mut entry = Vec::new();
    write_line(&mut entry, &Action::CommitInfo(info))?;
    write_line(&mut entry, &json!({"protocol": protocol}))?;
    write_line(&mut entry, &Action::Metadata(metadata))?;
    Ok(entry.into())
}

/// Keeps a path as the log already spells it. Readers match paths as text, and deltalake would escape
/// this one in a way of its own.
fn write_with_path(
    entry: &mut Vec<u8>,
    kind: &str,
    action: &impl Serialize,
    path: &str,
) -> Result<()> {
    let mut action = serde_json::to_value(action)?;
    action["path"] = path.into();
    write_line(entry, &json!({kind: action}))
}

fn write_change_file(entry: &mut Vec<u8>, file: &Add) -> Result<()> {
    let escaped_path = &json!(file)["path"];
    let line = json!({"cdc": {
        "path": escaped_path,
        "partitionValues": file.partition_values,
        "size": file.size,
        "dataChange": false,
    }});
    write_line(entry, &line)
}

fn write_line(entry: &mut Vec<u8>, action: &impl Serialize) -> Result<()> {
    serde_json::to_writer(&mut *entry, action)?;
    entry.push(b'\n');
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::protocol::Protocol;
    use crate::snapshot::tests::snapshot;

    fn lines(commit: Commit, snapshot: &Snapshot, now: Millis) -> Vec<Value> {
        let entry = commit.into_entry(snapshot, now).unwrap();
        let lines = serde_json::Deserializer::from_slice(&entry).into_iter();
        lines.map(Result::unwrap).collect()
    }

    #[test]
    fn a_removed_path_keeps_its_spelling() {
        let path = "day=a%20b/x%3a.parquet";
        let commit = Commit {
            removes: vec![Remove {
                path: path.into(),
                ..Remove::default()
            }],
            ..Commit::default()
        };
        assert_eq!(
            lines(commit, &Snapshot::default(), 0)[1]["remove"]["path"],
            path
        );
    }

    #[test]
    fn an_in_commit_timestamp_goes_forward_when_the_clock_does_not() {
        let properties = json!({"delta.enableInCommitTimestamps": "true"});
        let mut table = snapshot(json!(Protocol::PLAIN), json!([]), properties);
        table.in_commit_timestamp = 500;
        let entry = lines(Commit::default(), &table, 100);
        assert_eq!(entry[0]["commitInfo"]["inCommitTimestamp"], 501);
    }
}
