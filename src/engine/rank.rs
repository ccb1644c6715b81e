//! What a rank's workers share: the next unit, the prefetch window, and the files left to sync.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};

use super::round_robin::RoundRobin;
use super::timeline::Undurable;
use super::walk::Walk;
use super::window::Window;
use crate::base::sync::locked;
use crate::base::units::Nanos;
use crate::lang::spec::{Order, Phase};
use crate::plan::{Measure, Share};

/// Identifies a worker by its event loop and its index in that loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    pub event_loop: u32,
    pub worker: u32,
}

impl Address {
    /// The `event_loop` of a service's exchange, which fills a rank's window in place of workers.
    pub const EXCHANGE: u32 = u32::MAX;
}

/// The state that a rank's workers share. It is aligned so that two ranks never share a cache line.
#[repr(align(128))]
pub struct Rank {
    pub share: Share,
    next_unit: AtomicU64,
    /// This is set if the units go to the workers in turn. Otherwise the first free worker takes the next unit.
    dealing: Option<Box<Dealing>>,
    /// A phase with steps has either one window for the rank, or one for each worker.
    window: Option<Mutex<Window>>,
    round_robin: Option<Box<RoundRobin>>,
    extras: OnceLock<Box<Extras>>,
}

/// What only a `write`, a `list` or a rank with errors needs. It is made on first use, because a host may have 100,000 ranks.
#[derive(Default)]
struct Extras {
    unsynced: Mutex<Unsynced>,
    walk: Walk,
    /// The samples that are in the window although they were lost, and that no step has left out yet.
    lost_samples: AtomicU64,
}

/// Worker `w` takes the units `w`, `w + workers` and so on. The workers are numbered as they claim their first units.
struct Dealing {
    workers: u64,
    next_worker: AtomicU64,
}

#[derive(Default)]
struct Unsynced {
    /// Each entry is a file and one of its objects.
    files: BTreeSet<(u64, u64)>,
    /// The workers that have made their last write, until all have.
    waiting: Vec<Address>,
    have_all_written: bool,
    /// What those files hold, and the workers that have no file left to sync.
    undurable: Undurable,
    done_syncing: u64,
}

impl Rank {
    pub fn new(share: Share, phase: &Phase) -> Self {
        let mut window = None;
        let mut round_robin = None;
        match &phase.steps {
            Some(steps) if phase.is_round_robin() => {
                round_robin = Some(Box::new(RoundRobin::new(&share, phase, steps)))
            }
            Some(steps) => {
                let samples = phase.shuffle_buffer().map(|_| {
                    share.list.amount_before(Measure::Samples, share.units).expect("the epoch has counted the list")
                });
                window = Some(Mutex::new(Window::new(phase, steps, samples, steps.prefetch.max(1))));
            }
            None => {}
        }
        let deals_units = phase.is_round_robin() || has_batches_as_strict_units(&share, phase);
        let dealing = deals_units.then(|| Box::new(Dealing { workers: phase.workers, next_worker: AtomicU64::new(0) }));
        Self { share, next_unit: AtomicU64::new(0), dealing, window, round_robin, extras: OnceLock::new() }
    }

    /// The state of a service worker, whose threads take their splits from its outbox and fill no window.
    pub fn of_service_worker(share: Share) -> Self {
        Self {
            share,
            next_unit: AtomicU64::new(0),
            dealing: None,
            window: None,
            round_robin: None,
            extras: OnceLock::new(),
        }
    }

    /// Like `claim`, for a worker whose `previous` claim in this epoch is known. The worker may be due a certain unit.
    #[inline]
    pub fn claim_after(&self, previous: Option<(u64, u64)>) -> Option<(u64, u64)> {
        let Some(dealing) = &self.dealing else { return self.claim() };
        let unit = match previous {
            Some((unit, _)) => unit + dealing.workers,
            None => dealing.next_worker.fetch_add(1, Relaxed),
        };
        if unit >= self.share.units {
            return None;
        }
        self.next_unit.fetch_add(1, Relaxed);
        let samples_in = |unit| self.share.list.amount_in(Measure::Samples, unit);
        let position = match (&self.round_robin, previous) {
            (Some(_), Some((earlier_unit, position))) => position + samples_in(earlier_unit),
            (Some(round_robin), None) => round_robin.first_position(unit),
            (None, _) => unit * samples_in(0),
        };
        Some((unit, position))
    }

