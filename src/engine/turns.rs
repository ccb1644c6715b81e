//! Under `mix` and `each`, a declared worker is a worker slot that holds one `Worker` for each member. The workers of a
//! slot run one at a time.

use std::cmp::Reverse;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::epoch::EpochState;
use super::resources::LoopResources;
use super::worker::{Assignment, Worker};
use crate::base::units::Nanos;
use crate::lang::spec::Group;

/// The turns of one epoch.
pub struct Turns {
    group: Arc<Group>,
    /// For each rank: its next turn, and how many it has.
    ranks: Vec<(AtomicU64, u64)>,
}

#[derive(Clone, Default)]
pub struct WorkerSlot {
    turn: Option<u64>,
    /// How many of the turn's operations have been assigned, and the member that is running the last of them.
    assigned: usize,
    busy: Option<usize>,
    /// When the turn was due, and when the think time after the previous turn ends.
    start: Nanos,
    thinks_until: Nanos,
    timer: Nanos,
}

impl Turns {
    pub fn new(group: &Arc<Group>, members: &[&EpochState]) -> Self {
        let turns =
            |rank: usize| group.turn_schedule.turns_for(members.iter().map(|state| state.ranks[rank].share.units));
        Self {
            group: group.clone(),
            ranks: (0..members[0].ranks.len()).map(|rank| (AtomicU64::new(0), turns(rank))).collect(),
        }
    }

    fn claim(&self, rank: usize) -> Option<u64> {
        let (next, count) = &self.ranks[rank];
        Some(next.fetch_add(1, Relaxed)).filter(|turn| turn < count)
    }
}

impl WorkerSlot {
    /// Assigns the next operation if the previous one is done. `first` is the index of `workers[0]` in the event loop.
    pub fn dispatch(&mut self, workers: &mut [Worker], first: u32, state: &EpochState, resources: &mut LoopResources) {
        let Some(turns @ Turns { group, .. }) = &state.turns else { return };
        if self.busy.is_some_and(|member| !workers[member].is_idle()) {
            return;
        }
        // No turn begins before the rank has opened the files of all members.
        if self.busy.is_none() && workers.iter().any(Worker::is_starting) {
            return;
        }
        let rank = workers[0].rank;
        if let Some((member, turn)) = self.busy.take().zip(self.turn)
            && group.turn_schedule.operation(turn, self.assigned).is_none()
        {
            let end = workers[member].counters.finished_at.max(self.start);
            _ = resources.distributions[0].turn_latency.record((end - self.start).get());
            let think = group.think.map_or(Nanos::ZERO, |think| {
                think.draw_time(state.think_key.named("turn").child(state.first_rank + rank as u64), turn)
            });
            (self.turn, self.thinks_until) = (None, end + think);
        }
        if self.turn.is_none() {
            (self.turn, self.assigned) = (turns.claim(rank), 0);
            let due = group.rate.filter(|_| self.turn.is_some()).map(|rate| state.schedule_request(rate, 0));
            self.start = due.unwrap_or(resources.now.max(self.thinks_until));
        }
        let due = self.start.max(self.thinks_until);
        let mut assign = |member: usize, assignment| {
            workers[member].assignment = assignment;
            resources.runnable.push(first + member as u32);
        };
        match self.turn.and_then(|turn| group.turn_schedule.operation(turn, self.assigned)) {
            None => (0..group.members.len()).for_each(|member| assign(member, Assignment::Released)),
            Some(_) if resources.now < due => {
                if self.timer != due {
                    self.timer = due;
                    resources.timers.push(Reverse((due, first)));
                }
            }
            Some((member, unit)) => {
                (self.busy, self.assigned) = (Some(member), self.assigned + 1);
                assign(member, Assignment::Unit(unit));
            }
        }
    }

    /// Records the rest of the current turn as not done, because time is up.
    pub fn abandon(&self, workers: &mut [Worker], state: &EpochState) {
        let (Some(turn), Some(turns)) = (self.turn, &state.turns) else { return };
        let is_unstarted = self.busy.is_some_and(|member| matches!(workers[member].assignment, Assignment::Unit(_)));
        for (member, unit) in (self.assigned - usize::from(is_unstarted)..)
            .map_while(|index| turns.group.turn_schedule.operation(turn, index))
        {
            workers[member].forgo(unit);
        }
    }
}
