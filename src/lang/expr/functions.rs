//! The built-in functions.

use std::sync::Arc;

use super::arguments::{Argument, Arguments, Signature};
use super::hints::Hints;
use super::operators::{alike, division_by_zero, overflow};
use super::quantity::{Dimension, Quantity};
use super::value::{Distribution, Mismatch, Shape, Value};
use crate::base::diagnostic::{Code, Diagnostic, Span};
use crate::base::random::Popularity;

pub const FUNCTIONS: &[Signature] = &[
    Signature { name: "min", doc: "The smallest value.", labels: &[], usage: "`min(a, b)` or `min(list)`" },
    Signature { name: "max", doc: "The largest value.", labels: &[], usage: "`max(a, b)` or `max(list)`" },
    Signature { name: "floor", doc: "Rounds down.", labels: &[], usage: "`floor(x)`" },
    Signature { name: "ceil", doc: "Rounds up.", labels: &[], usage: "`ceil(x)`" },
    Signature { name: "mod", doc: "The remainder of a division.", labels: &[], usage: "`mod(a, b)`" },
    Signature { name: "all", doc: "Whether every value is true.", labels: &[], usage: "`all(list)`" },
    Signature { name: "any", doc: "Whether some value is true.", labels: &[], usage: "`any(list)`" },
    Signature { name: "count", doc: "The length of a list.", labels: &[], usage: "`count(list)`" },
    Signature { name: "sum", doc: "The sum of a list.", labels: &[], usage: "`sum(list)`" },
    Signature {
        name: "mean",
        doc: "The mean of a list, or a distribution's nominal mean.",
        labels: &[],
        usage: "`mean(list)` or `mean(distribution)`",
    },
    Signature { name: "stdev", doc: "The standard deviation of a list.", labels: &[], usage: "`stdev(list)`" },
    Signature { name: "skip", doc: "A list without its first values.", labels: &[], usage: "`skip(list, 1)`" },
    Signature {
        name: "record",
        doc: "A set of named metrics, for a `score`.",
        labels: &[],
        usage: "`record(au: x, runs: 5)`",
    },
    Signature {
        name: "normal",
        doc: "A normal distribution.",
        labels: &["mean", "stdev"],
        usage: "`normal(100 kB, stdev: 10 kB)`",
    },
    Signature {
        name: "lognormal",
        doc: "A lognormal distribution with the given mean and standard deviation.",
        labels: &["mean", "stdev"],
        usage: "`lognormal(100 kB, stdev: 10 kB)`",
    },
    Signature {
        name: "uniform",
        doc: "A uniform distribution between two bounds.",
        labels: &["lo", "hi"],
        usage: "`uniform(1 kB, 20 kB)`",
    },
    Signature {
        name: "zipf",
        doc: "A Zipf popularity: with `zipf(s)`, the k-th most popular item is drawn in proportion to `1 / k^s`.",
        labels: &[],
        usage: "`zipf(1.1)`",
    },
    Signature {
        name: "hot",
        doc: "A hot-spot popularity: with `hot(40%, gets: 80%)`, 40% of the items get 80% of the draws.",
        labels: &["gets"],
        usage: "`hot(40%, gets: 80%)`",
    },
    Signature {
        name: "mpiio",
        doc: "Collective MPI-IO, with hints.",
        labels: &["collective", "aggregators", "buffer", "stripes", "stripe_size"],
        usage: "`mpiio(aggregators: 4, buffer: 16 MiB)`",
    },
    Signature {
        name: "keep",
        doc: "A value of `open`: with `keep(16)`, a worker keeps open the 16 files that it used last.",
        labels: &[],
        usage: "`keep(16)`",
    },
    Signature {
        name: "some",
        doc: "A random choice of columns, given as a percentage or a count. All ranks and epochs get the same columns.",
        labels: &[],
        usage: "`some(dense, 10%)` or `some(\"ids_*\", 12)`",
    },
];

/// At this exponent the most popular item already takes all but a thousandth of the draws.
const MAX_ZIPF_EXPONENT: u64 = 10;

pub fn signature(name: &Span) -> Result<&'static Signature, Diagnostic> {
    FUNCTIONS.iter().find(|function| function.name == name.text()).ok_or_else(|| {
        Diagnostic::new(Code::UnknownFunction, format!("there is no function `{}`", name.text()))
            .at(name, "unknown function")
            .choices(name.text(), FUNCTIONS.iter().map(|function| function.name))
    })
}

