//! The functions of many rows.
//!
//! DataFusion's functions of the same names differ from Spark's in their types, in overflow and in
//! where NaN goes. So each function here asks DataFusion only for [`Primitive`]s on which the two
//! agree, and makes Spark's answer of those.

use super::arithmetic::{Operation, on_decimals, taking_number};
use super::conditional::coalesce;
use super::operators::{apply, grouping_key, is_not_null};
use super::rankings::RANKINGS;
use super::{Bound, Call, Function, arrays, math};
use crate::cast::cast;
use crate::expr::Expr;
use crate::plan::{Direction, Frame, FrameEdge, Ids, Measure, Primitive};
use crate::types::{Field, MAX_PRECISION, Type};
use crate::value::{Failure, Value, canonical_float};

pub type Aggregate = Function<fn(Call, &mut Measurer) -> Bound>;

pub const fn aggregate(
    usage: &'static str,
    gives: &'static str,
    plan: fn(Call, &mut Measurer) -> Bound,
) -> Aggregate {
    Function { usage, gives, plan }
}

pub const AGGREGATES: &[Aggregate] = &[
    aggregate(
        "count(value[, ...])",
        "The number of rows where no value is null. `count(*)` counts all.",
        count,
    ),
    aggregate(
        "count_if(condition)",
        "The number of rows where it is true",
        |call, measurer| {
            measurer.only_where(call.taking(&[Type::Boolean])?.args.remove(0))?;
            measurer.measure(
                Primitive::Count,
                vec![Expr::constant(true, Type::Boolean)],
                Type::Long,
            )
        },
    ),
    aggregate("sum(number)", "The sum", |call, measurer| {
        sum(taking_number(call)?.args.remove(0), measurer)
    }),
    aggregate("avg|mean(number)", "The mean", average),
    aggregate(
        "median(number)",
        "The middle value, as a double",
        |call, measurer| of_doubles(Primitive::Median, call, measurer),
    ),
    aggregate("min(value)", "The least value", |mut call, measurer| {
        extreme(Primitive::Min, call.args.remove(0), measurer)
    }),
    aggregate("max(value)", "The greatest value", |mut call, measurer| {
        extreme(Primitive::Max, call.args.remove(0), measurer)
    }),
    aggregate(
        "min_by(value, order)",
        "The value in the row with the least order",
        |call, measurer| best_by(Primitive::Min, call.args, measurer),
    ),
    aggregate(
        "max_by(value, order)",
        "The value in the row with the greatest order",
        |call, measurer| best_by(Primitive::Max, call.args, measurer),
    ),
    aggregate(
        "bool_and|every(condition)",
        "Whether it is true wherever it is not null",
        |call, measurer| {
            measurer.measure(
                Primitive::Min,
                call.taking(&[Type::Boolean])?.args,
                Type::Boolean,
            )
        },
    ),
    aggregate(
        "bool_or|any|some(condition)",
        "Whether it is true in any row",
        |call, measurer| {
            measurer.measure(
                Primitive::Max,
                call.taking(&[Type::Boolean])?.args,
                Type::Boolean,
            )
        },
    ),
    aggregate(
        "first|first_value|any_value(value[, ignore_nulls])",
        "The value in the first row",
        |call, measurer| pick(Primitive::First, call, measurer),
    ),
    aggregate(
        "last|last_value(value[, ignore_nulls])",
        "The value in the last row",
        |call, measurer| pick(Primitive::Last, call, measurer),
    ),
    aggregate(
        "collect_list|array_agg(value)",
        "An array of the values that are not null",
        collect,
    ),
    aggregate(
        "collect_set(value)",
        "The same, without repeats",
        |call, measurer| {
            measurer.is_distinct = true;
            collect(call, measurer)
        },
    ),
    aggregate(
        "variance|var_samp(number)",
        "The variance of a sample",
        |call, measurer| of_doubles(Primitive::SampleVariance, call, measurer),
    ),
    aggregate(
        "var_pop(number)",
        "The variance of a population",
        |call, measurer| of_doubles(Primitive::PopulationVariance, call, measurer),
    ),
    aggregate(
        "stddev|stddev_samp|std(number)",
        "The standard deviation of a sample",
        |call, measurer| square_root(of_doubles(Primitive::SampleVariance, call, measurer)?),
    ),
    aggregate(
        "stddev_pop(number)",
        "The standard deviation of a population",
        |call, measurer| square_root(of_doubles(Primitive::PopulationVariance, call, measurer)?),
    ),
];

