//! The text of the workloads that `wlrun init` writes.

use super::super::inspect::{comments, dataset_block, remarks};
use super::loader::{self, SampleGuess};
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::human;
use crate::compiler::{Compiler, Error};
use crate::dataset::DataSummary;
use crate::lang::spec::{Existing, Io, Open, Order, Phase, Scheme, Word};
use crate::result::Inspection;

/// An epoch with fewer steps would hardly outlast its prefetch, and its first step would weigh on its goodput.
const MIN_STEPS: u64 = 32;

pub const STARTER: &str = r#"import "std/accelerators"

# Describe your training job here.
workload training {
  accelerator = h100
  ranks = 2  # one rank is one emulated accelerator

  # wlrun generates these files. For your own, paste what `wlrun inspect FOLDER` prints.
  dataset data {
    format = npz   # or parquet, tfrecord, webdataset, hdf5, jpeg, ...
    files = 1024
    sample_size = normal(115 kB, stdev: 10 kB)
  }

  phase train {
    # Each stage turns a list into another; `shard` deals it out to the ranks.
    read = data | shuffle | shard
    batch = 16  # samples in a step, for each rank
    compute = 50 ms  # how long an accelerator takes for a step
    workers = 4  # readers for each rank
    min_au = 90%  # `exec` exits with 1 unless the accelerators are this busy
    epochs = 1
  }
}
"#;

const TIMES: &str = "\
# GUESS: the time of one step. To measure it, time your training loop on one batch that is already in memory.
compute = 50 ms
# GUESS: decoding and augmenting take no CPU time. To measure it, time one sample of your dataset, read twice.
# preprocess = 2 ms
";

/// The user's data, as `inspect` found it.
pub struct Data {
    pub summary: DataSummary,
    pub inspection: Inspection,
    /// The dataset fields that the user set, and the same fields as lines of a block.
    pub given: Existing,
    pub fields: Vec<String>,
}

/// Writes a workload that extends a bundled loader. Without `data`, it reads the loader's example dataset.
pub fn extending(name: &str, data: Option<&Data>) -> Result<String, Error> {
    let source = format!("{}{name}", loader::FOLDER);
    let base = Compiler::new().compile(&source)?.spec;
    let phase = base.phases().last().expect("a loader has a phase");
    let guess = data.and_then(|data| loader::guess_sample(name, &data.summary, &data.given));
    let datasets = data.map(|data| datasets(name, data, guess)).transpose()?.unwrap_or_default();
    let store_fields = data.map(|data| fields_for_a_store(phase, &data.summary)).unwrap_or_default();
    let Some(steps) = &phase.steps else {
        return Ok(format!(
            "import \"{source}\"\n\n# Loads these weights. The comments in {source} say how.\n\
             workload loading extends {name} {{\nranks = 1  # each rank loads all the weights\n\n\
             {datasets}\nphase load {{\nworkers = 1  # files that a rank reads at once\n{store_fields}}}\n}}\n"
        ));
    };

    let files = data.map_or(u64::MAX, |data| data.summary.files);
    let ranks = match data {
        Some(data) if name == loader::SCAN => scan_tasks(base.ranks, &data.summary),
        _ => base.ranks.min(files),
    };
    let samples = data.map_or(u64::MAX, |data| samples(name, &data.summary, guess));
    let batch = match data {
        Some(data) if name == loader::SCAN => match data.summary.samples_per_chunk {
            Some(rows) if files == 1 && rows < samples => {
                format!("batch = {}  # a task for each row group, and at least two", rows.min(samples / 2))
            }
            _ => format!("batch = {}  # the mean rows of a file", (samples / files).max(1)),
        },
        _ => format!("batch = {}  # GUESS: your `batch_size`", (samples / MIN_STEPS).clamp(1, steps.batch)),
    };
    let workers = match steps.prefetch {
        0 => "workers = 0  # the training loop reads by itself".into(),
        // A worker that streams whole files needs a file.
        _ if steps.order == Order::RoundRobin => {
            format!("workers = {}  # GUESS: your `num_workers`, which may be 0", phase.workers.min(files))
        }
        _ if steps.order == Order::Ready => format!("workers = {}  # GUESS: the files read at once", phase.workers),
        _ => format!("workers = {}  # GUESS: your `num_workers`, which may be 0", phase.workers),
    };
    let adjustments = data.map(|data| loader::adjustments(name, &data.summary)).unwrap_or_default();
    let adjustments: String = adjustments.iter().map(|line| format!("{line}\n")).collect();
    let adjustments = if store_fields.is_empty() { adjustments } else { store_fields };
    let window = if name == loader::PACKED_TOKENS {
        "let window = (2048 + 1) * 2 B  # GUESS: `--seq-length` + 1 tokens, of 4 B if there are over 65,500 kinds\n"
    } else {
        ""
    };
    let ranks_are = if name == loader::SCAN { "the tasks that run at once" } else { "one for each accelerator" };
    Ok(format!(
        "import \"{source}\"\n\n\
         # Your training job, with the loader `{name}`. Check each value that is marked GUESS.\n\
         workload training extends {name} {{\nranks = {ranks}  # {ranks_are}\n{window}\n{datasets}\n\
         phase train {{\n{batch}\n{workers}\n{TIMES}{adjustments}epochs = 1\n\
         min_au = 90%  # `exec` exits with 1 unless the accelerators are this busy\n}}\n}}\n"
    ))
}

