//! Decides whether each phase met its `min_au`, missed it, or cannot tell. `docs/metrics.md` has the rules in order.

use super::cores::Shortage;
use super::subject::Subject;
use super::{cold_lookups, latency_target};
use crate::base::human::{counted, percent, seconds};
use crate::lang::spec::{BoundWorkload, Cache};
use crate::result::{Doubt, MAX_CACHED, PhaseResult, PhaseStatus, RunResult};

/// An epoch gains little from prefetching if it has this many steps for each prefetched step.
pub const STEPS_PER_PREFETCH: u64 = 16;
/// A rule book judges by AU alone. Under a rule book, AU is doubted only if it exceeds the supply by more than this.
const MAX_PREFETCH_GAIN: f64 = 0.05;

enum Outcome {
    AtBarrier,
    Missed,
    /// A host's cores cannot sustain the floor. The string says how many it has and needs.
    TooFewCores(String),
    /// The string is the end of a sentence that says why the run is inconclusive, and what to set.
    Inconclusive(Doubt, String),
}

/// Fills in the verdict on each phase that has a floor or a `max_p99`, and the run's headline.
/// The warnings must be filled in first.
pub fn judge(run: &mut RunResult, spec: &BoundWorkload) {
    for index in 0..run.phases.len() {
        let result = &run.phases[index];
        let has_ended = matches!(result.status, PhaseStatus::Complete | PhaseStatus::Capped);
        if !has_ended {
            continue;
        }
        let Some((subject, floor)) = Subject::new(run, spec, result).zip(result.min_au) else {
            continue;
        };
        let has_rules = spec.rules.is_some() || subject.part.rules.is_some();
        let outcome = decide(&subject, floor, has_rules);
        let headline = headline(&subject, floor, &outcome);
        let result = &mut run.phases[index];
        result.headline = Some(headline);
        match outcome {
            Outcome::AtBarrier => result.au_met = Some(true),
            Outcome::Missed | Outcome::TooFewCores(_) => result.au_met = Some(false),
            Outcome::Inconclusive(doubt, _) => result.inconclusive = Some(doubt),
        }
    }
    latency_target::judge(run, spec);
    // A miss is worse than an inconclusive phase. Among equals, the phase furthest below its floor is the worst.
    let badness = |phase: &PhaseResult| {
        let figure = phase.au.into_iter().chain(phase.goodput).fold(1.0, f64::min);
        (phase.has_missed(), phase.inconclusive.is_some(), phase.min_au.unwrap_or(0.0) - figure)
    };
    let judged = run.phases.iter().filter(|phase| phase.headline.is_some() && run.errors.is_empty());
    let worst = judged.max_by(|a, b| badness(a).partial_cmp(&badness(b)).unwrap_or(std::cmp::Ordering::Equal));
    run.headline = worst.and_then(|phase| phase.headline.clone());
}

