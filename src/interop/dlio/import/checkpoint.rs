//! Imports the `model` and `checkpoint` sections as a model, and the phases that save and load it.

use super::place::Storage;
use super::{put, put_epochs, put_or, time, unfollowed, value};
use crate::base::diagnostic::{Code, Diagnostic, Span};
use crate::interop::dlio::config::{Config, Given};
use crate::interop::dlio::loader::CHECKPOINT_SUBFOLDER;
use crate::interop::draft::Block;
use crate::lang::expr::{Dimension, Quantity};

const NAME: &str = "checkpoint";
const DEFAULT_SIZE: u64 = 10_240;
/// The number of ranks in a subset checkpoint, which is the number on one host.
const SUBSET_RANKS: u64 = 8;

fn origin(config: &Config) -> Span {
    config.peek("workflow.checkpoint").map_or(&config.start, |(_, origin)| origin).clone()
}

/// Builds the model block. Also gives `workload` the fewest ranks that the model allows, since no key gives a count.
pub fn model(config: &mut Config, storage: &Storage, is_transformer: bool, workload: &mut Block) -> Block {
    let mut model = Block::new("model", NAME, &config.section("model").unwrap_or(origin(config)));
    storage.put(config, &mut model, ("checkpoint.checkpoint_folder", "checkpoints"), CHECKPOINT_SUBFOLDER);
    let [tensor, pipeline, data] = ["tensor", "pipeline", "data"]
        .map(|kind| config.unless_unset(&format!("model.parallelism.{kind}"), Config::count));
    let [tensor_ranks, stages, copies] =
        [&tensor, &pipeline, &data].map(|given| given.as_ref().map_or(1, |(count, _)| (*count).max(1)));
    let mut zero = config.count("model.parallelism.zero_stage").filter(|(stage, _)| *stage > 0);
    if let (None, Some(("all_ranks", origin))) = (&zero, config.word("checkpoint.type", &["rank_zero", "all_ranks"])) {
        config.differs(&origin, "this key is read as in MLPerf v1.0; later versions of DLIO need `zero_stage`");
        zero = Some((1, origin));
    }
    if is_transformer {
        put_dimensions(config, &mut model);
    } else {
        put_size(config, &mut model, (tensor_ranks, stages), zero.is_some());
    }

    let all = tensor_ranks.saturating_mul(stages).saturating_mul(copies);
    let is_subset = value(config.word("checkpoint.mode", &["default", "subset"])) == Some("subset");
    let ranks = if is_subset { all.min(SUBSET_RANKS) } else { all };
    if let Some(origin) = config.section("model.parallelism")
        && ranks > 1
    {
        put(workload, "ranks", Some((ranks, origin)));
    }
    for (field, given) in [("tensor_parallel", tensor), ("pipeline_parallel", pipeline)] {
        put(&mut model, field, given.filter(|(count, _)| *count != 1));
    }
    put(&mut model, "data_parallel", data);
    put(&mut model, "zero", zero);
    model
}

fn put_dimensions(config: &mut Config, model: &mut Block) {
    let layers = config.unless_unset("model.num_layers", Config::count);
    if let (None, Some((_, origin))) = (config.peek("model.num_layers"), config.peek("model.type")) {
        let error =
            Diagnostic::new(Code::MissingField, "a transformer needs `model.num_layers`").at(origin, "incomplete");
        config.findings.push(error);
    }
    put(model, "layers", layers);
    for (field, key, default) in [
        ("hidden", "hidden_size", 2048),
        ("ffn", "ffn_hidden_size", 8192),
        ("heads", "num_attention_heads", 32),
        ("kv_heads", "num_kv_heads", 8),
        ("vocab", "vocab_size", 32_000),
    ] {
        put_or(model, field, config.count(&format!("model.transformer.{key}")), default);
    }
    for (field, key, default) in
        [("weights", "model.model_datatype", "fp16"), ("optimizer", "model.optimizer_datatype", "fp32")]
    {
        let given =
            config.word(key, &["int8", "uint8", "fp16", "bf16", "fp32", "fp64"]).filter(|(word, _)| *word != default);
        given.inspect(|(word, origin)| model.field(field, word.trim_start_matches('u'), Some(origin)));
    }
}

