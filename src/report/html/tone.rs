//! The colour of a verdict. Green means that nothing further down the page speaks against it.

use crate::lang::spec::INVALID;
use crate::report::table::Tone;
use crate::result::{PhaseResult, RunResult};

/// A phase that passes a low floor is still not green if it stalled for more than this share of its time.
const MAX_STALLED: f64 = 0.5;

pub fn of_phase(run: &RunResult, phase: &PhaseResult) -> Tone {
    let of_errors = if phase.error_count() > 0 { Tone::Wary } else { Tone::Plain };
    worst([of_floor(run, phase), of_latency(phase), of_errors].into_iter())
}

pub fn of_latency(phase: &PhaseResult) -> Tone {
    match phase.p99_met {
        None if phase.max_p99.is_some() => Tone::Wary,
        is_met => Tone::of(is_met),
    }
}

pub fn of_floor(run: &RunResult, phase: &PhaseResult) -> Tone {
    let Some(floor) = phase.min_au else { return Tone::Plain };
    let has_stalled = phase.stall_seconds.is_some() || phase.longest_stall_seconds.is_some();
    let wanted = if has_stalled { floor.max(1.0 - MAX_STALLED) } else { floor };
    match run.au_met(phase) {
        Some(false) => Tone::Bad,
        Some(true) if phase.goodput_at_most() >= Some(wanted) && !is_invalid(run) => Tone::Good,
        _ => Tone::Wary,
    }
}

pub fn of_run(run: &RunResult) -> Tone {
    if !run.errors.is_empty() {
        return Tone::Bad;
    }
    let judged = run.phases.iter().filter(|phase| phase.bytes_per_second.is_some() || phase.inconclusive.is_some());
    worst(judged.map(|phase| of_phase(run, phase)))
}

pub fn worst(tones: impl Iterator<Item = Tone>) -> Tone {
    tones.max_by_key(|tone| severity(*tone)).unwrap_or_default()
}

pub fn severity(tone: Tone) -> u8 {
    match tone {
        Tone::Plain => 0,
        Tone::Good => 1,
        Tone::Wary => 2,
        Tone::Bad => 3,
    }
}

pub fn is_invalid(run: &RunResult) -> bool {
    run.verdict.as_deref() == Some(INVALID)
}
