//! Filling the columns that a table fills itself, and finding the rows that break its rules.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, make_comparator};
use arrow::compute::SortOptions;
use arrow::compute::kernels::zip::zip;
use arrow::datatypes::SchemaRef;
use chrono::{DateTime, Utc};
use landfall_base::error::Result;
use landfall_delta::{Identity, check_partition_values, normalize_key};
use landfall_rows::schema::Schema;
use landfall_rows::schema::assign::Assignment;
use landfall_sql::{Condition, FailedRow, Formula};

use super::identity::Marks;
use super::plan::{Action, Step};
use super::rename::renamed;

pub(crate) struct Enforcer {
    steps: Vec<Step>,
    /// The table's columns as expressions name them, and as data files do.
    logical: SchemaRef,
    stored: SchemaRef,
    /// The places of the columns that the steps fill, and a schema of only those.
    filled: Vec<usize>,
    filled_schema: Schema,
    filled_demands: Assignment,
    marks: Marks,
    now: DateTime<Utc>,
    /// Whether rows may already have values that the table has generated for them earlier.
    keeps_identities: bool,
}

pub(crate) struct Enforced {
    /// All the rows, with their columns filled.
    pub rows: RecordBatch,
    /// The rows that the table must not get, each with the first rule that it breaks.
    pub breaches: BTreeMap<usize, String>,
}

impl Enforcer {
    pub(super) fn new(steps: Vec<Step>, schema: &Schema, marks: Marks, now: DateTime<Utc>) -> Self {
        let filled: Vec<usize> = steps.iter().filter_map(Step::fills).collect();
        let filled_schema = Schema {
            fields: filled.iter().map(|it| schema.fields[*it].clone()).collect(),
            partition_by: schema.partition_by.clone(),
            ..Schema::default()
        };
        Self {
            steps,
            logical: schema.without_column_mapping().arrow(),
            stored: schema.arrow(),
            filled,
            filled_demands: Assignment::new(&filled_schema),
            filled_schema,
            marks,
            now,
            keeps_identities: false,
        }
    }

    /// The places of the columns that it fills.
    pub fn filled(&self) -> &[usize] {
        &self.filled
    }

    /// The places of the columns that a rule computes or reads. A rule could give another result
    /// for the same values if one of them changed its type.
    pub fn depended_on(&self) -> BTreeSet<usize> {
        let mut columns = BTreeSet::new();
        for step in &self.steps {
            columns.extend(step.generates());
            columns.extend(step.reads());
        }
        columns
    }

    /// The identity columns, each with its place.
    pub fn identities(&self) -> Vec<(usize, &Identity)> {
        let mut identities = Vec::new();
        for step in &self.steps {
            if let Action::Identity(column, identity) = &step.action {
                identities.push((*column, identity));
            }
        }
        identities
    }

    /// Parts the rules that can be applied at once from those that must wait until the `pending`
    /// columns are known. `schema` is the one that it was planned for.
    pub fn split(self, pending: &[usize], schema: &Schema) -> (Self, Option<Self>) {
        let mut pending = pending.to_vec();
        let (mut early, mut late) = (Vec::new(), Vec::new());
        for step in self.steps {
            let mut columns = step.reads().into_iter().chain(step.fills());
            if columns.any(|column| pending.contains(&column)) {
                pending.extend(step.fills());
                late.push(step);
            } else {
                early.push(step);
            }
        }
        let late = (!late.is_empty()).then(|| Self {
            keeps_identities: true,
            ..Self::new(late, schema, self.marks.clone(), self.now)
        });
        (Self::new(early, schema, self.marks, self.now), late)
    }

