//! `landfall run`.

use std::sync::Arc;
use std::time::Duration;

use landfall_base::error::{Error, Result};
use landfall_engine::app::{App, AppSettings, Consumer, Pace, Round};
use landfall_engine::config::Discovery;
use landfall_engine::flow::Flows;
use landfall_engine::folders;
use landfall_engine::stream::{Stream, Trigger};
use tracing::warn;

use super::args::ToRun;
use super::progress_bar::ProgressBar;
use super::streams::{Origin, Streams};
use super::watch::{self, Watch};
use super::{Exit, Session};
use crate::shutdown::{Signal, Signals, withdraw_markers};

const PAUSE_BEFORE_START: Duration = Duration::from_secs(5);

impl Session {
    /// With `watch`, it keeps going.
    pub(super) async fn run(&self, given: ToRun, watch: Option<Watch>) -> Result<Exit> {
        let mut streams = self.wait_for_streams(&given, watch.is_some()).await?;
        streams.announce_unneeded_options();
        if watch.is_none() {
            streams.check_local_folders()?;
        }
        let pace = if watch.is_some() {
            Pace::Live
        } else {
            Pace::Drain
        };
        let consumers = self.consumers(&streams, pace)?;

        // There can be more folders than a terminal has lines.
        let with_bar = streams.chosen.iter().filter(|it| !folders::is_folder(it));
        let bars: Vec<_> = with_bar.map(ProgressBar::show).collect();
        let mut signals = Signals::listen()?;
        let mut exit = if watch.is_some() {
            Exit::Done
        } else {
            streams.exit()
        };
        let mut interruption = None;
        let results = match &watch {
            Some(watch) => {
                watch::until_signal(&mut streams, &consumers, watch, &mut signals).await?
            }
            None => tokio::select! {
                results = run_once(&streams, &consumers) => results,
                signal = signals.next() => {
                    if signal == Signal::Terminate {
                        exit = Exit::Terminated;
                    }
                    vec![Err(interruption.insert(interrupted()).clone()); streams.chosen.len()]
                }
            },
        };
        drop(bars);
        withdraw_markers(&streams.chosen).await;

        for (stream, result) in streams.chosen.iter().zip(results) {
            exit = exit.max(self.summarise(stream, result).await?);
        }
        for (flow, outcome) in streams.flows.outcomes() {
            let outcome = interruption.clone().map_or(outcome, Err);
            exit = exit.max(self.summarise_flow(&flow, outcome).await?);
        }
        Ok(exit)
    }

    /// A run that is to keep going waits for a catalog that is down.
    async fn wait_for_streams(&self, given: &ToRun, may_wait: bool) -> Result<Streams> {
        loop {
            match self.streams_to_run(given).await {
                Err(Error::Retry(cause)) if may_wait => {
                    warn!(event = "start_delayed", "{cause}. It is tried again");
                    self.storage.clock.sleep(PAUSE_BEFORE_START).await;
                }
                outcome => return outcome,
            }
        }
    }

    /// The queues that this run drains: each chosen stream's own, and the app's if one takes file events.
    fn consumers(&self, streams: &Streams, pace: Pace) -> Result<Vec<Arc<Consumer>>> {
        let mut notified = streams.as_configured();
        notified.retain(|stream| stream.config.options.discovery != Discovery::Listing);
        if notified.is_empty() {
            return Ok(Vec::new());
        }
        let mut settings = AppSettings::from_environment()?;
        // The app's queue feeds all its streams, so only a run that knows them all may drain it.
        if streams.origin == Origin::Arguments {
            settings.queue = None;
        }
        for stream in &notified {
            let names_no_queue = stream.config.options.discovery == Discovery::Notifications(None);
            if names_no_queue && settings.queue.is_none() {
                return Err(Error::Usage(format!(
                    "stream `{}`: `useNotifications` needs `queueName` or `queueUrl`",
                    stream.name()
                )));
            }
        }

        // The other streams on the same queues must not lose their notifications, so those are parked.
        let pace_of = |stream: &Stream, _| {
            let is_chosen = notified.iter().any(|it| folders::stands_for(it, stream));
            if is_chosen && !stream.config.options.paused {
                pace
            } else {
                Pace::Park
            }
        };
        let app = App::new(
            &streams.all,
            &streams.all_folders,
            Flows::default(),
            pace_of,
            &self.storage,
            &settings,
        )?;
        let mut consumers = app.own_queues;
        if settings.queue.is_some() {
            consumers.push(app.main);
        }
        consumers.retain(|consumer| consumer.loads());
        Ok(consumers)
    }
}

/// One round, and then the flows. Gives a result for each chosen stream.
async fn run_once(streams: &Streams, consumers: &[Arc<Consumer>]) -> Vec<Result<()>> {
    let round = Round {
        trigger: Trigger::Run,
        consumers,
        streams: &streams.chosen,
        all_streams: &streams.all,
    };
    let done = round.run().await;
    streams.flows.run_in_order().await;
    done.streams
        .into_iter()
        .map(|result| result.map(drop))
        .collect()
}

fn interrupted() -> Error {
    warn!(
        event = "interrupted",
        "interrupted. The next run goes on from the last commit"
    );
    Error::Retry("interrupted".into())
}
