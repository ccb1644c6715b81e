//! Units for a job that reads parts of files in a way that no known format explains: ranges of one size.

use std::collections::{HashMap, HashSet};

use super::{Arrival, Finder, MIN_PIECES_PER_STEP, PAGE_BYTES, Piece, Unit, Units, arrival, piece};
use crate::infer::files::FAULT_AROUND_BYTES;
use crate::infer::numbers::{median, share_of};
use crate::infer::reads::accesses::{Run, Visit};

/// A run that is this many times shorter than the mean is a look into an index.
const MAX_SHORTNESS: f64 = 16.0;
/// With this many visits, a job that opens files all the time is taken to open it for each sample.
const MIN_VISITS: usize = 32;
/// If the short last blocks of the files would lower the mean by more than this, they are left out.
const MAX_SHORTFALL: f64 = 0.02;

impl Finder<'_> {
    pub(super) fn ranges(&self) -> Units {
        let accesses = self.accesses;
        let pieces = self.ranges_read();
        let usual = median(pieces.iter().map(|piece| piece.bytes as f64)).unwrap_or(1.0).max(1.0);
        let one_each = || pieces.iter().map(|piece| arrival(piece, 1.0)).collect();
        let (bytes, arrivals) = if accesses.is_mapped() && usual <= FAULT_AROUND_BYTES as f64 {
            (PAGE_BYTES as f64, one_each())
        } else if (pieces.len() as f64) < MIN_PIECES_PER_STEP * self.steps {
            let bytes = (accesses.bytes() / self.steps).round().max(1.0);
            (bytes, self.arrivals_by_bytes(bytes))
        } else if share_of(&pieces, |piece| piece.bytes as f64 == usual) >= 0.6 {
            let count = |piece: &Piece| (piece.bytes as f64 / usual).round().max(1.0);
            (usual, pieces.iter().map(|piece| arrival(piece, count(piece))).collect())
        } else if let Some(bytes) = self.block_of_turns(&pieces) {
            (bytes, self.arrivals_by_bytes(bytes))
        } else {
            (accesses.bytes() / pieces.len().max(1) as f64, one_each())
        };
        let bytes = (bytes.round() as u64).max(1);
        let blocks: f64 = self.source.lengths.iter().map(|len| len.div_ceil(bytes) as f64).sum();
        let records: f64 = self.source.lengths.iter().map(|len| (len / bytes) as f64).sum();
        let has_short_blocks = self.source.bytes() < (1.0 - MAX_SHORTFALL) * blocks * bytes as f64;
        let read_bytes = arrivals.iter().map(|arrival: &Arrival| arrival.samples).sum::<f64>() * bytes as f64;
        let job_reads_short_blocks = accesses.bytes() < (1.0 - MAX_SHORTFALL) * read_bytes;
        // wlrun reads a file of one record to its end, so the first of two blocks stands for such a record.
        let has_one_record = share_of(&self.source.lengths, |len| len.div_ceil(bytes) == 2) > 0.9;
        let places = pieces.iter().map(|piece| (piece.file, piece.offset)).collect::<HashSet<_>>().len() as f64;
        let are_records_enough = records > 0.0 && places <= 1.05 * records;
        let (unit, all_units, stride) = match has_short_blocks && !job_reads_short_blocks && are_records_enough {
            true if has_one_record => (Unit::Block(bytes), blocks, 2),
            true => (Unit::Record(bytes), records, 1),
            false => (Unit::Block(bytes), blocks, 1),
        };
        Units {
            unit,
            pieces,
            arrivals,
            all_units,
            all_samples: all_units,
            shows_repeats: !accesses.is_mapped(),
            stride,
        }
    }

    /// Whether the job opens a file, takes what it needs and goes on to another file, several times for each step.
    pub(super) fn opens_for_each_sample(&self) -> bool {
        let accesses = self.accesses;
        let visits = accesses.visits.len();
        let mut latest = HashMap::new();
        let changes = accesses.runs.iter().filter(|run| latest.insert(run.thread, run.visit) != Some(run.visit));
        accesses.opens.len() >= visits
            && visits >= self.source.files.len().max(MIN_VISITS)
            && visits as f64 >= 2.0 * self.steps
            && changes.count() as f64 <= 1.05 * visits as f64
    }

    /// The size of the requests, if workers take turns to read equal blocks in order. Their runs then have any number of blocks.
    fn block_of_turns(&self, pieces: &[Piece]) -> Option<f64> {
        let size = self.accesses.requests.first()?.size;
        let has_one_size = size > 0 && share_of(&self.accesses.requests, |request| request.size == size) > 0.99;
        let are_aligned = has_one_size && share_of(pieces, |piece| piece.offset.is_multiple_of(size)) > 0.99;
        (are_aligned && self.goes_forward(pieces)).then_some(size as f64)
    }

    /// Each run is a piece, or else each visit if the job opens a file for each sample.
    fn ranges_read(&self) -> Vec<Piece> {
        let accesses = self.accesses;
        let min_bytes = accesses.bytes() / accesses.runs.len().max(1) as f64 / MAX_SHORTNESS;
        let is_record = |run: &&Run| !self.is_header(run) && run.len() as f64 >= min_bytes;
        let runs: Vec<Piece> = accesses.runs.iter().filter(is_record).map(piece).collect();
        let visits = accesses.visits.len();
        // Looks at a header are visits too.
        let min_visit_bytes = min_bytes.max(accesses.bytes() / visits.max(1) as f64 / MAX_SHORTNESS);
        let is_real = |visit: &&Visit| visit.bytes as f64 >= min_visit_bytes;
        let has_several_runs = 2 * runs.len() >= 3 * accesses.visits.iter().filter(is_real).count();
        if !(runs.is_empty() || (has_several_runs && self.opens_for_each_sample())) {
            return runs;
        }
        // The run that was read last is the sample's own, whereas the first may be the same header each time.
        let mut last_runs = vec![0; visits];
        accesses.runs.iter().enumerate().for_each(|(position, run)| last_runs[run.visit as usize] = position);
        let whole_visit = |(visit, run): (&Visit, usize)| Piece {
            time: visit.time,
            bytes: visit.bytes,
            ..piece(&accesses.runs[run])
        };
        accesses
            .visits
            .iter()
            .zip(last_runs)
            .map(whole_visit)
            .filter(|piece| piece.bytes as f64 >= min_visit_bytes)
            .collect()
    }
}
