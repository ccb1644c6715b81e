//! Watches a run over wall-clock time.
//!
//! The engine raises the counters of a `meter`. Four times a second, a thread on each host reads them into a `sample`,
//! and the other hosts send their samples to the first host as `bulletins`. There the `ledger` adds them up. It keeps
//! each phase's `history`, and hands a record of each second to the observers, such as a `live_file` or `prometheus`.

mod buckets;
mod bulletins;
mod history;
mod incidents;
mod ledger;
mod live_file;
mod meter;
mod prometheus;
mod sample;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use jiff::Timestamp;

use crate::base::clock::{Clock, RealClock};
use crate::base::diagnostic::Diagnostic;
use crate::base::supervise;
use crate::base::sync::locked;
use crate::base::units::Nanos;
use crate::cluster::Comm;
use crate::result::{LiveRecord, PhaseResult, PhaseStatus};
use bulletins::Bulletin;
pub use ledger::Names;
use ledger::{Ledger, Ticks};
pub use live_file::LiveFile;
use meter::Totals;
pub use meter::{Meter, PhaseMeters};
pub use prometheus::Prometheus;
use sample::{Sample, Trouble};

const TICKS_PER_SECOND: u64 = 4;
const TICK: Nanos = Nanos(1_000_000_000 / TICKS_PER_SECOND);
/// The first host keeps a tick open for this many more ticks, so that the other hosts' samples can arrive.
const OPEN_TICKS: u64 = 2;
/// At the end of a run, the first host waits at most this long for the other hosts' last samples.
const MAX_LAST_WAIT: Duration = Duration::from_secs(5);

/// Gets the records of a run while it runs.
pub trait Observer: std::fmt::Debug + Send + Sync {
    /// Takes the record of each phase that ran in the last second. This call must not block.
    fn observe(&self, records: &[LiveRecord]);

    /// Waits briefly for the records to reach their destination, and says what went wrong if they did not.
    fn flush(&self) -> Option<String> {
        None
    }
}

fn wall_time(origin: Timestamp, since: Nanos) -> String {
    format!("{:.3}", origin + Duration::from(since))
}

/// The monitor of one run on one host. Its thread ends when the last handle is dropped.
#[derive(Clone)]
pub struct Monitor(Arc<Mutex<State>>);

/// Gives the number of attempts that a phase's store has repeated so far.
pub type RetryCount = Box<dyn Fn() -> u64 + Send>;

struct State {
    comm: Comm,
    clock: RealClock,
    /// The clock's time when the monitor started.
    origin: Nanos,
    first_epoch_at: Option<Instant>,
    watched: BTreeMap<usize, Watched>,
    /// The current tick, and this host's samples of it.
    tick: u64,
    local: Ticks,
    /// Only the first host's ledger gets samples.
    ledger: Ledger,
    ended_hosts: usize,
}

struct Watched {
    meters: Arc<PhaseMeters>,
    retry_count: RetryCount,
    /// The last reading, and its time.
    totals: Totals,
    retries: u64,
    read_at: Nanos,
}

/// A phase is watched until this is dropped.
pub struct Watching(Monitor, usize);

impl Drop for Watching {
    fn drop(&mut self) {
        let mut state = locked(&self.0.0);
        state.catch_up();
        state.read(self.1);
        state.watched.remove(&self.1);
    }
}

impl Monitor {
    /// All hosts call this together, so that their ticks fall together without any help from their clocks.
    pub fn start(comm: &Comm, names: Names, observers: Vec<Arc<dyn Observer>>) -> Result<Self, Diagnostic> {
        // Bulletins of an earlier run may have come too late for it.
        comm.take_bulletins();
        comm.barrier()?;
        let clock = RealClock::start();
        let monitor = Self(Arc::new(Mutex::new(State {
            comm: comm.clone(),
            origin: clock.now(),
            clock,
            first_epoch_at: None,
            watched: BTreeMap::new(),
            tick: 0,
            local: Ticks::new(),
            ledger: Ledger::new(names, observers),
            ended_hosts: 0,
        })));
        let state = Arc::downgrade(&monitor.0);
        supervise::spawn("wlrun-monitor", move || keep_ticking(&state))?;
        Ok(monitor)
    }

    /// Starts to watch the phase with this path.
    pub fn watch(&self, path: &str, meters: Arc<PhaseMeters>, retry_count: RetryCount) -> Watching {
        let mut state = locked(&self.0);
        state.catch_up();
        let phase = state.ledger.names.phases.iter().position(|other| other == path).expect("the run has the phase");
        let now = state.clock.now();
        let watched = Watched { totals: meters.totals(now), retries: retry_count(), read_at: now, meters, retry_count };
        state.watched.insert(phase, watched);
        state.first_epoch_at.get_or_insert_with(Instant::now);
        Watching(self.clone(), phase)
    }

