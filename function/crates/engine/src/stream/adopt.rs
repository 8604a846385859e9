//! `adopt`: building a checkpoint from the source files that a table's rows name.

use std::collections::{BTreeMap, HashMap, HashSet};

use futures::TryStreamExt;
use landfall_base::error::{Error, Result};
use landfall_base::input::Stamp;
use landfall_delta::{Snapshot, Table};
use landfall_rows::schema::SOURCE_FILE;
use landfall_storage::{Location, Storage};
use percent_encoding::percent_decode_str;
use serde::Serialize;

use super::find::{Finder, Foresee};
use super::source::Source;
use crate::checkpoint::{Checkpoint, FileRecord};
use crate::protocol::Protocol;

/// Where a table's rows name their source file.
#[derive(Clone, Copy)]
pub struct FileColumn<'a> {
    pub name: &'a str,
    /// How its values spell the source, if not as a location that Landfall knows.
    pub recorded_as: Option<&'a str>,
}

#[derive(Debug, Default, Serialize)]
pub struct Adopted {
    pub files_adopted: u64,
    pub rows: u64,
    /// Adopted files that the source no longer has.
    pub files_gone: u64,
    /// Files that the table names and that are not below the source.
    pub files_elsewhere: u64,
    /// Rows that name no file. If their files are still in the source, they would load again.
    pub rows_without_file: u64,
}

pub(super) struct Adopter<'a> {
    pub source: &'a Source,
    pub table: &'a Table,
    pub checkpoint: &'a Checkpoint,
    pub protocol: &'a Protocol,
    pub storage: &'a Storage,
    pub files_per_range: usize,
    pub column: FileColumn<'a>,
}

/// The table's rows, counted by the file that they name.
struct RowsByFile {
    /// By the column that the user chose.
    chosen: HashMap<String, u64>,
    /// By `_source_file`, if the table has that as well. After a take-over, the older rows name
    /// their file in one column and the newer ones in the other.
    own: HashMap<String, u64>,
    without_file: u64,
    table_version: u64,
}

/// The state that a checkpoint would begin with.
#[derive(Default)]
struct Survey {
    records: BTreeMap<String, FileRecord>,
    /// Spark percent-encodes a file's path, and Landfall does not. This maps each path that may be
    /// encoded from its decoded form, until the listing shows which is the file.
    encoded_paths: HashMap<String, String>,
    files_elsewhere: u64,
    rows_without_file: u64,
    table_version: u64,
}

