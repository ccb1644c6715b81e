//! Injects faults at random points of random workloads. A failure prints the two seeds that reproduce it.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::io::{self, ErrorKind};
use std::rc::Rc;

use super::{MS, Mishaps, run_with_mishaps, schedule};
use crate::base::diagnostic::Code;
use crate::base::random::Key;
use crate::base::units::Nanos;
use crate::plan::Schedule;
use crate::storage::scripted::Model;

const WORKLOADS: u64 = 250;
const SCHEDULES_EACH: u64 = 20;
const SAMPLES: u64 = 4;
const SAMPLE: u64 = 5000;
/// A latency longer than any run.
const FOR_EVER: Nanos = Nanos(1 << 60);

/// Returns a random schedule and its number of files. The ranks' shares are equal and fill their batches, so every byte
/// is moved once.
fn workload(seed: u64) -> (Schedule, u64) {
    let key = Key::new(seed, "workload");
    let pick = |number: u64, choices: &[&'static str]| choices[key.below(number, choices.len() as u64) as usize];
    let (ranks, workers, depth) = (1 + key.below(0, 4), 1 + key.below(1, 4), 1 + key.below(2, 3));
    let files = ranks * (1 + key.below(3, 4));
    let stream = pick(
        4,
        &[
            "data | shard",
            "data | shuffle | shard",
            "data | samples | shuffle | shard | group(2)",
            "data | blocks(5000 B) | shard(block: 2)",
        ],
    );
    let verb = match pick(5, &["write", "read", "steps", "steps"]) {
        "steps" => format!(
            "read = {stream}; batch = 2; compute = 1 ms; order = {}; barrier = {}; prefetch = {}",
            pick(6, &["ready", "strict"]),
            pick(7, &["true", "false"]),
            pick(8, &["1", "4"]),
        ),
        verb => format!("{verb} = {stream}"),
    };
    let (request, open) = (pick(9, &["3000 B", "8000 B", "1 MiB"]), pick(10, &["per_file", "per_unit"]));
    let phase = format!("{verb}; workers = {workers}; depth = {depth}; request = {request}; open = {open}");
    (
        schedule(ranks, &format!("files = {files}; samples_per_file = {SAMPLES}; sample_size = {SAMPLE} B"), &phase),
        files,
    )
}

#[derive(Default)]
struct Truth {
    /// The ranges that storage moved.
    moved: BTreeMap<String, Vec<(u64, u64)>>,
    has_failed: bool,
    is_stuck: bool,
}

fn time_below(key: Key, index: u64, bound: Nanos) -> Nanos {
    Nanos(key.below(index, bound.get()))
}

/// Short transfers, interruptions and stalls are frequent. One transfer may be `fatal`.
fn storage(key: Key, fatal: Option<u64>, may_stick: bool, truth: Rc<RefCell<Truth>>) -> Model {
    let mut number = 0;
    Box::new(move |seen| {
        let (request_key, mut truth) = (key.child(number), truth.borrow_mut());
        number += 1;
        let moved = match request_key.below(0, 10) {
            _ if fatal == Some(number) => {
                truth.has_failed = true;
                let faults = [Ok(0), Err(libc::EIO), Err(libc::ENOSPC)];
                return (MS, faults[request_key.below(1, 3) as usize].map_err(io::Error::from_raw_os_error));
            }
            0 if may_stick => {
                truth.is_stuck = true;
                return (FOR_EVER, Ok(0));
            }
            1 => return (time_below(request_key, 1, MS), Err(ErrorKind::Interrupted.into())),
            2 | 3 => 1 + request_key.below(1, seen.len),
            _ => seen.len,
        };
        truth.moved.entry(seen.name.clone()).or_default().push((seen.offset, moved));
        (time_below(request_key, 2, if request_key.below(3, 20) == 0 { 60_000 * MS } else { MS }), Ok(moved))
    })
}

/// Runs one schedule of faults, and returns the code of the failure if there was one.
fn check(schedule: &Schedule, files: u64, seeds: (u64, u64)) -> Option<&'static str> {
    let (key, truth) = (Key::new(seeds.0, "faults").child(seeds.1), Rc::<RefCell<Truth>>::default());
    let kind = key.below(0, 5);
    let mishaps = Mishaps {
        sound_calls: (kind == 0).then(|| key.below(1, 3 * files)),
        host_lost_at: (kind == 1).then(|| time_below(key, 1, 20 * MS)),
    };
    let model = storage(key.named("storage"), (kind == 2).then(|| key.below(1, 6 * files)), kind == 1, truth.clone());
    let slots = 1 + key.below(2, schedule.ranks * schedule.phase.workers) as usize;
    let outcome = run_with_mishaps(&schedule.epoch(0).unwrap(), model, slots, &mut |_| unreachable!(), mishaps);

    let (mut truth, report, mut moved) = (truth.take(), outcome.report, 0);
    for ranges in truth.moved.values_mut() {
        ranges.sort_unstable();
        assert!(ranges.windows(2).all(|pair| pair[0].0 + pair[0].1 <= pair[1].0), "{seeds:?}: a byte moved twice");
        moved += ranges.iter().map(|(_, len)| len).sum::<u64>();
    }
    let counted: u64 = report.ranks.iter().map(|rank| (rank.counters.payload + rank.counters.overhead).get()).sum();
    assert!(counted <= moved, "{seeds:?}: {counted} bytes were counted, but {moved} moved");
    assert!(report.elapsed < FOR_EVER, "{seeds:?}: it waited for a request that is stuck");
    let is_doomed = truth.has_failed || truth.is_stuck || outcome.log.has_failed_a_call;
    match report.failure {
        Some(failure) => {
            assert!(is_doomed || failure.code == Code::HostLost, "{seeds:?}: {}", failure.message);
            Some(failure.code.as_str())
        }
        None => {
            let samples: u64 = report.ranks.iter().map(|rank| rank.counters.samples).sum();
            assert!(!is_doomed, "{seeds:?}: a fault passed for success");
            assert_eq!((samples, counted, moved), (files * SAMPLES, files * SAMPLES * SAMPLE, counted), "{seeds:?}");
            None
        }
    }
}

#[test]
fn no_schedule_hangs_hides_a_fault_or_counts_a_byte_twice() {
    let mut endings = HashMap::<_, u64>::new();
    for seed in 0..WORKLOADS {
        let (schedule, files) = workload(seed);
        (0..SCHEDULES_EACH)
            .for_each(|number| *endings.entry(check(&schedule, files, (seed, number))).or_default() += 1);
    }
    for ending in [None, Some("io"), Some("disk_full"), Some("short_file"), Some("host_lost")] {
        assert!(endings.get(&ending) > Some(&50), "too few runs ended with {ending:?}: {endings:?}");
    }
}
