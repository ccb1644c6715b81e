//! Draws conclusions from workloads, plans and results: rules, advice, verdicts, diagnoses and comparisons.
//!
//! Nothing here runs a workload.

mod audit;
mod cold_lookups;
pub mod compare;
mod cores;
pub mod diagnosis;
mod explain;
pub mod floor;
mod latency_target;
mod regression;
mod review;
pub mod rules;
mod subject;
mod suggest;
mod verdict;

pub use audit::is_results;
pub use explain::explain;
pub use review::{Review, Reviewed, review};
