//! Compares streams with a model that keeps every list in memory and follows the manual word for word.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{Plan, first_schedule, generated_files};
use crate::format::Part;
use crate::lang::check::compile_for_test;
use crate::lang::spec::BoundWorkload;

/// A file, and a range of its bytes.
type Range = (u64, u64, u64);
type Unit = Vec<Range>;

const SAMPLE: u64 = 100;

#[derive(Clone, Copy, Debug)]
enum Step {
    Samples,
    Blocks(u64),
    Group(usize),
    Shard(usize),
    Contiguous,
    Stride(usize, usize),
    Skip(usize),
    Take(usize),
    TakePercent(usize),
    Reverse,
}

impl Step {
    fn source(self) -> String {
        match self {
            Self::Samples => "samples".into(),
            Self::Blocks(size) => format!("blocks({size} B)"),
            Self::Group(size) => format!("group({size})"),
            Self::Shard(block) => format!("shard(block: {block})"),
            Self::Contiguous => "shard(contiguous)".into(),
            Self::Stride(every, take) => format!("stride({every}, take: {take})"),
            Self::Skip(count) => format!("skip({count})"),
            Self::Take(count) => format!("take({count})"),
            Self::TakePercent(percent) => format!("take({percent}%)"),
            Self::Reverse => "reverse".into(),
        }
    }

    fn apply(self, list: Vec<Unit>, rank: usize, ranks: usize, sample: impl Fn(u64) -> u64) -> Vec<Unit> {
        let len = list.len();
        let keep =
            |wanted: &dyn Fn(usize) -> bool| (0..len).filter(|at| wanted(*at)).map(|at| list[at].clone()).collect();
        let split = |size: &dyn Fn(u64) -> u64| {
            let parts = |&(file, start, end): &Range| {
                (start..end).step_by(size(file) as usize).map(move |at| vec![(file, at, end.min(at + size(file)))])
            };
            list.iter().flatten().flat_map(parts).collect()
        };
        match self {
            Self::Samples => split(&sample),
            Self::Blocks(size) => split(&|_| size),
            Self::Group(size) => list.chunks(size).map(<[Unit]>::concat).collect(),
            Self::Shard(block) => keep(&|at| at / block % ranks == rank),
            Self::Contiguous => keep(&|at| (rank * len / ranks..(rank + 1) * len / ranks).contains(&at)),
            Self::Stride(every, take) => keep(&|at| at % every < take),
            Self::Skip(count) => keep(&|at| at >= count),
            Self::Take(count) => keep(&|at| at < count),
            Self::TakePercent(percent) => keep(&|at| at < len * percent / 100),
            Self::Reverse => list.into_iter().rev().collect(),
        }
    }
}

/// Stages in an order that the checker accepts: one `shard` at most, and splits from coarse to fine.
fn stages() -> impl Strategy<Value = Vec<Step>> {
    let step = prop_oneof![
        Just(Step::Samples),
        (30..400u64).prop_map(Step::Blocks),
        (1..5usize).prop_map(Step::Group),
        (1..4usize).prop_map(Step::Shard),
        Just(Step::Contiguous),
        (1..4usize, 0..3usize).prop_map(|(take, gap)| Step::Stride(take + gap, take)),
        (0..4usize).prop_map(Step::Skip),
        (1..60usize).prop_map(Step::Take),
        (30..=100usize).prop_map(Step::TakePercent),
        Just(Step::Reverse),
    ];
    prop::collection::vec(step, 0..7).prop_map(|mut steps| {
        let (mut is_sharded, mut is_split) = (false, false);
        steps.retain(|step| match step {
            Step::Shard(_) | Step::Contiguous => !std::mem::replace(&mut is_sharded, true),
            Step::Samples => !std::mem::replace(&mut is_split, true),
            Step::Blocks(_) => {
                is_split = true;
                true
            }
            _ => true,
        });
        steps
    })
}

fn workload(ranks: usize, dataset: &str, phase: &str) -> BoundWorkload {
    compile_for_test(&format!(
        "workload w {{ ranks = {ranks}; dataset data {{ format = raw; {dataset} }}; phase p {{ {phase} }} }}"
    ))
}

