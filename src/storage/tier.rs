//! A read-through cache of blocks, in one file of bounded length.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt::Debug;
use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use rustix::fs::OFlags;

use super::layer::{Layer, LayerFile};
use super::{Access, Buffer, Directory, Source};

pub const FILE_NAME: &str = ".wlrun-cache.bin";
/// A generous estimate of the index's memory for each block.
pub const BYTES_PER_BLOCK: u64 = 96;

#[derive(Debug)]
pub struct Tier {
    pub directory: Directory,
    block: u64,
    index: Mutex<Index>,
    _lock: Box<dyn Debug + Send + Sync>,
}

/// A file, by a hash of its path, and a block of it.
type Key = (u64, u64);

/// Evicts by CLOCK, which comes close to LRU and keeps the blocks of one request side by side.
#[derive(Debug)]
struct Index {
    places: HashMap<Key, usize>,
    slots: Vec<Slot>,
    capacity: usize,
    hand: usize,
}

#[derive(Debug)]
struct Slot {
    key: Key,
    /// The block's length, which is shorter at the end of a file. It is `None` until the block has been written.
    len: Option<u32>,
    /// The number of threads that are reading or writing the slot now.
    users: u32,
    was_hit: bool,
}

/// One phase's handle on a tier.
#[derive(Debug)]
pub struct CacheHandle {
    tier: Arc<Tier>,
    file: File,
    counts: [AtomicU64; 6],
}

#[derive(Clone, Copy, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct TierCounts {
    /// The bytes that were asked for, by where they came from.
    pub hit_bytes: u64,
    pub missed_bytes: u64,
    /// The requests that the cache served alone, and the whole-block requests that went to the backing storage.
    pub hit_requests: u64,
    pub backing_requests: u64,
    pub backing_bytes: u64,
    /// The bytes that misses have written to the cache.
    pub written_bytes: u64,
    /// How much of the tier is in use, and how much may be.
    pub used_bytes: u64,
    pub capacity_bytes: u64,
}

impl TierCounts {
    pub fn plus(self, other: Self) -> Self {
        Self {
            hit_bytes: self.hit_bytes + other.hit_bytes,
            missed_bytes: self.missed_bytes + other.missed_bytes,
            hit_requests: self.hit_requests + other.hit_requests,
            backing_requests: self.backing_requests + other.backing_requests,
            backing_bytes: self.backing_bytes + other.backing_bytes,
            written_bytes: self.written_bytes + other.written_bytes,
            used_bytes: self.used_bytes + other.used_bytes,
            capacity_bytes: self.capacity_bytes + other.capacity_bytes,
        }
    }
}

/// A file of the backing storage, which is opened only when something of it is missed.
struct Backed {
    cache: Arc<CacheHandle>,
    access: Access,
    name: String,
    id: u64,
    source: OnceLock<Source>,
}

/// The result of looking up consecutive blocks.
enum Run {
    /// The slots that hold the blocks, and their total bytes.
    Hit(std::ops::Range<usize>, u64),
    /// The slot reserved for each block, or `None` if all slots are in use or another reader is fetching the block.
    Miss(Vec<Option<usize>>),
}

thread_local! {
    static SCRATCH: RefCell<Option<Buffer>> = const { RefCell::new(None) };
}

impl Tier {
    /// Creates an empty tier, which holds `lock` for as long as it lives.
    pub fn new(
        directory: Directory,
        lock: impl Debug + Send + Sync + 'static,
        capacity: u64,
        block: u64,
    ) -> io::Result<Self> {
        directory.open_file(FILE_NAME, OFlags::RDWR | OFlags::CREATE | OFlags::TRUNC)?;
        let index = Index { places: HashMap::new(), slots: Vec::new(), capacity: (capacity / block) as usize, hand: 0 };
        Ok(Self { directory, block, index: Mutex::new(index), _lock: Box::new(lock) })
    }

