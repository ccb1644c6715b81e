//! Finds what the job takes from its files at a time: whole files, samples, chunks or blocks of bytes.

use super::accesses::{Accesses, Call, Request, Run, Visit};
use super::formats::FormatFacts;
use super::job::Job;
use super::numbers::{is_near, quantile, share_of, weighted_quantile};
use super::order;
use super::source::Source;
use crate::base::units::Nanos;
use crate::infer::files::FAULT_AROUND_BYTES;
use crate::recording::{FileId, ThreadId};

/// A visit that reads this share of a file's wanted bytes has read the file.
const MIN_WHOLE_SHARE: f64 = 0.8;
/// Half of the runs of a reader of random samples jump back.
const MAX_BACKWARD_SHARE: f64 = 0.3;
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
}

impl Unit {
    pub fn is_whole_file(self) -> bool {
        matches!(self, Self::File | Self::Shard | Self::CutShard(_))
    }

    pub fn is_one_sample(self) -> bool {
        matches!(self, Self::File | Self::Sample | Self::Block(_))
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
        source.format.as_ref().and_then(|format| finder.by_format(format)).unwrap_or_else(|| finder.blocks())
    }

    pub fn samples_read(&self) -> f64 {
        self.arrivals.iter().map(|arrival| arrival.samples).sum()
    }

    pub fn samples_per_unit(&self) -> f64 {
        self.all_samples / self.all_units.max(1.0)
    }
}

/// Whether most bytes were read by going through files from front to back. With `may_stop`, the job may leave a file
/// in its middle.
pub fn reads_whole_files(job: &Job, source: &Source, accesses: &Accesses, may_stop: bool) -> bool {
    let may_stop = may_stop || job.is_cut_short();
    let is_whole = |visit: &&Visit| {
        let wanted = job.sizes[visit.file as usize] as f64 * source.read_share;
        let goes_forward =
            visit.jumps_back <= 2 || f64::from(visit.jumps_back) <= MAX_BACKWARD_SHARE * f64::from(visit.runs);
        goes_forward && visit.bytes as f64 >= MIN_WHOLE_SHARE * wanted
    };
    let is_begun = |visit: &&Visit| visit.runs == 1 && accesses.runs[visit.first_run as usize].start == 0;
    // Each worker leaves at most its last few files unfinished.
    let readers = (job.pace.workers.value.max(1) * job.ranks) as usize;
    let unfinished = || accesses.visits.iter().filter(|visit| !is_whole(visit) && is_begun(visit));
    let sum = |visits: &mut dyn Iterator<Item = &Visit>| visits.map(|visit| visit.bytes as f64).sum::<f64>();
    let mut bytes = sum(&mut accesses.visits.iter().filter(is_whole));
    if may_stop {
        bytes += sum(&mut unfinished().rev().take(readers.saturating_mul(4)));
    }
    bytes > 0.0 && bytes >= MIN_WHOLE_SHARE * accesses.bytes()
}

struct Finder<'a> {
    job: &'a Job<'a>,
    source: &'a Source,
    accesses: &'a Accesses,
    steps: f64,
}

