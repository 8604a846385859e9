//! Turns a plan into DataFusion's. A slot becomes a column that is named after its id.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::common::{Column, NullEquality, ScalarValue, UnnestOptions};
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::{
    self as df, JoinType, LogicalPlan, LogicalPlanBuilder, ScalarUDF, SortExpr,
};

use super::evaluator::Evaluator;
use super::scan::{self, column_name};
use crate::arrays::build;
use crate::eval::Context;
use crate::expr::{Expr, Op, Slot};
use crate::plan::{Direction, Join, JoinKind, Plan, Step};
use crate::types::Type;
use crate::value::Value;

pub struct Lowering {
    context: Arc<Context>,
    name_count: usize,
}

pub fn column(id: usize) -> df::Expr {
    df::Expr::Column(Column::new_unqualified(column_name(id)))
}

fn all_columns(rows: &LogicalPlanBuilder) -> Vec<df::Expr> {
    let columns = rows.schema().columns();
    columns.into_iter().map(df::Expr::Column).collect()
}

/// Adds a column to those that the rows have.
pub fn with_column(
    rows: LogicalPlanBuilder,
    slot: &Slot,
    value: df::Expr,
) -> Result<LogicalPlanBuilder> {
    let mut columns = all_columns(&rows);
    columns.push(value.alias(column_name(slot.id)));
    rows.project(columns)
}

impl Lowering {
    pub fn new(context: Context) -> Self {
        Self {
            context: context.into(),
            name_count: 0,
        }
    }

    /// The plan's rows with these columns, which may repeat.
    pub fn select(&mut self, plan: &Plan, slots: &[Slot]) -> Result<LogicalPlan> {
        let columns: Vec<df::Expr> = slots
            .iter()
            .map(|slot| column(slot.id).alias(self.fresh_name()))
            .collect();
        self.plan(plan)?.project(columns)?.build()
    }

    pub fn fresh_name(&mut self) -> String {
        self.name_count += 1;
        format!("n{}", self.name_count)
    }

    pub fn expr(&mut self, expr: &Expr) -> Result<df::Expr> {
        if let Some(slot) = expr.as_slot() {
            return Ok(column(slot.id));
        }
        if let Some(value) = expr.value() {
            let array = build(vec![value.borrowed()], &expr.ty)?;
            return Ok(df::lit(ScalarValue::try_from_array(&array, 0)?));
        }
        let evaluator = Evaluator::new(self.fresh_name(), expr.clone(), self.context.clone());
        Ok(ScalarUDF::from(evaluator).call(expr.columns().into_iter().map(column).collect()))
    }

    pub fn exprs(&mut self, exprs: &[Expr]) -> Result<Vec<df::Expr>> {
        exprs.iter().map(|expr| self.expr(expr)).collect()
    }

    pub fn sort_keys(&mut self, keys: &[(Expr, Direction)]) -> Result<Vec<SortExpr>> {
        let mut lowered = Vec::new();
        for (key, direction) in keys {
            lowered.push(
                self.expr(key)?
                    .sort(direction.is_ascending, direction.nulls_first),
            );
        }
        Ok(lowered)
    }

    /// One function for all, so that none is evaluated after one that is false or null.
    fn conditions(&mut self, conditions: &[Expr]) -> Result<Option<df::Expr>> {
        let Some((last, earlier)) = conditions.split_last() else {
            return Ok(None);
        };
        let is_true = |condition: &Expr| {
            Expr::new(
                Op::Coalesce,
                vec![
                    condition.clone(),
                    Expr::constant(Value::Bool(false), Type::Boolean),
                ],
                Type::Boolean,
            )
        };
        let all = earlier.iter().map(is_true).chain([last.clone()]);
        self.expr(&Expr::new(Op::And, all.collect(), Type::Boolean))
            .map(Some)
    }

