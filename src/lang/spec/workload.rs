//! A checked workload.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{
    BoundPhase, BoundWorkload, Change, Dataset, Model, Node, Phase, PhaseIndex, PhaseTree, Placement, Rulebook, Target,
    Verb,
};
use crate::base::diagnostic::Span;

/// A workload as its source describes it. [`Workload::bind`] makes the type that plans and runs take.
#[derive(Clone, Debug)]
pub struct Workload<P = Phase> {
    pub name: String,
    /// The workloads that this workload extends, nearest first.
    pub bases: Vec<String>,
    pub ranks: u64,
    pub seed: u64,
    pub accelerator: Option<String>,
    /// `cluster.hosts` and where it was set.
    pub hosts: Option<(u64, Span)>,
    /// `cluster.hosts` if it is set, or else the number of hosts that run the ranks.
    pub host_count: u64,
    /// `cluster.cores`.
    pub host_cores: Option<u64>,
    pub datasets: Vec<Dataset>,
    /// The placement of each dataset.
    pub placements: Vec<Placement>,
    pub models: Vec<Model>,
    /// The top-level phases, in the order in which they run.
    pub phase_trees: Vec<PhaseTree<P>>,
    pub phase_index: PhaseIndex,
    /// A workload with jobs has no datasets, models or phases itself. Its `ranks` is the total over its jobs.
    pub jobs: Vec<Self>,
    pub is_job: bool,
    pub rules: Option<Rulebook>,
    /// Every value as it was evaluated, with its origin.
    pub settings: Node,
    /// The values that `extends` or `--set` replaced.
    pub changes: Vec<Change>,
}

impl<P> Workload<P> {
    /// Each dataset of each part, with that part and the dataset's index in it.
    pub fn all_datasets(&self) -> impl Iterator<Item = (&Self, usize, &Dataset)> {
        self.parts()
            .iter()
            .flat_map(|part| part.datasets.iter().enumerate().map(move |(index, dataset)| (part, index, dataset)))
    }

    /// The workload's jobs, or the workload itself if it has none.
    pub fn parts(&self) -> &[Self] {
        if self.jobs.is_empty() { std::slice::from_ref(self) } else { &self.jobs }
    }

    /// Pairs each part with its slice of `items`, which has one item for each dataset of all parts.
    pub fn with_parts<'a, T>(&'a self, mut items: &'a [T]) -> impl Iterator<Item = (&'a Self, &'a [T])> {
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

    /// The path with which `--set` changes a field of a phase. For a member of a group with steps, that is the outer
    /// phase's field, unless only a member may set the field or this member has set it.
    pub fn path_of_field(&self, phase: &Phase, field: &str) -> String {
        let node = self.phase_node(&phase.name);
        let outer = self.phase_node(phase.outer_name());
        let setting = node.setting(field);
        let is_shared = setting.field.usage.is_some_and(|usage| usage.in_group.is_allowed_on_outer_phase())
            && (setting.is_default || setting.origin == outer.setting(field).origin);
        if phase.has_group_steps() && is_shared { outer.path_of(field) } else { node.path_of(field) }
    }

    /// All phases in source order. A `mix` or an `each` appears only as its members.
    pub fn phases(&self) -> impl Iterator<Item = &P> + Clone {
        self.phase_trees.iter().flat_map(PhaseTree::iter)
    }

    pub fn phase(&self, name: &str) -> Option<&P> {
        self.phase_index.positions.get(name).map(|(tree, index)| self.phase_trees[*tree].get(*index))
    }

    /// The index of the phase's tree, and the index of the phase in that tree.
    pub fn position_of(&self, phase: &Phase) -> (usize, usize) {
        self.phase_index.positions[&phase.name]
    }

    pub fn tree_of(&self, phase: &Phase) -> &PhaseTree<P> {
        &self.phase_trees[self.position_of(phase).0]
    }

    /// The phases that use a dataset or a model, in source order.
    pub fn users(&self, target: Target) -> impl Iterator<Item = &P> + Clone {
        let positions = self.phase_index.uses.get(&target).into_iter().flatten();
        positions.map(|(tree, index)| self.phase_trees[*tree].get(*index))
    }

    /// The block of a dataset or a model.
    pub fn target_node(&self, target: Target) -> &Node {
        &self.settings.children[self.phase_index.target_nodes[&target]]
    }

    /// The directory of each dataset and model.
    pub fn folders(&self, data: &Path) -> Vec<PathBuf> {
        let dataset_folders = self.parts().iter().flat_map(|part| &part.datasets).map(|dataset| dataset.folder(data));
        dataset_folders
            .chain(self.parts().iter().flat_map(|part| &part.models).map(|model| model.folder(data)))
            .collect()
    }
}

impl BoundWorkload {
    /// The phase that creates a dataset, if its first use is a write or a `mkdir` and it has no `prefill`. `gen` creates all
    /// other datasets.
    pub fn first_writer(&self, dataset: usize) -> Option<&BoundPhase> {
        if self.datasets[dataset].generated().is_some_and(|generated| generated.is_prefilled) {
            return None;
        }
        first_writer(self.users(Target::Dataset(dataset)), dataset)
    }
}

/// The first of `phases` to use a dataset, if that use is a write or a `mkdir`.
pub fn first_writer<'a>(phases: impl Iterator<Item = &'a BoundPhase>, dataset: usize) -> Option<&'a BoundPhase> {
    let group = |phase: &Phase| phase.group.as_ref().map(|(group, _)| Arc::as_ptr(group));
    let mut users = phases.filter(|phase| phase.uses(dataset));
    let first = users.next()?;
    let other_members = users.take_while(|other| group(other).is_some() && group(other) == group(first));
    // Under `each`, the list decides which member is first. In a `mix`, a read may come first.
    // A listing needs no file.
    // An object cache starts empty, and reads only what it has written.
    let first = [first]
        .into_iter()
        .chain(other_members)
        .filter(|phase| phase.trails.is_none() && (phase.cache_role().is_none() || phase.verb == Verb::Write))
        .min_by_key(|phase| (phase.verb == Verb::List, phase.place_in_turn(), phase.verb.creates()))?;
    (first.verb.creates() && first.dataset() == Some(dataset)).then_some(first)
}
