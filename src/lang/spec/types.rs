//! What a field accepts.

use super::words::{Kind, Open, Word};
use crate::base::diagnostic::Code;
use crate::base::human;
use crate::lang::expr::{Dimension, Mismatch, Quantity, Value};

/// File sizes and draws stay within the integers that an `f64` holds exactly.
const MAX_SIZE: u64 = 1 << 53;
/// Sums of times stay far inside 64 bits of nanoseconds.
const MAX_SECONDS: i128 = 2400 * 3600;
/// At this ratio, a 4 KiB block still has enough bytes that differ from any other block.
const MAX_FACTOR: u64 = 100;
const MAX_AXES: usize = 31;
const MAX_NUMBER: u64 = 1_000_000;
const MAX_ITEMS: usize = 256;

#[derive(Clone, Copy, Debug)]
pub enum Type {
    Bool,
    Text,
    Texts,
    Words(&'static [&'static str]),
    /// A whole number from the first bound to the second.
    Count(u64, u64),
    /// A size from one byte to this many.
    Size(u64),
    Time,
    Ratio,
    /// A multiplier of at least 1.
    Factor,
    /// A number from 0 to a million, which need not be whole.
    Number,
    /// A list that is not empty. A single value stands for a list of one.
    List(&'static Type),
    Popularity,
    Transforms,
    /// The plural types take a value or a distribution of them.
    Sizes,
    Times,
    Lengths,
    /// Like `Sizes`, but a fixed size may be zero.
    SizesOrZero,
    Rate,
    Bandwidth,
    /// A number of events a second, with or without `/s`.
    Frequency,
    Shift,
    /// A number of steps or epochs, or a time.
    Period,
    Shape,
    Stream,
    Block(Kind),
    Blocks(Kind),
    /// A list of `field` or `KIND.field`, which is taken literally rather than evaluated.
    Patterns,
    Pattern,
    /// The name of a division, `warning` or `invalid`, which is also taken literally.
    Outcome,
    /// An expression that is evaluated for each workload or run that is judged.
    Formula,
    Or(&'static Type, &'static [&'static str]),
}

impl Type {
    pub fn words(&self) -> &'static [&'static str] {
        match *self {
            Self::Words(words) | Self::Or(_, words) => words,
            _ => &[],
        }
    }

    /// The distance between two neighbouring values, for the types in which `suggest` can search for a value.
    pub fn step(&self) -> Option<Quantity> {
        match self {
            Self::Count(..) | Self::Lengths => Some(Quantity::count(1)),
            Self::Size(_) | Self::Sizes | Self::SizesOrZero => Some(Quantity::new(1, Dimension::SIZE)),
            Self::Time | Self::Times => Some(Quantity::new((1, 1_000_000), Dimension::TIME)),
            Self::Or(other, _) => other.step(),
            _ => None,
        }
    }

    pub fn describe(&self) -> String {
        match self {
            Self::Bool => "`true` or `false`".into(),
            Self::Text => "text in quotes".into(),
            Self::Texts => "a list of texts".into(),
            Self::Words(words) => human::quoted(*words, "or"),
            Self::Count(..) => "a whole number".into(),
            Self::Size(_) => "a size".into(),
            Self::Time => "a time".into(),
            Self::Ratio => "a percentage".into(),
            Self::Factor => format!("a number from 1 to {MAX_FACTOR}"),
            Self::Number => "a number".into(),
            Self::List(item) => format!("{}, or a list of them", item.describe()),
            Self::Popularity => "`zipf(s)` or `hot(40%, gets: 80%)`".into(),
            Self::Transforms => "a list of columns, each piped through kernels".into(),
            Self::Sizes | Self::SizesOrZero => "a size or a distribution".into(),
            Self::Times => "a time or a distribution".into(),
            Self::Lengths => "a whole number or a distribution".into(),
            Self::Rate => "a rate, such as `200/s` or `100 MB/s`".into(),
            Self::Bandwidth => "a bandwidth, such as `12.5 GB/s`".into(),
            Self::Frequency => "a number a second, such as `200_000` or `150/s`".into(),
            Self::Period => "whole steps or epochs, or a time, such as `500 steps` or `30 min`".into(),
            Self::Shift => "a number of ranks, or of hosts as in `1 host`".into(),
            Self::Shape => "a list of whole numbers".into(),
            Self::Stream => "a dataset or a stream".into(),
            Self::Block(kind) => format!("the name of one `{kind}` block"),
            Self::Blocks(kind) => format!("a list of `{kind}` blocks"),
            Self::Patterns => "a list of `field`, `KIND.field` or `BLOCK.field`".into(),
            Self::Pattern => "`field`, `KIND.field` or `BLOCK.field`".into(),
            Self::Outcome => "a division, `warning` or `invalid`".into(),
            Self::Formula => "an expression over what is judged".into(),
            Self::Or(other, words) => format!("{}, or {}", other.describe(), human::quoted(*words, "or")),
        }
    }

    /// Checks a value for the field `name`, and returns it in the form that the field holds.
    pub fn admit(&self, name: &str, value: &Value) -> Result<Value, Mismatch> {
        let wrong = |code| Mismatch::new(code, self.describe());
        match (*self, value) {
            (_, Value::Word(word)) if self.words().contains(word) => return Ok(value.clone()),
            // In `phase verify { decode = verify }` the name finds the block, but means the word.
            (_, Value::Block(block)) if let Some(word) = self.words().iter().find(|word| **word == &*block.name) => {
                return Ok(Value::Word(word));
            }
            (_, Value::Text(text)) if self.words().contains(&&**text) => {
                return Err(wrong(Code::WrongType).help(format!("write `{text}` without quotes")));
            }
            (Self::Words(words), Value::Hints(_)) if words.contains(&"mpiio") => {}
            (Self::Words(words), Value::Keep(_)) if words == Open::WORDS => {}
            (Self::Or(other, _), Value::Number(_)) => return other.admit(name, value),
            (Self::Bool, Value::Bool(_)) | (Self::Text, Value::Text(_)) => {}
            (Self::Texts, Value::Text(_)) => return Ok(Value::List([value.clone()].into())),
            (Self::Texts, Value::List(items)) if items.iter().all(|item| matches!(item, Value::Text(_))) => {}
            (Self::Count(min, max), _) => {
                return without_unit(name, value).expect_count(min..=max).map(Value::count);
            }
            (Self::Size(max), _) => _ = value.expect_size(1..=max)?,
            (Self::Time, _) if time(value)?.is_zero() => return Err(Mismatch::new(Code::OutOfRange, "above zero")),
            (Self::Time, _) => {}
            (Self::Ratio, _) => return value.expect_ratio().map(Value::Number),
            (Self::Sizes | Self::Times | Self::Lengths, Value::Distribution(distribution)) => {
                self.admit_parameter(distribution.parameters[0], true)?;
                self.admit_parameter(distribution.parameters[1], false)?;
            }
            (Self::SizesOrZero, Value::Number(size))
                if size.is_zero()
                    && matches!(size.dimension, Dimension::PLAIN | Dimension::SIZE)
                    && !size.is_percent =>
            {
                return Ok(Value::Number(Quantity::new(0, Dimension::SIZE)));
            }
            (Self::SizesOrZero, _) => return Self::Sizes.admit(name, value),
            (Self::Sizes, Value::Number(_)) => _ = value.expect_size(1..=MAX_SIZE)?,
            (Self::Times, Value::Number(_)) => _ = time(value)?,
            (Self::Lengths, Value::Number(_)) => _ = value.expect_count(1..=MAX_SIZE)?,
            (Self::Rate, Value::Number(rate)) => match rate.dimension {
                Dimension::BANDWIDTH | Dimension::FREQUENCY if rate.to_f64() >= 0.001 => {}
                Dimension::BANDWIDTH | Dimension::FREQUENCY => {
                    return Err(Mismatch::new(Code::OutOfRange, "at least 0.001/s"));
                }
                Dimension::PLAIN => return Err(wrong(Code::MissingUnit)),
                _ => return Err(wrong(Code::Dimension)),
            },
            (Self::Bandwidth, Value::Number(rate)) if rate.dimension == Dimension::BANDWIDTH => {
                return Self::Rate.admit(name, value);
            }
            (Self::Frequency, Value::Number(rate))
                if matches!(rate.dimension, Dimension::PLAIN | Dimension::FREQUENCY) && !rate.is_percent =>
            {
                return Self::Rate.admit(name, &Value::Number(Quantity::new(rate.amount, Dimension::FREQUENCY)));
            }
            (Self::Period, Value::Number(period))
                if matches!(period.dimension, Dimension::STEPS | Dimension::EPOCHS) =>
            {
                Value::Number(Quantity::new(period.amount, Dimension::PLAIN)).expect_count(1..=Value::MAX)?;
            }
            (Self::Period, Value::Number(period)) if period.dimension == Dimension::TIME => {
                return Self::Time.admit(name, value);
            }
            (Self::Number, Value::Number(number)) if number.dimension == Dimension::PLAIN => {
                if number.is_negative() || *number > Quantity::count(MAX_NUMBER) {
                    return Err(Mismatch::new(Code::OutOfRange, "a number from 0 to 1,000,000"));
                }
            }
            (Self::List(_), Value::List(items)) if !(1..=MAX_ITEMS).contains(&items.len()) => {
                return Err(Mismatch::new(Code::OutOfRange, format!("a list of 1 to {MAX_ITEMS} values")));
            }
            (Self::List(ty), Value::List(items)) => {
                return items.iter().map(|item| ty.admit(name, item)).collect::<Result<_, _>>().map(Value::List);
            }
            (Self::List(ty), _) => return Ok(Value::List([ty.admit(name, value)?].into())),
            (Self::Bandwidth | Self::Period, Value::Number(number)) => {
                return Err(wrong(if number.dimension == Dimension::PLAIN {
                    Code::MissingUnit
                } else {
                    Code::Dimension
                }));
            }
            (Self::Formula, _) | (Self::Popularity, Value::Popularity(_)) => {}
            (Self::Factor, Value::Number(factor)) if factor.dimension == Dimension::PLAIN && !factor.is_percent => {
                if *factor < Quantity::count(1) || *factor > Quantity::count(MAX_FACTOR) {
                    return Err(wrong(Code::OutOfRange));
                }
            }
            (Self::Transforms, Value::Chain(_)) => return Ok(Value::List([value.clone()].into())),
            (Self::Transforms, Value::List(items))
                if !items.is_empty() && items.iter().all(|item| matches!(item, Value::Chain(_))) => {}
            (Self::Shift, Value::Number(_)) => _ = without_unit("hosts", value).expect_count(0..=Value::MAX)?,
            (Self::Shape, Value::List(axes)) => {
                let whole = axes.iter().all(|axis| axis.expect_count(1..=MAX_SIZE).is_ok());
                if !whole || axes.len() > MAX_AXES {
                    let expected = format!("a list of up to {MAX_AXES} whole numbers, each at least 1");
                    return Err(Mismatch::new(Code::OutOfRange, expected));
                }
            }
            (Self::Stream, _) if let Some(stream) = value.as_stream() => return Ok(Value::Stream(stream)),
            (Self::Block(kind), Value::Block(block)) if block.kind == kind.word() => {}
            (Self::Blocks(kind), Value::List(items))
                if items.iter().all(|item| matches!(item, Value::Block(block) if block.kind == kind.word())) => {}
            _ => return Err(wrong(Code::WrongType)),
        }
        Ok(value.clone())
    }

    /// The first parameter is a mean or a lower bound, and so has the same limits as a value.
    fn admit_parameter(&self, parameter: Quantity, is_first: bool) -> Result<(), Mismatch> {
        let value = Value::Number(parameter);
        let checked = match self {
            Self::Sizes => value.expect_size(u64::from(is_first)..=MAX_SIZE).map(drop),
            Self::Times => time(&value).map(drop),
            _ if parameter.dimension == Dimension::PLAIN => {
                Value::Number(parameter.floor()).expect_count(0..=MAX_SIZE).map(drop)
            }
            _ => Err(Mismatch::new(Code::Dimension, "a plain number")),
        };
        checked.map_err(|mismatch| Mismatch {
            expected: format!("a distribution around {}", mismatch.expected),
            ..mismatch
        })
    }
}

/// Drops a redundant unit: `steps = 500 steps` means the same as `steps = 500`.
fn without_unit(name: &str, value: &Value) -> Value {
    match (name, value) {
        ("steps", Value::Number(Quantity { dimension: Dimension::STEPS, amount, .. }))
        | ("epochs", Value::Number(Quantity { dimension: Dimension::EPOCHS, amount, .. }))
        | ("hosts", Value::Number(Quantity { dimension: Dimension::HOSTS, amount, .. })) => {
            Value::Number(Quantity::new(*amount, Dimension::PLAIN))
        }
        _ => value.clone(),
    }
}

fn time(value: &Value) -> Result<Quantity, Mismatch> {
    let time = value.expect_quantity(Dimension::TIME)?;
    let longest = Quantity::new(MAX_SECONDS, Dimension::TIME);
    if time.is_negative() || time > longest {
        return Err(Mismatch::new(Code::OutOfRange, format!("a time from 0 s to {longest}")));
    }
    Ok(time)
}
