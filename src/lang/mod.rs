//! The language. `syntax` parses text, `expr` evaluates expressions, and `check` turns both into the typed `spec`.
//!
//! Nothing here opens a file, or reads a clock or the environment.

pub mod check;
pub mod expr;
pub mod spec;
pub mod syntax;
