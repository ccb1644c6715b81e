//! Tells whether the storage still holds what a scan found, with few requests and without opening a data file.

use std::ffi::OsString;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

use rayon::prelude::*;

use super::super::discover::Discovery;
use super::Purpose;
use crate::base::host;
use crate::base::os::{self, CachedName, Medium};
use crate::base::stamp::Stamp;
use crate::base::supervise::Cancel;
use crate::storage::remote::{Entry, wait_for};
use crate::storage::{Directory, Location, Sightings, cache};

/// How many files a command that times nothing looks up. Each lookup warms the name cache for a later run.
const MAX_SAMPLED_FILES: usize = 32;
/// Each check of a cached name takes three system calls, and one file among over 20,000 hardly changes a plan.
const MAX_CHECKED_FOR_PLAN: usize = 20_000;
/// Programs that show a bucket as a file system. A bucket has no folders, so the folders' times are made up.
const BUCKET_MOUNTS: [&str; 7] = ["mountpoint-s3", "s3fs", "gcsfuse", "blobfuse", "rclone", "goofys", "geesefs"];

/// Whether a folder's times change when a name in it is added, removed or replaced.
pub fn has_true_folder_times(directory: &Directory) -> bool {
    match cache::medium(directory) {
        Medium::Store => false,
        Medium::Fuse => {
            let mounts = std::fs::read_to_string("/proc/self/mounts").unwrap_or_default();
            !directory.path().canonicalize().is_ok_and(|path| is_on_bucket_mount(&mounts, &path))
        }
        _ => true,
    }
}

fn is_on_bucket_mount(mounts: &str, path: &Path) -> bool {
    mounts.lines().any(|line| {
        let [source, mount_point, kind, ..] = line.split(' ').collect::<Vec<_>>()[..] else { return false };
        let names_program =
            |program: &&str| source.starts_with(program) || kind.trim_start_matches("fuse.").starts_with(program);
        path.starts_with(mount_point.replace("\\040", " ")) && BUCKET_MOUNTS.iter().any(names_program)
    })
}

/// Asks the storage about each folder, manifest and listing.
pub fn are_current(sightings: &Sightings, directory: &Directory, cancel: &Cancel) -> bool {
    let has_same_listing = |(name, digest): &(Box<str>, u64)| {
        let Some((client, key)) = directory.object(name) else { return false };
        wait_for(client.list(&key, true, |_| cancel.is_set())).is_ok_and(|entries| Entry::digest(&entries) == *digest)
    };
    let paths = sightings.paths.par_iter().with_max_len(1);
    let are_same = paths.all(|(path, stamp)| !cancel.is_set() && os::stamp_on_server(path.as_ref()) == *stamp);
    are_same && sightings.listings.par_iter().all(has_same_listing)
}

/// As [`are_current`], for what the scan saw inside complete arrays. An array can have a folder for each chunk, and a
/// loader pays for those lookups while it trains. So such a folder is checked only if the kernel has its name cached.
/// No chunk can be added to a complete array, and a worker notices a changed chunk when it opens the chunk.
pub fn complete_arrays_are_current(sightings: &Sightings, directory: &Directory, cancel: &Cancel) -> bool {
    let is_uncached_chunk_folder = |path: &OsString| {
        sightings.chunk_folders.binary_search(path).is_ok()
            && path.to_str().is_some_and(|path| matches!(directory.cached_name(path), CachedName::Uncached))
    };
    let paths = sightings.paths.iter().filter(|(path, _)| !is_uncached_chunk_folder(path));
    let rest =
        Sightings { paths: paths.cloned().collect(), listings: sightings.listings.clone(), ..Sightings::default() };
    are_current(&rest, directory, cancel)
}

/// Checks each file whose name the kernel has cached, which takes no request. On a local disk, those are usually all.
pub fn cached_files_are_current(
    files: &[(Box<str>, Stamp)],
    directory: &Directory,
    purpose: Purpose,
    cancel: &Cancel,
) -> bool {
    let step = if purpose == Purpose::Planning { files.len().div_ceil(MAX_CHECKED_FOR_PLAN).max(1) } else { 1 };
    let is_current = |(name, scanned): &(Box<str>, Stamp)| match directory.cached_name(name) {
        // Lustre's cached size can lag behind, so only the server's answer counts against the file.
        CachedName::Found(cached) => {
            cached == *scanned || os::stamp_on_server(&directory.path().join(&**name)) == Some(*scanned)
        }
        CachedName::Missing => false,
        CachedName::Uncached | CachedName::Unknown => true,
    };
    // This work never waits, so more threads than cores would only contend.
    let shares = files.par_chunks(files.len().div_ceil(host::cores()).max(1));
    shares.all(|share| share.iter().step_by(step).all(|file| !cancel.is_set() && is_current(file)))
}

/// Asks the storage about a few files, which are spread evenly over the dataset.
pub fn sampled_files_are_current(files: &[(Box<str>, Stamp)], root: &Path) -> bool {
    let step = files.len().div_ceil(MAX_SAMPLED_FILES).max(1);
    files.par_iter().step_by(step).all(|(name, stamp)| os::stamp_on_server(&root.join(&**name)) == Some(*stamp))
}

/// A hash of the names, sizes and times that a walk has found, or `None` if the walk could miss a change.
pub fn digest(found: &Discovery, root: &Location) -> Option<u64> {
    let mut hasher = DefaultHasher::new();
    found.companions.hash(&mut hasher);
    for file in &found.files {
        file.name.hash(&mut hasher);
        match file.stamp {
            Some(stamp) => stamp.hash(&mut hasher),
            // Such a folder is checked by its own listing.
            None if root.is_remote() && file.folder_format.is_some() => {}
            None if root.is_remote() && found.files.len() == 1 => {
                digest_by_listing(root, &file.name)?.hash(&mut hasher)
            }
            None => return None,
        }
    }
    Some(hasher.finish())
}

/// The digest of an object that was found by its name, and of its companions. One page of its folder is listed.
fn digest_by_listing(root: &Location, name: &str) -> Option<u64> {
    let (folder, base) = name.split_at(name.rfind('/').map_or(0, |slash| slash + 1));
    let location = root.join(folder);
    let (client, key) = location.object()?;
    let mut entries = wait_for(client.list(key, false, |_| true)).ok()?;
    let stem = base.rsplit_once('.').map_or(base, |(stem, _)| stem);
    entries.retain(|entry| entry.name.starts_with(stem));
    entries.iter().any(|entry| entry.name == base).then(|| Entry::digest(&entries))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mounted_bucket_is_told_from_other_mounts() {
        let mounts = "mountpoint-s3 /mnt/a fuse rw 0 0\nphotos /mnt/b\\040c fuse.gcsfuse rw 0 0\nhost:/ /mnt/d fuse.sshfs rw 0 0";
        for (path, expected) in [("/mnt/a/train", true), ("/mnt/b c", true), ("/mnt/d", false), ("/mnt/ab", false)] {
            assert_eq!(is_on_bucket_mount(mounts, Path::new(path)), expected, "{path}");
        }
    }
}