    /// `rows` have the table's schema. `is_supplied` takes the place of a column and of a row.
    /// It fails with `Stop` if an identity column runs out of values.
    pub fn apply(
        &self,
        rows: &RecordBatch,
        is_supplied: impl Fn(usize, usize) -> bool,
    ) -> Result<Enforced> {
        let mut rows = renamed(rows, &self.logical)?;
        let mut breaches = BTreeMap::new();
        for step in &self.steps {
            let supplied = |column| -> BooleanArray {
                let each_row = (0..rows.num_rows()).map(|row| is_supplied(column, row));
                each_row.collect::<Vec<bool>>().into()
            };
            let mut application = Application {
                enforcer: self,
                title: &step.title,
                rows: &rows,
                breaches: &mut breaches,
            };
            let (column, values) = match &step.action {
                Action::Default(it, formula) => {
                    (*it, application.default(*it, formula, &supplied(*it))?)
                }
                Action::Generate(it, formula) => {
                    (*it, application.generate(*it, formula, &supplied(*it))?)
                }
                Action::Identity(it, identity) => (*it, application.number(*it, identity)?),
                Action::Check(condition) => {
                    application.check(condition)?;
                    continue;
                }
            };
            let mut columns = rows.columns().to_vec();
            columns[column] = values;
            rows = RecordBatch::try_new(self.logical.clone(), columns)?;
        }
        let filled = rows.project(&self.filled)?;
        for (row, cause) in misfits(&self.filled_demands, &self.filled_schema, &filled) {
            breaches.entry(row).or_insert(cause);
        }
        let rows = renamed(&rows, &self.stored)?;
        Ok(Enforced { rows, breaches })
    }
}

/// One step on some rows. Each method that fills a column gives its new values.
struct Application<'a> {
    enforcer: &'a Enforcer,
    title: &'a str,
    rows: &'a RecordBatch,
    breaches: &'a mut BTreeMap<usize, String>,
}

impl Application<'_> {
    fn default(
        &mut self,
        column: usize,
        formula: &Formula,
        supplied: &BooleanArray,
    ) -> Result<ArrayRef> {
        let given = self.rows.column(column);
        if supplied.false_count() == 0 {
            return Ok(given.clone());
        }
        let mut computed = formula.compute(self.rows, self.enforcer.now)?;
        computed.failed.retain(|it| !supplied.value(it.row));
        self.note_failures(computed.failed);
        Ok(zip(supplied, given, &computed.values)?)
    }

    /// A value that is supplied must be the one that would be generated, even if it is null.
    fn generate(
        &mut self,
        column: usize,
        formula: &Formula,
        supplied: &BooleanArray,
    ) -> Result<ArrayRef> {
        let computed = formula.compute(self.rows, self.enforcer.now)?;
        self.note_failures(computed.failed);
        if supplied.true_count() == 0 {
            return Ok(computed.values);
        }
        let given = self.rows.column(column);
        let (ours, theirs) = (normalize_key(&computed.values), normalize_key(given));
        let compare = make_comparator(&ours, &theirs, SortOptions::default())?;
        for row in supplied.values().set_indices() {
            if compare(row, row).is_ne() {
                self.note(row, "is given a value that differs from its expression's");
            }
        }
        Ok(zip(supplied, given, &computed.values)?)
    }

    fn number(&mut self, column: usize, identity: &Identity) -> Result<ArrayRef> {
        let given = self.rows.column(column);
        if !identity.allows_explicit_insert && !self.enforcer.keeps_identities {
            for row in (0..given.len()).filter(|row| given.is_valid(*row)) {
                self.note(row, "is given a value, and is GENERATED ALWAYS");
            }
        }
        let name = self.rows.schema_ref().field(column).name();
        let marks = &self.enforcer.marks;
        Ok(Arc::new(marks.fill(
            name,
            identity,
            given.as_primitive(),
        )?))
    }

    fn check(&mut self, condition: &Condition) -> Result<()> {
        let verdicts = condition.test(self.rows, self.enforcer.now)?;
        self.note_failures(verdicts.failed);
        for row in (!verdicts.holds.values()).set_indices() {
            self.note(row, "is false or null");
        }
        Ok(())
    }

    fn note_failures(&mut self, failed: Vec<FailedRow>) {
        for FailedRow { row, cause } in failed {
            self.note(row, &format!("fails: {cause}"));
        }
    }

    fn note(&mut self, row: usize, predicate: &str) {
        let breach = self.breaches.entry(row);
        breach.or_insert_with(|| format!("{} {predicate}", self.title));
    }
}

/// The rows that columns of `schema` cannot hold. `demands` were made of that schema.
pub(crate) fn misfits(
    demands: &Assignment,
    schema: &Schema,
    rows: &RecordBatch,
) -> Vec<(usize, String)> {
    let mut misfits = demands.misfits(rows);
    if check_partition_values(schema, rows).is_err() {
        for row in 0..rows.num_rows() {
            if let Err(cause) = check_partition_values(schema, &rows.slice(row, 1)) {
                misfits.push((row, cause.to_string()));
            }
        }
    }
    misfits
}
