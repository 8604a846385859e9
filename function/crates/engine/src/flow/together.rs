//! The flows of a process, and when each runs.
//!
//! Nothing runs in the background, since a host may freeze an instance that has no invocation.
//! Whoever does the work that commits also runs the flows which that wakes.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use landfall_base::error::{Error, Result};
use landfall_base::time::Millis;
use landfall_delta::Thoroughness;
use landfall_storage::{Location, Storage};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tracing::{error, info};

use super::{Flow, Progress};
use crate::config::{FlowConfig, Process};
use crate::deadline::{Deadline, is_due};
use crate::followers::{Alarm, Follower, Followers};
use crate::health::Activity;
use crate::permit::permit_to_work;
use crate::stream::Stream;
use crate::tuning::Tuning;

/// When a flow with a `triggerInterval` last caught up.
const RAN_AT_NOTE: &str = "ran_at";
/// A stop or a wait that goes on is logged again this often.
const REPEAT_INTERVAL: Duration = Duration::from_secs(30);

#[derive(Clone, Default)]
pub struct Flows {
    /// Each comes after those that it reads from.
    runners: Vec<Arc<Runner>>,
    bell: Arc<Notify>,
}

struct Runner {
    flow: Arc<Flow>,
    alarm: Arc<Alarm>,
    /// In the app, a flow that has one runs only on the timer.
    schedule: Option<Duration>,
    is_running: AtomicBool,
    /// How its last run in this process ended.
    outcome: Mutex<Result<Progress>>,
    /// The stop or wait that was last logged, and when.
    said: Mutex<Option<(String, Instant)>>,
}

/// The right to run a flow. It is given back when it is dropped.
struct Turn<'a>(&'a Runner);

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.0.is_running.store(false, Ordering::SeqCst);
    }
}

impl Flows {
    /// Makes no request. `configs` are in order, and `streams` are those of their configuration.
    pub fn new(
        configs: Vec<FlowConfig>,
        streams: &[Arc<Stream>],
        storage: &Storage,
        tuning: &Tuning,
        process: Process,
    ) -> Result<Self> {
        let mut flows = Self::default();
        for config in configs {
            flows.runners.push(Arc::new(Runner {
                alarm: Arc::new(Alarm::new(&flows.bell)),
                schedule: config.trigger_interval.filter(|_| process == Process::App),
                flow: Arc::new(Flow::new(config, storage, tuning)?),
                is_running: AtomicBool::new(false),
                outcome: Mutex::new(Ok(Progress::CaughtUp)),
                said: Mutex::new(None),
            }));
        }
        for stream in streams {
            flows.introduce_to(stream);
        }
        for flow in flows.all() {
            flows.introduce(&flow.config.table, &flow.upkeep.steps.followers);
            flows.introduce(&flow.config.rejects_table, &flow.rejects.upkeep.followers);
            for other in flows.all().filter(|other| other.name() != flow.name()) {
                if other.config.rejects_table == flow.config.rejects_table {
                    flow.rejects.share_with(&other.rejects);
                }
            }
        }
        Ok(flows)
    }

    pub(crate) fn introduce_to(&self, stream: &Stream) {
        self.introduce(&stream.config.table, &stream.upkeep.steps.followers);
    }

