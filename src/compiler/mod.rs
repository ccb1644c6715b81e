//! Reads a `.wl` file or another tool's config from disk, and compiles it to a [`Workload`].

pub mod dlio;
mod error;
mod import;
mod sources;
mod workload;

pub use error::Error;
pub use sources::{Disk, read_source, read_text};
pub use workload::{Compiler, Workload};
