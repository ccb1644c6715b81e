//! Finds a small workload that asks of storage what a recorded job asked.

pub mod files;
pub mod numbers;
pub mod outline;
pub mod pace;
mod pipeline;
pub mod reads;
pub mod text;
pub mod usage;
mod writes;

pub use pipeline::{Model, Target, model};
pub use writes::WrittenBurst;
