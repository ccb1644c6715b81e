//! The `wlrun` binary, used as people use it.
//!
//! Tests that need more than Rust are ignored by default; `tests/run` includes them.

mod answers;
mod architecture;
mod audit;
mod caches;
mod checkpoints;
mod corpus;
mod data;
mod dedup;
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
mod floors;
mod fmt;
mod formats;
mod hosts;
mod jobs;
mod kills;
mod language;
mod limits;
mod locations;
mod lsp;
mod manual;
mod mlperf;
mod nested;
mod ownership;
mod plans;
mod released;
mod rules;
mod sandbox;
mod scores;
mod simulate;
mod stores;
mod tiers;
mod trace;
mod turns;
mod untidy;
mod warehouse;
