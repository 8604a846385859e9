//! Resolves a query's names and types, and turns it into a plan.

mod calls;
mod expressions;
mod from;
mod grouping;
mod names;
pub mod outline;
mod query;
mod scope;
mod select;

use std::rc::Rc;

use arrow::datatypes::{DataType, Schema};

use self::scope::{Named, Scope};
use crate::cast::cast;
use crate::expr::{Expr, Slot};
use crate::plan::{Ids, Plan, Planned, Subquery};
use crate::refusal::{Position, Refusal, suggestion};
use crate::syntax::{self, Node, Query};
use crate::table::Table;
use crate::types::{Type, same_name};

/// Bounds the work of planning. `WITH` queries and some functions are copied wherever they are
/// used, so a short text can stand for a huge tree.
const MAX_NODES: usize = 200_000;

type Result<T, E = Refusal> = std::result::Result<T, E>;

/// Rows, and the names under which a query sees their columns.
struct Relation {
    plan: Plan,
    columns: Vec<Named>,
}

#[derive(Default)]
struct Binder<'t> {
    /// Only a flow has one.
    source: Option<&'t Schema>,
    tables: &'t [Table],
    ids: Ids,
    subqueries: Vec<Subquery>,
    depth: usize,
    node_count: usize,
    random_call_count: usize,
    random_queries: Vec<Rc<Query>>,
}

pub fn flow_query(text: &str, source: &Schema, lookups: &[Table]) -> Result<Planned> {
    let mut binder = Binder {
        source: Some(source),
        tables: lookups,
        ..Binder::default()
    };
    let relation = binder.query(&syntax::parse_query(text)?.0)?;
    if !relation.plan.reads_source() {
        return Err(reads_no_source());
    }
    for (place, column) in relation.columns.iter().enumerate() {
        if column.is_unnamed {
            return Err(column.at.refuse(NEEDS_A_NAME));
        }
        if relation.columns[..place]
            .iter()
            .any(|earlier| same_name(&earlier.name, &column.name))
        {
            return Err(column
                .at
                .refuse(format!("two columns are named `{}`", column.name)));
        }
    }
    binder.finish(relation)
}

pub fn report(text: &str, tables: &[Table]) -> Result<Planned> {
    let mut binder = Binder {
        tables,
        ..Binder::default()
    };
    let relation = binder.query(&syntax::parse_query(text)?.0)?;
    binder.finish(relation)
}

/// The condition, and the columns that it reads, each with its place in the schema.
pub fn condition(text: &str, schema: &Schema) -> Result<(Expr, Vec<(usize, Slot)>)> {
    on_each_row(text, schema, |binder, node, scope| {
        binder.condition(node, scope)
    })
}

/// Like `condition`, for a value that is cast to a column's type.
pub fn formula(text: &str, schema: &Schema, to: &DataType) -> Result<(Expr, Vec<(usize, Slot)>)> {
    on_each_row(text, schema, |binder, node, scope| {
        let unsupported = || node.at.refuse(format!("the type {to} is not supported"));
        let ty = Type::from_arrow(to).ok_or_else(unsupported)?;
        cast(binder.expression(node, scope)?, &ty).map_err(|cause| node.at.refuse(cause))
    })
}

fn on_each_row(
    text: &str,
    schema: &Schema,
    bind: impl FnOnce(&mut Binder, &Node, &mut Scope) -> Result<Expr>,
) -> Result<(Expr, Vec<(usize, Slot)>)> {
    let node = syntax::parse_expression(text)?;
    let mut binder = Binder::default();
    let (mut slots, columns) = binder.columns_of(schema, node.at)?;
    let expr = bind(&mut binder, &node, &mut Scope::of(&columns))?;
    if !binder.subqueries.is_empty() {
        return Err(node
            .at
            .refuse("a condition cannot have a subquery, so put that in the query"));
    }
    let read = expr.columns();
    slots.retain(|(_, slot)| read.contains(&slot.id));
    Ok((expr, slots))
}

impl Binder<'_> {
    fn finish(self, relation: Relation) -> Result<Planned> {
        let mut outputs = Vec::new();
        for column in relation.columns {
            if column.slot.ty.contains(Type::is_interval) {
                return Err(column
                    .at
                    .refuse("a column cannot be an interval, so cast it to BIGINT or STRING"));
            }
            outputs.push((column.name, column.slot));
        }
        let plan = relation
            .plan
            .pruned_to(outputs.iter().map(|(_, slot)| slot));
        Ok(Planned {
            plan,
            outputs,
            subqueries: self.subqueries,
        })
    }

    /// Binds what lies one level deeper in the tree.
    fn nested<T>(&mut self, at: Position, bind: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.node_count += 1;
        if self.depth > syntax::MAX_DEPTH || self.node_count > MAX_NODES {
            return Err(at.refuse("the query is too large, or nested too deeply"));
        }
        self.depth += 1;
        let bound = bind(self);
        self.depth -= 1;
        bound
    }
}

/// Refuses a step that needs all rows at once, if a flow would give it only a batch.
fn check_sees_all_rows(plan: &Plan, at: Position, step: &str, remedy: &str) -> Result<()> {
    outline::Rows::of(plan).check_all_seen(at, step, remedy)
}

fn no_such_table<'a>(name: &str, at: Position, known: impl Iterator<Item = &'a str>) -> Refusal {
    let nearest = suggestion(name, known);
    at.refuse(format!("there is no table `{name}`{nearest}"))
}

fn reads_no_source() -> Refusal {
    Position::START.refuse("a flow's query must read `source`")
}

/// What a flow's query calls the table that it follows.
const SOURCE: &str = "source";

const NEEDS_A_NAME: &str = "this column needs a name, so add AS and one";
const USE_UPSERT: &str = "to keep one row for each key, use write = \"upsert\"";
