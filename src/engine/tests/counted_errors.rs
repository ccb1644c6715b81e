//! `on_error = count`.

use std::io;

use super::{MS, Outcome, run, run_with_slots, schedule, small_files};
use crate::base::random::Key;
use crate::base::units::{Bytes, Nanos};
use crate::result::Errors;
use crate::storage::scripted::{Model, Seen};

/// Each request takes a millisecond, and fails where `fails` says so.
fn failing(mut fails: impl FnMut(&Seen) -> bool + 'static) -> Model {
    Box::new(move |seen| (MS, if fails(seen) { Err(io::Error::from_raw_os_error(libc::EIO)) } else { Ok(seen.len) }))
}

fn errors(outcome: &Outcome) -> Errors {
    let mut all = Errors::default();
    outcome.report.ranks.iter().flat_map(|rank| &rank.losses).for_each(|losses| all.add(&losses.errors));
    all
}

#[test]
fn a_lost_sample_has_no_bytes_and_gets_no_compute_time() {
    let phase = "read = data; batch = 2; compute = 100 ms; on_error = count";
    let outcome = run(&small_files(1, 10, phase), failing(|seen| seen.name == "5.bin"));
    let rank = &outcome.report.ranks[0];
    let steps = rank.steps.unwrap();
    assert_eq!((rank.counters.payload, steps.steps, steps.samples(2)), (Bytes(9 * 4096), 5, 9));
    assert_eq!(steps.busy, 450 * MS);
    assert_eq!(errors(&outcome).kinds(), "1 EIO");
}

#[test]
fn an_outage_is_one_stall_and_does_not_use_up_the_dataset() {
    let is_down = |seen: &Seen| (100 * MS..2100 * MS).contains(&seen.time);
    let outcome = run(&small_files(1, 1000, "read = data; on_error = count"), failing(is_down));
    // The pauses are 1, 2, 4, ... 128 ms and then 200 ms, and each attempt takes 1 ms: 263 + 9 * 201 = 2,072 ms.
    assert_eq!(errors(&outcome).count, 17);
    assert_eq!(outcome.distributions.slow.spans(), [(100 * MS, 2172 * MS)]);
    assert_eq!(outcome.report.ranks[0].counters.payload, Bytes(983 * 4096));
}

#[test]
fn a_file_that_was_not_written_in_full_counts_for_nothing() {
    let phase = "write = data; request = 4 KiB; on_error = count";
    let fails = |seen: &Seen| seen.name == "1.bin" && seen.offset == 8192;
    let outcome = run(&schedule(1, "files = 3; file_size = 16 KiB", phase), failing(fails));
    assert_eq!(outcome.report.ranks[0].counters.payload, Bytes(2 * 16_384));
    assert_eq!(outcome.distributions.timeline.bins.iter().copied().sum::<Bytes>(), Bytes(2 * 16_384));
    assert_eq!(outcome.log.synced, ["0.bin", "2.bin"]);
}

/// Whatever fails, the epoch ends, and each sample either arrives or is counted as lost.
#[test]
fn every_sample_is_accounted_for_under_random_errors() {
    let dataset = "files = 24; samples_per_file = 4; sample_size = 10 kB";
    let streams = ["data | shard", "data | samples | shuffle | shard", "data | shard | samples | group(4)"];
    let steps = ["", "batch = 4; compute = 3 ms", "batch = 4; compute = 3 ms; order = strict; prefetch = 1"];
    let steps = steps.into_iter().chain(["batch = 4; compute = 3 ms; order = round_robin"]);
    let ways =
        ["workers = 3; depth = 3; request = 4 KiB", "workers = 2; open = keep; preprocess = 1 ms", "workers = 1"];
    let phases =
        steps.flat_map(|steps| streams.into_iter().flat_map(move |stream| ways.map(|way| (stream, way, steps))));
    for (seed, (stream, way, steps)) in (0..).zip(phases) {
        for (share, file_slots) in [(0.05, 6), (0.5, 2), (1.0, 6)] {
            let phase = format!("read = {stream}; on_error = count; {way}; {steps}");
            let key = Key::new(seed, "errors");
            let mut draws = 0..;
            let model = failing(move |_| key.fraction(draws.next().unwrap()) < share);
            let outcome = run_with_slots(&schedule(2, dataset, &phase), model, file_slots);
            let ranks = &outcome.report.ranks;
            let arrived: u64 = ranks.iter().map(|rank| rank.counters.samples).sum();
            assert!(outcome.report.failure.is_none(), "{phase}");
            assert_eq!(arrived + errors(&outcome).lost_samples, 96, "{phase}");
            if let Some(busy) = ranks.iter().map(|rank| Some(rank.steps?.busy)).sum::<Option<Nanos>>() {
                assert_eq!(busy, 3 * MS * arrived / 4, "{phase}");
            }
        }
    }
}
