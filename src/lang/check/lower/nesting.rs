//! When a nested phase runs, and which phases may run at the same time.

use super::phase::{self, Context};
use super::{Fields, device};
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::units::Nanos;
use crate::lang::expr::{Dimension, Value};
use crate::lang::spec::{AppliesTo, Cadence, Nesting, Node, Phase, PhaseTree, Target, Verb};

/// The bandwidth of PCIe 4.0 with 16 lanes, in bytes a second.
const ASSUMED_LINK: f64 = 32e9;

/// `parent` is the enclosing phase. The outer `None` is a failure.
pub fn lower(fields: &mut Fields, parent: Option<&Node>, context: &Context) -> Option<Option<Nesting>> {
    if fields.flag("background") != Some(true) && fields.is_set("save") {
        fields.forbid(&["staging"], "without `background = true`");
    }
    let Some(parent_node) = parent else {
        fields.forbid_fields_for(AppliesTo::Nested, "to a phase that is not inside another");
        return Some(None);
    };
    let every = fields.number("every");
    let after = fields.number("after");
    let counts_steps = every.is_some_and(|every| every.dimension != Dimension::EPOCHS);
    if fields.is_set("every") && every.is_none() {
        return None;
    }
    if after.is_some_and(|after| (after.dimension != Dimension::EPOCHS) != counts_steps) {
        let message = "`after` and `every` must both count steps, or both epochs".into();
        fields.reject(Code::Dimension, "after", message, "unset, `every` is `1 epoch`");
        return None;
    }
    if counts_steps && parent_node.setting("batch").is_default {
        let message = format!("phase `{}` has no steps to count", parent_node.name);
        fields.reject(Code::Inapplicable, "every", message, "give it a `batch`, or count epochs");
        return None;
    }
    let every = if every.is_some() { period(fields, "every", parent_node, context)? } else { 1 };
    let first = if after.is_some() { period(fields, "after", parent_node, context)? } else { every };
    let is_background = fields.flag("background")?;
    let staging = if is_background { staging(fields, context).unwrap_or_default() } else { Nanos::ZERO };
    Some(Some(Nesting { cadence: Cadence { first, every }, counts_steps, is_background, staging }))
}

/// The steps or epochs of the field `name`. A time becomes the steps that keep an accelerator busy for that long, so
/// that all hosts agree on the step, and a plan knows it.
fn period(fields: &mut Fields, name: &str, parent: &Node, context: &Context) -> Option<u64> {
    if fields.number(name)?.dimension != Dimension::TIME {
        return fields.count(name);
    }
    // The parent reports the errors in its steps itself.
    let steps = phase::steps(&mut Fields { node: parent, errors: &mut Vec::new() }, "read", context)?;
    let Some(step_time) = steps.mean_time() else {
        let message = format!("the steps of `{}` take no time to count", parent.name);
        fields.reject(Code::Inapplicable, name, message, "give it a `compute` time, or count steps");
        return None;
    };
    Some(((fields.time(name)?.as_f64() / step_time).round() as u64).max(1))
}

/// The time in which the rank with the most to save copies that to its host.
fn staging(fields: &Fields, context: &Context) -> Option<Nanos> {
    let Value::Block(model) = fields.value("save")? else { return None };
    let checkpoint = &context.models[context.model_nodes.get(&*model.name)?.0].as_ref()?.checkpoint;
    let bandwidth = match fields.value("staging")? {
        Value::Word(_) => return None,
        Value::Number(bandwidth) => bandwidth.to_f64(),
        _ => device::share_of_link(context).unwrap_or(ASSUMED_LINK),
    };
    // No later replica writes more than the first.
    let writers = 0..checkpoint.writing_ranks().min(checkpoint.replica());
    let bytes = writers.map(|rank| checkpoint.lengths_of(rank).sum::<u64>()).max()?;
    Some(Nanos::round(bytes as f64 / bandwidth * 1e9).min(Nanos(1 << 53)))
}

/// Checks that no nested phase disturbs data that its parent or its siblings use, since it runs while they do.
pub fn check_sharing(tree: &PhaseTree<Phase>, errors: &mut Vec<Diagnostic>) {
    for (index, phase) in tree.nested.iter().enumerate() {
        let clashes = |other: &&Phase| {
            other.target == phase.target
                && (phase.verb.changes_data() || other.verb.changes_data())
                && (matches!(phase.target, Target::Dataset(_))
                    || phase.runs_in_background()
                    || other.runs_in_background())
        };
        let error = if matches!(phase.verb, Verb::Delete | Verb::Mkdir) {
            let message = format!("`{}` does not apply to a nested phase, which runs again and again", phase.verb);
            Diagnostic::new(Code::Inapplicable, message).at(&phase.stream_span, "set here")
        } else if tree.group.is_some() && phase.runs_in_background() && phase.read_dataset().is_some() {
            // The kernel's counts of fetched bytes and page faults would not be the group's.
            let message = "a phase inside a `mix` or an `each` cannot read a dataset in the `background`";
            Diagnostic::new(Code::Inapplicable, message).at(&phase.stream_span, "read here")
        } else if let Some(other) = tree.members.iter().chain(&tree.nested[..index]).find(clashes) {
            let message =
                format!("phases `{}` and `{}` overlap, and one changes what the other uses", other.name, phase.name);
            Diagnostic::new(Code::Inapplicable, message)
                .at(&phase.stream_span, "used here")
                .at(&other.stream_span, "and here")
        } else {
            continue;
        };
        errors.push(error.help(format!("move `{}` out, to run after `{}`", phase.name, tree.members[0].outer_name())));
    }
}
