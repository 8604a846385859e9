//! A round: drain the queues, load what the streams find, and tidy up. `landfall run`, each round of
//! `--watch` and each tick of the app's timer are all this.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use futures::{StreamExt, stream};
use landfall_base::error::{Error, Result};
use landfall_delta::Thoroughness;
use landfall_storage::Clock;
use tracing::{error, warn};

use super::consumer::Consumer;
use crate::deadline::Deadline;
use crate::permit::permit_to_work;
use crate::stream::{Activity, KnownState, Report, Stream, Trigger};

/// Under `--watch`, upkeep and `cleanSource` each get this long before the next listing.
const TIDYING_TIME: Duration = Duration::from_secs(60);

/// In `run`, the streams of this many folders load at once. Most only wait for storage.
const FOLDERS_AT_ONCE: usize = 8;

pub struct Round<'a> {
    pub trigger: Trigger,
    /// The queues to drain first. One that a host or a listener reads is not among them.
    pub consumers: &'a [Arc<Consumer>],
    pub streams: &'a [Arc<Stream>],
    /// Every stream of the configuration. `cleanSource` keeps the files that any of them needs.
    pub all_streams: &'a [Arc<Stream>],
}

pub struct RoundResult {
    pub drained: Result<()>,
    /// One for each stream. A failure has been logged.
    pub streams: Vec<Result<Report>>,
}

