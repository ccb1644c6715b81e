//! Adds up the results of the members of a `mix` or an `each` into the result of the whole group.

use super::figures;
use super::usage::Usage;
use crate::base::units::Nanos;
use crate::engine::{CacheFigures, Distributions};
use crate::lang::spec::{Group, Operation};
use crate::result::{Concurrency, EpochResult, HostResult, ObjectCacheResult, PhaseResult};

/// `usage` is `None` if other jobs ran at the same time.
pub fn result(
    group: &Group,
    members: &[PhaseResult],
    distributions: &[Distributions],
    usage: Option<Usage>,
    cache: Option<CacheFigures>,
) -> PhaseResult {
    let first = &members[0];
    let mut all = Distributions::new();
    distributions.iter().for_each(|member| all.add(member));
    let sum = |figure: fn(&PhaseResult) -> u64| members.iter().map(figure).sum::<u64>();
    let rate = |amount: u64| first.bytes_per_second.map(|_| amount as f64 / first.seconds);
    let samples = sum(|member| member.samples);
    let bytes = sum(|member| member.bytes);
    let requests = sum(|member| member.requests);
    let epoch = |(index, first_epoch): (usize, &EpochResult)| EpochResult {
        samples: members.iter().map(|member| member.epochs[index].samples).sum(),
        bytes: members.iter().map(|member| member.epochs[index].bytes).sum(),
        device_bytes: None,
        hit_ratio: None,
        ..*first_epoch
    };
    let host = |first_host: &HostResult| {
        let all = || members.iter().map(|member| &member.hosts[first_host.host]);
        let sum = |figure: fn(&HostResult) -> u64| all().map(figure).sum::<u64>();
        let seconds = all().map(|host| host.seconds).fold(0.0, f64::max);
        let bytes = sum(|host| host.bytes);
        let bytes_per_second = rate(bytes).filter(|_| seconds > 0.0).map(|_| bytes as f64 / seconds);
        let cpu_seconds =
            if usage.is_some() { first_host.cpu_seconds } else { all().map(|host| host.cpu_seconds).sum() };
        HostResult {
            seconds,
            samples: sum(|host| host.samples),
            bytes,
            requests: sum(|host| host.requests),
            bytes_per_second,
            cpu_seconds,
            device_bytes: None,
            ..first_host.clone()
        }
    };
    let add = |a: Concurrency, b: Concurrency| Concurrency {
        declared: a.declared.max(b.declared),
        reached: a.reached + b.reached,
    };
    let has_stalled = members.iter().any(|member| member.longest_stall_seconds.is_some());
    let elapsed = Nanos::round(first.seconds * 1e9);
    let outages = if has_stalled { figures::outages(&all, None, elapsed, Nanos::ZERO) } else { Vec::new() };
    PhaseResult {
        name: group.name.clone(),
        verb: group.turn_schedule.kind(),
        status: first.status,
        seconds: first.seconds,
        wall_seconds: first.wall_seconds,
        cpu_wait_share: first.cpu_wait_share,
        samples,
        bytes,
        overhead_bytes: sum(|member| member.overhead_bytes),
        over_read_bytes: sum(|member| member.over_read_bytes),
        requests,
        overhead_requests: sum(|member| member.overhead_requests),
        opens: sum(|member| member.opens),
        syncs: sum(|member| member.syncs),
        sync_latency: figures::latency(&all.sync_latency),
        sync_seconds: members.iter().filter_map(|member| member.sync_seconds).reduce(|sum, seconds| sum + seconds),
        object_cache: cache.filter(|_| first.bytes_per_second.is_some()).map(|cache| object_cache(cache, members)),
        turns: Some(all.turn_latency.len()),
        turns_per_second: rate(all.turn_latency.len()),
        samples_per_second: rate(samples),
        bytes_per_second: rate(bytes),
        requests_per_second: rate(requests),
        au_reason: first.au_reason.clone(),
        longest_stall_seconds: outages.iter().copied().reduce(f64::max),
        stalled_seconds: outages.iter().fold(0.0, |sum, outage| sum + outage),
        max_p99: group.max_p99.map(Nanos::seconds),
        errors: members.iter().filter_map(|member| member.errors.clone()).reduce(|mut sum, errors| {
            sum.add(&errors);
            sum
        }),
        latency: figures::latency(&all.turn_latency),
        latency_histogram: figures::latency_histogram(&all.turn_latency),
        timeline: figures::timeline(&all),
        request_sizes: figures::request_sizes(&all),
        concurrency: members.iter().filter_map(|member| member.concurrency.clone()).reduce(add),
        device_bytes: usage
            .and_then(|usage| usage.device_bytes)
            .filter(|_| members.iter().any(|member| member.verb == Operation::Read)),
        cpu_seconds: usage
            .map_or(members.iter().map(|member| member.cpu_seconds).sum(), |usage| usage.cpu.as_secs_f64()),
        hosts: first.hosts.iter().map(host).collect(),
        epochs_run: first.epochs_run,
        epochs: first.epochs.iter().enumerate().map(epoch).collect(),
        ..PhaseResult::default()
    }
}

fn object_cache(cache: CacheFigures, members: &[PhaseResult]) -> ObjectCacheResult {
    let bandwidth = |verb: Operation| {
        members
            .iter()
            .filter(|member| member.verb == verb)
            .filter_map(|member| member.bytes_per_second)
            .fold(0.0, |sum, rate| sum + rate)
    };
    let wanted = cache.lookups.in_memory + cache.lookups.on_storage + cache.lookups.missed;
    let share = |count: u64| (wanted > 0).then(|| count as f64 / wanted as f64);
    ObjectCacheResult {
        read_bytes_per_second: bandwidth(Operation::Read),
        write_bytes_per_second: bandwidth(Operation::Write),
        read_p95: cache.read_p95.map(Nanos::seconds),
        sync_p95: cache.sync_p95.map(Nanos::seconds),
        // A simulation may have run only some of the ranks.
        turns_per_storage_second: cache.turns_per_storage_second * members[0].ranks.len() as f64 / cache.ranks as f64,
        memory_share: share(cache.lookups.in_memory),
        miss_share: share(cache.lookups.missed),
    }
}
