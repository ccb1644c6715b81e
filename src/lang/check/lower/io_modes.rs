//! Reports the I/O modes of a phase that do not combine. The table in `spec/io_modes.rs` decides which do.

use super::Fields;
use crate::base::diagnostic::Code;
use crate::lang::spec::{Ability, Io, IoMode};

pub fn check_depth(fields: &mut Fields) {
    if let Some(io) = fields.word::<Io>("io")
        && !IoMode::of_io(io).supports(Ability::QueueDepth)
        && fields.count("depth").is_some_and(|depth| depth > 1)
    {
        fields.forbid(&["depth"], &format!("to `io = {io}`, where a worker waits for each page fault"));
    }
}

/// `group_word` is `mix` or `each`.
pub fn check_member(fields: &mut Fields, group_word: &str) {
    if let Some(io) = fields.word::<Io>("io")
        && !IoMode::of_io(io).supports(Ability::Groups)
    {
        refuse_io(fields, io, &format!("to a member of `{group_word}`"));
    }
}

/// `layer` is the cache tier or `copy`, if the phase uses either.
pub fn check_layer(fields: &mut Fields, layer: Option<IoMode>) {
    if let Some(io) = fields.word::<Io>("io")
        && let Some(layer) = layer
        && !layer.combines_with(IoMode::of_io(io))
    {
        refuse_io(fields, io, &reason(layer, io));
    }
}

/// Reports the first mode that delivery to a GPU does not combine with.
pub fn check_gpu(fields: &mut Fields, gpu: IoMode, layer: Option<IoMode>, io: Io) {
    let mut others = layer.into_iter().chain([IoMode::of_io(io)]);
    match others.find_map(|other| Some((other, gpu.conflict_with(other)?))) {
        Some((_, Ability::DirectIo)) => {
            fields.forbid(&["deliver"], "without `io = direct`, which GPUDirect Storage needs");
        }
        Some((other, _)) => fields.forbid(&["deliver"], &reason(other, io)),
        None => {}
    }
}

fn refuse_io(fields: &mut Fields, io: Io, reason: &str) {
    let message = format!("`io = {io}` does not apply {reason}");
    fields.reject(Code::Inapplicable, "io", message, "use `buffered` or `direct`");
}

/// The words that follow "does not apply", if the obstacle is a layer or the mode of the phase's `io`.
fn reason(obstacle: IoMode, io: Io) -> String {
    match obstacle {
        IoMode::Tier => "behind a cache".into(),
        IoMode::Copy => "to `copy`".into(),
        _ => format!("beside `io = {io}`"),
    }
}
