//! A lock on a folder in a store, since stores have no file locks.
//!
//! Each holder puts a lease object and then lists all leases, so at least one of two conflicting holders sees the
//! other. The listing gives times by the store's clock. A lease expires unless it is renewed.

use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use tokio::task::JoinHandle;

use crate::storage::Location;
use crate::storage::remote::{self, Client, Entry, Term, wait_for};

pub const FOLDER: &str = ".wlrun-leases";
const RENEWAL: Duration = Duration::from_secs(10);
const LAPSE: Duration = Duration::from_secs(60);
/// Some stores take an empty object for a folder.
const CONTENT: &[u8] = b"\n";
const RELEASE_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub struct Lease {
    location: Location,
    /// The lease object's name, of the form `MODE-MACHINE-PROCESS-RANDOM`.
    pub name: String,
    /// The renewal task and the expiry time. This is `None` for a reader that may not write to the folder.
    renewal: Option<(JoinHandle<()>, Arc<Term>)>,
}

/// Identifies the scope in which a process ID is valid: this boot of this machine, and this PID namespace.
fn machine() -> String {
    let boot =
        std::fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_else(|_| crate::base::host::identity().0.into());
    let namespace = std::fs::read_link("/proc/self/ns/pid").unwrap_or_default();
    format!("{:08x}{:08x}", crc32fast::hash(&boot), crc32fast::hash(namespace.as_os_str().as_encoded_bytes()))
}

fn holder_has_died(name: &str) -> bool {
    let mut words = name.split('-').skip(1);
    if words.next() != Some(&machine()) {
        return false;
    }
    let process = words.next().and_then(|word| word.parse().ok()).and_then(rustix::process::Pid::from_raw);
    process.is_some_and(|pid| rustix::process::test_kill_process(pid) == Err(rustix::io::Errno::SRCH))
}

/// Marks the lease as expired if its object is gone. Any process that finds an expired lease removes the object.
async fn confirm(client: &Client, key: &str, term: &Term) -> io::Result<()> {
    if client.len(key).await.is_err_and(|error| error.kind() == ErrorKind::NotFound) {
        term.set(SystemTime::UNIX_EPOCH);
    }
    term.check()
}

impl Lease {
    /// Fails if the lease has expired.
    pub fn confirm(&self) -> io::Result<()> {
        let (Some((_, term)), Some((client, key))) = (&self.renewal, self.location.object()) else { return Ok(()) };
        wait_for(confirm(client, key, term))
    }

    /// Creates a lease without checking for conflicting leases.
    pub fn put(folder: &Location, writes: bool) -> io::Result<Self> {
        let word = if writes { "writer" } else { "reader" };
        let name = format!("{word}-{}-{}-{:016x}", machine(), std::process::id(), RandomState::new().hash_one(0));
        let mut lease = Self { location: folder.join(FOLDER).join(&name), name, renewal: None };
        let (client, key) =
            lease.location.object().map(|(client, key)| (client.clone(), key.to_owned())).expect("it is in a store");
        let start = SystemTime::now();
        match wait_for(client.put(&key, Bytes::from_static(CONTENT))) {
            Err(error) if !writes && error.kind() == ErrorKind::PermissionDenied => return Ok(lease),
            put => put?,
        }
        let term = client.fence().add(start + LAPSE);
        // The term must end with the lease, and not with the task, which is stopped a moment later.
        let held = Arc::downgrade(&term);
        let renewal = remote::spawn(async move {
            loop {
                tokio::time::sleep(RENEWAL).await;
                let start = SystemTime::now();
                let Some(term) = held.upgrade() else { return };
                if confirm(&client, &key, &term).await.is_ok()
                    && client.put(&key, Bytes::from_static(CONTENT)).await.is_ok()
                {
                    term.set(start + LAPSE);
                }
            }
        });
        lease.renewal = Some((renewal, term));
        Ok(lease)
    }

    /// Takes a lease, or returns `None` if another lease conflicts with it.
    pub fn take(folder: &Location, writes: bool) -> io::Result<Option<Self>> {
        let lease = Self::put(folder, writes)?;
        let leases = folder.join(FOLDER);
        let (client, key) = leases.object().expect("it is in a store");
        let all = match wait_for(client.list(key, true, |_| false)) {
            // A user who may get objects but not list them can still read.
            Err(error) if !writes && error.kind() == ErrorKind::PermissionDenied => Vec::new(),
            listed => listed?,
        };
        let now =
            all.iter().find(|entry| entry.name == lease.name).map_or_else(SystemTime::now, |entry| entry.modified);
        let has_lapsed = |entry: &&Entry| entry.modified + LAPSE < now || holder_has_died(&entry.name);
        let (lapsed, live): (Vec<_>, Vec<_>) =
            all.iter().filter(|entry| entry.name != lease.name).partition(has_lapsed);
        if live.iter().any(|other| writes || other.name.starts_with("writer")) {
            return Ok(None);
        }
        lapsed.iter().for_each(|entry| _ = wait_for(client.delete(&format!("{key}/{}", entry.name))));
        Ok(Some(lease))
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let (Some((renewal, _)), Some((client, key))) = (self.renewal.take(), self.location.object()) else { return };
        renewal.abort();
        _ = remote::finish_within(RELEASE_TIMEOUT, client.release(key));
    }
}
