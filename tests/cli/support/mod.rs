//! Helpers that tests of several subjects share.

pub mod dlio_trees;
pub mod sandbox;
