//! `landfall retry` and `landfall reload`: reading files that the stream already knows.

use std::ops::Range;

use landfall_base::error::{Error, Result};
use landfall_base::time::{self, Millis};
use landfall_engine::checkpoint::{FileRecord, FileState};
use landfall_engine::config::{Kind, catalog};
use landfall_engine::stream::{Intent, Report, Stream};
use tracing::{error, info};

use super::args::{CommitTimes, FilesToReadAgain, Overrides};
use super::files::file_json;
use super::print::{self, OfStream, count};
use super::streams::Origin;
use super::{Exit, Session};

impl Session {
    pub(super) async fn retry(&self, mut given: FilesToReadAgain) -> Result<Exit> {
        given.glob = given.target.own_argument(given.glob.take());
        self.read_again(given, Intent::Retry, None).await
    }

    pub(super) async fn reload(
        &self,
        mut given: FilesToReadAgain,
        times: CommitTimes,
    ) -> Result<Exit> {
        given.glob = given.target.own_argument(given.glob.take());
        match times.range() {
            None if given.glob.is_none() => Err(Error::Usage(
                "`reload` needs a glob of the files to read again, or --since or --until. '*' is all of them".into(),
            )),
            Some(times) if times.is_empty() => Err(Error::Usage(format!(
                "--since ({}) must be before --until ({})",
                time::text(times.start),
                time::text(times.end)
            ))),
            committed => self.read_again(given, Intent::Reload, committed).await,
        }
    }

    async fn read_again(
        &self,
        given: FilesToReadAgain,
        intent: Intent,
        committed: Option<Range<Millis>>,
    ) -> Result<Exit> {
        let streams = self.streams_of(&given.target).await?;
        let stream = streams.only()?;
        let source = &stream.config.source;
        let glob = match &given.glob {
            Some(glob) => Some(self.glob_below_source(stream, glob).await?),
            None => None,
        };
        let glob = glob.as_deref();

        let in_time = committed
            .as_ref()
            .map(|_| " that was committed in that time");
        let read_again = stream.read_again(intent, glob)?.committed_in(committed);
        let files = read_again.check().await?;
        if files == 0 && intent == Intent::Reload {
            let (glob, in_time) = (glob.unwrap_or("*"), in_time.unwrap_or_default());
            return Err(Error::Usage(format!(
                "no loaded file below {source}{in_time} matches `{glob}`"
            )));
        }
        if files == 0 && !self.json {
            let matching = glob.map(|glob| format!(" that matches `{glob}`"));
            let matching = matching.unwrap_or_default();
            print::line(format!(
                "{}: no quarantined file below {source}{matching} to retry. For an earlier source, add `-o source=...`",
                stream.name()
            ));
            return Ok(Exit::Done);
        }
        if given.dry_run {
            read_again
                .each(|path, record| self.print_plan(stream, intent, path, record))
                .await?;
            return Ok(Exit::Done);
        }

        if files > 0 {
            announce_options_not_kept(stream, &given.target.overrides, streams.origin);
        }
        let result = read_again.run().await.and_then(check_all_changed);
        if let Err(error) = &result {
            error!(event = "failed", stream = stream.name(), %error, "{error}");
        }
        self.summarise(stream, result).await
    }

    /// What `--dry-run` says of one file.
    fn print_plan(
        &self,
        stream: &Stream,
        intent: Intent,
        path: &str,
        record: &FileRecord,
    ) -> Result<()> {
        if self.json {
            print::json(&OfStream {
                stream: stream.name(),
                fields: file_json(path, record),
            })?;
        } else if intent == Intent::Retry {
            let cause = record.error.as_deref().unwrap_or_default();
            print::line(format!("would retry {path}: {cause}"));
        } else if record.state == FileState::Unloaded {
            print::line(format!("would load {path}, which was unloaded"));
        } else {
            let rows = count(record.rows_in_table(), "row");
            print::line(format!("would replace {rows} of {path}"));
        }
        Ok(())
    }
}

/// An option that mends these files is likely to be needed for the next ones too.
fn announce_options_not_kept(stream: &Stream, overrides: &Overrides, origin: Origin) {
    let mut names = Vec::new();
    for option in &overrides.options {
        if let Some((name, _)) = option.split_once('=')
            && let Ok(name) = catalog::canonical(name, Kind::Stream)
            && !matches!(name.as_str(), "source" | "table" | "checkpoint")
        {
            names.push(name);
        }
    }
    if names.is_empty() {
        return;
    }
    let remedy = match origin {
        Origin::Configuration => "set it in the configuration",
        Origin::Arguments => "give it to `landfall run TABLE`",
    };
    info!(
        event = "options_not_kept",
        stream = stream.name(),
        "this command alone has the given `{}`. To keep an option for later files, {remedy}",
        names.join("`, `")
    );
}

fn check_all_changed(report: Report) -> Result<()> {
    match report.unfinished.first_key_value() {
        Some((path, cause)) => Err(Error::Retry(format!("{path} was left as it was: {cause}"))),
        None => Ok(()),
    }
}
