//! Plans and results as text for a terminal.

mod page;
mod plan;
mod result;

pub use plan::plan;
pub use result::{result, verdict};
