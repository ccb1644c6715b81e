//! Finds a small workload that asks of storage what a recorded job asked.

pub mod outline;
pub mod pace;
