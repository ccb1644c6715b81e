//! The text of `wlrun max`.

use super::page::Page;
use super::phrases::set_flags;
use crate::base::human::{bandwidth, counted, percent};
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
    format!("{length}: AU {}{goodput} at {rate}, which {outcome} {}", percent(trial.au), percent(trial.min_au))
}

/// The rest of a sentence that starts with the workload's name.
pub(super) fn answer(ranks: Option<u64>, is_cached: bool) -> String {
    match ranks {
        None => "was not searched to the end".into(),
        Some(0) => "is not shown to hold its AU floor on any number of ranks".into(),
        Some(ranks) if is_cached => format!("holds its AU floor on up to {}, from memory", counted(ranks, "rank")),
        Some(ranks) => format!("holds its AU floor on up to {}", counted(ranks, "rank")),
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
    page.heading(&format!("{} {}", search.workload, answer(search.ranks, is_cached)), &simulated);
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
