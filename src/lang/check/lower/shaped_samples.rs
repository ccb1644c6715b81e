//! Samples whose sizes follow from more than one distribution: classes of sizes, and the tensors of a model.

use super::{Fields, distribution};
use crate::base::diagnostic::Code;
use crate::base::human;
use crate::base::random::Distribution;
use crate::lang::expr::Value;
use crate::lang::spec::{Content, Format, Model, Sample, SizeClass, State, Weights, Word};

/// Hugging Face's usual limit for a file of weights.
const MAX_USUAL_FILE_BYTES: u64 = 5_000_000_000;

/// The fields that give samples their sizes in one of these ways.
pub const FIELDS: [&str; 2] = ["sample_sizes", "weights_of"];

/// Gives `content` the sizes of the dataset's `sample_sizes` or `weights_of`, and returns the number of files.
pub fn apply(fields: &mut Fields, content: &mut Content, models: &[Option<Model>]) -> Option<u64> {
    if fields.is_set("sample_sizes") {
        content.size_classes = size_classes(fields, content.format)?;
        let mean = content.size_classes.iter().map(|class| class.share * class.size.expectation(1)).sum();
        let largest = content.size_classes.iter().map(|class| class.size.high_end()).fold(0.0, f64::max);
        content.sample = summary(mean, largest);
    } else if fields.is_set("weights_of") {
        let weights = weights(fields, content.format, models)?;
        let files = weights.files;
        content.samples_per_file = weights.tensors_per_file();
        let mean = weights.bytes() as f64 / (files * content.samples_per_file) as f64;
        content.sample = summary(mean, 2.0 * mean);
        content.weights = Some(Box::new(weights));
        return Some(files);
    }
    fields.count("files")
}

/// A distribution that has this mean, and that reaches about as far as `largest`.
fn summary(mean: f64, largest: f64) -> Sample {
    Sample::Bytes(Distribution::Lognormal {
        mean: mean.round(),
        stdev: ((largest - mean) / 4.0).clamp(0.0, mean).round(),
    })
}

fn size_classes(fields: &mut Fields, format: Format) -> Option<Vec<SizeClass>> {
    if !["raw", "npy"].contains(&format.word()) {
        fields.forbid(&["sample_sizes"], &format!("to format `{format}`"));
    }
    fields.forbid(&["samples_per_file", "layout"], "beside `sample_sizes`");
    let sizes: Vec<Distribution> = fields.list("sample_sizes").iter().filter_map(distribution).collect();
    let weights = if fields.is_set("size_weights") { fields.numbers("size_weights") } else { vec![1.0; sizes.len()] };
    let total: f64 = weights.iter().sum();
    if sizes.is_empty() || weights.is_empty() {
        return None;
    }
    if weights.len() != sizes.len() || total == 0.0 {
        let message = format!("`size_weights` needs {}, and one above 0", human::counted(sizes.len() as u64, "number"));
        fields.reject(Code::OutOfRange, "size_weights", message, "give one number for each of `sample_sizes`");
        return None;
    }
    // A marker stores the shares as JSON, from which nine decimals come back exactly.
    let class = |(size, weight): (Distribution, f64)| SizeClass { share: (weight / total * 1e9).round() / 1e9, size };
    Some(sizes.into_iter().zip(weights).map(class).collect())
}

fn weights(fields: &mut Fields, format: Format, models: &[Option<Model>]) -> Option<Weights> {
    if format.word() != "safetensors" {
        fields.forbid(&["weights_of"], &format!("to format `{format}`; use `safetensors`"));
        return None;
    }
    fields.forbid(&["samples_per_file"], "beside `weights_of`, whose tensors are the samples");
    let Value::Block(named) = fields.value("weights_of")? else { return None };
    let found = models.iter().flatten().find(|model| model.name == *named.name);
    let Some(State::Transformer(model)) = found.map(|model| &model.checkpoint.state) else {
        if found.is_some() || models.iter().all(Option::is_some) {
            let message = format!("`{}` is no model of this workload that has a transformer's dimensions", named.name);
            let help =
                "declare it inside the workload, with `layers`, `hidden`, `ffn`, `heads`, `kv_heads` and `vocab`";
            fields.reject(Code::WrongType, "weights_of", message, help);
        }
        return None;
    };
    let mut weights = Weights { model: model.clone(), files: model.layers };
    // The optimizer is no part of these files.
    weights.model.optimizer = None;
    let mut divisors = (1..=model.layers).filter(|files| model.layers.is_multiple_of(*files));
    if fields.is_set("files") {
        weights.files = fields.count("files")?;
    } else if let Some(files) = divisors.find(|files| weights.bytes() / files <= MAX_USUAL_FILE_BYTES) {
        weights.files = files;
    }
    if !model.layers.is_multiple_of(weights.files) {
        let message =
            format!("{} do not divide evenly among {} files", human::counted(model.layers, "layer"), weights.files);
        fields.reject(Code::OutOfRange, "files", message, "remove `files`, or use a number that divides `layers`");
        return None;
    }
    Some(weights)
}
