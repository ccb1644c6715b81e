//! A checked phase. Times are in nanoseconds.

use std::sync::Arc;

use super::selection::Selection;
use super::words::{Cache, Decode, Io, Open, Order, Verb, Word};
use crate::diagnostic::Span;
use crate::expr::Stage;
use crate::random::Distribution;

/// Linux moves less than 2 GiB in one call.
pub const LARGEST_REQUEST: u64 = 1 << 30;

#[derive(Clone, Debug)]
pub struct Phase {
    pub name: String,
    /// `save` is a write of a model, and `load` a read.
    pub verb: Verb,
    pub target: Target,
    pub nesting: Option<Nesting>,
    pub selection: Option<Arc<Selection>>,
    pub stages: Vec<(Stage, Span)>,
    pub stream_span: Span,
    /// `None` is unlimited.
    pub epochs: Option<u64>,
    pub duration: Option<u64>,
    pub workers: u64,
    pub depth: u64,
    /// The largest request, in bytes.
    pub request: u64,
    pub io: Io,
    pub io_span: Span,
    pub open: Open,
    pub decode: Decode,
    pub cache: Cache,
    /// `None` runs free.
    pub steps: Option<Steps>,
    pub preprocess: Option<Distribution>,
    pub think: Option<Distribution>,
    pub pause: Option<Distribution>,
    pub rate: Option<Rate>,
    pub fsync: bool,
    /// Rank `r` takes the list of rank `r + shift`.
    pub shift: u64,
}

/// An index into the workload's datasets or models.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Dataset(usize),
    Model(usize),
}

#[derive(Clone, Debug)]
pub struct Nesting {
    /// An index into the workload's phases.
    pub parent: usize,
    pub cadence: Cadence,
    /// Otherwise it counts the parent's epochs.
    pub counts_steps: bool,
    pub is_background: bool,
}

/// The counts `first`, `first + every`, and so on.
#[derive(Clone, Copy, Debug)]
pub struct Cadence {
    pub first: u64,
    pub every: u64,
}

impl Cadence {
    /// How many of them are at most `count`.
    pub fn times_by(self, count: u64) -> u64 {
        count.checked_sub(self.first).map_or(0, |since| since / self.every + 1)
    }

    pub fn next_after(self, count: u64) -> u64 {
        self.first.saturating_add(self.times_by(count).saturating_mul(self.every))
    }
}

#[derive(Clone, Debug)]
pub struct Steps {
    pub batch: u64,
    pub batch_span: Span,
    pub cap: Option<u64>,
    pub compute: Distribution,
    pub min_au: Option<f64>,
    pub prefetch: u64,
    pub order: Order,
    pub barrier: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rate {
    Requests(f64),
    Bytes(f64),
}

/// What the `slice` stages keep of each sample: for some axes, a start and a count.
#[derive(Clone, Debug, Default)]
pub struct Slab(Vec<(usize, u64, u64)>);

impl Slab {
    pub fn is_whole(&self) -> bool {
        self.0.is_empty()
    }

    /// The start and the count along each axis of a shape. A later slice cuts what an earlier one left.
    pub fn over(&self, shape: &[u64]) -> Vec<(u64, u64)> {
        let mut axes: Vec<(u64, u64)> = shape.iter().map(|len| (0, *len)).collect();
        self.0.iter().for_each(|&(axis, start, count)| axes[axis] = (axes[axis].0 + start, count));
        axes
    }
}

impl Phase {
    /// The verb as it was written.
    pub fn verb_word(&self) -> &'static str {
        match (self.target, self.verb) {
            (Target::Model(_), Verb::Write) => "save",
            (Target::Model(_), _) => "load",
            (_, verb) => verb.word(),
        }
    }

    pub fn epoch_noun(&self) -> &'static str {
        if self.model().is_some() { "checkpoint" } else { "epoch" }
    }

    pub fn dataset(&self) -> Option<usize> {
        if let Target::Dataset(index) = self.target { Some(index) } else { None }
    }

    pub fn model(&self) -> Option<usize> {
        if let Target::Model(index) = self.target { Some(index) } else { None }
    }

    pub fn slab(&self) -> Slab {
        let slice = |(stage, _): &(Stage, Span)| match *stage {
            Stage::Slice { axis, start, count } => Some((axis, start, count)),
            _ => None,
        };
        Slab(self.stages.iter().filter_map(slice).collect())
    }

    pub fn has_stage(&self, wanted: impl Fn(&Stage) -> bool) -> bool {
        self.stages.iter().any(|(stage, _)| wanted(stage))
    }
}
