//! One function for each command. This is the public API, and the command line uses nothing else.

mod convert;
mod data;
mod exec;
mod field_paths;
mod formatting;
mod hosts;
pub(crate) mod infer;
mod init;
mod inspect;
mod inspect_fields;
mod launch;
mod lengthen;
mod listing;
mod look_alike;
mod max;
mod min;
mod mlpstorage;
mod options;
mod planning;
mod probe;
pub mod process;
mod profile;
mod read_around;
mod record;
mod recorded_data;
mod results;
mod saving;
mod series;
mod sizing;
mod sweep;
mod sweep_points;
pub mod text;
mod trials;

pub use formatting::{Formatted, source_files};
pub use hosts::Hosts;
pub use infer::{InferOptions, import_recording, is_trace};
pub use init::{Starter, init};
pub use inspect::{InspectOptions, inspect};
pub use launch::HostList;
pub use listing::Listing;
pub use max::MaxOptions;
pub use min::MinOptions;
pub use options::{DEFAULT_DATA, RunOptions, Simulation};
pub use planning::DetailedPlan;
pub use probe::probe;
pub use record::{JobEvent, RecordOptions, Recorded, is_recording, record};
pub use results::{Report, compare, compare_with_job};
pub use series::{Event, Listener, Saved};
pub use sweep::SweepOptions;

use crate::compiler::Error;
use crate::result::{BundledList, LIST_SCHEMA};

/// The workloads that are built into wlrun, under `std/`.
pub fn bundled_workloads() -> BundledList {
    BundledList { schema: LIST_SCHEMA, workloads: crate::lang::check::bundled_workloads() }
}

/// Describes a finding's code, or a bundled rule.
pub fn explain(code: &str) -> Result<String, Error> {
    Ok(crate::analysis::explain(code)?)
}