fn units(workload: &BoundWorkload, epoch: u64, rank: usize) -> Vec<Unit> {
    let schedule = first_schedule(workload);
    let share = schedule.epoch(epoch).unwrap().share(rank as u64);
    let range = |piece: super::Piece| {
        let range = schedule.files.byte_range(piece.file, piece.part).unwrap();
        (piece.file, range.start, range.end)
    };
    (0..share.units).map(|unit| share.list.pieces(unit).map(range).collect()).collect()
}

/// The files that a rank reads of `files` one-sample files.
fn order(ranks: usize, files: u64, stream: &str, epoch: u64, rank: usize) -> Vec<u64> {
    let workload = workload(ranks, &format!("files = {files}; file_size = 1 B"), &format!("read = data | {stream}"));
    units(&workload, epoch, rank).concat().into_iter().map(|(file, ..)| file).collect()
}

fn sorted(mut values: Vec<u64>) -> Vec<u64> {
    values.sort();
    values
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn streams_equal_the_list_model(
        (ranks, files, per_file) in (1..5usize, 1..25u64, 1..6u64),
        sizes_vary in any::<bool>(),
        batch in prop::option::of(1..6u64),
        stages in stages(),
    ) {
        let size = if sizes_vary { "uniform(50 B, 150 B)".into() } else { format!("{SAMPLE} B") };
        let stream: String = stages.iter().map(|step| format!(" | {}", step.source())).collect();
        let workload = workload(
            ranks,
            &format!("files = {files}; samples_per_file = {per_file}; sample_size = {size}"),
            &format!("read = data{stream}; {}", batch.map_or(String::new(), |batch| format!("batch = {batch}"))),
        );
        let known = generated_files(&workload);
        let len = |file| known[0].as_ref().unwrap().byte_range(file, Part::Whole).unwrap().end;
        let sample = |file| len(file) / per_file;
        let has_blocks = stages.iter().any(|step| matches!(step, Step::Blocks(_)));
        let samples_in = |unit: &Unit| -> u64 {
            unit.iter().map(|(file, start, end)| if has_blocks { 1 } else { (end - start) / sample(*file) }).sum()
        };
        let all_files: Vec<Unit> = (0..files).map(|file| vec![(file, 0, len(file))]).collect();
        let mut lists: Vec<Vec<Unit>> = (0..ranks)
            .map(|rank| stages.iter().fold(all_files.clone(), |list, step| step.apply(list, rank, ranks, sample)))
            .collect();
        let listed: Vec<u64> = lists.iter().map(|list| list.iter().map(samples_in).sum()).collect();
        let total: u64 = listed.iter().sum();
        let steps = batch.map(|batch| listed.iter().min().unwrap() / batch);
        if total == 0 || steps == Some(0) {
            prop_assert!(Plan::new(&workload, &known).is_err());
            return Ok(());
        }
        let per_rank = steps.zip(batch).map(|(steps, batch)| steps * batch);
        for (rank, list) in lists.iter_mut().enumerate() {
            let mut held = 0;
            list.retain(|unit| {
                held += samples_in(unit);
                per_rank.is_none_or(|wanted| held - samples_in(unit) < wanted)
            });
            prop_assert_eq!(&units(&workload, 0, rank), list);
        }

        let plan = &Plan::new(&workload, &known).unwrap().phases[0];
        let used = per_rank.map_or(total, |samples| samples * ranks as u64);
        prop_assert_eq!(plan.steps_per_epoch, steps);
        prop_assert_eq!((plan.samples_per_epoch, plan.dropped_per_epoch), (used.into(), (total - used).into()));
        let ranges = lists.concat().concat();
        prop_assert_eq!(plan.requests_per_epoch, ranges.len() as u128);
        prop_assert!(plan.bytes_are_exact || sizes_vary);
        if plan.bytes_are_exact {
            prop_assert_eq!(plan.bytes_per_epoch, ranges.iter().map(|(_, start, end)| u128::from(end - start)).sum());
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 100, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn ranks_share_one_shuffle_before_shard(ranks in 1..6usize, files in 6..300u64, epoch in 0..4u64) {
        let whole = order(1, files, "shuffle", epoch, 0);
        prop_assert_eq!(sorted(whole.clone()), Vec::from_iter(0..files));
        for rank in 0..ranks {
            let expected: Vec<u64> = whole.iter().copied().skip(rank).step_by(ranks).collect();
            prop_assert_eq!(order(ranks, files, "shuffle | shard", epoch, rank), expected);
        }
    }

    #[test]
    fn a_window_shuffle_keeps_units_in_their_window(files in 1..200u64, window in 1..40usize) {
        let shuffled = order(1, files, &format!("shuffle(window: {window})"), 0, 0);
        let restored: Vec<u64> = shuffled.chunks(window).flat_map(|run| sorted(run.to_vec())).collect();
        prop_assert_eq!(restored, Vec::from_iter(0..files));
    }

    #[test]
    fn a_block_shuffle_keeps_blocks_whole(files in 1..200u64, block in 1..40usize) {
        let shuffled = order(1, files, &format!("shuffle(block: {block})"), 0, 0);
        let mut blocks: Vec<&[u64]> = shuffled.chunks(block).collect();
        blocks.sort();
        prop_assert_eq!(blocks.concat(), Vec::from_iter(0..files));
    }
}

#[test]
fn a_shuffle_is_new_each_epoch_and_after_shard_for_each_rank() {
    assert_ne!(order(1, 100, "shuffle", 0, 0), order(1, 100, "shuffle", 1, 0));
    let [first, second] = [0, 1].map(|rank| order(2, 100, "shard(contiguous) | shuffle", 0, rank));
    assert_eq!(sorted(second.clone()), Vec::from_iter(50..100));
    assert_ne!(first, Vec::from_iter(second.iter().map(|file| file - 50)));
}

#[test]
fn shift_gives_a_rank_the_list_of_a_later_one() {
    let shifted = |rank| order(3, 6, "shard; shift = 1", 0, rank);
    assert_eq!([0, 1, 2].map(shifted), [[1, 4], [2, 5], [0, 3]]);
}

/// The share of 100,000 draws that each of 100 files gets.
fn draws(by: &str, epoch: u64) -> Vec<f64> {
    let mut shares = vec![0.0; 100];
    order(1, 100, &format!("draw(100_000{by})"), epoch, 0).into_iter().for_each(|file| shares[file as usize] += 1e-5);
    shares
}

#[test]
fn draws_follow_their_distribution() {
    assert!(draws("", 0).iter().all(|share| (share - 0.01).abs() < 0.002));

    let mut zipf = draws(", by: zipf(1.1)", 0);
    zipf.sort_by(|a, b| b.total_cmp(a));
    let total: f64 = (1..=100).map(|place| f64::from(place).powf(-1.1)).sum();
    for (place, share) in (1..).zip(zipf) {
        assert!((share - f64::from(place).powf(-1.1) / total).abs() < 0.004, "place {place}");
    }

    let hot =
        |epoch| draws(", by: hot(40%, gets: 80%)", epoch).into_iter().enumerate().filter(|(_, share)| *share > 0.01);
    assert_eq!(hot(0).count(), 40);
    assert!((hot(0).map(|(_, share)| share).sum::<f64>() - 0.8).abs() < 0.005);
    assert!(hot(0).map(|(file, _)| file).eq(hot(1).map(|(file, _)| file)), "the same files stay popular");
}

/// Saved results can be repeated only while these orders stay as they are.
#[test]
fn orders_are_pinned() {
    let streams = [
        "shuffle",
        "shuffle | shard",
        "shard | shuffle",
        "shuffle(window: 5)",
        "shuffle(block: 3)",
        "draw(16)",
        "draw(16, by: zipf(1.1))",
        "draw(16, by: hot(25%, gets: 80%))",
    ];
    insta::assert_snapshot!(streams.map(|stream| format!("{stream}: {:?}", order(2, 16, stream, 1, 1))).join("\n"));
}
