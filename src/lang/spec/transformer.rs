//! The dimensions of a transformer like Llama, and the tensors that hold its weights.

use serde::{Deserialize, Serialize};

use super::words::Precision;

/// Ledgers and dataset markers store this, so its JSON form may only gain keys that have defaults.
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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub head_size: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub experts: Option<u64>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub tied_embeddings: bool,
}

/// Tensors that have the same role in a layer. There is one of each, or one for each expert.
pub struct TensorKind {
    name: &'static str,
    pub rows: u64,
    /// `None` for a vector.
    pub columns: Option<u64>,
    pub count: u64,
}

impl TensorKind {
    pub fn elements(&self) -> u64 {
        self.rows * self.columns.unwrap_or(1)
    }
}

impl Transformer {
    /// The width of the query projection.
    pub(super) fn query(&self) -> u64 {
        self.head_size.map_or(self.hidden, |size| size * self.heads)
    }

    /// The width of the key projection, and of the value projection.
    fn key(&self) -> u64 {
        self.head_size.unwrap_or(self.hidden / self.heads) * self.kv_heads
    }

    /// The width of the query, key and value projections together.
    pub(super) fn attention(&self) -> u64 {
        self.query() + 2 * self.key()
    }

    /// The width of a layer's feed-forward network, summed over its experts.
    pub(super) fn all_ffn(&self) -> u64 {
        self.ffn * self.experts.unwrap_or(1)
    }

    pub fn parameters(&self) -> u128 {
        let embeddings = if self.tied_embeddings { 1 } else { 2 };
        let per_layer = 2 + self.attention() + self.query() + 3 * self.all_ffn() + self.experts.unwrap_or(0);
        u128::from(self.hidden)
            * (u128::from(embeddings * self.vocab + 1) + u128::from(self.layers) * u128::from(per_layer))
    }

    /// The tensors of one layer, with Hugging Face's names and shapes.
    pub fn layer_tensors(&self) -> Vec<TensorKind> {
        let vector = |name| TensorKind { name, rows: self.hidden, columns: None, count: 1 };
        let matrix = |name, rows, columns| TensorKind { name, rows, columns: Some(columns), count: 1 };
        let for_each_expert = |kind| TensorKind { count: self.experts.unwrap_or(1), ..kind };
        let mut kinds = vec![
            vector("input_layernorm"),
            for_each_expert(matrix("mlp.down_proj", self.hidden, self.ffn)),
            for_each_expert(matrix("mlp.gate_proj", self.ffn, self.hidden)),
            for_each_expert(matrix("mlp.up_proj", self.ffn, self.hidden)),
            vector("post_attention_layernorm"),
            matrix("self_attn.k_proj", self.key(), self.hidden),
            matrix("self_attn.o_proj", self.hidden, self.query()),
            matrix("self_attn.q_proj", self.query(), self.hidden),
            matrix("self_attn.v_proj", self.key(), self.hidden),
        ];
        if let Some(experts) = self.experts {
            kinds.push(matrix("mlp.gate", experts, self.hidden));
        }
        kinds
    }
}

/// A transformer's weights as a dataset. Every file has equally many tensors: it holds the same number of layers, and
/// an even share of the rows of the embedding, the output layer and the final norm.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Weights {
    pub model: Transformer,
    /// This number divides the model's layers.
    pub files: u64,
}

impl Weights {
    /// The tensors outside the layers, each with its rows and columns.
    fn outer_tensors(&self) -> Vec<(&'static str, u64, Option<u64>)> {
        let Transformer { vocab, hidden, tied_embeddings, .. } = self.model;
        let mut tensors = vec![("model.embed_tokens", vocab, Some(hidden)), ("model.norm", hidden, None)];
        if !tied_embeddings {
            tensors.push(("lm_head", vocab, Some(hidden)));
        }
        tensors
    }

    pub fn tensors_per_file(&self) -> u64 {
        let per_layer: u64 = self.model.layer_tensors().iter().map(|kind| kind.count).sum();
        self.outer_tensors().len() as u64 + self.model.layers / self.files * per_layer
    }

    /// The name and the shape of a file's tensor number `row`.
    pub fn tensor(&self, file: u64, row: u64) -> (String, Vec<u64>) {
        let shape = |rows: u64, columns: Option<u64>| [rows].into_iter().chain(columns).collect();
        let outer = self.outer_tensors();
        if let Some(&(name, rows, columns)) = outer.get(row as usize) {
            let share = rows * (file + 1) / self.files - rows * file / self.files;
            return (format!("{name}.part{file}.weight"), shape(share, columns));
        }
        let kinds = self.model.layer_tensors();
        let per_layer: u64 = kinds.iter().map(|kind| kind.count).sum();
        let in_layers = row - outer.len() as u64;
        let layer = file * (self.model.layers / self.files) + in_layers / per_layer;
        let mut position = in_layers % per_layer;
        for kind in kinds {
            if position < kind.count {
                let expert = if kind.count > 1 { format!(".expert{position}") } else { String::new() };
                return (format!("model.layers.{layer}.{}{expert}.weight", kind.name), shape(kind.rows, kind.columns));
            }
            position -= kind.count;
        }
        unreachable!("the position is below the sum of the counts")
    }

    pub fn tensor_bytes(&self, file: u64, row: u64) -> u64 {
        self.tensor(file, row).1.iter().product::<u64>() * self.model.weights.bytes()
    }

    pub fn bytes(&self) -> u64 {
        self.model.parameters() as u64 * self.model.weights.bytes()
    }
}
