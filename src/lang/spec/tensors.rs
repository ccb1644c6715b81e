//! The tensors of a checkpoint: which rank writes each, and whose tensors a rank needs when it loads.

use std::ops::Range;

use super::model::{Checkpoint, Parallelism, State};
use super::words::Precision;

/// A model without dimensions is taken to have this many equal tensors, about as many as Llama 3 8B has.
const ASSUMED_TENSORS: u64 = 300;
/// Adam keeps a master copy and two moments of each weight.
const OPTIMIZER_VALUES: u64 = 3;

/// A part of a model's state that the replicas either all hold whole, or divide among them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Component {
    /// Everything, in a model that has only a `size`.
    State,
    Weights,
    Optimizer,
}

/// Tensors of one size, or a rank's shards of them.
#[derive(Clone, Copy, Debug)]
pub struct TensorRun {
    pub component: Component,
    pub bytes: u64,
    pub count: u64,
}

/// Of `theirs` equal parts of a whole, the parts that overlap part `part` of `ours`.
fn overlap(part: u64, ours: u64, theirs: u64) -> Range<u64> {
    part * theirs / ours..((part + 1) * theirs).div_ceil(ours)
}

impl Checkpoint {
    pub fn components(&self) -> &'static [Component] {
        match self.state.precisions() {
            None => &[Component::State],
            Some((_, None)) => &[Component::Weights],
            Some(_) => &[Component::Weights, Component::Optimizer],
        }
    }

    /// Whether each replica holds only its shard of the component.
    pub fn is_sharded(&self, component: Component) -> bool {
        self.zero >= if component == Component::Weights { 3 } else { 1 }
    }

    /// How many replicas write some of the component. A distributed checkpoint deals out the tensors that all replicas
    /// hold, and no more replicas take part than a pipeline stage has tensors.
    pub(super) fn writing_replicas(&self, component: Component) -> u64 {
        let tensors_per_stage = match &self.state {
            _ if self.is_sharded(component) => return self.data_parallel,
            _ if !self.is_distributed() => return 1,
            State::Transformer(model) => {
                // A layer has six tensors besides the three of each expert.
                model.layers / self.pipeline_parallel * (6 + 3 * model.experts.unwrap_or(1))
            }
            _ => ASSUMED_TENSORS.div_ceil(self.pipeline_parallel),
        };
        self.data_parallel.min(tensors_per_stage)
    }

    /// The tensors of a component that a rank holds in memory.
    fn tensors_held(&self, rank: u64, component: Component) -> Vec<TensorRun> {
        let shards = if self.is_sharded(component) { self.data_parallel } else { 1 };
        let (width, values) = match (self.state.precisions(), component) {
            (Some((weights, _)), Component::Weights) => (weights.bytes(), 1),
            (Some((_, optimizer)), _) => (optimizer.map_or(0, Precision::bytes), OPTIMIZER_VALUES),
            (None, _) => (1, 1),
        };
        let run = |elements: u64, count: u64| TensorRun { component, bytes: elements * width, count: count * values };
        let mut runs = match &self.state {
            State::Bytes(total) | State::Parameters { count: total, .. } => {
                let holders = self.replica() * shards;
                let held = total / holders + u64::from(rank % holders < total % holders);
                let tensors = ASSUMED_TENSORS.div_ceil(self.pipeline_parallel);
                vec![run(held / tensors + 1, held % tensors), run(held / tensors, tensors - held % tensors)]
            }
            State::Transformer(model) => {
                let layers = self.layers_of(model, rank);
                let has = |layer: u64| u64::from(layers.contains(&layer));
                let blocks = layers.end.min(model.layers + 1).saturating_sub(layers.start.max(1));
                let embeddings = has(0) + if model.tied_embeddings { 0 } else { has(model.layers + 1) };
                let shard = |elements: u64, is_matrix: bool| {
                    elements.div_ceil(shards * if is_matrix { self.tensor_parallel } else { 1 })
                };
                let mut runs = vec![run(shard(model.vocab * model.hidden, true), embeddings)];
                for kind in model.layer_tensors() {
                    runs.push(run(shard(kind.elements(), kind.columns.is_some()), blocks * kind.count));
                }
                runs.push(run(shard(model.hidden, false), has(model.layers + 2)));
                runs
            }
        };
        runs.retain(|run| run.bytes > 0 && run.count > 0);
        runs
    }

    /// The tensors in a file that is not `flat`, in their order. Tensors with the same role lie side by side.
    pub fn tensors_in(&self, file: u64) -> Vec<TensorRun> {
        let rank = self.rank_of(file);
        let replica = rank / self.replica();
        let mut written = Vec::new();
        for &component in self.components_in(rank, file) {
            let writers = if self.is_sharded(component) { 1 } else { self.writing_replicas(component) };
            if replica >= self.writing_replicas(component) {
                continue;
            }
            // Tensor `i` goes to writer `i mod writers`.
            let taken_of = |tensors: u64| tensors.saturating_sub(replica % writers).div_ceil(writers);
            let mut before = 0;
            for run in self.tensors_held(rank, component) {
                written.push(TensorRun { count: taken_of(before + run.count) - taken_of(before), ..run });
                before += run.count;
            }
        }
        written.retain(|run| run.count > 0);
        written
    }

    /// The number of shards of tensors that all ranks together write.
    pub fn shard_count(&self) -> u64 {
        let mut total = 0;
        for &component in self.components() {
            let holders = self.tensor_parallel * if self.is_sharded(component) { self.data_parallel } else { 1 };
            for stage in 0..self.pipeline_parallel {
                let runs = self.tensors_held(stage * self.tensor_parallel, component);
                total += holders * runs.iter().map(|run| run.count).sum::<u64>();
            }
        }
        total
    }

    /// The ranks that wrote the part of a component which rank `reader` of `readers` needs. If the parallelism has
    /// changed, these are the writers of all shards that overlap the reader's.
    pub fn writers_for(&self, readers: Parallelism, reader: u64, component: Component) -> impl Iterator<Item = u64> {
        let stage = reader / readers.tensor % self.pipeline_parallel;
        let slices = overlap(reader % readers.tensor, readers.tensor, self.tensor_parallel);
        let replicas = if self.is_sharded(component) {
            overlap(reader / (readers.tensor * self.pipeline_parallel), readers.data, self.data_parallel)
        } else {
            0..self.writing_replicas(component)
        };
        let first_ranks = replicas.map(move |replica| replica * self.replica() + stage * self.tensor_parallel);
        let writers = first_ranks.flat_map(move |first| slices.clone().map(move |slice| first + slice));
        writers.filter(|writer| *writer < self.ranks)
    }
}
