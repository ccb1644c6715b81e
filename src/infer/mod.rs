//! Finds a small workload that asks of storage what a recorded job asked.

pub mod files;
pub mod outline;
pub mod pace;
pub mod reads;
