//! Will this storage feed N accelerators? wlrun compiles a workload written in a small language,
//! works out what it demands of storage, and runs it against real files.
//!
//! ```
//! use wlrun::{Compiler, RunOptions, Status};
//!
//! let source = "
//!     workload scan {
//!       dataset data { format = npy; files = 8; sample_size = 64 KiB }
//!       phase load { read = data | shuffle | shard; decode = verify }
//!     }";
//! let workload = Compiler::new().set("ranks=2").compile_text("scan.wl", source)?;
//! assert_eq!(workload.plan()?.phases[0].bytes_per_epoch, 8 * 65_536);
//!
//! let data = tempfile::tempdir()?;
//! let result = workload.run(&RunOptions::new(data.path()), |progress| {
//!     eprintln!("{}: {} bytes", progress.activity, progress.bytes);
//! })?;
//! assert_eq!(result.status, Status::Complete);
//! assert_eq!(result.phases[0].bytes, 8 * 65_536);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Every command of `wlrun` is a function here, or a method of [`Compiler`] or [`Workload`].
//!
//! [`Plan`], [`Lint`] and [`RunResult`] implement `serde::Serialize`, and give the JSON of the
//! command line. [`Plan`] and [`RunResult`] also implement `serde::Deserialize`, so a program can
//! load a saved `result.json`.

// The compiler keeps a name index and other facts that only the language server reads.
#![cfg_attr(not(feature = "lsp"), allow(dead_code, unused_imports))]

mod analysis;
mod api;
mod base;
mod capture;
mod cluster;
mod compiler;
mod dataset;
mod engine;
mod format;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzz;
mod infer;
mod interop;
mod lang;
#[cfg(feature = "lsp")]
mod lsp;
mod monitor;
mod plan;
mod recording;
mod report;
mod result;
mod run;
#[cfg(test)]
mod schemas;
mod storage;

pub use analysis::is_results;
pub use api::{
    DEFAULT_DATA, DetailedPlan, Event, Formatted, HostList, Hosts, InferOptions, InspectOptions, JobEvent, Listener,
    Listing, MaxOptions, MinOptions, RecordOptions, Recorded, Report, RunOptions, Saved, Simulation, Starter,
    SweepOptions, bundled_workloads, compare, compare_with_job, explain, import_recording, init, inspect, is_recording,
    is_trace, probe, process, record, source_files, text,
};
pub use compiler::{Compiler, Error, Workload};
pub use engine::Engine;
#[cfg(feature = "lsp")]
pub use lsp::serve as serve_lsp;
pub use plan::{DatasetPlan, PhasePlan, Plan};
pub use result::{
    BundledList, Comparison, Conversion, DataChanges, Finding, Inspection, JobComparison, JobFigure, Lint, LiveRecord,
    Minimum, PhaseResult, Probed, Progress, RunResult, Search, Series, Status, Sweep, Warning,
};
