//! The page of a recorded job beside a run of its model.

use super::chart::Chart;
use super::{Document, Part, Section};
use crate::base::human::{percent, seconds};
use crate::report::fit;
use crate::report::table::Tone;
use crate::result::{JobComparison, JobFigure};

pub fn job_comparison(comparison: &JobComparison) -> String {
    let (verdict, tone) = fit::verdict(comparison);
    let sides = fit::sides(comparison).map(|side| Part::Text(side + ".", Tone::Plain));
    let remarks = fit::remarks(comparison).into_iter().map(|remark| Part::Text(remark, Tone::Wary));
    let charts = Part::Charts(step_times(comparison).into_iter().collect());
    let parts = sides.into_iter().chain([Part::Table(fit::figures(comparison))]).chain(remarks).chain([charts]);
    Document {
        title: "A job and its model".into(),
        facts: Vec::new(),
        is_simulated: comparison.simulated,
        verdict,
        tone,
        sections: vec![Section::new("", parts.collect())],
    }
    .to_string()
}

/// A bar for each side, with the wait on top of the compute.
fn step_times(comparison: &JobComparison) -> Option<Chart> {
    let find = |name: &str| comparison.figures.iter().find(|figure| figure.name == name);
    let both = |figure: &JobFigure| Some([figure.job?, figure.model?]);
    let compute = both(find("step_compute_seconds")?)?;
    let wait = both(find("step_wait_seconds")?)?;
    let top = (compute[0] + wait[0]).max(compute[1] + wait[1]);
    let mut chart = Chart::new("A step", "on average".into(), [0.0, 2.0], [0.0, top], seconds);
    for (side, name) in ["job", "model"].into_iter().enumerate() {
        let middle = side as f64 + 0.5;
        let step = compute[side] + wait[side];
        let corners = |low, high| [[middle - 0.2, low], [middle + 0.2, high]];
        chart.block("c0", corners(0.0, compute[side]), 0.8, format!("compute: {}", seconds(compute[side])));
        let tip = format!("wait: {}, or {}", seconds(wait[side]), percent(wait[side] / step));
        chart.block("c1", corners(compute[side], step), 0.8, tip);
        chart.tick(middle, name.into());
    }
    chart.legend(["compute time", "wait for data"].map(String::from));
    Some(chart)
}
