//! `landfall preview`: how a file would be read. It takes the same path as a load, but for the writing.

use std::path::Path;
use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::TryStreamExt;
use landfall_base::error::{Error, Result};
use landfall_base::time;
use landfall_delta::Snapshot;
use landfall_engine::config::{Context, Options};
use landfall_engine::decode::{
    Destination, File, Follow, GUESS_AFTER_BYTES, Job, Outcome, Read, decode,
};
use landfall_engine::stream::Stream;
use landfall_engine::table_rules::TableRules;
use landfall_rows::schema::{Lineage, Rules, Schema, ddl, hints};
use landfall_storage::Location;
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};
use tracing::error;

use super::args::TableOrStream;
use super::print::{self, count};
use super::{Exit, Session};

#[derive(Clone, Copy)]
pub struct Extent {
    /// How many rows to show.
    pub rows: usize,
    /// How many of a folder's files to read.
    pub files: usize,
}

/// What files would meet if they were loaded.
pub struct Conditions {
    pub options: Options,
    /// It has no columns if there is no table.
    table: Snapshot,
    /// The stream, if one was named and its source holds the files.
    pub stream: Option<Arc<Stream>>,
}

impl Conditions {
    /// Files are read as if they were below the stream's source, or else below `folder`.
    pub fn source_or(&self, folder: &Location) -> Location {
        let source = self.stream.as_ref().map(|stream| &stream.config.source);
        source.unwrap_or(folder).clone()
    }

    pub fn overruled_hints(&self) -> Vec<String> {
        hints::overruled(&self.table.schema, &self.options.rules)
    }
}

/// The table that some files would make.
pub struct Sample {
    /// Each shown column, as DDL.
    pub columns: Vec<String>,
    first_rows: Vec<RecordBatch>,
}

impl Session {
    pub(super) async fn preview(
        &self,
        path: &str,
        extent: Extent,
        target: TableOrStream,
    ) -> Result<Exit> {
        let location = self.storage.resolve(&self.location(path)?).await?;
        let conditions = self.conditions(&target, &location).await?;
        if self.is_folder(&location).await? {
            return self.preview_folder(&location, &conditions, extent).await;
        }
        let source = conditions.source_or(&folder_of(&location));
        let relative = source.below(&location).unwrap_or_default().to_owned();
        let (mut outcomes, sample) = self
            .read_sample(&source, &[relative], &conditions, extent.rows)
            .await?;
        let mut read = match outcomes.remove(0) {
            Outcome::Read(read) => *read,
            Outcome::Failed(_, cause) => return report_failure(&location, cause),
            Outcome::Skipped
            | Outcome::SameContent(_)
            | Outcome::Overwritten(_)
            | Outcome::Waits(_) => {
                return Err(Error::Usage(format!(
                    "{location} is empty, and would wait until it has content"
                )));
            }
        };
        read.tally.notes.extend(conditions.overruled_hints());
        if self.json {
            print_json(&read, &sample)?;
        } else {
            print_text(&read, &sample)?;
        }
        Ok(Exit::Done)
    }

