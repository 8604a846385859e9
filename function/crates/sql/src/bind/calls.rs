//! Calls of functions, generators and aggregates.

use super::names::own_name;
use super::scope::{Named, Scope};
use super::{Binder, Result};
use crate::expr::{Expr, Op};
use crate::functions::aggregates::{self, Aggregate, Measurer};
use crate::functions::rankings::RANKINGS;
use crate::functions::{self, Call, Function, generators, grouping_key, lambdas};
use crate::plan::{Direction, Frame, FrameEdge, Step, Window};
use crate::refusal::{Position, Refusal};
use crate::syntax::{FunctionCall, Node, Over, Syntax};
use crate::types::{Type, same_name};

/// The steps that add a generator's rows, and the columns that those have.
pub struct Generated {
    pub steps: [Step; 2],
    pub columns: Vec<Named>,
}

fn refuse_call(call: &FunctionCall, at: Position, cause: impl std::fmt::Display) -> Refusal {
    at.refuse(format!("`{}`: {cause}", call.name))
}

impl Binder<'_> {
    pub fn call(&mut self, call: &FunctionCall, at: Position, scope: &mut Scope) -> Result<Expr> {
        if let Some(aggregate) = aggregates::find(&call.name) {
            return self.aggregate(aggregate, call, at, scope);
        }
        if generators::find(&call.name).is_some() {
            return Err(refuse_call(
                call,
                at,
                "it must stand alone in a select list, or follow LATERAL VIEW",
            ));
        }
        let function = functions::find(&call.name).map_err(|cause| at.refuse(cause))?;
        let expr = self.plain_call(function, call, at, scope)?;
        self.random_call_count += usize::from(expr.is_random());
        Ok(expr)
    }

    fn plain_call(
        &mut self,
        function: &Function,
        call: &FunctionCall,
        at: Position,
        scope: &mut Scope,
    ) -> Result<Expr> {
        if call.is_distinct || call.ignores_nulls || call.filter.is_some() || call.over.is_some() {
            return Err(refuse_call(
                call,
                at,
                "it is no aggregate or window function",
            ));
        }
        let arguments = self.arguments(function, call, at, scope)?;
        (function.plan)(arguments).map_err(|cause| refuse_call(call, at, cause))
    }

    fn arguments<Planner>(
        &mut self,
        function: &Function<Planner>,
        call: &FunctionCall,
        at: Position,
        scope: &mut Scope,
    ) -> Result<Call> {
        let mut bound = Call::new(function.name(), Vec::new());
        for node in &call.args {
            let expr = match &node.syntax {
                Syntax::Star { of, except } if bound.name == "count" && !call.is_distinct => {
                    if !of.is_empty() || !except.is_empty() || call.args.len() > 1 {
                        return Err(refuse_call(call, at, "it takes only a bare `*`"));
                    }
                    Expr::constant(true, Type::Boolean)
                }
                Syntax::Star { of, except } => {
                    for (name, expr) in scope.expand(of, except, node.at)? {
                        bound.arg_names.push(Some(name));
                        bound.args.push(expr);
                    }
                    continue;
                }
                Syntax::Lambda(names, body) => {
                    let types = lambdas::parameter_types(&bound, names.len());
                    self.lambda(
                        names,
                        types.map_err(|cause| refuse_call(call, node.at, cause))?,
                        body,
                        scope,
                    )?
                }
                Syntax::Alias(aliased, _) => self.expression(aliased, scope)?,
                _ => self.expression(node, scope)?,
            };
            bound.arg_names.push(own_name(node));
            bound.args.push(expr);
        }
        function
            .check_count(bound.args.len())
            .map_err(|cause| refuse_call(call, at, cause))?;
        Ok(bound)
    }

    fn lambda(
        &mut self,
        names: &[String],
        types: Vec<Type>,
        body: &Node,
        scope: &mut Scope,
    ) -> Result<Expr> {
        if let [one, other] = names
            && same_name(one, other)
        {
            return Err(body
                .at
                .refuse(format!("two of this lambda's parameters are named `{one}`")));
        }
        let outer_count = scope.parameters.len();
        scope.parameters.extend(names.iter().cloned().zip(types));
        let body = self.expression(body, scope)?;
        scope.parameters.truncate(outer_count);
        let ty = body.ty.clone();
        Ok(Expr::new(Op::Lambda(names.len()), vec![body], ty))
    }

    /// None if the node is no call of a generator. `names` replace its columns' own.
    pub fn generator(
        &mut self,
        node: &Node,
        is_outer: bool,
        names: &[String],
        input: &[Named],
    ) -> Result<Option<Generated>> {
        let Syntax::Call(call) = &node.syntax else {
            return Ok(None);
        };
        let Some(function) = generators::find(&call.name) else {
            return Ok(None);
        };
        let refuse = |cause| refuse_call(call, node.at, cause);
        let mut array = self.plain_call(function, call, node.at, &mut Scope::of(input))?;
        if is_outer {
            array = generators::outer(array).map_err(refuse)?;
        }
        let fields = generators::columns(&array).map_err(refuse)?;
        if !names.is_empty() && names.len() != fields.len() {
            return Err(refuse(format!(
                "it gives {} columns, but {} are named",
                fields.len(),
                names.len()
            )));
        }
        let element = self.ids.slot(Type::Struct(fields.clone()));
        let (mut computed, mut columns) = (Vec::new(), Vec::new());
        for (index, field) in fields.into_iter().enumerate() {
            let slot = self.ids.slot(field.ty.clone());
            columns.push(Named::new(
                names.get(index).unwrap_or(&field.name),
                slot.clone(),
                node.at,
            ));
            computed.push((slot, element.read().field(index, field.ty)));
        }
        let steps = [Step::Generate { array, element }, Step::Compute(computed)];
        Ok(Some(Generated { steps, columns }))
    }

    fn aggregate(
        &mut self,
        function: &Aggregate,
        call: &FunctionCall,
        at: Position,
        scope: &mut Scope,
    ) -> Result<Expr> {
        check_modifiers(call).map_err(|cause| refuse_call(call, at, cause))?;
        // The arguments see the input's columns, and no alias or lambda around the call.
        let mut inner = Scope {
            collected: scope.collected.take(),
            ..Scope::of(scope.input)
        };
        let arguments = self.arguments(function, call, at, &mut inner)?;
        let filter = call
            .filter
            .as_ref()
            .map(|filter| self.condition(filter, &mut inner))
            .transpose()?;
        let window = call
            .over
            .as_ref()
            .map(|over| self.window(over, &mut inner))
            .transpose()?;
        let Some(mut collected) = inner.collected else {
            return Err(refuse_call(
                call,
                at,
                "a function of many rows is not allowed here",
            ));
        };
        let mut measurer = Measurer {
            ids: &mut self.ids,
            is_distinct: call.is_distinct,
            filter,
            ignores_nulls: call.ignores_nulls,
            frame: window.as_ref().map(|window| window.frame),
            measures: Vec::new(),
        };
        let expr = (function.plan)(arguments, &mut measurer)
            .map_err(|cause| refuse_call(call, at, cause))?;
        for measure in measurer.measures {
            match &window {
                Some(window) => collected.windows.push((measure, window.clone(), at)),
                None => collected.aggregates.push((measure, at)),
            }
        }
        scope.collected = Some(collected);
        Ok(expr)
    }

    fn window(&mut self, over: &Over, scope: &mut Scope) -> Result<Window> {
        let mut partition_by = Vec::new();
        for node in &over.partition_by {
            partition_by.push(as_key(self.expression(node, scope)?, node.at)?);
        }
        let mut order_by: Vec<(Expr, Direction)> = Vec::new();
        for (node, direction) in &over.order_by {
            order_by.push((as_key(self.expression(node, scope)?, node.at)?, *direction));
        }
        let default_frame = Frame {
            counts_rows: order_by.is_empty(),
            start: FrameEdge::Unbounded,
            end: if order_by.is_empty() {
                FrameEdge::Unbounded
            } else {
                FrameEdge::Offset(0)
            },
        };
        Ok(Window {
            partition_by,
            order_by,
            frame: over.frame.unwrap_or(default_frame),
        })
    }
}