fn decide(subject: &Subject, floor: f64, has_rules: bool) -> Outcome {
    let result = subject.result;
    if subject.warning("null_engine").is_some() {
        return Outcome::Inconclusive(Doubt::NullEngine, "`--engine null` reads nothing. Leave that flag out".into());
    }
    if let Some(missing) = subject.missing_data() {
        return Outcome::Inconclusive(Doubt::MissingData, format!("data is missing, since {missing}"));
    }
    if let Some(shortage) = Shortage::of(subject).filter(|shortage| shortage.max_au() < floor) {
        let allowed = percent(shortage.max_au());
        return Outcome::TooFewCores(format!("{}, which allows an AU of {allowed}", shortage.describe()));
    }
    let Some(au) = result.au else {
        let reason = result.au_reason.as_deref().unwrap_or_default();
        return Outcome::Inconclusive(
            Doubt::AuUndefined,
            format!("it has no AU, since {reason}. {}", lengthen(subject)),
        );
    };
    if au < floor {
        return Outcome::Missed;
    }
    if let Some(why) = latency_target::failures(result) {
        let has_missed = result.goodput < Some(floor) && !has_rules;
        return if has_missed { Outcome::Missed } else { Outcome::Inconclusive(Doubt::Errors, why) };
    }
    if let Some(steps) = subject.steps_within_prefetch() {
        let prefetch = subject.phase.steps.as_ref().map_or(0, |steps| steps.prefetch);
        let why = format!("an epoch of {} is too short to outlast a `prefetch` of {prefetch}", counted(steps, "step"));
        return Outcome::Inconclusive(
            Doubt::TooShort,
            format!("{why}{}. {}", subject.and_buffers(), lengthen(subject)),
        );
    }
    let Some((goodput, supply)) = result.goodput.zip(result.supply) else {
        let why = format!("it read nothing after its `warmup` of {}", seconds(subject.phase.warmup().seconds()));
        return Outcome::Inconclusive(Doubt::TooShort, format!("{why}. Lower `{}`", subject.path_of("warmup")));
    };
    if goodput < floor && !has_rules {
        return Outcome::Missed;
    }
    if subject.phase.cache != Cache::Keep
        && let Some(share) = from_memory(result)
    {
        let or_direct = if subject.suits_direct_io() {
            format!(", or `--set {}=direct`", subject.path_of("io"))
        } else {
            String::new()
        };
        let remedy = format!(
            "Use more data than the hosts have memory{or_direct}; `--set {}=keep` accepts reads from memory",
            subject.path_of("cache")
        );
        return Outcome::Inconclusive(Doubt::Cached, format!("a cache served {share} of its reads. {remedy}"));
    }
    let longest = subject.longest_epoch().unwrap_or(0);
    let is_long = longest / STEPS_PER_PREFETCH > subject.steps_read_ahead();
    if supply < floor && (!has_rules || au - supply > MAX_PREFETCH_GAIN) {
        if !has_rules && is_long {
            return Outcome::Missed;
        }
        let why = format!("samples arrived at {} of the demand, and only reading ahead hid that", percent(supply));
        return Outcome::Inconclusive(Doubt::Prefetched, format!("{why}. {}", lengthen(subject)));
    }
    let au_while_reading = au_before_draining(au, longest, subject.draining_steps());
    if au_while_reading < floor && !is_long {
        let why = format!("AU was only {} until the shuffle buffers drained", percent(au_while_reading));
        return Outcome::Inconclusive(Doubt::Prefetched, format!("{why}. {}", lengthen(subject)));
    }
    let without_names = cold_lookups::slowdown(subject) * if has_rules { au } else { au.min(goodput) };
    if without_names < floor {
        let why = format!(
            "the kernel's name cache spared it lookups, and with them it would reach only about {}",
            percent(without_names)
        );
        let remedy =
            "Run as root, so that wlrun can drop the names, or run again on a new mount or once they have timed out";
        return Outcome::Inconclusive(Doubt::WarmNames, format!("{why}. {remedy}"));
    }
    Outcome::AtBarrier
}

/// The AU of an epoch of `steps` without its last `draining_steps`, which cannot have waited for storage.
fn au_before_draining(au: f64, steps: u64, draining_steps: u64) -> f64 {
    if draining_steps == 0 {
        return au;
    }
    // Times are in steps. AU leaves out the first step.
    let compute = (steps - 1) as f64;
    let elapsed = compute / au;
    (compute - draining_steps as f64) / (elapsed - draining_steps as f64)
}

fn from_memory(result: &PhaseResult) -> Option<String> {
    result.cached_share.filter(|share| *share > MAX_CACHED).map(percent)
}

