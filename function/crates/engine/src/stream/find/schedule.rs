//! When a source is listed, and what a listing leaves for the next one. These decisions are pure.

use std::time::Duration;

use landfall_base::time::Millis;

use super::Trigger;
use super::progress::{Progress, UnfinishedListing};
use crate::checkpoint::LoadedPart;
use crate::config::{Discovery, OnDelete, Options};
use crate::deadline::is_due;
use crate::stream::report::Report;
use crate::stream::skipped::Contents;

const BACKFILL_INTERVAL: Duration = Duration::from_secs(3600);
const SCHEDULED_BACKFILL_INTERVAL: Duration = Duration::from_secs(86_400);
/// By then a file's notification has most likely come, and its writer has finished.
const BACKFILL_AGE: Duration = Duration::from_secs(300);
/// How long `onDelete` waits for files that are put off, beyond their least age.
const LONGEST_WAIT_TO_REMOVE: Duration = Duration::from_secs(900);
/// How many incremental listings come between two full ones.
const INCREMENTAL_LISTINGS: u32 = 7;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ListingKind {
    Full,
    /// Of the names past the last one seen.
    Incremental,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Purpose {
    /// Listing is how this stream finds its files.
    Routine,
    /// The first listing of a notified stream. It finds the files that were never notified.
    BeforeNotifications,
    /// A notified stream comes back for files that its first listing put off.
    PutOffFiles,
    /// A notified stream looks for files whose notification was lost.
    Backfill,
}

#[derive(Debug)]
pub struct ListingPlan {
    pub kind: ListingKind,
    pub purpose: Purpose,
    /// Only names past this one are listed.
    pub after: Option<String>,
    /// The part of this listing that earlier rounds have done.
    pub earlier: Option<UnfinishedListing>,
    /// When its first part began.
    pub began: Millis,
    /// Younger files are put off.
    pub min_age: Duration,
    /// Whether a file is put off until two listings have shown it unchanged.
    pub waits_to_settle: bool,
    /// Whether the time had come to list again for files that were put off.
    pub relist_was_due: bool,
    pub removal: Removal,
}

/// Whether a listing removes the rows of the files that it does not find.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Removal {
    Never,
    /// The files that are put off may be what takes their place.
    UnlessFilesArePutOff,
    /// In some sources there is always a file to put off. But a last record takes an hour to load.
    UnlessRecordsWait,
    /// It has waited long enough for both.
    Overdue,
}

/// What a listing came to.
#[derive(Default)]
pub struct ListingOutcome {
    pub report: Report,
    /// Where to go on, if the deadline came first.
    pub resume: Option<String>,
    /// The last name that has nothing put off before it.
    pub last_name: Option<String>,
    /// Whether a file older than `maxFileAge` was put off, or may have been passed over.
    pub left_old_files: bool,
    /// If not, the source may be a share that is not mounted.
    pub saw_files: bool,
    pub contents: Contents,
    /// Whether files have gone, whose rows stay for now.
    pub put_off_removal: bool,
}

impl ListingPlan {
    /// Whether an earlier part of this listing could not read a file.
    pub fn earlier_left_unread(&self) -> bool {
        self.earlier.as_ref().is_some_and(|part| part.left_unread)
    }

    /// Whether every old file that this listing has covered, in all its parts, is now recorded.
    pub fn left_nothing(&self, listed: &ListingOutcome) -> bool {
        let source_was_there = listed.saw_files || self.earlier.is_some();
        source_was_there
            && !listed.left_old_files
            && listed.report.unfinished.is_empty()
            && listed.report.files_queued == 0
            && self.earlier.as_ref().is_none_or(|part| part.left_nothing)
    }
}

/// The listing that is due now, if one is.
pub fn plan_listing(
    options: &Options,
    progress: &Progress,
    trigger: &Trigger,
    now: Millis,
) -> Option<ListingPlan> {
    let kind = kind_due(options, progress, trigger, now)?;
    Some(plan_of(kind, options, progress, trigger, now))
}

/// The listings of one round, in order. A full listing of a large source can take many ticks, so an
/// incremental one goes before each part of it, and new files do not wait for its end.
pub fn plan_listings(
    options: &Options,
    progress: &Progress,
    trigger: &Trigger,
    now: Millis,
) -> Vec<ListingPlan> {
    let Some(due) = plan_listing(options, progress, trigger, now) else {
        return Vec::new();
    };
    let is_tick = matches!(trigger, Trigger::Timer { .. });
    if due.kind == ListingKind::Full && is_tick && knows_last_name(options, progress) {
        let new_names = plan_of(ListingKind::Incremental, options, progress, trigger, now);
        return vec![new_names, due];
    }
    vec![due]
}

