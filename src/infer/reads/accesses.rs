//! Joins the single reads and page faults on a dataset into runs and visits.

use std::collections::HashMap;

use crate::base::units::Nanos;
use crate::infer::files::{FAULT_AROUND_BYTES, misses_faults};
use crate::recording::{Action, Advice, Event, FileId, ProcessId, Recording, ThreadId};

/// A reader may take turns among this many places of a file, such as its arrays, and still read each in order.
const MAX_RECENT_RUNS: usize = 4;
/// A run goes on across padding of this size.
const MAX_GAP_BYTES: u64 = 1024;
/// A run goes on if a reader reads this much of it again, as it does when it changes from one buffer to another.
const MAX_OVERLAP_BYTES: u64 = 8 << 10;

/// One page fault maps at most this much, if the page cache holds the file in large folios.
pub const MAX_FOLIO_BYTES: u64 = 2 << 20;
/// A copy that goes on into the next folio faults within this many bytes of the folio's start.
const MAX_STRIDE_BYTES: u64 = 256;

/// One read, several equal reads in a row, or a page fault.
#[derive(Clone, Copy)]
pub struct Request {
    pub time: Nanos,
    pub thread: ThreadId,
    pub run: u32,
    /// The bytes that all the reads moved. For a page fault, the bytes that it adds to its run.
    pub bytes: u64,
    /// The bytes that each read asked for. It is 0 for a page fault.
    pub size: u64,
    pub count: u64,
}

/// Bytes of a file that were read from front to back.
#[derive(Clone, Copy)]
pub struct Run {
    pub time: Nanos,
    pub thread: ThreadId,
    pub visit: u32,
    pub file: FileId,
    pub start: u64,
    pub end: u64,
}

/// The reads of a file between one open and the next.
#[derive(Clone)]
pub struct Visit {
    pub time: Nanos,
    pub thread: ThreadId,
    pub file: FileId,
    /// The sum of the lengths of the visit's runs.
    pub bytes: u64,
    pub runs: u32,
    /// How many runs start before the run before them.
    pub jumps_back: u32,
    /// The positions of the visit's first request and first run.
    pub first_request: u32,
    pub first_run: u32,
    /// The latest runs, the last of which was read last.
    recent_runs: Vec<u32>,
}

/// An open or a close.
#[derive(Clone, Copy)]
pub struct Call {
    pub time: Nanos,
    pub thread: ThreadId,
    pub file: FileId,
}

/// What a job did to one dataset. Each list is in the order of time.
#[derive(Default)]
pub struct Accesses {
    pub requests: Vec<Request>,
    pub runs: Vec<Run>,
    pub visits: Vec<Visit>,
    pub opens: Vec<Call>,
    pub closes: Vec<Call>,
    /// Mappings are listed only if the recording misses their page faults.
    pub maps: Vec<Call>,
    pub direct_opens: usize,
    /// How often the job told the kernel to drop a file from the page cache.
    pub evictions: usize,
}

impl Run {
    pub fn len(&self) -> u64 {
        self.end - self.start
    }
}

impl Accesses {
    /// `events` must be in the order of time, and `sizes` has the length of each file of the recording.
    pub fn of(recording: &Recording, sizes: &[u64], events: &[&Event]) -> Self {
        let mut joiner = Joiner { recording, sizes, accesses: Self::default(), handles: Handles::default() };
        events.iter().for_each(|event| joiner.add(event));
        joiner.accesses
    }

    pub fn bytes(&self) -> f64 {
        self.runs.iter().map(|run| run.len() as f64).sum()
    }

    /// Whether most bytes came through mappings.
    pub fn is_mapped(&self) -> bool {
        let read: f64 = self.requests.iter().filter(|request| request.size > 0).map(|read| read.bytes as f64).sum();
        2.0 * read < self.bytes()
            || (self.lacks_faults() && read < (FAULT_AROUND_BYTES * self.maps.len() as u64) as f64)
    }

    /// Whether the job mapped the files, and the recording does not tell which pages the job touched.
    pub fn lacks_faults(&self) -> bool {
        !self.maps.is_empty() && self.requests.iter().all(|request| request.size > 0)
    }
}

/// How many of `count` runs of page faults are early enough to stand for the job's touches. Later touches often find
/// their page mapped, and do so more often in a file that the job uses more.
pub fn early_faults(count: usize) -> usize {
    (count / 3).max(count.min(200))
}

/// Follows which visit a read belongs to, since a recording names files and not descriptors.
#[derive(Default)]
struct Handles {
    /// The position in `visits` of the thread's latest open, and the thread's latest run in that file.
    of_thread: HashMap<(ThreadId, FileId), (usize, Option<u32>)>,
    /// The same position for the latest open by any thread of the process.
    of_process: HashMap<(ProcessId, FileId), usize>,
    /// For each open, its visit, once the file has been read.
    visits: Vec<Option<u32>>,
}

struct Joiner<'a> {
    recording: &'a Recording,
    sizes: &'a [u64],
    accesses: Accesses,
    handles: Handles,
}

