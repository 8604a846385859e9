//! Making arrays, and taking them apart.

use super::arithmetic::signed_place;
use super::call::function;
use super::time_arithmetic::Span;
use super::{Bound, Call, Function, maps};
use crate::cast::cast;
use crate::coercion::{cast_all, unify};
use crate::time::DAY;
use crate::types::{Field, Type, Unit};
use crate::value::{Evaluated, Failure, Value, bounded_length};

pub const FUNCTIONS: &[Function] = &[
    function("array([value, ...])", "An array of the values", array),
    function(
        "size|cardinality(collection)",
        "The number of an array's elements or a map's entries",
        |call| match call.ty(0) {
            Type::Map(..) => size(call),
            _ => array_size(call),
        },
    ),
    function("array_size(array)", "The number of elements", array_size),
    function(
        "get(array, index)",
        "The element at an index from 0, or null if there is none",
        |call| {
            let ty = call.element(0)?;
            call.taking_at(1, &Type::Int)?.strict(ty, |args| {
                Ok(at_index(args[0].list(), args[1].int()).into())
            })
        },
    ),
    function(
        "element_at(collection, place)",
        "A map's value, or the element at a place from 1. A negative place counts from the end.",
        |call| {
            element_at(call, |args| {
                at_place(args)?.ok_or_else(|| out_of_bounds(args))
            })
        },
    ),
    function(
        "try_element_at(collection, place)",
        "The same, or null if the array is too short",
        |call| element_at(call, |args| Ok(at_place(args)?.into())),
    ),
    function(
        "slice(array, start, length)",
        "A part of the array, from a place as in `element_at`",
        |call| {
            let ty = Type::array(call.element(0)?);
            call.taking(&[ty.clone(), Type::Int, Type::Int])?
                .strict(ty, slice)
        },
    ),
    function(
        "flatten(arrays)",
        "The arrays in an array, joined. It is null if any of them is.",
        |call| match call.element(0)? {
            ty @ Type::Array(_) => call.strict(ty, |args| Ok(joined(args[0].list()))),
            other => Err(format!(
                "expected an array of arrays, but found one of {other}"
            )),
        },
    ),
    function(
        "array_compact(array)",
        "The array without its nulls",
        |call| {
            let call = call.taking_null_array()?;
            let ty = Type::array(call.element(0)?);
            call.strict(ty, |args| {
                Ok(args[0]
                    .list()
                    .iter()
                    .filter(|item| !item.is_null())
                    .cloned()
                    .collect())
            })
        },
    ),
    function(
        "array_join(array, separator[, for_null])",
        "The elements as one text, without the nulls unless there is a text for them",
        |call| {
            if call.args[1..]
                .iter()
                .any(|arg| !matches!(arg.ty, Type::String | Type::Null))
            {
                return Err("the separator must be text".into());
            }
            call.taking(&[Type::array(Type::String), Type::String, Type::String])?
                .strict(Type::String, |args| {
                    let items = args[0].list().iter().filter_map(|item| {
                        if item.is_null() {
                            args.get(2)
                        } else {
                            Some(item)
                        }
                    });
                    Ok(items
                        .map(Value::text)
                        .collect::<Vec<_>>()
                        .join(args[1].text())
                        .into())
                })
        },
    ),
    function(
        "array_repeat(value, count)",
        "An array of the value, this many times",
        |call| {
            let ty = Type::array(call.ty(0));
            call.taking_at(1, &Type::Int)?
                .lenient(ty, |args| match args[1] {
                    Value::Int(count) => {
                        bounded_length(i128::from(count) * args[0].extent() as i128)?;
                        Ok(Value::List(vec![args[0].clone(); count.max(0) as usize]))
                    }
                    _ => Ok(Value::Null),
                })
        },
    ),
    function(
        "arrays_zip(array[, ...])",
        "An array of structs, each with the arrays' elements at one place",
        arrays_zip,
    ),
    function(
        "sequence(first, last[, step])",
        "The integers, dates or timestamps from the first to the last",
        sequence,
    ),
];

pub fn array(call: Call) -> Bound {
    let (args, element) = unify(call.args)?;
    Call::new("array", args).lenient(Type::array(element), |args| Ok(Value::List(args.to_vec())))
}

fn array_size(call: Call) -> Bound {
    let call = call.taking_null_array()?;
    call.element(0)?;
    size(call)
}

fn size(call: Call) -> Bound {
    call.strict(Type::Int, |args| Ok(args[0].list().len().into()))
}

fn at_index<'a>(items: &[Value<'a>], index: i64) -> Option<Value<'a>> {
    items.get(usize::try_from(index).ok()?).cloned()
}

/// The index of a place that counts from 1, or from the end.
fn index_of(place: i64, items: &[Value]) -> Result<i64, Failure> {
    match place {
        0 => Err(Failure::raised(
            "places in an array count from 1, so there is no place 0",
        )),
        1.. => Ok(place - 1),
        _ => Ok(items.len() as i64 + place),
    }
}

fn at_place<'a>(args: &[Value<'a>]) -> Result<Option<Value<'a>>, Failure> {
    Ok(at_index(
        args[0].list(),
        index_of(signed_place(&args[1])?, args[0].list())?,
    ))
}

