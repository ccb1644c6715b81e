//! Plans and results as text for a terminal.

mod dataset;
mod page;
mod phrases;
mod plan;
mod result;

pub use plan::plan;
pub use result::{result, verdict};
