//! The steps of a `mix` or an `each` with a `batch`: where the members' lists end, and what the steps demand.

use std::sync::Arc;

use super::list::{List, Measure};
use super::schedule::{Epoch, Schedule};
use super::summary::PhasePlan;
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::human;
use crate::lang::spec::{Group, Steps, TurnSchedule};

/// Returns an epoch of each member. All the epochs have the group's number of steps.
pub fn epochs(group: &Group, steps: &Steps, schedules: &[Schedule], index: u64) -> Result<Vec<Epoch>, Diagnostic> {
    if group.turn_schedule.is_mix() {
        let mut epochs = schedules.iter().map(|schedule| schedule.epoch(index)).collect::<Result<Vec<_>, _>>()?;
        cut_mix(group, steps, &mut epochs)?;
        return Ok(epochs);
    }
    let epoch_of = |schedule: &Schedule| schedule.with_popularity_of(&schedules[0]).epoch(index);
    let epochs = schedules.iter().map(epoch_of).collect::<Result<Vec<_>, _>>()?;
    epochs[1..].iter().try_for_each(|other| check_paired(group, &epochs[0], other))?;
    Ok(epochs)
}

fn amount_before(list: &List, measure: Measure, units: u64) -> u64 {
    list.amount_before(measure, units).expect("every rank's list was counted when the epoch was made")
}

/// Fails unless two members of an `each` have equally many samples in every turn.
fn check_paired(group: &Group, first: &Epoch, other: &Epoch) -> Result<(), Diagnostic> {
    let refuse = |what: &str, counts: [u128; 2], help: &str| {
        let message = format!("the members of `{}` do not pair up: {what}", group.name);
        let mut error = Diagnostic::new(Code::Inapplicable, message);
        for (epoch, count) in [other, first].into_iter().zip(counts.into_iter().rev()) {
            let phase = &epoch.schedule.phase;
            error = error.at(&phase.stream_span, format!("`{}` has {}", phase.name, human::counted(count, "sample")));
        }
        Err(error.help(help))
    };
    if first.samples_listed != other.samples_listed {
        let help = "a sample needs a part from every member; give the datasets the same length, \
            or cut the longer dataset with `take(n)` before any `shuffle`";
        return refuse("their streams differ in length", [first.samples_listed, other.samples_listed], help);
    }
    for rank in 0..first.schedule.ranks {
        let lists = [first, other].map(|epoch| epoch.share(rank).list);
        let units = lists[0].len.max(lists[1].len);
        let samples_in = |unit: u64| {
            lists.each_ref().map(|list| if unit < list.len { list.amount_in(Measure::Samples, unit) } else { 0 })
        };
        // In a regular list, only the last unit can differ from the first.
        let stride = if lists.iter().all(|list| list.is_regular()) { units.saturating_sub(1).max(1) } else { 1 };
        let mut checked = (0..units).step_by(stride as usize);
        if let Some(turn) = checked.find(|unit| samples_in(*unit)[0] != samples_in(*unit)[1]) {
            let what = format!("their units differ in turn {turn} of rank {rank}");
            let help = "give the members the same stages, such as `| samples | shuffle | shard | group(batch)`";
            return refuse(&what, samples_in(turn).map(u128::from), help);
        }
    }
    Ok(())
}

/// One rank's list of each member of a `mix`.
struct Blend<'a> {
    turn_schedule: &'a TurnSchedule,
    lists: Vec<Arc<List>>,
}

impl<'a> Blend<'a> {
    fn new(group: &'a Group, epochs: &[Epoch], rank: u64) -> Self {
        Self { turn_schedule: &group.turn_schedule, lists: epochs.iter().map(|epoch| epoch.share(rank).list).collect() }
    }

    /// The number of turns until a member runs out.
    fn turns(&self) -> u64 {
        self.turn_schedule.turns_for(self.lists.iter().map(|list| list.len))
    }

