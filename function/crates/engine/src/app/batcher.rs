//! One stream's share of a queue. The files of the messages that wait here join one batch, and no
//! stream waits for another.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use landfall_base::error::{Error, Result};
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tracing::debug;

use super::background::BackgroundUpkeep;
use super::capacity::Capacity;
use super::route;
use crate::config::Discovery;
use crate::deadline::Deadline;
use crate::discovery::Candidate;
use crate::discovery::events::Notice;
use crate::permit::permit_to_work;
use crate::stream::{Intent, KnownState, Outstanding, Report, Stream};

/// How often the worker looks whether its next batch is due.
const PAUSE: Duration = Duration::from_millis(20);
/// How often a stopped stream is tried again while files arrive.
const RESUME_INTERVAL: Duration = Duration::from_secs(10);
/// A batch that runs longer than this is a slow one, for which other streams do not wait.
const SLOW_BATCH: Duration = Duration::from_secs(2);

/// When a stream loads the files that it is notified of.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Pace {
    /// At once if it was idle, and then once per `minCommitInterval`.
    Live,
    /// In full batches, until the queue is empty.
    Drain,
    /// Never: notifications go to the event cache. A backlog that a listing shared out is still loaded.
    Scheduled,
    /// Never, for a stream that is paused or that another process loads.
    Park,
}

/// Whether more messages can be expected before the waiting ones are dealt with.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
enum Supply {
    #[default]
    Flowing,
    Stalled,
}

/// Whether a stream can take more files, the least pressing first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fullness {
    HasRoom,
    /// It has all that it can take, and its batch is a slow one.
    FullAndSlow,
    /// It has all that it can take, and will soon have room again.
    Full,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Action {
    Load,
    /// Append to the event cache.
    Park,
}

/// One message's files.
struct Delivery {
    files: Vec<Candidate>,
    action: Action,
    /// Of the invocation that received the message.
    deadline: Deadline,
    done: oneshot::Sender<Result<()>>,
}

/// What will become of one message's files.
pub(super) struct Pending(Option<oneshot::Receiver<Result<()>>>);

impl Pending {
    /// For a message that has no files for the stream.
    pub const NOTHING: Self = Self(None);

    pub async fn done(self) -> Result<()> {
        let Some(result) = self.0 else {
            return Ok(());
        };
        result
            .await
            .unwrap_or_else(|_| Err(Error::Retry("the batch was cut short".into())))
    }
}

#[derive(Default)]
struct Inbox {
    waiting: VecDeque<Delivery>,
    supply: Supply,
    has_worker: bool,
    /// When the batch in hand began.
    busy_since: Option<Instant>,
    in_hand: Outstanding,
    last_commit: Option<Instant>,
    capacity: Capacity,
}

impl Inbox {
    fn files(&self) -> impl Iterator<Item = &Candidate> {
        self.waiting.iter().flat_map(|delivery| &delivery.files)
    }

    /// Takes whole deliveries that are for one action and have up to `room` files. The first is
    /// taken whatever its size.
    fn take(&mut self, action: Action, mut room: usize) -> Vec<Delivery> {
        let mut taken = Vec::new();
        while let Some(next) = self.waiting.front() {
            let fits = taken.is_empty() || next.files.len() <= room;
            if next.action != action || !fits {
                break;
            }
            room = room.saturating_sub(next.files.len());
            taken.extend(self.waiting.pop_front());
        }
        taken
    }
}

/// What the worker does next.
enum Next {
    Batch(Action, Vec<Delivery>),
    Wait,
    End,
}

pub(super) struct Batcher {
    pub stream: Arc<Stream>,
    pub pace: Pace,
    time_budget: Duration,
    inbox: Mutex<Inbox>,
    upkeep: Arc<BackgroundUpkeep>,
}

impl Batcher {
    pub fn new(stream: Arc<Stream>, pace: Pace, time_budget: Duration) -> Arc<Self> {
        Arc::new(Self {
            upkeep: BackgroundUpkeep::new(stream.upkeep.clone()),
            stream,
            pace,
            time_budget,
            inbox: Mutex::default(),
        })
    }

    /// Returns once the notices' files are committed, parked in the event cache, or ignored by a rule.
    pub async fn deliver(self: &Arc<Self>, notices: &[Notice], deadline: &Deadline) -> Result<()> {
        self.submit(notices, deadline).await?.done().await
    }

    /// The first half of `deliver`: it returns once the files wait for a batch.
    pub async fn submit(
        self: &Arc<Self>,
        notices: &[Notice],
        deadline: &Deadline,
    ) -> Result<Pending> {
        let Some(action) = self.action_for(notices) else {
            return Ok(Pending::NOTHING);
        };
        let mut files = Vec::new();
        for notice in notices {
            files.extend(route::files(&self.stream.source, self.stream.name(), notice).await?);
        }
        if files.is_empty() {
            return Ok(Pending::NOTHING);
        }
        let stream = self.stream.name();
        for Candidate { path, .. } in &files {
            debug!(event = "file_notified", stream, path, "{path} is notified");
        }
        let (done, result) = oneshot::channel();
        self.enqueue(Delivery {
            files,
            action,
            deadline: deadline.clone(),
            done,
        });
        Ok(Pending(Some(result)))
    }

