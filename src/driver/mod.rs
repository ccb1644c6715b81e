//! Puts the layers together: compile, lint, generate and run. The public API lives here.

mod compiler;
pub mod data;
mod error;
mod exec;
pub mod listing;
mod phase;
mod record;
mod sources;
mod warnings;

pub use compiler::{Compiler, Workload};
pub use error::Error;
pub use exec::RunOptions;
