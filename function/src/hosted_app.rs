//! The app as every host runs it: configured from the environment, once.

use std::sync::Arc;

use landfall_base::error::{Error, Result};
use landfall_engine::app::{App, AppSettings, FedBy, Pace};
use landfall_engine::config::{self, Configs, Process};
use landfall_engine::folders::Opened;
use landfall_engine::stream::Stream;
use landfall_storage::Storage;
use tokio::sync::OnceCell;
use tracing::error;

use crate::shutdown::withdraw_markers;

/// What all invocations share.
pub struct HostedApp {
    app: OnceCell<App>,
    /// Of a stream on the app's queue that is neither paused nor scheduled.
    pace: Pace,
}

impl HostedApp {
    /// Configuring starts now, so that the first invocation waits less.
    pub fn start(pace: Pace) -> Arc<Self> {
        let app = OnceCell::new();
        let hosted = Arc::new(Self { app, pace });
        let warming = hosted.clone();
        // A failure is logged there.
        tokio::spawn(async move { warming.app().await.is_ok() });
        hosted
    }

    /// A bad configuration fails each invocation, and leaves the process up: a host gives up on one
    /// that keeps exiting. Each invocation tries again, since the catalog may have been down.
    pub async fn app(&self) -> Result<&App> {
        let outcome = self.app.get_or_try_init(|| configure(self.pace)).await;
        if let Err(error) = &outcome
            && error.needs_someone()
        {
            error!(event = "bad_configuration", %error, "the configuration is wrong: {error}");
        }
        outcome
    }

    /// For a process that has been told to end.
    pub async fn shut_down(&self) {
        if let Some(app) = self.app.get() {
            withdraw_markers(&app.streams()).await;
        }
    }
}

pub fn log_failed_invocation(error: &Error) {
    error!(event = "invocation_failed", %error, "the invocation failed: {error}");
}

async fn configure(usual_pace: Pace) -> Result<App> {
    let storage = Arc::new(Storage::from_environment()?);
    let settings = AppSettings::from_environment()?;
    let configuration = config::load(None)?;
    if configuration.is_empty() {
        return Err(Error::Usage(
            "no stream is configured: set LANDFALL_CONFIG, or LANDFALL_STREAMS__<name>__source and __table".into(),
        ));
    }
    let configs = Configs::new(configuration, Process::App, storage.account())?;
    let configs = configs.resolve(&storage).await?;
    for config in &configs.streams {
        config.announce_unneeded_options();
    }
    let Opened {
        streams,
        folders,
        flows,
    } = Opened::new(configs, &storage, Process::App)?;
    let pace = |stream: &Stream, fed_by| pace(stream, fed_by, usual_pace);
    App::new(&streams, &folders, flows, pace, &storage, &settings)
}

/// When the app loads a stream's files.
fn pace(stream: &Stream, fed_by: FedBy, usual: Pace) -> Pace {
    let options = &stream.config.options;
    if options.paused {
        Pace::Park
    } else if options.trigger_interval.is_some() {
        Pace::Scheduled
    } else if fed_by == FedBy::OwnQueue {
        Pace::Drain
    } else {
        usual
    }
}
