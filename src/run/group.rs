//! Adds up the members of a `mix` or an `each` into its own result.

use super::figures;
use super::usage::Usage;
use crate::engine::Distributions;
use crate::lang::spec::Group;
use crate::result::{Concurrency, EpochResult, HostResult, PhaseResult};

/// `usage` is `None` beside other jobs.
pub fn result(
    group: &Group,
    members: &[PhaseResult],
    distributions: &[Distributions],
    usage: Option<Usage>,
) -> PhaseResult {
    let (first, mut all) = (&members[0], Distributions::new());
    distributions.iter().for_each(|own| all.add(own));
    let sum = |figure: fn(&PhaseResult) -> u64| members.iter().map(figure).sum::<u64>();
    let rate = |amount: u64| first.bytes_per_second.map(|_| amount as f64 / first.seconds);
    let (samples, bytes, requests) = (sum(|own| own.samples), sum(|own| own.bytes), sum(|own| own.requests));
    let epoch = |(nth, own): (usize, &EpochResult)| EpochResult {
        samples: members.iter().map(|member| member.epochs[nth].samples).sum(),
        bytes: members.iter().map(|member| member.epochs[nth].bytes).sum(),
        device_bytes: None,
        hit_ratio: None,
        ..*own
    };
    let host = |own: &HostResult| {
        let all = || members.iter().map(|member| &member.hosts[own.host]);
        let sum = |figure: fn(&HostResult) -> u64| all().map(figure).sum::<u64>();
        let (seconds, bytes) = (all().map(|own| own.seconds).fold(0.0, f64::max), sum(|own| own.bytes));
        let bytes_per_second = rate(bytes).filter(|_| seconds > 0.0).map(|_| bytes as f64 / seconds);
        let cpu_seconds = if usage.is_some() { own.cpu_seconds } else { all().map(|own| own.cpu_seconds).sum() };
        HostResult {
            seconds,
            samples: sum(|own| own.samples),
            bytes,
            requests: sum(|own| own.requests),
            bytes_per_second,
            cpu_seconds,
            device_bytes: None,
            ..own.clone()
        }
    };
    let add = |a: Concurrency, b: Concurrency| Concurrency {
        declared: a.declared.max(b.declared),
        reached: a.reached + b.reached,
    };
    PhaseResult {
        name: group.name.clone(),
        verb: group.script.word(),
        status: first.status,
        seconds: first.seconds,
        wall_seconds: first.wall_seconds,
        cpu_wait_share: first.cpu_wait_share,
        samples,
        bytes,
        overhead_bytes: sum(|own| own.overhead_bytes),
        over_read_bytes: sum(|own| own.over_read_bytes),
        requests,
        overhead_requests: sum(|own| own.overhead_requests),
        opens: sum(|own| own.opens),
        syncs: sum(|own| own.syncs),
        turns: Some(all.turn_latency.len()),
        turns_per_second: rate(all.turn_latency.len()),
        samples_per_second: rate(samples),
        bytes_per_second: rate(bytes),
        requests_per_second: rate(requests),
        au_reason: first.au_reason,
        latency: figures::latency(&all.turn_latency),
        latency_histogram: figures::latency_histogram(&all.turn_latency),
        timeline: figures::timeline(&all),
        request_sizes: figures::request_sizes(&all),
        concurrency: members.iter().filter_map(|own| own.concurrency.clone()).reduce(add),
        device_bytes: usage
            .and_then(|usage| usage.device_bytes)
            .filter(|_| members.iter().any(|own| own.verb == "read")),
        cpu_seconds: usage.map_or(members.iter().map(|own| own.cpu_seconds).sum(), |usage| usage.cpu.as_secs_f64()),
        hosts: first.hosts.iter().map(host).collect(),
        epochs_run: first.epochs_run,
        epochs: first.epochs.iter().enumerate().map(epoch).collect(),
        ..PhaseResult::default()
    }
}
