//! A lock made of empty files, for a file system on which `flock` fails or does not reach other machines.
//!
//! Each holder creates a file in a folder of leases and then lists that folder, so at least one of two conflicting
//! holders sees the other. A bucket mount cannot change a file, so a holder renews its lease by creating the next file
//! of a numbered series.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, SystemTime};

use super::location::unless_missing;
use crate::base::host;
use crate::base::sync::locked;

const RENEWAL: Duration = Duration::from_secs(10);
const EXPIRY: Duration = Duration::from_secs(60);
/// Two processes that start together see each other and both step back, so each tries again after a random pause.
const ATTEMPTS: usize = 4;
const MAX_PAUSE_MILLIS: u64 = 40;
const WRITER: &str = "writer";
const READER: &str = "reader";

/// Says that a lease was lost. The folders that the lease protects then refuse all requests.
#[derive(Clone, Debug, Default)]
pub struct Fence(Arc<AtomicBool>);

impl Fence {
    pub(super) fn check(&self) -> io::Result<()> {
        if !self.0.load(Relaxed) {
            return Ok(());
        }
        Err(io::Error::other("this process did not renew its lease for a minute, and another process took the folder"))
    }
}

#[derive(Debug)]
pub struct FileLease {
    series: Arc<Mutex<Series>>,
    /// Dropping this ends the thread that renews the lease.
    _renewer: Sender<()>,
}

/// One holder's files, which are named `MODE-PROCESS-RANDOM.NUMBER`.
#[derive(Debug)]
struct Series {
    folder: PathBuf,
    holder: String,
    newest: u64,
    renewed_at: SystemTime,
    fence: Fence,
    is_released: bool,
}

/// A file of some holder's series.
struct Entry {
    path: PathBuf,
    holder: String,
    modified: SystemTime,
}

fn random() -> u64 {
    RandomState::new().hash_one(0)
}

/// Lists the leases in a folder, and leaves out all other files.
fn list(folder: &Path) -> io::Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for entry in unless_missing(fs::read_dir(folder))?.into_iter().flatten() {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        let Some((holder, number)) = name.rsplit_once('.') else { continue };
        let is_lease = matches!(Vec::from_iter(holder.split('-'))[..], [WRITER | READER, _, _]);
        let Some(status) = unless_missing(entry.metadata())? else { continue };
        if is_lease && number.parse::<u64>().is_ok() && status.is_file() && status.len() == 0 {
            entries.push(Entry { path: entry.path(), holder: holder.into(), modified: status.modified()? });
        }
    }
    Ok(entries)
}

impl Entry {
    fn has_lost_its_process(&self) -> bool {
        self.holder.split('-').nth(1).is_some_and(host::has_ended)
    }

    fn has_expired(&self, now: SystemTime) -> bool {
        self.modified + EXPIRY < now
    }
}

impl Series {
    fn begin(folder: &Path, writes: bool, fence: &Fence) -> io::Result<Self> {
        let mode = if writes { WRITER } else { READER };
        let series = Self {
            folder: folder.into(),
            holder: format!("{mode}-{}-{:016x}", host::process_name(), random()),
            newest: 0,
            renewed_at: SystemTime::now(),
            fence: fence.clone(),
            is_released: false,
        };
        loop {
            match fs::create_dir(folder) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                created => created?,
            }
            // The last holder to leave removes the folder, and may have done so just now.
            if unless_missing(series.create(0))?.is_some() {
                return Ok(series);
            }
        }
    }

    fn path(&self, number: u64) -> PathBuf {
        self.folder.join(format!("{}.{number}", self.holder))
    }

    /// A bucket mount shows an empty file to other machines only after a sync.
    fn create(&self, number: u64) -> io::Result<()> {
        match File::create_new(self.path(number)) {
            // An earlier renewal got this far before it failed.
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
            created => created?.sync_all(),
        }
    }

    /// Removes the expired leases that conflict with this one, and says whether any conflicting lease is left.
    ///
    /// This removes a file and then lists, and `renew` creates a file and then looks for the one before it. So a late
    /// renewal is either seen here, or finds that its lease is gone.
    fn has_conflict(&self) -> io::Result<bool> {
        let writes = self.holder.starts_with(WRITER);
        let conflicts = |entry: &Entry| entry.holder != self.holder && (writes || entry.holder.starts_with(WRITER));
        // The time of the newest file is the time on the storage's clock.
        let now = self.path(self.newest).metadata()?.modified()?;
        for entry in list(&self.folder)? {
            if entry.has_lost_its_process() || (conflicts(&entry) && entry.has_expired(now)) {
                _ = fs::remove_file(&entry.path);
            }
        }
        Ok(list(&self.folder)?.iter().any(|entry| conflicts(entry) && !entry.has_lost_its_process()))
    }

    /// Creates the next file if that is due. The file before it stays, because a listing that runs at this moment
    /// could otherwise miss both.
    fn renew(&mut self) -> io::Result<()> {
        self.fence.check()?;
        if self.is_released || self.renewed_at.elapsed().is_ok_and(|age| age < RENEWAL) {
            return Ok(());
        }
        let start = SystemTime::now();
        if unless_missing(self.create(self.newest + 1))?.is_none() || !self.path(self.newest).try_exists()? {
            self.fence.0.store(true, Relaxed);
            self.release();
            return self.fence.check();
        }
        if let Some(older) = self.newest.checked_sub(1) {
            _ = fs::remove_file(self.path(older));
        }
        self.newest += 1;
        self.renewed_at = start;
        Ok(())
    }

    fn release(&mut self) {
        if std::mem::replace(&mut self.is_released, true) {
            return;
        }
        for number in self.newest.saturating_sub(1)..=self.newest + 1 {
            _ = fs::remove_file(self.path(number));
        }
        _ = fs::remove_dir(&self.folder);
    }
}

