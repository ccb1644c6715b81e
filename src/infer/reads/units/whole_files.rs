//! Units for a job that goes through each file from front to back.

use std::collections::HashMap;

use super::{Finder, MIN_PIECES_PER_STEP, Piece, USUAL_BATCH, Unit, Units, arrival};
use crate::infer::files::FAULT_AROUND_BYTES;
use crate::infer::numbers::is_near;
use crate::infer::reads::accesses::{Accesses, MAX_FOLIO_BYTES, Visit};
use crate::infer::reads::job::Job;
use crate::infer::reads::source::Source;

/// A visit that reads this share of a file's wanted bytes has read the file.
const MIN_WHOLE_SHARE: f64 = 0.8;
/// Half of the runs of a reader of random samples jump back.
const MAX_BACKWARD_SHARE: f64 = 0.3;

/// Among this many files, a reader that reads one file twice in a row is still at the same sample, and the page cache
/// serves the second read.
const MIN_FILES_FOR_SECOND_LOOKS: usize = 64;

/// Whether most bytes were read by going through files from front to back. With `may_stop`, the job may leave a file
/// in its middle.
pub fn reads_whole_files(job: &Job, source: &Source, accesses: &Accesses, may_stop: bool) -> bool {
    let may_stop = may_stop || job.is_cut_short();
    let is_whole = |visit: &&Visit| {
        let wanted = job.sizes[visit.file as usize] as f64 * source.read_share;
        let goes_forward =
            visit.jumps_back <= 2 || f64::from(visit.jumps_back) <= MAX_BACKWARD_SHARE * f64::from(visit.runs);
        (goes_forward && visit.bytes as f64 >= MIN_WHOLE_SHARE * wanted) || has_mapped_all(job, accesses, visit)
    };
    let is_begun = |visit: &&Visit| visit.runs == 1 && accesses.runs[visit.first_run as usize].start == 0;
    // Each worker leaves at most its last few files unfinished.
    let readers = job.pace.workers.value.max(1) as usize * job.ranks as usize;
    let unfinished = || accesses.visits.iter().filter(|visit| !is_whole(visit) && is_begun(visit));
    let sum = |visits: &mut dyn Iterator<Item = &Visit>| visits.map(|visit| visit.bytes as f64).sum::<f64>();
    let mut bytes = sum(&mut accesses.visits.iter().filter(is_whole));
    if may_stop {
        bytes += sum(&mut unfinished().rev().take(readers.saturating_mul(4)));
    }
    bytes > 0.0 && bytes >= MIN_WHOLE_SHARE * accesses.bytes()
}

/// Whether the visit's page faults may have mapped all of the file. The last fault may map a large folio.
fn has_mapped_all(job: &Job, accesses: &Accesses, visit: &Visit) -> bool {
    let run = &accesses.runs[visit.first_run as usize];
    let is_mapped = accesses.requests[visit.first_request as usize].size == 0;
    let unseen = job.sizes[visit.file as usize].saturating_sub(run.end);
    is_mapped && visit.runs == 1 && run.start < FAULT_AROUND_BYTES && unseen < MAX_FOLIO_BYTES
}

impl Finder<'_> {
    pub(super) fn whole_files(&self) -> Units {
        // A look at a file's header is no visit worth counting.
        let is_real = |visit: &&Visit| {
            visit.bytes as f64 >= 0.25 * self.source.read_share * self.job.sizes[visit.file as usize] as f64
                || has_mapped_all(self.job, self.accesses, visit)
        };
        let piece = |visit: &Visit| Piece {
            time: visit.time,
            thread: visit.thread,
            file: visit.file,
            offset: 0,
            bytes: visit.bytes,
        };
        let mut pieces: Vec<Piece> = self.accesses.visits.iter().filter(is_real).map(piece).collect();
        if self.source.files.len() >= MIN_FILES_FOR_SECOND_LOOKS {
            let mut latest = HashMap::new();
            pieces.retain(|piece| latest.insert(self.job.reader(piece.thread), piece.file) != Some(piece.file));
        }
        let files = self.source.lengths.len() as f64;
        let format_samples = self.source.format.as_ref().map(|format| format.samples as f64).filter(|all| *all > files);
        let per_step = pieces.len() as f64 / self.steps;
        let is_whole_number = per_step >= 8.0 || is_near(per_step, per_step.round(), 0.1);
        if self.steps == 0.0 || (per_step >= MIN_PIECES_PER_STEP && (is_whole_number || format_samples.is_none())) {
            let unit = if self.steps == 0.0 && format_samples.is_some() { Unit::Shard } else { Unit::File };
            let arrivals = pieces.iter().map(|piece| arrival(piece, 1.0)).collect();
            return Units {
                unit,
                pieces,
                arrivals,
                all_units: files,
                all_samples: files,
                shows_repeats: true,
                stride: 1,
            };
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
            shows_repeats: true,
            stride: 1,
        }
    }
}
