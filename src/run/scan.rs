//! Finds the files of a workload's datasets.

use super::session::Session;
use crate::base::diagnostic::Diagnostic;
use crate::base::supervise::Cancel;
use crate::dataset::{self, Located, Needs, Purpose, Tally};
use crate::format::Files;
use crate::lang::expr::{Split, Stage};
use crate::lang::spec::{BoundWorkload, Dataset, Decode, DlioFiles, Existing, Format, Phase, Target};
use crate::plan;

impl Session<'_> {
    /// Returns the files of each dataset of each job, and scans each `existing` dataset that has no current index.
    pub fn files(&mut self, workload: &BoundWorkload, purpose: Purpose) -> Result<Vec<Option<Files>>, Diagnostic> {
        let mut files = plan::generated_files(workload);
        for ((part, index, dataset), files) in workload.all_datasets().zip(&mut files) {
            let Dataset::Existing(existing) = dataset else { continue };
            if existing.copy_of.is_some() {
                continue;
            }
            // One scan serves a dataset and its copies.
            let is_served = |other: &usize| {
                *other == index || part.datasets[*other].copy_of().is_some_and(|copy| copy.source == index)
            };
            let users =
                (0..part.datasets.len()).filter(is_served).flat_map(|served| part.users(Target::Dataset(served)));
            let phases: Vec<Phase> = users.map(|phase| phase.declared.clone()).collect();
            let needs = Needs { looks_inside: phases.iter().any(|phase| looks_inside(phase, existing)), phases };
            let existing = existing.clone();
            let root = dataset.location(self.data)?;
            let scan = move |tally: &Tally, cancel: &Cancel| {
                root.scan_in_parallel(|| dataset::scan(&existing, &root, &needs, purpose, tally, cancel))
            };
            *files = Some(self.tallied(&format!("scanning {}", dataset.name()), scan)?.0);
        }
        self.add_copies(workload, &mut files)?;
        Ok(files)
    }
}

/// Whether a phase needs more of each file than its length.
fn looks_inside(phase: &Phase, dataset: &Existing) -> bool {
    let dlio_files = dataset.format.and_then(|format| format.descriptor().dlio);
    let dlio_reads_whole_files = matches!(dlio_files, Some(DlioFiles::ReadWhole | DlioFiles::SamplesOnLastAxis { .. }));
    phase.decode != Decode::None
        || phase.has_stage(|stage| match stage {
            Stage::Split(Split::Blocks(_)) => dataset.format.is_some_and(Format::is_text),
            Stage::Split(_) if dataset.is_from_dlio && dlio_reads_whole_files => false,
            Stage::Split(_) => dataset.samples_per_file != Some(1),
            stage => matches!(stage, Stage::Slice { .. } | Stage::Select(_) | Stage::Pack(_)),
        })
}
