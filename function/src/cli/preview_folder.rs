//! `landfall preview FOLDER`: the one table that a folder's first files would make.

use futures::TryStreamExt;
use landfall_base::error::{Error, Result};
use landfall_delta::Table;
use landfall_engine::decode::{Outcome, Read};
use landfall_engine::discovery::Selector;
use landfall_engine::stream::is_loadable;
use landfall_storage::Location;
use serde::Serialize;
use serde_json::value::RawValue;

use super::preview::{Conditions, Extent, FileJson, Sample, describe_dialect};
use super::print::{self, count};
use super::{Exit, Session};

struct FolderPreview {
    files: Vec<PreviewedFile>,
    /// Whether the folder has files that were not read.
    has_more_files: bool,
    sample: Sample,
    warnings: Vec<String>,
}

struct PreviewedFile {
    /// Below the source.
    relative: String,
    path: String,
    /// The error says why it would be quarantined.
    read: Result<Box<Read>, String>,
}

impl Session {
    pub(super) async fn preview_folder(
        &self,
        folder: &Location,
        conditions: &Conditions,
        extent: Extent,
    ) -> Result<Exit> {
        let table = Table::new(&self.storage.place(folder)?)?;
        if table.exists().await.unwrap_or(false) {
            return Err(Error::Usage(format!(
                "{folder} is a Delta table, whose files also hold rows that have left it. To see \
                 its rows, use `landfall head`"
            )));
        }
        let source = conditions.source_or(folder);
        let mut names = self
            .first_files(folder, &source, conditions, extent.files)
            .await?;
        let has_more_files = names.len() > extent.files;
        names.truncate(extent.files);

        let (outcomes, mut sample) = self
            .read_sample(&source, &names, conditions, extent.rows)
            .await?;
        let files = previewed(&source, names, outcomes)?;
        let mut exit = Exit::Done;
        if files.iter().any(|file| file.read.is_err()) {
            exit = Exit::Quarantined;
            // A file that failed late has left rows in the sample.
            let sound = files.iter().filter(|file| file.read.is_ok());
            let sound: Vec<_> = sound.map(|file| file.relative.clone()).collect();
            (_, sample) = self
                .read_sample(&source, &sound, conditions, extent.rows)
                .await?;
        }

        let preview = FolderPreview {
            files,
            has_more_files,
            sample,
            warnings: conditions.overruled_hints(),
        };
        if self.json {
            preview.print_json()?;
        } else {
            preview.print()?;
        }
        Ok(exit)
    }

    /// The folder's first files that a load would read, as paths below `source`. It lists until it has
    /// more than `wanted`.
    async fn first_files(
        &self,
        folder: &Location,
        source: &Location,
        conditions: &Conditions,
        wanted: usize,
    ) -> Result<Vec<String>> {
        let glob = conditions
            .stream
            .as_ref()
            .and_then(|it| it.config.glob.as_deref());
        let selector = Selector::of_folder(source, glob, &conditions.options)?;

        let mut names = Vec::new();
        let mut pages = self.storage.place(folder)?.list(None, None);
        while names.len() <= wanted
            && let Some(page) = pages.try_next().await?
        {
            for mut file in page.files {
                let path = folder.file(&file.relative);
                let Some(below_source) = selector.relative(&path) else {
                    continue;
                };
                file.relative = below_source.into();
                if is_loadable(&file, &selector, &conditions.options) {
                    names.push(file.relative);
                }
            }
        }
        if names.is_empty() {
            return Err(Error::Usage(format!(
                "{folder} has no file to load: it has none, or they are hidden, empty or left out by an option"
            )));
        }
        Ok(names)
    }
}

/// Leaves out a file that has gone, or been emptied, since it was listed.
fn previewed(
    source: &Location,
    names: Vec<String>,
    outcomes: Vec<Outcome>,
) -> Result<Vec<PreviewedFile>> {
    let mut files = Vec::new();
    for (relative, outcome) in names.into_iter().zip(outcomes) {
        let path = source.file(&relative);
        let read = match outcome {
            Outcome::Read(read) => Ok(read),
            Outcome::Failed(_, Error::Quarantine(cause)) => Err(cause),
            Outcome::Failed(_, Error::Missing(_)) => continue,
            Outcome::Skipped
            | Outcome::SameContent(_)
            | Outcome::Overwritten(_)
            | Outcome::Waits(_) => continue,
            Outcome::Failed(_, cause) => {
                return Err(Error::Retry(format!("{path} cannot be read: {cause}")));
            }
        };
        files.push(PreviewedFile {
            relative,
            path,
            read,
        });
    }
    Ok(files)
}

impl FolderPreview {
    /// All rows, and those with rescued values.
    fn row_counts(&self) -> (u64, u64) {
        let (mut rows, mut rescued) = (0, 0);
        for read in self.files.iter().flat_map(|file| &file.read) {
            rows += read.tally.rows;
            rescued += read.tally.rows_rescued;
        }
        (rows, rescued)
    }

    fn print_json(&self) -> Result<()> {
        #[derive(Serialize)]
        struct FolderJson<'a> {
            schema: String,
            rows: u64,
            rows_rescued: u64,
            warnings: &'a [String],
            first_rows: Vec<Box<RawValue>>,
            more_files: bool,
            files: Vec<Member<'a>>,
        }

        #[derive(Serialize)]
        struct Member<'a> {
            path: &'a str,
            error: Option<&'a String>,
            #[serde(flatten)]
            read: FileJson<'a>,
        }

        let mut files = Vec::new();
        for PreviewedFile { path, read, .. } in &self.files {
            files.push(Member {
                path,
                error: read.as_ref().err(),
                read: read.as_deref().map(FileJson::of).unwrap_or_default(),
            });
        }
        let (rows, rows_rescued) = self.row_counts();
        print::json(&FolderJson {
            schema: self.sample.columns.join(", "),
            rows,
            rows_rescued,
            warnings: &self.warnings,
            first_rows: self.sample.json_rows()?,
            more_files: self.has_more_files,
            files,
        })
    }

    fn print(&self) -> Result<()> {
        let header = ["file", "rows", "rescued", "read as"];
        print::table(&header, self.files.iter().map(PreviewedFile::cells));
        if self.has_more_files {
            let files = count(self.files.len() as u64, "file");
            print::line(format!(
                "The folder has more than {files}. --files reads more of them."
            ));
        }
        let (rows, rescued) = self.row_counts();
        self.sample.print(rows, rescued)?;
        for PreviewedFile { relative, read, .. } in &self.files {
            let Ok(read) = read else { continue };
            // `preview FILE` shows the others.
            if let Some((row, [field, value, reason])) = read.tally.examples.first() {
                print::line(format!(
                    "Rescued in row {row} of {relative}: {field} = {value}: {reason}"
                ));
            }
            for note in &read.tally.notes {
                print::line(format!("Warning: {relative}: {note}"));
            }
        }
        for warning in &self.warnings {
            print::line(format!("Warning: {warning}"));
        }
        Ok(())
    }
}

impl PreviewedFile {
    fn cells(&self) -> Vec<String> {
        let (rows, rescued, read_as) = match &self.read {
            Ok(read) => (
                read.tally.rows,
                read.tally.rows_rescued,
                describe_dialect(read),
            ),
            Err(cause) => (0, 0, format!("would be quarantined: {cause}")),
        };
        vec![
            self.relative.clone(),
            rows.to_string(),
            rescued.to_string(),
            read_as,
        ]
    }
}
