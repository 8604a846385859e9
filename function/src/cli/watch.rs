//! `landfall run --watch`: a task for each queue, one that repeats a round for each stream, and one for the flows.

use std::sync::Arc;
use std::time::{Duration, Instant};

use landfall_base::error::{Error, Result};
use landfall_engine::app::{Consumer, Round};
use landfall_engine::config::{Discovery, Options};
use landfall_engine::deadline::Deadline;
use landfall_engine::flow::Flows;
use landfall_engine::folders::Folders;
use landfall_engine::stream::{Report, Stream, Trigger};
use landfall_storage::Clock;

use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;

use super::monitor::{Monitor, QueueMonitor, StreamMonitor};
use super::streams::Streams;
use crate::shutdown::Signals;

/// With notifications, a stream reads its event cache and considers a backfill this often.
const QUIET_INTERVAL: Duration = Duration::from_secs(30);
/// Flows that have a backlog get this long before their upkeep, which gets as long.
const FLOW_TIME: Duration = Duration::from_secs(60);
const LONGEST_POLL: Duration = Duration::from_secs(5);
const REVIVE_INTERVAL: Duration = Duration::from_secs(300);

/// For each chosen stream, why it is stopped, if it is.
type Stops = watch::Sender<Vec<Option<Error>>>;

pub struct Watch {
    /// The time between two looks.
    interval: Duration,
    pub monitor: Arc<Monitor>,
}

impl Watch {
    pub fn every(interval: Duration) -> Self {
        Self {
            interval,
            monitor: Arc::default(),
        }
    }
}

/// Runs until a signal, or, where there are no flows and no folders to wait for, until every stream has stopped. Being cut off at any point is safe.
/// Gives a result for each chosen stream. Those of new folders are added to the chosen.
pub async fn until_signal(
    streams: &mut Streams,
    consumers: &[Arc<Consumer>],
    watch: &Watch,
    signals: &mut Signals,
) -> Result<Vec<Result<()>>> {
    let (interval, monitor) = (watch.interval, &watch.monitor);
    let (stops, mut stops_seen) = watch::channel(vec![None; streams.chosen.len()]);

    let mut tasks = JoinSet::new();
    let all_streams: Arc<[_]> = streams.all.as_slice().into();
    let watcher = |index, stream: Arc<Stream>| StreamWatcher {
        monitor: monitor.add_stream(&stream),
        stream,
        all_streams: all_streams.clone(),
        interval,
        stops: stops.clone(),
        index,
    };
    for (index, stream) in streams.chosen.iter().enumerate() {
        tasks.spawn(watcher(index, stream.clone()).run());
    }
    let (new_streams, mut new_streams_seen) = mpsc::unbounded_channel();
    for folders in &streams.chosen_folders {
        let known = folders.streams().len();
        tasks.spawn(watch_folders(
            folders.clone(),
            known,
            interval,
            new_streams.clone(),
        ));
    }
    for consumer in consumers {
        tasks.spawn(watch_queue(consumer.clone(), interval, monitor.add_queue()));
    }
    if let Some(flow) = streams.flows.all().next() {
        tasks.spawn(watch_flows(
            streams.flows.clone(),
            flow.clock().clone(),
            interval,
        ));
    }
    monitor.start(&streams.flows);

    let ends_by_itself = streams.flows.is_empty() && streams.chosen_folders.is_empty();
    loop {
        tokio::select! {
            _ = signals.next() => break,
            _ = stops_seen.wait_for(|stops| stops.iter().all(Option::is_some)), if ends_by_itself => break,
            Some(Err(panic)) = tasks.join_next() => return Err(panic.into()),
            Some(stream) = new_streams_seen.recv() => {
                stops.send_modify(|stops| stops.push(None));
                tasks.spawn(watcher(streams.chosen.len(), stream.clone()).run());
                streams.chosen.push(stream);
            }
        }
    }
    tasks.shutdown().await;
    let stops = stops.borrow().clone();
    Ok(stops
        .into_iter()
        .map(|stop| stop.map_or(Ok(()), Err))
        .collect())
}

async fn watch_queue(consumer: Arc<Consumer>, interval: Duration, monitor: Arc<QueueMonitor>) {
    let mut revived_at: Option<Instant> = None;
    loop {
        let mut result = consumer
            .listen(QUIET_INTERVAL, interval.min(LONGEST_POLL))
            .await;
        if revived_at.is_none_or(|at| at.elapsed() > REVIVE_INTERVAL) {
            let revived = consumer
                .revive_poisoned(&Deadline::never(&consumer.clock))
                .await;
            result = result.and(revived);
            revived_at = Some(Instant::now());
        }
        monitor.note(&result);
        if let Err(error) = result {
            Consumer::warn_of_kept_messages(&error);
            tokio::time::sleep(interval).await;
        }
    }
}

/// Sends the streams that come after the `known` ones, whether a listing or a notification finds them.
async fn watch_folders(
    folders: Arc<Folders>,
    mut known: usize,
    interval: Duration,
    new_streams: mpsc::UnboundedSender<Arc<Stream>>,
) {
    let pause = pause_after(
        &Ok(Report::default()),
        &folders.whole.config.options,
        interval,
    );
    loop {
        tokio::time::sleep(pause).await;
        // A failure has been logged.
        let _ = folders.find().await;
        for stream in folders.streams_after(known) {
            known += 1;
            // No one listens once the run is ending.
            let _ = new_streams.send(stream);
        }
    }
}

/// A commit in this process wakes its flows at once. Other writers' commits are looked for at each
/// `interval`, and a flow that has stopped is then tried again.
async fn watch_flows(flows: Flows, clock: Arc<dyn Clock>, interval: Duration) {
    loop {
        flows.wake_all().await;
        let deadline = Deadline::after(&clock, interval.saturating_add(FLOW_TIME));
        flows.follow_during(clock.sleep(interval), &deadline).await;
        // Each failure has been logged.
        let _ = flows.tidy(&Deadline::after(&clock, FLOW_TIME)).await;
    }
}

struct StreamWatcher {
    stream: Arc<Stream>,
    monitor: Arc<StreamMonitor>,
    all_streams: Arc<[Arc<Stream>]>,
    interval: Duration,
    stops: Stops,
    /// This stream's place in `stops`.
    index: usize,
}

impl StreamWatcher {
    /// A stream that has stopped is tried again while another still runs, in case someone has mended it.
    async fn run(self) {
        let round = Round {
            trigger: Trigger::Watch,
            consumers: &[],
            streams: std::slice::from_ref(&self.stream),
            all_streams: &self.all_streams,
        };
        loop {
            let result = round.run().await.streams.remove(0);
            self.monitor.note_round(&result);
            let pause = pause_after(&result, &self.stream.config.options, self.interval);
            let stop = result.err().filter(Error::needs_someone);
            self.stops.send_modify(|stops| stops[self.index] = stop);
            tokio::time::sleep(pause).await;
        }
    }
}

/// A stream comes back after `interval` if it has reason to, and otherwise less often.
fn pause_after(round: &Result<Report>, options: &Options, interval: Duration) -> Duration {
    let has_reason = match round {
        Ok(report) => options.discovery == Discovery::Listing || report.files_put_off > 0,
        Err(error) => !error.needs_someone(),
    };
    if has_reason {
        return interval;
    }
    let until_backfill = options.backfill_interval.unwrap_or(QUIET_INTERVAL);
    until_backfill.min(QUIET_INTERVAL).max(interval)
}