    /// Claims the next unit, and returns it with the position of its first sample.
    #[inline]
    pub fn claim(&self) -> Option<(u64, u64)> {
        let next_unit = || Some(self.next_unit.fetch_add(1, Relaxed)).filter(|unit| *unit < self.share.units);
        let Some(window) = &self.window else { return Some((next_unit()?, 0)) };
        // Equal units need no lock, because a unit's position follows from its number.
        if let Some(samples) = self.share.list.each(Measure::Samples) {
            return next_unit().map(|unit| (unit, unit * samples));
        }
        let mut window = locked(window);
        let unit = next_unit()?;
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
    #[inline]
    pub fn admit(&self, samples: u64, position: u64, worker: Option<Address>) -> bool {
        self.window_at(position).is_none_or(|window| locked(window).admit(samples, position, worker))
    }

    /// Holds up the rank's only worker if all samples that the window allows are ready, and says whether it did. The
    /// worker is woken when the window opens.
    pub fn hold_if_served(&self, position: u64, worker: Address) -> bool {
        self.window_at(position).is_some_and(|window| locked(window).hold_if_served(worker))
    }

    /// Records that samples became ready at `time`. Returns true if the stepper must be woken.
    #[inline]
    pub fn deliver(&self, samples: u64, position: u64, time: Nanos) -> bool {
        self.window_at(position).is_some_and(|window| locked(window).deliver(samples, position, time))
    }

    /// Takes batch number `step` and returns the time at which it became ready. If the batch is not ready, records that
    /// the accelerator waits for it. Taking a batch lets the workers read `ahead` more batches, and the workers that
    /// this unblocks are added to `woken`.
    pub fn take_batch(&self, step: u64, ahead: u64, woken: &mut Vec<Address>) -> Option<Nanos> {
        match &self.round_robin {
            Some(round_robin) => round_robin.take_batch(ahead, woken),
            None => locked(self.window.as_ref()?).take(step, ahead, woken),
        }
    }

    /// The time until which the rank's workers were reading ahead, or `now` if they still are.
    pub fn reading_until(&self, now: Nanos) -> Nanos {
        self.windows().map(|window| locked(window).reading_until(now)).max().unwrap_or(now)
    }

    /// The number of samples that the rank's workers have started on.
    pub fn admitted_samples(&self) -> u64 {
        self.windows().map(|window| locked(window).admitted).sum()
    }

    #[inline]
    fn window_at(&self, position: u64) -> Option<&Mutex<Window>> {
        self.window.as_ref().or_else(|| Some(self.round_robin.as_ref()?.window_at(position)))
    }

    fn windows(&self) -> impl Iterator<Item = &Mutex<Window>> {
        self.window.iter().chain(self.round_robin.iter().flat_map(|round_robin| round_robin.windows()))
    }

    fn extras(&self) -> &Extras {
        self.extras.get_or_init(Box::default)
    }

    /// Call this before delivering lost samples. They keep the stream's positions whole, and get no compute time.
    pub fn lose_samples(&self, samples: u64) {
        self.extras().lost_samples.fetch_add(samples, Relaxed);
    }

    /// Returns how many samples of a batch the step must leave out. Only the stepper calls this.
    #[inline]
    pub fn take_lost_samples(&self, batch: u64) -> u64 {
        let Some(extras) = self.extras.get() else { return 0 };
        let lost = extras.lost_samples.load(Relaxed).min(batch);
        extras.lost_samples.fetch_sub(lost, Relaxed);
        lost
    }

    pub fn walk(&self) -> &Walk {
        &self.extras().walk
    }

    pub fn mark_unsynced(&self, file: u64, object: u64) {
        locked(&self.extras().unsynced).files.insert((file, object));
    }

    /// Records that one of `workers` has made its last write. For the rank's last writer, returns all the writers so that they
    /// can be woken. For an earlier writer, returns nothing.
    pub fn finish_writing(&self, worker: Address, workers: u64, written: Undurable) -> Vec<Address> {
        let mut unsynced = locked(&self.extras().unsynced);
        unsynced.undurable.add(written);
        unsynced.waiting.push(worker);
        unsynced.have_all_written = unsynced.waiting.len() as u64 == workers;
        if unsynced.have_all_written { std::mem::take(&mut unsynced.waiting) } else { Vec::new() }
    }

    /// Records that one of `workers` has made its last sync. The last of them gets all that the rank has made durable.
    pub fn finish_syncing(&self, workers: u64) -> Undurable {
        let mut unsynced = locked(&self.extras().unsynced);
        unsynced.done_syncing += 1;
        if unsynced.done_syncing == workers { unsynced.undurable } else { Undurable::default() }
    }

    pub fn is_writing(&self) -> bool {
        !locked(&self.extras().unsynced).have_all_written
    }

    /// Takes a file's object that still needs a sync, choosing `preferred` if that object needs one.
    pub fn take_unsynced(&self, preferred: Option<(u64, u64)>) -> Option<(u64, u64)> {
        let files = &mut locked(&self.extras().unsynced).files;
        preferred.and_then(|file| files.take(&file)).or_else(|| files.pop_first())
    }
}

/// Whether the phase is PyTorch's map-style loader, which gives batch `k` to worker `k mod workers`, even if another
/// worker is free.
fn has_batches_as_strict_units(share: &Share, phase: &Phase) -> bool {
    let Some(steps) = phase.steps.as_ref().filter(|steps| steps.order == Order::Strict) else { return false };
    share.units > 0
        && share.list.has_equal_units_before_last()
        && share.list.amount_in(Measure::Samples, 0) == steps.batch
}