fn out_of_bounds(args: &[Value]) -> Failure {
    Failure::Raised(format!(
        "the index {} is outside an array of {} elements",
        args[1].int(),
        args[0].list().len()
    ))
}

/// `array[index]`
pub fn subscript(call: Call) -> Bound {
    if !call.ty(1).is_integer() && call.ty(1) != Type::Null {
        return Err(format!(
            "an index must be an integer, but this is {}",
            call.ty(1)
        ));
    }
    let ty = call.element(0)?;
    // Spark takes the low 32 bits of a long.
    call.strict(ty, |args| {
        at_index(args[0].list(), (args[1].int() as i32).into()).ok_or_else(|| out_of_bounds(args))
    })
}

fn element_at(call: Call, pick: for<'a> fn(&[Value<'a>]) -> Evaluated<'a>) -> Bound {
    if call.entry(0).is_ok() {
        return maps::value_at(maps::with_common_key(call)?);
    }
    if !matches!(call.ty(1), Type::Byte | Type::Short | Type::Int) {
        return Err(format!(
            "the place must be an int, but it is {}",
            call.ty(1)
        ));
    }
    let ty = call.element(0)?;
    call.strict(ty, pick)
}

fn slice<'a>(args: &[Value<'a>]) -> Evaluated<'a> {
    let items = args[0].list();
    let start = usize::try_from(index_of(args[1].int(), items)?).unwrap_or(items.len());
    let length = usize::try_from(args[2].int())
        .map_err(|_| Failure::raised("a slice's length cannot be negative"))?;
    Ok(items.iter().skip(start).take(length).cloned().collect())
}

fn joined<'a>(arrays: &[Value<'a>]) -> Value<'a> {
    if arrays.iter().any(Value::is_null) {
        return Value::Null;
    }
    arrays.iter().flat_map(Value::list).cloned().collect()
}

pub fn concat(call: Call) -> Bound {
    if let Some(other) = call
        .args
        .iter()
        .find(|arg| !matches!(arg.ty, Type::Array(_)))
    {
        return Err(format!("expected only arrays, but found {}", other.ty));
    }
    let (args, ty) = unify(call.args)?;
    Call::new("concat", args).strict(ty, |args| Ok(joined(args)))
}

fn arrays_zip(call: Call) -> Bound {
    let mut fields = Vec::new();
    for (place, name) in call.arg_names.iter().enumerate() {
        fields.push(Field::new(
            name.clone().unwrap_or(place.to_string()),
            call.element(place)?,
        ));
    }
    call.strict(Type::array(Type::Struct(fields)), |args| {
        let length = args
            .iter()
            .map(|array| array.list().len())
            .max()
            .unwrap_or(0);
        let row = |index| {
            args.iter()
                .map(|array| Value::from(array.list().get(index).cloned()))
                .collect::<Value>()
        };
        Ok((0..length).map(row).collect())
    })
}

fn sequence(mut call: Call) -> Bound {
    let step = if call.ty(0).is_datetime() {
        call.args.split_off(2)
    } else {
        Vec::new()
    };
    let has_text = call.args.iter().any(|arg| arg.ty == Type::String);
    let (mut args, ty) = unify(call.args)?;
    let counts_months = match step.first().map(|step| &step.ty) {
        _ if has_text => return Err("text is not supported, so cast it".into()),
        None if ty.is_integer() || ty.is_datetime() => false,
        Some(Type::Interval(first, last)) if ty != Type::Date || *last <= Unit::Day => {
            first.counts_months()
        }
        _ => return Err(format!("it is not supported for {ty} with this step")),
    };
    if ty == Type::Date {
        args = cast_all(args, &Type::TimestampNtz)?;
    }
    args.extend(step);
    let (counted, default_step) = (args[0].ty.clone(), if ty.is_integer() { 1 } else { DAY });
    let values = Call::new("sequence", args).strict(Type::array(counted), move |args| {
        let (first, last) = (args[0].int(), args[1].int());
        let step = args.get(2).map_or(
            if first <= last {
                default_step
            } else {
                -default_step
            },
            Value::int,
        );
        count_up(first, last, step, counts_months)
    })?;
    cast(values, &Type::array(ty))
}

fn count_up(first: i64, last: i64, step: i64, counts_months: bool) -> Evaluated<'static> {
    if first == last {
        return Ok(Value::List(vec![first.into()]));
    }
    if step == 0 || (step > 0) != (last > first) {
        return Err(Failure::raised(
            "the step does not lead from the first value to the last",
        ));
    }
    let (span, least_size) = if counts_months {
        (Span::Months(step), 28 * DAY)
    } else {
        (Span::Micros(step), 1)
    };
    let most_steps =
        (i128::from(last) - i128::from(first)) / (i128::from(step) * i128::from(least_size));
    let mut values = Vec::new();
    for count in 0..bounded_length(most_steps + 1)? {
        let value = span.add(first, count as i64)?;
        if (first.min(last)..=first.max(last)).contains(&value.int()) {
            values.push(value);
        }
    }
    Ok(Value::List(values))
}