/// Each rank that writes has the model's bytes, its layers and its optimizer groups.
fn put_size(config: &mut Config, model: &mut Block, (tensor_ranks, stages): (u64, u64), do_all_write: bool) {
    const KEY: &str = "model.model_size_bytes";
    let (size, origin) = config.count(KEY).unzip();
    if let (Some(("model.model_size", _)), Some(origin)) = (config.peek(KEY), &origin) {
        config.differs(
            origin,
            format!(
                "this key is read as `model_size_bytes`; since MLPerf v2.0, DLIO ignores it and writes {DEFAULT_SIZE} B"
            ),
        );
    }
    let is_version_1 =
        config.peek("model.optimization_groups").is_some_and(|(written, _)| written.starts_with("checkpoint."));
    let layer = config.counts("model.layer_parameters");
    let groups = config.counts("model.optimization_groups");
    if let Some((_, origin)) = layer.as_ref().or(groups.as_ref()) {
        config.differences.add(
            origin,
            "wlrun writes as many bytes as DLIO, but in one file for each rank, where DLIO has one for each part",
        );
    }
    let sum = |counts: Option<Vec<u64>>, sharing_hosts: u64| {
        counts.iter().flatten().map(|count| i128::from(count / sharing_hosts)).sum::<i128>()
    };
    let layers = value(config.unless_unset("model.num_layers", Config::count)).unwrap_or(1).div_ceil(stages);
    let each = (sum(value(layer), tensor_ranks).saturating_mul(layers.into())).saturating_add(
        sum(value(groups), 1) * if is_version_1 { 1 } else { 3 } + i128::from(size.unwrap_or(DEFAULT_SIZE)),
    );
    let each = Quantity::new(each, Dimension::SIZE);
    let total = match tensor_ranks.saturating_mul(stages) {
        _ if do_all_write => format!("ranks * {each}"),
        1 => each.to_string(),
        writers => format!("{writers} * {each}"),
    };
    model.field("size", total, origin.as_ref());
}

fn save(config: &mut Config) -> Block {
    unfollowed::check_checkpoints(config);
    let mut phase = Block::new("phase", "save", &origin(config));
    phase.field("save", NAME, None);
    match config.flag("checkpoint.fsync") {
        Some((true, origin)) => {
            config.differs(&origin, "this key is read as in MLPerf v3.0; earlier versions of DLIO never sync")
        }
        unsynced => phase.field("fsync", false, unsynced.as_ref().map(|(_, origin)| origin)),
    }
    phase
}

pub fn steps_between(config: &mut Config) -> Given<u64> {
    config.unless_unset("checkpoint.steps_between_checkpoints", Config::count).filter(|(steps, _)| *steps > 0)
}

/// Builds the nested phase that saves checkpoints during training.
pub fn nested(config: &mut Config, steps_between: &Given<u64>) -> Block {
    let mut phase = save(config);
    match steps_between {
        Some((steps, origin)) => {
            phase.field("every", Quantity::new(i128::from(*steps), Dimension::STEPS), Some(origin));
        }
        None => {
            put_epochs(config, &mut phase, "checkpoint.checkpoint_after_epoch", "checkpoint.epochs_between_checkpoints")
        }
    }
    phase
}

/// The phases of a run that only checkpoints.
pub fn phases(config: &mut Config, storage: &Storage) -> Vec<Block> {
    let [writes, reads] = ["write", "read"].map(|verb| {
        config
            .unless_unset(&format!("checkpoint.num_checkpoints_{verb}"), Config::count)
            .filter(|(count, _)| *count > 0)
    });
    if writes.is_none() && reads.is_none() {
        let message = "a run that only checkpoints needs `checkpoint.num_checkpoints_write` or `num_checkpoints_read`";
        config.findings.push(Diagnostic::new(Code::MissingField, message).at(&origin(config), "nothing would run"));
    }
    let mut phases = Vec::from_iter(writes.map(|writes| (save(config), writes)));
    if let Some(reads) = reads {
        let mut load = Block::new("phase", "load", &reads.1);
        load.field("load", NAME, None);
        load.field("readers", "writers", None);
        if let Some((true, origin)) = config.flag("checkpoint.recovery_rank_shift") {
            let message = "DLIO ignores `recovery_rank_shift`, but wlrun shifts the ranks by one host";
            let difference = Diagnostic::new(Code::NotCarried, message).at(&origin, "DLIO does not follow this");
            config.differences.push(difference.help("remove the key, so that neither tool shifts"));
            load.field("shift", "1 host", Some(&origin));
        }
        phases.push((load, reads));
    }
    // DLIO sleeps for the absolute value of this key, whose default is -1.
    let pause = config.unless_unset("checkpoint.time_between_checkpoints", Config::number);
    let pause = Some(pause.unwrap_or((Quantity::count(1), origin(config)))).filter(|(time, _)| !time.is_zero());
    let finish = |(mut phase, epochs): (Block, _)| {
        put(&mut phase, "epochs", Some(epochs));
        storage.direct.as_ref().inspect(|origin| phase.field("io", "direct", Some(origin)));
        pause.as_ref().inspect(|(time, origin)| phase.field("pause", time::seconds(*time), Some(origin)));
        phase
    };
    phases.into_iter().map(finish).collect()
}
