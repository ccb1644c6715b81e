//! Datasets and checkpoints at rest: their folders, markers and files.

mod checkpoints;
mod clean;
mod copy;
mod directories;
mod disk;
mod dlio;
mod evict;
mod existing;
mod faults;
mod folder;
mod generate;
mod holes;
mod lease;
mod locations;
mod lock;
mod made;
mod manifest;
mod marker;
mod names;
mod ownership;
mod present;
mod renames;
mod replace;
mod requests;
mod residency;
pub mod salts;
mod sink;
mod space;
mod tier;

pub use checkpoints::{Checkpoints, Ledger, clean_checkpoints, none_complete, write_metadata};
pub use clean::{Leftovers, clean, remove_earlier_files, remove_earlier_trees};
pub use copy::{CopyFolder, CopyPlace, clean_copy, take_inventory};
pub use dlio::{as_found, sizes_unlike_dlios};
pub use evict::{Eviction, MayTouch, evict};
pub use existing::{DataSummary, Needs, Purpose, Scope, inspect, is_folder_of_arrays, scan, survey};
use faults::write_error;
pub use faults::{Faults, unwritable};
pub use folder::{Change, Folder, Suspended};
pub use generate::{Generation, rewrite};
pub use holes::sparse_file;
pub use locations::Located;
pub use lock::{LOCK_NAME, Lock};
pub use made::remove_empty;
pub use names::{Dropped, Names};
pub use renames::{check_new_names_are_free, restore_names};
pub use requests::{bind, copier, for_each_request, push_target};
pub use residency::{Resident, of_unit as residency_of_unit};
pub use space::{Need, check_space, free_bytes};
pub use tier::{clean_tiers, open_tier};

use std::sync::atomic::AtomicU64;

/// A task's progress, for another thread to show.
#[derive(Debug, Default)]
pub struct Tally {
    /// The work done, in bytes when generating and otherwise in files.
    pub done: AtomicU64,
    pub total: AtomicU64,
    pub bytes: AtomicU64,
    /// The files that were written, removed or seen.
    pub files: AtomicU64,
}