impl Adopter<'_> {
    pub async fn adopt(&self) -> Result<Adopted> {
        // This comes before the claim, so that a wrong column or source changes nothing.
        let (mut snapshot, mut survey) = self.check_and_survey().await?;

        let adoption = self.protocol.claim_source(&mut snapshot).await?;
        let others_have_written = snapshot.version > survey.table_version + 1;
        if others_have_written {
            survey = self.survey(&snapshot).await?;
        }
        let adopted = survey.counts();
        self.protocol
            .finish_adoption(adoption, survey.records, self.files_per_range)
            .await?;
        Ok(adopted)
    }

    /// Counts what `adopt` would, and tells what the next run would then load. It writes nothing.
    pub async fn forecast(&self, finder: &Finder, foresee: &mut Foresee<'_>) -> Result<Adopted> {
        let (_, survey) = self.check_and_survey().await?;
        let records = &survey.records;
        finder.forecast_after_adoption(records, foresee).await?;
        Ok(survey.counts())
    }

    async fn check_and_survey(&self) -> Result<(Snapshot, Survey)> {
        self.check_no_checkpoint().await?;
        let snapshot = self.table.open_existing().await?;
        snapshot.check_writable()?;
        let survey = self.survey(&snapshot).await?;
        Ok((snapshot, survey))
    }

    async fn check_no_checkpoint(&self) -> Result<()> {
        match self.checkpoint.metadata().await {
            Ok(None) => Ok(()),
            Ok(Some(_)) | Err(Error::Stop(_)) => Err(Error::Usage(format!(
                "there is a checkpoint at {} already. If it is damaged, move it away first",
                self.checkpoint.location
            ))),
            Err(error) => Err(error),
        }
    }

    async fn survey(&self, snapshot: &Snapshot) -> Result<Survey> {
        let rows = self.count_rows(snapshot).await?;
        let mut survey = Survey {
            rows_without_file: rows.without_file,
            table_version: rows.table_version,
            ..Survey::default()
        };
        self.find_volumes(rows.chosen.keys().chain(rows.own.keys()))
            .await?;
        // The claims that this stream takes over may reach further than its source does today.
        let claims = self.source.claim().overlapping_in(snapshot);
        let folders: Vec<_> = claims.iter().map(|(claim, _)| claim.folder()).collect();
        self.add_files(&mut survey, SOURCE_FILE, &rows.own, &folders);
        self.add_files(&mut survey, self.column.name, &rows.chosen, &folders);

        if survey.records.is_empty() && self.table.count_files().await? > 0 {
            let example = match rows.chosen.keys().min() {
                Some(value) => format!("values such as {value}"),
                None => "only nulls".into(),
            };
            return Err(Error::Usage(format!(
                "`{}` names no file below {}: it has {example}. Check the source, `--column` and \
                 `--recorded-as`",
                self.column.name, self.source.place.location
            )));
        }
        self.add_stamps(&mut survey).await?;
        Ok(survey)
    }

    async fn count_rows(&self, snapshot: &Snapshot) -> Result<RowsByFile> {
        // Rows with a null are counted under the empty name.
        let counts = self.table.count_by(self.column.name).await?;
        let mut chosen = counts.rows;
        let mut without_file = chosen.remove("").unwrap_or(0);

        let mut own = HashMap::new();
        let has_own_column = snapshot
            .schema
            .fields
            .iter()
            .any(|field| field.name == SOURCE_FILE);
        if has_own_column && self.column.name != SOURCE_FILE {
            own = self.table.count_by(SOURCE_FILE).await?.rows;
            let without_own = own.remove("").unwrap_or(0);
            without_file = without_file
                .saturating_sub(own.values().sum())
                .min(without_own);
        }
        Ok(RowsByFile {
            chosen,
            own,
            without_file,
            table_version: counts.version,
        })
    }

    /// Asks the catalog where each volume that these values name is in storage. The files of one
    /// that it cannot find count as being elsewhere.
    async fn find_volumes(&self, values: impl Iterator<Item = &String>) -> Result<()> {
        let mut asked = HashSet::new();
        for file in values.filter_map(|value| in_a_volume(value)) {
            if asked.insert(file.container.clone())
                && let Err(error @ Error::Retry(_)) = self.storage.resolve(&file).await
            {
                return Err(error);
            }
        }
        Ok(())
    }

    /// Gives a record to each file that `column` names below the source or in a claimed folder.
    fn add_files(
        &self,
        survey: &mut Survey,
        column: &str,
        rows_by_value: &HashMap<String, u64>,
        claimed_folders: &[&str],
    ) {
        let now = self.checkpoint.clock.now();
        for (value, rows) in rows_by_value {
            let path = match self.below_source(value) {
                Some(relative) => self.source.place.location.file(&relative),
                None if claimed_folders.iter().any(|it| value.starts_with(it)) => value.clone(),
                None => {
                    survey.files_elsewhere += 1;
                    continue;
                }
            };
            let untraced = column != SOURCE_FILE || path != *value;
            let decoded = percent_decode_str(&path).decode_utf8_lossy();
            if untraced && decoded != path {
                survey
                    .encoded_paths
                    .insert(decoded.into_owned(), path.clone());
            }
            survey.records.entry(path).or_insert(FileRecord {
                stamp: Stamp::new(0, "", now),
                discovery_time: now,
                commit_time: now,
                rows: *rows,
                untraced,
                ..FileRecord::default()
            });
        }
    }

    /// A column's value as a path below the source. Other loaders spell the same location in other ways.
    fn below_source(&self, value: &str) -> Option<String> {
        if let Some(prefix) = self.column.recorded_as
            && let Some(rest) = value.strip_prefix(prefix.trim_end_matches('/'))
            && let Some(relative) = rest.strip_prefix('/')
        {
            return Some(relative.into());
        }
        if let Some(relative) = self.source.selector.relative(value) {
            return Some(relative.into());
        }
        // Spark writes a local path as `file:/a/b`.
        let text = match value.strip_prefix("file:") {
            Some(path) => format!("/{}", path.trim_start_matches('/')),
            None => value.to_owned(),
        };
        let in_storage = in_a_volume(value).and_then(|file| self.storage.resolved(&file));
        let location =
            in_storage.or_else(|| Location::parse(&text, self.storage.account()).ok())?;
        self.source
            .place
            .location
            .below(&location)
            .map(String::from)
    }

    /// Lists the source, and gives each record whose file is there that file's stamp.
    async fn add_stamps(&self, survey: &mut Survey) -> Result<()> {
        let place = &self.source.place;
        let mut pages = place.list(None, None);
        while let Some(page) = pages.try_next().await? {
            for file in page.files {
                let path = place.location.file(&file.relative);
                if let Some(encoded) = survey.encoded_paths.get(&path)
                    && let Some(record) = survey.records.remove(encoded)
                {
                    survey.records.insert(path.clone(), record);
                }
                if let Some(record) = survey.records.get_mut(&path) {
                    record.stamp = file.stamp;
                }
            }
        }
        Ok(())
    }
}

/// Auto Loader writes a volume's file as `/Volumes/...` or as `dbfs:/Volumes/...`.
fn in_a_volume(value: &str) -> Option<Location> {
    let path = value.strip_prefix("dbfs:").unwrap_or(value);
    let is_in_a_volume = path.starts_with("/Volumes/");
    is_in_a_volume.then(|| Location::parse(&format!("dbfs:{path}"), None).ok())?
}

impl Survey {
    fn counts(&self) -> Adopted {
        let mut adopted = Adopted {
            files_elsewhere: self.files_elsewhere,
            rows_without_file: self.rows_without_file,
            ..Adopted::default()
        };
        for record in self.records.values() {
            adopted.files_adopted += 1;
            adopted.rows += record.rows;
            adopted.files_gone += u64::from(record.was_adopted_unseen());
        }
        adopted
    }
}
