//! Jobs that load in other threads of their process.

use super::job::{Job, assert_compute, step_counts};
use crate::infer::outline::Evidence;
use crate::recording::{Action, Channel, OpenMode, Transfer};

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

/// The loop's waits time out every 25 ms, and its batches arrive alone or up to three together.
#[test]
fn a_starved_loop_takes_batches_that_arrive_together_without_a_sign() {
    let mut job = Job::new();
    let main = job.process(None, None, 0.0);
    let producers = [(); 3].map(|()| job.thread_beside(main));
    let mut time = 0.0;
    for batches in [1, 3, 2, 3, 1, 2, 3, 3, 1, 2, 3, 2] {
        let loaded = time + 70.0;
        for &producer in &producers[..batches] {
            job.load(producer, time - 50.0_f64.min(time), 8, 8.0, 0.0);
        }
        for start in [time, time + 25.1] {
            job.wait(main, Channel::Semaphore, start, start + 25.0);
        }
        job.wake(producers[0], loaded);
        job.wait(main, Channel::Semaphore, time + 50.2, loaded + 0.05);
        time = loaded + 30.0 * batches as f64;
    }
    assert_compute(&job.pace(), 30.0);
}

/// Three threads read 60 files within 20 ms, and are shut down 1.2 s later. The main thread waits for `wait` ms.
fn eager_pool(wait: f64) -> Job {
    let mut job = Job::new();
    let main = job.process(None, None, 0.0);
    for _ in 0..3 {
        let thread = job.thread_beside(main);
        let loaded = job.load(thread, 0.0, 20, 1.0, 0.0);
        job.wake(thread, wait);
        job.wait(thread, Channel::Semaphore, loaded, 1200.0);
    }
    job.wait(main, Channel::Semaphore, 0.0, wait + 0.05);
    job
}

#[test]
fn a_pool_that_never_waits_for_its_loop_shows_only_the_total_compute() {
    let pace = eager_pool(1.0).pace();
    assert_compute(&pace, 1200.0 / 60.0);
    assert_eq!((pace.compute.unwrap().evidence, pace.workers.value, pace.prefetch.value), (Evidence::Assumed, 3, 60));
}

#[test]
fn a_job_that_first_loads_all_its_data_has_no_steps() {
    assert_eq!(eager_pool(20.0).pace().compute, None);
}

#[test]
fn pools_of_successive_epochs_are_the_same_loops() {
    let mut job = Job::new();
    let main = job.process(None, None, 0.0);
    for start in [0.0, 0.0, 1000.0, 1000.0] {
        let thread = job.thread_beside(main);
        (0..8).fold(start, |time, _| job.load(thread, time, 1, 4.0, 0.0) + 100.0);
    }
    assert_eq!(step_counts(&job.pace()), [16, 16]);
}

#[test]
fn streamed_files_count_as_workers_and_not_the_threads_that_take_turns_on_them() {
    let mut job = Job::new();
    let main = job.process(None, None, 0.0);
    let pool = [(); 6].map(|()| job.thread_beside(main));
    for step in 0..48_u32 {
        let time = 30.0 * f64::from(step);
        job.wake(main, time);
        for stream in 0..2 {
            let thread = pool[(2 * step + stream) as usize % 6];
            let file = job.builder.file(&format!("/data/{}-{stream}", step / 12));
            let offset = u64::from(step % 12) << 20;
            job.wait(thread, Channel::Condition, (time - 80.0).max(0.0), time + 0.05);
            job.push(
                thread,
                time + 0.1,
                1.0,
                Action::Read(Transfer { file, offset, bytes: 1 << 20, request_size: 1 << 20, requests: 1 }),
            );
        }
    }
    let pace = job.pace();
    assert_compute(&pace, 30.0);
    assert_eq!((pace.workers.value, pace.workers.evidence), (2, Evidence::Inferred));
}

/// Two threads each open a file, let another thread read its 8 parts, and then compute for 10 ms.
#[test]
fn a_pool_whose_threads_read_through_helpers_has_short_steps_too() {
    let mut job = Job::new();
    let main = job.process(None, None, 0.0);
    let start = job.load(main, 0.0, 1, 1.0, 20.0);
    for index in 0..2 {
        let [thread, helper] = [(); 2].map(|()| job.thread_beside(main));
        for task in 0..16 {
            let time = start + 12.0 * f64::from(task) + 5.0 * f64::from(index);
            let file = job.builder.file(&format!("/data/{index}-{task}"));
            let part = |part: u32| {
                let offset = u64::from(part) << 20;
                Action::Read(Transfer { file, offset, bytes: 1 << 20, request_size: 1 << 20, requests: 1 })
            };
            job.push(thread, time, 0.0, Action::Open { file, mode: OpenMode { reads: true, ..OpenMode::default() } });
            job.push(thread, time, 0.1, part(8));
            job.wait(thread, Channel::Condition, time + 0.1, time + 2.0);
            (0..8).for_each(|turn| job.push(helper, time + 0.2 * f64::from(turn + 1), 0.2, part(turn)));
            job.wait(helper, Channel::Condition, time + 1.9, time + 12.1);
            job.push(thread, time + 2.0, 0.0, Action::Close { file });
        }
    }
    let pace = job.pace();
    assert_compute(&pace, 10.0);
    assert_eq!((step_counts(&pace), pace.workers.value), (vec![16; 2], 0));
}