/// What to set so that an epoch has enough steps.
fn lengthen(subject: &Subject) -> String {
    let Subject { phase, plan, .. } = subject;
    let Some(steps) = phase.steps.as_ref().filter(|steps| steps.mean_time().is_some()) else {
        return format!("Set `{}`", subject.path_of("compute"));
    };
    let planned = plan.steps_per_epoch.unwrap_or(1).max(1);
    let longest = subject.longest_epoch().unwrap_or(0);
    let wanted =
        phase.batches_ahead().saturating_add(1).saturating_mul(STEPS_PER_PREFETCH).max(longest.saturating_mul(4));
    let generated = phase.dataset().and_then(|index| subject.part.datasets[index].generated());
    let growable = generated
        .zip(subject.dataset_node())
        .filter(|_| !subject.is_group() && !phase.has_stage(|stage| stage.chooses()));
    let is_capped = steps.cap == Some(planned);
    let in_data = if is_capped { subject.steps_in_data().max(planned) } else { planned };
    let set_steps = |count: u64| format!("--set {}={count}", subject.path_of("steps"));
    let in_all = counted(wanted, "step");
    match growable {
        _ if longest < planned => format!("Raise `{}`", subject.path_of("duration")),
        _ if in_data >= wanted => format!("Try `{}`", set_steps(wanted)),
        Some((dataset, node)) => {
            let files = dataset.files.saturating_mul(wanted.div_ceil(in_data));
            let and_steps = if steps.cap.is_some_and(|cap| cap < wanted) {
                format!(" {}", set_steps(wanted))
            } else {
                String::new()
            };
            format!("Try `--set {}={files}{and_steps}`", subject.qualified(&node.path_of("files")))
        }
        None if in_data > planned && in_data > phase.batches_ahead().saturating_add(1) => {
            format!("Try `--set {}=none`, which runs all of the data", subject.path_of("steps"))
        }
        None if in_data < 2 => {
            let or_ranks =
                if subject.part.ranks > 1 { format!("`{}` or ", subject.qualified("ranks")) } else { String::new() };
            format!(
                "A rank has data for only one step. Lower {or_ranks}`{}`, or give it data for {in_all}",
                subject.path_of("batch")
            )
        }
        None => {
            let other = match phase.buffered_batches() {
                buffered if buffered > steps.prefetch => "a smaller shuffle buffer".into(),
                _ if steps.prefetch > 0 => format!("lower `{}`", subject.path_of("prefetch")),
                _ => format!("lower `{}`", subject.path_of("batch")),
            };
            let and_steps =
                if is_capped { format!(" and raise `{}`", subject.path_of("steps")) } else { String::new() };
            format!("Give it data for {in_all}{and_steps}, or {other}")
        }
    }
}

fn headline(subject: &Subject, floor: f64, outcome: &Outcome) -> String {
    let result = subject.result;
    let name = format!("`{}`", subject.qualified(&result.name));
    let au = percent(result.au.unwrap_or(0.0));
    let figures = match result.goodput {
        Some(goodput) if goodput < floor && result.au >= Some(floor) => {
            format!("AU is {au}, but goodput is only {}", percent(goodput))
        }
        Some(goodput) => format!("AU is {au} and goodput is {}", percent(goodput)),
        None => format!("AU is {au}"),
    };
    let of_floor = format!("floor of {}", percent(floor));
    match outcome {
        Outcome::Inconclusive(_, why) => format!("{name} is inconclusive: {why}."),
        Outcome::TooFewCores(count) => format!("{name} misses the {of_floor} for lack of CPU: {count}."),
        Outcome::Missed if result.au >= Some(floor) && result.goodput >= Some(floor) => {
            let supply = percent(result.supply.unwrap_or(0.0));
            format!("{name} misses the {of_floor}: {figures}, but samples arrived at only {supply} of the demand.")
        }
        Outcome::Missed => format!("{name} misses the {of_floor}: {figures}."),
        Outcome::AtBarrier => {
            let whose = if result.goodput < Some(floor) { "rules' " } else { "" };
            let source =
                from_memory(result).map_or(String::new(), |share| format!(", with {share} of its reads from memory"));
            format!("{name} meets the {whose}{of_floor}{source}: {figures}.")
        }
    }
}
