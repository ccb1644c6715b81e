//! Under `mix` and `each`, a declared worker is a worker slot that holds one `Worker` for each member. The workers of a
//! slot run one at a time.
//!
//! If the group has steps, the first member's ranks hold its prefetch windows. Under `mix`, every member's workers use
//! those windows as the workers of a plain phase do. Under `each`, the slot admits and delivers a whole turn's samples.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use super::epoch::EpochState;
use super::object_cache::{CacheFigures, CacheTurn, NextOperation, RankCache, Script};
use super::resources::LoopResources;
use super::worker::{Assignment, Worker};
use crate::base::random::Key;
use crate::base::sync::locked;
use crate::base::units::Nanos;
use crate::lang::spec::{Group, Order, TurnSchedule};
use crate::plan::{Measure, Share};

/// The turns of one epoch.
pub struct Turns {
    group: Arc<Group>,
    /// For each rank: its next turn, and how many it has.
    ranks: Vec<(AtomicU64, u64)>,
    /// For each rank of a group with steps: how its turns are shared out.
    claims: Vec<Claims>,
    /// Each rank's objects, if the group is an object cache.
    caches: Vec<Mutex<RankCache>>,
}

enum Claims {
    /// The first free slot takes the next turn. The value is the number of samples in the turns that were claimed.
    FirstFree(Mutex<u64>),
    /// The turns of batch `k` go to slot `k mod workers`, as PyTorch deals its batches. A turn is either a whole batch
    /// or, under `each`, one sample.
    Dealt { workers: u64, samples_per_turn: u64, turns_per_batch: u64 },
}

impl Claims {
    fn new(group: &Group, members: &[&EpochState], rank: usize) -> Option<Self> {
        let phase = &members[0].schedule.phase;
        let steps = phase.steps.as_ref()?;
        let all_units_hold = |samples: u64| {
            let shares = members.iter().map(|member| &member.ranks[rank].share);
            shares.filter(|share| share.units > 0).all(|Share { list, units, .. }| {
                list.has_equal_units_before_last()
                    && [0, units - 1].iter().all(|unit| list.amount_in(Measure::Samples, *unit) == samples)
            })
        };
        let is_strict = steps.order == Order::Strict;
        let workers = phase.workers;
        Some(if is_strict && all_units_hold(steps.batch) {
            Self::Dealt { workers, samples_per_turn: steps.batch, turns_per_batch: 1 }
        } else if is_strict && !group.turn_schedule.is_mix() && all_units_hold(1) {
            Self::Dealt { workers, samples_per_turn: 1, turns_per_batch: steps.batch }
        } else {
            Self::FirstFree(Mutex::new(0))
        })
    }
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
    /// The slot's latest turn in this epoch, even if that turn has ended.
    last_turn: Option<u64>,
    samples: TurnSamples,
    /// Whether a member gave up its unit in the turn that is ending.
    is_lost: bool,
    /// How many of the turn's operations have been assigned, and the member that is running the last of them.
    assigned: usize,
    busy: Option<usize>,
    /// When the turn was due, and when the think time after the previous turn ends.
    start: Nanos,
    thinks_until: Nanos,
    timer: Nanos,
    /// In an object cache: the turn once it has begun, and the unit and the start of its latest operation.
    cache_turn: Option<Box<(CacheTurn, u64, Nanos)>>,
}

impl Turns {
    pub fn new(group: &Arc<Group>, members: &[&EpochState]) -> Self {
        let turns =
            |rank: usize| group.turn_schedule.turns_for(members.iter().map(|state| state.ranks[rank].share.units));
        let first = members[0];
        let key = Key::new(first.schedule.seed, "object cache");
        let cached_ranks = if group.object_cache.is_some() { first.ranks.len() as u64 } else { 0 };
        Self {
            caches: (0..cached_ranks)
                .map(|rank| Mutex::new(RankCache::new(key.child(first.first_rank + rank))))
                .collect(),
            claims: (0..members[0].ranks.len()).map_while(|rank| Claims::new(group, members, rank)).collect(),
            group: group.clone(),
            ranks: (0..members[0].ranks.len()).map(|rank| (AtomicU64::new(0), turns(rank))).collect(),
        }
    }

    pub fn cache_figures(&self) -> Option<CacheFigures> {
        self.caches.iter().map(|cache| locked(cache).figures()).reduce(CacheFigures::plus)
    }

