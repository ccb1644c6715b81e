//! Converts a model's settings to a typed model.

use super::{Fields, place};
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::human;
use crate::lang::expr::Value;
use crate::lang::spec::{Checkpoint, CheckpointLayout, Model, Node, State, Transformer};

const DIMENSIONS: [&str; 6] = ["layers", "hidden", "ffn", "heads", "kv_heads", "vocab"];
const OPTIONAL_DIMENSIONS: [&str; 3] = ["head_size", "experts", "tied_embeddings"];
/// This limit keeps every sum of a checkpoint's bytes within 64 bits.
const MAX_PARAMETERS: u128 = 1 << 50;
const MAX_RANKS: u128 = 1 << 24;
/// Planning goes through the tensors of each rank, which takes a few seconds for this many ranks.
const MAX_RANKS_WITH_TENSORS: u64 = 1 << 17;

pub fn lower(mut fields: Fields, workload: &Node, ranks: Option<u64>) -> Option<Model> {
    let mut state = state(&mut fields);
    fields.refuse_none("keep", "the newest checkpoint always stays; write `keep = 1`, or `keep = all` for the default");
    let path = place::relative(&mut fields, "path", "a folder");
    let root = place::root(&mut fields);
    let tensor_parallel = fields.count("tensor_parallel")?;
    let pipeline_parallel = fields.count("pipeline_parallel")?;
    let data_parallel = data_parallel(&mut fields, workload, ranks?, tensor_parallel * pipeline_parallel)?;
    if let Some(State::Transformer(model)) = &mut state {
        // The last stage of a pipeline keeps a copy of the embedding.
        model.tied_embeddings &= pipeline_parallel == 1;
    }
    let checkpoint = Checkpoint {
        state: state?,
        tensor_parallel,
        pipeline_parallel,
        data_parallel,
        zero: fields.count("zero")?,
        ranks: ranks?,
        seed: fields.count("seed")?,
        layout: fields.word("layout")?,
    };
    if let Some(message) = misfit(&checkpoint) {
        fields.errors.push(Diagnostic::new(Code::OutOfRange, message).at(&fields.node.span, "this model"));
        return None;
    }
    Some(Model {
        is_per_host: super::place::is_per_host(fields.node),
        name: fields.node.name.clone(),
        path: path?,
        connection: place::connection(&mut fields, root.as_ref()?.as_deref()),
        root: root?,
        keep: fields.count("keep"),
        parallelism: checkpoint.parallelism(),
        checkpoint,
    })
}

fn state(fields: &mut Fields) -> Option<State> {
    if fields.is_set("size") {
        let mut parts = [&DIMENSIONS[..], &OPTIONAL_DIMENSIONS, &["parameters", "weights"]].concat();
        if fields.value("optimizer") != Some(&Value::None) {
            parts.push("optimizer");
        }
        fields.forbid(&parts, "beside `size`, which is the total");
        return fields.count("size").map(State::Bytes);
    }
    fields.refuse_none("weights", "a checkpoint always holds the weights; write `weights = fp16` for the default");
    if fields.is_set("parameters") {
        fields.forbid(&[&DIMENSIONS[..], &OPTIONAL_DIMENSIONS].concat(), "beside `parameters`, which is the total");
        let count = fields.count("parameters")?;
        return Some(State::Parameters {
            count,
            weights: fields.word("weights")?,
            optimizer: fields.word("optimizer"),
        });
    }
    let unset: Vec<&str> = DIMENSIONS.into_iter().filter(|name| !fields.is_set(name)).collect();
    if !unset.is_empty() {
        let what = if unset.len() == DIMENSIONS.len() { "a size".into() } else { human::quoted(unset, "and") };
        fields.missing(&what, &format!("give `size`, `parameters`, or all of {}", human::quoted(DIMENSIONS, "and")));
    }
    let [layers, hidden, ffn, heads, kv_heads, vocab] = DIMENSIONS.map(|name| fields.count(name));
    Some(State::Transformer(Transformer {
        layers: layers?,
        hidden: hidden?,
        ffn: ffn?,
        heads: heads?,
        kv_heads: kv_heads?,
        vocab: vocab?,
        weights: fields.word("weights")?,
        optimizer: fields.word("optimizer"),
        head_size: fields.count("head_size"),
        experts: fields.count("experts"),
        tied_embeddings: fields.flag("tied_embeddings")?,
    }))
}

fn data_parallel(fields: &mut Fields, workload: &Node, ranks: u64, replica: u64) -> Option<u64> {
    let name = &fields.node.name;
    let declared = fields.count("data_parallel");
    let (message, help) = match declared.map(|copies| u128::from(copies) * u128::from(replica)) {
        None if fields.is_set("data_parallel") => return None,
        None if ranks.is_multiple_of(replica) => return Some(ranks / replica),
        None => (
            format!("a copy of `{name}` takes {replica} ranks, and {ranks} is no multiple of that"),
            format!(
                "use {} ranks; or set `data_parallel`, and the first {ranks} will write their part",
                ranks.next_multiple_of(replica)
            ),
        ),
        Some(all) if all > MAX_RANKS => {
            (format!("`{name}` is spread over {all} ranks"), format!("at most {MAX_RANKS} are possible"))
        }
        Some(all) if all < ranks.into() => (
            format!("`{name}` is spread over {all} ranks, but there are {ranks}"),
            "raise `data_parallel`, or leave it unset".into(),
        ),
        Some(_) => return declared,
    };
    let error = Diagnostic::new(Code::OutOfRange, message).at(workload.place_of("ranks"), "the workload's ranks");
    fields.errors.push(error.at(fields.node.place_of("data_parallel"), "the model").help(help));
    None
}

fn misfit(checkpoint: &Checkpoint) -> Option<String> {
    if let State::Transformer(model) = &checkpoint.state {
        let problem = if model.kv_heads > model.heads || model.heads > model.hidden {
            Some("`kv_heads` must be at most `heads`, and `heads` at most `hidden`")
        } else if model.layers < checkpoint.pipeline_parallel {
            Some("each pipeline stage needs a layer: `layers` must be at least `pipeline_parallel`")
        } else {
            (model.parameters() > MAX_PARAMETERS).then_some("a model has at most 2^50 parameters")
        };
        if let Some(problem) = problem {
            return Some(problem.into());
        }
    }
    if checkpoint.files() > 1 << 22 {
        return Some("a checkpoint has at most 2^22 files".into());
    }
    if checkpoint.layout != CheckpointLayout::Flat && checkpoint.ranks > MAX_RANKS_WITH_TENSORS {
        return Some(format!(
            "a checkpoint made of tensors has at most {} ranks",
            human::count(MAX_RANKS_WITH_TENSORS)
        ));
    }
    checkpoint.lengths().any(|len| len == 0).then(|| "the model is too small to give each rank a part".into())
}