    /// Tells a table's writer of the flows that read it.
    fn introduce(&self, table: &Location, followers: &Followers) {
        for Runner {
            flow,
            alarm,
            schedule,
            ..
        } in self.runners.iter().map(Arc::as_ref)
        {
            if flow.config.tables_read().any(|read| read == table) {
                followers.add(Follower {
                    name: flow.name().into(),
                    alarm: schedule.is_none().then(|| alarm.clone()),
                    views: (flow.config.source == *table).then(|| flow.views.clone()),
                });
            }
        }
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<Flow>> {
        self.runners.iter().map(|runner| &runner.flow)
    }

    pub fn is_empty(&self) -> bool {
        self.runners.is_empty()
    }

    /// Leaves out the others. Upkeep still spares what they have yet to read.
    pub fn only(mut self, names: &[String]) -> Self {
        self.runners
            .retain(|runner| names.contains(&runner.flow.config.name));
        self
    }

    /// Each flow, with how its last run ended.
    pub fn outcomes(&self) -> Vec<(Arc<Flow>, Result<Progress>)> {
        let outcome = |runner: &Arc<Runner>| (runner.flow.clone(), runner.outcome.lock().clone());
        self.runners.iter().map(outcome).collect()
    }

    /// Runs each flow once, to its end, after those that it reads from. One that writes by key also
    /// gets the upkeep that is due, since without that each of its batches is slower than the last.
    pub async fn run_in_order(&self) {
        for runner in &self.runners {
            let (flow, deadline) = (&runner.flow, Deadline::never(runner.flow.clock()));
            self.run(runner, &deadline).await;
            if flow.config.by_key.is_some() && flow.total().batches > 0 && !runner.has_stopped() {
                // A failure has been logged and noted, and the rows are in the table.
                let _ = keep_up(flow, &deadline).await;
            }
        }
    }

    /// Wakes every flow but those whose `triggerInterval` has not passed.
    pub async fn wake_all(&self) {
        for runner in &self.runners {
            if runner.is_due().await {
                runner.alarm.set();
            }
        }
    }

    /// Does `work`, and beside it runs each flow that is woken. It returns once the work is done and
    /// no flow is left to run, or none may begin any more.
    pub async fn follow_during<T>(&self, work: impl Future<Output = T>, deadline: &Deadline) -> T {
        let mut work = pin!(work);
        let mut result = None;
        let mut running = FuturesUnordered::new();
        loop {
            // Made before the alarms are looked at, so that none is missed.
            let bell = self.bell.notified();
            for runner in &self.runners {
                if !deadline.has_passed()
                    && let Some(turn) = self.take_turn(runner)
                {
                    running.push(self.run_turn(turn, deadline));
                }
            }
            if running.is_empty()
                && let Some(result) = result
            {
                return result;
            }
            tokio::select! {
                done = &mut work, if result.is_none() => result = Some(done),
                Some(()) = running.next() => {}
                () = bell => {}
            }
        }
    }

    /// None unless the flow is woken and nobody runs it. It waits for a flow that writes one of its
    /// lookups, and for one that it reads from and that may be about to get over a stop.
    fn take_turn<'a>(&self, runner: &'a Runner) -> Option<Turn<'a>> {
        let config = &runner.flow.config;
        let is_awaited = |other: &Arc<Runner>| {
            let theirs = &other.flow.config;
            let is_busy = other.alarm.is_set() || other.is_running.load(Ordering::SeqCst);
            let writes_a_lookup = config.lookups.values().any(|table| theirs.writes(table));
            is_busy && (writes_a_lookup || (other.has_stopped() && config.reads_from(theirs)))
        };
        if !runner.alarm.is_set() || self.runners.iter().any(is_awaited) {
            return None;
        }
        if runner.is_running.swap(true, Ordering::SeqCst) {
            return None;
        }
        runner.alarm.clear();
        Some(Turn(runner))
    }

    async fn run_turn(&self, turn: Turn<'_>, deadline: &Deadline) {
        let _permit = permit_to_work().await;
        self.run(turn.0, deadline).await;
        drop(turn);
        // This invocation may be out of time, and another may have come upon the flow while it ran.
        self.bell.notify_waiters();
    }

    async fn run(&self, runner: &Runner, deadline: &Deadline) {
        if runner.flow.config.paused {
            return;
        }
        let began = runner.flow.clock().now();
        let outcome = match self.stopped_upstream(&runner.flow) {
            Some(name) => Err(Error::Stop(format!(
                "it reads from the flow `{name}`, which has stopped"
            ))),
            None => runner.flow.catch_up(deadline).await,
        };
        runner.note(&outcome, began).await;
        *runner.outcome.lock() = outcome;
    }

    /// A stale lookup would give wrong rows for good.
    fn stopped_upstream(&self, flow: &Flow) -> Option<&str> {
        let is_cause = |other: &&Arc<Runner>| {
            other.has_stopped() && flow.config.reads_from(&other.flow.config)
        };
        Some(self.runners.iter().find(is_cause)?.flow.name())
    }

    /// The upkeep that is due. Gives the first failure that trying again may mend, here or in a
    /// flow's last run.
    pub async fn tidy(&self, deadline: &Deadline) -> Result<()> {
        let mut result = Ok(());
        for (flow, outcome) in self.outcomes() {
            if outcome.as_ref().is_err_and(Error::needs_someone) {
                continue;
            }
            let kept_up = keep_up(&flow, deadline).await;
            result = result.and(outcome.map(drop)).and(kept_up);
        }
        result
    }

    /// The alerts in `infra/` read the event's fields by name.
    pub async fn log_lags(&self) {
        for flow in self.all().filter(|flow| !flow.config.paused) {
            // Whatever keeps it from being told has been logged.
            let lag = flow
                .status()
                .await
                .map(|status| status.lag)
                .unwrap_or_default();
            if let (Some(lag_ms), Some(versions_behind)) = (lag.lag_ms, lag.versions_behind) {
                info!(
                    event = "flow_lag",
                    flow = flow.name(),
                    lag_ms,
                    versions_behind,
                    scheduled = flow.config.trigger_interval.is_some(),
                    "it is {lag_ms} ms behind its source"
                );
            }
        }
    }
}

