//! What expressions evaluate to, and the checks that convert a value to what a field or an argument expects.

use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;

use super::columns::{Chain, Pick};
use super::hints::Hints;
use super::quantity::{Dimension, Quantity};
use super::record::{Record, Unknown};
use super::stages::Stream;
use crate::base::diagnostic::{Code, Diagnostic, Span};
use crate::base::random::Popularity;
use crate::lang::syntax::tokens::{Class, tokens};

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    None,
    Bool(bool),
    Number(Quantity),
    Text(Arc<str>),
    List(Arc<[Value]>),
    /// A built-in word such as `npz`.
    Word(&'static str),
    Distribution(Arc<Distribution>),
    Popularity(Popularity),
    Hints(Arc<Hints>),
    /// The result of `keep(N)`.
    Keep(u64),
    Block(BlockRef),
    Stream(Arc<Stream>),
    /// The result of `some(...)`.
    Pick(Arc<Pick>),
    Chain(Arc<Chain>),
    Record(Arc<Record>),
    Unknown(Arc<Unknown>),
}

/// Names a block without evaluating it.
#[derive(Clone, Debug)]
pub struct BlockRef {
    /// An index that is valid only in the scope that made this reference.
    pub handle: usize,
    pub kind: &'static str,
    pub name: Arc<str>,
    /// The block's declaration. A copy with some fields replaced, as by `--set`, has the same identity.
    pub identity: Span,
}

impl PartialEq for BlockRef {
    fn eq(&self, other: &Self) -> bool {
        // A saved result declares its accelerator again, and that must still equal the accelerator that the rules name.
        self.identity == other.identity
            || (self.kind == "accelerator" && (self.kind, &self.name) == (other.kind, &other.name))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Normal,
    Lognormal,
    Uniform,
}

/// A distribution as it was written.
#[derive(Clone, Debug, PartialEq)]
pub struct Distribution {
    pub shape: Shape,
    /// The mean and standard deviation, or the two bounds.
    pub parameters: [Quantity; 2],
    pub mean: Quantity,
}

/// Why a value does not suit a field or an argument. The caller adds the source location.
#[derive(Debug)]
pub struct Mismatch {
    pub code: Code,
    pub expected: String,
    pub help: Option<String>,
    /// Spellings with a unit that the user may have meant by a bare number.
    pub meant: Vec<String>,
}

impl Mismatch {
    pub fn new(code: Code, expected: impl Into<String>) -> Self {
        Self { code, expected: expected.into(), help: None, meant: Vec::new() }
    }

    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    pub fn report(self, subject: &str, found: &Value, span: &Span) -> Diagnostic {
        let message = format!("{subject} must be {}", self.expected);
        let error = Diagnostic::new(self.code, message).at(span, format!("this is {}", found.describe()));
        if self.meant.is_empty() {
            return Diagnostic { help: self.help, ..error };
        }
        // An editor must not replace a formula by its value.
        let is_literal = matches!(&tokens(span.text())[..], [only] if only.class == Class::Number);
        let error = error.meant(span.text(), self.meant);
        Diagnostic { fix: if is_literal { error.fix } else { None }, ..error }
    }
}

impl Value {
    /// The largest count or size: sums of two still fit in a `u64`.
    pub const MAX: u64 = 1 << 62;

    pub fn count(count: u64) -> Self {
        Self::Number(Quantity::count(count))
    }

    pub fn describe(&self) -> String {
        let noun = match self {
            Self::None => return "`none`".into(),
            Self::Block(block) => return format!("the {} `{}`", block.kind, block.name),
            Self::List(items) => return format!("a list of {}", items.len()),
            Self::Record(record) => return format!("the record `{}`", record.name),
            Self::Unknown(_) => return "not known yet".into(),
            Self::Bool(_) => "a boolean",
            Self::Number(number) if number.is_percent => "a percentage",
            Self::Number(number) => number.dimension.noun(),
            Self::Text(_) => "text",
            Self::Word(_) => "a word",
            Self::Distribution(_) => "a distribution",
            Self::Popularity(_) => "a popularity",
            Self::Hints(_) => "a way to use MPI-IO",
            Self::Keep(_) => "a way to open files",
            Self::Stream(_) => "a stream",
            Self::Pick(_) => "a choice of columns",
            Self::Chain(_) => "a transform",
        };
        format!("{noun}, `{self}`")
    }

    /// How many values this holds, nested ones included.
    pub(super) fn weight(&self) -> usize {
        match self {
            Self::List(items) => 1 + items.iter().map(Self::weight).sum::<usize>(),
            Self::Text(text) => 1 + text.len() / 256,
            // The rules' facts are records too, but are not counted, because they grow with the series.
            Self::Record(record) if &*record.name == "record" => {
                1 + record.members.iter().map(|(_, member)| member.weight()).sum::<usize>()
            }
            _ => 1,
        }
    }

