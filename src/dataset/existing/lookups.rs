//! Times some of a scan's lookups, to learn what the first use of a name costs on this storage.

use std::fs::Metadata;
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use crate::base::os::{self, CachedName};
use crate::base::units::Nanos;

const MAX_TIMED: usize = 15;
/// The timer gives up after this many names that the kernel had cached.
const MAX_CACHED: usize = 1024;

/// The timed lookups take turns, and the others wait for them. Otherwise the times would include the queue that the
/// scan's own threads cause.
#[derive(Default)]
pub struct LookupTimer {
    is_done: AtomicBool,
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Seen {
    times: Vec<Nanos>,
    cached: usize,
}

impl LookupTimer {
    pub fn stat(&self, path: &Path) -> io::Result<Metadata> {
        let turn = (!self.is_done.load(Relaxed)).then(|| self.seen.lock().unwrap_or_else(PoisonError::into_inner));
        let Some(mut seen) = turn.filter(|_| !self.is_done.load(Relaxed)) else { return path.metadata() };
        // If the kernel cannot say, a fast answer from its cache could pass for a cold lookup.
        let is_cached = os::cached_name(rustix::fs::CWD, path) != CachedName::Uncached;
        let start = Instant::now();
        let status = path.metadata();
        if is_cached {
            seen.cached += 1;
        } else {
            seen.times.push(start.elapsed().into());
        }
        self.is_done.store(seen.times.len() == MAX_TIMED || seen.cached == MAX_CACHED, Relaxed);
        status
    }

    /// The median time of a lookup that the kernel's name cache could not answer, if there was one.
    pub fn median(&self) -> Option<Nanos> {
        let times = &mut self.seen.lock().unwrap_or_else(PoisonError::into_inner).times;
        times.sort_unstable();
        times.get(times.len() / 2).copied()
    }
}