impl Runner {
    fn has_stopped(&self) -> bool {
        self.outcome
            .lock()
            .as_ref()
            .is_err_and(Error::needs_someone)
    }

    async fn is_due(&self) -> bool {
        let Some(interval) = self.schedule else {
            return true;
        };
        // If the note cannot be read, the run will say why.
        let ran_at = self
            .flow
            .checkpoint
            .note(RAN_AT_NOTE)
            .await
            .unwrap_or_default();
        is_due(ran_at, interval, self.flow.clock().now())
    }

    /// Logs how a run has ended, and notes it for `status`. A note that fails is made the next time.
    async fn note(&self, outcome: &Result<Progress>, began: Millis) {
        let flow = &self.flow;
        match outcome {
            Err(reason) if reason.needs_someone() => {
                if self.is_news(&reason.to_string()) {
                    flow.health.note_stop(reason).await;
                }
                return;
            }
            Err(error) => log_failure(flow, error),
            Ok(Progress::Waiting(reason)) => {
                if self.is_news(reason) {
                    info!(
                        event = "flow_waiting",
                        flow = flow.name(),
                        "it waits: {reason}"
                    );
                }
            }
            Ok(Progress::OutOfTime) => self.alarm.set(),
            Ok(Progress::CaughtUp) => {
                *self.said.lock() = None;
                if self.schedule.is_some() && flow.table_version().await.is_some() {
                    let _ = flow.checkpoint.write_note(RAN_AT_NOTE, &began).await;
                }
            }
        }
        if outcome.is_ok() {
            let _ = flow.health.note_running().await;
        }
        let ended = [(Activity::Following, outcome.clone().map(drop))];
        flow.health.note_round(&ended).await;
    }

    fn is_news(&self, reason: &str) -> bool {
        let now = self.flow.clock().instant();
        let mut said = self.said.lock();
        if said
            .as_ref()
            .is_some_and(|(last, at)| last == reason && now - *at < REPEAT_INTERVAL)
        {
            return false;
        }
        *said = Some((reason.into(), now));
        true
    }
}

async fn keep_up(flow: &Flow, deadline: &Deadline) -> Result<()> {
    let kept_up = flow.run_upkeep(Thoroughness::Routine, deadline).await;
    let kept_up = kept_up
        .map(drop)
        .map_err(|cause| Error::Retry(format!("upkeep failed: {cause}")));
    if let Err(error) = &kept_up {
        log_failure(flow, error);
    }
    flow.health
        .note_round(&[(Activity::Upkeep, kept_up.clone())])
        .await;
    kept_up
}

fn log_failure(flow: &Flow, error: &Error) {
    error!(event = "flow_failed", flow = flow.name(), %error, "{error}");
}