/// The value by which rows are grouped or sorted.
pub fn as_key(expr: Expr, at: Position) -> Result<Expr> {
    expr.ty
        .check_comparable()
        .map_err(|cause| at.refuse(cause))?;
    Ok(grouping_key(expr))
}

fn check_modifiers(call: &FunctionCall) -> Result<(), &'static str> {
    let is_ranking = RANKINGS
        .iter()
        .any(|function| function.is_called(&call.name));
    let can_ignore_nulls = [
        "first",
        "first_value",
        "any_value",
        "last",
        "last_value",
        "lag",
        "lead",
    ]
    .contains(&call.name.as_str());
    match &call.over {
        _ if call.ignores_nulls && !can_ignore_nulls => Err("it does not take IGNORE NULLS"),
        Some(_) if call.is_distinct || call.filter.is_some() => {
            Err("DISTINCT and FILTER are not supported with OVER")
        }
        Some(over) if is_ranking && over.frame.is_some() => Err("it does not take a frame"),
        Some(over) if !over.order_by.is_empty() => Ok(()),
        Some(Over {
            frame: Some(Frame {
                counts_rows: false, ..
            }),
            ..
        }) => Err("RANGE needs ORDER BY"),
        _ if is_ranking => Err("it needs OVER (ORDER BY ...)"),
        _ => Ok(()),
    }
}
