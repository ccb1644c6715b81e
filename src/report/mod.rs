//! Plans and results for people: text for a terminal, pages, tables and traces.

mod bundled;
pub mod comparison;
mod data_changes;
mod dataset;
pub mod fit;
pub mod html;
mod jobs;
mod lint;
pub mod long_run;
mod minimum;
mod model;
mod page;
mod pattern;
mod phrases;
mod plan;
mod planned_phase;
mod result;
mod sarif;
mod search;
mod service;
mod store;
mod summary;
pub mod sweep;
mod system;
mod table;
mod trace;

pub use bundled::bundled;
pub use data_changes::data_changes;
pub use lint::verdict;
pub use minimum::{minimum, value_trial};
pub use plan::plan;
pub use planned_phase::stage_counts;
pub use result::result;
pub use sarif::sarif;
pub use search::{search, trial};
pub use trace::write_trace;
