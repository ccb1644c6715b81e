//! Chooses a phase's backend and how many threads run it.

use std::ops::Range;

use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::host;
use crate::base::units::Bytes;
use crate::lang::spec::{Ability, BoundPhase, Decode, Io, IoMode, Verb};
use crate::storage::{self, Method};

/// Beyond this, more threads cost more in memory and scheduling than they add in concurrency.
const MAX_THREADS: u64 = 512;
/// Up to this request size, switching threads costs as much as copying the bytes.
const MAX_SMALL_REQUEST: Bytes = Bytes(64 << 10);
const REQUESTS_PER_RING: u64 = 32;
/// Descriptors that are left for eviction, results and whoever embeds the library.
const RESERVED_DESCRIPTORS: usize = 16;

/// How requests reach storage. Phases with `io = mmap` fault pages in on threads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub enum Engine {
    /// Whichever measures faster for the phase's kind of I/O, among those that the kernel allows.
    #[default]
    Auto,
    /// io_uring, with one ring per core.
    Uring,
    /// Blocking system calls, with one thread per request in flight.
    Threads,
    /// Moves no data. It serves wlrun's own benchmarks, and is no part of the API.
    #[doc(hidden)]
    Null,
}

impl Engine {
    /// Each engine with its word for `--engine`.
    pub const WORDS: [(Self, &str); 4] =
        [(Self::Auto, "auto"), (Self::Uring, "uring"), (Self::Threads, "threads"), (Self::Null, "null")];
}

#[derive(Clone, Copy, Debug)]
pub struct ThreadLayout {
    pub method: Method,
    pub event_loops: u64,
    /// The number of workers of all this host's ranks.
    pub workers: u64,
    /// The greatest queue depth of any member.
    pub depth: u64,
    /// How many files may be open at once.
    pub file_slots: u64,
    /// How many requests can be in flight at once, which may be fewer than were declared.
    pub concurrency: u64,
}

impl ThreadLayout {
    /// Chooses the layout for one phase, or for the members of a group. `request` is the size of the largest request.
    /// `ranks` counts the ranks or the service workers that read on this host, and may be 0.
    pub fn new(engine: Engine, phases: &[&BoundPhase], ranks: u64, request: Bytes) -> Result<Self, Diagnostic> {
        if ranks == 0 {
            let layout = Self::new(engine, phases, 1, request)?;
            return Ok(Self { event_loops: 0, workers: 0, file_slots: 0, concurrency: 0, ..layout });
        }
        let phase = phases.iter().max_by_key(|phase| phase.depth).expect("there is one");
        let workers = ranks * phase.workers;
        let members = phases.len() as u64;
        // A folder is read with blocking calls, which would hold up an event loop's other workers.
        let lists = phases.iter().any(|phase| phase.verb == Verb::List);
        let is_non_blocking =
            !lists && phases.iter().flat_map(|phase| phase.io_modes()).all(|mode| mode.supports(Ability::NonBlocking));
        let stores = phases.iter().filter(|phase| phase.remote.is_some()).count();
        let uses_uring = match engine {
            Engine::Null if phases.iter().any(|phase| phase.verb != Verb::Read || phase.decode != Decode::None) => {
                let message = "`--engine null` moves no data, and so runs only reads that decode nothing";
                return Err(Diagnostic::new(Code::Inapplicable, message).help("choose such a phase with `--phase`"));
            }
            Engine::Threads | Engine::Null => false,
            _ if lists => false,
            Engine::Auto => {
                check_uring_applies(phases).is_ok()
                    && phases.iter().any(|phase| uring_is_faster(phase, workers, request))
                    && storage::probe_uring().is_ok()
            }
            Engine::Uring => {
                check_uring_applies(phases)?;
                storage::probe_uring().map_err(|error| {
                    Diagnostic::new(Code::EngineUnavailable, format!("io_uring is not available: {error}"))
                        .help("containers often forbid it; use `--engine threads`")
                })?;
                true
            }
        };
        let descriptors = host::spare_descriptors().saturating_sub(RESERVED_DESCRIPTORS) as u64;
        let descriptors = (descriptors / if phase.source.is_some() { 2 } else { 1 }).max(1);
        // Each request in flight has a connection.
        let descriptors = (descriptors / if stores > 0 { phase.depth } else { 1 }).max(1);
        let is_async = engine == Engine::Auto && is_non_blocking && stores == phases.len();
        let (method, event_loops, file_slots, threads) = if is_async {
            let only_waits = phases
                .iter()
                .all(|phase| phase.verb != Verb::Write && phase.decode == Decode::None && !phase.computes());
            let reads_locally = members == 1 && can_read_locally(phase, workers, descriptors);
            let useful = if only_waits && !reads_locally {
                (workers * phase.depth).div_ceil(REQUESTS_PER_RING)
            } else {
                workers
            };
            let event_loops = useful.min(workers).min(host::cores() as u64).min(descriptors);
            (Method::Async { reads_locally }, event_loops, descriptors, u64::MAX)
        } else if engine == Engine::Null {
            (Method::Null, workers.min(host::cores() as u64).min(descriptors), descriptors, u64::MAX)
        } else if uses_uring {
            // A ring and its eventfd take two descriptors.
            let event_loops = useful_rings(phase, ranks).min(host::cores() as u64).min(descriptors / 4).max(1);
            (Method::Uring, event_loops, descriptors.saturating_sub(2 * event_loops).max(event_loops), u64::MAX)
        } else {
            let mut event_loops = workers.min(MAX_THREADS / phase.depth).min(descriptors).max(1);
            // A thread works with one GPU, so no event loop may have the workers of two ranks.
            if phase.uses_gpu() {
                event_loops = (event_loops - event_loops % ranks).max(ranks);
            }
            let helpers = if phase.depth == 1 {
                0
            } else {
                (phase.depth * workers.div_ceil(event_loops)).min((MAX_THREADS / event_loops).max(1))
            };
            let method =
                if phase.io == Io::Mmap { Method::Mmap } else { Method::Threads { helpers: helpers as usize } };
            (method, event_loops, descriptors, event_loops * helpers.max(1))
        };
        let file_slots = file_slots.max(event_loops).min(workers * members);
        let depth = phase.depth;
        Ok(Self {
            method,
            event_loops,
            workers,
            depth,
            file_slots,
            concurrency: (file_slots.min(workers) * depth).min(threads),
        })
    }

