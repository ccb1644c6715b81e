//! Units for a job that reads blocks of one size at multiples of that size, whatever the files hold.

use super::{Finder, Piece, Unit, Units, arrival};
use crate::base::units::greatest_common_divisor;
use crate::infer::numbers::{is_near, share_of};
use crate::infer::reads::accesses::Run;

/// A C library's buffer also aligns its reads, but to at most this size.
const MAX_BUFFER_ALIGNMENT: u64 = 8 << 10;
const MIN_RUNS: usize = 16;
/// Readers that share the blocks in turn often get several in a row, but this share of their runs is still one block.
const MIN_SINGLE_SHARE: f64 = 0.1;

impl Finder<'_> {
    /// Returns `None` unless the files end in a short block, or the runs have several blocks. The simpler case of equal
    /// ranges may also be a format's samples.
    pub(super) fn aligned_blocks(&self) -> Option<Units> {
        let runs = &self.accesses.runs;
        let ends_file = |run: &Run| run.end == self.job.sizes[run.file as usize];
        let edges = runs.iter().flat_map(|run| [run.start, if ends_file(run) { 0 } else { run.end }]);
        let bytes = edges.fold(0, greatest_common_divisor);
        if bytes <= MAX_BUFFER_ALIGNMENT || runs.len() < MIN_RUNS || self.accesses.is_mapped() {
            return None;
        }
        let single_share = share_of(runs, |run| run.len() == bytes);
        let sample_bytes = self.source.format.as_ref().map(|format| self.source.bytes() / format.samples as f64);
        let reads_short_blocks = runs.iter().any(|run| !run.end.is_multiple_of(bytes));
        let are_samples = !reads_short_blocks && sample_bytes.is_some_and(|sample| is_near(sample, bytes as f64, 0.01));
        let blocks = self.accesses.bytes() / bytes as f64;
        let is_simple = single_share >= 0.6 && !reads_short_blocks;
        if single_share < MIN_SINGLE_SHARE
            || is_simple
            || are_samples
            || blocks > 4.0 * self.accesses.requests.len() as f64
        {
            return None;
        }

        // A run may go on for several steps, so each block takes the time of the request that reaches it.
        let mut reached: Vec<u64> = runs.iter().map(|run| run.start).collect();
        let mut pieces = Vec::new();
        for request in &self.accesses.requests {
            let Run { file, end, .. } = runs[request.run as usize];
            let from = reached[request.run as usize];
            let to = from.saturating_add(request.bytes).min(end);
            reached[request.run as usize] = to;
            for offset in (from.div_ceil(bytes)..to.div_ceil(bytes)).map(|block| block * bytes) {
                pieces.push(Piece {
                    time: request.time,
                    thread: request.thread,
                    file,
                    offset,
                    bytes: bytes.min(end - offset),
                });
            }
        }
        let all_units = self.source.lengths.iter().map(|len| len.div_ceil(bytes) as f64).sum();
        let arrivals = pieces.iter().map(|piece| arrival(piece, 1.0)).collect();
        Some(Units {
            unit: Unit::Block(bytes),
            pieces,
            arrivals,
            all_units,
            all_samples: all_units,
            shows_repeats: true,
            stride: 1,
        })
    }
}
