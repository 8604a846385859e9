//! The mistakes that show in a flow's query before its tables' columns are known.
//!
//! A flow's source may not exist until its stream has run, and a mistake should be reported before
//! that. Binding finds all of these too.

use std::rc::Rc;

use foldhash::{HashMap, HashSet};

use super::names::column_name;
use super::query::{LIMIT_REMEDY, ORDER_REMEDY};
use super::{NEEDS_A_NAME, Result, SOURCE, USE_UPSERT, no_such_table, reads_no_source};
use crate::functions::{self, aggregates, generators};
use crate::plan::{JoinKind, Plan};
use crate::refusal::Position;
use crate::syntax::{
    self, Body, Combination, FromItem, FunctionCall, Node, Origin, Query, Select, Syntax,
};
use crate::table::TableName;
use crate::types::same_name;

pub fn check_query(text: &str, lookups: &[&str]) -> Result<()> {
    let mut walk = Walk {
        lookups,
        ..Walk::default()
    };
    let (query, _) = syntax::parse_query(text)?;
    match walk.query(&query)? {
        Rows::OfSource => check_names(&query),
        Rows::Other => Err(reads_no_source()),
    }
}

pub fn check_condition(text: &str) -> Result<()> {
    Walk::default().node(&syntax::parse_expression(text)?, Rows::OfSource)
}

/// Where a step's rows come from.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Rows {
    Other,
    OfSource,
}

impl Rows {
    pub fn of(plan: &Plan) -> Self {
        if plan.reads_source() {
            Self::OfSource
        } else {
            Self::Other
        }
    }

    /// Refuses a step that needs all rows at once, if a flow would give it only a batch.
    pub fn check_all_seen(self, at: Position, step: &str, remedy: &str) -> Result<()> {
        let cause = "would make the result depend on how the source's rows fall into batches";
        match self {
            Self::OfSource => Err(at.refuse(format!("{step} {cause}; {remedy}"))),
            Self::Other => Ok(()),
        }
    }
}

pub(super) fn check_join(kind: JoinKind, left: Rows, right: Rows, at: Position) -> Result<()> {
    left.min(right)
        .check_all_seen(at, "a join of `source` with itself", USE_UPSERT)?;
    let step = "a join that keeps a lookup's rows by whether `source` matches them";
    let remedy = "put `source` on the left of a LEFT JOIN";
    if matches!(kind, JoinKind::Right | JoinKind::Full) {
        left.check_all_seen(at, step, remedy)?;
    }
    if !matches!(kind, JoinKind::Right | JoinKind::Inner) {
        right.check_all_seen(at, step, remedy)?;
    }
    Ok(())
}

/// For every combination but `UNION ALL`.
pub(super) fn check_combination(rows: Rows, at: Position) -> Result<()> {
    let remedy = format!("UNION ALL is allowed, and {USE_UPSERT}");
    rows.check_all_seen(at, "UNION, INTERSECT or EXCEPT", &remedy)
}

/// The first select list names a query's columns.
fn check_names(query: &Query) -> Result<()> {
    let select = match &query.body {
        Body::Select(select) => select,
        Body::Parenthesized(first) | Body::Combined(_, first, _) => return check_names(first),
        Body::Values(_) => return Ok(()),
    };
    for item in &select.items {
        let names_itself = match &item.syntax {
            Syntax::Star { .. } => true,
            Syntax::Call(call) => generators::find(&call.name).is_some(),
            _ => column_name(item).is_some(),
        };
        if !names_itself {
            return Err(item.at.refuse(NEEDS_A_NAME));
        }
    }
    Ok(())
}

/// What is shared within the tree is visited once.
#[derive(Default)]
struct Walk<'a> {
    lookups: &'a [&'a str],
    seen_queries: HashMap<*const Query, Rows>,
    seen_nodes: HashSet<*const Node>,
}