/// The aggregate or the window function of this name.
pub fn find(name: &str) -> Option<&'static Aggregate> {
    let mut all = AGGREGATES.iter().chain(RANKINGS);
    all.find(|function| function.is_called(name))
}

/// Collects the measures that one call needs, with what the call says after its arguments.
pub struct Measurer<'i> {
    pub ids: &'i mut Ids,
    pub is_distinct: bool,
    pub filter: Option<Expr>,
    pub ignores_nulls: bool,
    /// None unless the call has `OVER`.
    pub frame: Option<Frame>,
    pub measures: Vec<Measure>,
}

impl Measurer<'_> {
    pub fn measure(&mut self, primitive: Primitive, mut args: Vec<Expr>, ty: Type) -> Bound {
        for arg in args.iter_mut().filter(|arg| arg.value().is_none()) {
            if self.is_distinct {
                arg.ty.check_comparable()?;
                *arg = grouping_key(arg.clone());
            }
            if let Some(filter) = &self.filter {
                // DataFusion evaluates the argument also for rows that the filter drops.
                *arg = apply("CASE", vec![filter.clone(), arg.clone()])?;
            }
        }
        let output = self.ids.slot(ty);
        self.measures.push(Measure {
            is_distinct: self.is_distinct,
            filter: self.filter.clone(),
            ignores_nulls: self.ignores_nulls,
            ..Measure::new(primitive, args, output.clone())
        });
        Ok(output.read())
    }

    /// DataFusion subtracts the rows that leave such a frame, which for doubles loses digits.
    fn has_moving_start(&self) -> bool {
        self.frame
            .is_some_and(|frame| !matches!(frame.start, FrameEdge::Unbounded))
    }

    fn only_where(&mut self, condition: Expr) -> Result<(), String> {
        let conditions = self.filter.take().into_iter().chain([condition]);
        self.filter = Some(apply("AND", conditions.collect())?);
        Ok(())
    }
}

fn count(mut call: Call, measurer: &mut Measurer) -> Bound {
    if call.args.len() > 1 || call.ty(0) == Type::Null {
        let fields = call.args.iter().map(|arg| Field::new("", arg.ty.clone()));
        let ty = Type::Struct(fields.collect());
        call.args =
            vec![Call::new("all", call.args).strict(ty, |args| Ok(Value::List(args.to_vec())))?];
    }
    measurer.measure(Primitive::Count, call.args, Type::Long)
}

fn sum(number: Expr, measurer: &mut Measurer) -> Bound {
    let Some((precision, scale)) = number.ty.digits() else {
        return sum_of_doubles(cast(number, &Type::Double)?, measurer);
    };
    // Integers are summed as decimals, since DataFusion's sum of integers wraps around.
    let wide = Type::Decimal(MAX_PRECISION.min(precision + 10), scale);
    let ty = if number.ty.is_integer() {
        Type::Long
    } else {
        wide.clone()
    };
    let decimal = cast(number, &Type::Decimal(precision, scale))?;
    cast(measurer.measure(Primitive::Sum, vec![decimal], wide)?, &ty)
}

fn sum_of_doubles(number: Expr, measurer: &mut Measurer) -> Bound {
    if !measurer.has_moving_start() {
        return measurer.measure(Primitive::Sum, vec![number], Type::Double);
    }
    if matches!(
        measurer.frame,
        Some(Frame {
            end: FrameEdge::Unbounded,
            ..
        })
    ) {
        return Err("this frame is not supported for doubles, so reverse its order".into());
    }
    let numbers = collect(Call::new("collect_list", vec![number]), measurer)?;
    Call::new("sum", vec![numbers]).strict(Type::Double, |args| {
        let numbers = args[0].list();
        let sum = numbers.iter().fold(0.0, |sum, number| sum + number.float());
        Ok((!numbers.is_empty()).then_some(sum).into())
    })
}

