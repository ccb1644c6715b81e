//! Records the steps of a `mix` or an `each` with a `batch`, as if one phase had made the requests of all members.

use super::caching;
use super::record::Record;
use super::reports::Measured;
use super::usage::ConcurrentActivity;
use crate::engine::{Distributions, EpochReport};
use crate::lang::spec::{Cache, Group, Io};
use crate::plan::{self, Epoch};
use crate::result::{CacheOutcome, CacheResult, PhaseResult};

/// Returns a record for the outer phase, if the records belong to the members of a group with steps. The members'
/// records then count no steps.
pub fn split_off(members: &mut [Record]) -> Option<Record> {
    let outer = Some(&members[0]).filter(|first| first.schedule.phase.has_group_steps())?.clone();
    members.iter_mut().for_each(Record::drop_steps);
    Some(outer)
}

/// Adds up the members' reports. The first report has the steps.
pub fn report<'a>(group: &Group, mut reports: impl Iterator<Item = &'a EpochReport>) -> EpochReport {
    let turn_schedule = &group.turn_schedule;
    let mut total = reports.next().expect("a group has members").clone();
    total.ranks.iter_mut().for_each(|rank| rank.counters.samples /= turn_schedule.repeats(0));
    for (member, report) in (1..).zip(reports) {
        for (sum, rank) in total.ranks.iter_mut().zip(&report.ranks) {
            let whole_samples = sum.counters.samples.min(rank.counters.samples / turn_schedule.repeats(member));
            sum.counters.add(&rank.counters);
            // Under `each`, a sample needs its part from every member.
            if !turn_schedule.is_mix() {
                sum.counters.samples = whole_samples;
            }
        }
    }
    total
}

/// Counts an epoch `times` times in the outer phase's record, and takes the steps out of the members' reports.
pub fn add_epoch(outer: &mut Record, epochs: &[&Epoch], members: &mut [Measured], times: u64) {
    let (group, _) = epochs[0].schedule.phase.group.as_ref().expect("the epochs belong to members");
    let measured = Measured {
        report: report(group, members.iter().map(|member| &member.report)),
        usages: members[0].usages.clone(),
        eviction: None,
        cache: None,
        names: None,
        sparse_file: None,
        has_posix_reads: None,
        cpu_wait: members[0].cpu_wait,
        tier: None,
        store: members.iter().filter_map(|member| member.store.clone()).reduce(|sum, next| sum.plus(next)),
        transforms: Vec::new(),
    };
    outer.preprocess_cores = plan::preprocess_cores(group, epochs);
    outer.add_epoch(epochs[0], &measured, times);
    add_cached_reads(outer, epochs, members);
    members[0].report.ranks.iter_mut().for_each(|rank| rank.steps = None);
}

fn add_cached_reads(outer: &mut Record, epochs: &[&Epoch], members: &[Measured]) {
    let mut read = 0.0;
    let mut cached = 0.0;
    let mut scattered = 0.0;
    let mut seeks = 0.0;
    for (epoch, member) in epochs.iter().zip(members) {
        let Some(evidence) = member.cache else { continue };
        let bytes = member.report.ranks.iter().map(|rank| caching::data_bytes(&rank.counters).as_f64()).sum::<f64>();
        read += bytes;
        cached += bytes * caching::cached_share(epoch, &member.report, evidence, None);
        if let Some(member_seeks) = caching::seeks(epoch, &member.report) {
            scattered += bytes;
            seeks += member_seeks;
        }
    }
    // The kernel counts major faults for the whole process, so they say nothing about a single member.
    let major_faults = members[0].usages.iter().map(|usage| usage.major_faults).sum::<Option<u64>>();
    if let Some(faults) = major_faults
        && outer.schedule.phase.io == Io::Mmap
        && outer.concurrent_activity != ConcurrentActivity::Jobs
        && seeks > 0.0
    {
        cached = cached.max(scattered * (1.0 - faults as f64 / seeks));
    }
    outer.add_reads(read, cached);
}

/// The result of the outer phase. `sums` is its result if it has no steps, and so no record.
pub fn result(
    outer: Option<&Record>,
    sums: PhaseResult,
    members: &[PhaseResult],
    distributions: &[Distributions],
) -> PhaseResult {
    let Some(outer) = outer else { return sums };
    let mut all = Distributions::new();
    distributions.iter().for_each(|member| all.add(member));
    PhaseResult {
        decoded_bytes: members.iter().filter_map(|member| member.decoded_bytes).reduce(|sum, next| sum + next),
        cache: members.iter().filter_map(|member| member.cache.clone()).max_by_key(warmth),
        checksum: None,
        access_pattern: None,
        sequential_share: None,
        max_p99: sums.max_p99,
        errors: sums.errors,
        turns: sums.turns,
        turns_per_second: sums.turns_per_second,
        device_bytes: sums.device_bytes,
        concurrency: sums.concurrency,
        verb: sums.verb,
        name: sums.name,
        ..outer.result(sums.status, &all)
    }
}

/// Ranks the members by how much of their data may have stayed in the page cache.
fn warmth(cache: &CacheResult) -> u8 {
    match cache.outcome {
        CacheOutcome::Kept | CacheOutcome::Failed => 3,
        _ if cache.policy != Cache::Cold => 2,
        CacheOutcome::Unverified | CacheOutcome::Remote => 1,
        CacheOutcome::Evicted | CacheOutcome::Needless => 0,
    }
}
