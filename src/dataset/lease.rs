//! A lock on a folder in a store, since stores have no file locks.
//!
//! Each holder puts a lease object and then lists all leases, so at least one of two conflicting holders sees the
//! other. The listing gives times by the store's clock. A lease expires unless it is renewed.
//!
//! A process removes every expired lease that conflicts with its own before it touches the data. So the holder of an
//! expired lease whose object is still there knows that nobody has come between, and may take the lease again.

use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind};
use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use tokio::task::JoinHandle;

use crate::storage::Location;
use crate::storage::remote::{self, Client, Entry, Term, wait_for};

pub const FOLDER: &str = ".wlrun-leases";
const RENEWAL: Duration = Duration::from_secs(10);
const LAPSE: Duration = Duration::from_secs(60);
/// The pause before a failed renewal is tried again. It is short, since the phase waits for an expired lease.
const RETRY_PAUSE: Duration = Duration::from_millis(200);
/// The retries of each request of a renewal. More would mean long backoffs.
const RENEWAL_RETRIES: u32 = 2;
/// A reader leaves another reader's expired lease in place for this long, so that its holder can take it again.
const MAX_OUTAGE: Duration = Duration::from_secs(24 * 3600);
/// Some stores take an empty object for a folder.
const CONTENT: &[u8] = b"\n";
const RELEASE_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub struct Lease {
    object: LeaseObject,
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

fn conflicts(other: &Entry, writes: bool) -> bool {
    writes || other.name.starts_with("writer")
}

/// Splits a listing's other leases into the expired and the live ones. The object `own` has just been put, so its time
/// is the store's present time. Objects whose names start with `holder` belong to this lease.
fn others<'a>(all: &'a [Entry], own: &str, holder: &str) -> (SystemTime, Vec<&'a Entry>, Vec<&'a Entry>) {
    let now = all.iter().find(|entry| entry.name == own).map_or_else(SystemTime::now, |entry| entry.modified);
    let has_lapsed = |entry: &&Entry| entry.modified + LAPSE < now || holder_has_died(&entry.name);
    let (lapsed, live) = all.iter().filter(|entry| !entry.name.starts_with(holder)).partition(has_lapsed);
    (now, lapsed, live)
}

/// The object of a lease in the store.
#[derive(Clone, Debug)]
struct LeaseObject {
    client: Client,
    /// The key of the folder of leases.
    folder: String,
    name: String,
    writes: bool,
}

impl LeaseObject {
    fn key(&self) -> String {
        format!("{}/{}", self.folder, self.name)
    }

    async fn put(&self) -> io::Result<()> {
        self.client.put(&self.key(), Bytes::from_static(CONTENT)).await
    }

    /// Marks the lease as lost if its object is gone.
    async fn look_for(&self, term: &Term) -> io::Result<()> {
        match self.client.len(&self.key()).await {
            Err(error) if error.kind() == ErrorKind::NotFound => term.lose(),
            // A user who may put objects may still lack the permission to look at them.
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {}
            found => _ = found?,
        }
        Ok(())
    }

    /// Renews a lease that is still valid.
    async fn renew(&self, term: &Term) -> io::Result<()> {
        let start = SystemTime::now();
        self.look_for(term).await?;
        if term.time_left().is_none() {
            return Err(ErrorKind::TimedOut.into());
        }
        self.put().await?;
        match term.time_left() {
            Some(_) => term.extend(start + LAPSE),
            // This process was suspended, and may just have put back an object that another process had removed.
            None => term.lose(),
        }
        Ok(())
    }

    /// Takes an expired lease again. A second object holds the place meanwhile, since putting the lease's own object
    /// would hide that another process has removed it.
    async fn take_again(&self, term: &Term) -> io::Result<()> {
        let placeholder = Self { name: format!("{}-again", self.name), ..self.clone() };
        let start = SystemTime::now();
        placeholder.put().await?;
        let all = self.client.list(&self.folder, true, |_| false).await?;
        let (_, _, live) = others(&all, &placeholder.name, &self.name);
        let outcome = if !all.iter().any(|entry| entry.name == self.name) {
            term.lose();
            Ok(())
        } else if live.iter().any(|other| conflicts(other, self.writes)) {
            // The other process either gives way, or removes this lease.
            Err(io::Error::other("another wlrun is using the data"))
        } else {
            let time_left = (start + LAPSE).duration_since(SystemTime::now()).map_err(|_| ErrorKind::TimedOut)?;
            tokio::time::timeout(time_left, self.put()).await??;
            term.extend(start + LAPSE);
            Ok(())
        };
        _ = self.client.delete(&placeholder.key()).await;
        outcome
    }

