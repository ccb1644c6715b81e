//! A checked model, and the files that each rank writes of its checkpoints.
//!
//! The split follows Megatron and DeepSpeed, down to where they round, so that totals equal DLIO's.

use std::fmt::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::location::Connection;
use super::tensors::Component;
use super::transformer::Transformer;
use super::words::{CheckpointLayout, Precision};

#[derive(Clone, Debug)]
pub struct Model {
    pub name: String,
    /// The directory, relative to the storage, in normal form.
    pub path: String,
    /// The storage's location; `None` is the `--data` location.
    pub root: Option<PathBuf>,
    pub connection: Connection,
    /// Whether the storage is node-local, so that each host sees different files.
    pub is_per_host: bool,
    /// How many checkpoints are kept; `None` keeps all.
    pub keep: Option<u64>,
    pub checkpoint: Checkpoint,
    /// How the workload's ranks hold the model. It differs from the checkpoint's if other ranks saved the checkpoint.
    pub parallelism: Parallelism,
}

/// How ranks hold a model, apart from its pipeline stages, which a load cannot change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parallelism {
    pub tensor: u64,
    pub data: u64,
    pub ranks: u64,
}

/// Everything that decides the names and bytes of a checkpoint's files, given the checkpoint's number.
///
/// Ledgers store this, so its JSON form may only gain keys that have defaults.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Checkpoint {
    pub state: State,
    pub tensor_parallel: u64,
    pub pipeline_parallel: u64,
    pub data_parallel: u64,
    pub zero: u64,
    /// The number of ranks that run. It may be less than the product of the three kinds of parallelism.
    pub ranks: u64,
    pub seed: u64,
    #[serde(default, skip_serializing_if = "is_flat")]
    pub layout: CheckpointLayout,
}

fn is_flat(layout: &CheckpointLayout) -> bool {
    *layout == CheckpointLayout::Flat
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Bytes(u64),
    Transformer(Transformer),
    /// A model of which only the number of parameters is known.
    Parameters {
        count: u64,
        weights: Precision,
        optimizer: Option<Precision>,
    },
}

impl State {
    pub fn parameters(&self) -> Option<u64> {
        match self {
            Self::Bytes(_) => None,
            Self::Transformer(model) => Some(model.parameters() as u64),
            Self::Parameters { count, .. } => Some(*count),
        }
    }

    /// The types of the weights and of the optimizer's state, unless the model has only a `size`.
    pub fn precisions(&self) -> Option<(Precision, Option<Precision>)> {
        match *self {
            Self::Bytes(_) => None,
            Self::Transformer(Transformer { weights, optimizer, .. }) | Self::Parameters { weights, optimizer, .. } => {
                Some((weights, optimizer))
            }
        }
    }
}

/// What one file of a checkpoint holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Holding {
    /// A share of a model that has only a `size`.
    State,
    Layer(u64),
    Weights,
    Optimizer,
    /// All of a rank's tensors, in a distributed checkpoint.
    Shards,
}

impl Model {
    pub fn folder(&self, data: &Path) -> PathBuf {
        self.root.as_deref().unwrap_or(data).join(&self.path)
    }
}

impl Checkpoint {
    /// The number of ranks that together hold one replica of the model.
    pub fn replica(&self) -> u64 {
        self.tensor_parallel * self.pipeline_parallel
    }

    pub fn all_ranks(&self) -> u64 {
        self.replica() * self.data_parallel
    }

    pub fn parallelism(&self) -> Parallelism {
        Parallelism { tensor: self.tensor_parallel, data: self.data_parallel, ranks: self.ranks }
    }

    /// Whether the two differ at most in their [`Parallelism`], so that the ranks of one can load the other.
    pub fn has_same_model(&self, other: &Self) -> bool {
        let Self { tensor_parallel, data_parallel, ranks, .. } = *other;
        Self { tensor_parallel, data_parallel, ranks, ..self.clone() } == *other
    }

