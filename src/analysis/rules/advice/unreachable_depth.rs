//! `depth` counts requests within one unit, so a unit of few requests cannot use it.

use super::{Context, Subject};
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::human;

pub(super) fn check(_: &Context, Subject { spec, plan, node, .. }: &Subject) -> Option<Diagnostic> {
    let reachable = (*plan)?.reachable_depth;
    (reachable < spec.depth).then(|| {
        let requests = human::counted(reachable, "request");
        Diagnostic::new(
            Code::UnreachableDepth,
            format!("`depth` is {}, but a unit of `{}` takes {requests}", spec.depth, spec.name),
        )
        .at(node.place_of("depth"), "never reached")
        .help("raise `workers` instead, or make units longer with `group`")
    })
}
