//! Several ranks take the same list, so all but the first may be served from a cache.

use super::{Context, Subject};
use crate::base::diagnostic::{Code, Diagnostic};
use crate::lang::expr::Stage;
use crate::lang::spec::Verb;

pub(super) fn check(context: &Context, Subject { spec, .. }: &Subject) -> Option<Diagnostic> {
    let ranks = context.workload.ranks;
    // Each process of a real job lists all folders.
    let takes_files = spec.dataset().is_some() && spec.verb != Verb::List && spec.replicas.is_none();
    let takes_files = takes_files && spec.service.is_none();
    (ranks > 1 && takes_files && !spec.has_stage(|stage| matches!(stage, Stage::Shard(_)))).then(|| {
        Diagnostic::new(
            Code::NoShard,
            format!("each of the {ranks} ranks takes the whole list of phase `{}`", spec.name),
        )
        .at(&spec.stream_span, "this has no `shard`")
        .help("add `| shard` to deal the units out")
    })
}
