//! Which steps of a table's upkeep are due, judged by a note in the checkpoint.

use std::time::Duration;

use landfall_base::error::Result;
use landfall_base::time::Millis;
use landfall_delta::Thoroughness;
use serde::{Deserialize, Serialize};

use crate::checkpoint::Checkpoint;
use crate::deadline::is_due;
use crate::tuning::Tuning;

/// When each step was last done, by any instance. It is stored in the checkpoint.
#[derive(Default, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct LastDone {
    pub compacted_version: u64,
    pub vacuumed_at: Option<Millis>,
    #[serde(rename = "cleaned_at")]
    pub cache_expired_at: Option<Millis>,
}

pub(crate) struct Agenda {
    /// Whether every step is due, however lately it was done.
    pub is_forced: bool,
    /// A step that succeeds is entered here. One that fails stays due.
    pub last: LastDone,
    note: &'static str,
    as_noted: LastDone,
}

impl Agenda {
    pub async fn read(
        checkpoint: &Checkpoint,
        note: &'static str,
        thoroughness: Thoroughness,
    ) -> Result<Self> {
        let as_noted: LastDone = checkpoint.note(note).await?.unwrap_or_default();
        Ok(Self {
            is_forced: thoroughness == Thoroughness::Full,
            last: as_noted.clone(),
            note,
            as_noted,
        })
    }

    /// A table that has been made anew can be at an earlier version than the noted one.
    pub fn has_compaction(&self, table_version: u64, tuning: &Tuning) -> bool {
        let commits = table_version.abs_diff(self.last.compacted_version);
        self.is_forced || commits >= tuning.commits_per_compaction
    }

    pub fn has_vacuum(&self, now: Millis, tuning: &Tuning) -> bool {
        self.is_forced || is_due(self.last.vacuumed_at, tuning.vacuum_interval, now)
    }

    /// `retention` is how long the event cache keeps a notification.
    pub fn has_cache_expiry(&self, now: Millis, retention: Duration, tuning: &Tuning) -> bool {
        let interval = (retention / 4).min(tuning.vacuum_interval / 24);
        self.is_forced || is_due(self.last.cache_expired_at, interval, now)
    }

    /// Writes the note, if a step has changed it.
    pub async fn save(&self, checkpoint: &Checkpoint) -> Result<()> {
        if self.last == self.as_noted {
            return Ok(());
        }
        checkpoint.write_note(self.note, &self.last).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn compaction_is_due_after_ten_commits_or_when_forced_or_for_a_table_made_anew() {
        let tuning = Tuning::default();
        let mut agenda = Agenda {
            is_forced: false,
            last: LastDone {
                compacted_version: 50,
                ..LastDone::default()
            },
            note: "upkeep",
            as_noted: LastDone::default(),
        };
        assert!(!agenda.has_compaction(59, &tuning));
        assert!(agenda.has_compaction(60, &tuning));
        assert!(agenda.has_compaction(3, &tuning));
        agenda.is_forced = true;
        assert!(agenda.has_compaction(50, &tuning));
    }
}
