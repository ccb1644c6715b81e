//! A recording's events, sorted by thread and by what they say about the loop.

use super::spans::{Span, length, span_of, within};
use crate::base::units::Nanos;
use crate::recording::{Action, Channel, Event, ProcessId, Recording, ThreadId};

/// Writes of less than this, without a sync, are taken for a log and not for a checkpoint.
const MIN_CHECKPOINT_BYTES: u64 = 256 * 1024;
/// What a page fault counts as, beside reads.
const FAULT_BYTES: u64 = 4096;

pub struct Activity<'a> {
    pub recording: &'a Recording,
    timelines: Vec<Timeline<'a>>,
    threads_by_process: Vec<Vec<ThreadId>>,
    main_threads: Vec<Option<ThreadId>>,
}

/// One thread's events. Each list is in the order of the starts.
#[derive(Default)]
pub struct Timeline<'a> {
    /// The calls and page faults with which the thread loaded data, from the lookup to the close.
    pub accesses: Vec<&'a Event>,
    /// How many of the accesses are reads or page faults. If the job has neither, its mappings count.
    pub reads: u64,
    pub waits: Vec<&'a Event>,
    pub wakes: Vec<&'a Event>,
    pub sends: Vec<&'a Event>,
    pub receives: Vec<&'a Event>,
    pub cpu_samples: Vec<&'a Event>,
    /// The calls that create, write, sync and rename files.
    pub writes: Vec<&'a Event>,
    pub marked_steps: Vec<&'a Event>,
    /// From the thread's first event to its last. A main thread lives as long as its process.
    pub life: Span,
}

impl<'a> Activity<'a> {
    pub fn new(recording: &'a Recording, is_data: &[bool]) -> Self {
        let mut timelines = Vec::new();
        let mut threads_by_process = vec![Vec::new(); recording.processes.len()];
        for (id, thread) in (0..).zip(&recording.threads) {
            let process = recording.process_of(id);
            let life = if recording.is_main_thread(id) { process.start..process.end } else { Nanos::MAX..Nanos::ZERO };
            timelines.push(Timeline { life, ..Timeline::default() });
            threads_by_process[thread.process as usize].push(id);
        }
        for event in &recording.events {
            let is_data = event.action.file().is_some_and(|file| is_data.get(file as usize) == Some(&true));
            timelines[event.thread as usize].push(event, is_data);
        }
        // Without page faults, a mapping is the only sign of a read. Beside other signs, it may read nothing.
        let shows_bytes = timelines.iter().any(|timeline| timeline.reads > 0);
        if !shows_bytes {
            for timeline in &mut timelines {
                let maps = timeline.accesses.iter().filter(|event| matches!(event.action, Action::Map { .. }));
                timeline.reads = maps.count() as u64;
            }
        }
        let main_thread = |threads: &Vec<ThreadId>| threads.iter().copied().find(|&id| recording.is_main_thread(id));
        let main_threads = threads_by_process.iter().map(main_thread).collect();
        Self { recording, timelines, threads_by_process, main_threads }
    }

    pub fn of(&self, thread: ThreadId) -> &Timeline<'a> {
        &self.timelines[thread as usize]
    }

    pub fn processes(&self) -> impl Iterator<Item = ProcessId> + use<> {
        0..self.threads_by_process.len() as ProcessId
    }

    pub fn process_of(&self, thread: ThreadId) -> ProcessId {
        self.recording.threads[thread as usize].process
    }

    pub fn threads_of(&self, process: ProcessId) -> &[ThreadId] {
        &self.threads_by_process[process as usize]
    }

    pub fn main_thread(&self, process: ProcessId) -> Option<ThreadId> {
        *self.main_threads.get(process as usize)?
    }

    /// The threads of a process that read data.
    pub fn readers_in(&self, process: ProcessId) -> Vec<ThreadId> {
        self.threads_of(process).iter().copied().filter(|&thread| self.of(thread).reads > 0).collect()
    }

    /// A timeline with only the writes of the other threads of this thread's process.
    pub fn other_writers(&self, thread: ThreadId) -> Timeline<'a> {
        let others = self.threads_of(self.process_of(thread)).iter().copied().filter(|&other| other != thread);
        Timeline { writes: self.gather(&Vec::from_iter(others), |other| &other.writes), ..Timeline::default() }
    }

    pub fn reads_of(&self, threads: &[ThreadId]) -> u64 {
        threads.iter().map(|&thread| self.of(thread).reads).sum()
    }

    /// One kind of events of several threads, in the order of their starts.
    pub fn gather(
        &self,
        threads: &[ThreadId],
        kind: impl for<'t> Fn(&'t Timeline<'a>) -> &'t Vec<&'a Event>,
    ) -> Vec<&'a Event> {
        let mut events: Vec<&Event> = threads.iter().flat_map(|&thread| kind(self.of(thread))).copied().collect();
        events.sort_by_key(|event| event.start);
        events
    }
}

