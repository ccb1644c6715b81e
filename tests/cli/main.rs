//! The `wlrun` binary, used as people use it.
//!
//! Each folder holds the tests of one subject, and their snapshots. `support` holds the helpers that they share.
//!
//! Tests that need more than Rust are ignored by default; `tests/run` includes them.

mod analysis;
mod architecture;
mod data;
mod editors;
mod interop;
mod language;
mod manual;
mod plan;
mod recording;
mod released;
mod rules;
mod run;
mod safety;
mod support;

// `architecture.rs` names the sandbox by this path.
use support::sandbox;
