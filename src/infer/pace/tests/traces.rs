//! Other tools' traces, which hold no waits.

use super::job::{Job, assert_compute, step_counts};
use crate::infer::outline::Evidence;
use crate::recording::{Action, Times};

/// Four workers each read 2 batches, and then one more whenever the loop takes one of theirs.
fn loader(marks_steps: bool) -> Job {
    let mut job = Job::new();
    let main = job.process(None, Some(0), 0.0);
    let workers = [(); 4].map(|()| job.process(Some(main), Some(0), 1.0));
    for worker in workers {
        job.load(worker, 2.0, 16, 0.1, 0.0);
    }
    for step in 0..40 {
        let start = 3.0 + 50.0 * step as f64;
        if step + 8 < 40 {
            job.load(workers[step % 4], start + 0.7, 8, 0.1, 0.0);
        }
        if marks_steps {
            job.push(main, start, 50.0, Action::Step);
        }
    }
    job
}

#[test]
fn marked_steps_are_measured() {
    let pace = loader(true).pace();
    assert_compute(&pace, 50.0);
    assert_eq!(pace.compute.unwrap().evidence, Evidence::Measured);
    assert_eq!((step_counts(&pace), pace.workers.value, pace.prefetch.value), (vec![40], 4, 8));
}

#[test]
fn workers_that_take_turns_show_the_steps_of_their_loop() {
    let pace = loader(false).pace();
    assert_compute(&pace, 50.0);
    assert_eq!(pace.compute.unwrap().evidence, Evidence::Inferred);
    assert_eq!((step_counts(&pace), pace.workers.value, pace.prefetch.value), (vec![40], 4, 8));
}

fn without_durations(reads_per_pause: usize, pause: f64) -> Job {
    let mut job = Job::new();
    job.builder.recording.times = Times::StartsOnly;
    let main = job.process(None, None, 0.0);
    let mut time = 0.0;
    for _ in 0..20 {
        time = job.load(main, time, reads_per_pause, 0.0, 0.2) + pause;
    }
    job
}

#[test]
fn without_durations_only_a_pause_after_several_reads_is_compute() {
    assert_eq!(without_durations(1, 10.0).pace().compute, None);
    let pace = without_durations(8, 10.0).pace();
    assert_compute(&pace, 10.0);
    assert_eq!((pace.compute.unwrap().evidence, pace.loader_cpu), (Evidence::Assumed, None));
}
