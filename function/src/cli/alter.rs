//! `landfall alter`: changing a table's columns, with the rows that it has.

use std::sync::Arc;

use clap::{ArgGroup, Args};
use landfall_base::error::{Error, Result};
use landfall_base::text::{number, shell_word};
use landfall_delta::Table;
use landfall_engine::alter::{self, Altered};
use landfall_engine::config::{self, Context, Options};
use landfall_engine::stream::Stream;
use landfall_rows::alter::{Action, Change, Counts, Request};
use landfall_rows::formats::Rename;
use landfall_rows::schema::{Field, ddl};
use serde_json::{Value, json};
use tracing::warn;

use super::args::TableOrStream;
use super::print::{self, count};
use super::streams::Streams;
use super::{Exit, Session};

const EXAMPLES: &str = "Examples:
  landfall alter lake/orders --type 'qty DOUBLE' --dry-run
  landfall alter lake/orders --merge 'customer INTO cust' --promote coupon --drop debug";

#[derive(Args)]
#[command(after_help = EXAMPLES, group = ArgGroup::new("change").required(true).multiple(true))]
pub struct AlterArgs {
    #[command(flatten)]
    target: TableOrStream,
    /// Give a column another type. What does not fit it is rescued
    #[arg(long = "type", value_name = "COLUMN TYPE", group = "change")]
    types: Vec<String>,
    /// Move a field's values to another column, which then loads from either name
    #[arg(long = "merge", value_name = "FIELD INTO COLUMN", group = "change", value_parser = merge)]
    merges: Vec<Rename>,
    /// Move a field's rescued values to a column of their own
    #[arg(long = "promote", value_name = "FIELD", group = "change")]
    promotions: Vec<String>,
    /// Delete a column and its rescued values, and load it no more
    #[arg(long = "drop", value_name = "COLUMN", group = "change")]
    drops: Vec<String>,
    /// Count what would fit, and change nothing
    #[arg(long)]
    dry_run: bool,
}

fn merge(text: &str) -> Result<Rename, String> {
    config::divide_at(text, "INTO").ok_or_else(|| "it is not FIELD INTO COLUMN".into())
}

impl AlterArgs {
    fn request(&self, options: &Options) -> Result<Request> {
        Ok(Request {
            types: self.new_types()?,
            merges: self.merges.clone(),
            promotions: self.promotions.clone(),
            drops: self.drops.clone(),
            reading: options.reading.clone(),
            rules: options.rules.clone(),
        })
    }

    fn new_types(&self) -> Result<Vec<Field>> {
        const FORM: &str = "`--type` needs a column and its type, such as --type 'qty DOUBLE'";
        match ddl::parse(&self.types.join(", ")) {
            Err(cause) => Err(Error::Usage(format!("{FORM}: {cause}"))),
            Ok(types) if types.is_empty() && !self.types.is_empty() => {
                Err(Error::Usage(FORM.into()))
            }
            Ok(types) => Ok(types),
        }
    }

    /// As the table's history shows it.
    fn description(&self) -> String {
        let mut parts = Vec::new();
        parts.extend(self.types.iter().map(|it| format!("--type '{it}'")));
        for Rename { field, column } in &self.merges {
            parts.push(format!("--merge '{field} INTO {column}'"));
        }
        parts.extend(self.promotions.iter().map(|it| format!("--promote '{it}'")));
        parts.extend(self.drops.iter().map(|it| format!("--drop '{it}'")));
        parts.join(" ")
    }
}

impl Session {
    pub(super) async fn alter(&self, given: AlterArgs) -> Result<Exit> {
        let (table, request, flows) = if self.is_bare_table(&given.target).await? {
            let options = Options::parse(&given.target.overrides.settings()?, &Context::default())?;
            let table = self.table(&given.target).await?;
            table.open_existing().await?;
            warn!(
                event = "options_unknown",
                "the table has no checkpoint beside it, so values are read by the default options \
                 and those of -o. For its stream's options, give --checkpoint or --config"
            );
            (table, given.request(&options)?, Vec::new())
        } else {
            let streams = self.streams_of(&given.target).await?;
            let stream = loading_stream(&streams)?;
            let request = given.request(&stream.config.options)?;
            (stream.table.clone(), request, stream.followers().await)
        };
        let altered = match given.dry_run {
            true => alter::rehearse(&table, request).await?,
            false => alter::alter(&table, request, &given.description()).await?,
        };
        let report = Report {
            table: &table,
            is_dry_run: given.dry_run,
            flows_to_rebuild: match altered.files > 0 && altered.changes_anything {
                true => flows,
                false => Vec::new(),
            },
            altered,
        };
        if self.json {
            print::json(&report.json())?;
        } else {
            report.print();
        }
        Ok(Exit::Done)
    }
}

