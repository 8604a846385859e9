//! `verify` of a flow: whether its two tables have the rows that it has counted, and its keys are sound.

use landfall_base::error::{Error, Result};
use landfall_base::text::count;
use landfall_delta::Listing;
use landfall_storage::Location;
use serde::Serialize;

use super::Flow;
use super::keyed::check_keys;
use super::ledger::counts_in;
use super::rejects::{is_shared, last_batch_in};
use crate::checkpoint::{FlowCounts, FlowState, RejectsRemoval};
use crate::protocol::Claim;
use crate::stream::{Difference, DifferenceKind};

/// A running flow can commit while its tables are listed, which are then listed again.
const MOST_TRIES: u32 = 20;

#[derive(Debug, Default, Serialize)]
pub struct FlowVerification {
    pub differences: Vec<Difference>,
    pub hours: Vec<FlowHour>,
}

/// The counts of the source's data files that were written in one hour.
#[derive(Debug, Serialize)]
pub struct FlowHour {
    pub hour: String,
    #[serde(flatten)]
    pub counts: FlowCounts,
}

impl Flow {
    /// Has the flow read each file of its checkpoint that the shortcut stands in for.
    pub async fn bypass_shortcut(&self) {
        self.views.bypass_shortcut().await;
    }

    pub async fn verify(&self) -> Result<FlowVerification> {
        self.bypass_shortcut().await;
        for _ in 0..MOST_TRIES {
            if let Some(verification) = self.verify_one_batch().await? {
                return Ok(verification);
            }
        }
        Err(Error::Retry(
            "the flow commits too often to be compared with its tables".into(),
        ))
    }

    /// None if the flow has committed meanwhile.
    async fn verify_one_batch(&self) -> Result<Option<FlowVerification>> {
        let Some(view) = self.views.latest().await? else {
            return Ok(Some(FlowVerification::default()));
        };
        let (batch, query_id, state) = (
            view.position(),
            view.query_id(),
            view.summary().flow.clone(),
        );
        drop(view);
        let Some(state) = state else {
            return Ok(Some(FlowVerification::default()));
        };
        let table = self.table.list().await?;
        let rejects = match self.rejects.latest().await? {
            Some(_) => Some(self.rejects.table().list().await?),
            None => None,
        };
        let mut verification = FlowVerification {
            differences: Vec::new(),
            hours: self.hours(&state).await?,
        };
        if self.has_moved_on_from(Some(batch)).await? {
            return Ok(None);
        }

        let counted = state.totals.rows_in_table(state.rows_before);
        let found = table.count_rows().await?;
        // The rows of another stream or flow are not counted here.
        let shares_table = Claim::all_in(&table.snapshot).len() > 1;
        if found < counted || !shares_table {
            verification.compare(&self.config.table, counted, found);
        }
        if let Some(keyed) = &state.keyed {
            verification
                .differences
                .extend(check_keys(table, &keyed.method).await?);
        }
        self.verify_rejects(rejects, state, &query_id, batch.batch, &mut verification)
            .await?;
        Ok(Some(verification))
    }

    /// `rejects` is None if that table has not been made.
    async fn verify_rejects(
        &self,
        rejects: Option<Listing>,
        state: FlowState,
        query_id: &str,
        last_batch: u64,
        verification: &mut FlowVerification,
    ) -> Result<()> {
        let shares_rejects = rejects.as_ref().is_some_and(|it| is_shared(&it.snapshot));
        let (rejects_batch, rejects_found) = match rejects {
            Some(rejects) => (
                last_batch_in(&rejects.snapshot, query_id),
                rejects.count_rows().await?,
            ),
            None => (0, 0),
        };
        let mut rejects_counted = state.totals.rows_in_rejects();
        // The second commit is yet to be made, which is no fault.
        if let Some(due) = state.rejects.filter(|_| rejects_batch < last_batch)
            && self
                .rejects
                .table()
                .first_absent(&due.adds)
                .await?
                .is_none()
        {
            rejects_counted = match due.removal {
                RejectsRemoval::Everything => rejects_found,
                _ => (rejects_counted + due.rows_removed).saturating_sub(due.rows_added),
            };
        }
        if rejects_found < rejects_counted || !shares_rejects {
            verification.compare(&self.config.rejects_table, rejects_counted, rejects_found);
        }
        Ok(())
    }

    async fn hours(&self, state: &FlowState) -> Result<Vec<FlowHour>> {
        let mut hours = Vec::new();
        let collect = |hour, record| {
            if let Some(counts) = counts_in(&record, state).cloned() {
                hours.push(FlowHour { hour, counts });
            }
            Ok(())
        };
        self.views.each_record(collect).await?;
        Ok(hours)
    }
}

impl FlowVerification {
    fn compare(&mut self, table: &Location, counted: u64, found: u64) {
        let kind = match found.cmp(&counted) {
            std::cmp::Ordering::Equal => return,
            std::cmp::Ordering::Less => DifferenceKind::FewerRows,
            std::cmp::Ordering::Greater => DifferenceKind::MoreRows,
        };
        self.differences.push(Difference {
            path: table.to_string(),
            kind,
            detail: format!(
                "the flow has counted {}, and the table has {found}",
                count(counted, "row")
            ),
        });
    }
}
