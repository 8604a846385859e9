//! A stream's checkpoint: its record of files in storage, and the local RocksDB that caches it.
//!
//! `docs/exactly-once.md` describes the layout.

mod checksum;
mod clean;
mod database;
mod flow_records;
mod followed;
mod generation;
mod local;
mod ranges;
mod records;
mod shortcut;
mod state;
mod suspects;

use std::fmt::Display;
use std::sync::Arc;

use futures::TryStreamExt;
use landfall_base::error::{Error, Result};
use landfall_storage::{self as storage, Clock, Location, Place, Store};
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStoreExt, PutMode};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::config::{Kind, Settings};
pub use flow_records::{
    FlowCounts, FlowState, KeyedState, RejectsChange, RejectsRemoval, SourcePosition, TableChanges,
    VersionFiles,
};
pub use followed::{Fingerprint, GrowingFiles, LoadedPart};
pub use generation::StateLayout;
pub use records::{
    Archive, Expectation, FORMAT_VERSION, FileRecord, FileState, Metadata, Offsets, Position,
    Summary,
};
pub(crate) use shortcut::{MergedBatches, Shortcut};
pub(crate) use state::State;
pub(crate) use suspects::{MarkedFile, Strikes, Suspects};

const METADATA: &str = "metadata";
const OFFSETS: &str = "offsets";
const COMMITS: &str = "commits";
const SETTINGS_NOTE: &str = "settings";
const DEPENDANTS_NOTE: &str = "dependants";

#[derive(Clone)]
pub struct Checkpoint {
    pub location: Location,
    /// Whose it is.
    pub(crate) kind: Kind,
    pub(crate) store: Store,
    pub(crate) clock: Arc<dyn Clock>,
}

fn offsets_path(position: Position) -> Path {
    format!("{OFFSETS}/{:020}-{:016x}", position.batch, position.attempt).into()
}

fn mark_path(batch: u64) -> Path {
    format!("{COMMITS}/{batch:020}").into()
}

fn note_path(name: &str) -> Path {
    format!("progress/{name}").into()
}

/// The bytes of one of the checkpoint's JSON files.
pub(crate) fn encode(content: &impl Serialize) -> Result<Vec<u8>> {
    Ok(checksum::add(serde_json::to_vec(content)?))
}

/// The number that a file's name starts with.
pub(crate) fn number_of(path: &Path) -> Option<u64> {
    path.filename()?.get(..20)?.parse().ok()
}

impl Checkpoint {
    pub fn new(place: &Place, kind: Kind) -> Result<Self> {
        Ok(Self {
            location: place.location.clone(),
            kind,
            store: place.store()?,
            clock: place.clock.clone(),
        })
    }

    pub(crate) fn damaged(&self, what: impl Display) -> Error {
        Error::Stop(format!(
            "the checkpoint {} is damaged: {what}. Restore it, or move it away and rebuild it from \
             the table with `{}`",
            self.location,
            self.kind.remedy()
        ))
    }

    fn fails_checksum(&self, path: &Path) -> Error {
        self.damaged(format!("{path} does not match its checksum"))
    }

    /// For a file that the state depends on. One that is damaged stops the stream.
    async fn read<T: DeserializeOwned>(&self, path: &Path) -> Result<Option<T>> {
        let Some((bytes, _)) = storage::read(&self.store, path).await? else {
            return Ok(None);
        };
        let json = checksum::verify(&bytes).ok_or_else(|| self.fails_checksum(path))?;
        match serde_json::from_slice(&json) {
            Ok(content) => Ok(Some(content)),
            Err(cause) => Err(self.damaged(format!("{path} cannot be read ({cause})"))),
        }
    }

    /// For a file whose loss costs only work. One that is damaged counts as absent.
    pub(crate) async fn read_if_sound<T: DeserializeOwned>(
        &self,
        path: &Path,
    ) -> Result<Option<T>> {
        let found = storage::read(&self.store, path).await?;
        Ok(found.and_then(|(bytes, _)| serde_json::from_slice(&checksum::verify(&bytes)?).ok()))
    }

    async fn write(&self, path: &Path, content: &impl Serialize) -> Result<()> {
        self.store.put(path, encode(content)?.into()).await?;
        Ok(())
    }

    /// Writes unless the file exists, and gives whether it is sure that it did. If not, the caller
    /// reads the file to learn whose it is.
    async fn write_if_absent(&self, path: &Path, content: &impl Serialize) -> Result<bool> {
        let bytes = encode(content)?;
        match self
            .store
            .put_opts(path, bytes.into(), PutMode::Create.into())
            .await
        {
            Ok(_) => Ok(true),
            Err(object_store::Error::AlreadyExists { .. }) => Ok(false),
            Err(cause) => Err(storage::put_failure(&cause)),
        }
    }

