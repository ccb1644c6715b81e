//! A cache's folder. It holds nothing that outlives a run, and so needs no marker.

use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;

use rustix::fs::OFlags;

use super::Tally;
use super::clean::{Leftovers, close};
use super::folder;
use super::lock::{Held, LOCK_NAME, Lock, SIGNATURE_LEN};
use super::made::MadeFolders;
use crate::base::diagnostic::{Code, Diagnostic};
use crate::lang::spec;
use crate::storage::tier::{FILE_NAME, Tier};
use crate::storage::{Directory, Location};

fn lock(path: &Path) -> Result<(Directory, Held), Diagnostic> {
    let directory = Directory::open(&Location::local(path))?;
    Held::take(&directory, Lock::Exclusive).map(|lock| (directory, lock))
}

pub fn open_tier(spec: &spec::Tier, data: &Path, host: usize) -> Result<Tier, Diagnostic> {
    let mut path = spec.folder(data);
    if host > 0 {
        path.as_mut_os_string().push(format!("-{host}"));
    }
    folder::check_is_empty(&Location::local(&path), FILE_NAME)?;
    // wlrun makes the lock first, so a cache's file without one is another program's.
    if path.join(FILE_NAME).symlink_metadata().is_ok() && !path.join(LOCK_NAME).exists() {
        return Err(folder::foreign(&path, FILE_NAME));
    }
    let mut made = MadeFolders::default();
    folder::create(&Location::local(&path), &mut made)?;
    let (directory, lock) = lock(&path)?;
    made.store(&directory)?;
    if is_replaced(&path) {
        return Err(folder::foreign(&path, FILE_NAME));
    }
    if directory.is_write_once(LOCK_NAME) {
        close(&directory, lock, FILE_NAME, vec![Location::local(&path)], Vec::new())?;
        let message = format!("a cache must overwrite its blocks, which the mount at {} refuses", path.display());
        return Err(Diagnostic::new(Code::Inapplicable, message)
            .on(&path)
            .help("set the cache's `url` to a folder on a local disk, and the `url` of its `backing` to this mount"));
    }
    let create = || {
        let record = directory.open_file(LOCK_NAME, OFlags::WRONLY)?;
        let tier = Tier::new(directory, lock, spec.capacity.get(), spec.block.get())?;
        record.write_all_at(&identity(&path)?, 0).map(|()| tier)
    };
    create().map_err(|error| Diagnostic::io("create", &path.join(FILE_NAME), &error))
}

/// The cache's file holds copies of any data, so its content proves nothing. The lock file records which file it is.
fn identity(folder: &Path) -> io::Result<Vec<u8>> {
    let inode = folder.join(FILE_NAME).symlink_metadata()?.ino();
    Ok(format!("{inode:0width$x}", width = SIGNATURE_LEN as usize).into_bytes())
}

fn is_replaced(folder: &Path) -> bool {
    let recorded = Location::local(folder.join(LOCK_NAME)).read(SIGNATURE_LEN).ok().flatten().unwrap_or_default();
    !recorded.is_empty() && identity(folder).is_ok_and(|found| found != recorded)
}

/// Removes the cache folders of all hosts, given the first host's folder.
pub fn clean_tiers(first: &Path, tally: &Tally) -> Result<Leftovers, Diagnostic> {
    let beside = first.parent().and_then(|parent| parent.read_dir().ok()).into_iter().flatten().flatten();
    let is_a_tier =
        |path: &PathBuf| path.as_os_str().as_encoded_bytes().starts_with(first.as_os_str().as_encoded_bytes());
    let folders: Vec<PathBuf> = beside.map(|entry| entry.path()).filter(is_a_tier).collect();
    let mut leftovers = Leftovers::default();
    for path in folders.iter().filter(|path| path.join(LOCK_NAME).exists() && (*path == first || !path.is_symlink())) {
        if path.join(FILE_NAME).symlink_metadata().is_ok_and(|status| status.is_file()) {
            let (directory, lock) = lock(path)?;
            if is_replaced(path) {
                leftovers.foreign.push(path.join(FILE_NAME));
                continue;
            }
            close(&directory, lock, FILE_NAME, vec![Location::local(path)], Vec::new())?;
            tally.files.fetch_add(1, Relaxed);
        }
    }
    Ok(leftovers)
}
