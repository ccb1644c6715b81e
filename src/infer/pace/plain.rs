//! Plain I/O, which has workers but no steps.

use std::collections::{BTreeMap, HashSet};

use super::activity::Activity;
use super::{Evidence, Found, Loop, Worker, known, workers};
use crate::recording::ThreadId;

/// A thread with less than this part of the mean reads only sets up or looks on.
const MIN_READ_SHARE: u64 = 20;
/// The same part for a thread that started other readers.
const MIN_STARTER_READ_SHARE: u64 = 2;

/// Gives each rank one loop without steps. Each thread that reads is a worker of its rank.
pub fn loops(activity: &Activity) -> Vec<Found> {
    let mut by_rank: BTreeMap<u32, Vec<ThreadId>> = BTreeMap::new();
    for thread in activity.processes().flat_map(|process| activity.readers_in(process)) {
        by_rank.entry(activity.recording.rank_of(thread)).or_default().push(thread);
    }
    let of_rank = |(rank, readers): (u32, Vec<ThreadId>)| {
        let typical = activity.reads_of(&readers) / readers.len() as u64;
        let starters: HashSet<ThreadId> = readers.iter().filter_map(|&thread| starter(activity, thread)).collect();
        let share = |thread: ThreadId| if starters.contains(&thread) { MIN_STARTER_READ_SHARE } else { MIN_READ_SHARE };
        let busy = readers.iter().filter(|&&thread| activity.of(thread).reads * share(thread) >= typical);
        let threads: Vec<&[ThreadId]> = busy.map(std::slice::from_ref).collect();
        let count = workers::concurrent(activity, &threads);
        let start = threads.iter().filter_map(|thread| Some(activity.of(thread[0]).accesses.first()?.start)).min()?;
        let workers = readers.iter().map(|&thread| Worker { threads: vec![thread], batches: Vec::new() }).collect();
        Some(Found {
            training: Loop { rank, consumer: threads.first()?[0], start, steps: Vec::new(), workers },
            workers: known(count, Evidence::Measured),
            prefetch: known(count.saturating_mul(2), Evidence::Assumed),
            workers_make_batches: false,
            evidence: Evidence::Assumed,
        })
    };
    by_rank.into_iter().filter_map(of_rank).collect()
}

/// The main thread of the process that started a thread, or that started a main thread's process.
fn starter(activity: &Activity, thread: ThreadId) -> Option<ThreadId> {
    if activity.recording.is_main_thread(thread) {
        return activity.main_thread(activity.recording.process_of(thread).parent?);
    }
    activity.main_thread(activity.process_of(thread))
}
