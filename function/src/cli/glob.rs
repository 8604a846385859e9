//! The glob by which `files`, `retry`, `reload` and `unload` name a stream's files.

use std::borrow::Cow;
use std::path::Path;

use landfall_base::error::{Error, Result};
use landfall_engine::checkpoint::FileRecord;
use landfall_engine::folders;
use landfall_engine::stream::Stream;
use landfall_storage::Location;

use super::Session;

impl Session {
    /// The glob without the source, if it begins with any spelling of that: `in/*.csv` is `*.csv`
    /// for the source `in`. If the source has a folder `in` of its own, that one is meant.
    pub(super) async fn glob_below_source<'a>(
        &self,
        stream: &Stream,
        glob: &'a str,
    ) -> Result<Cow<'a, str>> {
        let Some((source, rest)) = self.split_after_source(stream, glob) else {
            return Ok(glob.into());
        };
        if has_folder(stream, source).await? {
            return Ok(glob.into());
        }
        Location::path_after(source, rest).map_err(Error::Usage)
    }

    /// None also for the source itself, so that only a pattern can name all of its files.
    fn split_after_source<'a>(&self, stream: &Stream, glob: &'a str) -> Option<(&'a str, &'a str)> {
        for (slash, _) in glob.match_indices('/') {
            let (start, rest) = glob.split_at(slash);
            let Ok(folder) = self.location(start) else {
                continue;
            };
            let folder = self.storage.resolved(&folder).unwrap_or(folder);
            let rest = rest.trim_start_matches('/');
            if folder == stream.config.source && !rest.is_empty() {
                return Some((start, rest));
            }
        }
        None
    }
}

/// Whether it is a full path or a URL.
pub fn is_whole(glob: &str) -> bool {
    glob.starts_with('/') || glob.contains("://")
}

/// Whether its first step is any folder at all, as that of `*/landing/mon.json` is.
pub fn starts_anywhere(glob: &str) -> bool {
    glob.starts_with("*/") || glob.starts_with("**/")
}

/// Whether the source has a folder at this path, or the checkpoint has files that were in one.
async fn has_folder(stream: &Stream, path: &str) -> Result<bool> {
    if is_whole(path) || path.split('/').any(|step| matches!(step, "." | "..")) {
        return Ok(false);
    }
    let folder = stream.config.source.file(&format!("{path}/"));
    if Path::new(&folder).is_dir() {
        return Ok(true);
    }
    let mut is_found = false;
    let look_at = |file: String, _: FileRecord| {
        is_found |= file.starts_with(&folder);
        Ok(())
    };
    folders::each_record(stream, look_at).await?;
    Ok(is_found)
}
