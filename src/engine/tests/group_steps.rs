//! The steps of a `mix` or an `each`. A read of 4 KiB takes 4 ms, and a read of 1 KiB takes 1 ms.

use super::{MS, Mishaps, Outcome, run_members};
use crate::plan::{self, Epoch, Schedule};
use crate::storage::scripted::Model;

const PAIRS: &str = "each = [image, mask]
    phase image { read = large | shuffle | shard | group(size) }
    phase mask { read = small | shuffle | shard | group(size) }";
const BLEND: &str = "mix = [most, rest]
    phase most { share = 75%; read = large | shard | group(size) }
    phase rest { share = 25%; read = small | shard | group(size) }";

/// Each dataset has 48 files, and each unit has `size` of them.
fn epochs(ranks: u64, size: u64, members: &str, fields: &str) -> Vec<Epoch> {
    let workload = crate::lang::check::compile_for_test(&format!(
        "workload w {{ ranks = {ranks}; let size = {size}
           dataset large {{ format = raw; names = \"#\"; files = 48; file_size = 4 KiB }}
           dataset small {{ format = raw; names = \"#\"; files = 48; file_size = 1 KiB }}
           phase p {{ {fields}; {members} }} }}"
    ));
    let files = plan::generated_files(&workload);
    let members = workload.phases().map(|member| Schedule::first(&workload, member, &files).unwrap());
    plan::epochs_together(&members.collect::<Vec<_>>(), 0).unwrap()
}

fn run_on(epochs: &[Epoch], model: Model, file_slots: usize) -> Outcome {
    run_members(&Vec::from_iter(epochs), model, file_slots, &mut |_| unreachable!(), Mishaps::default())
}

fn by_size() -> Model {
    Box::new(|seen| (MS * (seen.len / 1024), Ok(seen.len)))
}

fn run(ranks: u64, size: u64, members: &str, fields: &str) -> Outcome {
    run_on(&epochs(ranks, size, members, fields), by_size(), 64)
}

fn steps(outcome: &Outcome) -> Vec<u64> {
    outcome.report.ranks.iter().map(|rank| rank.steps.unwrap().steps).collect()
}

#[test]
fn a_pair_is_one_sample_and_is_ready_when_its_last_part_is() {
    // A batch takes 4 × (4 + 1) ms, however its samples are grouped.
    for size in [1, 2, 4] {
        let outcome = run(1, size, PAIRS, "batch = 4; compute = 10 ms");
        assert_eq!(steps(&outcome), [12]);
        assert_eq!(outcome.au(), [Some(0.5)]);
        assert_eq!(outcome.report.ranks[0].steps.unwrap().first_wait, 20 * MS);
        assert_eq!(outcome.report.elapsed, (12 * 20 + 10) * MS);
    }
}

#[test]
fn members_with_the_same_stages_take_the_same_files() {
    let outcome = run(2, 4, PAIRS, "batch = 4; compute = 10 ms");
    let names = |len: u64| -> Vec<&String> {
        outcome.log.transfers.iter().filter(|seen| seen.len == len).map(|seen| &seen.name).collect()
    };
    assert_eq!(names(4096).len(), 48);
    assert_eq!(names(4096), names(1024));
}

#[test]
fn the_outer_phase_preprocesses_each_sample_once() {
    let pairs = run(1, 4, PAIRS, "batch = 4; compute = 10 ms; preprocess = 5 ms");
    assert_eq!(pairs.au(), [Some(10.0 / (4.0 * (4.0 + 1.0 + 5.0)))]);
    let blend = run(1, 1, BLEND, "batch = 4; compute = 10 ms; preprocess = 5 ms");
    assert_eq!(blend.au(), [Some(10.0 / (3.0 * 4.0 + 1.0 + 4.0 * 5.0))]);
}

#[test]
fn the_window_holds_back_whole_turns() {
    let alternating = run(1, 4, PAIRS, "batch = 4; compute = 60 ms; prefetch = 0; workers = 3");
    assert_eq!(alternating.au(), [Some(60.0 / 80.0)]);
    assert_eq!(alternating.log.most_in_flight, 1);

    // The first batch is taken after 20 ms, and the second after 1,020 ms.
    let ahead = run(1, 4, PAIRS, "batch = 4; compute = 1 s; prefetch = 2; workers = 8");
    assert_eq!(ahead.request_times().iter().filter(|time| **time < 1020).count(), 3 * 8);
}

#[test]
fn without_workers_reading_and_compute_alternate() {
    for size in [1, 4] {
        let pairs = run(1, size, PAIRS, "batch = 4; compute = 60 ms; workers = 0");
        assert_eq!(pairs.au(), [Some(60.0 / (60.0 + 4.0 * 5.0))]);
    }
    let blend = run(1, 1, BLEND, "batch = 4; compute = 39 ms; workers = 0");
    assert_eq!(blend.au(), [Some(39.0 / (39.0 + 3.0 * 4.0 + 1.0))]);
}

#[test]
fn a_strict_batch_waits_for_its_worker_although_another_is_free() {
    let mut is_first = true;
    let model: Model = Box::new(move |seen| (if std::mem::take(&mut is_first) { 100 * MS } else { MS }, Ok(seen.len)));
    let fields = "batch = 1; compute = 1 s; workers = 2; prefetch = 4; order = strict";
    let outcome = run_on(&epochs(1, 1, PAIRS, fields), model, 64);
    // The window has room for turns 0 to 3, but turn 2 belongs to the worker that is stuck.
    assert_eq!(outcome.request_times()[..6], [0, 0, 1, 2, 3, 100]);
}

#[test]
fn one_worker_reads_a_strict_batch_of_single_pairs_and_alternates_between_their_parts() {
    let outcome = run(1, 1, PAIRS, "batch = 4; compute = 1 ms; workers = 3; prefetch = 6; order = strict");
    // Three workers each need 4 × (4 + 1) ms for a batch, and make four of the 12 batches.
    let report = outcome.report.ranks[0].steps.unwrap();
    assert_eq!(report.first_wait, 20 * MS);
    assert_eq!(outcome.report.elapsed, (4 * 20 + 3) * MS);
    let lengths = Vec::from_iter(outcome.log.transfers.iter().map(|seen| seen.len / 1024));
    assert_eq!(lengths, [4, 4, 4, 1, 1, 1].repeat(16));
}

#[test]
fn a_turn_that_is_larger_than_the_window_is_still_read() {
    let outcome = run(1, 16, PAIRS, "batch = 4; compute = 10 ms; prefetch = 0; order = strict");
    assert_eq!(steps(&outcome), [12]);
    assert_eq!(outcome.report.elapsed, 3 * (16 * 5 + 4 * 10) * MS);
}

#[test]
fn strict_batches_wait_for_the_earliest_turn() {
    for members in [PAIRS, BLEND] {
        let first_wait = |order: &str| {
            let mut is_first = true;
            let model: Model =
                Box::new(move |seen| (if std::mem::take(&mut is_first) { 100 * MS } else { MS }, Ok(seen.len)));
            let fields = format!("batch = 1; compute = 10 ms; workers = 2; order = {order}");
            run_on(&epochs(1, 1, members, &fields), model, 64).report.ranks[0].steps.unwrap().first_wait
        };
        let rest_of_turn = if members == PAIRS { 1 } else { 0 };
        assert_eq!(first_wait("strict"), (100 + rest_of_turn) * MS);
        assert_eq!(first_wait("ready"), (1 + rest_of_turn) * MS);
    }
}

#[test]
fn the_members_of_a_mix_fill_the_same_batches() {
    // The 48 large files run out after 64 turns. A batch has three of them and one small file.
    let outcome = run(1, 1, BLEND, "batch = 4; compute = 6.5 ms");
    assert_eq!(steps(&outcome), [16]);
    assert_eq!(outcome.au(), [Some(0.5)]);
    assert_eq!(outcome.log.transfers.iter().filter(|seen| seen.len == 1024).count(), 16);
}

#[test]
fn a_mix_reads_no_further_into_a_long_unit_than_the_window_allows() {
    let outcome = run(1, 16, BLEND, "batch = 2; compute = 1 s; prefetch = 1");
    assert_eq!(outcome.request_times().iter().filter(|time| **time < 1000).count(), 4);
}

#[test]
fn all_ranks_run_the_same_steps_and_read_what_the_plan_says() {
    // Five ranks have 9 or 10 files of each dataset.
    for (members, expected_steps) in [(PAIRS, 3), (BLEND, 4)] {
        for fields in ["workers = 3", "workers = 2; order = strict; prefetch = 0", "barrier = false"] {
            for file_slots in [1, 64] {
                let epochs = epochs(5, 1, members, &format!("batch = 3; compute = 1 ms; {fields}"));
                let outcome = run_on(&epochs, by_size(), file_slots);
                assert_eq!(steps(&outcome), [expected_steps; 5]);
                assert_eq!(outcome.log.transfers.len() as u128, epochs[0].pieces + epochs[1].pieces);
                outcome.report.check_against_plan(&epochs[0]).unwrap();
            }
        }
    }
}

#[test]
fn a_duration_stops_all_ranks_on_one_step() {
    // Steps start after 20 ms, and then every 50 ms.
    let outcome = run(2, 4, PAIRS, "batch = 4; compute = 50 ms; duration = 130 ms");
    assert_eq!(steps(&outcome), [3, 3]);
    assert!(outcome.report.is_capped);
}
