//! Finds sparse files, which read as zeros at the speed of memory.

use rustix::fs::OFlags;

use super::MayTouch;
use crate::format::Files;
use crate::storage::{Directory, cache};

const INSPECTED_FILES: u64 = 64;

/// Checks a few files from all over the dataset, and returns the name of the first that has holes.
pub fn sparse_file(directory: &Directory, files: &Files, may_touch: MayTouch) -> Option<String> {
    if directory.location.is_remote() {
        return None;
    }
    let spread = (0..files.count).step_by(files.count.div_ceil(INSPECTED_FILES).max(1) as usize);
    spread.map(|file| files.name(file, 0)).find(|name| may_touch(directory, name) && is_sparse(directory, name))
}

/// A file that cannot be looked at is left for the run to report.
fn is_sparse(directory: &Directory, name: &str) -> bool {
    directory.path().join(name).metadata().is_ok_and(|status| cache::has_few_blocks(&status))
        && directory.open_file(name, OFlags::RDONLY).is_ok_and(|file| cache::is_sparse(&file))
}