impl Round<'_> {
    pub async fn run(&self) -> RoundResult {
        let drained = self.drain().await;
        let streams = match self.trigger {
            Trigger::Run => self.one_after_another(&drained).await,
            Trigger::Watch | Trigger::Timer { .. } => self.side_by_side().await,
        };
        RoundResult { drained, streams }
    }

    /// A queue that fails does not keep the others from being drained.
    async fn drain(&self) -> Result<()> {
        let mut result = Ok(());
        for consumer in self.consumers {
            let deadline = self.deadline(&consumer.clock);
            let revived = consumer.revive_poisoned(&deadline).await;
            let drained = consumer.drain(&deadline).await;
            result = result.and(revived).and(drained);
        }
        result
    }

    /// For a round that is repeated: a slow stream holds up no other, and what one must leave for
    /// another's sake it does in a later round.
    async fn side_by_side(&self) -> Vec<Result<Report>> {
        let run = async |stream: &Arc<Stream>| {
            let _permit = permit_to_work().await;
            let loaded = self.load(stream).await;
            self.finish(stream, loaded).await
        };
        join_all(self.streams.iter().map(run)).await
    }

    /// For a round that is the only one: every stream has had its turn at the files before any
    /// cleans its source.
    async fn one_after_another(&self, drained: &Result<()>) -> Vec<Result<Report>> {
        let mut loads = Vec::new();
        let are_siblings = |one: &Arc<Stream>, other: &Arc<Stream>| {
            one.config.parent.is_some() && one.config.parent == other.config.parent
        };
        let groups: Vec<_> = self.streams.chunk_by(are_siblings).collect();
        for siblings in groups {
            let mut loading = Vec::new();
            for stream in siblings {
                loading.push(async move {
                    let _permit = permit_to_work().await;
                    self.load(stream).await
                });
            }
            let loaded = stream::iter(loading).buffered(FOLDERS_AT_ONCE);
            loads.extend(loaded.collect::<Vec<_>>().await);
        }
        let mut results = Vec::new();
        for (stream, loaded) in self.streams.iter().zip(loads) {
            let mut result = self.finish(stream, loaded).await;
            if let (Ok(_), Err(error)) = (&result, drained) {
                self.log_failure(stream, error);
                result = Err(error.clone());
            }
            results.push(result);
        }
        results
    }

    /// Finds and loads a stream's files, and logs a failure or a stop.
    async fn load(&self, stream: &Stream) -> Result<Report> {
        let is_run = matches!(self.trigger, Trigger::Run);
        // A stream that stopped while `run` drained its queue has said so.
        if is_run && let KnownState::Stopped { reason, .. } = stream.health.known() {
            return Err(reason);
        }
        let load = async {
            if is_run {
                check_local_source(stream).await?;
            }
            stream.finder.catch_up(&self.trigger).await
        };
        let loaded = load.await;
        match (&loaded, &self.trigger) {
            (Ok(_), _) => stream.health.set_known(KnownState::Running),
            // In the app no one sees an exit status, so wrong options are noted as a stop too.
            (Err(reason @ Error::Stop(_)), _)
            | (Err(reason @ Error::Usage(_)), Trigger::Timer { .. }) => {
                stream.health.note_stop(reason).await
            }
            (Err(error), _) => self.log_failure(stream, error),
        }
        loaded
    }

    /// Upkeep and `cleanSource`, after a load. None of the three keeps another from running, unless
    /// the stream has stopped. Notes how each ended, and gives the first failure.
    async fn finish(&self, stream: &Stream, loaded: Result<Report>) -> Result<Report> {
        let found = match &loaded {
            Err(error) if error.needs_someone() => return loaded,
            Err(error) => Err(error.clone()),
            Ok(report) => report.check_all_read(),
        };
        let mut outcomes = vec![(Activity::Finding, found)];
        let clock = stream.clock();
        // `run` leaves the table's upkeep to `landfall compact`.
        if !matches!(self.trigger, Trigger::Run) {
            let kept_up = stream
                .upkeep
                .run(Thoroughness::Routine, &self.deadline(clock))
                .await;
            outcomes.push((
                Activity::Upkeep,
                kept_up.map(drop).map_err(|error| as_retry("upkeep", error)),
            ));
        }
        let cleaned = stream
            .clean_source(self.all_streams, &self.deadline(clock))
            .await;
        outcomes.push((
            Activity::CleanSource,
            cleaned.map_err(|error| as_retry("`cleanSource`", error)),
        ));
        stream.health.note_round(&outcomes).await;

        let report = loaded?;
        for (activity, outcome) in outcomes {
            // `--watch` has warned of each file that it could not read, and comes back for it.
            let was_logged =
                activity == Activity::Finding && matches!(self.trigger, Trigger::Watch);
            if !was_logged && let Err(error) = outcome {
                self.log_failure(stream, &error);
                return Err(error);
            }
        }
        Ok(report)
    }

    /// The deadline of a step that begins now.
    fn deadline(&self, clock: &Arc<dyn Clock>) -> Deadline {
        match &self.trigger {
            Trigger::Run => Deadline::never(clock),
            Trigger::Watch => Deadline::after(clock, TIDYING_TIME),
            Trigger::Timer { deadline, .. } => deadline.clone(),
        }
    }

    fn log_failure(&self, stream: &Stream, error: &Error) {
        let stream = stream.name();
        match self.trigger {
            Trigger::Timer { .. } => error!(
                event = "backfill_failed",
                stream,
                %error,
                "the timer's run failed, and is tried again at its next tick: {error}"
            ),
            Trigger::Run | Trigger::Watch => error!(event = "failed", stream, %error, "{error}"),
        }
    }
}

/// No failure of tidying up is a stop, since the stream can go on loading.
fn as_retry(step: &str, error: Error) -> Error {
    Error::Retry(format!("{step} failed: {error}"))
}

/// A folder that is not there is a mistake at a stream's first run, and may be a day without files later.
pub async fn check_local_source(stream: &Stream) -> Result<()> {
    let source = &stream.config.source;
    let path = PathBuf::from(source.to_string());
    if !stream.source.place.is_local() || path.is_dir() {
        return Ok(());
    }
    if path.exists() || stream.checkpoint.metadata().await?.is_none() {
        return Err(Error::Usage(format!("the source {source} is not a folder")));
    }
    warn!(
        event = "source_absent",
        stream = stream.name(),
        "the source {source} does not exist"
    );
    Ok(())
}
