//! When samples arrive: shuffle buffers, the orders of batches, and reading inline.

use super::steps::{index, slow_files};
use super::{MS, Outcome, latency, run, schedule, small_files};
use crate::base::units::Nanos;

fn data_wait(outcome: &Outcome) -> Nanos {
    outcome.report.ranks[0].steps.unwrap().data_wait
}

/// When each file's first request was made, in milliseconds and in the order of the files.
fn starts_by_file(outcome: &Outcome) -> Vec<u64> {
    let mut starts: Vec<_> = outcome.log.transfers.iter().map(|seen| (index(seen), seen.time / MS)).collect();
    starts.sort_unstable();
    starts.dedup_by_key(|(file, _)| *file);
    starts.into_iter().map(|(_, time)| time).collect()
}

#[test]
fn a_buffer_fills_first_and_drains_last() {
    for order in ["ready", "strict", "round_robin"] {
        let phase =
            format!("read = data | shuffle(buffer: 6); batch = 2; compute = 10 ms; prefetch = 1; order = {order}");
        let outcome = run(&small_files(1, 14, &phase), latency(MS));
        // The first batch needs 7 samples, and each step then makes room for 2.
        assert_eq!(outcome.request_times(), [0, 1, 2, 3, 4, 5, 6, 7, 8, 17, 18, 27, 28, 37]);
        assert_eq!(outcome.report.elapsed, (7 + 7 * 10) * MS);
    }
}

#[test]
fn a_full_buffer_absorbs_no_stall() {
    let wait = |phase: &str| {
        let phase = format!("{phase}; batch = 1; compute = 10 ms");
        data_wait(&run(&small_files(1, 20, &phase), slow_files(|file| file == 10, 25 * MS)))
    };
    assert_eq!(wait("read = data | shuffle(buffer: 6); prefetch = 1"), 15 * MS);
    assert_eq!(wait("read = data; prefetch = 6"), Nanos::ZERO);
}

#[test]
fn a_buffer_does_not_drain_where_steps_end_the_epoch() {
    let phase = "read = data | shuffle(buffer: 6); batch = 1; compute = 10 ms; steps = 8";
    let outcome = run(&small_files(1, 100, phase), latency(20 * MS));
    assert_eq!(outcome.log.transfers.len(), 8 + 5);
    assert_eq!(outcome.au(), [Some(0.5)]);
}

/// Acts out a buffer that gives out `at_once` samples whenever it holds `threshold`, and that reads in pairs while it
/// holds fewer than `pairs_below`. Returns, for each sample read, how many samples had come out before it.
fn acted_out(samples: usize, threshold: u64, at_once: u64, pairs_below: u64) -> Vec<u64> {
    let mut reads = Vec::new();
    let mut given = 0;
    while reads.len() < samples {
        reads.push(given);
        if reads.len() as u64 - given < pairs_below && reads.len() < samples {
            reads.push(given);
        }
        if reads.len() as u64 - given >= threshold {
            given += at_once;
        }
    }
    reads
}

/// Like `acted_out`, for a buffer that takes in whole chunks, and keeps `kept` samples whenever it holds `size` or more.
fn acted_out_in_chunks(samples: usize, size: u64, kept: u64, chunk: usize) -> Vec<u64> {
    let mut reads = Vec::new();
    let mut given = 0;
    while reads.len() < samples {
        reads.resize(samples.min(reads.len() + chunk), given);
        if reads.len() as u64 - given >= size {
            given = reads.len() as u64 - kept;
        }
    }
    reads
}

#[test]
fn buffers_read_when_the_libraries_do() {
    for size in [1, 2, 7, 12, 40] {
        let mut cases = vec![(format!("buffer: {size}"), acted_out(30, size, 1, 0))];
        for initial in [1, 4, 7, 100] {
            cases.push((format!("buffer: {size}, initial: {initial}"), acted_out(30, initial.min(size), 1, size)));
        }
        let half = size.div_ceil(2);
        cases.push((format!("buffer: {size}, refill: {half}"), acted_out(30, size, half, 0)));
        for chunk in [size.div_ceil(3), size] {
            let given_before = acted_out_in_chunks(30, size, size - half, chunk as usize);
            cases.push((format!("buffer: {size}, refill: {half}, chunk: {chunk}"), given_before));
        }
        for (arguments, given_before) in cases {
            for (batch, order) in [(1, "ready"), (3, "strict"), (5, "round_robin")] {
                let phase = format!(
                    "read = data | shuffle({arguments}); batch = {batch}; order = {order}; compute = 1 s; workers = 0"
                );
                let outcome = run(&small_files(1, 30, &phase), latency(MS));
                let steps_before: Vec<u64> = outcome.request_times().iter().map(|time| time / 1000).collect();
                assert_eq!(steps_before, Vec::from_iter(given_before.iter().map(|given| given / batch)), "{phase}");
            }
        }
    }
}

