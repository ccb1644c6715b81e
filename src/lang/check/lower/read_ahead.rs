//! Checks the settings that decide when samples arrive: `workers = 0`, `order = round_robin` and shuffle buffers.

use super::Fields;
use crate::base::diagnostic::{Code, Diagnostic};
use crate::lang::expr::Stage;
use crate::lang::spec::{Phase, Steps};

/// Checks `workers = 0` in a phase that has these `steps`.
pub fn check_inline(fields: &mut Fields, steps: Option<&Steps>) {
    if fields.count("workers") != Some(0) {
        return;
    }
    match steps {
        Some(steps) if steps.prefetch > 0 => {
            let message = "with `workers = 0`, nothing reads ahead, so `prefetch` must be 0".into();
            let help = "write `prefetch = 2 * workers`, which follows `workers`, or use at least one worker";
            fields.reject(Code::OutOfRange, "prefetch", message, help);
        }
        Some(_) => fields.forbid(&["think"], "beside `workers = 0`, where no worker could sleep"),
        // The steps have an error, which has been reported.
        None if fields.is_set("batch") => {}
        None => {
            let message = "`workers` must be at least 1 in a phase without steps".into();
            let help = "`workers = 0` makes the training loop read for itself, and needs `batch`";
            fields.reject(Code::OutOfRange, "workers", message, help);
        }
    }
}

/// Checks that a shuffle buffer is the last stage, and has steps to feed.
pub fn check_buffer(phase: &Phase, errors: &mut Vec<Diagnostic>) {
    for (position, (stage, span)) in phase.stages.iter().enumerate() {
        let (reason, help) = match stage {
            Stage::Buffer(_) if phase.group.is_some() => {
                ("the members of a `mix` or an `each` have no shuffle buffers", "remove this stage")
            }
            Stage::Buffer(_) if position + 1 < phase.stages.len() => {
                ("a shuffle buffer holds samples that have already been read", "make it the last stage")
            }
            Stage::Buffer(_) if phase.steps.is_none() => (
                "a shuffle buffer only changes when batches are ready, and this phase has no steps",
                "remove this stage, or use it in a `read` with a `batch`",
            ),
            _ => continue,
        };
        let error = Diagnostic::new(Code::Inapplicable, format!("`{stage}` does not apply: {reason}"));
        errors.push(error.at(span, "this stage").help(help));
    }
}
