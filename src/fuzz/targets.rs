//! The fuzz targets. Only the format readers touch storage, and only within the harness's directory.

use std::fs;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use super::{File, Target};
use crate::analysis::compare;
use crate::api::{InferOptions, import_recording, is_trace};
use crate::base::diagnostic::Source;
use crate::compiler::{Compiler, Error, Workload};
use crate::format::{self, Corruption, Decoded, Entry, Files, Object, Part, Progress, ReadAt, Rows, Store};
use crate::lang::spec::{Decode, Format, Word};
use crate::lang::syntax;
use crate::plan::Plan;
use crate::report::{self, html};

pub(super) const ALL: [Target; 4] = [
    Target { name: "sources", valid_files: sources, read: compile },
    Target { name: "importers", valid_files: configs, read: import },
    Target { name: "results", valid_files: results, read: show_and_audit },
    Target { name: "formats", valid_files: datasets, read: decode },
];

/// A sparse array may claim any number of samples.
const MAX_READS: usize = 20;

const FIO: &str = "[global]\nioengine=libaio\ndirect=1\nsize=64m\nruntime=10\ntime_based\n\n[a]\nrw=randrw\nrwmixread=70\nbs=4k\niodepth=8\n\
    numjobs=2\n\n[b]\nstonewall\nrw=read:4k\nbs=1m\nnrfiles=4\nfilesize=8m\nloops=2\noffset=1m\nrate=10m\nthinktime=100\nio_size=4m\n";
const IOR: &str = "mpirun -np 4 ior -a MPIIO -c -b 16m -t 1m -s 4 -i 2 -e -C -F -w -r -z -D 10 -o /mnt/f";
const IOR_SCRIPT: &str =
    "IOR START\napi=POSIX\nblockSize=4m, transferSize=1m\nkeepFile=1\nRUN\nreadFile=1\nRUN\nIOR STOP\n";
const MDTEST: &str =
    "#SBATCH -N 2\nsrun --ntasks-per-node=2 mdtest -F -u -n 10 -z 1 -b 2 -w 10 -e 5 -N 1 -i 2 -d \"/a\" > log";
const YAML: &str =
    "model: {name: m, model_size: 1000, num_layers: 4, parallelism: {tensor: 1, pipeline: 1, zero_stage: 3}}
framework: pytorch
workflow: {generate_data: false, train: true, evaluation: true, checkpoint: true}
dataset: &d
  data_folder: data/${workload.framework}
  format: npz
  num_files_train: 168
  num_files_eval: 16
  num_subfolders_train: 2
  num_samples_per_file: 4
  record_length_bytes: 146600
  record_length_bytes_stdev: 683
reader:
  data_loader: pytorch
  batch_size: 7
  read_threads: 4
  prefetch_size: 2
  file_shuffle: seed
  transfer_size: 262144
train:
  epochs: 5
  computation_time: {mean: 0.323, stdev: 0.01, type: normal}
evaluation: {eval_time: 0.1, epochs_between_evals: 2}
checkpoint:
  checkpoint_after_epoch: 1
  epochs_between_checkpoints: 2
metric:
  au: 0.9
";

fn files_in(root: &Path, folder: &Path) -> Vec<File> {
    let mut paths: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    let read = |path: &Path| (path.strip_prefix(root).unwrap().display().to_string(), fs::read(path).unwrap());
    paths.iter().flat_map(|path| if path.is_dir() { files_in(root, path) } else { vec![read(path)] }).collect()
}

fn in_repository(folder: &str, extension: &str) -> Vec<File> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder);
    files_in(&root, &root).into_iter().filter(|(name, _)| name.ends_with(extension)).collect()
}

/// Showing an error is part of what is tested.
fn render_error(error: Error) -> String {
    format!("{} {error}", error.findings()[0].message)
}

fn planned(compiled: Result<Workload, Error>) -> String {
    let plan = |workload: Workload| Plan::sketch(&workload.spec).map(|_| workload).map_err(Error::all);
    let advice = |workload: Workload| workload.lint().findings.into_iter().map(|finding| finding.code).collect();
    compiled.and_then(plan).map_or_else(render_error, advice)
}

fn sources() -> Vec<File> {
    [in_repository("workloads", ".wl"), in_repository("tests/diagnostics", ".wl")].concat()
}

fn compile(path: &Path) -> String {
    _ = syntax::format(&Source::new("w.wl", String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned()));
    planned(Compiler::new().compile(path))
}

fn configs() -> Vec<File> {
    [("a.fio", FIO), ("ior.sh", IOR), ("a.ior", IOR_SCRIPT), ("mdtest.sh", MDTEST), ("m_h100.yaml", YAML)]
        .map(|(name, text)| (name.into(), text.into()))
        .into_iter()
        .chain(traces())
        .collect()
}

