//! `cleanSource`: moving or deleting source files that are safely in the table.

mod batches;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{StreamExt, TryStreamExt};
use landfall_base::error::{Error, Result};
use landfall_base::input::Input;
use landfall_base::text::count;
use landfall_base::time::Millis;
use landfall_storage::{Place, Storage, Upload};
use object_store::path::Path;
use serde::{Deserialize, Serialize};
use tracing::{info, warn};

use super::counters::Counters;
use super::find::Finder;
use super::report::Report;
use super::source::Source;
use crate::checkpoint::{Archive, Checkpoint, FileRecord};
use crate::config::{CleanSource, StreamConfig};
use crate::deadline::{Deadline, is_due};
use crate::discovery::Candidate;
use crate::protocol::{Outcome, Protocol, ViewCache};
use batches::{Archiving, Staying, is_loaded};

const NOTE: &str = "source-cleaned";
const INTERVAL: Duration = Duration::from_secs(3600);
const DELETES_AT_ONCE: usize = 16;
/// A copy that fails after this long has used up the client's retries, which is an outage. A quick
/// refusal may concern one file only.
const SLOWLY: Duration = Duration::from_millis(500);

#[derive(Default, Serialize, Deserialize)]
struct CleaningProgress {
    finished_at: Option<Millis>,
    /// Where a listing that ran out of time goes on.
    resume: Option<String>,
}

pub struct SourceCleaner {
    pub(super) config: Arc<StreamConfig>,
    pub(super) source: Arc<Source>,
    pub(super) storage: Arc<Storage>,
    pub(super) checkpoint: Checkpoint,
    pub(super) views: Arc<ViewCache>,
    pub(super) protocol: Arc<Protocol>,
    pub(super) counters: Arc<Counters>,
}

/// Another stream of the configuration, which may need the same files.
pub(super) struct Neighbour<'a> {
    pub source: &'a Source,
    pub views: &'a ViewCache,
    pub finder: &'a Finder,
}

#[derive(PartialEq)]
enum PageEnd {
    Finished,
    OutOfTime,
}

/// What came of deleting the files that a commit has recorded as archived.
struct Deletions {
    deleted: BTreeSet<String>,
    /// Those that storage refused to delete.
    staying: Staying,
    outage: Option<Error>,
}