    /// Whether samples enter and leave the prefetch window by whole turns, and not as the workers read them.
    pub fn delivers_whole_turns(&self) -> bool {
        self.group.has_steps && !self.group.turn_schedule.is_mix()
    }

    /// Claims a turn for a slot whose latest turn was `previous`.
    fn claim(&self, rank: usize, previous: Option<u64>, state: &EpochState) -> Option<(u64, TurnSamples)> {
        let (next, turn_count) = &self.ranks[rank];
        let take_next = || next.fetch_add(1, Relaxed);
        let existing = |turn: u64| (turn < *turn_count).then_some(turn);
        match self.claims.get(rank) {
            None => Some((existing(take_next())?, TurnSamples::default())),
            Some(&Claims::Dealt { workers, samples_per_turn, turns_per_batch }) => {
                let turn = existing(match previous {
                    None => take_next().saturating_mul(turns_per_batch),
                    Some(turn) if !(turn + 1).is_multiple_of(turns_per_batch) => turn + 1,
                    Some(turn) => (turn / turns_per_batch + workers).saturating_mul(turns_per_batch),
                })?;
                Some((turn, TurnSamples { position: turn * samples_per_turn, count: samples_per_turn }))
            }
            Some(Claims::FirstFree(claimed_samples)) => {
                let mut claimed_samples = locked(claimed_samples);
                let turn = existing(take_next())?;
                let (member, unit) = self.group.turn_schedule.operation(turn, 0)?;
                let count = state.member(member).ranks[rank].share.list.amount_in(Measure::Samples, unit);
                let position = *claimed_samples;
                *claimed_samples += count;
                Some((turn, TurnSamples { position, count }))
            }
        }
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
        if group.object_cache.is_some() {
            return self.dispatch_in_cache(turns, workers, first, state, resources);
        }
        let rank = workers[0].rank;
        if let Some((member, turn)) = self.busy.take().zip(self.turn)
            && group.turn_schedule.operation(turn, self.assigned).is_none()
        {
            self.is_lost = workers.iter_mut().map(Worker::take_loss).fold(false, |any, is_lost| any | is_lost);
            let member_state = state.member(member);
            if member_state.schedule.phase.is_trailed {
                let unit = group.turn_schedule.units_in(member, turn);
                state.mailboxes.wake(member_state.ranks[rank].walk().finish(unit));
            }
            self.end_turn(turns, rank, workers[member].counters.finished_at, state, resources);
        }
        if self.turn.is_none() {
            self.claim_turn(turns, rank, state, resources.now);
        }
        let due = self.start.max(self.thinks_until);
        let address = workers[0].address;
        let mut assign = |member: usize, assignment| {
            workers[member].assignment = assignment;
            resources.runnable.push(first + member as u32);
        };
        match self.turn.and_then(|turn| group.turn_schedule.operation(turn, self.assigned)) {
            None => (0..group.members.len()).for_each(|member| assign(member, Assignment::Released)),
            Some(_) if resources.now < due => self.wake_at(due, first, &mut resources.timers),
            Some((member, unit)) => {
                let TurnSamples { position, count } = self.samples;
                let needs_room = self.assigned == 0 && turns.delivers_whole_turns();
                // When the window opens, it wakes the slot's first worker, which is idle and so leads back here.
                if needs_room && !state.ranks[rank].admit(count, position, Some(address)) {
                    return;
                }
                // The unit's creator has an earlier turn, so some slot is at work on it, and will wake this one.
                if let Some(creator) = state.member(member).schedule.phase.trails
                    && !state.member(creator).ranks[rank].walk().is_done(unit, address)
                {
                    return;
                }
                (self.busy, self.assigned) = (Some(member), self.assigned + 1);
                assign(member, Assignment::Unit { unit, position });
            }
        }
    }

