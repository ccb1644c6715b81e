//! `wlrun compare`, as tables.

use super::table::{Cell, Table, Tone};
use crate::base::human::{self, counted};
use crate::result::{Comparison, Figure, Scatter, Side};

/// A change that is smaller than this share is not coloured.
const NOTABLE: f64 = 0.02;

/// Returns a metric's display name, and the function that formats its values.
pub fn figure(name: &str) -> (&'static str, fn(f64) -> String) {
    match name {
        "au" => ("AU", human::percent),
        "goodput" => ("goodput", human::percent),
        "bytes_per_second" => ("throughput", human::bandwidth),
        "samples_per_second" => ("samples/s", human::large),
        "requests_per_second" => ("requests/s", human::large),
        "stall_seconds" => ("stall", human::seconds),
        "latency_p50" => ("latency p50", human::seconds),
        "latency_p99" => ("latency p99", human::seconds),
        _ => ("time", human::seconds),
    }
}

pub fn side(letter: &str, side: &Side) -> String {
    let kind = if side.simulated { "simulated run" } else { "run" };
    let doubts: Vec<&String> = side.warnings.iter().filter(|code| *code != "simulated").collect();
    let doubts =
        if doubts.is_empty() { String::new() } else { format!(", which warned of {}", human::quoted(doubts, "and")) };
    format!("{letter} is {}: {} of {}{doubts}", side.path, counted(side.runs as u64, kind), side.workload)
}

pub fn differences(comparison: &Comparison) -> Table {
    let value = |setting: &Option<String>| setting.as_deref().unwrap_or("unset").into();
    Table::new(
        ["differs", "A", "B"],
        comparison
            .differences
            .iter()
            .map(|difference| vec![Cell::from(&difference.path), value(&difference.a), value(&difference.b)])
            .collect(),
    )
}

/// The change of AU or goodput in percentage points, because a percentage of a percentage is easily misread.
fn points(figure: &Figure) -> Option<f64> {
    if !matches!(figure.name, "au" | "goodput") {
        return None;
    }
    figure.a.zip(figure.b).map(|(a, b)| (b.mean - a.mean) * 100.0)
}

pub fn figures(comparison: &Comparison) -> Table {
    let row = |metric: &Figure| {
        let (name, unit) = figure(metric.name);
        let scatter = |side: Option<Scatter>| match side {
            Some(Scatter { mean, stdev: Some(_), min, max }) => {
                format!("{} ({} to {})", unit(mean), unit(min), unit(max))
            }
            Some(only) => unit(only.mean),
            None => "none".into(),
        };
        let is_notable =
            metric.change.is_some_and(|change| change.abs() >= NOTABLE) && metric.within_spread != Some(true);
        let tone = Tone::of(if is_notable {
            metric.change.map(|change| (change > 0.0) == metric.is_more_better)
        } else {
            None
        });
        let remark = match (metric.regressed, metric.within_spread) {
            (true, _) => Cell { text: "regression".into(), tone: Tone::Bad },
            (_, Some(true)) => "within the spread".into(),
            _ => Cell::default(),
        };
        let points = points(metric).map_or(String::new(), |points| format!(" ({points:+.1} points)"));
        let change = Cell {
            text: metric.change.map_or(String::new(), |change| format!("{:+.1}%{points}", change * 100.0)),
            tone,
        };
        vec![Cell::from(&metric.phase), name.into(), scatter(metric.a).into(), scatter(metric.b).into(), change, remark]
    };
    Table::new(["phase", "figure", "A", "B", "change", ""], comparison.figures.iter().map(row).collect())
}

pub fn verdict(comparison: &Comparison) -> (String, Tone) {
    if let Some(mismatch) = &comparison.mismatch {
        let (gate, tone) =
            if comparison.regressed { (", so `--max-regression` fails", Tone::Bad) } else { ("", Tone::Wary) };
        return (format!("A and B did not measure the same thing: {mismatch}{gate}."), tone);
    }
    let is_rate = |figure: &Figure| figure.is_more_better && figure.name != "requests_per_second";
    let rates = comparison
        .figures
        .iter()
        .filter(|figure| if comparison.regressed { figure.regressed } else { is_rate(figure) });
    let size = |figure: &Figure| figure.change.map_or(f64::from(figure.regressed) * f64::MAX, f64::abs);
    // A rate that fell matters more than a latency that rose.
    let Some(most) = rates.max_by(|a, b| a.is_more_better.cmp(&b.is_more_better).then(size(a).total_cmp(&size(b))))
    else {
        return ("A and B have no figure in common.".into(), Tone::Wary);
    };
    let subject = format!("the {} of `{}`", figure(most.name).0, most.phase);
    let change = match most.change {
        None if most.regressed => format!("B lacks {subject}"),
        None => return ("A and B have no figure in common.".into(), Tone::Wary),
        Some(change) => {
            let points = points(most).map_or(String::new(), |points| format!(" ({:.1} points)", points.abs()));
            format!(
                "In B, {subject} is {:.1}%{points} {}",
                change.abs() * 100.0,
                if change < 0.0 { "lower" } else { "higher" }
            )
        }
    };
    let spread = match most.within_spread {
        Some(true) => ", which is within the spread of the runs",
        None if most.change.is_some() && !(comparison.a.simulated && comparison.b.simulated) => {
            "; with one run each, the noise is not known"
        }
        _ => "",
    };
    let limit = comparison.max_regression.map_or(String::new(), |most| {
        format!(
            " {} regression beyond {}.",
            if comparison.regressed { "That is a" } else { "There is no" },
            human::percent(most)
        )
    });
    (format!("{change}{spread}.{limit}"), Tone::of(comparison.max_regression.map(|_| !comparison.regressed)))
}

pub fn text(comparison: &Comparison, colour: bool) -> String {
    let differences = match comparison.differences.len() {
        0 => "  The workloads, and where they ran, are the same.\n".into(),
        _ => differences(comparison).to_text(colour),
    };
    let a = side("A", &comparison.a);
    let b = side("B", &comparison.b);
    let figures = figures(comparison).to_text(colour);
    format!("{a}\n{b}\n\n{differences}\n{figures}\n{}\n", verdict(comparison).0)
}
