//! Plans and results as text for a terminal.

mod dataset;
mod jobs;
mod lint;
mod model;
mod page;
mod phrases;
mod plan;
mod planned_phase;
mod result;

mod sarif;

pub use lint::verdict;
pub use plan::plan;
pub use planned_phase::stage_counts;
pub use result::result;
pub use sarif::sarif;
