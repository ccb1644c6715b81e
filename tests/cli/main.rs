//! The `wlrun` binary, used as people use it.
//!
//! Tests that need more than Rust are ignored by default; `tests/run` includes them.

mod data;
mod diagnostics;
mod exec;
mod existing;
mod faults;
mod formats;
mod language;
mod plans;
mod rules;
mod sandbox;
mod trace;