impl Drop for Series {
    fn drop(&mut self) {
        self.release();
    }
}

impl FileLease {
    /// Takes a lease in the folder of leases, or returns `None` if another lease conflicts with it.
    pub(super) fn take(folder: &Path, writes: bool, fence: &Fence) -> io::Result<Option<Self>> {
        for attempt in 0..ATTEMPTS {
            if attempt > 0 {
                thread::sleep(Duration::from_millis(random() % MAX_PAUSE_MILLIS));
            }
            let series = Series::begin(folder, writes, fence)?;
            if !series.has_conflict()? {
                return Self::keep_renewing(series).map(Some);
            }
        }
        Ok(None)
    }

    fn keep_renewing(series: Series) -> io::Result<Self> {
        let series = Arc::new(Mutex::new(series));
        let renewed = series.clone();
        let (renewer, dropped) = mpsc::channel();
        thread::Builder::new().name("wlrun-lease".into()).spawn(move || {
            // The storage may be away for a while, so a renewal that fails is tried again.
            while dropped.recv_timeout(RENEWAL / 10) == Err(RecvTimeoutError::Timeout) {
                _ = locked(&renewed).renew();
            }
        })?;
        Ok(Self { series, _renewer: renewer })
    }

    /// Whether a writer holds a lease. This serves a reader that may not create a lease itself.
    pub(super) fn has_writer(folder: &Path) -> io::Result<bool> {
        let is_held = |entry: &Entry| !entry.has_lost_its_process() && !entry.has_expired(SystemTime::now());
        Ok(list(folder)?.iter().any(|entry| entry.holder.starts_with(WRITER) && is_held(entry)))
    }

    /// Whether the folder of leases has a lease of this [`holder`](Self::holder).
    pub fn is_listed(folder: &Path, holder: &str) -> bool {
        list(folder).is_ok_and(|entries| entries.iter().any(|entry| entry.holder == holder))
    }

    /// A name that no other lease has.
    pub fn holder(&self) -> String {
        locked(&self.series).holder.clone()
    }

    /// Fails unless the lease is still held.
    pub(super) fn confirm(&self) -> io::Result<()> {
        locked(&self.series).renew()
    }

    /// Turns a writer's lease into a reader's.
    pub(super) fn share(&self) -> io::Result<()> {
        let mut series = locked(&self.series);
        series.renew()?;
        *series = Series::begin(&series.folder, false, &series.fence)?;
        Ok(())
    }
}

impl Drop for FileLease {
    fn drop(&mut self) {
        locked(&self.series).release();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn take(folder: &Path, writes: bool) -> Option<FileLease> {
        FileLease::take(&folder.join("leases"), writes, &Fence::default()).unwrap()
    }

    #[test]
    fn readers_share_a_folder_and_a_writer_has_it_alone() {
        let folder = tempfile::tempdir().unwrap();
        let writer = take(folder.path(), true).unwrap();
        assert!(take(folder.path(), true).is_none() && take(folder.path(), false).is_none());
        writer.share().unwrap();
        assert!(take(folder.path(), true).is_none() && take(folder.path(), false).is_some());
        drop(writer);
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    }

    #[test]
    fn a_holder_that_was_away_for_a_minute_goes_on_only_if_nobody_took_its_place() {
        let folder = tempfile::tempdir().unwrap();
        let leases = folder.path().join("leases");
        let mut series = Series::begin(&leases, true, &Fence::default()).unwrap();
        let be_away = |series: &mut Series| {
            series.renewed_at = SystemTime::now() - 2 * EXPIRY;
            for entry in list(&leases).unwrap() {
                File::open(entry.path).unwrap().set_modified(series.renewed_at).unwrap();
            }
        };
        for _ in 0..3 {
            be_away(&mut series);
            series.renew().unwrap();
        }
        assert_eq!(list(&leases).unwrap().len(), 2);
        assert!(take(folder.path(), false).is_none());

        be_away(&mut series);
        let successor = take(folder.path(), true).unwrap();
        assert!(series.renew().is_err() && series.fence.check().is_err());
        assert!(successor.confirm().is_ok());
    }
}
