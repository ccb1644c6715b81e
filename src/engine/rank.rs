//! What a rank's workers share: the next unit, the prefetch window, and the files left to sync.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::mailbox::locked;
use super::walk::Walk;
use crate::base::units::Nanos;
use crate::lang::spec::{Order, Phase};
use crate::plan::{Measure, Share};

/// Identifies a worker by its event loop and its index in that loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    pub event_loop: u32,
    pub worker: u32,
}

/// The state that a rank's workers share. It is aligned so that two ranks never share a cache line.
#[repr(align(128))]
pub struct Rank {
    pub share: Share,
    next_unit: AtomicU64,
    window: Option<Mutex<Window>>,
    unsynced: Mutex<Unsynced>,
    pub walk: Walk,
}

/// The prefetch window, which keeps reads at most `prefetch` batches ahead of the accelerator. Positions count samples.
struct Window {
    batch: u64,
    order: Order,
    /// The samples in the units that were claimed.
    claimed: u64,
    /// The samples that workers have started on, and how many they may start on.
    admitted: u64,
    allowed: u64,
    /// The samples that are ready, in whatever order.
    ready: u64,
    last_ready_at: Nanos,
    whole_batches: u64,
    /// The number of ready samples in each batch after the first `whole_batches`.
    filling: VecDeque<u64>,
    /// When each whole batch that the accelerator has not taken yet became ready.
    ready_times: VecDeque<Nanos>,
    accelerator_waits: bool,
    blocked: Vec<Address>,
}

struct Unsynced {
    /// Each entry is a file and one of its objects.
    files: BTreeSet<(u64, u64)>,
    writers: u64,
    waiting: Vec<Address>,
}

impl Rank {
    pub fn new(share: Share, phase: &Phase) -> Self {
        let window = phase.steps.as_ref().map(|steps| Window {
            batch: steps.batch,
            order: steps.order,
            claimed: 0,
            admitted: 0,
            allowed: steps.prefetch.max(1).saturating_mul(steps.batch),
            ready: 0,
            last_ready_at: Nanos::ZERO,
            whole_batches: 0,
            filling: VecDeque::new(),
            ready_times: VecDeque::new(),
            accelerator_waits: false,
            blocked: Vec::new(),
        });
        let unsynced = Unsynced { files: BTreeSet::new(), writers: phase.workers, waiting: Vec::new() };
        Self { share, next_unit: AtomicU64::new(0), window: window.map(Mutex::new), unsynced: Mutex::new(unsynced), walk: Walk::default() }
    }

    /// Claims the next unit, and returns it with the position of its first sample.
    #[inline]
    pub fn claim(&self) -> Option<(u64, u64)> {
        let window = self.window.as_ref().map(locked);
        let unit = Some(self.next_unit.fetch_add(1, Relaxed)).filter(|unit| *unit < self.share.units)?;
        let Some(mut window) = window else { return Some((unit, 0)) };
        let position = window.claimed;
        window.claimed += self.share.list.amount_in(Measure::Samples, unit);
        Some((unit, position))
    }

    /// Records that a turn of a `mix` or an `each` has assigned this unit to a worker.
    pub fn note_claim(&self, unit: u64) {
        self.next_unit.fetch_max(unit + 1, Relaxed);
    }

    pub fn claimed_units(&self) -> u64 {
        self.next_unit.load(Relaxed).min(self.share.units)
    }

    /// Lets a worker start on `samples` more, from `position` on. If the window is full, the worker
    /// is woken when it opens. A worker with a sample under way passes `None` and is never held up,
    /// since the accelerator may be waiting for just that sample.
    pub fn admit(&self, samples: u64, position: u64, worker: Option<Address>) -> bool {
        let Some(mut window) = self.window.as_ref().map(locked) else { return true };
        let next = if window.order == Order::Strict { position } else { window.admitted };
        if next >= window.allowed
            && let Some(worker) = worker
        {
            window.blocked.push(worker);
            return false;
        }
        window.admitted += samples;
        true
    }

    /// Records that samples became ready at `time`. Returns true if the stepper must be woken.
    pub fn deliver(&self, samples: u64, position: u64, time: Nanos) -> bool {
        let Some(mut window) = self.window.as_ref().map(locked) else { return false };
        let Window { batch, whole_batches, .. } = *window;
        let mut next = if window.order == Order::Strict { position } else { window.ready };
        let end = next + samples;
        window.ready += samples;
        window.last_ready_at = window.last_ready_at.max(time);
        while next < end {
            let index = (next / batch - whole_batches) as usize;
            let here = (batch - next % batch).min(end - next);
            if window.filling.len() <= index {
                window.filling.resize(index + 1, 0);
            }
            window.filling[index] += here;
            next += here;
        }
        while window.filling.pop_front_if(|ready| *ready == batch).is_some() {
            window.whole_batches += 1;
            window.ready_times.push_back(time);
        }
        !window.ready_times.is_empty() && std::mem::take(&mut window.accelerator_waits)
    }

    /// Takes batch number `step` and returns the time at which it became ready. If the batch is not ready, records that
    /// the accelerator waits for it. Taking a batch lets the workers read `ahead` more batches, and the workers that
    /// this unblocks are added to `woken`.
    pub fn take_batch(&self, step: u64, ahead: u64, woken: &mut Vec<Address>) -> Option<Nanos> {
        let mut window = locked(self.window.as_ref()?);
        let ready_at = window.ready_times.pop_front();
        window.accelerator_waits = ready_at.is_none();
        let allowed =
            (step + 1).saturating_add(if ready_at.is_some() { ahead } else { 0 }).saturating_mul(window.batch);
        if allowed > window.allowed {
            window.allowed = allowed;
            woken.append(&mut window.blocked);
        }
        ready_at
    }

    /// The time until which the rank's workers were reading ahead, or `now` if they still are.
    pub fn reading_until(&self, now: Nanos) -> Nanos {
        let Some(window) = self.window.as_ref().map(locked) else { return now };
        if window.admitted > window.ready { now } else { window.last_ready_at }
    }

    /// The number of samples that the rank's workers have started on.
    pub fn admitted_samples(&self) -> u64 {
        self.window.as_ref().map_or(0, |window| locked(window).admitted)
    }

    pub fn mark_unsynced(&self, file: u64, object: u64) {
        locked(&self.unsynced).files.insert((file, object));
    }

    /// Records that a worker has made its last write. For the rank's last writer, returns all the writers so that they
    /// can be woken. For an earlier writer, returns nothing.
    pub fn finish_writing(&self, worker: Address) -> Vec<Address> {
        let mut unsynced = locked(&self.unsynced);
        unsynced.writers -= 1;
        unsynced.waiting.push(worker);
        if unsynced.writers == 0 { std::mem::take(&mut unsynced.waiting) } else { Vec::new() }
    }

    pub fn is_writing(&self) -> bool {
        locked(&self.unsynced).writers > 0
    }

    /// Takes a file's object that still needs a sync, choosing `preferred` if that object needs one.
    pub fn take_unsynced(&self, preferred: Option<(u64, u64)>) -> Option<(u64, u64)> {
        let files = &mut locked(&self.unsynced).files;
        preferred.and_then(|file| files.take(&file)).or_else(|| files.pop_first())
    }
}