/// The value of a call that has an unknown argument. It is `None` if all are known, or if the call can still be
/// evaluated.
pub fn despite_unknown(name: &str, arguments: &[Value]) -> Option<Value> {
    let unknown = arguments.iter().find_map(Value::first_unknown)?;
    match (name, arguments) {
        ("count", [Value::List(_)]) | ("skip", [Value::List(_), Value::Number(_)]) => None,
        ("skip", [list @ Value::Unknown(_), _]) => Some(list.clone()),
        ("all" | "any", [Value::List(items)]) if items.contains(&Value::Bool(name == "any")) => {
            Some(Value::Bool(name == "any"))
        }
        _ => Some(Value::unknown(&unknown.needs)),
    }
}

pub fn apply(mut arguments: Arguments) -> Result<Value, Diagnostic> {
    let call = arguments.call;
    let exact = |number: Option<Quantity>| number.map(Value::Number).ok_or_else(|| overflow(&call.span));
    let value = match call.name.text() {
        name @ ("min" | "max") => extreme(&mut arguments, name == "max")?,
        "floor" => Value::Number(arguments.required("number")?.check(roundable)?.floor()),
        "ceil" => Value::Number(arguments.required("number")?.check(roundable)?.negated().floor().negated()),
        "mod" => {
            let left = arguments.required("dividend")?;
            let right = arguments.required("divisor")?;
            let (dividend, divisor) = pair("take the remainder of", &left, &right)?;
            if divisor.is_zero() {
                return Err(division_by_zero(&right.span));
            }
            exact(dividend.over(divisor).and_then(|ratio| dividend.minus(ratio.floor().times(divisor)?)))?
        }
        "all" => Value::Bool(!arguments.required("list")?.check(booleans)?.contains(&false)),
        "any" => Value::Bool(arguments.required("list")?.check(booleans)?.contains(&true)),
        "count" => Value::count(arguments.required("list")?.check(list)?.len() as u64),
        "sum" => exact(sum(&arguments.required("list")?.check(numbers)?))?,
        "mean" => match arguments.required("list")? {
            Argument { value: Value::Distribution(distribution), .. } => Value::Number(distribution.mean),
            Argument { value: fixed @ Value::Number(_), .. } => fixed,
            other => exact(mean(&other.check(some_numbers)?))?,
        },
        "stdev" => exact(stdev(&arguments.required("list")?.check(some_numbers)?))?,
        "skip" => {
            let items = arguments.required("list")?.check(list)?;
            let count = arguments.required("count")?.check(|value| value.expect_count(0..=Value::MAX))?;
            Value::List(items.iter().skip(count as usize).cloned().collect())
        }
        "normal" => distribution(Shape::Normal, &arguments.required("mean")?, &arguments.required("stdev")?)?,
        "lognormal" => distribution(Shape::Lognormal, &arguments.required("mean")?, &arguments.required("stdev")?)?,
        "uniform" => distribution(Shape::Uniform, &arguments.required("lo")?, &arguments.required("hi")?)?,
        "some" => super::columns::some(&mut arguments)?,
        "mpiio" => Value::Hints(Arc::new(Hints::of(&mut arguments)?)),
        "keep" => Value::Keep(arguments.required("files")?.check(|files| files.expect_count(1..=Value::MAX))?),
        "zipf" => Value::Popularity(arguments.required("exponent")?.check(zipf)?),
        _ => Value::Popularity(Popularity::Hot {
            share: arguments.required("share")?.check(hot_share)?,
            gets: arguments.required("gets")?.check(Value::expect_ratio)?.to_f64(),
        }),
    };
    arguments.finish()?;
    Ok(value)
}

fn pair(verb: &str, left: &Argument, right: &Argument) -> Result<(Quantity, Quantity), Diagnostic> {
    alike(verb, (&left.value, &left.span), (&right.value, &right.span))
}

fn extreme(arguments: &mut Arguments, largest: bool) -> Result<Value, Diagnostic> {
    let first = arguments.required("values")?;
    let mut candidates = Vec::new();
    while let Some(other) = arguments.positional() {
        candidates.extend(<[Quantity; 2]>::from(pair("compare", &first, &other)?));
    }
    if candidates.is_empty() {
        candidates = first.check(some_numbers)?;
    }
    candidates.sort_by_key(|candidate| candidate.amount);
    Ok(Value::Number(candidates[if largest { candidates.len() - 1 } else { 0 }]))
}

