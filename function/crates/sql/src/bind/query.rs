//! Whole queries: `VALUES`, `UNION` and its kin, `ORDER BY` and `LIMIT`.

use super::calls::as_key;
use super::outline::{Rows, check_combination};
use super::scope::{Named, Scope};
use super::{Binder, Relation, Result, USE_UPSERT, check_sees_all_rows};
use crate::cast::cast;
use crate::coercion::{common_type, wider, wider_without_parsing};
use crate::expr::{Expr, Slot};
use crate::functions::operators;
use crate::plan::{Direction, Measure, Plan, Primitive, Step};
use crate::refusal::Position;
use crate::syntax::{Body, Combination, Node, Query, Syntax};
use crate::types::Type;
use crate::value::Value;

pub const LIMIT_REMEDY: &str = "use WHERE to leave rows out";
pub const ORDER_REMEDY: &str =
    "a table's rows have no order, and to keep the latest row for each key, use write = \"upsert\"";

pub struct SortKey {
    pub expr: Expr,
    pub direction: Direction,
    pub at: Position,
}

impl Binder<'_> {
    pub fn query(&mut self, query: &Query) -> Result<Relation> {
        let relation = self.nested(query.at, |binder| match &query.body {
            // Such an `ORDER BY` also sees the columns that are not selected.
            Body::Select(select) if !select.is_distinct => binder.select(select, &query.order_by),
            body => {
                let relation = binder.body(body, query.at)?;
                binder.sorted(relation, &query.order_by)
            }
        })?;
        self.limited(relation, query)
    }

    fn body(&mut self, body: &Body, at: Position) -> Result<Relation> {
        match body {
            Body::Select(select) => {
                let relation = self.select(select, &[])?;
                check_sees_all_rows(&relation.plan, at, "DISTINCT", USE_UPSERT)?;
                self.distinct(relation, Vec::new())
            }
            Body::Values(rows) => self.values(rows, at),
            Body::Parenthesized(query) => self.query(query),
            Body::Combined(combination, left, right) => {
                let sides = [self.query(left)?, self.query(right)?];
                self.combine(*combination, sides, at)
            }
        }
    }

    fn sorted(
        &mut self,
        mut relation: Relation,
        order_by: &[(Node, Direction)],
    ) -> Result<Relation> {
        let keys = self.sort_keys(
            order_by,
            &relation.columns,
            &mut Scope::of(&relation.columns),
        )?;
        relation.plan = sort(relation.plan, keys)?;
        Ok(relation)
    }

    pub fn sort_keys(
        &mut self,
        order_by: &[(Node, Direction)],
        outputs: &[Named],
        scope: &mut Scope,
    ) -> Result<Vec<SortKey>> {
        let mut keys = Vec::new();
        for (node, direction) in order_by {
            let exprs = match by_number(node, outputs)? {
                Some(output) => vec![output.slot.read()],
                None if node.is_all() && order_by.len() == 1 => {
                    outputs.iter().map(|output| output.slot.read()).collect()
                }
                None => vec![self.expression(node, scope)?],
            };
            keys.extend(exprs.into_iter().map(|expr| SortKey {
                expr,
                direction: *direction,
                at: node.at,
            }));
        }
        Ok(keys)
    }

    fn limited(&mut self, mut relation: Relation, query: &Query) -> Result<Relation> {
        if let Some(node) = query.limit.as_ref().or(query.offset.as_ref()) {
            check_sees_all_rows(&relation.plan, node.at, "LIMIT or OFFSET", LIMIT_REMEDY)?;
            let skip = self.row_count(query.offset.as_ref())?.unwrap_or(0);
            let take = self.row_count(query.limit.as_ref())?;
            relation.plan = relation.plan.then(Step::Limit { skip, take });
        }
        Ok(relation)
    }

    fn row_count(&mut self, node: Option<&Node>) -> Result<Option<usize>> {
        let Some(node) = node else { return Ok(None) };
        let count = self.expression(node, &mut Scope::default())?;
        match count.value() {
            Some(Value::Int(number @ 0..)) if count.ty == Type::Int => Ok(Some(*number as usize)),
            _ => Err(node
                .at
                .refuse("this must be a constant int that is not negative")),
        }
    }

    fn values(&mut self, nodes: &[Vec<Node>], at: Position) -> Result<Relation> {
        let mut cells = Vec::new();
        for row in nodes {
            if row.len() != nodes[0].len() {
                return Err(row[0]
                    .at
                    .refuse("all rows of VALUES must have the same length"));
            }
            cells.push(self.expressions(row, &mut Scope::default())?);
        }
        let mut rows = vec![Vec::new(); nodes.len()];
        let mut columns = Vec::new();
        for place in 0..nodes[0].len() {
            let ty = common_type(
                cells.iter().map(|row| &row[place].ty),
                wider_without_parsing,
            )
            .map_err(|cause| at.refuse(cause))?;
            for (row, exprs) in rows.iter_mut().zip(&cells) {
                let value = cast(exprs[place].clone(), &ty)
                    .ok()
                    .and_then(|expr| expr.value().cloned());
                row.push(
                    value.ok_or_else(|| at.refuse("VALUES takes only constants that are valid"))?,
                );
            }
            columns.push(Named::new(
                format!("col{}", place + 1),
                self.ids.slot(ty),
                at,
            ));
        }
        Ok(Relation {
            plan: Plan::Values {
                columns: slots_of(&columns),
                rows,
            },
            columns,
        })
    }

    fn combine(
        &mut self,
        combination: Combination,
        mut sides: [Relation; 2],
        at: Position,
    ) -> Result<Relation> {
        if combination == Combination::UnionAll {
            if sides[0].plan.reads_source() != sides[1].plan.reads_source() {
                let cause = "one side's rows would come again with each batch";
                return Err(at.refuse(format!(
                    "both sides of UNION ALL must read `source`, or {cause}"
                )));
            }
            return self.union(sides, at);
        }
        for side in &sides {
            check_combination(Rows::of(&side.plan), at)?;
        }
        // Each row is marked with its side, so that one grouping tells which sides have it.
        for (side, is_right) in sides.iter_mut().zip([false, true]) {
            let mark = self.ids.slot(Type::Boolean);
            side.columns.push(Named::new("", mark.clone(), at));
            let plan = std::mem::replace(&mut side.plan, Plan::one_row());
            side.plan = plan.then(Step::Compute(vec![(
                mark,
                Expr::constant(is_right, Type::Boolean),
            )]));
        }
        let mut union = self.union(sides, at)?;
        let mark = union.columns.remove(union.columns.len() - 1).slot;
        let (only_right, any_right) = (self.ids.slot(Type::Boolean), self.ids.slot(Type::Boolean));
        let measure =
            |primitive, output: &Slot| Measure::new(primitive, vec![mark.read()], output.clone());
        let mut relation = self.distinct(
            union,
            vec![
                measure(Primitive::Min, &only_right),
                measure(Primitive::Max, &any_right),
            ],
        )?;
        let is_kept = match combination {
            Combination::Intersect => {
                operators::apply("<>", vec![only_right.read(), any_right.read()])
            }
            Combination::Except => operators::apply("NOT", vec![any_right.read()]),
            Combination::Union | Combination::UnionAll => return Ok(relation),
        };
        relation.plan = relation.plan.then(Step::Filter(vec![
            is_kept.map_err(|cause| at.refuse(cause))?,
        ]));
        Ok(relation)
    }

    fn union(&mut self, sides: [Relation; 2], at: Position) -> Result<Relation> {
        let [left, right] = &sides;
        if left.columns.len() != right.columns.len() {
            return Err(at.refuse("both sides must have the same number of columns"));
        }
        let mut columns = Vec::new();
        for (one, other) in left.columns.iter().zip(&right.columns) {
            let ty = common_type([&one.slot.ty, &other.slot.ty], wider)
                .map_err(|cause| other.at.refuse(cause))?;
            columns.push(Named {
                table: None,
                slot: self.ids.slot(ty),
                ..one.clone()
            });
        }
        let mut branches = Vec::new();
        for side in sides {
            let casts = side
                .columns
                .iter()
                .zip(&columns)
                .map(|(own, common)| cast(own.slot.read(), &common.slot.ty));
            let casts = casts
                .collect::<Result<_, _>>()
                .map_err(|cause| at.refuse(cause))?;
            branches.push(side.plan.with_columns(casts, &mut self.ids));
        }
        Ok(Relation {
            plan: Plan::Union {
                branches,
                columns: slots_of(&columns),
            },
            columns,
        })
    }

    fn distinct(&mut self, relation: Relation, measures: Vec<Measure>) -> Result<Relation> {
        let mut columns = relation.columns;
        let keys = columns
            .iter()
            .map(|column| as_key(column.slot.read(), column.at));
        let (plan, keys) = relation
            .plan
            .with_columns(keys.collect::<Result<_>>()?, &mut self.ids);
        for (column, key) in columns.iter_mut().zip(&keys) {
            column.slot = key.clone();
        }
        Ok(Relation {
            plan: plan.then(Step::Aggregate { keys, measures }),
            columns,
        })
    }
}

fn slots_of(columns: &[Named]) -> Vec<Slot> {
    columns.iter().map(|column| column.slot.clone()).collect()
}

/// The item that a bare number means in `ORDER BY` or `GROUP BY`. None if the node is no number.
pub fn by_number<'i, T>(node: &Node, items: &'i [T]) -> Result<Option<&'i T>> {
    let Syntax::Literal(Value::Int(number), Type::Int) = node.syntax else {
        return Ok(None);
    };
    let item = usize::try_from(number - 1)
        .ok()
        .and_then(|place| items.get(place));
    item.map(Some).ok_or_else(|| {
        node.at
            .refuse(format!("the select list has no column {number}"))
    })
}

pub fn sort(plan: Plan, keys: Vec<SortKey>) -> Result<Plan> {
    let Some(first) = keys.first() else {
        return Ok(plan);
    };
    check_sees_all_rows(&plan, first.at, "ORDER BY", ORDER_REMEDY)?;
    let mut order = Vec::new();
    for key in keys {
        order.push((as_key(key.expr, key.at)?, key.direction));
    }
    Ok(plan.then(Step::Sort(order)))
}
