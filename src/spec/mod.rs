//! The checked workload as plain typed data, and the table of the fields that describe one.

mod dataset;
pub mod fields;
mod phase;
mod settings;
mod types;
mod words;

pub use dataset::{Column, Content, Dataset, Existing, Generated, Names, Sample, local_folder};
pub use phase::{LARGEST_REQUEST, Phase, Rate, Slab, Steps};
pub use settings::{Change, Node, Setting};
pub use types::Type;
pub use words::{Cache, Compression, Decode, Element, Format, Io, Kind, Open, Order, Verb, Word, built_in_words};

use crate::diagnostic::Span;

#[derive(Clone, Debug)]
pub struct Workload {
    pub name: String,
    pub ranks: u64,
    pub seed: u64,
    pub accelerator: Option<String>,
    /// `cluster.hosts` and where it was set.
    pub hosts: Option<(u64, Span)>,
    pub datasets: Vec<Dataset>,
    pub phases: Vec<Phase>,
    pub rules: Option<Rulebook>,
    /// Every value as it was evaluated, with its origin.
    pub settings: Node,
    /// The values that `extends` or `--set` replaced.
    pub changes: Vec<Change>,
}

impl Workload {
    /// The phase that creates a dataset, if its first use is a write. `gen` creates all others.
    pub fn first_writer(&self, dataset: usize) -> Option<&Phase> {
        self.phases.iter().find(|phase| phase.dataset == dataset).filter(|phase| phase.verb == Verb::Write)
    }
}

/// A `rules` block, as it bears on one workload.
#[derive(Clone, Debug)]
pub struct Rulebook {
    pub name: String,
    pub divisions: Vec<Division>,
    /// The name, in its declaration, of each reference workload.
    pub references: Vec<Span>,
    /// The reference that the workload is judged against.
    pub reference: Option<Span>,
}

#[derive(Clone, Debug)]
pub struct Division {
    pub name: String,
    pub may_change: Vec<(Kind, &'static str)>,
}
