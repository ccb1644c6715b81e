//! A file's size and times, by which wlrun tells whether the file has changed since a scan.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::{human, os};

const NANOS_PER_SECOND: i64 = 1_000_000_000;
/// File systems take their times from a clock that ticks at least this often, in nanoseconds.
const MAX_TICK: i64 = 16_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stamp {
    pub len: u64,
    /// The modification time, in nanoseconds since 1970.
    pub modified: i64,
    /// The inode's change time, which no program can set back. For an object in a store, it is a hash of the ETag.
    pub version: i64,
}

impl Stamp {
    pub fn of(status: &Metadata) -> Self {
        Self::new(status.len(), (status.mtime(), status.mtime_nsec()), (status.ctime(), status.ctime_nsec()))
    }

    /// The times are in seconds and nanoseconds.
    pub fn new(len: u64, modified: (i64, i64), changed: (i64, i64)) -> Self {
        let nanos = |(seconds, nanos): (i64, i64)| seconds.wrapping_mul(NANOS_PER_SECOND).wrapping_add(nanos);
        Self { len, modified: nanos(modified), version: nanos(changed) }
    }

    /// A new link or a `chmod` changes the version, but not the content.
    fn has_same_content(self, other: Self) -> bool {
        self.len == other.len && self.modified == other.modified
    }

    /// Waits until another write to any of these files would change its times. Two writes within one tick of the file
    /// system's clock get the same time, so what is read before the tick ends could change unnoticed.
    pub fn settle(stamps: impl IntoIterator<Item = Self>) {
        let Some(newest) = stamps.into_iter().map(|stamp| stamp.version).max() else { return };
        let has_whole_seconds = newest % NANOS_PER_SECOND == 0;
        let tick = if has_whole_seconds { NANOS_PER_SECOND + MAX_TICK } else { MAX_TICK };
        let age = nanos_since_1970(SystemTime::now()).saturating_sub(newest);
        if (-tick..tick).contains(&age) {
            std::thread::sleep(Duration::from_nanos((tick - age.max(0)) as u64));
        }
    }
}

pub fn nanos_since_1970(time: SystemTime) -> i64 {
    time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_nanos() as i64)
}

/// The stamps that a dataset's files had when they were scanned.
#[derive(Debug)]
pub struct Stamps {
    /// Each file's path from the dataset's root, in ascending order.
    pub files: Vec<(Box<str>, Stamp)>,
    /// The cached index that relies on these stamps.
    pub index_file: Option<PathBuf>,
}

impl Stamps {
    /// Fails if a file that was just opened has changed since the scan. For an unchanged file, no server is asked.
    pub fn check(&self, name: &str, opened: io::Result<File>) -> io::Result<File> {
        let Ok(position) = self.files.binary_search_by(|(known, _)| (**known).cmp(name)) else { return opened };
        let scanned = self.files[position].1;
        let file = opened.inspect_err(|error| {
            if error.kind() == io::ErrorKind::NotFound {
                self.drop_index();
            }
        })?;
        if os::stamp_in_cache(&file).is_some_and(|cached| cached.has_same_content(scanned)) {
            return Ok(file);
        }
        // Lustre's cached size can lag behind, so only the server's answer counts against the file.
        let now = Stamp::of(&file.metadata()?);
        if now.has_same_content(scanned) {
            return Ok(file);
        }
        self.drop_index();
        Err(io::Error::other(ChangedFile { scanned_len: scanned.len, len: now.len }))
    }

    fn drop_index(&self) {
        if let Some(path) = &self.index_file {
            _ = fs::remove_file(path);
        }
    }
}

#[derive(Debug)]
pub struct ChangedFile {
    scanned_len: u64,
    len: u64,
}

impl std::fmt::Display for ChangedFile {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "it has changed since wlrun scanned it")?;
        if self.len == self.scanned_len {
            return write!(out, ", and has another modification time");
        }
        write!(out, ", from {} to {}", human::counted(self.scanned_len, "byte"), human::counted(self.len, "byte"))
    }
}

impl std::error::Error for ChangedFile {}
