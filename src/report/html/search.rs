//! The pages of `wlrun max` and `wlrun min`.

use super::chart::Chart;
use super::{Document, Part, Section, run, tone};
use crate::base::human::{bandwidth, bytes, count, large, percent, seconds};
use crate::report;
use crate::report::search::{answer, length, stopper};
use crate::report::table::{Cell, Table, Tone, cell};
use crate::result::{Minimum, RunResult, Search, Trial};

/// What a search has varied.
struct Axis<'a> {
    name: &'a str,
    /// Each trial with its value, as a number and as a text.
    trials: Vec<(f64, String, &'a Trial)>,
    /// The least distance between two ticks, and the text of a tick.
    least_step: f64,
    tick: fn(f64) -> String,
}

fn whole(value: f64) -> String {
    count(value as u64)
}

/// `confirming` is the full run on the count that was found.
pub fn search(search: &Search, confirming: &RunResult) -> String {
    let reason = search.reason.as_deref().unwrap_or_default();
    let cause = search.stopped_by.map(|obstacle| format!("Stopped by {}. {reason}", stopper(obstacle)));
    let trials = search.trials.iter().map(|trial| (trial.ranks as f64, count(trial.ranks), trial)).collect();
    let axis = Axis { name: "ranks", trials, least_step: 1.0, tick: whole };
    let answer = answer(search, confirming.is_fed_from_memory());
    page(&axis, &answer, search.ranks.map(|ranks| ranks > 0), cause, confirming)
}

/// `confirming` is the full run on the value that was found.
pub fn minimum(found: &Minimum, confirming: &RunResult) -> String {
    let trials =
        found.trials.iter().map(|tried| (tried.value.as_f64().unwrap_or(0.0), tried.text.clone(), &tried.trial));
    let (least_step, tick): (_, fn(f64) -> String) = match found.text.as_deref().unwrap_or_default() {
        text if text.ends_with("B/s") => (0.0, bandwidth),
        text if text.ends_with("/s") => (0.0, large),
        text if text.ends_with('B') => (0.0, bytes),
        text if text.ends_with(|last: char| last.is_ascii_digit()) => (1.0, whole),
        _ => (0.0, seconds),
    };
    let axis = Axis { name: &found.field, trials: trials.collect(), least_step, tick };
    page(&axis, &report::minimum::answer(found), Some(found.value.is_some()), found.reason.clone(), confirming)
}

fn page(axis: &Axis, answer: &str, is_held: Option<bool>, cause: Option<String>, confirming: &RunResult) -> String {
    let row = |(_, text, trial): &(f64, String, &Trial)| {
        let judged = |figure: Option<f64>, unit: fn(f64) -> String| Cell {
            tone: Tone::of(Some(trial.holds())),
            ..cell(figure, unit)
        };
        let au = judged((!trial.has_only_latency_target()).then_some(trial.au), percent);
        let rate = bandwidth(trial.bytes_per_second);
        vec![
            text.clone().into(),
            length(trial).into(),
            au,
            cell(trial.goodput, percent),
            judged(trial.p99, seconds),
            rate.into(),
        ]
    };
    let last = axis.trials.last().map(|(.., trial)| trial);
    let floor = last.map(|trial| ("floor", trial.min_au));
    let target = last.and_then(|trial| Some(("target", trial.max_p99?)));
    let charts = [
        chart(axis, "Accelerator use", |trial| trial.au, percent, floor),
        chart(axis, "Latency, p99", |trial| trial.p99.unwrap_or(0.0), seconds, target),
        chart(axis, "Throughput", |trial| trial.bytes_per_second, bandwidth, None),
    ];
    let trials = [
        Part::Charts(charts.into_iter().flatten().collect()),
        Part::Table(Table::new(
            [axis.name, "ran", "AU", "goodput", "p99", "throughput"],
            axis.trials.iter().map(row).collect(),
        )),
    ];
    let sections = [
        Section::new("", cause.map(|cause| Part::Text(cause, Tone::Plain)).into_iter().chain(trials).collect()),
        Section::new("The confirming run", run::summary(confirming)),
    ];
    Document {
        title: confirming.workload.clone(),
        facts: run::facts(confirming),
        is_simulated: confirming.simulated,
        verdict: format!("`{}` {answer}.", confirming.workload),
        tone: tone::worst([Tone::of(is_held), tone::of_run(confirming)].into_iter()),
        sections: sections.into_iter().chain(run::details(confirming)).collect(),
    }
    .to_string()
}

fn chart(
    axis: &Axis,
    title: &str,
    figure: fn(&Trial) -> f64,
    unit: fn(f64) -> String,
    goal: Option<(&str, f64)>,
) -> Option<Chart> {
    let most = axis.trials.iter().map(|(value, ..)| *value).reduce(f64::max).filter(|most| *most > 0.0)?;
    let top = axis
        .trials
        .iter()
        .map(|(.., trial)| figure(trial))
        .chain(goal.map(|(_, value)| value))
        .reduce(f64::max)
        .filter(|top| *top > 0.0)?;
    let mut chart =
        Chart::new(title, format!("against {}, in each trial", axis.name), [0.0, most * 1.05], [0.0, top], unit);
    if let Some((name, value)) = goal {
        chart.goal(value, format!("{name} {}", unit(value)));
    }
    for (value, text, trial) in &axis.trials {
        let tip = format!("{} = {text}: {}", axis.name, unit(figure(trial)));
        chart.dot(if trial.holds() { "" } else { "miss" }, [[*value, figure(trial)]; 2], 7.0, tip);
    }
    chart.ticks(axis.least_step, axis.tick);
    Some(chart)
}
