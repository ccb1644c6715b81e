//! The charts of a phase over wall-clock time.

use super::chart::Chart;
use crate::base::human::{bandwidth, large, percent, seconds};
use crate::report::long_run;
use crate::result::{History, Interval, PhaseResult};

/// The distances that the ticks of a clock may have, in seconds.
const TICK_STEPS: [f64; 17] = [
    1.0, 2.0, 5.0, 10.0, 15.0, 30.0, 60.0, 120.0, 300.0, 600.0, 900.0, 1800.0, 3600.0, 7200.0, 21_600.0, 43_200.0, DAY,
];
const DAY: f64 = 86_400.0;
const MAX_TICKS: f64 = 6.0;
/// A shorter phase has too few intervals for a chart.
const MIN_INTERVALS: usize = 2;
/// A phase that ran this long is charted over wall-clock time alone.
const MIN_LONG_RUN: f64 = 20.0;

fn history(phase: &PhaseResult) -> Option<&History> {
    phase.history.as_ref().filter(|history| history.intervals.len() >= MIN_INTERVALS)
}

fn length(history: &History) -> f64 {
    history.intervals.last().map_or(0.0, |last| last.end)
}

/// Whether the phase's story is one of wall-clock time: it ran for long, had an incident, or has no other figures.
pub fn tells_story(phase: &PhaseResult) -> bool {
    let is_eventful = |history: &History| length(history) >= MIN_LONG_RUN || !history.incidents.is_empty();
    phase.parent.is_none() && history(phase).is_some_and(|history| is_eventful(history) || phase.so_far.is_some())
}

/// Shades the incidents, and puts the time of day on the x axis.
fn frame(chart: &mut Chart, history: &History) {
    let length = length(history);
    for incident in &history.incidents {
        let end = (incident.start + incident.seconds).min(length);
        chart.band("miss", [incident.start.min(end), end], long_run::incident(history, incident));
    }
    let Some(start) = long_run::time_at(history, 0.0).map(|start| start.as_duration().as_secs_f64()) else { return };
    let in_days = (length / MAX_TICKS / DAY).ceil() * DAY;
    let step = TICK_STEPS.into_iter().find(|step| length / step <= MAX_TICKS).unwrap_or(in_days);
    let format = match step {
        ..60.0 => "%H:%M:%S",
        ..DAY => "%H:%M",
        _ => "%b %d",
    };
    let first = (start / step).ceil() * step - start;
    for offset in (0..=MAX_TICKS as u8).map(|index| first + f64::from(index) * step).filter(|offset| *offset <= length)
    {
        // Half a second keeps a rounding error from showing the second before.
        if let Some(time) = long_run::time_at(history, offset + 0.5) {
            chart.tick(offset, time.strftime(format).to_string());
        }
    }
}

/// Draws a value as steps. The line breaks where the value is unknown, and where the phase rested.
fn steps(chart: &mut Chart, class: &str, history: &History, value: impl Fn(&Interval) -> Option<f64>) {
    let is_joined = |a: &Interval, b: &Interval| value(a).is_some() == value(b).is_some() && b.start - a.end < 0.1;
    for run in history.intervals.chunk_by(is_joined).filter(|run| value(&run[0]).is_some()) {
        let ends = |interval: &Interval| [interval.start, interval.end].map(|x| [x, value(interval).unwrap_or(0.0)]);
        chart.line(class, run.iter().flat_map(ends));
    }
}

fn caption(history: &History) -> String {
    let shaded = if history.incidents.is_empty() { "" } else { "; incidents are shaded" };
    format!("by the clock, in UTC{shaded}")
}

/// A chart of one figure, or `None` if the figure was never above zero.
fn chart(
    title: &str,
    history: &History,
    value: impl Fn(&Interval) -> Option<f64>,
    unit: fn(f64) -> String,
    goal: Option<(&str, f64)>,
) -> Option<Chart> {
    let top = history.intervals.iter().filter_map(&value).reduce(f64::max).filter(|top| *top > 0.0)?;
    let top = top.max(goal.map_or(0.0, |(_, value)| value));
    let mut chart = Chart::new(title, caption(history), [0.0, length(history)], [0.0, top], unit);
    frame(&mut chart, history);
    steps(&mut chart, "", history, value);
    if let Some((name, value)) = goal {
        chart.goal(value, format!("{name} {}", unit(value)));
    }
    Some(chart)
}

