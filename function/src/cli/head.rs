//! `landfall head`: some of a table's rows.

use std::sync::Arc;

use arrow::array::RecordBatch;
use landfall_base::error::Result;
use parking_lot::Mutex;

use super::args::TableOrStream;
use super::print::{self, RowTable};
use super::{Exit, Session};

impl Session {
    /// JSON is printed as it is read. A table for people is held until its columns can be aligned.
    pub(super) async fn head(&self, target: TableOrStream, limit: usize) -> Result<Exit> {
        let table = self.table(&target).await?;
        table.open_readable().await?;

        let json = self.json;
        let held = Arc::new(Mutex::new(RowTable::default()));
        let holding = held.clone();
        let mut rows_left = limit;
        let take_rows = move |batch: RecordBatch| {
            let batch = batch.slice(0, batch.num_rows().min(rows_left));
            rows_left -= batch.num_rows();
            if json {
                print::json_lines(batch)?;
            } else {
                holding.lock().push(&batch)?;
            }
            Ok(rows_left > 0)
        };
        table.read_rows(None, take_rows).await?;

        if !json {
            held.lock().finish();
        }
        Ok(Exit::Done)
    }
}