fn roundable(value: &Value) -> Result<Quantity, Mismatch> {
    match value {
        Value::Number(number) if number.dimension != Dimension::TIME => Ok(*number),
        _ => {
            Err(Mismatch::new(Code::WrongType, "a number or a size").help("to round a time: `floor(t / 1 ms) * 1 ms`"))
        }
    }
}

fn list(value: &Value) -> Result<Arc<[Value]>, Mismatch> {
    match value {
        Value::List(items) => Ok(items.clone()),
        _ => Err(Mismatch::new(Code::WrongType, "a list")),
    }
}

fn booleans(value: &Value) -> Result<Vec<bool>, Mismatch> {
    let boolean = |item: &Value| match item {
        Value::Bool(value) => Ok(*value),
        _ => Err(Mismatch::new(Code::WrongType, "a list of booleans")),
    };
    list(value)?.iter().map(boolean).collect()
}

fn numbers(value: &Value) -> Result<Vec<Quantity>, Mismatch> {
    let items = list(value)?;
    let number = |item: &Value| match (item, &items[0]) {
        (Value::Number(number), Value::Number(first)) if number.dimension == first.dimension => Ok(*number),
        _ => Err(Mismatch::new(Code::WrongType, "a list of numbers of one dimension")),
    };
    items.iter().map(number).collect()
}

fn some_numbers(value: &Value) -> Result<Vec<Quantity>, Mismatch> {
    let numbers = numbers(value)?;
    if numbers.is_empty() {
        return Err(Mismatch::new(Code::OutOfRange, "a list with at least one number"));
    }
    Ok(numbers)
}

fn sum(numbers: &[Quantity]) -> Option<Quantity> {
    let Some((first, rest)) = numbers.split_first() else { return Some(Quantity::count(0)) };
    rest.iter().try_fold(*first, |sum, number| sum.plus(*number))
}

fn mean(numbers: &[Quantity]) -> Option<Quantity> {
    sum(numbers)?.over(Quantity::count(numbers.len() as u64))
}

/// The population standard deviation. A square root is seldom a fraction, so it is rounded to twelve digits.
fn stdev(numbers: &[Quantity]) -> Option<Quantity> {
    let mean = mean(numbers)?;
    let squares = numbers.iter().map(|number| number.minus(mean).map(|gap| gap.to_f64() * gap.to_f64()));
    let variance = squares.sum::<Option<f64>>()? / numbers.len() as f64;
    Some(Quantity { amount: Quantity::parse(&format!("{:.11e}", variance.sqrt()))?.amount, ..mean })
}

fn distribution(shape: Shape, left: &Argument, right: &Argument) -> Result<Value, Diagnostic> {
    let (first, second) = pair("make one distribution of", left, right)?;
    let out_of_range =
        |argument: &Argument, expected: String| Err(argument.reject(Mismatch::new(Code::OutOfRange, expected)));
    match shape {
        _ if first.is_negative() => return out_of_range(left, "at least zero".into()),
        _ if second.is_negative() => return out_of_range(right, "at least zero".into()),
        Shape::Lognormal if first.is_zero() => return out_of_range(left, "above zero".into()),
        Shape::Uniform if second < first => return out_of_range(right, format!("at least {first}")),
        _ => {}
    }
    let mean = match shape {
        Shape::Uniform => mean(&[first, second]).ok_or_else(|| overflow(&right.span))?,
        _ => first,
    };
    Ok(Value::Distribution(Arc::new(Distribution { shape, parameters: [first, second], mean })))
}

fn zipf(value: &Value) -> Result<Popularity, Mismatch> {
    let exponent = value.expect_quantity(Dimension::PLAIN)?;
    if exponent.is_negative() || exponent > Quantity::count(MAX_ZIPF_EXPONENT) {
        return Err(Mismatch::new(Code::OutOfRange, format!("from 0 to {MAX_ZIPF_EXPONENT}")));
    }
    Ok(Popularity::Zipf { exponent: exponent.to_f64() })
}

fn hot_share(value: &Value) -> Result<f64, Mismatch> {
    let share = value.expect_ratio()?.to_f64();
    if share == 0.0 || share == 1.0 {
        return Err(Mismatch::new(Code::OutOfRange, "above 0% and below 100%"));
    }
    Ok(share)
}
