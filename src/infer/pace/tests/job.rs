//! Writes the recordings of small jobs. All times are in milliseconds.

use crate::base::units::Nanos;
use crate::infer::pace::{self, Pace};
use crate::recording::{
    Action, Builder, Channel, Event, OpenMode, Process, ProcessId, Recording, ThreadId, Tool, Transfer,
};

pub struct Job {
    pub builder: Builder,
    samples: usize,
}

pub fn nanos(milliseconds: f64) -> Nanos {
    Nanos::round(milliseconds * 1e6)
}

impl Job {
    pub fn new() -> Self {
        Self { builder: Builder::new(Tool::Wlrun), samples: 0 }
    }

    /// Adds a process, and returns its main thread.
    pub fn process(&mut self, parent: Option<ThreadId>, rank: Option<u32>, start: f64) -> ThreadId {
        let parent = parent.map(|thread| self.process_of(thread));
        let pid = 1000 * (self.builder.recording.processes.len() as u32 + 1);
        let process =
            self.builder.add_process(Process { pid, parent, rank, start: nanos(start), ..Process::default() });
        self.builder.thread(process, pid)
    }

    pub fn thread_beside(&mut self, other: ThreadId) -> ThreadId {
        let tid = self.builder.recording.threads.len() as u32;
        self.builder.thread(self.process_of(other), tid)
    }

    fn process_of(&self, thread: ThreadId) -> ProcessId {
        self.builder.recording.threads[thread as usize].process
    }

    pub fn push(&mut self, thread: ThreadId, start: f64, duration: f64, action: Action) {
        self.builder.push(Event { start: nanos(start), duration: nanos(duration), thread, action });
    }

    pub fn wait(&mut self, thread: ThreadId, on: Channel, start: f64, end: f64) {
        if end > start {
            self.push(thread, start, end - start, Action::Wait { on, calls: 1, blocked: nanos(end - start) });
        }
    }

    pub fn wake(&mut self, thread: ThreadId, time: f64) {
        self.push(thread, time, 0.0, Action::Wake { calls: 1 });
    }

    /// Reads `count` new files, each in `latency`, and decodes each for `decode`. Returns the end.
    pub fn load(&mut self, thread: ThreadId, mut time: f64, count: usize, latency: f64, decode: f64) -> f64 {
        for _ in 0..count {
            self.samples += 1;
            let file = self.builder.file(&format!("/data/{}", self.samples));
            let transfer = Transfer { file, offset: 0, bytes: 100_000, request_size: 100_000, requests: 1 };
            self.push(thread, time, 0.0, Action::Open { file, mode: OpenMode { reads: true, ..OpenMode::default() } });
            self.push(thread, time, latency, Action::Read(transfer));
            self.push(thread, time + latency, 0.0, Action::Close { file });
            time += latency + decode;
        }
        time
    }

    pub fn checkpoint(&mut self, thread: ThreadId, start: f64, duration: f64) {
        let file = self.builder.file("/out/model");
        let transfer = Transfer { file, offset: 0, bytes: 1 << 30, request_size: 1 << 30, requests: 1 };
        self.push(thread, start, duration, Action::Write(transfer));
    }

    /// Keeps the thread alive until `time`.
    pub fn end(&mut self, thread: ThreadId, time: f64) {
        let file = self.builder.file("/out/log");
        self.push(thread, time, 0.0, Action::Close { file });
    }

    pub fn pace(self) -> Pace {
        pace_of(&self.builder.finish())
    }
}

pub fn pace_of(recording: &Recording) -> Pace {
    let is_data: Vec<bool> = recording.files.iter().map(|file| file.path.starts_with("/data/")).collect();
    pace::find(recording, &is_data)
}

#[track_caller]
pub fn assert_compute(pace: &Pace, milliseconds: f64) {
    let found = pace.compute.expect("the job has steps").value.as_f64() / 1e6;
    assert!((found / milliseconds - 1.0).abs() < 0.02, "the compute is {found} ms, and not {milliseconds} ms");
}

pub fn step_counts(pace: &Pace) -> Vec<usize> {
    pace.loops.iter().map(|training| training.steps.len()).collect()
}
