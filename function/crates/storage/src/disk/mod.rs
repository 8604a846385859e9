//! The local file system.

mod drafts;
mod durable;
mod growing;
mod later;
mod walk;

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, TryFutureExt, TryStreamExt};
use landfall_base::error::{Error, Result};
use landfall_base::input::{Content, Input, Stamp};
use landfall_base::time::{self, Millis};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{MultipartUpload, PutMultipartOptions, PutOptions, PutPayload, PutResult};

use self::durable::DurableUpload;
use self::growing::GrowingFile;
use crate::backend::{Backend, Paths};
use crate::children::{self, Children};
use crate::listing::{Listing, Pages};
use crate::place::{SMALL_FILE, file_changed, file_gone};
use crate::store::{Objects, Store};

pub(crate) struct Disk {
    objects: Store,
}

impl Disk {
    pub fn new() -> Self {
        Self {
            objects: Arc::new(LocalFileSystem::new()),
        }
    }
}

#[async_trait]
impl Backend for Disk {
    fn objects(&self) -> Store {
        self.objects.clone()
    }

    fn list(&self, listing: Listing) -> Pages {
        walk::pages(path_of(&listing.prefix), listing.after)
    }

    async fn children(&self, prefix: &str) -> Result<Children> {
        let folder = path_of(prefix);
        Ok(tokio::task::spawn_blocking(move || children::on_disk(&folder)).await??)
    }

    async fn stamp(&self, key: &str) -> Result<Option<Stamp>> {
        match tokio::fs::metadata(path_of(key)).await {
            Ok(metadata) => Ok(Some(stamp_of(&metadata))),
            Err(cause)
                if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                Ok(None)
            }
            Err(cause) => Err(cause.into()),
        }
    }

    async fn open(&self, key: &str) -> Result<Input> {
        let key = key.to_owned();
        tokio::task::spawn_blocking(move || open(&key)).await?
    }

    async fn open_growing(&self, key: &str) -> Result<Input> {
        let key = key.to_owned();
        let (file, stamp) = tokio::task::spawn_blocking(move || open_file(&key)).await??;
        Ok(Input::in_storage(GrowingFile(file), stamp))
    }

    async fn delete_if_unchanged(&self, key: &str, etag: &str) -> Result<bool> {
        let path = path_of(key);
        let remove = async {
            let is_unchanged = stamp_of(&tokio::fs::metadata(&path).await?).etag == etag;
            if is_unchanged {
                tokio::fs::remove_file(&path).await?;
            }
            io::Result::Ok(is_unchanged)
        };
        match remove.await {
            Ok(deleted) => Ok(deleted),
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(false),
            Err(cause) if is_refusal(&cause) => Err(Error::Undeletable(format!(
                "{cause}. Check the permissions of its folder"
            ))),
            Err(cause) => Err(cause.into()),
        }
    }

    fn list_past(&self, prefix: Option<&Path>, offset: &Path) -> Objects {
        match (prefix, offset.filename()) {
            (Some(folder), Some(name)) if offset.as_ref() == format!("{folder}/{name}") => {
                later::list(self.objects(), folder.clone(), name.into())
                    .try_flatten_stream()
                    .boxed()
            }
            _ => self.objects.list_with_offset(prefix, offset),
        }
    }

    fn delete(&self, paths: Paths) -> Paths {
        paths.and_then(delete_object).boxed()
    }

    async fn put(
        &self,
        path: &Path,
        payload: PutPayload,
        options: PutOptions,
    ) -> object_store::Result<PutResult> {
        durable::put(path_of(path.as_ref()), payload, options.mode).await
    }

    async fn put_in_parts(
        &self,
        path: &Path,
        _: PutMultipartOptions,
    ) -> object_store::Result<Box<dyn MultipartUpload>> {
        let upload = DurableUpload::begin(path_of(path.as_ref())).await?;
        Ok(Box::new(upload))
    }

    async fn delete_drafts(&self, folder: &str, before: Millis) -> Result<()> {
        let folder = path_of(folder);
        Ok(tokio::task::spawn_blocking(move || drafts::delete_below(folder, before)).await??)
    }
}

async fn delete_object(object: Path) -> object_store::Result<Path> {
    let path = format!("/{object}");
    match tokio::fs::remove_file(&path).await {
        Ok(()) => Ok(object),
        Err(cause) if cause.kind() == ErrorKind::NotFound => Err(object_store::Error::NotFound {
            path,
            source: cause.into(),
        }),
        Err(cause) if is_refusal(&cause) => Err(object_store::Error::PermissionDenied {
            path,
            source: cause.into(),
        }),
        Err(cause) => Err(object_store::Error::Generic {
            store: "local",
            source: format!("cannot delete {path}: {cause}").into(),
        }),
    }
}

