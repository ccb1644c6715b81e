//! Sizes a workload's datasets by its rules: what `wlrun plan` reports, and what `--grow` applies.

use crate::base::diagnostic::Severity;
use crate::compiler::{Error, Workload};
use crate::lang::spec::Generated;
use crate::plan::Plan;

impl Workload {
    /// The same workload, with as many files in each generated dataset as its rules ask, as `--grow` gives it. A
    /// dataset that is large enough stays as it is.
    pub fn grown(self) -> Result<Self, Error> {
        let too_small = |dataset: &Generated| {
            let files = self.required_files(dataset).filter(|files| *files > dataset.files)?;
            Some(format!("{}.files={files}", dataset.name))
        };
        let sets: Vec<String> =
            self.spec.datasets.iter().filter_map(|dataset| too_small(dataset.generated()?)).collect();
        if sets.is_empty() {
            return Ok(self);
        }
        let grown = self.with(&sets)?;
        Ok(Self { notes: self.notes, ..grown })
    }

    /// The fewest files that satisfy the rules, if a rule suggests a number of files for this dataset.
    fn required_files(&self, dataset: &Generated) -> Option<u64> {
        self.spec.rules.as_ref()?;
        let path = format!("{}.files", dataset.name);
        let smallest = self.with(&[format!("{path}=1")]).ok()?;
        let findings = smallest.judge(&smallest.case(None, (None, None))).findings;
        let errors = findings.iter().filter(|finding| finding.severity == Severity::Error);
        let suggestions = errors.filter_map(|finding| finding.rule.as_ref()?.suggestion.as_ref());
        suggestions.filter(|(suggested, _)| *suggested == path).filter_map(|(_, files)| files.as_u64()).max()
    }

    pub(super) fn add_required_sizes(&self, plan: &mut Plan) {
        for dataset in self.spec.datasets.iter().filter_map(|dataset| dataset.generated()) {
            let Some(planned) = plan.datasets.iter_mut().find(|planned| planned.name == dataset.name) else { continue };
            planned.required_files = self.required_files(dataset);
            planned.required_bytes = planned.required_files.map(|files| Generated { files, ..dataset.clone() }.bytes());
        }
    }
}
