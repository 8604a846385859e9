//! A flow's query and rules, checked against the columns that its tables have now.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, SchemaRef};
use landfall_base::error::{Error, Result};
use landfall_base::text::shell_word;
use landfall_delta::Snapshot;
use landfall_rows::schema::{SOURCE_FILE, Scalar, Schema, assign, fold};
use landfall_sql::{Condition, FlowQuery, Refusal, Table};

use super::keyed::TIE_BREAKERS;
use super::scan::columns_of;
use super::shape::Shape;
use crate::config::{ByKey, FlowConfig, Rule};

pub(super) struct Plan {
    pub query: FlowQuery,
    /// The query's columns, with `_source_file`.
    pub columns: SchemaRef,
    pub source_file: Option<SourceFileColumn>,
    pub rules: Vec<(Rule, Condition)>,
    pub shape: Shape,
    /// None for `append`.
    pub keyed: Option<KeyedPlan>,
}

pub(super) struct KeyedPlan {
    pub delete_when: Option<Condition>,
    /// Those that the source has, each with its place there.
    pub tie_breakers: Vec<(&'static str, usize)>,
}

/// Where `_source_file` is among the source's columns, and among the plan's.
#[derive(Clone, Copy)]
pub(super) struct SourceFileColumn {
    pub in_source: usize,
    pub in_rows: usize,
}

impl Plan {
    pub fn new(config: &FlowConfig, source: &Snapshot, lookups: &[Table]) -> Result<Self> {
        let source = columns_of(source);
        let query = FlowQuery::plan(&config.query, &source, lookups)
            .map_err(|refusal| refused("the query", refusal))?;
        let (columns, source_file) = with_source_file(query.schema(), &source);
        let mut rules = Vec::new();
        for rule in &config.rules {
            let condition = Condition::plan(&rule.condition, &columns)
                .map_err(|refusal| refused(&format!("`{}`", rule.option()), refusal))?;
            rules.push((rule.clone(), condition));
        }
        let keyed = config.by_key.as_ref();
        let keyed = keyed.map(|by_key| KeyedPlan::new(by_key, &source, &columns));
        Ok(Self {
            shape: Shape::new(config, &columns)?,
            keyed: keyed.transpose()?,
            query,
            columns,
            source_file,
            rules,
        })
    }

    /// The schema that the table needs for these rows. `table` is its schema now, if it exists.
    pub fn schema_for(&self, config: &FlowConfig, table: Option<&Schema>) -> Result<Schema> {
        let Some(table) = table else {
            return self.new_schema(config, config.table_properties.blank_schema());
        };
        let stop = |cause| {
            Error::Stop(format!(
                "the query does not fit the table: {cause}. Correct that, or run \
                 `landfall rebuild --flow {}`",
                shell_word(&config.name)
            ))
        };
        let schema = assign::grown(table, self.shape.columns.fields()).map_err(stop)?;
        let wanted = partition_columns(&schema, &config.partition_by)?;
        if !wanted.is_empty() && wanted != schema.partition_by {
            return Err(stop(format!(
                "it is partitioned by ({}), and `partitionBy` says ({})",
                schema.partition_by.join(", "),
                wanted.join(", ")
            )));
        }
        Ok(schema)
    }

    /// The schema of a table that is computed anew: the query's columns, in the query's order. One
    /// that keeps its type keeps its comment and its demands. Those that the table fills stay too.
    pub fn rebuilt_schema(&self, config: &FlowConfig, table: &Schema) -> Result<Schema> {
        let mut kept = Schema {
            fields: Vec::new(),
            ..table.clone()
        };
        let shown = table.without_column_mapping();
        let is_given = assign::are_given(table, self.shape.columns.fields());
        for ((field, shown), is_given) in table.fields.iter().zip(&shown.fields).zip(is_given) {
            let stays = |column: &Arc<Field>| {
                let ty = column.data_type();
                field.is_called(column.name()) && (ty.is_null() || *ty == shown.ty.arrow())
            };
            let is_the_tables = field.is_computed() || (field.is_filled() && !is_given);
            if is_the_tables || self.shape.columns.fields().iter().any(stays) {
                kept.fields.push(field.clone());
            }
        }
        let mut schema = self.new_schema(config, kept)?;
        let columns = self.shape.columns.fields();
        let place = |name: &str| {
            columns
                .iter()
                .position(|column| fold(column.name()) == fold(name))
        };
        // A column that the query does not give stays after the one that it follows.
        let mut last_place = None;
        let mut placed = Vec::new();
        for field in schema.fields {
            last_place = place(field.source_name()).or(last_place);
            placed.push((last_place, field));
        }
        placed.sort_by_key(|(place, _)| *place);
        schema.fields = placed.into_iter().map(|(_, field)| field).collect();
        Ok(schema)
    }

