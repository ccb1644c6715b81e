//! A small language for ML storage workloads, and an engine that runs them.

mod check;
mod diagnostic;
mod expr;
mod format;
mod human;
mod plan;
mod random;
mod spec;
mod supervise;
mod syntax;
