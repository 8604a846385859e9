//! The app: streams that are fed by a queue, under a host such as Azure Functions or in `landfall run`.
//!
//! A [`Consumer`] receives one queue's messages and hands each to all of that queue's streams. For
//! each stream, a `Batcher` gathers the files of many messages into one batch. A message is deleted
//! only once every stream has dealt with it. A [`Round`] is all the work that no message prompts.

mod background;
mod batcher;
mod capacity;
mod consumer;
mod hosted_batch;
mod poison;
mod receive;
mod round;
mod route;
mod settings;
mod timer;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use landfall_base::error::Result;
use landfall_storage::{Container, Storage};

use crate::config::Discovery;
use crate::deadline::Deadline;
use crate::flow::Flows;
use crate::folders::Folders;
use crate::stream::Stream;
pub use batcher::Pace;
pub use consumer::Consumer;
use consumer::Fed;
pub use round::{Round, RoundResult, check_local_source};
pub use settings::AppSettings;

/// Which queue feeds a stream.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum FedBy {
    AppQueue,
    OwnQueue,
}

/// Streams, grouped by the queue that feeds them. Whoever deletes a message must serve all of that
/// queue's streams.
pub struct App {
    /// Of the app's queue, which feeds every stream that names no other.
    pub main: Arc<Consumer>,
    /// One for each other queue.
    pub own_queues: Vec<Arc<Consumer>>,
    pub flows: Flows,
}

impl App {
    /// `streams` include those that `folders` have found so far.
    pub fn new(
        streams: &[Arc<Stream>],
        folders: &[Arc<Folders>],
        flows: Flows,
        pace: impl Fn(&Stream, FedBy) -> Pace,
        storage: &Storage,
        settings: &AppSettings,
    ) -> Result<Self> {
        let mut on_app_queue = Fed::default();
        let mut by_own_queue = BTreeMap::new();
        let wholes = folders.iter().map(|it| (&it.whole, Some(it)));
        for (stream, folders) in streams.iter().map(|it| (it, None)).chain(wholes) {
            let (fed, fed_by) = match own_queue(stream, storage, settings)? {
                Some(queue) => {
                    let id = queue.id.clone();
                    let (_, fed) = by_own_queue.entry(id).or_insert((queue, Fed::default()));
                    (fed, FedBy::OwnQueue)
                }
                None => (&mut on_app_queue, FedBy::AppQueue),
            };
            match folders {
                Some(folders) => fed.folders.push((folders.clone(), pace(stream, fed_by))),
                None => fed.streams.push((stream.clone(), pace(stream, fed_by))),
            }
        }

        let consumer = |fed, queues| Consumer::feeding(fed, queues, settings, &storage.clock);
        let mut own_queues = Vec::new();
        for (queue, fed) in by_own_queue.into_values() {
            let queues = storage.queues(queue.name_or_url, queue.beside)?;
            own_queues.push(consumer(fed, Some(queues)));
        }
        let app_queues = match &settings.queue {
            Some(queue) => Some(storage.queues(queue, None)?),
            None => None,
        };
        Ok(Self {
            main: consumer(on_app_queue, app_queues),
            own_queues,
            flows,
        })
    }

    /// One invocation with a message from the host. It runs the flows that its commits wake, whose
    /// failures are not the message's.
    pub async fn ingest(&self, message: String) -> Result<()> {
        let loading = self.main.ingest(message);
        let deadline = Deadline::after(&self.main.clock, self.time_budget());
        self.flows.follow_during(loading, &deadline).await
    }

    /// How long an invocation may go on beginning work, by the app's settings.
    pub fn time_budget(&self) -> Duration {
        self.main.settings.time_budget
    }

    pub fn streams(&self) -> Vec<Arc<Stream>> {
        let mut streams = self.main.streams();
        for consumer in &self.own_queues {
            streams.extend(consumer.streams());
        }
        streams
    }
}

struct OwnQueue<'a> {
    /// Two consumers of one queue would delete each other's notifications.
    id: String,
    name_or_url: &'a str,
    beside: Option<&'a Container>,
}

/// None if the stream names no queue, or names the app's.
fn own_queue<'a>(
    stream: &'a Stream,
    storage: &Storage,
    settings: &AppSettings,
) -> Result<Option<OwnQueue<'a>>> {
    let Discovery::Notifications(Some(name_or_url)) = &stream.config.options.discovery else {
        return Ok(None);
    };
    if settings.queue.as_ref() == Some(name_or_url) {
        return Ok(None);
    }
    let beside = stream.config.source.container.as_ref();
    let id = storage.queue_id(name_or_url, beside)?;
    if let Some(app_queue) = &settings.queue
        && storage.queue_id(app_queue, None)? == id
    {
        return Ok(None);
    }
    Ok(Some(OwnQueue {
        id,
        name_or_url,
        beside,
    }))
}
