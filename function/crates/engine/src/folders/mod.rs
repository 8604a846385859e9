//! `tablePerFolder`: a stream for each folder of a source. They are ordinary streams, and nothing is
//! stored about them as a whole: each process finds the folders for itself.

mod member;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;
use std::sync::{Arc, Once};

use landfall_base::error::{Error, Result};
use landfall_rows::formats::{is_hidden, is_hidden_folder};
use landfall_storage::{Children, Location, Storage};
use parking_lot::Mutex;
use tracing::{error, warn};

use crate::config::{Configs, Process, StreamConfig, folder_in_name};
use crate::discovery::events::{Notice, spellings};
use crate::flow::Flows;
use crate::stream::{Explanation, Fate, Stream};
use crate::tuning::Tuning;
pub use member::{each_record, is_folder, stands_for, verify};

const NOT_IN_A_FOLDER: &str = "with `tablePerFolder`, a file must be in a folder";

/// All that a configuration describes, ready to run.
pub struct Opened {
    pub streams: Vec<Arc<Stream>>,
    /// One for each stream with `tablePerFolder`, which is not among `streams`.
    pub folders: Vec<Arc<Folders>>,
    pub flows: Flows,
}

impl Opened {
    /// Makes no request, and so knows no folder yet.
    pub fn new(configs: Configs, storage: &Arc<Storage>, process: Process) -> Result<Self> {
        let tuning = Tuning::default();
        let mut streams = Vec::new();
        for config in configs.streams {
            streams.push(Stream::new(config, storage, tuning.clone())?);
        }
        let has_folders = |stream: &Arc<Stream>| stream.config.options.table_per_folder;
        let (wholes, streams): (Vec<_>, Vec<_>) = streams.into_iter().partition(has_folders);
        let flows = Flows::new(configs.flows, &streams, storage, &tuning, process)?;
        let mut folders = Vec::new();
        for whole in wholes {
            folders.push(Arc::new(Folders {
                whole,
                storage: storage.clone(),
                flows: flows.clone(),
                found: Mutex::default(),
                listing: Default::default(),
                warned_of_files: Once::new(),
            }));
        }
        Ok(Self {
            streams,
            folders,
            flows,
        })
    }
}

pub struct Folders {
    /// The stream as it is configured. It never runs.
    pub whole: Arc<Stream>,
    storage: Arc<Storage>,
    flows: Flows,
    found: Mutex<Found>,
    /// Held while the folders are listed.
    listing: tokio::sync::Mutex<()>,
    warned_of_files: Once,
}

#[derive(Default)]
struct Found {
    /// In the order in which they were found. None is ever dropped.
    streams: Vec<Arc<Stream>>,
    /// The folders of `streams`.
    started: HashSet<String>,
    /// The folders of the last listing that can have no stream, and why.
    refused: BTreeMap<String, Error>,
}

impl Folders {
    /// The streams so far, in the order in which they were found.
    pub fn streams(&self) -> Vec<Arc<Stream>> {
        self.streams_after(0)
    }

    /// The same, without the first `skipped`.
    pub fn streams_after(&self, skipped: usize) -> Vec<Arc<Stream>> {
        let found = self.found.lock();
        found.streams.iter().skip(skipped).cloned().collect()
    }

    pub fn has_refused_any(&self) -> bool {
        !self.found.lock().refused.is_empty()
    }

    /// A local source that is not there is most likely misspelt.
    pub fn check_local_source(&self) -> Result<()> {
        let (name, source) = (self.whole.name(), &self.whole.config.source);
        if source.container.is_none() && !Path::new(&source.to_string()).is_dir() {
            return Err(Error::Usage(format!(
                "stream `{name}`: the source {source} is not a folder"
            )));
        }
        Ok(())
    }

    /// Lists the folders, and makes a stream for each new one. A failure has been logged.
    pub async fn find(&self) -> Result<()> {
        let _listing = self.listing.lock().await;
        self.list_and_start().await
    }

    /// Sees that the folders which these notices are about have their streams.
    pub(crate) async fn find_for(&self, notices: &[Notice]) -> Result<()> {
        let needs_listing = || {
            notices
                .iter()
                .any(|notice| self.may_be_of_new_folder(notice))
        };
        if !needs_listing() {
            return Ok(());
        }
        let _listing = self.listing.lock().await;
        // Most messages of a new folder have waited for the listing that its first one began.
        if needs_listing() {
            self.list_and_start().await?;
        }
        Ok(())
    }

    /// The stream of the folder that one of these names gives as `PARENT.FOLDER`, if one does.
    pub async fn one_among(&self, names: &[String]) -> Result<Option<Arc<Stream>>> {
        let mut names = names.iter();
        let Some(folder) = names.find_map(|name| folder_in_name(self.whole.name(), name)) else {
            return Ok(None);
        };
        self.find().await?;
        self.named(folder).map(Some)
    }

    /// The stream of a folder that a user has named. It may have left the source.
    pub fn named(&self, folder: &str) -> Result<Arc<Stream>> {
        let mut found = self.found.lock();
        if let Some(refusal) = found.refused.get(folder) {
            return Err(refusal.clone());
        }
        let name = format!("{}.{folder}", self.whole.name());
        let table = self.whole.config.table.child(folder);
        let by_table = found.streams.iter().find(|it| it.config.table == table);
        let mut streams = found.streams.iter();
        let in_any_case = streams.find(|stream| stream.name().eq_ignore_ascii_case(&name));
        match by_table.or(in_any_case) {
            Some(stream) => Ok(stream.clone()),
            None => {
                let config = self.whole.config.of_folder(folder, 1)?;
                self.start(folder, config, &mut found)
            }
        }
    }

