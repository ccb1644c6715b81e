//! Keeps one loop for each accelerator, of all that seem to be loops.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

use super::activity::Activity;
use super::spans::total;
use super::{Found, helpers};
use crate::base::units::Nanos;

/// A loop with less than this part of the busiest loop's reads only sets up or looks on.
const MIN_READ_SHARE: u64 = 20;
/// Loops with shorter steps than this must explain a third of the reads. Otherwise a few readers were only interrupted.
const MAX_FAINT_COMPUTE: Nanos = Nanos(20_000_000);

pub fn accelerators(activity: &Activity, mut found: Vec<Found>) -> Vec<Found> {
    found.retain(|one| !one.training.steps.is_empty());

    // A pool that prepares the data before training is not part of the training.
    let has_loader = |one: &Found| one.workers.value > 0;
    let time = |with_loader: bool| {
        let loops = found.iter().filter(|one| has_loader(one) == with_loader);
        total(loops.flat_map(|one| &one.training.steps).map(|step| step.compute))
    };
    let with_loader = time(true).saturating_mul(MIN_READ_SHARE) >= time(false);
    found.retain(|one| has_loader(one) == with_loader);

    let mut found = joined(found);
    let reads =
        |one: &Found| -> u64 { one.training.workers.iter().map(|worker| activity.reads_of(&worker.threads)).sum() };
    let most = found.iter().map(reads).max().unwrap_or(0);
    found.retain(|one| reads(one) * MIN_READ_SHARE >= most);

    let readers: Vec<_> = activity.processes().flat_map(|process| activity.readers_in(process)).collect();
    let explained_reads =
        || found.iter().map(reads).sum::<u64>() + activity.reads_of(&helpers::of_loops(activity, &found, &readers));
    let is_faint = !with_loader && found.iter().all(|one| one.compute() < MAX_FAINT_COMPUTE);
    if is_faint && explained_reads() * 3 < activity.reads_of(&readers) {
        found.clear();
    }
    found
}

/// Joins the loops of a rank that run one after another, as the threads of a pool that is made anew for each epoch do.
fn joined(mut found: Vec<Found>) -> Vec<Found> {
    found.sort_by_key(|one| one.training.start);
    let mut joined: Vec<Found> = Vec::new();
    let mut ends_by_rank: HashMap<u32, BinaryHeap<Reverse<(Nanos, usize)>>> = HashMap::new();
    for one in found {
        let (Some(first), Some(last)) = (one.training.steps.first(), one.training.steps.last()) else { continue };
        let (start, end) = (first.start, last.start);
        let ends = ends_by_rank.entry(one.training.rank).or_default();
        let index = match ends.peek() {
            Some(&Reverse((earlier_end, index))) if earlier_end < start => {
                ends.pop();
                joined[index].training.steps.extend(one.training.steps);
                joined[index].training.workers.extend(one.training.workers);
                index
            }
            _ => {
                joined.push(one);
                joined.len() - 1
            }
        };
        ends.push(Reverse((end, index)));
    }
    joined
}
