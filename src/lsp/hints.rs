//! Inlay hints, which show the plan's numbers beside the text that they follow from.

use std::collections::BTreeMap;

use gen_lsp_types::{InlayHint, Range};

use super::analysis::{Analysis, is_within};
use crate::analysis::Reviewed;
use crate::base::diagnostic::Span;
use crate::base::human::{bandwidth, bytes, counted};
use crate::lang::check::{Declared, Meaning};
use crate::lang::expr;
use crate::lang::spec::Kind;
use crate::lang::syntax::tree::{Block, Item};
use crate::plan::{DatasetPlan, PhasePlan};
use crate::report;

/// The labels of hints, keyed by offset. Where workloads share text, a hint is for the workload that holds the text, or
/// else for the last workload.
type Hints = BTreeMap<usize, String>;

pub fn within(analysis: &Analysis, range: Range) -> Vec<InlayHint> {
    let mut hints = unplanned_datasets(analysis);
    let lines = analysis.lines();
    for reviewed in &analysis.review().workloads {
        add_workload(analysis, reviewed, &mut hints);
    }
    let placed = hints.into_iter().map(|(offset, label)| (lines.position(offset), label));
    let shown = placed.filter(|(position, _)| (range.start..=range.end).contains(position));
    let hints = shown.map(|(position, label)| InlayHint {
        position,
        label: label.into(),
        padding_left: Some(true),
        padding_right: None,
        kind: None,
        text_edits: None,
        tooltip: None,
        data: None,
    });
    hints.collect()
}

/// The nominal size of each dataset, which is shown unless a plan replaces it.
fn unplanned_datasets(analysis: &Analysis) -> Hints {
    let mut name_index = analysis.name_index();
    let mut hints = Hints::new();
    let mut datasets = name_index.mentions.clone();
    datasets.retain(|mention| {
        mention.is_declaration
            && matches!(mention.meaning, Meaning::Declared { what: Declared::Block(Kind::Dataset), .. })
    });
    for dataset in datasets {
        let contents = name_index.evaluate(&dataset).value.map(|block| name_index.contents(&block)).unwrap_or_default();
        if let Some((_, expr::Value::Number(size))) = contents.iter().find(|(name, _)| *name == "bytes")
            && !size.is_zero()
        {
            hints.insert(dataset.span.end, format!("about {}", bytes(size.to_f64())));
        }
    }
    hints
}

fn add_workload(analysis: &Analysis, reviewed: &Reviewed, hints: &mut Hints) {
    let spec = &reviewed.workload.spec;
    let Some(plan) = reviewed.plan.as_ref().filter(|plan| plan.jobs.is_empty()) else {
        return;
    };
    let workloads = &analysis.review().workloads;
    let belongs_to_workload = |span: &Span| {
        let mut others =
            workloads.iter().filter(|other| other.block.name != reviewed.block.name && other.plan.is_some());
        analysis.holds(span) && !others.any(|other| is_within(span, &other.block.span))
    };
    let nodes = spec.settings.descendants();
    let mut inherited = Vec::new();
    let mut add = |name: &str, kind: Kind, label: String| {
        let first = nodes.iter().find(|node| node.name == name && node.kind == kind).map(|node| &node.span);
        match declaration(&reviewed.block, name, kind).or(first.filter(|span| belongs_to_workload(span))) {
            Some(span) => _ = hints.insert(span.end, label),
            None => inherited.push(format!("{name}: {label}")),
        }
    };
    plan.datasets.iter().for_each(|dataset| add(&dataset.name, Kind::Dataset, of_dataset(dataset)));
    plan.models
        .iter()
        .for_each(|model| add(&model.name, Kind::Model, format!("{} a checkpoint", bytes(model.bytes as f64))));
    plan.phases.iter().for_each(|phase| add(&phase.name, Kind::Phase, of_phase(phase)));
    if !inherited.is_empty() {
        hints.insert(reviewed.block.name.end, inherited.join("; "));
    }
    for (phase, planned) in spec.phases().filter_map(|phase| Some((phase, plan.phase(&phase.name)?))) {
        let counts = phase.stages.iter().zip(report::stage_counts(phase, planned).into_iter().skip(1));
        hints.extend(
            counts.filter(|((_, span), _)| belongs_to_workload(span)).map(|((_, span), count)| (span.end, count)),
        );
    }
}

/// The name of an inner block, if the text of `outer` declares it.
fn declaration<'a>(outer: &'a Block, name: &str, kind: Kind) -> Option<&'a Span> {
    outer.items.iter().find_map(|item| match item {
        Item::Block(block) if block.name.text() == name && block.kind.text() == kind.to_string() => Some(&block.name),
        Item::Block(block) => declaration(block, name, kind),
        _ => None,
    })
}

fn of_dataset(plan: &DatasetPlan) -> String {
    let about = if plan.bytes_are_exact { "" } else { "about " };
    format!("{about}{} in {}", bytes(plan.bytes as f64), counted(plan.samples, "sample"))
}

fn of_phase(plan: &PhasePlan) -> String {
    match (plan.steps_per_epoch, plan.demand_bytes_per_second) {
        (Some(steps), Some(demand)) => format!("{}, demands {}", counted(steps, "step"), bandwidth(demand)),
        (Some(steps), None) => counted(steps, "step"),
        _ if plan.bytes_per_epoch == 0 => format!("{} an epoch", counted(plan.requests_per_epoch, "request")),
        _ => format!("{} an epoch", bytes(plan.bytes_per_epoch as f64)),
    }
}
