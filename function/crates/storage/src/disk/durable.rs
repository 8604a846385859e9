//! Writes that survive a power cut. object_store never syncs what it writes to a disk.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use object_store::{Error, MultipartUpload, PutMode, PutPayload, PutResult, Result, UploadPart};
use tempfile::{NamedTempFile, TempPath};

const WRITTEN: PutResult = PutResult {
    e_tag: None,
    version: None,
};

pub(super) async fn put(file: PathBuf, payload: PutPayload, mode: PutMode) -> Result<PutResult> {
    on_blocking_thread(file, move |file| write(file, &payload, &mode)).await?;
    Ok(WRITTEN)
}

/// An upload in parts. Its draft is deleted if it is dropped before it is complete.
#[derive(Debug)]
pub(super) struct DurableUpload {
    file: PathBuf,
    content: Arc<File>,
    draft: Option<TempPath>,
    next_part_at: u64,
}

impl DurableUpload {
    pub async fn begin(file: PathBuf) -> Result<Self> {
        let (content, draft) = on_blocking_thread(file.clone(), draft_for)
            .await?
            .into_parts();
        Ok(Self {
            file,
            content: Arc::new(content),
            draft: Some(draft),
            next_part_at: 0,
        })
    }
}

#[async_trait]
impl MultipartUpload for DurableUpload {
    fn put_part(&mut self, part: PutPayload) -> UploadPart {
        let (content, start) = (self.content.clone(), self.next_part_at);
        self.next_part_at += part.content_length() as u64;
        let write = move |_: &Path| write_part(&content, start, &part);
        Box::pin(on_blocking_thread(self.file.clone(), write))
    }

    async fn complete(&mut self) -> Result<PutResult> {
        let (content, draft) = (self.content.clone(), self.draft.take());
        let publish = move |file: &Path| {
            content.sync_data()?;
            draft.ok_or(ErrorKind::NotFound)?.persist(file)?;
            sync_name(file)
        };
        on_blocking_thread(self.file.clone(), publish).await?;
        Ok(WRITTEN)
    }

    async fn abort(&mut self) -> Result<()> {
        self.draft = None;
        Ok(())
    }
}

fn write_part(content: &File, start: u64, part: &PutPayload) -> io::Result<()> {
    let mut end = start;
    for bytes in part {
        content.write_all_at(bytes, end)?;
        end += bytes.len() as u64;
    }
    // At this advice Linux begins to write the part out, so the sync at the end has little to wait for.
    #[cfg(target_os = "linux")]
    let _ = rustix::fs::fadvise(
        content,
        start,
        std::num::NonZero::new(end - start),
        rustix::fs::Advice::DontNeed,
    );
    Ok(())
}

/// Does `work` on a file, and gives its failure as an object store would.
async fn on_blocking_thread<T: Send + 'static>(
    file: PathBuf,
    work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
) -> Result<T> {
    let task = move || work(&file).map_err(|cause| write_failure(&file, cause));
    tokio::task::spawn_blocking(task).await?
}

fn write_failure(file: &Path, cause: io::Error) -> Error {
    if cause.kind() == ErrorKind::AlreadyExists {
        return Error::AlreadyExists {
            path: file.display().to_string(),
            source: cause.into(),
        };
    }
    Error::Generic {
        store: "local",
        source: format!("cannot write {}: {cause}", file.display()).into(),
    }
}

/// The content reaches the disk before the name does, so a power cut leaves the whole file or none.
fn write(file: &Path, payload: &PutPayload, mode: &PutMode) -> io::Result<()> {
    let mut draft = draft_for(file)?;
    for part in payload {
        draft.write_all(part)?;
    }
    draft.as_file().sync_data()?;
    if *mode == PutMode::Overwrite {
        draft.persist(file)?;
    } else {
        draft.persist_noclobber(file)?;
    }
    sync_name(file)
}

fn draft_for(file: &Path) -> io::Result<NamedTempFile> {
    let folder = folder_of(file);
    create_folder(folder)?;
    // object_store's listings hide a name that ends in `#` and digits.
    tempfile::Builder::new()
        .suffix("#0")
        .permissions(PermissionsExt::from_mode(0o666))
        .tempfile_in(folder)
}

/// Creates a folder and those above it, and syncs each new name.
fn create_folder(folder: &Path) -> io::Result<()> {
    if folder.exists() {
        return Ok(());
    }
    create_folder(folder_of(folder))?;
    // Unlike `create_dir`, this does not mind if another writer has just created it.
    std::fs::create_dir_all(folder)?;
    sync_name(folder)
}

/// A name is an entry of the folder that holds it.
fn sync_name(path: &Path) -> io::Result<()> {
    File::open(folder_of(path))?.sync_all()
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}
