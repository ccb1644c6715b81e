//! The pages of a series, a sweep and a comparison.

use super::chart::Chart;
use super::{Document, Part, Section, run, tone};
use crate::base::diagnostic::Severity;
use crate::base::human::{self, bandwidth, counted, percent};
use crate::base::json;
use crate::lang::spec::INVALID;
use crate::report::table::{Cell, Table, Tone, cell};
use crate::report::{comparison as compared, sweep as swept};
use crate::result::{Comparison, Figure, Lint, PhaseResult, PointStatus, Row, RunResult, Scatter, Sweep};

/// The style sheet has colours for this many lines.
const MAX_LINES: usize = 8;
const MAX_TICKS: usize = 10;

fn headline(run: &RunResult) -> Option<&PhaseResult> {
    run.scored().find(|phase| phase.au.is_some()).or(run.scored().next())
}

/// One bar for each value, under its name.
fn bars(title: &str, caption: &str, values: &[(String, Option<f64>)], unit: fn(f64) -> String) -> Option<Chart> {
    let top = values.iter().filter_map(|(_, value)| *value).reduce(f64::max).filter(|top| *top > 0.0)?;
    let mut chart = Chart::new(title, caption.into(), [-0.6, values.len() as f64 - 0.4], [0.0, top], unit);
    for (index, (name, value)) in values.iter().enumerate() {
        let x = index as f64;
        value.iter().for_each(|value| {
            chart.block("", [[x - 0.3, 0.0], [x + 0.3, *value]], 0.8, format!("{name}: {}", unit(*value)))
        });
        if index % values.len().div_ceil(MAX_TICKS) == 0 {
            chart.tick(x, name.clone());
        }
    }
    Some(chart)
}

/// Renders the page of a series. `lint` has the series' verdict and score.
pub fn series(runs: &[RunResult], lint: Option<&Lint>) -> String {
    let last = &runs[runs.len() - 1];
    let of_runs = |figure: fn(&PhaseResult) -> Option<f64>| {
        (1..).zip(runs).map(|(index, run)| (format!("run {index}"), headline(run).and_then(figure))).collect::<Vec<_>>()
    };
    let rates = of_runs(|phase| phase.bytes_per_second.filter(|rate| *rate > 0.0));
    let uses = of_runs(|phase| phase.au);
    let range = |values: &[(String, Option<f64>)], unit: fn(f64) -> String| {
        Scatter::of(&values.iter().filter_map(|(_, value)| *value).collect::<Vec<_>>())
            .map(|scatter| format!("{} ({} to {})", unit(scatter.mean), unit(scatter.min), unit(scatter.max)))
    };
    let all = counted(runs.len() as u64, "run");
    let is_invalid = lint.is_some_and(|lint| lint.verdict.as_deref() == Some(INVALID));
    let worst_tone = tone::worst(runs.iter().map(tone::of_run).chain(is_invalid.then_some(Tone::Wary)));
    let (verdict, tone) = match (headline(last), range(&uses, percent), range(&rates, bandwidth)) {
        _ if runs.iter().any(|run| !run.is_complete()) => {
            ("A run did not finish, so the series has no score.".into(), Tone::Bad)
        }
        (Some(phase), Some(au), _) => {
            let goodput = range(&of_runs(PhaseResult::goodput_at_most), percent).unwrap_or_default();
            let worst_run = runs.iter().find(|run| worst_tone != Tone::Good && tone::of_run(run) == worst_tone);
            let reason = worst_run.and_then(|run| Some(format!(" In {}, {}", run.name, run.headline.as_ref()?)));
            let figures = format!("Over {all}, `{}` had an AU of {au} and a goodput of {goodput}.", phase.path());
            (figures + &reason.unwrap_or_default(), worst_tone)
        }
        (Some(phase), _, Some(rate)) => (format!("Over {all}, `{}` moved {rate}.", phase.path()), Tone::Plain),
        (Some(phase), ..) if let Some(rate) = range(&of_runs(|phase| phase.requests_per_second), human::large) => {
            (format!("Over {all}, `{}` made {rate} operations/s.", phase.path()), Tone::Plain)
        }
        _ => ("Nothing was moved.".into(), Tone::Plain),
    };
    let mut parts = Vec::new();
    if let Some(lint) = lint {
        let score = lint.score.as_ref().and_then(|score| {
            Some(format!(
                " Its score is {:.2} samples/s, from {}.",
                score.samples_per_second?,
                counted(score.runs, "run")
            ))
        });
        let tone = if lint.verdict.as_deref() == Some(INVALID) { Tone::Bad } else { Tone::Plain };
        parts.extend(lint.verdict.as_ref().map(|verdict| {
            Part::Text(format!("The rules' verdict on the series is `{verdict}`.{}", score.unwrap_or_default()), tone)
        }));
        parts.extend(
            lint.findings
                .iter()
                .filter(|finding| finding.has_severity(Severity::Error))
                .map(|finding| Part::Text(format!("`{}`: {}", finding.code, finding.message), Tone::Wary)),
        );
    }
    parts.push(Part::Charts(
        [bars("Throughput", "in each run", &rates, bandwidth), bars("Accelerator use", "in each run", &uses, percent)]
            .into_iter()
            .flatten()
            .collect(),
    ));
    let rows =
        runs.iter().flat_map(|run| Row::all_of(0, run).into_iter().map(move |row| (run, row))).map(|(run, row)| {
            let [au, goodput] = swept::use_cells(&row);
            let rate = cell(row.bytes_per_second.filter(|rate| *rate > 0.0), bandwidth);
            let samples = cell(row.samples_per_second, human::large);
            vec![
                Cell::from(&run.name),
                json::word(run.status).into(),
                row.phase.into(),
                au,
                goodput,
                rate,
                samples,
                cell(row.seconds, human::seconds),
            ]
        });
    parts.push(Part::Table(Table::new(
        ["run", "status", "phase", "AU", "goodput", "throughput", "samples/s", "time"],
        rows.collect(),
    )));
    let sections = [Section::new("", parts), Section::new("The last run", run::summary(last))]
        .into_iter()
        .chain(run::details(last))
        .collect();
    Document {
        title: last.workload.clone(),
        facts: run::facts(&runs[0]),
        is_simulated: last.simulated,
        verdict,
        tone,
        sections,
    }
    .to_string()
}