impl Walk<'_> {
    fn shared_query(&mut self, query: &Rc<Query>) -> Result<Rows> {
        if let Some(rows) = self.seen_queries.get(&Rc::as_ptr(query)) {
            return Ok(*rows);
        }
        let rows = self.query(query)?;
        self.seen_queries.insert(Rc::as_ptr(query), rows);
        Ok(rows)
    }

    fn query(&mut self, query: &Query) -> Result<Rows> {
        let rows = match &query.body {
            Body::Select(select) => self.select(select, query.at)?,
            Body::Parenthesized(inner) => self.query(inner)?,
            Body::Values(rows) => {
                self.nodes(rows.iter().flatten(), Rows::Other)?;
                Rows::Other
            }
            Body::Combined(combination, left, right) => {
                let rows = self.query(left)?.max(self.query(right)?);
                if *combination != Combination::UnionAll {
                    check_combination(rows, query.at)?;
                }
                rows
            }
        };
        if let Some((key, _)) = query.order_by.first() {
            rows.check_all_seen(key.at, "ORDER BY", ORDER_REMEDY)?;
        }
        if let Some(count) = query.limit.as_ref().or(query.offset.as_ref()) {
            rows.check_all_seen(count.at, "LIMIT or OFFSET", LIMIT_REMEDY)?;
        }
        Ok(rows)
    }

    fn select(&mut self, select: &Select, at: Position) -> Result<Rows> {
        let rows = match &select.from {
            Some(from) => self.relation(from)?,
            None => Rows::Other,
        };
        if select.is_distinct {
            rows.check_all_seen(at, "DISTINCT", USE_UPSERT)?;
        }
        if let Some(key) = select.group_by.first().or(select.having.as_ref()) {
            rows.check_all_seen(key.at, "GROUP BY or an aggregate", USE_UPSERT)?;
        }
        self.nodes(select.items.iter().chain(&select.filter), rows)?;
        self.nodes(select.group_by.iter().chain(&select.having), rows)?;
        Ok(rows)
    }

    fn relation(&mut self, item: &FromItem) -> Result<Rows> {
        match &item.origin {
            Origin::Table(name) => self.table(name, item.at),
            Origin::Query(query) => self.shared_query(query),
            Origin::Generator { input, call, .. } => {
                let rows = match input {
                    Some(input) => self.relation(input)?,
                    None => Rows::Other,
                };
                self.node(call, rows)?;
                Ok(rows)
            }
            Origin::Join(join) => {
                let (left, right) = (self.relation(&join.left)?, self.relation(&join.right)?);
                check_join(join.kind, left, right, item.at)?;
                self.nodes(&join.on, left.max(right))?;
                Ok(left.max(right))
            }
        }
    }

    fn table(&self, name: &TableName, at: Position) -> Result<Rows> {
        match name {
            TableName::Name(name) if same_name(name, SOURCE) => Ok(Rows::OfSource),
            TableName::Name(name) if self.lookups.iter().any(|it| same_name(it, name)) => {
                Ok(Rows::Other)
            }
            TableName::Name(name) => {
                let known = self.lookups.iter().copied().chain([SOURCE]);
                Err(no_such_table(name, at, known))
            }
            TableName::Location(_) => Err(at.refuse(
                "a flow's query cannot name a location, so give it a name with `lookups.NAME`",
            )),
        }
    }

    fn nodes<'n>(&mut self, nodes: impl IntoIterator<Item = &'n Node>, rows: Rows) -> Result<()> {
        for node in nodes {
            self.node(node, rows)?;
        }
        Ok(())
    }

    fn node(&mut self, node: &Node, rows: Rows) -> Result<()> {
        match &node.syntax {
            Syntax::Literal(..) | Syntax::Name(_) | Syntax::Star { .. } => Ok(()),
            Syntax::Field(inner, _)
            | Syntax::Cast(inner, ..)
            | Syntax::Lambda(_, inner)
            | Syntax::Alias(inner, _) => self.node(inner, rows),
            Syntax::Operator(_, operands) => self.nodes(operands, rows),
            Syntax::Call(call) => self.call(call, node.at, rows),
            Syntax::Shared(inner) => {
                if self.seen_nodes.insert(Rc::as_ptr(inner)) {
                    self.node(inner, rows)?;
                }
                Ok(())
            }
            Syntax::Subquery(query) => self.subquery(query, node.at),
            Syntax::InSubquery(sought, query) => {
                self.node(sought, rows)?;
                self.subquery(query, node.at)
            }
        }
    }

    fn subquery(&mut self, query: &Rc<Query>, at: Position) -> Result<()> {
        let rows = self.shared_query(query)?;
        rows.check_all_seen(at, "a subquery on `source`", USE_UPSERT)
    }

    fn call(&mut self, call: &FunctionCall, at: Position, rows: Rows) -> Result<()> {
        if aggregates::find(&call.name).is_some() {
            let step = match call.over {
                Some(_) => "a window function",
                None => "GROUP BY or an aggregate",
            };
            rows.check_all_seen(at, step, USE_UPSERT)?;
        } else if generators::find(&call.name).is_none() {
            functions::find(&call.name).map_err(|cause| at.refuse(cause))?;
        }
        self.nodes(&call.args, rows)
    }
}
