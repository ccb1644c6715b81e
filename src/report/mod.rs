//! Plans and results as text for a terminal.

mod dataset;
mod lint;
mod model;
mod page;
mod phrases;
mod plan;
mod result;

mod sarif;

pub use lint::verdict;
pub use plan::plan;
pub use result::result;
pub use sarif::sarif;
