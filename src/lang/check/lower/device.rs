//! How data reaches the accelerator, and what a step costs on its links.

use super::phase::Context;
use super::{Fields, io_modes};
use crate::base::diagnostic::Code;
use crate::base::units::Nanos;
use crate::lang::spec::{AppliesTo, Deliver, IoMode, Kind, Verb};

/// The value of the accelerator's field `name`, which the phase's field `user` needs.
fn accelerator_field(fields: &mut Fields, context: &Context, name: &str, user: &str) -> Option<f64> {
    let accelerator = context.workload.named_child(Kind::Accelerator);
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

/// The duration of an all-reduce. In a ring of `n` ranks, each rank sends `(n - 1) / n` of the
/// gradients twice.
pub fn all_reduce(fields: &mut Fields, context: &Context) -> Option<Nanos> {
    let Some(bytes) = fields.count("all_reduce") else { return Some(Nanos::ZERO) };
    if !fields.flag("barrier")? {
        fields.forbid(&["all_reduce"], "beside `barrier = false`, since it needs all ranks");
    }
    let ranks = context.ranks? as f64;
    let bandwidth = accelerator_field(fields, context, "interconnect", "all_reduce")?;
    Some(Nanos::round(2.0 * (ranks - 1.0) / ranks * bytes as f64 / bandwidth * 1e9).min(Nanos(1 << 53)))
}

/// The bandwidth at which batches are delivered, in bytes a second. The outer `None` is a failure.
pub fn link(fields: &mut Fields, context: &Context) -> Option<Option<f64>> {
    if fields.word::<Deliver>("deliver")? != Deliver::Emulated {
        return Some(None);
    }
    accelerator_field(fields, context, "link", "deliver")?;
    share_of_link(context).map(Some)
}

/// One accelerator's share of the link's bandwidth, if the workload has an accelerator with a `link`.
pub fn share_of_link(context: &Context) -> Option<f64> {
    let accelerator = Fields { node: context.workload.named_child(Kind::Accelerator)?, errors: &mut Vec::new() };
    let on_a_host = context.ranks?.div_ceil(context.hosts);
    Some(accelerator.number("link")?.to_f64() / accelerator.count("link_shared_by")?.min(on_a_host) as f64)
}

/// `layer` is the cache tier or `copy`, if the phase uses either.
pub fn deliver(fields: &mut Fields, verb: Verb, layer: Option<IoMode>) -> Option<Deliver> {
    let deliver: Deliver = fields.word("deliver")?;
    let io = fields.word("io")?;
    if verb != Verb::Read {
        fields.forbid_fields_for(AppliesTo::Delivery, "to anything but `read` and `load`");
    } else if let Some(gpu) = IoMode::of_delivery(deliver) {
        io_modes::check_gpu(fields, gpu, layer, io);
    } else if deliver == Deliver::Emulated && !fields.is_set("batch") {
        fields.forbid(&["deliver"], "without `batch`");
    }
    Some(deliver)
}
