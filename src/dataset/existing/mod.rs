//! The user's own files: finding them, telling their format, and reading their indexes.
//!
//! Nothing here writes beside the data. Only `index` writes at all, in the user's cache folder.

mod agreement;
mod classify;
mod clutter;
mod cut;
mod discover;
mod fields;
mod index;
mod inspect;
mod listing;
mod lookups;
mod managed;
mod manifests;
mod roles;
mod row_parts;
mod scan;
mod subset_glob;
mod survey;
mod training_split;
mod walk;

pub use index::{Purpose, scan};
pub use inspect::{DataSummary, Scope, inspect};
pub use scan::Needs;
pub use survey::{is_folder_of_arrays, survey};
