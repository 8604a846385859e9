//! `landfall sql`: a query over whole tables.

use std::collections::BTreeMap;
use std::path::Path;

use arrow::array::RecordBatch;
use landfall_base::error::Result;
use landfall_engine::config::{self, Configs, Process};
use landfall_engine::flow::{Named, ask};

use super::print::{self, RowTable};
use super::{Exit, Session};

impl Session {
    /// JSON is printed as it comes. A table for people is held until its columns can be aligned.
    pub(super) async fn sql(&self, query: &str, config: Option<&Path>) -> Result<Exit> {
        let named = self.named_tables(config)?;
        let mut held = RowTable::default();
        let take_rows = |rows: RecordBatch| {
            if self.json {
                print::json_lines(rows)
            } else {
                held.push(&rows)
            }
        };
        ask(query, &named, &self.storage, take_rows).await?;
        if !self.json {
            held.finish();
        }
        Ok(Exit::Done)
    }

    fn named_tables(&self, config: Option<&Path>) -> Result<BTreeMap<String, Named>> {
        let configs = Configs::new(
            config::load(config)?,
            Process::Command,
            self.storage.account(),
        )?;
        let mut named = BTreeMap::new();
        for stream in configs.streams {
            named.insert(stream.name, Named::Table(stream.table));
        }
        for flow in configs.flows {
            named
                .entry(format!("{}_rejects", flow.name))
                .or_insert(Named::Rejects(flow.rejects_table));
            named.insert(flow.name, Named::Table(flow.table));
        }
        Ok(named)
    }
}
