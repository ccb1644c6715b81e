//! Warns about unused declarations, which are often mistakes.

use super::Context;
use crate::base::diagnostic::{Code, Diagnostic, Span};
use crate::lang::spec::{Kind, Target};

pub fn check(context: &Context) -> Vec<Diagnostic> {
    let workload = context.workload;
    let idle = |kind: Kind, target: fn(usize) -> Target| {
        let is_idle = move |index: &usize| {
            !workload.phase_trees.is_empty()
                && workload.users(target(*index)).next().is_none()
                && !(kind == Kind::Model && workload.is_only_shape(*index))
        };
        let blocks = workload.settings.children_of(kind).enumerate().filter(move |(index, _)| is_idle(index));
        blocks.map(move |(_, node)| unused(&format!("no phase uses {kind} `{}`", node.name), &node.span))
    };
    let never_due =
        context.plan.iter().flat_map(|plan| &plan.phases).filter(|planned| planned.epochs == Some(0)).flat_map(
            |planned| {
                let nodes = workload.settings.phases().into_iter().filter(|node| node.name == planned.name);
                nodes.map(|node| unused(&format!("phase `{}` is never due", node.name), node.place_of("every")))
            },
        );
    let unnamed = context
        .unnamed
        .iter()
        .map(|(kind, name)| unused(&format!("nothing uses {kind} `{}`", name.text().trim_matches('"')), name));
    let serves =
        |name: &str| workload.phases().any(|phase| phase.service.as_ref().is_some_and(|used| used.name == name));
    let idle_services = (workload.settings.children_of(Kind::Service).filter(|node| !serves(&node.name)))
        .map(|node| unused(&format!("no phase has `served_by = {}`", node.name), &node.span));
    unnamed
        .chain(idle_services)
        .chain(idle(Kind::Dataset, Target::Dataset))
        .chain(idle(Kind::Model, Target::Model))
        .chain(never_due)
        .collect()
}

fn unused(message: &str, place: &Span) -> Diagnostic {
    Diagnostic::new(Code::Unused, message).at(place, "unused")
}
