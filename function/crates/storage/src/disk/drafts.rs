//! A file is written under a draft name, and renamed once it is whole. A process that dies leaves the
//! draft behind, and no listing of objects shows it.

use std::io;
use std::path::PathBuf;

use landfall_base::time::{self, Millis};

/// Deletes the drafts that were last written before `before`. It follows no link.
///
/// If a draft's writer is alive after all, its rename fails, so no committed file is ever lost.
pub(super) fn delete_below(folder: PathBuf, before: Millis) -> io::Result<()> {
    let mut folders = vec![folder];
    while let Some(folder) = folders.pop() {
        for entry in std::fs::read_dir(folder)? {
            let entry = entry?;
            if entry.file_type()?.is_dir() {
                folders.push(entry.path());
            } else if entry.file_name().to_str().is_some_and(is_draft)
                && time::of(entry.metadata()?.modified()?) < before
            {
                std::fs::remove_file(entry.path())?;
            }
        }
    }
    Ok(())
}

/// A draft is `.tmpXXXXXX#0`. The first release named an upload in parts `NAME.parquet#1`.
fn is_draft(name: &str) -> bool {
    let Some((stem, number)) = name.rsplit_once('#') else {
        return false;
    };
    number.parse::<u32>().is_ok() && (stem.ends_with(".parquet") || stem.starts_with(".tmp"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_drafts_that_are_old_enough_are_deleted() {
        let root = tempfile::tempdir().unwrap();
        let folder = root.path().join("day=1");
        std::fs::create_dir(&folder).unwrap();
        let names = [
            "a.parquet#1",
            ".tmpAbC123#0",
            "a.parquet",
            "notes#1",
            "a.parquet#b",
        ];
        for name in names {
            std::fs::write(folder.join(name), "x").unwrap();
        }
        let exist = || names.map(|name| folder.join(name).exists());

        delete_below(root.path().into(), time::now() - 60_000).unwrap();
        assert_eq!(exist(), [true; 5]);
        delete_below(root.path().into(), time::now() + 60_000).unwrap();
        assert_eq!(exist(), [false, false, true, true, true]);
    }
}