impl<'a> Timeline<'a> {
    fn push(&mut self, event: &'a Event, is_data: bool) {
        self.life = self.life.start.min(event.start)..self.life.end.max(event.end());
        match event.action {
            Action::Wait { .. } => self.waits.push(event),
            Action::Wake { .. } => self.wakes.push(event),
            Action::Send { .. } => self.sends.push(event),
            Action::Receive { .. } => self.receives.push(event),
            Action::CpuTime { .. } => self.cpu_samples.push(event),
            Action::Step => self.marked_steps.push(event),
            Action::Write(_) | Action::Sync { .. } | Action::Rename { .. } => self.writes.push(event),
            Action::Open { mode, .. } if mode.creates => self.writes.push(event),
            Action::Read(_) | Action::Fault { .. } if is_data => {
                self.reads += 1;
                self.accesses.push(event);
            }
            Action::Open { .. }
            | Action::Close { .. }
            | Action::Lookup { .. }
            | Action::Map { .. }
            | Action::Advise { .. }
                if is_data =>
            {
                self.accesses.push(event);
            }
            _ => {}
        }
    }

    pub fn access_spans(&self) -> Vec<Span> {
        self.accesses.iter().map(|event| span_of(event)).collect()
    }

    /// The time in `window` from the first call of a checkpoint to its last.
    pub fn checkpoint_time(&self, window: &Span) -> Nanos {
        let writes = within(&self.writes, window);
        let (Some(first), Some(last)) = (writes.first(), writes.last()) else { return Nanos::ZERO };
        let weight = |event: &&Event| match event.action {
            Action::Write(transfer) => transfer.bytes,
            Action::Sync { .. } => MIN_CHECKPOINT_BYTES,
            _ => 0,
        };
        if writes.iter().map(weight).fold(0, u64::saturating_add) < MIN_CHECKPOINT_BYTES {
            return Nanos::ZERO;
        }
        length(&(first.start..last.end().min(window.end)))
    }
}

/// The bytes that an access loaded.
pub fn bytes_loaded(event: &Event) -> u64 {
    match event.action {
        Action::Read(transfer) => transfer.bytes,
        Action::Fault { .. } => FAULT_BYTES,
        _ => 0,
    }
}

pub fn has_reads(accesses: &[&Event], window: &Span) -> bool {
    within(accesses, window).iter().any(|event| bytes_loaded(event) > 0)
}

pub fn channel(event: &Event) -> Option<Channel> {
    match event.action {
        Action::Wait { on, .. } => Some(on),
        _ => None,
    }
}

pub fn waits_on(event: &Event, on: Channel) -> bool {
    channel(event) == Some(on)
}

/// The time that a wait spent inside its calls.
pub fn blocked(event: &Event) -> Nanos {
    match event.action {
        Action::Wait { blocked, .. } => blocked,
        _ => Nanos::ZERO,
    }
}

/// The pipe of a send or a receive. It is 0 for a socket.
pub fn pipe_of(event: &Event) -> u32 {
    match event.action {
        Action::Send { pipe, .. } | Action::Receive { pipe, .. } => pipe,
        _ => 0,
    }
}
