//! A small language for ML storage workloads, and an engine that runs them.

mod catalog;
mod check;
mod clock;
mod diagnostic;
mod engine;
mod expr;
mod format;
mod host;
mod human;
mod plan;
mod random;
mod spec;
mod storage;
mod supervise;
mod syntax;
