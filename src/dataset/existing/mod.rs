//! The user's own files: finding them, telling their format, and reading their indexes.
//!
//! Nothing here opens a file for writing.

mod agreement;
mod classify;
mod clutter;
mod cut;
mod discover;
mod fields;
mod inspect;
mod listing;
mod managed;
mod manifests;
mod scan;
mod walk;

pub use inspect::{DataSummary, inspect};
pub use scan::scan;