/// Draws a line chart. The first varied path is the x axis, and each combination of the other paths is a line.
fn lines(sweep: &Sweep, rows: &[&Row], name: &str, figure: fn(&Row) -> Option<f64>) -> Option<Chart> {
    let values = |row: &Row| &sweep.points[row.point].values;
    let (title, unit) = compared::figure(name);
    let (mut axis, mut others): (Vec<&String>, Vec<&[String]>) = Default::default();
    for (first, rest) in sweep.points.iter().filter_map(|point| point.values.split_first()) {
        if !axis.contains(&first) {
            axis.push(first);
        }
        if !others.contains(&rest) {
            others.push(rest);
        }
    }
    let floor = rows.first()?.min_au.filter(|floor| name == "au" && rows.iter().all(|row| row.min_au == Some(*floor)));
    let top = rows.iter().filter_map(|row| figure(row)).reduce(f64::max).filter(|top| *top > 0.0)?;
    let some = if others.len() > MAX_LINES {
        format!("; the first {MAX_LINES} of {} settings", others.len())
    } else {
        String::new()
    };
    let title = title[..1].to_uppercase() + &title[1..];
    let mut chart = Chart::new(
        &title,
        format!("against {}{some}", sweep.varied.first()?),
        [-0.3, axis.len() as f64 - 0.7],
        [0.0, top.max(floor.unwrap_or(0.0))],
        unit,
    );
    chart.au_floor(floor);
    others.truncate(MAX_LINES);
    for (index, rest) in others.iter().enumerate() {
        let place =
            |row: &Row| Some([axis.iter().position(|value| Some(*value) == values(row).first())? as f64, figure(row)?]);
        let points: Vec<_> = rows
            .iter()
            .filter(|row| values(row).get(1..) == Some(rest))
            .filter_map(|row| Some((place(row)?, values(row))))
            .collect();
        chart.line(&format!("c{index}"), points.iter().map(|(point, _)| *point));
        for (point, values) in points {
            chart.dot(&format!("c{index}"), [point; 2], 5.0, format!("{}: {}", values.join(", "), unit(point[1])));
        }
    }
    axis.iter()
        .enumerate()
        .step_by(axis.len().div_ceil(MAX_TICKS))
        .for_each(|(index, value)| chart.tick(index as f64, (*value).clone()));
    let setting = |rest: &&[String]| {
        sweep.varied[1..]
            .iter()
            .zip(*rest)
            .map(|(path, value)| format!("{path}={value}"))
            .collect::<Vec<_>>()
            .join(", ")
    };
    chart.legend(others.iter().filter(|rest| !rest.is_empty()).map(setting));
    Some(chart)
}

