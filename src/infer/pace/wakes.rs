//! Which threads of a process wake each other, and so belong to its loader.

use std::collections::{BTreeMap, HashSet};

use super::activity::{Activity, blocked, channel, waits_on};
use super::spans::within;
use crate::base::units::Nanos;
use crate::recording::{Channel, Event, ProcessId, ThreadId};

/// A shorter wait only met a lock that was taken.
const MIN_BLOCKED: Nanos = Nanos(200_000);
/// On a busy host, a thread may run this long after it was woken.
pub const MAX_WAKE_DELAY: Nanos = Nanos(20_000_000);
/// A thread that waits again this soon after a timeout still waits for the same thing.
pub const MAX_RETRY_DELAY: Nanos = Nanos(1_000_000);
/// How many of the latest wakes may have ended a wait.
const MAX_WAKES_SEARCHED: usize = 16;
/// How many threads a batch may pass between a reader and the loop.
const MAX_RELAYS: usize = 4;

/// A wait, and the wake that ended it.
pub struct HandOver<'a> {
    pub wait: &'a Event,
    pub wake: &'a Event,
    /// The start of the wait, or of the waits that timed out just before it.
    pub since: Nanos,
}

impl HandOver<'_> {
    /// An interpreter's lock is a condition variable, so such a wait may have nothing to do with data.
    pub fn is_on_condition(&self) -> bool {
        waits_on(self.wait, Channel::Condition)
    }

    pub fn woken_at(&self) -> Nanos {
        self.wake.end().min(self.wait.end())
    }
}

/// Pairs each wait in a process with the last wake by another thread before the wait's end.
pub fn hand_overs<'a>(activity: &Activity<'a>, process: ProcessId) -> Vec<HandOver<'a>> {
    let threads = activity.threads_of(process);
    let wakes = activity.gather(threads, |thread| &thread.wakes);
    // A thread that polls is woken through a pipe or a socket.
    let sends = activity.gather(threads, |thread| &thread.sends);
    let hand_over = |wait: &'a Event| {
        let wakes = if waits_on(wait, Channel::Descriptors) { &sends } else { &wakes };
        let earlier = &wakes[..wakes.partition_point(|wake| wake.start <= wait.end())];
        let others = earlier.iter().rev().take(MAX_WAKES_SEARCHED).filter(|wake| wake.thread != wait.thread);
        let &wake = others.max_by_key(|wake| (wake.end().min(wait.end()), wake.start))?;
        let is_in_time = wake.end() >= wait.start.max(wait.end().saturating_sub(MAX_WAKE_DELAY));
        is_in_time.then_some(HandOver { wait, wake, since: wait.start })
    };
    let mut hand_overs = Vec::new();
    for &thread in threads {
        // The last wait that nobody ended, and since when the thread has been repeating it.
        let mut timed_out: Option<(&Event, Nanos)> = None;
        for &wait in activity.of(thread).waits.iter().filter(|wait| blocked(wait) >= MIN_BLOCKED) {
            let is_retry = |&(last, _): &(&Event, Nanos)| {
                // An interpreter may wake others between two tries. Elsewhere, that shows that the timeout was a sleep.
                let woke_others = !within(&activity.of(thread).wakes, &(last.end()..wait.start)).is_empty();
                let was_sleep = woke_others && waits_on(last, Channel::Condition);
                channel(last) == channel(wait) && wait.start <= last.end().saturating_add(MAX_RETRY_DELAY) && !was_sleep
            };
            let since = timed_out.take().filter(is_retry).map_or(wait.start, |(_, since)| since);
            match hand_over(wait) {
                Some(ended) => hand_overs.push(HandOver { since, ..ended }),
                None => timed_out = Some((wait, since)),
            }
        }
    }
    hand_overs
}

/// The threads that get the data, and those through which it passes on its way to `consumer`.
///
/// A thread that computes for the consumer, as autograd's thread does, deals only with the consumer.
pub fn loader_threads(hand_overs: &[HandOver], sources: &[ThreadId], consumer: ThreadId) -> HashSet<ThreadId> {
    let mut loader: HashSet<ThreadId> = sources.iter().copied().filter(|&thread| thread != consumer).collect();
    for _ in 0..MAX_RELAYS {
        // For each thread, its hand-overs with the loader and all its hand-overs.
        let mut counts: BTreeMap<ThreadId, (usize, usize)> = BTreeMap::new();
        for HandOver { wait, wake, .. } in hand_overs {
            for (thread, partner) in [(wait.thread, wake.thread), (wake.thread, wait.thread)] {
                let (with_loader, all) = counts.entry(thread).or_default();
                *with_loader += usize::from(loader.contains(&partner));
                *all += 1;
            }
        }
        let relays =
            counts.into_iter().filter(|&(thread, (with_loader, all))| thread != consumer && with_loader * 4 >= all);
        loader.extend(relays.map(|(thread, _)| thread));
    }
    loader
}