    fn samples_in_first(&self, turns: u64) -> u64 {
        let of_member = |(member, list): (usize, &Arc<List>)| {
            amount_before(list, Measure::Samples, self.turn_schedule.units_in(member, turns))
        };
        self.lists.iter().enumerate().map(of_member).fold(0, u64::saturating_add)
    }

    /// The fewest leading turns that hold `samples`.
    fn turns_for(&self, samples: u64) -> u64 {
        if self.lists.iter().all(|list| list.is_regular()) {
            let mut too_few = 0;
            let mut enough = self.turns();
            while enough - too_few > 1 {
                let middle = too_few.midpoint(enough);
                if self.samples_in_first(middle) < samples { too_few = middle } else { enough = middle }
            }
            return enough;
        }
        let mut turns = 0;
        let mut held = 0;
        while held < samples {
            let (member, unit) = self.turn_schedule.operation(turns, 0).expect("a turn of a mix has one unit");
            held += self.lists[member].amount_in(Measure::Samples, unit);
            turns += 1;
        }
        turns
    }
}

/// Gives the members of a `mix` the steps that every rank can fill, and ends each rank's lists with the last step.
fn cut_mix(group: &Group, steps: &Steps, epochs: &mut [Epoch]) -> Result<(), Diagnostic> {
    let ranks = 0..epochs[0].schedule.ranks;
    let blends = || ranks.clone().map(|rank| Blend::new(group, epochs, rank));
    let fewest_samples = blends().map(|blend| blend.samples_in_first(blend.turns())).min().unwrap_or(0);
    let step_count = (fewest_samples / steps.batch).min(steps.cap.unwrap_or(u64::MAX));
    if step_count == 0 {
        let message = format!(
            "phase `{}` has no steps: a rank has {} when a member runs out, fewer than one batch of {}",
            group.name,
            human::counted(fewest_samples, "sample"),
            human::count(steps.batch),
        );
        let error = Diagnostic::new(Code::ZeroSteps, message).at(&steps.batch_span, "more than a rank has");
        return Err(error.help("make the members' lists longer, or lower `batch`"));
    }
    let mut cuts = vec![Cut::default(); epochs.len()];
    for blend in blends() {
        let turns = blend.turns_for(step_count * steps.batch);
        for (member, (cut, list)) in cuts.iter_mut().zip(&blend.lists).enumerate() {
            let units = group.turn_schedule.units_in(member, turns);
            cut.units_by_rank.push(units);
            cut.samples += u128::from(amount_before(list, Measure::Samples, units));
            cut.pieces += u128::from(amount_before(list, Measure::Pieces, units));
        }
    }
    for (epoch, cut) in epochs.iter_mut().zip(cuts) {
        epoch.units = cut.units_by_rank.iter().copied().map(u128::from).sum();
        if epoch.units == 0 {
            let phase = &epoch.schedule.phase;
            let message = format!("`{}` ends before phase `{}` has had a turn", group.name, phase.name);
            let error = Diagnostic::new(Code::EmptyStream, message).at(&phase.stream_span, "never reached");
            return Err(error.help("give it more steps, or give this member a larger `share`"));
        }
        if cut.samples < epoch.samples_listed {
            epoch.schedule = epoch.schedule.with_most_units(cut.units_by_rank.iter().copied().max());
        }
        epoch.steps = Some(step_count);
        epoch.samples_read = cut.samples;
        epoch.pieces = cut.pieces;
        epoch.units_by_rank = Some(cut.units_by_rank);
    }
    Ok(())
}

/// What the steps of a `mix` take of one member. The totals are over all ranks.
#[derive(Clone, Default)]
struct Cut {
    units_by_rank: Vec<u64>,
    samples: u128,
    pieces: u128,
}

/// The samples that the members read for the batches. Under `each`, the first member counts for all.
fn samples_for_batches(group: &Group, epochs: &[&Epoch], samples: fn(&Epoch) -> u128) -> u128 {
    if group.turn_schedule.is_mix() { epochs.iter().copied().map(samples).sum() } else { samples(epochs[0]) }
}

