//! The sizes that the stage `blocks` cuts: one size, or a mix of sizes that repeats along each unit.

use std::fmt;
use std::sync::Arc;

use super::arguments::{Argument, Arguments};
use super::quantity::{Dimension, Quantity};
use super::value::{Mismatch, Shape, Value};
use crate::base::diagnostic::{Code, Diagnostic};

/// A mix repeats after at most this many blocks.
const MAX_MIXED_BLOCKS: u64 = 1 << 17;
/// This limit keeps the bytes of one period of a mix within 64 bits.
const MAX_MIXED_SIZE: u64 = 1 << 40;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum BlockSizes {
    Fixed(u64),
    Mixed(Arc<SizeMix>),
}

#[derive(Debug, PartialEq, Eq)]
pub struct SizeMix {
    /// Each size, with its weight.
    pub weighted: Vec<(u64, u64)>,
    /// The offset of each block of one period, and then the length of the period.
    offsets: Vec<u64>,
}

impl SizeMix {
    /// Spreads the blocks of each size evenly over the period, so that a short file keeps the weights too.
    fn new(weighted: Vec<(u64, u64)>) -> Self {
        let mut blocks: Vec<(u128, u64)> = Vec::new();
        for (index, &(size, weight)) in (1u32..).zip(&weighted) {
            // Multiples of the golden ratio keep sizes of equal weight from coming in ascending order.
            let start = u128::from(index.wrapping_mul(0x9e37_79b9));
            blocks.extend((0..u128::from(weight)).map(|turn| (((turn << 32) + start) / u128::from(weight), size)));
        }
        blocks.sort_unstable();
        let mut offsets = vec![0];
        for (_, size) in blocks {
            offsets.push(offsets[offsets.len() - 1] + size);
        }
        Self { weighted, offsets }
    }

    /// The blocks and the bytes of one period.
    fn period(&self) -> (u64, u64) {
        let blocks = self.offsets.len() - 1;
        (blocks as u64, self.offsets[blocks])
    }

    /// Whether the sizes are all multiples of the first size up to the last, with equal weights.
    pub fn is_range(&self) -> bool {
        let step = self.weighted[0].0;
        (1..).zip(&self.weighted).all(|(multiple, entry)| *entry == (multiple * step, 1))
    }
}

impl BlockSizes {
    /// Takes sizes with their weights. The weights must be positive, and add up to at most `MAX_MIXED_BLOCKS`.
    pub fn weighted(weighted: Vec<(u64, u64)>) -> Self {
        match weighted[..] {
            [(size, _)] => Self::Fixed(size),
            _ => Self::Mixed(Arc::new(SizeMix::new(weighted))),
        }
    }

    /// Every multiple of `smallest` up to `largest`, or `None` if there are too many.
    pub fn range(smallest: u64, largest: u64) -> Option<Self> {
        let count = Some(largest / smallest).filter(|count| (1..=MAX_MIXED_BLOCKS).contains(count))?;
        (largest <= MAX_MIXED_SIZE).then(|| Self::weighted((1..=count).map(|times| (times * smallest, 1)).collect()))
    }

    pub(super) fn of(arguments: &mut Arguments) -> Result<Self, Diagnostic> {
        let argument = arguments.required("size")?;
        match &argument.value {
            Value::List(_) => Self::of_list(&argument, arguments.labelled("weights")),
            Value::Distribution(_) => argument.check(Self::of_distribution),
            _ => argument.check(|value| value.expect_size(1..=Value::MAX)).map(Self::Fixed),
        }
    }

    fn of_list(listed: &Argument, weights: Option<Argument>) -> Result<Self, Diagnostic> {
        let sizes = listed.check(|value| each_of(value, |size| size.expect_size(1..=MAX_MIXED_SIZE)))?;
        let counts = match &weights {
            Some(weights) => {
                weights.check(|value| each_of(value, |weight| weight.expect_count(1..=MAX_MIXED_BLOCKS)))?
            }
            None => vec![1; sizes.len()],
        };
        let expected = if counts.len() != sizes.len() {
            format!("a list with one weight for each of the {} sizes", sizes.len())
        } else if counts.iter().sum::<u64>() > MAX_MIXED_BLOCKS {
            format!("a list whose weights add up to at most {}", Quantity::count(MAX_MIXED_BLOCKS))
        } else {
            return Ok(Self::weighted(sizes.into_iter().zip(counts).collect()));
        };
        Err(weights.as_ref().unwrap_or(listed).reject(Mismatch::new(Code::OutOfRange, expected)))
    }

