//! The checked workload as plain typed data, and the table of the fields that describe one.

mod dataset;
mod descriptor;
mod device;
pub mod fields;
mod formats;
mod group;
mod io_modes;
mod location;
mod model;
mod phase;
mod phase_index;
mod placement;
mod remote;
mod rulebook;
mod selection;
mod settings;
mod table;
mod types;
mod usage;
mod words;

pub use dataset::{Content, Dataset, Existing, Generated, Names, Sample};
pub use descriptor::{
    Chunking, Container, Described, Descriptor, DlioFiles, MAX_LISTED_SAMPLES, Magic, OnDisk, TableAbilities,
};
pub use device::Device;
pub(crate) use formats::with_formats;
pub use formats::{Format, format_types};
pub use group::{Group, TurnSchedule};
pub use io_modes::{Ability, IoMode};
pub use location::{Connection, Url, absolute, endpoint, location, may_hold_secret};
pub use model::{Checkpoint, Model, State, Transformer};
pub use phase::{Cadence, MAX_REQUEST, Nesting, Phase, Rate, Slab, Steps, Target, first_writer};
pub use phase_index::PhaseIndex;
pub use placement::{Placement, Tier};
pub use rulebook::{Division, Facts, INVALID, Pattern, Rule, Rulebook, Ruling};
pub use selection::{Chooser, Leaf, Selection, Transforms};
pub use settings::{Change, Node, Setting};
pub use table::{Column, Feature};
pub use types::Type;
pub use usage::{AppliesTo, InFio, InGroup, phase_fields};
pub use words::{
    Cache, ColumnLayout, ColumnOrder, Compression, Convention, Credentials, Decode, Deliver, Element, Io, Kind, Open,
    Operation, Order, Precision, Reach, Scheme, Subject, Verb, Word, built_in_words,
};

use std::path::{Path, PathBuf};

use crate::base::diagnostic::Span;

#[derive(Clone, Debug)]
pub struct Workload {
    pub name: String,
    /// The workloads that this workload extends, nearest first.
    pub bases: Vec<String>,
    pub ranks: u64,
    pub seed: u64,
    pub accelerator: Option<String>,
    /// `cluster.hosts` and where it was set.
    pub hosts: Option<(u64, Span)>,
    /// `cluster.hosts` if it is set, or else the number of hosts that the workload runs on.
    pub host_count: u64,
    pub datasets: Vec<Dataset>,
    /// The placement of each dataset.
    pub placements: Vec<Placement>,
    pub models: Vec<Model>,
    /// Each nested phase follows its parent. A `mix` or `each` is here only as its members.
    pub phases: Vec<Phase>,
    pub phase_index: PhaseIndex,
    /// A workload with jobs has no datasets, models or phases itself. Its `ranks` is the total over its jobs.
    pub jobs: Vec<Workload>,
    pub is_job: bool,
    pub rules: Option<Rulebook>,
    /// Every value as it was evaluated, with its origin.
    pub settings: Node,
    /// The values that `extends` or `--set` replaced.
    pub changes: Vec<Change>,
}

impl Workload {
    /// Each dataset of each part, with that part and the dataset's index in it.
    pub fn all_datasets(&self) -> impl Iterator<Item = (&Self, usize, &Dataset)> {
        self.parts()
            .iter()
            .flat_map(|part| part.datasets.iter().enumerate().map(move |(index, dataset)| (part, index, dataset)))
    }

    /// The workload's jobs, or the workload itself if it has none.
    pub fn parts(&self) -> &[Workload] {
        if self.jobs.is_empty() { std::slice::from_ref(self) } else { &self.jobs }
    }

    /// Pairs each part with its slice of `items`, which has one item for each dataset of all parts.
    pub fn with_parts<'a, T>(&'a self, mut items: &'a [T]) -> impl Iterator<Item = (&'a Workload, &'a [T])> {
        self.parts().iter().map(move |part| (part, items.split_off(..part.datasets.len()).unwrap_or_default()))
    }

    /// The workload's name, if it is a job of another workload.
    pub fn job(&self) -> Option<String> {
        self.is_job.then(|| self.name.clone())
    }

    /// The block of the phase with this name.
    pub fn phase_node(&self, name: &str) -> &Node {
        let (outer, inner) = self.phase_index.nodes[name];
        let outer = &self.settings.children[outer];
        inner.map_or(outer, |inner| &outer.children[inner])
    }

    /// All members of the `mix` or `each` that `phase` belongs to, or only `phase` if it belongs to none.
    pub fn members_with<'a>(&'a self, phase: &'a Phase) -> &'a [Phase] {
        let Some((group, _)) = &phase.group else { return std::slice::from_ref(phase) };
        let first = self.phase_index.positions[&group.members[0]];
        &self.phases[first..][..group.members.len()]
    }

    /// The phase that creates a dataset, if its first use is a write. `gen` creates all others.
    pub fn first_writer(&self, dataset: usize) -> Option<&Phase> {
        first_writer(self.members_with(self.first_user(Target::Dataset(dataset))?), dataset)
    }

    /// The first phase that uses a dataset or a model.
    pub fn first_user(&self, target: Target) -> Option<&Phase> {
        self.phase_index.first_uses.get(&target).map(|position| &self.phases[*position])
    }

    /// The directory of each dataset and model.
    pub fn folders(&self, data: &Path) -> Vec<PathBuf> {
        let dataset_folders = self.parts().iter().flat_map(|part| &part.datasets).map(|dataset| dataset.folder(data));
        dataset_folders
            .chain(self.parts().iter().flat_map(|part| &part.models).map(|model| model.folder(data)))
            .collect()
    }
}