/// For each member: how many samples it reads for each sample of a batch.
fn weights(group: &Group, epochs: &[&Epoch]) -> Vec<f64> {
    let samples = samples_for_batches(group, epochs, |epoch| epoch.samples_read) as f64;
    epochs.iter().map(|epoch| epoch.samples_read as f64 * epoch.schedule.phase.repeats() as f64 / samples).collect()
}

/// The cores that the `preprocess` of all members needs to keep one accelerator fully busy.
pub fn preprocess_cores(group: &Group, epochs: &[&Epoch]) -> Option<f64> {
    let of_member = |(epoch, weight): (&&Epoch, f64)| Some(epoch.schedule.phase.preprocess_cores()? * weight);
    epochs.iter().zip(weights(group, epochs)).filter_map(of_member).reduce(|sum, cores| sum + cores)
}

impl PhasePlan {
    /// Moves the figures of the steps from the members' plans to this plan of their group. Until then, each member is
    /// planned as if it filled every batch by itself.
    pub(super) fn take_steps(&mut self, group: &Group, epochs: &[Epoch], members: &mut [Self]) {
        let schedule = &epochs[0].schedule;
        let Some(steps) = &schedule.phase.steps else { return };
        let epochs = Vec::from_iter(epochs);
        let samples_read = samples_for_batches(group, &epochs, |epoch| epoch.samples_read) as f64;
        let samples_listed = samples_for_batches(group, &epochs, |epoch| epoch.samples_listed);
        let weights = weights(group, &epochs);
        let total = |figure: fn(&Self) -> Option<f64>| -> Option<f64> {
            members.iter().zip(&weights).map(|(member, weight)| Some(figure(member)? * weight)).sum()
        };
        self.cores_per_accelerator = preprocess_cores(group, &epochs);
        self.steps_per_epoch = epochs[0].steps;
        self.samples_per_epoch = u128::from(epochs[0].steps.unwrap_or(0) * steps.batch) * u128::from(schedule.ranks);
        self.dropped_per_epoch = samples_listed - self.samples_per_epoch;
        self.all_reduce_seconds = members[0].all_reduce_seconds;
        self.delivery_seconds = total(|member| member.delivery_seconds);
        self.demand_samples_per_second = members[0].demand_samples_per_second;
        self.demand_bytes_per_second = total(|member| member.demand_bytes_per_second);
        self.demand_requests_per_second = total(|member| member.demand_requests_per_second);
        self.demand_opens_per_second = total(|member| member.demand_opens_per_second);
        let think_seconds = group.think.map_or(0.0, |think| think.expectation(0) / 1e9);
        let turns_per_sample = self.turns_per_epoch.unwrap_or(0) as f64 / samples_read;
        let think_per_sample = think_seconds * turns_per_sample / (schedule.ranks * schedule.phase.workers) as f64;
        self.demand_worker_sleep = total(|member| member.demand_worker_sleep)
            .zip(self.demand_samples_per_second)
            .map(|(of_members, samples)| of_members + think_per_sample * samples);
        for ((member, epoch), weight) in members.iter_mut().zip(epochs).zip(weights) {
            member.cores_per_accelerator = member.cores_per_accelerator.map(|cores| cores * weight);
            member.samples_per_epoch = epoch.samples_read * u128::from(epoch.schedule.phase.repeats());
            member.dropped_per_epoch = 0;
            member.steps_per_epoch = None;
            member.all_reduce_seconds = None;
            // The engine takes the time of a whole batch from the first member's plan.
            member.delivery_seconds = self.delivery_seconds;
            member.demand_samples_per_second = None;
            member.demand_bytes_per_second = None;
            member.demand_requests_per_second = None;
            member.demand_opens_per_second = None;
            member.demand_worker_sleep = None;
        }
    }
}
