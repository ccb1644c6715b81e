//! Imports a DLIO config as a workload. The import follows the DLIO of MLPerf Storage v2.0. A key which that version
//! lacks or ignores is read as in a version that obeys it.

mod checkpoint;
mod dataset;
mod place;
mod reader;
mod time;
mod unfollowed;

use super::config::{Config, Given};
use crate::base::diagnostic::{Code, Diagnostic, Span};
use crate::interop::Differences;
use crate::interop::draft::{Block, Draft, identifier};
use crate::lang::expr::{Quantity, Stage};
use crate::lang::spec::{BoundWorkload, Target};
use crate::plan::Plan;
use dataset::{Split, TRAIN, VALID};
use place::Storage;

/// The size of Llama 3's vocabulary.
const LLAMA_3_VOCABULARY: u64 = 128_256;

pub struct Imported {
    pub draft: Draft,
    /// Errors, warnings and notes.
    pub findings: Vec<Diagnostic>,
    pub differences: Differences,
    /// The differences that vanish on files that DLIO generated.
    pub differences_on_own_files: Differences,
    /// The key for the steps between checkpoints, if training saves by steps.
    pub saves_by_steps: Option<Span>,
    /// The error for an evaluation without files, which explains it if the workload does not compile.
    pub no_eval_files: Option<Diagnostic>,
}

/// Finds the difference that only the plan of the training can show, since it depends on the ranks and the files. DLIO
/// starts to count the steps between checkpoints anew in each epoch, whereas wlrun counts on.
pub fn differences_in_saves(workload: &BoundWorkload, key: &Span) -> Differences {
    let mut differences = Differences::default();
    let mut saves = workload.phases().filter(|phase| phase.model().is_some());
    let nesting = saves.find_map(|phase| phase.nesting.as_ref().filter(|nesting| nesting.counts_steps));
    if let Some(every) = nesting.map(|nesting| nesting.cadence.every)
        && let Ok(plan) = Plan::sketch(workload)
        && let Some(train) = plan.phases.first().filter(|train| train.epochs != Some(1))
        && let Some(steps) = train.steps_per_epoch.filter(|steps| !steps.is_multiple_of(every))
    {
        let message = format!(
            "DLIO counts the {every} steps between checkpoints anew in each epoch of {steps} steps, and wlrun counts on"
        );
        differences.add(key, message);
    }
    differences
}

/// The datasets whose whole files a phase deals out to more ranks than there are files. DLIO splits such files.
pub fn datasets_with_too_few_files(workload: &BoundWorkload) -> Vec<String> {
    let dealing = workload.phases().filter(|phase| {
        phase.has_stage(|stage| matches!(stage, Stage::Shard(_)))
            && !phase.has_stage(|stage| matches!(stage, Stage::Split(_)))
    });
    let datasets = dealing.filter_map(|phase| match phase.target {
        Target::Dataset(index) => workload.datasets[index].generated(),
        _ => None,
    });
    let scarce = datasets.filter(|dataset| dataset.files < workload.ranks && dataset.content.samples_per_file > 1);
    scarce.map(|dataset| dataset.name.clone()).collect()
}

fn no_eval_files(config: &mut Config) -> Option<Diagnostic> {
    let (_, place) = config.flag("workflow.evaluation").filter(|(is_on, _)| *is_on)?;
    let key = VALID.files_key();
    let state = match config.count(&key) {
        None if config.peek(&key).is_none() => "is not set",
        Some((0, _)) => "is 0",
        _ => return None,
    };
    let error = Diagnostic::new(Code::MissingField, format!("`workflow.evaluation` is on, but `{key}` {state}"));
    let help = format!("turn the evaluation off, or give it files: ++workload.{key}=...");
    Some(error.at(&place, "there are no files to evaluate on").help(help))
}

/// `accelerator` comes from the end of the config's name, since no key gives it. `scarce` has the datasets that
/// `datasets_with_too_few_files` found in an earlier import.
pub fn import(mut config: Config, accelerator: Option<&str>, scarce: &[String]) -> Imported {
    unfollowed::check_defaults(&mut config);
    let mut steps_between_saves = None;
    let workload = workload(&mut config, accelerator, scarce, &mut steps_between_saves);
    let imports = Vec::from_iter(accelerator.map(|_| "std/accelerators"));
    Imported {
        draft: Draft { imports, others: Vec::new(), workload },
        differences: std::mem::take(&mut config.differences),
        differences_on_own_files: std::mem::take(&mut config.differences_on_own_files),
        saves_by_steps: steps_between_saves.map(|(_, key)| key),
        no_eval_files: no_eval_files(&mut config),
        findings: config.finish(),
    }
}