impl Joiner<'_> {
    fn add(&mut self, event: &Event) {
        let call = |file| Call { time: event.start, thread: event.thread, file };
        match event.action {
            Action::Open { file, mode } if !mode.writes || mode.reads => {
                self.accesses.opens.push(call(file));
                self.accesses.direct_opens += usize::from(mode.is_direct);
                self.open(event.thread, file);
            }
            Action::Close { file } => {
                self.accesses.closes.push(call(file));
                self.handles.of_thread.remove(&(event.thread, file));
            }
            Action::Map { file, .. } if misses_faults(self.recording) => self.accesses.maps.push(call(file)),
            Action::Advise { advice: Advice::DontNeed, .. } => self.accesses.evictions += 1,
            Action::Read(read) if read.bytes > 0 => {
                let range = (read.offset, read.offset.saturating_add(read.bytes));
                let (run, _) = self.extend(call(read.file), range, MAX_GAP_BYTES, MAX_OVERLAP_BYTES);
                let size = u64::from(read.request_size).max(1);
                let count = u64::from(read.requests).max(1);
                let request = Request { time: event.start, thread: event.thread, run, bytes: read.bytes, size, count };
                self.accesses.requests.push(request);
            }
            Action::Fault { file, offset } => {
                let window_end = (offset | (FAULT_AROUND_BYTES - 1)).saturating_add(1);
                let end = window_end.min(self.sizes[file as usize]).max(offset);
                // A folio ends at a multiple of its size, so only a fault at such a place can follow a long gap.
                let alignment =
                    1 << (offset / MAX_STRIDE_BYTES * MAX_STRIDE_BYTES).trailing_zeros().min(MAX_FOLIO_BYTES.ilog2());
                let (run, bytes) =
                    self.extend(call(file), (offset, end), FAULT_AROUND_BYTES.max(alignment), 2 * FAULT_AROUND_BYTES);
                let request = Request { time: event.start, thread: event.thread, run, bytes, size: 0, count: 1 };
                self.accesses.requests.push(request);
            }
            _ => {}
        }
    }

    fn open(&mut self, thread: ThreadId, file: FileId) -> usize {
        let handle = self.handles.visits.len();
        self.handles.visits.push(None);
        self.handles.of_thread.insert((thread, file), (handle, None));
        self.handles.of_process.insert((self.recording.threads[thread as usize].process, file), handle);
        handle
    }

    /// Adds a range to the run that it continues, or starts a run. Returns the run, and the bytes by which it grew.
    fn extend(&mut self, call: Call, (start, end): (u64, u64), max_gap: u64, max_overlap: u64) -> (u32, u64) {
        let (visit_index, thread_run) = self.visit(call, start);
        let Accesses { runs, visits, .. } = &mut self.accesses;
        let visit = &mut visits[visit_index as usize];
        let continues = |run: &u32| {
            let run = &runs[*run as usize];
            let earliest = run.end.saturating_sub(max_overlap).max(run.start);
            // To read the same record again is a new access, but readers often look at a header twice.
            let is_repeat = (start, end) == (run.start, run.end) && start > 0;
            run.visit == visit_index && !is_repeat && (earliest..=run.end.saturating_add(max_gap)).contains(&start)
        };
        let known = thread_run.into_iter().chain(visit.recent_runs.iter().rev().copied()).find(continues);
        let run_index = known.unwrap_or_else(|| {
            visit.runs += 1;
            visit.jumps_back +=
                u32::from(visit.recent_runs.last().is_some_and(|run| start < runs[*run as usize].start));
            let Call { time, thread, file } = call;
            runs.push(Run { time, thread, visit: visit_index, file, start, end: start });
            runs.len() as u32 - 1
        });
        let run = &mut runs[run_index as usize];
        let growth = end.saturating_sub(run.end);
        run.end += growth;
        visit.bytes = visit.bytes.saturating_add(growth);
        visit.recent_runs.retain(|recent| *recent != run_index);
        if visit.recent_runs.len() == MAX_RECENT_RUNS {
            visit.recent_runs.remove(0);
        }
        visit.recent_runs.push(run_index);
        if let Some((_, latest_run)) = self.handles.of_thread.get_mut(&(call.thread, call.file)) {
            *latest_run = Some(run_index);
        }
        (run_index, growth)
    }

    /// The visit that a read at `offset` belongs to, and the thread's latest run.
    fn visit(&mut self, call: Call, offset: u64) -> (u32, Option<u32>) {
        let Call { time, thread, file } = call;
        let process = self.recording.threads[thread as usize].process;
        let of_process = || self.handles.of_process.get(&(process, file)).map(|handle| (*handle, None));
        let known = self.handles.of_thread.get(&(thread, file)).copied().or_else(of_process);
        // A file that stays open is read again from its start in the next epoch.
        let starts_over = |visit: u32| {
            let visit = &self.accesses.visits[visit as usize];
            let size = self.sizes[file as usize];
            offset == 0 && visit.bytes >= size && size > MAX_OVERLAP_BYTES
        };
        let (handle, latest_run) = match known {
            Some((handle, run)) if !self.handles.visits[handle].is_some_and(starts_over) => (handle, run),
            _ => (self.open(thread, file), None),
        };
        let Accesses { requests, runs, visits, .. } = &mut self.accesses;
        let visit = *self.handles.visits[handle].get_or_insert_with(|| {
            let first_request = requests.len() as u32;
            let first_run = runs.len() as u32;
            let recent_runs = Vec::new();
            visits.push(Visit {
                time,
                thread,
                file,
                bytes: 0,
                runs: 0,
                jumps_back: 0,
                first_request,
                first_run,
                recent_runs,
            });
            visits.len() as u32 - 1
        });
        (visit, latest_run)
    }
}
