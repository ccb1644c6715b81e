//! The copy of an existing dataset, in a folder that wlrun found empty and marked.

mod folder;
mod inventory;
mod marker;
mod ownership;
mod stamps;

pub use folder::{CopyFolder, CopyPlace, clean_copy};
pub use inventory::take_inventory;
pub(super) use marker::NAME;