/// Whether a delete failed because of that file or its folder, and not because of the disk.
fn is_refusal(cause: &io::Error) -> bool {
    matches!(
        cause.kind(),
        ErrorKind::PermissionDenied
            | ErrorKind::ReadOnlyFilesystem
            | ErrorKind::ResourceBusy
            | ErrorKind::IsADirectory
    )
}

fn path_of(key: &str) -> PathBuf {
    PathBuf::from("/").join(key)
}

/// A file has no ETag, so its time and size stand in. Checkpoints store this spelling.
fn stamp_of(metadata: &Metadata) -> Stamp {
    // A folder has no bytes, as in the clouds that have folders.
    let size = if metadata.is_dir() { 0 } else { metadata.len() };
    Stamp {
        size,
        etag: format!(
            "{:x}.{:x}-{size:x}",
            metadata.mtime(),
            metadata.mtime_nsec()
        ),
        modified: metadata.modified().map_or(0, time::of),
    }
}

fn open_file(key: &str) -> Result<(File, Stamp)> {
    let file = match File::open(path_of(key)) {
        Ok(file) => file,
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Err(file_gone()),
        Err(cause) => return Err(cause.into()),
    };
    let stamp = stamp_of(&file.metadata()?);
    Ok((file, stamp))
}

/// Like `open`, for a small file that is likely to be as a listing saw it. That look then stands for
/// the one before the read. The one after the read cannot be spared: only it shows a change.
pub(crate) fn open_listed(key: &str, listed: &Stamp) -> Result<Input> {
    if (1..=SMALL_FILE).contains(&listed.size)
        && let Ok(file) = File::open(path_of(key))
    {
        let stamp = listed.clone();
        if let Ok(bytes) = (PinnedFile { file, stamp }).read(0..listed.size) {
            return Ok(Input::in_memory(bytes, listed.clone()));
        }
    }
    open(key)
}

/// Opens a file's current version. It blocks.
pub(crate) fn open(key: &str) -> Result<Input> {
    let (file, stamp) = open_file(key)?;
    let file = PinnedFile {
        file,
        stamp: stamp.clone(),
    };
    match stamp.size {
        0 => Ok(Input::in_memory(Bytes::new(), stamp)),
        1..=SMALL_FILE => Ok(Input::in_memory(file.read(0..stamp.size)?, stamp)),
        _ => Ok(Input::in_storage(file, stamp)),
    }
}

/// One version of a file: after each read, its stamp must be as it was.
struct PinnedFile {
    file: File,
    stamp: Stamp,
}

impl Content for PinnedFile {
    fn read(&self, range: Range<u64>) -> Result<Bytes> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        let outcome = self.file.read_exact_at(&mut bytes, range.start);
        // A change comes first, because it explains a read that fell short.
        if stamp_of(&self.file.metadata()?) != self.stamp {
            return Err(file_changed());
        }
        outcome?;
        Ok(bytes.into())
    }

    fn is_local(&self) -> bool {
        true
    }
}

#[cfg(test)]
mod tests {
    use crate::{Location, Storage, SystemClock};

    use super::*;

    #[test]
    fn a_file_that_has_changed_since_it_was_listed_is_read_as_it_is_now() {
        let root = tempfile::tempdir().unwrap();
        let path = root.path().join("a");
        std::fs::write(&path, "listed").unwrap();
        let listed = stamp_of(&path.metadata().unwrap());
        for content in ["listed and longer", "cut"] {
            std::fs::write(&path, content).unwrap();
            let input = open_listed(path.to_str().unwrap(), &listed).unwrap();
            assert_eq!(input.buffered_bytes(), content.len());
        }
    }

    #[tokio::test]
    async fn what_cannot_be_deleted_is_reported_once_all_else_is_deleted() {
        let root = tempfile::tempdir().unwrap();
        let names: Vec<_> = (0..100).map(|number| number.to_string()).collect();
        // Permissions do not stop root, but no one can delete a folder as a file.
        for name in &names[..50] {
            std::fs::create_dir(root.path().join(name)).unwrap();
        }
        for name in &names[50..] {
            std::fs::write(root.path().join(name), "x").unwrap();
        }
        let location = Location::parse(root.path().to_str().unwrap(), None).unwrap();
        let storage = Storage::over(Disk::new().objects(), Arc::new(SystemClock));
        let place = storage.place(&location).unwrap();

        let paths = names.into_iter().map(Path::from).collect();
        let outcome = crate::delete_all(&place.store().unwrap(), paths).await;

        assert!(matches!(outcome, Err(Error::Undeletable(text)) if text.starts_with("50 files")));
        assert_eq!(root.path().read_dir().unwrap().count(), 50);
        let etag = place.stamp("0").await.unwrap().unwrap().etag;
        let outcome = place.delete_if_unchanged("0", &etag).await;
        assert!(matches!(outcome, Err(Error::Undeletable(_))));
    }
}
