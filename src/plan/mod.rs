//! What a workload will do, from its spec alone. Nothing here touches storage.

mod alignment;
mod checkpoint;
mod cost;
mod counts;
mod cursor;
mod deletes;
mod executable;
mod fetches;
mod fit;
mod group;
mod group_steps;
mod list;
mod listing;
mod min_time;
mod opens;
mod order;
mod pattern;
mod schedule;
mod selection;
mod sequential;
mod service;
mod sizes;
mod staging;
mod summary;
mod supply;
#[cfg(test)]
mod tests;
mod timetable;
mod unwritten;
mod windows;
mod written;

pub use alignment::{check_direct_writes, check_tier_blocks};
pub use checkpoint::ModelPlan;
pub use counts::{Counts, check_counts};
pub use cursor::{Cursor, Op};
pub use executable::{PlannedJob, PlannedPhase};
pub use group::{epochs_together, requests_of};
pub use group_steps::preprocess_cores;
pub use list::{List, Measure, Piece};
pub use opens::KeptPieces;
pub use pattern::Pattern;
pub use schedule::{Epoch, Schedule, Share};
pub use selection::{ChosenPhases, is_chosen};
pub use sequential::sequential_share;
pub(crate) use service::ServicePlan;
pub(crate) use summary::StagePlan;
pub use summary::{DatasetPlan, PhasePlan, Plan};
pub use supply::samples_by_worker;
pub use timetable::{Position, Timetable, barriers, times_due};
pub use unwritten::unwritten_reads;
pub use written::Written;

use crate::format::Files;
use crate::lang::spec::BoundWorkload;

/// The files of each dataset of the workload and its jobs, as far as they are known without reading storage.
pub fn generated_files(workload: &BoundWorkload) -> Vec<Option<Files>> {
    let generated = workload.all_datasets().map(|(.., dataset)| dataset.generated());
    generated.map(|dataset| dataset.map(|dataset| Files::generated(&dataset.content, dataset.files))).collect()
}

/// The schedule of a workload's first phase.
#[cfg(test)]
pub fn first_schedule(workload: &BoundWorkload) -> Schedule {
    Schedule::new(workload, &workload.phase_trees[0].members[0], generated_files(workload)[0].as_ref().unwrap())
}
