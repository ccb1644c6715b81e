//! A checked phase. Times are in nanoseconds.

use super::words::{Cache, Decode, Io, Open, Order, Verb};
use crate::diagnostic::Span;
use crate::expr::Stage;
use crate::random::Distribution;

/// Linux moves less than 2 GiB in one call.
pub const LARGEST_REQUEST: u64 = 1 << 30;

#[derive(Clone, Debug)]
pub struct Phase {
    pub name: String,
    pub verb: Verb,
    /// An index into the workload's datasets.
    pub dataset: usize,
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

impl Phase {
    pub fn has_stage(&self, wanted: impl Fn(&Stage) -> bool) -> bool {
        self.stages.iter().any(|(stage, _)| wanted(stage))
    }
}
