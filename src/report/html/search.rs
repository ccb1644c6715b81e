//! The page of `wlrun max`.

use super::chart::Chart;
use super::{Document, Part, Section, run, tone};
use crate::base::human::{bandwidth, count, counted, percent};
use crate::report::search::{answer, length, stopper};
use crate::report::table::{Cell, Table, Tone, cell};
use crate::result::{RunResult, Search, Trial};

/// `confirming` is the full run on the count that was found.
pub fn search(search: &Search, confirming: &RunResult) -> String {
    let cause = search.stopped_by.map(|obstacle| {
        let reason = search.reason.as_deref().unwrap_or_default();
        Part::Text(format!("Stopped by {}. {reason}", stopper(obstacle)), Tone::Plain)
    });
    let row = |trial: &Trial| {
        let au = Cell { text: percent(trial.au), tone: Tone::of(Some(trial.holds())) };
        vec![
            count(trial.ranks).into(),
            length(trial).into(),
            au,
            cell(trial.goodput, percent),
            bandwidth(trial.bytes_per_second).into(),
        ]
    };
    let floor = search.trials.last().map(|trial| trial.min_au);
    let charts = [
        against_ranks(&search.trials, "Accelerator use", |trial| trial.au, percent, floor),
        against_ranks(&search.trials, "Throughput", |trial| trial.bytes_per_second, bandwidth, None),
    ];
    let trials = [
        Part::Charts(charts.into_iter().flatten().collect()),
        Part::Table(Table::new(
            ["ranks", "ran", "AU", "goodput", "throughput"],
            search.trials.iter().map(row).collect(),
        )),
    ];
    let sections = [
        Section::new("", cause.into_iter().chain(trials).collect()),
        Section::new("The confirming run", run::summary(confirming)),
    ];
    Document {
        title: confirming.workload.clone(),
        facts: run::facts(confirming),
        is_simulated: confirming.simulated,
        verdict: format!("`{}` {}.", confirming.workload, answer(search.ranks, confirming.is_fed_from_memory())),
        tone: tone::worst([Tone::of(search.ranks.map(|ranks| ranks > 0)), tone::of_run(confirming)].into_iter()),
        sections: sections.into_iter().chain(run::details(confirming)).collect(),
    }
    .to_string()
}

fn against_ranks(
    trials: &[Trial],
    title: &str,
    figure: fn(&Trial) -> f64,
    unit: fn(f64) -> String,
    floor: Option<f64>,
) -> Option<Chart> {
    let most = trials.iter().map(|trial| trial.ranks).max()? as f64;
    let top = trials.iter().map(figure).chain(floor).reduce(f64::max).filter(|top| *top > 0.0)?;
    let mut chart = Chart::new(title, "against ranks, in each trial".into(), [0.0, most * 1.05], [0.0, top], unit);
    chart.au_floor(floor);
    for trial in trials {
        let tip = format!("{}: {}", counted(trial.ranks, "rank"), unit(figure(trial)));
        chart.dot(if trial.holds() { "" } else { "miss" }, [[trial.ranks as f64, figure(trial)]; 2], 7.0, tip);
    }
    chart.ticks(1.0, |ranks| count(ranks as u64));
    Some(chart)
}
