//! One rank's object cache: where each object is, and which operation a turn makes next.
//!
//! An object is the unit of the turn that stores it. The cache only decides. The members' workers do the I/O.

use std::collections::{BTreeMap, HashMap};

use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};

use super::rank::Address;
use crate::base::histogram;
use crate::base::random::Key;
use crate::base::units::Nanos;
use crate::lang::spec::{CacheRole, Content};
use crate::plan::List;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Location {
    Memory,
    /// The object is being written to storage. If it comes from memory, it can still be read there.
    Writing {
        is_in_memory: bool,
    },
    Storage,
}

struct Object {
    location: Location,
    bytes: u64,
    last_use: u64,
    /// The reads from storage that are under way.
    readers: u32,
}

/// The objects in memory, or on storage.
#[derive(Default)]
struct Tier {
    bytes: u64,
    /// Each object that may be evicted, by its last use.
    by_use: BTreeMap<u64, u64>,
}

pub struct RankCache {
    key: Key,
    objects: HashMap<u64, Object>,
    memory: Tier,
    storage: Tier,
    uses: u64,
    /// The turns that are storing their objects.
    storers: u64,
    /// Whether an object is on its way from memory to storage. As in MLPerf's KV cache, only one is at a time.
    is_spilling: bool,
    /// The worker slots that wait until they may store.
    waiting: Vec<Address>,
    /// The slots that can go on now. The caller wakes them.
    pub woken: Vec<Address>,
    read_latency: Histogram<u64>,
    sync_latency: Histogram<u64>,
    turns: u64,
    /// The time that the finished turns spent in operations on storage.
    storage_time: Nanos,
    lookups: Lookups,
}

/// Where the objects that turns wanted to read were found.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Lookups {
    pub in_memory: u64,
    pub on_storage: u64,
    pub missed: u64,
}

/// The figures of the caches of some ranks.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct CacheFigures {
    pub ranks: u64,
    pub lookups: Lookups,
    /// The largest 95th percentile of any rank.
    pub read_p95: Option<Nanos>,
    pub sync_p95: Option<Nanos>,
    /// The sum over the ranks of their turns divided by the seconds that those turns spent on storage.
    pub turns_per_storage_second: f64,
}

impl CacheFigures {
    pub fn plus(self, other: Self) -> Self {
        Self {
            ranks: self.ranks + other.ranks,
            lookups: Lookups {
                in_memory: self.lookups.in_memory + other.lookups.in_memory,
                on_storage: self.lookups.on_storage + other.lookups.on_storage,
                missed: self.lookups.missed + other.lookups.missed,
            },
            read_p95: self.read_p95.max(other.read_p95),
            sync_p95: self.sync_p95.max(other.sync_p95),
            turns_per_storage_second: self.turns_per_storage_second + other.turns_per_storage_second,
        }
    }
}

/// How far a turn has come.
#[derive(Clone, Copy, Default)]
pub struct CacheTurn {
    pub number: u64,
    /// How long the turn queued before it began.
    pub queued: Nanos,
    /// The position in the list of members, and how many of that member's operations have been decided.
    place: usize,
    decided: u64,
    is_storing: bool,
    storage_time: Nanos,
}

impl CacheTurn {
    pub fn new(number: u64, queued: Nanos) -> Self {
        Self { number, queued, ..Self::default() }
    }
}

pub enum NextOperation {
    Run {
        member: usize,
        unit: u64,
    },
    /// The slot is woken when it may ask again.
    Wait,
    EndTurn,
}

/// What all turns of a rank have in common.
pub struct Script<'a> {
    /// The members in the order of a turn, and each member's role.
    pub order: &'a [usize],
    pub roles: &'a [CacheRole],
    pub content: &'a Content,
    pub list: &'a List,
}

impl RankCache {
    /// `key` decides the rank's conversations, and how often each object is read.
    pub fn new(key: Key) -> Self {
        Self {
            key,
            objects: HashMap::new(),
            memory: Tier::default(),
            storage: Tier::default(),
            uses: 0,
            storers: 0,
            is_spilling: false,
            waiting: Vec::new(),
            woken: Vec::new(),
            read_latency: histogram::growing(),
            sync_latency: histogram::growing(),
            turns: 0,
            storage_time: Nanos::ZERO,
            lookups: Lookups::default(),
        }
    }

    /// Decides the turn's next operation on storage. Reads that memory serves, and reads of missing objects, take none.
    pub fn next(&mut self, script: &Script, turn: &mut CacheTurn, slot: Address) -> NextOperation {
        let file = script.list.piece(turn.number, 0).file;
        while let Some(&member) = script.order.get(turn.place) {
            let unit = match script.roles[member] {
                CacheRole::Store { memory, concurrency } => {
                    let may_start = turn.is_storing || self.storers < concurrency;
                    if may_start && !std::mem::replace(&mut turn.is_storing, true) {
                        self.storers += 1;
                    }
                    let bytes = script.content.file_payload(file);
                    let lacks_room = turn.decided == 0 && bytes <= memory && self.memory.bytes + bytes > memory;
                    if !may_start || (lacks_room && self.is_spilling) {
                        if !self.waiting.contains(&slot) {
                            self.waiting.push(slot);
                        }
                        return NextOperation::Wait;
                    }
                    if lacks_room { Some(self.spill()) } else { self.store(turn, bytes, memory) }
                }
                ref role @ CacheRole::Read { .. } => {
                    let rounding = self.key.child(turn.place as u64).fraction(turn.number);
                    self.read_own(turn, (role.mean_operations(script.content, file) + rounding) as u64)
                }
                CacheRole::Recall { forget_after, .. } if turn.queued > forget_after => None,
                CacheRole::Recall { continues, users, .. } => self.recall(turn, continues, users),
                CacheRole::Delete { capacity } => self.delete(turn.number, capacity),
            };
            if let Some(unit) = unit {
                return NextOperation::Run { member, unit };
            }
            turn.place += 1;
            turn.decided = 0;
        }
        self.turns += 1;
        self.storage_time += turn.storage_time;
        NextOperation::EndTurn
    }

