//! Finds the sizes of the job's requests.

use super::accesses::{Accesses, Request, Run};
use crate::infer::numbers::{share_of, weighted_quantile};

/// A request of at most this size, beside a much larger one, reads a header or the rest of a buffer.
const MAX_SMALL_BYTES: u64 = 16 << 10;
/// This share of the visits or bytes must agree on a pattern.
const MIN_AGREEMENT: f64 = 0.8;

/// The size of the job's requests, or `None` if it reads each range with one request.
pub fn usual_size(accesses: &Accesses) -> Option<u64> {
    let sizes = || reads(accesses).map(|read| (read.size as f64, read.bytes as f64));
    let size = weighted_quantile(sizes(), 0.75)? as u64;
    // For each run: the bytes of its largest request, and how many of its requests are not small.
    let mut runs = vec![(0, 0); accesses.runs.len()];
    for read in reads(accesses) {
        let (largest, large_requests) = &mut runs[read.run as usize];
        let moved = read.bytes.div_ceil(read.count).min(read.size);
        *largest = moved.max(*largest);
        if moved > MAX_SMALL_BYTES {
            *large_requests = read.count.saturating_add(*large_requests);
        }
    }
    let takes_one_request = |(run, (largest, large_requests)): &(&Run, (u64, u64))| {
        *large_requests <= 1 && *largest as f64 >= MIN_AGREEMENT * run.len() as f64
    };
    let single: f64 = accesses.runs.iter().zip(runs).filter(takes_one_request).map(|(run, _)| run.len() as f64).sum();
    // A reader that asks for more than the file has left shows the size of its buffer.
    let shows_buffer = |read: &&Request| read.size == size && read.bytes < size && size.is_multiple_of(4096);
    let buffered: f64 = reads(accesses).filter(shows_buffer).map(|read| read.bytes as f64).sum();
    (single < MIN_AGREEMENT * accesses.bytes() || buffered >= 0.5 * accesses.bytes()).then_some(size)
}

/// The bytes that the job's larger requests bring.
pub fn usual_length(accesses: &Accesses) -> f64 {
    let lengths = reads(accesses).map(|read| (read.bytes as f64 / read.count as f64, read.bytes as f64));
    weighted_quantile(lengths, 0.75).unwrap_or(0.0)
}

/// The size of the small request with which the job starts to read each file, if it does so.
pub fn first_size(accesses: &Accesses) -> Option<u64> {
    let firsts = || accesses.visits.iter().filter_map(|visit| accesses.requests.get(visit.first_request as usize));
    let size = weighted_quantile(firsts().map(|read| (read.size as f64, 1.0)), 0.5)? as u64;
    let later = weighted_quantile(reads(accesses).map(|read| (read.size as f64, read.bytes as f64)), 0.75)? as u64;
    let agree = share_of(firsts(), |read| read.size == size && accesses.runs[read.run as usize].start == 0);
    (size > 0 && size < later && size <= 16 * MAX_SMALL_BYTES && agree >= MIN_AGREEMENT).then_some(size)
}

/// How much of each file's end the job reads before it reads the file's body, if it does so.
pub fn footer_size(accesses: &Accesses) -> Option<u64> {
    let mut ends = vec![0; accesses.visits.len()];
    for run in &accesses.runs {
        ends[run.visit as usize] = run.end.max(ends[run.visit as usize]);
    }
    let mut bytes_read = vec![0_u64; accesses.visits.len()];
    let mut footers = vec![0; accesses.visits.len()];
    for read in reads(accesses) {
        let run = &accesses.runs[read.run as usize];
        let visit = run.visit as usize;
        let half = ends[visit] / 2;
        if run.start > half && bytes_read[visit] < half {
            footers[visit] = footers[visit].max(ends[visit] - run.start);
        }
        bytes_read[visit] = bytes_read[visit].saturating_add(read.bytes);
    }
    let size = weighted_quantile(footers.iter().map(|bytes| (*bytes as f64, 1.0)), 0.5)? as u64;
    let agree = share_of(footers.iter(), |bytes| *bytes > 0);
    (size <= 16 * MAX_SMALL_BYTES && agree >= MIN_AGREEMENT).then(|| size.next_multiple_of(4096))
}

fn reads(accesses: &Accesses) -> impl Iterator<Item = &Request> {
    accesses.requests.iter().filter(|request| request.size > 0)
}
