//! The requests that PyTorch makes on the files of a checkpoint, as `strace` shows them for PyTorch 2.13.
//!
//! The files have the lengths and the framing of the real ones, but all their bytes are generated payload.

use std::ops::Range;

use super::estimate::Estimate;
use super::extent::{Extent, Part, Rows};
use super::layout::Progress;
use crate::lang::spec::{Checkpoint, CheckpointLayout, Component, TensorRun};

/// Python reads and writes through a buffer of one block.
pub const PYTHON_BUFFER: u64 = 4096;
/// In a distributed checkpoint, each shard is a ZIP archive with this many bytes before its data and after it.
const SHARD_HEADER: u64 = 704;
const SHARD_TRAILER: u64 = 873;
/// The reader of such an archive seeks to these distances from its end, and then to its pickle.
const SEEKS_FROM_SHARD_END: [u64; 7] = [PYTHON_BUFFER, 22, 42, 98, 561, 727, 857];
const SHARD_PICKLE_OFFSET: u64 = 240;
/// `torch.save` writes one archive: a pickle, each tensor behind a header, and a directory.
const TENSOR_HEADER: u64 = 64;
const SEEKS_FROM_ARCHIVE_END: [u64; 4] = [PYTHON_BUFFER, 22, 42, 98];
/// These lengths are a fixed part, and a part for each tensor.
const PICKLE: (u64, u64) = (330, 125);
const DIRECTORY: (u64, u64) = (700, 58);
const METADATA: (u64, u64) = (525, 230);

const THE_FILE: Rows = Rows { first: 0, count: 1 };

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Archive,
    Shards,
    /// The `.metadata` of a distributed checkpoint, which has no tensors.
    Metadata,
}

/// One file of a checkpoint that is not `flat`. The file, or the part that holds one component, counts as one sample.
#[derive(Clone, Debug)]
pub struct TensorFile {
    kind: Kind,
    runs: Vec<TensorRun>,
    /// The offset of the first tensor's header.
    start: u64,
    pub len: u64,
}

/// The bytes of a tensor with its framing, and the bytes of its data.
struct Record {
    span: Range<u64>,
    data: Range<u64>,
}

impl TensorFile {
    /// Returns `None` for a `flat` checkpoint.
    pub fn of(checkpoint: &Checkpoint, file: u64) -> Option<Self> {
        let kind = match checkpoint.layout {
            CheckpointLayout::Flat => return None,
            CheckpointLayout::TorchSave => Kind::Archive,
            CheckpointLayout::Distributed if Some(file) == checkpoint.metadata_file() => {
                let len = METADATA.0 + METADATA.1 * checkpoint.shard_count();
                return Some(Self { kind: Kind::Metadata, runs: Vec::new(), start: 0, len });
            }
            CheckpointLayout::Distributed => Kind::Shards,
        };
        let mut file = Self { kind, runs: checkpoint.tensors_in(file), start: 0, len: 0 };
        file.len = file.runs.iter().map(|run| run.count * file.span(run)).sum();
        if kind == Kind::Archive {
            file.start = PICKLE.0 + PICKLE.1 * file.tensors();
            file.len += file.start + file.directory_bytes();
        }
        Some(file)
    }

    fn tensors(&self) -> u64 {
        self.runs.iter().map(|run| run.count).sum()
    }

    fn directory_bytes(&self) -> u64 {
        DIRECTORY.0 + DIRECTORY.1 * self.tensors()
    }

    /// The bytes before each tensor's data, and after it.
    fn framing(&self) -> (u64, u64) {
        if self.kind == Kind::Shards { (SHARD_HEADER, SHARD_TRAILER) } else { (TENSOR_HEADER, 0) }
    }

    fn span(&self, run: &TensorRun) -> u64 {
        let (header, trailer) = self.framing();
        header + run.bytes + trailer
    }

    /// Each run of tensors, with the number and the offset of its first tensor.
    fn placed_runs(&self) -> impl Iterator<Item = (&TensorRun, u64, u64)> {
        self.runs.iter().scan((0, self.start), |(tensor, offset), run| {
            let placed = (run, *tensor, *offset);
            *tensor += run.count;
            *offset += run.count * self.span(run);
            Some(placed)
        })
    }

    fn record(&self, tensor: u64) -> Record {
        let (run, first, offset) =
            self.placed_runs().find(|(run, first, _)| tensor < first + run.count).expect("the file has the tensor");
        let start = offset + (tensor - first) * self.span(run);
        let data = start + self.framing().0;
        Record { span: start..start + self.span(run), data: data..data + run.bytes }
    }

