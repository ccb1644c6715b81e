//! The folder in the user's cache that holds the results of scans. Any failure here only means another scan.

use std::fs::{self, DirBuilder, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use serde::Serialize;

use crate::base::stamp::{Stamp, nanos_since_1970};
use crate::storage::Location;

/// Beyond these limits, the files that were used least recently are removed.
const MAX_BYTES: u64 = 2 << 30;
const MAX_FILES: usize = 512;
const EXTENSION: &str = "scan";

/// The part of the cache that is about one location, as this build of wlrun sees it.
pub struct Cache {
    folder: PathBuf,
    /// The hasher has been given the build and the location. Only hashes are stored, and never a URL or an endpoint.
    hasher: DefaultHasher,
}

impl Cache {
    /// `walked` is the folder below `root` at which a scan starts. The result is `None` if the user has no cache
    /// folder, or if that folder lies among the data.
    pub fn of(root: &Location, walked: &str) -> Option<Self> {
        let folder = user_cache_folder()?.join("wlrun/scans");
        let program = Stamp::of(&std::env::current_exe().ok()?.metadata().ok()?);
        let path = if root.is_remote() { root.path.clone() } else { root.path.canonicalize().ok()? };
        if !root.is_remote() && is_among_data(&folder, &path.join(walked)) {
            return None;
        }
        let mut hasher = DefaultHasher::new();
        (env!("CARGO_PKG_VERSION"), program.len, program.modified, path, root.endpoints()).hash(&mut hasher);
        Some(Self { folder, hasher })
    }

    pub fn file(&self, key: &str) -> CacheFile {
        let mut hasher = self.hasher.clone();
        key.hash(&mut hasher);
        CacheFile { path: self.folder.join(format!("{:016x}.{EXTENSION}", hasher.finish())) }
    }
}

/// Follows the XDG Base Directory Specification, by which a relative path does not count.
fn user_cache_folder() -> Option<PathBuf> {
    let absolute = |variable| std::env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    absolute("XDG_CACHE_HOME").or_else(|| Some(absolute("HOME")?.join(".cache")))
}

/// Whether a scan of `data` could reach `folder`. A scan enters no hidden folder, such as `.cache`.
fn is_among_data(folder: &Path, data: &Path) -> bool {
    let resolved = |above: &Path| Some(above.canonicalize().ok()?.join(folder.strip_prefix(above).ok()?));
    let real = folder.ancestors().find_map(resolved).unwrap_or_else(|| folder.into());
    let is_hidden = |part: Component| part.as_os_str().as_encoded_bytes().starts_with(b".");
    real.strip_prefix(data).is_ok_and(|inner| !inner.components().any(is_hidden))
}

/// A file holds one value in postcard's encoding, followed by the CRC-32 of those bytes.
pub struct CacheFile {
    pub path: PathBuf,
}

impl CacheFile {
    /// Returns the encoded value, unless the file is missing, damaged or another user's.
    pub fn read(&self) -> Option<Vec<u8>> {
        let mut file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(&self.path).ok()?;
        let status = file.metadata().ok()?;
        if !status.is_file() || status.len() > MAX_BYTES || status.uid() != rustix::process::geteuid().as_raw() {
            return None;
        }
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).ok()?;
        let checksum = bytes.split_off(bytes.len().checked_sub(size_of::<u32>())?);
        _ = file.set_modified(SystemTime::now());
        (checksum == crc32fast::hash(&bytes).to_le_bytes()).then_some(bytes)
    }

    /// Replaces the file in one step, so that other processes and hosts see the old value or the new one.
    pub fn write(&self, value: &impl Serialize) {
        let unique = format!("{}-{}.{EXTENSION}", std::process::id(), nanos_since_1970(SystemTime::now()));
        let draft = self.path.with_extension(unique);
        let folder = self.path.parent().expect("the file is in the cache folder");
        let write = || {
            DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
            let file = File::options().write(true).create_new(true).mode(0o600).open(&draft)?;
            let summing = BufWriter::with_capacity(1 << 20, Summing { file, hasher: Default::default(), len: 0 });
            let Summing { mut file, hasher, .. } =
                postcard::to_io(value, summing).map_err(io::Error::other)?.into_inner()?;
            file.write_all(&hasher.finalize().to_le_bytes())?;
            fs::rename(&draft, &self.path)
        };
        if write().is_err() {
            _ = fs::remove_file(&draft);
        }
        prune(folder);
    }
}

struct Summing {
    file: File,
    hasher: crc32fast::Hasher,
    len: u64,
}

impl Write for Summing {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.len += bytes.len() as u64;
        // A write beyond `ulimit -f` would end the process with a signal.
        let limit = rustix::process::getrlimit(rustix::process::Resource::Fsize).current.unwrap_or(u64::MAX);
        if self.len + size_of::<u32>() as u64 > MAX_BYTES.min(limit) {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.hasher.update(bytes);
        self.file.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Keeps the newest files that fit the limits. The draft of a process that was killed ages like any other file.
fn prune(folder: &Path) {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let paths = paths.filter(|path| path.extension().is_some_and(|extension| extension == EXTENSION));
    let mut files: Vec<_> = paths.filter_map(|path| Some((Stamp::of(&path.symlink_metadata().ok()?), path))).collect();
    files.sort_by_key(|(stamp, _)| std::cmp::Reverse(stamp.modified));
    let mut bytes = 0;
    for (position, (stamp, path)) in files.iter().enumerate() {
        bytes = stamp.len.saturating_add(bytes);
        if position >= MAX_FILES || bytes > MAX_BYTES {
            _ = fs::remove_file(path);
        }
    }
}
