//! The command line's grammar.

mod analysis;
mod record;

use std::path::{Path, PathBuf};

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand, ValueEnum};
use wlrun::{Compiler, DEFAULT_DATA, Engine, Error, InspectOptions, RunOptions, Workload};

use super::output;
pub use analysis::{CompareArgs, MaxArgs, MinArgs, Modelling, ProbeArgs, ReportArgs, SimulateArgs, SweepArgs};
pub use record::RecordArgs;

/// Will this storage feed N accelerators? Describe the workload, see its plan, and run it.
#[derive(Parser)]
#[command(name = "wlrun", version, max_term_width = 100, after_help = "Try it: wlrun exec std/quickstart")]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Show what will run and what it demands of storage
    #[command(after_help = "Example: wlrun plan std/quickstart --set ranks=8")]
    Plan(PlanArgs),
    /// Create the workload's datasets, or write the files that they lack
    #[command(after_help = "Example: wlrun gen std/quickstart --data /mnt/test")]
    Gen(DataArgs),
    /// Run the workload, generating up to 10 GiB of missing data first
    #[command(after_help = "Example: wlrun exec std/quickstart --data /mnt/test --set train.io=direct")]
    Exec(ExecArgs),
    /// Run the workload on a virtual clock against a model of the storage, touching none
    #[command(after_help = "Example: wlrun simulate std/quickstart --set data.storage.bandwidth=500MB/s")]
    Simulate(SimulateArgs),
    /// Find the most ranks that hold the AU floor and the latency target
    #[command(after_help = "Example: wlrun max std/quickstart --data /mnt/test")]
    Max(MaxArgs),
    /// Find the least value of a field that holds the AU floor
    #[command(after_help = "Example: wlrun min std/quickstart data.storage.bandwidth --simulate --set ranks=512")]
    Min(MinArgs),
    /// Run every combination of some values; run it again to resume
    #[command(after_help = "Example: wlrun sweep std/quickstart --vary train.workers=1,2,4 --vary ranks=1,2")]
    Sweep(SweepArgs),
    /// Show how two runs or series differ, or set a recorded job beside a run of its model
    #[command(after_help = "Example: wlrun compare before/ after/ --max-regression 5%")]
    Compare(CompareArgs),
    /// Write one HTML page for a run, a series, a sweep, a recording, a comparison or several workloads
    #[command(after_help = "Example: wlrun report wl-results/quickstart-20260101T120000Z")]
    Report(ReportArgs),
    /// Measure a location in under a minute, and print its storage block
    #[command(after_help = "Example: wlrun probe /mnt/test > disk.wl")]
    Probe(ProbeArgs),
    /// Give advice and the rules' verdict on a workload, or the verdict and score of a folder of results
    #[command(after_help = "Example: wlrun lint results/ --rules std/mlperf/v3.0/rules")]
    Lint(LintArgs),
    /// Remove what wlrun made of the workload's datasets, and nothing else
    #[command(after_help = "Example: wlrun clean std/quickstart --data /mnt/test")]
    Clean(DataArgs),
    /// Describe existing data as a dataset block, without changing it
    #[command(after_help = "Example: wlrun inspect /data/imagenet/train")]
    Inspect(InspectArgs),
    /// Write a commented starter workload
    #[command(after_help = "Example: wlrun init /data/imagenet/train")]
    Init(InitArgs),
    /// Run a job as it is, watch its I/O, and write a workload that stands in for it
    #[command(after_help = "Example: wlrun record --out job -- python train.py")]
    Record(RecordArgs),
    /// Print a DLIO config, a fio job file, a test of IOR or mdtest, or a trace of a job as a .wl file
    #[command(
        after_help = "Example: wlrun import unet3d_h100.yaml ++workload.reader.read_threads=8 > unet3d.wl\n         wlrun import -- mpirun -np 4 ior -b 16m -t 1m -F"
    )]
    Import(ImportArgs),
    /// Print the workload as a DLIO config, a fio job file, a job for Slurm or Kubernetes, or the commands of the official MLPerf Storage run
    #[command(after_help = "Example: wlrun export std/mlperf/v3.0/unet3d --set ranks=8 --to mlpstorage")]
    Export(ExportArgs),
    /// Describe a diagnostic's code, or a bundled rule
    #[command(after_help = "Example: wlrun explain zero_steps")]
    Explain(ExplainArgs),
    /// Show the bundled workloads
    #[command(after_help = "Example: wlrun list")]
    List(ListArgs),
    /// Give .wl files their canonical layout
    #[command(after_help = "Example: wlrun fmt --check workloads/")]
    Fmt(FmtArgs),
    /// Serve an editor over the Language Server Protocol, on stdin and stdout
    #[command(after_help = "Example: wlrun lsp, as the command of an editor's language client")]
    #[cfg(feature = "lsp")]
    Lsp {
        /// Accepted because editors pass it; stdio is the only transport
        #[arg(long)]
        stdio: bool,
    },
    /// Print a shell's completion script
    #[command(after_help = "Example: wlrun completions bash > ~/.local/share/bash-completion/completions/wlrun")]
    Completions(CompletionsArgs),
    /// Print the man page
    #[command(after_help = "Example: wlrun man | man -l -")]
    Man,
}

