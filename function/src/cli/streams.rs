//! The streams and flows that a command is about, once they are open.

use std::sync::Arc;

use landfall_base::error::{Error, Result};
use landfall_engine::config::{Configs, Process};
use landfall_engine::flow::{Flow, Flows};
use landfall_engine::folders::{Folders, Opened, stands_for};
use landfall_engine::stream::Stream;
use landfall_storage::Storage;

use super::Exit;

/// Where the streams' options come from.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    Configuration,
    /// The command's arguments, or the last run that a checkpoint records.
    Arguments,
}

pub struct Streams {
    /// The ones that the command is about.
    pub chosen: Vec<Arc<Stream>>,
    /// The chosen ones and the others of their configuration.
    pub all: Vec<Arc<Stream>>,
    /// The chosen streams that have `tablePerFolder`. Their folders' streams are among `chosen`.
    pub chosen_folders: Vec<Arc<Folders>>,
    pub all_folders: Vec<Arc<Folders>>,
    /// Why the folders of one of the chosen could not be listed. It has been logged.
    unlisted: Option<Error>,
    /// The flows that the command is about.
    pub flows: Flows,
    pub origin: Origin,
}

impl Streams {
    /// Opens a configuration, and finds the folders of those chosen streams that have `tablePerFolder`.
    pub async fn open(
        configs: Configs,
        storage: &Arc<Storage>,
        chosen: &[String],
        origin: Origin,
    ) -> Result<Self> {
        let configs = configs.resolve(storage).await?;
        let opened = Opened::new(configs, storage, Process::Command)?;
        let mut streams = Self {
            chosen: opened.streams.clone(),
            all: opened.streams,
            chosen_folders: Vec::new(),
            all_folders: opened.folders.clone(),
            unlisted: None,
            flows: opened.flows.only(chosen),
            origin,
        };
        streams.chosen.retain(|it| chosen.contains(&it.config.name));
        for folders in opened.folders {
            let name = &folders.whole.config.name;
            if chosen.contains(name) {
                if let Err(error) = folders.find().await {
                    streams.unlisted = Some(error);
                }
                streams.chosen.extend(folders.streams());
                streams.chosen_folders.push(folders.clone());
            } else {
                streams.chosen.extend(folders.one_among(chosen).await?);
            }
            streams.all.extend(folders.streams());
        }
        Ok(streams)
    }

    /// For commands that cannot do without any of the folders.
    pub fn if_all_listed(mut self) -> Result<Self> {
        self.unlisted.take().map_or(Ok(self), Err)
    }

    /// A command has failed if it leaves out a folder that it is about.
    pub fn exit(&self) -> Exit {
        let has_refused = self.chosen_folders.iter().any(|it| it.has_refused_any());
        if has_refused || self.unlisted.is_some() {
            Exit::Failed
        } else {
            Exit::Done
        }
    }

    /// The chosen streams as they are configured: with `tablePerFolder`, one stands for all its folders.
    pub fn as_configured(&self) -> Vec<Arc<Stream>> {
        let mut streams = self.chosen.clone();
        for folders in &self.chosen_folders {
            streams.retain(|stream| !stands_for(&folders.whole, stream));
            streams.push(folders.whole.clone());
        }
        streams
    }

    pub fn announce_unneeded_options(&self) {
        for stream in self.as_configured() {
            stream.config.announce_unneeded_options();
        }
    }

    pub fn check_local_folders(&self) -> Result<()> {
        let mut all = self.chosen_folders.iter();
        all.try_for_each(|folders| folders.check_local_source())
    }

    /// For commands that work on one stream.
    pub fn only(&self) -> Result<&Arc<Stream>> {
        if let [stream] = &self.chosen[..] {
            return Ok(stream);
        }
        self.check_has_streams()?;
        let names: Vec<_> = self.chosen.iter().map(|stream| stream.name()).collect();
        Err(Error::Usage(format!(
            "choose one stream with --stream: {}",
            names.join(", ")
        )))
    }

    /// For commands that are about files, of which a flow has none.
    pub fn check_has_streams(&self) -> Result<()> {
        match self.flows.all().next() {
            Some(flow) if self.chosen.is_empty() => Err(Error::Usage(format!(
                "`{}` is a flow, and this command is about a stream's files",
                flow.name()
            ))),
            _ => Ok(()),
        }
    }

    /// For commands that work on one flow.
    pub fn only_flow(&self) -> Result<&Arc<Flow>> {
        let flows: Vec<_> = self.flows.all().collect();
        let names: Vec<_> = flows.iter().map(|flow| flow.name()).collect();
        match flows[..] {
            [flow] => Ok(flow),
            [] if let [stream] = &self.chosen[..] => Err(Error::Usage(format!(
                "`{}` is a stream, and this command needs a flow: name one with --flow",
                stream.name()
            ))),
            [] => Err(Error::Usage(
                "this needs a flow: name one with --flow".into(),
            )),
            _ => Err(Error::Usage(format!(
                "choose one flow with --flow: {}",
                names.join(", ")
            ))),
        }
    }
}
