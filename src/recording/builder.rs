//! Collects a tool's events into a [`Recording`].

use std::collections::HashMap;

use super::{Ending, Event, File, FileId, MAX_EVENTS, Process, ProcessId, Recording, Thread, ThreadId, Tool};
use crate::base::units::Nanos;

/// Numbers files and threads as they appear, and puts the events in order at the end.
pub struct Builder {
    /// Until [`Builder::finish`], its times may count from any moment.
    pub recording: Recording,
    files: HashMap<String, FileId>,
    threads: HashMap<(ProcessId, u32), ThreadId>,
}

impl Builder {
    pub fn new(tool: Tool) -> Self {
        Self { recording: Recording { tool, ..Recording::default() }, files: HashMap::new(), threads: HashMap::new() }
    }

    pub fn file(&mut self, path: &str) -> FileId {
        if let Some(&file) = self.files.get(path) {
            return file;
        }
        let file = self.recording.files.len() as FileId;
        self.recording.files.push(File { path: path.into(), ..File::default() });
        self.files.insert(path.into(), file);
        file
    }

    /// Makes `path` a second name of `file`.
    pub fn alias(&mut self, path: &str, file: FileId) {
        self.files.insert(path.into(), file);
    }

    /// Adds a process. Its `end` grows to cover its events.
    pub fn add_process(&mut self, process: Process) -> ProcessId {
        self.recording.processes.push(process);
        (self.recording.processes.len() - 1) as ProcessId
    }

    pub fn thread(&mut self, process: ProcessId, tid: u32) -> ThreadId {
        let threads = &mut self.recording.threads;
        *self.threads.entry((process, tid)).or_insert_with(|| {
            threads.push(Thread { process, tid });
            (threads.len() - 1) as ThreadId
        })
    }

    /// Events may come in any order. If there are too many, the latest ones are left out, so that all threads end together.
    pub fn push(&mut self, event: Event) {
        let process = self.recording.threads[event.thread as usize].process;
        let end = &mut self.recording.processes[process as usize].end;
        *end = event.end().max(*end);
        self.recording.events.push(event);
        if self.recording.events.len() >= MAX_EVENTS + MAX_EVENTS / 4 {
            self.keep_earliest();
        }
    }

    fn keep_earliest(&mut self) {
        self.recording.events.sort_by_key(|event| event.start);
        if self.recording.events.len() > MAX_EVENTS {
            self.recording.events.truncate(MAX_EVENTS);
            self.recording.coverage.ending = Ending::Full;
        }
    }

    /// Sorts the events, and makes the earliest moment time 0.
    pub fn finish(mut self) -> Recording {
        self.keep_earliest();
        let mut recording = self.recording;
        let process_starts = recording.processes.iter().map(|process| process.start);
        let origin =
            process_starts.chain(recording.events.first().map(|event| event.start)).min().unwrap_or(Nanos::ZERO);
        for event in &mut recording.events {
            event.start = event.start.saturating_sub(origin);
        }
        for process in &mut recording.processes {
            process.end = process.end.max(process.start).saturating_sub(origin);
            process.start = process.start.saturating_sub(origin);
        }
        recording.coverage.blind_spots.sort();
        recording.coverage.blind_spots.dedup();
        recording
    }
}
