use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{MS, latency, run, run_with_slots, schedule, small_files};
use crate::base::units::{Bytes, Nanos};
use crate::storage::scripted::{Model, Seen};

/// The files that `is_slow` picks take the time `slow`, and the others take 1 ms.
pub fn slow_files(is_slow: impl Fn(u64) -> bool + 'static, slow: Nanos) -> Model {
    Box::new(move |seen| (if is_slow(index(seen)) { slow } else { MS }, Ok(seen.len)))
}

pub fn index(seen: &Seen) -> u64 {
    seen.name.trim_end_matches(".bin").parse().unwrap()
}

#[test]
fn storage_that_keeps_up_gives_full_use() {
    let outcome = run(&small_files(1, 20, "read = data; batch = 2; compute = 10 ms"), latency(4 * MS));
    assert_eq!(outcome.au(), [Some(1.0)]);
    assert_eq!(outcome.report.elapsed, (8 + 10 * 10) * MS);
}

#[test]
fn slow_storage_gives_compute_over_batch_time() {
    let outcome = run(&small_files(1, 20, "read = data; batch = 2; compute = 10 ms"), latency(20 * MS));
    assert_eq!(outcome.au(), [Some(0.25)]);
    assert_eq!(outcome.report.elapsed, (10 * 40 + 10) * MS);
    assert_eq!(outcome.report.ranks[0].steps.unwrap().data_wait, 9 * 30 * MS);
}

#[test]
fn workers_read_side_by_side() {
    let outcome = run(&small_files(1, 20, "read = data; batch = 2; compute = 10 ms; workers = 2"), latency(20 * MS));
    assert_eq!(outcome.au(), [Some(0.5)]);
    assert_eq!(outcome.log.most_in_flight, 2);
}

#[test]
fn without_prefetch_reading_and_compute_alternate() {
    let outcome = run(&small_files(1, 4, "read = data; batch = 1; compute = 6 ms; prefetch = 0"), latency(2 * MS));
    assert_eq!(outcome.request_times(), [0, 8, 16, 24]);
    assert_eq!(outcome.au(), [Some(0.75)]);
}

#[test]
fn reading_stays_within_the_prefetch_window() {
    let outcome = run(&small_files(1, 6, "read = data; batch = 1; compute = 10 ms; prefetch = 2"), latency(MS));
    // Steps start at 1, 11, 21 ms and so on, and each makes room for one batch.
    assert_eq!(outcome.request_times(), [0, 1, 2, 11, 21, 31]);
}

#[test]
fn the_first_step_does_not_count() {
    let phase = "read = data; batch = 1; compute = 10 ms";
    assert_eq!(run(&small_files(1, 5, phase), slow_files(|file| file == 0, 500 * MS)).au(), [Some(1.0)]);
    assert_eq!(run(&small_files(1, 1, phase), latency(MS)).au(), [None]);
}

#[test]
fn the_barrier_holds_all_ranks_to_the_slowest() {
    let phase = "read = data | shard; batch = 1; compute = 10 ms";
    let odd_are_slow = || slow_files(|file| file % 2 == 1, 40 * MS);
    let held = run(&small_files(2, 10, phase), odd_are_slow());
    assert_eq!(held.au(), [Some(0.25), Some(0.25)]);
    let waits =
        held.report.ranks.iter().map(|rank| rank.steps.unwrap()).map(|steps| (steps.data_wait, steps.barrier_wait));
    assert_eq!(waits.collect::<Vec<_>>(), [(Nanos::ZERO, 4 * 30 * MS), (4 * 30 * MS, Nanos::ZERO)]);

    let free = run(&small_files(2, 10, &format!("{phase}; barrier = false")), odd_are_slow());
    assert_eq!(free.au(), [Some(1.0), Some(0.25)]);
}

#[test]
fn strict_order_waits_for_a_straggler() {
    let phase = "read = data; batch = 1; compute = 10 ms; workers = 2; prefetch = 8";
    let straggler = || slow_files(|file| file == 1, 41 * MS);
    assert_eq!(run(&small_files(1, 6, phase), straggler()).au(), [Some(1.0)]);
    // The second step starts at 41 ms instead of 11.
    let strict = run(&small_files(1, 6, &format!("{phase}; order = strict")), straggler());
    assert_eq!(strict.au(), [Some(50.0 / 80.0)]);
}

#[test]
fn a_sample_is_ready_when_its_last_byte_is() {
    let dataset = "samples_per_file = 4; sample_size = 8 KiB";
    let outcome = run(&schedule(1, dataset, "read = data; request = 4 KiB; batch = 1; compute = 1 ms"), latency(MS));
    assert_eq!(outcome.report.ranks[0].steps.unwrap().first_end, 3 * MS);
    assert_eq!(outcome.au(), [Some(0.5)]);
}