/// The stream by whose options the table's values are read.
fn loading_stream(streams: &Streams) -> Result<&Arc<Stream>> {
    let Some(first) = streams.chosen.first() else {
        return Err(Error::Usage(match streams.flows.all().next() {
            Some(flow) => format!(
                "a flow's query decides its table's columns. Edit that, and run `landfall rebuild \
                 --flow {}`",
                shell_word(flow.name())
            ),
            None => "the stream has no table yet".into(),
        }));
    };
    for other in &streams.all {
        if other.config.table == first.config.table {
            check_same_rescued_column(first, other)?;
        }
    }
    for other in &streams.chosen {
        if other.config.table != first.config.table {
            return streams.only();
        }
        check_values_fit_alike(first, other)?;
    }
    Ok(first)
}

fn check_same_rescued_column(one: &Stream, other: &Stream) -> Result<()> {
    if one.config.options.rules.rescued_column == other.config.options.rules.rescued_column {
        return Ok(());
    }
    Err(Error::Usage(format!(
        "`{}` and `{}` load the table with different `rescuedDataColumn`s, and `alter` can keep \
         only one up to date",
        one.name(),
        other.name()
    )))
}

/// Fails if two streams differ in an option that decides what a stored value fits.
fn check_values_fit_alike(one: &Stream, other: &Stream) -> Result<()> {
    const OPTIONS: [&str; 8] = [
        "format",
        "inferColumnTypes",
        "inferTimestamp",
        "readerCaseSensitive",
        "timeZone",
        "dateFormat",
        "timestampFormat",
        "decimalSeparator",
    ];
    for option in OPTIONS {
        if one.config.settings.text(option) != other.config.settings.text(option) {
            return Err(Error::Usage(format!(
                "`{}` and `{}` load the table, and differ in `{option}`. Choose with --stream \
                 whose options are to apply to all rows",
                one.name(),
                other.name()
            )));
        }
    }
    Ok(())
}

struct Report<'a> {
    table: &'a Table,
    altered: Altered,
    is_dry_run: bool,
    flows_to_rebuild: Vec<String>,
}

impl Report<'_> {
    fn changes(&self) -> impl Iterator<Item = (&Change, &Counts)> {
        let Altered { plan, tally, .. } = &self.altered;
        plan.changes.iter().zip(&tally.counts)
    }

    fn json(&self) -> Value {
        let mut changes = Vec::new();
        for (change, counts) in self.changes() {
            changes.push(json!({
                "action": change.action,
                "field": change.field(),
                "column": change.column(),
                "old_type": change.old_type().map(ddl::of_type),
                "new_type": change.new_type().map(ddl::of_type),
                "values_in_column": counts.values_in_column,
                "values_rescued": counts.values_rescued,
                "values_dropped": counts.values_dropped,
            }));
        }
        let tally = &self.altered.tally;
        json!({
            "table": self.table.location.to_string(),
            "dry_run": self.is_dry_run,
            "table_version": self.altered.version,
            "rows": tally.rows,
            "data_files": self.altered.files,
            "changes": changes,
            "examples": tally.examples,
            "notes": tally.notes,
            "flows_to_rebuild": self.flows_to_rebuild,
        })
    }

    fn print(&self) {
        let tally = &self.altered.tally;
        for (change, counts) in self.changes() {
            print::line(describe(change, counts));
        }
        for misfit in &tally.examples {
            let (field, value, reason) = (&misfit.field, &misfit.value, &misfit.reason);
            print::line(format!("  rescued: {field} = {value}: {reason}"));
        }
        for note in &tally.notes {
            print::line(format!("  note: {note}"));
        }
        let rows = count(tally.rows, "row");
        let files = count(self.altered.files as u64, "data file");
        print::line(match self.altered.version {
            Some(version) => format!("rewrote {rows} in {files}, as version {version}"),
            None if self.altered.changes_anything => format!("would rewrite {rows} in {files}"),
            None => "the table is like that already, so nothing was changed".into(),
        });
        let must = if self.is_dry_run { "would" } else { "will" };
        for flow in &self.flows_to_rebuild {
            print::line(format!(
                "the flow `{flow}` reads this table, and {must} need `landfall rebuild --flow {}`",
                shell_word(flow)
            ));
        }
    }
}

fn describe(change: &Change, counts: &Counts) -> String {
    let field = change.field();
    let new = change.new_type().map(ddl::of_type).unwrap_or_default();
    let what = match (change.action, change.old_type()) {
        (Action::Drop, _) => {
            return format!("{field}: {} dropped", count(counts.values_dropped, "value"));
        }
        (Action::Merge, _) => format!("{field} into {} {new}", change.column().unwrap_or_default()),
        (_, Some(old)) => format!("{field} {} -> {new}", ddl::of_type(old)),
        (_, None) => format!("{field} {new}, a new column"),
    };
    let in_column = count(counts.values_in_column, "value");
    let rescued = number(counts.values_rescued);
    format!("{what}: {in_column} in the column, {rescued} rescued")
}
