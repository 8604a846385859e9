//! `landfall status`: whether streams and flows run and keep up.

use std::time::Duration;

use landfall_base::error::Result;
use landfall_base::time::{self, Millis};
use landfall_engine::app::AppSettings;
use landfall_engine::config::{Discovery, StreamConfig, settings};
use landfall_engine::flow::FlowStatus;
use landfall_engine::stream::{Backlog, Status, StreamState};
use landfall_storage::queue::Queues;
use serde::Serialize;

use super::args::TableOrStream;
use super::streams::Streams;
use super::{Exit, Session, print, status_text};

/// More streams and flows than this would not fit a screen, and get one line each.
const MOST_SHOWN_IN_FULL: usize = 3;

#[derive(Serialize)]
#[serde(untagged)]
pub enum Subject {
    Stream(Box<Status>),
    Flow(Box<FlowStatus>),
}

impl Subject {
    pub fn name(&self) -> &str {
        match self {
            Self::Stream(status) => &status.stream,
            Self::Flow(status) => &status.flow,
        }
    }

    pub fn state(&self) -> StreamState {
        match self {
            Self::Stream(status) => status.state,
            Self::Flow(status) => status.state,
        }
    }

    pub fn reason(&self) -> Option<&str> {
        match self {
            Self::Stream(status) => status.reason.as_deref(),
            Self::Flow(status) => status.reason.as_deref(),
        }
    }

    /// Why its data counts as stale, if it does.
    fn staleness(&self, max_age: Duration, now: Millis) -> Option<String> {
        let (last_load, lag_ms) = match self {
            Self::Stream(status) => (&status.last_load, None),
            Self::Flow(status) => (&status.last_commit, status.lag.lag_ms),
        };
        let limit = humantime::format_duration(max_age);
        let Some(last_load) = last_load else {
            return Some("no new data is on record".into());
        };
        if settings::instant(last_load).is_ok_and(|then| then < time::before(now, max_age)) {
            return Some(format!("no new data since {last_load}, over {limit} ago"));
        }
        let is_behind = lag_ms.is_some_and(|lag| Duration::from_millis(lag) > max_age);
        is_behind.then(|| format!("data has waited in its source for over {limit}"))
    }
}

/// One stream's or flow's status, held against `--max-age`.
#[derive(Serialize)]
pub struct Finding {
    #[serde(flatten)]
    pub subject: Subject,
    /// None without `--max-age`.
    stale: Option<bool>,
    #[serde(skip)]
    pub staleness: Option<String>,
}

impl Finding {
    fn new(subject: Subject, max_age: Option<Duration>) -> Self {
        let staleness = max_age.and_then(|max_age| subject.staleness(max_age, time::now()));
        Self {
            subject,
            stale: max_age.map(|_| staleness.is_some()),
            staleness,
        }
    }

    fn is_fault(&self) -> bool {
        let state = self.subject.state();
        self.staleness.is_some() || matches!(state, StreamState::Stopped | StreamState::Failing)
    }
}

impl Session {
    pub(super) async fn status(
        &self,
        target: TableOrStream,
        backlog: Backlog,
        max_age: Option<Duration>,
    ) -> Result<Exit> {
        let app_queue = AppSettings::from_environment()?.queue;
        let streams = self.streams_of(&target).await?;
        let are_many = streams.chosen.len() + streams.flows.all().count() > MOST_SHOWN_IN_FULL;
        let mut exit = streams.exit();
        let mut for_table = Vec::new();
        let take = |subject| {
            let finding = Finding::new(subject, max_age);
            if finding.is_fault() {
                exit = Exit::Failed;
            }
            if self.json {
                print::json(&finding)?;
            } else if are_many {
                for_table.push(finding);
            } else {
                status_text::print_in_full(&finding);
            }
            Ok(())
        };
        let inspected = self
            .inspect(&streams, backlog, app_queue.as_deref(), take)
            .await;
        // What was found before a failure is shown all the same.
        if !for_table.is_empty() {
            status_text::print_one_line_each(&for_table);
        }
        inspected.map(|()| exit)
    }

    async fn inspect(
        &self,
        streams: &Streams,
        backlog: Backlog,
        app_queue: Option<&str>,
        mut take: impl FnMut(Subject) -> Result<()>,
    ) -> Result<()> {
        for stream in &streams.chosen {
            let mut status = stream.status(backlog).await?;
            if let Some(queues) = self.queues_of(&stream.config, app_queue)? {
                status.queue_length = Some(queues.main.length().await?);
                status.poison_queue_length = Some(queues.poison.length().await?);
            }
            take(Subject::Stream(Box::new(status)))?;
        }
        for flow in streams.flows.all() {
            take(Subject::Flow(Box::new(flow.status().await?)))?;
        }
        Ok(())
    }

    /// The queues that bring a stream's notifications: its own, or else the app's. A folder has none.
    fn queues_of(&self, config: &StreamConfig, app_queue: Option<&str>) -> Result<Option<Queues>> {
        let Some(container) = &config.source.container else {
            return Ok(None);
        };
        if let Discovery::Notifications(Some(own_queue)) = &config.options.discovery {
            return Ok(Some(self.storage.queues(own_queue, Some(container))?));
        }
        match app_queue {
            Some(app_queue) => Ok(Some(self.storage.queues(app_queue, None)?)),
            None => Ok(None),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    #[test]
    fn data_is_stale_only_once_it_is_older_than_the_limit() {
        let stream = Subject::Stream(Box::new(Status {
            last_load: Some(time::text(0)),
            last_commit: Some(time::text(60_000)),
            ..Status::default()
        }));
        assert_eq!(stream.staleness(MINUTE, 60_000), None);
        assert!(stream.staleness(MINUTE, 60_001).is_some());
    }

    #[test]
    fn a_flow_that_commits_is_stale_while_it_is_far_behind() {
        let behind_by = |lag_ms| {
            let mut status = FlowStatus {
                last_commit: Some(time::text(0)),
                ..FlowStatus::default()
            };
            status.lag.lag_ms = Some(lag_ms);
            Subject::Flow(Box::new(status)).staleness(MINUTE, 0)
        };
        assert_eq!(behind_by(60_000), None);
        assert!(behind_by(60_001).is_some());
    }
}
