//! Finds, before a run, the phases that would use parts of a dataset which the phases before them never write.

use super::schedule::Schedule;
use super::written::Written;
use crate::base::diagnostic::{Code, Diagnostic};
use crate::format::Files;
use crate::lang::spec::{BoundPhase, BoundWorkload, Target, Verb};

/// The limit that keeps this check fast enough for every keystroke. Beyond it, only the run finds the fault.
const MAX_PIECES: u128 = 200_000;

/// The findings are only warnings, because `--phase` can run such a phase alone, on a fully generated dataset.
pub fn unwritten_reads(workload: &BoundWorkload) -> Vec<Diagnostic> {
    let mut found = Vec::new();
    for (index, dataset) in workload.datasets.iter().enumerate() {
        if let (Some(generated), Some(_)) = (dataset.generated(), workload.first_writer(index)) {
            let files = Files::generated(&generated.content, generated.files);
            found.extend(first_unwritten_read(workload, index, &files));
        }
    }
    found
}

/// Follows the phases that use a dataset for as long as it is certain what they leave behind.
fn first_unwritten_read(workload: &BoundWorkload, dataset: usize, files: &Files) -> Option<Diagnostic> {
    let mut written = Written::nothing(files);
    let mut pieces = 0;
    for phase in
        workload.users(Target::Dataset(dataset)).filter(|phase| phase.verb != Verb::List && !phase.takes_trees())
    {
        let is_write = phase.verb.creates() && phase.dataset() == Some(dataset);
        let schedule = Schedule::new(workload, phase, files);
        // `staging.rs` follows copies.
        let is_uncertain = phase.duration.is_some() || phase.source.is_some() || schedule.covers_dataset();
        if phase.nesting.is_some() || phase.group.is_some() || (is_write && is_uncertain) {
            return None;
        }
        for index in 0..if is_write { phase.epochs? } else { 1 } {
            let epoch = schedule.epoch(index).ok()?;
            pieces += epoch.pieces.max(schedule.ranks.into());
            if pieces > MAX_PIECES {
                return None;
            }
            for rank in 0..schedule.ranks {
                for (_, piece) in epoch.share(rank).pieces() {
                    if is_write {
                        written.add(piece, None);
                    } else if !written.contains(piece) {
                        return Some(warning(phase, &files.stem(piece.file)));
                    }
                }
            }
        }
        if phase.verb == Verb::Delete {
            return None;
        }
    }
    None
}

fn warning(phase: &BoundPhase, file: &str) -> Diagnostic {
    let message =
        format!("phase `{}` needs a part of {file} that is never written, so the run will fail there", phase.name);
    Diagnostic::new(Code::UnwrittenRange, message)
        .at(&phase.stream_span, "this needs it")
        .help("write all of the dataset first, or use only what was written")
        .warning()
}