#[derive(Args)]
pub struct FmtArgs {
    /// Files, or folders with .wl files below them; - or none formats stdin to stdout
    pub paths: Vec<PathBuf>,
    /// Change nothing, and exit with 1 if a file is not formatted
    #[arg(long)]
    pub check: bool,
}

#[derive(Args)]
pub struct CompletionsArgs {
    /// The shell to complete for
    pub shell: clap_complete::Shell,
}

#[derive(Args)]
pub struct InspectArgs {
    /// A folder or a file, by its path or URL
    pub path: PathBuf,
    /// Read the index of every file, rather than of a sample
    #[arg(long)]
    pub exact: bool,
    /// Print a look-alike that can be generated elsewhere
    #[arg(long)]
    pub synthetic: bool,
    #[command(flatten)]
    pub reading: Reading,
    /// How to print the result [default: text]
    #[arg(long, value_enum)]
    pub format: Option<Format>,
}

#[derive(Args)]
pub struct InitArgs {
    /// Existing data for the workload to read, or a new .wl file to write instead of workload.wl
    pub path: Option<PathBuf>,
    /// The loader to stand in for, from std/loaders/ [default: the usual loader for the data]
    #[arg(long, value_name = "NAME")]
    pub loader: Option<String>,
    #[command(flatten)]
    pub reading: Reading,
}

#[derive(Args)]
pub struct Reading {
    /// The format of the data's files, in place of detecting it; any file can be read as `raw`
    #[arg(long = "as", value_name = "FORMAT", value_parser = PossibleValuesParser::new(InspectOptions::FORMATS), requires = "path")]
    pub read_as: Option<String>,
    /// Say what a sample is with header, skip_lines, arrays, sample_size or samples_per_file; may be repeated
    #[arg(long = "set", value_name = "FIELD=EXPR", requires = "path")]
    pub sets: Vec<String>,
}

#[derive(Args)]
pub struct ListArgs {
    /// How to print the result [default: text]
    #[arg(long, value_enum)]
    pub format: Option<Format>,
}

#[derive(Args)]
pub struct Shared {
    /// A .wl file, a bundled name such as std/quickstart, or a DLIO YAML file
    pub source: PathBuf,
    /// For a DLIO file, Hydra's overrides, as in ++workload.reader.read_threads=8
    #[arg(value_name = "OVERRIDE", value_parser = assignment)]
    pub overrides: Vec<String>,
    /// The workload to use [default: the source's last]
    #[arg(long, value_name = "NAME")]
    pub workload: Option<String>,
    /// Replace a value, as in ranks=8 or train.request=4MiB; may be repeated
    #[arg(long = "set", value_name = "PATH=EXPR")]
    pub sets: Vec<String>,
    /// For a DLIO file, take the nearest workload where wlrun cannot do what DLIO does
    #[arg(long)]
    pub approximate: bool,
    /// Give each generated dataset the files that the rules ask; for max and min, also the files for a long enough epoch
    #[arg(long)]
    pub grow: bool,
    /// The storage under test: a folder, or an s3://, gs://, az:// or hdfs:// URL [default: wl-data]
    #[arg(long = "data", value_name = "DIR|URL")]
    pub given_data: Option<PathBuf>,
    /// How to print the result [default: text]
    #[arg(long, value_enum)]
    pub format: Option<Format>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Text,
    Json,
    /// Only for lint
    Sarif,
}