#[test]
fn workers_in_turn_wait_for_the_slowest_until_it_runs_out() {
    let phase = "read = data; batch = 1; compute = 10 ms; workers = 2; prefetch = 2; order = round_robin";
    let outcome = run(&small_files(1, 7, phase), slow_files(|file| file % 2 == 1, 30 * MS));
    // Steps start at 1, 30, 40, 60, 70, 90 and 100 ms, and each lets its worker read one more file.
    assert_eq!(starts_by_file(&outcome), [0, 0, 1, 30, 40, 60, 70]);
    assert_eq!(outcome.report.elapsed, 110 * MS);
}

#[test]
fn a_worker_with_more_files_ends_the_epoch_alone() {
    let dataset = "files = 3; samples_per_file = 4; sample_size = 1 KiB";
    let phase = "read = data; request = 1 KiB; batch = 2; compute = 1 ms; workers = 2; order = round_robin";
    let outcome = run(&schedule(1, dataset, phase), latency(10 * MS));
    assert_eq!(starts_by_file(&outcome), [0, 0, 40]);
    assert_eq!(outcome.report.elapsed, 81 * MS);
}

#[test]
fn each_worker_fills_a_buffer_of_its_own() {
    let first_wait = |order: &str| {
        let phase =
            format!("read = data | shuffle(buffer: 12); batch = 1; compute = 1 ms; workers = 4; order = {order}");
        run(&small_files(1, 100, &phase), latency(MS)).report.ranks[0].steps.unwrap().first_wait
    };
    assert_eq!([first_wait("round_robin"), first_wait("ready")], [12 * MS, 3 * MS]);
}

#[test]
fn partial_batches_are_joined_at_the_end() {
    // Each of the three workers has a batch and two samples more.
    let phase = "read = data; batch = 3; compute = 1 ms; workers = 3; order = round_robin";
    let outcome = run(&small_files(1, 15, phase), slow_files(|file| file == 13, 50 * MS));
    assert_eq!(outcome.report.ranks[0].steps.unwrap().steps, 5);
    assert_eq!(outcome.report.elapsed, (4 + 50 + 2) * MS);
}

#[test]
fn a_limit_on_steps_leaves_each_worker_its_turns() {
    let files_read = |stream: &str, steps: u64| {
        let phase =
            format!("read = {stream}; batch = 2; compute = 1 ms; workers = 4; order = round_robin; steps = {steps}");
        let dataset = "files = 40; samples_per_file = 10; sample_size = 1 KiB";
        starts_by_file(&run(&schedule(1, dataset, &phase), latency(MS))).len()
    };
    assert_eq!([3, 4, 20, 22].map(|steps| files_read("data", steps)), [3, 4, 4, 6]);
    // A worker's first batch needs 11 samples.
    assert_eq!(files_read("data | shuffle(buffer: 10)", 4), 8);
}

#[test]
fn a_strict_batch_waits_for_its_worker_although_another_is_free() {
    let starts = |order: &str| {
        let phase = format!("read = data | group(batch); batch = 2; compute = 1 ms; workers = 2; order = {order}");
        starts_by_file(&run(&small_files(1, 8, &phase), slow_files(|file| file == 0, 50 * MS)))
    };
    assert_eq!(starts("strict"), [0, 50, 0, 1, 51, 52, 2, 3]);
    assert_eq!(starts("ready"), [0, 50, 0, 1, 2, 3, 4, 5]);
}

#[test]
fn without_workers_nothing_overlaps_a_step() {
    let streams =
        ["data", "data | samples", "data | samples | group(batch)", "data | samples | group(8) | coalesce(gap: 0 B)"];
    let dataset = "files = 3; samples_per_file = 8; sample_size = 1000 B";
    for stream in streams {
        for order in ["ready", "strict", "round_robin"] {
            for (request, preprocess) in [(700, 0), (1000, 0), (1500, 0), (700, 3), (8000, 3)] {
                let sleep = if preprocess > 0 { format!("preprocess = {preprocess} ms") } else { String::new() };
                let phase = format!(
                    "read = {stream}; order = {order}; request = {request} B; batch = 2; compute = 50 ms; workers = 0
                     {sleep}"
                );
                let outcome = run(&schedule(1, dataset, &phase), latency(MS));
                let requests = outcome.log.transfers.len() as u64;
                assert_eq!(outcome.report.elapsed, (requests + 24 * preprocess + 12 * 50) * MS, "{phase}");
            }
        }
    }
}

#[test]
fn without_workers_a_whole_file_is_read_between_steps() {
    let dataset = "files = 6; samples_per_file = 4; sample_size = 1 KiB";
    let phase = "read = data | shard; batch = 4; request = 2 KiB; compute = 6 ms; workers = 0; barrier = false";
    let outcome = run(&schedule(2, dataset, phase), latency(MS));
    assert_eq!(starts_by_file(&outcome), [0, 0, 8, 8, 16, 16]);
    assert_eq!(outcome.au(), [Some(0.75); 2]);
}
