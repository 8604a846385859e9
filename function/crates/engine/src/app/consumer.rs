//! One queue and the streams that it feeds: what is done with a message.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use futures::future::join_all;
use landfall_base::error::{Error, Result};
use landfall_storage::Clock;
use landfall_storage::queue::Queues;
use parking_lot::RwLock;
use tokio::sync::{Mutex, Semaphore};
use tracing::{Instrument, debug_span, warn};

use super::batcher::{Batcher, Pace};
use super::receive::{POLL, QueueState};
use super::settings::AppSettings;
use crate::deadline::Deadline;
use crate::discovery::events::{self, Notice};
use crate::folders::Folders;
use crate::stream::Stream;

const DELETES_AT_ONCE: usize = 32;

/// The streams that one queue feeds.
#[derive(Default)]
pub(super) struct Fed {
    pub streams: Vec<(Arc<Stream>, Pace)>,
    /// Their streams so far are among `streams`. Those that are found later get this pace.
    pub folders: Vec<(Arc<Folders>, Pace)>,
}

struct FedFolders {
    folders: Arc<Folders>,
    pace: Pace,
    /// How many of its streams have a batcher.
    with_batcher: parking_lot::Mutex<usize>,
}

pub struct Consumer {
    batchers: RwLock<Arc<Vec<Arc<Batcher>>>>,
    folders: Vec<FedFolders>,
    /// None if only the host can receive from the queue.
    pub(super) queues: Option<Queues>,
    pub(super) settings: AppSettings,
    pub clock: Arc<dyn Clock>,
    /// Held by the one invocation that is receiving messages.
    receiving: Mutex<()>,
    pub(super) deleting: Semaphore,
    /// Messages that have been received and not yet dealt with.
    pub(super) held_messages: AtomicUsize,
}

impl Consumer {
    pub fn new(
        streams: Vec<(Arc<Stream>, Pace)>,
        queues: Option<Queues>,
        settings: &AppSettings,
        clock: &Arc<dyn Clock>,
    ) -> Arc<Self> {
        let folders = Vec::new();
        Self::feeding(Fed { streams, folders }, queues, settings, clock)
    }

    pub(super) fn feeding(
        fed: Fed,
        queues: Option<Queues>,
        settings: &AppSettings,
        clock: &Arc<dyn Clock>,
    ) -> Arc<Self> {
        let batcher = |(stream, pace)| Batcher::new(stream, pace, settings.time_budget);
        let fed_folders = |(folders, pace): (Arc<Folders>, Pace)| FedFolders {
            with_batcher: folders.streams().len().into(),
            folders,
            pace,
        };
        Arc::new(Self {
            batchers: RwLock::new(Arc::new(fed.streams.into_iter().map(batcher).collect())),
            folders: fed.folders.into_iter().map(fed_folders).collect(),
            queues,
            settings: settings.clone(),
            clock: clock.clone(),
            receiving: Mutex::new(()),
            deleting: Semaphore::new(DELETES_AT_ONCE),
            held_messages: AtomicUsize::new(0),
        })
    }

    /// One invocation with a message from the host, which deletes the message if this succeeds.
    ///
    /// The host hands over few messages at a time, so an invocation is mostly a wake-up: while its
    /// own message waits for a commit, it receives more. It returns only when all are dealt with,
    /// because only a running invocation keeps an instance alive.
    pub async fn ingest(self: &Arc<Self>, text: String) -> Result<()> {
        let deadline = Deadline::after(&self.clock, self.settings.time_budget);
        let consumer = self.clone();
        // The host counts a message that is handed back as failed, so this one waits for as long as it takes.
        let no_deadline = Deadline::never(&self.clock);
        let handling = async move { consumer.handle(&text, &no_deadline).await };
        let mut own = tokio::spawn(handling.instrument(debug_span!("message", from = "host")));

        let result = tokio::select! {
            biased;
            result = &mut own => result,
            receiving = self.receiving.lock(), if self.queues.is_some() => {
                let is_done = |queue| {
                    deadline.has_passed() || (own.is_finished() && queue == QueueState::Empty)
                };
                let held = self.receive(POLL, &deadline, is_done).await;
                drop(receiving);
                // Failing to receive more is no failure of this invocation's message.
                if let Err(error) = held.finish().await {
                    Self::warn_of_kept_messages(&error);
                }
                own.await
            }
        };
        self.wait_for_upkeep().await;
        result?
    }

    /// Deals with a message. If this succeeds, the message may be deleted.
    pub(super) async fn handle(&self, text: &str, deadline: &Deadline) -> Result<()> {
        let Some(notices) = events::parse(text) else {
            return self.set_aside(text).await;
        };
        // One stream's failure must not keep the message from the others.
        let found = self.find_folders_for(&notices).await;
        let batchers = self.batchers();
        let deliveries = batchers
            .iter()
            .map(|batcher| batcher.deliver(&notices, deadline));
        let delivered: Result<()> = join_all(deliveries).await.into_iter().collect();
        delivered.and(found)
    }

    /// One for each stream, among them each folder's that has been found by now.
    pub(super) fn batchers(&self) -> Arc<Vec<Arc<Batcher>>> {
        for fed in &self.folders {
            let mut with_batcher = fed.with_batcher.lock();
            for stream in fed.folders.streams_after(*with_batcher) {
                let batcher = Batcher::new(stream, fed.pace, self.settings.time_budget);
                Arc::make_mut(&mut *self.batchers.write()).push(batcher);
                *with_batcher += 1;
            }
        }
        self.batchers.read().clone()
    }

    /// A message of a new folder must not be deleted as one that no stream wants.
    pub(super) async fn find_folders_for(&self, notices: &[Notice]) -> Result<()> {
        let mut result = Ok(());
        for fed in &self.folders {
            result = result.and(fed.folders.find_for(notices).await);
        }
        result
    }

    pub(super) async fn find_folders(&self) -> Result<()> {
        let mut result = Ok(());
        for fed in &self.folders {
            fed.folders.log_refusals();
            result = result.and(fed.folders.find().await);
        }
        result
    }

    /// Puts a message that is no storage event in the poison queue, for someone to read.
    pub(super) async fn set_aside(&self, text: &str) -> Result<()> {
        let Some(queues) = &self.queues else {
            return Err(Error::Usage(
                "a message is no storage event, and LANDFALL_QUEUE is not set".into(),
            ));
        };
        queues.poison.send(text).await?;
        let start: String = text.chars().take(80).collect();
        warn!(
            event = "poison_message",
            "a message is no storage event, and was moved to the poison queue. It starts: {start}"
        );
        Ok(())
    }

    /// Waits for the upkeep that follows a commit, unless another invocation does.
    pub(super) async fn wait_for_upkeep(&self) {
        let batchers = self.batchers();
        join_all(batchers.iter().map(|batcher| batcher.wait_for_upkeep())).await;
    }

    pub fn warn_of_kept_messages(error: &Error) {
        warn!(
            event = "messages_kept",
            %error,
            "some messages stay in the queue for another try: {error}"
        );
    }

    /// Whether any of its streams loads what it is given.
    pub fn loads(&self) -> bool {
        self.batchers().iter().any(|it| it.pace != Pace::Park)
            || self.folders.iter().any(|it| it.pace != Pace::Park)
    }

    pub(super) fn streams(&self) -> Vec<Arc<Stream>> {
        self.batchers()
            .iter()
            .map(|batcher| batcher.stream.clone())
            .collect()
    }
}