    /// What became of the file at a full location, and the stream that says so.
    pub async fn explain(&self, path: &str) -> Result<(Arc<Stream>, Explanation)> {
        let mut streams = self.streams().into_iter();
        if let Some(stream) = streams.find(|it| it.source.selector.relative(path).is_some()) {
            let explanation = stream.explainer().explain(path).await?;
            return Ok((stream, explanation));
        }
        let mut explanation = self.whole.explainer().explain(path).await?;
        if matches!(explanation.fate, Fate::Waiting | Fate::TooYoung) {
            let relative = self.whole.source.relative(path);
            let refused = &self.found.lock().refused;
            let reason = match relative.split_once('/') {
                Some((folder, _)) => refused
                    .get(folder)
                    .map(|reason| format!("its folder is not loaded: {reason}")),
                None => Some(NOT_IN_A_FOLDER.into()),
            };
            if let Some(reason) = reason {
                explanation.fate = Fate::Filtered;
                explanation.option = Some("tablePerFolder");
                explanation.reason = reason;
            }
        }
        Ok((self.whole.clone(), explanation))
    }

    /// A stop raises an alert for as long as it is logged.
    pub(crate) fn log_refusals(&self) {
        for (folder, reason) in &self.found.lock().refused {
            self.log_refusal(folder, reason);
        }
    }

    fn log_refusal(&self, folder: &str, reason: &Error) {
        error!(
            event = "stream_stopped",
            stream = format!("{}.{folder}", self.whole.name()),
            error = %reason,
            "the folder is not loaded: {reason}"
        );
    }

    async fn list_and_start(&self) -> Result<()> {
        let children = self.whole.source.place.children().await;
        let mut children = children.inspect_err(|error| {
            let stream = self.whole.name();
            error!(event = "failed", stream, %error, "the folders cannot be listed: {error}");
        })?;
        children.folders.retain(|folder| !is_hidden_folder(folder));
        self.warn_of_what_is_left_out(&children);

        let mut found = self.found.lock();
        let mut folders_by_table = HashMap::<String, usize>::new();
        let unstarted = children
            .folders
            .iter()
            .filter(|it| !found.started.contains(*it));
        for folder in found.started.iter().chain(unstarted) {
            let table = self.whole.config.table.child(folder).to_string();
            *folders_by_table.entry(table).or_default() += 1;
        }
        let refused_before = std::mem::take(&mut found.refused);
        for folder in &children.folders {
            if found.started.contains(folder) {
                continue;
            }
            let config = self.config_of(folder, &folders_by_table);
            if let Err(reason) = config.and_then(|it| self.start(folder, it, &mut found)) {
                if !refused_before.contains_key(folder) {
                    self.log_refusal(folder, &reason);
                }
                found.refused.insert(folder.clone(), reason);
            }
        }
        Ok(())
    }

    fn config_of(
        &self,
        folder: &str,
        folders_by_table: &HashMap<String, usize>,
    ) -> Result<StreamConfig> {
        let config = self
            .whole
            .config
            .of_folder(folder, folders_by_table.len())?;
        let table = &config.table;
        let is_shared = folders_by_table.get(&table.to_string()) > Some(&1)
            || self.flows.all().any(|flow| flow.config.writes(table));
        if is_shared {
            return Err(Error::Usage(format!(
                "another folder or a flow would write its table {table} too. Rename one of them"
            )));
        }
        Ok(config)
    }

    fn start(&self, folder: &str, config: StreamConfig, found: &mut Found) -> Result<Arc<Stream>> {
        let stream = Stream::new(config, &self.storage, Tuning::default())?;
        self.flows.introduce_to(&stream);
        found.started.insert(folder.into());
        found.streams.push(stream.clone());
        Ok(stream)
    }

    fn warn_of_what_is_left_out(&self, children: &Children) {
        let Stream { config, source, .. } = &*self.whole;
        for entry in &children.skipped {
            source.warn_of_entry(entry);
        }
        let Some(file) = children.files.iter().find(|name| !is_hidden(name)) else {
            return;
        };
        self.warned_of_files.call_once(|| {
            let path = config.source.file(file);
            warn!(
                event = "file_skipped",
                stream = config.name,
                path,
                "{path} is not loaded: {NOT_IN_A_FOLDER}"
            );
        });
    }

    fn may_be_of_new_folder(&self, notice: &Notice) -> bool {
        let source = &self.whole.config.source;
        let is_new = |folder: &str| {
            let found = self.found.lock();
            !is_hidden_folder(folder)
                && !found.started.contains(folder)
                && !found.refused.contains_key(folder)
        };
        let is_in_new_folder = |file: &Location| {
            let folder = source.below(file).and_then(|path| path.split_once('/'));
            folder.is_some_and(|(folder, _)| is_new(folder))
        };
        match notice {
            Notice::File { blob, .. } => spellings(source, blob).iter().any(is_in_new_folder),
            Notice::Directory(blob) => spellings(source, blob)
                .iter()
                .any(|moved| source.overlaps(moved)),
            Notice::Backlog(backlog) => {
                folder_in_name(self.whole.name(), &backlog.stream).is_some_and(is_new)
            }
        }
    }
}
