//! When a flow applies its table's own rules.
//!
//! Most are applied as a row is judged, and reject it. In a flow that writes by key, a row's
//! identity and a version's end are known only in the merge, so the rules that involve those wait.

use std::sync::Arc;

use arrow::array::RecordBatch;
use chrono::{DateTime, Utc};
use landfall_base::error::{Error, Result};
use landfall_rows::schema::Schema;
use landfall_rows::schema::assign::{Assignment, are_given};

use super::keyed::Layout;
use super::plan::Plan;
use crate::config::FlowConfig;
use crate::table_rules::{Enforcer, TableRules, misfits};

pub(super) struct FlowRules {
    /// None for a table without rules.
    at_once: Option<Enforcer>,
    /// For each of the table's columns, whether the query gives it.
    is_given: Vec<bool>,
    /// The table's schema, in which the columns that the merge fills may still be null.
    schema: Schema,
    demands: Assignment,
    pub in_merge: MergeRules,
}

#[derive(Clone, Default)]
pub struct MergeRules {
    enforcer: Option<Arc<Enforcer>>,
    /// The identity columns, whose values a row takes from the one that it updates.
    pub identities: Vec<usize>,
    /// The columns whose values are the table's, and so say nothing of what a change changes.
    pub not_given: Vec<usize>,
}

impl FlowRules {
    /// `schema` is the one that `plan` has given for the table.
    pub fn new(
        config: &FlowConfig,
        plan: &Plan,
        table: &TableRules,
        schema: &Schema,
        now: DateTime<Utc>,
    ) -> Result<Self> {
        let is_given = are_given(schema, plan.shape.columns.fields());
        let mut at_once = table.enforcer(schema, now)?;
        let mut in_merge = MergeRules::default();
        for (column, identity) in at_once.iter().flat_map(Enforcer::identities) {
            if is_given[column] && !identity.allows_explicit_insert {
                let cause = "an identity column that is GENERATED ALWAYS";
                return Err(must_not_be_given(schema, column, cause));
            }
        }
        if let Some(method) = config.method()
            && let Some(all) = at_once.take()
        {
            let layout = Layout::new(method, Arc::new(schema.clone()))?;
            let (early, late) = MergeRules::split_off(all, &layout, &is_given)?;
            (at_once, in_merge) = (Some(early), late);
        }
        let mut schema = schema.clone();
        for column in in_merge.filled() {
            schema.fields[*column].nullable = true;
        }
        Ok(Self {
            at_once,
            is_given,
            demands: Assignment::new(&schema),
            schema,
            in_merge,
        })
    }

    /// Fills the table's own columns, and gives the rows that it cannot take, each with the cause.
    /// `rows` have the table's schema.
    pub fn apply(&self, rows: &mut RecordBatch) -> Result<Vec<(usize, String)>> {
        let mut unfit = Vec::new();
        if let Some(enforcer) = &self.at_once {
            let enforced = enforcer.apply(rows, |column, _| self.is_given[column])?;
            *rows = enforced.rows;
            unfit.extend(enforced.breaches);
        }
        unfit.extend(misfits(&self.demands, &self.schema, rows));
        Ok(unfit)
    }
}

impl MergeRules {
    /// Also gives the rules that need not wait.
    fn split_off(all: Enforcer, layout: &Layout, is_given: &[bool]) -> Result<(Enforcer, Self)> {
        let mut identities: Vec<usize> = all.identities().iter().map(|it| it.0).collect();
        identities.retain(|it| !layout.keys.contains(it) && !layout.sequence.contains(it));
        let mut not_given = all.filled().to_vec();
        not_given.retain(|column| !is_given[*column]);
        let pending = [&identities[..], &layout.end].concat();
        let (early, late) = all.split(&pending, &layout.schema);
        let rules = Self {
            enforcer: late.map(Arc::new),
            identities,
            not_given,
        };
        for column in rules.filled() {
            if is_given[*column] && !pending.contains(column) {
                let cause = "which the table generates from an identity or a version's end";
                return Err(must_not_be_given(&layout.schema, *column, cause));
            }
        }
        Ok((early, rules))
    }

    fn filled(&self) -> &[usize] {
        self.enforcer.as_deref().map_or(&[], Enforcer::filled)
    }

    /// Rows that are about to be written. It is too late to reject one, since its change has
    /// already decided what becomes of others.
    pub fn complete(&self, rows: RecordBatch) -> Result<RecordBatch> {
        let Some(enforcer) = &self.enforcer else {
            return Ok(rows);
        };
        let enforced = enforcer.apply(&rows, |_, _| false)?;
        match enforced.breaches.first_key_value() {
            None => Ok(enforced.rows),
            Some((_, cause)) => Err(Error::Stop(format!(
                "once a row has its identity or its end, {cause}. Change that rule, or keep such \
                 rows out with `expectOrReject`"
            ))),
        }
    }
}

fn must_not_be_given(schema: &Schema, column: usize, cause: &str) -> Error {
    Error::Stop(format!(
        "the query gives `{}`, {cause}. Rename it in the query, or add it to `exceptColumns`",
        schema.fields[column].name
    ))
}
