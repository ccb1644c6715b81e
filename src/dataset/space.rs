//! Whether storage has room for what is about to be written.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::human;
use crate::lang::spec::Scheme;

/// Network file systems report blocks of megabytes, but allocate less.
const MAX_BLOCK: u64 = 4096;

pub struct Need {
    pub path: PathBuf,
    pub files: u64,
    pub bytes: u128,
}

/// The device number and status of the file system that holds `path`, or will hold it. Some network file systems report
/// no size at all, which gives `None`.
fn file_system(path: &Path) -> Option<(u64, rustix::fs::StatVfs)> {
    let inspect = |folder: &Path| Some((folder.metadata().ok()?.dev(), rustix::fs::statvfs(folder).ok()?));
    path.ancestors().chain([Path::new(".")]).find_map(inspect).filter(|found| found.1.f_blocks > 0)
}

pub fn free_bytes(path: &Path) -> Option<u64> {
    if Scheme::of(path).is_some() {
        return None;
    }
    file_system(path).map(|(_, space)| space.f_bavail.saturating_mul(space.f_frsize))
}

/// Fails unless each file system has room for the sum of its needs. Stores are skipped, since they report no free
/// space.
pub fn check_space(needs: impl IntoIterator<Item = Need>) -> Result<(), Diagnostic> {
    let mut totals: HashMap<u64, (u128, u64)> = HashMap::new();
    for Need { path, files, bytes } in
        needs.into_iter().filter(|need| need.files > 0 && Scheme::of(&need.path).is_none())
    {
        let Some((device, space)) = file_system(&path) else { continue };
        let block = u128::from(space.f_frsize.clamp(1, MAX_BLOCK));
        let (needed, inodes) = totals.entry(device).or_default();
        *needed += (bytes / u128::from(files)).next_multiple_of(block) * u128::from(files);
        *inodes = inodes.saturating_add(files);
        let free = u128::from(space.f_bavail) * u128::from(space.f_frsize);
        let (wanted, available) = if *needed > free {
            (human::bytes(*needed as f64), human::bytes(free as f64))
        } else if space.f_files > 0 && *inodes > space.f_favail {
            (human::counted(*inodes, "file"), human::count(space.f_favail))
        } else {
            continue;
        };
        return Err(Diagnostic::new(
            Code::DiskFull,
            format!("no space for {}: it needs {wanted}, with {available} free", path.display()),
        )
        .on(&path)
        .help("free some space, or choose another `--data`"));
    }
    Ok(())
}
