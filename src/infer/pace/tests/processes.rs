//! Jobs with worker processes, which behave like the workers of PyTorch's `DataLoader`.

use super::job::{Job, assert_compute, nanos, step_counts};
use crate::recording::{Action, Channel, ThreadId};

const BATCH: usize = 8;
const BATCHES: usize = 30;

#[derive(Clone, Copy)]
struct Loader {
    workers: usize,
    prefetch: usize,
    latency: f64,
    /// Each worker is this much slower than the one before it, so that batches arrive out of order.
    skew: f64,
    compute: f64,
    pins_memory: bool,
    /// The time between a batch's arrival and the next task.
    unpacking: f64,
}

const FED: Loader =
    Loader { workers: 3, prefetch: 6, latency: 0.1, skew: 0.0, compute: 40.0, pins_memory: false, unpacking: 0.0 };

impl Loader {
    /// Runs one epoch with new workers, and returns its end. Each worker first spends 900 ms of CPU time on imports.
    fn epoch(self, job: &mut Job, main: ThreadId, start: f64, results: u32) -> f64 {
        let workers: Vec<ThreadId> = (0..self.workers).map(|_| job.process(Some(main), None, start)).collect();
        let feeder = job.thread_beside(main);
        let pinner = job.thread_beside(main);
        let mut free_at = vec![start + 900.0; self.workers];
        let mut cpu = vec![900.0; self.workers];
        let mut give_task = |job: &mut Job, batch: usize, time: f64| {
            let index = batch % self.workers;
            let (worker, pipe) = (workers[index], results + 1 + index as u32);
            job.wake(main, time);
            job.push(feeder, time + 0.1, 0.0, Action::Send { pipe, bytes: 60 });
            let begin = free_at[index].max(time + 0.2);
            job.wait(worker, Channel::Descriptors, free_at[index], begin);
            job.push(worker, begin, 0.0, Action::Receive { pipe, bytes: 4 });
            job.push(worker, begin, 0.0, Action::Receive { pipe, bytes: 56 });
            job.push(worker, begin, 0.0, Action::CpuTime { used: nanos(cpu[index]) });
            let latency = self.latency + self.skew * ((self.workers - 1 - index) as f64);
            let end = job.load(worker, begin, BATCH, latency, 1.0);
            cpu[index] += BATCH as f64 * 1.05;
            job.push(worker, end, 0.0, Action::CpuTime { used: nanos(cpu[index]) });
            job.push(worker, end, 0.0, Action::Send { pipe: results, bytes: 500 });
            free_at[index] = end + 0.01;
            end
        };
        let mut ready: Vec<f64> = (0..self.prefetch).map(|batch| give_task(job, batch, start + 1.0)).collect();
        let mut received = [false; BATCHES];
        let mut time = start + 2.0;
        for batch in 0..BATCHES {
            if self.pins_memory {
                job.wait(main, Channel::Semaphore, time, ready[batch] + 0.3);
                time = time.max(ready[batch] + 0.3);
            }
            while !self.pins_memory && !received[batch] {
                let waiting = (0..ready.len()).filter(|&other| !received[other]);
                let next = waiting.min_by(|&a, &b| ready[a].total_cmp(&ready[b])).unwrap();
                job.wait(main, Channel::Descriptors, time, ready[next]);
                time = time.max(ready[next]) + 0.01;
                job.push(main, time, 0.0, Action::Receive { pipe: results, bytes: 500 });
                received[next] = true;
            }
            time += self.unpacking;
            if ready.len() < BATCHES {
                ready.push(give_task(job, ready.len(), time));
            }
            time += self.compute;
        }
        if self.pins_memory {
            ready.sort_by(f64::total_cmp);
            let mut idle_from = start;
            for arrival in ready {
                job.wait(pinner, Channel::Descriptors, idle_from, arrival);
                job.push(pinner, arrival, 0.0, Action::Receive { pipe: results, bytes: 500 });
                job.wake(pinner, arrival + 0.2);
                idle_from = arrival + 0.2;
            }
        }
        for thread in workers.into_iter().chain([main]) {
            job.end(thread, time);
        }
        time
    }

    fn job(self, epochs: u32) -> Job {
        let mut job = Job::new();
        let shell = job.process(None, None, 0.0);
        let main = job.process(Some(shell), None, 1.0);
        let mut time = job.load(main, 10.0, 5, 0.1, 0.0) + 300.0;
        for epoch in 0..epochs {
            time = self.epoch(&mut job, main, time, 100 * (epoch + 1)) + 35.0;
        }
        job
    }
}

#[test]
fn a_fed_loop_and_a_starved_loop_have_the_same_compute() {
    for pins_memory in [false, true] {
        for (latency, skew) in [(0.1, 0.0), (25.0, 0.0), (20.0, 4.0)] {
            let pace = Loader { latency, skew, pins_memory, ..FED }.job(2).pace();
            let case = format!("pinned {pins_memory}, latency {latency}, skew {skew}");
            assert_compute(&pace, 40.0);
            assert_eq!(step_counts(&pace), [2 * BATCHES], "{case}");
            assert_eq!((pace.workers.value, pace.prefetch.value, pace.workers_make_batches), (3, 6, true), "{case}");
        }
    }
}

#[test]
fn the_time_between_a_batch_and_the_next_task_is_no_compute() {
    let pace = Loader { compute: 10.0, unpacking: 0.6, ..FED }.job(1).pace();
    assert_compute(&pace, 10.0);
    assert_eq!(step_counts(&pace), [BATCHES]);
}

#[test]
fn the_handover_is_the_same_whether_or_not_the_loop_is_starved() {
    for latency in [0.1, 25.0] {
        let handover = Loader { latency, unpacking: 0.6, ..FED }.job(2).pace().handover.unwrap();
        assert!((handover.ratio(nanos(0.6)) - 1.0).abs() < 0.05, "{latency}: {handover:?}");
    }
    assert_eq!(Loader { pins_memory: true, ..FED }.job(1).pace().handover, None);
}

#[test]
fn each_worker_has_its_batches() {
    let pace = FED.job(1).pace();
    let training = &pace.loops[0];
    assert_eq!(training.start, nanos(310.5));
    assert_eq!(training.workers.iter().map(|worker| worker.batches.len()).collect::<Vec<_>>(), [10, 10, 10]);
}

#[test]
fn the_loaders_cpu_time_has_no_imports_and_no_latency() {
    for latency in [0.1, 25.0] {
        let cpu = Loader { latency, ..FED }.job(1).pace().loader_cpu.unwrap().value;
        assert!((cpu.ratio(nanos((BATCH * BATCHES) as f64)) - 1.0).abs() < 0.05, "{cpu:?}");
    }
}

#[test]
fn a_loop_without_compute_is_plain_io() {
    let pace = Loader { compute: 0.01, ..FED }.job(1).pace();
    assert_eq!((pace.compute, pace.workers.value, pace.loops.len()), (None, 3, 1));
}
