//! Puts the layers together: compile, lint, generate and run. The public API lives here.

mod compiler;
pub mod data;
mod error;
mod exec;
mod inspect;
pub mod listing;
mod look_alike;
mod phase;
mod record;
mod sources;
mod stored;
mod warnings;

pub use crate::check::bundled_workloads;
pub use compiler::{Compiler, DEFAULT_DATA, Workload};
pub use error::Error;
pub use exec::RunOptions;