    /// Chooses the object that must leave memory next.
    fn spill(&mut self) -> u64 {
        let (_, unit) = self.memory.by_use.pop_first().expect("memory that lacks room holds an object");
        self.object(unit).location = Location::Writing { is_in_memory: true };
        self.is_spilling = true;
        unit
    }

    /// Places the turn's object, and returns it if it must be written. The turn ends its storing when it comes back.
    fn store(&mut self, turn: &mut CacheTurn, bytes: u64, memory: u64) -> Option<u64> {
        if std::mem::replace(&mut turn.decided, 1) == 0 {
            self.uses += 1;
            let fits = memory > 0 && bytes <= memory;
            let location = if fits { Location::Memory } else { Location::Writing { is_in_memory: false } };
            self.objects.insert(turn.number, Object { location, bytes, last_use: self.uses, readers: 0 });
            if !fits {
                return Some(turn.number);
            }
            self.memory.bytes += bytes;
            self.memory.by_use.insert(self.uses, turn.number);
        }
        turn.is_storing = false;
        self.storers -= 1;
        self.woken.append(&mut self.waiting);
        None
    }

    fn read_own(&mut self, turn: &mut CacheTurn, times: u64) -> Option<u64> {
        while turn.decided < times {
            turn.decided += 1;
            if self.look_up(turn.number) {
                return Some(turn.number);
            }
        }
        None
    }

    /// The users take turns, so the turn before turn `t` of a conversation is turn `t - users`.
    fn recall(&mut self, turn: &mut CacheTurn, continues: f64, users: u64) -> Option<u64> {
        let is_continuation = self.key.named("conversation").coin(continues);
        loop {
            let later = turn.number - turn.decided * users;
            let earlier = later.checked_sub(users).filter(|_| is_continuation(later))?;
            turn.decided += 1;
            if self.look_up(earlier) {
                return Some(earlier);
            }
        }
    }

    /// Counts a use of an object, and returns whether it must be read from storage.
    fn look_up(&mut self, unit: u64) -> bool {
        let is_readable = |object: &&mut Object| object.location != Location::Writing { is_in_memory: false };
        let Some(object) = self.objects.get_mut(&unit).filter(is_readable) else {
            self.lookups.missed += 1;
            return false;
        };
        self.uses += 1;
        let is_stored = object.location == Location::Storage;
        let tier = if is_stored { &mut self.storage } else { &mut self.memory };
        if tier.by_use.remove(&std::mem::replace(&mut object.last_use, self.uses)).is_some() {
            tier.by_use.insert(self.uses, unit);
        }
        object.readers += u32::from(is_stored);
        *(if is_stored { &mut self.lookups.on_storage } else { &mut self.lookups.in_memory }) += 1;
        is_stored
    }

    /// Takes the object that is to be deleted out of the cache. An object that is being read stays.
    fn delete(&mut self, own_unit: u64, capacity: Option<u64>) -> Option<u64> {
        let is_idle = |unit: &u64| {
            self.objects.get(unit).is_some_and(|object| object.location == Location::Storage && object.readers == 0)
        };
        let unit = match capacity {
            Some(capacity) if self.storage.bytes <= capacity => return None,
            Some(_) => self.storage.by_use.values().copied().find(is_idle)?,
            None => Some(own_unit).filter(is_idle)?,
        };
        let object = self.objects.remove(&unit)?;
        self.storage.by_use.remove(&object.last_use);
        self.storage.bytes -= object.bytes;
        Some(unit)
    }

    fn object(&mut self, unit: u64) -> &mut Object {
        self.objects.get_mut(&unit).expect("no object is deleted while it is in use")
    }

    /// Notes the end of an operation that took `time`, of which a write spent `sync_time` in its sync.
    pub fn finish(&mut self, role: &CacheRole, unit: u64, turn: &mut CacheTurn, time: Nanos, sync_time: Option<Nanos>) {
        match role {
            CacheRole::Delete { .. } => return,
            CacheRole::Read { .. } | CacheRole::Recall { .. } => {
                self.object(unit).readers -= 1;
                _ = self.read_latency.record(time.get());
            }
            CacheRole::Store { .. } => {
                let object = self.object(unit);
                let was_in_memory = object.location == Location::Writing { is_in_memory: true };
                object.location = Location::Storage;
                let Object { bytes, last_use, .. } = *object;
                if was_in_memory {
                    self.memory.bytes -= bytes;
                    self.is_spilling = false;
                    self.woken.append(&mut self.waiting);
                }
                self.storage.bytes += bytes;
                self.storage.by_use.insert(last_use, unit);
                if let Some(sync_time) = sync_time {
                    _ = self.sync_latency.record(sync_time.get());
                }
            }
        }
        turn.storage_time += time;
    }

    pub fn figures(&self) -> CacheFigures {
        let p95 = |latency: &Histogram<u64>| (!latency.is_empty()).then(|| Nanos(latency.value_at_quantile(0.95)));
        CacheFigures {
            ranks: 1,
            lookups: self.lookups,
            read_p95: p95(&self.read_latency),
            sync_p95: p95(&self.sync_latency),
            turns_per_storage_second: if self.storage_time.is_zero() {
                0.0
            } else {
                self.turns as f64 / self.storage_time.seconds()
            },
        }
    }
}