    pub fn expect_quantity(&self, dimension: Dimension) -> Result<Quantity, Mismatch> {
        let (expected, units): (&str, &[&str]) = match dimension {
            Dimension::SIZE => ("a size, such as `4 KiB`", &["B", "KiB", "MiB"]),
            Dimension::TIME => ("a time, such as `5 ms`", &["ms", "s"]),
            _ => (dimension.noun(), &[]),
        };
        match self {
            Self::Number(number) if number.dimension == dimension => Ok(*number),
            Self::Number(number) if number.dimension == Dimension::PLAIN && !number.is_percent && !units.is_empty() => {
                let mut spellings: Vec<String> = units.iter().map(|unit| format!("{number} {unit}")).collect();
                let in_bytes = Quantity::new(number.amount, dimension).to_string();
                if dimension == Dimension::SIZE && in_bytes != spellings[0] {
                    spellings.splice(1.., [in_bytes]);
                }
                Err(Mismatch { meant: spellings, ..Mismatch::new(Code::MissingUnit, expected) })
            }
            Self::Number(_) => Err(Mismatch::new(Code::Dimension, expected)),
            _ => Err(Mismatch::new(Code::WrongType, expected)),
        }
    }

    pub fn expect_count(&self, range: RangeInclusive<u64>) -> Result<u64, Mismatch> {
        let whole = |code| Mismatch::new(code, "a whole number");
        let number = self.expect_quantity(Dimension::PLAIN).map_err(|mismatch| whole(mismatch.code))?;
        if number.is_percent {
            return Err(whole(Code::WrongType));
        }
        if !number.amount.is_integer() {
            return Err(whole(Code::OutOfRange).help("round it with `floor` or `ceil`"));
        }
        within(number, range)
    }

    /// Expects a size, and rounds it down to whole bytes.
    pub fn expect_size(&self, range: RangeInclusive<u64>) -> Result<u64, Mismatch> {
        within(self.expect_quantity(Dimension::SIZE)?, range)
    }

    /// Expects a percentage, or a number from 0 to 1.
    pub fn expect_ratio(&self) -> Result<Quantity, Mismatch> {
        let expected = |code| Mismatch::new(code, "a percentage from 0% to 100%");
        let number = self.expect_quantity(Dimension::PLAIN).map_err(|mismatch| expected(mismatch.code))?;
        if !number.is_negative() && number <= Quantity::count(1) {
            Ok(Quantity { is_percent: true, ..number })
        } else if !number.is_negative() && !number.is_percent && number <= Quantity::count(100) {
            Err(Mismatch { meant: vec![format!("{number}%")], ..expected(Code::MissingUnit) })
        } else {
            Err(expected(Code::OutOfRange))
        }
    }
}

fn within(number: Quantity, range: RangeInclusive<u64>) -> Result<u64, Mismatch> {
    number.floor_u64().filter(|value| range.contains(value)).ok_or_else(|| {
        let bound = |value: &u64| Quantity::new(i128::from(*value), number.dimension);
        Mismatch::new(
            Code::OutOfRange,
            if number < bound(range.start()) {
                format!("at least {}", bound(range.start()))
            } else {
                format!("at most {}", bound(range.end()))
            },
        )
    })
}

/// Source text that evaluates to this value.
impl fmt::Display for Value {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::None => out.write_str("none"),
            Self::Bool(value) => write!(out, "{value}"),
            Self::Number(number) => write!(out, "{number}"),
            Self::Word(word) => out.write_str(word),
            Self::Block(block) => out.write_str(&block.name),
            Self::Record(record) => out.write_str(&record.name),
            Self::Unknown(_) => out.write_str("unknown"),
            Self::Stream(stream) => write!(out, "{stream}"),
            Self::Pick(pick) => write!(out, "{pick}"),
            Self::Chain(chain) => write!(out, "{chain}"),
            Self::Hints(hints) => write!(out, "{hints}"),
            Self::Keep(files) => write!(out, "keep({files})"),
            Self::Popularity(popularity) => write!(out, "{popularity}"),
            Self::Text(text) => {
                let escapes = [("\\", "\\\\"), ("\"", "\\\""), ("\n", "\\n"), ("\t", "\\t"), ("{", "{{"), ("}", "}}")];
                let escaped = escapes.iter().fold(text.to_string(), |text, (from, to)| text.replace(from, to));
                write!(out, "\"{escaped}\"")
            }
            Self::List(items) => {
                let items: Vec<String> = items.iter().map(Self::to_string).collect();
                write!(out, "[{}]", items.join(", "))
            }
            Self::Distribution(distribution) => {
                let [first, second] = distribution.parameters;
                match distribution.shape {
                    Shape::Normal => write!(out, "normal({first}, stdev: {second})"),
                    Shape::Lognormal => write!(out, "lognormal({first}, stdev: {second})"),
                    Shape::Uniform => write!(out, "uniform({first}, {second})"),
                }
            }
        }
    }
}

impl fmt::Display for Popularity {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        // `f64` prints the shortest digits that read back the same, so these stay exact.
        let percent = |ratio: &f64| match Quantity::parse(&ratio.to_string()) {
            Some(ratio) => Quantity { is_percent: true, ..ratio }.to_string(),
            None => ratio.to_string(),
        };
        match self {
            Self::Zipf { exponent } => write!(out, "zipf({exponent})"),
            Self::Hot { share, gets } => write!(out, "hot({}, gets: {})", percent(share), percent(gets)),
        }
    }
}