fn workload(
    config: &mut Config,
    accelerator: Option<&str>,
    scarce: &[String],
    steps_between_saves: &mut Given<u64>,
) -> Block {
    let is_transformer = config.text("model.type").is_some_and(|(kind, _)| kind.eq_ignore_ascii_case("transformer"));
    let is_version_1 = config.peek("model.name").is_some_and(|(written, _)| written == "model");
    let generates = config.is_on("workflow.generate_data");
    let saves = config.is_on("workflow.checkpoint");
    let evaluates = config.is_on("workflow.evaluation");
    let asked = config.flag("workflow.train");
    let mut trains = asked.as_ref().map_or(!(is_version_1 && generates), |(trains, _)| *trains);
    let has_no_data = config.section("dataset").is_none() && config.peek("checkpoint.num_checkpoints_write").is_some();
    if trains && saves && has_no_data {
        let place = asked.map_or(config.start.clone(), |(_, place)| place);
        config.differences.add(
            &place,
            "there is no dataset to train on, so wlrun only checkpoints; DLIO would train on its default one",
        );
        trains = false;
    }

    let (name, origin) = name(config, saves && is_transformer);
    let mut workload = Block::new("workload", &name, &origin);
    accelerator.inspect(|accelerator| workload.field("accelerator", accelerator, None));
    let storage = Storage::read(config);
    let model = saves.then(|| checkpoint::model(config, &storage, is_transformer, &mut workload));
    let is_pytorch = config.word("framework", &["tensorflow", "pytorch"]).is_some_and(|(word, _)| word == "pytorch");
    if !trains && saves && !(generates && config.section("dataset").is_some()) {
        model.into_iter().chain(checkpoint::phases(config, &storage)).for_each(|block| workload.push(block));
        return workload;
    }

    let data = dataset::Description::read(config, is_version_1);
    let has_eval_files = config.peek("dataset.num_files_eval").is_some();
    let splits: &[&Split] =
        if (trains && evaluates) || (!trains && has_eval_files) { &[&TRAIN, &VALID] } else { &[&TRAIN] };
    let datasets: Vec<Block> = splits.iter().filter_map(|split| data.block(config, split, &storage, trains)).collect();
    datasets.into_iter().chain(model).for_each(|block| workload.push(block));
    if trains {
        put(&mut workload, "seed", config.count("train.seed"));
        let reader = reader::Reader::read(config, &data, &storage, is_pytorch, scarce);
        let mut train = reader.train(config);
        if saves {
            *steps_between_saves = checkpoint::steps_between(config);
            train.push(checkpoint::nested(config, steps_between_saves));
        }
        evaluates.then(|| reader.eval(config)).into_iter().for_each(|eval| train.push(eval));
        workload.push(train);
    } else if saves {
        checkpoint::phases(config, &storage).into_iter().for_each(|phase| workload.push(phase));
    }
    workload
}

fn name(config: &mut Config, is_checkpointed: bool) -> (String, Span) {
    let (name, origin) = config.text("model.name").unwrap_or(("default".into(), config.start.clone()));
    // MLPerf's configs name the model `llama_8b`, but it is `llama3_8b` everywhere else.
    let is_llama_3 = is_checkpointed && value(config.count("model.transformer.vocab_size")) == Some(LLAMA_3_VOCABULARY);
    let name = identifier(&name);
    match name.strip_prefix("llama_") {
        Some(size) if is_llama_3 => (format!("llama3_{size}"), origin),
        _ => (name, origin),
    }
}

fn value<T>(given: Given<T>) -> Option<T> {
    given.map(|(value, _)| value)
}

/// Writes a count that the config gives.
fn put(block: &mut Block, field: &str, given: Given<u64>) {
    given.inspect(|(count, origin)| block.field(field, Quantity::count(*count), Some(origin)));
}

/// Writes a count that the config gives, or else DLIO's default.
fn put_or(block: &mut Block, field: &str, given: Given<u64>, default: u64) {
    let (count, origin) = given.unzip();
    block.field(field, Quantity::count(count.unwrap_or(default)), origin.as_ref());
}

/// Writes when a nested phase runs, given the keys for its first epoch and for the epochs between its runs.
fn put_epochs(config: &mut Config, phase: &mut Block, first: &str, between: &str) {
    let (after, after_origin) = config.count(first).unzip();
    let (every, every_origin) = config.count(between).unzip();
    let epochs = |count: u64| Quantity::new(i128::from(count), crate::lang::expr::Dimension::EPOCHS);
    let after = after.unwrap_or(1).max(1);
    let every = every.unwrap_or(1);
    phase.field("every", epochs(every), every_origin.as_ref());
    if after != every {
        phase.field("after", epochs(after), after_origin.as_ref());
    }
}
