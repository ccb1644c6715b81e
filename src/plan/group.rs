//! The epochs of phases that run together, and the plan of a `mix` or an `each`.

use super::fetches::Fetches;
use super::schedule::{Epoch, Schedule};
use super::summary::PhasePlan;
use super::{deletes, group_steps};
use crate::base::diagnostic::{Code, Diagnostic};
use crate::lang::spec::{Group, TurnSchedule};

/// Returns an epoch of each member of a group, cut where the first member runs out of units. For a phase outside a
/// group, returns its one epoch.
pub fn epochs_together(schedules: &[Schedule], index: u64) -> Result<Vec<Epoch>, Diagnostic> {
    let first = &schedules[0].phase;
    if let (Some((group, _)), Some(steps)) = (&first.group, &first.steps) {
        return group_steps::epochs(group, steps, schedules, index);
    }
    let whole = schedules.iter().map(|schedule| schedule.epoch(index)).collect::<Result<Vec<_>, _>>()?;
    let Some((group, _)) = &schedules[0].phase.group else { return Ok(whole) };
    deletes::check(&whole)?;
    let lengths = || whole.iter().map(|epoch| epoch.lengths[epoch.lengths.len() - 1]);
    // If all members' lists have the same lengths, no unit is left over, even if the ranks' lengths differ.
    let is_alike =
        |epoch: &Epoch| epoch.lengths == whole[0].lengths && epoch.schedule.shard() == whole[0].schedule.shard();
    if matches!(group.turn_schedule, TurnSchedule::Each(_)) && whole.iter().all(is_alike) {
        return Ok(whole);
    }
    let turns = group.turn_schedule.turns_for(lengths().map(|(fewest, _)| fewest));
    let cut = |(member, (schedule, (_, most))): (usize, (&Schedule, (u64, u64)))| match group
        .turn_schedule
        .units_in(member, turns)
    {
        0 => {
            let message = format!("`{}` ends before phase `{}` has had a turn", group.name, schedule.phase.name);
            let error = Diagnostic::new(Code::EmptyStream, message).at(&schedule.phase.stream_span, "never reached");
            Err(error.help("it ends when a rank has run out of one member's units; make their lists longer"))
        }
        units => schedule.with_most_units((units < most).then_some(units)).epoch(index),
    };
    schedules.iter().zip(lengths()).enumerate().map(cut).collect()
}

impl PhasePlan {
    pub(super) fn of_group(group: &Group, epochs: &[Epoch], members: &[Self]) -> Self {
        let sum = |figure: fn(&Self) -> u128| members.iter().map(figure).sum();
        let units = epochs.iter().map(|epoch| epoch.units);
        Self {
            name: group.name.clone(),
            verb: group.turn_schedule.kind(),
            epochs: members[0].epochs,
            turns_per_epoch: Some(if matches!(group.turn_schedule, TurnSchedule::Each(_)) {
                epochs[0].units
            } else {
                units.sum()
            }),
            samples_per_epoch: sum(|member| member.samples_per_epoch),
            bytes_per_epoch: sum(|member| member.bytes_per_epoch),
            bytes_are_exact: members.iter().all(|member| member.bytes_are_exact),
            framing_bytes_per_epoch: sum(|member| member.framing_bytes_per_epoch),
            over_read_bytes_per_epoch: sum(|member| member.over_read_bytes_per_epoch),
            requests_per_epoch: sum(|member| member.requests_per_epoch),
            requests_are_exact: members.iter().all(|member| member.requests_are_exact),
            opens_per_epoch: sum(|member| member.opens_per_epoch),
            keeps_files_across_epochs: members.iter().any(|member| member.keeps_files_across_epochs),
            index_bytes_per_epoch: sum(|member| member.index_bytes_per_epoch),
            smallest_request_bytes: members.iter().map(|member| member.smallest_request_bytes).min().unwrap_or(0),
            largest_request_bytes: members.iter().map(|member| member.largest_request_bytes).max().unwrap_or(0),
            fetches: Fetches::of_group(members),
            requests_in_flight: members.iter().map(|member| member.requests_in_flight).max().unwrap_or(0),
            memory_bytes: members.iter().map(|member| member.memory_bytes).max().unwrap_or(0),
            ..Self::default()
        }
    }

    /// Makes this the plan of a group's member, which may take each unit several times.
    pub(super) fn join(mut self, group: &Group, schedule: &Schedule) -> Self {
        let times = schedule.phase.repeats();
        if let Some(Repeats { per_unit, per_byte }) = Repeats::in_object_cache(schedule) {
            let scale = |figure: u128, factor: f64| (figure as f64 * factor).round() as u128;
            self.samples_per_epoch = scale(self.samples_per_epoch, per_unit);
            self.opens_per_epoch = scale(self.opens_per_epoch, per_unit * times as f64);
            self.framing_bytes_per_epoch = scale(self.framing_bytes_per_epoch, per_unit);
            self.bytes_per_epoch = scale(self.bytes_per_epoch, per_byte);
            self.requests_per_epoch = scale(self.requests_per_epoch, per_byte);
            self.request_sizes = None;
            self.bytes_are_exact = false;
            self.requests_are_exact = false;
            self.opens_are_exact = false;
            self.operations_per_turn = Some(per_unit * times as f64);
        }
        let buckets =
            self.request_sizes.iter_mut().flat_map(|sizes| &mut sizes.histogram).map(|bucket| &mut bucket.requests);
        let figures = [
            &mut self.samples_per_epoch,
            &mut self.bytes_per_epoch,
            &mut self.framing_bytes_per_epoch,
            &mut self.over_read_bytes_per_epoch,
            &mut self.requests_per_epoch,
        ];
        figures
            .into_iter()
            .chain(buckets)
            .chain(&mut self.entries_per_epoch)
            .for_each(|figure| *figure *= u128::from(times));
        Self { parent: Some(group.name.clone()), opens_are_exact: self.opens_are_exact && times == 1, ..self }
    }
}

/// The data requests of epochs that run together.
pub fn requests_of(epochs: &[Epoch]) -> f64 {
    epochs
        .iter()
        .map(|epoch| {
            let in_cache = Repeats::in_object_cache(&epoch.schedule).map_or(1.0, |repeats| repeats.per_byte);
            super::cost::of(epoch, false).moved.requests * epoch.schedule.phase.repeats() as f64 * in_cache
        })
        .sum()
}

/// How often a member of an object cache takes a unit on average, and how often it takes a byte. These are upper
/// bounds: they hold if no turn queues, and every object that is wanted is on storage.
struct Repeats {
    per_unit: f64,
    per_byte: f64,
}

impl Repeats {
    fn in_object_cache(schedule: &Schedule) -> Option<Self> {
        const SAMPLED_SAMPLES: u64 = 16_384;
        let role = schedule.phase.cache_role()?;
        let content = schedule.files.content()?;
        let files = schedule.files.count.min(SAMPLED_SAMPLES.div_ceil(content.samples_per_file));
        let mut sum = Self { per_unit: 0.0, per_byte: 0.0 };
        let mut all_bytes = 0.0;
        for file in 0..files {
            let times = role.mean_operations(content, file);
            let bytes = content.file_payload(file).max(1) as f64;
            sum.per_unit += times;
            sum.per_byte += times * bytes;
            all_bytes += bytes;
        }
        Some(Self { per_unit: sum.per_unit / files as f64, per_byte: sum.per_byte / all_bytes })
    }
}
