//! What a step costs on the accelerator's links.

use super::Fields;
use super::phase::Context;
use crate::diagnostic::Code;
use crate::spec::{Deliver, Kind};

/// A field of the accelerator, which `user` needs.
fn figure(fields: &mut Fields, context: &Context, name: &str, user: &str) -> Option<f64> {
    let accelerator = context.workload.children_of(Kind::Accelerator).next();
    let figure = accelerator.and_then(|node| Fields { node, errors: fields.errors }.number(name));
    if figure.is_none() {
        let message = format!("`{user}` needs an `accelerator` with `{name}`");
        fields.reject(
            Code::MissingField,
            user,
            message,
            format!("take one of `std/accelerators`, or set `accelerator.{name}`"),
        );
    }
    figure.map(|figure| figure.to_f64())
}

/// In nanoseconds. Round a ring of `n`, each rank sends `(n - 1) / n` of the gradients twice.
pub fn all_reduce(fields: &mut Fields, context: &Context) -> Option<u64> {
    let Some(bytes) = fields.count("all_reduce") else { return Some(0) };
    if !fields.flag("barrier")? {
        fields.forbid(&["all_reduce"], "beside `barrier = false`, since it needs all ranks");
    }
    let (ranks, bandwidth) = (context.ranks? as f64, figure(fields, context, "interconnect", "all_reduce")?);
    Some(((2.0 * (ranks - 1.0) / ranks * bytes as f64 / bandwidth * 1e9).round() as u64).min(1 << 53))
}

/// What one accelerator gets of its link. The outer `None` is a failure.
pub fn link(fields: &mut Fields, context: &Context) -> Option<Option<f64>> {
    if fields.word::<Deliver>("deliver")? == Deliver::Host {
        return Some(None);
    }
    let bandwidth = figure(fields, context, "link", "deliver")?;
    let on_a_host = context.ranks?.div_ceil(context.hosts) as f64;
    Some(Some(bandwidth / figure(fields, context, "link_shared_by", "deliver")?.min(on_a_host)))
}
