//! Which of a rank's units supply the batches of its steps.
//!
//! Under `order = round_robin`, worker `w` of `n` reads the units `w`, `w + n` and so on, and makes batches from them.
//! The accelerator takes the workers' whole batches in turn. The samples that the workers then have left over make up
//! the last batches together, so a rank has as many steps as under any other order.

use super::list::{List, Measure};
use crate::lang::spec::Phase;

/// The samples that each worker has among the first `units` of a list. Workers without a unit are left out.
pub fn samples_by_worker(list: &List, units: u64, workers: u64) -> Vec<u64> {
    let samples_in = |unit: u64| list.amount_in(Measure::Samples, unit);
    let samples_of = |worker: u64| {
        let earlier_units = (units - 1 - worker) / workers;
        if list.has_equal_units_before_last() {
            return earlier_units * samples_in(0) + samples_in(worker + earlier_units * workers);
        }
        (0..=earlier_units).map(|round| samples_in(worker + round * workers)).sum()
    };
    (0..workers.min(units)).map(samples_of).collect()
}

/// The fewest leading units of a rank's list that supply `steps` batches. The list must have been counted.
pub fn units_for_steps(list: &List, phase: &Phase, steps: u64, batch: u64) -> u64 {
    if phase.is_round_robin() {
        return units_for_turns(list, phase, steps, batch);
    }
    let Some(buffer) = phase.shuffle_buffer() else { return list.units_for(steps * batch) };
    let listed = list.amount_before(Measure::Samples, list.len).expect("the list has been counted");
    list.units_for(buffer.reads_for(steps * batch).min(listed))
}

fn units_for_turns(list: &List, phase: &Phase, steps: u64, batch: u64) -> u64 {
    let totals = samples_by_worker(list, list.len, phase.workers);
    let batches_in = |rounds: u64| totals.iter().map(|samples| (samples / batch).min(rounds)).sum::<u64>();
    if batches_in(steps) < steps {
        return list.len;
    }
    // This finds the round of turns in which the last step takes its batch.
    let mut whole_rounds = 0;
    let mut last_round = steps;
    while last_round - whole_rounds > 1 {
        let middle = whole_rounds.midpoint(last_round);
        if batches_in(middle) < steps {
            whole_rounds = middle;
        } else {
            last_round = middle;
        }
    }
    let mut steps_left = steps - batches_in(whole_rounds);
    let mut units = 0;
    for (worker, samples) in (0..).zip(totals) {
        let mut batches = (samples / batch).min(whole_rounds);
        if steps_left > 0 && samples / batch > whole_rounds {
            batches += 1;
            steps_left -= 1;
        }
        let reads = phase.shuffle_buffer().map_or(batches * batch, |buffer| buffer.reads_for(batches * batch));
        if reads > 0 {
            units = units.max(unit_that_completes(list, worker, phase.workers, reads.min(samples)) + 1);
        }
    }
    units
}

/// The unit with which a worker reaches a count of `samples`.
fn unit_that_completes(list: &List, worker: u64, workers: u64, samples: u64) -> u64 {
    if list.has_equal_units_before_last() {
        return worker + (samples - 1) / list.amount_in(Measure::Samples, 0) * workers;
    }
    let mut unit = worker;
    let mut reached = list.amount_in(Measure::Samples, unit);
    while reached < samples {
        unit += workers;
        reached += list.amount_in(Measure::Samples, unit);
    }
    unit
}
