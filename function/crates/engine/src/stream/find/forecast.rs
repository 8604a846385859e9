//! `--dry-run`: what a listing would load and remove. Nothing is written, and no file is read.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::TryStreamExt;
use landfall_base::error::Result;

use super::gone::{GoneFiles, Present};
use super::progress::Progress;
use super::schedule::{self, Removal};
use super::scope::Scope;
use super::{Finder, Trigger};
use crate::checkpoint::FileRecord;
use crate::discovery::Candidate;
use crate::stream::dropped_columns;
use crate::stream::load::Intent;

/// What a run would do with one file.
pub enum Foreseen<'a> {
    Load(&'a Candidate),
    /// It has a record, and has changed or grown since.
    ReadAgain(&'a Candidate),
    PutOff(&'a Candidate),
    /// `onDelete` would take out its rows.
    Remove {
        path: &'a str,
        rows: u64,
    },
}

/// Is told of each file.
pub type Foresee<'a> = dyn FnMut(Foreseen<'_>) -> Result<()> + Send + 'a;

/// Where the files' records are.
#[derive(Clone, Copy)]
enum Records<'a> {
    Committed,
    /// In a checkpoint that `adopt` would write.
    Adopted(&'a BTreeMap<String, FileRecord>),
}

impl Finder {
    /// Tells what `landfall run` would do now. A queue cannot be read without hiding its messages,
    /// so a notified stream gets a full listing, even if none is due.
    pub(in crate::stream) async fn forecast(&self, foresee: &mut Foresee<'_>) -> Result<()> {
        let options = &self.config.options;
        if let Some(view) = self.views.latest().await? {
            dropped_columns::check(&view, &self.config.settings)?;
        }
        if options.paused {
            return Ok(());
        }
        let mut progress = Progress::read(&self.checkpoint).await?;
        progress.enter_scope(Scope::new(options, &self.source.claim()));
        let plan = schedule::plan_listing(options, &progress, &Trigger::Run, self.now());
        let removal = plan.as_ref().map_or(Removal::Never, |plan| plan.removal);
        let after = plan.and_then(|plan| plan.after);

        let has_put_off = self.foresee_loads(after, Records::Committed, foresee);
        let has_put_off = has_put_off.await?;
        match removal {
            Removal::Never => Ok(()),
            Removal::UnlessFilesArePutOff if has_put_off => Ok(()),
            Removal::UnlessFilesArePutOff | Removal::UnlessRecordsWait | Removal::Overdue => {
                self.foresee_removals(foresee).await
            }
        }
    }

    /// Tells what the first run on a new checkpoint with these records would load.
    pub(in crate::stream) async fn forecast_after_adoption(
        &self,
        records: &BTreeMap<String, FileRecord>,
        foresee: &mut Foresee<'_>,
    ) -> Result<()> {
        let records = Records::Adopted(records);
        self.foresee_loads(None, records, foresee).await?;
        Ok(())
    }

    /// Gives whether a file would be put off, or is empty and may be about to get its content.
    async fn foresee_loads(
        &self,
        after: Option<String>,
        records: Records<'_>,
        foresee: &mut Foresee<'_>,
    ) -> Result<bool> {
        let source = &self.source;
        let min_age = self.config.options.min_file_age.unwrap_or(Duration::ZERO);
        let mut has_put_off = false;
        let mut pages = source.place.list(after, None);
        while let Some(page) = pages.try_next().await? {
            has_put_off |= source.has_young_empty_file(&page, min_age);
            let mut chosen = source.choose(page.files);
            let files = std::mem::take(&mut chosen.files);
            let paths = Candidate::paths(&files);
            let (known, limits) = match records {
                Records::Adopted(all) => {
                    let known = paths.iter().map(|path| all.get(path).cloned());
                    (known.collect(), source.coming_limits(None))
                }
                Records::Committed => match self.views.look_up(&paths).await? {
                    Some(found) => (found.records, source.coming_limits(Some(&found.view))),
                    None => (vec![None; paths.len()], source.coming_limits(None)),
                },
            };
            for entry in source.keep_wanted(files, known, Intent::Load, limits.window()) {
                let file = &entry.candidate;
                let put_off = source.why_put_off(file, chosen.readiness_of(file), min_age);
                has_put_off |= put_off.is_some();
                foresee(match put_off {
                    Some(_) => Foreseen::PutOff(file),
                    None if entry.rows_in_table() > 0 => Foreseen::ReadAgain(file),
                    None => Foreseen::Load(file),
                })?;
            }
        }
        Ok(has_put_off)
    }

    async fn foresee_removals(&self, foresee: &mut Foresee<'_>) -> Result<()> {
        let present = Present::list(&self.source).await?;
        let mut gone_files = GoneFiles::new(&self.source, &self.views, present);
        while gone_files.has_more() {
            for entry in gone_files.next().await? {
                let (path, rows) = (&entry.candidate.path, entry.rows_in_table());
                foresee(Foreseen::Remove { path, rows })?;
            }
        }
        Ok(())
    }
}