/// Writes a workload whose sample is a row of each of several arrays. It reads them as the loader `name` reads one
/// array, but cannot extend that loader, whose phase has a single stream.
pub fn joining_rows(name: &str, data: &Data) -> Result<String, Error> {
    let Data { summary, inspection, .. } = data;
    let base = Compiler::new().compile(format!("{}{name}", loader::FOLDER))?.spec;
    let phase = base.phases().last().expect("a loader has a phase");
    let steps = phase.steps.as_ref().expect("a loader of rows has steps");
    let parts = &summary.row_parts;
    let mut datasets = comments(&notes_on_files(inspection));
    let mut members = String::new();
    for (number, part) in (1..).zip(parts) {
        let size = format!("{} with {}", human::counted(part.files, "file"), human::counted(part.samples, "row"));
        datasets += &comments(&[size]);
        datasets += &dataset_block(
            &format!("array_{number}"),
            &part.glob,
            part.format.word(),
            &data.fields,
            &inspection.storage,
        );
        members +=
            &format!("phase row_{number} {{ read = array_{number} | samples | shuffle | shard | group(batch) }}\n");
    }
    let each: Vec<String> = (1..=parts.len()).map(|number| format!("row_{number}")).collect();
    let each = each.join(", ");
    let batch = (parts[0].samples / MIN_STEPS).clamp(1, steps.batch);
    let workers = phase.workers;
    let access = match fields_for_a_store(phase, summary) {
        store_fields if !store_fields.is_empty() => store_fields,
        _ if phase.io == Io::Mmap => "io = mmap\nopen = at_start  # the dataset's constructor maps the files\n".into(),
        _ => "request = whole\nopen = keep  # each worker keeps the files that it has opened\n".into(),
    };
    Ok(format!(
        "# Your training job, with the loader `{name}`. Check each value that is marked GUESS.\n\
         workload training {{\nranks = 1  # one for each accelerator\n\n{datasets}\nphase train {{\n\
         # GUESS: a sample is one row of each array. If the arrays hold different samples, run `init` with `--loader {name}`.\n\
         each = [{each}]\norder = strict\nbatch = {batch}  # GUESS: your `batch_size`\n\
         workers = {workers}  # GUESS: your `num_workers`, which may be 0\n\
         prefetch = 2 * workers  # `prefetch_factor` times `num_workers`\n{access}{TIMES}epochs = 1\n\
         min_au = 90%  # `exec` exits with 1 unless the accelerators are this busy\n\n{members}}}\n}}\n"
    ))
}

