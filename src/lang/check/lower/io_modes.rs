//! Reports the I/O modes of a phase that do not combine. The table in `spec/io_modes.rs` decides which do.

use super::Fields;
use crate::base::diagnostic::Code;
use crate::lang::spec::{Ability, Cache, Deliver, Io, IoMode};

pub fn check_depth(fields: &mut Fields) {
    if let Some(io) = fields.word::<Io>("io")
        && !IoMode::of_io(io).supports(Ability::QueueDepth)
        && fields.count("depth").is_some_and(|depth| depth > 1)
    {
        fields.forbid(&["depth"], &format!("to `io = {io}`, where a worker waits for each page fault"));
    }
}

/// Where a member stands in its group.
pub struct Membership<'a> {
    /// `mix` or `each`.
    pub group_word: &'a str,
    /// Whether a turn takes the member's unit more than once.
    pub is_repeated: bool,
    /// The name of a member that does not have `io = mmap`.
    pub unmapped_member: Option<&'a str>,
}

pub fn check_member(fields: &mut Fields, Membership { group_word, is_repeated, unmapped_member }: &Membership) {
    let to_member = format!("to a member of `{group_word}`");
    if let Some(deliver) = fields.word::<Deliver>("deliver")
        && IoMode::of_delivery(deliver).is_some_and(|gpu| !gpu.supports(Ability::Groups))
    {
        let message = format!("`deliver = {deliver}` does not apply {to_member}");
        fields.reject(Code::Inapplicable, "deliver", message, "use `host` or `emulated`");
    }
    let Some(io) = fields.word::<Io>("io") else { return };
    if !IoMode::of_io(io).supports(Ability::Groups) {
        refuse_io(fields, io, &to_member);
    } else if io == Io::Mmap && !fields.is_set("read") {
        refuse_io(fields, io, &format!("{to_member} that does not read"));
    } else if io == Io::Mmap && *is_repeated && fields.word("cache") == Some(Cache::Cold) {
        refuse_io(fields, io, "to a member that a turn repeats, because `cache = cold` cannot evict a mapped file");
    } else if let (Io::Mmap, Some(other)) = (io, unmapped_member) {
        let message =
            format!("`io = mmap` applies to all members of `{group_word}` or to none, and `{other}` lacks it");
        fields.reject(Code::Inapplicable, "io", message, "set `io = mmap` on the outer phase, and on no member");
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