impl Finder<'_> {
    fn whole_files(&self) -> Units {
        // A look at a file's header is no visit worth counting.
        let is_real = |visit: &&Visit| {
            visit.bytes as f64 >= 0.25 * self.source.read_share * self.job.sizes[visit.file as usize] as f64
        };
        let piece = |visit: &Visit| Piece {
            time: visit.time,
            thread: visit.thread,
            file: visit.file,
            offset: 0,
            bytes: visit.bytes,
        };
        let pieces: Vec<Piece> = self.accesses.visits.iter().filter(is_real).map(piece).collect();
        let files = self.source.lengths.len() as f64;
        let format_samples = self.source.format.as_ref().map(|format| format.samples as f64).filter(|all| *all > files);
        let per_step = pieces.len() as f64 / self.steps;
        let is_whole_number = per_step >= 8.0 || is_near(per_step, per_step.round(), 0.1);
        if self.steps == 0.0 || (per_step >= MIN_PIECES_PER_STEP && (is_whole_number || format_samples.is_none())) {
            let unit = if self.steps == 0.0 && format_samples.is_some() { Unit::Shard } else { Unit::File };
            let arrivals = pieces.iter().map(|piece| arrival(piece, 1.0)).collect();
            return Units { unit, pieces, arrivals, all_units: files, all_samples: files };
        }
        let wanted_bytes = self.source.bytes() * self.source.read_share;
        let step_bytes = self.accesses.bytes() / self.steps;
        let (unit, all_samples) = match format_samples {
            Some(samples) if wanted_bytes / samples <= 1.1 * step_bytes => (Unit::Shard, samples),
            _ => {
                let bytes = (step_bytes / USUAL_BATCH).max(1.0) as u64;
                (Unit::CutShard(bytes), self.source.bytes() / bytes as f64)
            }
        };
        Units {
            unit,
            pieces,
            arrivals: self.arrivals_by_bytes(wanted_bytes / all_samples),
            all_units: files,
            all_samples,
        }
    }

    /// The job's reads as the format's samples or chunks, if wlrun would read those as the job did.
    fn by_format(&self, format: &FormatFacts) -> Option<Units> {
        let all_samples = format.samples as f64;
        let narrowing = if format.is_table { self.source.read_share } else { 1.0 };
        let sample_bytes = format.sample_ranges.iter().sum::<f64>() * narrowing;
        let longest = *format.sample_ranges.first().filter(|longest| **longest > 0.0)?;
        let stored_sample = self.source.bytes() * self.source.read_share / all_samples;
        let typical = self.typical_run();
        let main_runs = || self.accesses.runs.iter().filter(|run| run.len() as f64 >= 0.5 * typical);
        let samples =
            |pieces, arrivals| Units { unit: Unit::Sample, pieces, arrivals, all_units: all_samples, all_samples };

        if let Some(chunk) = format.samples_per_chunk.filter(|chunk| *chunk > 1).map(|chunk| chunk as f64) {
            let chunks_read = self.accesses.bytes() / (chunk * stored_sample);
            let reads_chunk_for_sample = sample_bytes >= 0.7 * chunk * stored_sample;
            let reads_chunks =
                typical >= 0.7 * if reads_chunk_for_sample { longest * narrowing } else { chunk * longest };
            let wants_one_sample = reads_chunk_for_sample && self.steps > 0.0 && chunks_read >= 2.0 * self.steps;
            if reads_chunks && typical <= 1.5 * chunk * stored_sample && !wants_one_sample {
                let pieces = main_runs().map(piece).collect();
                let arrivals = self.arrivals_by_bytes(stored_sample);
                return Some(Units {
                    unit: Unit::Chunk,
                    pieces,
                    arrivals,
                    all_units: all_samples / chunk,
                    all_samples,
                });
            }
        }
        if self.accesses.is_mapped() {
            // Page faults are too coarse to refute the format, unless the job touches far more than a sample at a time.
            let pieces: Vec<Piece> = self.accesses.runs.iter().map(piece).collect();
            let is_in_order = self.goes_forward(&pieces);
            let count = |piece: &Piece| if is_in_order { piece.bytes as f64 / stored_sample } else { 1.0 };
            let arrivals = pieces.iter().map(|piece| arrival(piece, count(piece))).collect();
            let usual = quantile(pieces.iter().map(|piece| piece.bytes as f64), 0.5)?;
            let fits = is_in_order
                || usual <= 2.0 * (format.max_sample_bytes as f64).max(longest) + 4.0 * FAULT_AROUND_BYTES as f64;
            return fits.then(|| samples(pieces, arrivals));
        }
        if longest < 0.95 * sample_bytes / narrowing || self.source.is_chunked_folder || format.is_table {
            let pieces: Vec<Piece> = main_runs().map(piece).collect();
            let is_in_order = typical > longest && sample_bytes <= 1.5 * stored_sample && self.goes_forward(&pieces);
            let fits = self.source.is_chunked_folder || is_in_order || is_near(typical, longest, 0.35);
            return fits.then(|| samples(pieces, self.arrivals_by_bytes(sample_bytes)));
        }
        let is_sample =
            |run: &&Run| run.len() >= format.min_sample_bytes.min(longest as u64) / 2 && !self.is_header(run);
        let pieces: Vec<Piece> = self.accesses.runs.iter().filter(is_sample).map(piece).collect();
        let longest_sample = 1.5 * (format.max_sample_bytes as f64).max(longest) + BUFFER_BYTES as f64;
        let count = |piece: &Piece| match piece.bytes as f64 {
            bytes if bytes > longest_sample => (bytes / sample_bytes).round(),
            _ => 1.0,
        };
        let arrivals: Vec<Arrival> = pieces.iter().map(|piece| arrival(piece, count(piece))).collect();
        let counted: f64 = arrivals.iter().map(|arrival| arrival.samples).sum();
        let are_single = counted <= 1.3 * pieces.len() as f64 || self.goes_forward(&pieces);
        let fits = are_single && is_near(counted * sample_bytes, self.accesses.bytes(), 0.2);
        fits.then(|| samples(pieces, arrivals))
    }

    /// The job's reads as ranges of one size.
    fn blocks(&self) -> Units {
        let accesses = self.accesses;
        let mean_run = accesses.bytes() / accesses.runs.len().max(1) as f64;
        let is_record = |run: &&Run| !self.is_header(run) && run.len() as f64 >= mean_run / 16.0;
        let mut pieces: Vec<Piece> = accesses.runs.iter().filter(is_record).map(piece).collect();
        let visits = accesses.visits.len();
        let opens_each_time = accesses.opens.len() >= visits && visits >= self.source.files.len().max(32);
        if pieces.is_empty() || (opens_each_time && pieces.len() <= 3 * visits && visits as f64 >= 2.0 * self.steps) {
            let first_run = |visit: &Visit| accesses.runs[visit.first_run as usize];
            let has_data = |visit: &&Visit| visit.bytes as f64 >= mean_run / 16.0;
            let whole_visit = |visit: &Visit| Piece { bytes: visit.bytes, ..piece(&first_run(visit)) };
            if pieces.is_empty() || pieces.len() > visits {
                pieces = accesses.visits.iter().filter(has_data).map(whole_visit).collect();
            }
        }
        let usual = quantile(pieces.iter().map(|piece| piece.bytes as f64), 0.5).unwrap_or(1.0);
        let is_uniform = share_of(&pieces, |piece| piece.bytes as f64 == usual) >= 0.6;
        let is_streamed = (pieces.len() as f64) < MIN_PIECES_PER_STEP * self.steps;
        let is_touched = accesses.is_mapped() && usual <= FAULT_AROUND_BYTES as f64;
        let bytes = match () {
            () if is_streamed && !is_touched => accesses.bytes() / self.steps,
            () if is_touched => PAGE_BYTES as f64,
            () if is_uniform => usual,
            () => accesses.bytes() / pieces.len().max(1) as f64,
        };
        let bytes = (bytes.round() as u64).max(1);
        let count =
            |piece: &Piece| if is_uniform && !is_touched { (piece.bytes as f64 / usual).round().max(1.0) } else { 1.0 };
        let arrivals = if is_streamed && !is_touched {
            self.arrivals_by_bytes(bytes as f64)
        } else {
            pieces.iter().map(|piece| arrival(piece, count(piece))).collect()
        };
        let all_units = self.source.lengths.iter().map(|len| len.div_ceil(bytes) as f64).sum();
        Units { unit: Unit::Block(bytes), pieces, arrivals, all_units, all_samples: all_units }
    }

    /// The usual units for files that the job mapped, if the recording lacks the page faults.
    fn unseen(&self) -> Units {
        let files = self.source.lengths.len() as f64;
        let piece = |map: &Call| Piece { time: map.time, thread: map.thread, file: map.file, offset: 0, bytes: 0 };
        let maps = &self.accesses.maps;
        if self.steps == 0.0 || (files >= 32.0 && maps.len() as f64 >= self.steps) {
            let pieces: Vec<Piece> = maps.iter().map(piece).collect();
            let arrivals = pieces.iter().map(|piece| arrival(piece, 1.0)).collect();
            return Units { unit: Unit::File, pieces, arrivals, all_units: files, all_samples: files };
        }
        let (unit, all_samples) = match &self.source.format {
            Some(format) => (Unit::Sample, format.samples as f64),
            None => (Unit::Block(PAGE_BYTES), (self.source.bytes() / PAGE_BYTES as f64).ceil()),
        };
        Units { unit, pieces: Vec::new(), arrivals: Vec::new(), all_units: all_samples, all_samples }
    }

    /// The length of the run that the middle byte lies in.
    fn typical_run(&self) -> f64 {
        weighted_quantile(self.accesses.runs.iter().map(|run| (run.len() as f64, run.len() as f64)), 0.5).unwrap_or(0.0)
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

    fn goes_forward(&self, pieces: &[Piece]) -> bool {
        order::forward_share(self.job, self.source, pieces) >= order::MIN_FORWARD_SHARE
    }

    fn arrivals_by_bytes(&self, sample_bytes: f64) -> Vec<Arrival> {
        let arrival = |request: &Request| Arrival {
            time: request.time,
            thread: request.thread,
            samples: request.bytes as f64 / sample_bytes.max(f64::MIN_POSITIVE),
        };
        self.accesses.requests.iter().map(arrival).collect()
    }
}

fn piece(run: &Run) -> Piece {
    Piece { time: run.time, thread: run.thread, file: run.file, offset: run.start, bytes: run.len() }
}

fn arrival(piece: &Piece, samples: f64) -> Arrival {
    Arrival { time: piece.time, thread: piece.thread, samples }
}