    /// Like `dispatch`, where the rank's cache decides each operation.
    fn dispatch_in_cache(
        &mut self,
        turns: &Turns,
        workers: &mut [Worker],
        first: u32,
        state: &EpochState,
        resources: &mut LoopResources,
    ) {
        let rank = workers[0].rank;
        let Group { turn_schedule: TurnSchedule::Each(order), object_cache: Some(spec), .. } = &*turns.group else {
            return;
        };
        let content = state.schedule.files.content().expect("a member writes the files");
        let script = Script { order, roles: &spec.roles, content, list: &state.ranks[rank].share.list };
        let mut cache = locked(&turns.caches[rank]);
        if let (Some(member), Some((turn, unit, start))) = (self.busy.take(), self.cache_turn.as_deref_mut()) {
            let (evicted_at, sync_time) = workers[member].take_unit_times();
            let time = workers[member].counters.finished_at.saturating_sub(evicted_at.max(*start));
            cache.finish(&spec.roles[member], *unit, turn, time, sync_time);
        }
        if self.turn.is_none() {
            self.claim_turn(turns, rank, state, resources.now);
        }
        let due = self.start.max(self.thinks_until);
        match self.turn {
            None => {
                for (member, worker) in (0..).zip(workers) {
                    worker.assignment = Assignment::Released;
                    resources.runnable.push(first + member);
                }
            }
            Some(_) if resources.now < due => self.wake_at(due, first, &mut resources.timers),
            Some(number) => {
                // A member has been through a turn even if the turn needs nothing of it.
                (0..workers.len()).for_each(|member| state.member(member).ranks[rank].note_claim(number));
                let begun = || Box::new((CacheTurn::new(number, resources.now - self.start), 0, Nanos::ZERO));
                let (turn, running, start) = &mut **self.cache_turn.get_or_insert_with(begun);
                match cache.next(&script, turn, workers[0].address) {
                    NextOperation::Run { member, unit } => {
                        self.busy = Some(member);
                        *running = unit;
                        *start = resources.clock.now(&*state.context.clock);
                        workers[member].assignment = Assignment::Unit { unit, position: 0 };
                        resources.runnable.push(first + member as u32);
                    }
                    NextOperation::Wait => {}
                    NextOperation::EndTurn => {
                        self.cache_turn = None;
                        self.end_turn(turns, rank, resources.now, state, resources);
                        workers[0].counters.finished_at = resources.now;
                        // The idle worker leads back here, once the loop has seen to the deadline and the other slots.
                        resources.runnable.push(first);
                    }
                }
            }
        }
        state.mailboxes.wake(cache.woken.drain(..));
    }

    fn claim_turn(&mut self, turns: &Turns, rank: usize, state: &EpochState, now: Nanos) {
        let (turn, samples) = turns.claim(rank, self.last_turn, state).unzip();
        self.last_turn = turn.or(self.last_turn);
        (self.turn, self.assigned) = (turn, 0);
        self.samples = samples.unwrap_or_default();
        let due = turns.group.rate.filter(|_| self.turn.is_some()).map(|rate| state.schedule_request(rate, 0));
        self.start = due.unwrap_or(now.max(self.thinks_until));
    }

    fn end_turn(&mut self, turns: &Turns, rank: usize, end: Nanos, state: &EpochState, resources: &mut LoopResources) {
        let Some(turn) = self.turn.take() else { return };
        let end = end.max(self.start);
        let TurnSamples { position, count } = self.samples;
        if !self.is_lost {
            _ = resources.distributions[0].turn_latency.record((end - self.start).get());
        } else if turns.delivers_whole_turns() {
            state.ranks[rank].lose_samples(count);
        }
        if turns.delivers_whole_turns() && state.ranks[rank].deliver(count, position, end) {
            state.mailboxes.stepper.post(rank as u32);
        }
        let think = turns.group.think.map_or(Nanos::ZERO, |think| {
            think.draw_time(state.think_key.named("turn").child(state.first_rank + rank as u64), turn)
        });
        self.thinks_until = end + think;
    }

    fn wake_at(&mut self, time: Nanos, first: u32, timers: &mut BinaryHeap<Reverse<(Nanos, u32)>>) {
        if std::mem::replace(&mut self.timer, time) != time {
            timers.push(Reverse((time, first)));
        }
    }

    /// Records the rest of the current turn as not done, because time is up.
    pub fn abandon(&self, workers: &mut [Worker], state: &EpochState) {
        let (Some(turn), Some(turns)) = (self.turn, &state.turns) else { return };
        // An object cache does not count its operations, so its whole turn is not done.
        let is_unstarted = self.assigned > 0
            && self.busy.is_some_and(|member| matches!(workers[member].assignment, Assignment::Unit { .. }));
        for (member, unit) in (self.assigned - usize::from(is_unstarted)..)
            .map_while(|index| turns.group.turn_schedule.operation(turn, index))
        {
            workers[member].forgo(unit);
        }
    }
}