    pub fn first_epoch_at(&self) -> Option<Instant> {
        locked(&self.0).first_epoch_at
    }

    /// The latest record of each phase that is running.
    pub fn latest(&self) -> Vec<LiveRecord> {
        let state = locked(&self.0);
        let ledger = &state.ledger;
        let is_running =
            |record: &&LiveRecord| state.watched.keys().any(|phase| ledger.names.phases[*phase] == record.phase);
        ledger.latest.iter().filter(is_running).cloned().collect()
    }

    /// Ends the run's records, and gives each phase its history. After a fault, the other hosts send nothing more.
    pub fn finish(self, has_failed: bool, phases: &mut [PhaseResult]) {
        let comm = locked(&self.0).comm.clone();
        locked(&self.0).hand_in();
        if comm.index() > 0 {
            return bulletins::send(&comm, &Bulletin::End);
        }
        let give_up = Instant::now() + if has_failed { Duration::ZERO } else { MAX_LAST_WAIT };
        let has_all_hosts = || locked(&self.0).receive() + 1 >= comm.count();
        while !has_all_hosts() && Instant::now() < give_up && comm.fault().is_none() {
            std::thread::sleep(Duration::from_millis(5));
        }
        let is_whole = has_all_hosts();
        let ledger = &mut locked(&self.0).ledger;
        ledger.finish(is_whole);
        for (index, history) in &ledger.histories {
            let phase = &mut phases[*index];
            phase.history = history.result(ledger.origin, phase.longest_stall_seconds.is_some());
            // An outage may begin in one epoch, and last through the untimed work into the next.
            if let (Some(longest), Some(history)) = (&mut phase.longest_stall_seconds, &phase.history) {
                *longest = longest.max(history.longest_silence());
                phase.stalled_seconds = phase.stalled_seconds.max(*longest);
            }
            phase.recovery_seconds = phase.history.as_ref().and_then(|all| all.worst_incident()?.recovery_seconds);
            if matches!(phase.status, PhaseStatus::Interrupted | PhaseStatus::Failed) {
                phase.so_far = history.so_far();
            }
        }
    }
}

fn keep_ticking(state: &Weak<Mutex<State>>) {
    while let Some(wait) = state.upgrade().map(|state| locked(&state).catch_up()) {
        std::thread::sleep(wait.into());
    }
}

impl State {
    /// Ends the current tick if its time has passed, and returns the time until the next tick.
    fn catch_up(&mut self) -> Nanos {
        let now = self.clock.now() - self.origin;
        if now / TICK > self.tick {
            Vec::from_iter(self.watched.keys().copied()).into_iter().for_each(|phase| self.read(phase));
            self.tick = now / TICK;
            self.hand_in();
            self.receive();
            self.ledger.close_before(self.tick.saturating_sub(if self.comm.is_alone() { 0 } else { OPEN_TICKS }));
        }
        TICK * (self.tick + 1) - now
    }

    /// Adds what a phase has done since its last reading to the current tick.
    fn read(&mut self, phase: usize) {
        let Some(watched) = self.watched.get_mut(&phase) else { return };
        let now = self.clock.now();
        let (mut counts, trouble) = watched.meters.read(&mut watched.totals, now);
        let retries = (watched.retry_count)();
        counts.retries = retries - std::mem::replace(&mut watched.retries, retries);
        let start = std::mem::replace(&mut watched.read_at, now);
        let since_origin = |time: Nanos| time.saturating_sub(self.origin);
        let sample = Sample {
            start: since_origin(start),
            end: since_origin(now),
            active: now - start,
            counts,
            trouble: trouble.map(|on_clock| Trouble {
                start: since_origin(on_clock.start),
                end: since_origin(on_clock.end),
                ..on_clock
            }),
        };
        self.local.entry((self.tick, phase)).and_modify(|sum| sum.append(&sample)).or_insert(sample);
    }

    fn hand_in(&mut self) {
        let samples = std::mem::take(&mut self.local);
        if self.comm.index() > 0 {
            bulletins::send_samples(&self.comm, samples);
        } else {
            samples.into_iter().for_each(|(key, sample)| self.ledger.add(key, sample));
        }
    }

    /// Enters the other hosts' samples, and returns how many hosts have sent their last.
    fn receive(&mut self) -> usize {
        for bulletin in bulletins::receive(&self.comm) {
            match bulletin {
                Bulletin::Samples(samples) => {
                    samples.into_iter().for_each(|(key, sample)| self.ledger.add(key, sample))
                }
                Bulletin::End => self.ended_hosts += 1,
            }
        }
        self.ended_hosts
    }
}