    /// Renews the lease until it is dropped or lost. The term must end with the lease, and not with this task, which is
    /// stopped a moment later.
    async fn keep(self, held: Weak<Term>) {
        let mut pause = RENEWAL;
        loop {
            tokio::time::sleep(pause).await;
            let Some(term) = held.upgrade().filter(|term| !term.is_lost()) else { return };
            let renewed = match term.time_left() {
                Some(left) => {
                    tokio::time::timeout(left, self.renew(&term)).await.unwrap_or_else(|late| Err(late.into()))
                }
                None => self.take_again(&term).await.inspect_err(|error| term.note_failure(error)),
            };
            pause = if renewed.is_ok() { RENEWAL.min(term.time_left().unwrap_or_default() / 2) } else { RETRY_PAUSE };
        }
    }
}

impl Lease {
    /// Fails if the lease is lost, or has expired and cannot be taken again.
    pub fn confirm(&self) -> io::Result<()> {
        let Some((_, term)) = &self.renewal else { return Ok(()) };
        wait_for(async {
            _ = self.object.look_for(term).await;
            Ok(term.wait(self.object.client.connection().timeout.max(2 * RENEWAL)).await?)
        })
    }

    /// Creates a lease without checking for conflicting leases.
    pub fn put(folder: &Location, writes: bool) -> io::Result<Self> {
        let word = if writes { "writer" } else { "reader" };
        let name = format!("{word}-{}-{}-{:016x}", machine(), std::process::id(), RandomState::new().hash_one(0));
        let leases = folder.join(FOLDER);
        let (client, key) = leases.object().expect("it is in a store");
        let object = LeaseObject { client: client.for_leases(), folder: key.into(), name: name.clone(), writes };
        let start = SystemTime::now();
        match wait_for(object.put()) {
            Err(error) if !writes && error.kind() == ErrorKind::PermissionDenied => {
                return Ok(Self { object, name, renewal: None });
            }
            put => put?,
        }
        let term = client.fence().add(start + LAPSE);
        let renewed = LeaseObject { client: client.for_leases().with_retries(RENEWAL_RETRIES), ..object.clone() };
        let task = remote::spawn(renewed.keep(Arc::downgrade(&term)));
        Ok(Self { object, name, renewal: Some((task, term)) })
    }

    /// Takes a lease, or returns `None` if another lease conflicts with it.
    pub fn take(folder: &Location, writes: bool) -> io::Result<Option<Self>> {
        let lease = Self::put(folder, writes)?;
        let LeaseObject { client, folder: key, .. } = &lease.object;
        let all = match wait_for(client.list(key, true, |_| false)) {
            // A user who may get objects but not list them can still read.
            Err(error) if !writes && error.kind() == ErrorKind::PermissionDenied => Vec::new(),
            listed => listed?,
        };
        let (now, lapsed, live) = others(&all, &lease.name, &lease.name);
        if live.iter().any(|other| conflicts(other, writes)) {
            return Ok(None);
        }
        for entry in lapsed {
            let may_return = !holder_has_died(&entry.name) && now < entry.modified + MAX_OUTAGE;
            if may_return && !conflicts(entry, writes) {
                continue;
            }
            match wait_for(client.delete(&format!("{key}/{}", entry.name))) {
                // The holder would take its lease again, and not know that the data has changed.
                Err(error) if may_return && writes && error.kind() != ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
        Ok(Some(lease))
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let Some((renewal, _)) = self.renewal.take() else { return };
        renewal.abort();
        _ = remote::finish_within(RELEASE_TIMEOUT, self.object.client.delete(&self.object.key()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::storage::remote::memory::MemoryStore;

    /// Tries to take an expired reader's lease again, when the store holds these leases with these ages in seconds.
    fn after_outage(leases: &[(&str, u64)]) -> &'static str {
        let store = MemoryStore::default();
        for (name, age) in leases {
            store.add(&format!("leases/{name}"), SystemTime::now() - Duration::from_secs(*age));
        }
        let before = store.keys();
        let client = store.client();
        let term = client.fence().add(SystemTime::UNIX_EPOCH);
        let object = LeaseObject {
            client: client.for_leases(),
            folder: "leases".into(),
            name: "reader-own".into(),
            writes: false,
        };
        _ = wait_for(object.take_again(&term));
        assert_eq!(store.keys(), before);
        match term.time_left() {
            Some(_) => "valid",
            None if term.is_lost() => "lost",
            None => "expired",
        }
    }

    #[test]
    fn an_expired_lease_is_taken_again_only_if_no_writer_has_come_between() {
        assert_eq!(after_outage(&[("reader-own", 300)]), "valid");
        assert_eq!(after_outage(&[("reader-own", 300), ("reader-other", 1)]), "valid");
        assert_eq!(after_outage(&[("reader-own", 300), ("writer-other", 1)]), "expired");
        assert_eq!(after_outage(&[]), "lost");
    }
}
