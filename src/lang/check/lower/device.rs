//! How data reaches the accelerator, and what a step costs on its links.

use super::Fields;
use super::phase::Context;
use crate::base::diagnostic::Code;
use crate::lang::spec::{Deliver, Io, Kind, Verb};

/// The value of the accelerator's field `name`, which the phase's field `user` needs.
fn accelerator_field(fields: &mut Fields, context: &Context, name: &str, user: &str) -> Option<f64> {
    let accelerator = context.workload.children_of(Kind::Accelerator).next();
    let value = accelerator.and_then(|node| Fields { node, errors: fields.errors }.number(name));
    if value.is_none() {
        let message = format!("`{user}` needs an `accelerator` with `{name}`");
        fields.reject(
            Code::MissingField,
            user,
            message,
            format!("take one of `std/accelerators`, or set `accelerator.{name}`"),
        );
    }
    value.map(|value| value.to_f64())
}

/// The duration of an all-reduce, in nanoseconds. In a ring of `n` ranks, each rank sends `(n - 1) / n` of the
/// gradients twice.
pub fn all_reduce(fields: &mut Fields, context: &Context) -> Option<u64> {
    let Some(bytes) = fields.count("all_reduce") else { return Some(0) };
    if !fields.flag("barrier")? {
        fields.forbid(&["all_reduce"], "beside `barrier = false`, since it needs all ranks");
    }
    let ranks = context.ranks? as f64;
    let bandwidth = accelerator_field(fields, context, "interconnect", "all_reduce")?;
    Some(((2.0 * (ranks - 1.0) / ranks * bytes as f64 / bandwidth * 1e9).round() as u64).min(1 << 53))
}

/// One accelerator's share of the link's bandwidth, in bytes a second. The outer `None` is a failure.
pub fn link(fields: &mut Fields, context: &Context) -> Option<Option<f64>> {
    if fields.word::<Deliver>("deliver")? != Deliver::Emulated {
        return Some(None);
    }
    let bandwidth = accelerator_field(fields, context, "link", "deliver")?;
    let on_a_host = context.ranks?.div_ceil(context.hosts) as f64;
    Some(Some(bandwidth / accelerator_field(fields, context, "link_shared_by", "deliver")?.min(on_a_host)))
}

pub fn deliver(fields: &mut Fields, verb: Verb, is_cached: bool) -> Option<Deliver> {
    let deliver = fields.word("deliver")?;
    let io = fields.word("io")?;
    let reason = match deliver {
        _ if verb != Verb::Read => "to anything but `read` and `load`".into(),
        Deliver::Host => return Some(deliver),
        Deliver::Emulated if !fields.is_set("batch") => "without `batch`".into(),
        Deliver::Emulated => return Some(deliver),
        _ if is_cached => "behind a cache".into(),
        Deliver::Gds if io != Io::Direct => "without `io = direct`, which GPUDirect Storage needs".into(),
        _ if matches!(io, Io::Mmap | Io::Mpiio) => format!("beside `io = {io}`"),
        _ => return Some(deliver),
    };
    fields.forbid(&["deliver"], &reason);
    Some(deliver)
}
