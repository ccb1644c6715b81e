//! A small language for ML storage workloads, and an engine that runs them.

mod diagnostic;
mod expr;
mod human;
mod random;
mod syntax;