#[test]
fn a_unit_that_straddles_the_cut_is_read_whole() {
    let dataset = "files = 3; samples_per_file = 3; sample_size = 1 KiB";
    let phase = "read = data; request = 1 KiB; batch = 2; steps = 2; compute = 1 ms; prefetch = 1";
    let outcome = run(&schedule(1, dataset, phase), latency(MS));
    assert_eq!(outcome.report.ranks[0].steps.unwrap().steps, 2);
    assert_eq!(outcome.report.ranks[0].counters.payload, Bytes(6 * 1024));
}

#[test]
fn preprocessing_delays_each_sample() {
    let phase = "read = data; batch = 1; compute = 2 ms; preprocess = 7 ms";
    assert_eq!(run(&small_files(1, 5, phase), latency(MS)).au(), [Some(0.25)]);
}

#[test]
fn a_deadline_stops_all_ranks_on_the_same_step() {
    let phase = "read = data | shard; batch = 1; compute = 10 ms; barrier = false; duration = 35 ms";
    let outcome = run(&small_files(2, 100, phase), slow_files(|file| file % 2 == 1, 20 * MS));
    // The fast rank has begun its fourth step, so the slow one must make four too.
    assert!(outcome.report.ranks.iter().all(|rank| rank.steps.unwrap().steps == 4));
    assert!(outcome.report.is_capped);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    /// With a worker for every file and no limit on prefetch, each batch's ready time is known.
    #[test]
    fn steps_follow_the_formula(
        ranks in 1..4u64,
        batch in 1..3u64,
        compute in 1..20u64,
        latencies in prop::collection::vec(1..100u64, 30),
    ) {
        let phase = format!(
            "read = data | shard; batch = {batch}; compute = {compute} ms; workers = 30; prefetch = 30; order = strict"
        );
        let model_latencies = latencies.clone();
        let model = Box::new(move |seen: &Seen| (model_latencies[index(seen) as usize] * MS, Ok(seen.len)));
        let outcome = run(&small_files(ranks, 30, &phase), model);

        let steps = 30 / ranks / batch;
        let mut ends = vec![0u64];
        for step in 0..steps {
            let files = (step * batch * ranks) as usize..((step + 1) * batch * ranks) as usize;
            ends.push(*latencies[files].iter().chain(ends.last()).max().unwrap() + compute);
        }
        let au = ((steps - 1) * compute * MS).ratio((ends[steps as usize] - ends[1]) * MS);
        prop_assert_eq!(outcome.au(), vec![Some(au); ranks as usize]);
        prop_assert_eq!(outcome.report.elapsed, ends[steps as usize] * MS);
    }

    #[test]
    fn every_run_ends_with_each_planned_byte_read_once(
        (ranks, workers, depth, slots) in (1..4u64, 1..4u64, 1..4u64, 1..10usize),
        (batch, prefetch, per_file, request) in (1..5u64, 0..3u64, 1..6u64, 300..4000u64),
        stream in prop::sample::select(&["shuffle | shard", "samples | shuffle | shard", "samples | shard | group(3)"]),
        order in prop::sample::select(&["ready", "strict", "round_robin"]),
        buffer in prop::sample::select(&["", "", "| shuffle(buffer: 5)", "| shuffle(buffer: 9, initial: 3)"]),
        latencies in prop::collection::vec(1..9u64, 7),
    ) {
        let schedule = schedule(
            ranks,
            &format!("files = 13; samples_per_file = {per_file}; sample_size = 1000 B"),
            &format!(
                "read = data | {stream} {buffer}; workers = {workers}; depth = {depth}; batch = {batch}; compute = 3 ms
                 prefetch = {prefetch}; order = {order}; request = {request} B"
            ),
        );
        let mut latencies = latencies.into_iter().cycle();
        let model = Box::new(move |seen: &Seen| (latencies.next().unwrap() * MS, Ok(seen.len)));
        let outcome = run_with_slots(&schedule, model, slots);

        let epoch = schedule.epoch(0).unwrap();
        let mut ranges: Vec<_> = outcome.log.transfers.iter().map(|seen| (&seen.name, seen.offset, seen.len)).collect();
        ranges.sort();
        prop_assert!(ranges.array_windows().all(|[a, b]| a.0 != b.0 || a.1 + a.2 <= b.1));
        prop_assert_eq!(u128::from(ranges.iter().map(|range| range.2).sum::<u64>()), epoch.samples_read * 1000);
        prop_assert!(outcome.report.ranks.iter().all(|rank| Some(rank.steps.unwrap().steps) == epoch.steps));
        prop_assert!(outcome.log.most_in_flight as u64 <= ranks * workers * depth);
        prop_assert!(outcome.log.most_open <= slots);
    }
}