    /// None if the stream has no use for these notices.
    fn action_for(&self, notices: &[Notice]) -> Option<Action> {
        let is_backlog = matches!(notices, [Notice::Backlog(_)]);
        let only_lists = self.stream.config.options.discovery == Discovery::Listing;
        match self.pace {
            Pace::Park => Some(Action::Park),
            _ if is_backlog => Some(Action::Load),
            _ if only_lists => None,
            Pace::Scheduled => Some(Action::Park),
            Pace::Live | Pace::Drain => Some(Action::Load),
        }
    }

    fn enqueue(self: &Arc<Self>, delivery: Delivery) {
        let mut inbox = self.inbox.lock();
        inbox.waiting.push_back(delivery);
        if !inbox.has_worker {
            inbox.has_worker = true;
            tokio::spawn(self.clone().work());
        }
    }

    /// More messages are on their way, so it is worth waiting for a full batch.
    pub fn gather(&self) {
        self.inbox.lock().supply = Supply::Flowing;
    }

    /// No more messages will come until the waiting ones are dealt with.
    pub fn flush(&self) {
        self.inbox.lock().supply = Supply::Stalled;
    }

    /// It is full if a whole batch waits, or more files than it can commit by the deadline. Further
    /// messages are then better left to other instances.
    pub fn fullness(&self, deadline: &Deadline) -> Fullness {
        let mut inbox = self.inbox.lock();
        let mut work = inbox.in_hand;
        for file in inbox.files() {
            work.add(file);
        }
        let is_overloaded = deadline
            .time_left()
            .is_some_and(|left| !inbox.capacity.allows(work, left));
        // With no more to come, there is no use in waiting for a fuller batch.
        inbox.supply = if is_overloaded {
            Supply::Stalled
        } else {
            Supply::Flowing
        };
        if !is_overloaded && !self.stream.loader.next_batch(inbox.files()).is_full {
            return Fullness::HasRoom;
        }
        match inbox.busy_since {
            Some(since) if self.time_since(since) >= SLOW_BATCH => Fullness::FullAndSlow,
            _ => Fullness::Full,
        }
    }

    pub async fn wait_for_upkeep(&self) {
        self.upkeep.wait_unless_claimed().await;
    }

    fn now(&self) -> Instant {
        self.stream.clock().instant()
    }

    fn time_since(&self, instant: Instant) -> Duration {
        self.now() - instant
    }

    /// The one worker of this stream. It ends when nothing waits.
    async fn work(self: Arc<Self>) {
        loop {
            match self.next() {
                Next::Batch(action, deliveries) => self.run_batch(action, deliveries).await,
                Next::Wait => self.stream.clock().sleep(PAUSE).await,
                Next::End => return,
            }
        }
    }

    fn next(&self) -> Next {
        let mut inbox = self.inbox.lock();
        let Some(action) = inbox.waiting.front().map(|first| first.action) else {
            inbox.has_worker = false;
            return Next::End;
        };
        self.stream
            .counters
            .set_outstanding(Outstanding::of(inbox.files()));
        let batch = self.stream.loader.next_batch(inbox.files());
        if !batch.is_full && !self.short_batch_is_due(&inbox) {
            inbox.busy_since = None;
            return Next::Wait;
        }
        inbox.busy_since = Some(self.now());
        let deliveries = inbox.take(action, batch.files);
        inbox.in_hand = Outstanding::of(deliveries.iter().flat_map(|delivery| &delivery.files));
        Next::Batch(action, deliveries)
    }

    fn short_batch_is_due(&self, inbox: &Inbox) -> bool {
        if inbox.supply == Supply::Stalled {
            return true;
        }
        let interval = self.stream.config.options.min_commit_interval;
        self.pace != Pace::Drain
            && inbox
                .last_commit
                .is_none_or(|last| self.time_since(last) >= interval)
    }

    async fn run_batch(self: &Arc<Self>, action: Action, deliveries: Vec<Delivery>) {
        let _permit = permit_to_work().await;
        let files: Vec<_> = deliveries
            .iter()
            .flat_map(|delivery| delivery.files.clone())
            .collect();
        let began = self.now();
        // In a task of its own, so that a panic fails this batch and not every later one.
        let (batcher, batch) = (self.clone(), files.clone());
        let task = tokio::spawn(async move { batcher.load_or_park(action, batch).await });
        let result = task.await.map_err(Error::from).flatten();

        // Both come before any message is answered, after which its invocation may end.
        self.stream.health.note_batch(&files, &result).await;
        self.upkeep.request();
        self.end_batch(began, &result);
        for delivery in deliveries {
            // Its invocation may have gone.
            let _ = delivery.done.send(result_for(&delivery.files, &result));
        }
    }