    fn index(&self) -> MutexGuard<'_, Index> {
        self.index.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Index {
    /// Claims the longest run of blocks from `first` on, and before `end`, that are all hits or all misses.
    fn claim(&mut self, file: u64, first: u64, end: u64) -> Run {
        let ready = |index: &Self, block| {
            index.places.get(&(file, block)).copied().filter(|slot| index.slots[*slot].len.is_some())
        };
        let Some(start) = ready(self, first) else {
            let missed = (first..end).take_while(|block| ready(self, *block).is_none()).count() as u64;
            return Run::Miss((first..first + missed).map(|block| self.reserve((file, block))).collect());
        };
        let is_next = |(slot, block): &(&mut Slot, u64)| slot.key == (file, *block) && slot.len.is_some();
        let (mut slots, mut bytes) = (start..start, 0);
        for (slot, _) in self.slots[start..].iter_mut().zip(first..end).take_while(is_next) {
            (slot.users, slot.was_hit) = (slot.users + 1, true);
            (slots.end, bytes) = (slots.end + 1, bytes + u64::from(slot.len.unwrap_or(0)));
        }
        Run::Hit(slots, bytes)
    }

    fn reserve(&mut self, key: Key) -> Option<usize> {
        let fresh = Slot { key, len: None, users: 1, was_hit: false };
        let place = match self.slots.len() {
            _ if self.places.contains_key(&key) => return None,
            len if len < self.capacity => {
                self.slots.push(fresh);
                len
            }
            len => {
                let is_spare = |slot: &mut Slot| slot.users == 0 && !std::mem::take(&mut slot.was_hit);
                let place =
                    (self.hand..self.hand + 2 * len).map(|at| at % len).find(|at| is_spare(&mut self.slots[*at]))?;
                self.places.remove(&std::mem::replace(&mut self.slots[place], fresh).key);
                self.hand = place + 1;
                place
            }
        };
        self.places.insert(key, place);
        Some(place)
    }
}

impl Layer for CacheHandle {
    fn open(self: Arc<Self>, below: &Access, name: &str, _: Option<u64>) -> io::Result<Box<dyn LayerFile>> {
        let mut hasher = DefaultHasher::new();
        below.directory.path().join(name).hash(&mut hasher);
        let access = below.clone();
        Ok(Box::new(Backed { cache: self, access, name: name.into(), id: hasher.finish(), source: OnceLock::new() }))
    }
}

impl LayerFile for Backed {
    fn len(&self) -> io::Result<u64> {
        self.source()?.len()
    }

    fn transfer(&self, offset: u64, bytes: &mut [u8], _is_data: bool) -> io::Result<usize> {
        self.cache.read(self, offset, bytes)
    }
}

impl Backed {
    fn source(&self) -> io::Result<&Source> {
        match self.source.get() {
            Some(source) => Ok(source),
            None => {
                self.access.source(&self.access.directory, &self.name).map(|opened| self.source.get_or_init(|| opened))
            }
        }
    }
}

impl CacheHandle {
    pub fn new(tier: &Arc<Tier>, is_direct: bool) -> io::Result<Self> {
        let flags = OFlags::RDWR | if is_direct { crate::base::os::DIRECT } else { OFlags::empty() };
        Ok(Self { tier: tier.clone(), file: tier.directory.open_file(FILE_NAME, flags)?, counts: Default::default() })
    }

    pub fn folder(&self) -> &std::path::Path {
        self.tier.directory.path()
    }

    pub fn counts(&self) -> TierCounts {
        let [hit_bytes, missed_bytes, hit_requests, backing_requests, backing_bytes, written_bytes] =
            self.counts.each_ref().map(|count| count.load(Relaxed));
        let index = self.tier.index();
        let [used_bytes, capacity_bytes] =
            [index.slots.len(), index.capacity].map(|blocks| blocks as u64 * self.tier.block);
        TierCounts {
            hit_bytes,
            missed_bytes,
            hit_requests,
            backing_requests,
            backing_bytes,
            written_bytes,
            used_bytes,
            capacity_bytes,
        }
    }

