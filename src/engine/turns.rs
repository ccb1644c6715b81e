//! Under `mix` and `each`, a declared worker is a worker slot that holds one `Worker` for each member. The workers of a
//! slot run one at a time.
//!
//! If the group has steps, the first member's ranks hold its prefetch windows. Under `mix`, every member's workers use
//! those windows as the workers of a plain phase do. Under `each`, the slot admits and delivers a whole turn's samples.

use std::cmp::Reverse;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use super::epoch::EpochState;
use super::mailbox::locked;
use super::resources::LoopResources;
use super::worker::{Assignment, Worker};
use crate::base::units::Nanos;
use crate::lang::spec::Group;
use crate::plan::Measure;

/// The turns of one epoch.
pub struct Turns {
    group: Arc<Group>,
    /// For each rank: its next turn, and how many it has.
    ranks: Vec<(AtomicU64, u64)>,
    /// For each rank of a group with steps: the samples in the turns that were claimed.
    claimed_samples: Vec<Mutex<u64>>,
}

/// The samples of a turn, in a group with steps.
#[derive(Clone, Copy, Default)]
struct TurnSamples {
    /// The position of the first sample in the rank's stream of batches.
    position: u64,
    count: u64,
}

#[derive(Clone, Default)]
pub struct WorkerSlot {
    turn: Option<u64>,
    samples: TurnSamples,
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
        let stepping_ranks = if group.has_steps { members[0].ranks.len() } else { 0 };
        Self {
            claimed_samples: (0..stepping_ranks).map(|_| Mutex::new(0)).collect(),
            group: group.clone(),
            ranks: (0..members[0].ranks.len()).map(|rank| (AtomicU64::new(0), turns(rank))).collect(),
        }
    }

    /// Whether samples enter and leave the prefetch window by whole turns, and not as the workers read them.
    pub fn delivers_whole_turns(&self) -> bool {
        self.group.has_steps && !self.group.turn_schedule.is_mix()
    }

    fn claim(&self, rank: usize, state: &EpochState) -> Option<(u64, TurnSamples)> {
        let claimed_samples = self.claimed_samples.get(rank).map(locked);
        let (next, count) = &self.ranks[rank];
        let turn = Some(next.fetch_add(1, Relaxed)).filter(|turn| turn < count)?;
        let Some(mut claimed_samples) = claimed_samples else { return Some((turn, TurnSamples::default())) };
        let (member, unit) = self.group.turn_schedule.operation(turn, 0)?;
        let count = state.member(member).ranks[rank].share.list.amount_in(Measure::Samples, unit);
        let position = *claimed_samples;
        *claimed_samples += count;
        Some((turn, TurnSamples { position, count }))
    }
}

impl WorkerSlot {
    /// Assigns the next operation if the previous one is done. `first` is the index of `workers[0]` in the event loop.
    pub fn dispatch(&mut self, workers: &mut [Worker], first: u32, state: &EpochState, resources: &mut LoopResources) {
        let Some(turns @ Turns { group, .. }) = &state.turns else { return };
        if self.busy.is_some_and(|member| !workers[member].is_idle()) {
            return;
        }
        let rank = workers[0].rank;
        if let Some((member, turn)) = self.busy.take().zip(self.turn)
            && group.turn_schedule.operation(turn, self.assigned).is_none()
        {
            let end = workers[member].counters.finished_at.max(self.start);
            _ = resources.distributions[0].turn_latency.record((end - self.start).get());
            let TurnSamples { position, count } = self.samples;
            if turns.delivers_whole_turns() && state.ranks[rank].deliver(count, position, end) {
                state.mailboxes.stepper.post(rank as u32);
            }
            let think = group.think.map_or(Nanos::ZERO, |think| {
                think.draw_time(state.think_key.named("turn").child(state.first_rank + rank as u64), turn)
            });
            (self.turn, self.thinks_until) = (None, end + think);
        }
        if self.turn.is_none() {
            let (turn, samples) = turns.claim(rank, state).unzip();
            (self.turn, self.assigned) = (turn, 0);
            self.samples = samples.unwrap_or_default();
            let due = group.rate.filter(|_| self.turn.is_some()).map(|rate| state.schedule_request(rate, 0));
            self.start = due.unwrap_or(resources.now.max(self.thinks_until));
        }
        let due = self.start.max(self.thinks_until);
        let address = workers[0].address;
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
                let TurnSamples { position, count } = self.samples;
                let needs_room = self.assigned == 0 && turns.delivers_whole_turns();
                // When the window opens, it wakes the slot's first worker, which is idle and so leads back here.
                if needs_room && !state.ranks[rank].admit(count, position, Some(address)) {
                    return;
                }
                (self.busy, self.assigned) = (Some(member), self.assigned + 1);
                assign(member, Assignment::Unit { unit, position });
            }
        }
    }

    /// Records the rest of the current turn as not done, because time is up.
    pub fn abandon(&self, workers: &mut [Worker], state: &EpochState) {
        let (Some(turn), Some(turns)) = (self.turn, &state.turns) else { return };
        let is_unstarted =
            self.busy.is_some_and(|member| matches!(workers[member].assignment, Assignment::Unit { .. }));
        for (member, unit) in (self.assigned - usize::from(is_unstarted)..)
            .map_while(|index| turns.group.turn_schedule.operation(turn, index))
        {
            workers[member].forgo(unit);
        }
    }
}
