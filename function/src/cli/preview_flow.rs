//! `landfall preview --flow`: what a flow makes of its source's newest rows.

use landfall_base::error::{Error, Result};
use landfall_engine::checkpoint::FlowCounts;
use landfall_engine::flow::Preview;
use landfall_rows::schema::ddl;
use serde::Serialize;
use serde_json::value::RawValue;

use super::args::TableOrStream;
use super::print::{self, count};
use super::{Exit, Session, flow_text};

/// `_rejected_by`, `_error` and `_row`.
const REJECTS_COLUMNS_SHOWN: [usize; 3] = [0, 1, 2];

#[derive(Serialize)]
struct PreviewJson<'a> {
    flow: &'a str,
    schema: String,
    #[serde(flatten)]
    counts: &'a FlowCounts,
    warnings: &'a [String],
    first_rows: Vec<Box<RawValue>>,
    rejects: Vec<Box<RawValue>>,
}

impl Session {
    pub(super) async fn preview_flow(
        &self,
        source_rows: usize,
        target: TableOrStream,
    ) -> Result<Exit> {
        let chosen = self.streams_of(&target).await?;
        if chosen.flows.is_empty() {
            return Err(Error::Usage("the preview of a stream needs a file".into()));
        }
        let flow = chosen.only_flow()?;
        let preview = flow.preview(source_rows).await?;
        if self.json {
            print::json(&PreviewJson {
                flow: flow.name(),
                schema: ddl::of_fields(&preview.schema.fields).join(", "),
                counts: &preview.counts,
                warnings: &preview.warnings,
                first_rows: print::json_rows(&preview.rows)?,
                rejects: print::json_rows(&preview.rejects)?,
            })?;
        } else {
            print_preview(&preview)?;
        }
        Ok(Exit::Done)
    }
}

fn print_preview(preview: &Preview) -> Result<()> {
    let counts = &preview.counts;
    print::line("Schema:");
    for column in ddl::of_fields(&preview.schema.fields) {
        print::line(format!("  {column}"));
    }
    let fates = flow_text::fates(counts).join("; ");
    print::line(format!(
        "{}: {fates}",
        count(counts.rows_read, "source row")
    ));
    print::rows(&preview.rows)?;
    if !preview.rejects.is_empty() {
        print::line("Rejects:");
        let shown = preview
            .rejects
            .iter()
            .map(|rejects| rejects.project(&REJECTS_COLUMNS_SHOWN));
        print::rows(&shown.collect::<Result<Vec<_>, _>>()?)?;
    }
    for (rule, rows) in &counts.rules {
        print::line(format!("Rule {rule}: {} failed", count(*rows, "row")));
    }
    for warning in &preview.warnings {
        print::line(format!("Warning: the flow would stop: {warning}"));
    }
    Ok(())
}
