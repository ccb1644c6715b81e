//! Plans and results for people: text for a terminal, pages, tables and traces.

pub mod comparison;
mod dataset;
pub mod html;
mod jobs;
mod lint;
mod model;
mod page;
mod pattern;
mod phrases;
mod plan;
mod planned_phase;
mod result;
mod sarif;
mod search;
pub mod sweep;
mod table;
mod trace;

pub use lint::verdict;
pub use plan::plan;
pub use planned_phase::stage_counts;
pub use result::result;
pub use sarif::sarif;
pub use search::{search, trial};
pub use trace::write_trace;
