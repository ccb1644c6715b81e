//! When a nested phase runs, and which phases may run at the same time.

use super::Fields;
use crate::base::diagnostic::{Code, Diagnostic};
use crate::lang::expr::Dimension;
use crate::lang::spec::{AppliesTo, Cadence, Nesting, Node, Phase, PhaseTree, Target, Verb};

/// `parent` is the enclosing phase. The outer `None` is a failure.
pub fn lower(fields: &mut Fields, parent: Option<&Node>) -> Option<Option<Nesting>> {
    let Some(parent_node) = parent else {
        fields.forbid_fields_for(AppliesTo::Nested, "to a phase that is not inside another");
        return Some(None);
    };
    let every = fields.number("every");
    let after = fields.number("after");
    let counts_steps = every.is_some_and(|every| every.dimension == Dimension::STEPS);
    if fields.is_set("every") && every.is_none() {
        return None;
    }
    if after.is_some_and(|after| (after.dimension == Dimension::STEPS) != counts_steps) {
        let message = "`after` and `every` must both count steps, or both epochs".into();
        fields.reject(Code::Dimension, "after", message, "unset, `every` is `1 epoch`");
    }
    if counts_steps && parent_node.setting("batch").is_default {
        let message = format!("phase `{}` has no steps to count", parent_node.name);
        fields.reject(Code::Inapplicable, "every", message, "give it a `batch`, or count epochs");
    }
    let every = fields.count("every").unwrap_or(1);
    let cadence = Cadence { first: fields.count("after").unwrap_or(every), every };
    Some(Some(Nesting { cadence, counts_steps, is_background: fields.flag("background")? }))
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
