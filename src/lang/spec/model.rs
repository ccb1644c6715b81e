//! A checked model, and the files that each rank writes of its checkpoints.
//!
//! The split follows Megatron and DeepSpeed, down to where they round, so that totals equal DLIO's.

use std::fmt::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::location::Connection;
use super::words::Precision;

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
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Bytes(u64),
    Transformer(Transformer),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Transformer {
    pub layers: u64,
    pub hidden: u64,
    pub ffn: u64,
    pub heads: u64,
    pub kv_heads: u64,
    pub vocab: u64,
    pub weights: Precision,
    /// `None` if a checkpoint holds only the weights.
    pub optimizer: Option<Precision>,
}

/// What one file of a checkpoint holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Holding {
    /// A share of a model that has only a `size`.
    State,
    Layer(u64),
    Weights,
    Optimizer,
}

impl Model {
    pub fn folder(&self, data: &Path) -> PathBuf {
        self.root.as_deref().unwrap_or(data).join(&self.path)
    }
}

impl Transformer {
    /// The width of the query, key and value projections together.
    fn attention(&self) -> u64 {
        self.hidden + 2 * (self.hidden / self.heads) * self.kv_heads
    }

    pub fn parameters(&self) -> u128 {
        let [layers, hidden, ffn, vocab, attention] =
            [self.layers, self.hidden, self.ffn, self.vocab, self.attention()].map(u128::from);
        hidden * (2 * vocab + 1 + layers * (2 + attention + hidden + 3 * ffn))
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

    /// How many ranks, starting at rank 0, would write anything if all ranks ran.
    fn writers(&self) -> u64 {
        match self.zero {
            _ if self.has_only_weights() => self.weight_writers(),
            0 => self.replica(),
            _ => self.all_ranks(),
        }
    }

    fn has_only_weights(&self) -> bool {
        matches!(&self.state, State::Transformer(model) if model.optimizer.is_none())
    }

    pub fn writing_ranks(&self) -> u64 {
        self.writers().min(self.ranks)
    }

    fn weight_writers(&self) -> u64 {
        if self.zero == 3 { self.all_ranks() } else { self.replica() }
    }

    fn has_layer_files(&self) -> bool {
        matches!(self.zero, 1 | 2) && self.pipeline_parallel > 1
    }

    /// Layer 0 is the embedding, and the last two are the output embedding and the final norm.
    fn layers_of(&self, model: &Transformer, rank: u64) -> Range<u64> {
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
            + [model.attention(), hidden, 2 * model.ffn, model.ffn].map(matrix).iter().sum::<u64>();
        let last = model.layers;
        let has = |layer: u64| u64::from(layers.contains(&layer));
        let blocks = layers.end.min(last + 1).saturating_sub(layers.start.max(1));
        let elements =
            blocks * block + (has(0) + has(last + 1)) * matrix(model.vocab) + has(last + 2) * (hidden / shards);
        elements * model.weights.bytes()
    }

    /// Files are numbered rank by rank, in the order in which each rank writes them.
    fn files_before(&self, rank: u64) -> u64 {
        // Each writer has one file for its part of the optimizer, or of a model that has only a `size`.
        let state_files = if self.has_only_weights() { 0 } else { rank.min(self.writers()) };
        match &self.state {
            State::Bytes(_) => state_files,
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
        self.files_before(self.ranks)
    }

    pub fn files_of(&self, rank: u64) -> Range<u64> {
        self.files_before(rank)..self.files_before(rank + 1)
    }

    fn rank_of(&self, file: u64) -> u64 {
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
            State::Bytes(_) => Holding::State,
            _ if file + 1 == files.end && !self.has_only_weights() => Holding::Optimizer,
            State::Transformer(model) if self.has_layer_files() => {
                Holding::Layer(self.layers_of(model, rank).start + file - files.start)
            }
            _ => Holding::Weights,
        }
    }

    fn len(&self, rank: u64, file: u64) -> u64 {
        match (&self.state, self.holding(rank, file)) {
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
        let rank = self.rank_of(file);
        _ = write!(out, "{}/rank{rank:05}-", Self::folder_name(number));
        _ = match self.holding(rank, file) {
            Holding::State => write!(out, "state.bin"),
            Holding::Layer(layer) => write!(out, "layer{layer:03}.bin"),
            Holding::Weights => write!(out, "weights.bin"),
            Holding::Optimizer => write!(out, "optimizer.bin"),
        };
    }
}
