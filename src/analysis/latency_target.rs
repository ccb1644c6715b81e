//! Decides whether each phase met its `max_p99`, missed it, or cannot tell.

use crate::base::human::{counted, percent, seconds};
use crate::lang::spec::{BoundPhase, BoundWorkload, Cache, Verb};
use crate::result::{Doubt, MAX_CACHED, PhaseResult, PhaseStatus, RunResult};

/// A lookup that takes fewer seconds than this has reached no device and no server.
const MIN_UNCACHED_LOOKUP: f64 = 20e-6;

/// Fills in the verdicts, and adds a sentence to the headline of each phase that has the target.
pub fn judge(run: &mut RunResult, spec: &BoundWorkload) {
    for index in 0..run.phases.len() {
        let result = &run.phases[index];
        let has_ended = matches!(result.status, PhaseStatus::Complete | PhaseStatus::Capped);
        let Some(target) = result.max_p99.filter(|_| has_ended) else { continue };
        let name = format!("`{}`", result.path());
        let of_target = format!("latency target of {}", seconds(target));
        let doubt = doubt(run, spec, result);
        let figure = |p99, noun| format!("the p99 of its {noun} is {}", seconds(p99));
        let (is_met, doubt, sentence) = match (result.judged_p99(), doubt) {
            (Some((p99, noun)), _) if p99 > target => {
                (Some(false), None, format!("{name} misses the {of_target}: {}.", figure(p99, noun)))
            }
            _ if share_of_time_late(result, target) > 0.01 => {
                let time = format!("{} of {}", seconds(result.stalled_seconds), seconds(result.seconds));
                (Some(false), None, format!("{name} misses the {of_target}: the storage stalled for {time}."))
            }
            (_, Some((doubt, why))) => {
                (None, Some(doubt), format!("{name} is inconclusive against the {of_target}: {why}."))
            }
            (Some((p99, noun)), None) => {
                (Some(true), None, format!("{name} meets the {of_target}: {}.", figure(p99, noun)))
            }
            (None, None) => (
                None,
                Some(Doubt::TooShort),
                format!("{name} is inconclusive against the {of_target}: no request ended."),
            ),
        };
        let result = &mut run.phases[index];
        result.p99_met = is_met;
        result.inconclusive = result.inconclusive.or(doubt);
        // Bad news comes first.
        result.headline = Some(match result.headline.take() {
            Some(of_floor) if is_met == Some(true) || result.au_met == Some(false) => format!("{of_floor} {sentence}"),
            Some(of_floor) => format!("{sentence} {of_floor}"),
            None => sentence,
        });
    }
}

/// The share of the phase's time in which a new request would have waited for a stall for longer than `target`. A worker
/// that hangs sends no requests, so the percentiles hide even a long stall.
fn share_of_time_late(result: &PhaseResult, target: f64) -> f64 {
    let late_share_of_stall = result.longest_stall_seconds.map_or(0.0, |longest| (1.0 - target / longest).max(0.0));
    late_share_of_stall * result.stalled_seconds / result.seconds
}

/// The end of a sentence that says that operations failed, if any did. A phase with failures passes no target.
pub fn failures(result: &PhaseResult) -> Option<String> {
    let errors = result.errors.as_ref().filter(|errors| errors.count > 0)?;
    Some(format!("{} failed ({})", counted(errors.count, "operation"), errors.kinds()))
}

/// Why the phase's latency may be lower than the storage's.
fn doubt(run: &RunResult, spec: &BoundWorkload, result: &PhaseResult) -> Option<(Doubt, String)> {
    let part = spec.parts().iter().find(|part| part.job() == result.job)?;
    let mut members = part.phases().filter(|phase| phase.name == result.name || *phase.outer_name() == result.name);
    let of_errors = failures(result).map(|why| (Doubt::Errors, why));
    of_errors.or_else(|| members.find_map(|member| doubt_of_member(run, &result.job, member)))
}

fn doubt_of_member(run: &RunResult, job: &Option<String>, phase: &BoundPhase) -> Option<(Doubt, String)> {
    let result = run.phases.iter().find(|result| result.name == phase.name && result.job == *job)?;
    let is_warned = |code: &str| {
        run.warnings.iter().any(|warning| warning.code == code && warning.phase == phase.name && warning.job == *job)
    };
    let cached_share = result.cached_share.filter(|share| *share > MAX_CACHED && phase.cache != Cache::Keep);
    if is_warned("null_engine") {
        Some((Doubt::NullEngine, "`--engine null` reads nothing".into()))
    } else if is_warned("missing_data") || is_warned("sparse_files") {
        Some((Doubt::MissingData, "data is missing".into()))
    } else if let Some(share) = cached_share {
        let remedy = "Use `io = direct`, or `cache = keep` to accept reads from memory";
        Some((Doubt::Cached, format!("a cache served {} of its reads. {remedy}", percent(share))))
    } else if !is_warned("cached") || (phase.cache == Cache::Keep && !phase.moves_no_bytes) {
        None
    } else if phase.verb == Verb::Write {
        Some((Doubt::Cached, "its writes were timed only as far as memory. Use `fsync` or `io = direct`".into()))
    } else if phase.verb == Verb::List {
        Some((Doubt::Cached, "the kernel's cache of directories may have answered".into()))
    } else {
        let is_lookup = phase.moves_no_bytes && matches!(phase.verb, Verb::Stat | Verb::Read);
        let is_too_fast = result.latency.as_ref().is_some_and(|latency| latency.p50 < MIN_UNCACHED_LOOKUP);
        let why = "the kernel's cache answered most lookups. Use files that this host has not touched";
        (is_lookup && is_too_fast).then(|| (Doubt::Cached, why.into()))
    }
}
