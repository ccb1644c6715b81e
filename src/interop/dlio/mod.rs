//! DLIO's configs and summaries.
//!
//! `config` holds a YAML's keys under their newest names, `import` writes a workload from them, and
//! `export` goes the other way. `loader` has what the two must agree on.

mod config;
mod export;
mod import;
mod keys;
mod loader;
mod override_value;
mod overrides;
pub mod summary;

pub use config::Config;
pub use export::export;
pub use import::{Imported, datasets_with_too_few_files, differences_in_saves, import};
pub use overrides::{Overrides, is_override};
