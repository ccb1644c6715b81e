//! Finds the mistakes in rules that would otherwise show only after the runs.

use super::facts::{self, Case, Table};
use super::{Judge, Verdict};
use crate::base::diagnostic::{Code, Diagnostic};
use crate::result::{Figures, Run};

/// The number of made-up runs, which is enough for a score that skips warm-up runs.
const RUNS: usize = 3;

impl Judge<'_> {
    /// Applies the rules and the score to made-up runs, and keeps only the errors that do not depend on the metrics.
    pub(super) fn rehearse(&self, case: &Case) -> Vec<Diagnostic> {
        let one = Some(1.0);
        let figures = |name: &String| Figures {
            name: name.clone(),
            epochs: Some(1),
            au: one,
            samples_per_second: one,
            steady_samples_per_second: one,
            bytes_per_second: one,
            seconds_per_epoch: one,
            cache_cleared: Some(true),
            ..Figures::default()
        };
        let run = Run {
            name: String::new(),
            is_complete: Some(true),
            start: one,
            end: one,
            handover: one,
            hosts: Some(1),
            memory: one,
            shares_file_system: Some(false),
            phases: case.workload.phases().map(|phase| figures(&phase.name)).collect(),
            ..Run::default()
        };
        let runs = vec![(run, facts::record_of(case.workload, case.plan, case.hosts)); RUNS];
        let case = Case { runs: &runs, is_series: true, ..*case };
        let mut verdict = Verdict::default();
        let table = Table::new(&case, self.rules, self.reference.as_ref());
        if self.reference.is_some() {
            for rule in &self.rules.rules {
                self.apply(rule, &table, &case.workload.settings, &mut verdict);
            }
        }
        let errors = verdict.findings.into_iter().chain(self.score(&case).err().into_iter().flatten());
        errors
            .filter(|error| {
                matches!(error.code, Code::Dimension | Code::WrongType | Code::UnknownField | Code::UnknownName)
            })
            .collect()
    }
}
