//! One function for each command. The command line and the library both call these functions.

mod exec;
mod export;
mod inspect;
mod lengthen;
pub mod listing;
mod look_alike;
mod max;
mod orders;
mod planning;
mod probe;
pub mod saving;
mod series;
mod sweep;
mod sweep_points;

pub use crate::analysis::{compare, explain, is_results};
pub use crate::compiler::{Compiler, Error, Workload, read_text};
pub use crate::lang::check::bundled_workloads;
pub use crate::run::Session;
pub use exec::{RunOptions, Simulation};
pub use max::MaxSearch;
pub use orders::{Order, dismiss, follow};
pub use planning::DEFAULT_DATA;
pub use probe::probe;
pub use series::Event;
pub use sweep::SweepOptions;
