//! The text of `wlrun max`.

use super::page::Page;
use super::phrases::set_flags;
use crate::base::human::{bandwidth, counted, percent, seconds};
use crate::result::{Obstacle, RunResult, Search, Trial, Warning};

pub(super) fn length(trial: &Trial) -> &'static str {
    if trial.full { "in full" } else { "briefly" }
}

pub fn trial(trial: &Trial) -> String {
    format!("{}, {}", counted(trial.ranks, "rank"), outcome(trial))
}

/// Words such as `in full: AU 97% at 1.2 GB/s, which holds 90%`.
pub(super) fn outcome(trial: &Trial) -> String {
    let outcome = match trial.inconclusive {
        _ if trial.holds() => "holds",
        Some(_) => "is inconclusive against",
        None => "misses",
    };
    let goodput = match trial.goodput {
        Some(goodput) if trial.full => format!(" and goodput {}", percent(goodput)),
        _ => String::new(),
    };
    let length = length(trial);
    let rate = bandwidth(trial.bytes_per_second);
    let mut figures = Vec::new();
    let mut targets = Vec::new();
    if !trial.has_only_latency_target() {
        figures.push(format!("AU {}{goodput}", percent(trial.au)));
        targets.push(percent(trial.min_au));
    }
    if let Some(target) = trial.max_p99 {
        figures.push(format!("p99 {}", trial.p99.map_or("unknown".into(), seconds)));
        targets.push(seconds(target));
    }
    let conjunction = if trial.holds() { " and " } else { " or " };
    format!("{length}: {} at {rate}, which {outcome} {}", figures.join(", "), targets.join(conjunction))
}

/// What a search has tried to hold, in words that follow `its`.
pub(super) fn goal<'a>(mut trials: impl Iterator<Item = &'a Trial> + Clone) -> &'static str {
    match trials.clone().any(|trial| trial.max_p99.is_some()) {
        false => "AU floor",
        true if trials.all(Trial::has_only_latency_target) => "latency target",
        true => "AU floor and latency target",
    }
}

/// The rest of a sentence that starts with the workload's name.
pub(super) fn answer(search: &Search, is_cached: bool) -> String {
    let goal = goal(search.trials.iter());
    match search.ranks {
        None => "was not searched to the end".into(),
        Some(0) => format!("is not shown to hold its {goal} on any number of ranks"),
        Some(ranks) if is_cached => format!("holds its {goal} on up to {}, from memory", counted(ranks, "rank")),
        Some(ranks) => format!("holds its {goal} on up to {}", counted(ranks, "rank")),
    }
}

pub(super) fn stopper(obstacle: Obstacle) -> &'static str {
    match obstacle {
        Obstacle::Storage => "the storage",
        Obstacle::Client => "this client; the storage may feed more",
        Obstacle::Data => "too little data; the storage may feed more",
        Obstacle::Bound => "`--up-to`; the storage may feed more",
    }
}

pub fn search(search: &Search, saved_to: &[String], colour: bool) -> String {
    let mut page = Page::new(colour);
    let simulated = Vec::from_iter(search.simulated.then(|| "simulated".to_string()));
    let is_cached = search.result.as_ref().is_some_and(RunResult::is_fed_from_memory);
    page.heading(&format!("{} {}", search.workload, answer(search, is_cached)), &simulated);
    if let Some((obstacle, reason)) = search.stopped_by.zip(search.reason.as_ref()) {
        page.row("stopped by", stopper(obstacle));
        page.row("", reason);
    }
    let last = search.trials.iter().rfind(|trial| Some(trial.ranks) == search.ranks);
    let confirmed = search.result.as_ref().zip(last).map(|(result, last)| (result, last, trial(last)));
    confirmation(&mut page, confirmed, &search.warnings, saved_to);
    page.finish()
}

/// Writes the end of a search's text. `confirmed` has the run that confirmed the answer, its trial, and the trial's line.
pub(super) fn confirmation(
    page: &mut Page,
    confirmed: Option<(&RunResult, &Trial, String)>,
    caveats: &[Warning],
    saved_to: &[String],
) {
    let mut warnings = caveats;
    if let Some((result, trial, line)) = confirmed {
        page.row("confirmed", line);
        if !trial.sets.is_empty() {
            page.row("made longer", set_flags(&trial.sets));
        }
        if let Some(verdict) = &result.verdict {
            page.row("rules", format!("{verdict}; wlrun's results are never official MLPerf results"));
        }
        warnings = &result.warnings;
    }
    warnings.iter().for_each(|warning| page.warning(&format!("{}: {}", warning.code, warning.message)));
    for (index, path) in saved_to.iter().enumerate() {
        page.row(if index == 0 { "saved to" } else { "" }, path);
    }
}