    fn new_schema(&self, config: &FlowConfig, base: Schema) -> Result<Schema> {
        let mut schema = assign::grown(&base, self.shape.columns.fields())
            .map_err(|cause| Error::Usage(format!("the query: {cause}")))?;
        schema.partition_by = match config.partition_by.as_slice() {
            [] => partition_columns(&schema, &base.partition_by).unwrap_or_default(),
            wanted => partition_columns(&schema, wanted)?,
        };
        Ok(schema)
    }
}

impl KeyedPlan {
    fn new(by_key: &ByKey, source: &SchemaRef, columns: &SchemaRef) -> Result<Self> {
        let condition = by_key.delete_when.as_ref();
        let delete_when = condition
            .map(|text| Condition::plan(text, columns))
            .transpose();
        let mut tie_breakers = Vec::new();
        for name in TIE_BREAKERS {
            if let Some((place, field)) = source.column_with_name(name)
                && !field.data_type().is_nested()
            {
                tie_breakers.push((name, place));
            }
        }
        Ok(Self {
            delete_when: delete_when.map_err(|refusal| refused("`deleteWhen`", refusal))?,
            tie_breakers,
        })
    }
}

fn refused(what: &str, refusal: Refusal) -> Error {
    match Error::from(refusal) {
        Error::Stop(cause) => Error::Stop(format!(
            "{what}, {cause}. The flow goes on by itself once that exists"
        )),
        other => Error::Usage(format!("{what}, {other}")),
    }
}

/// Replacing a file's rows rests on this column, so the source's value stands whatever the query gives.
fn with_source_file(
    query: &SchemaRef,
    source: &SchemaRef,
) -> (SchemaRef, Option<SourceFileColumn>) {
    let found = source.column_with_name(SOURCE_FILE);
    let Some((in_source, _)) = found.filter(|(_, field)| *field.data_type() == DataType::Utf8)
    else {
        return (query.clone(), None);
    };
    let mut fields = query.fields().to_vec();
    let selected = fields
        .iter()
        .position(|field| fold(field.name()) == SOURCE_FILE);
    let in_rows = selected.unwrap_or(fields.len());
    fields.retain(|field| fold(field.name()) != SOURCE_FILE);
    fields.insert(
        in_rows,
        Field::new(SOURCE_FILE, DataType::Utf8, true).into(),
    );
    let columns = Arc::new(arrow::datatypes::Schema::new(fields));
    (columns, Some(SourceFileColumn { in_source, in_rows }))
}

/// The table's own names for the columns that `names` mean.
fn partition_columns(schema: &Schema, names: &[String]) -> Result<Vec<String>> {
    let mut columns = Vec::new();
    for name in names {
        let refuse = |cause| {
            Err(Error::Stop(format!(
                "`partitionBy` names `{name}`, {cause}"
            )))
        };
        let Some(field) = schema.fields.iter().find(|field| field.is_called(name)) else {
            return refuse("which the query does not give");
        };
        if !field.ty.as_scalar().is_some_and(Scalar::can_partition) {
            return refuse("whose type cannot partition a table");
        }
        if field.name == SOURCE_FILE {
            return refuse("which would give every file a partition of its own");
        }
        if columns.contains(&field.name) {
            return refuse("and then again");
        }
        columns.push(field.name.clone());
        if columns.len() == schema.fields.len() {
            return refuse("which leaves no column for the data files");
        }
    }
    Ok(columns)
}
