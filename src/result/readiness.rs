//! The time until the last replica of a model server is ready.

use super::PhaseResult;

/// Adds the time of each phase that prefetched to the time of the next phase, if that phase reads what was prefetched.
/// `reads_prefetched` says whether its second phase reads what its first has left in the page cache.
pub fn add_prefetches(phases: &mut [PhaseResult], reads_prefetched: impl Fn(&PhaseResult, &PhaseResult) -> bool) {
    for index in 1..phases.len() {
        let [earlier, later] = &mut phases[index - 1..=index] else { continue };
        if later.seconds_until_ready.is_some() && earlier.job == later.job && reads_prefetched(earlier, later) {
            // Without its prefetch, the phase has measured only whatever the page cache happened to hold.
            let prefetch = earlier.seconds_until_ready.take();
            later.seconds_until_ready = later.seconds_until_ready.zip(prefetch).map(|(own, prefetch)| own + prefetch);
        }
    }
}
