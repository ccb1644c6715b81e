//! What a workload will do, from its spec alone. Nothing here touches storage.

mod alignment;
mod cost;
mod list;
mod order;
mod schedule;
mod summary;
#[cfg(test)]
mod tests;

pub use alignment::check_direct_writes;
pub use list::{Measure, Piece};
pub use schedule::{Epoch, Schedule, Share};
pub use summary::{DatasetPlan, PhasePlan, Plan, SCHEMA};