/// Whether an incremental listing would find little but new files.
fn knows_last_name(options: &Options, progress: &Progress) -> bool {
    options.incremental_listing
        && options.discovery == Discovery::Listing
        && progress.listed_at.is_some()
        && progress.last_name.is_some()
}

fn plan_of(
    kind: ListingKind,
    options: &Options,
    progress: &Progress,
    trigger: &Trigger,
    now: Millis,
) -> ListingPlan {
    let purpose = purpose(options, progress);
    let usual_min_age = match trigger {
        Trigger::Timer { .. } => BACKFILL_AGE,
        Trigger::Watch if purpose == Purpose::Backfill => BACKFILL_AGE,
        Trigger::Watch | Trigger::Run => Duration::ZERO,
    };
    let earlier = progress
        .unfinished_listing
        .clone()
        .filter(|_| kind == ListingKind::Full);
    let min_age = options.min_file_age.unwrap_or(usual_min_age);
    let has_waited = |beyond: Duration| {
        let since = progress.removal_waits_since;
        since.is_some() && is_due(since, beyond.saturating_add(LONGEST_WAIT_TO_REMOVE), now)
    };
    let removal = if options.on_delete == OnDelete::Keep || kind == ListingKind::Incremental {
        Removal::Never
    } else if !has_waited(min_age) {
        Removal::UnlessFilesArePutOff
    } else if options.follow_appends && !has_waited(LoadedPart::STILL) {
        Removal::UnlessRecordsWait
    } else {
        Removal::Overdue
    };
    ListingPlan {
        kind,
        purpose,
        after: match kind {
            ListingKind::Full => None,
            ListingKind::Incremental => progress.last_name.clone(),
        },
        began: earlier.as_ref().map_or(now, |part| part.began),
        earlier,
        min_age,
        removal,
        waits_to_settle: matches!(trigger, Trigger::Watch) && purpose != Purpose::Backfill,
        relist_was_due: relist_is_due(progress, now),
    }
}

fn relist_is_due(progress: &Progress, now: Millis) -> bool {
    progress.relist_at.is_some_and(|at| at <= now)
}

fn kind_due(
    options: &Options,
    progress: &Progress,
    trigger: &Trigger,
    now: Millis,
) -> Option<ListingKind> {
    if progress.listed_at.is_none() || progress.unfinished_listing.is_some() {
        return Some(ListingKind::Full);
    }
    let has_passed = |interval| is_due(progress.listed_at, interval, now);
    let is_notified = options.discovery != Discovery::Listing;

    if options.incremental_listing && !is_notified {
        let full_is_due = match options.backfill_interval {
            Some(interval) => has_passed(interval),
            None => progress.incremental_listings >= INCREMENTAL_LISTINGS,
        };
        return Some(if full_is_due {
            ListingKind::Full
        } else {
            ListingKind::Incremental
        });
    }

    let interval = match options.backfill_interval {
        Some(interval) if is_notified || !matches!(trigger, Trigger::Run) => interval,
        None if is_notified && options.trigger_interval.is_some() => SCHEDULED_BACKFILL_INTERVAL,
        None if is_notified => BACKFILL_INTERVAL,
        // Without notifications, `run` always lists, and so does any round with no interval set.
        _ => return Some(ListingKind::Full),
    };
    (relist_is_due(progress, now) || has_passed(interval)).then_some(ListingKind::Full)
}

fn purpose(options: &Options, progress: &Progress) -> Purpose {
    if options.discovery == Discovery::Listing {
        Purpose::Routine
    } else if progress.listed_at.is_none() {
        Purpose::BeforeNotifications
    } else if progress.relist_at.is_some() {
        Purpose::PutOffFiles
    } else {
        Purpose::Backfill
    }
}

