//! The `wlrun` binary, used as people use it.
//!
//! Tests that need more than Rust are ignored by default; `tests/run` includes them.

mod answers;
mod audit;
mod checkpoints;
mod corpus;
mod data;
mod device;
mod diagnosis;
mod diagnostics;
mod dlio;
mod dlio_trees;
mod editors;
mod exec;
mod existing;
mod faults;
mod fio;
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
mod simulate;
mod stores;
mod tiers;
mod trace;
mod turns;
mod warehouse;