#[derive(Args)]
pub struct PlanArgs {
    #[command(flatten)]
    pub shared: Shared,
    /// List each rank's units as JSON Lines
    #[arg(long, group = "listing")]
    pub units: bool,
    /// List each rank's data requests as JSON Lines; Parquet and compressed files need their data for this
    #[arg(long, group = "listing")]
    pub ops: bool,
    /// List only this phase; may be repeated
    #[arg(long = "phase", value_name = "NAME", requires = "listing")]
    pub phases: Vec<String>,
    /// List only this rank, counting from 0
    #[arg(long, requires = "listing")]
    pub rank: Option<u64>,
    /// List only this epoch, counting from 0
    #[arg(long, requires = "listing")]
    pub epoch: Option<u64>,
    /// Stop after this many lines
    #[arg(long, value_name = "LINES", requires = "listing")]
    pub limit: Option<u64>,
}

#[derive(Args)]
pub struct ImportArgs {
    /// A DLIO YAML file, a fio job file, an IOR script, a command line of IOR or mdtest in quotes or in a file, a Hugging Face config.json, a recording, or traces of Darshan, DFTracer, strace or fio
    #[arg(required_unless_present = "command", conflicts_with = "command")]
    pub source: Option<PathBuf>,
    /// For a DLIO file, Hydra's overrides, as in ++workload.reader.read_threads=8
    #[arg(value_name = "OVERRIDE", value_parser = assignment)]
    pub overrides: Vec<String>,
    /// Replace a value, as in ranks=8; may be repeated
    #[arg(long = "set", value_name = "PATH=EXPR")]
    pub sets: Vec<String>,
    /// Print the nearest workload where the exact one cannot be, with the differences as comments at its top
    #[arg(long)]
    pub approximate: bool,
    /// For a recording or traces, generate look-alikes of the job's data, and name nothing of the job
    #[arg(long)]
    pub synthetic: bool,
    /// For a recording or traces, also store the recording and its workload in this new directory
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// How to print the result [default: text]
    #[arg(long, value_enum)]
    pub format: Option<Format>,
    /// A command line of IOR or mdtest
    #[arg(last = true)]
    pub command: Vec<String>,
}

#[derive(Args)]
pub struct ExplainArgs {
    /// The code as a diagnostic shows it, such as unknown_field
    pub code: String,
}

#[derive(Args)]
pub struct ExportArgs {
    #[command(flatten)]
    pub shared: Shared,
    /// The tool to export the workload for
    #[arg(long, value_enum)]
    pub to: Tool,
    /// The edition whose commands to print, if the workload has no rules of its own
    #[arg(long, value_name = "SOURCE")]
    pub rules: Option<PathBuf>,
    /// For kubernetes, the container image with wlrun, Open MPI and sshd
    #[arg(long, value_name = "IMAGE", default_value = concat!("wlrun:", env!("CARGO_PKG_VERSION")))]
    pub image: String,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Tool {
    Dlio,
    Fio,
    Mlpstorage,
    Slurm,
    Kubernetes,
}

#[derive(Args)]
pub struct LintArgs {
    #[command(flatten)]
    pub shared: Shared,
    #[command(flatten)]
    pub judging: Judging,
}

#[derive(Args)]
pub struct Judging {
    /// Judge by the last `rules` block of this source instead of the workload's own
    #[arg(long, value_name = "SOURCE")]
    pub rules: Option<PathBuf>,
    /// Exit with 1 unless the verdict is this division or a stricter one
    #[arg(long, value_name = "NAME")]
    pub division: Option<String>,
}

#[derive(Args)]
pub struct Launching {
    /// Start wlrun on these machines through mpirun, as in node1,node2; node1:4 starts four processes there
    #[arg(long, value_name = "HOST,...", conflicts_with = "hostfile")]
    pub hosts: Option<String>,
    /// The same, with one machine on each line of a file
    #[arg(long, value_name = "FILE")]
    pub hostfile: Option<PathBuf>,
    /// On several hosts: fail the run when a host has been silent for this long
    #[arg(long, value_name = "SECONDS", default_value_t = 60, value_parser = clap::value_parser!(u64).range(1..=86_400))]
    pub host_timeout: u64,
}

#[derive(Args)]
pub struct DataArgs {
    #[command(flatten)]
    pub shared: Shared,
    #[command(flatten)]
    pub launching: Launching,
}

#[derive(Args)]
pub struct ExecArgs {
    #[command(flatten)]
    pub shared: Shared,
    #[command(flatten)]
    pub judging: Judging,
    /// Run a series of N runs, saved in run1, run2 and so on, and give their verdict and score
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=10_000))]
    pub runs: Option<u64>,
    /// Also save a summary.json in the shape of DLIO's
    #[arg(long)]
    pub dlio_summary: bool,
    /// Also save trace.json, with the first requests and steps, for ui.perfetto.dev
    #[arg(long)]
    pub trace: bool,
    #[command(flatten)]
    pub choosing: Choosing,
    #[command(flatten)]
    pub running: Running,
}