    /// Notes how long the batch took, and hands back the messages that it has made too late.
    fn end_batch(&self, began: Instant, result: &Result<Report>) {
        let mut inbox = self.inbox.lock();
        let in_hand = std::mem::take(&mut inbox.in_hand);
        if let Ok(report) = result
            && report.batches > 0
        {
            inbox.last_commit = Some(self.now());
            // Files that were known already took no time.
            let done = match report.files_loaded {
                0 => in_hand,
                files => Outstanding {
                    files,
                    bytes: report.bytes,
                },
            };
            inbox.capacity = Capacity::after_batch(done, self.time_since(began));
        }
        for delivery in std::mem::take(&mut inbox.waiting) {
            if delivery.deadline.has_passed() {
                let _ = delivery
                    .done
                    .send(Err(Error::PutOff("the invocation ran out of time".into())));
            } else {
                inbox.waiting.push_back(delivery);
            }
        }
    }

    /// The files of a stream that has stopped are parked, so that their messages do not pile up.
    async fn load_or_park(&self, action: Action, files: Vec<Candidate>) -> Result<Report> {
        let health = &self.stream.health;
        if action == Action::Load && !self.has_just_stopped() {
            match self.load(files.clone()).await {
                Err(reason) if reason.needs_someone() => {
                    health.note_stop(&reason).await;
                    let seen_at = self.now();
                    health.set_known(KnownState::Stopped { reason, seen_at });
                }
                loaded => return loaded,
            }
        }
        self.stream.cache.append(&files).await?;
        let stream = self.stream.name();
        for Candidate { path, .. } in &files {
            debug!(
                event = "file_parked",
                stream, path, "{path} waits in the event cache"
            );
        }
        // Parking is paced like a commit, which keeps the cache's entries few.
        Ok(Report {
            batches: 1,
            ..Report::default()
        })
    }

    fn has_just_stopped(&self) -> bool {
        match self.stream.health.known() {
            KnownState::Stopped { seen_at, .. } => self.time_since(seen_at) < RESUME_INTERVAL,
            KnownState::Unknown | KnownState::Running => false,
        }
    }

    async fn load(&self, files: Vec<Candidate>) -> Result<Report> {
        let Stream {
            health,
            loader,
            finder,
            ..
        } = &*self.stream;
        let was_stopped = match health.known() {
            KnownState::Unknown => health.noted_stop().await?.is_some(),
            KnownState::Running => false,
            KnownState::Stopped { .. } => true,
        };
        // A stopped stream loads nothing new until what stopped it loads.
        if was_stopped {
            finder
                .resume(&Deadline::after(self.stream.clock(), self.time_budget))
                .await?;
        }
        health.set_known(KnownState::Running);

        let _turn = self.upkeep.make_room_for(&files).await;
        // A renamed directory or a backlog message can hold more than a batch.
        if loader.next_batch(&files).files < files.len() {
            loader.load_all(files, Intent::Load).await
        } else {
            loader.load(files, Intent::Load).await
        }
    }
}

/// A message has failed if its batch did, or if one of its own files is unfinished.
fn result_for(files: &[Candidate], batch: &Result<Report>) -> Result<()> {
    let report = batch.as_ref().map_err(Error::clone)?;
    match files
        .iter()
        .find_map(|file| report.unfinished.get(&file.path))
    {
        Some(cause) => Err(cause.clone()),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use landfall_storage::{Clock, SystemClock};

    use super::*;

    fn inbox(deliveries: &[(Action, usize)]) -> Inbox {
        let clock: Arc<dyn Clock> = Arc::new(SystemClock);
        let mut inbox = Inbox::default();
        for &(action, files) in deliveries {
            inbox.waiting.push_back(Delivery {
                files: vec![Candidate::named("a".into()); files],
                action,
                deadline: Deadline::never(&clock),
                done: oneshot::channel().0,
            });
        }
        inbox
    }

    #[test]
    fn a_batch_takes_whole_messages_that_are_for_one_action() {
        use Action::{Load, Park};
        assert_eq!(
            inbox(&[(Load, 2), (Load, 2), (Load, 2)])
                .take(Load, 5)
                .len(),
            2
        );
        assert_eq!(inbox(&[(Load, 9), (Load, 1)]).take(Load, 5).len(), 1);
        assert_eq!(
            inbox(&[(Load, 1), (Park, 1), (Load, 1)])
                .take(Load, 5)
                .len(),
            1
        );
    }

    #[test]
    fn an_unfinished_file_fails_only_its_own_message() {
        let mut report = Report::default();
        report
            .unfinished
            .insert("a".into(), Error::Retry("403".into()));
        let batch = Ok(report);
        assert!(result_for(&[Candidate::named("a".into())], &batch).is_err());
        assert!(result_for(&[Candidate::named("b".into())], &batch).is_ok());
    }
}
