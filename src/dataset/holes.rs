//! Finds sparse files, which read as zeros at the speed of memory.

use std::os::unix::fs::MetadataExt;

use rustix::fs::OFlags;

use crate::base::os;
use crate::format::Files;
use crate::storage::Directory;

const INSPECTED_FILES: u64 = 64;
const MAX_UNSTORED: f64 = 0.1;

/// Checks a few files from all over the dataset, and returns the name of the first that has holes.
pub fn sparse_file(directory: &Directory, files: &Files) -> Option<String> {
    // Files in folders are passed over, since a database reserves room that no reader visits.
    if directory.location.is_remote() || files.format.is_folder() {
        return None;
    }
    let spread = (0..files.count).step_by(files.count.div_ceil(INSPECTED_FILES).max(1) as usize);
    spread.map(|file| files.name(file, 0)).find(|name| is_sparse(directory, name) == Some(true))
}

/// A file that cannot be looked at is left for the run to report.
fn is_sparse(directory: &Directory, name: &str) -> Option<bool> {
    let status = directory.path().join(name).metadata().ok()?;
    // A compressed file has few blocks too, but no hole.
    let has_few_blocks = (status.blocks() as f64 * 512.0) < (1.0 - MAX_UNSTORED) * status.len() as f64;
    Some(has_few_blocks && os::first_hole(&directory.open_file(name, OFlags::RDONLY).ok()?)? < status.len())
}