    /// How many ranks, starting at rank 0, would write anything if all ranks ran.
    fn writers(&self) -> u64 {
        match self.zero {
            _ if self.is_distributed() => {
                let of_component = |component: &Component| self.writing_replicas(*component);
                self.replica() * self.components().iter().map(of_component).max().unwrap_or(1)
            }
            _ if self.has_only_weights() => self.weight_writers(),
            0 => self.replica(),
            _ => self.all_ranks(),
        }
    }

    fn has_only_weights(&self) -> bool {
        matches!(self.state.precisions(), Some((_, None)))
    }

    pub fn is_distributed(&self) -> bool {
        self.layout == CheckpointLayout::Distributed
    }

    pub fn writing_ranks(&self) -> u64 {
        self.writers().min(self.ranks)
    }

    fn weight_writers(&self) -> u64 {
        if self.zero == 3 { self.all_ranks() } else { self.replica() }
    }

    fn has_layer_files(&self) -> bool {
        matches!(self.zero, 1 | 2) && self.pipeline_parallel > 1 && is_flat(&self.layout)
    }

    /// Layer 0 is the embedding, and the last two are the output embedding and the final norm.
    pub(super) fn layers_of(&self, model: &Transformer, rank: u64) -> Range<u64> {
        let stages = self.pipeline_parallel;
        let stage = rank / self.tensor_parallel % self.pipeline_parallel;
        let start = |stage: u64| match stage {
            0 => 0,
            _ if stage == stages => model.layers + 3,
            _ => 1 + stage * (model.layers / stages) + stage.min(model.layers % stages),
        };
        start(stage)..start(stage + 1)
    }

    fn weight_bytes(&self, model: &Transformer, layers: Range<u64>) -> u64 {
        let hidden = model.hidden;
        let shards = if self.zero == 3 { self.data_parallel } else { 1 };
        let matrix = |columns: u64| hidden * columns / self.tensor_parallel / shards;
        let block = 2 * (hidden / shards)
            + [model.attention(), model.query(), 2 * model.all_ffn(), model.all_ffn(), model.experts.unwrap_or(0)]
                .map(matrix)
                .iter()
                .sum::<u64>();
        let last = model.layers;
        let has = |layer: u64| u64::from(layers.contains(&layer));
        let blocks = layers.end.min(last + 1).saturating_sub(layers.start.max(1));
        let embeddings = has(0) + if model.tied_embeddings { 0 } else { has(last + 1) };
        let elements = blocks * block + embeddings * matrix(model.vocab) + has(last + 2) * (hidden / shards);
        elements * model.weights.bytes()
    }

    /// Files are numbered rank by rank, in the order in which each rank writes them.
    fn files_before(&self, rank: u64) -> u64 {
        // Each writer has one file for its part of the optimizer, or of a model that has only a `size`.
        let state_files = if self.has_only_weights() { 0 } else { rank.min(self.writers()) };
        match &self.state {
            _ if self.is_distributed() => rank.min(self.writers()),
            State::Bytes(_) => state_files,
            State::Parameters { .. } => state_files + rank.min(self.weight_writers()),
            State::Transformer(_) if !self.has_layer_files() => state_files + rank.min(self.weight_writers()),
            State::Transformer(model) if rank >= self.replica() => {
                state_files + (model.layers + 3) * self.tensor_parallel
            }
            State::Transformer(model) => {
                let Range { start, end } = self.layers_of(model, rank);
                state_files + start * self.tensor_parallel + rank % self.tensor_parallel * (end - start)
            }
        }
    }

    pub fn files(&self) -> u64 {
        self.files_before(self.ranks) + u64::from(self.is_distributed())
    }

    /// The number of a distributed checkpoint's `.metadata`, which follows the ranks' files.
    pub fn metadata_file(&self) -> Option<u64> {
        self.is_distributed().then(|| self.files_before(self.ranks))
    }

    /// The files in which a rank has written its part of a component.
    pub fn files_with(&self, rank: u64, component: Component) -> impl Iterator<Item = u64> {
        self.files_of(rank).filter(move |file| self.components_in(rank, *file).contains(&component))
    }

