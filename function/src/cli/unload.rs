//! `landfall unload`: taking files' rows out of the table.

use landfall_base::error::{Error, Result};
use landfall_engine::checkpoint::FileRecord;
use landfall_engine::stream::Stream;
use serde::Serialize;
use tracing::error;

use super::args::FilesToReadAgain;
use super::files::file_json;
use super::print::{self, OfStream, count};
use super::{Exit, Session};

#[derive(Serialize)]
struct Unloaded {
    files_unloaded: u64,
    rows_removed: u64,
    batches: u64,
    table_version: Option<u64>,
    error: Option<String>,
}

impl Session {
    pub(super) async fn unload(&self, mut given: FilesToReadAgain) -> Result<Exit> {
        let Some(glob) = given.target.own_argument(given.glob) else {
            return Err(Error::Usage(
                "`unload` needs a table or --stream, and then a glob of the files to take out"
                    .into(),
            ));
        };
        let streams = self.streams_of(&given.target).await?;
        let stream = streams.only()?;

        let glob = self.glob_below_source(stream, &glob).await?;
        let unload = stream.unload(&glob)?;
        let matches = unload.check().await?;
        if matches.to_unload + matches.unloaded_already == 0 {
            return Err(Error::Usage(format!(
                "no loaded or quarantined file below {} matches `{glob}`",
                stream.config.source
            )));
        }
        if matches.to_unload == 0 && !self.json {
            let files = count(matches.unloaded_already, "file");
            print::line(format!("{}: {files} unloaded already", stream.name()));
            return Ok(Exit::Done);
        }
        if given.dry_run {
            let print = |path: &str, record: &FileRecord| self.print_unload(stream, path, record);
            unload.each(print).await?;
            return Ok(Exit::Done);
        }

        let result = unload.run().await;
        if let Err(error) = &result {
            error!(event = "failed", stream = stream.name(), %error, "{error}");
        }
        self.summarise_unload(stream, result).await
    }

    /// What `--dry-run` says of one file.
    fn print_unload(&self, stream: &Stream, path: &str, record: &FileRecord) -> Result<()> {
        if self.json {
            return print::json(&OfStream {
                stream: stream.name(),
                fields: file_json(path, record),
            });
        }
        let rows = count(record.rows_in_table(), "row");
        print::line(format!("would remove {rows} of {path}"));
        Ok(())
    }

    async fn summarise_unload(&self, stream: &Stream, result: Result<()>) -> Result<Exit> {
        let exit = result.as_ref().map_or_else(Exit::of, |()| Exit::Done);
        let report = stream.counters.total();
        if self.json {
            let fields = Unloaded {
                files_unloaded: report.files_removed,
                rows_removed: report.rows_removed,
                batches: report.batches,
                table_version: stream.table_version().await,
                error: result.err().map(|error| error.to_string()),
            };
            let stream = stream.name();
            print::json(&OfStream { stream, fields })?;
        } else if result.is_ok() || report.batches > 0 {
            let files = count(report.files_removed, "file");
            let rows = count(report.rows_removed, "row");
            print::line(format!("{}: unloaded {files} with {rows}", stream.name()));
        }
        Ok(exit)
    }
}
