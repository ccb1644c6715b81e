//! `wlrun init`: writes a starter workload.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::inspect::{InspectOptions, inspect};
use super::options::RunOptions;
use crate::base::diagnostic::{Code, Diagnostic, Source};
use crate::compiler::Error;
use crate::lang::spec::{Format, Word};
use crate::lang::syntax;
use crate::result::{Inspection, Progress};

const DEFAULT_NAME: &str = "workload.wl";
const RANKS: u64 = 2;
const BATCH: u64 = 16;
/// An epoch with fewer steps would hardly outlast its prefetch, and its first step would weigh on its goodput.
const MIN_STEPS: u64 = 32;

const GENERATED: &str = "\
# wlrun generates these files. For your own, paste what `wlrun inspect FOLDER` prints.
dataset data {
  format = npz   # or parquet, tfrecord, webdataset, hdf5, jpeg, ...
  files = 1024
  sample_size = normal(115 kB, stdev: 10 kB)
}
";

/// Writes a commented starter workload, and returns its path. `path` is existing data for the workload to read, an
/// empty directory, or a new `.wl` file. `how` applies to the scan of existing data, and setting `cancel` ends that scan.
pub fn init(
    path: Option<&Path>,
    how: InspectOptions,
    cancel: Arc<AtomicBool>,
    progress: impl FnMut(&Progress),
) -> Result<PathBuf, Error> {
    let is_data = |path: &Path| {
        path.to_str().is_some_and(|text| text.contains("://"))
            || (path.exists() && path.extension().is_none_or(|extension| extension != "wl"))
    };
    let (target, text): (PathBuf, _) = match path {
        None => (DEFAULT_NAME.into(), for_generated()),
        Some(path) if path.read_dir().is_ok_and(|mut entries| entries.next().is_none()) => {
            (path.join(DEFAULT_NAME), for_generated())
        }
        Some(path) if is_data(path) => {
            let found = inspect(how, &RunOptions::new(path).cancel_on(cancel), progress)?;
            (DEFAULT_NAME.into(), for_existing(&found))
        }
        Some(path) if path.extension().is_some_and(|extension| extension == "wl") => (path.into(), for_generated()),
        Some(path) => {
            let error = Diagnostic::new(Code::MissingData, format!("{} does not exist", path.display()));
            Err(error.help("give existing data, or the name of a new file that ends in `.wl`"))?
        }
    };
    // A file that was left half written would block the next `init`.
    let write = |mut file: File| file.write_all(text.as_bytes()).inspect_err(|_| _ = std::fs::remove_file(&target));
    let written = File::create_new(&target).and_then(write);
    written.map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists => {
            Diagnostic::new(Code::Usage, format!("{} exists already", target.display())).help("move it away first")
        }
        _ => Diagnostic::io("write", &target, &error),
    })?;
    Ok(target)
}

fn for_generated() -> String {
    starter(GENERATED, "data | shuffle | shard", RANKS, BATCH)
}

/// Builds the starter workload for existing data. The workload must have steps, however small the data is.
fn for_existing(found: &Inspection) -> String {
    let is_streamed = Format::from_word(found.format).is_some_and(Format::is_sequential)
        || found.compression.is_some() && found.samples_per_chunk.is_none();
    // Loaders map such a table, and take single rows from it.
    let is_read_by_rows =
        Format::from_word(found.format).is_some_and(Format::is_scanned_table) && found.compression.is_none();
    let (stream, units) = match found.samples_per_chunk {
        _ if is_streamed || found.samples == found.files => ("data | shuffle | shard", found.files),
        Some(samples) if !is_read_by_rows => ("data | chunks | shuffle | shard", found.samples / samples),
        _ => ("data | samples | shuffle | shard", found.samples),
    };
    let ranks = if units >= 32 { RANKS } else { 1 };
    starter(&found.block, stream, ranks, (found.samples / ranks / MIN_STEPS).clamp(1, BATCH))
}

fn starter(dataset: &str, stream: &str, ranks: u64, batch: u64) -> String {
    let text = format!(
        "import \"std/accelerators\"

# Describe your training job here.
workload training {{
  accelerator = h100
  ranks = {ranks}  # one rank is one emulated accelerator

{dataset}
  phase train {{
    # Each stage turns a list into another; `shard` deals it out to the ranks.
    read = {stream}
    batch = {batch}  # samples in a step, for each rank
    compute = 50 ms  # how long an accelerator takes for a step
    workers = 4  # readers for each rank
    min_au = 90%  # `exec` exits with 1 unless the accelerators are this busy
    epochs = 1
  }}
}}
"
    );
    syntax::format(&Source::new(DEFAULT_NAME, text)).expect("the starter has no syntax errors")
}
