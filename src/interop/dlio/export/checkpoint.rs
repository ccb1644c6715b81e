//! Exports a model, and the phases that save and load it, as DLIO's keys.

use super::{Part, Writer, flag, plain};
use crate::interop::dlio::loader::CHECKPOINT_SUBFOLDER;
use crate::lang::expr::{Dimension, Value};
use crate::lang::spec::{CheckpointLayout, Kind, Model, Node, Precision, Readers, State};

impl Writer<'_> {
    pub(super) fn checkpointing(&mut self, save: Option<Part>, load: Option<Part>) {
        let Some((first, first_node)) = save.or(load) else { return };
        let models = self.workload.models.iter().zip(self.workload.settings.children_of(Kind::Model));
        models.skip(first.model().unwrap_or(0)).take(1).for_each(|(model, node)| self.model(model, node));
        save.inspect(|(_, node)| {
            self.put("checkpoint.fsync", flag(node.setting("fsync").value == Some(Value::Bool(true))))
        });
        if let Some(nesting) = &first.nesting {
            if !nesting.counts_steps {
                self.put("checkpoint.checkpoint_after_epoch", nesting.cadence.first);
                self.put("checkpoint.epochs_between_checkpoints", nesting.cadence.every);
            } else if nesting.cadence.first == nesting.cadence.every {
                self.put("checkpoint.steps_between_checkpoints", nesting.cadence.every);
            } else {
                self.refuse_field(first_node, "after", "DLIO's first checkpoint by steps comes after `every`");
            }
            return self.allow_only(first_node, &["save", "fsync", "every", "after", "cache"]);
        }
        let pause = &first_node.setting("pause").value;
        self.put(
            "checkpoint.time_between_checkpoints",
            if let Some(Value::Number(time)) = pause { plain(*time) } else { "0".into() },
        );
        for (part, verb) in [(save, "write"), (load, "read")] {
            self.put(
                &format!("checkpoint.num_checkpoints_{verb}"),
                part.and_then(|(phase, _)| phase.epochs).unwrap_or(0),
            );
            let Some((phase, node)) = part else { continue };
            if node.setting("pause").value != *pause || matches!(pause, Some(Value::Distribution(_))) {
                self.refuse_field(node, "pause", "DLIO has one fixed pause for saves and loads");
            }
            let mut carried = vec!["save", "load", "epochs", "pause", "fsync", "cache", "readers"];
            let checkpoint = &self.workload.models[first.model().unwrap_or(0)].checkpoint;
            let is_replicated = checkpoint.components().iter().any(|component| !checkpoint.is_sharded(*component));
            if phase.readers == Some(Readers::All) && is_replicated && checkpoint.ranks > checkpoint.replica() {
                let help = format!(
                    "each of DLIO's ranks reads only what it wrote; add `--set {}=writers`",
                    node.path_of("readers")
                );
                self.refuse("a load by every replica", &node.span, &help);
            }
            if matches!(node.setting("shift").value, Some(Value::Number(by)) if by.dimension == Dimension::HOSTS && by.floor_u64() == Some(1))
            {
                self.put("checkpoint.recovery_rank_shift", "True");
                carried.push("shift");
            }
            self.allow_only(node, &carried);
        }
    }

    fn model(&mut self, model: &Model, node: &Node) {
        let checkpoint = &model.checkpoint;
        let outer = model.path.strip_suffix(CHECKPOINT_SUBFOLDER).filter(|rest| rest.is_empty() || rest.ends_with('/'));
        let default_folder = format!("checkpoints/{}", self.workload.name);
        self.put_folder("checkpoint.checkpoint_folder", model.root.as_deref(), outer.unwrap_or(&default_folder));
        match &checkpoint.state {
            State::Bytes(_) if checkpoint.lengths().min() != checkpoint.lengths().max() => {
                self.refuse_field(node, "size", "DLIO's ranks write equally many bytes");
            }
            State::Bytes(_) => self.put("model.model_size_bytes", checkpoint.len_of(0)),
            State::Parameters { .. } => self.refuse_field(node, "parameters", "give `size`, or the six dimensions"),
            State::Transformer(dimensions) => {
                for field in ["head_size", "experts", "tied_embeddings"] {
                    let setting = node.setting(field);
                    if setting.value != setting.field.default.constant() {
                        self.refuse_field(node, field, "DLIO's transformers have only the six dimensions");
                    }
                }
                self.put("model.type", "transformer");
                self.put("model.num_layers", dimensions.layers);
                for (field, key, precision) in
                    [("weights", "model", Some(dimensions.weights)), ("optimizer", "optimizer", dimensions.optimizer)]
                {
                    let Some(precision) = precision else {
                        self.refuse_field(node, field, "DLIO always saves a transformer's optimizer");
                        continue;
                    };
                    if precision == Precision::Fp8 {
                        self.refuse_field(node, field, "`int8` has the same size");
                    }
                    self.put(&format!("model.{key}_datatype"), precision);
                }
                self.put("model.transformer.vocab_size", dimensions.vocab);
                self.put("model.transformer.hidden_size", dimensions.hidden);
                self.put("model.transformer.ffn_hidden_size", dimensions.ffn);
                self.put("model.transformer.num_attention_heads", dimensions.heads);
                self.put("model.transformer.num_kv_heads", dimensions.kv_heads);
            }
        }
        self.put("model.parallelism.tensor", checkpoint.tensor_parallel);
        self.put("model.parallelism.pipeline", checkpoint.pipeline_parallel);
        self.put("model.parallelism.zero_stage", checkpoint.zero);
        if checkpoint.ranks < checkpoint.all_ranks() {
            self.put("model.parallelism.data", checkpoint.data_parallel);
            self.put("checkpoint.mode", "subset");
        }
        if checkpoint.zero == 3 && checkpoint.pipeline_parallel > 1 {
            self.refuse_field(node, "zero", "DLIO has no ZeRO 3 with pipeline stages");
        }
        if checkpoint.layout != CheckpointLayout::Flat {
            self.refuse_field(node, "layout", "a DLIO config has the sizes of `layout = flat`");
        }
        if model.keep.is_some() {
            self.refuse_field(node, "keep", "DLIO keeps every checkpoint");
        }
    }
}
