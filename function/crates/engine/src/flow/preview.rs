//! `preview --flow`: what a flow makes of its source's newest rows. It writes nothing.

use std::collections::VecDeque;

use arrow::array::{ArrayRef, RecordBatch};
use landfall_base::error::Result;
use landfall_base::memory::Reservation;
use landfall_delta::{Listing, Reader};
use landfall_rows::schema::Schema;

use super::Flow;
use super::judge::Sink;
use super::plan::Plan;
use super::write::{LoadedJudge, Room};
use crate::checkpoint::FlowCounts;
use crate::table_rules::TableRules;

#[derive(Default)]
pub struct Preview {
    pub schema: Schema,
    pub rows: Vec<RecordBatch>,
    pub rejects: Vec<RecordBatch>,
    pub counts: FlowCounts,
    /// Why the flow would stop.
    pub warnings: Vec<String>,
}

impl Sink for Preview {
    fn accept(&mut self, rows: &RecordBatch, _: &[ArrayRef]) -> Result<()> {
        self.rows.push(rows.clone());
        Ok(())
    }

    fn reject(&mut self, rejects: &RecordBatch) -> Result<()> {
        self.rejects.push(rejects.clone());
        Ok(())
    }

    fn stop(&mut self, cause: String) -> Result<()> {
        self.warnings.push(cause);
        Ok(())
    }
}

impl Flow {
    pub async fn preview(&self, source_rows: usize) -> Result<Preview> {
        let plan = self.inputs().await?.into_plan()?;
        let mut preview = Preview::default();
        let snapshot = self.table.open().await?;
        let mut table = snapshot.as_ref().map(|table| for_showing(&table.schema));
        if let Err(misfit) = plan.schema_for(&self.config, table.as_ref())
            && table.take().is_some()
        {
            preview.warnings.push(misfit.to_string());
        }
        let table_rules = match (&snapshot, &table) {
            (Some(snapshot), Some(_)) => TableRules::of(snapshot),
            _ => TableRules::default(),
        };
        let schema_of =
            |plan: &Plan| Ok(for_showing(&plan.schema_for(&self.config, table.as_ref())?));

        let source = self.source.table.list().await?;
        let loaded = self
            .load_judge(Room::Alone, 1, &source.snapshot, &table_rules, &schema_of)
            .await?;
        let judging = tokio::task::spawn_blocking(move || -> Result<Preview> {
            let LoadedJudge {
                judge, reservation, ..
            } = &loaded;
            let mut hearing = judge.hear(source.snapshot.version, &mut preview);
            for rows in newest_rows(&source, source_rows, reservation)? {
                hearing.take(&rows)?;
            }
            preview.counts = hearing.finish()?;
            preview.schema = judge.schema().clone();
            Ok(preview)
        });
        judging.await?
    }
}

fn for_showing(schema: &Schema) -> Schema {
    Schema {
        last_column_id: None,
        ..schema.without_column_mapping()
    }
}

/// The last `count` rows of the newest files, in their order.
fn newest_rows(
    source: &Listing,
    count: usize,
    reservation: &Reservation,
) -> Result<VecDeque<RecordBatch>> {
    let columns = (0..source.snapshot.schema.fields.len()).collect();
    let reader = Reader::new(&source.table, &source.snapshot, columns);
    let mut newest = VecDeque::new();
    let mut wanted = count;
    for file in source.files.iter().rev() {
        if wanted == 0 {
            break;
        }
        let mut tail = VecDeque::new();
        reader.read(file, reservation, |rows| {
            tail.push_back(rows);
            keep_last(&mut tail, wanted);
            Ok(true)
        })?;
        while let Some(rows) = tail.pop_back() {
            wanted -= rows.num_rows();
            newest.push_front(rows);
        }
    }
    Ok(newest)
}

fn keep_last(batches: &mut VecDeque<RecordBatch>, count: usize) {
    let held: usize = batches.iter().map(RecordBatch::num_rows).sum();
    let mut surplus = held.saturating_sub(count);
    while surplus > 0
        && let Some(first) = batches.pop_front()
    {
        if first.num_rows() > surplus {
            batches.push_front(first.slice(surplus, first.num_rows() - surplus));
        }
        surplus = surplus.saturating_sub(first.num_rows());
    }
}