    /// The highest number among a folder's files. Those below `likely` are listed only if there is no other.
    async fn last_number_in(&self, folder: &str, likely: u64) -> Result<Option<u64>> {
        let mut files = Vec::new();
        if let Some(before) = likely.checked_sub(1) {
            let offset = format!("{folder}/{before:020}").into();
            let later = self.store.list_with_offset(Some(&folder.into()), &offset);
            files = later.try_collect().await?;
            files.retain(|meta: &ObjectMeta| number_of(&meta.location).is_some());
        }
        if files.is_empty() {
            files = storage::list(&self.store, folder).await?;
        }
        Ok(files
            .iter()
            .filter_map(|meta| number_of(&meta.location))
            .max())
    }

    /// None if the stream has not begun.
    pub async fn metadata(&self) -> Result<Option<Metadata>> {
        // The version is looked at first, because a later format may differ in any other way.
        let Some(json) = self.read::<serde_json::Value>(&METADATA.into()).await? else {
            return Ok(None);
        };
        if let Some(version) = json["format_version"].as_u64()
            && version > FORMAT_VERSION.into()
        {
            return Err(Error::Stop(format!(
                "the checkpoint {} has format version {version}, and this Landfall reads up to \
                 {FORMAT_VERSION}. Upgrade Landfall",
                self.location
            )));
        }
        match serde_json::from_value(json) {
            Ok(metadata) => Ok(Some(metadata)),
            Err(cause) => Err(self.damaged(format!("its metadata cannot be read ({cause})"))),
        }
    }

    /// Gives the metadata that stands afterwards, which is another instance's if that was first.
    pub async fn create(&self, metadata: &Metadata) -> Result<Metadata> {
        if self.write_if_absent(&METADATA.into(), metadata).await? {
            return Ok(metadata.clone());
        }
        self.metadata().await?.ok_or_else(|| {
            Error::Retry("the checkpoint's metadata was written but cannot be found".into())
        })
    }

    /// Marks a checkpoint of an earlier format as having this one, so that earlier releases refuse it.
    pub(crate) async fn upgrade_format(&self) -> Result<()> {
        let gone = || self.damaged("its metadata is gone");
        let mut metadata = self.metadata().await?.ok_or_else(gone)?;
        if metadata.format_version < FORMAT_VERSION {
            metadata.format_version = FORMAT_VERSION;
            self.write(&METADATA.into(), &metadata).await?;
        }
        Ok(())
    }

    pub(crate) async fn write_offsets(&self, offsets: &Offsets) -> Result<()> {
        self.write(&offsets_path(offsets.position), offsets).await
    }

    pub(crate) async fn mark_committed(&self, position: Position) -> Result<()> {
        self.write(&mark_path(position.batch), &position).await
    }

    pub(crate) async fn is_marked_committed(&self, batch: u64) -> Result<bool> {
        let mark = storage::optional(self.store.head(&mark_path(batch)).await)?;
        Ok(mark.is_some())
    }

    /// A batch that is known to have been committed. The table must not be behind it. It is
    /// found sooner if it is at least `likely`.
    pub(crate) async fn high_water_mark(&self, likely: u64) -> Result<u64> {
        Ok(self.last_number_in(COMMITS, likely).await?.unwrap_or(0))
    }

    /// The options that the stream last ran with, or None if it has not begun.
    pub async fn last_settings(&self) -> Result<Option<Settings>> {
        let Some(metadata) = self.metadata().await? else {
            return Ok(None);
        };
        let noted = self.note(SETTINGS_NOTE).await?;
        Ok(Some(noted.unwrap_or(metadata.settings)))
    }

    /// Gives the settings that these replace, if they differ.
    pub(crate) async fn note_settings(&self, settings: &Settings) -> Result<Option<Settings>> {
        let replaced = self.last_settings().await?.filter(|last| last != settings);
        if replaced.is_some() {
            self.write_note(SETTINGS_NOTE, settings).await?;
        }
        Ok(replaced)
    }

    /// The [dependants](crate::config::StreamConfig::dependants) that the stream last ran with.
    pub async fn last_dependants(&self) -> Result<Vec<String>> {
        if let Some(noted) = self.note(DEPENDANTS_NOTE).await? {
            return Ok(noted);
        }
        let metadata = self.metadata().await?;
        Ok(metadata.map(|it| it.dependants).unwrap_or_default())
    }

    pub(crate) async fn note_dependants(&self, names: &[String]) -> Result<()> {
        if self.last_dependants().await? != names {
            self.write_note(DEPENDANTS_NOTE, &names).await?;
        }
        Ok(())
    }

    /// A note is a small file under `progress/`. Losing one never loses or repeats a file.
    pub(crate) async fn note<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        self.read_if_sound(&note_path(name)).await
    }

    pub(crate) async fn write_note(&self, name: &str, note: &impl Serialize) -> Result<()> {
        self.write(&note_path(name), note).await
    }

    pub(crate) async fn delete_note(&self, name: &str) -> Result<()> {
        storage::delete_all(&self.store, vec![note_path(name)]).await
    }
}