pub fn sweep(sweep: &Sweep) -> String {
    let mut phases = Vec::new();
    let done = sweep.points.iter().filter(|point| point.status == PointStatus::Complete).count();
    for row in sweep.rows.iter().filter(|row| row.seconds.is_some()) {
        if !phases.contains(&&row.phase) {
            phases.push(&row.phase);
        }
    }
    let section = |phase: &String| {
        let rows: Vec<&Row> = sweep.rows.iter().filter(|row| row.phase == *phase).collect();
        let charts = [
            lines(sweep, &rows, "bytes_per_second", |row| row.bytes_per_second),
            lines(sweep, &rows, "au", |row| row.au)
                .or_else(|| lines(sweep, &rows, "requests_per_second", |row| row.requests_per_second)),
        ];
        Section::new(&format!("Phase {phase}"), vec![Part::Charts(charts.into_iter().flatten().collect())])
    };
    let errors = sweep.points.iter().filter_map(|point| {
        Some(Part::Text(format!("`{}`: {}", point.values.join(", "), point.error.as_ref()?), Tone::Bad))
    });
    let sections = [Section::new("", errors.collect())].into_iter().chain(phases.into_iter().map(section));
    Document {
        title: sweep.workload.clone(),
        facts: vec![format!("a sweep with {done} of {} done", counted(sweep.points.len() as u64, "point"))],
        is_simulated: sweep.simulated,
        verdict: swept::verdict(sweep),
        tone: if sweep.falls_short() { Tone::Bad } else { Tone::Plain },
        sections: sections.chain([Section::new("All points", vec![Part::Table(swept::table(sweep))])]).collect(),
    }
    .to_string()
}

fn pair(figure: &Figure) -> Option<Chart> {
    let (name, unit) = compared::figure(figure.name);
    let sides = [("A", figure.a?), ("B", figure.b?)];
    let caption = if figure.within_spread.is_some() { "the mean, and the range of the runs" } else { "one run each" };
    let mut chart = Chart::new(
        &format!("{}: {name}", figure.phase),
        caption.into(),
        [-0.7, 1.7],
        [0.0, sides[0].1.max.max(sides[1].1.max)],
        unit,
    );
    for (index, (letter, scatter)) in sides.into_iter().enumerate() {
        let x = index as f64;
        chart.block(
            &format!("c{index}"),
            [[x - 0.25, 0.0], [x + 0.25, scatter.mean]],
            0.8,
            format!("{letter}: {}", unit(scatter.mean)),
        );
        if scatter.stdev.is_some() {
            chart.block(
                "goal",
                [[x, scatter.min], [x, scatter.max]],
                1.0,
                format!("{} to {}", unit(scatter.min), unit(scatter.max)),
            );
        }
        chart.tick(x, format!("{letter}: {}", unit(scatter.mean)));
    }
    Some(chart)
}

pub fn comparison(comparison: &Comparison) -> String {
    let (verdict, tone) = compared::verdict(comparison);
    let sides = [("A", &comparison.a), ("B", &comparison.b)]
        .map(|(letter, side)| Part::Text(compared::side(letter, side) + ".", Tone::Plain));
    let differences = match comparison.differences.len() {
        0 => Part::Text("The workloads, and where they ran, are the same.".into(), Tone::Plain),
        _ => Part::Table(compared::differences(comparison)),
    };
    let charts = comparison
        .figures
        .iter()
        .filter(|figure| matches!(figure.name, "au" | "bytes_per_second"))
        .filter_map(pair)
        .collect();
    let sections = vec![
        Section::new("", sides.into()),
        Section::new("What differed", vec![differences]),
        Section::new("The figures", vec![Part::Charts(charts), Part::Table(compared::figures(comparison))]),
    ];
    let is_simulated = comparison.a.simulated && comparison.b.simulated;
    Document {
        title: comparison.b.workload.clone(),
        facts: vec!["a comparison".into()],
        is_simulated,
        verdict,
        tone,
        sections,
    }
    .to_string()
}