    fn of_distribution(value: &Value) -> Result<Self, Mismatch> {
        let bounds = match value {
            Value::Distribution(distribution) if distribution.shape == Shape::Uniform => distribution.parameters,
            _ => return Err(Mismatch::new(Code::WrongType, "a size, a list of sizes, or `uniform` of two sizes")),
        };
        let [smallest, largest] = bounds.map(|bound| Value::Number(bound).expect_size(1..=MAX_MIXED_SIZE));
        let (smallest, largest) = (smallest?, largest?);
        Self::range(smallest, largest).filter(|_| largest.is_multiple_of(smallest)).ok_or_else(|| {
            let most = Quantity::count(MAX_MIXED_BLOCKS);
            Mismatch::new(Code::OutOfRange, format!("a range that ends at 1 to {most} whole times its start"))
        })
    }

    /// The number of blocks in `len` bytes. The last block may be short.
    #[inline]
    pub fn count_in(&self, len: u64) -> u64 {
        match self {
            Self::Fixed(size) => len.div_ceil(*size),
            Self::Mixed(mix) => {
                let (blocks, bytes) = mix.period();
                len / bytes * blocks + mix.offsets.partition_point(|offset| *offset < len % bytes) as u64
            }
        }
    }

    /// The offset and the full size of the block at `position`.
    #[inline]
    pub fn block(&self, position: u64) -> (u64, u64) {
        match self {
            Self::Fixed(size) => (position * size, *size),
            Self::Mixed(mix) => {
                let (blocks, bytes) = mix.period();
                let index = (position % blocks) as usize;
                (position / blocks * bytes + mix.offsets[index], mix.offsets[index + 1] - mix.offsets[index])
            }
        }
    }

    /// Each size, with its weight.
    pub fn weights(&self) -> Vec<(u64, u64)> {
        match self {
            Self::Fixed(size) => vec![(*size, 1)],
            Self::Mixed(mix) => mix.weighted.clone(),
        }
    }

    pub fn fixed(&self) -> Option<u64> {
        if let Self::Fixed(size) = self { Some(*size) } else { None }
    }

    pub fn smallest(&self) -> u64 {
        self.weights().into_iter().map(|(size, _)| size).min().unwrap_or(1)
    }

    pub fn largest(&self) -> u64 {
        self.weights().into_iter().map(|(size, _)| size).max().unwrap_or(1)
    }

    pub fn mean(&self) -> f64 {
        match self {
            Self::Fixed(size) => *size as f64,
            Self::Mixed(mix) => {
                let (blocks, bytes) = mix.period();
                bytes as f64 / blocks as f64
            }
        }
    }
}

fn each_of(value: &Value, check: impl Fn(&Value) -> Result<u64, Mismatch>) -> Result<Vec<u64>, Mismatch> {
    let of_list = |mismatch: Mismatch| {
        Mismatch::new(mismatch.code, format!("a list in which each value is {}", mismatch.expected))
    };
    match value {
        Value::List(items) if !items.is_empty() => items.iter().map(|item| check(item).map_err(of_list)).collect(),
        _ => Err(Mismatch::new(Code::WrongType, "a list with at least one value")),
    }
}

/// The arguments of `blocks`, as source text.
impl fmt::Display for BlockSizes {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let size = |bytes: u64| Quantity::new(i128::from(bytes), Dimension::SIZE).to_string();
        match self {
            Self::Fixed(bytes) => out.write_str(&size(*bytes)),
            Self::Mixed(mix) if mix.is_range() => {
                write!(out, "uniform({}, {})", size(self.smallest()), size(self.largest()))
            }
            Self::Mixed(mix) => {
                let spell = |(bytes, weight): &(u64, u64)| (size(*bytes), Quantity::count(*weight).to_string());
                let (sizes, weights): (Vec<String>, Vec<String>) = mix.weighted.iter().map(spell).unzip();
                write!(out, "[{}], weights: [{}]", sizes.join(", "), weights.join(", "))
            }
        }
    }
}
