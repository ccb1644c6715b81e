//! Writes the recording and the pace of a small job, in which one thing happens after another.

use crate::base::random::{Key, Permutation};
use crate::base::units::Nanos;
use crate::infer::files::{self, Glob};
use crate::infer::outline::{Block, Evidence, Known};
use crate::infer::pace::{Loop, Pace, Step, Worker};
use crate::infer::reads::formats::{Absent, FormatFacts, Formats, Survey};
use crate::infer::reads::{self, Reads};
use crate::recording::{Action, Builder, Event, FileId, OpenMode, Process, ThreadId, Tool, Transfer};

const COMPUTE: Nanos = Nanos(50_000_000);

pub struct Script {
    pub builder: Builder,
    pub pace: Pace,
    now: Nanos,
}

/// Files that are on this machine. Every glob matches files of these lengths.
pub struct Here(pub Vec<u64>, pub Option<FormatFacts>);

impl Formats for Here {
    fn enclosing_file(&self, _: &str) -> Option<String> {
        None
    }

    fn survey(&self, _: &Glob, _: &str, _: &[String]) -> Option<Survey> {
        Some(Survey { names: Vec::new(), lengths: self.0.clone(), format: self.1.clone() })
    }
}

/// A format with `samples` records of `bytes` each.
pub fn records(samples: u64, bytes: u64) -> FormatFacts {
    let sample_ranges = vec![bytes as f64];
    let word = "records".into();
    FormatFacts { word, samples, min_sample_bytes: bytes, max_sample_bytes: bytes, sample_ranges, ..Default::default() }
}

pub fn shuffled(count: u64, seed: u64) -> Vec<u64> {
    let permutation = Permutation::new(Key::new(seed, "test"), count);
    (0..count).map(|position| permutation.get(position)).collect()
}

fn known<T>(value: T) -> Known<T> {
    Known { value, evidence: Evidence::Measured }
}

impl Script {
    /// A job in which `workers` worker processes make whole batches.
    pub fn new(workers: u32) -> Self {
        let pace = Pace {
            handover: None,
            loops: Vec::new(),
            workers: known(workers),
            prefetch: known(2 * workers),
            workers_make_batches: workers > 0,
            compute: None,
            loader_cpu: None,
        };
        Self { builder: Builder::new(Tool::Wlrun), pace, now: Nanos::ZERO }
    }

    pub fn process(&mut self, rank: u32) -> ThreadId {
        let process = self.builder.add_process(Process { rank: Some(rank), ..Process::default() });
        self.builder.thread(process, 0)
    }

    /// Starts the loop of rank 0 unless it runs already, and gives it new workers. Returns their positions.
    pub fn start_workers(&mut self) -> Vec<usize> {
        if self.pace.loops.is_empty() {
            let consumer = self.process(0);
            self.pace.loops.push(Loop { rank: 0, consumer, start: self.now, steps: Vec::new(), workers: Vec::new() });
        }
        let count = self.pace.workers.value.max(1);
        let start = |_| {
            let thread = if self.pace.workers.value == 0 { self.pace.loops[0].consumer } else { self.process(0) };
            self.pace.loops[0].workers.push(Worker { threads: vec![thread], batches: Vec::new() });
            self.pace.loops[0].workers.len() - 1
        };
        (0..count).map(start).collect()
    }

    /// A worker loads a batch, and the loop computes on it.
    pub fn step(&mut self, worker: usize, load: impl FnOnce(&mut Self, ThreadId)) {
        let start = self.now;
        load(self, self.pace.loops[0].workers[worker].threads[0]);
        self.pace.loops[0].workers[worker].batches.push(start..self.now);
        self.pace.loops[0].steps.push(Step { start, wait: self.now - start, compute: COMPUTE });
        self.pace.compute = Some(known(COMPUTE));
        self.now += COMPUTE;
    }

    /// New workers take turns to load batches of `items`.
    pub fn epoch(&mut self, items: &[u64], batch: usize, mut load: impl FnMut(&mut Self, ThreadId, u64)) {
        for (items, worker) in items.chunks_exact(batch).zip(self.start_workers().into_iter().cycle()) {
            self.step(worker, |script, thread| items.iter().for_each(|item| load(script, thread, *item)));
        }
    }

    pub fn file(&mut self, path: &str, size: u64) -> FileId {
        let file = self.builder.file(path);
        self.builder.recording.files[file as usize].size = Some(size);
        file
    }

    pub fn push(&mut self, thread: ThreadId, action: Action) {
        self.now += Nanos(1000);
        self.builder.push(Event { start: self.now, duration: Nanos::ZERO, thread, action });
    }

    pub fn open(&mut self, thread: ThreadId, file: FileId) {
        self.push(thread, Action::Open { file, mode: OpenMode { reads: true, ..OpenMode::default() } });
    }

    /// Reads a range, or what the file has of it, in requests of `request_size`.
    pub fn read(&mut self, thread: ThreadId, file: FileId, range: std::ops::Range<u64>, request_size: u32) {
        let end = range.end.min(self.builder.recording.file(file).size.unwrap());
        for offset in (range.start..end).step_by(request_size as usize) {
            let bytes = (end - offset).min(request_size.into());
            self.push(thread, Action::Read(Transfer { file, offset, bytes, request_size, requests: 1 }));
        }
    }

    /// Reads a whole file of `size` bytes, as Pillow does.
    pub fn picture(&mut self, thread: ThreadId, path: &str, size: u64) {
        let file = self.file(path, size);
        self.open(thread, file);
        self.read(thread, file, 0..4096, 4096);
        self.read(thread, file, 4096..size, 65_536);
        self.push(thread, Action::Close { file });
    }

    pub fn model(self, formats: &dyn Formats) -> Reads {
        let recording = self.builder.finish();
        reads::model(&recording, &files::classify(&recording, &[]), &self.pace, formats)
    }

    /// The phases, if the files are not on this machine.
    pub fn phases(self) -> String {
        Vec::from_iter(self.model(&Absent).phases.iter().map(spell)).join(" ")
    }
}

/// The block on one line.
pub fn spell(block: &Block) -> String {
    let fields = block.fields.iter().map(|field| format!("{} = {}", field.name, field.value));
    format!("{} {{ {} }}", block.name, Vec::from_iter(fields.chain(block.blocks.iter().map(spell))).join("; "))
}
