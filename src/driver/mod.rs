//! Puts the layers together: compile, lint, generate and run. The public API lives here.

mod audit;
mod compiler;
pub mod data;
mod dlio;
mod error;
mod exec;
mod explain;
mod export;
mod group;
mod inspect;
mod itinerary;
mod jobs;
mod limits;
pub mod listing;
mod look_alike;
mod nested;
mod object;
mod phase;
mod prepare;
mod record;
mod sequence;
mod setup;
mod sources;
mod stored;
mod suggest;
mod verdict;
mod warnings;

pub use crate::check::bundled_workloads;
pub use audit::is_results;
pub use compiler::{Compiler, DEFAULT_DATA, Workload};
pub use error::Error;
pub use exec::RunOptions;
pub use explain::explain;
