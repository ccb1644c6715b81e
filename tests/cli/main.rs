//! The `wlrun` binary, used as people use it.
//!
//! Tests that need more than Rust are ignored by default; `tests/run` includes them.

mod audit;
mod checkpoints;
mod corpus;
mod data;
mod device;
mod diagnostics;
mod dlio;
mod dlio_trees;
mod editors;
mod exec;
mod existing;
mod faults;
mod fmt;
mod formats;
mod hosts;
mod jobs;
mod language;
mod lsp;
mod mlperf;
mod nested;
mod plans;
mod rules;
mod sandbox;
mod stores;
mod tiers;
mod trace;
mod turns;
mod warehouse;
