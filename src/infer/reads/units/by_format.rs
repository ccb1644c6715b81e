//! Units for a job whose reads follow the samples or the chunks of a format that wlrun knows.

use std::collections::{HashMap, HashSet};

use super::{Arrival, BUFFER_BYTES, Finder, PAGE_BYTES, Piece, Unit, Units, arrival, piece};
use crate::infer::files::FAULT_AROUND_BYTES;
use crate::infer::numbers::{is_near, median, weighted_quantile};
use crate::infer::reads::accesses::Run;
use crate::infer::reads::formats::FormatFacts;
use crate::infer::reads::order;
use crate::recording::{FileId, ThreadId};

/// The sizes that the job's runs are compared with, in bytes.
struct Measures<'a> {
    format: &'a FormatFacts,
    /// What wlrun reads for one sample, and the longest range among that.
    sample_read: f64,
    longest_range: f64,
    /// A sample's share of the files. It is less than `sample_read` if a sample takes a whole compressed chunk.
    sample_stored: f64,
    /// The length of the job's run that the middle byte lies in.
    typical_run: f64,
}

impl Finder<'_> {
    /// Returns `None` unless wlrun would read the format's samples or chunks as the job did.
    pub(super) fn by_format(&self, format: &FormatFacts) -> Option<Units> {
        let narrowing = if format.is_table { self.source.read_share } else { 1.0 };
        let columns = if format.is_table { self.source.parts.len().max(1) } else { 1 };
        let lengths = self.accesses.runs.iter().map(|run| (run.len() as f64, run.len() as f64));
        let measures = Measures {
            format,
            sample_read: format.sample_ranges.iter().sum::<f64>() * narrowing,
            longest_range: format.sample_ranges.first().filter(|longest| **longest > 0.0)? * narrowing / columns as f64,
            sample_stored: self.source.bytes() * self.source.read_share / format.samples as f64,
            typical_run: weighted_quantile(lengths, 0.5)?,
        };
        if let Some(chunks) = self.chunks(&measures) {
            return Some(chunks);
        }
        let has_several_ranges = measures.longest_range < 0.95 * measures.sample_read;
        let (pieces, arrivals) = if self.accesses.is_mapped() {
            self.mapped_samples(&measures)?
        } else if has_several_ranges || self.source.is_chunked_folder || format.is_table {
            self.samples_of_several_ranges(&measures)?
        } else {
            self.records(&measures)?
        };
        // A shuffle of the format's samples would open a file for each of them, and not for each crop or clip.
        let samples_read: f64 = arrivals.iter().map(|arrival| arrival.samples).sum();
        let visits =
            self.accesses.visits.iter().filter(|visit| visit.bytes as f64 >= 0.5 * measures.typical_run).count();
        if samples_read > 1.5 * visits as f64 && !self.source.is_chunked_folder && self.opens_for_each_sample() {
            return None;
        }
        let all_samples = format.samples as f64;
        let shows_repeats = !self.accesses.is_mapped() && measures.sample_read <= 1.5 * measures.sample_stored;
        Some(Units {
            unit: Unit::Sample,
            pieces,
            arrivals,
            all_units: all_samples,
            all_samples,
            shows_repeats,
            stride: 1,
        })
    }

    fn chunks(&self, measures: &Measures) -> Option<Units> {
        let samples_per_chunk = measures.format.samples_per_chunk.filter(|samples| *samples > 1)? as f64;
        let chunk = samples_per_chunk * measures.sample_stored;
        let sample_takes_chunk = measures.sample_read >= 0.7 * chunk;
        let longest_range = measures.longest_range * if sample_takes_chunk { 1.0 } else { samples_per_chunk };
        // A job that reads several chunks for each step wants only one sample of each.
        let wants_samples = sample_takes_chunk && self.steps > 0.0 && self.accesses.bytes() / chunk >= 1.9 * self.steps;
        if wants_samples || !(0.7 * longest_range..=1.5 * chunk).contains(&measures.typical_run) {
            return None;
        }
        let all_samples = measures.format.samples as f64;
        Some(Units {
            unit: Unit::Chunk,
            pieces: self.main_pieces(measures),
            arrivals: self.arrivals_by_bytes(measures.sample_stored),
            all_units: all_samples / samples_per_chunk,
            all_samples,
            shows_repeats: !self.accesses.is_mapped(),
            stride: 1,
        })
    }

    /// Page faults are too coarse to refute the format, unless the job touches far more than a sample at a time.
    fn mapped_samples(&self, measures: &Measures) -> Option<(Vec<Piece>, Vec<Arrival>)> {
        let mut pieces: Vec<Piece> = self.accesses.runs.iter().map(piece).collect();
        if measures.format.sample_ranges.len() > 1 && measures.longest_range >= 4.0 * PAGE_BYTES as f64 {
            let shared = self.shared_pages(&pieces);
            let is_shared = |piece: &Piece| shared.contains(&(piece.file, piece.offset / PAGE_BYTES));
            pieces.retain(|piece| !is_shared(piece));
        }
        let is_in_order = self.goes_forward(&pieces);
        let count = |piece: &Piece| if is_in_order { piece.bytes as f64 / measures.sample_stored } else { 1.0 };
        let arrivals = pieces.iter().map(|piece| arrival(piece, count(piece))).collect();
        let usual = median(pieces.iter().map(|piece| piece.bytes as f64))?;
        let largest = (measures.format.max_sample_bytes as f64).max(measures.longest_range);
        (is_in_order || usual <= 2.0 * largest + 4.0 * FAULT_AROUND_BYTES as f64).then_some((pieces, arrivals))
    }

    /// The pages at which several of the first workers start a run. They hold offsets or labels, and no large sample.
    fn shared_pages(&self, pieces: &[Piece]) -> HashSet<(FileId, u64)> {
        let max_readers = self.job.pace.workers.value as usize * self.job.ranks as usize;
        let mut first_readers = HashSet::new();
        let mut readers: HashMap<(FileId, u64), ThreadId> = HashMap::new();
        let mut shared = HashSet::new();
        for piece in pieces.iter().take(self.source.format.as_ref().map_or(0, |format| format.samples as usize)) {
            let reader = self.job.reader(piece.thread);
            if first_readers.len() < max_readers {
                first_readers.insert(reader);
            }
            let page = (piece.file, piece.offset / PAGE_BYTES);
            if first_readers.contains(&reader) && *readers.entry(page).or_insert(reader) != reader {
                shared.insert(page);
            }
        }
        shared
    }

    fn samples_of_several_ranges(&self, measures: &Measures) -> Option<(Vec<Piece>, Vec<Arrival>)> {
        let Measures { sample_read, longest_range, sample_stored, typical_run, .. } = *measures;
        let pieces = self.main_pieces(measures);
        let is_in_order =
            typical_run > longest_range && sample_read <= 1.5 * sample_stored && self.goes_forward(&pieces);
        let fits = self.source.is_chunked_folder || is_in_order || is_near(typical_run, longest_range, 0.35);
        fits.then(|| (pieces, self.arrivals_by_bytes(sample_read)))
    }

    /// Records may differ in size, so each run counts as one unless it is longer than any record.
    fn records(&self, measures: &Measures) -> Option<(Vec<Piece>, Vec<Arrival>)> {
        let Measures { format, sample_read, longest_range, .. } = *measures;
        let is_record =
            |run: &&Run| run.len() >= format.min_sample_bytes.min(longest_range as u64) / 2 && !self.is_header(run);
        let pieces: Vec<Piece> = self.accesses.runs.iter().filter(is_record).map(piece).collect();
        let longest_record = 1.5 * (format.max_sample_bytes as f64).max(longest_range) + BUFFER_BYTES as f64;
        let count = |piece: &Piece| match piece.bytes as f64 {
            bytes if bytes > longest_record => (bytes / sample_read).round(),
            _ => 1.0,
        };
        let arrivals: Vec<Arrival> = pieces.iter().map(|piece| arrival(piece, count(piece))).collect();
        let counted: f64 = arrivals.iter().map(|arrival| arrival.samples).sum();
        let are_single = counted <= 1.3 * pieces.len() as f64 || self.goes_forward(&pieces);
        (are_single && is_near(counted * sample_read, self.accesses.bytes(), 0.2)).then_some((pieces, arrivals))
    }

    /// The runs that are neither metadata nor a small part of a sample.
    fn main_pieces(&self, measures: &Measures) -> Vec<Piece> {
        self.accesses.runs.iter().filter(|run| run.len() as f64 >= 0.5 * measures.typical_run).map(piece).collect()
    }

    pub(super) fn goes_forward(&self, pieces: &[Piece]) -> bool {
        order::forward_share(self.job, self.source, pieces) >= order::MIN_FORWARD_SHARE
    }
}
