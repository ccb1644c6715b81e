//! The checked workload as plain typed data, and the table of the fields that describe one.

mod dataset;
pub mod fields;
mod model;
mod phase;
mod rulebook;
mod selection;
mod settings;
mod types;
mod words;

pub use dataset::{Column, Content, Dataset, Existing, Generated, Names, Sample, local_folder};
pub use model::{Checkpoint, Model, State, Transformer};
pub use phase::{Cadence, LARGEST_REQUEST, Nesting, Phase, Rate, Slab, Steps, Target};
pub use rulebook::{Division, Facts, Pattern, Rule, Rulebook, Ruling};
pub use selection::Selection;
pub use settings::{Change, Node, Setting};
pub use types::Type;
pub use words::{
    Cache, Compression, Convention, Decode, Element, Format, Io, Kind, Open, Order, Precision, Subject, Verb, Word,
    built_in_words,
};

use std::path::{Path, PathBuf};

use crate::diagnostic::{Diagnostic, Span};

#[derive(Clone, Debug)]
pub struct Workload {
    pub name: String,
    /// The workloads that it extends, nearest first.
    pub bases: Vec<String>,
    pub ranks: u64,
    pub seed: u64,
    pub accelerator: Option<String>,
    /// `cluster.hosts` and where it was set.
    pub hosts: Option<(u64, Span)>,
    pub datasets: Vec<Dataset>,
    pub models: Vec<Model>,
    /// Each nested phase follows its parent.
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
        self.phases.iter().find(|phase| phase.dataset() == Some(dataset)).filter(|phase| phase.verb == Verb::Write)
    }

    /// That of each dataset and model.
    pub fn folders(&self, data: &Path) -> Vec<PathBuf> {
        let of_datasets = self.datasets.iter().map(|dataset| dataset.folder(data));
        of_datasets.chain(self.models.iter().map(|model| model.folder(data))).collect()
    }

    /// A plan can be made for storage that this version cannot reach, but nothing else.
    pub fn check_is_reachable(&self) -> Result<(), Diagnostic> {
        let roots =
            self.datasets.iter().map(Dataset::root).chain(self.models.iter().map(|model| model.root.as_deref()));
        roots.flatten().try_for_each(|root| local_folder(root).map(drop))
    }
}
