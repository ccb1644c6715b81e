//! Checks the destination of a `copy`, and finds the datasets that are copies of existing data.

use std::collections::BTreeMap;

use super::phase::Context;
use super::{Fields, by_name};
use crate::base::diagnostic::{Code, Diagnostic};
use crate::lang::expr::Value;
use crate::lang::spec::{Dataset, IoMode, Kind, Node, Phase, PhaseTree};

/// The fields in which a copy of existing data may differ from its source.
const PLACE_FIELDS: [&str; 3] = ["storage", "path", "seed"];

/// For each dataset that a phase copies to, by its name: the index of the dataset that the first such phase copies.
pub fn sources(workload: &Node) -> BTreeMap<&str, usize> {
    let datasets = by_name(workload, Kind::Dataset);
    let mut sources = BTreeMap::new();
    for phase in workload.descendants().into_iter().filter(|node| node.kind == Kind::Phase) {
        let stream = phase.setting("copy").value.as_ref().and_then(Value::as_stream);
        if let (Some(stream), Some(Value::Block(to))) = (stream, &phase.setting("to").value)
            && let Some((source, _)) = datasets.get(&*stream.dataset.name)
        {
            sources.entry(&*to.name).or_insert(*source);
        }
    }
    sources
}

/// The dataset that `copy` writes.
pub fn destination(fields: &mut Fields, source: usize, context: &Context) -> Option<usize> {
    if !fields.is_set("to") {
        fields.missing("`to`", "declare `dataset local extends ... { storage = ... }`, and add `to = local`");
    }
    let Value::Block(named) = fields.value("to")? else { return None };
    let (index, to_node) = *context.dataset_nodes.get(&*named.name)?;
    let from = context.datasets[source].as_ref()?;
    let to = context.datasets[index].as_ref()?;
    let are_alike = match (from, to) {
        (Dataset::Generated(from), Dataset::Generated(to)) => {
            (from.files, from.content.at_rest()) == (to.files, to.content.at_rest())
        }
        (Dataset::Existing(_), Dataset::Existing(_)) => {
            let (_, from_node) = *context.dataset_nodes.get(from.name())?;
            let mut settings = to_node.settings.iter().filter(|setting| !PLACE_FIELDS.contains(&setting.field.name));
            settings.all(|setting| setting.value == from_node.setting(setting.field.name).value)
        }
        _ => false,
    };
    let problem = if index == source {
        "a dataset cannot be copied onto itself".into()
    } else if context.placements[source].tier.is_some() && !IoMode::Copy.combines_with(IoMode::Tier) {
        format!("`copy` cannot read `{}` through its cache", from.name())
    } else if !are_alike {
        format!("`{}` describes other files than `{}`", to.name(), from.name())
    } else if from.copy_of().is_some() {
        format!("`{}` is itself a copy of existing data", from.name())
    } else if to.copy_of().is_some_and(|copy| copy.source != source) {
        format!("`{}` is already the copy of another dataset", to.name())
    } else {
        return Some(index);
    };
    fields.reject(Code::Inapplicable, "to", problem, "copy a dataset to one that extends it with another `storage`");
    None
}

/// Checks that no phase uses a copy of existing data before a `copy` has made it.
pub fn check_order(trees: &[PhaseTree<Phase>], datasets: &[Option<Dataset>], errors: &mut Vec<Diagnostic>) {
    for (index, dataset) in datasets.iter().enumerate() {
        let Some(dataset) = dataset.as_ref().filter(|dataset| dataset.copy_of().is_some()) else { continue };
        let first = trees.iter().flat_map(PhaseTree::iter).find(|phase| phase.uses(index));
        if let Some(phase) = first.filter(|phase| phase.source.is_none()) {
            let message = format!("phase `{}` uses the copy `{}` before it is made", phase.name, dataset.name());
            let error = Diagnostic::new(Code::Inapplicable, message).at(&phase.stream_span, "used here");
            errors.push(error.help("put the `copy` first"));
        }
    }
}