    fn plan(&mut self, plan: &Plan) -> Result<LogicalPlanBuilder> {
        match plan {
            Plan::Source(_) => Err(DataFusionError::Internal(
                "a lookup's plan reads `source`".into(),
            )),
            Plan::Scan(table, columns) => scan::table(table, columns),
            Plan::Values { columns, rows } => scan::values(columns, rows),
            Plan::Step(input, step) => {
                let rows = self.plan(input)?;
                self.step(rows, step)
            }
            Plan::Join(join) => self.join(join),
            Plan::Union { branches, columns } => self.union(branches, columns),
        }
    }

    fn step(&mut self, rows: LogicalPlanBuilder, step: &Step) -> Result<LogicalPlanBuilder> {
        match step {
            Step::Compute(columns) => self.compute(rows, columns),
            Step::Keep(slots) => {
                let ids: BTreeSet<usize> = slots.iter().map(|slot| slot.id).collect();
                rows.project(ids.into_iter().map(column))
            }
            Step::Filter(conditions) => {
                rows.filter(self.conditions(conditions)?.unwrap_or(df::lit(true)))
            }
            Step::Generate { array, element } => {
                let options = UnnestOptions::new().with_preserve_nulls(false);
                let rows = with_column(rows, element, self.expr(array)?)?;
                rows.unnest_column_with_options(
                    Column::new_unqualified(column_name(element.id)),
                    options,
                )
            }
            Step::Aggregate { keys, measures } => self.aggregate(rows, keys, measures),
            Step::Window(measure, window) => self.window(rows, measure, window),
            Step::Sort(keys) => rows.sort(self.sort_keys(keys)?),
            Step::Limit { skip, take } => rows.limit(*skip, *take),
        }
    }

    /// A projection cannot read its own columns, so another begins where one would have to.
    fn compute(
        &mut self,
        mut rows: LogicalPlanBuilder,
        mut columns: &[(Slot, Expr)],
    ) -> Result<LogicalPlanBuilder> {
        while !columns.is_empty() {
            let mut projection = all_columns(&rows);
            let mut added = BTreeSet::new();
            while let [(slot, expr), later @ ..] = columns
                && expr.columns().is_disjoint(&added)
            {
                projection.push(self.expr(expr)?.alias(column_name(slot.id)));
                added.insert(slot.id);
                columns = later;
            }
            rows = rows.project(projection)?;
        }
        Ok(rows)
    }

    fn join(&mut self, join: &Join) -> Result<LogicalPlanBuilder> {
        let kind = match join.kind {
            JoinKind::Inner => JoinType::Inner,
            JoinKind::Left => JoinType::Left,
            JoinKind::Right => JoinType::Right,
            JoinKind::Full => JoinType::Full,
            JoinKind::Semi => JoinType::LeftSemi,
            JoinKind::Anti => JoinType::LeftAnti,
        };
        let name = |slot: &Slot| Column::new_unqualified(column_name(slot.id));
        let keys: (Vec<_>, Vec<_>) = join
            .keys
            .iter()
            .map(|(left, right)| (name(left), name(right)))
            .unzip();
        let nulls = if join.null_keys_match {
            NullEquality::NullEqualsNull
        } else {
            NullEquality::NullEqualsNothing
        };
        let mut filter = self.conditions(&join.conditions)?;
        if join.keys.is_empty() {
            filter.get_or_insert(df::lit(true));
        }
        let (left, right) = (self.plan(&join.left)?, self.plan(&join.right)?);
        left.join_detailed(right.build()?, kind, keys, filter, nulls)
    }

    fn union(
        &mut self,
        branches: &[(Plan, Vec<Slot>)],
        columns: &[Slot],
    ) -> Result<LogicalPlanBuilder> {
        let mut inputs = Vec::new();
        for (plan, slots) in branches {
            let renamed = slots
                .iter()
                .zip(columns)
                .map(|(own, common)| column(own.id).alias(column_name(common.id)));
            inputs.push(Arc::new(self.plan(plan)?.project(renamed)?.build()?));
        }
        Ok(LogicalPlan::Union(df::Union::try_new_with_loose_types(inputs)?).into())
    }
}
