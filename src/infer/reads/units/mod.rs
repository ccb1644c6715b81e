//! Finds what the job takes from its files at a time: whole files, samples, chunks or blocks of bytes.

mod aligned;
mod by_format;
mod ranges;
mod whole_files;

pub use whole_files::reads_whole_files;

use super::accesses::{Accesses, Call, Request, Run};
use super::job::Job;
use super::source::Source;
use crate::base::units::Nanos;
use crate::recording::{FileId, ThreadId};

/// With fewer pieces than this for each step, a piece feeds several steps.
const MIN_PIECES_PER_STEP: f64 = 0.75;
/// The batch that is assumed if only a batch's bytes are known.
pub const USUAL_BATCH: f64 = 32.0;
/// A buffered reader may read this much more than it needs.
const BUFFER_BYTES: u64 = 8 << 10;
/// The size of a sample in a mapped file of no known format, if a sample causes only one page fault.
const PAGE_BYTES: u64 = 4096;

/// What one entry of the model's stream is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    /// A whole file, which is one sample.
    File,
    /// A whole file, whose samples the format tells.
    Shard,
    /// A whole file, which is cut into samples of this many bytes.
    CutShard(u64),
    Sample,
    Chunk,
    /// A range of this many bytes, which is one sample.
    Block(u64),
    /// The same, but without the short last range of each file.
    Record(u64),
}

/// One unit, or several in a row, as the job read it.
#[derive(Clone, Copy)]
pub struct Piece {
    pub time: Nanos,
    pub thread: ThreadId,
    pub file: FileId,
    pub offset: u64,
    pub bytes: u64,
}

/// Samples that a thread has read.
#[derive(Clone, Copy)]
pub struct Arrival {
    pub time: Nanos,
    pub thread: ThreadId,
    pub samples: f64,
}

/// A dataset's reads, as units of the model. The lists are in the order of time.
pub struct Units {
    pub unit: Unit,
    pub pieces: Vec<Piece>,
    pub arrivals: Vec<Arrival>,
    /// The units and the samples that the whole dataset has.
    pub all_units: f64,
    pub all_samples: f64,
    /// Whether two pieces at one place are one unit that is read twice. That does not hold for samples that share a
    /// chunk, and page faults miss the second read.
    pub shows_repeats: bool,
    /// The job takes only one of every `stride` units.
    pub stride: u64,
}

impl Unit {
    pub fn is_whole_file(self) -> bool {
        matches!(self, Self::File | Self::Shard | Self::CutShard(_))
    }

    pub fn is_one_sample(self) -> bool {
        matches!(self, Self::File | Self::Sample | Self::Block(_) | Self::Record(_))
    }
}

impl Units {
    /// `steps` is the number of steps that these reads feed, on all ranks together.
    pub fn find(job: &Job, source: &Source, accesses: &Accesses, steps: f64) -> Self {
        let finder = Finder { job, source, accesses, steps };
        if accesses.is_mapped() && accesses.lacks_faults() {
            return finder.unseen();
        }
        if !source.is_chunked_folder && reads_whole_files(job, source, accesses, steps > 0.0) {
            return finder.whole_files();
        }
        let by_format = || finder.by_format(source.format.as_ref()?);
        finder.aligned_blocks().or_else(by_format).unwrap_or_else(|| finder.ranges())
    }

    pub fn samples_read(&self) -> f64 {
        self.arrivals.iter().map(|arrival| arrival.samples).sum()
    }

    pub fn samples_per_unit(&self) -> f64 {
        self.all_samples / self.all_units.max(1.0)
    }
}

struct Finder<'a> {
    job: &'a Job<'a>,
    source: &'a Source,
    accesses: &'a Accesses,
    steps: f64,
}

impl Finder<'_> {
    /// The usual units for files that the job mapped, if the recording lacks the page faults.
    fn unseen(&self) -> Units {
        let files = self.source.lengths.len() as f64;
        let piece = |map: &Call| Piece { time: map.time, thread: map.thread, file: map.file, offset: 0, bytes: 0 };
        let maps = &self.accesses.maps;
        if self.steps == 0.0 || (files >= 32.0 && maps.len() as f64 >= self.steps) {
            let pieces: Vec<Piece> = maps.iter().map(piece).collect();
            let arrivals = pieces.iter().map(|piece| arrival(piece, 1.0)).collect();
            return Units {
                unit: Unit::File,
                pieces,
                arrivals,
                all_units: files,
                all_samples: files,
                shows_repeats: true,
                stride: 1,
            };
        }
        let (unit, all_samples) = match &self.source.format {
            Some(format) => (Unit::Sample, format.samples as f64),
            None => (Unit::Block(PAGE_BYTES), (self.source.bytes() / PAGE_BYTES as f64).ceil()),
        };
        Units {
            unit,
            pieces: Vec::new(),
            arrivals: Vec::new(),
            all_units: all_samples,
            all_samples,
            shows_repeats: false,
            stride: 1,
        }
    }

    /// Whether a run is a look into a header or an index, right after an open and before one or two longer runs.
    fn is_header(&self, run: &Run) -> bool {
        let visit = &self.accesses.visits[run.visit as usize];
        let first = &self.accesses.runs[visit.first_run as usize];
        std::ptr::eq(first, run)
            && (2..=3).contains(&visit.runs)
            && run.len() <= BUFFER_BYTES
            && visit.bytes / 2 > run.len()
    }

    fn arrivals_by_bytes(&self, sample_bytes: f64) -> Vec<Arrival> {
        let arrival = |request: &Request| Arrival {
            time: request.time,
            thread: request.thread,
            samples: request.bytes as f64 / sample_bytes.max(f64::MIN_POSITIVE),
        };
        // A reader of a table starts with the end of the file, which holds no samples.
        let is_footer = |(position, request): &(usize, &Request)| {
            let run = &self.accesses.runs[request.run as usize];
            let visit = &self.accesses.visits[run.visit as usize];
            self.source.is_table()
                && visit.first_request as usize == *position
                && run.start > 0
                && run.end == self.job.sizes[run.file as usize]
        };
        self.accesses
            .requests
            .iter()
            .enumerate()
            .filter(|request| !is_footer(request))
            .map(|(_, request)| arrival(request))
            .collect()
    }
}

fn piece(run: &Run) -> Piece {
    Piece { time: run.time, thread: run.thread, file: run.file, offset: run.start, bytes: run.len() }
}

fn arrival(piece: &Piece, samples: f64) -> Arrival {
    Arrival { time: piece.time, thread: piece.thread, samples }
}