    pub(super) fn components_in(&self, rank: u64, file: u64) -> &'static [Component] {
        match self.holding(rank, file) {
            Holding::State | Holding::Shards => self.components(),
            Holding::Layer(_) | Holding::Weights => &[Component::Weights],
            Holding::Optimizer => &[Component::Optimizer],
        }
    }

    pub fn files_of(&self, rank: u64) -> Range<u64> {
        self.files_before(rank)..self.files_before(rank + 1)
    }

    pub(super) fn rank_of(&self, file: u64) -> u64 {
        let mut rank = 0;
        let mut beyond = self.ranks;
        while beyond - rank > 1 {
            let middle = rank.midpoint(beyond);
            *(if self.files_before(middle) <= file { &mut rank } else { &mut beyond }) = middle;
        }
        rank
    }

    fn holding(&self, rank: u64, file: u64) -> Holding {
        let files = self.files_of(rank);
        match &self.state {
            _ if self.is_distributed() => Holding::Shards,
            State::Bytes(_) => Holding::State,
            _ if file + 1 == files.end && !self.has_only_weights() => Holding::Optimizer,
            State::Transformer(model) if self.has_layer_files() => {
                Holding::Layer(self.layers_of(model, rank).start + file - files.start)
            }
            _ => Holding::Weights,
        }
    }

    /// The payload of a file. Only a `flat` file has nothing else.
    fn len(&self, rank: u64, file: u64) -> u64 {
        match (&self.state, self.holding(rank, file)) {
            _ if !is_flat(&self.layout) => self.tensors_in(file).iter().map(|run| run.bytes * run.count).sum(),
            (State::Parameters { count, weights, .. }, Holding::Weights) => {
                weights.bytes() * count.div_ceil(self.weight_writers())
            }
            (State::Parameters { count, optimizer, .. }, _) => {
                3 * optimizer.map_or(0, Precision::bytes) * count.div_ceil(self.writers())
            }
            (State::Bytes(total), _) => total / self.writers() + u64::from(rank < total % self.writers()),
            (State::Transformer(model), Holding::Layer(layer)) => self.weight_bytes(model, layer..layer + 1),
            (State::Transformer(model), Holding::Weights) => self.weight_bytes(model, self.layers_of(model, rank)),
            // Adam keeps a master copy and two moments.
            (State::Transformer(model), _) => {
                let width = model.optimizer.map_or(0, Precision::bytes);
                3 * width * (model.parameters() as u64 / self.writers() + 5 * model.hidden)
            }
        }
    }

    pub fn len_of(&self, file: u64) -> u64 {
        self.len(self.rank_of(file), file)
    }

    pub fn lengths_of(&self, rank: u64) -> impl Iterator<Item = u64> {
        self.files_of(rank).map(move |file| self.len(rank, file))
    }

    pub fn lengths(&self) -> impl Iterator<Item = u64> {
        (0..self.writing_ranks()).flat_map(|rank| self.lengths_of(rank))
    }

    pub fn bytes(&self) -> u64 {
        self.lengths().sum()
    }

    pub fn folder_name(number: u64) -> String {
        format!("{number:06}")
    }

    /// Appends a file's path inside the model's folder.
    pub fn push_file_name(&self, number: u64, file: u64, out: &mut String) {
        let folder = Self::folder_name(number);
        if Some(file) == self.metadata_file() {
            return out.extend([&folder, "/.metadata"]);
        }
        let rank = self.rank_of(file);
        let extension = if is_flat(&self.layout) { "bin" } else { "pt" };
        _ = match self.holding(rank, file) {
            Holding::Shards => write!(out, "{folder}/__{rank}_0.distcp"),
            Holding::State => write!(out, "{folder}/rank{rank:05}-state.{extension}"),
            Holding::Layer(layer) => write!(out, "{folder}/rank{rank:05}-layer{layer:03}.{extension}"),
            Holding::Weights => write!(out, "{folder}/rank{rank:05}-weights.{extension}"),
            Holding::Optimizer => write!(out, "{folder}/rank{rank:05}-optimizer.{extension}"),
        };
    }
}