    /// In a cloud, a folder is a name that has files below it and no content of its own.
    async fn is_folder(&self, location: &Location) -> Result<bool> {
        if location.container.is_none() {
            return Ok(Path::new(&location.to_string()).is_dir());
        }
        if location.path.is_empty() {
            return Ok(true);
        }
        let parent = self.storage.place(&folder_of(location))?;
        if parent
            .stamp(location.name())
            .await?
            .is_some_and(|stamp| stamp.size > 0)
        {
            return Ok(false);
        }
        let mut pages = self.storage.place(location)?.list(None, None);
        while let Some(page) = pages.try_next().await? {
            if !page.files.is_empty() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn conditions(&self, target: &TableOrStream, path: &Location) -> Result<Conditions> {
        if target.overrides.stream.is_some() {
            let mut streams = self.streams_of(target).await?;
            // Of a stream with `tablePerFolder`, the path's own folder is meant.
            let has_path = |stream: &Arc<Stream>| stream.config.source.below(path).is_some();
            if streams.chosen.iter().any(has_path) {
                streams.chosen.retain(has_path);
            }
            let stream = streams.only()?;
            return Ok(Conditions {
                options: stream.config.options.clone(),
                table: stream.table.open().await?.unwrap_or_default(),
                stream: Some(stream.clone()).filter(has_path),
            });
        }
        let mut table = Snapshot::default();
        if target.table.is_some() {
            table = self.table(target).await?.open_existing().await?;
        }
        Ok(Conditions {
            options: Options::parse(&target.overrides.settings()?, &Context::default())?,
            table,
            stream: None,
        })
    }

    /// Reads files below a source as one batch. Gives an outcome for each, with all its warnings among its notes.
    pub(super) async fn read_sample(
        &self,
        source: &Location,
        files: &[String],
        conditions: &Conditions,
        row_limit: usize,
    ) -> Result<(Vec<Outcome>, Sample)> {
        let Conditions { options, table, .. } = conditions;
        let file = |relative: &String| File {
            relative: relative.clone(),
            follow: options
                .follows(&source.file(relative))
                .then(Follow::default),
            ..File::default()
        };
        let batches = Arc::new(Mutex::new(Vec::new()));
        let job = Job {
            files: files.iter().map(file).collect(),
            source: self.storage.place(source)?,
            reading: options.reading.clone(),
            rules: options.rules.clone(),
            schema: table.schema.without_column_mapping(),
            table_rules: TableRules::of(table),
            destination: Destination::Sample(row_limit, batches.clone()),
            modified: i64::MIN..i64::MAX,
            hash_large_files: false,
            ingested_at: time::now(),
            guess_after_bytes: GUESS_AFTER_BYTES,
            shared_cores: None,
        };
        let mut decoded = decode(job).await?;
        for outcome in &mut decoded.outcomes {
            if let Outcome::Read(read) = outcome {
                gather_notes(read);
            }
        }
        let sample = Sample::new(&decoded.schema, &options.rules, &batches.lock(), row_limit)?;
        Ok((decoded.outcomes, sample))
    }
}

fn gather_notes(read: &mut Read) {
    read.tally.notes.append(&mut read.schema_warnings);
    if read
        .loaded_part
        .as_ref()
        .is_some_and(|part| part.is_waiting)
    {
        let note = "its last record is not finished, and would be left for later";
        read.tally.notes.push(note.into());
    }
}

fn folder_of(file: &Location) -> Location {
    let folder = file.path.rsplit_once('/').map_or("", |(folder, _)| folder);
    Location {
        path: folder.into(),
        ..file.clone()
    }
}

fn report_failure(file: &Location, cause: Error) -> Result<Exit> {
    match cause {
        Error::Quarantine(cause) => {
            error!(
                event = "file_quarantined",
                "{file} would be quarantined: {cause}"
            );
            Ok(Exit::Quarantined)
        }
        Error::Missing(_) => Err(Error::Usage(format!("there is no file {file}"))),
        cause => Err(Error::Retry(format!("{file} cannot be read: {cause}"))),
    }
}

impl Sample {
    fn new(
        schema: &Schema,
        rules: &Rules,
        sample: &[RecordBatch],
        row_limit: usize,
    ) -> Result<Self> {
        let mut shown_indices = Vec::new();
        let mut shown_fields = Vec::new();
        for (index, field) in schema.fields.iter().enumerate() {
            // Where the file is and when it was read say nothing about how.
            if matches!(
                rules.lineage(&field.name),
                None | Some(Lineage::Rescued | Lineage::SourceRow)
            ) {
                shown_indices.push(index);
                shown_fields.push(field.clone());
            }
        }
        let mut first_rows = Vec::new();
        let mut rows_left = row_limit;
        for batch in sample {
            let taken = batch.num_rows().min(rows_left);
            first_rows.push(batch.project(&shown_indices)?.slice(0, taken));
            rows_left -= taken;
        }
        Ok(Self {
            columns: ddl::of_fields(&shown_fields),
            first_rows,
        })
    }

    pub fn json_rows(&self) -> Result<Vec<Box<RawValue>>> {
        print::json_rows(&self.first_rows)
    }

    /// `rows` and `rescued` count all rows that were read.
    pub fn print(&self, rows: u64, rescued: u64) -> Result<()> {
        print::line("Schema:");
        for column in &self.columns {
            print::line(format!("  {column}"));
        }
        let rows = count(rows, "row");
        print::line(format!("{rows}, {rescued} with rescued values:"));
        print::rows(&self.first_rows)
    }
}

/// What reading one file gave.
#[derive(Default, Serialize)]
pub struct FileJson<'a> {
    dialect: Map<String, Value>,
    rows: u64,
    rows_rescued: u64,
    rescued: Vec<Value>,
    warnings: &'a [String],
}

impl<'a> FileJson<'a> {
    pub fn of(read: &'a Read) -> Self {
        let tally = &read.tally;
        let mut dialect = Map::new();
        for (name, value) in &read.dialect {
            dialect.insert((*name).into(), json!(value));
        }
        let mut rescued = Vec::new();
        for (row, [field, value, reason]) in &tally.examples {
            rescued.push(json!({"row": row, "field": field, "value": value, "reason": reason}));
        }
        Self {
            dialect,
            rows: tally.rows,
            rows_rescued: tally.rows_rescued,
            rescued,
            warnings: &tally.notes,
        }
    }
}

fn print_json(read: &Read, sample: &Sample) -> Result<()> {
    /// A struct, because a `Value` would round the rows' decimals.
    #[derive(Serialize)]
    struct PreviewJson<'a> {
        #[serde(flatten)]
        file: FileJson<'a>,
        schema: String,
        first_rows: Vec<Box<RawValue>>,
    }

    print::json(&PreviewJson {
        file: FileJson::of(read),
        schema: sample.columns.join(", "),
        first_rows: sample.json_rows()?,
    })
}

pub fn describe_dialect(read: &Read) -> String {
    let mut parts = Vec::new();
    for (name, value) in &read.dialect {
        parts.push(format!("{name} {value:?}"));
    }
    parts.join(", ")
}

fn print_text(read: &Read, sample: &Sample) -> Result<()> {
    let tally = &read.tally;
    print::line(format!("Dialect: {}", describe_dialect(read)));
    sample.print(tally.rows, tally.rows_rescued)?;
    for (row, [field, value, reason]) in &tally.examples {
        print::line(format!("Rescued in row {row}: {field} = {value}: {reason}"));
    }
    for note in &tally.notes {
        print::line(format!("Warning: {note}"));
    }
    Ok(())
}
