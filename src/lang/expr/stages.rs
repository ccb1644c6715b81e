//! Streams as values: a dataset and the stages that it is piped through.

use std::fmt;
use std::sync::Arc;

use super::arguments::{Argument, Arguments, Signature};
use super::block_sizes::BlockSizes;
use super::columns::{KERNELS, Pick, not_columns};
use super::quantity::{Dimension, Quantity};
use super::shuffle_buffer::ShuffleBuffer;
use super::value::{BlockRef, Mismatch, Value};
use crate::base::diagnostic::{Code, Diagnostic, Span};
use crate::base::random::Popularity;

/// The largest window of `pack`.
const MAX_WINDOW_BYTES: u64 = 1 << 30;

#[derive(Clone, Debug)]
pub struct Stream {
    pub dataset: BlockRef,
    pub stages: Vec<(Stage, Span)>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Stage {
    Split(Split),
    /// Cuts the samples, laid end to end, into windows of this many bytes.
    Pack(u32),
    Group(u64),
    Shard(Shard),
    Shuffle(Shuffle),
    /// `shuffle(buffer: N)`, which leaves the list as it is.
    Buffer(ShuffleBuffer),
    Stride {
        every: u64,
        take: u64,
    },
    Skip(Amount),
    Take(Amount),
    Reverse,
    Repeat(u64),
    Interleave(u64),
    Draw {
        count: u64,
        by: Option<Popularity>,
    },
    Slice {
        axis: usize,
        start: u64,
        count: u64,
    },
    Select(Arc<[Pick]>),
    Coalesce {
        gap: u64,
    },
    Partitions(Partitions),
    /// Takes the dataset's trees of directories in place of its files. Each tree is one unit.
    Tree,
}

/// Selects the partitions whose values lie from `from` to `to`, and then the `first` or `last` few of them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Partitions {
    pub from: Option<Arc<str>>,
    pub to: Option<Arc<str>>,
    pub first: Option<Amount>,
    pub last: Option<Amount>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Split {
    Samples,
    Chunks,
    Blocks(BlockSizes),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shard {
    Block(u64),
    Contiguous,
    /// Every rank takes its slice of each tensor, as under tensor parallelism.
    Slices,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shuffle {
    All,
    Window(u64),
    Block(u64),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Amount {
    Count(u64),
    Share(Quantity),
}

impl Stage {
    /// Whether the stage may leave units out, or take them more than once.
    pub fn chooses(&self) -> bool {
        self.repeats() || matches!(self, Self::Stride { .. } | Self::Skip(_) | Self::Take(_) | Self::Partitions(_))
    }

    /// Whether the stage may take a unit more than once.
    pub fn repeats(&self) -> bool {
        matches!(self, Self::Draw { .. } | Self::Repeat(_))
    }
}

impl Amount {
    /// How many of `len` units this is, rounded down.
    pub fn of(self, len: u64) -> u64 {
        match self {
            Self::Count(count) => count.min(len),
            Self::Share(share) => (i128::from(len) * share.amount.numer() / share.amount.denom()) as u64,
        }
    }
}

pub const STAGES: &[Signature] = &[
    Signature { name: "samples", doc: "Splits each unit into its samples.", labels: &[], usage: "`samples`" },
    Signature {
        name: "chunks",
        doc: "Splits each unit into its row groups or chunks.",
        labels: &[],
        usage: "`chunks`",
    },
    Signature {
        name: "blocks",
        doc: "Splits each unit into byte ranges of the given size, or of a mix of sizes. The last range may be shorter.",
        labels: &["size", "weights"],
        usage: "`blocks(4 KiB)`, `blocks([4 KiB, 1 MiB], weights: [9, 1])` or `blocks(uniform(4 KiB, 64 KiB))`",
    },
    Signature {
        name: "pack",
        doc: "Lays the samples end to end, and cuts them into windows of the given size. Each window counts as one sample.",
        labels: &[],
        usage: "`pack(4098 B)`",
    },
    Signature {
        name: "group",
        doc: "Joins the given number of consecutive units into one unit.",
        labels: &[],
        usage: "`group(32)`",
    },
    Signature {
        name: "shard",
        doc: "Divides the units among the ranks, like PyTorch's `DistributedSampler`. With `slices`, every rank takes its slice of each tensor, as under tensor parallelism.",
        labels: &["block"],
        usage: "`shard`, `shard(block: 32)`, `shard(contiguous)` or `shard(slices)`",
    },
    Signature {
        name: "shuffle",
        doc: "Puts the units in a random order, which differs in each epoch. With `buffer`, shuffles samples in memory after they are read.",
        labels: &["window", "block", "buffer", "initial", "refill", "chunk"],
        usage: "`shuffle`, `shuffle(window: 1024)`, `shuffle(block: 32)` or `shuffle(buffer: 1000)`, where `buffer` may have either `initial: 100`, or `refill: 500` and `chunk: 100`, beside it",
    },
    Signature {
        name: "stride",
        doc: "Keeps units at regular intervals: `stride(16, take: 4)` keeps the first 4 of every 16 units.",
        labels: &["take"],
        usage: "`stride(16)` or `stride(16, take: 4)`",
    },
    Signature { name: "skip", doc: "Drops the first units.", labels: &[], usage: "`skip(100)` or `skip(10%)`" },
    Signature { name: "take", doc: "Keeps only the first units.", labels: &[], usage: "`take(100)` or `take(10%)`" },
    Signature { name: "reverse", doc: "Reverses the order of the units.", labels: &[], usage: "`reverse`" },
    Signature {
        name: "repeat",
        doc: "Takes the whole list the given number of times, one after another.",
        labels: &[],
        usage: "`repeat(4)`",
    },
    Signature {
        name: "interleave",
        doc: "Cuts the list into the given number of parts, and takes one unit of each part in turn.",
        labels: &[],
        usage: "`interleave(8)`",
    },
    Signature {
        name: "draw",
        doc: "Picks the given number of units at random, with replacement.",
        labels: &["by"],
        usage: "`draw(1000)` or `draw(1000, by: zipf(1.1))`",
    },
    Signature {
        name: "slice",
        doc: "Reads only a range along one axis of each array (a hyperslab).",
        labels: &["axis", "start", "count"],
        usage: "`slice(axis: 1, start: 0, count: 64)`",
    },
    Signature {
        name: "select",
        doc: "Reads only these columns.",
        labels: &[],
        usage: "`select(label, some(dense, 10%), \"ids_*\")`",
    },
    Signature {
        name: "coalesce",
        doc: "Merges a unit's byte ranges that are at most `gap` apart, and reads the gaps too.",
        labels: &["gap"],
        usage: "`coalesce(gap: 1 MiB)`",
    },
    Signature {
        name: "partitions",
        doc: "Keeps only the files of the chosen partitions.",
        labels: &["from", "to", "first", "last"],
        usage: "`partitions(last: 7)` or `partitions(from: \"2020-01-03\", to: \"2020-01-09\")`",
    },
    Signature {
        name: "tree",
        doc: "For `mkdir` and `delete`: takes the directories that the dataset's files lie in. Each tree is one unit.",
        labels: &[],
        usage: "`tree`",
    },
];

/// Looks up the signature of a stage, or with `is_kernel` the signature of a transform's kernel.
pub fn signature(name: &Span, is_kernel: bool) -> Result<&'static Signature, Diagnostic> {
    let text = name.text();
    let (noun, known) = if is_kernel { ("kernel", KERNELS) } else { ("stage", STAGES) };
    known.iter().find(|stage| stage.name == text).ok_or_else(|| {
        let error = Diagnostic::new(Code::UnknownStage, format!("there is no {noun} `{text}`"));
        error.at(name, format!("unknown {noun}")).choices(text, known.iter().map(|stage| stage.name))
    })
}

pub fn build(mut arguments: Arguments) -> Result<Stage, Diagnostic> {
    let positive = |argument: Argument| argument.check(|value| value.expect_count(1..=Value::MAX));
    let stage = match arguments.call.name.text() {
        "samples" => Stage::Split(Split::Samples),
        "chunks" => Stage::Split(Split::Chunks),
        "blocks" => Stage::Split(Split::Blocks(BlockSizes::of(&mut arguments)?)),
        "pack" => {
            Stage::Pack(arguments.required("size")?.check(|value| value.expect_size(1..=MAX_WINDOW_BYTES))? as u32)
        }
        "group" => Stage::Group(positive(arguments.required("count")?)?),
        "shard" => Stage::Shard(match arguments.positional() {
            Some(Argument { value: Value::Word("contiguous"), .. }) => Shard::Contiguous,
            Some(Argument { value: Value::Word("slices"), .. }) => Shard::Slices,
            Some(other) => {
                return Err(arguments.misuse("`shard` cannot take this argument".into(), &other.span, "unexpected"));
            }
            None => Shard::Block(arguments.labelled("block").map_or(Ok(1), positive)?),
        }),
        "shuffle" if let Some(buffer) = ShuffleBuffer::of(&mut arguments)? => Stage::Buffer(buffer),
        "shuffle" => Stage::Shuffle(match arguments.labelled("window") {
            Some(window) => Shuffle::Window(positive(window)?),
            None => arguments.labelled("block").map(positive).transpose()?.map_or(Shuffle::All, Shuffle::Block),
        }),
        "stride" => {
            let every = positive(arguments.required("count")?)?;
            let take =
                arguments.labelled("take").map_or(Ok(1), |take| take.check(|value| value.expect_count(1..=every)))?;
            Stage::Stride { every, take }
        }
        "skip" => Stage::Skip(arguments.required("count")?.check(amount)?),
        "take" => Stage::Take(arguments.required("count")?.check(amount)?),
        "reverse" => Stage::Reverse,
        "tree" => Stage::Tree,
        "interleave" => Stage::Interleave(positive(arguments.required("count")?)?),
        "repeat" => Stage::Repeat(positive(arguments.required("count")?)?),
        "coalesce" => {
            Stage::Coalesce { gap: arguments.required("gap")?.check(|value| value.expect_size(0..=Value::MAX))? }
        }
        "partitions" => Stage::Partitions(partitions(&mut arguments)?),
        "select" => {
            let mut chosen = arguments.required("columns")?.check(picks)?;
            while let Some(argument) = arguments.positional() {
                chosen.extend(argument.check(picks)?);
            }
            Stage::Select(chosen.into())
        }
        "slice" => Stage::Slice {
            axis: arguments.required("axis")?.check(|value| value.expect_count(0..=30))? as usize,
            start: arguments
                .labelled("start")
                .map_or(Ok(0), |start| start.check(|value| value.expect_count(0..=Value::MAX)))?,
            count: positive(arguments.required("count")?)?,
        },
        _ => Stage::Draw {
            count: positive(arguments.required("count")?)?,
            by: arguments.labelled("by").map(|by| by.check(popularity)).transpose()?,
        },
    };
    arguments.finish()?;
    Ok(stage)
}

fn partitions(arguments: &mut Arguments) -> Result<Partitions, Diagnostic> {
    let text = |value: &Value| match value {
        Value::Text(text) => Ok(text.clone()),
        _ => Err(Mismatch::new(Code::WrongType, "a partition's value in quotes")),
    };
    let [from, to] =
        ["from", "to"].map(|label| arguments.labelled(label).map(|argument| argument.check(text)).transpose());
    let first = arguments.labelled("first").map(|argument| argument.check(amount)).transpose()?;
    let last = if first.is_none() { arguments.labelled("last") } else { None };
    let chosen =
        Partitions { from: from?, to: to?, first, last: last.map(|argument| argument.check(amount)).transpose()? };
    if chosen == Partitions::default() {
        return Err(arguments.misuse(
            "`partitions` needs to know which".into(),
            &arguments.call.span,
            "no labelled argument",
        ));
    }
    Ok(chosen)
}

pub(super) fn amount(value: &Value) -> Result<Amount, Mismatch> {
    match value {
        Value::Number(number) if number.is_percent => {
            let share = value.expect_ratio()?;
            // This keeps the product with any list's length within 128 bits.
            if *share.amount.denom() > i128::from(Value::MAX) {
                return Err(Mismatch::new(Code::OutOfRange, "a percentage with fewer decimals"));
            }
            Ok(Amount::Share(share))
        }
        _ => value
            .expect_count(0..=Value::MAX)
            .map(Amount::Count)
            .map_err(|mismatch| Mismatch { expected: format!("{} or a percentage", mismatch.expected), ..mismatch }),
    }
}

fn picks(value: &Value) -> Result<Vec<Pick>, Mismatch> {
    match value {
        Value::List(items) if !items.is_empty() => Ok(items.iter().map(picks).collect::<Result<Vec<_>, _>>()?.concat()),
        _ => value.as_pick().map(|pick| vec![pick]).ok_or_else(not_columns),
    }
}

fn popularity(value: &Value) -> Result<Popularity, Mismatch> {
    match value {
        Value::Popularity(popularity) => Ok(*popularity),
        _ => Err(Mismatch::new(Code::WrongType, "`zipf(s)` or `hot(40%, gets: 80%)`")),
    }
}

impl PartialEq for Stream {
    fn eq(&self, other: &Self) -> bool {
        self.dataset == other.dataset
            && self.stages.iter().map(|(stage, _)| stage).eq(other.stages.iter().map(|(stage, _)| stage))
    }
}

impl fmt::Display for Stream {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.dataset.name)?;
        self.stages.iter().try_for_each(|(stage, _)| write!(out, " | {stage}"))
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Count(count) => Quantity::count(count).fmt(out),
            Self::Share(share) => share.fmt(out),
        }
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let number = Quantity::count;
        match *self {
            Self::Split(Split::Samples) => out.write_str("samples"),
            Self::Split(Split::Chunks) => out.write_str("chunks"),
            Self::Split(Split::Blocks(ref sizes)) => write!(out, "blocks({sizes})"),
            Self::Pack(size) => write!(out, "pack({})", Quantity::new(i128::from(size), Dimension::SIZE)),
            Self::Group(count) => write!(out, "group({})", number(count)),
            Self::Shard(Shard::Block(1)) => out.write_str("shard"),
            Self::Shard(Shard::Block(block)) => write!(out, "shard(block: {})", number(block)),
            Self::Shard(Shard::Contiguous) => out.write_str("shard(contiguous)"),
            Self::Shard(Shard::Slices) => out.write_str("shard(slices)"),
            Self::Shuffle(Shuffle::All) => out.write_str("shuffle"),
            Self::Shuffle(Shuffle::Window(window)) => write!(out, "shuffle(window: {})", number(window)),
            Self::Shuffle(Shuffle::Block(block)) => write!(out, "shuffle(block: {})", number(block)),
            Self::Buffer(buffer) => write!(out, "shuffle({buffer})"),
            Self::Stride { every, take: 1 } => write!(out, "stride({})", number(every)),
            Self::Stride { every, take } => write!(out, "stride({}, take: {})", number(every), number(take)),
            Self::Skip(amount) => write!(out, "skip({amount})"),
            Self::Take(amount) => write!(out, "take({amount})"),
            Self::Reverse => out.write_str("reverse"),
            Self::Tree => out.write_str("tree"),
            Self::Interleave(parts) => write!(out, "interleave({})", number(parts)),
            Self::Repeat(times) => write!(out, "repeat({})", number(times)),
            Self::Select(ref picks) => {
                write!(out, "select({})", picks.iter().map(Pick::to_string).collect::<Vec<_>>().join(", "))
            }
            Self::Coalesce { gap } => write!(out, "coalesce(gap: {})", Quantity::new(i128::from(gap), Dimension::SIZE)),
            Self::Partitions(Partitions { ref from, ref to, first, last }) => {
                let texts = [("from", from), ("to", to)]
                    .map(|(label, text)| Some(format!("{label}: {}", Value::Text(text.clone()?))));
                let amounts =
                    [("first", first), ("last", last)].map(|(label, amount)| Some(format!("{label}: {}", amount?)));
                write!(out, "partitions({})", texts.into_iter().chain(amounts).flatten().collect::<Vec<_>>().join(", "))
            }
            Self::Slice { axis, start, count } => {
                write!(out, "slice(axis: {axis}, start: {}, count: {})", number(start), number(count))
            }
            Self::Draw { count, by: None } => write!(out, "draw({})", number(count)),
            Self::Draw { count, by: Some(by) } => write!(out, "draw({}, by: {by})", number(count)),
        }
    }
}
