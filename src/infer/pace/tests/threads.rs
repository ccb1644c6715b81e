//! Jobs that load in other threads of their process.

use super::job::{Job, assert_compute, step_counts};
use crate::infer::outline::Evidence;
use crate::recording::Channel;

/// A producer puts 30 batches into a queue of 4. For half of each step, the loop waits for a thread that computes.
fn producer(queue: Channel, latency: f64) -> Job {
    let mut job = Job::new();
    let main = job.process(None, None, 0.0);
    let producer = job.thread_beside(main);
    let helper = job.thread_beside(main);
    let mut taken: Vec<f64> = Vec::new();
    let (mut free_at, mut time) = (1.0, 1.0);
    for batch in 0..30_usize {
        let loaded = job.load(producer, free_at, 8, latency, 0.0);
        let room_at = batch.checked_sub(4).map_or(0.0, |earlier| taken[earlier]);
        if room_at > loaded {
            job.wake(main, room_at);
            job.wait(producer, queue, loaded, room_at + 0.05);
        }
        free_at = loaded.max(room_at + 0.05);
        if free_at > time {
            job.wake(producer, free_at);
            job.wait(main, queue, time, free_at + 0.05);
            time = free_at + 0.05;
        }
        taken.push(time);
        job.wait(helper, Channel::Condition, time, time + 20.05);
        job.wake(main, time + 20.0);
        job.wait(main, Channel::Condition, time + 20.0, time + 40.0);
        job.wake(helper, time + 39.95);
        time += 40.0;
    }
    job.end(main, time + 500.0);
    job
}

#[test]
fn only_a_readers_hand_over_ends_a_wait_for_data() {
    for queue in [Channel::Semaphore, Channel::Condition] {
        for latency in [0.1, 8.0] {
            let pace = producer(queue, latency).pace();
            assert_compute(&pace, 40.0);
            assert_eq!((step_counts(&pace), pace.workers.value), (vec![30], 1), "{queue:?} {latency}");
        }
    }
}

#[test]
fn only_a_fed_loop_shows_its_prefetch() {
    // The producer holds one more batch while it waits for room.
    let fed = producer(Channel::Semaphore, 0.1).pace().prefetch;
    assert_eq!((fed.value, fed.evidence), (5, Evidence::Inferred));
    assert_eq!(producer(Channel::Semaphore, 8.0).pace().prefetch.evidence, Evidence::Assumed);
}

#[test]
fn a_pool_that_loads_each_batch_on_demand_has_no_prefetch() {
    let mut job = Job::new();
    let main = job.process(None, None, 0.0);
    let pool = [(); 4].map(|()| job.thread_beside(main));
    let mut time = 0.0;
    for _ in 0..20 {
        let loaded = pool.map(|thread| job.load(thread, time, 2, 3.0, 0.0))[3];
        job.wake(pool[3], loaded);
        job.wait(main, Channel::Semaphore, time, loaded + 0.05);
        time = loaded + 30.05;
    }
    job.end(main, time);
    let pace = job.pace();
    assert_compute(&pace, 30.0);
    assert_eq!((step_counts(&pace), pace.workers.value, pace.prefetch.value), (vec![20], 4, 0));
}

/// Three threads each do 12 tasks, and the main thread collects the results.
fn pool(compute: f64) -> Job {
    let mut job = Job::new();
    let main = job.process(None, None, 0.0);
    let mut results = vec![0.0];
    for index in 0..3 {
        let thread = job.thread_beside(main);
        let mut time = f64::from(index) * (compute / 3.0 + 0.3);
        for _ in 0..12 {
            time = job.load(thread, time, 1, 4.0, 0.0) + compute;
            job.wake(thread, time);
            results.push(time);
        }
    }
    results.sort_by(f64::total_cmp);
    for pair in results.windows(2) {
        job.wait(main, Channel::Semaphore, pair[0] + compute / 50.0, pair[1] + 0.01);
    }
    job
}

#[test]
fn each_thread_of_a_pool_that_reads_and_computes_is_a_loop() {
    let pace = pool(100.0).pace();
    assert_compute(&pace, 100.0);
    assert_eq!((step_counts(&pace), pace.workers.value), (vec![12; 3], 0));
}

#[test]
fn a_pool_that_only_reads_has_workers_and_no_steps() {
    let pace = pool(0.1).pace();
    assert_eq!((pace.compute, pace.workers.value, step_counts(&pace)), (None, 3, vec![0]));
}