#[derive(Args)]
pub struct Choosing {
    /// Where to save the results [default: a new folder in wl-results]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// A name for what was tested, which the result and its page show
    #[arg(long, value_name = "TEXT")]
    pub label: Option<String>,
    /// Run only this phase; may be repeated
    #[arg(long = "phase", value_name = "NAME")]
    pub phases: Vec<String>,
}

#[derive(Args)]
pub struct Running {
    /// How requests reach the kernel
    #[arg(long, value_parser = engines(), default_value = "auto")]
    pub engine: Engine,
    /// Append a record to this .jsonl or .csv file each second
    #[arg(long, value_name = "FILE")]
    pub live: Option<PathBuf>,
    /// Serve the same figures to Prometheus on this address alone, as in 127.0.0.1:9464
    #[arg(long, value_name = "ADDRESS")]
    pub prometheus: Option<String>,
    #[command(flatten)]
    pub launching: Launching,
}

fn engines() -> impl TypedValueParser<Value = Engine> {
    let words = Engine::WORDS.map(|(engine, word)| PossibleValue::new(word).hide(engine == Engine::Null));
    let engine_of =
        |given: String| Engine::WORDS.into_iter().find(|(_, word)| *word == given).map(|(engine, _)| engine);
    PossibleValuesParser::new(words).map(move |given| engine_of(given).unwrap_or_default())
}

impl Shared {
    pub fn data(&self) -> &Path {
        self.given_data.as_deref().unwrap_or(DEFAULT_DATA.as_ref())
    }

    pub fn compiler(&self) -> Compiler {
        let compiler = self.workload.iter().fold(Compiler::new(), Compiler::workload);
        let compiler = if self.approximate { compiler.approximate() } else { compiler };
        self.overrides.iter().chain(&self.sets).fold(compiler, Compiler::set)
    }

    /// Compiles the source for a command that runs `phases`, or all phases if that is empty. Shows the notes from
    /// importing it.
    pub fn compile(&self, compiler: &Compiler, phases: &[String]) -> Result<Workload, Error> {
        let workload = self.compile_unbound(compiler)?.bound_to(self.data())?;
        if self.given_data.is_some() {
            workload.check_uses(self.data(), phases)?;
        }
        output::show(&workload.notes());
        Ok(workload)
    }

    /// Compiles the source for a command that touches no storage.
    pub fn compile_unbound(&self, compiler: &Compiler) -> Result<Workload, Error> {
        let workload = compiler.compile(&self.source)?;
        if self.grow { workload.grown() } else { Ok(workload) }
    }

    /// The source and the flags that give the same workload in another directory.
    pub fn words(&self) -> Vec<String> {
        let source = if self.source.exists() { std::path::absolute(&self.source).ok() } else { None };
        let mut words = vec![source.as_ref().unwrap_or(&self.source).to_string_lossy().into_owned()];
        words.extend_from_slice(&self.overrides);
        words.extend(self.workload.iter().flat_map(|name| ["--workload".into(), name.clone()]));
        words.extend(self.sets.iter().flat_map(|set| ["--set".into(), set.clone()]));
        let switches = [("--approximate", self.approximate), ("--grow", self.grow)];
        words.extend(switches.into_iter().filter(|(_, is_given)| *is_given).map(|(flag, _)| flag.into()));
        words
    }

    pub fn wants_json(&self) -> bool {
        self.format == Some(Format::Json)
    }
}

impl Choosing {
    pub fn apply(&self, options: RunOptions) -> RunOptions {
        let options = self.label.iter().fold(options, RunOptions::label);
        self.phases.iter().fold(self.out.iter().fold(options, RunOptions::out), RunOptions::phase)
    }
}

impl Judging {
    pub fn compiler(&self, shared: &Shared) -> Compiler {
        self.rules.iter().fold(shared.compiler(), Compiler::rules)
    }
}

fn assignment(word: &str) -> Result<String, &'static str> {
    let is_for_hydra = word.starts_with(['+', '~']) || word.starts_with("workload.") || word.starts_with("workload=");
    is_for_hydra.then(|| word.into()).ok_or("there is one SOURCE; an override starts with ++workload. or follows --set")
}
