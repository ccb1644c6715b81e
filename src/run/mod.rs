//! Runs the phases of a checked workload on a real or a simulated host, and adds up what they measure.

mod background;
mod caching;
mod copies;
mod data;
mod figures;
mod goodput;
mod group;
mod group_steps;
mod jobs;
pub mod limits;
pub mod locations;
mod name_cache;
mod object;
mod open_files;
mod phase;
mod prepare;
mod record;
mod reports;
mod rewrite;
mod runner;
mod scan;
pub mod sequence;
mod session;
mod setup;
mod shared_datasets;
mod sharing_hosts;
pub mod simulate;
mod start;
mod stored;
pub mod stores;
pub mod traces;
mod usage;
pub mod warnings;

pub use figures::latency_histogram;
pub use session::Session;
pub use start::execute;
