//! Ranks stop at a barrier between steps for a nested phase.

use super::{MS, Outcome, latency, run_epoch, small_files};
use crate::base::units::Nanos;
use crate::lang::spec::Cadence;

/// Runs ten steps of 10 ms on two ranks whose reads take 1 ms. Also returns the step counts of the phase barriers.
fn run_with_barriers(phase: &str, cadence: Cadence, stall: (Nanos, Nanos)) -> (Outcome, Vec<u64>) {
    let schedule = small_files(2, 20, &format!("read = data | shard; batch = 1; compute = 10 ms; {phase}"));
    let (mut epoch, mut barrier_steps) = (schedule.epoch(0).unwrap(), Vec::new());
    epoch.barriers = vec![cadence];
    let outcome = run_epoch(&epoch, latency(MS), 2, &mut |steps| {
        barrier_steps.push(steps);
        stall
    });
    (outcome, barrier_steps)
}

#[test]
fn a_foreground_phase_is_left_out_of_the_time_and_the_au() {
    for phase in ["", "barrier = false"] {
        let (outcome, barrier_steps) =
            run_with_barriers(phase, Cadence { first: 2, every: 3 }, (500 * MS, Nanos::ZERO));
        assert_eq!(barrier_steps, [2, 5, 8]);
        assert_eq!((outcome.report.elapsed, outcome.au()), (101 * MS, vec![Some(1.0); 2]));
    }
}

#[test]
fn reading_during_a_foreground_phase_stays_in_the_time() {
    // One worker takes 20 ms for each of ten batches, so it never gets ahead by itself.
    let schedule = small_files(1, 10, "read = data; batch = 1; compute = 10 ms; prefetch = 4");
    let mut epoch = schedule.epoch(0).unwrap();
    epoch.barriers = vec![Cadence { first: 2, every: 100 }];
    let report = run_epoch(&epoch, latency(20 * MS), 1, &mut |_| (500 * MS, Nanos::ZERO)).report;
    // The rank reaches the barrier at 50 ms, and the sixth batch fills the window at 120 ms.
    assert_eq!((report.stall_reading, report.stall_idle), (70 * MS, 430 * MS));
    assert_eq!(report.elapsed, 210 * MS);
}

#[test]
fn waiting_for_a_background_phase_lowers_the_au() {
    let (outcome, barrier_steps) = run_with_barriers("", Cadence { first: 4, every: 4 }, (45 * MS, 45 * MS));
    assert_eq!(barrier_steps, [4, 8]);
    // Nine counted steps of 10 ms, and two waits of 45 ms.
    assert_eq!((outcome.report.elapsed, outcome.au()), (191 * MS, vec![Some(0.5); 2]));
}

#[test]
fn reading_ahead_goes_on_through_a_barrier_but_no_further_than_the_window() {
    let (outcome, _) = run_with_barriers("prefetch = 2", Cadence { first: 3, every: 100 }, (500 * MS, Nanos::ZERO));
    let before_resuming = outcome.request_times().iter().filter(|time| **time < 531).count();
    assert_eq!(before_resuming, 2 * (3 + 2));
}
