//! The time to the first step.

use std::collections::HashMap;

use super::PhaseResult;

/// Makes each `seconds_to_first_step`, which so far counts from the start of its phase, count from the start of its
/// job's first phase. Only top-level phases keep the figure.
pub fn count_from_first_phase(phases: &mut [PhaseResult]) {
    let mut elapsed_by_job: HashMap<Option<String>, f64> = HashMap::new();
    for phase in phases {
        if phase.parent.is_some() {
            phase.seconds_to_first_step = None;
            continue;
        }
        let elapsed = elapsed_by_job.entry(phase.job.clone()).or_default();
        phase.seconds_to_first_step = phase.seconds_to_first_step.map(|wait| *elapsed + wait);
        *elapsed += phase.wall_seconds;
    }
}