    /// The threads that issue requests.
    pub fn threads(&self) -> u64 {
        if let Method::Threads { helpers } = self.method {
            self.event_loops * (helpers as u64 + 1)
        } else {
            self.event_loops
        }
    }

    /// An event loop's share of `total` items. Shares are contiguous, so that a rank's workers stay together.
    fn split(&self, total: u64, event_loop: u64) -> Range<u64> {
        event_loop * total / self.event_loops..(event_loop + 1) * total / self.event_loops
    }

    pub fn workers_of(&self, event_loop: u64) -> Range<u64> {
        self.split(self.workers, event_loop)
    }

    pub fn file_slots_of(&self, event_loop: u64) -> usize {
        // If every worker can have the same number of file slots, each event loop gets the slots of its workers.
        let each = Some(self.file_slots / self.workers).filter(|_| self.file_slots.is_multiple_of(self.workers));
        each.map_or(self.split(self.file_slots, event_loop).count(), |each| {
            self.workers_of(event_loop).count() * each as usize
        })
    }
}

/// Fails if any of the phases has a mode that does not combine with io_uring. A store is reported before other modes.
fn check_uring_applies(phases: &[&BoundPhase]) -> Result<(), Diagnostic> {
    let modes = phases.iter().flat_map(|phase| phase.io_modes().into_iter().map(move |mode| (mode, phase)));
    let obstacles = modes.filter(|(mode, _)| !mode.combines_with(IoMode::Uring));
    let Some((mode, phase)) = obstacles.min_by_key(|(mode, _)| *mode != IoMode::Store) else { return Ok(()) };
    let refusal = |what: &str| Diagnostic::new(Code::Inapplicable, format!("`--engine uring` does not apply {what}"));
    let error = match mode {
        IoMode::Store => refusal("to object stores or HDFS"),
        IoMode::Mmap => refusal("to `io = mmap`").at(&phase.io_span, "makes no requests for a ring"),
        _ => refusal("to `copy`, to MPI-IO, to a GPU, or behind a cache")
            .at(&phase.stream_span, "this takes blocking calls"),
    };
    Err(error.help("use `--engine auto`"))
}

/// Whether the event loops can serve their own connections to a store, without adding to any request's latency.
fn can_read_locally(phase: &BoundPhase, workers: u64, descriptors: u64) -> bool {
    let cores = host::cores() as u64;
    let only_reads = phase.verb == Verb::Read && phase.decode == Decode::None && phase.preprocess.is_none();
    let has_timers = phase.rate.is_some() || phase.think.is_some() || phase.service.is_some();
    // The deep queues of a few workers would be left to a few cores.
    let uses_all_cores = phase.depth == 1 || workers >= cores;
    // A worker may also have a shared connection for `HEAD`, and each event loop's runtime takes a few descriptors.
    let has_descriptors = descriptors >= 2 * workers + 4 * cores;
    only_reads && !has_timers && uses_all_cores && has_descriptors
}

/// The number of rings worth using. Direct reads take little CPU, and splitting a rank's queue over rings takes more.
fn useful_rings(phase: &BoundPhase, ranks: u64) -> u64 {
    let only_waits =
        (phase.io, phase.verb, phase.decode) == (Io::Direct, Verb::Read, Decode::None) && !phase.computes();
    let by_depth = if only_waits { (phase.workers * phase.depth).div_ceil(REQUESTS_PER_RING) } else { u64::MAX };
    ranks * phase.workers.min(by_depth)
}

/// The measurements behind this rule are in `docs/performance.md`.
fn uring_is_faster(phase: &BoundPhase, workers: u64, request: Bytes) -> bool {
    let in_flight = workers * phase.depth;
    let is_mostly_copying = phase.io != Io::Direct && (phase.verb == Verb::Write || request > MAX_SMALL_REQUEST);
    // A ring hands every metadata call and every create to a kernel thread, which only adds a switch.
    // A worker that has a thread to itself computes there, as a loader's process does.
    let suits_threads = is_mostly_copying || phase.moves_no_bytes || (phase.computes() && phase.depth == 1);
    in_flight > MAX_THREADS || (!suits_threads && (phase.depth > 1 || workers > host::cores() as u64))
}
