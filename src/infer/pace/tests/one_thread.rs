//! Jobs that load in their main thread.

use super::job::{Job, assert_compute, nanos, step_counts};
use crate::recording::{Action, Channel};

fn train(latency: f64, decode: f64, compute: f64) -> Job {
    let mut job = Job::new();
    let main = job.process(None, None, 0.0);
    let mut time = 500.0;
    for _ in 0..20 {
        time = job.load(main, time, 16, latency, decode) + compute;
    }
    job
}

#[test]
fn compute_depends_on_neither_the_storage_nor_the_decoding() {
    for (latency, decode) in [(0.05, 0.0), (3.0, 0.0), (0.05, 5.0), (3.0, 12.0)] {
        let pace = train(latency, decode, 40.0).pace();
        assert_compute(&pace, 40.0);
        assert_eq!((step_counts(&pace), pace.workers.value, pace.prefetch.value), (vec![20], 0, 0));
    }
}

#[test]
fn decoding_is_the_loaders_time() {
    let cpu = train(3.0, 5.0, 40.0).pace().loader_cpu.unwrap().value;
    assert!((cpu.ratio(nanos(20.0 * 16.0 * 5.0)) - 1.0).abs() < 0.02, "{cpu:?}");
}

#[test]
fn checkpoints_are_not_compute_and_waits_for_a_gpu_are() {
    let mut job = Job::new();
    let main = job.process(None, None, 0.0);
    let mut time = 0.0;
    for step in 0..24 {
        time = job.load(main, time, 8, 0.1, 0.0);
        job.wait(main, Channel::Condition, time + 5.0, time + 45.0);
        time += 50.0;
        if step % 3 == 2 {
            job.checkpoint(main, time, 60.0);
            time += 60.0;
        }
    }
    let pace = job.pace();
    assert_compute(&pace, 50.0);
    assert_eq!(step_counts(&pace), [24]);
}

#[test]
fn page_faults_alone_show_the_steps() {
    for latency in [0.01, 3.0] {
        let mut job = Job::new();
        let main = job.process(None, None, 0.0);
        let file = job.builder.file("/data/tokens");
        let mut time = 0.0;
        for window in 0..240_u64 {
            job.push(main, time, 0.0, Action::Fault { file, offset: (window * 7919 % 1000) << 20 });
            time += latency + if window % 12 == 11 { 30.0 } else { 0.0 };
        }
        let pace = job.pace();
        assert_compute(&pace, 30.0);
        assert_eq!(step_counts(&pace), [20]);
    }
}

#[test]
fn slow_page_faults_are_not_steps() {
    let mut job = Job::new();
    let main = job.process(None, None, 0.0);
    let file = job.builder.file("/data/weights");
    for window in 0..200_u32 {
        job.push(main, f64::from(window) * 3.0, 0.0, Action::Fault { file, offset: u64::from(window) << 17 });
    }
    assert_eq!(job.pace().compute, None);
}

#[test]
fn an_interrupted_reader_has_no_steps() {
    let mut job = Job::new();
    let main = job.process(None, None, 0.0);
    let mut time = 0.0;
    for (files, pause) in [(40, 3.0), (7, 3.5), (130, 1.2), (65, 3.1), (12, 9.0), (200, 3.0), (3, 4.0), (90, 0.0)] {
        time = job.load(main, time, files, 0.1, 0.0) + pause;
    }
    let pace = job.pace();
    assert_eq!((pace.compute, pace.workers.value, step_counts(&pace)), (None, 1, vec![0]));
}

#[test]
fn a_rank_does_not_compute_while_it_waits_for_another_ranks_data() {
    let mut job = Job::new();
    let launcher = job.process(None, None, 0.0);
    let ranks = [0, 1].map(|rank| job.process(Some(launcher), Some(rank), 1.0));
    let mut time = 10.0;
    for step in 0..20 {
        let slow_rank = step % 2;
        job.load(ranks[1 - slow_rank], time, 8, 1.0, 0.0);
        time = job.load(ranks[slow_rank], time, 8, 2.5, 0.0) + 50.0;
        // Each rank prints its progress, which is no hand-over of a batch.
        for rank in ranks {
            job.push(rank, time, 0.0, Action::Send { pipe: 1, bytes: 30 });
        }
        job.push(launcher, time - 70.0, 70.0, Action::Receive { pipe: 1, bytes: 60 });
    }
    let pace = job.pace();
    assert_compute(&pace, 50.0);
    assert_eq!(pace.loops.iter().map(|training| training.rank).collect::<Vec<_>>(), [0, 1]);
}