/// A trace of each kind. None is compressed, since a checksum would stop most damage before the parser.
fn traces() -> Vec<File> {
    let unpack = |(name, bytes): File| {
        let mut plain = Vec::new();
        let is_gzipped = flate2::read::MultiGzDecoder::new(&bytes[..]).read_to_end(&mut plain).is_ok();
        (format!("traces/{name}"), if is_gzipped { plain } else { bytes })
    };
    let samples =
        ["full.strace.gz", "stderr.strace.gz", "-app.pfw.gz", ".iolog"].map(|end| in_repository("tests/traces", end));
    [samples.concat(), in_repository("tests/fuzz/data", ".darshan")].concat().into_iter().map(unpack).collect()
}

fn import(path: &Path) -> String {
    if is_trace(path) {
        return import_recording(path, &InferOptions::default(), None).map_or_else(render_error, |_| String::new());
    }
    planned(Compiler::new().approximate().import_file(path).map(|(workload, _)| workload))
}

fn results() -> Vec<File> {
    in_repository("tests/released/1/results", ".json")
}

fn show_and_audit(path: &Path) -> String {
    let runs = compare::load_runs(path).map(|(runs, _)| runs).unwrap_or_default();
    runs.iter().for_each(|run| _ = html::run(run));
    if !runs.is_empty()
        && let Ok(comparison) = compare::compare([(path, &runs), (path, &runs)], Some(0.1))
    {
        _ = (html::comparison(&comparison), report::comparison::text(&comparison, false));
    }
    let messages = |lint: crate::Lint| lint.findings.into_iter().map(|finding| finding.message).collect();
    Compiler::new().audit(path.parent().unwrap()).map_or_else(render_error, messages)
}

/// Files that wlrun generated, and files that other libraries wrote.
fn datasets() -> Vec<File> {
    let files = [in_repository("tests/released/1/data", ""), in_repository("tests/fuzz/data", "")].concat();
    files.into_iter().filter(|(name, _)| name.starts_with("formats/") && !name.contains(".wlrun")).collect()
}

/// Files as the parsers see them.
struct LocalStore<'a>(&'a Path, String);

impl ReadAt for Vec<u8> {
    fn size(&self) -> u64 {
        self.len() as u64
    }

    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        self.get(offset as usize..).unwrap_or_default().read_exact(out)
    }
}

impl Store for LocalStore<'_> {
    fn name(&self) -> &str {
        &self.1
    }

    fn open(&self, name: &str) -> io::Result<Option<Object>> {
        Ok(fs::read(self.0.join(name)).ok().map(|bytes| Arc::new(bytes) as Object))
    }

    fn list(&self) -> io::Result<Vec<(String, u64)>> {
        let root = self.0.join(&self.1);
        Ok(files_in(&root, &root).into_iter().map(|(name, bytes)| (name, bytes.size())).collect())
    }
}

fn decode(path: &Path) -> String {
    // Each dataset has a folder, whose name is its format, `_` and a word.
    let is_dataset = |folder: &&Path| folder.parent().is_some_and(|outer| outer.ends_with("formats"));
    let folder = path.ancestors().find(is_dataset).unwrap();
    let word = folder.file_name().unwrap().to_str().unwrap().rsplit_once('_').unwrap().0;
    let mut name = files_in(folder, folder).swap_remove(0).0;
    let format = Format::from_word(word).unwrap();
    if let Some((stem, _)) = name.split_once('/').filter(|_| format.is_folder_of_chunks()) {
        name = stem.into();
    }
    let decoded = decode_file(format, &LocalStore(folder, name));
    decoded.map_or_else(|corruption| corruption.reason, |()| String::new())
}

/// Reads the file whole, and then its last sample, as a worker would.
fn decode_file(format: Format, store: &LocalStore) -> Result<(), Corruption> {
    let layout = format::index(format, store)?.layout;
    let files = Files::existing(format, vec![Entry::new(store.name().into(), layout.clone(), None)]);
    if layout.undecodable().is_some() {
        return Ok(());
    }
    let Some(last) = layout.samples().checked_sub(1) else { return Ok(()) };
    for part in [Part::Whole, files.part(0, Rows::between(last, last + 1))] {
        let mut decoder = files.decoder(0, &layout, Decode::Full).unwrap();
        let mut progress = Progress::default();
        let mut extents = Vec::new();
        let mut held = Vec::new();
        for _ in 0..MAX_READS {
            layout.extents(part, &files.slab, &mut progress, &mut extents);
            for slice in extents.drain(..).flat_map(|extent| extent.slices(1000)) {
                let object =
                    store.open(&files.name(0, slice.object)).unwrap().ok_or(Corruption::new("it is missing"))?;
                let bytes = object.bytes("a request", slice.offset, slice.len)?;
                decoder.accept(&slice, &bytes, &mut held, &mut Decoded::default())?.map(|job| job()).transpose()?;
            }
            if progress.is_done {
                break;
            }
        }
    }
    Ok(())
}