/// The history with intervals of at least a second and four steps, where it is long enough for that. Requests come in
/// a burst at each step, so the rates of shorter intervals would zigzag. No interval reaches across an incident's edge.
fn smoothed(phase: &PhaseResult) -> Option<History> {
    let history = history(phase)?;
    let step = phase.steps.map_or(0.0, |steps| phase.seconds / steps.max(1) as f64);
    let width = (4.0 * step).clamp(1.0, 10.0).min(length(history) / 10.0);
    let incident_at =
        |time: f64| history.incidents.iter().position(|it| (it.start..it.start + it.seconds).contains(&time));
    let middle = |interval: &Interval| interval.start.midpoint(interval.end);
    let mut intervals: Vec<Interval> = Vec::new();
    for next in &history.intervals {
        let may_grow = |last: &&mut Interval| {
            last.seconds < 0.99 * width
                && next.start - last.end < 0.1
                && incident_at(middle(last)) == incident_at(middle(next))
        };
        match intervals.last_mut().filter(may_grow) {
            Some(last) => {
                last.end = next.end;
                last.seconds += next.seconds;
                last.bytes += next.bytes;
                last.requests += next.requests;
                last.errors += next.errors;
                last.retries += next.retries;
            }
            None => intervals.push(next.clone()),
        }
    }
    Some(History { intervals, ..history.clone() })
}

/// The rate of an amount. The first and the last interval may be so short that their rate is only noise.
fn rate(amount: fn(&Interval) -> u64) -> impl Fn(&Interval) -> Option<f64> {
    move |interval| (interval.seconds >= 0.1).then(|| amount(interval) as f64 / interval.seconds)
}

pub fn throughput(phase: &PhaseResult, demand: Option<f64>) -> Option<Chart> {
    let history = &smoothed(phase)?;
    let goal = demand.map(|demand| ("demand", demand));
    chart("Throughput", history, rate(|interval| interval.bytes), bandwidth, goal)
        .or_else(|| chart("Operations/s", history, rate(|interval| interval.requests), large, None))
}

pub fn utilisation(phase: &PhaseResult) -> Option<Chart> {
    let floor = phase.min_au.map(|floor| ("floor", floor));
    chart("Accelerator use", history(phase)?, |interval| interval.au, percent, floor)
}

pub fn failures(phase: &PhaseResult) -> Option<Chart> {
    let failed = rate(|interval| interval.errors + interval.retries);
    chart("Errors and retries/s", &smoothed(phase)?, failed, large, None)
}

pub fn latency(phase: &PhaseResult) -> Option<Chart> {
    type Series = (&'static str, fn(&Interval) -> Option<f64>);
    const SERIES: [Series; 3] = [
        ("median", |interval| interval.latency_p50),
        ("p99", |interval| interval.latency_p99),
        ("longest", |interval| interval.latency_max),
    ];
    let history = history(phase)?;
    let log = |time: f64| time.clamp(1e-9, 1e6).log10();
    let values = history.intervals.iter().flat_map(|interval| SERIES.map(|(_, value)| value(interval))).flatten();
    let target = phase.max_p99.filter(|_| phase.turns.is_none() || phase.steps.is_some());
    let logs = Vec::from_iter(values.chain(target).map(log));
    let range = [logs.iter().copied().reduce(f64::min)?, logs.iter().copied().reduce(f64::max)?];
    let mut chart = Chart::logarithmic("Latency over time", caption(history), [0.0, length(history)], range, seconds);
    frame(&mut chart, history);
    for (index, (_, value)) in SERIES.into_iter().enumerate().rev() {
        steps(&mut chart, &format!("thin c{index}"), history, |interval| value(interval).map(log));
    }
    if let Some(target) = target {
        chart.goal(log(target), format!("target for p99 {}", seconds(target)));
    }
    chart.legend(SERIES.map(|(name, _)| name.into()));
    Some(chart)
}
