//! Helpers that tests of several subjects share.

pub mod datasets;
pub mod dlio_trees;
pub mod mpi;
pub mod sandbox;
pub mod simulation;