/// The most tasks, up to `usual`, that all get the two steps which AU needs. A step takes the mean rows of a file.
fn scan_tasks(usual: u64, data: &DataSummary) -> u64 {
    let has_two_steps = |tasks: &u64| {
        let files = data.files / tasks;
        files >= MIN_STEPS || files * data.samples_per_file.least >= 2 * (data.samples / data.files)
    };
    (1..=usual).rev().find(has_two_steps).unwrap_or(1)
}

/// The notes that say which files the glob takes. They hold whatever a sample is.
fn notes_on_files(inspection: &Inspection) -> Vec<String> {
    let is_on_files = |note: &&String| note.starts_with("left out") || note.starts_with("the glob takes");
    inspection.notes.iter().filter(is_on_files).cloned().collect()
}

/// About how many samples an epoch has.
fn samples(name: &str, data: &DataSummary, guess: Option<SampleGuess>) -> u64 {
    match (&data.pairs, guess) {
        (Some([images, _]), _) if name == loader::PAIRS => images.samples,
        _ if name == loader::PACKED_TOKENS => data.payload / ((2048 + 1) * 2),
        (_, Some(SampleGuess::WholeFile)) => data.files,
        (_, Some(SampleGuess::Tokens { tokens, token_bytes })) => data.payload / ((tokens + 1) * token_bytes),
        (_, None) => data.samples,
    }
}

fn datasets(name: &str, data: &Data, guess: Option<SampleGuess>) -> Result<String, Diagnostic> {
    let Data { summary, inspection, .. } = data;
    let mut fields = data.fields.clone();
    match guess {
        Some(SampleGuess::WholeFile) => fields.push("samples_per_file = 1  # GUESS: each file is one sample".into()),
        Some(SampleGuess::Tokens { tokens, token_bytes }) => fields.push(format!(
            "sample_size = ({tokens} + 1) * {token_bytes} B  # GUESS: your sequence length + 1, times a token's size"
        )),
        None => {}
    }
    let root = &inspection.storage;
    match (name, &summary.pairs) {
        (loader::PAIRS, Some(sides)) => {
            let blocks = ["images", "masks"].iter().zip(sides).map(|(name, side)| {
                let count = comments(&[human::counted(side.files, "file")]);
                count + &dataset_block(name, &side.glob, side.format.word(), &fields, root)
            });
            let split = inspection.notes.iter().filter(|note| note.starts_with("the glob takes"));
            Ok(comments(&Vec::from_iter(split.cloned())) + &blocks.collect::<String>())
        }
        (loader::PAIRS | loader::BLEND, _) => {
            let message = format!("the loader `{name}` reads two datasets, and wlrun cannot tell them apart in {root}");
            let help = format!("run `wlrun init --loader {name}` without a path, and declare the datasets yourself");
            Err(Diagnostic::new(Code::Usage, message).help(help))
        }
        _ => {
            // What `inspect` says of samples does not hold once a guess has changed what a sample is.
            let size = format!(
                "{} with {} in all",
                human::counted(summary.files, "file"),
                human::bytes(summary.stored as f64)
            );
            let remarks =
                if guess.is_some() { [vec![size], notes_on_files(inspection)].concat() } else { remarks(inspection) };
            Ok(comments(&remarks) + &dataset_block("data", &inspection.glob, inspection.format, &fields, root))
        }
    }
}

/// A store has no read-ahead and no mappings, so its clients do not make a file system's small requests.
fn fields_for_a_store(phase: &Phase, data: &DataSummary) -> String {
    if Scheme::of(&data.root).is_none() {
        return String::new();
    }
    let mut lines =
        "# On a store, clients map no files, and fetch large ranges.\nio = buffered\nrequest = auto\n".to_string();
    if phase.wanted.first_request.is_some() {
        lines += "first_request = none\n";
    }
    if phase.open != Open::PerFile {
        lines += "open = per_file\n";
    }
    lines
}
