//! The arguments of the commands that are built on runs.

use std::path::PathBuf;

use clap::Args;

use super::{Choosing, Format, Running, Shared};

#[derive(Args)]
pub struct SimulateArgs {
    #[command(flatten)]
    pub shared: Shared,
    /// A source whose last storage block, as `wlrun probe` prints it, gives the limits of storage that declares none
    #[arg(long, value_name = "SOURCE")]
    pub storage: Option<PathBuf>,
    /// Also save trace.json, with the first requests and steps, for ui.perfetto.dev
    #[arg(long)]
    pub trace: bool,
    #[command(flatten)]
    pub choosing: Choosing,
}

#[derive(Args)]
pub struct Modelling {
    /// Simulate each run, and touch no storage
    #[arg(long, conflicts_with_all = ["engine", "hosts", "hostfile", "live", "prometheus"])]
    pub simulate: bool,
    /// A source whose last storage block, as `wlrun probe` prints it, gives the limits of storage that declares none
    #[arg(long, value_name = "SOURCE", requires = "simulate")]
    pub storage: Option<PathBuf>,
}

#[derive(Args)]
pub struct MaxArgs {
    #[command(flatten)]
    pub shared: Shared,
    /// Judge by the last `rules` block of this source instead of the workload's own
    #[arg(long, value_name = "SOURCE")]
    pub rules: Option<PathBuf>,
    /// Try no more ranks than this
    #[arg(long, value_name = "RANKS", default_value_t = 1 << 20, value_parser = clap::value_parser!(u64).range(1..=1 << 24))]
    pub up_to: u64,
    #[command(flatten)]
    pub modelling: Modelling,
    #[command(flatten)]
    pub choosing: Choosing,
    #[command(flatten)]
    pub running: Running,
}

#[derive(Args)]
#[command(mut_arg("source", |source| source.index(1)), mut_arg("overrides", |overrides| overrides.index(3)))]
pub struct MinArgs {
    #[command(flatten)]
    pub shared: Shared,
    /// The path to search, as in prep.workers or data.storage.bandwidth
    #[arg(index = 2)]
    pub field: String,
    /// Judge by the last `rules` block of this source instead of the workload's own
    #[arg(long, value_name = "SOURCE")]
    pub rules: Option<PathBuf>,
    #[command(flatten)]
    pub modelling: Modelling,
    #[command(flatten)]
    pub choosing: Choosing,
    #[command(flatten)]
    pub running: Running,
}

#[derive(Args)]
pub struct SweepArgs {
    #[command(flatten)]
    pub shared: Shared,
    /// The values to try for one path; may be repeated, for a grid
    #[arg(long, value_name = "PATH=EXPR,...", required = true)]
    pub vary: Vec<String>,
    #[command(flatten)]
    pub modelling: Modelling,
    #[command(flatten)]
    pub choosing: Choosing,
    #[command(flatten)]
    pub running: Running,
}

#[derive(Args)]
pub struct CompareArgs {
    /// The baseline: a result.json, or the folder of a run, a series or a recording
    pub a: PathBuf,
    /// What to compare with it
    pub b: PathBuf,
    /// Exit with 1 if a rate, AU, goodput or latency is worse in B by more than this, such as 5%
    #[arg(long, value_name = "PERCENT", value_parser = percentage)]
    pub max_regression: Option<f64>,
    /// How to print the result [default: text]
    #[arg(long, value_enum)]
    pub format: Option<Format>,
}

#[derive(Args)]
pub struct ReportArgs {
    /// A result.json, or the folder of a run, a series, a sweep or a recording
    pub results: PathBuf,
    /// More results; two of one workload are compared, and different workloads get one page with a summary
    pub others: Vec<PathBuf>,
    /// The page to write, or - for stdout [default: report.html beside the results, or else comparison.html or overview.html]
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
}

#[derive(Args)]
pub struct ProbeArgs {
    /// A folder, or an s3://, gs://, az:// or hdfs:// URL [default: wl-data]
    #[arg(value_name = "DIR|URL")]
    pub location: Option<PathBuf>,
    /// The same location, given as a flag as in other commands
    #[arg(long, value_name = "DIR|URL", conflicts_with = "location")]
    pub data: Option<PathBuf>,
    /// How to print the result [default: text]
    #[arg(long, value_enum)]
    pub format: Option<Format>,
}

/// Parses a percentage. A fraction needs the `%` sign, since 0.05 might mean 5% as well as 0.05%.
fn percentage(text: &str) -> Result<f64, &'static str> {
    let (number, has_sign) = text.strip_suffix('%').map_or((text, false), |number| (number, true));
    let percent = number
        .trim()
        .parse::<f64>()
        .ok()
        .filter(|percent| (0.0..=100.0).contains(percent) && (has_sign || percent.fract() == 0.0));
    percent.map(|percent| percent / 100.0).ok_or("expected a percentage, such as 5% or 0.5%")
}
