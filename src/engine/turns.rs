//! Under `mix` and `each`, a declared worker is a seat with one worker for each member. They work one at a time.

use std::cmp::Reverse;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::port::Port;
use super::run::Run;
use super::worker::{Grant, Worker};
use crate::lang::spec::Group;

/// The turns of one epoch.
pub struct Turns {
    group: Arc<Group>,
    /// For each rank: its next turn, and how many it has.
    ranks: Vec<(AtomicU64, u64)>,
}

#[derive(Clone, Default)]
pub struct Seat {
    turn: Option<u64>,
    /// How many of the turn's operations have been handed out, and the member that is on the last of them.
    granted: usize,
    busy: Option<usize>,
    /// When the turn was due, and when the thinking after the one before ends.
    start: u64,
    rests_until: u64,
    timer: u64,
}

impl Turns {
    pub fn new(group: &Arc<Group>, members: &[&Run]) -> Self {
        let turns = |rank: usize| group.script.turns_for(members.iter().map(|run| run.ranks[rank].share.units));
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

impl Seat {
    /// Hands out the next operation, if the last is done. `first` is the lane's number for the first of `workers`.
    pub fn conduct(&mut self, workers: &mut [Worker], first: u32, run: &Run, port: &mut Port) {
        let Some(turns @ Turns { group, .. }) = &run.turns else { return };
        if self.busy.is_some_and(|member| !workers[member].is_idle()) {
            return;
        }
        let rank = workers[0].rank;
        if let Some((member, turn)) = self.busy.take().zip(self.turn)
            && group.script.operation(turn, self.granted).is_none()
        {
            let end = workers[member].counters.finished_at.max(self.start);
            _ = port.distributions[0].turn_latency.record(end - self.start);
            let think = group.think.map_or(0, |think| {
                think.draw(run.think_key.named("turn").child(run.first_rank + rank as u64), turn, 0)
            });
            (self.turn, self.rests_until) = (None, end + think);
        }
        if self.turn.is_none() {
            (self.turn, self.granted) = (turns.claim(rank), 0);
            let due = group.rate.filter(|_| self.turn.is_some()).map(|rate| run.schedule_request(rate, 0));
            self.start = due.unwrap_or(port.now.max(self.rests_until));
        }
        let (due, mut grant) = (self.start.max(self.rests_until), |member: usize, grant| {
            workers[member].grant = grant;
            port.runnable.push(first + member as u32);
        });
        match self.turn.and_then(|turn| group.script.operation(turn, self.granted)) {
            None => (0..group.members.len()).for_each(|member| grant(member, Grant::Released)),
            Some(_) if port.now < due => {
                port.timers.extend((std::mem::replace(&mut self.timer, due) != due).then_some(Reverse((due, first))));
            }
            Some((member, unit)) => {
                (self.busy, self.granted) = (Some(member), self.granted + 1);
                grant(member, Grant::Unit(unit));
            }
        }
    }

    /// Time is up: what is left of the turn will not be done.
    pub fn abandon(&self, workers: &mut [Worker], run: &Run) {
        let (Some(turn), Some(turns)) = (self.turn, &run.turns) else { return };
        let is_unstarted = self.busy.is_some_and(|member| matches!(workers[member].grant, Grant::Unit(_)));
        for (member, unit) in
            (self.granted - usize::from(is_unstarted)..).map_while(|nth| turns.group.script.operation(turn, nth))
        {
            workers[member].forgo(unit);
        }
    }
}