    /// The part of the file that holds a component, if it has any of the component's tensors.
    pub fn part_with(&self, component: Component) -> Option<Part> {
        let mut runs = self.placed_runs().filter(|(run, ..)| run.component == component).peekable();
        let offset = runs.peek()?.2;
        Some(Part::Bytes { offset, len: runs.map(|(run, ..)| run.count * self.span(run)).sum() })
    }

    /// The runs in a part, each with the number of its first tensor.
    fn runs_in(&self, part: Part) -> impl Iterator<Item = (&TensorRun, u64)> {
        let range = if let Part::Bytes { offset, len } = part { offset..offset + len } else { 0..self.len };
        self.placed_runs().filter(move |(.., offset)| range.contains(offset)).map(|(run, first, _)| (run, first))
    }

    /// Appends the requests that read or write the next tensor of a part.
    pub(super) fn extents(&self, part: Part, writes: bool, progress: &mut Progress, out: &mut Vec<Extent>) {
        let tensors = self.runs_in(part).map(|(run, first)| first..first + run.count).reduce(|a, b| a.start..b.end);
        match tensors {
            Some(tensors) => {
                self.requests_for(tensors.start + progress.rows, writes, out);
                progress.rows += 1;
                progress.is_done = tensors.start + progress.rows == tensors.end;
            }
            None => {
                out.push(Extent::toward(THE_FILE, 0, self.len, 0));
                progress.is_done = true;
            }
        }
        if progress.is_done {
            out.last_mut().expect("a request was appended").close();
        }
    }

    fn requests_for(&self, tensor: u64, writes: bool, out: &mut Vec<Extent>) {
        let Record { span, data } = self.record(tensor);
        let request = |start: u64, end: u64, payload: u64| Extent::toward(THE_FILE, start, end.min(self.len), payload);
        let buffer_at = |start: u64| request(start, start + PYTHON_BUFFER, 0);
        let payload = data.end - data.start;
        match (self.kind, writes) {
            (Kind::Shards, true) if span.end - span.start <= PYTHON_BUFFER => {
                return out.push(request(span.start, span.end, payload));
            }
            (Kind::Shards, true) => {
                let header = request(span.start, data.start, 0);
                return out.extend([header, request(data.start, data.end, payload), request(data.end, span.end, 0)]);
            }
            (_, true) => {
                out.push(request(if tensor == 0 { 0 } else { span.start }, span.end, payload));
                if tensor + 1 == self.tensors() {
                    out.push(request(span.end, self.len, 0));
                }
                return;
            }
            // The reader's seeks stay inside the buffer that holds a small shard.
            (Kind::Shards, false) if span.end - span.start <= PYTHON_BUFFER => {}
            (Kind::Shards, false) => {
                out.extend([buffer_at(span.start), buffer_at(span.start)]);
                out.extend(SEEKS_FROM_SHARD_END.map(|back| buffer_at(span.end.saturating_sub(back).max(span.start))));
                out.push(buffer_at(span.start + SHARD_PICKLE_OFFSET));
            }
            (_, false) if tensor == 0 => {
                out.extend([buffer_at(0), buffer_at(0)]);
                out.extend(SEEKS_FROM_ARCHIVE_END.map(|back| buffer_at(self.len.saturating_sub(back))));
                out.push(request(self.len - self.directory_bytes(), self.len, 0));
                out.push(request(0, self.start.max(PYTHON_BUFFER), 0));
            }
            (_, false) => {}
        }
        // The read of a tensor's header fills the buffer, which so holds the start of the data.
        let buffered = data.end.min(span.start + PYTHON_BUFFER);
        out.push(request(span.start, span.start + PYTHON_BUFFER, buffered - data.start));
        if buffered < data.end {
            out.push(request(buffered, data.end, data.end - buffered));
        }
    }

    /// The bytes and the requests of a part. The tensors inside a run all cost the same, so only three are walked.
    pub fn estimate(&self, part: Part, writes: bool, request: u64) -> Estimate {
        let mut estimate = Estimate::default();
        if self.kind == Kind::Metadata {
            estimate.add_extent(&Extent::toward(THE_FILE, 0, self.len, 0), 1.0, request);
        }
        let mut extents = Vec::new();
        for (run, first) in self.runs_in(part) {
            let inner = run.count.saturating_sub(2);
            let walked = [(first, 1), (first + 1, inner), (first + run.count - 1, run.count - 1 - inner)];
            for (tensor, times) in walked.into_iter().filter(|(_, times)| *times > 0) {
                self.requests_for(tensor, writes, &mut extents);
                extents.drain(..).for_each(|extent| estimate.add_extent(&extent, times as f64, request));
            }
        }
        estimate
    }
}
