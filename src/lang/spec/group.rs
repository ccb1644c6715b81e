//! A phase whose workers take turns at the units of its inner phases: `mix` and `each`.

use super::object_cache::ObjectCache;
use super::phase::Rate;
use super::words::{Arrivals, Operation};
use crate::base::random::Distribution;
use crate::base::units::{Nanos, greatest_common_divisor};

#[derive(Debug)]
pub struct Group {
    pub name: String,
    /// The members' names, in source order.
    pub members: Vec<String>,
    pub turn_schedule: TurnSchedule,
    /// `rate` and `think` apply to turns.
    pub rate: Option<Rate>,
    pub arrivals: Arrivals,
    pub think: Option<Distribution>,
    pub max_p99: Option<Nanos>,
    pub object_cache: Option<ObjectCache>,
    /// Whether the members' samples fill batches. Every member then has a copy of the outer phase's `Steps`.
    pub has_steps: bool,
}

/// What each turn does. Members are identified by their indexes.
#[derive(Debug)]
pub enum TurnSchedule {
    /// Turn `t` takes unit `t` of each of these members, in order.
    Each(Vec<usize>),
    /// Each turn takes the next unit of one member. `period` is the repeating sequence of members, and `turns` has each
    /// member's positions in that sequence.
    Mix { period: Vec<usize>, turns: Vec<Vec<u64>> },
}

impl TurnSchedule {
    /// Spreads each member's turns as evenly as possible, so that any run of turns keeps the shares too.
    pub fn mix(weights: &[u64]) -> Self {
        let common = weights.iter().fold(0, |common, weight| greatest_common_divisor(common, *weight));
        let weights: Vec<i64> = weights.iter().map(|weight| (weight / common) as i64).collect();
        let mut credits = vec![0; weights.len()];
        let total = weights.iter().sum::<i64>();
        let mut period = Vec::new();
        let mut turns = vec![Vec::new(); weights.len()];
        for turn in 0..total {
            credits.iter_mut().zip(&weights).for_each(|(credit, weight)| *credit += weight);
            let next = (0..credits.len()).rev().max_by_key(|member| credits[*member]).expect("a mix has members");
            credits[next] -= total;
            period.push(next);
            turns[next].push(turn as u64);
        }
        Self::Mix { period, turns }
    }

    pub fn is_mix(&self) -> bool {
        matches!(self, Self::Mix { .. })
    }

    pub fn kind(&self) -> Operation {
        if matches!(self, Self::Each(_)) { Operation::Each } else { Operation::Mix }
    }

    /// The member and the unit of the operation at `index` within a turn.
    pub fn operation(&self, turn: u64, index: usize) -> Option<(usize, u64)> {
        match self {
            Self::Each(members) => Some((*members.get(index)?, turn)),
            Self::Mix { period, .. } => {
                let member = period[(turn % period.len() as u64) as usize];
                (index == 0).then(|| (member, self.units_in(member, turn)))
            }
        }
    }

    /// How many of a member's units the first `count` turns take.
    pub fn units_in(&self, member: usize, count: u64) -> u64 {
        let Self::Mix { period, turns } = self else { return count };
        let positions = &turns[member];
        let len = period.len() as u64;
        count / len * positions.len() as u64 + positions.partition_point(|turn| *turn < count % len) as u64
    }

    /// The number of turns until a member would run out, given each member's number of units.
    pub fn turns_for(&self, units: impl Iterator<Item = u64>) -> u64 {
        let until_out = |(member, units): (usize, u64)| match self {
            Self::Each(_) => units,
            Self::Mix { period, turns } => {
                let positions = &turns[member];
                let per_period = positions.len() as u64;
                (units / per_period)
                    .saturating_mul(period.len() as u64)
                    .saturating_add(positions[(units % per_period) as usize])
            }
        };
        units.enumerate().map(until_out).min().unwrap_or(0)
    }

    /// Whether, in a `mix`, the `leader` begins each of its units in an earlier turn than the `follower` begins the unit
    /// with the same number.
    pub fn stays_ahead(&self, leader: usize, follower: usize) -> bool {
        let Self::Mix { turns, .. } = self else { return false };
        turns[leader].len() >= turns[follower].len() && turns[leader].iter().zip(&turns[follower]).all(|(a, b)| a < b)
    }

    /// How often each of a member's units is taken.
    pub fn repeats(&self, member: usize) -> u64 {
        if let Self::Each(members) = self { members.iter().filter(|other| **other == member).count() as u64 } else { 1 }
    }

    /// Under `each`, a member's first position in a turn.
    pub fn place_of(&self, member: usize) -> Option<usize> {
        if let Self::Each(members) = self { members.iter().position(|other| *other == member) } else { None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mix_takes_each_members_units_in_order_and_keeps_its_shares() {
        let turn_schedule = TurnSchedule::mix(&[7000, 2500, 500]);
        let mut taken = [0, 0, 0];
        for turn in 0..1000 {
            let (member, unit) = turn_schedule.operation(turn, 0).unwrap();
            assert_eq!(unit, taken[member]);
            taken[member] += 1;
            for (count, share) in taken.iter().zip([0.7, 0.25, 0.05]) {
                assert!((*count as f64 - share * (turn + 1) as f64).abs() < 1.0);
            }
            assert_eq!(turn_schedule.turns_for(taken.into_iter()), turn + 1);
        }
    }
}
