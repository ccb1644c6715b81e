//! Values that name columns of a table, and the kernels that `transform` pipes them through.

use std::fmt;
use std::sync::Arc;

use super::arguments::{Argument, Arguments, Signature};
use super::quantity::{Dimension, Quantity};
use super::stages::{Amount, amount};
use super::value::{Mismatch, Value};
use crate::base::diagnostic::{Code, Diagnostic};

const MAX_BORDERS: u64 = 10_000;
const MAX_CLASSES: u64 = 1024;
const MAX_NGRAM: u64 = 64;

#[derive(Clone, Debug, PartialEq)]
pub enum Pick {
    /// All columns of a `column` block.
    Block(Arc<str>),
    Glob(Arc<str>),
    Some(Arc<Pick>, Amount),
}

/// Some columns, and the kernels that each of them passes through in order.
#[derive(Clone, Debug, PartialEq)]
pub struct Chain {
    pub input: Pick,
    pub kernels: Vec<Kernel>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Kernel {
    Bucketize(Borders),
    Hash { buckets: u64, salt: u64 },
    First(u64),
    Ngram(u64),
    BoxCox(Quantity),
    Logit,
    Clamp(Quantity, Quantity),
    OneHot(u64),
    Intersect(Arc<Chain>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Borders {
    /// This number of borders, evenly spaced from 0 to 1.
    Even(u64),
    Listed(Arc<[Quantity]>),
}

pub const KERNELS: &[Signature] = &[
    Signature {
        name: "bucketize",
        doc: "Replaces each value with its bucket's index: the number of borders below the value.",
        labels: &["borders"],
        usage: "`bucketize(100)` or `bucketize([0, 0.5, 2])`",
    },
    Signature {
        name: "hash",
        doc: "Hashes each id into one of the given number of buckets.",
        labels: &["buckets", "salt"],
        usage: "`hash(1e6)` or `hash(1e6, salt: 7)`",
    },
    Signature { name: "first", doc: "Keeps each row's first values.", labels: &[], usage: "`first(10)`" },
    Signature {
        name: "ngram",
        doc: "Hashes each sequence of the given number of consecutive ids.",
        labels: &[],
        usage: "`ngram(3)`",
    },
    Signature { name: "boxcox", doc: "The Box-Cox transform.", labels: &["lambda"], usage: "`boxcox(0.5)`" },
    Signature { name: "logit", doc: "`ln(p / (1 - p))`.", labels: &[], usage: "`logit`" },
    Signature {
        name: "clamp",
        doc: "Keeps each value between two bounds.",
        labels: &["lo", "hi"],
        usage: "`clamp(-1, 1)`",
    },
    Signature {
        name: "one_hot",
        doc: "One-hot encoding: each id becomes one float for each class, of which one is 1.",
        labels: &["classes"],
        usage: "`one_hot(16)`",
    },
    Signature {
        name: "intersect",
        doc: "Keeps the ids that are also in another column's row.",
        labels: &[],
        usage: "`intersect(history)`",
    },
];

impl Value {
    pub fn as_pick(&self) -> Option<Pick> {
        match self {
            Self::Block(block) if block.kind == "column" => Some(Pick::Block(block.name.clone())),
            Self::Text(glob) => Some(Pick::Glob(glob.clone())),
            Self::Pick(pick) => Some((**pick).clone()),
            _ => None,
        }
    }

    /// Columns without a kernel count as an empty chain.
    pub fn as_chain(&self) -> Option<Arc<Chain>> {
        match self {
            Self::Chain(chain) => Some(chain.clone()),
            other => other.as_pick().map(|input| Arc::new(Chain { input, kernels: Vec::new() })),
        }
    }
}

pub(super) fn not_columns() -> Mismatch {
    Mismatch::new(Code::WrongType, "a `column` block, or a column's name or a glob in quotes")
}

pub(super) fn some(arguments: &mut Arguments) -> Result<Value, Diagnostic> {
    let plain = |value: &Value| value.as_pick().filter(|pick| !matches!(pick, Pick::Some(..))).ok_or_else(not_columns);
    let among = arguments.required("columns")?.check(plain)?;
    Ok(Value::Pick(Arc::new(Pick::Some(Arc::new(among), arguments.required("count")?.check(amount)?))))
}

pub(super) fn kernel(mut arguments: Arguments) -> Result<Kernel, Diagnostic> {
    let up_to = |max: u64| move |value: &Value| value.expect_count(1..=max);
    let number = |argument: &Argument| argument.check(|value| value.expect_quantity(Dimension::PLAIN));
    let kernel = match arguments.call.name.text() {
        "bucketize" => Kernel::Bucketize(arguments.required("borders")?.check(borders)?),
        "hash" => Kernel::Hash {
            buckets: arguments.required("buckets")?.check(up_to(Value::MAX))?,
            salt: arguments
                .labelled("salt")
                .map_or(Ok(0), |salt| salt.check(|value| value.expect_count(0..=u64::MAX)))?,
        },
        "first" => Kernel::First(arguments.required("count")?.check(up_to(Value::MAX))?),
        "ngram" => Kernel::Ngram(arguments.required("length")?.check(up_to(MAX_NGRAM))?),
        "boxcox" => Kernel::BoxCox(number(&arguments.required("lambda")?)?),
        "logit" => Kernel::Logit,
        "clamp" => {
            let low = number(&arguments.required("lo")?)?;
            let high = arguments.required("hi")?;
            if number(&high)? < low {
                return Err(high.reject(Mismatch::new(Code::OutOfRange, format!("at least {low}"))));
            }
            Kernel::Clamp(low, number(&high)?)
        }
        "one_hot" => Kernel::OneHot(arguments.required("classes")?.check(up_to(MAX_CLASSES))?),
        _ => Kernel::Intersect(arguments.required("columns")?.check(|value| value.as_chain().ok_or_else(not_columns))?),
    };
    arguments.finish()?;
    Ok(kernel)
}

fn borders(value: &Value) -> Result<Borders, Mismatch> {
    let Value::List(items) = value else { return value.expect_count(2..=MAX_BORDERS).map(Borders::Even) };
    let listed: Arc<[Quantity]> =
        items.iter().map(|item| item.expect_quantity(Dimension::PLAIN)).collect::<Result<_, _>>()?;
    if listed.is_empty() || !listed.is_sorted_by(|a, b| a < b) {
        return Err(Mismatch::new(Code::OutOfRange, "a list of rising numbers"));
    }
    Ok(Borders::Listed(listed))
}

impl Chain {
    /// The number of kernels, including the kernels of chains that are arguments.
    pub(super) fn weight(&self) -> usize {
        let inner = |kernel: &Kernel| if let Kernel::Intersect(other) = kernel { other.weight() } else { 0 };
        self.kernels.iter().map(|kernel| 1 + inner(kernel)).sum()
    }

    /// Every set of columns that the chain reads.
    pub fn inputs(&self) -> Vec<&Pick> {
        let others = self.kernels.iter().flat_map(|kernel| match kernel {
            Kernel::Intersect(other) => other.inputs(),
            _ => Vec::new(),
        });
        [&self.input].into_iter().chain(others).collect()
    }
}

impl fmt::Display for Pick {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Block(name) => out.write_str(name),
            Self::Glob(glob) => Value::Text(glob.clone()).fmt(out),
            Self::Some(among, amount) => write!(out, "some({among}, {amount})"),
        }
    }
}

impl fmt::Display for Chain {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}", self.input)?;
        self.kernels.iter().try_for_each(|kernel| write!(out, " | {kernel}"))
    }
}

impl fmt::Display for Kernel {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let number = |count: &u64| Quantity::count(*count);
        match self {
            Self::Bucketize(Borders::Even(count)) => write!(out, "bucketize({})", number(count)),
            Self::Bucketize(Borders::Listed(borders)) => {
                write!(out, "bucketize({})", Value::List(borders.iter().copied().map(Value::Number).collect()))
            }
            Self::Hash { buckets, salt: 0 } => write!(out, "hash({})", number(buckets)),
            Self::Hash { buckets, salt } => write!(out, "hash({}, salt: {})", number(buckets), number(salt)),
            Self::First(count) => write!(out, "first({})", number(count)),
            Self::Ngram(length) => write!(out, "ngram({length})"),
            Self::BoxCox(lambda) => write!(out, "boxcox({lambda})"),
            Self::Logit => out.write_str("logit"),
            Self::Clamp(low, high) => write!(out, "clamp({low}, {high})"),
            Self::OneHot(classes) => write!(out, "one_hot({classes})"),
            Self::Intersect(other) => write!(out, "intersect({other})"),
        }
    }
}