fn average(call: Call, measurer: &mut Measurer) -> Bound {
    let number = if call.ty(0).is_decimal() {
        call
    } else {
        call.taking(&[Type::Double])?
    }
    .args
    .remove(0);
    let count = measurer.measure(Primitive::Count, vec![number.clone()], Type::Long)?;
    let Type::Decimal(precision, scale) = number.ty else {
        return apply("/", vec![sum(number, measurer)?, count]);
    };
    let ty = Type::Decimal(
        MAX_PRECISION.min(precision + 4),
        MAX_PRECISION.min(scale + 4),
    );
    Call::new("avg", vec![sum(number, measurer)?, count]).strict(ty.clone(), move |args| {
        let mean = on_decimals(
            Operation::Divide,
            (args[0].digits(), scale),
            (args[1].digits(), 0),
            &ty,
        );
        mean.ok_or_else(|| Failure::overflow(&ty))
    })
}

fn of_doubles(primitive: Primitive, call: Call, measurer: &mut Measurer) -> Bound {
    if measurer.has_moving_start() {
        return Err("it is supported only for a frame that starts at UNBOUNDED PRECEDING".into());
    }
    measurer.measure(primitive, call.taking(&[Type::Double])?.args, Type::Double)
}

fn square_root(number: Expr) -> Bound {
    math::unary(Call::new("sqrt", vec![number]), f64::sqrt)
}

fn extreme(primitive: Primitive, value: Expr, measurer: &mut Measurer) -> Bound {
    let ty = value.ty.clone();
    if ty.is_nested() {
        return best_by(primitive, vec![value.clone(), value], measurer);
    }
    if !ty.is_float() {
        return measurer.measure(primitive, vec![value], ty);
    }
    // Floats go as integers of the same order, in which NaN is the greatest.
    let flip = |bits: i64| if bits < 0 { bits ^ i64::MAX } else { bits };
    let ordinal = Call::new("ordinal", vec![value]).strict(Type::Long, move |args| {
        let number = args[0].float();
        Ok(flip(
            if number.is_nan() {
                canonical_float(number)
            } else {
                number
            }
            .to_bits() as i64,
        )
        .into())
    })?;
    let extreme = measurer.measure(primitive, vec![ordinal], Type::Long)?;
    Call::new("from ordinal", vec![extreme]).strict(ty, move |args| {
        Ok(f64::from_bits(flip(args[0].int()) as u64).into())
    })
}

fn best_by(primitive: Primitive, mut args: Vec<Expr>, measurer: &mut Measurer) -> Bound {
    if measurer.frame.is_some() {
        return Err("it is not supported with OVER".into());
    }
    let order = args.remove(1);
    order.ty.check_comparable()?;
    measurer.only_where(is_not_null(order.clone())?)?;
    measurer.is_distinct = false;
    let ty = args[0].ty.clone();
    let best = measurer.measure(Primitive::First, args, ty)?;
    let is_ascending = primitive == Primitive::Min;
    for measure in &mut measurer.measures {
        measure.order_by = vec![(
            grouping_key(order.clone()),
            Direction {
                is_ascending,
                nulls_first: is_ascending,
            },
        )];
    }
    Ok(best)
}

fn pick(primitive: Primitive, call: Call, measurer: &mut Measurer) -> Bound {
    let mut call = call.or_default(1, measurer.ignores_nulls, Type::Boolean);
    let Value::Bool(ignores_nulls) = *call.constant(1)? else {
        return Err("argument 2 must be true or false".into());
    };
    measurer.ignores_nulls = ignores_nulls;
    measurer.is_distinct = false;
    let ty = call.ty(0);
    measurer.measure(primitive, vec![call.args.remove(0)], ty)
}

fn collect(call: Call, measurer: &mut Measurer) -> Bound {
    measurer.ignores_nulls = true;
    let ty = Type::array(call.ty(0));
    let values = measurer.measure(Primitive::Collect, call.args, ty)?;
    coalesce(Call::new(
        "coalesce",
        vec![values, arrays::array(Call::new("array", Vec::new()))?],
    ))
}
