//! A recorded job beside a run of its model, as a table.

use super::page::Page;
use super::table::{Cell, Table, Tone};
use crate::base::human;
use crate::result::{JobComparison, JobFigure};

fn whole(value: f64) -> String {
    human::count(value.round() as u128)
}

/// Returns a figure's display name, and the function that formats its values.
pub fn label(figure: &JobFigure) -> (&'static str, fn(f64) -> String) {
    match figure.name {
        "bytes_read" => ("bytes read", human::bytes),
        "read_requests" => ("reads", whole),
        "mean_read_bytes" => ("mean read", human::bytes),
        "sequential_share" => ("sequential reads", human::percent),
        "bytes_written" => ("bytes written", human::bytes),
        "write_requests" => ("writes", whole),
        "mean_write_bytes" => ("mean write", human::bytes),
        "step_compute_seconds" => ("compute per step", human::seconds),
        "step_wait_seconds" => ("wait per step", human::seconds),
        "au" => ("AU", human::percent),
        count => (count, whole),
    }
}

/// The figures that at least one side has.
pub fn shown(comparison: &JobComparison) -> impl Iterator<Item = &JobFigure> {
    let is_something = |value: Option<f64>| value.is_some_and(|value| value > 0.0);
    comparison.figures.iter().filter(move |figure| {
        is_something(figure.job) || is_something(figure.model) || matches!(figure.name, "au" | "sequential_share")
    })
}

fn difference(figure: &JobFigure) -> Option<String> {
    let difference = figure.difference?;
    Some(match (figure.name, figure.job?) {
        ("au" | "sequential_share", _) => format!("{:+.1} points", difference * 100.0),
        ("step_wait_seconds", _) | (_, 0.0) => {
            format!("{}{}", if difference < 0.0 { '-' } else { '+' }, label(figure).1(difference.abs()))
        }
        (_, job) => format!("{:+.1}%", difference / job * 100.0),
    })
}

pub fn figures(comparison: &JobComparison) -> Table {
    let row = |figure: &JobFigure| {
        let (name, unit) = label(figure);
        let value = |value: Option<f64>| Cell::from(value.map_or("-".into(), unit));
        let text = difference(figure).unwrap_or("not compared".into());
        vec![name.into(), value(figure.job), value(figure.model), Cell { text, tone: Tone::of(figure.is_close) }]
    };
    Table::new(["figure", "job", "model", "difference"], shown(comparison).map(row).collect())
}

/// A sentence for each reason that keeps figures from being compared, and then the notes.
pub fn remarks(comparison: &JobComparison) -> Vec<String> {
    let mut groups: Vec<(&str, Vec<&str>)> = Vec::new();
    for (figure, reason) in shown(comparison).filter_map(|figure| Some((figure, figure.reason.as_deref()?))) {
        match groups.iter_mut().find(|(known, _)| *known == reason) {
            Some((_, names)) => names.push(label(figure).0),
            None => groups.push((reason, vec![label(figure).0])),
        }
    }
    let sentence =
        |(reason, names)| format!("wlrun does not compare {}, because {reason}.", human::series(names, "or"));
    groups.into_iter().map(sentence).chain(comparison.notes.iter().cloned()).collect()
}

pub fn verdict(comparison: &JobComparison) -> (String, Tone) {
    let names = |is_close| -> Vec<&str> {
        shown(comparison).filter(|figure| figure.is_close == is_close).map(|figure| label(figure).0).collect()
    };
    let [close, far, unknown] = [Some(true), Some(false), None].map(names);
    let count = human::counted(close.len() as u64, "figure");
    if !far.is_empty() {
        (format!("The model differs from the job by more than 5% in {}.", human::series(far, "and")), Tone::Bad)
    } else if close.is_empty() {
        ("No figure of the job can be compared with the model's.".into(), Tone::Wary)
    } else if unknown.is_empty() {
        (format!("The model is within 5% of the job in all {count}."), Tone::Good)
    } else {
        (format!("The model is within 5% of the job in {count}, and {} cannot be compared.", unknown.len()), Tone::Wary)
    }
}

pub fn sides(comparison: &JobComparison) -> [String; 2] {
    let kind = if comparison.simulated { "a simulated run" } else { "a run" };
    [
        format!("The job is the recording {}", comparison.recording),
        format!("The model is {}: {kind} of {}", comparison.result, comparison.workload),
    ]
}

pub fn text(comparison: &JobComparison, colour: bool) -> String {
    let [job, model] = sides(comparison);
    let mut end = Page::new(false);
    remarks(comparison).iter().chain([&verdict(comparison).0]).for_each(|sentence| end.sentence(sentence));
    format!("{job}\n{model}\n\n{}\n{}", figures(comparison).to_text(colour), end.finish())
}