impl SourceCleaner {
    pub(super) async fn clean(
        &self,
        neighbours: &[Neighbour<'_>],
        deadline: &Deadline,
    ) -> Result<()> {
        let options = &self.config.options;
        let clock = &self.storage.clock;
        if options.clean_source == CleanSource::Off || options.paused {
            return Ok(());
        }
        let mut progress: CleaningProgress = self.checkpoint.note(NOTE).await?.unwrap_or_default();
        let interval = INTERVAL.min(options.clean_source_after);
        if progress.resume.is_none() && !is_due(progress.finished_at, interval, clock.now()) {
            return Ok(());
        }

        let mut first_refusal = None;
        let mut pages = self.source.place.list(None, progress.resume.clone());
        loop {
            let Some(page) = pages.try_next().await? else {
                progress.finished_at = Some(clock.now());
                progress.resume = None;
                break;
            };
            let mut files = self
                .loaded_long_ago(self.source.choose(page.files).files)
                .await?;
            for neighbour in neighbours {
                files = neighbour.not_needed(files).await?;
            }
            if self.clean_page(files, deadline, &mut first_refusal).await? == PageEnd::OutOfTime {
                break;
            }
            progress.resume = page.resume;
            if progress.resume.is_some() && deadline.has_passed() {
                break;
            }
        }
        let has_begun = self.views.latest().await?.is_some();
        if has_begun {
            self.checkpoint.write_note(NOTE, &progress).await?;
        }
        first_refusal.map_or(Ok(()), Err)
    }

    /// The files that this stream loaded, as they are now, before the retention.
    async fn loaded_long_ago(&self, files: Vec<Candidate>) -> Result<Vec<Candidate>> {
        if files.is_empty() {
            return Ok(files);
        }
        let Some(lookup) = self.views.look_up(&Candidate::paths(&files)).await? else {
            return Ok(Vec::new());
        };
        let latest_commit = self
            .storage
            .clock
            .ago(self.config.options.clean_source_after);
        let mut due = Vec::new();
        for (file, record) in files.into_iter().zip(lookup.records) {
            if record.is_some_and(|it| is_loaded(&file, &it) && it.commit_time <= latest_commit) {
                due.push(file);
            }
        }
        Ok(due)
    }

    /// Cleans at least one of the files, however late it is. It goes on past a file that storage
    /// refuses to copy.
    async fn clean_page(
        &self,
        files: Vec<Candidate>,
        deadline: &Deadline,
        first_refusal: &mut Option<Error>,
    ) -> Result<PageEnd> {
        let mut archived = Vec::new();
        let mut end = Ok(PageEnd::Finished);
        for file in files {
            if !archived.is_empty() && deadline.has_passed() {
                end = Ok(PageEnd::OutOfTime);
                break;
            }
            let began = Instant::now();
            match self.archive(&file).await {
                Ok(archive) => archived.push((file, archive)),
                // It has gone or changed since it was listed.
                Err(Error::Missing(_) | Error::PutOff(_)) => {}
                Err(outage @ Error::Retry(_)) if began.elapsed() > SLOWLY => {
                    end = Err(outage);
                    break;
                }
                Err(Error::Retry(cause)) => {
                    first_refusal.get_or_insert(Error::Retry(format!(
                        "{} could not be moved: {cause}",
                        file.path
                    )));
                }
                Err(error) => self.warn_that_it_stays(&file.path, &error),
            }
        }
        self.commit_and_delete(archived).await?;
        end
    }

    async fn is_in_source(&self, path: &str) -> Result<bool> {
        let source = &self.source;
        Ok(source.place.stamp(source.relative(path)).await?.is_some())
    }

    fn warn_that_it_stays(&self, path: &str, error: &Error) {
        warn!(
            event = "file_not_cleaned",
            stream = self.config.name,
            path,
            "{path} stays in the source: {error}"
        );
    }

    /// Copies the file if it is to be moved, and gives what its record is to say.
    async fn archive(&self, file: &Candidate) -> Result<Archive> {
        let moved_to = match &self.config.options.clean_source {
            CleanSource::Move(destination) => {
                Some(self.copy(file, &self.storage.place(destination)?).await?)
            }
            CleanSource::Delete | CleanSource::Off => None,
        };
        Ok(Archive {
            time: self.storage.clock.now(),
            moved_to,
        })
    }

    /// Gives the copy's location. It never overwrites another file: the copy then gets the ETag in its name.
    async fn copy(&self, file: &Candidate, destination: &Place) -> Result<String> {
        let relative = self.source.relative(&file.path);
        let etag = file.etag.as_deref().unwrap_or_default();
        let input = self.source.place.open(relative).await?;
        if input.stamp().etag != etag {
            return Err(Error::PutOff("it has changed".into()));
        }
        let name = match destination.stamp(relative).await? {
            // An earlier cleaning copied it, and did not get to delete it.
            Some(found)
                if found.size == input.size()
                    && holds_copy(destination, relative, &input).await? =>
            {
                return Ok(destination.location.file(relative));
            }
            Some(_) => format!("{relative}.{etag}"),
            None => relative.to_owned(),
        };
        let path = Path::parse(&name).map_err(Error::quarantine)?;
        let mut upload = Upload::new(
            destination.store()?,
            path,
            tokio::runtime::Handle::current(),
        );
        let copy = move || {
            let copied = std::io::copy(&mut input.reader(), &mut upload);
            let finished = copied.and_then(|_| upload.finish());
            finished.map_err(|cause| input.failure().unwrap_or(cause.into()))
        };
        tokio::task::spawn_blocking(copy).await??;
        Ok(destination.location.file(&name))
    }

    /// Commits that the files are archived, and only then deletes them. The other way round, a kill
    /// in between would hide a later file of the same name.
    async fn commit_and_delete(&self, files: Vec<(Candidate, Archive)>) -> Result<()> {
        if files.is_empty() {
            return Ok(());
        }
        let batch = Archiving {
            files,
            recorded: BTreeMap::new(),
            recorded_before: BTreeSet::new(),
        };
        let Outcome::Committed(batch, _) = self.protocol.commit(batch).await? else {
            return Ok(());
        };
        let Deletions {
            deleted,
            mut staying,
            outage,
        } = self.delete(&batch.recorded).await;
        for (path, record) in &batch.recorded {
            // A followed file that is still there must be read on, and not taken for a new one.
            if record.loaded_part.is_some()
                && !deleted.contains(path)
                && !batch.recorded_before.contains(path)
                && self.is_in_source(path).await?
            {
                staying.files.push((path.clone(), record.archive.clone()));
            }
        }
        if !staying.files.is_empty() {
            self.protocol.commit(staying).await?;
        }
        outage.map_or(Ok(()), Err)?;

        let files_cleaned = deleted.len() as u64;
        self.counters.count(&Report {
            files_cleaned,
            ..Report::default()
        });
        info!(
            event = "source_cleaned",
            stream = self.config.name,
            numFiles = files_cleaned,
            "cleaned {} out of the source",
            count(files_cleaned, "loaded file")
        );
        Ok(())
    }

    /// Deletes each file that is still as its record says, until storage has an outage.
    async fn delete(&self, recorded: &BTreeMap<String, FileRecord>) -> Deletions {
        let mut deletions = Vec::new();
        for (path, record) in recorded {
            let relative = self.source.relative(path);
            let deletion = self
                .source
                .place
                .delete_if_unchanged(relative, &record.stamp.etag);
            deletions.push(async move { (path, record, deletion.await) });
        }
        let mut deletions = futures::stream::iter(deletions).buffer_unordered(DELETES_AT_ONCE);
        let mut staying = Staying::default();
        let mut deleted = BTreeSet::new();
        let mut outage = None;
        while let Some((path, record, outcome)) = deletions.next().await {
            match outcome {
                Ok(true) => {
                    deleted.insert(path.clone());
                }
                Ok(false) => {}
                Err(refusal @ Error::Undeletable(_)) => {
                    self.warn_that_it_stays(path, &refusal);
                    staying.files.push((path.clone(), record.archive.clone()));
                }
                Err(error) => {
                    outage = Some(error);
                    break;
                }
            }
        }
        Deletions {
            deleted,
            staying,
            outage,
        }
    }
}

impl Neighbour<'_> {
    /// The files that this stream has loaded as they are now, or will never load.
    async fn not_needed(&self, files: Vec<Candidate>) -> Result<Vec<Candidate>> {
        let selector = &self.source.selector;
        if !files.iter().any(|file| selector.wants(&file.path)) {
            return Ok(files);
        }
        let has_parked_events = self.finder.has_parked_events().await?;
        let (view, records) = match self.views.look_up(&Candidate::paths(&files)).await? {
            Some(lookup) => (Some(lookup.view), lookup.records),
            None => (None, vec![None; files.len()]),
        };
        // A parked notification loads its file even if no listing would offer it.
        let window = if has_parked_events {
            self.source.window(view.as_deref())
        } else {
            self.source.listing_window(view.as_deref())
        };
        let mut not_needed = Vec::new();
        for (file, record) in files.into_iter().zip(records) {
            let is_needed = match record {
                Some(record) => !is_loaded(&file, &record),
                None => {
                    selector.wants(&file.path)
                        && file.modified.is_none_or(|time| window.contains(&time))
                }
            };
            if !is_needed {
                not_needed.push(file);
            }
        }
        Ok(not_needed)
    }
}

async fn holds_copy(destination: &Place, relative: &str, original: &Input) -> Result<bool> {
    let found = destination.open(relative).await?;
    let original = original.clone();
    let compare = move || Ok(found.content_hash()? == original.content_hash()?);
    tokio::task::spawn_blocking(compare).await?
}
