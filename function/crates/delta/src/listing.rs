//! The data files of one version of the table, for those who read its rows a file at a time.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use delta_kernel::SnapshotRef;
use deltalake::kernel::{Add, Remove};
use landfall_base::error::Result;
use landfall_base::time::Millis;
use serde::{Deserialize, Serialize};

use crate::data_file::DataFile;
use crate::partition::Partition;
use crate::scan::LiveFile;
use crate::{Snapshot, Table};

/// A data file that the table has, or once had.
#[derive(Debug, Clone)]
pub struct TableFile(pub(crate) LiveFile);

/// Puts a version's files in an order that every reader of its log agrees on. It is stored.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FileKey {
    pub modified: Millis,
    pub path: String,
}

impl TableFile {
    pub(crate) fn new(file: LiveFile) -> Self {
        Self(file.without_statistics())
    }

    /// A file that Landfall has written, which need not be in any log.
    pub fn of_own(add: &Add) -> Self {
        Self::new(LiveFile::of_own(add))
    }

    pub fn key(&self) -> FileKey {
        FileKey {
            modified: self.0.modification_time,
            // A log checkpoint may escape a path in another way than its entry did.
            path: percent_encoding::percent_decode_str(&self.0.path)
                .decode_utf8_lossy()
                .into(),
        }
    }

    pub fn modified(&self) -> Millis {
        self.0.modification_time
    }

    pub fn bytes(&self) -> u64 {
        self.0.size.unsigned_abs()
    }
}

/// One version of the table, with all its files, the oldest first.
pub struct Listing {
    pub table: Table,
    pub snapshot: Snapshot,
    pub files: Vec<TableFile>,
}

impl Listing {
    pub fn bytes(&self) -> u64 {
        self.files.iter().map(TableFile::bytes).sum()
    }

    /// The actions that take all of them out of the table.
    pub fn removals(&self) -> Vec<Remove> {
        let now = self.table.place.clock.now();
        let removal = |TableFile(file): &TableFile| {
            file.removal(&Partition::of_file(&self.snapshot.schema, file), now)
        };
        self.files.iter().map(removal).collect()
    }

    /// By the files' own footers.
    pub async fn count_rows(&self) -> Result<u64> {
        let (table, files) = (self.table.clone(), self.files.clone());
        let count = tokio::task::spawn_blocking(move || {
            let mut rows = 0;
            for TableFile(file) in files {
                let opened = DataFile::open(&table, &file);
                rows += opened.map_err(|fault| fault.into_error(&file))?.live_rows();
            }
            Ok(rows)
        });
        count.await?
    }
}

impl Table {
    /// The latest version.
    pub async fn list(&self) -> Result<Listing> {
        self.with_kernel(|table, kernel| {
            let mut files = table.live_files(&kernel, |file| Some(TableFile::new(file)))?;
            files.sort_by_cached_key(TableFile::key);
            Ok(Listing {
                table: table.clone(),
                snapshot: Snapshot::of_kernel(table, &kernel)?,
                files,
            })
        })
        .await
    }

    /// The first `most` files of a version whose keys are past `after`, in order. None if the log
    /// no longer reaches back to that version.
    pub async fn files_at(
        &self,
        version: u64,
        after: Option<FileKey>,
        most: usize,
    ) -> Result<Option<Vec<TableFile>>> {
        self.with_kernel(move |table, latest| {
            let kernel = if latest.version() == version {
                Some(latest)
            } else {
                table.proven_at(version)?
            };
            let first_files = |kernel| table.first_files(&kernel, after.as_ref(), most);
            kernel.map(first_files).transpose()
        })
        .await
    }

    fn first_files(
        &self,
        kernel: &SnapshotRef,
        after: Option<&FileKey>,
        most: usize,
    ) -> Result<Vec<TableFile>> {
        let mut first = BTreeMap::new();
        self.for_each_live_file(kernel, |file| {
            let file = TableFile::new(file);
            let key = file.key();
            if Some(&key) > after {
                first.insert(key, file);
            }
            if first.len() > most {
                first.pop_last();
            }
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(first.into_values().collect())
    }
}