/// Moves `progress` past a listing that has run.
pub fn note_listing(
    progress: &mut Progress,
    options: &Options,
    plan: &ListingPlan,
    listed: &ListingOutcome,
    now: Millis,
) {
    let is_complete_and_full = plan.kind == ListingKind::Full && listed.resume.is_none();
    // The names that a part of a full listing has seen lie before those that incremental ones have.
    let is_part =
        plan.kind == ListingKind::Full && (plan.earlier.is_some() || listed.resume.is_some());
    // But its last part has seen the source's last name, and a later one may be of a file that has gone.
    let saw_the_end = is_complete_and_full && listed.last_name.is_some();
    let keeps_last_name = is_part && !saw_the_end && knows_last_name(options, progress);
    match (plan.kind, &listed.resume) {
        (ListingKind::Full, None) => {
            progress.unfinished_listing = None;
            progress.listed_at = Some(plan.began);
            progress.incremental_listings = 0;
            let since = progress.removal_waits_since.unwrap_or(now);
            progress.removal_waits_since = listed.put_off_removal.then_some(since);
        }
        (ListingKind::Full, Some(resume)) => {
            progress.unfinished_listing = Some(UnfinishedListing {
                resume: resume.clone(),
                began: plan.began,
                left_nothing: plan.left_nothing(listed),
                left_unread: plan.earlier_left_unread() || !listed.report.unfinished.is_empty(),
            });
        }
        (ListingKind::Incremental, None) => progress.incremental_listings += 1,
        // The next one goes on from `last_name`.
        (ListingKind::Incremental, Some(_)) => {}
    }

    // No notification will come for what these two kinds of listing leave, so they must come back.
    let must_come_back = matches!(
        plan.purpose,
        Purpose::Routine | Purpose::BeforeNotifications
    );
    let left_files = listed.report.files_put_off > 0 || !listed.report.unfinished.is_empty();
    if must_come_back && left_files {
        progress.relist_at = Some(now.saturating_add(plan.min_age.as_millis() as Millis));
    } else if is_complete_and_full && plan.relist_was_due {
        progress.relist_at = None;
    }

    if options.incremental_listing && !keeps_last_name {
        progress.last_name = listed.last_name.clone().or(plan.after.clone());
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use landfall_storage::SystemClock;

    use super::*;
    use crate::config::{Context, Settings};
    use crate::deadline::Deadline;

    const MINUTE: Millis = 60_000;

    fn options(given: &[(&str, &str)]) -> Options {
        let mut settings = Settings::default();
        for (name, value) in given {
            settings.set(name, value).unwrap();
        }
        Options::parse(&settings, &Context::default()).unwrap()
    }

    /// Runs a round at `now`, whose listing comes to `listed`. Gives the plan if one was due.
    fn round(
        options: &Options,
        progress: &mut Progress,
        now: Millis,
        listed: ListingOutcome,
    ) -> Option<ListingPlan> {
        let plan = plan_listing(options, progress, &Trigger::Watch, now)?;
        note_listing(progress, options, &plan, &listed, now);
        Some(plan)
    }

    fn putting_a_file_off() -> ListingOutcome {
        let mut listed = ListingOutcome::default();
        listed.report.files_put_off = 1;
        listed
    }

    #[test]
    fn a_notified_stream_lists_at_its_start_and_then_once_an_hour() {
        let options = options(&[("useManagedFileEvents", "true")]);
        let mut progress = Progress::default();
        let purposes = [0, 30, 60].map(|minute| {
            round(
                &options,
                &mut progress,
                minute * MINUTE,
                ListingOutcome::default(),
            )
            .map(|plan| plan.purpose)
        });
        assert_eq!(
            purposes,
            [
                Some(Purpose::BeforeNotifications),
                None,
                Some(Purpose::Backfill)
            ]
        );
    }

    #[test]
    fn new_names_are_listed_before_each_part_of_a_long_full_listing() {
        let options = options(&[
            ("useIncrementalListing", "true"),
            ("backfillInterval", "1h"),
        ]);
        let tick = Trigger::Timer {
            deadline: Deadline::never(&(Arc::new(SystemClock) as _)),
            backlog_queue: None,
        };
        let mut progress = Progress {
            listed_at: Some(0),
            last_name: Some("m".into()),
            ..Progress::default()
        };
        let up_to = |name: &str, resume: Option<&str>| ListingOutcome {
            last_name: Some(name.into()),
            resume: resume.map(String::from),
            ..ListingOutcome::default()
        };
        let ticks = [
            (60, vec![up_to("n", None), up_to("c", Some("c"))]),
            (65, vec![up_to("o", None), ListingOutcome::default()]),
            (70, vec![up_to("p", None)]),
        ];
        let mut starts = Vec::new();
        for (minute, outcomes) in ticks {
            let plans = plan_listings(&options, &progress, &tick, minute * MINUTE);
            assert_eq!(plans.len(), outcomes.len());
            for (plan, listed) in plans.into_iter().zip(outcomes) {
                note_listing(&mut progress, &options, &plan, &listed, minute * MINUTE);
                let resume = plan.earlier.map(|part| part.resume);
                starts.push(resume.or(plan.after).unwrap_or_default());
            }
        }
        assert_eq!(starts, ["m", "", "n", "c", "o"]);
    }

    #[test]
    fn a_full_listing_in_parts_forgets_the_name_of_a_stray_file_that_has_gone() {
        let options = options(&[("useIncrementalListing", "true")]);
        let mut progress = Progress {
            listed_at: Some(0),
            last_name: Some("zzz".into()),
            incremental_listings: INCREMENTAL_LISTINGS,
            ..Progress::default()
        };
        let last_names = [("c", Some("c")), ("m", None)].map(|(name, resume)| {
            let listed = ListingOutcome {
                last_name: Some(name.into()),
                resume: resume.map(String::from),
                ..ListingOutcome::default()
            };
            round(&options, &mut progress, MINUTE, listed);
            progress.last_name.clone().unwrap()
        });
        assert_eq!(last_names, ["zzz", "m"]);
    }

    #[test]
    fn a_first_listing_comes_back_once_for_the_files_that_it_put_off() {
        let options = options(&[("useManagedFileEvents", "true"), ("minFileAge", "5m")]);
        let mut progress = Progress::default();
        let purposes = [0, 4, 5, 11].map(|minute| {
            round(
                &options,
                &mut progress,
                minute * MINUTE,
                putting_a_file_off(),
            )
            .map(|plan| plan.purpose)
        });
        assert_eq!(
            purposes,
            [
                Some(Purpose::BeforeNotifications),
                None,
                Some(Purpose::PutOffFiles),
                None
            ]
        );
    }

    #[test]
    fn every_eighth_incremental_listing_is_full() {
        let options = options(&[("useIncrementalListing", "true")]);
        let mut progress = Progress::default();
        let mut full_ones = Vec::new();
        for number in 0..17 {
            let plan = round(&options, &mut progress, number, ListingOutcome::default()).unwrap();
            if plan.kind == ListingKind::Full {
                full_ones.push(number);
            }
        }
        assert_eq!(full_ones, [0, 8, 16]);
    }

    #[test]
    fn removal_waits_a_quarter_of_an_hour_for_files_that_are_put_off() {
        let options = options(&[("onDelete", "remove")]);
        let mut progress = Progress::default();
        let waiting = |put_off_removal| ListingOutcome {
            put_off_removal,
            ..ListingOutcome::default()
        };
        let removals = [(0, true), (10, true), (15, false), (16, true)].map(|(minute, waits)| {
            let plan = round(&options, &mut progress, minute * MINUTE, waiting(waits));
            plan.unwrap().removal == Removal::Overdue
        });
        assert_eq!(removals, [false, false, true, false]);
    }

    #[test]
    fn removal_waits_an_hour_longer_for_a_last_record() {
        let options = options(&[("onDelete", "remove"), ("followAppends", "true")]);
        let mut progress = Progress::default();
        let removals = [0, 74, 75].map(|minute| {
            let listed = ListingOutcome {
                put_off_removal: true,
                ..ListingOutcome::default()
            };
            round(&options, &mut progress, minute * MINUTE, listed)
                .unwrap()
                .removal
        });
        assert_eq!(
            removals[1..],
            [Removal::UnlessRecordsWait, Removal::Overdue]
        );
    }

    #[test]
    fn run_lists_whatever_the_backfill_interval() {
        let options = options(&[("backfillInterval", "1 day")]);
        let mut progress = Progress::default();
        round(&options, &mut progress, 0, ListingOutcome::default());
        assert!(plan_listing(&options, &progress, &Trigger::Watch, MINUTE).is_none());
        assert!(plan_listing(&options, &progress, &Trigger::Run, MINUTE).is_some());
    }

    #[test]
    fn a_listing_in_parts_dates_from_its_first_and_remembers_what_that_left() {
        let options = options(&[]);
        let mut progress = Progress::default();
        let cut_short = ListingOutcome {
            resume: Some("marker".into()),
            left_old_files: true,
            saw_files: true,
            ..ListingOutcome::default()
        };
        round(&options, &mut progress, 0, cut_short);
        assert_eq!(progress.listed_at, None);

        let second = round(&options, &mut progress, MINUTE, ListingOutcome::default()).unwrap();
        assert_eq!(progress.listed_at, Some(0));
        assert!(!second.left_nothing(&ListingOutcome::default()));
    }
}