    /// Takes the tier out of the page cache. It keeps what it holds.
    pub fn evict(&self) -> io::Result<()> {
        self.file.sync_data()?;
        crate::base::os::drop_clean_pages(&self.file)
    }

    /// Gives fewer bytes than were asked for only at the end of the file.
    fn read(&self, source: &Backed, offset: u64, out: &mut [u8]) -> io::Result<usize> {
        let block = self.tier.block;
        let end = offset + out.len() as u64;
        let mut at = offset;
        let mut added = TierCounts::default();
        while at < end {
            let (start, run) =
                (at / block * block, self.tier.index().claim(source.id, at / block, end.div_ceil(block)));
            let blocks = match &run {
                Run::Hit(slots, _) => slots.len(),
                Run::Miss(slots) => slots.len(),
            };
            let until = end.min(start + blocks as u64 * block);
            let part = &mut out[(at - offset) as usize..(until - offset) as usize];
            let (held, served) = match run {
                Run::Hit(slots, held) => {
                    let read = self.file.read_exact_at(part, slots.start as u64 * block + (at - start));
                    self.tier.index().slots[slots].iter_mut().for_each(|slot| slot.users -= 1);
                    read.map_err(|error| self.cache_error(&error))?;
                    (held, &mut added.hit_bytes)
                }
                Run::Miss(slots) => {
                    let held = self.fetch(source, start, &slots, (at - start) as usize, part)?;
                    added.backing_requests += 1;
                    added.backing_bytes += held;
                    added.written_bytes += slots.iter().flatten().count() as u64 * block;
                    (held, &mut added.missed_bytes)
                }
            };
            let reached = until.min(start + held).max(at);
            (*served, at) = (*served + reached - at, reached);
            if reached < until {
                break;
            }
        }
        let counts = [
            added.hit_bytes,
            added.missed_bytes,
            u64::from(added.backing_requests == 0),
            added.backing_requests,
            added.backing_bytes,
            added.written_bytes,
        ];
        self.counts.iter().zip(counts).for_each(|(total, count)| _ = total.fetch_add(count, Relaxed));
        Ok((at - offset) as usize)
    }

    /// Reads whole blocks from offset `start` into their slots, and copies them to `out` without the first `skipped`
    /// bytes.
    fn fetch(
        &self,
        source: &Backed,
        start: u64,
        slots: &[Option<usize>],
        skipped: usize,
        out: &mut [u8],
    ) -> io::Result<u64> {
        let block = self.tier.block as usize;
        let len = slots.len() * block;
        let mut scratch = SCRATCH.take().filter(|scratch| scratch.len() >= len).map_or_else(|| Buffer::new(len), Ok)?;
        let held = source.source()?.read_fully(start, &mut scratch[..len], source.access.is_direct)?;
        out.copy_from_slice(&scratch[skipped..][..out.len()]);
        let mut done = 0;
        for run in slots.chunk_by(|a, b| a.map(|slot| slot + 1) == *b) {
            let bytes = &scratch[done..][..run.len() * block];
            let written = run[0].map_or(Ok(()), |slot| self.file.write_all_at(bytes, (slot * block) as u64));
            written.map_err(|error| self.cache_error(&error))?;
            done += bytes.len();
        }
        SCRATCH.set(Some(scratch));
        let mut index = self.tier.index();
        for (position, slot) in slots.iter().enumerate().filter_map(|(position, slot)| Some((position, (*slot)?))) {
            let slot = &mut index.slots[slot];
            (slot.len, slot.users) = (Some(held.saturating_sub(position * block).min(block) as u32), 0);
        }
        Ok(held as u64)
    }

    fn cache_error(&self, error: &io::Error) -> io::Error {
        io::Error::new(error.kind(), format!("its cache in {} failed: {error}", self.tier.directory.path().display()))
    }
}
